// What is restored, what is compared, and which config is believed.
#include "base/npy.h"
#include "tests/system/verdicts.h"
#include "tests/unit/launcher/device_checks.h"

#define VECTORS "'x': {'dtype': 'fp32', 'shape': ['n']}, 'y': {'dtype': 'fp32', 'shape': ['n']}"

static const char *ranges_spec(Arena *arena, const char *configs) {
    return verdicts_spec(arena, "add_one",
                         arena_format(arena,
                                      "'shapes': [{'n': 1024}], 'args': {" VECTORS
                                      ", 'BLOCK': 128}, 'grid': [8], 'space': [%s]",
                                      configs));
}

ON_EACH_DEVICE(atomic_sum_needs_no_reset) {
    const char *spec = verdicts_spec(
        arena, "total",
        "'shapes': [{'n': 120}], 'grid': ['cdiv(n, BLOCK)'], 'space': {'BLOCK': [16, 32, 64, 128]},"
        "'args': {'x': {'dtype': 'fp32', 'shape': ['n'], 'fill': {'integers': [1, 2]}},"
        "         'out': {'dtype': 'fp32', 'shape': [1], 'fill': 'zeros'}}");
    verdicts_expect(arena, "tune", spec, target, 0, "ok ok ok ok");
    assert_status(STROP("run", spec, "--target", target, "--save", test_path("saved")), 0);
    NpyArray sum;
    Error error;
    assert_true(npy_read(arena, test_path("saved/out.npy"), &sum, &error));
    assert_true(*(const float *)sum.data == 120);
}

ON_EACH_DEVICE(every_timed_launch_sees_the_original_input) {
    const char *spec = verdicts_spec(
        arena, "double_once",
        "'shapes': [{'n': 1000}], 'grid': ['cdiv(n, BLOCK)'], 'space': {'BLOCK': [128, 256]},"
        "'args': {'x': {'dtype': 'fp32', 'shape': ['n'], 'fill': {'uniform': [1, 1.5]}}}");
    verdicts_expect(arena, "tune", spec, target, 0, "ok ok");
    assert_status(STROP("tune", spec, "--target", target, "--cache", "warm"), 0);
}

// Such a tensor lies against both guards, and so is not refilled between launches.
ON_EACH_DEVICE(input_of_whole_pages_is_guarded_and_restored) {
    const char *spec = verdicts_spec(
        arena, "pokes",
        "'shapes': [{'n': 4194304}], 'grid': [1], 'reference': {'config': {'AT': 0, 'POKE': 0}},"
        "'args': {'x': {'dtype': 'fp32', 'shape': ['n']}, 'y': {'dtype': 'fp32', 'shape': [1]}},"
        "'space': [{'AT': 0, 'POKE': 0}, {'AT': 0, 'POKE': 1}, {'AT': 0, 'POKE': -1},"
        "          {'AT': -1, 'POKE': 0}, {'AT': 4194304, 'POKE': 0}]");
    verdicts_expect(arena, "check", spec, target, 1, "ok wrong ok fault fault");
}

ON_EACH_DEVICE(configs_that_each_write_half_are_disputed_until_one_writes_all) {
    const char *halves = "{'FIRST': 0, 'LAST': 512}, {'FIRST': 512, 'LAST': 1024}";
    json_t *run =
        verdicts_expect(arena, "tune", ranges_spec(arena, halves), target, 1, "disputed disputed");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "different elements of y");
    const char *and_whole = arena_format(arena, "%s, {'FIRST': 0, 'LAST': 1024}", halves);
    run =
        verdicts_expect(arena, "check", ranges_spec(arena, and_whole), target, 1, "wrong wrong ok");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "unwritten in 512 of 1024");
}

ON_EACH_DEVICE(fp8_product_passes_unless_it_drops_a_tile) {
    const char *spec = verdicts_spec(
        arena, "skipping_product",
        "'shapes': [{'K': 4096}], 'grid': [1], 'reference': {'config': {'BK': 32, 'SKIPPED': 0}},"
        "'args': {'a': {'dtype': 'fp8e4m3', 'shape': [64, 'K']},"
        "         'b': {'dtype': 'fp8e4m3', 'shape': [64, 'K']},"
        "         'c': {'dtype': 'bf16', 'shape': [64, 64]}},"
        "'space': {'BK': [32, 128], 'SKIPPED': [0, 1]}");
    verdicts_expect(arena, "check", spec, target, 1, "ok wrong ok wrong");
    assert_contains(STROP("check", spec, "--target", target).out,
                    "2 wrong: differs from the reference");
}

