// A forward analysis; a loop's body is revisited until its carried values lose nothing more.
#include "compiler/passes/axis_facts.h"

#include "compiler/passes/ranges.h"
#include "compiler/passes/rewrite.h"

#include <string.h>

enum { LARGEST = 1 << 30 }; // stands for any larger divisor, and divides 0

typedef struct {
    AxisFacts *facts;
    const ValueRange *ranges;
    bool *looks_negative; // by value id
    bool trusting;
    bool ignores_tile_hints;
} Analysis;

// The facts of one value along one axis.
typedef struct {
    int contiguity;
    int constancy;
    int divisibility;
    int step; // from one contiguous element to the next: 1, or a pointer's element size
} Line;

static int min(int left, int right) {
    return left < right ? left : right;
}

static int max(int left, int right) {
    return left > right ? left : right;
}

static int times(int left, int right) {
    return (int64_t)left * right > LARGEST ? LARGEST : left * right;
}

// The largest power of two that divides `number`.
static int power_in(uint64_t number) {
    return 1 << __builtin_ctzll(number | LARGEST);
}

static int axis_count(IrType type) {
    return max(type.rank, 1);
}

static int side_of(IrType type, int axis) {
    return max(type.shape[axis], 1);
}

static Line line_of(const AxisFacts *facts, const IrValue *value, int axis) {
    const AxisFacts *known = &facts[value->id];
    return (Line){known->contiguity[axis], known->constancy[axis], known->divisibility[axis],
                  value->type.pointer ? dtype_bytes(value->type.dtype) : 1};
}

// What divides the first of each aligned group of `group` elements.
static int divisor_at(Line line, int group) {
    return group >= line.contiguity ? line.divisibility : min(line.divisibility, group * line.step);
}

// The longest contiguous groups that start at a multiple of their length.
static int aligned_run(Line line) {
    return max(1, min(line.contiguity, line.divisibility / line.step));
}

// The longest groups in which `run` counts up from a multiple of their length while `bound` stays
// at such a multiple: the two differ in their high bits alike throughout a group.
static int run_against(Line run, Line bound) {
    return min(aligned_run(run), min(bound.constancy, divisor_at(bound, 1)));
}

static Line make_line(int contiguity, int constancy, int divisibility) {
    return (Line){contiguity, constancy, divisibility, 1};
}

// What holds for a value that, in each group of `group`, is one of the two.
static Line either(Line a, Line b, int group) {
    int contiguity = min(group, min(a.contiguity, b.contiguity));
    return make_line(contiguity, min(group, min(a.constancy, b.constancy)),
                     min(divisor_at(a, contiguity), divisor_at(b, contiguity)));
}

// Stores a line for each axis, after letting each learn from the others.
static void record(Analysis *analysis, const IrValue *value, Line *lines) {
    IrType type = value->type;
    int step = type.pointer ? dtype_bytes(type.dtype) : 1;
    int bits = type.pointer ? 64 : dtype_bits(type.dtype);
    bool counts = type.pointer || rewrite_is_integer(type);
    bool any_contiguous = false;
    int divides_all = 1;
    for (int axis = 0; axis < axis_count(type); axis++) {
        Line *line = &lines[axis];
        int longest = counts ? min(side_of(type, axis), 1 << min(bits - 1, 30)) : 1;
        line->step = step;
        line->divisibility = counts ? divisor_at(*line, longest) : 1;
        line->contiguity = min(line->contiguity, longest);
        any_contiguous = any_contiguous || line->contiguity > 1;
        divides_all = max(divides_all, divisor_at(*line, 1));
    }
    // Hints often claim one alignment for every axis, which cannot be so beside a contiguous one.
    if (any_contiguous)
        divides_all = min(divides_all, step);
    AxisFacts *facts = &analysis->facts[value->id];
    for (int axis = 0; axis < axis_count(type); axis++) {
        facts->contiguity[axis] = lines[axis].contiguity;
        facts->constancy[axis] = min(lines[axis].constancy, side_of(type, axis));
        facts->divisibility[axis] =
            lines[axis].contiguity > 1 ? lines[axis].divisibility : divides_all;
    }
}

static void record_uniform(Analysis *analysis, const IrValue *value, int divisibility) {
    Line lines[IR_MAX_RANK];
    for (int axis = 0; axis < IR_MAX_RANK; axis++)
        lines[axis] = make_line(1, 1, divisibility);
    record(analysis, value, lines);
}

static int divisor_of_all(const Analysis *analysis, const IrValue *value) {
    return divisor_at(line_of(analysis->facts, value, 0), 1);
}

