// Loops of known length that are unrolled: their code, and its results.
#include "tests/system/tuning.h"
#include "tests/unit/launcher/device_checks.h"

#define SPECS test_root("tests/data/unrolling")

static const char *code_of(const char *name, const char *shape) {
    Outcome outcome = STROP("compile", arena_format(test_arena(), "%s/%s.json", SPECS, name),
                            "--shape", shape, "--arch", "sm_90", "--emit", "ptx", "--check-ir");
    assert_status(outcome, 0);
    return outcome.out;
}

TEST(emulated_unrolled_loops_agree_with_the_interpreter) {
    tuning_use_emulator(90);
    assert_status(STROP("check", SPECS, "--target", "cuda"), 0);
}

TEST(gpu_unrolled_loops_agree_with_the_interpreter) {
    system_require_gpu();
    assert_status(STROP("check", SPECS, "--target", "cuda"), 0);
}

// Of 50 iterations, two run first, and the others in rounds of 16.
TEST(a_loop_is_unrolled_only_if_it_writes_nothing) {
    assert_int_equal(occurrences(code_of("recurrence", "FIRST=0,LIMIT=150,STORES=0"), "ld.global"),
                     2 + 16);
    assert_int_equal(occurrences(code_of("recurrence", "FIRST=0,LIMIT=150,STORES=1"), "ld.global"),
                     1);
}

// One iteration runs first, and the others in rounds of eight. A thread's four columns share their
// count, and so its reciprocal.
TEST(a_running_mean_neither_branches_nor_repeats_its_counts) {
    const char *code = code_of("running_means", "ROWS=196,STEP=8");
    assert_int_equal(occurrences(code, "bra "), 1);
    assert_int_equal(occurrences(code, "rcp.approx"), 8);
}

TEST(a_search_is_unrolled_if_its_size_is_known) {
    assert_int_equal(occurrences(code_of("search", "size=64,SIZE=64"), "ld.global"), 1 + 6);
    assert_int_equal(occurrences(code_of("search", "size=64,SIZE=0"), "ld.global"), 1 + 1);
}
