// Nothing of the user's is lost: recorded winners, and files that an output flag names by mistake.
#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/random.h"
#include "tests/system/tuning.h"
#include "tests/unit/launcher/device_checks.h"

#include <signal.h>
#include <stdlib.h>

#define OUTPUTS "--out=r.json", "--out-dir=win"
#define WINNERS "win/Stand-in_GPU.json"

static const char *const SPECS[] = {"one/s.json", "two/s.json"};

// On the stand-in driver, config B takes 100 + (n + gap - B)^2 microseconds.
static void write_idle_specs(void) {
    use_stand_in(13000, 90);
    test_set_environment("STROP_PTXAS", "none");
    test_write("idle.py", "import triton\nimport triton.language as tl\n@triton.jit\n"
                          "def idle(y, B: tl.constexpr):\n    tl.static_assert(B != 7)\n"
                          "    tl.atomic_add(y, 0, mask=B > 1)\n");
    for (int gap = 0; gap < COUNT_OF(SPECS); gap++)
        tuning_write(SPECS[gap],
                     arena_format(test_arena(),
                                  "{'kernel': '../idle.py:idle', 'shapes': [{'n': 1}, {'n': 2}],"
                                  "'args': {'y': {'dtype': 'int32', 'shape': [1]}},"
                                  "'grid': ['100 + (n + %d - B) ** 2'], 'space': {'B': [1, 2, 3]}}",
                                  gap));
}

// The winning B of each run of that spec and n, added up.
static int winners_of(const char *file, const char *spec, int n) {
    json_t *runs = system_json_at(system_json(file), "runs"), *run;
    size_t at;
    int sum = 0;
    json_array_foreach (runs, at, run)
        if (strstr(json_get_string(run, "spec_path"), spec) &&
            json_integer_value(system_json_at(run, "shape.n")) == n)
            sum += (int)json_integer_value(system_json_at(run, "winner.config.B"));
    return sum;
}

static void assert_winners_hold(int spec_count) {
    for (int gap = 0; gap < spec_count; gap++)
        for (int n = 1; n <= 2; n++) {
            assert_int_equal(winners_of("r.json", SPECS[gap], n), n + gap);
            assert_int_equal(winners_of(WINNERS, SPECS[gap], n), n + gap);
        }
}

static void kill_a_tune(const char *spec, Random *random) {
    Process *tune = TUNING_START("tune", spec, OUTPUTS, "--fresh");
    clock_sleep(1e-3 * random_below(random, 60));
    kill(tune->id, random_below(random, 2) ? SIGKILL : SIGINT);
    assert_true(process_wait(tune, clock_now() + 60, &(Outcome){0}));
}

static void merge_shards(const char *command, const char *spec, const char *flag) {
    folder_remove(test_path("shards"));
    STROP(command, spec, flag, "--shard=0/2", "--out=shards/0.json");
    STROP(command, spec, flag, "--shard=1/2", "--out=shards/1.json");
    assert_status(STROP("merge", "shards/1.json", "shards/0.json", OUTPUTS), 0);
}

TEST(merge_joins_a_check_and_a_trial_to_a_tune_in_any_order) {
    write_idle_specs();
    assert_status(STROP("tune", SPECS[0], "--out=tune.json"), 0);
    assert_status(STROP("check", SPECS[0], "--out=check.json"), 0);
    assert_status(STROP("tune", SPECS[0], "--config=B=9", "--out=trial.json"), 0);
    static const char *const orders[][3] = {{"tune.json", "check.json", "trial.json"},
                                            {"check.json", "trial.json", "tune.json"}};
    for (int i = 0; i < COUNT_OF(orders); i++) {
        folder_remove(test_path("win"));
        test_write("r.json", "");
        assert_status(STROP("merge", orders[i][0], orders[i][1], orders[i][2], OUTPUTS), 0);
        assert_winners_hold(1);
        assert_int_equal(json_integer_value(
                             system_json_at(system_json("r.json"), "runs.1.candidates.3.config.B")),
                         9);
    }
}

