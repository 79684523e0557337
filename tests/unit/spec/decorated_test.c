#include "spec/case.h"
#include "tests/unit/unit.h"

#define VECTOR "{\"dtype\": \"fp32\", \"shape\": [\"n\"]}"

static void release_spec(void *spec) {
    spec_destroy(spec);
}

static void release_case(void *tuned) {
    case_destroy(tuned);
}

static Case *open_decorated(const char *kernel, const char *keys, const char *pins, Error *error) {
    const char *text = arena_format(
        test_arena(), "{\"kernel\": \"%s:%s\", \"shapes\": [{\"n\": 32}], \"grid\": [1], %s}",
        test_root("tests/data/host/decorated.py"), kernel,
        keys ? keys : "\"args\": {\"x\": " VECTOR "}");
    Spec *spec = spec_load(test_write("spec.json", text), (SpecOverrides){.config = pins}, error);
    test_defer(release_spec, spec);
    Case *tuned = spec ? case_create(spec, 0, error) : NULL;
    test_defer(release_case, tuned);
    return tuned;
}

// Each config's value of one name, or "pruned"; then the notes.
static const char *values_of(const Case *tuned, const char *name, Error *error) {
    Arena *arena = test_arena();
    Points points;
    assert_ok(tuned && case_enumerate(tuned, arena, &points, error));
    Text text = {.arena = arena};
    for (int i = 0; i < points.count; i++) {
        Binding binding;
        bool bound = case_bind(tuned, arena, points_config(&points, i, arena), &binding, error);
        assert_ok(bound || error->kind == ERROR_PRUNED);
        text_format(&text, "%s ",
                    bound ? literal_format(arena, arguments_find(binding.call.arguments, name))
                          : "pruned");
    }
    return text_string(&text);
}

static const char *notes_of(const Case *tuned) {
    Text text = {.arena = test_arena()};
    for (int i = 0; i < tuned->notes.count; i++)
        text_format(&text, "%s\n", tuned->notes.items[i]);
    return text_string(&text);
}

TEST(decorators_give_a_pruned_space_and_heuristics) {
    const Case *tuned = open_decorated("pruned", NULL, NULL, error);
    assert_string_equal(values_of(tuned, "BLOCK", error), "pruned 32 64 ");
    assert_string_equal(values_of(tuned, "maxnreg", error), "pruned 64 null ");
    assert_string_equal(values_of(tuned, "EVEN", error), "pruned true false ");
    assert_string_equal(values_of(tuned, "HAS_Y", error), "pruned false false ");
    assert_int_equal(arguments_find(case_first(tuned, arena), "BLOCK")->integer, 32);
    assert_int_equal(tuned->storages[0].fill.kind, FILL_CONSTANT);
    assert_contains(notes_of(tuned), "waves_per_eu");
}

TEST(decorators_yield_to_the_spec_and_to_pins) {
    const Case *tuned =
        open_decorated("pruned",
                       "\"space\": {\"BLOCK\": [8, 64]}, \"args\": {\"HAS_Y\": true, "
                       "\"x\": {\"dtype\": \"fp32\", \"shape\": [\"n\"], \"fill\": \"normal\"}}",
                       NULL, error);
    assert_string_equal(values_of(tuned, "EVEN", error), "true false ");
    assert_string_equal(values_of(tuned, "HAS_Y", error), "true true ");
    assert_int_equal(tuned->storages[0].fill.kind, FILL_NORMAL);
    assert_string_equal(values_of(open_decorated("pruned", NULL, "BLOCK=4", error), "BLOCK", error),
                        "4 4 ");
}

TEST(decorators_may_make_new_configs_with_hooks) {
    const Case *tuned = open_decorated("rewritten", NULL, NULL, error);
    assert_string_equal(values_of(tuned, "BLOCK", error), "16 32 ");
    assert_string_equal(values_of(tuned, "STEP", error), "2 2 ");
    assert_int_equal(tuned->storages[0].fill.bits, dtype_from_double(DTYPE_FP32, 1));
}

TEST(decorators_of_a_library_are_read_as_autotune) {
    assert_string_equal(values_of(open_decorated("modelled", NULL, NULL, error), "BLOCK", error),
                        "pruned 32 pruned ");
}

TEST(decorators_applied_by_hand_set_block_shapes) {
    const Case *tuned = open_decorated(
        "by_hand", "\"args\": {\"x\": {\"descriptor_of\": " VECTOR ", \"block\": [\"BLOCK\"]}}",
        NULL, error);
    Binding binding;
    assert_ok(tuned && case_bind(tuned, arena, case_first(tuned, arena), &binding, error));
    assert_int_equal(arguments_find(binding.call.arguments, "x")->items[0].integer, 4);
}

TEST(decorators_name_what_is_not_honoured) {
    const Case *tuned = open_decorated("on_the_host", NULL, NULL, error);
    assert_string_equal(values_of(tuned, "BLOCK", error), "16 32 ");
    const char *parts[] = {"@disable is not applied", "post_hook is not run",
                           "early_config_prune is not applied", "torch.rand", "normal_"};
    for (int i = 0; i < COUNT_OF(parts); i++)
        assert_contains(notes_of(tuned), parts[i]);
    assert_fails(open_decorated("unreadable", NULL, NULL, error), ERROR_INPUT, "torch.load");
    assert_ok(open_decorated("unreadable", "\"args\": {\"x\": 0, \"BLOCK\": 1}, \"space\": {}",
                             NULL, error));
}

TEST(decorators_note_a_global_that_no_file_has) {
    const Case *tuned = open_decorated(
        "pruned", "\"args\": {\"x\": " VECTOR "}, \"globals\": {\"CONFIG\": 1, \"set_block\": 1}",
        NULL, error);
    assert_ok(tuned);
    assert_contains(notes_of(tuned), "globals.CONFIG is in no file");
    assert_lacks(notes_of(tuned), "set_block");
}
