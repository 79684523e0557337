#include "tests/unit/unit.h"

#include "compiler/mlir/emitter.h"

typedef struct {
    EmitContext *context;
    Emitter *emitter;
    MlirValue number; // an i32 parameter
    MlirValue pointer;
} Kernel;

static Kernel begin_kernel(Arena *arena) {
    EmitContext *context = emit_context_create();
    Emitter *emitter = emitter_create(context, arena);
    MlirType parameters[] = {emit_dtype(emitter, DTYPE_INT32), emit_pointer_type(emitter, 1)};
    MlirValue arguments[2];
    MlirOperation function =
        emit_function(emitter, "kernel", emit_void_type(emitter), parameters, 2, arguments);
    mlirOperationSetDiscardableAttributeByName(function,
                                               mlirStringRefCreateFromCString("nvvm.kernel"),
                                               mlirUnitAttrGet(emitter_context(emitter)));
    return (Kernel){context, emitter, arguments[0], arguments[1]};
}

// Returns the optimised LLVM IR followed by the PTX, or NULL.
static const char *finish_kernel(Kernel kernel, Arena *arena, Error *error) {
    MachineTarget target = {"nvptx64-nvidia-cuda", "sm_90a", "+ptx80", LLVMCodeGenLevelDefault};
    emit_return(kernel.emitter, NULL);
    LLVMContextRef llvm = LLVMContextCreate();
    LLVMModuleRef module = emitter_translate(kernel.emitter, llvm, true, error);
    Machine *machine = module ? emit_context_machine(kernel.context, &target, error) : NULL;
    Text text = {.arena = arena};
    bool built = machine && machine_optimise(machine, module, "dce", error);
    if (built)
        machine_print_module(module, &text);
    built = built && machine_emit(machine, module, LLVMAssemblyFile, &text, error);
    LLVMContextDispose(llvm);
    emitter_destroy(kernel.emitter);
    emit_context_destroy(kernel.context);
    return built ? text_string(&text) : NULL;
}

static int64_t constant_of(MlirValue value) {
    int64_t constant = 0;
    assert_true(emit_is_integer(value, &constant));
    return constant;
}

TEST(emitter_folds_constants_and_identities) {
    Kernel kernel = begin_kernel(arena);
    Emitter *emitter = kernel.emitter;
    MlirValue x = kernel.number;
    MlirValue zero = emit_int32(emitter, 0);
    MlirValue minus_eight = emit_int32(emitter, -8);
    MlirValue three = emit_int32(emitter, 3);
    assert_int_equal(constant_of(emit_binary(emitter, "llvm.sdiv", minus_eight, three)), -2);
    assert_int_equal(constant_of(emit_binary(emitter, "llvm.lshr", minus_eight, three)),
                     0x1fffffff);
    assert_int_equal(constant_of(emit_binary(emitter, "llvm.and", zero, x)), 0);
    assert_int_equal(constant_of(emit_convert(emitter, "llvm.zext", minus_eight,
                                              emit_integer_type(emitter, 64))),
                     0xfffffff8);
    assert_ptr_equal(emit_binary(emitter, "llvm.add", zero, x).ptr, x.ptr);
    assert_ptr_not_equal(emit_binary(emitter, "llvm.sub", zero, x).ptr, x.ptr);
    MlirValue less = emit_compare_integers(emitter, LLVMIntULT, three, minus_eight);
    assert_ptr_equal(emit_select(emitter, less, x, zero).ptr, x.ptr);
    MlirValue pair = emit_pack(emitter, (MlirValue[]){x, three}, 2);
    assert_ptr_equal(emit_lane(emitter, pair, 0).ptr, x.ptr);
    MlirValue halves = emit_convert(emitter, "llvm.bitcast", x,
                                    emit_vector_type(emitter, emit_dtype(emitter, DTYPE_FP16), 2));
    MlirValue again = emit_pack(
        emitter, (MlirValue[]){emit_lane(emitter, halves, 0), emit_lane(emitter, halves, 1)}, 2);
    assert_ptr_equal(emit_convert(emitter, "llvm.bitcast", again, mlirValueGetType(x)).ptr, x.ptr);
    assert_ok(finish_kernel(kernel, arena, error));
}

