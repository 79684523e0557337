// `--compiler triton`, with the Triton of STROP_PYTHON. `make test-tritons` tries several releases.
#include "base/file.h"
#include "base/json.h"
#include "tests/system/tuning.h"
#include "tests/unit/launcher/device_checks.h"

#include <stdlib.h>

static void require_triton(void) {
    system_require_triton_3(4);
}

// Its driver takes the PTX of any release.
static void use_emulator(int architecture) {
    tuning_use_emulator(architecture);
    test_set_environment("STAND_IN_VERSION", "13090");
}

static const char *data(const char *name) {
    return test_root(arena_format(test_arena(), "tests/data/compilers/triton/%s.json", name));
}

static const char *doubling(const char *keys) {
    test_write("kernels.py", test_read(test_root("tests/data/compilers/kernels.py")));
    return tuning_write(
        "doubled.json",
        arena_format(
            test_arena(),
            "{'kernel': 'kernels.py:doubled', 'shapes': [{'n': 256}], 'grid': ['cdiv(n, B)'],"
            " 'args': {'x': {'dtype': 'fp32', 'shape': ['n']},"
            " 'y': {'dtype': 'fp32', 'shape': ['n']}}, %s}",
            keys));
}

static void assert_all_ok(Outcome outcome, int count) {
    assert_status(outcome, 0);
    assert_int_equal(tuning_count(outcome, " verified"), count);
    assert_lacks(outcome.out, "pruned");
}

TEST(triton_missing_or_misnamed_is_said_once) {
    use_emulator(90);
    const char *spec = doubling("'space': {'B': [64]}");
    Outcome outcome = STROP("tune", spec, "--compiler", "strop,tritin");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "'triton'");
    assert_contains(STROP("tune", spec, "--compiler", "triton", "--target", "cpu").err,
                    "needs --target cuda");
    test_set_environment("STROP_PYTHON", "no-such-python");
    outcome = STROP("tune", spec, "--compiler", "triton");
    assert_status(outcome, 3);
    assert_contains(outcome.err, "STROP_PYTHON");
}

TEST(triton_candidates_get_their_verdicts_and_are_built_once) {
    require_triton();
    use_emulator(90);
    const char *spec = doubling("'space': {'B': [64, 128, 48, 2048]}, 'reference': {'config': {}}");
    assert_status(STROP("tune", spec, "--compiler", "triton"), 0);
    assert_string_equal(tuning_statuses(), "ok wrong compile_error pruned");
    assert_string_equal(tuning_text("runs.0.compiler.name"), "triton");
    assert_string_equal(json_line(arena, tuning_result("runs.0.winner.config")), "{\"B\": 64}");
    assert_contains(tuning_text("runs.0.candidates.3.reason"), "too wide");
    assert_contains(tuning_text("runs.0.candidates.3.cause"),
                    "static_assert failed in `tl.static_assert(");
    const char *folder = tuning_text("runs.0.candidates.1.reproducer");
    assert_contains(test_read(path_join(arena, folder, "spec.json")), "\"compiler\": \"triton\"");
    Outcome outcome =
        STROP("tune", spec, "--compiler", "triton", "--shape", "n=512", "--config", "B=64");
    assert_int_equal(tuning_count(outcome, " compiled"), 0);
    assert_int_equal(tuning_count(outcome, " verified"), 1);
    assert_status(RUN("sed", "-i", "s/else 2/else 4/", "kernels.py"), 0);
    outcome = STROP("tune", spec, "--compiler", "triton", "--config", "B=64");
    assert_int_equal(tuning_count(outcome, " compiled"), 1);
}

TEST(triton_launches_take_what_its_own_launcher_passes) {
    require_triton();
    use_emulator(80);
    assert_all_ok(STROP("check", data("arguments"), data("described")), 2);
    use_emulator(90);
    assert_all_ok(STROP("check", data("described")), 1);
    assert_contains(test_read(test_path("driver.log")),
                    "tensor map of type 7, swizzle 3: [32 of 104 by 0] [16 of 40 by 416]");
}

// The emulator lacks the instructions of these, so only their launches are looked at.
TEST(triton_launches_get_their_extra_warps_and_working_memory) {
    require_triton();
    use_stand_in(13090, 90);
    test_set_environment("STROP_PTXAS", "none");
    assert_status(STROP("run", data("specialised")), 0);
    const char *ptx = STROP("compile", data("specialised"), "--emit", "ptx").out;
    long threads = strtol(strstr(ptx, ".reqntid") + strlen(".reqntid"), NULL, 10);
    assert_true(threads > 128);
    assert_contains(test_read(test_path("driver.log")),
                    arena_format(arena, "launch 4x2x1 of %ld threads", threads));
    test_set_environment("STAND_IN_PARAMETERS", "5");
    assert_status(STROP("run", data("described_within")), 0);
    assert_contains(test_read(test_path("driver.log")), " 40 104 ");
    assert_lacks(test_read(test_path("driver.log")), " 40 104 0\n");
}

TEST(triton_clusters_multiply_the_grid) {
    system_require_triton_3(6);
    use_emulator(90);
    assert_all_ok(STROP("check", data("clustered")), 1);
    assert_contains(STROP("check", data("clustered"), "--compiler", "strop").out,
                    "--compiler triton");
}

