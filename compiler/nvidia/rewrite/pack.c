// Runs several neighbouring programs in one block, in step.
//
// An SM starts a block about every 80 ns, which is all the time that a tiny program takes. And a
// tile smaller than its block leaves threads idle or accesses narrow. So every value that differs
// between programs gets a new first axis that numbers them: a scalar becomes a vector, and a row a
// matrix. A branch that they take differently becomes both of its arms under masks, and the
// programs past the end of the grid are masked too.
//
// The loops of all programs must have the same bounds, and no program may wait for another.
#include "compiler/nvidia/layout/layout.h"
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/rewrite.h"

#include <string.h>

// What a thread should hold of the largest tile that is loaded or stored, and the most of any tile.
enum { WANTED_ELEMENTS = 16, MOST_ELEMENTS = 32, MOST_PROGRAMS = 1024 };

typedef struct {
    bool *varies; // by id: between the programs of a block
    bool changed;
    bool refused;
} Variation;

static bool is_access(const IrOp *op) {
    return op->code == IR_LOAD || op->code == IR_STORE || op->code == IR_ATOMIC;
}

static bool any_varies(const bool *varies, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (varies[values[i]->id])
            return true;
    return false;
}

static void mark(Variation *variation, const IrValue *value) {
    variation->changed |= !variation->varies[value->id];
    variation->varies[value->id] = true;
}

static bool can_pack(const IrOp *op) {
    if (op->code == IR_ASSEMBLY)
        return !op->attributes.is_volatile && op->attributes.pack == 1;
    return op->code != IR_DOT && op->code != IR_WHILE && op->code != IR_HISTOGRAM &&
           op->code != IR_COMPARE_AND_SWAP && op->code != IR_ASSERT && op->code != IR_PRINT &&
           !op->attributes.is_volatile;
}

// `is_masked` says that only some of the block's programs come here.
static void find_variation(Variation *variation, const IrBlock *block, bool is_masked) {
    const bool *varies = variation->varies;
    for (const IrOp *op = block->first; op; op = op->next) {
        bool splits = op->code == IR_IF && varies[op->operands[0]->id];
        for (int i = 0; i < op->block_count; i++)
            find_variation(variation, op->blocks[i], is_masked || splits);
        variation->refused |= !can_pack(op);
        variation->refused |= op->code == IR_FOR && any_varies(varies, op->operands, 3);
        if (op->code == IR_REDUCE || op->code == IR_SCAN)
            variation->refused |=
                any_varies(varies, op->blocks[0]->last->operands, op->operand_count);
        bool own = any_varies(varies, op->operands, op->operand_count) || op->code == IR_ATOMIC ||
                   (op->code == IR_LOAD && is_masked) ||
                   (op->code == IR_PROGRAM_ID && op->attributes.axis == 0);
        for (int i = 0; i < op->result_count; i++) {
            if (!rewrite_has_slots(op)) {
                if (own)
                    mark(variation, op->results[i]);
                continue;
            }
            Slot slot = rewrite_slot(op, i);
            bool differs =
                splits || varies[(*slot.sources[0])->id] || varies[(*slot.sources[1])->id];
            for (int r = 0; differs && r < slot.receiver_count; r++)
                mark(variation, slot.receivers[r]);
        }
    }
}

static Variation variation_of(const IrFunction *function) {
    Variation variation = {ARENA_ARRAY(function->arena, bool, function->value_count), true, false};
    while (variation.changed && !variation.refused) {
        variation.changed = false;
        find_variation(&variation, function->body, false);
    }
    return variation;
}

