#include "base/file.h"
#include "tests/system/system.h"

TEST(random_kernels_agree_on_the_cpu) {
    Outcome outcome = STROP("selftest", "--target", "cpu", "--count", "40");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "40 agreed");
    assert_false(file_exists(test_path("strop-selftest")));
}

TEST(the_cpu_computes_the_same_bounds_as_the_interpreter) {
    assert_status(
        STROP("selftest", "--target", "cpu", "--bounds", "--count", "10", "--seed", "100"), 0);
}

TEST(random_kernels_give_the_same_results_with_bounds_as_without) {
    assert_status(STROP("selftest", "--target", "interpreter", "--count", "30", "--seed", "1000"),
                  0);
}

TEST(long_half_precision_sums_do_not_stall_on_the_cpu) {
    test_write("sums.py", "import triton\nimport triton.language as tl\n\n@triton.jit\n"
                          "def sums(x, y):\n"
                          "    at = tl.arange(0, 8192)\n"
                          "    tl.store(y + at, tl.cumsum(tl.load(x + at), 0))\n");
    test_write("sums.json", "{\"kernel\": \"sums.py:sums\", \"grid\": [1], \"args\": {"
                            "\"x\": {\"dtype\": \"fp16\", \"shape\": [8192], \"fill\": \"ones\"},"
                            "\"y\": {\"dtype\": \"fp16\", \"shape\": [8192]}}}");
    assert_status(STROP("check", "sums.json", "--target", "cpu"), 0);
}

TEST(random_kernels_build_for_ampere_and_hopper) {
    system_require_ptxas();
    assert_status(STROP("selftest", "--compile-only", "--arch", "sm_80", "--count", "5"), 0);
    assert_status(
        STROP("selftest", "--compile-only", "--arch", "sm_90", "--count", "5", "--seed", "10"), 0);
}

TEST(a_vector_that_is_read_ahead_of_its_load_builds) {
    assert_status(
        STROP("selftest", "--compile-only", "--arch", "sm_90", "--count", "1", "--seed", "36"), 0);
}

TEST(a_random_kernel_past_its_deadline_costs_only_itself_and_is_kept) {
    Outcome outcome = STROP("selftest", "--target", "cpu", "--count", "3", "--seed", "40", "--jobs",
                            "1", "--timeout", "0.0001", "--out", "kept");
    assert_status(outcome, 1);
    assert_contains(outcome.out, "seed 42 (kept/random_42.json): passed its deadline");
    assert_contains(outcome.out, "3 failed");
    assert_status(STROP("check", "kept/random_42.json", "--target", "cpu"), 0);
}

TEST(gpu_random_kernels_agree) {
    system_require_gpu();
    assert_status(STROP("selftest", "--target", "cuda", "--count", "100"), 0);
    assert_status(STROP("selftest", "--target", "cuda", "--bounds", "--count", "50"), 0);
}
