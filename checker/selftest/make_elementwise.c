// Productions that work element by element. Triton widens some results, so they are cast back.
#include "checker/selftest/grammar.h"

#include <math.h>

// `pattern` names its operands a, b and c as $a, $b and $c, and the widest shift as $w.
typedef struct {
    const char *pattern;
    double operand_size; // floats are kept within this
    double size;         // of the result; 0 for the sum of the operands', -1 for their product
} Formula;

static const Formula INTEGER_FORMULAS[] = {
    {.pattern = "$a + $b"},
    {.pattern = "$a - $b"},
    {.pattern = "$a * $b"},
    {.pattern = "$a * 3 + $b"},
    {.pattern = "$a // (($b & 7) + 1)"},
    {.pattern = "$a % (($b & 31) + 1)"},
    {.pattern = "$a // 8 + $a % 4"},
    {.pattern = "$a << ($b & $w)"},
    {.pattern = "$a >> ($b & $w)"},
    {.pattern = "($a >> 4) & 15"},
    {.pattern = "tl.minimum($a, $b)"},
    {.pattern = "tl.maximum($a, $b)"},
    {.pattern = "tl.abs($a)"},
    // These also serve bools.
    {.pattern = "$a & $b"},
    {.pattern = "$a | $b"},
    {.pattern = "$a ^ $b"},
    {.pattern = "~$a"},
};
enum { BOOL_FORMULA_COUNT = 4 };

static const Formula FLOAT_FORMULAS[] = {
    {"$a + $b", 1e4, 0},
    {"$a + $b", 1e4, 0},
    {"$a - $b", 1e4, 0},
    {"$a * $b", 128, -1},
    {"$a * $b + $c", 128, 2e4},
    {"tl.fma($a, $b, $c)", 128, 2e4},
    {"$a * 0.375", 3e4, 0},
    {"$a / (tl.abs($b) + 1)", 1e4, 0},
    // These are exact.
    {"tl.minimum($a, $b)", 1e6, 0},
    {"tl.maximum($a, $b)", 1e6, 0},
    {"tl.abs($a)", 1e6, 0},
    {"-$a", 1e6, 0},
};
enum { EXACT_FORMULA_COUNT = 4 };

static const Formula FUNCTIONS[] = {
    {"tl.exp($a)", 4, 55},
    {"tl.exp2($a)", 4, 16},
    {"tl.log(tl.abs($a) + 0.5)", 1e6, 15},
    {"tl.log2(tl.abs($a) + 0.5)", 1e6, 21},
    {"tl.sqrt(tl.abs($a))", 1e4, 100},
    {"tl.rsqrt(tl.abs($a) + 1)", 1e6, 1},
    {"tl.sin($a)", 16, 1},
    {"tl.cos($a)", 16, 1},
    {"tl.erf($a)", 4, 1},
    {"tl.sigmoid($a)", 16, 1},
    {"tl.floor($a)", 1e4, 1e4},
    {"libdevice.tanh($a)", 4, 1},
};

static Variable apply(Generator *self, IrType type, int depth, const Formula *formula) {
    Text text = {.arena = self->arena};
    Variable operands[3] = {0};
    for (const char *at = formula->pattern; *at; at++) {
        if (*at != '$') {
            text_append_bytes(&text, at, 1);
        } else if (*++at == 'w') {
            text_format(&text, "%d", dtype_bits(type.dtype) - 1);
        } else {
            Variable *operand = &operands[*at - 'a'];
            if (!operand->name)
                *operand = within(self, make_value(self, type, *at == 'a' ? depth : depth - 1),
                                  formula->operand_size);
            text_append(&text, operand->name);
        }
    }
    double size = formula->size > 0   ? formula->size
                  : formula->size < 0 ? operands[0].size * operands[1].size
                                      : operands[0].size + operands[1].size;
    return assign(self, type, size, "(%s).to(%s)", text.data, triton_dtype(type.dtype));
}

// One of the last `count` formulas, or of all if that is 0.
#define PICK_FORMULA(self, table, count) \
    (&(table)[COUNT_OF(table) - 1 - pick(self, (count) > 0 ? (count) : COUNT_OF(table))])

static Variable compare(Generator *self, IrType type, int depth, bool exact) {
    IrType compared = ir_with_dtype(type, random_dtype(self));
    if (is_fp8(compared.dtype))
        compared.dtype = DTYPE_FP32;
    Variable left = (exact ? make_exact : make_value)(self, compared, depth);
    Variable right = (exact ? make_exact : make_value)(self, compared, depth - 1);
    const char *predicate = ONE_OF(self, Word, "<", "<=", ">", ">=", "<", ">", "==", "!=");
    return assign(self, ir_with_dtype(type, DTYPE_BOOL), 1, "%s %s %s", left.name, predicate,
                  right.name);
}

