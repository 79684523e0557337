// Winners files, a few variants, and several GPUs. The stand-in driver's clock counts programs, so
// a spec's grid says exactly how fast each config is.
#include "base/file.h"
#include "base/json.h"
#include "tests/system/tuning.h"
#include "tests/unit/launcher/device_checks.h"

#define WINNERS "specs/tuned/Stand-in_GPU.json"
#define KEEP(...) STROP("tune", "specs", "--out-dir", "specs/tuned", __VA_ARGS__)
#define QUICKLY "--cache", "warm"

// It changes nothing, so it is right even on the stand-in, which runs no kernel.
static const char idle_kernel[] =
    "import triton\nimport triton.language as tl\nfrom parts import width\n@triton.jit\n"
    "def idle(y, B: tl.constexpr):\n"
    "    tl.atomic_add(y + tl.arange(0, 4), tl.zeros([4], tl.int32), mask=tl.arange(0, 4) < "
    "width(B))\n";

static void write_parts(const char *expression) {
    test_write("parts.py",
               arena_format(test_arena(),
                            "import triton\n@triton.jit\ndef width(B):\n    return %s\n",
                            expression));
}

// Config B takes 100 + (n - B)^2 microseconds.
static void write_spec(const char *path, const char *sizes, const char *blocks, const char *where) {
    Arena *arena = test_arena();
    assert_true(folder_create(path_folder(arena, test_path(path)), &(Error){0}));
    test_write(path,
               arena_format(arena,
                            "{\"kernel\": \"%s:idle\", \"shapes\": [{\"n\": {\"each\": [%s]}}],"
                            "\"args\": {\"y\": {\"dtype\": \"int32\", \"shape\": [4]}},"
                            "\"grid\": [\"100 + (n - B) ** 2\"], \"space\": {\"B\": [%s]},"
                            "\"where\": [\"%s\"]}",
                            test_path("idle.py"), sizes, blocks, where));
}

static void set_up(void) {
    use_stand_in(13000, 90);
    test_set_environment("STROP_PTXAS", "none");
    test_write("idle.py", idle_kernel);
    write_parts("B");
}

// "a 1 1, b 10 9": each run's spec, n and winning B.
static const char *winners_in(const char *file) {
    json_t *runs = system_json_at(system_json(file), "runs"), *run;
    Text text = {.arena = test_arena()};
    size_t at;
    json_array_foreach (runs, at, run)
        text_format(&text, "%s%s %lld %lld", at ? ", " : "", json_get_string(run, "spec"),
                    json_integer_value(system_json_at(run, "shape.n")),
                    json_integer_value(system_json_at(run, "winner.config.B")));
    return text_string(&text);
}

// As after a fresh clone.
static int verified_without_cache(void) {
    folder_remove(test_path("cache"));
    Outcome outcome = KEEP(QUICKLY);
    assert_status(outcome, 0);
    return tuning_count(outcome, "verified");
}

TEST(winners_file_is_stable_and_only_changes_are_redone) {
    set_up();
    write_spec("specs/b.json", "10, 2", "1, 9", "True");
    write_spec("specs/deeper/a.json", "3", "2, 5", "True");
    test_write("specs/deeper/log.json", "{\"steps\": [1, 2]}");
    assert_int_equal(verified_without_cache(), 6);
    assert_string_equal(winners_in(WINNERS), "a 3 2, b 2 1, b 10 9");
    assert_false(file_exists(test_path("strop-results.json")));
    const char *first = test_read(test_path(WINNERS));
    assert_lacks(first, "\"date\"");
    assert_contains(first, "\"spec_path\": \"../deeper/a.json\"");

    write_parts("B  # a remark");
    assert_int_equal(verified_without_cache(), 0);
    assert_string_equal(test_read(test_path(WINNERS)), first);
    assert_int_equal(tuning_count(KEEP(QUICKLY, "--fresh"), "verified"), 6);
    assert_string_equal(test_read(test_path(WINNERS)), first);

    write_parts("B if B != 5 else 3"); // changes an imported helper, for a config that lost
    assert_int_equal(verified_without_cache(), 2);
    write_spec("specs/deeper/a.json", "3", "2, 3, 5", "True");
    assert_int_equal(verified_without_cache(), 3);
    assert_status(STROP("tune", "specs/b.json", "--shape=n=7", "--out-dir=specs/tuned", QUICKLY),
                  0);
    write_spec("specs/b.json", "10, 4", "1, 9", "True");
    assert_int_equal(verified_without_cache(), 2);
    assert_string_equal(winners_in(WINNERS), "a 3 3, b 4 1, b 7 9, b 10 9");
    assert_int_equal(tuning_count(KEEP("--cache", "cold"), "newly timed"), 7);
}

