// The builtins that work element by element: casts, selection, math, libdevice and inline PTX.
#include "compiler/frontend/builtins.h"
#include "compiler/ir/library.h"

#include <string.h>

static PyValue *to_tensor(Lowering *self, const Invocation *call) {
    return value_of(self, lower_tensor(self, call->at[0]));
}

static bool is_fp8e4b15(const PyValue *dtype) {
    return dtype->kind == PY_EXTERNAL && strcmp(dtype->string, FP8E4B15_NAME) == 0;
}

static PyValue *cast_fp8e4b15(Lowering *self, PyValue *input, PyValue *dtype, PyValue *bitcast) {
    bool decodes = value_is(input, &fp8e4b15_class);
    if (decodes && is_fp8e4b15(dtype))
        return input;
    PyValue *values[] = {decodes ? input->items.items[0] : input,
                         py_bool(self->py, lower_flag(self, bitcast, false)), dtype};
    PyCall call = {.values = values, .count = decodes ? 3 : 2};
    if (decodes)
        return lower_builtin(self, "_from_fp8e4b15", call);
    PyValue *result = py_foreign(self->py, &fp8e4b15_class, NULL);
    LIST_PUSH(self->arena, &result->items, lower_builtin(self, "_to_fp8e4b15", call));
    return result;
}

static PyValue *cast(Lowering *self, const Invocation *call) {
    // The IR has no type for such a pointer, so prelude.py has an aggregate.
    if (py_is_pointer_to_other_type(call->at[1]))
        return lower_builtin(
            self, "_cast_pointer",
            (PyCall){.values = (PyValue *[]){call->at[0], call->at[1]}, .count = 2});
    if (value_is(call->at[0], &fp8e4b15_class) || is_fp8e4b15(call->at[1]))
        return cast_fp8e4b15(self, call->at[0], call->at[1], call->at[3]);
    static const char *const roundings[] = {NULL, "rtne", "rtz"};
    IrValue *input = lower_tensor(self, call->at[0]);
    int rounding = lower_choice(self, call->at[2], "the rounding", roundings, COUNT_OF(roundings));
    bool keeps_bits = lower_flag(self, call->at[3], false);
    IrType to = {0};
    if (!lower_element_type(self, call->at[1], &to))
        return NULL;
    IrType from = input->type;
    if (from.pointer || to.pointer || from.dtype == to.dtype)
        return value_of(self, lower_convert(self, input, to));
    if (keeps_bits && dtype_bits(from.dtype) != dtype_bits(to.dtype))
        return lower_fail(self, "cannot bitcast %s to %s: their widths differ",
                          dtype_name(from.dtype), dtype_name(to.dtype));
    if (rounding && !keeps_bits &&
        !(dtype_is_float(from.dtype) && dtype_is_float(to.dtype) &&
          dtype_bits(to.dtype) < dtype_bits(from.dtype)))
        return lower_fail(self, "fp_downcast_rounding is for narrowing floats, not for %s to %s",
                          dtype_name(from.dtype), dtype_name(to.dtype));
    if (keeps_bits)
        lower_reads_sign(self, input);
    IrValue *result = ir_unary(&self->builder, keeps_bits ? IR_BITCAST : IR_CAST,
                               ir_with_dtype(from, to.dtype), input);
    result->op->attributes.toward_zero = rounding == 2 && !keeps_bits;
    return value_of(self, result);
}

static PyValue *where(Lowering *self, const Invocation *call) {
    IrValue *operands[3] = {lower_cast(self, lower_tensor(self, call->at[0]), DTYPE_BOOL),
                            value_tensor(call->at[1]), value_tensor(call->at[2])};
    bool chooses_pointers =
        operands[1] && operands[2] && operands[1]->type.pointer &&
        ir_type_equal(ir_element_type(operands[1]->type), ir_element_type(operands[2]->type));
    if (!chooses_pointers)
        lower_promote(self, call->at[1], call->at[2], false, operands + 1);
    if (!lower_broadcast(self, operands, 3))
        return NULL;
    return value_of(self, ir_select(&self->builder, operands[0], operands[1], operands[2]));
}

static PyValue *arithmetic(Lowering *self, const Invocation *call) {
    IrValue *result = lower_tensor_binary(self, call->variant, call->at[0], call->at[1]);
    if (lower_flag(self, call->at[2], true))
        lower_check_overflow(self, result);
    return value_of(self, result);
}

