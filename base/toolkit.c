#include "base/toolkit.h"

#include "base/architecture.h"
#include "base/clock.h"
#include "base/process.h"

#include <stdlib.h>
#include <string.h>

enum { VERSION_SECONDS = 20, NEWEST_MAJOR = 15, OLDEST_MAJOR = 11 };

// Where a part lies: in a toolkit's folder, and in Python's site-packages.
typedef struct {
    const char *variable;
    const char *in_toolkit[5];
    const char *in_wheels[4];
} Part;

static const Part ptxas_part = {
    "STROP_PTXAS",
    {"bin/ptxas"},
    {"nvidia/cu[0-9]*/bin/ptxas", "nvidia/cuda_nvcc/bin/ptxas",
     "triton/backends/nvidia/bin/ptxas*"},
};

static const Part libdevice_part = {
    "STROP_LIBDEVICE",
    {"nvvm/libdevice/libdevice.10.bc", "libdevice/libdevice.10.bc"},
    {"nvidia/*/nvvm/libdevice/libdevice.10.bc", "triton/backends/nvidia/lib/libdevice.10.bc"},
};

static const Part library_parts[] = {
    [TOOLKIT_CUPTI] = {"STROP_CUPTI",
                       {"lib64/libcupti.so.1*", "extras/CUPTI/lib64/libcupti.so.1*",
                        "lib/libcupti.so.1*"},
                       {"nvidia/*/lib/libcupti.so.1*",
                        "triton/backends/nvidia/lib/cupti/libcupti.so.1*"}},
    [TOOLKIT_NVRTC] = {"STROP_NVRTC",
                       {"lib64/libnvrtc.so.1*", "lib/libnvrtc.so.1*"},
                       {"nvidia/*/lib/libnvrtc.so.1*"}},
};

static const char *const library_names[] = {[TOOLKIT_CUPTI] = "cupti", [TOOLKIT_NVRTC] = "nvrtc"};

static const char *const usual_toolkits[] = {"/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda",
                                             "/usr/lib/cuda", "/usr/lib/nvidia-cuda-toolkit"};

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void add_variable(Arena *arena, const char *name, PathList *paths) {
    if (variable(name))
        LIST_PUSH(arena, paths, variable(name));
}

// The folder above a program's `bin`.
static const char *prefix_of(Arena *arena, const char *program) {
    return path_folder(arena, path_folder(arena, program));
}

static PathList toolkit_folders(Arena *arena) {
    PathList folders = {0};
    const char *chosen = variable(ptxas_part.variable);
    if (chosen && strchr(chosen, '/'))
        LIST_PUSH(arena, &folders, prefix_of(arena, chosen));
    add_variable(arena, "CUDA_HOME", &folders);
    add_variable(arena, "CUDA_PATH", &folders);
    const char *on_path = process_find_program(arena, "ptxas");
    if (on_path)
        LIST_PUSH(arena, &folders, prefix_of(arena, path_absolute(arena, on_path)));
    add_variable(arena, "CONDA_PREFIX", &folders);
    for (int i = 0; i < COUNT_OF(usual_toolkits); i++)
        LIST_PUSH(arena, &folders, usual_toolkits[i]);
    return folders;
}

static PathList wheel_folders(Arena *arena) {
    PathList prefixes = {0}, folders = {0};
    // The build puts NVIDIA's wheels here on a machine without a toolkit.
    const char *own = process_own_path(arena);
    LIST_PUSH(arena, &folders, path_join(arena, path_folder(arena, own), "wheels"));
    LIST_PUSH(arena, &folders, path_join(arena, prefix_of(arena, own), "wheels"));
    // strop's own wheel puts it in site-packages/strop/bin.
    LIST_PUSH(arena, &folders, path_folder(arena, prefix_of(arena, own)));
    add_variable(arena, "VIRTUAL_ENV", &prefixes);
    add_variable(arena, "CONDA_PREFIX", &prefixes);
    LIST_PUSH(arena, &prefixes, prefix_of(arena, own));
    const char *const pythons[] = {variable("STROP_PYTHON"), "python3"};
    for (int i = 0; i < COUNT_OF(pythons); i++) {
        const char *python = pythons[i] ? process_find_program(arena, pythons[i]) : NULL;
        if (python)
            LIST_PUSH(arena, &prefixes, prefix_of(arena, python));
    }
    if (variable("HOME"))
        LIST_PUSH(arena, &prefixes, path_join(arena, variable("HOME"), ".local"));
    LIST_PUSH(arena, &prefixes, "/usr/local");
    for (int i = 0; i < prefixes.count; i++)
        path_match(arena, path_join(arena, prefixes.items[i], "lib/python3*/*-packages"), &folders);
    char *rest = variable("PYTHONPATH") ? arena_string(arena, variable("PYTHONPATH")) : NULL;
    for (const char *folder; (folder = strsep(&rest, ":"));)
        LIST_PUSH(arena, &folders, folder);
    return folders;
}

static bool is_listed(Arena *arena, const PathList *paths, const char *path) {
    const char *resolved = path_absolute(arena, path);
    for (int i = 0; i < paths->count; i++)
        if (strcmp(path_absolute(arena, paths->items[i]), resolved) == 0)
            return true;
    return false;
}

