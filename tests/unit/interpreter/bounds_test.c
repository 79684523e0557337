// The bounds must pass what sound hardware and other configs give, and fail real mistakes.
#include "tests/unit/interpreter/fixture.h"

#include <math.h>

#define NORMAL "'normal'"
#define POSITIVE "{'uniform': [0, 1]}"
#define EQUAL "{'uniform': [0.7001, 0.7002]}"

// How a result lies against the reference: its distance over the bound, per element.
typedef struct {
    double worst;
    double failing; // the share above 1
} Verdict;

static Differential *bounded(Differential *differential) {
    Error *error = ARENA_NEW(test_arena(), Error);
    assert_ok(differential_interpret(differential, fixture_compiler(), error));
    return differential;
}

static const float *bounds_of(const Differential *differential, const char *tensor) {
    return differential
        ->expected[differential->tuned->storage_count + fixture_storage(differential, tensor)]
        .data;
}

static Verdict judge(const Differential *reference, const char *tensor,
                     const InterpreterStorage *actual) {
    int storage = fixture_storage(reference, tensor);
    size_t count = fixture_count(reference, storage);
    const float *bounds = bounds_of(reference, tensor);
    Verdict verdict = {0};
    for (size_t i = 0; i < count; i++) {
        double distance = fabs(fixture_get(reference, actual, storage, i) -
                               fixture_get(reference, reference->expected, storage, i));
        verdict.worst = fmax(verdict.worst, distance / bounds[i]);
        verdict.failing += (distance > bounds[i]) / (double)count;
    }
    return verdict;
}

static Verdict judge_config(const Differential *reference, const char *tensor,
                            Differential *other) {
    Error *error = ARENA_NEW(test_arena(), Error);
    InterpreterLaunch launch = fixture_launch(other);
    assert_ok(interpreter_run(&launch, error));
    return judge(reference, tensor, launch.storages);
}

// The mean bound over the mean magnitude.
static double relative_bound(const Differential *differential, const char *tensor) {
    int storage = fixture_storage(differential, tensor);
    double bounds = 0;
    double values = 0;
    for (size_t i = 0; i < fixture_count(differential, storage); i++) {
        bounds += bounds_of(differential, tensor)[i];
        values += fabs(fixture_get(differential, differential->expected, storage, i));
    }
    return bounds / values;
}

static Differential *product(const char *dtype, const char *fill, int depth, const char *more) {
    return fixture_differential("product",
                                arena_format(test_arena(),
                                             "'a': {'dtype': '%s', 'shape': [32, %d], 'fill': %s},"
                                             "'b': {'dtype': '%s', 'shape': [%d, 32], 'fill': %s},"
                                             "'c': {'dtype': 'fp32', 'shape': [32, 32]}, 'K': %d%s",
                                             dtype, depth, fill, dtype, depth, fill, depth, more),
                                "1");
}

// A tensor core aligns a group of products and the accumulator to the largest of them, cuts each
// off, adds them, and cuts the sum off.
typedef struct {
    const char *dtype;
    int group, aligned_bits, sum_bits, operand_bits;
} TensorCore;

static double cut(double value, int exponent, int bits) {
    return ldexp(trunc(ldexp(value, bits - exponent)), exponent - bits);
}

static double keep_bits(double value, int bits) {
    return value == 0 ? 0 : cut(value, ilogb(value), bits);
}

static double add_group(const TensorCore *core, double sum, const double *a, const double *b) {
    double largest = fmax(fabs(sum), 0x1p-100);
    for (int k = 0; k < core->group; k++)
        largest = fmax(largest, fabs(a[k] * b[k]));
    double step = ldexp(1, ilogb(largest) - core->aligned_bits);
    double steps = trunc(sum / step);
    for (int k = 0; k < core->group; k++)
        steps += trunc(a[k] * b[k] / step);
    return keep_bits(steps * step, core->sum_bits);
}