static PyValue *logical(Lowering *self, const Invocation *call) {
    IrValue *both[] = {lower_tensor(self, call->at[0]), lower_tensor(self, call->at[1])};
    if (!lower_broadcast(self, both, 2))
        return NULL;
    for (int i = 0; i < 2; i++)
        if (both[i]->type.dtype != DTYPE_BOOL || both[i]->type.pointer)
            return lower_fail_because(self, "`and` and `or` need bools",
                                      "`and` and `or` need bools at run time, not %s",
                                      type_describe(self, both[i]->type));
    return value_of(self, lower_arithmetic(self, call->variant, both[0], both[1]));
}

static PyValue *widen_bfloat(Lowering *self, PyValue *value) {
    IrValue *tensor = value_tensor(value);
    if (!tensor || tensor->type.dtype != DTYPE_BF16 ||
        lower_meets_change(self, CHANGE_BFLOAT_STAYS))
        return value;
    return value_of(self, lower_cast(self, tensor, DTYPE_FP32));
}

// Brings two or three operands to one type and shape.
static bool promote_all(Lowering *self, PyValue *const *given, int count, IrValue **promoted) {
    TRY(!self->failed);
    bool is_weak = lower_numbers_are_weak(self, given, count, true);
    PyValue *operands[3] = {0};
    for (int i = 0; i < count; i++)
        operands[i] = is_weak ? given[i] : lower_decay(self, given[i]);
    if (count == 2)
        return lower_promote(self, operands[0], operands[1], false, promoted);
    // The tensors settle on a type before the numbers are asked.
    PyValue *widest = NULL;
    IrValue *both[2];
    for (int i = 0; i < 2 * count; i++) {
        PyValue *operand = operands[i % count];
        if (value_is_number(operand) != (i >= count))
            continue;
        TRY(!widest || lower_promote(self, widest, operand, false, both));
        widest = widest ? value_of(self, both[0]) : lower_decay(self, operand);
    }
    for (int i = 0; i < count; i++) {
        TRY(lower_promote(self, widest, operands[i], false, both));
        promoted[i] = both[1];
    }
    return true;
}

static bool propagates_nan(Lowering *self, PyValue *option) {
    if (!option)
        return false;
    const char *name = option->kind == PY_EXTERNAL ? strstr(option->string, "PropagateNan.") : NULL;
    if (!name)
        return lower_fail(self, "propagate_nan must be a tl.PropagateNan, not %s",
                          value_describe(self, option));
    return strcmp(name, "PropagateNan.ALL") == 0;
}

static IrValue *choose_extreme(Lowering *self, IrOpcode code, IrValue *left, IrValue *right,
                               bool propagate_nan) {
    IrValue *result = lower_arithmetic(self, code, left, right);
    IrOp *op = result->op->code == IR_CAST ? result->op->operands[0]->op : result->op; // fp8
    op->attributes.propagate_nan = propagate_nan && dtype_is_float(result->type.dtype);
    return result;
}

// tl.minimum, tl.maximum, and with no variant tl.clamp.
static PyValue *extremum(Lowering *self, const Invocation *call) {
    int count = call->variant ? 2 : 3;
    PyValue *given[3];
    for (int i = 0; i < count; i++)
        given[i] = widen_bfloat(self, call->at[i]);
    bool propagate_nan = propagates_nan(self, call->at[count]);
    IrValue *operands[3];
    if (!promote_all(self, given, count, operands))
        return NULL;
    IrValue *result = choose_extreme(self, call->variant ? call->variant : IR_MAXIMUM, operands[0],
                                     operands[1], propagate_nan);
    if (count == 3)
        result = choose_extreme(self, IR_MINIMUM, result, operands[2], propagate_nan);
    return value_of(self, result);
}

static PyValue *absolute(Lowering *self, const Invocation *call) {
    IrValue *input = lower_tensor(self, call->at[0]);
    if (!input)
        return NULL;
    DType dtype = input->type.dtype;
    if (!dtype_is_float(dtype) && !dtype_is_signed(dtype))
        return value_of(self, input);
    if (input->type.pointer)
        return lower_fail(self, "tl.abs cannot take a pointer");
    if (dtype_is_float(dtype) && dtype_bits(dtype) == 8) {
        IrBuilder *builder = &self->builder;
        IrValue *bits =
            ir_unary(builder, IR_BITCAST, ir_with_dtype(input->type, DTYPE_UINT8), input);
        bits = ir_binary(builder, IR_AND, bits, ir_integer(builder, bits->type, INT8_MAX));
        return value_of(self, ir_unary(builder, IR_BITCAST, input->type, bits));
    }
    return value_of(self, ir_unary(&self->builder, IR_ABS, input->type, input));
}

