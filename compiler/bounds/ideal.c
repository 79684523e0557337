#include "compiler/bounds/ideal.h"

#include "compiler/bounds/rewriting.h"
#include "compiler/ir/library.h"

#include <math.h>
#include <string.h>

// ---- The plan

static void include(IdealPlan *plan, StorageSet *set, StorageSet more) {
    plan->grew |= (more & ~*set) != 0;
    *set |= more;
}

bool ideal_plan(IdealPlan *plan, const IrFunction *function, Arguments arguments, Error *error) {
    Origins origins;
    TRY(origins_find(function->arena, function, arguments, &origins, error));
    include(plan, &plan->widened, origins.written);
    IR_WALK (op, function->body) {
        if (op->code == IR_BITCAST && op->operands[0]->type.pointer)
            include(plan, &plan->kept, origins.of_value[op->operands[0]->id]);
    }
    for (int id = 0; id < function->value_count; id++) {
        StorageSet reach = origins.of_value[id];
        if (reach & plan->kept || reach == UINT64_MAX)
            include(plan, &plan->kept, reach);
        if (reach & plan->widened)
            include(plan, &plan->widened, reach);
    }
    return true;
}

// ---- The rewrite

typedef struct {
    IrFunction *function;
    const StorageSet *reach; // by value id
    StorageSet widened;
} Widener;

static bool points_to_wide(const Widener *self, const IrValue *value) {
    return value->type.pointer && self->reach[value->id] & self->widened;
}

// The operand may be fp64 by now, or be about to be replaced by an fp64 value.
static void narrow_operand(IrBuilder *builder, IrOp *op, int index, DType dtype) {
    IrValue *operand = op->operands[index];
    if (value_is_float(operand))
        op->operands[index] =
            ir_unary(builder, IR_CAST, ir_with_dtype(operand->type, dtype), operand);
}

static void widen_after(IrBuilder *builder, IrValue **slot) {
    if (!value_is_float(*slot))
        return;
    IrValue *old = value_detach(builder->function, slot);
    old->replacement = ir_unary(builder, IR_CAST, ir_with_dtype(old->type, DTYPE_FP64), *slot);
}

static void widen_values(const Widener *self, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (value_is_float(values[i]) || points_to_wide(self, values[i]))
            values[i]->type.dtype = DTYPE_FP64;
}

// NULL if the function has no version for fp64.
static const IrLibraryFunction *wide_overload(const IrLibraryFunction *narrow) {
    int count;
    const IrLibraryFunction *all = ir_library_functions(&count);
    for (const IrLibraryFunction *other = all; other < all + count; other++) {
        bool fits = strcmp(other->name, narrow->name) == 0 &&
                    other->result == (narrow->result == DTYPE_FP32 ? DTYPE_FP64 : narrow->result);
        for (int i = 0; fits && i < IR_LIBRARY_MAX_OPERANDS; i++)
            fits = other->operands[i] ==
                   (narrow->operands[i] == DTYPE_FP32 ? DTYPE_FP64 : narrow->operands[i]);
        if (fits)
            return other;
    }
    return NULL;
}

static void saturate_operand(IrBuilder *builder, IrOp *op) {
    double largest = dtype_to_double(op->results[0]->type.dtype,
                                     dtype_from_double(op->results[0]->type.dtype, INFINITY));
    IrType type = ir_with_dtype(op->operands[0]->type, DTYPE_FP64);
    IrValue *value = ir_unary(builder, IR_CAST, type, op->operands[0]);
    for (int side = 0; side < 2; side++) {
        value = ir_binary(builder, side ? IR_MINIMUM : IR_MAXIMUM, value,
                          ir_float(builder, type, side ? largest : -largest));
        value->op->attributes.propagate_nan = true;
    }
    op->operands[0] = value;
}

