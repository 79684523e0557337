// `strop bench` and `strop compare`. Where a time matters, the sides differ fiftyfold.
#include "tests/system/system.h"

#define ON_CPU "--target", "cpu", "--cache", "warm", "--processes", "6"

static const char kernel[] = "import triton\n"
                             "import triton.language as tl\n"
                             "@triton.jit\n"
                             "def settle(x, y, n, BLOCK: tl.constexpr, WAY: tl.constexpr):\n"
                             "    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
                             "    value = tl.load(x + at, mask=at < n)\n"
                             "    for _ in range(%s):\n"
                             "        value = value * (n + 1) %% n\n"
                             "    tl.store(y + at, value + %d, mask=at < n)\n";

// The kernel adds `addend`, after `turns` turns of a loop that changes no value below n.
static const char *write_side(const char *folder, const char *turns, int addend) {
    Arena *arena = test_arena();
    test_write(arena_format(arena, "%s/settle.py", folder),
               arena_format(arena, kernel, turns, addend));
    return test_write(arena_format(arena, "%s/settle.json", folder),
                      "{\"kernel\": \"settle.py:settle\", \"shapes\": [{\"n\": 1024}], \"args\": {"
                      "\"x\": {\"dtype\": \"int32\", \"shape\": [\"n\"], "
                      "\"fill\": {\"integers\": [0, 1000]}},"
                      "\"y\": {\"dtype\": \"int32\", \"shape\": [\"n\"]}},"
                      "\"grid\": [\"cdiv(n, BLOCK)\"], \"bytes\": \"8 * n\","
                      "\"space\": {\"BLOCK\": [1024], \"WAY\": [0, 1]}}");
}

static const char *write_results(const char *name, const char *spec, double time_us, int way) {
    return test_write(name,
                      arena_format(test_arena(),
                                   "{\"format\": 1, \"runs\": [{\"spec\": \"%s\", \"shape\": "
                                   "{\"n\": 1024}, \"device\": {\"name\": \"GPU\"}, \"winner\": "
                                   "{\"config\": {\"BLOCK\": 1024, \"WAY\": %d}, "
                                   "\"time_us\": %f}}]}",
                                   spec, way, time_us));
}

static const char *text_at(const char *file, const char *path) {
    const char *text = json_string_value(system_json_at(system_json(test_path(file)), path));
    return text ? text : "";
}

static void assert_verdict(Outcome outcome, int status, const char *closing) {
    assert_status(outcome, status);
    assert_contains(outcome.out, closing);
}

TEST(compare_fails_on_slower_and_missing_but_not_on_faster) {
    const char *base = write_results("base.json", "a", 100, 0);
    const char *slower = write_results("slower.json", "a", 105, 0);
    assert_verdict(STROP("compare", base, slower, "--junit", "j.xml"), 1, "failed: 1 slower");
    assert_contains(test_read(test_path("j.xml")), "<failure type=\"slower\"");
    assert_verdict(STROP("compare", base, slower, "--threshold", "10%"), 0, "passed: 1 unchanged");
    assert_verdict(STROP("compare", base, write_results("faster.json", "a", 95, 0)), 0,
                   "passed: 1 faster");
    assert_verdict(STROP("compare", base, write_results("other.json", "b", 100, 0)), 1,
                   "failed: 1 missing, 1 new");
    const char *unsure = write_results("unsure.json", "a", 102.5, 0);
    assert_verdict(STROP("compare", base, unsure), 0, "passed: 1 inconclusive");
    assert_verdict(STROP("compare", base, unsure, "--strict"), 1, "failed: 1 inconclusive");
}

TEST(compare_refuses_bad_usage) {
    const char *base = write_results("base.json", "a", 100, 0);
    assert_status(STROP("compare", base), 2);
    assert_status(STROP("compare", base, "absent.json"), 2);
    assert_status(STROP("compare", base, base, "--threshold", "much"), 2);
    assert_status(STROP("compare", base, test_write("cut.json", "{\"format\": 1, \"runs\": [")), 2);
}

TEST(bench_records_processes_and_flags_a_stale_winner) {
    const char *spec = write_side("here", "0", 1);
    assert_status(STROP("tune", spec, "--target", "cpu"), 0);
    Outcome outcome = STROP("bench", spec, ON_CPU, "--counters");
    assert_verdict(outcome, 0, "no hardware counters: only a GPU has them");
    assert_lacks(outcome.out, "stale");
    json_t *run = system_json_at(system_json(test_path("strop-bench.json")), "runs.0");
    assert_int_equal(json_array_size(system_json_at(run, "bench.processes")), 6);
    assert_true(json_array_size(system_json_at(run, "bench.processes.5.samples_us")) >= 6);
    assert_true(json_number_value(system_json_at(run, "winner.time_us")) > 0);

    write_side("here", "0", 2);
    assert_verdict(STROP("bench", spec, "--target", "cpu", "--processes", "1"), 0,
                   "stale: the winner was tuned with another source");
    assert_status(STROP("bench", spec, ON_CPU, "--shape", "n=5"), 2);
    assert_status(STROP("bench", spec, ON_CPU, "--out", "strop-results.json"), 2);
    write_side("here", "undefined_name", 1);
    assert_verdict(STROP("bench", spec, ON_CPU), 1, "compile_error");
}