TEST(a_majority_that_writes_less_is_wrong) {
    const char *spec = ranges_spec(arena, "{'FIRST': 0, 'LAST': 1023, 'num_warps': 1},"
                                          "{'FIRST': 0, 'LAST': 1023, 'num_warps': 2},"
                                          "{'FIRST': 0, 'LAST': 0}, {'FIRST': 0, 'LAST': 1024}");
    verdicts_expect(arena, "tune", spec, "cpu", 0, "wrong wrong wrong ok");
    // Resumed, the verdicts stand.
    verdicts_expect(arena, "tune", spec, "cpu", 0, "wrong wrong wrong ok");
}

static const char *counts_spec(Arena *arena, const char *configs) {
    const char *body =
        arena_format(arena,
                     "'shapes': [{'n': 64}], 'grid': [1], 'space': [%s], 'args': {" VECTORS
                     ", 'z': {'dtype': 'fp32', 'shape': ['n']}}",
                     configs);
    return verdicts_spec(arena, "write_counts", body);
}

TEST(writing_less_of_a_shared_tensor_settles_a_dispute) {
    const char *less = "{'X': 1, 'Y': 8, 'Z': 0}", *more = "{'X': 0, 'Y': 64, 'Z': 1}";
    verdicts_expect(arena, "check", counts_spec(arena, arena_format(arena, "%s, %s", less, more)),
                    "cpu", 1, "wrong ok");
    verdicts_expect(arena, "check", counts_spec(arena, arena_format(arena, "%s, %s", more, less)),
                    "cpu", 1, "ok wrong");
}

// Each writes more than the one before it, in the one tensor that they share.
TEST(revisions_do_not_go_round_in_circles) {
    const char *spec = counts_spec(arena, "{'X': 64, 'Y': 8, 'Z': 0}, {'X': 0, 'Y': 64, 'Z': 8},"
                                          "{'X': 8, 'Y': 0, 'Z': 64}");
    Outcome outcome = STROP("check", spec, "--target", "cpu");
    assert_status(outcome, 1);
    assert_contains(outcome.out, "0 ok, 1 wrong, 2 disputed");
}

ON_EACH_DEVICE(writing_what_the_reference_leaves_alone_is_wrong) {
    const char *spec = verdicts_spec(
        arena, "constant",
        "'shapes': [{'n': 200}], 'grid': [1], 'space': {'SKIP': [7, -1]},"
        "'args': {'y': {'dtype': 'int8', 'shape': ['n'], 'fill': 'zeros'}, 'VALUE': 0},"
        "'reference': {'config': {'SKIP': 7}}");
    json_t *run = verdicts_expect(arena, "check", spec, target, 1, "ok wrong");
    assert_contains(verdicts_text(run, "candidates.1.reason"), "y[7] was written");
}

