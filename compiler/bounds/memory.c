// Bounds in memory. A pointer's shadow follows its arithmetic, and so points to its element's
// bound. Where it has been lost, in a cast or a choice, the address is compared with each tensor's.
#include "compiler/bounds/rules.h"

#include <math.h>

typedef struct {
    IrBuilder *builder;
    const IrOp *op;
    IrValue *bound;
    IrValue *mask; // or NULL
} Write;

static void emit(const Write *write, IrValue *pointer) {
    IrBuilder *builder = write->builder;
    const IrOp *op = write->op;
    IrValue *operands[] = {pointer, write->bound, write->mask};
    int count = write->mask ? 3 : 2;
    if (op->code == IR_STORE) {
        ir_build(builder, IR_STORE, operands, count, NULL, 0);
        return;
    }
    bool adds = op->code == IR_ATOMIC && op->attributes.atomic == IR_ATOMIC_ADD;
    if (!adds) {
        // As integers, bounds keep their order, and BOUND_UNWRITTEN is below them all.
        for (int i = 0; i < 2; i++) {
            IrType type = operands[i]->type;
            type.dtype = DTYPE_INT32;
            operands[i] = ir_unary(builder, IR_BITCAST, type, operands[i]);
        }
    }
    IrOp *atomic = ir_build(builder, IR_ATOMIC, operands, count, &operands[1]->type, 1);
    atomic->attributes.atomic = adds ? IR_ATOMIC_ADD : IR_ATOMIC_MAXIMUM;
    atomic->attributes.memory_order = IR_RELAXED;
}

static IrValue *address_of(IrBuilder *builder, IrValue *pointer) {
    return ir_unary(builder, IR_BITCAST, ir_with_dtype(pointer->type, DTYPE_UINT64), pointer);
}

static IrValue *with_integer(IrBuilder *builder, IrOpcode code, IrValue *left, int64_t right) {
    return ir_binary(builder, code, left, ir_integer(builder, left->type, right));
}

// Writes the bounds of the lanes that fall in one parameter's tensor.
static void emit_by_address(Write write, const BoundedMemory *memory, int parameter) {
    IrBuilder *builder = write.builder;
    const Tensor *tensor = memory->origins->tensors[parameter];
    IrValue *pointer = write.op->operands[0];
    Extent extent = extent_of(tensor);
    IrValue *base = address_of(builder, builder->function->body->arguments[parameter]);
    IrValue *start = with_integer(builder, IR_SUBTRACT, base, tensor->offset);
    IrValue *offset = ir_binary(builder, IR_SUBTRACT, address_of(builder, pointer),
                                ir_spread(builder, start, pointer->type));
    IrValue *inside =
        ir_compare(builder, IR_LESS, with_integer(builder, IR_SUBTRACT, offset, extent.begin),
                   ir_integer(builder, offset->type, extent.end - extent.begin));
    write.mask = write.mask ? ir_binary(builder, IR_AND, write.mask, inside) : inside;
    if (pointer->type.dtype != tensor->dtype)
        write.bound = estimate_all_or_nothing(builder, write.bound);
    int bytes = memory->storages[tensor->storage].element_bytes;
    IrValue *bounds = ir_spread(builder, memory->bounds[tensor->storage], pointer->type);
    for (int byte = 0; byte < dtype_bytes(pointer->type.dtype); byte += bytes) {
        IrValue *index =
            with_integer(builder, IR_DIVIDE, with_integer(builder, IR_ADD, offset, byte), bytes);
        emit(&write, ir_binary(builder, IR_POINTER_ADD, bounds, index));
    }
}

// The additions may come in any order, so each is charged for several roundings. A config that
// splits the sum further rounds more partial sums, which matters only in a narrow type.
static IrValue *atomic_sum_bound(IrBuilder *builder, const IrOp *op, Shadow term,
                                 const Shadow *uncast) {
    DType dtype = term.value->type.dtype;
    IrValue *size = estimate_add(builder, estimate_magnitude(builder, op->results[0]),
                                 estimate_magnitude(builder, term.value));
    if (uncast->mass && dtype_bits(dtype) < 32)
        size = estimate_add(builder, size,
                            estimate_scale(builder, shadow_partial_size(builder, uncast), 2));
    term.traits.varies = term.traits.rounded = true;
    return estimate_add(builder, shadow_bound(builder, term),
                        estimate_scale(builder, size, 4 * rounding_unit(dtype)));
}

