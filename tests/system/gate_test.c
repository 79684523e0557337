// What `strop compare` must not let pass, and what it says when it could not look.
#include "base/file.h"
#include "base/json.h"
#include "tests/system/tuning.h"

#define COMPARE(...) STROP("compare", __VA_ARGS__, TUNING_FLAGS, "--processes=1", "--threshold=100")

#define X "'x': {'dtype': 'int32', 'shape': [64]}"
#define Y "'y': {'dtype': 'int32', 'shape': [64]}"

static const char kernel[] = "import triton\nimport triton.language as tl\n%s\n@triton.jit\n"
                             "def add(%s, B: tl.constexpr):\n"
                             "    at = tl.program_id(0) * B + tl.arange(0, B)\n    %s\n";

static void write_side(const char *folder, const char *parameters, const char *body,
                       const char *args, const char *grid, const char *blocks) {
    Arena *arena = test_arena();
    test_write(path_join(arena, folder, "add.py"),
               arena_format(arena, kernel, "", parameters, body));
    tuning_write(
        path_join(arena, folder, "add.json"),
        arena_format(arena,
                     "{'kernel': 'add.py:add', 'args': {%s}, 'grid': ['%s'], 'space': {'B': [%s]}}",
                     args, grid, blocks));
}

static const char plain[] = "tl.store(y + at, tl.load(x + at) + k)";

static void write_base(const char *folder) {
    write_side(folder, "x, y, k", plain, X "," Y ", 'k': 3", "64 // B", "16");
}

TEST(gate_compares_outputs_whatever_the_spec_changes) {
    static const struct {
        const char *parameters, *body, *args, *grid, *said;
        int status;
    } heads[] = {
        {"x, y, k", plain, X "," Y ", 'k': 3", "16 // B", "differs from the base's", 1},
        {"x, y, k", plain, X "," Y ", 'k': 4", "64 // B", "differs from the base's", 1},
        {"x, out, k, t",
         "tl.store(t + at, tl.load(x + at)); tl.store(out + at, tl.load(t + at) - k)",
         "'t': {'dtype': 'int32', 'shape': [128], 'role': 'scratch'}, 'out': {'dtype': 'int32', "
         "'shape': [64]}," X ", 'k': 3",
         "64 // B", "differs from the base's", 1},
        {"x, out, k, t",
         "tl.store(t + at, tl.load(x + at)); tl.store(out + at, tl.load(t + at) - k)",
         "'t': {'dtype': 'int32', 'shape': [128], 'role': 'scratch'}, 'out': {'dtype': 'int32', "
         "'shape': [64]}," X ", 'k': -3",
         "64 // B", "\"output_compared\": true", 0},
        {"x, y, k", plain, X ", 'y': {'dtype': 'int64', 'shape': [64]}, 'k': 3", "64 // B",
         "\"output_compared\": true", 0},
        {"x, out, k", "tl.store(out + at, tl.load(x + at) - k)",
         X ", 'out': {'dtype': 'int64', 'shape': [64]}, 'k': 3", "64 // B",
         "differs from the base's", 1},
        {"x, y, k", plain, "'x': {'dtype': 'fp16', 'shape': [64]}," Y ", 'k': 4", "64 // B",
         "differs from the base's", 1},
        {"x, y, k", plain, "'x': {'dtype': 'int32', 'shape': [65]}," Y ", 'k': 3", "64 // B",
         "the tensor x has another shape", 0},
    };
    write_base("base");
    for (int i = 0; i < COUNT_OF(heads); i++) {
        write_side("head", heads[i].parameters, heads[i].body, heads[i].args, heads[i].grid, "16");
        Outcome outcome = COMPARE("base", "head", "--json=-");
        assert_contains(outcome.out, heads[i].said);
        assert_int_equal(strstr(outcome.out, "\"verdict\": \"wrong\"") != NULL, heads[i].status);
    }
    assert_contains(COMPARE("base", "head", "--strict").out, "failed: 1 uncompared");
}