TEST(compare_does_not_time_identical_binaries) {
    write_side("base", "0", 1);
    write_side("head", "1 - 1", 1);
    Outcome outcome = STROP("compare", "base", "head", ON_CPU, "--strict");
    assert_verdict(outcome, 0, "Identical binary and launch: 1 of 1");
    assert_lacks(outcome.err, "timing");
}

TEST(compare_calls_another_output_wrong_unless_allowed) {
    const char *winners = write_results("winners.json", "settle", 1, 0);
    write_side("base", "0", 1);
    write_side("head", "0", 2);
    Outcome outcome = STROP("compare", "base", "head", ON_CPU, "--winners", winners);
    assert_verdict(outcome, 1, "failed: 1 wrong");
    assert_contains(outcome.out, "its output differs from the base's");
    assert_lacks(STROP("compare", "base", "head", "--target", "cpu", "--processes", "1",
                       "--winners", winners, "--allow-new-output")
                     .out,
                 "wrong");
}

TEST(compare_tells_slower_code_from_a_stale_config) {
    const char *winners = write_results("winners.json", "settle", 1, 0);
    write_side("base", "20", 1);
    write_side("stale", "0 if WAY else 1000", 1);
    write_side("slow", "1000 + 1000 * WAY", 1);
    assert_verdict(
        STROP("compare", "base", "stale", ON_CPU, "--winners", winners, "--json", "a.json"), 1,
        "stale config: tuning again gives BLOCK=1024,WAY=1");
    assert_string_equal(text_at("a.json", "cases.0.cause"), "config");
    assert_verdict(STROP("compare", "base", "slow", ON_CPU, "--winners", winners), 1,
                   "slower code: tuning again does not help");
}

static void commit_all(void) {
    assert_status(RUN("git", "add", "specs"), 0);
    assert_status(RUN("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c",
                      "commit.gpgsign=false", "commit", "--quiet", "--message", "state"),
                  0);
}

TEST(compare_takes_its_base_from_git_and_needs_no_device_when_static) {
    system_require_program("git");
    write_side("specs", "0", 1);
    assert_status(RUN("git", "init", "--quiet"), 0);
    commit_all();
    const char *head = arena_substring(arena, RUN("git", "rev-parse", "HEAD").out, 40);
    assert_verdict(STROP("compare", "--git", "HEAD", "specs", "--static", "--target", "cpu"), 0,
                   "passed: 1 unchanged");
    write_side("specs", "n", 1);
    assert_verdict(STROP("compare", "--git", "HEAD", "specs", "--static", "--target", "cpu",
                         "--strict", "--json", "c.json"),
                   1, "code bytes");
    assert_string_equal(text_at("c.json", "cases.0.base.commit"), head);
    assert_contains(text_at("c.json", "cases.0.head.commit"), "-dirty");
    assert_string_equal(RUN("git", "status", "--short", "specs").out, " M specs/settle.py\n");
    assert_status(STROP("compare", "--git", "no-such-branch", "specs", "--static"), 2);
}

TEST(compare_static_names_what_changed_in_gpu_code) {
    system_require_ptxas();
    write_side("base", "0", 1);
    write_side("head", "n", 1);
    Outcome outcome = STROP("compare", "base", "head", "--static", "--arch", "sm_80");
    assert_verdict(outcome, 0, "passed: 1 inconclusive");
    assert_contains(outcome.out, "division instructions");
}

TEST(gpu_bench_reads_counters_or_says_why_not) {
    system_require_gpu();
    const char *spec = test_root("configs/convert.json");
    assert_status(STROP("tune", spec, "--shape", "n=16777216", "--config", "BLOCK=1024"), 0);
    Outcome outcome =
        STROP("bench", spec, "--shape", "n=16777216", "--processes", "1", "--counters");
    assert_status(outcome, 0);
    print_message("%s", outcome.out);
    json_t *run = system_json_at(system_json(test_path("strop-bench.json")), "runs.0");
    if (!system_json_at(run, "bench.counters")) {
        assert_contains(outcome.out, "no hardware counters: ");
        skip();
    }
    double read = json_number_value(system_json_at(run, "bench.counters.dram_read_bytes"));
    assert_true(read > 16777216 && read < json_number_value(system_json_at(run, "bytes")));
}
