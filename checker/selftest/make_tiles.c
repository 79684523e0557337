// Productions that move or combine elements, which is where layouts go wrong.
#include "checker/selftest/grammar.h"

#include <math.h>

enum { MOST_RANK = 4 };

static IrType with_axis(IrType type, int axis, int side) {
    for (int i = type.rank++; i > axis; i--)
        type.shape[i] = type.shape[i - 1];
    type.shape[axis] = side;
    return type;
}

// A side for a new axis of `type`, or 0 if there is no room for one.
static int random_side(Generator *self, IrType type) {
    int room = most_elements(self) / ir_element_count(type);
    if (room < 2)
        return 0;
    int most = __builtin_ctz((unsigned)room);
    return 1 << (most - pick(self, most < 7 ? most + 1 : 8));
}

Variable make_broadcast(Generator *self, IrType type, int depth) {
    if (type.rank == 0)
        return (Variable){0};
    int axis = pick(self, type.rank);
    if (type.rank > 1 && chance(self, 70)) {
        Variable value = make_value(self, ir_without_axis(type, axis), depth);
        return assign(self, type, value.size, "tl.broadcast_to(tl.expand_dims(%s, %d), %s)",
                      value.name, axis, shape_of(self, type));
    }
    IrType source = chance(self, 40) ? ir_element_type(type) : type;
    source.shape[axis] = source.rank > 0;
    Variable value = make_value(self, source, depth);
    return assign(self, type, value.size, "tl.broadcast_to(%s, %s)", value.name,
                  shape_of(self, type));
}

static bool can_add(const Generator *self, DType dtype) {
    return dtype_is_float(dtype) ? !self->exact && !is_fp8(dtype) : dtype != DTYPE_BOOL;
}

// Terms for a sum of `count` that cannot overflow.
static Variable make_terms(Generator *self, IrType type, int depth, int count) {
    return within(self, make_value(self, type, depth),
                  (type.dtype == DTYPE_FP16 ? 3e4 : 1e9) / count);
}

Variable make_reduction(Generator *self, IrType type, int depth) {
    int side = random_side(self, type);
    if (side == 0 || type.rank == MOST_RANK || is_fp8(type.dtype))
        return (Variable){0};
    int axis = pick(self, type.rank + 1);
    IrType source = with_axis(type, axis, side);
    const char *dtype = triton_dtype(type.dtype);
    if (type.dtype == DTYPE_INT32 && chance(self, 30)) {
        source.dtype = ONE_OF(self, DType, DTYPE_FP32, DTYPE_FP16, DTYPE_INT32);
        Variable value = make_value(self, source, depth);
        return assign(self, type, 0, "tl.%s(%s, %d)", ONE_OF(self, Word, "argmax", "argmin"),
                      value.name, axis);
    }
    if (can_add(self, type.dtype) && chance(self, 60)) {
        Variable value = make_terms(self, source, depth, side);
        return assign(self, type, value.size * side, "tl.sum(%s, %d).to(%s)", value.name, axis,
                      dtype);
    }
    Variable value = make_value(self, source, depth);
    if (chance(self, 20))
        return assign(self, type, value.size, "tl.reduce(%s, %d, larger)", value.name, axis);
    const char *function =
        ONE_OF(self, Word, "max", "min", dtype_is_float(type.dtype) ? "max" : "xor_sum");
    return assign(self, type, value.size, "tl.%s(%s, %d).to(%s)", function, value.name, axis,
                  dtype);
}

Variable make_scan(Generator *self, IrType type, int depth) {
    if (type.rank == 0 || is_fp8(type.dtype))
        return (Variable){0};
    int axis = pick(self, type.rank);
    int side = type.shape[axis];
    const char *reverse = chance(self, 30) ? "True" : "False";
    if (type.dtype == DTYPE_INT32 && chance(self, 50)) {
        Variable scale = make_value(self, type, depth - 1);
        Variable shift = make_value(self, type, depth);
        return assign(self, type, 0,
                      "tl.associative_scan((%s | 1, %s), %d, compose, reverse=%s)[1]", scale.name,
                      shift.name, axis, reverse);
    }
    if (can_add(self, type.dtype) && chance(self, 75)) {
        Variable value = make_terms(self, type, depth, side);
        return assign(self, type, value.size * side, "tl.cumsum(%s, %d, reverse=%s).to(%s)",
                      value.name, axis, reverse, triton_dtype(type.dtype));
    }
    Variable value = make_value(self, type, depth);
    return assign(self, type, value.size, "tl.associative_scan(%s, %d, larger, reverse=%s)",
                  value.name, axis, reverse);
}

