#include "builder/compilers/triton_process.h"

#include "base/embed.h"

#include <string.h>

EMBED_TEXT(triton_boot_text, "builder/compilers/strop_triton/boot.py");
EMBED_TEXT(triton_release_text, "builder/compilers/strop_triton/release.py");
EMBED_TEXT(triton_kernels_text, "builder/compilers/strop_triton/kernels.py");
EMBED_TEXT(triton_launch_text, "builder/compilers/strop_triton/launch.py");
EMBED_TEXT(triton_sizing_text, "builder/compilers/strop_triton/sizing.py");
EMBED_TEXT(triton_session_text, "builder/compilers/strop_triton/session.py");
EMBED_TEXT(triton_server_text, "builder/compilers/strop_triton/server.py");

// Python cannot share C's structures, so both directions carry JSON, and then a product's bytes.
typedef struct {
    Text json, product;
} TritonMessage;

static void message_transfer(Wire *wire, void *message) {
    wire_text(wire, &((TritonMessage *)message)->json);
    wire_text(wire, &((TritonMessage *)message)->product);
}

static ErrorKind kind_of(const char *name) {
    static const char *const names[] = {[ERROR_INPUT] = "input",
                                        [ERROR_COMPILE] = "compile",
                                        [ERROR_PRUNED] = "pruned",
                                        [ERROR_MISSING] = "missing"};
    for (int kind = 0; kind < COUNT_OF(names); kind++)
        if (names[kind] && strcmp(names[kind], name) == 0)
            return (ErrorKind)kind;
    return ERROR_INTERNAL;
}

json_t *triton_process_ask(Child *triton, const json_t *request, Arena *arena, Text *product,
                           Error *error) {
    TritonMessage message = {.json.arena = arena};
    text_append(&message.json, json_line(arena, request));
    // The deadline and the memory cap are those of the compile worker that this runs in.
    child_send(triton, message_transfer, &message, 0);
    ChildDeath death;
    if (child_wait(triton, arena, message_transfer, &message, &death) == CHILD_DIED) {
        fail(error, ERROR_INTERNAL, "Triton's process %s", death.how);
        return NULL;
    }
    *product = message.product;
    json_t *answer = json_loadb(message.json.data, message.json.length, 0, NULL);
    if (answer && !json_object_get(answer, "error"))
        return answer;
    fail(error, kind_of(json_get_string(answer, "error")), "%s",
         answer ? json_get_string(answer, "message") : "Triton's process gave a damaged answer");
    if (json_object_get(answer, "cause"))
        error_set_cause(error, json_get_string(answer, "cause"));
    error_set_location(error, json_get_string(answer, "file"),
                       (int)json_get_integer(answer, "line"), 0);
    json_decref(answer);
    return NULL;
}

static json_t *start(Child *triton, PythonSetup python, Arena *arena, Error *error) {
    // A library that a kernel's file imports would start a thread for every core.
    const char *environment[] = {PROCESS_HUGE_HEAP,        "OMP_NUM_THREADS=1",
                                 "OPENBLAS_NUM_THREADS=1", python_path_variable(arena, python),
                                 "TRITON_INTERPRET",       "TRITON_KERNEL_DUMP",
                                 "TRITON_KERNEL_OVERRIDE", NULL};
    ChildOptions options = {.program = python_program(python),
                            .arguments = (const char *[]){"-c", triton_boot_text, NULL},
                            .environment = environment,
                            .keeps_last_words = true};
    if (!child_start(triton, &options, error))
        return NULL;
    json_t *modules =
        json_pack("{s:s, s:s, s:s, s:s, s:s, s:s}", "release", triton_release_text, "kernels",
                  triton_kernels_text, "launch", triton_launch_text, "sizing", triton_sizing_text,
                  "session", triton_session_text, "server", triton_server_text);
    json_t *greeting = triton_process_ask(triton, modules, arena, &(Text){0}, error);
    json_decref(modules);
    return greeting;
}

json_t *triton_process_start(Child *triton, PythonSetup python, Error *error) {
    Arena arena = {0};
    json_t *greeting = start(triton, python, &arena, error);
    arena_release(&arena);
    if (greeting)
        return greeting;
    child_stop(triton);
    Error cause = *error;
    fail(error, ERROR_MISSING,
         "--compiler triton needs a Python that has Triton, which STROP_PYTHON can name: %s",
         cause.message);
    return NULL;
}