TEST(winners_are_redone_when_the_binary_changes_and_kept_per_model) {
    set_up();
    write_spec("specs/a.json", "3", "2, 5", "True");
    write_spec("specs/gone.json", "3", "2", "True");
    assert_status(KEEP(QUICKLY), 0);
    folder_remove(test_path("specs/gone.json"));
    json_t *root = system_json(WINNERS);
    json_string_set(system_json_at(root, "runs.0.winner.binary_hash"), "0123456789abcdef");
    test_write(WINNERS, json_line(arena, root));
    assert_int_equal(verified_without_cache(), 2);
    assert_string_equal(winners_in(WINNERS), "a 3 2");
    const char *before = test_read(test_path(WINNERS));
    test_set_environment("STAND_IN_ODD_DEVICE", "0");
    assert_int_equal(verified_without_cache(), 2);
    assert_string_equal(winners_in("specs/tuned/Odd_GPU.json"), "a 3 2");
    assert_string_equal(test_read(test_path(WINNERS)), before);
}

TEST(winners_file_serves_the_other_commands) {
    set_up();
    write_spec("specs/a.json", "3", "2, 5", "True");
    write_spec("specs/other.json", "6", "2, 5", "True");
    assert_status(KEEP(QUICKLY, "--out=full.json"), 0);
    const char *full = test_read(test_path("full.json"));
    assert_status(KEEP(QUICKLY, "--out=full.json"), 0);
    assert_string_equal(test_read(test_path("full.json")), full);
    assert_status(KEEP(QUICKLY, "--out=new.json"), 0);
    assert_string_equal(winners_in("new.json"), "a 3 2, other 6 5");
    Outcome bench = STROP("bench", "specs", "--winners", WINNERS, "--processes", "2", QUICKLY);
    assert_status(bench, 0);
    assert_lacks(bench.out, "stale");
    assert_string_equal(winners_in("strop-bench.json"), "a 3 2, other 6 5");
    assert_status(STROP("compare", "specs", "specs", "--winners", WINNERS, "--static"), 0);
    assert_status(STROP("compare", WINNERS, WINNERS), 0);
    assert_contains(STROP("report", "specs/tuned", "--html", "report.html").out, "B=5");
    Outcome exported = STROP("export", WINNERS, "--format", "c", "--spec", "other");
    assert_contains(exported.out, "other: 1 winner");
    assert_lacks(exported.out, "a: 1 winner");
    assert_status(STROP("export", WINNERS, "--format", "c", "--spec", "absent"), 2);
}

TEST(winners_of_shards_reach_the_folder_through_merge) {
    set_up();
    write_spec("specs/a.json", "1, 2", "2, 5", "True");
    assert_status(KEEP(QUICKLY), 0);
    write_spec("specs/a.json", "2, 6", "2, 5", "True");
    assert_contains(KEEP(QUICKLY, "--shard=0/2", "--out=0.json").out, "1 of 1 cases unchanged");
    assert_int_equal(tuning_count(KEEP(QUICKLY, "--shard=1/2", "--out=1.json"), "verified"), 2);
    assert_string_equal(winners_in(WINNERS), "a 1 2, a 2 2");
    assert_status(STROP("merge", "0.json", "1.json", "--out-dir", "specs/tuned"), 0);
    assert_string_equal(winners_in(WINNERS), "a 2 2, a 6 5");
    assert_int_equal(verified_without_cache(), 0);
}

