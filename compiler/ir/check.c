// The IR's invariants. Each rule returns what is wrong with an operation, or NULL.
#include "compiler/ir/ir.h"

#define REQUIRE(condition)     \
    do {                       \
        if (!(condition))      \
            return #condition; \
    } while (0)

typedef const char *Rule(const IrOp *op);

static IrType operand(const IrOp *op, int index) {
    return op->operands[index]->type;
}

static IrType result(const IrOp *op) {
    return op->results[0]->type;
}

static bool has_counts(const IrOp *op, int operands, int results) {
    return op->operand_count == operands && op->result_count == results;
}

static bool holds(IrType type, DType dtype) {
    return !type.pointer && type.dtype == dtype;
}

static bool is_scalar(IrType type, DType dtype) {
    return type.rank == 0 && holds(type, dtype);
}

static bool is_integer(IrType type) {
    return !type.pointer && !dtype_is_float(type.dtype);
}

static bool is_float(IrType type) {
    return !type.pointer && dtype_is_float(type.dtype);
}

static bool is_fp8(IrType type) {
    return !type.pointer && dtype_is_fp8(type.dtype);
}

static int width(IrType type) {
    return type.pointer ? 64 : dtype_bits(type.dtype);
}

static bool same_element(IrType left, IrType right) {
    return left.dtype == right.dtype && left.pointer == right.pointer;
}

static bool same_types(IrValue *const *left, IrValue *const *right, int count) {
    for (int i = 0; i < count; i++)
        if (!ir_type_equal(left[i]->type, right[i]->type))
            return false;
    return true;
}

static bool all_shaped_like(const IrOp *op, IrType like) {
    for (int i = 0; i < op->operand_count; i++)
        if (!ir_same_shape(operand(op, i), like))
            return false;
    return true;
}

static const char *check_source(const IrOp *op) {
    REQUIRE(has_counts(op, 0, 1));
    IrType type = result(op);
    if (op->code == IR_CONSTANT)
        REQUIRE(type.rank == 0 && (width(type) == 64 || op->attributes.bits >> width(type) == 0));
    else if (op->code == IR_RANGE)
        REQUIRE(type.rank == 1 && holds(type, DTYPE_INT32));
    else
        REQUIRE(is_scalar(type, DTYPE_INT32) && (unsigned)op->attributes.axis < 3);
    return NULL;
}

static const char *check_permute(const IrOp *op, IrType from, IrType to) {
    unsigned seen = 0;
    for (int axis = 0; axis < to.rank; axis++) {
        int source = op->attributes.order[axis];
        REQUIRE(source >= 0 && source < from.rank && !(seen >> source & 1));
        REQUIRE(to.shape[axis] == from.shape[source]);
        seen |= 1U << source;
    }
    return NULL;
}

static const char *check_view(const IrOp *op) {
    REQUIRE(has_counts(op, 1, 1));
    IrType from = operand(op, 0);
    IrType to = result(op);
    REQUIRE(same_element(from, to));
    if (op->code == IR_SPLAT) {
        REQUIRE(from.rank == 0 && to.rank > 0);
        return NULL;
    }
    if (op->code == IR_RESHAPE) {
        REQUIRE(ir_element_count(from) == ir_element_count(to));
        return NULL;
    }
    REQUIRE(from.rank == to.rank);
    if (op->code == IR_PERMUTE)
        return check_permute(op, from, to);
    for (int axis = 0; axis < to.rank; axis++)
        REQUIRE(from.shape[axis] == 1 || from.shape[axis] == to.shape[axis]);
    return NULL;
}

static const char *check_pair(const IrOp *op) {
    bool join = op->code == IR_JOIN;
    REQUIRE(join ? has_counts(op, 2, 1) : has_counts(op, 1, 2));
    IrType whole = join ? result(op) : operand(op, 0);
    IrValue *const *halves = join ? op->operands : op->results;
    REQUIRE(whole.rank > 0 && whole.shape[whole.rank - 1] == 2);
    IrType half = ir_without_axis(whole, whole.rank - 1);
    REQUIRE(ir_type_equal(halves[0]->type, half) && ir_type_equal(halves[1]->type, half));
    return NULL;
}

static const char *check_gather(const IrOp *op) {
    REQUIRE(has_counts(op, 2, 1));
    IrType source = operand(op, 0);
    IrType indices = operand(op, 1);
    int axis = op->attributes.axis;
    REQUIRE(holds(indices, DTYPE_INT32) && source.rank == indices.rank);
    REQUIRE(axis >= 0 && axis < source.rank);
    REQUIRE(ir_same_shape(ir_without_axis(source, axis), ir_without_axis(indices, axis)));
    REQUIRE(same_element(source, result(op)) && ir_same_shape(indices, result(op)));
    return NULL;
}

