// How tiles are spread over threads: for scans, sorts, reductions, random numbers, and accesses
// that are not contiguous.
#include "tests/system/tuning.h"
#include "tests/unit/launcher/device_checks.h"

#define SPEC test_root("tests/data/layouts/compose.json")

TEST(emulated_scans_agree_with_the_interpreter) {
    tuning_use_emulator(90);
    assert_status(STROP("check", SPEC, "--target", "cuda"), 0);
}

TEST(gpu_scans_agree_with_the_interpreter) {
    system_require_gpu();
    assert_status(STROP("check", SPEC, "--target", "cuda"), 0);
}

// Four columns of two tiles cross two bits of lanes.
TEST(a_scan_exchanges_only_each_threads_totals) {
    Outcome outcome =
        STROP("compile", SPEC, "--config", "num_warps=4", "--arch", "sm_90", "--emit", "ptx");
    assert_status(outcome, 0);
    assert_int_equal(occurrences(outcome.out, "shfl."), 4 * 2 * 2);
    assert_in_range(occurrences(outcome.out, "bar.sync"), 1, 2);
}

// Each of 16 elements is combined about three times, at three products each. Joining them all at
// each of the seven higher bits would take over 300.
TEST(a_scan_updates_each_element_once_for_all_other_threads) {
    Outcome outcome = STROP("compile", SPEC, "--shape", "R=1,C=2048,AXIS=1", "--config",
                            "num_warps=4", "--arch", "sm_90", "--emit", "ptx");
    assert_status(outcome, 0);
    assert_in_range(occurrences(outcome.out, "mul.lo") + occurrences(outcome.out, "mad.lo"), 48,
                    160);
}

// A row's sum takes shuffles only if lanes lie along the row.
TEST(lanes_avoid_an_axis_whose_elements_are_known_to_be_far_apart) {
    static const char *const shapes[] = {"row_step=3,column_step=96", "row_step=96,column_step=3"};
    for (int along_rows = 0; along_rows < COUNT_OF(shapes); along_rows++) {
        Outcome outcome = STROP("compile", test_root("tests/data/layouts/row_sums.json"), "--shape",
                                shapes[along_rows], "--arch", "sm_90", "--emit", "ptx");
        assert_status(outcome, 0);
        assert_int_equal(strstr(outcome.out, "shfl.") != NULL, along_rows);
    }
}

#define NETWORK test_root("tests/data/layouts/network.json")

// Its ten steps lie within warps, though its stores have different widths.
TEST(a_sorting_network_keeps_its_layout) {
    Outcome outcome = STROP("compile", NETWORK, "--arch", "sm_90", "--emit", "schedule");
    assert_status(outcome, 0);
    assert_in_range(occurrences(outcome.out, "changes layout"), 0, 2);
    tuning_use_emulator(90);
    assert_status(STROP("check", NETWORK, "--target", "cuda"), 0);
}

TEST(gpu_a_sorting_network_agrees_with_the_interpreter) {
    system_require_gpu();
    assert_status(STROP("check", NETWORK, "--target", "cuda"), 0);
}

static const char *spec_of(const char *name) {
    return test_root(arena_format(test_arena(), "tests/data/layouts/%s.json", name));
}

static const char *code_of(const char *name, const char *shape, const char *config) {
    Outcome outcome = STROP("compile", spec_of(name), "--shape", shape, "--config", config,
                            "--arch", "sm_90", "--emit", "ptx");
    assert_status(outcome, 0);
    return outcome.out;
}

// A thread has 16 elements, and each takes under 20 products.
TEST(random_numbers_are_computed_once_and_with_wide_products) {
    const char *code = code_of("dropout", "BLOCK=512", "num_warps=1");
    assert_int_equal(occurrences(code, "cvt.rn.f32.s32") + occurrences(code, "cvt.rn.f32.u32"), 16);
    assert_in_range(occurrences(code, "mul.wide.u32"), 16 * 12, 16 * 20);
    assert_in_range(occurrences(code, "mul.lo"), 0, 16 * 2);
}

TEST(a_gather_by_wide_indices_changes_no_layout) {
    const char *code = code_of("look_up", "PERIOD=512", "num_warps=2");
    assert_int_equal(occurrences(code, "ld.shared"), 0);
    assert_int_equal(occurrences(code, "st.global.v4"), 2);
}

// A thread's two vectors lie 256 elements apart.
TEST(a_thread_loads_a_repeating_vector_once) {
    assert_int_equal(occurrences(code_of("look_up", "PERIOD=256", "num_warps=2"), "ld.global") + 1,
                     occurrences(code_of("look_up", "PERIOD=512", "num_warps=2"), "ld.global"));
}

// Three tiles are reduced. Unshared, their four columns to a thread take 48 shuffles across lanes
// in the first shape, and 24 reads across warps in the second.
TEST(lanes_and_warps_share_the_reduction_of_columns) {
    assert_in_range(occurrences(code_of("peaks", "R=32,C=16", "num_warps=4"), "shfl."), 9, 24);
    assert_in_range(occurrences(code_of("peaks", "R=64,C=64", "num_warps=16"), "ld.shared"), 3, 12);
}

static void check_shared_work(void) {
    assert_status(STROP("check", spec_of("dropout"), spec_of("look_up"), spec_of("peaks"),
                        "--target", "cuda"),
                  0);
}

TEST(emulated_dropout_gathers_and_columns_agree_with_the_interpreter) {
    tuning_use_emulator(90);
    check_shared_work();
}

TEST(gpu_dropout_gathers_and_columns_agree_with_the_interpreter) {
    system_require_gpu();
    check_shared_work();
}