static PyValue *math(Lowering *self, const Invocation *call) {
    IrValue *input = lower_tensor(self, call->at[0]);
    if (!input)
        return NULL;
    if (input->type.pointer || (input->type.dtype != DTYPE_FP32 && input->type.dtype != DTYPE_FP64))
        return lower_fail_because(self, "a math function needs fp32 or fp64",
                                  "tl.%s needs fp32 or fp64, not %s", call->name,
                                  type_describe(self, input->type));
    IrValue *result = ir_unary(&self->builder, IR_MATH, input->type, input);
    result->op->attributes.math = call->variant;
    result->op->attributes.precise = strcmp(call->name, "sqrt_rn") == 0;
    return value_of(self, result);
}

// tl.fdiv, tl.div_rn, tl.fma and tl.umulhi.
static PyValue *special_arithmetic(Lowering *self, const Invocation *call) {
    IrOpcode code = call->variant;
    int count = code == IR_FMA ? 3 : 2;
    bool precise = strcmp(call->name, "div_rn") == 0 ||
                   (code == IR_DIVIDE && lower_flag(self, call->at[2], false));
    IrValue *operands[3];
    if (!promote_all(self, call->at, count, operands))
        return NULL;
    DType common = operands[0]->type.dtype;
    if (code == IR_DIVIDE && dtype_is_float(common) && dtype_bits(common) < 32 &&
        lower_meets_change(self, CHANGE_WIDE_DIVISION)) {
        lower_promote(self, call->at[0], call->at[1], true, operands);
        if (self->failed)
            return NULL;
    }
    IrType type = operands[0]->type;
    bool wants_integers = code == IR_MULTIPLY_HIGH;
    if (dtype_is_float(type.dtype) == wants_integers ||
        dtype_bits(type.dtype) < (wants_integers ? 32 : 16))
        return lower_fail_because(self, "a math function cannot take this type",
                                  "tl.%s cannot take %s", call->name, type_describe(self, type));
    IrValue *result = ir_build_value(&self->builder, code, type, operands, count);
    result->op->attributes.precise = precise;
    return value_of(self, result);
}

static bool accepts(const IrLibraryFunction *function, IrValue *const *operands, int count) {
    TRY(ir_library_operand_count(function) == count);
    for (int i = 0; i < count; i++)
        TRY(!operands[i]->type.pointer && operands[i]->type.dtype == function->operands[i]);
    return true;
}

static IrValue *call_overload(Lowering *self, const IrLibraryFunction *function, IrValue **operands,
                              int count) {
    if (!lower_broadcast(self, operands, count))
        return NULL;
    IrType type = ir_with_dtype(operands[0]->type, function->result);
    IrValue *result = ir_build_value(&self->builder, IR_LIBRARY_CALL, type, operands, count);
    result->op->attributes.text = function->symbol;
    return result;
}

int library_parameter(const char *keyword) {
    bool is_numbered = strlen(keyword) == 4 && strncmp(keyword, "arg", 3) == 0;
    return is_numbered && keyword[3] >= '0' && keyword[3] <= '3' ? keyword[3] - '0' : -1;
}

PyValue *lower_library_call(Lowering *self, const char *name, PyCall call) {
    IrValue **operands = ARENA_ARRAY(self->arena, IrValue *, call.count);
    if (call.count && call.names && call.names[call.count - 1] &&
        strcmp(call.names[call.count - 1], "_semantic") == 0)
        call.count--;
    for (int i = 0; i < call.count; i++) {
        int place = call.names && call.names[i] ? library_parameter(call.names[i]) : i;
        if (place < 0 || place >= call.count || operands[place])
            return lower_fail(self, "libdevice.%s cannot take '%s' here", name, call.names[i]);
        operands[place] = lower_tensor(self, call.values[i]);
        if (py_is_listed("atan2 copysign signbit", name))
            lower_reads_sign(self, operands[place]);
    }
    if (self->failed)
        return NULL;
    int count = 0;
    const IrLibraryFunction *functions = ir_library_functions(&count);
    Text overloads = {.arena = self->arena};
    for (const IrLibraryFunction *function = functions; function < functions + count; function++) {
        if (strcmp(function->name, name) != 0)
            continue;
        if (accepts(function, operands, call.count)) {
            IrValue *result = call_overload(self, function, operands, call.count);
            bool is_test = strncmp(name, "is", 2) == 0 || strcmp(name, "finitef") == 0;
            return value_of(self, is_test ? lower_cast(self, result, DTYPE_BOOL) : result);
        }
        text_append(&overloads, overloads.length ? " or (" : "(");
        for (int i = 0; i < ir_library_operand_count(function); i++)
            text_format(&overloads, "%s%s", i ? ", " : "", dtype_name(function->operands[i]));
        text_append(&overloads, ")");
    }
    return lower_fail_because(self, "a libdevice function cannot take these types",
                              "libdevice.%s takes %s, not %s", name, text_string(&overloads),
                              value_describe(self, value_of_all(self, operands, call.count)));
}

