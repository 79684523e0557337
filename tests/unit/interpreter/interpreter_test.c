#include "tests/unit/interpreter/fixture.h"

#define FLOATS(name, count) "'" name "': {'dtype': 'fp32', 'shape': [" #count "]}"
#define X_AND_Y(count) FLOATS("x", count) ", " FLOATS("y", count)

static InterpreterLaunch launch_of(const char *kernel, const char *arguments, const char *grid) {
    return fixture_launch(fixture_differential(kernel, arguments, grid));
}

static int count_flagged(const InterpreterStorage *storage, uint8_t flags) {
    int count = 0;
    for (size_t i = 0; i < storage->bytes; i++)
        count += storage->written[i] == flags;
    return count;
}

TEST(interpreter_runs_the_grid_and_flags_what_it_writes) {
    InterpreterLaunch launch = launch_of("shifted_copy", X_AND_Y(40) ", 'n': 37", "3");
    assert_ok(interpreter_run(&launch, error));
    assert_memory_equal(launch.storages[0].data, launch.storages[1].data, 37 * sizeof(float));
    assert_memory_not_equal(launch.storages[0].data, launch.storages[1].data, 38 * sizeof(float));
    assert_int_equal(count_flagged(&launch.storages[1], WRITTEN_BY_STORE), 37 * 4);
    assert_int_equal(count_flagged(&launch.storages[0], 0), 40 * 4);
}

TEST(interpreter_names_the_line_tensor_and_element_of_a_fault) {
    InterpreterLaunch launch = launch_of("shifted_copy", X_AND_Y(37) ", 'n': 37, 'READ': 1", "3");
    assert_fails(interpreter_run(&launch, error), ERROR_FAULT,
                 "program (2, 0, 0) reads element 37 of 'x', which spans 37 elements");
    assert_contains(error->message, "kernels.py:11");
    launch = launch_of("shifted_copy", X_AND_Y(37) ", 'n': 37, 'WRITE': -1", "3");
    assert_fails(interpreter_run(&launch, error), ERROR_FAULT, "writes element -1 of 'y'");
}

TEST(interpreter_keeps_a_view_within_its_own_extent) {
    InterpreterLaunch launch = launch_of(
        "shifted_copy",
        FLOATS(
            "x",
            64) ", 'y': {'dtype': 'fp32', 'shape': [8], 'view': {'of': 'x', 'offset': 32}}, 'n': 9",
        "1");
    assert_fails(interpreter_run(&launch, error), ERROR_FAULT, "writes element 8 of 'y'");
}

TEST(interpreter_follows_pointers_through_integers_and_choices) {
    InterpreterLaunch launch = launch_of("pointers", X_AND_Y(32) ", 'WAY': '\\'integer\\''", "1");
    assert_ok(interpreter_run(&launch, error));
    assert_memory_equal((float *)launch.storages[0].data + 16, launch.storages[1].data, 64);

    launch = launch_of("pointers", X_AND_Y(32) ", 'WAY': '\\'chosen\\''", "1");
    assert_ok(interpreter_run(&launch, error));
    const float *x = launch.storages[0].data;
    const float *y = launch.storages[1].data;
    assert_true(y[2] == x[2] && y[3] == y[19]);

    launch = launch_of("pointers", X_AND_Y(32) ", 'WAY': '\\'integer_past_end\\''", "1");
    assert_fails(interpreter_run(&launch, error), ERROR_FAULT, "element 32 of 'y'");
    launch = launch_of("pointers", X_AND_Y(32) ", 'WAY': '\\'invented\\''", "1");
    assert_fails(interpreter_run(&launch, error), ERROR_FAULT, "comes from no tensor");
    launch = launch_of("pointers", X_AND_Y(32) ", 'WAY': '\\'misaligned\\''", "1");
    assert_fails(interpreter_run(&launch, error), ERROR_FAULT, "misaligned");
}

