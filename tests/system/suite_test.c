// The kernels of configs/ are right at small and ragged shapes, against their references in C.
// Where there is no C compiler, the interpreter stands in for those.
#include "base/file.h"
#include "base/json.h"
#include "tests/system/system.h"

typedef struct {
    const char *name;
    const char *reference;
    const char *shapes; // 1, primes and one past a block, wherever the source allows them
    const char
        *narrow; // pins that leave a few configs, for targets where warps and stages do nothing
} Member;

static const Member SUITE[] = {
    {"attention", "attention.c:attention",
     "[{'H': 1, 'L': 64, 'D': 16}, {'H': 3, 'L': 384, 'D': 64}, {'H': 2, 'L': 128, 'D': 128}]",
     "BN=32,num_warps=4,num_stages=2"},
    {"convert", "rows.c:convert", "[{'n': 1}, {'n': 251}, {'n': 8193}]", "BLOCK=256,num_warps=4"},
    {"matmul", "dense.c:matmul",
     "[{'M': 1, 'N': 1, 'K': 1}, {'M': 67, 'N': 131, 'K': 193}, {'M': 257, 'N': 272, 'K': 656}]",
     "BM=32,BK=64,num_warps=4,num_stages=3"},
    {"mixed_mm", "dense.c:matmul", "[{'M': 1, 'N': 129, 'K': 61}, {'M': 257, 'N': 144, 'K': 528}]",
     "BN=64,BK=64,num_warps=4,num_stages=3"},
    {"rmsnorm", "rows.c:rmsnorm", "[{'R': 1, 'C': 1}, {'R': 7, 'C': 1021}, {'R': 3, 'C': 8193}]",
     "BLOCK=512,num_warps=4"},
    {"softmax", "rows.c:softmax", "[{'R': 1, 'C': 1}, {'R': 13, 'C': 781}, {'R': 5, 'C': 1025}]",
     "num_warps=4"},
    {"transpose", "rows.c:transpose",
     "[{'R': 1, 'C': 1}, {'R': 61, 'C': 127}, {'R': 129, 'C': 144}]", "BR=32,num_warps=4"},
    {"w4a16", "dense.c:w4a16", "[{'M': 1, 'N': 32, 'K': 128}, {'M': 17, 'N': 384, 'K': 1152}]",
     "BN=32,BK=64,num_warps=4,num_stages=1"},
};

static json_t *parse_shapes(const char *shapes) {
    char *text = arena_string(test_arena(), shapes);
    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return json_loads(text, 0, NULL);
}

static const char *write_spec(const Member *member) {
    Arena *arena = test_arena();
    const char *name = arena_format(arena, "%s.json", member->name);
    json_t *spec = system_json(path_join(arena, test_root("configs"), name));
    json_object_set_new(
        spec, "kernel",
        json_string(path_join(arena, test_root("configs"), json_get_string(spec, "kernel"))));
    json_object_set_new(spec, "shapes", parse_shapes(member->shapes));
    if (process_find_program(arena, "cc"))
        json_object_set_new(
            spec, "reference",
            json_pack("{ss}", "c", path_join(arena, test_root("kernels"), member->reference)));
    return test_write(name, json_line(arena, spec));
}

// `check` fails on any wrong config, but would pass if all were pruned.
static void assert_some_ran(const Member *member) {
    json_t *runs = system_json_at(system_json(test_path(member->name)), "runs");
    assert_true(json_array_size(runs) >= 2);
    for (size_t i = 0; i < json_array_size(runs); i++) {
        json_t *candidates = json_object_get(json_array_get(runs, i), "candidates");
        size_t sound = 0;
        for (size_t j = 0; j < json_array_size(candidates); j++)
            sound += strcmp(json_get_string(json_array_get(candidates, j), "status"), "ok") == 0;
        assert_true(2 * sound > json_array_size(candidates));
    }
}

static void check_suite(const char *target, bool whole_spaces) {
    for (int i = 0; i < COUNT_OF(SUITE); i++) {
        const Member *member = &SUITE[i];
        assert_status(STROP("check", write_spec(member), "--target", target, "--out", member->name,
                            whole_spaces ? NULL : "--config", member->narrow),
                      0);
        assert_some_ran(member);
    }
}

TEST(suite_is_right_at_ragged_shapes_on_the_cpu) {
    check_suite("cpu", false);
}

TEST(suite_is_right_at_ragged_shapes_in_the_interpreter) {
    system_require_program("cc");
    check_suite("interpreter", false);
}

TEST(gpu_suite_is_right_at_ragged_shapes) {
    system_require_gpu();
    check_suite("cuda", true);
}
