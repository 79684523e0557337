#include "tests/unit/interpreter/fixture.h"

static void destroy_compiler(void *compiler) {
    compiler_destroy(compiler);
}

static void close_differential(void *differential) {
    differential_close(differential);
}

Compiler *fixture_compiler(void) {
    Compiler *compiler = compiler_create();
    test_defer(destroy_compiler, compiler);
    return compiler;
}

Differential *fixture_of_spec(const char *path, SpecOverrides overrides) {
    Error *error = ARENA_NEW(test_arena(), Error);
    Differential *differential = ARENA_NEW(test_arena(), Differential);
    test_defer(close_differential, differential);
    assert_ok(differential_open(differential, path, overrides, error));
    return differential;
}

Differential *fixture_differential(const char *kernel, const char *arguments, const char *grid) {
    char *spec =
        arena_format(test_arena(),
                     "{'kernel': '%s:%s', 'shapes': [{}], 'args': {%s}, 'grid': [%s],"
                     " 'space': {'num_warps': [4]}}",
                     test_root("tests/data/interpreter/kernels.py"), kernel, arguments, grid);
    for (char *quote = strchr(spec, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return fixture_of_spec(test_write("spec.json", spec), (SpecOverrides){0});
}

InterpreterLaunch fixture_launch(Differential *differential) {
    Error *error = ARENA_NEW(test_arena(), Error);
    InterpreterStorage *storages = differential_inputs(differential);
    for (int i = 0; i < differential->tuned->storage_count; i++)
        storages[i].written = arena_allocate(&differential->arena, storages[i].bytes);
    InterpreterLaunch launch;
    assert_ok(differential_lower(differential, fixture_compiler(), storages, &launch, error));
    return launch;
}

int fixture_storage(const Differential *differential, const char *tensor) {
    const Argument *argument = arguments_find(differential->binding.call.arguments, tensor);
    if (!argument)
        fail_msg("there is no tensor '%s'", tensor);
    return argument->tensor->storage;
}

size_t fixture_count(const Differential *differential, int storage) {
    const CaseStorage *declared = &differential->tuned->storages[storage];
    return declared->bytes / (size_t)dtype_bytes(declared->dtype);
}

double fixture_get(const Differential *differential, const InterpreterStorage *storages,
                   int storage, size_t index) {
    DType dtype = differential->tuned->storages[storage].dtype;
    size_t bytes = (size_t)dtype_bytes(dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)storages[storage].data + index * bytes, bytes);
    return dtype_to_double(dtype, bits);
}
