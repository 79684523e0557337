// The kernels of configs/library/ are right at small and ragged shapes, against their references in
// C. Where there is no C compiler, the interpreter stands in for those.
#include "base/file.h"
#include "base/json.h"
#include "tests/system/system.h"

typedef struct {
    const char *name;
    const char *reference; // a file with a function of that name
    const char *shape;
    const char *space; // replaces the spec's, on the CPU or if that is vast
} Member;

static const Member LIBRARY[] = {
    {"batched_mm", "products.c", "B=3,M=19,N=37,K=45", "BM=16,BN=32,BK=32"},
    {"cross_entropy", "tokens.c", "R=61,V=19", "BLOCK=8"},
    {"grouped_attention", "grouped.c", "H=4,GROUP=2,L=71,D=16", "BM=16,BN=32"},
    {"layernorm", "layernorm.c", "R=7,C=131", "ROWS=2"},
    {"layernorm_backward", "layernorm.c", "R=13,C=67", "PROGRAMS=4"},
    {"moe", "experts.c", "E=3,N=37,K=45,TOP=2,M=29",
     "BLOCK_SIZE_M=16,BLOCK_SIZE_N=32,BLOCK_SIZE_K=32,GROUP_SIZE_M=4"},
    {"paged_decode", "grouped.c", "B=3,H=6,GROUP=3,L=71,D=16,PAGE=8", "BN=32"},
    {"rotary", "tokens.c", "T=5,H=7,D=24,L=11", "HEADS=4"},
    {"scaled_mm", "products.c", "M=35,N=37,K=45", "BM=16,BN=32,BK=32,GROUP=2"},
    {"split_k", "products.c", "M=19,N=37,K=141", "BM=16,BN=32,BK=32,SPLIT=4"},
    {"swiglu", "tokens.c", "R=3,N=131", "BLOCK=64"},
};

static json_t *parse_integers(const char *text) {
    json_t *object = json_object();
    char *rest = arena_string(test_arena(), text);
    for (const char *name; (name = strtok_r(rest, "=", &rest));)
        json_object_set_new(object, name,
                            json_integer(strtol(strtok_r(rest, ",", &rest), NULL, 10)));
    return object;
}

static void anchor_kernel(json_t *launch) {
    json_t *kernel = json_object_get(launch, "kernel");
    if (kernel)
        json_string_set(kernel, path_join(test_arena(), test_root("configs/library"),
                                          json_string_value(kernel)));
}

static void write_spec(const Member *member, bool whole_space) {
    Arena *arena = test_arena();
    const char *name = arena_format(arena, "%s.json", member->name);
    json_t *spec = system_json(path_join(arena, test_root("configs/library"), name));
    json_t *steps = json_object_get(spec, "steps");
    anchor_kernel(spec);
    for (size_t i = 0; i < json_array_size(steps); i++)
        anchor_kernel(json_array_get(steps, i));
    json_object_set_new(spec, "shapes", json_pack("[o]", parse_integers(member->shape)));
    if (!whole_space)
        json_object_set_new(spec, "space", json_pack("[o]", parse_integers(member->space)));
    json_t *function =
        json_sprintf("%s/%s:%s", test_root("kernels"), member->reference, member->name);
    if (process_find_program(arena, "cc"))
        json_object_set_new(spec, "reference", json_pack("{sO}", "c", function));
    json_decref(function);
    test_write(name, json_line(arena, spec));
}

static void check_library(const char *target, bool whole_spaces) {
    PathList specs = {0};
    assert_true(folder_list(test_arena(), test_root("configs/library"), &specs, &(Error){0}));
    assert_int_equal(specs.count, COUNT_OF(LIBRARY) + 1); // nvrtc_test.c has the convolution
    for (int i = 0; i < COUNT_OF(LIBRARY); i++)
        write_spec(&LIBRARY[i], whole_spaces && strcmp(LIBRARY[i].name, "moe") != 0);
    assert_status(STROP("check", ".", "--target", target, "--out", "results"), 0);
    json_t *runs = system_json_at(system_json(test_path("results")), "runs");
    assert_int_equal(json_array_size(runs), COUNT_OF(LIBRARY));
    for (size_t i = 0; i < json_array_size(runs); i++) {
        json_t *run = json_array_get(runs, i);
        // `check` would pass if all were pruned, or if the bounds let anything through.
        assert_string_equal(json_string_value(system_json_at(run, "candidates.0.status")), "ok");
        assert_true(json_number_value(system_json_at(run, "reference.resolution")) < 0.1);
    }
}

TEST(library_is_right_at_ragged_shapes_on_the_cpu) {
    check_library("cpu", false);
}

TEST(gpu_library_is_right_at_ragged_shapes) {
    system_require_gpu();
    check_library("cuda", true);
}
