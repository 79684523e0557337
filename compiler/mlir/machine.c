#include "compiler/mlir/machine.h"

#include <llvm-c/Core.h>
#include <llvm-c/Support.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <string.h>

struct Machine {
    Arena arena; // holds this struct too
    MachineTarget target;
    LLVMTargetMachineRef handle;
    LLVMTargetDataRef layout;
};

static void set_up_llvm(void) {
    // From mad.wide, ptxas makes addresses with the base in a uniform register. From a multiply and
    // an add it makes each thread load the base first, which delays a kernel's first access.
    // Straight-line strength reduction takes quadratic time in unrolled code.
    const char *const options[] = {"strop", "-nvptx-mad-wide-opt", "-opt-disable=slsr"};
    LLVMParseCommandLineOptions(COUNT_OF(options), options, NULL);
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
}

Machine *machine_create(const MachineTarget *target, Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_llvm);
    LLVMTargetRef found = NULL;
    char *message = NULL;
    if (LLVMGetTargetFromTriple(target->triple, &found, &message)) {
        fail(error, ERROR_MISSING, "LLVM cannot build for %s: %s", target->triple, message);
        LLVMDisposeMessage(message);
        return NULL;
    }
    Arena arena = {0};
    Machine *machine = ARENA_NEW(&arena, Machine);
    machine->target = (MachineTarget){.triple = arena_string(&arena, target->triple),
                                      .processor = arena_string(&arena, target->processor),
                                      .features = arena_string(&arena, target->features),
                                      .level = target->level};
    machine->arena = arena;
    machine->handle =
        LLVMCreateTargetMachine(found, target->triple, target->processor, target->features,
                                target->level, LLVMRelocPIC, LLVMCodeModelDefault);
    machine->layout = LLVMCreateTargetDataLayout(machine->handle);
    return machine;
}

void machine_destroy(Machine *machine) {
    if (!machine)
        return;
    LLVMDisposeTargetData(machine->layout);
    LLVMDisposeTargetMachine(machine->handle);
    Arena arena = machine->arena;
    arena_release(&arena);
}

bool machine_serves(const Machine *machine, const MachineTarget *target) {
    return strcmp(machine->target.triple, target->triple) == 0 &&
           strcmp(machine->target.processor, target->processor) == 0 &&
           strcmp(machine->target.features, target->features) == 0 &&
           machine->target.level == target->level;
}

bool machine_succeeded(LLVMErrorRef result, ErrorKind kind, const char *doing, Error *error) {
    if (!result)
        return true;
    char *message = LLVMGetErrorMessage(result);
    fail(error, kind, "%s: %s", doing, message);
    LLVMDisposeErrorMessage(message);
    return false;
}

// With no handler of its own, LLVM prints an error and ends the process.
typedef struct {
    Error *error;
    bool failed;
} Diagnostics;

static void record_diagnostic(LLVMDiagnosticInfoRef info, void *context) {
    Diagnostics *diagnostics = context;
    if (!diagnostics || diagnostics->failed || LLVMGetDiagInfoSeverity(info) != LLVMDSError)
        return;
    char *description = LLVMGetDiagInfoDescription(info);
    fail_because(diagnostics->error, ERROR_COMPILE, "LLVM refuses the code", "LLVM: %s",
                 description);
    LLVMDisposeMessage(description);
    diagnostics->failed = true;
}

static void send_diagnostics(LLVMModuleRef module, Diagnostics *diagnostics) {
    LLVMContextSetDiagnosticHandler(LLVMGetModuleContext(module), record_diagnostic, diagnostics);
}

static void adopt(const Machine *machine, LLVMModuleRef module) {
    LLVMSetTarget(module, machine->target.triple);
    LLVMSetModuleDataLayout(module, machine->layout);
}

bool machine_optimise(Machine *machine, LLVMModuleRef module, const char *passes, Error *error) {
    adopt(machine, module);
    if (!passes[0])
        return true;
    Diagnostics diagnostics = {.error = error};
    send_diagnostics(module, &diagnostics);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef result = LLVMRunPasses(module, passes, machine->handle, options);
    LLVMDisposePassBuilderOptions(options);
    send_diagnostics(module, NULL);
    return machine_succeeded(result, ERROR_INTERNAL, "running LLVM's passes", error) &&
           !diagnostics.failed;
}

bool machine_emit(Machine *machine, LLVMModuleRef module, LLVMCodeGenFileType kind, Text *out,
                  Error *error) {
    adopt(machine, module);
    Diagnostics diagnostics = {.error = error};
    send_diagnostics(module, &diagnostics);
    char *message = NULL;
    LLVMMemoryBufferRef buffer = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine->handle, module, kind, &message, &buffer)) {
        fail(error, ERROR_INTERNAL, "LLVM cannot emit code: %s", message);
        LLVMDisposeMessage(message);
        diagnostics.failed = true;
    }
    send_diagnostics(module, NULL);
    if (!diagnostics.failed)
        text_append_bytes(out, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    if (buffer)
        LLVMDisposeMemoryBuffer(buffer);
    return !diagnostics.failed;
}

void machine_print_module(LLVMModuleRef module, Text *out) {
    char *text = LLVMPrintModuleToString(module);
    text_append(out, text);
    LLVMDisposeMessage(text);
}