// Signs

static bool counts_as_natural(const Analysis *analysis, const IrValue *value) {
    return !dtype_is_signed(value->type.dtype) || analysis->ranges[value->id].low >= 0 ||
           (analysis->trusting && !analysis->looks_negative[value->id]);
}

// As in `min(tiles - first, GROUP)`, by which kernels divide to number their tiles in groups.
static bool is_group_size(const Analysis *analysis, const IrValue *value) {
    const IrOp *op = value->type.rank ? NULL : rewrite_made_by(value, IR_MINIMUM);
    for (int i = 0; op && i < 2; i++)
        if (rewrite_made_by(op->operands[i], IR_SUBTRACT) &&
            !analysis->looks_negative[op->operands[!i]->id])
            return true;
    return false;
}

// `a - a // b * b`, where the division may have become a shift.
static bool is_remainder(const IrOp *difference) {
    const IrOp *product = rewrite_made_by(difference->operands[1], IR_MULTIPLY);
    for (int i = 0; product && i < 2; i++) {
        const IrOp *quotient = product->operands[i]->op;
        const IrValue *factor = product->operands[!i];
        if (!quotient || quotient->operand_count != 2 ||
            quotient->operands[0] != difference->operands[0])
            continue;
        int64_t amount = 0, power = 0;
        if (quotient->code == IR_DIVIDE && quotient->operands[1] == factor)
            return true;
        if (quotient->code == IR_SHIFT_RIGHT && rewrite_integer_constant(factor, &power) &&
            rewrite_integer_constant(quotient->operands[1], &amount) && amount >= 0 &&
            amount < 62 && power == (int64_t)1 << amount)
            return true;
    }
    return false;
}

// Such a term belongs to a hash or a counter, which may well wrap, rather than to an index.
static bool is_near_overflow(const Analysis *analysis, const IrValue *term) {
    return term->type.dtype == DTYPE_INT32 && analysis->ranges[term->id].low >= LARGEST;
}

// Whether a result could be below zero for another reason than those that axis_facts.h names.
static bool looks_negative(const Analysis *analysis, const IrOp *op, const IrValue *result) {
    if (!rewrite_is_integer(result->type) || analysis->ranges[result->id].low >= 0)
        return false;
    bool in[3] = {false, false, false};
    for (int i = 0; i < op->operand_count && i < COUNT_OF(in); i++)
        in[i] = analysis->looks_negative[op->operands[i]->id];
    switch (op->code) {
    case IR_SPLAT:
    case IR_BROADCAST:
    case IR_RESHAPE:
    case IR_PERMUTE:
    case IR_SPLIT:
    case IR_HINT:
    case IR_REMAINDER:
    case IR_SHIFT_LEFT:
    case IR_SHIFT_RIGHT:
        return in[0];
    case IR_ADD:
        return in[0] || in[1] || is_near_overflow(analysis, op->operands[0]) ||
               is_near_overflow(analysis, op->operands[1]);
    case IR_MULTIPLY:
    case IR_MINIMUM:
    case IR_OR:
    case IR_XOR:
    case IR_JOIN:
        return in[0] || in[1];
    case IR_MAXIMUM:
    case IR_AND:
        return in[0] && in[1];
    case IR_SUBTRACT:
        return in[0] || !is_remainder(op);
    case IR_DIVIDE:
        return in[0] || (in[1] && !is_group_size(analysis, op->operands[1]));
    case IR_SELECT:
        return in[1] || in[2];
    case IR_CAST:
        return in[0] || dtype_bits(result->type.dtype) < 32 ||
               !rewrite_is_integer(op->operands[0]->type) ||
               !dtype_is_signed(op->operands[0]->type.dtype);
    default:
        return true;
    }
}

// Elementwise operations

static Line of_sum(const IrOp *op, Line a, Line b) {
    int contiguity = min(a.contiguity, b.constancy);
    if (op->code != IR_SUBTRACT)
        contiguity = max(contiguity, min(a.constancy, b.contiguity));
    return make_line(contiguity, min(a.constancy, b.constancy),
                     min(divisor_at(a, contiguity), times(divisor_at(b, contiguity), a.step)));
}

static Line of_division(const Analysis *analysis, const IrOp *op, Line a, Line b) {
    // Truncation puts -8 apart from -7 to -1, so groups of negative numbers break up.
    int group = counts_as_natural(analysis, op->operands[0]) ? run_against(a, b) : 1;
    int constancy = min(a.constancy, b.constancy);
    if (op->code == IR_REMAINDER)
        return make_line(group, constancy, min(divisor_at(a, group), divisor_at(b, 1)));
    int64_t divisor = 0;
    bool exact = rewrite_integer_constant(op->operands[1], &divisor) && divisor > 0 &&
                 divisor_at(a, 1) % divisor == 0;
    return make_line(1, max(group, constancy), exact ? (int)(divisor_at(a, 1) / divisor) : 1);
}

