#include "reports/escape.h"
#include "reports/summary.h"
#include "tests/unit/results/fixture.h"

static const char searched[] =
    "'flops': 2e9, 'tensor_bytes': 1e7, 'candidates': ["
    "{'config': {'BLOCK': 128, 'W': 4, 'G': 8}, 'status': 'ok', 'time_us': 150},"
    "{'config': {'BLOCK': 128, 'W': 8, 'G': 8}, 'status': 'ok', 'time_us': 170},"
    "{'config': {'BLOCK': 64, 'W': 4, 'G': 8}, 'status': 'ok', 'time_us': 100},"
    "{'config': {'BLOCK': 64, 'W': 8, 'G': 8}, 'status': 'ok', 'time_us': 104},"
    "{'config': {'BLOCK': 1}, 'status': 'wrong', 'reason': '<i>'},"
    "{'config': {'BLOCK': 2}, 'status': 'pruned', 'cause': 'memory', 'reason': 'by 1'},"
    "{'config': {'BLOCK': 3}, 'status': 'pruned', 'cause': 'memory', 'reason': 'by 2'}]";

TEST(summary_ranks_effects_and_groups_rejections) {
    CaseSummary item =
        summary_make(arena, FIXTURE_RUNS(fixture_run("a", 100, searched))).cases.items[0];
    assert_int_equal(item.effects.count, 2);
    Effect strongest = item.effects.items[0];
    assert_string_equal(strongest.tunable, "BLOCK");
    assert_float_equal(strongest.span, 1.5, 1e-6);
    assert_string_equal(strongest.levels.items[1].value, "128");
    assert_float_equal(strongest.levels.items[1].median_us, 160, 1e-6);
    assert_int_equal(item.rejections.count, 2);
    assert_int_equal(item.rejections.items[0].count, 2);
    assert_float_equal(item.flops_per_byte, 200, 1e-6);
}

TEST(summary_finds_the_commit_of_a_step_and_passes_over_a_blip) {
    static const double times[] = {100, 100.5, 130, 99.8, 100.2, 110, 110.4, 109.7, 90};
    json_t *runs[COUNT_OF(times) + 1] = {0};
    for (int i = 0; i < COUNT_OF(times); i++) // given newest first
        runs[COUNT_OF(times) - 1 - i] = fixture_run(
            "a", times[i], arena_format(arena, "'commit': 'c%d', 'date': '2026-01-0%d'", i, i + 1));
    CaseSummary item = summary_make(arena, fixture_runs(runs)).cases.items[0];
    assert_int_equal(item.steps.count, 2);
    assert_string_equal(item.history.items[item.steps.items[0].index]->commit, "c5");
    assert_string_equal(item.history.items[item.steps.items[1].index]->commit, "c8");
}

TEST(summary_lists_cases_as_the_file_does_whenever_they_were_timed) {
    Summary summary =
        summary_make(arena, FIXTURE_RUNS(fixture_run("a", 1, "'date': '2026-01-02'"),
                                         fixture_run("b", 1, "'date': '2026-01-01'")));
    assert_string_equal(summary.cases.items[0].latest->spec, "a");
}

TEST(summary_groups_devices_and_keeps_the_search_behind_a_later_bench) {
    Summary summary =
        summary_make(arena, FIXTURE_RUNS(fixture_run("a", 100, searched),
                                         fixture_run("a", 50, "'device': {'name': 'other'}"),
                                         fixture_run("b", 7, ""), fixture_run("a", 101, "")));
    assert_int_equal(summary.cases.count, 3);
    assert_int_equal(summary_device_end(&summary, 0), 2);
    assert_float_equal(run_time_us(summary.cases.items[0].latest), 101, 0);
    assert_int_equal(summary.cases.items[0].timed.count, 4);
}

TEST(summary_is_written_in_every_format) {
    Summary summary = summary_make(arena, FIXTURE_RUNS(fixture_run("-a", 100, searched)));
    static const struct {
        void (*write)(const Summary *, Text *);
        const char *part;
    } rows[] = {{summary_write_text, "20.0 TFLOP/s   4 of 5"},
                {summary_write_markdown, "| pruned | 2 | memory | BLOCK=2 | by 1 |"},
                {summary_write_csv, "\"'-a\",n=1,GPU,,,BLOCK=3,pruned,0,,,,,,,by 2,0,\r\n"},
                {summary_write_json, "\"median_us\": 160.0"},
                {summary_write_html, "&#60;i&#62;"},
                {summary_write_html, "Roofline"}};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        Text text = {.arena = arena};
        rows[i].write(&summary, &text);
        assert_contains(text.data, rows[i].part);
    }
}

TEST(escapes_keep_plain_names_and_mend_broken_bytes) {
    assert_string_equal(escape_markdown(arena, "num_warps=4 größe"), "num_warps=4 größe");
    assert_string_equal(escape_csv(arena, "a\"b,c"), "\"a\"\"b,c\"");
    assert_string_equal(escape_csv(arena, "\t@x"), "\"' @x\"");
    assert_string_equal(escape_markup(arena, "a\xff\xc2"), "a??");
}
