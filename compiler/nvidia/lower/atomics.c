// Atomics on global memory.
//
// The instructions themselves are relaxed. One fence before them all and one after give release
// and acquire, at the price of two fences rather than two per element.
#include "compiler/mlir/elementwise.h"
#include "compiler/nvidia/lower/instructions.h"

typedef struct {
    Lowering *lowering;
    const IrOp *op;
    Accessor accessor;
    Tile *values[2];
    Tile *old; // NULL if nothing reads the result
} Atomic;

static const char *scope_name(const IrOp *op) {
    static const char *const names[] = {
        [IR_SCOPE_DEVICE] = "gpu", [IR_SCOPE_PROGRAM] = "cta", [IR_SCOPE_SYSTEM] = "sys"};
    return names[op->attributes.scope];
}

static void fence(const Atomic *atomic) {
    Ptx ptx = {.lowering = atomic->lowering};
    ptx_finish(&ptx, NULL, "%sfence.acq_rel.%s;",
               ptx_guard(&ptx, thread_is_owner(atomic->lowering, &atomic->accessor.layout)),
               scope_name(atomic->op));
}

static MlirValue as_bits(const Atomic *atomic, MlirValue element) {
    Emitter *emitter = atomic->lowering->emitter;
    MlirType bits = emit_integer_type(emitter, 8 * atomic->accessor.shape.element_bytes);
    bool is_bool = atomic->values[0]->type.dtype == DTYPE_BOOL;
    return emit_convert(emitter, is_bool ? "llvm.zext" : "llvm.bitcast", element, bits);
}

static MlirValue from_bits(const Atomic *atomic, MlirValue bits) {
    Emitter *emitter = atomic->lowering->emitter;
    IrType type = atomic->values[0]->type;
    return emit_convert(emitter, type.dtype == DTYPE_BOOL ? "llvm.trunc" : "llvm.bitcast", bits,
                        elementwise_type(emitter, type, 1));
}

// `operation` is "add.f32", "cas.b64", ... Where `guard` fails, `*old` stays as it is.
static void issue(const Atomic *atomic, const char *operation, uint32_t index, MlirValue guard,
                  MlirValue *old) {
    Lowering *lowering = atomic->lowering;
    Ptx ptx = {.lowering = lowering};
    Text operands = {.arena = lowering->arena};
    bool returns =
        atomic->old || atomic->values[1] || atomic->op->attributes.atomic == IR_ATOMIC_EXCHANGE;
    if (returns) {
        ptx_updates(&ptx, old, 1);
        text_append(&operands, "$0, ");
    }
    text_format(&operands, "[%s]",
                ptx_input(&ptx, accessor_address(lowering, &atomic->accessor, index)));
    for (int i = 0; i < 2 && atomic->values[i]; i++)
        text_format(&operands, ", %s",
                    ptx_input(&ptx, as_bits(atomic, tile_get(lowering, atomic->values[i], index))));
    ptx_finish(&ptx, old, "%s%s.relaxed.%s.global.%s %s;", ptx_guard(&ptx, guard),
               returns ? "atom" : "red", scope_name(atomic->op), operation, operands.data);
}

// Floats of one sign are ordered like their bits: as signed integers when positive, and in reverse
// as unsigned ones when negative.
static void issue_float_extreme(const Atomic *atomic, uint32_t index, MlirValue guard,
                                MlirValue *old) {
    Lowering *lowering = atomic->lowering;
    bool maximum = atomic->op->attributes.atomic == IR_ATOMIC_MAXIMUM;
    int bits = 8 * atomic->accessor.shape.element_bytes;
    MlirValue value = as_bits(atomic, tile_get(lowering, atomic->values[0], index));
    for (int negative = 0; negative < 2; negative++) {
        MlirValue sign =
            int_compare_constant(lowering, negative ? LLVMIntSLT : LLVMIntSGE, value, 0);
        const char *operation =
            arena_format(lowering->arena, "%s.%c%d", maximum != negative ? "max" : "min",
                         negative ? 'u' : 's', bits);
        issue(atomic, operation, index, predicate_and(lowering, guard, sign), old);
    }
}