TEST(triton_and_strop_compete_and_the_winner_keeps_its_compiler) {
    require_triton();
    use_emulator(90);
    // On the stand-in the shortest grid wins, and `where` gives that to Triton.
    const char *spec = doubling("'space': {'B': [64, 256]},"
                                " 'where': ['B == 64 or len(strop_compiler) == 6']");
    assert_status(STROP("tune", spec, "--compiler", "strop,triton"), 0);
    assert_string_equal(tuning_statuses(), "ok ok ok");
    assert_string_equal(tuning_text("runs.0.winner.config.strop_compiler"), "triton");
    assert_string_equal(tuning_text("runs.0.compiler.name"), "triton");
    assert_string_equal(tuning_text("runs.0.compilers.0.name"), "strop");
    doubling("'space': {'B': [64, 256]}");
    Outcome outcome = STROP("bench", spec, "--processes", "1");
    assert_status(outcome, 0);
    assert_string_equal(
        json_string_value(system_json_at(system_json("strop-bench.json"), "runs.0.compiler.name")),
        "triton");
    assert_lacks(outcome.out, "another compiler");
    assert_contains(STROP("bench", spec, "--processes", "1", "--compiler", "strop").out,
                    "another compiler");
    assert_status(STROP("export", "strop-results.json", "--format", "bundle"), 0);
    assert_lacks(STROP("export", "strop-results.json", "--format", "triton").err, "warning");
    assert_lacks(test_read(test_path("strop_configs.py")), "strop_compiler");
}

TEST(triton_code_is_the_same_wherever_the_source_lies) {
    require_triton();
    system_require_ptxas();
    doubling("'space': {'B': [64]}");
    assert_status(RUN("sh", "-c", "mkdir base && cp kernels.py doubled.json base"), 0);
    Outcome outcome =
        STROP("compare", "base/doubled.json", "doubled.json", "--static", "--compiler", "triton");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "1 unchanged");
    assert_status(RUN("sed", "-i", "s/else 2/else 4/", "kernels.py"), 0);
    outcome =
        STROP("compare", "base/doubled.json", "doubled.json", "--static", "--compiler", "triton");
    assert_contains(outcome.out, "the code changed");
    outcome = STROP("compile", test_root("configs/matmul.json"), "--compiler", "triton", "--config",
                    "BM=256,BN=256,BK=128,num_warps=8,num_stages=5");
    assert_contains(outcome.err, "pruned: needs 655360 bytes of shared memory");
}

// `tl.exp2` under another name, which only running Python can find.
static const char unreadable_kernel[] =
    "import torch\nimport triton\nimport triton.language as tl\n"
    "POWER = eval('tl.exp2')\n"
    "@triton.jit\ndef doubled(x, y, B: tl.constexpr):\n"
    "    at = tl.program_id(0) * B + tl.arange(0, B)\n"
    "    tl.store(y + at, POWER(tl.load(x + at)) + (B == 128))\n";

TEST(triton_tunes_what_strop_cannot_read_given_a_reference) {
    require_triton();
    use_emulator(90);
    const char *const keys[][2] = {
        {"", "expected one of c, python, files and config"},
        {", 'reference': {'config': {'B': 64}}", "tolerance: needed for y"},
        {", 'reference': {'config': {'B': 64}}, 'tolerance': {'rtol': 1e-6}", NULL}};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const char *spec = doubling(arena_format(arena, "'space': {'B': [32, 128]}%s", keys[i][0]));
        test_write("kernels.py", unreadable_kernel);
        test_write("torch.py", "raise SystemExit('PyTorch was imported')");
        test_set_environment(
            "PYTHONPATH", arena_format(arena, "%s:%s", test_path(""), getenv("PYTHONPATH") ?: ""));
        Outcome outcome = STROP("tune", spec, "--compiler", "triton", "--jobs", "1");
        assert_status(outcome, keys[i][1] ? 2 : 0);
        if (keys[i][1])
            assert_contains(outcome.err, keys[i][1]);
    }
    assert_string_equal(tuning_statuses(), "ok wrong");
}

static const char deadly_kernel[] =
    "import os, time\nimport triton\nimport triton.language as tl\n"
    "@tl.core.builtin\ndef meet(B, _semantic=None, _builder=None):\n"
    "    if B == 32:\n        os.write(2, b'last words')\n        os.abort()\n"
    "    time.sleep(1000 * (B.value == 128))\n"
    "@triton.jit\ndef doubled(x, y, B: tl.constexpr):\n    meet(B)\n";

TEST(triton_dying_or_hanging_costs_one_candidate) {
    require_triton();
    const char *spec = doubling("'space': {'B': [32, 128, 64]}");
    test_write("kernels.py", deadly_kernel);
    assert_status(STROP("compile", "--all", spec, "--compiler", "triton", "--compile-timeout", "5",
                        "--jobs", "1", "--out", "strop-results.json"),
                  1);
    assert_string_equal(tuning_statuses(), "crash timeout ok");
    assert_contains(tuning_text("runs.0.candidates.0.reason"), "SIGABRT: last words");
}

TEST(gpu_triton_launches_are_right) {
    system_require_gpu();
    require_triton();
    assert_all_ok(STROP("check", data("arguments"), data("described"), data("accumulated"),
                        data("described_within")),
                  4);
}