TEST(variants_bound_the_worst_slowdown) {
    set_up();
    write_spec("specs/a.json", "1, 5, 21", "1, 3, 5, 11, 21", "True");
    Outcome two = KEEP(QUICKLY, "--max-variants", "2");
    assert_contains(two.out, "a: 2 variants for 3 of 3 cases; the worst slowdown is 4.0%, at n=1");
    assert_string_equal(winners_in(WINNERS), "a 1 3, a 5 3, a 21 21");
    const char *first = test_read(test_path(WINNERS));
    folder_remove(test_path("cache"));
    assert_int_equal(tuning_count(KEEP(QUICKLY, "--max-variants", "2"), "samples"), 0);
    assert_string_equal(test_read(test_path(WINNERS)), first);
    assert_status(STROP("export", WINNERS, "--format", "bundle"), 0);
    assert_contains(KEEP(QUICKLY, "--max-variants", "1").out, "slowdown is 100.0%");
    assert_string_equal(winners_in(WINNERS), "a 1 11, a 5 11, a 21 11");
    assert_status(KEEP(QUICKLY), 0);
    assert_string_equal(winners_in(WINNERS), "a 1 1, a 5 5, a 21 21");
}

TEST(variants_respect_where_and_fill_in_what_a_search_skipped) {
    set_up();
    write_spec("specs/a.json", "1, 21", "1, 11, 21", "B <= n + 5");
    assert_status(KEEP(QUICKLY, "--max-variants", "1", "--budget", "1"), 0);
    assert_string_equal(winners_in(WINNERS), "a 1 1, a 21 1");
    write_spec("specs/a.json", "1, 21", "1, 21", "B == n");
    Outcome outcome = KEEP(QUICKLY, "--max-variants", "1");
    assert_status(outcome, 1);
    assert_contains(outcome.out, "none of the variants serves this case");
    assert_status(KEEP("--max-variants", "1", "--shard", "0/2"), 2);
}

// GPU i takes i + 1 times as long, so each time says where it was taken.
static int devices_used(const char *devices) {
    Outcome outcome = STROP("tune", "specs", "--devices", devices, "--fresh", QUICKLY);
    assert_status(outcome, 0);
    json_t *run, *candidate;
    size_t at, other;
    int used = 0;
    json_array_foreach (tuning_result("runs"), at, run) {
        int index = (int)json_integer_value(system_json_at(run, "device.index"));
        used |= 1 << index;
        json_array_foreach (json_object_get(run, "candidates"), other, candidate) {
            json_int_t gap = json_integer_value(system_json_at(run, "shape.n")) -
                             json_integer_value(system_json_at(candidate, "config.B"));
            assert_int_equal(json_get_number(candidate, "time_us"),
                             (100 + gap * gap) * (index + 1));
        }
    }
    assert_string_equal(winners_in("strop-results.json"), "a 1 1, a 2 1, a 4 4, a 7 8, a 9 8");
    return used;
}

TEST(devices_share_the_cases_but_never_one_case) {
    set_up();
    test_set_environment("STAND_IN_DEVICES", "3");
    write_spec("specs/a.json", "1, 2, 4, 7, 9", "1, 4, 8", "True");
    assert_int_equal(tuning_count(STROP("check", "specs", "--devices", "all"), "compiled"), 3);
    assert_int_equal(devices_used("all"), 7);
    assert_int_equal(devices_used("2,0"), 5);
    assert_int_equal(devices_used("1"), 2);
}

TEST(devices_must_exist_and_be_of_one_model) {
    set_up();
    test_set_environment("STAND_IN_DEVICES", "2");
    test_set_environment("STAND_IN_ODD_DEVICE", "1");
    write_spec("specs/a.json", "1", "1", "True");
    static const struct {
        const char *flag, *message;
        int status;
    } cases[] = {{"--devices=0,2", "there is no GPU 2", 3}, {"--devices=all", "one model", 2},
                 {"--devices=0,0", "named twice", 2},       {"--devices=0,", "expected 'all'", 2},
                 {"--devices=", "expected 'all'", 2},       {"--devices=-1", "expected 'all'", 2}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Outcome outcome = STROP("tune", "specs", cases[i].flag);
        assert_status(outcome, cases[i].status);
        assert_contains(outcome.err, cases[i].message);
    }
    assert_status(STROP("tune", "specs", "--devices=0", "--target=cpu"), 2);
}

// `bench` stops at the missing winners, just after it has chosen the specs.
TEST(folder_keeps_its_cuda_kernels_only_where_there_is_a_gpu) {
    set_up();
    const char *folder = test_root("configs");
    Outcome with_gpu = STROP("bench", folder);
    assert_contains(with_gpu.err, "--winners");
    assert_lacks(with_gpu.err, "left out");
    test_set_environment("STAND_IN_DEVICES", "0");
    assert_contains(STROP("bench", folder).err, "library/convolution.json is left out");
}
