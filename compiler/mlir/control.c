// Structured control flow, emitted as plain blocks and branches.
#include "compiler/mlir/emitter_state.h"

struct EmitLoop {
    MlirBlock header;
    MlirBlock exit;
    int count;
};

struct EmitBranch {
    MlirBlock otherwise;
    MlirBlock merge; // null until there is a second arm
};

// A block whose arguments have the types of `values`.
static MlirBlock add_block(Emitter *emitter, const MlirValue *values, int count) {
    MlirBlock block = mlirBlockCreate(0, NULL, NULL);
    for (int i = 0; i < count; i++)
        mlirBlockAddArgument(block, mlirValueGetType(values[i]), emitter->context->location);
    mlirRegionAppendOwnedBlock(emitter->region, block);
    return block;
}

static void enter_block(Emitter *emitter, MlirBlock block, MlirValue *arguments, int count) {
    emitter->block = block;
    for (int i = 0; i < count; i++)
        arguments[i] = mlirBlockGetArgument(block, i);
}

static void jump(Emitter *emitter, MlirBlock target, const MlirValue *values, int count) {
    MlirOperationState state =
        mlirOperationStateGet(emitter_string("llvm.br"), emitter->context->location);
    if (count)
        mlirOperationStateAddOperands(&state, count, values);
    mlirOperationStateAddSuccessors(&state, 1, &target);
    mlirBlockAppendOwnedOperation(emitter->block, mlirOperationCreate(&state));
}

static void open_scope(Emitter *emitter) {
    Scope *scope = ARENA_NEW(emitter->arena, Scope);
    scope->outer = emitter->scope;
    emitter->scope = scope;
}

static void close_scope(Emitter *emitter) {
    emitter->scope->closed = true;
    emitter->scope = emitter->scope->outer;
}

// Continues where `condition` holds, and returns the block where it does not.
static MlirBlock fork_on(Emitter *emitter, MlirValue condition) {
    MlirBlock targets[2];
    for (int i = 0; i < 2; i++)
        targets[i] = add_block(emitter, NULL, 0);
    MlirNamedAttribute segments =
        emitter_named(emitter, NAME_SEGMENTS,
                      mlirDenseI32ArrayGet(emitter->context->mlir, 3, (int32_t[]){1, 0, 0}));
    MlirOperationState state =
        mlirOperationStateGet(emitter_string("llvm.cond_br"), emitter->context->location);
    mlirOperationStateAddOperands(&state, 1, &condition);
    mlirOperationStateAddSuccessors(&state, 2, targets);
    mlirOperationStateAddAttributes(&state, 1, &segments);
    mlirBlockAppendOwnedOperation(emitter->block, mlirOperationCreate(&state));
    emitter->block = targets[0];
    open_scope(emitter);
    return targets[1];
}

EmitLoop *emit_loop_begin(Emitter *emitter, const MlirValue *initial, int count,
                          MlirValue *carried) {
    EmitLoop *loop = ARENA_NEW(emitter->arena, EmitLoop);
    loop->header = add_block(emitter, initial, count);
    loop->count = count;
    jump(emitter, loop->header, initial, count);
    enter_block(emitter, loop->header, carried, count);
    return loop;
}

void emit_loop_test(Emitter *emitter, EmitLoop *loop, MlirValue keep_going) {
    loop->exit = fork_on(emitter, keep_going);
}

void emit_loop_end(Emitter *emitter, EmitLoop *loop, const MlirValue *next) {
    jump(emitter, loop->header, next, loop->count);
    close_scope(emitter);
    emitter->block = loop->exit;
}

EmitBranch *emit_if(Emitter *emitter, MlirValue condition) {
    EmitBranch *branch = ARENA_NEW(emitter->arena, EmitBranch);
    branch->otherwise = fork_on(emitter, condition);
    return branch;
}

void emit_else(Emitter *emitter, EmitBranch *branch, const MlirValue *yielded, int count) {
    branch->merge = add_block(emitter, yielded, count);
    jump(emitter, branch->merge, yielded, count);
    close_scope(emitter);
    emitter->block = branch->otherwise;
    open_scope(emitter);
}

void emit_end_if(Emitter *emitter, EmitBranch *branch, const MlirValue *yielded, int count,
                 MlirValue *results) {
    MlirBlock merge = mlirBlockIsNull(branch->merge) ? branch->otherwise : branch->merge;
    jump(emitter, merge, yielded, count);
    close_scope(emitter);
    enter_block(emitter, merge, results, count);
}

void emit_return_if(Emitter *emitter, MlirValue condition, const MlirValue *value) {
    MlirBlock rest = fork_on(emitter, condition);
    emit_return(emitter, value);
    close_scope(emitter);
    emitter->block = rest;
}
