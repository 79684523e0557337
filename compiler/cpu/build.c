// The entry function, and its way through MLIR and LLVM to an object.
#include "compiler/cpu/cpu.h"

#include "base/clock.h"
#include "compiler/cpu/lowering.h"
#include "compiler/ir/library.h"

#include <string.h>

static const char entry_name[] = "strop_kernel";

// The loops come out vectorised and blocked, so LLVM only has to tidy them.
static const char llvm_passes[] = "function(simplifycfg,early-cse,instcombine<no-verify-fixpoint>,"
                                  "loop-mssa(licm),simplifycfg)";

static const char *take_message(Arena *arena, char *message) {
    const char *copy = arena_string(arena, message);
    LLVMDisposeMessage(message);
    return copy;
}

static MachineTarget this_processor(Arena *arena) {
    return (MachineTarget){.triple = take_message(arena, LLVMGetDefaultTargetTriple()),
                           .processor = take_message(arena, LLVMGetHostCPUName()),
                           .features = take_message(arena, LLVMGetHostCPUFeatures()),
                           .level = LLVMCodeGenLevelDefault};
}

const char *cpu_identity(Arena *arena) {
    MachineTarget host = this_processor(arena);
    return arena_format(arena, "%s %s", host.processor, host.features);
}

static bool check_supported(const IrFunction *function, Error *error) {
    IR_WALK (op, function->body) {
        if (op->code == IR_ASSEMBLY)
            return ir_fail_at(error, ERROR_COMPILE, op->location, NULL,
                              "inline PTX cannot run on the CPU; it needs --target cuda");
        if (op->code == IR_LIBRARY_CALL && !ir_library_find(op->attributes.text))
            return ir_fail_at(error, ERROR_COMPILE, op->location, NULL,
                              "%s has no version for the CPU; it needs --target cuda",
                              op->attributes.text);
    }
    return true;
}

static void read_parameters(Lowering *lowering, const IrFunction *function, MlirValue values) {
    for (int i = 0; i < function->body->argument_count; i++) {
        const IrValue *argument = function->body->arguments[i];
        MlirValue address =
            emit_offset(lowering->emitter, values, cpu_int64(lowering, (int64_t)8 * i));
        MlirValue stored =
            emit_load(lowering->emitter, cpu_memory_type(lowering, argument->type, 1), address, 8);
        lowering->values[argument->id] = cpu_from_memory(lowering, argument->type, stored);
    }
}

// Emits a HostEntry, and returns how much scratch memory it needs.
static size_t emit_entry(Emitter *emitter, const IrFunction *function, const char *features) {
    Arena *arena = function->arena;
    MlirType pointer = emit_pointer_type(emitter, 0);
    MlirValue arguments[4];
    emit_function(emitter, entry_name, emit_dtype(emitter, DTYPE_INT32),
                  (MlirType[]){pointer, pointer, pointer, pointer}, 4, arguments);
    bool avx512 = strstr(features, "+avx512f") != NULL;
    Lowering lowering = {.arena = arena,
                         .emitter = emitter,
                         .lanes = avx512                     ? 16
                                  : strstr(features, "+avx") ? 8
                                                             : 4,
                         .registers = avx512 || strstr(features, "+neon") ? 32 : 16,
                         .plans = cpu_plan(arena, function),
                         .proven = axis_facts_prove(arena, function),
                         .likely = axis_facts_compute(arena, function),
                         .values = ARENA_ARRAY(arena, MlirValue, function->value_count),
                         .program = arguments[1],
                         .grid = arguments[2],
                         .scratch = arguments[3],
                         .spilled_addresses = emit_stack_bytes(emitter, 8 * MAX_LANES, 16),
                         .spilled_values = emit_stack_bytes(emitter, 8 * MAX_LANES, 16)};
    read_parameters(&lowering, function, arguments[0]);
    cpu_lower_block(&lowering, function->body);
    MlirValue status = emit_int32(emitter, 0);
    emit_return(emitter, &status);
    return lowering.scratch_bytes;
}

static bool compile_module(Machine *machine, LLVMModuleRef module, const BuildOptions *options,
                           Text *object, Error *error) {
    TRY(machine_optimise(machine, module, llvm_passes, error));
    if (options->stop_after == STAGE_LLVM) {
        machine_print_module(module, options->emitted);
        return true;
    }
    if (options->stop_after == STAGE_ASSEMBLY)
        return machine_emit(machine, module, LLVMAssemblyFile, options->emitted, error);
    return machine_emit(machine, module, LLVMObjectFile, object, error);
}

static bool compile_entry(Emitter *emitter, Machine *machine, const BuildOptions *options,
                          double started, Text *object, Error *error) {
    if (options->stop_after == STAGE_MLIR) {
        emitter_print(emitter, options->emitted);
        return true;
    }
    LLVMContextRef llvm = LLVMContextCreate();
    LLVMModuleRef module = emitter_translate(emitter, llvm, options->check_ir, error);
    double translated = clock_now();
    bool compiled = module && compile_module(machine, module, options, object, error);
    LLVMContextDispose(llvm); // and the module with it
    if (options->times) {
        options->times->mlir += translated - started;
        options->times->llvm += clock_now() - translated;
    }
    return compiled;
}

bool cpu_build_for(EmitContext *context, IrFunction *function, const MachineTarget *processor,
                   const BuildOptions *options, KernelImage *image, Error *error) {
    image->entry = entry_name;
    image->architecture = arena_string(function->arena, processor->processor);
    image->binary_kind = BINARY_HOST_OBJECT;
    image->threads = 1;
    TRY(check_supported(function, error));
    cpu_widen_sums(function);
    Machine *machine = emit_context_machine(context, processor, error);
    TRY(machine);
    double started = clock_now();
    Emitter *emitter = emitter_create(context, function->arena);
    emitter_set_unfused(emitter, function->options.is_unfused);
    image->scratch_bytes = emit_entry(emitter, function, processor->features);
    Text object = {.arena = function->arena};
    bool compiled = compile_entry(emitter, machine, options, started, &object, error);
    emitter_destroy(emitter);
    image->binary = object.data;
    image->binary_bytes = object.length;
    return compiled;
}

bool cpu_build(EmitContext *context, IrFunction *function, const Target *target,
               const BuildOptions *options, KernelImage *image, Error *error) {
    (void)target;
    MachineTarget host = this_processor(function->arena);
    return cpu_build_for(context, function, &host, options, image, error);
}
