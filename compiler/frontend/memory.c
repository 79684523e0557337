// Loads, stores and atomics.
#include "compiler/frontend/builtins.h"

static const char *const evictions[] = {[IR_EVICT_FIRST] = "evict_first",
                                        [IR_EVICT_LAST] = "evict_last"};

static bool check_access(Lowering *self, Access access) {
    TRY(!self->failed);
    if (!access.pointers->type.pointer)
        return lower_fail_because(self, "a memory access needs pointers",
                                  "expected pointers, found %s",
                                  type_describe(self, access.pointers->type));
    if (access.mask && (access.mask->type.dtype != DTYPE_BOOL || access.mask->type.pointer))
        return lower_fail_because(self, "a mask must hold bools", "a mask must hold bools, not %s",
                                  type_describe(self, access.mask->type));
    return true;
}

// Triton keeps a bool in an int8, so what is stored as one is first cut to that.
static IrValue *as_element(Lowering *self, IrValue *value, const IrValue *pointers) {
    DType dtype = pointers->type.dtype;
    if (dtype == DTYPE_BOOL && value->type.dtype != DTYPE_BOOL)
        value = lower_cast(self, value, DTYPE_INT8);
    return lower_cast(self, value, dtype);
}

IrValue *lower_load(Lowering *self, Access access) {
    if (!check_access(self, access))
        return NULL;
    IrValue *operands[] = {access.pointers, access.mask, NULL};
    DType dtype = access.pointers->type.dtype;
    if (access.mask) {
        operands[2] = access.values ? as_element(self, access.values, access.pointers)
                                    : ir_constant(&self->builder, ir_scalar_type(dtype), 0);
        for (int i = 1; i < 3 && access.pointers->type.rank == 0; i++)
            operands[i] = lower_broadcast_to(self, operands[i], access.pointers->type);
    }
    if (!lower_broadcast(self, operands, 3))
        return NULL;
    IrValue *result =
        ir_build_value(&self->builder, IR_LOAD, ir_with_dtype(operands[0]->type, dtype), operands,
                       access.mask ? 3 : 1);
    result->op->attributes.is_block = access.is_block;
    return result;
}

static IrOp *lower_write(Lowering *self, IrOpcode code, Access access) {
    if (!check_access(self, access))
        return NULL;
    IrType type = access.pointers->type;
    IrValue *operands[3] = {access.pointers};
    operands[1] = lower_broadcast_to(self, as_element(self, access.values, access.pointers), type);
    operands[2] = access.mask ? lower_broadcast_to(self, access.mask, type) : NULL;
    if (self->failed)
        return NULL;
    IrOp *op = ir_build(&self->builder, code, operands, access.mask ? 3 : 2, &operands[1]->type,
                        code != IR_STORE);
    op->attributes.is_block = access.is_block;
    return op;
}

IrOp *lower_store(Lowering *self, Access access) {
    if (!self->failed && access.pointers->type.dtype == DTYPE_BOOL &&
        (dtype_is_float(access.values->type.dtype) || dtype_bits(access.values->type.dtype) > 8) &&
        lower_meets_change(self, CHANGE_BOOL_STORES))
        access.values = lower_cast(self, access.values, DTYPE_BOOL);
    return lower_write(self, IR_STORE, access);
}

static bool has_atomic(IrAtomic atomic, DType dtype) {
    if (!dtype_is_float(dtype))
        return dtype_bits(dtype) >= 32;
    if (atomic == IR_ATOMIC_AND || atomic == IR_ATOMIC_OR || atomic == IR_ATOMIC_XOR)
        return false;
    return dtype_bits(dtype) >= (atomic == IR_ATOMIC_EXCHANGE ? 32 : 16);
}

IrValue *lower_atomic(Lowering *self, Access access, IrAtomic atomic) {
    IrOp *op = lower_write(self, IR_ATOMIC, access);
    if (!op)
        return NULL;
    DType dtype = access.pointers->type.dtype;
    // The prelude builds atomic loads and stores of every width from these.
    if (!has_atomic(atomic, dtype) && !self->frame->is_prelude)
        return lower_fail(self, "this atomic operation does not exist for %s", dtype_name(dtype));
    op->attributes.atomic = atomic;
    return op->results[0];
}

static IrValue *optional_tensor(Lowering *self, PyValue *value) {
    return value ? lower_tensor(self, value) : NULL;
}

static Access plain_access(Lowering *self, PyValue *pointers, PyValue *mask, PyValue *values) {
    Access access = {.pointers = lower_tensor(self, pointers)};
    access.mask = optional_tensor(self, mask);
    access.values = optional_tensor(self, values);
    return access;
}

static PyValue *load(Lowering *self, const Invocation *call) {
    enum { POINTER, MASK, OTHER, BOUNDARY_CHECK, PADDING, CACHE, EVICTION, VOLATILE };
    static const char *const caches[] = {
        [IR_CACHE_CA] = ".ca", [IR_CACHE_CG] = ".cg", [IR_CACHE_CS] = ".cs", [IR_CACHE_CV] = ".cv"};
    PyValue *const *at = call->at;
    Access access = {0};
    if (value_is(at[POINTER], &block_pointer_class)) {
        if (at[MASK] || at[OTHER])
            return lower_fail(self, "a block pointer takes boundary_check, not mask or other");
        access = block_pointer_access(self, at[POINTER], at[BOUNDARY_CHECK]);
        access.values = lower_padding(self, at[PADDING], ((IrType *)at[POINTER]->foreign)->dtype);
    } else if (at[OTHER] && !at[MASK]) {
        return lower_fail(self, "`other` needs a mask");
    } else if (lower_flag(self, at[BOUNDARY_CHECK], false) ||
               lower_flag(self, at[PADDING], false)) {
        return lower_fail(self, "boundary_check and padding_option need a block pointer");
    } else {
        access = plain_access(self, at[POINTER], at[MASK], at[OTHER]);
    }
    IrValue *result = lower_load(self, access);
    if (!result)
        return NULL;
    IrAttributes *attributes = &result->op->attributes;
    attributes->cache = lower_choice(self, at[CACHE], "cache_modifier", caches, COUNT_OF(caches));
    attributes->eviction =
        lower_choice(self, at[EVICTION], "eviction_policy", evictions, COUNT_OF(evictions));
    attributes->is_volatile = lower_flag(self, at[VOLATILE], false);
    return value_of(self, result);
}

