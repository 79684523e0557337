#include "base/hash.h"
#include "launcher/bundle.h"
#include "launcher/choice.h"
#include "tests/unit/unit.h"

TEST(formulas_compute_as_python_does_or_refuse) {
    static const struct {
        TermKind kind;
        bool sound;
        int64_t a, b, result;
    } cases[] = {
        {TERM_DIVIDE, true, -7, 2, -4},
        {TERM_MODULO, true, -7, 4, 1},
        {TERM_DIVIDE, false, 1, 0, 0},
        {TERM_MODULO, false, INT64_MIN, -1, 0},
        {TERM_ADD, false, INT64_MAX, 1, 0},
        {TERM_SUBTRACT, true, 3, 5, -2},
        {TERM_MULTIPLY, false, 1LL << 32, 1LL << 31, 0},
        {TERM_NEXT_POWER_OF_2, true, 1, 0, 1},
        {TERM_NEXT_POWER_OF_2, true, 64, 0, 64},
        {TERM_NEXT_POWER_OF_2, true, 65, 0, 128},
        {TERM_NEXT_POWER_OF_2, false, INT64_MAX, 0, 0},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Formula formula = {0};
        int a = formula_variable(arena, &formula, 0),
            b = formula_constant(arena, &formula, cases[i].b);
        int term = formula_apply(arena, &formula, cases[i].kind, a, b, 0);
        int64_t values[4];
        assert_int_equal(formula_apply(arena, &formula, cases[i].kind, a, b, 0), term);
        assert_int_equal(formula_evaluate(&formula, &cases[i].a, values), cases[i].sound);
        assert_true(!cases[i].sound || values[term] == cases[i].result);
    }
}

static Text encoded_sample(Arena *arena) {
    Parameter parameters[] = {{.name = "x", .pointer = true}, {.name = "n"}};
    Winner winner = {.config = "B=4",
                     .device = "GPU",
                     .shape = (int64_t[]){10},
                     .variable_count = 1,
                     .image = {.parameters = parameters, .parameter_count = 2},
                     .source_count = 2};
    int n = formula_variable(arena, &winner.formula, 0),
        four = formula_constant(arena, &winner.formula, 4);
    winner.holds = formula_apply(arena, &winner.formula, TERM_LESS, four, n, 0);
    winner.grid[0] = formula_apply(arena, &winner.formula, TERM_DIVIDE, n, four, 0);
    winner.sources = (Source[]){{0, 0}, {-1, n}};
    BundleKernel kernel = {
        "k", {(const char *[]){"n"}, 1, 1}, {&(BundleTensor){.name = "x"}, 1, 1}, {&winner, 1, 1}};
    Text text = {.arena = arena};
    bundle_encode(&(Bundle){&kernel, 1, 1}, &text);
    return text;
}

TEST(bundle_survives_storage) {
    Text text = encoded_sample(arena);
    Bundle bundle;
    assert_ok(bundle_decode(arena, text.data, text.length, &bundle, error));
    const Winner *winner = bundle.items[0].winners.items;
    uint64_t values[2];
    int64_t grid[3];
    assert_false(winner_prepare(winner, (int64_t[]){4}, values, grid));
    assert_true(winner_prepare(winner, (int64_t[]){21}, values, grid));
    assert_true(values[1] == 21 && grid[0] == 5);
    assert_true(distance_between(winner->shape, (int64_t[]){21}, 1) == 2);
}

// The checksum is made right again, so that only the checks of the fields stand in the way.
TEST(bundle_that_decodes_is_safe_to_use) {
    Text text = encoded_sample(arena);
    size_t body = text.length - sizeof(Hash);
    int refused = 0;
    for (size_t i = 0; i < 2 * body; i++) {
        char *data = arena_copy(arena, text.data, text.length);
        data[i / 2] ^= i % 2 ? 0x02 : 0x80;
        Hash checksum = hash_bytes((Hash){0}, data, body);
        memcpy(data + body, &checksum, sizeof checksum);
        Bundle bundle;
        if (!bundle_decode(arena, data, text.length, &bundle, error)) {
            refused++;
            continue;
        }
        uint64_t values[2];
        for (int k = 0; bundle.count && k < bundle.items[0].winners.count; k++) {
            const Winner *winner = &bundle.items[0].winners.items[k];
            winner_prepare(winner, winner->shape, values, (int64_t[3]){0});
        }
    }
    assert_true(refused > (int)body);
}
