#include "base/error.h"
#include "tests/unit/unit.h"

TEST(error_keeps_its_cause_and_first_location_under_context) {
    fail_because(error, ERROR_PRUNED, "too many threads", "needs %d threads", 2048);
    fail_at(error, "helper.py", 3, 7);
    fail_at(error, "kernel.py", 9, 0);
    fail_within(error, "step %d", 1);
    assert_string_equal(error->message, "step 1: kernel.py:9: helper.py:3:7: needs 2048 threads");
    assert_string_equal(error->cause, "too many threads");
    assert_string_equal(error->location.file, "helper.py");
    assert_int_equal(error->location.line, 3);
    assert_int_equal(error->location.column, 7);

    fail(error, ERROR_INPUT, "first line\nsecond");
    assert_string_equal(error->cause, "first line");
    assert_string_equal(error->location.file, "");
}

TEST(error_cuts_a_long_cause_between_words_or_characters) {
    fail(error, ERROR_INPUT, "a word %0200d", 0);
    assert_string_equal(error->cause, "a word...");
    fail(error, ERROR_INPUT, "%0118dééééé", 0);
    assert_string_equal(error->cause, arena_format(arena, "%0118d...", 0));
}