static const InterpreterStorage *simulate(Differential *differential, const TensorCore *core,
                                          size_t depth) {
    InterpreterStorage *storages = differential_inputs(differential);
    double *a = ARENA_ARRAY(test_arena(), double, 32 * depth);
    double *b = ARENA_ARRAY(test_arena(), double, 32 * depth);
    for (size_t i = 0; i < 32 * depth; i++) {
        a[i] = keep_bits(fixture_get(differential, storages, 0, i), core->operand_bits);
        b[i % 32 * depth + i / 32] =
            keep_bits(fixture_get(differential, storages, 1, i), core->operand_bits);
    }
    for (size_t at = 0; at < (size_t)32 * 32; at++) {
        double sum = 0;
        for (size_t k = 0; k < depth; k += (size_t)core->group)
            sum = add_group(core, sum, a + at / 32 * depth + k, b + at % 32 * depth + k);
        ((float *)storages[2].data)[at] = (float)sum;
    }
    return storages;
}

TEST(bounds_pass_tensor_cores_that_truncate) {
    static const TensorCore CORES[] = {
        {"fp16", 16, 25, 23, 10},   // Hopper
        {"bf16", 8, 24, 23, 7},     // Ampere
        {"fp32", 4, 24, 23, 10},    // Ampere, tf32
        {"fp8e4m3", 32, 13, 13, 3}, // Hopper
    };
    static const char *const FILLS[] = {NORMAL, POSITIVE, EQUAL};
    for (int core = 0; core < COUNT_OF(CORES); core++) {
        for (int fill = 0; fill < COUNT_OF(FILLS); fill++) {
            for (int depth = 64; depth <= 4096; depth *= 64) {
                Differential *differential =
                    bounded(product(CORES[core].dtype, FILLS[fill], depth, ""));
                double worst =
                    judge(differential, "c", simulate(differential, &CORES[core], (size_t)depth))
                        .worst;
                if (worst > 0.8)
                    fail_msg("%s, %s, K = %d: %g of the bound", CORES[core].dtype, FILLS[fill],
                             depth, worst);
            }
        }
    }
}

TEST(bounds_fail_one_dropped_term_in_4096_and_sums_in_bf16) {
    static const char *const FILLS[] = {NORMAL, POSITIVE};
    for (int i = 0; i < COUNT_OF(FILLS); i++) {
        Differential *reference = bounded(product("fp16", FILLS[i], 4096, ""));
        Differential *dropping = product("fp16", FILLS[i], 4096, ", 'WAY': '\\'drops_one_term\\''");
        Differential *sloppy = product("fp16", FILLS[i], 4096, ", 'WAY': '\\'sums_in_bf16\\''");
        assert_true(judge_config(reference, "c", dropping).failing > 0.4);
        assert_true(judge_config(reference, "c", sloppy).failing > 0.4);
        assert_true(relative_bound(bounded(sloppy), "c") > 10 * relative_bound(reference, "c"));
    }
}

TEST(bounds_do_not_depend_on_the_block_size) {
    double small = relative_bound(bounded(product("fp16", NORMAL, 1024, ", 'BK': 16")), "c");
    double large = relative_bound(bounded(product("fp16", NORMAL, 1024, ", 'BK': 512")), "c");
    assert_true(fabs(small / large - 1) < 0.01);
}

static Differential *row_sums(const char *dtype, const char *fill, int block, int skip) {
    return fixture_differential(
        "row_sums",
        arena_format(test_arena(),
                     "'x': {'dtype': '%s', 'shape': [32, 4096], 'fill': %s},"
                     "'y': {'dtype': '%s', 'shape': [32]}, 'C': 4096, 'BLOCK': %d, 'SKIP': %d",
                     dtype, fill, dtype, block, skip),
        "32");
}

TEST(bounds_of_a_tree_pass_a_sum_in_sequence_and_fail_a_dropped_term) {
    static const char *const FILLS[] = {NORMAL, POSITIVE, EQUAL};
    for (int i = 0; i < COUNT_OF(FILLS); i++) {
        Differential *tree = bounded(row_sums("fp32", FILLS[i], 4096, -1));
        assert_true(judge_config(tree, "y", row_sums("fp32", FILLS[i], 1, -1)).worst < 0.8);
        assert_true(judge_config(tree, "y", row_sums("fp32", FILLS[i], 64, 77)).failing > 0.7);
        Differential *narrow = bounded(row_sums("fp16", FILLS[i], 4096, -1));
        assert_true(judge_config(narrow, "y", row_sums("fp16", FILLS[i], 16, -1)).worst < 0.8);
    }
}

