// Links a host object into this process with ORC, which finds libm's functions by itself.
#include "compiler/cpu/cpu.h"

#include "compiler/cpu/runtime.h"
#include "compiler/ir/library.h"

#include <llvm-c/LLJIT.h>
#include <string.h>

// A CpuModule is an LLJIT, behind an opaque type.
static LLVMOrcLLJITRef jit_of(CpuModule *module) {
    return (LLVMOrcLLJITRef)module;
}

static LLVMOrcCSymbolMapPair symbol_at(LLVMOrcLLJITRef jit, const char *name, uintptr_t address) {
    LLVMJITSymbolFlags flags = {
        LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable, 0};
    return (LLVMOrcCSymbolMapPair){LLVMOrcLLJITMangleAndIntern(jit, name), {address, flags}};
}

static bool define_runtime(LLVMOrcLLJITRef jit, Error *error) {
    Arena arena = {0};
    LIST(LLVMOrcCSymbolMapPair) symbols = {0};
    int count = 0;
    const RuntimeFunction *runtime = cpu_runtime_functions(&count);
    for (int i = 0; i < count; i++)
        LIST_PUSH(&arena, &symbols, symbol_at(jit, runtime[i].name, (uintptr_t)runtime[i].address));
    const IrLibraryFunction *library = ir_library_functions(&count);
    for (int i = 0; i < count; i++)
        LIST_PUSH(&arena, &symbols, symbol_at(jit, library[i].symbol, (uintptr_t)library[i].host));
    LLVMOrcMaterializationUnitRef unit =
        LLVMOrcAbsoluteSymbols(symbols.items, (size_t)symbols.count);
    arena_release(&arena);
    LLVMErrorRef result = LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit), unit);
    if (result)
        LLVMOrcDisposeMaterializationUnit(unit);
    return machine_succeeded(result, ERROR_SYSTEM, "defining the CPU runtime", error);
}

static bool link_object(LLVMOrcLLJITRef jit, const KernelImage *image, HostEntry *entry,
                        Error *error) {
    const char *doing = "loading the kernel's object";
    LLVMMemoryBufferRef object =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(image->binary, image->binary_bytes, image->entry);
    TRY(machine_succeeded(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), object),
                          ERROR_SYSTEM, doing, error));
    LLVMOrcExecutorAddress address = 0;
    TRY(machine_succeeded(LLVMOrcLLJITLookup(jit, &address, image->entry), ERROR_SYSTEM, doing,
                          error));
    memcpy((void *)entry, &address, sizeof address);
    return true;
}

CpuModule *cpu_load(const KernelImage *image, HostEntry *entry, Error *error) {
    if (image->binary_kind != BINARY_HOST_OBJECT) {
        fail(error, ERROR_INPUT, "a kernel built for %s cannot run on the CPU",
             image->architecture);
        return NULL;
    }
    LLVMInitializeNativeTarget();
    LLVMOrcLLJITRef jit = NULL;
    if (!machine_succeeded(LLVMOrcCreateLLJIT(&jit, NULL), ERROR_SYSTEM, "starting ORC", error))
        return NULL;
    if (define_runtime(jit, error) && link_object(jit, image, entry, error))
        return (CpuModule *)jit;
    cpu_unload((CpuModule *)jit);
    return NULL;
}

void cpu_unload(CpuModule *module) {
    LLVMErrorRef result = module ? LLVMOrcDisposeLLJIT(jit_of(module)) : NULL;
    if (result)
        LLVMConsumeError(result);
}