static PyValue *store(Lowering *self, const Invocation *call) {
    enum { POINTER, VALUE, MASK, BOUNDARY_CHECK, CACHE, EVICTION };
    static const char *const caches[] = {
        [IR_CACHE_CG] = ".cg", [IR_CACHE_CS] = ".cs", [IR_CACHE_WB] = ".wb", [IR_CACHE_WT] = ".wt"};
    PyValue *const *at = call->at;
    Access access = {0};
    if (value_is(at[POINTER], &block_pointer_class)) {
        if (at[MASK])
            return lower_fail(self, "a block pointer takes boundary_check, not a mask");
        access = block_pointer_access(self, at[POINTER], at[BOUNDARY_CHECK]);
        access.values = lower_tensor(self, at[VALUE]);
        if (access.values && access.values->type.dtype != access.pointers->type.dtype &&
            !lower_release_has(self, CHANGE_PLAIN_BLOCK_POINTERS))
            return lower_fail_because(
                self, "a store through a block pointer needs a cast",
                "cannot store %s through a block pointer to %s; cast it first",
                type_describe(self, access.values->type), dtype_name(access.pointers->type.dtype));
    } else if (lower_flag(self, at[BOUNDARY_CHECK], false)) {
        return lower_fail(self, "boundary_check needs a block pointer");
    } else {
        access = plain_access(self, at[POINTER], at[MASK], at[VALUE]);
    }
    IrOp *op = lower_store(self, access);
    if (!op)
        return NULL;
    op->attributes.cache =
        lower_choice(self, at[CACHE], "cache_modifier", caches, COUNT_OF(caches));
    op->attributes.eviction =
        lower_choice(self, at[EVICTION], "eviction_policy", evictions, COUNT_OF(evictions));
    return py_none(self->py);
}

// Every atomic has `sem` and `scope` as its fourth and fifth parameters.
static PyValue *with_ordering(Lowering *self, IrValue *result, const Invocation *call) {
    static const char *const orders[] = {"acq_rel", "relaxed", "acquire", "release"};
    static const char *const scopes[] = {"gpu", "cta", "sys"};
    if (!result)
        return NULL;
    IrAttributes *attributes = &result->op->attributes;
    attributes->memory_order = lower_choice(self, call->at[3], "sem", orders, COUNT_OF(orders));
    attributes->scope = lower_choice(self, call->at[4], "scope", scopes, COUNT_OF(scopes));
    return value_of(self, result);
}

static PyValue *atomic(Lowering *self, const Invocation *call) {
    Access access = plain_access(self, call->at[0], call->at[2], call->at[1]);
    return with_ordering(self, lower_atomic(self, access, call->variant), call);
}

static PyValue *compare_and_swap(Lowering *self, const Invocation *call) {
    Access access = plain_access(self, call->at[0], NULL, call->at[1]);
    IrValue *desired = lower_tensor(self, call->at[2]);
    if (!check_access(self, access))
        return NULL;
    IrType type = access.pointers->type;
    if (dtype_bits(type.dtype) < 16)
        return lower_fail(self, "tl.atomic_cas does not exist for %s", dtype_name(type.dtype));
    desired = lower_broadcast_to(self, lower_cast(self, desired, type.dtype), type);
    IrOp *op = lower_write(self, IR_COMPARE_AND_SWAP, access);
    if (!op)
        return NULL;
    ir_add_operand(self->builder.function, op, desired);
    return with_ordering(self, op->results[0], call);
}

#define ATOMIC_PARAMETERS "pointer val mask? sem? scope?"

const Builtin memory_builtins[] = {
    {"load",
     "pointer mask? other? boundary_check? padding_option? cache_modifier? eviction_policy? "
     "volatile?",
     load, 0},
    {"store", "pointer value mask? boundary_check? cache_modifier? eviction_policy?", store, 0},
    {"atomic_add", ATOMIC_PARAMETERS, atomic, IR_ATOMIC_ADD},
    {"atomic_min", ATOMIC_PARAMETERS, atomic, IR_ATOMIC_MINIMUM},
    {"atomic_max", ATOMIC_PARAMETERS, atomic, IR_ATOMIC_MAXIMUM},
    {"atomic_and", ATOMIC_PARAMETERS, atomic, IR_ATOMIC_AND},
    {"atomic_or", ATOMIC_PARAMETERS, atomic, IR_ATOMIC_OR},
    {"atomic_xor", ATOMIC_PARAMETERS, atomic, IR_ATOMIC_XOR},
    {"atomic_xchg", ATOMIC_PARAMETERS, atomic, IR_ATOMIC_EXCHANGE},
    {"atomic_cas", "pointer cmp val sem? scope?", compare_and_swap, 0},
    {0},
};