// The name of the instruction, or NULL if the hardware has none.
static const char *operation_name(const Atomic *atomic) {
    static const char *const verbs[] = {[IR_ATOMIC_ADD] = "add",      [IR_ATOMIC_MINIMUM] = "min",
                                        [IR_ATOMIC_MAXIMUM] = "max",  [IR_ATOMIC_AND] = "and",
                                        [IR_ATOMIC_OR] = "or",        [IR_ATOMIC_XOR] = "xor",
                                        [IR_ATOMIC_EXCHANGE] = "exch"};
    Arena *arena = atomic->lowering->arena;
    IrAtomic kind = atomic->op->attributes.atomic;
    DType dtype = atomic->values[0]->type.dtype;
    int bits = 8 * atomic->accessor.shape.element_bytes;
    if (atomic->values[1])
        return bits > 8 ? arena_format(arena, "cas.b%d", bits) : NULL;
    if (kind == IR_ATOMIC_ADD && dtype == DTYPE_FP16)
        return "add.noftz.f16";
    if (kind == IR_ATOMIC_ADD && dtype == DTYPE_BF16 &&
        target_has(atomic->lowering->plan->target, FEATURE_WIDE_ATOMICS))
        return "add.noftz.bf16";
    if (bits < 32)
        return NULL;
    char type = 'b';
    if (kind == IR_ATOMIC_ADD)
        type = dtype_is_float(dtype) ? 'f' : 'u';
    if (kind == IR_ATOMIC_MINIMUM || kind == IR_ATOMIC_MAXIMUM)
        type = dtype_is_signed(dtype) ? 's' : 'u';
    return arena_format(arena, "%s.%c%d", verbs[kind], type, bits);
}

// LLVM expands these into a compare-and-swap loop on the enclosing word.
static void issue_narrow(const Atomic *atomic, uint32_t index, MlirValue guard, MlirValue *old) {
    static const LLVMAtomicRMWBinOp operations[] = {
        [IR_ATOMIC_ADD] = LLVMAtomicRMWBinOpAdd,      [IR_ATOMIC_MINIMUM] = LLVMAtomicRMWBinOpMin,
        [IR_ATOMIC_MAXIMUM] = LLVMAtomicRMWBinOpMax,  [IR_ATOMIC_AND] = LLVMAtomicRMWBinOpAnd,
        [IR_ATOMIC_OR] = LLVMAtomicRMWBinOpOr,        [IR_ATOMIC_XOR] = LLVMAtomicRMWBinOpXor,
        [IR_ATOMIC_EXCHANGE] = LLVMAtomicRMWBinOpXchg};
    Lowering *lowering = atomic->lowering;
    Emitter *emitter = lowering->emitter;
    DType dtype = atomic->values[0]->type.dtype;
    LLVMAtomicRMWBinOp operation = operations[atomic->op->attributes.atomic];
    MlirValue value = tile_get(lowering, atomic->values[0], index);
    if (operation != LLVMAtomicRMWBinOpXchg && dtype_is_float(dtype))
        operation = operation == LLVMAtomicRMWBinOpAdd   ? LLVMAtomicRMWBinOpFAdd
                    : operation == LLVMAtomicRMWBinOpMin ? LLVMAtomicRMWBinOpFMin
                                                         : LLVMAtomicRMWBinOpFMax;
    else
        value = as_bits(atomic, value);
    if (!dtype_is_signed(dtype) &&
        (operation == LLVMAtomicRMWBinOpMin || operation == LLVMAtomicRMWBinOpMax))
        operation =
            operation == LLVMAtomicRMWBinOpMin ? LLVMAtomicRMWBinOpUMin : LLVMAtomicRMWBinOpUMax;
    MlirValue operands[] = {emit_convert(emitter, "llvm.inttoptr",
                                         accessor_address(lowering, &atomic->accessor, index),
                                         emit_pointer_type(emitter, 1)),
                            value};
    MlirNamedAttribute attributes[] = {
        emit_integer_attribute(emitter, "bin_op", operation),
        emit_integer_attribute(emitter, "ordering", LLVMAtomicOrderingMonotonic)};
    MlirType type = mlirValueGetType(value);
    EmitBranch *branch =
        emit_if(emitter, guard.ptr ? guard : emit_constant(emitter, DTYPE_BOOL, 1, 1));
    MlirValue result = mlirOperationGetResult(
        emit_operation(emitter, "llvm.atomicrmw", operands, 2, &type, 1, attributes, 2), 0);
    result = emit_convert(emitter, "llvm.bitcast", result, mlirValueGetType(*old));
    emit_else(emitter, branch, &result, 1);
    MlirValue masked = *old;
    emit_end_if(emitter, branch, &masked, 1, old);
}

