#include "base/text.h"
#include "checker/order/repeats.h"
#include "checker/races/races.h"
#include "checker/vary/overflow.h"
#include "tests/unit/interpreter/fixture.h"

#define TENSOR(name, dtype, shape, fill) \
    "'" name "': {'dtype': '" dtype "', 'shape': [" shape "], 'fill': " fill "}, "
#define SHARED                                                                                 \
    "'args': {" TENSOR("x", "fp32", "128", "'normal'") TENSOR("parts", "fp32", "8", "'zeros'") \
        TENSOR("count", "int32", "8", "'zeros'") TENSOR("y", "fp32", "8", "'zeros'") "}"

static const Target CPU = {.kind = TARGET_CPU};

static void destroy_spec(void *spec) {
    spec_destroy(spec);
}

static void destroy_case(void *tuned) {
    case_destroy(tuned);
}

static const Case *case_of(const char *kernel, const char *body) {
    Error *error = ARENA_NEW(test_arena(), Error);
    char *text = kernel ? arena_format(test_arena(), "{'kernel': '%s:%s', %s}",
                                       test_root("tests/data/races/kernels.py"), kernel, body)
                        : arena_format(test_arena(), "{%s}", body);
    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    Spec *spec = spec_load(test_write("spec.json", text), (SpecOverrides){0}, error);
    assert_ok(spec);
    test_defer(destroy_spec, spec);
    Case *tuned = case_create(spec, 0, error);
    assert_ok(tuned);
    test_defer(destroy_case, tuned);
    return tuned;
}

static const Case *case_in_mode(const char *kernel, int mode) {
    return case_of(
        kernel, arena_format(test_arena(), SHARED ", 'grid': [8], 'space': {'MODE': [%d]}", mode));
}

// The reason, or else the notes.
static const char *find_races(const Case *tuned, Status expected) {
    Arena *arena = test_arena();
    Error *error = ARENA_NEW(arena, Error);
    SourceCheck check = {.arena = arena,
                         .tuned = tuned,
                         .task = &(Task){.target = CPU},
                         .compiler = fixture_compiler(),
                         .config = case_first(tuned, arena),
                         .notes.arena = arena};
    assert_ok(races_check(&check, error));
    const char *text = check.verdict.reason ? check.verdict.reason : text_string(&check.notes);
    if (check.verdict.status != expected)
        fail_msg("%s %s is %s: %s", tuned->spec->kernel_function,
                 literals_format(arena, check.config), status_name(check.verdict.status), text);
    return text;
}

TEST(races_are_not_found_in_sound_synchronisation) {
    static const struct {
        const char *kernel;
        int mode;
    } sound[] = {{"two_phases", 0},  {"locked_sum", 0},  {"locked_sum", 3},
                 {"chained_sum", 0}, {"chained_sum", 3}, {"grid_barrier", 0},
                 {"split_sum", 0},   {"split_sum", 3},   {"in_place", 0}};
    for (int i = 0; i < COUNT_OF(sound); i++)
        assert_string_equal(find_races(case_in_mode(sound[i].kernel, sound[i].mode), STATUS_OK),
                            "");
}

TEST(races_are_found_with_their_element) {
    static const struct {
        const char *kernel;
        int mode;
        const char *words;
    } racy[] = {{"two_phases", 1, "on parts["},   {"two_phases", 2, "on parts["},
                {"two_phases", 3, "relaxed"},     {"two_phases", 4, "on parts["},
                {"locked_sum", 1, "on y[0]"},     {"locked_sum", 2, "on y[0]"},
                {"chained_sum", 1, "on parts["},  {"chained_sum", 2, "race on"},
                {"grid_barrier", 1, "on parts["}, {"split_sum", 1, "atomically updates"},
                {"split_sum", 2, "on y[0]"},      {"in_place", 1, "on x[16]"}};
    for (int i = 0; i < COUNT_OF(racy); i++)
        assert_contains(find_races(case_in_mode(racy[i].kernel, racy[i].mode), STATUS_WRONG),
                        racy[i].words);
}

TEST(races_name_both_lines) {
    const char *reason = find_races(case_in_mode("two_phases", 1), STATUS_WRONG);
    assert_contains(reason, "kernels.py:10: program (0, 0, 0) writes it\n    tl.store(parts + p,");
    assert_contains(reason, "kernels.py:21: program (7, 0, 0) reads it\n    tl.store(y, tl.sum(");
}

