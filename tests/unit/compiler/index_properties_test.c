// Random index expressions: whatever the analyses claim must hold for the interpreter's values, and
// the optimised CPU code must compute the same.
#include "tests/unit/unit.h"

#include "base/random.h"
#include "compiler/passes/axis_facts.h"
#include "compiler/passes/ranges.h"
#include "tests/unit/compiler/cpu_harness.h"

enum { ROWS = 4, COLUMNS = 32, ELEMENTS = ROWS * COLUMNS, EXPRESSIONS = 24 };

typedef struct {
    IrBuilder builder;
    Random random;
    IrValue *n;
} Maker;

static IrType tile_of(DType dtype, int rank, int first, int second) {
    return ir_with_shape(ir_scalar_type(dtype), rank, (int[]){first, second});
}

static IrValue *reshape(Maker *maker, IrValue *value, int rows, int columns) {
    return ir_unary(&maker->builder, IR_RESHAPE, tile_of(value->type.dtype, 2, rows, columns),
                    value);
}

static IrValue *range(Maker *maker, int rows, int columns) {
    IrType type = tile_of(DTYPE_INT32, 1, rows * columns, 0);
    return reshape(maker, ir_build_value(&maker->builder, IR_RANGE, type, NULL, 0), rows, columns);
}

static IrValue *leaf(Maker *maker, IrType type) {
    static const int constants[] = {0, 1, 2, 3, 4, 7, 8, 15, 16, 24, 32, 120, -1, -8, -16, 1 << 30};
    IrValue *value = NULL;
    switch (random_below(&maker->random, 7)) {
    case 0:
        value = range(maker, ROWS, 1);
        break;
    case 1:
    case 2:
        value = range(maker, random_below(&maker->random, 2) ? 1 : ROWS, COLUMNS);
        break;
    case 3:
        value = maker->n;
        break;
    default:
        return ir_integer(&maker->builder, type,
                          constants[random_below(&maker->random, COUNT_OF(constants))]);
    }
    return ir_spread(&maker->builder, ir_cast(&maker->builder, value, type.dtype), type);
}

static IrValue *expression(Maker *maker, IrType type, int depth);

static IrValue *transposed(Maker *maker, IrValue *value) {
    IrValue *result =
        ir_unary(&maker->builder, IR_PERMUTE, value->type, reshape(maker, value, COLUMNS, ROWS));
    result->op->attributes.order[0] = 1;
    return result;
}

// A loop of three iterations that adds to a tile.
static IrValue *loop(Maker *maker, IrType type, int depth) {
    IrBuilder *builder = &maker->builder;
    IrValue *operands[4];
    for (int i = 0; i < 3; i++)
        operands[i] = ir_integer(builder, ir_scalar_type(DTYPE_INT32), (int[]){4, 28, 8}[i]);
    operands[3] = expression(maker, type, depth);
    IrOp *op = ir_build(builder, IR_FOR, operands, 4, &type, 1);
    IrBuilder outside = *builder;
    builder->block = ir_add_block(builder->function, op);
    IrValue *index = ir_add_argument(builder->function, builder->block, operands[0]->type);
    IrValue *carried = ir_add_argument(builder->function, builder->block, type);
    IrValue *step = random_below(&maker->random, 2)
                        ? expression(maker, type, depth)
                        : ir_spread(builder, ir_cast(builder, index, type.dtype), type);
    if (!random_below(&maker->random, 4))
        carried = transposed(maker, carried);
    IrValue *next = ir_binary(builder, IR_ADD, carried, step);
    ir_build(builder, IR_YIELD, &next, 1, NULL, 0);
    *builder = outside;
    return op->results[0];
}

static IrValue *comparison(Maker *maker, IrType type, int depth) {
    IrPredicate predicate = (IrPredicate)random_below(&maker->random, IR_GREATER_EQUAL + 1);
    IrValue *left = expression(maker, type, depth);
    return ir_compare(&maker->builder, predicate, left, expression(maker, type, depth));
}

static IrValue *binary(Maker *maker, IrType type, int depth) {
    static const IrOpcode codes[] = {IR_ADD,     IR_ADD, IR_SUBTRACT,   IR_MULTIPLY,   IR_AND,
                                     IR_OR,      IR_XOR, IR_DIVIDE,     IR_REMAINDER,  IR_MINIMUM,
                                     IR_MAXIMUM, IR_ADD, IR_SHIFT_LEFT, IR_SHIFT_RIGHT};
    IrOpcode code = codes[random_below(&maker->random, COUNT_OF(codes))];
    IrValue *left = expression(maker, type, depth);
    // Dividing by 0 is unspecified.
    if (code == IR_DIVIDE || code == IR_REMAINDER) {
        int divisor = (int[]){4, 8, 16, 24, 3, -8}[random_below(&maker->random, 6)];
        return ir_binary(&maker->builder, code, left, ir_integer(&maker->builder, type, divisor));
    }
    return ir_binary(&maker->builder, code, left,
                     expression(maker, type, random_below(&maker->random, depth + 1)));
}

