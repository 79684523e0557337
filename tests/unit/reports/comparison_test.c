#include "base/random.h"
#include "reports/comparison_output.h"
#include "tests/unit/results/fixture.h"

#include <math.h>

static const ComparisonOptions usual = {.threshold = 0.02, .base_name = "old", .head_name = "new"};

static ComparedCase compare_one(json_t *base, json_t *head) {
    SuiteComparison comparison =
        comparison_make(test_arena(), FIXTURE_RUNS(base), FIXTURE_RUNS(head), usual);
    assert_int_equal(comparison.cases.count, 1);
    return comparison.cases.items[0];
}

// How a made-up machine varies between processes.
typedef struct {
    double noise;    // for each case and side
    double drift;    // a random walk of the clock, shared by everything in a process
    double outliers; // the share of measurements that something disturbs
    int processes;
    bool paired;
} Machine;

enum { SUITE = 8, MAX_PROCESSES = 20 };

// Unpaired sides take turns, process by process. The head's first case is `slowdown` times slower.
static SuiteComparison simulate(RunStore *store, Machine machine, double slowdown, Random *random) {
    Arena *arena = &store->arena;
    Runs runs[2] = {0};
    double clocks[2 * MAX_PROCESSES] = {1};
    for (int i = 1; i < 2 * MAX_PROCESSES; i++)
        clocks[i] = clocks[i - 1] * exp(machine.drift * random_normal(random));
    for (int side = 0; side < 2; side++) {

        for (int index = 0; index < SUITE; index++) {
            double *times = ARENA_ARRAY(arena, double, machine.processes);
            for (int i = 0; i < machine.processes; i++)
                times[i] = 100 * (side && index == 0 ? slowdown : 1) *
                           clocks[2 * i + (machine.paired ? 0 : side)] *
                           exp(machine.noise * random_normal(random)) *
                           (random_uniform(random) < machine.outliers ? 1.3 : 1);
            json_t *stored =
                json_pack("{s:s, s:{s:f}}", "spec", arena_format(arena, "%d", index), "winner",
                          "time_us", exp(ratio_pool(times, machine.processes).mean));
            Run *run = run_read(store, stored);
            json_decref(stored);
            run->bench.processes = (ProcessTimes){times, machine.processes};
            LIST_PUSH(arena, &runs[side], run);
        }
    }
    ComparisonOptions options = usual;
    options.paired = machine.paired;
    return comparison_make(arena, runs[0], runs[1], options);
}

static int count_alarms(Machine machine, double slowdown, int trials) {
    Random random = {11};
    int alarms = 0;
    for (int trial = 0; trial < trials; trial++) {
        RunStore store = {0};
        alarms += simulate(&store, machine, slowdown, &random).failed;
        run_store_release(&store);
    }
    return alarms;
}

TEST(comparing_a_build_with_itself_raises_few_alarms_however_noisy) {
    static const Machine machines[] = {{0.004, 0.001, 0.03, 10, false},
                                       {0.05, 0.01, 0.1, 10, false},
                                       {0.05, 0.02, 0.1, 10, true},
                                       {0.1, 0, 0, 3, true}};
    for (int i = 0; i < COUNT_OF(machines); i++)
        assert_in_range(count_alarms(machines[i], 1, 400), 0, 4);
}

TEST(comparing_finds_three_percent_through_drift_and_outliers) {
    assert_in_range(count_alarms((Machine){0.004, 0.001, 0.03, 10, false}, 1.03, 200), 190, 200);
    // Drift that would drown unpaired sides cancels within a process.
    assert_in_range(count_alarms((Machine){0.004, 0.03, 0.02, 12, true}, 1.03, 200), 190, 200);
}

TEST(comparison_tells_each_verdict_apart) {
    Runs base = FIXTURE_RUNS(fixture_run("slow", 100, ""), fixture_run("fast", 100, ""),
                             fixture_run("gone", 100, ""), fixture_run("broken", 100, ""),
                             fixture_run("unsure", 100, ""));
    Runs head = FIXTURE_RUNS(fixture_run("slow", 105, ""), fixture_run("fast", 95, ""),
                             fixture_run("added", 100, ""), fixture_run("unsure", 102.5, ""),
                             fixture_run("broken", 1,
                                         "'winner': null, 'candidates': [{'config': {'B': 1}, "
                                         "'status': 'wrong', 'reason': 'y[3] is 7'}]"));
    SuiteComparison comparison = comparison_make(arena, base, head, usual);
    assert_string_equal(comparison_summary(arena, &comparison),
                        "1 wrong, 1 slower, 1 missing, 1 inconclusive, 1 faster, 1 new");
    static const char *const order[] = {"broken", "slow", "gone", "unsure", "fast", "added"};
    for (int i = 0; i < COUNT_OF(order); i++)
        assert_string_equal(comparison.cases.items[i].either->spec, order[i]);
    assert_string_equal(comparison.cases.items[0].explanation, "B=1: wrong: y[3] is 7");
    assert_contains(comparison.notes.items[0], "assumed");
}

TEST(comparison_fails_on_inconclusive_only_when_strict) {
    Runs base = FIXTURE_RUNS(fixture_run("a", 100, ""));
    Runs head = FIXTURE_RUNS(fixture_run("a", 102.5, ""));
    ComparisonOptions options = usual;
    assert_false(comparison_make(arena, base, head, options).failed);
    options.strict = true;
    assert_true(comparison_make(arena, base, head, options).failed);
    options.threshold = 0.1;
    assert_int_equal(comparison_make(arena, base, head, options).counts[CASE_UNCHANGED], 1);
}

