// The specs of tests/data/faults, in which some configs are broken.
#include "tests/system/verdicts.h"

#include <stdlib.h>

// `left_out` names a spec to pass over, or is empty.
static void expect_all(Arena *arena, const char *command, const char *target,
                       const char *left_out) {
    char *rest = arena_string(arena, test_read(test_root("tests/data/faults/expected.tsv")));
    strtok_r(rest, "\n", &rest);
    int count = 0;
    for (char *row; (row = strtok_r(rest, "\n", &rest)); count++) {
        const char *name = strtok_r(row, "\t", &row);
        int exit_status = (int)strtol(strtok_r(row, "\t", &row), NULL, 10);
        if (strcmp(command, "check") == 0)
            exit_status = strstr(row, "wrong") || strstr(row, "fault") || exit_status;
        const char *spec = test_root(arena_format(arena, "tests/data/faults/%s.json", name));
        if (strcmp(name, left_out) != 0)
            verdicts_expect(arena, command, spec, target, exit_status, row);
    }
    assert_int_equal(count, 8);
}

TEST(faults_get_their_verdicts) {
    expect_all(arena, "tune", "cpu", "");
}

TEST(faults_get_their_verdicts_in_the_interpreter) {
    expect_all(arena, "check", "interpreter", "hang");
}

TEST(faults_get_their_verdicts_from_plain_builds) {
    test_set_environment("STROP_INTERPRET_SECONDS", "0");
    expect_all(arena, "check", "cpu", "hang");
}

TEST(gpu_faults_get_their_verdicts) {
    system_require_gpu();
    expect_all(arena, "tune", "cuda", "");
}

TEST(gpu_faults_get_their_verdicts_from_plain_builds) {
    system_require_gpu();
    test_set_environment("STROP_INTERPRET_SECONDS", "0");
    expect_all(arena, "check", "cuda", "hang");
}

TEST(mismatch_names_count_index_values_bound_and_cause) {
    json_t *run = verdicts_expect(arena, "check", test_root("tests/data/faults/rounding.json"),
                                  "cpu", 1, "wrong wrong ok ok");
    const char *reason = verdicts_text(run, "candidates.0.reason");
    assert_contains(reason, " of 1024 elements; the worst: c[");
    assert_contains(reason, ", expected ");
    assert_contains(reason, " within ");
    assert_contains(reason, "the fault is in the source");
    assert_contains(verdicts_text(run, "candidates.1.reason"), "less precise");
}

TEST(strays_are_told_apart) {
    json_t *run = verdicts_expect(arena, "check", test_root("tests/data/faults/stray.json"), "cpu",
                                  1, "fault wrong fault fault wrong pruned ok");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "element 1001 of y");
    assert_contains(verdicts_text(run, "candidates.1.reason"), "gives NaN in 1 of 1001");
    assert_contains(verdicts_text(run, "candidates.1.reason"), "y[999]");
    assert_contains(verdicts_text(run, "candidates.2.reason"), "element -1 of y");
    assert_contains(verdicts_text(run, "candidates.4.reason"), "changes an input");
    assert_contains(verdicts_text(run, "candidates.4.reason"), "x[5]");
}