static const char *check_histogram(const IrOp *op) {
    REQUIRE(has_counts(op, 1, 1) || has_counts(op, 2, 1));
    REQUIRE(operand(op, 0).rank == 1 && holds(operand(op, 0), DTYPE_INT32));
    REQUIRE(result(op).rank == 1 && holds(result(op), DTYPE_INT32));
    REQUIRE(op->operand_count == 1 || holds(operand(op, 1), DTYPE_BOOL));
    REQUIRE(all_shaped_like(op, operand(op, 0)));
    return NULL;
}

static const char *check_arithmetic(const IrOp *op) {
    IrOpcode code = op->code;
    int arity = code == IR_ABS || code == IR_MATH ? 1 : 2;
    REQUIRE(has_counts(op, code == IR_FMA ? 3 : arity, 1));
    IrType type = result(op);
    for (int i = 0; i < op->operand_count; i++)
        REQUIRE(ir_type_equal(operand(op, i), type));
    REQUIRE(!type.pointer && !is_fp8(type));
    if (code == IR_MATH)
        REQUIRE(is_float(type) && width(type) >= 32);
    if (code == IR_MULTIPLY_HIGH)
        REQUIRE(is_integer(type) && width(type) >= 32);
    if (code == IR_AND || code == IR_OR || code == IR_XOR || code == IR_SHIFT_LEFT ||
        code == IR_SHIFT_RIGHT)
        REQUIRE(is_integer(type));
    return NULL;
}

static const char *check_compare(const IrOp *op) {
    REQUIRE(has_counts(op, 2, 1) && holds(result(op), DTYPE_BOOL));
    REQUIRE(ir_type_equal(operand(op, 0), operand(op, 1)));
    REQUIRE(!operand(op, 0).pointer && !is_fp8(operand(op, 0)));
    return NULL;
}

static const char *check_select(const IrOp *op) {
    REQUIRE(has_counts(op, 3, 1) && holds(operand(op, 0), DTYPE_BOOL));
    REQUIRE(ir_type_equal(operand(op, 1), result(op)) && ir_type_equal(operand(op, 2), result(op)));
    return NULL;
}

static const char *check_conversion(const IrOp *op) {
    REQUIRE(has_counts(op, 1, 1));
    if (op->code == IR_CAST)
        REQUIRE(!operand(op, 0).pointer && !result(op).pointer);
    else if (op->code == IR_BITCAST)
        REQUIRE(width(operand(op, 0)) == width(result(op)));
    else
        REQUIRE(ir_type_equal(operand(op, 0), result(op)));
    return NULL;
}

static const char *check_pointer_add(const IrOp *op) {
    REQUIRE(has_counts(op, 2, 1) && result(op).pointer);
    REQUIRE(ir_type_equal(operand(op, 0), result(op)) && is_integer(operand(op, 1)));
    return NULL;
}

static const char *check_external(const IrOp *op) {
    REQUIRE(op->attributes.text && op->result_count > 0);
    if (op->code == IR_LIBRARY_CALL)
        REQUIRE(op->result_count == 1);
    else
        REQUIRE(op->attributes.constraints && op->attributes.pack > 0);
    for (int i = 0; i < op->result_count; i++)
        REQUIRE(ir_same_shape(op->results[i]->type, result(op)));
    REQUIRE(all_shaped_like(op, result(op)));
    return NULL;
}

static const char *check_access(const IrOp *op) {
    int count = op->operand_count;
    REQUIRE(count > 0 && operand(op, 0).pointer && all_shaped_like(op, operand(op, 0)));
    IrType data = ir_with_dtype(operand(op, 0), operand(op, 0).dtype);
    REQUIRE(op->result_count == (op->code != IR_STORE));
    REQUIRE(op->code == IR_STORE || ir_type_equal(result(op), data));
    if (op->code == IR_LOAD) {
        REQUIRE(count == 1 || (count == 3 && holds(operand(op, 1), DTYPE_BOOL) &&
                               ir_type_equal(operand(op, 2), data)));
        return NULL;
    }
    REQUIRE((count == 2 || count == 3) && ir_type_equal(operand(op, 1), data));
    if (op->code == IR_COMPARE_AND_SWAP)
        REQUIRE(count == 3 && ir_type_equal(operand(op, 2), data));
    else
        REQUIRE(count == 2 || holds(operand(op, 2), DTYPE_BOOL));
    return NULL;
}