// STROP_SOAK_STEPS makes it longer, and STROP_SOAK_SEED different.
TEST(winners_outlive_any_sequence_of_commands) {
    static const char *const flags[] = {
        "--fresh",     "--config=B=7",         "--config=B=9", "--config=B=1",
        "--shape=n=5", "--config=num_warps=3", "--seed=1",     "--compile-timeout=1e-9"};
    const char *steps = getenv("STROP_SOAK_STEPS"), *seed = getenv("STROP_SOAK_SEED");
    Random random = {seed ? strtoull(seed, NULL, 10) : 1};
    write_idle_specs();
    for (int i = 0; i < COUNT_OF(SPECS); i++) {
        assert_status(STROP("tune", SPECS[i], OUTPUTS), 0);
        assert_winners_hold(i + 1);
    }
    for (long step = steps ? strtol(steps, NULL, 10) : 24; step > 0; step--) {
        const char *spec = SPECS[random_below(&random, COUNT_OF(SPECS))];
        const char *flag = flags[random_below(&random, COUNT_OF(flags))];
        int action = random_below(&random, 7);
        if (action == 0)
            kill_a_tune(spec, &random);
        else if (action == 1)
            assert_true(STROP("check", spec, flag, "--out=r.json").status <= 1);
        else if (action == 2 && !strstr(flag, "shape"))
            merge_shards(random_below(&random, 2) ? "tune" : "check", spec, flag);
        else if (action == 3)
            assert_true(
                STROP("tune", spec, flag, "--budget=1", "--search=random", OUTPUTS).status <= 1);
        else
            assert_true(STROP("tune", spec, flag, OUTPUTS).status <= 1);
        assert_winners_hold(COUNT_OF(SPECS));
    }
}

TEST(a_trial_is_recorded_beside_the_winner_until_it_is_told_to_replace_it) {
    write_idle_specs();
    assert_status(STROP("tune", SPECS[0], OUTPUTS), 0);
    const char *committed = test_read(test_path(WINNERS));
    assert_contains(STROP("tune", SPECS[0], OUTPUTS, "--config=B=9").out,
                    "s n=1: the recorded winner stays: B=1");
    assert_string_equal(test_read(test_path(WINNERS)), committed);
    assert_int_equal(
        json_number_value(system_json_at(system_json("r.json"), "runs.0.candidates.3.time_us")),
        164);
    assert_status(STROP("tune", SPECS[0], OUTPUTS, "--config=B=9", "--replace"), 0);
    assert_int_equal(winners_of("r.json", SPECS[0], 1) + winners_of(WINNERS, SPECS[0], 1), 18);

    // With no whole tune before them, each trial's winner can be read from the file.
    assert_status(STROP("tune", SPECS[0], "--out=trials.json", "--config=B=1"), 0);
    assert_status(STROP("tune", SPECS[0], "--out=trials.json", "--config=B=3"), 0);
    assert_int_equal(winners_of("trials.json", SPECS[0], 1), 3);
    Outcome pruned = STROP("check", SPECS[0], "--config=B=7");
    assert_status(pruned, 1);
    assert_contains(pruned.err, "nothing was verified, since every config was pruned");
}

static const char *write_scale(int factor) {
    test_write("scale.py", arena_format(test_arena(),
                                        "import triton\nimport triton.language as tl\n@triton.jit\n"
                                        "def scale(y, B: tl.constexpr):\n    tl.store(y + %d, B)\n",
                                        factor));
    return tuning_write("scale.json",
                        "{'kernel': 'scale.py:scale', 'grid': [1], 'space': {'B': [1]},"
                        "'args': {'y': {'dtype': 'int32', 'shape': [1]}}}");
}

TEST(a_winner_goes_once_a_check_refutes_it) {
    assert_status(TUNE(write_scale(0)), 0);
    assert_status(STROP("check", write_scale(1), "--target=cpu", "--out=strop-results.json"), 1);
    assert_true(json_is_null(tuning_result("runs.0.winner")));
}

TEST(tuners_that_write_at_once_keep_each_others_runs) {
    enum { TUNERS = 6 };
    write_idle_specs();
    test_write(".r.json.0123456789abcdef.tmp", "{");
    Process *tuners[TUNERS];
    for (int i = 0; i < TUNERS; i++)
        tuners[i] = TUNING_START("tune", SPECS[i % 2], OUTPUTS, "--jobs=1",
                                 arena_format(arena, "--shape=n=%d", i / 2 + 1));
    for (int i = 0; i < TUNERS; i++)
        assert_true(process_wait(tuners[i], clock_now() + 60, &(Outcome){0}));
    assert_winners_hold(COUNT_OF(SPECS));
    PathList left = {0};
    path_match(arena, test_path(".r.json*"), &left);
    assert_int_equal(left.count, 0);
}

