// Programs that share memory: races, outputs in any order, and bits that repeat.
#include "base/json.h"
#include "tests/system/verdicts.h"

#define FLOATS(name, shape) "'" name "': {'dtype': 'fp32', 'shape': [" shape "]}, "
#define ZEROS(name, dtype, shape) \
    "'" name "': {'dtype': '" dtype "', 'shape': [" shape "], 'fill': 'zeros'}, "

// The interpreter compiles nothing, and these checks are the same on every target.
#define ON_EACH_TARGET(name) ON_HOST_AND_GPU(name, "interpreter")

static const char *spec_of(Arena *arena, const char *kernel, const char *body) {
    return verdicts_spec_in(arena, "tests/data/races", kernel, body);
}

static const char *notes_of(Arena *arena, json_t *run) {
    return json_line(arena, json_object_get(run, "notes"));
}

ON_EACH_TARGET(config_that_races_does_not_win) {
    const char *spec = spec_of(
        arena, "two_phases",
        "'args': {" FLOATS("x", "128") ZEROS("parts", "fp32", "8") ZEROS(
            "y", "fp32",
            "1") "'count': {'dtype': 'int32', 'shape': [1], 'fill': 'zeros', 'role': 'scratch'}},"
                 "'grid': [8], 'space': {'MODE': [0, 3]}");
    json_t *run = verdicts_expect(arena, "check", spec, target, 1, "ok wrong");
    assert_string_equal(verdicts_text(run, "candidates.1.cause"), "programs race");
    assert_status(STROP("tune", spec, "--target", target, "--config", "MODE=3"), 1);
}

// With no order, the first program sums what the others have not stored yet.
ON_EACH_TARGET(config_that_races_is_no_reference_and_raises_no_dispute) {
    const char *const spaces[][2] = {{"5, 0", "wrong ok"}, {"0, 5", "ok wrong"}};
    for (int i = 0; i < COUNT_OF(spaces); i++) {
        const char *spec = spec_of(
            arena, "two_phases",
            arena_format(
                arena,
                "'args': {" FLOATS("x", "128") ZEROS("parts", "fp32", "8") ZEROS("y", "fp32", "1")
                    ZEROS("count", "int32", "1") "}, 'grid': [8], 'space': {'MODE': [%s]}",
                spaces[i][0]));
        json_t *run = verdicts_expect(arena, "check", spec, target, 1, spaces[i][1]);
        assert_contains(verdicts_text(run, i ? "candidates.1.reason" : "candidates.0.reason"),
                        "race on parts[");
    }
}

ON_EACH_TARGET(programs_may_wait_for_each_other) {
    const char *const kernels[][3] = {{"chained_sum", "0, 3", "ok ok"},
                                      {"grid_barrier", "0", "ok"}};
    for (int i = 0; i < COUNT_OF(kernels); i++) {
        const char *spec = spec_of(
            arena, kernels[i][0],
            arena_format(
                arena,
                "'args': {" FLOATS("x", "8") ZEROS("parts", "fp32", "8") ZEROS("y", "fp32", "8")
                    ZEROS("count", "int32", "8") "}, 'grid': [8], 'space': {'MODE': [%s]}",
                kernels[i][1]));
        json_t *run = verdicts_expect(arena, "check", spec, target, 0, kernels[i][2]);
        assert_lacks(notes_of(arena, run), "not checked");
    }
}

static const char *compaction(Arena *arena, const char *reference) {
    return spec_of(
        arena, "compact",
        arena_format(
            arena,
            "'shapes': [{'n': 500}], 'grid': ['cdiv(n, B)'], 'reference': %s,"
            "'args': {" FLOATS("x", "'n'") FLOATS("y", "'n'") ZEROS(
                "count", "int32",
                "1") "},"
                     "'space': [{'B': 512, 'MODE': 0}, {'B': 16, 'MODE': 0}, {'B': 16, 'MODE': 1}]",
            reference));
}

ON_EACH_TARGET(compaction_is_right_in_any_order) {
    json_t *run = verdicts_expect(arena, "check", compaction(arena, "{'config': {'B': 512}}"),
                                  target, 1, "ok ok wrong");
    assert_contains(notes_of(arena, run), "'y' depends on the order of atomics");
    verdicts_expect(arena, "check", compaction(arena, "{'c': '@/references.c:compact'}"), target, 1,
                    "ok ok wrong");
}