Variable make_reshape(Generator *self, IrType type, int depth) {
    if (type.rank == 0)
        return (Variable){0};
    IrType source = ir_with_shape(type, 1 + pick(self, 3), (int[]){1, 1, 1});
    for (int count = ir_element_count(type); count > 1; count /= 2)
        source.shape[pick(self, source.rank)] *= 2;
    Variable value = make_value(self, source, depth);
    return assign(self, type, value.size, "tl.reshape(%s, %s)", value.name, shape_of(self, type));
}

Variable make_permute(Generator *self, IrType type, int depth) {
    if (type.rank < 2)
        return (Variable){0};
    int order[IR_MAX_RANK] = {1, 0, 2, 3};
    if (type.rank > 2)
        random_shuffle(&self->random, order, type.rank);
    IrType source = type;
    for (int axis = 0; axis < type.rank; axis++)
        source.shape[order[axis]] = type.shape[axis];
    Variable value = make_value(self, source, depth);
    return assign(self, type, value.size, "tl.permute(%s, %s)", value.name,
                  tuple_of(self, order, type.rank));
}

Variable make_split(Generator *self, IrType type, int depth) {
    if (type.rank == 0 || type.rank == MOST_RANK || ir_element_count(type) >= most_elements(self))
        return (Variable){0};
    Variable value = make_value(self, with_axis(type, type.rank, 2), depth);
    Variable halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = (Variable){new_name(self, "v"), type, value.exact, value.size};
    write_line(self, "%s, %s = tl.split(%s)", halves[0].name, halves[1].name, value.name);
    int chosen = pick(self, 2);
    LIST_PUSH(self->arena, &self->visible, halves[1 - chosen]);
    return halves[chosen];
}

Variable make_join(Generator *self, IrType type, int depth) {
    int last = type.rank - 1;
    if (type.rank == 0 || type.shape[last] < 2 || (type.shape[last] > 2 && chance(self, 60)))
        return (Variable){0};
    bool joins = type.shape[last] == 2 && type.rank > 1;
    IrType half = joins ? ir_without_axis(type, last) : type;
    half.shape[last] /= 2;
    Variable left = make_value(self, half, depth);
    Variable right = make_value(self, half, depth - 1);
    return assign(self, type, fmax(left.size, right.size), "tl.%s(%s, %s)",
                  joins ? "join" : "interleave", left.name, right.name);
}

Variable make_gather(Generator *self, IrType type, int depth) {
    if (type.rank == 0)
        return (Variable){0};
    int axis = pick(self, type.rank);
    IrType source = type;
    int side = random_side(self, ir_without_axis(type, axis));
    if (side > 0 && chance(self, 50))
        source.shape[axis] = side;
    Variable value = make_value(self, source, depth);
    Variable indices = make_value(self, ir_with_dtype(type, DTYPE_INT32), depth - 2);
    return assign(self, type, value.size, "tl.gather(%s, %s & %d, %d)", value.name, indices.name,
                  source.shape[axis] - 1, axis);
}

Variable make_histogram(Generator *self, IrType type, int depth) {
    if (type.dtype != DTYPE_INT32 || type.rank != 1 || type.shape[0] > 256)
        return (Variable){0};
    IrType source = type;
    source.shape[0] = random_side(self, ir_element_type(type));
    Variable value = make_value(self, source, depth);
    return assign(self, type, 0, "tl.histogram(%s & %d, %d)", value.name, type.shape[0] - 1,
                  type.shape[0]);
}

