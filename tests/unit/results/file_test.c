#include "tests/unit/results/fixture.h"

TEST(results_keep_other_runs_and_the_order_of_new_ones) {
    const char *path = test_write(
        "results.json", "{\"format\": 1, \"mine\": 7, \"runs\": ["
                        "{\"spec\": \"a\", \"shape\": {\"M\": 1, \"N\": 2}, \"winner\": \"old\"},"
                        "{\"spec\": \"b\", \"shape\": {\"M\": 1, \"N\": 2}, \"extra\": 8}]}");
    RunStore *store = fixture_store();
    Runs runs = {0};
    LIST_PUSH(arena, &runs, run_read(store, fixture_json("{'spec': 'a', 'shape': {'M': 3}}")));
    LIST_PUSH(
        arena, &runs,
        run_read(store, fixture_json("{'spec': 'a', 'shape': {'N': 2, 'M': 1}, 'winner': 'new'}")));
    assert_ok(results_merge(path, runs, error));
    assert_string_equal(
        json_line(arena, fixture_json("%s", test_read(path))),
        "{\"format\": 1, \"mine\": 7, \"runs\": ["
        "{\"spec\": \"a\", \"shape\": {\"M\": 3}}, "
        "{\"spec\": \"b\", \"shape\": {\"M\": 1, \"N\": 2}, \"extra\": 8}, "
        "{\"spec\": \"a\", \"shape\": {\"N\": 2, \"M\": 1}, \"winner\": \"new\"}]}");
    const char *newer = "{\"format\": 2, \"runs\": []}";
    assert_fails(results_merge(test_write("newer.json", newer), runs, error), ERROR_INPUT,
                 "format 2");
    assert_string_equal(test_read(test_path("newer.json")), newer);
}

TEST(damaged_results_are_refused_by_key) {
    static const char *const rows[][2] = {
        {"'spec': 3", "runs[0]: spec: expected a string"},
        {"'winner': {'time_us': 'fast'}", "runs[0]: winner: time_us"},
        {"'candidates': [{'config': {}}]", "candidates[0]: status"},
        {"'bench': {'processes': [{'time_us': -1}]}", "bench.processes[0]"}};
    Runs runs = {0};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        json_t *document = fixture_json("{'format': 1, 'runs': []}");
        json_array_append(json_object_get(document, "runs"), fixture_run("a", 1, rows[i][0]));
        assert_fails(results_parse_checked(fixture_store(), document, &runs, error), ERROR_INPUT,
                     rows[i][1]);
    }
    assert_fails(results_parse_checked(fixture_store(), fixture_json("{'format': 2, 'runs': []}"),
                                       &runs, error),
                 ERROR_INPUT, "format: expected the number 1, found 2");
}
