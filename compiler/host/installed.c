#include "compiler/host/installed.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash_map.h"
#include "base/process.h"
#include "compiler/host/ast.h"

#include <pthread.h>
#include <string.h>

enum { ANSWER_SECONDS = 30 };

// Prints the folder, or "-" for a module without source of its own to read, or nothing.
static const char LOCATOR[] =
    "import sys\n"
    "sys.path[:] = filter(None, sys.path)\n"
    "import importlib.util, os\n"
    "name = sys.argv[1]\n"
    "found = importlib.util.find_spec(name)\n"
    "if found:\n"
    "    places = [*(found.submodule_search_locations or ()), found.origin]\n"
    "    has_source = found.submodule_search_locations or str(found.origin).endswith('.py')\n"
    "    is_standard = name in getattr(sys, 'stdlib_module_names', ())\n"
    "    print(os.path.dirname(places[0]) if has_source and not is_standard else '-', end='')\n";

static const char *find_on_python_path(Arena *arena, PythonSetup python, const char *name) {
    for (const char *list = python_path(python); *list;) {
        size_t length = strcspn(list, ":");
        const char *folder = path_absolute(arena, arena_substring(arena, list, length));
        const char *package = path_join(arena, folder, name);
        if (length &&
            (folder_exists(package) || file_exists(arena_format(arena, "%s.py", package))))
            return folder;
        list += length + (list[length] == ':');
    }
    return NULL;
}

static const char *ask_python(Arena *arena, PythonSetup python, const char *name) {
    const char *arguments[] = {python_program(python), "-c", LOCATOR, name, NULL};
    // Under `strop exec`, this Python would otherwise set out to serve kernels too.
    const char *environment[] = {"STROP_EXEC", python_path_variable(arena, python), NULL};
    ProcessOptions options = {.arguments = arguments, .environment = environment};
    Outcome outcome;
    Error ignored;
    if (!process_run(arena, &options, clock_now() + ANSWER_SECONDS, &outcome, &ignored) ||
        outcome.status)
        return "";
    const char *last_line = strrchr(outcome.out, '\n');
    return last_line ? last_line + 1 : outcome.out;
}

// Starting Python costs more than compiling a kernel, so the process keeps every answer.
static const char *remembered_answer(PythonSetup python, const char *name) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Arena arena;
    static HashMap known;
    Hash key = hash_string(python_setup_hash(python), name);
    pthread_mutex_lock(&lock);
    char *answer = hash_map_find(&known, key);
    if (!answer)
        hash_map_put(&arena, &known, key,
                     answer = arena_string(&arena, ask_python(&arena, python, name)));
    pthread_mutex_unlock(&lock);
    return answer;
}

PyInstalled py_find_installed(Arena *arena, PythonSetup python, const char *name) {
    if (!*name || strpbrk(name, "/."))
        return (PyInstalled){0};
    const char *answer = find_on_python_path(arena, python, name);
    answer = answer ? answer : remembered_answer(python, name);
    return (PyInstalled){.folder = *answer == '/' ? answer : NULL, .exists = *answer != '\0'};
}

const char *py_installed_module(Arena *arena, PythonSetup python, const char *name) {
    static const char *const endings[] = {".py", "/__init__.py"};
    const char *package = arena_substring(arena, name, strcspn(name, "."));
    const char *folder = py_find_installed(arena, python, package).folder;
    char *relative = arena_string(arena, name);
    for (char *dot = relative; (dot = strchr(dot, '.'));)
        *dot = '/';
    for (int i = 0; folder && i < COUNT_OF(endings); i++) {
        const char *path = arena_format(arena, "%s/%s%s", folder, relative, endings[i]);
        if (file_exists(path))
            return path;
    }
    return NULL;
}

TritonRelease py_installed_triton(PythonSetup python) {
    static const char marker[] = "__version__ = ";
    Arena arena = {0};
    Error ignored;
    size_t bytes;
    const char *folder = py_find_installed(&arena, python, "triton").folder;
    const char *text = folder ? file_read(&arena, path_join(&arena, folder, "triton/__init__.py"),
                                          PY_MAX_SOURCE_BYTES, &bytes, &ignored)
                              : NULL;
    const char *line = text ? strstr(text, marker) : NULL;
    TritonRelease release = TRITON_UNNAMED;
    if (line && line[strlen(marker)])
        triton_release_parse(line + strlen(marker) + 1, &release); // after the quote
    arena_release(&arena);
    return release;
}