// A last place of fp8 would hide an error of several percent, so an element gets one only if it is
// near a tie. `slack` is for a reference that computes in bf16.
static Shadow round_to_fp8(IrBuilder *builder, const IrOp *cast, Shadow uncast) {
    IrValue *slack = estimate_scale(builder, estimate_magnitude(builder, uncast.value),
                                    2 * rounding_unit(DTYPE_BF16));
    uncast.bias = estimate_add(builder, uncast.bias, slack);
    return rule_probe(builder, cast, &uncast);
}

static IrValue *written_bound(IrBuilder *builder, const IrOp *op, const Shadow *in,
                              const Shadow *uncast) {
    Shadow value = in[op->code == IR_COMPARE_AND_SWAP ? 2 : 1];
    DType dtype = value.value->type.dtype;
    const IrOp *maker = value.value->op;
    if (dtype_is_fp8(dtype) && maker && maker->code == IR_CAST &&
        maker->operands[0] == uncast->value && dtype_is_float(uncast->value->type.dtype))
        value = round_to_fp8(builder, maker, *uncast);
    value = shadow_allow_underflow(builder, value);
    bool sums =
        op->code == IR_ATOMIC && op->attributes.atomic == IR_ATOMIC_ADD && dtype_is_float(dtype);
    IrValue *bound =
        sums ? atomic_sum_bound(builder, op, value, uncast) : shadow_bound(builder, value);
    if (!bound)
        return NULL;
    // The other result may be the larger one, with the larger last place.
    if (dtype_is_float(dtype))
        bound = estimate_scale(builder, bound, 1 + 4 * fmax(rounding_unit(dtype), 0x1p-24));
    // Turns NaN into infinity, and clears the sign of a -0.0 that was loaded.
    bound = estimate_binary(builder, IR_MINIMUM, bound, estimate_constant(builder, INFINITY));
    return estimate_absolute(builder, bound);
}

static void write_bounds(IrBuilder *builder, BoundedMemory *memory, const IrOp *op,
                         const Shadow *in, StorageSet reach, const Shadow *uncast) {
    IrValue *bound = written_bound(builder, op, in, uncast);
    Write write = {builder, op, estimate_or_zero(builder, bound, in->value->type), NULL};
    if (op->code != IR_COMPARE_AND_SWAP && op->operand_count > 2)
        write.mask = op->operands[2];
    if (in->pointer)
        emit(&write, in->pointer);
    for (int i = 0; i < memory->parameter_count; i++) {
        const Tensor *tensor = memory->origins->tensors[i];
        if (!tensor || !(reach & storage_set_of(tensor->storage)))
            continue;
        BoundedStorage *storage = &memory->storages[tensor->storage];
        memory->grew |= bound && !storage->inexact;
        storage->inexact |= bound != NULL;
        if (!in->pointer)
            emit_by_address(write, memory, i);
    }
}

static bool may_be_inexact(const BoundedMemory *memory, StorageSet reach) {
    for (int i = 0; i < memory->parameter_count; i++) {
        const Tensor *tensor = memory->origins->tensors[i];
        if (tensor && reach & storage_set_of(tensor->storage) &&
            memory->storages[tensor->storage].inexact)
            return true;
    }
    return false;
}

static Shadow read_bounds(IrBuilder *builder, const BoundedMemory *memory, const IrOp *op,
                          const Shadow *in, StorageSet reach) {
    Shadow result = {.value = op->results[0]};
    bool masked = op->operand_count > 1;
    IrValue *other = masked ? shadow_bound(builder, in[2]) : NULL;
    IrType type = part_type(PART_BIAS, result.value->type);
    if (in->pointer && may_be_inexact(memory, reach)) {
        IrValue *operands[] = {in->pointer, masked ? in[1].value : NULL,
                               masked ? estimate_or_zero(builder, other, type) : NULL};
        result.bias = rule_repeat(builder, op, operands, &type)->results[0];
    } else if (other) {
        result.bias = ir_select(builder, in[1].value, ir_float(builder, type, 0), other);
    }
    result.traits.varies = result.bias != NULL;
    return result;
}

Shadow rule_access(IrBuilder *builder, BoundedMemory *memory, const IrOp *op, const Shadow *in,
                   StorageSet reach, const Shadow *uncast) {
    if (op->code == IR_LOAD)
        return read_bounds(builder, memory, op, in, reach);
    write_bounds(builder, memory, op, in, reach, uncast);
    return (Shadow){.value = op->result_count > 0 ? op->results[0] : NULL};
}
