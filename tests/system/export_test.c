// Exported source and libstrop, used by a C program against the stand-in driver, whose log shows
// what each would have launched.
#include "base/file.h"
#include "base/hash.h"
#include "launcher/library/strop.h"
#include "tests/system/tuning.h"
#include "tests/unit/launcher/device_checks.h"

#include <stdlib.h>

// It changes nothing, so it is right even on the stand-in, which runs no kernel.
static const char idle_kernel[] =
    "import triton\nimport triton.language as tl\n@triton.jit\n"
    "def idle(a, b, c, row, total, one, scale, WIDTH: tl.constexpr, B: tl.constexpr):\n"
    "    at = tl.program_id(0) * B + tl.arange(0, B) * one\n"
    "    tl.atomic_add(c + at, tl.zeros([B], tl.int32), mask=at < total + row * 0)\n";

static const char idle_spec[] =
    "{\"kernel\": \"idle.py:idle\","
    " \"shapes\": [{\"M\": 1024, \"N\": 48, \"K\": 4}, {\"M\": 3, \"N\": 33, \"K\": 4}],"
    " \"args\": {\"a\": {\"dtype\": \"fp16\", \"shape\": [\"M\", \"N\"]},"
    "  \"b\": {\"dtype\": \"fp16\", \"shape\": [\"K\"]},"
    "  \"c\": {\"dtype\": \"int32\", \"shape\": [\"M\", \"N\"], \"fill\": \"zeros\"},"
    "  \"row\": \"a.stride(0)\", \"total\": \"c.numel()\", \"one\": \"a.stride(-1)\","
    "  \"scale\": \"K ** -0.5\", \"WIDTH\": \"next_power_of_2(a.shape[1])\"},"
    " \"grid\": [\"cdiv(total, B)\", \"max(1, M // 512)\"], \"space\": {\"B\": [64]},"
    " \"where\": [\"M != 77 and M < 100000\"]}";

static void tune_idle_kernel(void) {
    use_stand_in(13000, 90);
    test_set_environment("STROP_PTXAS", "none");
    test_write("idle.py", idle_kernel);
    test_write("sample.json", idle_spec);
    assert_status(STROP("tune", "sample.json", "--out", "results.json"), 0);
}

// Builds ./generated and ./library.
static void build_programs(void) {
    system_require_program("c++");
    system_require_program("cc");
    const char *headers = system_require_cuda_headers(),
               *program = test_root("tests/data/export/launch.c");
    assert_status(STROP("export", "results.json", "--format", "c", "--out", "sample.c"), 0);
    assert_status(STROP("export", "results.json", "--format", "bundle", "--out", "sample.strop"),
                  0);
    assert_status(RUN("cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-DGENERATED", "-I.",
                      "-isystem", headers, program, "sample.c", test_built("stand-in.so"), "-o",
                      "generated"),
                  0);
    assert_status(RUN("c++", "-std=c++11", "-Wall", "-Wextra", "-Werror", "-fsyntax-only",
                      "-isystem", headers, "-xc++", "sample.c"),
                  0);
    assert_status(RUN("cc", "-I", test_root("launcher/library"), program, test_built("libstrop.so"),
                      arena_format(test_arena(), "-Wl,-rpath,%s", test_built("")), "-o", "library"),
                  0);
}

// Both programs must give these verdicts and make the same launches; returns those.
static const char *launch_both(const char *shapes, const char *verdicts) {
    const char *logs[2];
    for (int i = 0; i < 2; i++) {
        test_write("driver.log", "");
        Outcome outcome =
            RUN("sh", "-c",
                arena_format(test_arena(), "%s %s", i ? "./library" : "./generated", shapes));
        assert_status(outcome, 0);
        assert_string_equal(outcome.out, verdicts);
        logs[i] =
            RUN("sh", "-c", "sed '/^load/,$!d' driver.log | grep -E '^(launch|tensor map)'").out;
    }
    assert_string_equal(logs[0], logs[1]);
    return logs[0];
}

TEST(export_launches_verified_shapes_and_others_only_on_request) {
    tune_idle_kernel();
    build_programs();
    test_set_environment("STAND_IN_PARAMETERS", "6");
    assert_string_equal(
        launch_both("exact 1024 48 4 exact 1023 48 4 misaligned 3 33 4", "ok untuned invalid "),
        "launch 768x2x1 of 128 threads, 0 bytes, on stream 7: 1024 2048 3072 48 49152 "
        "1056964608\n");
    const char *log = launch_both(
        "nearest 1 48 4 nearest 1023 47 4 nearest 65537 64 4 nearest 0 48 4", "ok ok ok ok ");
    assert_contains(log,
                    "launch 1x1x1 of 128 threads, 0 bytes, on stream 7: 1024 2048 3072 48 48 ");
    assert_contains(
        log, "launch 752x1x1 of 128 threads, 0 bytes, on stream 7: 1024 2048 3072 47 48081 ");
    assert_contains(log, "launch 65537x128x1 ");
    // In turn: `where` twice, a constexpr, a float that pins K, and a negative size.
    assert_string_equal(
        launch_both(
            "nearest 77 48 4 nearest 100000 48 4 nearest 8 65 4 nearest 8 48 5 nearest -8 48 4",
            "untuned untuned untuned untuned untuned "),
        "");
    test_set_environment("STAND_IN_ARCHITECTURE", "80");
    assert_status(RUN(test_path("generated")), 1);
    assert_contains(RUN(test_path("library")).err,
                    "no winner for Stand-in GPU or another sm_80 GPU");
}

