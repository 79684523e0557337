#include "builder/compilers/triton_process.h"

#include "base/clock.h"
#include "base/embed.h"
#include "base/file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

EMBED_TEXT(triton_boot_text, "builder/compilers/strop_triton/boot.py");
EMBED_TEXT(triton_release_text, "builder/compilers/strop_triton/release.py");
EMBED_TEXT(triton_kernels_text, "builder/compilers/strop_triton/kernels.py");
EMBED_TEXT(triton_launch_text, "builder/compilers/strop_triton/launch.py");
EMBED_TEXT(triton_sizing_text, "builder/compilers/strop_triton/sizing.py");
EMBED_TEXT(triton_session_text, "builder/compilers/strop_triton/session.py");
EMBED_TEXT(triton_server_text, "builder/compilers/strop_triton/server.py");

enum { LAST_WORDS_BYTES = 600 };

void triton_process_stop(TritonProcess *triton) {
    process_kill(&triton->process, NULL);
    if (triton->log > 0)
        close(triton->log);
    *triton = (TritonProcess){0};
}

static void explain_death(TritonProcess *triton, Arena *arena, Error *error) {
    Outcome outcome = {0};
    // Its channel closes a moment before it ends.
    if (!process_wait(&triton->process, clock_now() + 1, &outcome))
        process_kill(&triton->process, &outcome);
    char words[LAST_WORDS_BYTES] = "";
    off_t end = lseek(triton->log, 0, SEEK_END), room = sizeof words - 1;
    ssize_t length = pread(triton->log, words, (size_t)room, end > room ? end - room : 0);
    while (length > 0 && words[length - 1] == '\n')
        words[--length] = 0;
    fail(error, ERROR_INTERNAL, "Triton's process %s%s%s", outcome_describe(arena, &outcome),
         *words ? ": " : "", words);
    triton_process_stop(triton);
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

json_t *triton_process_ask(TritonProcess *triton, const json_t *request, Arena *arena,
                           Text *product, Error *error) {
    int channel = triton->process.channel;
    const char *text = json_line(arena, request), *reply = NULL;
    if (!message_send(channel, text, strlen(text), error) ||
        !(reply = message_receive(arena, channel, 0, NULL, error)) ||
        !(product->data = message_receive(arena, channel, 0, &product->length, error))) {
        explain_death(triton, arena, error);
        return NULL;
    }
    json_t *answer = json_loads(reply, 0, NULL);
    if (answer && !json_object_get(answer, "error"))
        return answer;
    fail(error, kind_of(json_get_string(answer, "error")), "%s",
         answer ? json_get_string(answer, "message") : "Triton's process gave a damaged answer");
    json_decref(answer);
    return NULL;
}

static json_t *start(TritonProcess *triton, const char *python, Arena *arena, Error *error) {
    triton->log = memfd_create("triton.log", MFD_CLOEXEC);
    const char *log = arena_format(arena, "/proc/%d/fd/%d", getpid(), triton->log);
    // A heap that grows in huge pages spares LLVM and ptxas most of their page faults. A library
    // that a kernel's file imports would start a thread for every core.
    const char *environment[] = {
        "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=8388608",
        "OMP_NUM_THREADS=1",
        "OPENBLAS_NUM_THREADS=1",
        "TRITON_INTERPRET",
        "TRITON_KERNEL_DUMP",
        "TRITON_KERNEL_OVERRIDE",
        NULL};
    ProcessOptions options = {.arguments =
                                  (const char *[]){python, "-c", triton_boot_text, log, NULL},
                              .environment = environment,
                              .channel = true};
    if (!process_start(&options, &triton->process, error))
        return NULL;
    json_t *modules =
        json_pack("{s:s, s:s, s:s, s:s, s:s, s:s}", "release", triton_release_text, "kernels",
                  triton_kernels_text, "launch", triton_launch_text, "sizing", triton_sizing_text,
                  "session", triton_session_text, "server", triton_server_text);
    json_t *greeting = triton_process_ask(triton, modules, arena, &(Text){0}, error);
    json_decref(modules);
    return greeting;
}

json_t *triton_process_start(TritonProcess *triton, Error *error) {
    const char *chosen = getenv("STROP_PYTHON"), *python = chosen && *chosen ? chosen : "python3";
    Arena arena = {0};
    json_t *greeting = start(triton, python, &arena, error);
    arena_release(&arena);
    if (greeting)
        return greeting;
    triton_process_stop(triton);
    Error cause = *error;
    fail(error, ERROR_MISSING,
         "--compiler triton needs a Python that has Triton, which STROP_PYTHON can name: %s",
         cause.message);
    return NULL;
}