TEST(races_whose_load_is_unused_are_a_note) {
    assert_contains(find_races(case_in_mode("in_place", 2), STATUS_OK), "never used");
}

TEST(races_are_found_in_a_later_step) {
    const char *file = test_root("tests/data/races/kernels.py");
    for (int mode = 0; mode <= 2; mode += 2) {
        const char *body =
            arena_format(arena,
                         SHARED ", 'steps': ["
                                "{'kernel': '%s:in_place', 'grid': [8], 'args': {'MODE': 0}},"
                                "{'kernel': '%s:split_sum', 'grid': [8], 'args': {'MODE': %d}}]",
                         file, file, mode);
        find_races(case_of(NULL, body), mode ? STATUS_WRONG : STATUS_OK);
    }
}

TEST(races_are_sought_in_part_of_a_large_grid_and_say_so) {
    const Case *tuned =
        case_of("look_up",
                "'args': {" TENSOR("table", "int8", "8, 4096", "'ones'") TENSOR("indices", "int32",
                                                                                "100000", "'zeros'")
                    TENSOR("y", "int8", "100000, 4096", "'zeros'") "'C': 4096}, 'grid': [100000]");
    assert_contains(find_races(tuned, STATUS_OK), " of 100000 programs");
}

static const char *why_varies(const char *kernel, int mode) {
    const Case *tuned = case_in_mode(kernel, mode);
    return order_why_varies(tuned, fixture_compiler(), &CPU, case_first(tuned, test_arena()));
}

TEST(order_of_programs_changes_only_some_sums) {
    assert_null(why_varies("two_phases", 0));
    assert_null(why_varies("chained_sum", 0));
    assert_contains(why_varies("split_sum", 0), "atomics meet");
    assert_contains(why_varies("locked_sum", 0), "order of its atomics");
}

static OverflowLimit limit_of(const Case *tuned) {
    Error *error = ARENA_NEW(test_arena(), Error);
    Sizes sizes = {
        .arena = test_arena(), .tuned = tuned, .compiler = fixture_compiler(), .target = &CPU};
    assert_ok(sizes_find(&sizes, error));
    OverflowSearch search = overflow_search_begin(&sizes);
    return overflow_limit(&search, 0);
}

static OverflowLimit limit_of_rows(const char *mode, const char *grid) {
    return limit_of(
        case_of("copy_rows",
                arena_format(test_arena(),
                             "'shapes': [{'R': 8, 'C': 1000}], 'grid': [%s], 'space': {'MODE': "
                             "['%s']}, 'args': {" TENSOR("x", "int8", "'R', 'C'", "'ones'")
                                 TENSOR("y", "int8", "'R', 'C'", "'ones'") "}",
                             grid, mode)));
}

// Row 2,147,484 is the first to start past 2^31.
TEST(overflow_starts_at_the_same_size_however_rows_are_reached) {
    const char *const modes[][2] = {{"rows", "'R'"},
                                    {"grouped", "'cdiv(R, 8) * 8'"},
                                    {"strided", "132"},
                                    {"carried", "1"},
                                    {"while", "1"}};
    for (int i = 0; i < COUNT_OF(modes); i++) {
        OverflowLimit limit = limit_of_rows(modes[i][0], modes[i][1]);
        assert_contains(limit.where, "an offset into 'x'");
        assert_int_equal(limit.value, 2147485);
    }
}

TEST(overflow_is_not_found_in_wide_offsets_or_hashes) {
    OverflowLimit limit = limit_of_rows("wide", "'R'");
    assert_null(limit.where);
    assert_true(limit.value > 100 * 2147485);
    assert_null(limit_of_rows("hashed", "'R'").where);
}

TEST(overflow_takes_indices_at_their_largest) {
    OverflowLimit limit =
        limit_of(case_of("look_up", "'shapes': [{'V': 10, 'C': 64}], 'grid': [4], 'args': {" TENSOR(
                                        "table", "fp32", "'V', 'C'", "'ones'")
                                        TENSOR("indices", "int32", "4", "{'integers': [0, 'V']}")
                                            TENSOR("y", "fp32", "4, 'C'", "'ones'") "}"));
    assert_contains(limit.where, "'table'");
    assert_int_equal(limit.value, (1 << 25) + 1);
}
