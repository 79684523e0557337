// How tiles are spread over threads: for scans, sorts, and accesses that are not contiguous.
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

static int occurrences(const char *text, const char *word) {
    int count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

// Four columns of two tiles cross two bits of lanes.
TEST(a_scan_exchanges_only_each_threads_totals) {
    Outcome outcome =
        STROP("compile", SPEC, "--config", "num_warps=4", "--arch", "sm_90", "--emit", "ptx");
    assert_status(outcome, 0);
    assert_int_equal(occurrences(outcome.out, "shfl."), 4 * 2 * 2);
    assert_in_range(occurrences(outcome.out, "bar.sync"), 1, 2);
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
