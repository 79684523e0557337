#include "builder/toolchain.h"

#include "base/clock.h"
#include "base/process.h"
#include "compiler/cpu/cpu.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void target_use_ptxas(Target *target, const Ptxas *ptxas) {
    target->ptxas = ptxas->path;
    target->ptxas_version = ptxas->version;
    snprintf(target->ptxas_release, sizeof target->ptxas_release, "%s",
             ptxas->path ? ptxas->release : "");
}

static bool parse_architecture(const char *name, const char *text, int *architecture,
                               Error *error) {
    char *end = NULL;
    long number = strtol(text + (strncmp(text, "sm_", 3) == 0 ? 3 : 0), &end, 10);
    *architecture = (int)number;
    return (number >= OLDEST_ARCHITECTURE && number < 1000 && (!*end || strcmp(end, "a") == 0)) ||
           fail(error, ERROR_INPUT, "%s: expected sm_80 or later, such as sm_90, found '%s'", name,
                text);
}

bool build_parse_architecture(const char *text, int *architecture, Error *error) {
    return parse_architecture("--arch", text, architecture, error);
}

static bool begin_gpu_target(Arena *arena, int architecture, Target *target, Error *error) {
    static const char variable[] = "STROP_FEATURES_OF";
    *target = (Target){.kind = TARGET_CUDA,
                       .architecture = architecture,
                       .tensor_maps = true,
                       .libdevice = toolkit_find_libdevice(arena)};
    const char *other = getenv(variable);
    return !other || !*other || parse_architecture(variable, other, &target->features_of, error);
}

bool build_target(Arena *arena, TargetKind kind, int architecture, Target *target, Error *error) {
    *target = (Target){.kind = kind};
    if (kind != TARGET_CUDA)
        return true;
    Ptxas ptxas;
    TRY(begin_gpu_target(arena, architecture, target, error) &&
        toolkit_find_ptxas(arena, 0, architecture, &ptxas, error));
    target_use_ptxas(target, &ptxas);
    return true;
}

bool build_target_for_gpu(Arena *arena, const DeviceProperties *gpu, int architecture,
                          Target *target, Error *error) {
    if (gpu->architecture < OLDEST_ARCHITECTURE)
        return fail(error, ERROR_MISSING, "%s is sm_%d, and strop needs sm_%d or later", gpu->name,
                    gpu->architecture, OLDEST_ARCHITECTURE);
    if (architecture && !architecture_runs_on(architecture, gpu->architecture))
        return fail(error, ERROR_MISSING, "code for sm_%d cannot run on %s, which is sm_%d",
                    architecture, gpu->name, gpu->architecture);
    TRY(begin_gpu_target(arena, architecture ? architecture : gpu->architecture, target, error));
    target->driver_version = gpu->driver_version;
    target->tensor_maps = gpu->all_memory_maps;
    // An older architecture keeps its own limit, so that the same configs are pruned as there.
    if (target->architecture != gpu->architecture)
        return true;
    Ptxas ptxas;
    TRY(toolkit_find_ptxas(arena, gpu->driver_version, gpu->architecture, &ptxas, error));
    target->shared_limit = gpu->shared_limit;
    target_use_ptxas(target, &ptxas);
    if (ptxas.path || gpu->driver_version >= toolkit_version_needed(gpu->architecture))
        return true;
    // The driver must compile, and is too old for this GPU's own PTX; the oldest runs anywhere.
    target->architecture = OLDEST_ARCHITECTURE;
    return gpu->driver_version >= toolkit_version_needed(OLDEST_ARCHITECTURE) ||
           fail(error, ERROR_MISSING,
                "no ptxas serves, and the driver is too old to compile strop's PTX: install driver "
                "470 or later, or a CUDA 11 toolkit from 11.4 on");
}

bool target_lacks_tensor_maps(const Target *target) {
    const Architecture *own = architecture_find(target->architecture);
    return own && (own->features & FEATURE_TMA) && !target->tensor_maps;
}