TEST(emitter_reuses_only_values_that_dominate) {
    Kernel kernel = begin_kernel(arena);
    Emitter *emitter = kernel.emitter;
    MlirValue x = kernel.number;
    MlirValue outer = emit_binary(emitter, "llvm.mul", x, x);
    MlirValue index;
    EmitLoop *loop = emit_loop_begin(emitter, &x, 1, &index);
    emit_loop_test(emitter, loop, emit_compare_integers(emitter, LLVMIntSLT, index, outer));
    EmitBranch *branch = emit_if(emitter, emit_compare_integers(emitter, LLVMIntEQ, index, x));
    assert_ptr_equal(emit_binary(emitter, "llvm.mul", x, x).ptr, outer.ptr);
    MlirValue first = emit_binary(emitter, "llvm.add", index, x);
    emit_else(emitter, branch, &first, 1);
    MlirValue second = emit_binary(emitter, "llvm.add", index, x);
    assert_ptr_not_equal(first.ptr, second.ptr);
    MlirValue next;
    emit_end_if(emitter, branch, &second, 1, &next);
    emit_loop_end(emitter, loop, &next);
    emit_store(emitter, emit_binary(emitter, "llvm.add", index, x), kernel.pointer, 4);
    assert_ok(finish_kernel(kernel, arena, error));
}

TEST(emitter_reaches_ptx_with_intrinsics_globals_and_other_dialects) {
    Kernel kernel = begin_kernel(arena);
    Emitter *emitter = kernel.emitter;
    MlirType word = emit_dtype(emitter, DTYPE_INT32);
    MlirValue thread = emit_call(emitter, "llvm.nvvm.read.ptx.sreg.tid.x", word, NULL, 0);
    MlirValue shared =
        emit_offset(emitter, emit_global(emitter, "shared", 3, 128, NULL, 0), thread);
    MlirValue table = emit_offset(emitter, emit_global(emitter, "table", 1, 4, "abcd", 4), thread);
    MlirValue operands[] = {emit_load(emitter, word, shared, 4),
                            emit_load(emitter, word, table, 4)};
    MlirOperation larger = emit_operation(emitter, "arith.maxsi", operands, 2, &word, 1, NULL, 0);
    emit_operation(emitter, "nvvm.barrier0", NULL, 0, NULL, 0, NULL, 0);
    emit_store(emitter, mlirOperationGetResult(larger, 0), kernel.pointer, 4);
    emit_store(emitter, emit_float(emitter, DTYPE_FP32, 1, 1.5), emit_stack_bytes(emitter, 4, 4),
               4);
    const char *text = finish_kernel(kernel, arena, error);
    assert_ok(text);
    assert_contains(text, ".entry kernel");
    assert_contains(text, "%tid.x");
    assert_contains(text, ".extern .shared .align 128");
    assert_contains(text, "max.s32");
    assert_contains(text, "float 1.5");
}

TEST(emitter_keeps_only_assembly_that_matters) {
    Kernel kernel = begin_kernel(arena);
    MlirType types[] = {mlirValueGetType(kernel.number), mlirValueGetType(kernel.number)};
    MlirValue results[2];
    Assembly assembly = {"unused $0, $1, $2;", "=r,=r,r", &kernel.number, 1, types, 2, false};
    emit_assembly(kernel.emitter, &assembly, results);
    assembly.text = "kept $0, $1, $2;";
    assembly.has_effects = true;
    emit_assembly(kernel.emitter, &assembly, results);
    const char *text = finish_kernel(kernel, arena, error);
    assert_ok(text);
    assert_contains(text, "kept %r");
    assert_contains(text, "convergent");
    assert_lacks(text, "unused");
}

TEST(emitter_returns_what_llvm_and_mlir_refuse) {
    Kernel kernel = begin_kernel(arena);
    Assembly assembly = {"bad $0;", "z", &kernel.number, 1, NULL, 0, true};
    emit_assembly(kernel.emitter, &assembly, NULL);
    assert_fails(finish_kernel(kernel, arena, error), ERROR_COMPILE, "constraint");

    kernel = begin_kernel(arena);
    emit_call(kernel.emitter, "llvm.nvvm.misspelt", emit_void_type(kernel.emitter), NULL, 0);
    assert_fails(finish_kernel(kernel, arena, error), ERROR_INTERNAL, "llvm.nvvm.misspelt");

    kernel = begin_kernel(arena);
    emit_binary(kernel.emitter, "llvm.add", kernel.number, kernel.pointer);
    assert_fails(finish_kernel(kernel, arena, error), ERROR_INTERNAL, "llvm.add");
}
