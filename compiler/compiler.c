#include "compiler/compiler.h"

#include "base/clock.h"
#include "compiler/cpu/cpu.h"
#include "compiler/frontend/frontend.h"
#include "compiler/nvidia/nvidia.h"
#include "compiler/passes/passes.h"

struct Compiler {
    Arena arena; // holds this struct
    PyLibrary *library;
    const char *note;
    EmitContext *emit_context; // made by the first build, since lowering alone needs no MLIR
};

Compiler *compiler_create(void) {
    Arena arena = {0};
    Compiler *compiler = ARENA_NEW(&arena, Compiler);
    compiler->arena = arena;
    compiler->library = py_library_create();
    frontend_add_prelude(compiler->library);
    return compiler;
}

void compiler_destroy(Compiler *compiler) {
    if (!compiler)
        return;
    if (compiler->emit_context)
        emit_context_destroy(compiler->emit_context);
    py_library_destroy(compiler->library);
    Arena arena = compiler->arena;
    arena_release(&arena);
}

IrFunction *compiler_lower(Compiler *compiler, Arena *arena, const KernelCall *call,
                           const Target *target, Error *error) {
    PyEnvironment environment = {
        .globals = call->globals, .triton = call->triton, .python = call->python};
    if (target->kind == TARGET_CUDA)
        environment.architecture = target->architecture;
    IrFunction *function = frontend_lower(compiler->library, arena, call->file, call->function,
                                          call->arguments, &environment, error);
    if (function && function->note && !compiler->note)
        compiler->note = arena_string(&compiler->arena, function->note);
    return function && pass_relax_divisors(function, error) ? function : NULL;
}

const char *compiler_note(const Compiler *compiler) {
    return compiler->note;
}

bool compiler_build(Compiler *compiler, IrFunction *function, const Target *target,
                    const BuildOptions *options, KernelImage *image, Error *error) {
    *image = (KernelImage){.entry = function->name,
                           .parameters = function->parameters,
                           .parameter_count = function->body->argument_count};
    double start = clock_now();
    TRY(passes_optimise(function, options, error));
    if (options->times)
        options->times->passes += clock_now() - start;
    if (options->stop_after == STAGE_IR) {
        ir_print(function, options->emitted);
    } else if (target->kind == TARGET_INTERPRETER) {
        return fail(error, ERROR_INPUT, "the interpreter runs the IR, so nothing is built for it");
    } else {
        if (!compiler->emit_context)
            compiler->emit_context = emit_context_create();
        TRY((target->kind == TARGET_CUDA ? nvidia_build : cpu_build)(
            compiler->emit_context, function, target, options, image, error));
    }
    return true;
}