// z is a second output. `x_at` and `y_at` are where the elements of x and y lie.
static void write_square(const char *folder, const char *x, const char *y, const char *x_at,
                         const char *y_at, int z_side) {
    Arena *arena = test_arena();
    write_side(folder, "x, y, z",
               arena_format(arena,
                            "t = at %% 8 * 8 + at // 8; tl.store(z + at, at); "
                            "tl.store(y + %s, tl.load(y + %s) + tl.load(x + %s))",
                            y_at, y_at, x_at),
               arena_format(arena,
                            "'x': {'dtype': 'fp32', 'shape': [8, 8] %s}, 'y': {'shape': [8, 8], "
                            "'dtype': %s}, 'z': {'dtype': 'int32', 'shape': [%d]}",
                            x, y, z_side),
               "64 // B", "16");
}

TEST(gate_compares_outputs_across_layouts_and_beside_one_of_another_shape) {
    static const char by_columns[] = ", 'strides': [1, 8]", half[] = "'fp16', 'strides': [1, 8]";
    write_square("base", "", "'fp32'", "at", "at", 64);
    write_square("head", by_columns, half, "t", "t", 64);
    Outcome sound = COMPARE("base", "head", "--json=-");
    assert_contains(sound.out, "\"output_compared\": true");
    assert_contains(sound.out, "with the head's dtypes: 1.");
    assert_lacks(sound.out, "\"verdict\": \"wrong\"");
    write_square("head", by_columns, "'fp32'", "at", "at", 64);
    assert_contains(COMPARE("base", "head").out, "failed: 1 wrong");
    write_square("head", "", "'fp32'", "at", "at", 80);
    assert_contains(COMPARE("base", "head").out, "z has another shape (the other outputs agree)");
    write_square("head", "", "'fp32'", "t", "at", 80);
    assert_contains(COMPARE("base", "head").out, "failed: 1 wrong");
}

TEST(gate_passes_no_fault_on_either_side) {
    write_base("sound");
    write_side("faulty", "x, y, k", plain, X "," Y ", 'k': 3", "128 // B", "16");
    assert_contains(COMPARE("sound", "faulty").out, "failed: 1 wrong");
    assert_contains(COMPARE("faulty", "sound").out, "failed: 1 uncompared");
    Outcome accepted = COMPARE("faulty", "sound", "--allow-new-output");
    assert_status(accepted, 0);
    assert_contains(accepted.out, "Outputs were not compared in 1 of 1");

    write_side("partly", "x, y, k", plain, X "," Y ", 'k': 3", "cdiv(64, B)", "16, 128");
    assert_contains(COMPARE("sound", "partly").out, "fails only in the head: B=128: fault");
    assert_contains(COMPARE("partly", "sound").out, "a config of the base fails");
    assert_contains(COMPARE("partly", "partly").out, "failed: 1 uncompared");
    Outcome known = COMPARE("partly", "partly", "--allow-new-output");
    assert_status(known, 0);
    assert_contains(known.out, "a config other than the winner faults");
}

TEST(gate_keeps_specs_of_one_name_apart) {
    write_base("base/a");
    write_base("head/a");
    write_side("head/b", "x, y, k", plain, X "," Y ", 'k': 5", "64 // B", "16");
    assert_contains(COMPARE("base", "head").out, "passed: 1 new, 1 unchanged");
    write_side("base/b", "x, y, k", plain, X "," Y ", 'k': 5", "64 // B", "16");
    write_side("head/a", "x, y, k", plain, X "," Y ", 'k': 4", "64 // B", "16");
    assert_contains(COMPARE("base", "head").out, "failed: 1 wrong, 1 unchanged");
}

static void write_helper(const char *path, int addend) {
    test_write(path, arena_format(test_arena(),
                                  "import triton\n@triton.jit\ndef bump(v):\n    return v + %d\n",
                                  addend));
}

