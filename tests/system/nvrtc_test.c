// CUDA C++ kernels and T1 problems, on the emulator and on a GPU.
#include "base/file.h"
#include "base/json.h"
#include "base/toolkit.h"
#include "tests/system/tuning.h"

// The files are copied, so that a test may change them.
static void prepare(void) {
    system_require_nvrtc();
    system_require_program("cc");
    assert_status(RUN("cp", "-r", test_root("tests/data/compilers/cuda/."), "."), 0);
}

static void prepare_emulator(void) {
    prepare();
    tuning_use_emulator(90);
}

static void edit(const char *file, const char *script) {
    assert_status(RUN("sed", "-i", script, file), 0);
}

static void check_verdicts(const char *expected) {
    assert_status(STROP("tune", "twice.json"), 0);
    assert_string_equal(tuning_statuses(), expected);
    assert_string_equal(tuning_text("runs.0.compiler.name"), "nvrtc");
    assert_contains(tuning_text("runs.0.candidates.1.reason"), "y[49] was not written");
    assert_contains(tuning_text("runs.0.candidates.3.reason"), "kernels.cu(9): error");
    assert_string_equal(tuning_text("runs.0.candidates.3.cause"),
                        "identifier \"undeclared\" is undefined");
}

static void check_launches(void) {
    assert_status(STROP("check", "scalars.json", "--out", "strop-results.json"), 0);
    assert_string_equal(tuning_statuses(), "ok ok");
}

static void check_problem(void) {
    assert_status(STROP("tune", "smooth.t1.json"), 0);
    assert_string_equal(tuning_statuses(), "ok wrong ok wrong");
    assert_string_equal(tuning_text("runs.0.reference.kind"), "device");
    assert_int_equal(json_integer_value(tuning_result("runs.0.space.excluded")), 4);
}

static void check_convolution(const char *config, const char *expected) {
    assert_status(STROP("check", test_root("configs/library/convolution.json"), "--shape",
                        "height=19,width=53,F=5", "--config", config, "--out",
                        "strop-results.json"),
                  0);
    assert_string_equal(tuning_statuses(), expected);
}

static void forget_results(void) {
    folder_remove(test_path("strop-results.json"));
}

TEST(nvrtc_candidates_get_their_verdicts_and_are_cached) {
    prepare_emulator();
    // Without an assembler, nothing refuses the large array.
    check_verdicts("ok wrong fault compile_error pruned ok");
    const char *repeat =
        path_join(arena, tuning_text("runs.0.candidates.1.reproducer"), "repeat.sh");
    assert_contains(RUN("sh", repeat).out, "1 wrong: leaves output unwritten");
    assert_int_equal(tuning_count(STROP("tune", "twice.json", "--config", "FLAW=0"), " compiled"),
                     0);
    edit("terms.cuh", "s/-value/0 - value/");
    assert_int_equal(tuning_count(STROP("tune", "twice.json", "--config", "FLAW=0"), " compiled"),
                     1);
}

TEST(nvrtc_passes_every_kind_of_argument) {
    prepare_emulator();
    check_launches();
}

TEST(nvrtc_convolution_is_right_at_a_ragged_shape) {
    prepare_emulator();
    check_convolution("BLOCK_X=16,BLOCK_Y=4,TILE_X=3", "ok ok ok ok");
}

TEST(nvrtc_tunes_a_t1_problem) {
    prepare_emulator();
    check_problem();
}

TEST(nvrtc_cubins_need_no_gpu) {
    prepare();
    system_require_ptxas();
    Outcome outcome = STROP("compile", "twice.json", "--arch", "sm_90");
    assert_status(outcome, 0);
    assert_lacks(outcome.out, " 0 registers");
    assert_contains(outcome.out, "64 threads");
    assert_contains(STROP("compile", "twice.json", "--config", "FLAW=5").err, "pruned");
}

TEST(nvrtc_winners_are_benched_and_exported) {
    prepare_emulator();
    edit("twice.json", "s/\"block\": \\[64\\]/\"block\": [\"64 + 0 * n\", 1]/");
    assert_status(STROP("tune", "twice.json", "--config", "FLAW=0"), 0);
    Outcome outcome = STROP("bench", "twice.json", "--processes", "1");
    assert_status(outcome, 0);
    assert_lacks(outcome.out, "stale");
    assert_status(STROP("export", "strop-results.json", "--format", "c", "--out", "twice.c"), 0);
    assert_contains(test_read(test_path("twice.c")), "{64, 1, 1}, 1, ");
    forget_results();
    assert_status(STROP("tune", "scalars.json", "--config", "EACH=1,DEPTH=1,UNROLL=1"), 0);
    assert_contains(STROP("export", "strop-results.json", "--format", "c").err, "`variables`");
}

TEST(nvrtc_specs_name_their_mistakes) {
    static const char *const cases[][3] = {
        {"twice.json", "/\"block\"/d", "block: is missing"},
        {"twice.json", "s/cu:twice/cu:thrice/", "declares no `__global__` function thrice"},
        {"twice.json", "s/\"FLAW\": \\[/\"FLOW\": [0], &/", "unknown parameter 'FLOW'"},
        {"twice.json", "/\"x\":/s/{.*}/3/; s/\"c\": .*\"/\"config\": {}/", "'x' is a pointer"},
        {"twice.json", "s/\"grid\"/\"parameters\": [\"y\", \"x\"], &/", "has 3 parameters"},
        {"twice.json", "/\"reference\"/d", "expected one of c, python, files and config"},
        {"twice.json", "/\"tolerance\"/d", "tolerance: needed for y"},
        {"twice.json", "s/\"grid\"/\"options\": [\"--fast\"], &/", "--fast"},
        {"smooth.t1.json", "s/\"CUDA\"/\"OpenCL\"/", "Language: expected \"CUDA\""},
        {"smooth.t1.json", "s/\"Random\"/\"Script\"/", "Arguments[1].FillType"},
        {"smooth.t1.json", "s/range(1, 3)/range(/", "TuningParameters[1].Values"},
    };
    prepare_emulator();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        test_write("changed.json", test_read(test_path(cases[i][0])));
        edit("changed.json", cases[i][1]);
        edit("changed.json", "s/0, 1, 2, 3, 4, 5/0/");
        Outcome outcome = STROP("check", "changed.json");
        assert_status(outcome, 2);
        assert_contains(outcome.err, cases[i][2]);
    }
    assert_contains(STROP("check", "twice.json", "--target", "cpu").err, "needs --target cuda");
    test_set_environment("STROP_NVRTC", "none");
    assert_status(STROP("check", "twice.json"), 3);
}

TEST(folder_is_tuned_without_its_cuda_kernels_on_the_cpu) {
    assert_status(RUN("cp", "-r", test_root("tests/data/compilers/cuda/."), "."), 0);
    tuning_spec("add", "'space': {'BLOCK': [64]}");
    Outcome outcome = TUNE(".");
    assert_status(outcome, 0);
    assert_contains(outcome.err, "smooth.t1.json is left out");
    assert_int_equal(json_array_size(tuning_result("runs")), 1);
}

TEST(gpu_nvrtc_kernels_are_right) {
    system_require_gpu();
    prepare();
    check_verdicts("ok wrong fault compile_error pruned pruned");
    forget_results();
    check_launches();
    forget_results();
    check_problem();
    forget_results();
    check_convolution("BLOCK_X=32,TILE_X=3,TILE_Y=2", "ok ok ok ok");
}
