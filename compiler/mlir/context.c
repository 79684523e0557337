// The MLIR context, and the way from a finished MLIR module to an LLVM one.
#include "compiler/mlir/emitter_state.h"

#include <mlir-c/Conversion.h>
#include <mlir-c/Diagnostics.h>
#include <mlir-c/Dialect/Arith.h>
#include <mlir-c/Dialect/LLVM.h>
#include <mlir-c/Dialect/Math.h>
#include <mlir-c/Dialect/NVVM.h>
#include <mlir-c/Dialect/Vector.h>
#include <mlir-c/Pass.h>
#include <mlir-c/RegisterEverything.h>
#include <mlir-c/Target/LLVMIR.h>
#include <string.h>

// In the order of lowering: `vector` and `math` may leave `arith` behind.
static const struct {
    const char *prefix;
    MlirDialectHandle (*handle)(void);
    MlirPass (*lowering)(void);
} dialects[] = {
    {"nvvm.", mlirGetDialectHandle__nvvm__, mlirCreateConversionConvertNVVMToLLVMPass},
    {"vector.", mlirGetDialectHandle__vector__, mlirCreateConversionConvertVectorToLLVMPass},
    {"math.", mlirGetDialectHandle__math__, mlirCreateConversionConvertMathToLLVMPass},
    {"arith.", mlirGetDialectHandle__arith__, mlirCreateConversionArithToLLVMConversionPass},
};

static MlirType make_dtype(MlirContext mlir, DType dtype) {
    switch (dtype) {
    case DTYPE_FP16:
        return mlirF16TypeGet(mlir);
    case DTYPE_BF16:
        return mlirBF16TypeGet(mlir);
    case DTYPE_FP32:
        return mlirF32TypeGet(mlir);
    case DTYPE_FP64:
        return mlirF64TypeGet(mlir);
    default:
        return mlirIntegerTypeGet(mlir, (unsigned)dtype_bits(dtype));
    }
}

EmitContext *emit_context_create(void) {
    static const char *const spellings[] = {
#define X(name, spelling) spelling,
        EMIT_NAMES(X)
#undef X
    };
    Arena arena = {0};
    EmitContext *context = ARENA_NEW(&arena, EmitContext);
    context->arena = arena;
    MlirContext mlir = context->mlir = mlirContextCreateWithThreading(false);
    mlirRegisterAllLLVMTranslations(mlir);
    mlirDialectHandleLoadDialect(mlirGetDialectHandle__llvm__(), mlir);
    mlirDialectHandleLoadDialect(mlirGetDialectHandle__nvvm__(), mlir);
    context->location = mlirLocationUnknownGet(mlir);
    for (int i = 0; i < NAME_COUNT; i++)
        context->names[i] = mlirIdentifierGet(mlir, emitter_string(spellings[i]));
    for (int i = 0; i < DTYPE_COUNT; i++)
        context->dtypes[i] = make_dtype(mlir, (DType)i);
    context->contract = mlirAttributeParseGet(mlir, emitter_string("#llvm.fastmath<contract>"));
    context->dynamic_index = mlirDenseI32ArrayGet(mlir, 1, (int32_t[]){INT32_MIN});
    return context;
}

void emit_context_destroy(EmitContext *context) {
    if (!context)
        return;
    for (int i = 0; i < context->machines.count; i++)
        machine_destroy(context->machines.items[i]);
    mlirContextDestroy(context->mlir);
    Arena arena = context->arena;
    arena_release(&arena);
}

Machine *emit_context_machine(EmitContext *context, const MachineTarget *target, Error *error) {
    for (int i = 0; i < context->machines.count; i++)
        if (machine_serves(context->machines.items[i], target))
            return context->machines.items[i];
    Machine *machine = machine_create(target, error);
    if (machine)
        LIST_PUSH(&context->arena, &context->machines, machine);
    return machine;
}

void emitter_use_dialect(Emitter *emitter, const char *operation) {
    for (int i = 0; i < COUNT_OF(dialects); i++) {
        if (emitter->dialects_used >> i & 1 ||
            strncmp(operation, dialects[i].prefix, strlen(dialects[i].prefix)) != 0)
            continue;
        mlirDialectHandleLoadDialect(dialects[i].handle(), emitter->context->mlir);
        emitter->dialects_used |= 1U << i;
    }
}