TEST(comparison_calls_a_result_unchanged_from_itself) {
    ComparedCase pair = compare_one(fixture_run("a", 100, ""), fixture_run("a", 100, ""));
    assert_int_equal(pair.verdict, CASE_UNCHANGED);
}

TEST(comparison_ignores_a_tick_of_the_timer) {
    ComparedCase pair = compare_one(fixture_run("a", 1.504, ""), fixture_run("a", 1.568, ""));
    assert_int_not_equal(pair.verdict, CASE_SLOWER);
}

TEST(comparison_blames_the_machine_the_config_or_the_code) {
    static const struct {
        const char *base, *head;
        CaseVerdict verdict;
        const char *cause;
    } rows[] = {
        {"", "'device': {'name': 'other'}", CASE_INCONCLUSIVE, "machine"},
        {"'timing': {'cache': 'warm'}", "'timing': {'cache': 'cold'}", CASE_INCONCLUSIVE,
         "machine"},
        {"'bench': {'fingerprint': 'f'}", "'bench': {'fingerprint': 'f'}", CASE_INCONCLUSIVE,
         "machine"},
        {"'device': {'clock_mhz': 1980}", "'device': {'clock_mhz': 1400}", CASE_SLOWER, "machine"},
        {"", "'bench': {'stale': ['source']}", CASE_SLOWER, "code"},
        {"", "'bench': {'retuned': {'config': {}, 'ratio': 1.0}}", CASE_SLOWER, "config"},
        {"", "'bench': {'stale': ['source'], 'retuned': {'config': {}, 'ratio': 1.2}}", CASE_SLOWER,
         "code"},
        {"'bench': {'fingerprint': 'f'}", "'bench': {'fingerprint': 'g'}", CASE_SLOWER, "code"},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        ComparedCase pair =
            compare_one(fixture_run("a", 100, rows[i].base), fixture_run("a", 120, rows[i].head));
        assert_int_equal(pair.verdict, rows[i].verdict);
        assert_string_equal(pair.cause, rows[i].cause);
    }
}

TEST(comparison_names_what_changed_in_the_code) {
    const char *format = "'candidates': [{'config': {'BLOCK': 64}, 'status': 'ok', %s}]";
    const char *before = "'registers': 96, 'spill_bytes': 0, 'instructions': {'shared': 4}";
    const char *after = "'registers': 128, 'spill_bytes': 0, 'instructions': {'barrier': 2}";
    ComparedCase pair = compare_one(fixture_run("a", 100, arena_format(arena, format, before)),
                                    fixture_run("a", 120, arena_format(arena, format, after)));
    assert_string_equal(
        changes_format(arena, pair.changes),
        "registers 96 → 128; shared instructions 4 → 0; barrier instructions 0 → 2");
}

TEST(comparison_matches_shapes_in_any_order_and_devices_by_name) {
    const char *other = "'device': {'name': 'other'}, 'shape': {'k': 2, 'm': 3}";
    Runs base = FIXTURE_RUNS(fixture_run("a", 300, other),
                             fixture_run("a", 100, "'shape': {'m': 3, 'k': 2}"));
    Runs head = FIXTURE_RUNS(fixture_run("a", 100, "'shape': {'k': 2, 'm': 3}"),
                             fixture_run("a", 300, other));
    assert_int_equal(comparison_make(arena, base, head, usual).counts[CASE_UNCHANGED], 2);
}

static const char *written(void (*write)(const SuiteComparison *, Text *), const char *spec) {
    SuiteComparison comparison =
        comparison_make(test_arena(), FIXTURE_RUNS(fixture_run(spec, 100, "")),
                        FIXTURE_RUNS(fixture_run(spec, 110, "")), usual);
    Text text = {.arena = test_arena()};
    write(&comparison, &text);
    return text.data;
}

TEST(comparison_is_written_in_every_format) {
    assert_contains(written(comparison_write_text, "a"),
                    "slower   a n=1  100.0 µs  110.0 µs  +10.0%");
    assert_contains(written(comparison_write_markdown, "a"), "| slower | a n=1 | 100.0 µs |");
    assert_contains(written(comparison_write_csv, "a"), "a,n=1,GPU,slower,code,100,110,1.1,");
    assert_contains(written(comparison_write_junit, "a"), "tests=\"1\" failures=\"1\"");
    json_t *json = fixture_json("%s", written(comparison_write_json, "a"));
    assert_true(json_is_false(json_object_get(json, "passed")));
    assert_float_equal(json_get_number(json_array_get(json_object_get(json, "cases"), 0), "ratio"),
                       1.1, 1e-6);
}

TEST(comparison_keeps_names_as_text) {
    const char *name = "=1+<b>|*x*\x1b[2J\n@all";
    assert_lacks(written(comparison_write_html, name), "<b>");
    assert_lacks(written(comparison_write_junit, name), "<b>");
    assert_lacks(written(comparison_write_junit, name), "\x1b");
    assert_lacks(written(comparison_write_text, name), "\x1b");
    assert_contains(written(comparison_write_csv, name), "\n\"'=1+<b>");
    assert_contains(written(comparison_write_markdown, name),
                    "=1+&#60;b&#62;\\|\\*x\\*?\\[2J @&#8288;all");
}