static const char *dispatching(Arena *arena, int capacity) {
    return spec_of(arena, "dispatch",
                   arena_format(arena,
                                "'shapes': [{'n': 100, 'CAPACITY': %d}], 'grid': ['cdiv(n, B)'], "
                                "'reference': {'config': {}},"
                                "'args': {" FLOATS("x", "'n', 4") FLOATS("rows", "8, 'CAPACITY', 4")
                                    ZEROS("count", "int32", "8") ZEROS(
                                        "places", "int32",
                                        "'n'") "'experts': {'dtype': 'int32', 'shape': ['n'], "
                                               "'fill': {'integers': [0, 8]}}},"
                                               "'space': [{'B': 128, 'MODE': 0}, {'B': 8, 'MODE': "
                                               "0}, {'B': 8, 'MODE': 1}, {'B': 8, 'MODE': 2}]",
                                capacity));
}

ON_EACH_TARGET(slots_may_change_but_not_experts_or_columns) {
    verdicts_expect(arena, "check", dispatching(arena, 32), target, 1, "ok ok wrong wrong");
    json_t *run =
        verdicts_expect(arena, "check", dispatching(arena, 13), target, 1, "ok ok wrong wrong");
    assert_contains(notes_of(arena, run), "written elements are not compared");
}

TEST(a_deadlock_is_found_without_waiting_for_a_deadline) {
    const char *spec =
        spec_of(arena, "missed_flag",
                "'args': {" ZEROS("flags", "int32", "5") FLOATS("y", "4") "}, 'grid': [4]");
    json_t *run = verdicts_expect(arena, "check", spec, "interpreter", 1, "timeout");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "program (3, 0, 0) waits for what");
}

TEST(experts_that_all_drop_tokens_prove_nothing) {
    json_t *run = verdicts_expect(arena, "check", dispatching(arena, 2), "interpreter", 1,
                                  "disputed disputed disputed disputed");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "which values reach rows");
}

TEST(a_slot_left_empty_does_not_stop_the_comparison) {
    const char *spec = spec_of(
        arena, "dispatch",
        "'shapes': [{'n': 100, 'CAPACITY': 32}], 'grid': ['cdiv(n, B)'],"
        "'args': {" FLOATS("x", "'n', 4") ZEROS("rows", "fp32", "8, 'CAPACITY', 4")
            ZEROS("count", "int32", "8")
                ZEROS("places", "int32", "'n'") "'experts': {'dtype': 'int32', 'shape': ['n'], "
                                                "'fill': {'integers': [0, 8]}}},"
                                                "'space': {'MODE': [3, 0], 'B': [8, 128]}, "
                                                "'reference': {'config': {'MODE': 3, 'B': 8}}");
    verdicts_expect(arena, "check", spec, "interpreter", 1, "ok ok wrong wrong");
}

ON_EACH_TARGET(two_outputs_may_be_in_any_order_but_not_in_two) {
    const char *spec =
        spec_of(arena, "select",
                "'shapes': [{'n': 200}], 'grid': ['cdiv(n, B)'], 'reference': {'config': {}},"
                "'args': {" FLOATS("x", "'n'") ZEROS("values", "fp32", "'n'")
                    ZEROS("sources", "int32", "'n'")
                        ZEROS("count", "int32", "1") "},"
                                                     "'space': {'MODE': [0, 1], 'B': [16, 64]}");
    json_t *run = verdicts_expect(arena, "check", spec, target, 1, "ok ok wrong wrong");
    assert_string_equal(verdicts_text(run, "candidates.2.cause"),
                        "outputs are in different orders");
    assert_contains(verdicts_text(run, "candidates.2.reason"), "the fault is in the source");
}