static Differential *suite_case(const char *name, const char *shape, const char *config) {
    return fixture_of_spec(test_root(arena_format(test_arena(), "configs/%s.json", name)),
                           (SpecOverrides){.shape = shape, .config = config});
}

TEST(bounds_pass_attention_under_another_running_maximum) {
    const char *shape = "H=1,L=1024,D=64";
    Differential *reference = bounded(suite_case("attention", shape, "BM=128,BN=128"));
    Differential *other = suite_case("attention", shape, "BM=64,BN=32");
    Verdict verdict = judge_config(reference, "o", other);
    assert_true(verdict.worst > 0.1 && verdict.worst < 0.9);
    assert_true(relative_bound(reference, "o") < 0.06);
    assert_true(relative_bound(bounded(other), "o") < 0.06);
}

TEST(bounds_pass_any_split_of_a_sum) {
    const char *shape = "M=16,N=64,K=4096";
    Differential *reference = bounded(suite_case("w4a16", shape, "SPLIT=1"));
    assert_true(judge_config(reference, "y", suite_case("w4a16", shape, "SPLIT=8,BK=128")).worst <
                0.1);
    // One of 4,096 terms is about 1/64 of their sum.
    assert_true(relative_bound(reference, "y") < 1.0 / 64);
}

TEST(bounds_judge_small_softmax_outputs_at_their_own_scale) {
    Differential *differential = bounded(suite_case("softmax", "R=4,C=3000", NULL));
    int y = fixture_storage(differential, "y");
    for (size_t i = 0; i < fixture_count(differential, y); i++) {
        double last_place =
            fmax(fixture_get(differential, differential->expected, y, i) * 0x1p-10, 0x1p-24);
        assert_true(bounds_of(differential, "y")[i] >= last_place &&
                    bounds_of(differential, "y")[i] < 1.1 * last_place);
    }
}

static Differential *rows(const char *way) {
    return fixture_differential(
        "rows",
        arena_format(test_arena(),
                     "'x': {'dtype': 'fp32', 'shape': [16, 1024]}, "
                     "'y': {'dtype': 'fp32', 'shape': [16, 1024]}, 'WAY': '\\'%s\\''",
                     way),
        "16");
}

TEST(bounds_of_common_row_kernels_are_narrow_and_pass_another_formula) {
    static const char *const PAIRS[][2] = {
        {"norm in two passes", "norm by Welford"},
        {"norm by Welford", "norm in two passes"},
        {"log_softmax by the peak", "log_softmax directly"},
        {"gelu by tanh", "gelu by sigmoid"},
        {"decay by a sum", "decay by a product"},
        {"decay by a product", "decay by a sum"},
    };
    for (int i = 0; i < COUNT_OF(PAIRS); i++) {
        Differential *reference = bounded(rows(PAIRS[i][0]));
        assert_true(judge_config(reference, "y", rows(PAIRS[i][1])).worst < 1);
        assert_true(relative_bound(reference, "y") < 2e-3);
    }
}

static Differential *elementwise(const char *way, const char *dtype) {
    return bounded(fixture_differential(
        "elementwise",
        arena_format(test_arena(),
                     "'x': {'dtype': 'fp32', 'shape': [4096]}, 'y': {'dtype': '%s', "
                     "'shape': [4096]}, 'WAY': '\\'%s\\''",
                     dtype, way),
        "1"));
}

static int count_above(const Differential *differential, double limit) {
    int count = 0;
    for (size_t i = 0; i < fixture_count(differential, fixture_storage(differential, "y")); i++)
        count += !(bounds_of(differential, "y")[i] <= limit);
    return count;
}