// No matmul is right on the stand-in, so its results are written here.
static void pretend_won(const char *spec, const char *shape_json, const char *assembler,
                        const char *config, const char *config_json) {
    Arena *arena = test_arena();
    const char *stage = strcmp(assembler, "driver") == 0 ? "ptx" : "cubin";
    assert_status(STROP("compile", spec, "--config", config, "--emit", stage, "--out", "binary"),
                  0);
    size_t bytes = 0;
    Error error;
    const char *binary = file_read(arena, test_path("binary"), 1 << 24, &bytes, &error);
    assert_non_null(binary);
    test_write(
        "results.json",
        arena_format(
            arena,
            "{\"format\": 1, \"runs\": [{\"spec\": \"sample\", \"spec_path\": \"%s\", \"target\": "
            "\"cuda\","
            "\"shape\": %s,"
            "\"device\": {\"name\": \"H100\", \"architecture\": 90, \"driver_version\": 13000},"
            "\"compiler\": {\"name\": \"strop\", \"assembler\": \"%s\", \"architecture\": 90},"
            "\"winner\": {\"config\": %s, \"binary_hash\": \"%016llx\"}, \"candidates\": []}]}",
            spec, shape_json, assembler, config_json,
            (unsigned long long)hash_bytes((Hash){0}, binary, bytes).low));
}

TEST(export_builds_tensor_maps_at_each_shape) {
    use_stand_in(13000, 90);
    test_set_environment("STROP_PTXAS", "none");
    pretend_won(test_root("configs/matmul.json"), "{\"M\": 4096, \"N\": 4096, \"K\": 4096}",
                "driver",
                "BM=128,BN=128,BK=64,GROUP=8,num_warps=8,num_stages=3,strop_schedule=persistent",
                "{\"BM\": 128, \"BN\": 128, \"BK\": 64, \"GROUP\": 8, \"num_warps\": 8,"
                "\"num_stages\": 3, \"strop_schedule\": \"persistent\"}");
    build_programs();
    const char *log = launch_both("exact 4096 4096 4096 nearest 256 272 528 nearest 256 272 527",
                                  "ok ok untuned ");
    assert_contains(log, " by 8192]");
    assert_contains(log, " by 1056]");
    assert_contains(log, "launch 8x1x1");
    assert_contains(log, "launch 6x1x1");
    assert_contains(STROP("export", "results.json", "--format", "c").err, "will not load where");
    test_set_environment("STAND_IN_STRICT_MAPS", "1");
    assert_status(RUN(test_path("generated")), 1);
    assert_contains(RUN(test_path("library")).err, "tensor maps that this driver refuses");
}

// Which proxy fence a loop gets depends on the release of ptxas.
TEST(export_rebuilds_with_all_that_the_winners_ptxas_allowed) {
    system_require_ptxas();
    use_stand_in(13000, 90);
    pretend_won(test_root("tests/data/schedules/looked_up.json"),
                "{\"M\": 140, \"N\": 128, \"K\": 48, \"ADDS\": false}", "ptxas", "BM=128",
                "{\"BM\": 128, \"BN\": 128, \"num_warps\": 8, \"num_stages\": 2}");
    assert_status(STROP("export", "results.json", "--format", "bundle"), 0);
}

TEST(export_falls_back_where_the_driver_refuses_tensor_maps) {
    tuning_use_emulator(90);
    test_write("sample.json",
               RUN("sed", arena_format(arena, "s|\\.\\./kernels|%s|", test_root("kernels")),
                   test_root("configs/matmul.json"))
                   .out);
    assert_status(STROP("tune", "sample.json", "--shape", "M=64,N=64,K=128", "--config",
                        "BM=64,BN=64,BK=64,num_warps=4,num_stages=3", "--out", "results.json"),
                  0);
    assert_contains(json_string_value(system_json_at(system_json("results.json"),
                                                     "runs.0.fallback.config.strop_schedule")),
                    "copies");
    build_programs();
    test_set_environment("STAND_IN_EMULATE", "0");
    assert_contains(launch_both("exact 64 64 128", "ok "), "launch 1x1x1 of 160 threads");
    test_set_environment("STAND_IN_STRICT_MAPS", "1");
    const char *log = launch_both("exact 64 64 128", "ok ");
    assert_contains(log, "launch 1x1x1 of 128 threads");
    assert_lacks(log, "tensor map");
}

