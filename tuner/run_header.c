#include "tuner/run_header.h"

#include "base/file.h"
#include "base/json.h"
#include "base/version.h"
#include "builder/compilers/cubin.h"

#include <string.h>
#include <time.h>

static json_t *short_hash(Hash hash) {
    return json_sprintf("%016llx", (unsigned long long)hash.low);
}

const char *run_device_name(Arena *arena, const RunSite *site) {
    if (site->target->kind == TARGET_INTERPRETER)
        return "interpreter";
    if (site->device)
        return site->device->name;
    return site->target->kind == TARGET_CUDA
               ? arena_format(arena, "sm_%d", site->target->architecture)
               : "this processor";
}

static json_t *describe_device(Arena *arena, const RunSite *site) {
    const DeviceProperties *device = site->device;
    json_t *object = json_pack("{s:o}", "name", json_lossy_string(run_device_name(arena, site)));
    if (device)
        json_object_set_new(object, "processors", json_integer(device->processors));
    if (device && device->kind == DEVICE_CUDA)
        json_object_update_new(object,
                               json_pack("{s:i, s:i, s:f}", "architecture", device->architecture,
                                         "driver_version", device->driver_version,
                                         "bytes_per_second", device->bytes_per_second));
    return object;
}

static json_t *describe_compiler(const RunSite *site, CompilerKind kind) {
    const Toolchain *toolchain = &site->toolchain;
    bool own = kind == COMPILER_STROP;
    CompilerRelease release =
        own ? (CompilerRelease){STROP_VERSION, toolchain->strop} : toolchain->others[kind];
    // The others have assemblers of their own.
    json_t *object =
        json_pack("{s:s, s:s*, s:s*, s:s*}", "name", compiler_kind_name(kind), "version",
                  release.version, "identity", release.identity, "assembler",
                  own || !site->target->ptxas ? toolchain->assembler : NULL);
    if (site->target->kind == TARGET_CUDA)
        json_object_set_new(object, "architecture", json_integer(site->target->architecture));
    return object;
}

void run_set_compiler(json_t *run, const RunSite *site, CompilerKind kind) {
    json_object_set_new(run, "compiler", describe_compiler(site, kind));
}

CompilerKind run_compiler(const json_t *run) {
    CompilerKind kind;
    compiler_kind_parse(json_get_string(json_object_get(run, "compiler"), "name"), &kind);
    return kind;
}

const json_t *run_find_compiler(const json_t *run, const char *name) {
    const json_t *compilers = json_object_get(run, "compilers");
    for (size_t i = 0; i < json_array_size(compilers); i++)
        if (strcmp(json_get_string(json_array_get(compilers, i), "name"), name) == 0)
            return json_array_get(compilers, i);
    return json_object_get(run, "compiler");
}

// NULL unless there are several.
static json_t *describe_compilers(const Spec *spec, const RunSite *site) {
    json_t *list = __builtin_popcount(spec->compilers) > 1 ? json_array() : NULL;
    for (CompilerKind kind = 0; list && kind < COMPILER_COUNT; kind++)
        if (spec_uses(spec, kind))
            json_array_append_new(list, describe_compiler(site, kind));
    return list;
}

json_t *run_date(void) {
    char text[32];
    time_t now = time(NULL);
    struct tm parts;
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
    return json_string(text);
}

json_t *run_binary_hash(const KernelImage *image) {
    Hash hash = {0};
    for (int i = 0; i <= image->later_count; i++)
        hash = cubin_hash_code(hash, image_step(image, i));
    return short_hash(hash);
}

json_t *run_variant(const Case *tuned) {
    Arena arena = {0};
    const json_t *own = case_own_arguments(tuned);
    json_t *variant = own ? short_hash(hash_string((Hash){0}, json_line(&arena, own))) : NULL;
    arena_release(&arena);
    return variant;
}

json_t *run_header(const Case *tuned, const RunSite *site, const char *commit) {
    const Spec *spec = tuned->spec;
    Arena arena = {0};
    json_int_t bytes = 0;
    for (int i = 0; i < tuned->storage_count; i++)
        bytes += (json_int_t)tuned->storages[i].bytes;
    json_t *kernel = json_pack(
        "{s:o, s:s, s:o}", "file", json_lossy_string(path_name(spec->kernel_file)), "function",
        spec->kernel_function, "source_hash", short_hash(spec_hash_sources(spec)));
    json_t *run =
        json_pack("{s:o, s:o, s:o*, s:o, s:o, s:s*, s:o, s:s, s:o, s:o, s:o*, s:I}", "spec",
                  json_lossy_string(spec->name), "shape", literals_to_json(tuned->shape), "variant",
                  run_variant(tuned), "spec_path", json_lossy_string(spec->path), "kernel", kernel,
                  "commit", commit, "date", run_date(), "target",
                  build_target_name(site->target->kind), "device", describe_device(&arena, site),
                  "compiler", describe_compiler(site, (CompilerKind)__builtin_ctz(spec->compilers)),
                  "compilers", describe_compilers(spec, site), "tensor_bytes", bytes);
    arena_release(&arena);
    return run;
}

json_t *run_health(const DeviceHealth *health) {
    return json_pack("{s:i, s:i, s:f, s:s*, s:i}", "clock_mhz", health->clock_mhz, "max_clock_mhz",
                     health->max_clock_mhz, "power_limit_watts", health->power_limit_watts,
                     "throttled", health->throttled, "other_processes", health->other_processes);
}
