#include "tests/system/system.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/toolkit.h"

#include <stdio.h>
#include <stdlib.h>

enum { COMMAND_SECONDS = 120 };

const char *system_strop_path(void) {
    return test_built("strop");
}

ProcessOptions system_options(const char *const *arguments) {
    const char *cache = getenv("STROP_CACHE"), *folder = test_path("");
    if (!cache || strncmp(cache, folder, strlen(folder)) != 0)
        test_set_environment("STROP_CACHE", test_path("cache"));
    return (ProcessOptions){.arguments = arguments, .folder = folder};
}

Outcome system_run_within(double seconds, const char *const *arguments) {
    Error *error = &(Error){0};
    ProcessOptions options = system_options(arguments);
    Outcome outcome;
    if (!process_run(test_arena(), &options, clock_now() + seconds, &outcome, error))
        fail_msg("%s\n%s%s", error->message, outcome.out, outcome.err);
    return outcome;
}

Outcome system_run(const char *const *arguments) {
    return system_run_within(COMMAND_SECONDS, arguments);
}

Outcome system_strop(const char *const *arguments) {
    PathList command = {0};
    LIST_PUSH(test_arena(), &command, system_strop_path());
    do
        LIST_PUSH(test_arena(), &command, *arguments);
    while (*arguments++);
    return system_run(command.items);
}

void system_check_status(Outcome outcome, int expected, const char *file, int line) {
    if (outcome.status == expected)
        return;
    fprintf(stderr, "expected status %d, but the command %s:\n%s%s", expected,
            outcome_describe(test_arena(), &outcome), outcome.out ? outcome.out : "",
            outcome.err ? outcome.err : "");
    _fail(file, line);
}

static void release_json(void *value) {
    json_decref(value);
}

int occurrences(const char *text, const char *word) {
    int count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

json_t *system_json(const char *path) {
    json_error_t problem;
    json_t *value = json_load_file(test_path(path), 0, &problem);
    if (!value)
        fail_msg("%s:%d: %s", path, problem.line, problem.text);
    test_defer(release_json, value);
    return value;
}

json_t *system_json_at(json_t *value, const char *path) {
    char *rest = arena_string(test_arena(), path);
    for (const char *key; value && (key = strsep(&rest, "."));)
        value = json_is_array(value) ? json_array_get(value, strtoul(key, NULL, 10))
                                     : json_object_get(value, key);
    return value;
}

void system_require_gpu(void) {
    // Asked of the kernel's module, so that the test program itself stays free of CUDA.
    if (!file_exists("/dev/nvidiactl") && !file_exists("/dev/dxg") && !getenv("STAND_IN_EMULATE"))
        skip();
}

void system_require_ptxas(void) {
    Error *error = &(Error){0};
    Ptxas ptxas;
    assert_ok(toolkit_find_ptxas(test_arena(), 0, 0, &ptxas, error));
    if (!ptxas.path)
        skip();
}

void system_require_program(const char *name) {
    if (!process_find_program(test_arena(), name))
        skip();
}

const char *system_require_cuda_headers(void) {
    const char *home = getenv("CUDA_HOME");
    PathList found = {0};
    path_match(test_arena(),
               path_join(test_arena(), home ? home : "/usr/local/cuda", "include/cuda.h"), &found);
    path_match(test_arena(), test_built("wheels/nvidia/*/include/cuda.h"), &found);
    if (!found.count)
        skip();
    return path_folder(test_arena(), found.items[0]);
}

const char *system_require_python(const char *code) {
    const char *python = getenv("STROP_PYTHON");
    if (!python)
        system_require_program(python = "python3");
    if (RUN(python, "-c", code).status != 0)
        skip();
    return python;
}

void system_require_triton_3(int minor) {
    system_require_python(arena_format(
        test_arena(),
        "import triton; assert tuple(map(int, triton.__version__.split('.')[:2])) >= (3, %d)",
        minor));
}

void system_require_nvrtc(void) {
    PathList found = toolkit_find_library(test_arena(), TOOLKIT_NVRTC, 13000);
    for (int i = 0; i < found.count; i++)
        if (file_exists(found.items[i]))
            return;
    skip();
}

void system_import_strop(void) {
    const char *others = getenv("PYTHONPATH");
    test_set_environment("PYTHONPATH", arena_format(test_arena(), "%s:%s", test_root("python"),
                                                    others ? others : ""));
}