Variable make_arithmetic(Generator *self, IrType type, int depth) {
    if (is_fp8(type.dtype))
        return (Variable){0};
    if (dtype_is_float(type.dtype))
        return apply(self, type, depth,
                     PICK_FORMULA(self, FLOAT_FORMULAS, self->exact ? EXACT_FORMULA_COUNT : 0));
    bool is_bool = type.dtype == DTYPE_BOOL;
    if (is_bool && chance(self, 70))
        return compare(self, type, depth, true);
    return apply(self, type, depth,
                 PICK_FORMULA(self, INTEGER_FORMULAS, is_bool ? BOOL_FORMULA_COUNT : 0));
}

Variable make_function(Generator *self, IrType type, int depth) {
    if (self->exact || type.dtype != DTYPE_FP32)
        return (Variable){0};
    return apply(self, type, depth, PICK_FORMULA(self, FUNCTIONS, 0));
}

Variable make_choice(Generator *self, IrType type, int depth) {
    Variable condition = chance(self, 50)
                             ? compare(self, type, depth - 1, self->exact)
                             : make_value(self, ir_with_dtype(type, DTYPE_BOOL), depth - 1);
    Variable if_true = make_value(self, type, depth);
    Variable if_false = make_value(self, type, depth - 1);
    return assign(self, type, fmax(if_true.size, if_false.size), "tl.where(%s, %s, %s)",
                  condition.name, if_true.name, if_false.name);
}

// Triton converts fp8 only to and from the other floats of up to 32 bits.
static DType cast_source(Generator *self, DType to) {
    if (is_fp8(to))
        return ONE_OF(self, DType, DTYPE_FP32, DTYPE_FP16, DTYPE_BF16);
    if (self->wants_dot)
        return DTYPE_FP32;
    DType from = random_dtype(self);
    return is_fp8(from) && (!dtype_is_float(to) || to == DTYPE_FP64) ? DTYPE_FP32 : from;
}

Variable make_cast(Generator *self, IrType type, int depth) {
    const char *to = triton_dtype(type.dtype);
    IrType source = ir_with_dtype(type, cast_source(self, type.dtype));
    bool from_float = dtype_is_float(source.dtype);
    bool to_float = dtype_is_float(type.dtype);
    // Only a loaded float has known bits: the maximum of two zeros may have either sign.
    if (!to_float && dtype_bits(source.dtype) == dtype_bits(type.dtype) && chance(self, 30))
        return assign(self, type, 0, "%s.to(%s, bitcast=True)", make_load(self, source, 0).name,
                      to);
    Variable value = make_value(self, source, depth);
    if (to_float && !from_float && value.size > 256)
        return assign(self, type, 256, "(%s %% 251).to(%s)", value.name, to);
    if (to_float)
        value = within(self, value,
                       is_fp8(type.dtype)         ? 448
                       : type.dtype == DTYPE_FP16 ? 3e4
                                                  : 1e6);
    if (to_float || !from_float || type.dtype == DTYPE_BOOL)
        return assign(self, type, value.size * 1.125, "%s.to(%s)", value.name, to);
    value = within(self, value, 15);
    return assign(self, type, 0,
                  dtype_is_signed(type.dtype) ? "(%s * 8).to(%s)" : "tl.abs(%s * 8).to(%s)",
                  value.name, to);
}

Variable make_constant(Generator *self, IrType type, int depth) {
    (void)depth;
    const char *dtype = triton_dtype(type.dtype);
    if (is_fp8(type.dtype))
        return (Variable){0};
    if (type.rank == 0)
        return assign(self, type, 8, "(pid %% 3 + %s).to(%s)",
                      integer_argument(self, pick(self, 5)), dtype);
    if (chance(self, 25))
        return assign(self, type, 4, "tl.full(%s, %d, %s)", shape_of(self, type),
                      pick(self, type.dtype == DTYPE_BOOL ? 2 : 5), dtype);
    Text sum = {.arena = self->arena};
    for (int axis = 0; axis < type.rank; axis++)
        text_format(&sum, " + tl.arange(0, %d)%s * %d", type.shape[axis],
                    along(self, axis, type.rank), 1 + pick(self, 5));
    return assign(self, type, 16, "((pid%s) %% %d).to(%s)", sum.data, 2 + pick(self, 15), dtype);
}