// The kernel by an absolute path, and its helpers by a link and by PYTHONPATH.
TEST(gate_reads_nothing_of_the_base_from_the_working_tree) {
    system_require_program("git");
    write_helper("repo/library/far.py", 1);
    write_helper("repo/real.py", 2);
    const char *imports = "import far, near";
    const char *body = "tl.store(y + at, far.bump(near.bump(tl.load(x + at))))";
    test_write("repo/code/add.py", arena_format(arena, kernel, imports, "x, y", body));
    assert_status(RUN("ln", "-s", test_path("repo/real.py"), "repo/code/near.py"), 0);
    tuning_write("repo/specs/add.json",
                 arena_format(arena,
                              "{'kernel': '%s:add', 'args': {" X "," Y ", 'B': 64}, 'grid': [1]}",
                              test_path("repo/code/add.py")));
    assert_status(RUN("git", "init", "-q", "repo"), 0);
    assert_contains(COMPARE("--git=HEAD", "repo/specs").err, "has no commits yet");
    assert_status(RUN("sh", "-c",
                      "cd repo && git add . && git -c user.name=test -c "
                      "user.email=test@example.invalid -c commit.gpgsign=false commit -qm state"),
                  0);
    test_set_environment("PYTHONPATH", test_path("repo/library"));
    test_write("temporary/.keep", "");
    test_set_environment("TMPDIR", test_path("temporary"));
    assert_contains(COMPARE("--git=HEAD", "repo/specs").out, "passed: 1 unchanged");
    for (int edit = 0; edit < 3; edit++) {
        write_helper("repo/library/far.py", 1 + (edit == 0));
        write_helper("repo/real.py", 2 + (edit == 1));
        if (edit == 2)
            test_write("repo/code/add.py",
                       arena_format(arena, kernel, imports, "x, y", "tl.store(y + at, 0)"));
        assert_contains(COMPARE("--git=HEAD", "repo/specs").out, "failed: 1 wrong");
    }
    assert_string_equal(RUN("ls", "temporary").out, "");
}

static void write_environment(const char *name, int addend) {
    Arena *arena = test_arena();
    test_write(path_join(arena, name, "lib/library/__init__.py"), "");
    test_write(path_join(arena, name, "lib/library/ops.py"),
               arena_format(arena, kernel, "", "x, y",
                            arena_format(arena, "tl.store(y + at, tl.load(x + at) + %d)", addend)));
    const char *python = test_write(
        path_join(arena, name, "bin/python"),
        arena_format(
            arena, "#!/bin/sh\nPYTHONPATH=%s/lib:$PYTHONPATH exec %s \"$@\"\n", test_path(name),
            system_require_python("import importlib.util as u; assert u.find_spec('triton')")));
    assert_status(RUN("chmod", "+x", python), 0);
}

TEST(gate_takes_a_library_and_its_triton_from_each_environment) {
    system_require_triton_3(4);
    write_environment("old", 1);
    write_environment("new", 2);
    tuning_write("s.json",
                 "{'kernel': 'library.ops:add', 'args': {" X "," Y ", 'B': 64}, 'grid': [1]}");
    assert_contains(
        COMPARE("s.json", "--base-python=old", "--head-python=new/bin/python", "--compiler=strop")
            .out,
        "differs from the base's");
    assert_contains(STROP("check", "s.json").err, "no such module");
    assert_status(STROP("compare", "s.json", "--head-python=absent"), 2);
    Outcome outcome = STROP("compare", "s.json", "--base-python=old", "--head-python=new",
                            "--static", "--jobs=1");
    assert_contains(outcome.out, "1 inconclusive");
    assert_contains(outcome.out, "Both sides have the same Triton");
}