static Line of_shift(const IrOp *op, Line a, Line b) {
    int64_t amount = 0;
    bool known = rewrite_integer_constant(op->operands[1], &amount) && amount >= 0 && amount <= 30;
    int factor = known ? 1 << amount : 1;
    int constancy = min(a.constancy, b.constancy);
    if (op->code == IR_SHIFT_LEFT)
        return make_line(1, constancy, times(divisor_at(a, 1), factor));
    return make_line(1, max(constancy, min(aligned_run(a), factor)),
                     known ? max(1, divisor_at(a, 1) / factor) : 1);
}

static Line of_bitwise(const IrOp *op, Line a, Line b) {
    int untouched = max(run_against(a, b), run_against(b, a));
    int constancy = min(a.constancy, b.constancy);
    if (op->code != IR_AND)
        return make_line(untouched, constancy,
                         min(divisor_at(a, untouched), divisor_at(b, untouched)));
    int64_t mask = 0;
    int contiguity = 1;
    if (rewrite_integer_constant(op->operands[1], &mask))
        contiguity = min(aligned_run(a), power_in(~(uint64_t)mask));
    return make_line(contiguity, max(constancy, untouched),
                     max(divisor_at(a, contiguity), divisor_at(b, contiguity)));
}

static Line of_comparison(const IrOp *op, Line a, Line b) {
    IrPredicate predicate = op->attributes.predicate;
    int constancy = min(a.constancy, b.constancy);
    if (predicate == IR_LESS || predicate == IR_GREATER_EQUAL)
        constancy = max(constancy, run_against(a, b));
    if (predicate == IR_GREATER || predicate == IR_LESS_EQUAL)
        constancy = max(constancy, run_against(b, a));
    return make_line(1, constancy, 1);
}

// A contiguous group may wrap around in its own type, which shows once it is extended.
static Line widened(Line line, DType from) {
    if (from == DTYPE_INT32 || dtype_bits(from) == 64)
        return line;
    int contiguity = aligned_run(line);
    return make_line(contiguity, line.constancy, divisor_at(line, contiguity));
}

static Line of_conversion(const IrOp *op, Line a) {
    IrType from = op->operands[0]->type;
    IrType to = op->results[0]->type;
    if ((!from.pointer && dtype_is_float(from.dtype)) || (!to.pointer && to.dtype == DTYPE_BOOL))
        return make_line(1, a.constancy, 1);
    if (op->code == IR_CAST)
        return dtype_bits(to.dtype) > dtype_bits(from.dtype) ? widened(a, from.dtype) : a;
    if (a.step == (to.pointer ? dtype_bytes(to.dtype) : 1))
        return a;
    return make_line(1, a.constancy, divisor_at(a, 1));
}

static Line of_hint(const IrOp *op, Line a, int axis) {
    int amount = power_in((uint64_t)max(op->attributes.amounts[axis], 1));
    if (op->attributes.hint == IR_HINT_MULTIPLE_OF)
        a.divisibility = max(a.divisibility, amount);
    else if (op->attributes.hint == IR_HINT_CONTIGUOUS)
        a.contiguity = max(a.contiguity, amount);
    else
        a.constancy = max(a.constancy, amount);
    return a;
}