// DTYPE_COUNT if no dot gives `result`.
static DType dot_operand_dtype(Generator *self, DType result) {
    if (result == DTYPE_INT32)
        return DTYPE_INT8;
    if (self->exact)
        return DTYPE_COUNT;
    if (result == DTYPE_FP32)
        return ONE_OF(self, DType, DTYPE_FP16, DTYPE_FP16, DTYPE_FP16, DTYPE_BF16, DTYPE_BF16,
                      DTYPE_BF16, DTYPE_FP32, DTYPE_FP32, DTYPE_FP8E4M3, DTYPE_FP8E5M2);
    return (result == DTYPE_FP16 || result == DTYPE_FP64) && chance(self, 25) ? result
                                                                              : DTYPE_COUNT;
}

// A load as it is, transposed, or widened from a narrower type.
static Variable make_tidy_operand(Generator *self, IrType type) {
    if (type.rank == 2 && chance(self, 15)) {
        IrType turned = ir_with_shape(type, 2, (int[]){type.shape[1], type.shape[0]});
        return assign(self, type, 2, "tl.trans(%s)", make_load(self, turned, 0).name);
    }
    if (dtype_bits(type.dtype) == 16 && chance(self, 12)) {
        Variable narrow =
            make_load(self, ir_with_dtype(type, ONE_OF(self, DType, DTYPE_INT8, DTYPE_FP8E4M3)), 0);
        return assign(self, type, narrow.size, "%s.to(%s)", narrow.name, triton_dtype(type.dtype));
    }
    return make_load(self, type, 0);
}

// Most operands come straight from memory, as they do in real kernels; some from another dot.
static Variable make_operand(Generator *self, IrType type, int depth, double size) {
    if (self->tidy && chance(self, 75)) {
        self->wants_dot = false;
        return within(self, make_tidy_operand(self, type), size);
    }
    self->wants_dot = depth > 1 && chance(self, self->tidy ? 50 : 15);
    Variable value = self->wants_dot || chance(self, 35) ? make_value(self, type, depth)
                                                         : make_value(self, type, 0);
    self->wants_dot = false;
    return within(self, value, size);
}

Variable make_dot_onto(Generator *self, IrType type, int depth, const Variable *sum) {
    int last = type.rank - 1;
    if (type.rank < 2 || type.rank > 3 || type.shape[last] < 16 || type.shape[last - 1] < 16)
        return (Variable){0};
    DType dtype = dot_operand_dtype(self, type.dtype);
    if (dtype == DTYPE_COUNT)
        return (Variable){0};
    IrType left = ir_with_dtype(type, dtype);
    IrType right = left;
    int inner = ONE_OF(self, int, 16, 32, 32, 64, 64, 128);
    int widest = type.shape[last] > type.shape[last - 1] ? type.shape[last] : type.shape[last - 1];
    while (inner > 16 && inner * widest * dtype_bytes(dtype) * (last == 2 ? type.shape[0] : 1) >
                             4 * most_elements(self))
        inner /= 2;
    inner = dtype_bits(dtype) == 8 && inner < 32 ? 32 : inner;
    left.shape[last] = right.shape[last - 1] = inner;
    double size = type.dtype == DTYPE_FP16 ? 4 : 1024;
    Variable a = make_operand(self, left, depth, size);
    Variable b = make_operand(self, right, depth - 1, size);
    const char *options =
        type.dtype == DTYPE_FP32 ? "" : FORMAT(self, ", out_dtype=%s", triton_dtype(type.dtype));
    if (dtype == DTYPE_FP32)
        options = ONE_OF(self, Word, "", "", ", input_precision=\"ieee\"",
                         ", input_precision=\"tf32x3\"");
    return assign(self, type, a.size * b.size * inner + (sum ? sum->size : 0),
                  "tl.dot(%s, %s%s%s%s)", a.name, b.name, sum ? ", " : "", sum ? sum->name : "",
                  options);
}

Variable make_dot(Generator *self, IrType type, int depth) {
    Variable product = make_dot_onto(self, type, depth, NULL);
    // The type cannot come from a dot, so stop insisting.
    if (!product.name && chance(self, 10))
        self->wants_dot = false;
    return product;
}