static void lower_elements(const Atomic *atomic) {
    Lowering *lowering = atomic->lowering;
    const char *operation = operation_name(atomic);
    IrAtomic kind = atomic->op->attributes.atomic;
    bool float_extreme = dtype_is_float(atomic->values[0]->type.dtype) &&
                         (kind == IR_ATOMIC_MINIMUM || kind == IR_ATOMIC_MAXIMUM);
    if (!operation && atomic->values[1])
        lowering_refuse(lowering, atomic->op, ERROR_COMPILE,
                        "the GPU has no compare-and-swap of single bytes");
    MlirType bits = emit_integer_type(lowering->emitter, 8 * atomic->accessor.shape.element_bytes);
    FOR_EACH_SUBSET (index, atomic->accessor.layout.registers) {
        MlirValue guard = accessor_guard(lowering, &atomic->accessor, index, true);
        MlirValue old = emit_integer(lowering->emitter, bits, 0);
        if (!operation)
            issue_narrow(atomic, index, guard, &old);
        else if (float_extreme)
            issue_float_extreme(atomic, index, guard, &old);
        else
            issue(atomic, operation, index, guard, &old);
        if (atomic->old)
            *tile_slot(atomic->old, index) = from_bits(atomic, old);
    }
}

static void global_add(Lowering *lowering, const IrOp *op, int bytes, MlirValue address,
                       MlirValue guard, const MlirValue *words) {
    DType dtype = op->operands[1]->type.dtype;
    const char *type =
        dtype == DTYPE_FP32 ? "f32" : (dtype == DTYPE_FP16 ? "noftz.f16x2" : "noftz.bf16x2");
    int count = word_count(bytes);
    Ptx ptx = {.lowering = lowering};
    const char *condition = ptx_guard(&ptx, guard);
    const char *target = ptx_input(&ptx, address);
    const char *values = count > 1 ? ptx_inputs(&ptx, words, count) : ptx_input(&ptx, words[0]);
    ptx_finish(&ptx, NULL, "%sred.relaxed.%s.global.add%s.%s [%s], %s;", condition, scope_name(op),
               count > 1 ? arena_format(lowering->arena, ".v%d", count) : "", type, target, values);
}

// From sm_90, float additions whose result is unused can be 16 bytes wide.
static bool lower_vectors(const Atomic *atomic) {
    Lowering *lowering = atomic->lowering;
    const Accessor *accessor = &atomic->accessor;
    DType dtype = atomic->values[0]->type.dtype;
    if (atomic->old || atomic->values[1] || atomic->op->attributes.atomic != IR_ATOMIC_ADD ||
        !dtype_is_float(dtype) || dtype == DTYPE_FP64 || !accessor->vector.count ||
        !target_has(lowering->plan->target, FEATURE_WIDE_ATOMICS))
        return false;
    FOR_EACH_SUBSET (index, accessor->repeats) {
        MlirValue words[MAX_WORDS];
        words_from_tile(lowering, atomic->values[0], index, &accessor->vector, words);
        MlirValue guard = accessor_guard(lowering, accessor, index, true);
        global_add(lowering, atomic->op, accessor->bytes,
                   accessor_address(lowering, accessor, index), guard, words);
    }
    return true;
}

void global_reduce(Lowering *lowering, const IrOp *op, const Accessor *accessor, Tile *tile) {
    Atomic atomic = {.lowering = lowering, .op = op, .accessor = *accessor, .values = {tile}};
    if (!lower_vectors(&atomic))
        lower_elements(&atomic);
}

void gpu_lower_atomic(Lowering *lowering, const IrOp *op) {
    const IrValue *result = op->results[0];
    IrMemoryOrder order = op->attributes.memory_order;
    Layout layout = writing_layout(lowering->plan, op);
    Atomic atomic = {
        .lowering = lowering, .op = op, .accessor = accessor_create(lowering, op, &layout)};
    for (int i = 0; i < (op->code == IR_ATOMIC ? 1 : 2); i++)
        atomic.values[i] = tile_of(lowering, op->operands[1 + i], &layout);
    if (plan_of(lowering->plan, result)->use_count)
        atomic.old = tile_create(lowering, result->type, &layout);
    if (order == IR_RELEASE || order == IR_ACQUIRE_RELEASE) {
        consumer_barrier(lowering);
        fence(&atomic);
    }
    order_global_access(lowering, op, &layout);
    if (!lower_vectors(&atomic))
        lower_elements(&atomic);
    if (!atomic.old)
        return;
    if (order == IR_ACQUIRE || order == IR_ACQUIRE_RELEASE)
        fence(&atomic);
    // Of the threads that hold copies of an element, only the first got its old value.
    bool has_copies = linear_ignored(&layout.threads);
    value_define(lowering, result,
                 has_copies ? tile_convert(lowering, atomic.old, &layout) : atomic.old);
}