static IrValue *expression(Maker *maker, IrType type, int depth) {
    static const DType dtypes[] = {DTYPE_INT8,   DTYPE_UINT8, DTYPE_INT32,
                                   DTYPE_UINT32, DTYPE_INT64, DTYPE_UINT64};
    if (depth-- == 0)
        return leaf(maker, type);
    IrType other = ir_with_dtype(type, dtypes[random_below(&maker->random, COUNT_OF(dtypes))]);
    switch (random_below(&maker->random, 14)) {
    case 0:
        return ir_cast(&maker->builder, expression(maker, other, depth), type.dtype);
    case 1:
        return ir_cast(&maker->builder, comparison(maker, other, depth), type.dtype);
    case 2: {
        IrValue *condition = comparison(maker, type, depth);
        IrValue *first = expression(maker, type, depth);
        return ir_select(&maker->builder, condition, first, expression(maker, type, depth));
    }
    case 3:
        return transposed(maker, expression(maker, type, depth));
    case 4:
        return loop(maker, type, depth);
    default:
        return binary(maker, type, depth);
    }
}

static void store_tile(Maker *maker, IrValue *value, int place) {
    IrBuilder *builder = &maker->builder;
    IrValue *offsets = range(maker, ROWS, COLUMNS);
    offsets = ir_binary(builder, IR_ADD, offsets,
                        ir_integer(builder, offsets->type, (int64_t)place * ELEMENTS));
    IrValue *y = ir_spread(builder, builder->function->body->arguments[1], value->type);
    IrValue *operands[] = {ir_binary(builder, IR_POINTER_ADD, y, offsets),
                           ir_cast(builder, value, DTYPE_INT64)};
    ir_build(builder, IR_STORE, operands, 2, NULL, 0);
}

static void check_facts(const int64_t *values, DType dtype, AxisFacts facts, ValueRange range) {
    for (int i = 0; i < ELEMENTS; i++) {
        assert_true(range.low <= values[i] && values[i] <= range.high);
        assert_int_equal((uint64_t)values[i] % (UINT64_C(1) << range.zero_bits), 0);
        for (int axis = 0; axis < 2; axis++) {
            int along = axis ? i % COLUMNS : i / COLUMNS;
            int previous = i - (axis ? 1 : COLUMNS);
            if (along % facts.constancy[axis])
                assert_int_equal(values[i], values[previous]);
            if (along % facts.contiguity[axis])
                assert_int_equal(
                    dtype_from_integer(dtype, values[i]),
                    dtype_from_integer(dtype, (int64_t)((uint64_t)values[previous] + 1)));
            else
                assert_int_equal(values[i] % facts.divisibility[axis], 0);
        }
    }
}

static void check_seed(uint64_t seed, bool also_compile) {
    Arena arena = {0};
    Harness *harness =
        harness_create(&arena, DTYPE_INT32, DTYPE_INT64, (int[]){48, -32, 5}[seed % 3]);
    Maker maker = {harness_begin(harness), {seed}, harness->function->body->arguments[2]};
    IrValue *values[EXPRESSIONS];
    for (int i = 0; i < EXPRESSIONS; i++) {
        values[i] = expression(&maker, tile_of(i % 4 ? DTYPE_INT32 : DTYPE_INT64, 2, ROWS, COLUMNS),
                               1 + i % 4);
        store_tile(&maker, values[i], i);
    }
    const int64_t *expected = harness_interpret(harness);
    const AxisFacts *facts = axis_facts_prove(&arena, harness->function);
    const ValueRange *ranges = ranges_compute(&arena, harness->function);
    for (int i = 0; i < EXPRESSIONS; i++)
        check_facts(expected + (ptrdiff_t)i * ELEMENTS, values[i]->type.dtype, facts[values[i]->id],
                    ranges[values[i]->id]);
    if (also_compile)
        assert_memory_equal(harness_execute(harness, NULL, NULL), expected,
                            sizeof(int64_t) * EXPRESSIONS * ELEMENTS);
    arena_release(&arena);
}

TEST(axis_facts_and_ranges_hold_for_random_indices) {
    for (uint64_t seed = 0; seed < 600; seed++)
        check_seed(seed, false);
}

TEST(cpu_computes_random_indices_as_the_interpreter_does) {
    for (uint64_t seed = 0; seed < 8; seed++)
        check_seed(seed, true);
}