// An operation that has to keep its types gets casts around it. False if this one need not.
static bool keep_narrow(const Widener *self, IrOp *op, const DType *dtypes) {
    IrBuilder before = ir_builder_before(self->function, op);
    bool accesses = op->code == IR_LOAD || op_writes(op);
    if (op->code == IR_LIBRARY_CALL) {
        const IrLibraryFunction *wide = wide_overload(ir_library_find(op->attributes.text));
        op->attributes.text = wide ? wide->symbol : op->attributes.text;
        TRY(!wide);
    } else {
        TRY(op->code == IR_BITCAST || (accesses && !points_to_wide(self, op->operands[0])));
    }
    for (int i = 0; i < op->operand_count; i++)
        narrow_operand(&before, op, i, dtypes[op->operands[i]->id]);
    IrBuilder after = builder_after(self->function, op);
    for (int i = 0; i < op->result_count; i++)
        widen_after(&after, &op->results[i]);
    return true;
}

static void widen_block(const Widener *self, IrBlock *block, const DType *dtypes) {
    for (IrOp *op = block->first, *next; op; op = next) {
        next = op->next;
        if (keep_narrow(self, op, dtypes))
            continue;
        IrBuilder before = ir_builder_before(self->function, op);
        if (op->code == IR_CAST && dtype_is_fp8(op->results[0]->type.dtype))
            saturate_operand(&before, op);
        if (op->code == IR_CONSTANT && value_is_float(op->results[0]))
            op->attributes.bits = dtype_from_double(
                DTYPE_FP64, dtype_to_double(op->results[0]->type.dtype, op->attributes.bits));
        widen_values(self, op->results, op->result_count);
        for (int i = 0; i < op->block_count; i++) {
            widen_values(self, op->blocks[i]->arguments, op->blocks[i]->argument_count);
            widen_block(self, op->blocks[i], dtypes);
        }
    }
}

static void note_dtypes(DType *dtypes, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++)
        dtypes[values[i]->id] = values[i]->type.dtype;
}

// By value id.
static const DType *original_dtypes(const IrFunction *function) {
    DType *dtypes = ARENA_ARRAY(function->arena, DType, function->value_count);
    note_dtypes(dtypes, function->body->arguments, function->body->argument_count);
    IR_WALK (op, function->body) {
        note_dtypes(dtypes, op->results, op->result_count);
        for (int i = 0; i < op->block_count; i++)
            note_dtypes(dtypes, op->blocks[i]->arguments, op->blocks[i]->argument_count);
    }
    return dtypes;
}

Tensor ideal_tensor(const Tensor *tensor) {
    Tensor wide = *tensor;
    wide.offset = tensor->offset / dtype_bytes(tensor->dtype) * dtype_bytes(DTYPE_FP64);
    wide.dtype = DTYPE_FP64;
    return wide;
}

static const Argument *widen_tensors(Arena *arena, const Argument *items, int count,
                                     const IdealPlan *plan) {
    Argument *copies = ARENA_ARRAY(arena, Argument, count);
    for (int i = 0; i < count; i++) {
        copies[i] = items[i];
        copies[i].items = widen_tensors(arena, items[i].items, items[i].item_count, plan);
        if (!items[i].tensor || !ideal_widens(plan, items[i].tensor->storage))
            continue;
        Tensor wide = ideal_tensor(items[i].tensor);
        copies[i].tensor = arena_copy(arena, &wide, sizeof wide);
    }
    return copies;
}

bool ideal_rewrite(IrFunction *function, Arguments *arguments, const IdealPlan *plan,
                   Error *error) {
    Origins origins;
    TRY(origins_find(function->arena, function, *arguments, &origins, error));
    Widener self = {function, origins.of_value, plan->widened & ~plan->kept};
    IrBlock *body = function->body;
    widen_block(&self, body, original_dtypes(function));
    IrBuilder start = {function, body, body->first, {0}};
    for (int i = 0; i < body->argument_count; i++) {
        if (points_to_wide(&self, body->arguments[i]))
            function->parameters[i].dtype = body->arguments[i]->type.dtype = DTYPE_FP64;
        widen_after(&start, &body->arguments[i]);
    }
    ir_apply_replacements(function);
    arguments->items = widen_tensors(function->arena, arguments->items, arguments->count, plan);
    return true;
}