static void add_matches(Arena *arena, PathList folders, const char *const *patterns,
                        PathList *found) {
    PathList matches = {0};
    for (int i = 0; i < folders.count; i++)
        for (const char *const *pattern = patterns; *pattern; pattern++)
            path_match(arena, path_join(arena, folders.items[i], *pattern), &matches);
    for (int i = 0; i < matches.count; i++)
        if (!is_listed(arena, found, matches.items[i]))
            LIST_PUSH(arena, found, matches.items[i]);
}

static void add_installed(Arena *arena, const Part *part, PathList *found) {
    add_matches(arena, toolkit_folders(arena), part->in_toolkit, found);
    add_matches(arena, wheel_folders(arena), part->in_wheels, found);
}

static bool is_switched_off(const Part *part) {
    return variable(part->variable) && strcmp(variable(part->variable), "none") == 0;
}

// `ptxas --version` holds "release 13.0, V13.0.88".
static bool read_version(Arena *arena, const char *path, Ptxas *ptxas) {
    ProcessOptions options = {.arguments = (const char *[]){path, "--version", NULL}};
    Outcome outcome;
    TRY(process_run(arena, &options, clock_now() + VERSION_SECONDS, &outcome, &(Error){0}));
    const char *release = strstr(outcome.out, ", V");
    TRY(outcome.status == 0 && release);
    release += strlen(", V");
    char *end;
    long major = strtol(release, &end, 10);
    TRY(*end == '.' && major < 100);
    ptxas->version = (int)(1000 * major + 10 * (strtol(end + 1, NULL, 10) % 100));
    ptxas->release = arena_substring(arena, release, strspn(release, "0123456789."));
    return true;
}

int toolkit_version_needed(int architecture) {
    const Architecture *known = architecture_find(architecture);
    return known ? known->cuda_version : 0;
}

static const char *objection(Arena *arena, const Ptxas *ptxas, int driver_version,
                             int architecture) {
    if (driver_version && ptxas->version / 1000 > driver_version / 1000)
        return arena_format(arena, "is from CUDA %s, whose cubins a CUDA %d.%d driver cannot load",
                            ptxas->release, driver_version / 1000, driver_version % 1000 / 10);
    int needed = toolkit_version_needed(architecture);
    if (ptxas->version < needed)
        return arena_format(arena, "is from CUDA %s, and sm_%d needs %d.%d", ptxas->release,
                            architecture, needed / 1000, needed % 1000 / 10);
    return NULL;
}

static bool is_better(const Ptxas *ptxas, const Ptxas *best, const char *release) {
    if (!best->path || (release && strcmp(best->release, release) == 0))
        return !best->path;
    return (release && strcmp(ptxas->release, release) == 0) ||
           strverscmp(ptxas->release, best->release) > 0;
}

bool toolkit_find_ptxas_release(Arena *arena, int driver_version, int architecture,
                                const char *release, Ptxas *ptxas, Error *error) {
    *ptxas = (Ptxas){.release = ""};
    if (is_switched_off(&ptxas_part))
        return true;
    PathList paths = {0}, rejected = {0};
    add_variable(arena, ptxas_part.variable, &paths);
    add_variable(arena, "TRITON_PTXAS_PATH", &paths);
    add_installed(arena, &ptxas_part, &paths);
    for (int i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        bool is_chosen = i == 0 && variable(ptxas_part.variable);
        Ptxas found = {.path = process_find_program(arena, path)};
        bool runs = read_version(arena, path, &found);
        if (!runs && is_chosen)
            return fail(error, ERROR_MISSING, "STROP_PTXAS names %s, which does not run as ptxas",
                        path);
        const char *reason =
            runs ? objection(arena, &found, driver_version, architecture) : "does not run as ptxas";
        if (reason)
            LIST_PUSH(arena, &rejected, arena_format(arena, "%s %s", path, reason));
        else if (is_better(&found, ptxas, release))
            *ptxas = found;
        if (is_chosen && !reason)
            break;
    }
    ptxas->rejected = rejected;
    return true;
}

bool toolkit_find_ptxas(Arena *arena, int driver_version, int architecture, Ptxas *ptxas,
                        Error *error) {
    return toolkit_find_ptxas_release(arena, driver_version, architecture, NULL, ptxas, error);
}

const char *toolkit_find_libdevice(Arena *arena) {
    if (variable(libdevice_part.variable))
        return is_switched_off(&libdevice_part) ? NULL : variable(libdevice_part.variable);
    PathList paths = {0};
    add_installed(arena, &libdevice_part, &paths);
    return paths.count ? paths.items[0] : NULL;
}

static int library_major(const char *path) {
    const char *suffix = strstr(path_name(path), ".so.");
    return suffix ? (int)strtol(suffix + strlen(".so."), NULL, 10) : 0;
}

PathList toolkit_find_library(Arena *arena, ToolkitLibrary library, int driver_version) {
    const Part *part = &library_parts[library];
    PathList installed = {0}, usable = {0};
    if (variable(part->variable)) {
        if (!is_switched_off(part))
            add_variable(arena, part->variable, &usable);
        return usable;
    }
    add_installed(arena, part, &installed);
    for (int major = driver_version ? driver_version / 1000 : NEWEST_MAJOR; major >= OLDEST_MAJOR;
         major--) {
        for (int i = 0; i < installed.count; i++)
            if (library_major(installed.items[i]) == major)
                LIST_PUSH(arena, &usable, installed.items[i]);
        // A bare name leaves the search to the dynamic loader.
        LIST_PUSH(arena, &usable,
                  arena_format(arena, "lib%s.so.%d", library_names[library], major));
    }
    return usable;
}