// Also serves loads: equal addresses under one mask give equal values.
static Line of_elementwise(const Analysis *analysis, const IrOp *op, int axis) {
    Line in[3] = {{1, 1, 1, 1}, {1, 1, 1, 1}, {1, 1, 1, 1}};
    int constancy = LARGEST;
    for (int i = 0; i < op->operand_count; i++) {
        Line line = line_of(analysis->facts, op->operands[i], axis);
        constancy = min(constancy, line.constancy);
        if (i < COUNT_OF(in))
            in[i] = line;
    }
    switch (op->code) {
    case IR_POINTER_ADD:
        return of_sum(op, in[0], widened(in[1], op->operands[1]->type.dtype));
    case IR_ADD:
    case IR_SUBTRACT:
        return of_sum(op, in[0], in[1]);
    case IR_MULTIPLY:
        return make_line(1, constancy, times(divisor_at(in[0], 1), divisor_at(in[1], 1)));
    case IR_DIVIDE:
    case IR_REMAINDER:
        return of_division(analysis, op, in[0], in[1]);
    case IR_SHIFT_LEFT:
    case IR_SHIFT_RIGHT:
        return of_shift(op, in[0], in[1]);
    case IR_AND:
    case IR_OR:
    case IR_XOR:
        return of_bitwise(op, in[0], in[1]);
    case IR_MINIMUM:
    case IR_MAXIMUM:
        return either(in[0], in[1], max(constancy, min(aligned_run(in[0]), aligned_run(in[1]))));
    case IR_ABS:
        return make_line(1, constancy, divisor_at(in[0], 1));
    case IR_COMPARE:
        return of_comparison(op, in[0], in[1]);
    case IR_SELECT:
        return either(in[1], in[2], in[0].constancy);
    case IR_CAST:
    case IR_BITCAST:
        return of_conversion(op, in[0]);
    case IR_HINT:
        return analysis->ignores_tile_hints && op->results[0]->type.rank ? in[0]
                                                                         : of_hint(op, in[0], axis);
    default:
        return make_line(1, constancy, 1);
    }
}

// Views

// An axis is a run of bits in the row-major index, and takes its facts from the source axis that
// holds its lowest bit.
static Line of_reshape(const Analysis *analysis, const IrOp *op, int axis) {
    const IrValue *source = op->operands[0];
    IrType type = op->results[0]->type;
    int stride = 1;
    for (int later = axis + 1; later < type.rank; later++)
        stride *= type.shape[later];
    int from = source->type.rank - 1;
    for (; from >= 0 && stride >= source->type.shape[from]; from--)
        stride /= source->type.shape[from];
    if (from < 0)
        return make_line(1, 1, divisor_of_all(analysis, source));
    Line line = line_of(analysis->facts, source, from);
    int constancy = max(1, line.constancy / stride);
    // Constancy over a whole axis carries on into the one before.
    for (; from > 0 && analysis->facts[source->id].constancy[from] == source->type.shape[from];
         from--)
        constancy *= analysis->facts[source->id].constancy[from - 1];
    return stride == 1 ? make_line(line.contiguity, constancy, line.divisibility)
                       : make_line(1, constancy, divisor_at(line, 1));
}

static Line of_join(const Analysis *analysis, const IrOp *op, int axis) {
    const IrValue *first = op->operands[0];
    const IrValue *second = op->operands[1];
    if (axis < first->type.rank)
        return either(line_of(analysis->facts, first, axis), line_of(analysis->facts, second, axis),
                      LARGEST);
    return make_line(1, first == second ? 2 : 1,
                     min(divisor_of_all(analysis, first), divisor_of_all(analysis, second)));
}

static Line of_result(const Analysis *analysis, const IrOp *op, IrType type, int axis) {
    const IrValue *source = op->operand_count ? op->operands[0] : NULL;
    if (ir_is_elementwise(op->code) || (op->code == IR_LOAD && !op->attributes.is_volatile))
        return of_elementwise(analysis, op, axis);
    if (!source) {
        if (op->code == IR_RANGE)
            return make_line(type.shape[0], 1, LARGEST);
        return make_line(1, 1, op->code == IR_CONSTANT ? power_in(op->attributes.bits) : 1);
    }
    switch (op->code) {
    case IR_SPLAT:
    case IR_BROADCAST:
        if (source->type.shape[axis] == type.shape[axis])
            return line_of(analysis->facts, source, axis);
        return make_line(1, LARGEST, divisor_of_all(analysis, source));
    case IR_RESHAPE:
        return of_reshape(analysis, op, axis);
    case IR_PERMUTE:
        return line_of(analysis->facts, source, op->attributes.order[axis]);
    case IR_JOIN:
        return of_join(analysis, op, axis);
    case IR_SPLIT:
        return line_of(analysis->facts, source, axis);
    default:
        return make_line(1, 1, 1);
    }
}

// Control flow

// Weakens what is known of `receiver` so that it holds for `source` too; returns whether it did.
static bool receive(Analysis *analysis, const IrValue *receiver, const IrValue *source) {
    AxisFacts before = analysis->facts[receiver->id];
    bool looked_negative = analysis->looks_negative[receiver->id];
    Line lines[IR_MAX_RANK];
    for (int axis = 0; axis < axis_count(receiver->type); axis++) {
        lines[axis] = line_of(analysis->facts, source, axis);
        if (before.contiguity[0])
            lines[axis] = either(lines[axis], line_of(analysis->facts, receiver, axis), LARGEST);
    }
    record(analysis, receiver, lines);
    analysis->looks_negative[receiver->id] |= analysis->looks_negative[source->id];
    return looked_negative != analysis->looks_negative[receiver->id] ||
           memcmp(&before, &analysis->facts[receiver->id], sizeof before) != 0;
}