static void append_piece(MlirStringRef piece, void *text) {
    text_append_bytes(text, piece.data, piece.length);
}

void emitter_print(const Emitter *emitter, Text *out) {
    mlirOperationPrint(mlirModuleGetOperation(emitter->module), append_piece, out);
}

static MlirLogicalResult record_diagnostic(MlirDiagnostic diagnostic, void *text) {
    if (mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError) {
        text_append(text, "\n");
        mlirDiagnosticPrint(diagnostic, append_piece, text);
    }
    return mlirLogicalResultSuccess();
}

static bool lower_dialects(Emitter *emitter, bool verify) {
    if (!emitter->dialects_used)
        return true;
    MlirPassManager manager = mlirPassManagerCreate(emitter->context->mlir);
    mlirPassManagerEnableVerifier(manager, verify);
    for (int i = 0; i < COUNT_OF(dialects); i++)
        if (emitter->dialects_used >> i & 1 || (i == COUNT_OF(dialects) - 1))
            mlirPassManagerAddOwnedPass(manager, dialects[i].lowering());
    mlirPassManagerAddOwnedPass(manager, mlirCreateConversionReconcileUnrealizedCastsPass());
    MlirLogicalResult result =
        mlirPassManagerRunOnOp(manager, mlirModuleGetOperation(emitter->module));
    mlirPassManagerDestroy(manager);
    return mlirLogicalResultIsSuccess(result);
}

static LLVMAttributeRef llvm_attribute(LLVMContextRef context, const char *name) {
    return LLVMCreateEnumAttribute(context, LLVMGetEnumAttributeKindForName(name, strlen(name)), 0);
}

// `llvm.inline_asm` has no way to say any of this. A `memory` of 0 is memory(none).
static void describe_assembly(LLVMContextRef context, LLVMValueRef function) {
    enum { WITH_EFFECTS = 2 };
    const LLVMAttributeRef attributes[] = {
        llvm_attribute(context, "convergent"), llvm_attribute(context, "nounwind"),
        llvm_attribute(context, "willreturn"), llvm_attribute(context, "memory")};
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        for (LLVMValueRef call = LLVMGetFirstInstruction(block); call;
             call = LLVMGetNextInstruction(call)) {
            if (!LLVMIsACallInst(call) || !LLVMIsAInlineAsm(LLVMGetCalledValue(call)))
                continue;
            bool has_effects = LLVMGetInlineAsmHasSideEffects(LLVMGetCalledValue(call));
            for (int i = 0; i < (has_effects ? WITH_EFFECTS : COUNT_OF(attributes)); i++)
                LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, attributes[i]);
        }
    }
}

// LLVM would take a misspelt intrinsic for an external function.
static bool check_intrinsics(const Emitter *emitter, Error *error) {
    for (int i = 0; i < emitter->symbols.count; i++) {
        const char *name = emitter->symbols.items[i];
        if (strncmp(name, "llvm.", 5) == 0 && !LLVMLookupIntrinsicID(name, strlen(name)))
            return fail(error, ERROR_INTERNAL, "LLVM has no intrinsic %s", name);
    }
    return true;
}

LLVMModuleRef emitter_translate(Emitter *emitter, LLVMContextRef context, bool verify,
                                Error *error) {
    if (!check_intrinsics(emitter, error))
        return NULL;
    Text messages = {.arena = emitter->arena};
    MlirDiagnosticHandlerID handler = mlirContextAttachDiagnosticHandler(
        emitter->context->mlir, record_diagnostic, &messages, NULL);
    MlirOperation source = mlirModuleGetOperation(emitter->module);
    LLVMModuleRef module = NULL;
    if ((!verify || mlirOperationVerify(source)) && lower_dialects(emitter, verify))
        module = mlirTranslateModuleToLLVMIR(source, context);
    mlirContextDetachDiagnosticHandler(emitter->context->mlir, handler);
    if (!module) {
        fail(error, ERROR_INTERNAL, "the generated MLIR is invalid%s", text_string(&messages));
        return NULL;
    }
    if (emitter->has_assembly)
        for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
             function = LLVMGetNextFunction(function))
            describe_assembly(context, function);
    return module;
}