// Only an export with tensor maps may need the driver's function for them.
TEST(exports_build_as_cpp_and_link_side_by_side) {
    system_require_program("c++");
    const char *headers = system_require_cuda_headers();
    tune_idle_kernel();
    assert_status(STROP("export", "results.json", "--format", "c", "--out", "first.c"), 0);
    assert_status(
        RUN("sh", "-c", "cp sample.json load.json && sed -i s/sample/load/g results.json"), 0);
    assert_status(STROP("export", "results.json", "--format", "c", "--out", "second.c"), 0);
    test_write("main.c", "#include \"first.h\"\n#include \"second.h\"\n"
                         "int main() { sample_unload(0); load_unload(0); }\n");
    assert_status(RUN("c++", "-std=c++11", "-Wall", "-Wextra", "-Werror", "-isystem", headers,
                      "-xc++", "main.c", "first.c", "second.c", "-xnone",
                      test_built("stand-in-11.so"), "-o", "both"),
                  0);
    assert_status(RUN(test_path("both")), 0);
}

TEST(export_passes_what_another_compiler_expects) {
    system_require_nvrtc();
    use_stand_in(13000, 90);
    test_set_environment("STROP_PTXAS", "none");
    test_write("idle.cu", "__global__ void idle(int M, float *none, float *c, float *a) {}");
    tuning_write("sample.json",
                 "{'kernel': 'idle.cu:idle', 'shapes': [{'M': 64, 'N': 2, 'K': 4}],"
                 " 'args': {'a': {'dtype': 'fp32', 'shape': ['M']},"
                 " 'b': {'view': {'of': 'a'}}, 'c': {'view': {'of': 'b'}}, 'none': null},"
                 " 'defines': {'DEPTH': 'K'}, 'grid': ['M // 16'], 'block': [16, 'N'],"
                 " 'reference': {'config': {}}}");
    Outcome outcome = STROP("tune", "sample.json", "--out", "results.json");
    assert_status(outcome, 0);
    build_programs();
    test_set_environment("STAND_IN_PARAMETERS", "4");
    // The block and the macro hold N and K at their values.
    assert_string_equal(
        launch_both("nearest 96 2 4 nearest 64 3 4 nearest 64 2 5", "ok untuned untuned "),
        "launch 6x1x1 of 16 threads, 0 bytes, on stream 7: 96 0 3072 1024\n");
}

TEST(export_refuses_what_was_not_verified) {
    tune_idle_kernel();
    assert_status(STROP("export", "results.json"), 2);
    Outcome outcome = STROP("export", "results.json", "results.json", "--format", "c");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "the same integer variables");
    assert_contains(
        STROP("export", "results.json", "--format", "bundle", "--out", "results.json").err,
        "one of the inputs");
    assert_status(RUN("sed", "-i", "s/tl.zeros(\\[B\\],/tl.full([B], 1,/", "idle.py"), 0);
    outcome = STROP("export", "results.json", "--format", "c");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "no longer builds to the binary that was verified");
    assert_status(STROP("tune", "sample.json", "--target", "cpu", "--shape", "M=1,N=2,K=3", "--out",
                        "cpu.json"),
                  0);
    outcome = STROP("export", "cpu.json", "--format", "c");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "it did not run on a GPU");
}

TEST(library_names_its_inputs_and_its_failures) {
    tune_idle_kernel();
    assert_status(STROP("export", "results.json", "--format", "bundle"), 0);
    StropKernel *kernel;
    StropError problem;
    const char *config, *path = test_path("kernels.strop");
    assert_int_equal(strop_open(path, "sample", &kernel, &problem), STROP_OK);
    assert_string_equal(strop_variable_name(kernel, 2), "K");
    assert_string_equal(strop_tensor_name(kernel, 1), "b");
    assert_null(strop_tensor_name(kernel, 3));
    assert_int_equal(strop_lookup(kernel, (int64_t[]){3, 33, 4}, 0, &config, NULL), STROP_OK);
    assert_contains(config, "B=64");
    assert_int_equal(strop_lookup(kernel, (int64_t[]){3, 34, 4}, 0, &config, &problem),
                     STROP_UNTUNED);
    assert_contains(problem.message, "not tuned at M=3,N=34,K=4");
    strop_close(kernel);

    assert_int_equal(strop_open(path, "other", &kernel, &problem), STROP_INVALID);
    assert_contains(problem.message, "(sample), found other");
    assert_int_equal(strop_open(test_path("results.json"), NULL, &kernel, &problem), STROP_INVALID);
    assert_contains(problem.message, "not a bundle");
    test_set_environment("STAND_IN_cuCtxGetDevice", "201");
    assert_int_equal(strop_open(path, NULL, &kernel, &problem), STROP_UNSUPPORTED);
    assert_null(kernel);
}

TEST(gpu_exported_matmul_is_right_outside_the_checkout) {
    system_require_gpu();
    system_require_program("cc");
    system_require_cuda_headers();
    Outcome outcome = RUN(test_root("bench/export/run"), test_built(""));
    assert_status(outcome, 0);
    assert_contains(outcome.out, "all products are right");
}
