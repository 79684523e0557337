#include "base/json.h"
#include "reports/comparison_output.h"
#include "reports/summary.h"
#include "tests/unit/fuzz.h"
#include "tests/unit/results/fixture.h"

static void assert_json(Text text) {
    json_t *parsed = json_loads(text.data, 0, NULL);
    assert_true(json_is_array(json_object_get(parsed, "cases")));
    json_decref(parsed);
}

static void write_everything(Arena *arena, Runs base, Runs head) {
    static void (*const summary_writers[])(const Summary *, Text *) = {
        summary_write_json, summary_write_text, summary_write_markdown, summary_write_html,
        summary_write_csv};
    static void (*const comparison_writers[])(const SuiteComparison *, Text *) = {
        comparison_write_json, comparison_write_text, comparison_write_markdown,
        comparison_write_html, comparison_write_csv,  comparison_write_junit};
    Summary summary = summary_make(arena, head);
    for (int i = 0; i < COUNT_OF(summary_writers); i++) {
        Text text = {.arena = arena};
        summary_writers[i](&summary, &text);
        if (i == 0)
            assert_json(text);
    }
    ComparisonOptions options = {.threshold = 0.02, .base_name = "old", .head_name = "new"};
    SuiteComparison comparison = comparison_make(arena, base, head, options);
    for (int i = 0; i < COUNT_OF(comparison_writers); i++) {
        Text text = {.arena = arena};
        comparison_writers[i](&comparison, &text);
        if (i == 0)
            assert_json(text);
    }
}

TEST(fuzz_reports_write_whatever_results_they_accept) {
    static const char *const words[] = {"null", "0",  "-1",   "e300", "e-300",
                                        "[]",   "{}", "\"\"", NULL};
    json_t *run = fixture_run(
        "a", 100,
        "'flops': 2, 'bytes': 1, 'bench': {'stale': ['source'], 'counters': {'l2_hit_percent': 3},"
        "'processes': [{'time_us': 99}, {'time_us': 100}, {'time_us': 102}]}, 'candidates': ["
        "{'config': {'BLOCK': 64}, 'status': 'ok', 'time_us': 100, 'instructions': {'all': 1}},"
        "{'config': {'BLOCK': 8}, 'status': 'ok', 'time_us': 200},"
        "{'config': {'BLOCK': 1}, 'status': 'wrong', 'reason': 'y'}]");
    Runs base = FIXTURE_RUNS(run);
    Text seed = {.arena = arena};
    text_format(&seed, "{\"format\": 1, \"runs\": [%s, %s]}", json_line(arena, run),
                json_line(arena, run));
    int accepted = 0;
    for (Fuzzer fuzzer = fuzz_start(3000); fuzz_continues(&fuzzer);) {
        Arena round = {0};
        Text mutated = fuzz_mutate(&fuzzer, &round, seed, words);
        json_t *document = json_loadb(text_string(&mutated), mutated.length, 0, NULL);
        Runs head = {0};
        RunStore store = {0};
        if (document && results_parse_checked(&store, document, &head, error)) {
            write_everything(&round, base, head);
            accepted++;
        }
        json_decref(document);
        run_store_release(&store);
        arena_release(&round);
    }
    assert_true(accepted > 10);
}