static const char *check_dot(const IrOp *op) {
    REQUIRE(has_counts(op, 3, 1) && ir_type_equal(operand(op, 2), result(op)));
    IrType a = operand(op, 0);
    IrType b = operand(op, 1);
    IrType c = result(op);
    REQUIRE((c.rank == 2 || c.rank == 3) && a.rank == c.rank && b.rank == c.rank);
    REQUIRE(!a.pointer && !c.pointer && (same_element(a, b) || (is_fp8(a) && is_fp8(b))));
    int row = c.rank - 2;
    int column = c.rank - 1;
    REQUIRE(row == 0 || (a.shape[0] == c.shape[0] && b.shape[0] == c.shape[0]));
    REQUIRE(a.shape[row] == c.shape[row] && b.shape[column] == c.shape[column]);
    REQUIRE(a.shape[column] == b.shape[row]);
    return NULL;
}

static const char *check_combination(const IrOp *op) {
    int count = op->operand_count;
    int axis = op->attributes.axis;
    const IrBlock *block = op->blocks[0];
    REQUIRE(count > 0 && op->result_count == count && all_shaped_like(op, operand(op, 0)));
    REQUIRE(axis >= 0 && axis < operand(op, 0).rank);
    REQUIRE(block->argument_count == 2 * count && block->last->operand_count == count);
    for (int i = 0; i < count; i++) {
        IrType type = operand(op, i);
        IrType element = ir_element_type(type);
        IrType expected = op->code == IR_SCAN ? type : ir_without_axis(type, axis);
        REQUIRE(ir_type_equal(op->results[i]->type, expected));
        REQUIRE(ir_type_equal(block->arguments[i]->type, element));
        REQUIRE(ir_type_equal(block->arguments[count + i]->type, element));
        REQUIRE(ir_type_equal(operand(block->last, i), element));
    }
    return NULL;
}

static bool yields_results(const IrBlock *block) {
    const IrOp *op = block->owner;
    return block->last->operand_count == op->result_count &&
           same_types(block->last->operands, op->results, op->result_count);
}

static const char *check_for(const IrOp *op) {
    int carried = op->result_count;
    const IrBlock *body = op->blocks[0];
    REQUIRE(op->operand_count == 3 + carried && body->argument_count == 1 + carried);
    IrType index = body->arguments[0]->type;
    REQUIRE(index.rank == 0 && is_integer(index));
    for (int i = 0; i < 3; i++)
        REQUIRE(ir_type_equal(operand(op, i), index));
    REQUIRE(same_types(op->operands + 3, op->results, carried));
    REQUIRE(same_types(body->arguments + 1, op->results, carried));
    REQUIRE(yields_results(body));
    return NULL;
}

static const char *check_while(const IrOp *op) {
    int carried = op->result_count;
    REQUIRE(op->operand_count == carried && same_types(op->operands, op->results, carried));
    for (int i = 0; i < 2; i++) {
        REQUIRE(op->blocks[i]->argument_count == carried);
        REQUIRE(same_types(op->blocks[i]->arguments, op->results, carried));
    }
    const IrOp *test = op->blocks[0]->last;
    REQUIRE(test->operand_count == 1 && is_scalar(operand(test, 0), DTYPE_BOOL));
    REQUIRE(yields_results(op->blocks[1]));
    return NULL;
}

static const char *check_if(const IrOp *op) {
    REQUIRE(op->operand_count == 1 && is_scalar(operand(op, 0), DTYPE_BOOL));
    for (int i = 0; i < 2; i++)
        REQUIRE(op->blocks[i]->argument_count == 0 && yields_results(op->blocks[i]));
    return NULL;
}

static const char *check_statement(const IrOp *op) {
    REQUIRE(op->result_count == 0);
    if (op->code == IR_YIELD)
        REQUIRE(op->parent->owner && !op->next);
    if (op->code == IR_ASSERT)
        REQUIRE(op->operand_count == 1 && holds(operand(op, 0), DTYPE_BOOL));
    if (op->code == IR_ASSERT || op->code == IR_PRINT)
        REQUIRE(op->attributes.text);
    return NULL;
}