int programs_to_pack(const IrFunction *function, int warps) {
    int moved = 1, largest = 1;
    IR_WALK (op, function->body) {
        for (int i = 0; i < op->operand_count; i++) {
            IrType type = op->operands[i]->type;
            int elements = ir_element_count(type);
            if (type.rank == IR_MAX_RANK)
                return 1;
            largest = elements > largest ? elements : largest;
            moved = is_access(op) && elements > moved ? elements : moved;
        }
    }
    int threads = warps * WARP_THREADS;
    int programs = threads * WANTED_ELEMENTS / moved;
    programs = programs < 2 ? 2 : programs < MOST_PROGRAMS ? programs : MOST_PROGRAMS;
    while (programs > 1 && programs > threads * MOST_ELEMENTS / largest)
        programs /= 2;
    return programs > 1 && !variation_of(function).refused ? programs : 1;
}

typedef struct {
    IrFunction *function;
    int programs;
    const bool *varies; // of the values that were there before
    int old_values;
    IrValue *numbers; // program_id(0) of each
} Packing;

static bool is_packed(const Packing *packing, const IrValue *value) {
    return value->id >= packing->old_values || packing->varies[value->id];
}

static IrType with_first_axis(IrType type, int side) {
    memmove(type.shape + 1, type.shape, sizeof *type.shape * (size_t)type.rank++);
    type.shape[0] = side;
    return type;
}

// The same for every program, unless it has their axis already.
static IrValue *packed(const Packing *packing, IrBuilder *builder, IrValue *value) {
    if (is_packed(packing, value))
        return value;
    IrType type = with_first_axis(value->type, packing->programs);
    if (value->type.rank)
        value = ir_unary(builder, IR_RESHAPE, with_first_axis(value->type, 1), value);
    return ir_spread(builder, value, type);
}

// Repeats each program's element of a vector over its part of a tile.
static IrValue *over_tile(IrBuilder *builder, IrValue *vector, IrType like) {
    IrType column = ir_with_shape(vector->type, like.rank, like.shape);
    for (int axis = 1; axis < like.rank; axis++)
        column.shape[axis] = 1;
    return like.rank == 1 ? vector
                          : ir_spread(builder, ir_unary(builder, IR_RESHAPE, column, vector), like);
}

static void mask_access(const Packing *packing, IrBuilder *builder, IrOp *op, IrValue *active) {
    IrValue *mask = over_tile(builder, active, op->operands[0]->type);
    int position = op->code == IR_LOAD ? 1 : 2;
    if (ir_memory_mask(op)) {
        op->operands[position] = ir_binary(builder, IR_AND, op->operands[position], mask);
        return;
    }
    ir_add_operand(packing->function, op, mask);
    if (op->code == IR_LOAD)
        ir_add_operand(packing->function, op, ir_constant(builder, op->results[0]->type, 0));
}

static void shift_axes(IrOp *op) {
    IrAttributes *attributes = &op->attributes;
    int rank = op->operands[0]->type.rank;
    if (op->code == IR_REDUCE || op->code == IR_SCAN || op->code == IR_GATHER)
        attributes->axis++;
    for (int axis = rank - 1; op->code == IR_PERMUTE && axis >= 0; axis--)
        attributes->order[axis] = axis ? attributes->order[axis - 1] + 1 : 0;
    if (op->code != IR_HINT)
        return;
    // Of a scalar, only its divisor says anything of the vector.
    int first = rank == 1 && attributes->hint == IR_HINT_MULTIPLE_OF ? attributes->amounts[0] : 1;
    for (int axis = rank - 1; axis >= 0; axis--)
        attributes->amounts[axis] = axis ? attributes->amounts[axis - 1] : first;
}

static void pack_block(const Packing *packing, IrBlock *block, IrValue *active);

static void flatten_branch(const Packing *packing, IrOp *branch, IrValue *active) {
    IrBuilder builder = ir_builder_before(packing->function, branch);
    IrValue *taken = branch->operands[0];
    IrValue *conditions[] = {
        taken, ir_binary(&builder, IR_XOR, taken, ir_integer(&builder, taken->type, 1))};
    for (int arm = 0; arm < 2; arm++) {
        IrBlock *block = branch->blocks[arm];
        pack_block(packing, block, ir_binary(&builder, IR_AND, active, conditions[arm]));
        while (block->first != block->last)
            ir_move(&builder, block->first);
    }
    for (int i = 0; i < branch->result_count; i++) {
        Slot slot = rewrite_slot(branch, i);
        IrValue *first = packed(packing, &builder, *slot.sources[0]);
        IrValue *second = packed(packing, &builder, *slot.sources[1]);
        branch->results[i]->replacement =
            ir_select(&builder, over_tile(&builder, taken, first->type), first, second);
    }
    ir_remove(branch);
}