TEST(no_output_flag_overwrites_a_file_of_another_kind) {
    write_idle_specs();
    assert_status(STROP("tune", SPECS[0], OUTPUTS), 0);
    test_write("mine.c", "int main(void) {}\n");
    test_write("NOTES.md", "## Notes\n");
    test_write("index.html", "<!DOCTYPE html>\n<p>Mine\n");
    test_write("pom.xml", "<?xml version=\"1.0\"?><project/>\n");
    test_write("data.csv", "a,b\n");
    assert_status(STROP("report", "r.json", "--markdown=NOTES.md"), 2);
    assert_status(STROP("report", "r.json", "--html=index.html"), 2);
    assert_status(STROP("compare", "r.json", "r.json", "--junit=pom.xml"), 2);
    static const char *const forms[] = {"ir", "schedule", "mlir", "llvm", "ptx", "image", "ir"};
    for (int i = 0; i < COUNT_OF(forms); i++)
        assert_status(STROP("compile", SPECS[0], "--emit", forms[i], "--out=code"), 0);
    const char *const files[] = {WINNERS, SPECS[1], "idle.py", "mine.c", "data.csv"};
    for (int i = 0; i < COUNT_OF(files); i++) {
        const char *file = files[i], *before = test_read(test_path(file));
        assert_status(STROP("report", "--csv", file, "r.json"), 2);
        assert_status(STROP("compare", "r.json", "r.json", "--json", file), 2);
        assert_status(STROP("bench", SPECS[0], "--winners=r.json", "--out", file), 2);
        assert_status(STROP("export", "r.json", "--format=triton", "--out", file), 2);
        assert_status(STROP("compile", SPECS[0], "--emit=ir", "--out", file), 2);
        assert_string_equal(test_read(test_path(file)), before);
    }
    assert_status(STROP("export", "r.json", "--format=c", "--out=mine.c"), 2);
    assert_status(STROP("report", "r.json", "--csv=both", "--html=./both"), 2);
    for (int again = 0; again < 2; again++) {
        assert_status(STROP("report", "r.json", "--csv=a", "--html=b", "--json=c", "--markdown=d"),
                      0);
        assert_status(STROP("compare", "r.json", "r.json", "--junit=e", "--json=c", "--csv=a"), 0);
        assert_status(STROP("export", "r.json", "--format=c", "--out=f"), 0);
        assert_status(STROP("export", "r.json", "--format=triton", "--out=g.py"), 0);
    }
}

TEST(values_that_their_dtype_does_not_hold_are_refused) {
    write_scale(0);
    static const char spec[] = "{'kernel': 'scale.py:scale', 'grid': [1], 'space': {'B': [%s]},"
                               "'args': {'y': {'dtype': '%s', 'shape': [1], 'fill': %s}}}";
    static const char file[] = "{'file': 'y.npy'}";
    static const struct {
        const char *saved, *dtype, *fill;
        int status;
    } cases[] = {{"2147483653", "int32", file, 2},
                 {"-1", "uint64", file, 2},
                 {"70000", "fp16", file, 2},
                 {"65504", "fp16", file, 0},
                 {"2", "bool", file, 2},
                 {"-128", "int8", file, 0},
                 {NULL, "fp16", "{'constant': 1e6}", 2},
                 {NULL, "int8", "{'uniform': [0, 300]}", 2},
                 {NULL, "int8", "{'uniform': [-128, 128]}", 0}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        if (cases[i].saved) {
            tuning_write("s.json", arena_format(arena, spec, cases[i].saved, "int64", "'zeros'"));
            assert_status(STROP("run", "s.json", "--target=interpreter", "--save=."), 0);
        }
        tuning_write("s.json", arena_format(arena, spec, "1", cases[i].dtype, cases[i].fill));
        assert_status(STROP("run", "s.json", "--target=interpreter"), cases[i].status);
    }
    tuning_write("s.json", arena_format(arena, spec, "1", "int8", file));
    assert_contains(STROP("run", "s.json", "--target=interpreter", "--save=.").err, "is an input");
}

TEST(a_tune_that_is_killed_in_a_python_reference_leaves_no_tensors) {
    system_require_python("import numpy");
    write_scale(0);
    test_write("slow.py",
               arena_format(arena,
                            "import time\ndef slow(y):\n    open('%s', 'w')\n    time.sleep(60)\n",
                            test_path("called")));
    tuning_write(
        "s.json",
        "{'kernel': 'scale.py:scale', 'grid': [1], 'space': {'B': [1]}, 'args': "
        "{'y': {'dtype': 'int32', 'shape': [1]}}, 'reference': {'python': 'slow.py:slow'}}");
    test_write("temporary/.keep", "");
    test_set_environment("TMPDIR", test_path("temporary"));
    Process *tune = TUNING_START("tune", "s.json", TUNING_FLAGS);
    for (double deadline = clock_now() + 60; !file_exists(test_path("called")); clock_sleep(0.01))
        assert_true(clock_now() < deadline);
    process_kill(tune, NULL);
    assert_int_equal(RUN("grep", "-rl", "NUMPY.*descr", "temporary").status, 1);
}