// Opcodes that are not listed are arithmetic.
static const struct {
    Rule *rule;
    int blocks;
} rules[IR_OPCODE_COUNT] = {
    [IR_CONSTANT] = {check_source, 0},
    [IR_PROGRAM_ID] = {check_source, 0},
    [IR_NUM_PROGRAMS] = {check_source, 0},
    [IR_RANGE] = {check_source, 0},
    [IR_SPLAT] = {check_view, 0},
    [IR_BROADCAST] = {check_view, 0},
    [IR_RESHAPE] = {check_view, 0},
    [IR_PERMUTE] = {check_view, 0},
    [IR_JOIN] = {check_pair, 0},
    [IR_SPLIT] = {check_pair, 0},
    [IR_GATHER] = {check_gather, 0},
    [IR_HISTOGRAM] = {check_histogram, 0},
    [IR_COMPARE] = {check_compare, 0},
    [IR_SELECT] = {check_select, 0},
    [IR_CAST] = {check_conversion, 0},
    [IR_BITCAST] = {check_conversion, 0},
    [IR_HINT] = {check_conversion, 0},
    [IR_POINTER_ADD] = {check_pointer_add, 0},
    [IR_LIBRARY_CALL] = {check_external, 0},
    [IR_ASSEMBLY] = {check_external, 0},
    [IR_LOAD] = {check_access, 0},
    [IR_STORE] = {check_access, 0},
    [IR_ATOMIC] = {check_access, 0},
    [IR_COMPARE_AND_SWAP] = {check_access, 0},
    [IR_DOT] = {check_dot, 0},
    [IR_REDUCE] = {check_combination, 1},
    [IR_SCAN] = {check_combination, 1},
    [IR_FOR] = {check_for, 1},
    [IR_WHILE] = {check_while, 2},
    [IR_IF] = {check_if, 2},
    [IR_YIELD] = {check_statement, 0},
    [IR_BARRIER] = {check_statement, 0},
    [IR_ASSERT] = {check_statement, 0},
    [IR_PRINT] = {check_statement, 0},
};

typedef struct {
    const IrFunction *function;
    const IrValue **visible; // by id
    Error *error;
} Checker;

static const char *check_type(IrType type) {
    REQUIRE(type.rank >= 0 && type.rank <= IR_MAX_RANK);
    for (int axis = 0; axis < IR_MAX_RANK; axis++) {
        int side = type.shape[axis];
        REQUIRE(axis < type.rank ? side > 0 && (side & (side - 1)) == 0 : side == 0);
    }
    return NULL;
}

static const char *define(Checker *checker, IrValue *const *values, int count, const IrOp *op,
                          const IrBlock *block) {
    for (int i = 0; i < count; i++) {
        const IrValue *value = values[i];
        REQUIRE(value->op == op && value->block == block && value->index == i);
        REQUIRE(value->id >= 0 && value->id < checker->function->value_count);
        REQUIRE(!checker->visible[value->id]);
        const char *problem = check_type(value->type);
        if (problem)
            return problem;
        checker->visible[value->id] = value;
    }
    return NULL;
}

static void forget(Checker *checker, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++)
        checker->visible[values[i]->id] = NULL;
}

static const char *check_operation(const Checker *checker, const IrOp *op, const IrBlock *block) {
    REQUIRE(op->parent == block && (op->next ? op->next->previous : block->last) == op);
    for (int i = 0; i < op->operand_count; i++) {
        const IrValue *value = op->operands[i];
        if (!value || value->id >= checker->function->value_count ||
            checker->visible[value->id] != value)
            return "every operand is defined before its use";
    }
    REQUIRE(op->block_count == rules[op->code].blocks);
    for (int i = 0; i < op->block_count; i++) {
        const IrBlock *inner = op->blocks[i];
        REQUIRE(inner->owner == op && inner->last && inner->last->code == IR_YIELD);
    }
    if (ir_is_elementwise(op->code))
        REQUIRE(op->result_count == 1 && all_shaped_like(op, result(op)));
    return rules[op->code].rule ? rules[op->code].rule(op) : check_arithmetic(op);
}

static bool report(const Checker *checker, const IrOp *op, const char *problem) {
    if (!op)
        return fail(checker->error, ERROR_INTERNAL, "invalid IR: parameters need %s", problem);
    return ir_fail_at(checker->error, ERROR_INTERNAL, op->location, "invalid IR",
                      "invalid IR: `%s` needs %s", ir_opcode_name(op->code), problem);
}

static bool check_block(Checker *checker, const IrBlock *block) {
    const char *problem = define(checker, block->arguments, block->argument_count, NULL, block);
    if (problem)
        return report(checker, block->owner, problem);
    for (const IrOp *op = block->first; op; op = op->next) {
        problem = check_operation(checker, op, block);
        for (int i = 0; !problem && i < op->block_count; i++)
            TRY(check_block(checker, op->blocks[i]));
        if (!problem)
            problem = define(checker, op->results, op->result_count, op, NULL);
        if (problem)
            return report(checker, op, problem);
    }
    forget(checker, block->arguments, block->argument_count);
    for (const IrOp *op = block->first; op; op = op->next)
        forget(checker, op->results, op->result_count);
    return true;
}

bool ir_check(const IrFunction *function, Error *error) {
    Arena scratch = {0};
    Checker checker = {function, ARENA_ARRAY(&scratch, const IrValue *, function->value_count),
                       error};
    bool valid = check_block(&checker, function->body);
    arena_release(&scratch);
    return valid;
}