static bool fill_slots(Analysis *analysis, const IrOp *op, int source) {
    bool changed = false;
    for (int i = 0; i < op->result_count; i++) {
        Slot slot = rewrite_slot(op, i);
        for (int r = 0; r < slot.receiver_count; r++)
            changed |= receive(analysis, slot.receivers[r], *slot.sources[source]);
    }
    return changed;
}

static void visit_block(Analysis *analysis, const IrBlock *block);

static void visit_blocks(Analysis *analysis, const IrOp *op) {
    for (int i = 0; i < op->block_count; i++)
        visit_block(analysis, op->blocks[i]);
}

static void visit_control(Analysis *analysis, const IrOp *op) {
    if (op->code == IR_IF) {
        visit_blocks(analysis, op);
        fill_slots(analysis, op, 0);
        fill_slots(analysis, op, 1);
        return;
    }
    if (op->code == IR_FOR) {
        const IrValue *index = op->blocks[0]->arguments[0];
        record_uniform(analysis, index,
                       min(divisor_of_all(analysis, op->operands[0]),
                           divisor_of_all(analysis, op->operands[2])));
        analysis->looks_negative[index->id] = analysis->looks_negative[op->operands[0]->id];
    }
    fill_slots(analysis, op, 0);
    do
        visit_blocks(analysis, op);
    while (fill_slots(analysis, op, 1));
}

static void visit_block(Analysis *analysis, const IrBlock *block) {
    for (const IrOp *op = block->first; op; op = op->next) {
        if (rewrite_has_slots(op)) {
            visit_control(analysis, op);
            continue;
        }
        for (int i = 0; op->block_count && i < op->blocks[0]->argument_count; i++)
            record_uniform(analysis, op->blocks[0]->arguments[i], 1);
        visit_blocks(analysis, op);
        for (int i = 0; i < op->result_count; i++) {
            const IrValue *result = op->results[i];
            Line lines[IR_MAX_RANK];
            for (int axis = 0; axis < axis_count(result->type); axis++)
                lines[axis] = of_result(analysis, op, result->type, axis);
            record(analysis, result, lines);
            analysis->looks_negative[result->id] = looks_negative(analysis, op, result);
        }
    }
}

static AxisFacts *find_facts(Arena *arena, const IrFunction *function, Analysis analysis) {
    analysis.facts = ARENA_ARRAY(arena, AxisFacts, function->value_count);
    analysis.looks_negative = ARENA_ARRAY(arena, bool, function->value_count);
    for (int i = 0; i < function->body->argument_count; i++) {
        const Parameter *parameter = &function->parameters[i];
        const IrValue *argument = function->body->arguments[i];
        int natural = parameter->pointer ? dtype_bytes(parameter->dtype) : 1;
        record_uniform(&analysis, argument, max(natural, power_in((uint64_t)parameter->divisor)));
        analysis.looks_negative[argument->id] =
            rewrite_is_integer(argument->type) && analysis.ranges[argument->id].low < 0;
    }
    visit_block(&analysis, function->body);
    return analysis.facts;
}

static bool claims_contiguity(const IrFunction *function) {
    IR_WALK (op, function->body)
        if (op->code == IR_HINT && op->attributes.hint == IR_HINT_CONTIGUOUS)
            return true;
    return false;
}

static AxisFacts *analyse(Arena *arena, const IrFunction *function, bool trusting) {
    Analysis analysis = {.ranges = ranges_compute(arena, function), .trusting = trusting};
    AxisFacts *facts = find_facts(arena, function, analysis);
    analysis.ignores_tile_hints = true;
    const AxisFacts *unhinted =
        claims_contiguity(function) ? find_facts(arena, function, analysis) : facts;
    for (int id = 0; id < function->value_count; id++)
        memcpy(facts[id].unhinted_contiguity, unhinted[id].contiguity, sizeof facts->contiguity);
    return facts;
}

AxisFacts *axis_facts_compute(Arena *arena, const IrFunction *function) {
    return analyse(arena, function, true);
}

AxisFacts *axis_facts_prove(Arena *arena, const IrFunction *function) {
    return analyse(arena, function, false);
}

int axis_facts_access_width(const AxisFacts *facts, const IrValue *pointers, const IrValue *mask,
                            int axis) {
    int width = aligned_run(line_of(facts, pointers, axis));
    return mask ? min(width, facts[mask->id].constancy[axis]) : width;
}