// Each value is a poison, or the fill, in some of the types.
ON_EACH_DEVICE(one_unwritten_element_is_found_whatever_its_type) {
    const char *cases[][2] = {{"int8", "-1"}, {"uint8", "123"}, {"int64", "0"},
                              {"bool", "1"},  {"fp16", "0"},    {"fp8e4m3", "352"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *body = arena_format(
            arena,
            "'shapes': [{'n': 200}], 'grid': [1], 'space': {'SKIP': [-1, 7]},"
            "'args': {'y': {'dtype': '%s', 'shape': ['n'], 'fill': 'zeros'}, 'VALUE': %s}",
            cases[i][0], cases[i][1]);
        json_t *run = verdicts_expect(arena, "check", verdicts_spec(arena, "constant", body),
                                      target, 1, "ok wrong");
        assert_contains(verdicts_text(run, "candidates.1.reason"), "y[7] was not written");
    }
}

ON_EACH_DEVICE(config_that_needs_zeros_is_right_in_a_later_process) {
    const char *spec = verdicts_spec(
        arena, "row_sums",
        "'shapes': [{'R': 40, 'C': 256}], 'grid': ['R', 'SPLIT'], 'space': {'SPLIT': [1, 4]},"
        "'args': {'x': {'dtype': 'fp32', 'shape': ['R', 'C']},"
        "         'y': {'dtype': 'fp32', 'shape': ['R'], 'fill': 'zeros'}}");
    verdicts_expect(arena, "tune", spec, target, 0, "ok ok");
    // Another seed keeps the images and none of the verdicts.
    assert_status(STROP("check", spec, "--target", target, "--config", "SPLIT=4", "--seed", "1"),
                  0);
    test_set_environment("STROP_INTERPRET_SECONDS", "0");
    assert_status(STROP("check", spec, "--target", target, "--config", "SPLIT=4", "--seed", "2"),
                  0);
}

ON_EACH_DEVICE(one_overrun_costs_one_config) {
    const char *reaches[] = {"0", "200"}; // a canary, and a guard page
    for (int i = 0; i < COUNT_OF(reaches); i++) {
        const char *body =
            arena_format(arena,
                         "'shapes': [{'n': 101}], 'grid': [1], 'args': {" VECTORS ", 'REACH': %s},"
                         "'space': {'INDEX': [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}",
                         reaches[i]);
        verdicts_expect(arena, "tune", verdicts_spec(arena, "overrun", body), target, 0,
                        "ok ok fault ok ok ok ok ok ok ok");
    }
}

ON_EACH_DEVICE(gather_takes_indices_in_range) {
    const char *body =
        "'shapes': [{'n': 500}], 'grid': ['cdiv(n, BLOCK)'], 'space': {'BLOCK': [64, 128]},"
        "'args': {'table': {'dtype': 'fp16', 'shape': [37]}, 'y': {'dtype': 'fp16', 'shape': "
        "['n']},"
        "         'rows': {'dtype': 'int32', 'shape': ['n'], 'fill': {'integers': [0, LIMIT]}}}";
    const char *limit = strstr(body, "LIMIT");
    for (int rows = 37; rows <= 38; rows++) {
        const char *filled =
            arena_format(arena, "%.*s%d%s", (int)(limit - body), body, rows, limit + 5);
        verdicts_expect(arena, "check", verdicts_spec(arena, "gather", filled), target, rows > 37,
                        rows > 37 ? "fault fault" : "ok ok");
    }
}

TEST(an_imprecise_first_config_does_not_set_the_bound) {
    const char *spec = verdicts_spec(
        arena, "sum_in",
        "'shapes': [{}], 'grid': [1], 'space': {'TYPE': ['tl.bfloat16', 'tl.float32']},"
        "'args': {'x': {'dtype': 'fp32', 'shape': [64, 64]}, 'y': {'dtype': 'fp32', 'shape': "
        "[64]}}");
    json_t *run = verdicts_expect(arena, "check", spec, "cpu", 1, "wrong ok");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "less precise");
}

TEST(a_long_chain_of_equal_terms_disputes_no_other_config) {
    const char *spec = verdicts_spec(
        arena, "expanded_mean",
        "'shapes': [{'n': 4, 'repeats': 4096}], 'grid': [1], 'space': {'BLOCK': [256, 32, 2]},"
        "'args': {'x': {'dtype': 'fp32', 'shape': [32, 4]}, 'y': {'dtype': 'fp32', 'shape': "
        "[32]}}");
    json_t *run = verdicts_expect(arena, "check", spec, "cpu", 1, "ok ok wrong");
    assert_contains(verdicts_text(run, "candidates.2.reason"), "less precise");
}

ON_EACH_DEVICE(small_outputs_are_compared_at_their_own_scale) {
    const char *spec = verdicts_spec(
        arena, "softmax",
        "'shapes': [{'n': 8192}], 'grid': [1], 'space': {'FLAW': [0.0, 0.01]}, 'args': {" VECTORS
        "}, 'reference': {'config': {'FLAW': 0.0}}");
    verdicts_expect(arena, "check", spec, target, 1, "ok wrong");
}

TEST(scratch_is_not_compared) {
    const char *spec = verdicts_spec(
        arena, "with_scratch",
        "'shapes': [{'n': 64}], 'grid': [1], 'space': {'MARK': [1, 2]}, 'args': {" VECTORS
        ", 'spare': {'dtype': 'fp32', 'shape': ['n'], 'role': 'scratch'}}");
    verdicts_expect(arena, "check", spec, "cpu", 0, "ok ok");
}

