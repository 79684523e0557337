#include "results/fields.h"
#include "results/record.h"
#include "tests/unit/results/fixture.h"

#include <math.h>

static Run *read_changed(const char *changes) {
    return run_read(fixture_store(), fixture_run("a", 100, changes));
}

static void assert_stored(const Run *run, const char *expected) {
    assert_string_equal(json_line(test_arena(), run->stored),
                        json_line(test_arena(), fixture_json("%s", expected)));
}

TEST(run_finds_its_winner_among_its_candidates) {
    const Run *run = read_changed(
        "'candidates': [{'config': {'BLOCK': 1}, 'status': 'wrong', 'cause': 'c', 'reason': 'r'},"
        "{'config': {'BLOCK': 64}, 'status': 'ok', 'time_us': 100, 'registers': 96}]");
    assert_float_equal(run_time_us(run), 100, 0);
    assert_ptr_equal(run->listed_winner, &run->candidates.items[1]);
    assert_int_equal(run->listed_winner->registers, 96);
    assert_null(candidate_field(run->listed_winner, CANDIDATE_SPILL_BYTES));
    assert_int_equal(run->candidates.items[0].verdict.status, STATUS_WRONG);
    assert_string_equal(run->candidates.items[0].verdict.reason, "r");
    assert_false(run->candidates.items[0].timed);
    assert_string_equal(run_name(arena, run), "a n=1");
}

TEST(run_reads_what_is_absent_or_of_another_type_as_empty) {
    const Run *run =
        run_read(fixture_store(),
                 fixture_json("{'spec': 3, 'device': [], 'winner': 'x', 'candidates': [7]}"));
    assert_string_equal(run->spec, "");
    assert_string_equal(run->device.name, "");
    assert_null(run->winner);
    assert_null(run_winning_config(run));
    assert_int_equal(run->candidates.items[0].verdict.status, STATUS_UNKNOWN);
}

TEST(run_keeps_unknown_fields_and_statuses_through_a_change) {
    Run *run =
        run_read(fixture_store(), fixture_json("{'later': 1, 'device': {'name': 'G', 'later': 2}, "
                                               "'candidates': [{'status': 'racy', 'later': 3}]}"));
    assert_int_equal(run->candidates.items[0].verdict.status, STATUS_UNKNOWN);
    assert_string_equal(run->candidates.items[0].status_name, "racy");
    run_set_device_index(run, 4);
    run_add_note(run, "n");
    assert_string_equal(run->notes.items[0], "n");
    assert_stored(run, "{'later': 1, 'device': {'name': 'G', 'later': 2, 'index': 4}, "
                       "'candidates': [{'status': 'racy', 'later': 3}], 'notes': ['n']}");
}

TEST(run_writes_only_what_is_known_of_a_candidate) {
    Run *run = run_read(fixture_store(), fixture_json("{}"));
    RunCandidate listed[] = {
        {.config = fixture_json("{'B': 1}"), .verdict = {STATUS_PRUNED, "c", "r"}},
        {.config = fixture_json("{'B': 2}"),
         .timed = true,
         .time = {1.23456789, 1, INFINITY, 5, true}}};
    run_set_candidates(run, &listed[1], (RunCandidates){listed, 2, 2});
    assert_stored(
        run,
        "{'winner': {'config': {'B': 2}, 'time_us': 1.23457, 'low_us': 1.0, 'samples': 5}, "
        "'candidates': [{'config': {'B': 1}, 'status': 'pruned', 'cause': 'c', 'reason': 'r'}, "
        "{'config': {'B': 2}, 'status': 'ok', 'time_us': 1.23457, 'low_us': 1.0, 'samples': 5, "
        "'tied': true}]}");
    assert_ptr_equal(run->listed_winner, &run->candidates.items[1]);
}

TEST(run_keeps_the_samples_of_a_process_in_their_order) {
    json_t *process = run_process_to_json((double[]){9, 2.0004, 0, 2, 2}, 5, (RunHealth){0});
    const char *line = json_line(arena, process);
    json_decref(process);
    assert_string_equal(line, "{\"time_us\": 2.0, \"samples_us\": [9.0, 2.0, 0.001, 2.0, 2.0]}");
}

TEST(run_tally_prefers_the_counts_of_a_winners_file) {
    StatusCounts counted = run_tally(arena, read_changed("'candidates': [{'status': 'fault'}]"));
    assert_int_equal(counted.count, 2);
    assert_int_equal(counted.items[0].count, 0);
    assert_string_equal(counted.items[1].status_name, "fault");
    StatusCounts recorded = run_tally(arena, read_changed("'verdicts': {'ok': 28, 'racy': 2}"));
    assert_int_equal(recorded.items[0].count, 28);
    assert_string_equal(recorded.items[1].status_name, "racy");
}

TEST(runs_match_as_far_as_they_agree) {
    static const struct {
        const char *changes;
        RunMatch first_to_fail;
    } rows[] = {{"'spec': 'b'", MATCH_SPEC},
                {"'shape': {'n': 2}", MATCH_CASE},
                {"'variant': '01'", MATCH_CASE},
                {"'device': {'name': 'other'}", MATCH_CASE_AND_DEVICE},
                {"'kernel': {'function': 'g'}", MATCH_IDENTITY},
                {"'target': 'cpu'", MATCH_IDENTITY},
                {"'date': 'x', 'winner': null, 'device': {'index': 1}", MATCH_COUNT}};
    const Run *run = read_changed("");
    for (int i = 0; i < COUNT_OF(rows); i++)
        for (RunMatch match = 0; match < MATCH_COUNT; match++)
            assert_int_equal(runs_match(run, read_changed(rows[i].changes), match),
                             match < rows[i].first_to_fail);
    assert_true(runs_match(read_changed("'shape': {'k': 2, 'm': 3}"),
                           read_changed("'shape': {'m': 3, 'k': 2}"), MATCH_IDENTITY));
}

TEST(run_index_gives_the_matches_in_their_order) {
    Runs runs = FIXTURE_RUNS(fixture_run("a", 1, ""), fixture_run("b", 2, ""),
                             fixture_run("a", 3, "'device': {'name': 'other'}"));
    RunIndex by_case = run_index_make(arena, runs, MATCH_CASE);
    RunIndex by_device = run_index_make(arena, runs, MATCH_CASE_AND_DEVICE);
    assert_int_equal(run_index_find(&by_case, runs.items[0]).count, 2);
    assert_ptr_equal(run_index_last(&by_case, runs.items[0]), runs.items[2]);
    assert_ptr_equal(run_index_last(&by_device, runs.items[0]), runs.items[0]);
    assert_null(run_index_last(&by_case, read_changed("'spec': 'c'")));
}
