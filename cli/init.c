#include "base/file.h"
#include "cli/commands.h"
#include "compiler/host/installed.h"
#include "spec/starter.h"

#include <stdio.h>
#include <string.h>

static bool write_starter(Arena *arena, const char *path, const char *name, const char *out,
                          Error *error) {
    bool to_terminal = strcmp(out, "-") == 0;
    if (!to_terminal && file_exists(out))
        return fail(error, ERROR_INPUT, "%s exists; remove it, or name another with --out", out);
    const char *shown = path_relative(arena, to_terminal ? "." : path_folder(arena, out), path);
    bool is_file = file_exists(path) || strchr(path, '/') || path_has_suffix(path, ".py");
    const char *module = is_file ? NULL : py_installed_module(arena, (PythonSetup){0}, path);
    Text text = {.arena = arena};
    TRY(starter_write(module ? module : path, module ? path : shown, name, &text, error));
    if (to_terminal) {
        fputs(text_string(&text), stdout);
        return true;
    }
    TRY(file_write(out, text.data, text.length, error));
    printf("Wrote %s. Check what it marks as guessed, then run: strop tune %s\n", out,
           shell_word(arena, out));
    return true;
}

static int run(Invocation *invocation) {
    const char *out = NULL;
    const Flag flags[] = {
        {"out", "FILE", "where to write (default: KERNEL.json; - for standard output)",
         .text = &out},
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Arena *arena = invocation->arena;
    const char *kernel = invocation->operands.items[0];
    const char *colon = strrchr(kernel, ':');
    if (!colon || colon == kernel || !colon[1])
        return command_usage_error(
            invocation, "expected FILE.py:KERNEL, found '%s'; 'strop scan' lists a file's kernels",
            kernel);
    Error error;
    bool done =
        write_starter(arena, arena_substring(arena, kernel, (size_t)(colon - kernel)), colon + 1,
                      out ? out : arena_format(arena, "%s.json", colon + 1), &error);
    return done ? EXIT_OK : command_fail(&error);
}

const Command init_command = {
    .name = "init",
    .operands = "FILE.py:KERNEL",
    .summary = "write a starter spec for a kernel",
    .description = "Reads the kernel's signature, body and decorators. Sizes, dtypes, strides and\n"
                   "the grid are in host code, so they are guessed and marked as such;\n"
                   "'strop capture' records the real ones instead.",
    .example = "strop init kernels/rows.py:softmax",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
