#include "compiler/scan/scan.h"
#include "base/file.h"
#include "cli/commands.h"
#include "compiler/frontend/frontend.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    PyLibrary *library;
    PyEnvironment environment;
    bool quiet;
    int kernels;
    int supported;
    int broken_files;
} Scanner;

static void scan_module(Scanner *scanner, Arena *arena, PyEvaluator *py, const char *path,
                        PyKernels kernels, Error *error) {
    for (const PyKernel *kernel = kernels.items; kernels.count--; kernel++) {
        Findings found = {0};
        if (kernel->value)
            found = scan_kernel(py, arena, kernel->value->function, error);
        else
            LIST_PUSH(arena, &found.certain, kernel->problem);
        scanner->kernels++;
        scanner->supported += !found.certain.count;
        if (!found.certain.count && scanner->quiet)
            continue;
        printf("%-11s  %s:%s\n", found.certain.count ? "unsupported" : "supported", path,
               kernel->name);
        for (int i = 0; i < found.certain.count; i++)
            printf("    %s\n", found.certain.items[i]);
        for (int i = 0; i < found.avoidable.count; i++)
            printf("    unless a constexpr rules it out, %s\n", found.avoidable.items[i]);
    }
}

static void scan_file(Scanner *scanner, const char *path) {
    Arena arena = {0};
    Error error;
    PyEvaluator *py = py_evaluator_create(scanner->library, &arena, &scanner->environment, &error);
    PyModule *module = py_load_file(py, path);
    if (module) {
        scan_module(scanner, &arena, py, path, py_list_kernels(py, module), &error);
    } else {
        fflush(stdout);
        command_fail(&error);
        scanner->broken_files++;
    }
    arena_release(&arena);
}

// Hidden folders are skipped, and links to folders too, since they can form a loop.
static bool scan_folder(Scanner *scanner, Arena *arena, const char *folder, Error *error) {
    PathList entries = {0};
    TRY(folder_list(arena, folder, &entries, error));
    for (int i = 0; i < entries.count; i++) {
        const char *path = entries.items[i];
        struct stat status;
        if (path_name(path)[0] == '.' || lstat(path, &status) != 0)
            continue;
        if (S_ISDIR(status.st_mode))
            TRY(scan_folder(scanner, arena, path, error));
        else if (path_has_suffix(path, ".py"))
            scan_file(scanner, path);
    }
    return true;
}

static bool scan_operands(Scanner *scanner, const Invocation *invocation, Error *error) {
    for (int i = 0; i < invocation->operands.count; i++)
        if (!file_exists(invocation->operands.items[i]))
            return fail(error, ERROR_INPUT, "%s: expected a Python file or a folder; there is none",
                        invocation->operands.items[i]);
    for (int i = 0; i < invocation->operands.count; i++) {
        const char *path = invocation->operands.items[i];
        if (folder_exists(path))
            TRY(scan_folder(scanner, invocation->arena, path, error));
        else
            scan_file(scanner, path);
    }
    return true;
}

static int run(Invocation *invocation) {
    Scanner scanner = {0};
    const char *globals = "";
    const char *triton = NULL;
    const Flag flags[] = {
        {"quiet", NULL, "list only the kernels that are unsupported", .on = &scanner.quiet},
        {"globals", "NAME=1,...", "replace module-level names, as in a spec", .text = &globals},
        {"triton", "VERSION", "allow only the names of this release, as in a spec",
         .text = &triton},
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Error error;
    if (!literals_parse(invocation->arena, globals, &scanner.environment.globals, &error))
        return command_usage_error(invocation, "--globals: %s", error.message);
    if (triton && !triton_release_parse(triton, &scanner.environment.triton))
        return command_usage_error(invocation,
                                   "--triton: expected a version such as 3.9, found '%s'", triton);
    scanner.library = py_library_create();
    frontend_add_prelude(scanner.library);
    bool done = scan_operands(&scanner, invocation, &error);
    py_library_destroy(scanner.library);
    if (!done)
        return command_fail(&error);
    printf("%d of %d kernels supported\n", scanner.supported, scanner.kernels);
    if (scanner.broken_files)
        return EXIT_USAGE;
    return scanner.supported == scanner.kernels ? EXIT_OK : EXIT_VERDICT;
}

const Command scan_command = {
    .name = "scan",
    .operands = "PATH...",
    .summary = "list the kernels in Python files, and what in each is unsupported",
    .description = "Resolves every name and construct that a @triton.jit function can reach,\n"
                   "through helpers and imports, and runs no host code. A folder stands for the\n"
                   "Python files under it. Exits with 1 if a kernel is unsupported.",
    .example = "strop scan kernels",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
