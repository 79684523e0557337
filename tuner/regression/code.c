#include "tuner/regression/code.h"

#include "base/file.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

// The first prefix that matches counts.
static const char *const instruction_kinds[][2] = {
    {"wgmma.mma", "tensor core"},
    {"mma.", "tensor core"},
    {"tcgen05.mma", "tensor core"},
    {"cp.async.ca", "async copy"},
    {"cp.async.cg", "async copy"},
    {"cp.async.bulk.t", "async copy"},
    {"ld.global", "global load"},
    {"st.global", "global store"},
    {"ld.shared", "shared memory"},
    {"st.shared", "shared memory"},
    {"ldmatrix", "shared memory"},
    {"stmatrix", "shared memory"},
    {"ld.local", "local memory"},
    {"st.local", "local memory"},
    {"atom.", "atomic"},
    {"red.", "atomic"},
    {"shfl.", "shuffle"},
    {"bar", "barrier"},
    {"mbarrier", "barrier"},
    {"bra", "branch"},
    {"cvt.", "conversion"},
    {"div.", "division"},
    {"rem.", "division"},
    {"ex2.", "special function"},
    {"lg2.", "special function"},
    {"sin.", "special function"},
    {"cos.", "special function"},
    {"tanh.", "special function"},
    {"rcp.", "special function"},
    {"sqrt.", "special function"},
    {"rsqrt.", "special function"},
};

static void count_one(json_t *counts, const char *kind) {
    json_int_t so_far = json_integer_value(json_object_get(counts, kind));
    json_object_set_new(counts, kind, json_integer(so_far + 1));
}

static void count_statement(json_t *counts, const char *statement) {
    statement += strspn(statement, " \t");
    if (*statement == '@') {
        statement += strcspn(statement, " \t\n");
        statement += strspn(statement, " \t");
    }
    size_t word = strcspn(statement, " \t\n;");
    if (!islower((unsigned char)*statement) || statement[word - 1] == ':')
        return;
    count_one(counts, "all");
    for (int i = 0; i < COUNT_OF(instruction_kinds); i++) {
        const char *prefix = instruction_kinds[i][0];
        if (strncmp(statement, prefix, strlen(prefix)) == 0) {
            count_one(counts, instruction_kinds[i][1]);
            return;
        }
    }
}

json_t *code_count_instructions(const char *ptx) {
    json_t *counts = json_object();
    // Inline assembly puts several statements on a line.
    for (const char *at = ptx; *at; at += *at != '\0') {
        at += strspn(at, " \t{}");
        count_statement(counts, at);
        at += strcspn(at, strncmp(at, "//", 2) == 0 ? "\n" : "\n;");
    }
    return counts;
}

int code_occupancy_percent(const KernelImage *image, int architecture) {
    enum { QUADRANTS = 4, QUADRANT_REGISTERS = 16384, RESERVED_SHARED = 1024 };
    const Architecture *limits = architecture_find(architecture);
    if (!limits || limits->number != architecture || image->registers <= 0 || image->threads <= 0)
        return 0;
    int warps = (image->threads + 31) / 32;
    int by_registers = QUADRANTS * (QUADRANT_REGISTERS / roundup(32 * image->registers, 256));
    int by_shared = (limits->shared_limit + RESERVED_SHARED) /
                    roundup(image->shared_bytes + RESERVED_SHARED, 128);
    int programs =
        MIN(MIN(limits->sm_warps, by_registers) / warps, MIN(limits->sm_blocks, by_shared));
    return (100 * programs * warps + limits->sm_warps / 2) / limits->sm_warps;
}

static bool hash_storage(Arena *arena, const CaseStorage *storage, Hash *hash, Error *error) {
    *hash = hash_integer(hash_integer(*hash, (int64_t)storage->bytes), storage->dtype);
    if (!storage->file) {
        const Fill *fill = &storage->fill;
        uint64_t words[] = {fill->kind, fill->seed, fill->bits, (uint64_t)fill->first, fill->span};
        *hash = hash_bytes(*hash, words, sizeof words);
        *hash = hash_bytes(*hash, (double[]){fill->low, fill->high}, 2 * sizeof(double));
        return true;
    }
    size_t bytes;
    const char *contents = file_read(arena, storage->file, SIZE_MAX / 2, &bytes, error);
    TRY(contents);
    *hash = hash_bytes(*hash, contents, bytes);
    return true;
}

static bool hash_launch(Arena *arena, const Case *tuned, Arguments config, const KernelImage *image,
                        Hash *hash, Error *error) {
    Bindings steps;
    TRY(case_bind_steps(tuned, arena, config, &steps, error));
    if (steps.count != image->later_count + 1)
        return fail(error, ERROR_INPUT, "the number of steps has changed");
    uint64_t *addresses = ARENA_ARRAY(arena, uint64_t, tuned->storage_count);
    for (int i = 0; i < tuned->storage_count; i++) {
        addresses[i] = (uint64_t)(i + 1) << 44; // stands for wherever it will be
        TRY(hash_storage(arena, &tuned->storages[i], hash, error));
    }
    for (int i = 0; i < steps.count; i++) {
        const KernelImage *own = image_step(image, i);
        const Binding *binding = &steps.items[i];
        uint64_t *values = ARENA_ARRAY(arena, uint64_t, own->parameter_count);
        TRY(parameters_bind(own->parameters, own->parameter_count, binding->call.arguments,
                            addresses, values, error));
        *hash = hash_bytes(*hash, values, sizeof *values * (size_t)own->parameter_count);
        *hash = hash_bytes(*hash, binding->grid, sizeof binding->grid);
        if (binding->setup)
            *hash = hash_string(*hash, "setup");
    }
    return true;
}

bool code_hash_launch(const Case *tuned, Arguments config, const KernelImage *image, Hash *hash,
                      Error *error) {
    Arena arena = {0};
    *hash = (Hash){0};
    bool hashed = hash_launch(&arena, tuned, config, image, hash, error);
    arena_release(&arena);
    return hashed;
}
