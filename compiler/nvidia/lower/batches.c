// Vectors that are fetched for several iterations at once. plan/batches.c has the idea.
#include "compiler/nvidia/lower/instructions.h"
#include "compiler/passes/rewrite.h"

// Neighbouring stages keep the vector in different banks, as one instruction writes to them all.
MlirValue batched_offset(const Lowering *lowering, const PipelinedLoad *load, MlirValue stage,
                         MlirValue parity) {
    MlirValue skew = int_op_constant(lowering, "llvm.and", stage, bits_below(BATCH_BITS));
    return int_add(lowering, int_op_constant(lowering, "llvm.mul", skew, BATCH_SKEW_BYTES),
                   int_op_constant(lowering, "llvm.mul", parity, batched_place_bytes(load)));
}

// Where the stage `ahead` iterations from now would start, if the vector lay as usual.
static MlirValue later_stage(const Lowering *lowering, const Step *step, MlirValue ahead) {
    Emitter *emitter = lowering->emitter;
    const StageBuffer *buffer = step->group->buffer;
    const PipelineStage *now = &lowering->load_groups[step->group->index].stage;
    MlirValue number = int_add(lowering, now->number, ahead);
    MlirValue wraps = int_compare_constant(lowering, LLVMIntUGE, number, buffer->stages);
    number =
        emit_select(emitter, wraps, int_add_constant(lowering, number, -buffer->stages), number);
    MlirValue parity = emit_binary(emitter, "llvm.xor", now->parity,
                                   emit_convert(emitter, "llvm.zext", wraps, word_type(lowering)));
    MlirValue distance = int_op_constant(
        lowering, "llvm.mul", int_subtract(lowering, number, now->number), buffer->stage_bytes);
    return int_add(lowering, int_add(lowering, now->address, distance),
                   batched_offset(lowering, step->load, number, parity));
}

// Each lane binds the loop's index to that of its own iteration.
static void copy_for_index(Lowering *lowering, const Step *step, MlirValue index, MlirValue ahead) {
    const PipelinedLoad *load = step->load;
    Binding *outer = lowering->bindings;
    lowering->bindings = bindings_copy(lowering);
    scope_open(lowering);
    value_define_scalar(lowering, load->op->parent->arguments[0], index);
    for (int i = 0; i < load->address_ops.count; i++) {
        const IrOp *op = load->address_ops.items[i];
        for (int j = 0; j < op->result_count; j++)
            lowering->bindings[op->results[j]->id] = (Binding){0};
        gpu_lower_op(lowering, op);
    }
    Layout layout = copy_layout(lowering->plan, load, copying_bits(lowering->plan, load));
    cp_async_tile(lowering, load, &layout, later_stage(lowering, step, ahead));
    scope_close(lowering);
    lowering->bindings = outer;
}

void copy_batch(Lowering *lowering, const Step *step) {
    Emitter *emitter = lowering->emitter;
    const IrOp *loop = step->op->parent->owner;
    int64_t stride = 0;
    rewrite_integer_constant(loop->operands[2], &stride);
    MlirValue index = scalar_of(lowering, loop->blocks[0]->arguments[0]);
    MlirValue done = int_subtract(lowering, index, scalar_of(lowering, loop->operands[0]));
    MlirValue left = int_subtract(lowering, scalar_of(lowering, loop->operands[1]), index);
    MlirValue in_batch = int_op_constant(lowering, "llvm.and", done, (stride << BATCH_BITS) - 1);
    EmitBranch *starts = emit_if(emitter, int_compare_constant(lowering, LLVMIntEQ, in_batch, 0));
    MlirValue ahead =
        int_op_constant(lowering, "llvm.and", lowering->thread, bits_below(BATCH_BITS));
    MlirValue further =
        emit_convert(emitter, "llvm.zext", int_op_constant(lowering, "llvm.mul", ahead, stride),
                     mlirValueGetType(index));
    EmitBranch *exists =
        emit_if(emitter, emit_compare_integers(emitter, LLVMIntULT, further, left));
    copy_for_index(lowering, step, int_add(lowering, index, further), ahead);
    emit_end_if(emitter, exists, NULL, 0, NULL);
    warp_barrier(lowering);
    emit_end_if(emitter, starts, NULL, 0, NULL);
}