// The emulator runs the kernel, and the stand-in's clock gives each program a microsecond.
TEST(graph_timing_is_recorded_and_never_set_against_single_launches) {
    tuning_use_emulator(90);
    write_side("s", "x, y, k", "tl.store(y + at, tl.load(y + at) + tl.load(x + at) + k)",
               X "," Y ", 'k': 3", "64 // B", "32, 64");
    Outcome outcome = STROP("tune", "s", "--timing=graph", "--rounds=2");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "timed back to back in a CUDA graph");
    assert_string_equal(tuning_statuses(), "ok ok");
    assert_string_equal(tuning_text("runs.0.timing.method"), "graph");
    // The events' own 2 us are spread over 64 launches.
    assert_float_equal(json_number_value(tuning_result("runs.0.winner.time_us")), 1 + 2.0 / 64,
                       1e-3);
    outcome = STROP("tune", "s", "--target=cuda", "--out=single.json");
    assert_true(tuning_count(outcome, "newly timed") >= 2);
    outcome = STROP("compare", "single.json", "strop-results.json");
    assert_contains(outcome.out, "failed: 1 uncompared");
    assert_lacks(outcome.out, "Change");
    assert_status(STROP("tune", "s", "--timing=graph", "--target=cpu"), 2);
}

TEST(gains_are_told_against_the_default_and_weighed_by_launches) {
    tuning_use_emulator(90);
    write_base("s");
    static const char spec[] = "{'kernel': 'add.py:add', 'args': {" X "," Y ", 'k': 3}, "
                               "'grid': ['64 // B'], 'space': {'B': [8, 16, 64]}, %s}";
    tuning_write("s/add.json", arena_format(arena, spec, "'launches': 10"));
    tuning_write("s/it is.json", arena_format(arena, spec, "'launches': 30, 'default': {'B': 16}"));
    Outcome tuned = STROP("tune", "s", "--target=cuda", "--out-dir=win");
    static const char headline[] = "Saved 160.0 µs of 200.0 µs (80.0%)";
    assert_ptr_equal(strstr(tuned.out, headline), tuned.out);
    assert_contains(tuned.out, "75.0%");
    assert_contains(tuned.out, "the winner is 8.00× as fast");
    static const char command[] = "explain 's/it is.json' --config B=16 --arch sm_90";
    assert_contains(tuned.out, command);
    assert_status(RUN("sh", "-c", arena_format(arena, "\"$0\" %s", command), system_strop_path()),
                  0);
    assert_contains(STROP("report", "win", "--markdown=-").out, headline);
    assert_contains(STROP("report", "win", "--html=-").out, "<code>strop explain s/add.json");
    tuning_write("s/add.json", arena_format(arena, spec, "'launches': 10, 'gpu_time_us': 400"));
    tuned = STROP("tune", "s", "--target=cuda");
    assert_contains(tuned.out, "40.0% of its GPU time");
    assert_contains(tuned.out, "12.5%"); // 30 of the 240 that are left
}

TEST(common_flags_are_taken_by_every_command_that_the_manual_names) {
    static const char *const commands[] = {"tune", "check", "submit", "bench", "compare"};
    const char *table = strstr(test_read(test_root("docs/commands.md")), "## Common flags");
    table = arena_substring(arena, table, (size_t)(strstr(table + 1, "\n## ") - table));
    int count = 0;
    for (int i = 0; i < COUNT_OF(commands); i++) {
        const char *help = STROP(commands[i], "--help").out;
        for (const char *row = table; (row = strstr(row + 1, "\n| `--")); count++)
            assert_contains(help,
                            arena_format(arena, "  %.*s ", (int)strcspn(row + 4, " `"), row + 4));
    }
    assert_true(count >= 50);
    write_base("s");
    assert_contains(STROP("bench", "s", "--config=B=32", TUNING_FLAGS, "--processes=1").out,
                    "B=32");
}

// An in-place kernel, so a launch that saw another's output would be found wrong.
TEST(gpu_graph_timing_gives_each_launch_its_own_tensors) {
    system_require_gpu();
    write_side("s", "x, y, k", "tl.store(y + at, tl.load(y + at) + tl.load(x + at) + k)",
               X "," Y ", 'k': 3", "64 // B", "32, 64");
    assert_status(STROP("tune", "s", "--timing=graph"), 0);
    assert_string_equal(tuning_statuses(), "ok ok");
    assert_status(STROP("bench", "s", "--timing=graph", "--processes=1", "--devices=0"), 0);
    assert_string_equal(
        json_string_value(system_json_at(system_json("strop-bench.json"), "runs.0.timing.method")),
        "graph");
}