// The table maps a tuple of dtypes to a symbol and its result's dtype.
static PyValue *call_external(Lowering *self, const Invocation *call) {
    PyValues arguments = lower_items(self, call->at[2]);
    IrValue **operands = ARENA_ARRAY(self->arena, IrValue *, arguments.count);
    for (int i = 0; i < arguments.count; i++) {
        operands[i] = lower_tensor(self, arguments.items[i]);
        arguments.items[i] = lower_attribute(self, value_of(self, operands[i]), "dtype");
    }
    if (self->failed)
        return NULL;
    PyValue *dtypes = py_sequence(self->py, PY_TUPLE, arguments.items, arguments.count);
    PyValues entry =
        lower_items(self, lower_evaluated(self, py_subscript(self->py, call->at[3], dtypes)));
    const char *symbol = lower_string(self, entry.count ? entry.items[0] : NULL, "the symbol");
    const IrLibraryFunction *function = ir_library_find(symbol);
    if (!function || !accepts(function, operands, arguments.count))
        return lower_fail(self, "libdevice has no function '%s' of %s", symbol,
                          value_describe(self, dtypes));
    return value_of(self, call_overload(self, function, operands, arguments.count));
}

static PyValue *inline_assembly(Lowering *self, const Invocation *call) {
    Arena *lasting = self->builder.function->arena;
    IrAttributes attributes = {
        .text = arena_string(lasting, lower_string(self, call->at[0], "asm")),
        .constraints = arena_string(lasting, lower_string(self, call->at[1], "constraints")),
        .is_volatile = !lower_flag(self, call->at[4], true),
        .pack = lower_integer(self, call->at[5], "pack"),
    };
    PyValues arguments = lower_items(self, call->at[2]);
    PyValues dtypes = lower_items(self, call->at[3]);
    if (attributes.pack < 1 || dtypes.count == 0)
        return lower_fail(self, "inline assembly needs a pack of at least 1, and a result");
    IrValue **operands = ARENA_ARRAY(self->arena, IrValue *, arguments.count);
    for (int i = 0; i < arguments.count; i++)
        operands[i] = lower_tensor(self, arguments.items[i]);
    if (arguments.count && !lower_broadcast(self, operands, arguments.count))
        return NULL;
    IrType *types = ARENA_ARRAY(self->arena, IrType, dtypes.count);
    for (int i = 0; i < dtypes.count; i++) {
        if (!lower_element_type(self, dtypes.items[i], &types[i]))
            return NULL;
        if (arguments.count)
            types[i] = ir_with_shape(types[i], operands[0]->type.rank, operands[0]->type.shape);
    }
    IrOp *op =
        ir_build(&self->builder, IR_ASSEMBLY, operands, arguments.count, types, dtypes.count);
    op->attributes = attributes;
    return value_is_sequence(call->at[3]) ? value_of_all(self, op->results, op->result_count)
                                          : value_of(self, op->results[0]);
}

const Builtin elementwise_builtins[] = {
    {"cast", "input dtype fp_downcast_rounding? bitcast?", cast, 0},
    {"to_tensor", "x", to_tensor, 0},
    {"map_elementwise", "scalar_fn *args pack?", lower_map, 0},
    {"where", "condition x y", where, 0},
    {"add", "x y sanitize_overflow?", arithmetic, PY_OP_ADD},
    {"sub", "x y sanitize_overflow?", arithmetic, PY_OP_SUBTRACT},
    {"mul", "x y sanitize_overflow?", arithmetic, PY_OP_MULTIPLY},
    {"logical_and", "self other", logical, IR_AND},
    {"logical_or", "self other", logical, IR_OR},
    {"minimum", "x y propagate_nan?", extremum, IR_MINIMUM},
    {"maximum", "x y propagate_nan?", extremum, IR_MAXIMUM},
    {"clamp", "x min max propagate_nan?", extremum, 0},
    {"abs", "x", absolute, 0},
#define X(name, spelling) {spelling, "x", math, IR_MATH_##name},
    IR_MATH_FUNCTIONS(X)
#undef X
        {"sqrt_rn", "x", math, IR_MATH_SQRT},
    {"fdiv", "x y ieee_rounding? approx?", special_arithmetic, IR_DIVIDE},
    {"div_rn", "x y", special_arithmetic, IR_DIVIDE},
    {"fma", "x y z", special_arithmetic, IR_FMA},
    {"umulhi", "x y", special_arithmetic, IR_MULTIPLY_HIGH},
    {"extern_elementwise", "lib_name lib_path args arg_type_symbol_dict is_pure", call_external, 0},
    {"inline_asm_elementwise", "asm constraints args dtype is_pure pack", inline_assembly, 0},
    {0},
};