static void pack_control(const Packing *packing, IrOp *op, IrValue *active) {
    for (int i = 0; i < op->result_count; i++) {
        Slot slot = rewrite_slot(op, i);
        for (int r = 0; is_packed(packing, op->results[i]) && r < slot.receiver_count; r++)
            slot.receivers[r]->type = with_first_axis(slot.receivers[r]->type, packing->programs);
    }
    for (int i = 0; i < op->block_count; i++)
        pack_block(packing, op->blocks[i], active);
    IrOp *users[] = {op->code == IR_FOR ? op : op->blocks[0]->last,
                     op->blocks[op->block_count - 1]->last};
    for (int i = 0; i < op->result_count; i++) {
        Slot slot = rewrite_slot(op, i);
        for (int s = 0; is_packed(packing, op->results[i]) && s < 2; s++) {
            IrBuilder builder = ir_builder_before(packing->function, users[s]);
            *slot.sources[s] = packed(packing, &builder, *slot.sources[s]);
        }
    }
}

static void pack_leaf(const Packing *packing, IrOp *op, IrValue *active) {
    IrBuilder builder = ir_builder_before(packing->function, op);
    for (int i = 0; i < op->result_count; i++)
        op->results[i]->type = with_first_axis(op->results[i]->type, packing->programs);
    if (op->code == IR_PROGRAM_ID || op->code == IR_SPLAT) {
        op->results[0]->replacement =
            op->code == IR_SPLAT ? over_tile(&builder, op->operands[0], op->results[0]->type)
                                 : packing->numbers;
        ir_remove(op);
        return;
    }
    for (int i = 0; i < op->operand_count; i++)
        op->operands[i] = packed(packing, &builder, op->operands[i]);
    if (is_access(op))
        mask_access(packing, &builder, op, active);
    shift_axes(op);
}

static void pack_block(const Packing *packing, IrBlock *block, IrValue *active) {
    for (IrOp *op = block->first; op; op = op->next) {
        rewrite_resolve_operands(op);
        if (op->result_count && op->results[0]->id >= packing->old_values)
            continue;
        if (op->code == IR_IF && is_packed(packing, op->operands[0]))
            flatten_branch(packing, op, active);
        else if (rewrite_has_slots(op))
            pack_control(packing, op, active);
        else if (op->code == IR_STORE || (op->result_count && is_packed(packing, op->results[0])))
            pack_leaf(packing, op, active);
    }
}

void rewrite_pack(IrFunction *function, int programs) {
    Packing packing = {function, programs, variation_of(function).varies, function->value_count,
                       NULL};
    IrBuilder builder = ir_builder_before(function, function->body->first);
    IrType scalar = ir_scalar_type(DTYPE_INT32), vector = with_first_axis(scalar, programs);
    IrValue *first =
        ir_binary(&builder, IR_MULTIPLY, ir_build_value(&builder, IR_PROGRAM_ID, scalar, NULL, 0),
                  ir_integer(&builder, scalar, programs));
    IrValue *total = ir_build_value(&builder, IR_NUM_PROGRAMS, scalar, NULL, 0);
    packing.numbers = ir_binary(&builder, IR_ADD, ir_spread(&builder, first, vector),
                                ir_build_value(&builder, IR_RANGE, vector, NULL, 0));
    pack_block(&packing, function->body,
               ir_compare(&builder, IR_LESS, packing.numbers, ir_spread(&builder, total, vector)));
    ir_apply_replacements(function);
}