ON_EACH_DEVICE(large_case_compares_every_element) {
    test_set_environment("STROP_INTERPRET_SECONDS", "0");
    const char *spec =
        verdicts_spec(arena, "add_one",
                      "'shapes': [{'n': 20003}], 'grid': ['cdiv(n, BLOCK)'], 'args': {" VECTORS
                      ", 'FIRST': 0}, 'space': {'LAST': [20003, 20002], 'BLOCK': [256, 1024]}");
    json_t *run = verdicts_expect(arena, "check", spec, target, 1, "ok ok wrong wrong");
    assert_string_equal(verdicts_text(run, "reference.kind"), "device");
    assert_contains(verdicts_text(run, "candidates.2.reason"), "y[20002] was not written");
}

// The sample misses the program that strays, so it is the plain build that faults.
ON_EACH_DEVICE(plain_build_that_faults_is_replaced) {
    test_set_environment("STROP_INTERPRET_SECONDS", "0");
    const char *spec = verdicts_spec(arena, "strays_midway",
                                     "'shapes': [{'n': 16000}], 'grid': [1000], 'args': {" VECTORS
                                     "}, 'space': {'STRAY': [1, 2, -1]}");
    json_t *run = verdicts_expect(arena, "check", spec, target, 1, "fault fault ok");
    assert_string_equal(verdicts_text(run, "reference.kind"), "interpreter");
    assert_contains(verdicts_text(run, "notes.0"), "plain build");
}

// Restoring 64 MB takes several times the limit, and the kernel a small part of it.
ON_EACH_DEVICE(restoring_is_not_timed) {
    const char *spec =
        verdicts_spec(arena, "touch_first",
                      "'shapes': [{}], 'grid': [1], 'space': {'num_warps': [1]},"
                      "'args': {'x': {'dtype': 'int64', 'shape': ['2 ** 23'], 'fill': 'zeros', "
                      "'role': 'scratch'},"
                      "         'y': {'dtype': 'int64', 'shape': [1], 'fill': 'zeros'}}");
    json_t *run = verdicts_expect(arena, "tune", spec, target, 0, "ok");
    double time_us = json_number_value(system_json_at(run, "winner.time_us"));
    assert_true(time_us > 0 && time_us < (strcmp(target, "cpu") == 0 ? 1000 : 15));
}

TEST(gpu_code_that_cannot_be_interpreted_needs_a_reference) {
    system_require_gpu();
    const char *body = "'shapes': [{'n': 128}], 'grid': [1], 'args': {" VECTORS
                       "}, 'space': {'num_warps': [1, 4]}";
    Outcome outcome = STROP("check", verdicts_spec(arena, "doubles_in_assembly", body));
    assert_status(outcome, 2);
    assert_contains(outcome.err, "reference");
    assert_status(STROP("run", verdicts_spec(arena, "doubles", body), "--save", test_path("saved")),
                  0);
    body = arena_format(arena,
                        "%s, 'reference': {'files': {'y': 'saved/y.npy'}},"
                        "'tolerance': {'y': {'rtol': 0, 'atol': 0}}",
                        body);
    verdicts_expect(arena, "check", verdicts_spec(arena, "doubles_in_assembly", body), "cuda", 0,
                    "ok ok");
}

TEST(gpu_verifies_ptx_for_an_older_architecture) {
    system_require_gpu();
    assert_status(STROP("check", test_root("configs/matmul.json"), "--arch", "sm_80", "--shape",
                        "M=129,N=272,K=320", "--config", "BM=64,BN=64,BK=64"),
                  0);
}

// The kernel writes nothing, which is all that the stand-in driver can do.
TEST(cases_that_do_not_fit_together_take_turns) {
    use_stand_in(13000, 90);
    test_set_environment("STAND_IN_MEGABYTES", "4");
    const char *spec =
        verdicts_spec(arena, "add_one",
                      "'shapes': [{'n': 65536}, {'n': 65552}, {'n': 65568}], 'grid': [1], 'args': {"
                      "'x': {'dtype': 'fp32', 'shape': ['n'], 'role': 'scratch'},"
                      "'y': {'dtype': 'fp32', 'shape': ['n'], 'role': 'scratch'},"
                      "'FIRST': 0, 'LAST': 0}, 'space': {'BLOCK': [32, 64, 128]}");
    Outcome outcome = STROP("tune", spec, "--target", "cuda", "--cache", "warm");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "9 newly timed");
}