TargetNotes target_notes(Arena *arena, const Target *target, const DeviceProperties *gpu) {
    TargetNotes notes = {0};
    const Architecture *own = gpu ? architecture_find(gpu->architecture) : NULL;
    if (!own)
        return notes;
    if (target->architecture != gpu->architecture)
        LIST_PUSH(arena, &notes,
                  arena_format(arena, "this sm_%d GPU runs code for sm_%d, which may be slower",
                               gpu->architecture, target->architecture));
    if (target->features_of)
        LIST_PUSH(arena, &notes,
                  arena_format(arena, "STROP_FEATURES_OF keeps the code to what sm_%d has too",
                               target->features_of));
    if (target_lacks_tensor_maps(target))
        LIST_PUSH(
            arena, &notes,
            "the driver does not make strop's tensor maps, so tiles are loaded with cp.async, "
            "which is slower than TMA");
    if (own->unused_instructions)
        LIST_PUSH(arena, &notes,
                  arena_format(arena,
                               "on sm_%d strop's dots use mma.sync, not %s, so Triton's may be "
                               "faster",
                               gpu->architecture, own->unused_instructions));
    if (!own->has_run || own->number != gpu->architecture)
        LIST_PUSH(arena, &notes,
                  arena_format(arena,
                               "strop has never been tested on an sm_%d GPU; 'strop doctor --test' "
                               "checks this one",
                               gpu->architecture));
    return notes;
}

const char *build_target_name(TargetKind kind) {
    static const char *const names[] = {
        [TARGET_CPU] = "cpu", [TARGET_CUDA] = "cuda", [TARGET_INTERPRETER] = "interpreter"};
    return names[kind];
}

// The executable comes first, and its notes hold the linker's hash of its contents.
static int hash_notes(struct dl_phdr_info *object, size_t size, void *hash) {
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
        const char *at = (const char *)(object->dlpi_addr + segment->p_vaddr);
        const char *end = segment->p_type == PT_NOTE ? at + segment->p_memsz : at;
        while (at + sizeof(ElfW(Nhdr)) <= end) {
            const ElfW(Nhdr) *note = (const void *)at;
            const char *contents = at + sizeof *note + ((note->n_namesz + 3) & ~3U);
            if (note->n_type == NT_GNU_BUILD_ID) {
                *(Hash *)hash = hash_bytes((Hash){0}, contents, note->n_descsz);
                return 1;
            }
            at = contents + ((note->n_descsz + 3) & ~3U);
        }
    }
    return -1;
}

static Hash hash_stamp(Hash hash, const char *path) {
    FileStamp stamp = {0};
    if (path)
        file_stamp(path, &stamp);
    return hash_integer(hash_integer(hash, stamp.bytes), stamp.modified);
}

Toolchain build_toolchain(Arena *arena, const Target *target) {
    Hash hash = {0};
    if (dl_iterate_phdr(hash_notes, &hash) != 1)
        hash = hash_stamp(hash, process_own_path(arena));
    Toolchain toolchain = {.strop = arena_format(arena, "%016llx", (unsigned long long)hash.low)};
    hash = hash_integer(hash, target->kind);
    if (target->kind == TARGET_CUDA) {
        FileStamp libdevice = {0};
        if (target->libdevice)
            file_stamp(target->libdevice, &libdevice);
        // By its release, so that machines with the same one share a cache.
        toolchain.assembler =
            target->ptxas ? arena_format(arena, "ptxas %s", target->ptxas_release) : "driver";
        // A target made without a device must give the same key as the device's own.
        int64_t facts[] = {
            target->architecture, target_shared_limit(target), target_has(target, FEATURE_TMA),
            target->features_of,  target_newest_ptx(target),   libdevice.bytes};
        hash = hash_string(hash_bytes(hash, facts, sizeof facts), toolchain.assembler);
    } else {
        hash = hash_string(hash, cpu_identity(arena));
    }
    toolchain.hash = hash;
    return toolchain;
}

bool toolchain_include(Arena *arena, Toolchain *toolchain, unsigned compilers, const Target *target,
                       Error *error) {
    Builder *builder = builder_create();
    builder_use_python(builder, toolchain->python);
    bool ok = true;
    for (CompilerKind kind = COMPILER_STROP + 1; ok && kind < COMPILER_COUNT; kind++) {
        CompilerRelease found = {0};
        if (!(compilers >> kind & 1) || toolchain->others[kind].version)
            continue;
        ok = builder_release(builder, kind, target, &found, error);
        if (ok)
            toolchain->others[kind] = (CompilerRelease){arena_string(arena, found.version),
                                                        arena_string(arena, found.identity)};
    }
    builder_destroy(builder);
    return ok;
}

void target_transfer(Wire *wire, Target *target) {
    wire_string(wire, &target->ptxas);
    wire_string(wire, &target->libdevice);
}
