#include "tests/unit/compiler/cpu_harness.h"

#include "compiler/compiler.h"
#include "compiler/cpu/cpu.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/passes.h"
#include "python/native/object.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static const BuildOptions checked = {.num_warps = 4, .num_stages = 1, .check_ir = true};

Harness *harness_create(Arena *arena, DType x, DType y, int n) {
    Harness *harness = ARENA_NEW(arena, Harness);
    harness->arena = arena;
    harness->x = arena_allocate(arena, HARNESS_BYTES);
    for (int i = 0; i < 2; i++) {
        DType dtype = i ? y : x;
        harness->tensors[i] = (Tensor){dtype, 1, {HARNESS_BYTES / dtype_bytes(dtype)}, {1}, i, 0};
        harness->arguments[i] = (Argument){
            .name = i ? "y" : "x", .kind = ARGUMENT_TENSOR, .tensor = &harness->tensors[i]};
    }
    harness->arguments[2] = (Argument){.name = "n", .kind = ARGUMENT_INTEGER, .integer = n};
    return harness;
}

void harness_lower(Harness *harness, const char *body) {
    Text source = {.arena = harness->arena};
    text_append(&source,
                "import triton\nimport triton.language as tl\n"
                "from triton.language.extra import libdevice\n"
                "@triton.jit\ndef compose(a, b, c, d):\n    return a * c, b * c + d\n"
                "@triton.jit\ndef larger(a, b):\n    if a > b:\n        b = a\n    return b\n"
                "@triton.jit\ndef kernel(x, y, n):\n");
    for (const char *line = body; *line;) {
        int length = (int)strcspn(line, "\n");
        text_format(&source, "    %.*s\n", length, line);
        line += length + (line[length] != 0);
    }
    Error error[1] = {0};
    KernelCall call = {test_write("kernel.py", source.data),
                       "kernel",
                       {harness->arguments, 3},
                       {0},
                       TRITON_UNNAMED,
                       {0}};
    Compiler *compiler = compiler_create();
    IrFunction *function =
        compiler_lower(compiler, harness->arena, &call, &(Target){.kind = TARGET_CPU}, error);
    // Locations point into the compiler's copy of the source.
    if (function) {
        IR_WALK (op, function->body) {
            op->location =
                (IrLocation){"kernel.py", NULL, op->location.line, op->location.column, 0};
        }
        harness->function = ir_function_clone(harness->arena, function);
    }
    compiler_destroy(compiler);
    assert_ok(function);
}

IrBuilder harness_begin(Harness *harness) {
    IrFunction *function = harness->function = ir_function_create(harness->arena, "kernel");
    for (int i = 0; i < 2; i++)
        ir_add_parameter(function, (Parameter){.name = harness->arguments[i].name,
                                               .dtype = harness->tensors[i].dtype,
                                               .pointer = true,
                                               .divisor = 16});
    int64_t n = harness->arguments[2].integer;
    ir_add_parameter(function, (Parameter){.name = "n",
                                           .dtype = DTYPE_INT32,
                                           .divisor = n % 16 ? 1 : 16,
                                           .non_negative = n >= 0});
    return ir_builder_at_end(function, function->body, (IrLocation){0});
}

IrFunction *harness_optimise(const Harness *harness) {
    Error error[1] = {0};
    IrFunction *function = ir_function_clone(harness->arena, harness->function);
    assert_ok(passes_optimise(function, &checked, error));
    return function;
}

void *harness_interpret(const Harness *harness) {
    Error error[1] = {0};
    InterpreterStorage storages[] = {
        {.data = arena_copy(harness->arena, harness->x, HARNESS_BYTES), .bytes = HARNESS_BYTES},
        {.data = arena_allocate(harness->arena, HARNESS_BYTES), .bytes = HARNESS_BYTES}};
    InterpreterLaunch launch = {.function = harness->function,
                                .arguments = {harness->arguments, 3},
                                .storages = storages,
                                .grid = {1, 1, 1},
                                .threads = 1};
    assert_ok(interpreter_run(&launch, error));
    return storages[1].data;
}

static KernelImage build(IrFunction *function, const char *features) {
    Error error[1] = {0};
    KernelImage image = {0};
    EmitContext *context = emit_context_create();
    MachineTarget processor = {"x86_64-pc-linux-gnu", "x86-64", features, LLVMCodeGenLevelDefault};
    bool built = features ? cpu_build_for(context, function, &processor, &checked, &image, error)
                          : cpu_build(context, function, NULL, &checked, &image, error);
    emit_context_destroy(context);
    assert_ok(built);
    return image;
}

void *harness_execute(const Harness *harness, const char *features, int *status) {
    Error error[1] = {0};
    IrFunction *function = harness_optimise(harness);
    KernelImage image = build(function, features);
    void *y = arena_allocate(harness->arena, HARNESS_BYTES);
    uint64_t storages[] = {(uintptr_t)arena_copy(harness->arena, harness->x, HARNESS_BYTES),
                           (uintptr_t)y};
    uint64_t values[3];
    assert_ok(parameters_bind(function->parameters, function->body->argument_count,
                              (Arguments){harness->arguments, 3}, storages, values, error));
    HostEntry entry = NULL;
    HostObject object = {0};
    CpuModule *module = harness->without_orc ? NULL : cpu_load(&image, &entry, error);
    assert_ok(harness->without_orc ? object_load(&image, &object, error) : module != NULL);
    void *scratch = aligned_alloc(64, image.scratch_bytes + 64);
    memset(scratch, 0xa5, image.scratch_bytes);
    int result = (module ? entry : object.entry)(values, (int32_t[]){0, 0, 0}, (int32_t[]){1, 1, 1},
                                                 scratch);
    free(scratch);
    cpu_unload(module);
    object_unload(&object);
    if (status)
        *status = result;
    else
        assert_int_equal(result, 0);
    return y;
}
