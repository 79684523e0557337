// Drivers and toolkits of different ages, through the command and a stand-in driver.
#include "base/json.h"
#include "base/toolkit.h"
#include "tests/system/tuning.h"
#include "tests/unit/launcher/device_checks.h"

// The stand-in runs no kernel, so only one that changes nothing comes out right.
static json_t *tune_idle_kernel(void) {
    test_write("idle.py", "import triton\nimport triton.language as tl\n"
                          "@triton.jit\ndef idle(x, B: tl.constexpr):\n"
                          "    at = x + tl.arange(0, B)\n"
                          "    tl.atomic_add(at, tl.zeros([B], tl.int32))\n");
    test_write("idle.json",
               "{\"kernel\": \"idle.py:idle\", \"shapes\": [{}], \"grid\": [\"64 // B\"],"
               "\"args\": {\"x\": {\"dtype\": \"int32\", \"shape\": [64],"
               "\"fill\": {\"integers\": [0, 99]}}}, \"space\": {\"B\": [16, 64, 32]}}");
    assert_status(STROP("tune", "idle.json", "--out", "results.json"), 0);
    json_t *run = system_json_at(system_json("results.json"), "runs.0");
    assert_int_equal(json_integer_value(system_json_at(run, "winner.config.B")), 64);
    return run;
}

static const char *text_at(json_t *value, const char *path) {
    return json_string_value(system_json_at(value, path));
}

TEST(skew_current_driver_loads_cubins_and_times_with_cupti) {
    system_require_ptxas();
    use_stand_in(99000, 90);
    json_t *run = tune_idle_kernel();
    assert_contains(text_at(run, "timing.timer"), "cupti");
    assert_true(json_number_value(system_json_at(run, "winner.time_us")) == 1);
    assert_contains(stand_in_log(), "load cubin");
}

TEST(skew_without_cupti_results_are_labelled) {
    use_stand_in(13000, 90);
    test_set_environment("STROP_CUPTI", "none");
    test_set_environment("STROP_PTXAS", "none");
    json_t *run = tune_idle_kernel();
    assert_contains(text_at(run, "timing.timer"), "events");
    assert_contains(text_at(run, "compiler.assembler"), "driver");
    assert_contains(stand_in_log(), "for sm_90a");
    Outcome doctor = STROP("doctor", "--target", "cuda");
    assert_status(doctor, 0);
    assert_contains(doctor.out, "CUDA events");
    assert_contains(doctor.out, "the driver compiles PTX");
}

TEST(skew_old_driver_compiles_the_oldest_ptx) {
    use_stand_in(11080, 90);
    test_set_environment("STROP_PTXAS", "none");
    tune_idle_kernel();
    assert_contains(stand_in_log(), "load PTX 7.4 for sm_80");
    assert_contains(STROP("doctor").out, "sm_80, since this GPU's own needs a newer");
    use_stand_in(11020, 80);
    Outcome refused = STROP("tune", "idle.json", "--target", "cuda");
    assert_status(refused, 3);
    assert_contains(refused.err, "driver 470");
}

TEST(skew_each_architecture_loads_on_its_oldest_driver) {
    const int architectures[] = {80, 86, 89, 90, 100, 120};
    test_set_environment("STROP_PTXAS", "none");
    for (int i = 0; i < COUNT_OF(architectures); i++) {
        use_stand_in(toolkit_version_needed(architectures[i]), architectures[i]);
        assert_status(
            STROP("run", test_root("configs/convert.json"), "--shape", "n=1024", "--save", "out"),
            0);
        assert_contains(stand_in_log(), arena_format(arena, "for sm_%d", architectures[i]));
    }
}

TEST(skew_a_driver_that_refuses_tensor_maps_gets_copies) {
    tuning_use_emulator(90);
    test_set_environment("STAND_IN_STRICT_MAPS", "1");
    Outcome outcome = STROP("tune", test_root("configs/matmul.json"), "--shape", "M=64,N=64,K=128",
                            "--config", "BM=64,BN=64,BK=64,num_warps=4,num_stages=3");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "note: the driver does not make strop's tensor maps");
    assert_true(json_is_false(tuning_result("runs.0.compiler.tensor_maps")));
    assert_status(STROP("export", "strop-results.json", "--format", "bundle"), 0);
    assert_contains(STROP("doctor").out, "tiles are loaded with cp.async");
}

TEST(skew_warnings_of_ptxas_reach_the_user) {
    system_require_ptxas();
    Ptxas real;
    assert_ok(toolkit_find_ptxas(arena, 0, 90, &real, error));
    const char *script = test_write(
        "ptxas", arena_format(arena,
                              "#!/bin/sh\n[ $1 = --version ] || echo >&2 'ptxas info    : (C7510) "
                              "Potential Performance Loss: all is serialized\n"
                              "ptxas info    : Used 77 registers'\nexec %s \"$@\" 2>/dev/null\n",
                              real.path));
    assert_status(RUN("chmod", "+x", script), 0);
    use_stand_in(99000, 90);
    test_set_environment("STROP_PTXAS", script);
    json_t *run = tune_idle_kernel();
    assert_contains(json_line(arena, system_json_at(run, "notes")),
                    "ptxas warns that the winner loses speed: all is serialized");
    assert_int_equal(json_integer_value(system_json_at(run, "candidates.0.registers")), 77);
    assert_contains(STROP("compile", "idle.json").err, "warning: ptxas: all is serialized\n");
}

TEST(triton_competes_by_default_where_strop_lacks_the_best_instructions) {
    system_require_triton_3(4);
    use_stand_in(99000, 100);
    json_t *run = tune_idle_kernel();
    assert_string_equal(text_at(run, "compilers.1.name"), "triton");
    assert_int_equal(json_array_size(system_json_at(run, "candidates")), 6);
    assert_contains(text_at(run, "notes.0"), "not tcgen05.mma");
    assert_contains(text_at(run, "notes.1"), "never been tested on an sm_100 GPU");
    assert_lacks(STROP("tune", "idle.json", "--compiler", "strop").out, "strop_compiler");
    test_set_environment("STROP_PYTHON", "false");
    assert_null(system_json_at(tune_idle_kernel(), "compilers"));
}

TEST(doctor_test_needs_a_gpu) {
    test_set_environment("STROP_DRIVER", test_path("absent.so"));
    assert_status(STROP("doctor", "--test"), 3);
}

TEST(doctor_without_a_driver_offers_the_cpu) {
    test_set_environment("STROP_DRIVER", test_path("absent.so"));
    Outcome outcome = STROP("doctor");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "no NVIDIA driver");
    assert_contains(outcome.out, "--target cpu");
    assert_status(STROP("doctor", "--target", "cuda"), 3);
    test_set_environment("STROP_PTXAS", test_path("absent"));
    outcome = STROP("doctor");
    assert_status(outcome, 3);
    assert_contains(outcome.err, "STROP_PTXAS names");
}

TEST(gpu_doctor_finds_everything) {
    system_require_gpu();
    Outcome outcome = STROP("doctor", "--target", "cuda");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "guard pages  yes");
    assert_contains(outcome.out, "Kernels run on the GPU");
}

TEST(gpu_doctor_test_passes) {
    system_require_gpu();
    Outcome outcome = STROP("doctor", "--test");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "TFLOP/s");
}
