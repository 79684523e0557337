#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

static bool starts_from_zero(const IrOp *dot) {
    uint64_t bits = 0;
    return ir_constant_bits(dot->operands[2], &bits) && bits == 0;
}

// The dot takes the sum's place, because the other addend may be defined between them.
static bool merge(IrFunction *function, IrOp *sum, int side, int *uses) {
    IrValue *product = sum->operands[side];
    IrOp *dot = rewrite_made_by(product, IR_DOT);
    if (!dot || dot->parent != sum->parent || uses[product->id] != 1 || !starts_from_zero(dot))
        return false;
    // Tensor cores add fp8 products to an accumulator coarsely, so `acc += dot` asks for fp32.
    if (dtype_is_fp8(dot->operands[0]->type.dtype))
        return false;
    IrBuilder builder = ir_builder_before(function, sum);
    ir_move(&builder, dot);
    dot->operands[2] = sum->operands[1 - side];
    sum->results[0]->replacement = product;
    uses[product->id] = uses[sum->results[0]->id];
    ir_remove(sum);
    return true;
}

void pass_merge_dots(IrFunction *function) {
    int *uses = ARENA_ARRAY(function->arena, int, function->value_count);
    IR_WALK (op, function->body) {
        for (int i = 0; i < op->operand_count; i++)
            uses[op->operands[i]->id]++;
    }
    IR_WALK (op, function->body) {
        rewrite_resolve_operands(op);
        if (op->code == IR_ADD && !merge(function, op, 1, uses))
            merge(function, op, 0, uses);
    }
}