TEST(interpreter_stops_an_endless_loop_at_the_deadline) {
    InterpreterLaunch launch = launch_of("endless", X_AND_Y(1), "5");
    launch.timeout = 0.05;
    assert_fails(interpreter_run(&launch, error), ERROR_TIMEOUT, "0.05 s");
}

TEST(interpreter_refuses_inline_ptx_and_names_other_references) {
    InterpreterLaunch launch = launch_of("assembly", X_AND_Y(16), "1");
    assert_fails(interpreter_run(&launch, error), ERROR_INPUT, "inline PTX");
    assert_contains(error->message, "\"python\"");
}

TEST(interpreter_carries_values_that_change_places) {
    InterpreterLaunch launch =
        launch_of("fibonacci", "'y': {'dtype': 'int32', 'shape': [2]}, 'n': 11", "1");
    assert_ok(interpreter_run(&launch, error));
    assert_memory_equal(launch.storages[0].data, ((int32_t[]){89, 9}), 8);
}

TEST(interpreter_scans_with_a_combiner_that_loops) {
    InterpreterLaunch launch = launch_of(
        "common_divisors",
        "'x': {'dtype': 'int32', 'shape': [8]}, 'y': {'dtype': 'int32', 'shape': [8]}", "1");
    memcpy(launch.storages[0].data, (int32_t[]){7, 10, 8, 12, 60, 36, 48, 96}, 32);
    assert_ok(interpreter_run(&launch, error));
    assert_memory_equal(launch.storages[1].data, ((int32_t[]){1, 2, 4, 12, 12, 12, 48, 96}), 32);
}

TEST(interpreter_finds_every_program_that_writes_a_sample) {
    InterpreterLaunch launch = launch_of("split_sum", FLOATS("x", 32) ", " FLOATS("y", 20), "5, 3");
    const InterpreterStorage *y = &launch.storages[1];
    const void *before = arena_copy(arena, y->data, y->bytes);
    launch.programs = &(ProgramList){(int64_t[]){8}, 1};
    assert_ok(interpreter_mark_writes(&launch, error));
    assert_int_equal(count_flagged(y, WRITTEN_BY_ATOMIC), 16);

    ProgramList writers;
    launch.programs = NULL;
    assert_ok(interpreter_find_writers(arena, &launch, &writers, error));
    assert_int_equal(writers.count, 3);
    assert_memory_equal(writers.items, ((int64_t[]){3, 8, 13}), 24);
    assert_memory_equal(y->data, before, y->bytes);
}

TEST(interpreter_samples_nothing_when_addresses_come_from_atomics) {
    InterpreterLaunch launch = launch_of(
        "tickets", "'counter': {'dtype': 'int32', 'shape': [1], 'fill': 'zeros'}, " FLOATS("y", 9),
        "6");
    assert_ok(interpreter_mark_writes(&launch, error));
    assert_int_equal(count_flagged(&launch.storages[1], WRITTEN_BY_STORE), 6 * 4);
    assert_int_equal(*(int32_t *)launch.storages[0].data, 0);
    ProgramList writers;
    assert_ok(interpreter_find_writers(arena, &launch, &writers, error));
    assert_int_equal(writers.count, 6);
}

static void remember_range(void *context, const ByteRange *ranges, int count) {
    *(ByteRange *)context = (ByteRange){ranges[0].begin, ranges[count - 1].end};
}

TEST(interpreter_announces_only_the_bytes_that_it_touches) {
    InterpreterLaunch launch = launch_of("shifted_copy", X_AND_Y(64) ", 'n': 37, 'READ': 2", "3");
    ByteRange range = {0};
    InterpreterStorage storages[] = {launch.storages[0], launch.storages[1]};
    storages[0].touch = remember_range;
    storages[0].context = &range;
    launch.storages = storages;
    launch.programs = &(ProgramList){(int64_t[]){2}, 1};
    assert_ok(interpreter_run(&launch, error));
    assert_int_equal(range.begin, 34 * 4);
    assert_int_equal(range.end, 39 * 4);
}