TEST(one_program_does_not_show_which_elements_share_a_slot) {
    const char *spec =
        spec_of(arena, "select_planes",
                "'shapes': [{'n': 200}], 'grid': ['cdiv(n, B)'], 'space': {'B': [256, 16]},"
                "'args': {" FLOATS("x", "'n'") ZEROS("planes", "fp32", "2, 'n'")
                    ZEROS("sources", "int32", "'n'") ZEROS("count", "int32", "1") "}");
    json_t *run = verdicts_expect(arena, "check", spec, "interpreter", 0, "ok ok");
    assert_contains(notes_of(arena, run), "is not checked to be in the order of the other");
}

ON_EACH_TARGET(hash_table_is_right_in_any_order) {
    const char *spec = spec_of(
        arena, "hash_table",
        "'shapes': [{'n': 64}], 'grid': ['n // B'], 'reference': {'config': {}},"
        "'args': {" ZEROS(
            "table", "int32",
            "'n'") "},"
                   "'space': [{'B': 2, 'MODE': 0}, {'B': 1, 'MODE': 0}, {'B': 2, 'MODE': 1}]");
    json_t *run = verdicts_expect(arena, "check", spec, target, 1, "ok ok wrong");
    assert_contains(notes_of(arena, run), "compared in any order");
}

ON_EACH_TARGET(what_a_program_waits_for_is_compared_in_place) {
    const char *spec = spec_of(
        arena, "running_sum",
        "'grid': ['128 // B'], 'reference': {'config': {}},"
        "'args': {'x': {'dtype': 'int32', 'shape': [128]}, " ZEROS(
            "y", "int32",
            "128") "'flags': {'dtype': 'uint64', 'shape': [8], 'fill': 'zeros', 'role': "
                   "'scratch'}},"
                   "'space': [{'B': 16, 'MODE': 0}, {'B': 32, 'MODE': 0}, {'B': 16, 'MODE': 1}]");
    json_t *run = verdicts_expect(arena, "check", spec, target, 1, "ok ok wrong");
    assert_lacks(notes_of(arena, run), "order");
}

ON_EACH_TARGET(work_queue_is_compared_in_place) {
    const char *spec =
        spec_of(arena, "work_queue",
                "'shapes': [{'n': 200}], 'grid': [4], 'reference': {'config': {}},"
                "'args': {" FLOATS("x", "'n'") FLOATS("y", "'n'")
                    ZEROS("count", "int32", "1") "},"
                                                 "'space': {'B': [16], 'MODE': [0, 1]}");
    json_t *run = verdicts_expect(arena, "check", spec, target, 1, "ok wrong");
    assert_lacks(notes_of(arena, run), "any order");
}

static json_t *tune_deterministically(const char *spec, const char *target, const char *budget,
                                      int status) {
    assert_status(STROP("tune", spec, "--target", target, "--deterministic", "--cache", "warm",
                        "--search", "random", "--budget", budget, "--out", "results.json"),
                  status);
    return system_json_at(system_json(test_path("results.json")), "runs.0");
}

static const char *split_sums(Arena *arena, const char *space) {
    return spec_of(arena, "split_sums",
                   arena_format(arena,
                                "'shapes': [{'n': 1024}], 'grid': [16, 'SPLIT'], 'space': %s,"
                                "'args': {" FLOATS("x", "16, 'n'") ZEROS("y", "fp32", "16") "}",
                                space));
}

ON_EACH_TARGET(deterministic_winner_has_the_bits_of_the_first_config_that_repeats) {
    const char *spec = split_sums(arena, "{'SPLIT': [4, 1], 'B': [4, 256]}");
    // The second time, the journal has the bits.
    for (int time = 0; time < 2; time++) {
        json_t *run = tune_deterministically(spec, target, time ? "4" : "1", 0);
        assert_string_equal(json_line(arena, system_json_at(run, "winner.config")),
                            "{\"SPLIT\": 1, \"B\": 4}");
        assert_contains(verdicts_text(run, "candidates.0.varies"), "atomics");
        assert_string_equal(verdicts_text(run, "winner.output_hash"),
                            verdicts_text(run, "candidates.2.output_hash"));
        assert_int_equal(strlen(verdicts_text(run, "candidates.1.output_hash")), 32);
        assert_true(!time || strstr(notes_of(arena, run), "1 config gives other bits"));
    }
    tune_deterministically(split_sums(arena, "{'SPLIT': [4], 'B': [4]}"), target, "1", 1);
}