TEST(bounds_are_zero_for_copies_casts_and_integers) {
    assert_int_equal(count_above(elementwise("copy", "fp8e4m3"), 0), 0);
    assert_int_equal(count_above(elementwise("moves", "fp16"), 0), 0);
    assert_int_equal(count_above(elementwise("integers", "int64"), 0), 0);
}

TEST(bounds_excuse_a_jump_only_where_rounding_decides_it) {
    assert_in_range(count_above(elementwise("quantise", "int8"), 0), 0, 4);
    Differential *differential = elementwise("threshold", "fp32");
    assert_int_equal(count_above(differential, 0), 1);
    assert_true(bounds_of(differential, "y")[5] >= 1);
}

TEST(bounds_stay_finite_beside_masked_scores) {
    assert_int_equal(count_above(elementwise("masked_exp", "fp32"), 5), 0);
}

TEST(bounds_of_a_quotient_keep_their_share_at_any_scale) {
    static const char *const ways[][2] = {{"inverse", "inverse of huge"},
                                          {"inverse", "inverse of tiny"},
                                          {"inverse root", "inverse root of huge"},
                                          {"inverse root", "inverse root of tiny"}};
    for (int i = 0; i < COUNT_OF(ways); i++) {
        double ratio = relative_bound(elementwise(ways[i][1], "fp32"), "y") /
                       relative_bound(elementwise(ways[i][0], "fp32"), "y");
        assert_true(ratio > 0.9 && ratio < 1.3);
    }
}

TEST(bounds_keep_a_narrow_rounding_whose_square_underflows) {
    static const char *const ways[][2] = {{"narrow", "narrow while tiny"},
                                          {"narrow sum", "narrow sum while tiny"}};
    for (int i = 0; i < COUNT_OF(ways); i++) {
        double ratio = relative_bound(elementwise(ways[i][1], "fp32"), "y") /
                       relative_bound(elementwise(ways[i][0], "fp32"), "y");
        // Up to three roundings add linearly instead of in quadrature.
        assert_true(ratio > 0.9 && ratio < sqrt(3));
    }
    assert_true(relative_bound(elementwise("narrow then tiny", "fp32"), "y") > 0x1p-7);
    assert_int_equal(count_above(elementwise("narrow then tiny", "fp32"), 1e-18), 0);
}

TEST(bounds_carry_over_through_memory) {
    assert_int_equal(count_above(elementwise("through_memory", "fp32"), 1e-3), 4096);
}

static int count_written(const Differential *differential) {
    int count = 0;
    for (size_t i = 0; i < fixture_count(differential, fixture_storage(differential, "y")); i++)
        count += !signbit(bounds_of(differential, "y")[i]);
    return count;
}

TEST(bounds_mark_what_is_written_through_any_pointer) {
    const char *tensors =
        "'x': {'dtype': 'fp32', 'shape': [32]}, 'y': {'dtype': 'fp32', 'shape': [32]}";
    Differential *differential = bounded(
        fixture_differential("shifted_copy", arena_format(arena, "%s, 'n': 19", tensors), "2"));
    assert_int_equal(count_written(differential), 19);
    differential = bounded(fixture_differential(
        "pointers", arena_format(arena, "%s, 'WAY': '\\'wider\\''", tensors), "1"));
    assert_int_equal(count_written(differential), 6);
    differential = bounded(fixture_differential(
        "pointers", arena_format(arena, "%s, 'WAY': '\\'integer_store\\''", tensors), "1"));
    assert_int_equal(count_written(differential), 16);
    assert_true(bounds_of(differential, "y")[16] > 0 && bounds_of(differential, "y")[16] < 1e-5);
}

TEST(bounds_ask_for_a_tolerance_after_inline_ptx) {
    Differential *differential = fixture_differential(
        "assembly", "'x': {'dtype': 'fp32', 'shape': [16]}, 'y': {'dtype': 'fp32', 'shape': [16]}",
        "1");
    assert_fails(differential_interpret(differential, fixture_compiler(), error), ERROR_INPUT,
                 "\"tolerance\"");
}
