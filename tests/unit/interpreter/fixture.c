#include "tests/unit/interpreter/fixture.h"

static void destroy_compiler(void *compiler) {
    compiler_destroy(compiler);
}

static void close_trial(void *trial) {
    trial_close(trial);
}

Compiler *fixture_compiler(void) {
    Compiler *compiler = compiler_create();
    test_defer(destroy_compiler, compiler);
    return compiler;
}

Trial *fixture_of_spec(const char *path, SpecOverrides overrides) {
    Error *error = ARENA_NEW(test_arena(), Error);
    Trial *trial = ARENA_NEW(test_arena(), Trial);
    test_defer(close_trial, trial);
    assert_ok(trial_open(trial, path, overrides, error));
    return trial;
}

Trial *fixture_trial(const char *kernel, const char *arguments, const char *grid) {
    char *spec =
        arena_format(test_arena(),
                     "{'kernel': '%s:%s', 'shapes': [{}], 'args': {%s}, 'grid': [%s],"
                     " 'space': {'num_warps': [4]}}",
                     test_root("tests/data/interpreter/kernels.py"), kernel, arguments, grid);
    for (char *quote = strchr(spec, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return fixture_of_spec(test_write("spec.json", spec), (SpecOverrides){0});
}

InterpreterLaunch fixture_launch(Trial *trial) {
    Error *error = ARENA_NEW(test_arena(), Error);
    InterpreterStorage *storages = trial_inputs(trial);
    for (int i = 0; i < trial->tuned->storage_count; i++)
        storages[i].written = arena_allocate(&trial->arena, storages[i].bytes);
    InterpreterLaunch launch;
    assert_ok(trial_lower(trial, fixture_compiler(), storages, &launch, error));
    return launch;
}

int fixture_storage(const Trial *trial, const char *tensor) {
    const Argument *argument = arguments_find(trial->binding.call.arguments, tensor);
    if (!argument)
        fail_msg("there is no tensor '%s'", tensor);
    return argument->tensor->storage;
}

size_t fixture_count(const Trial *trial, int storage) {
    const CaseStorage *declared = &trial->tuned->storages[storage];
    return declared->bytes / (size_t)dtype_bytes(declared->dtype);
}

double fixture_get(const Trial *trial, const InterpreterStorage *storages, int storage,
                   size_t index) {
    DType dtype = trial->tuned->storages[storage].dtype;
    size_t bytes = (size_t)dtype_bytes(dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)storages[storage].data + index * bytes, bytes);
    return dtype_to_double(dtype, bits);
}
