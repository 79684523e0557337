// Finding modules: stand-ins first, then files near the importer, then installed packages.
#include "compiler/host/runtime.h"

#include "base/file.h"
#include "compiler/host/installed.h"

// Host-only packages that every installation has. They import, and all that is in them is unknown.
static const char OPAQUE_PACKAGES[] =
    "__future__ abc argparse array ast asyncio atexit base64 bisect concurrent contextlib "
    "contextvars csv ctypes datetime decimal errno fcntl fnmatch fractions gc glob hashlib heapq "
    "io json logging multiprocessing numbers numpy pathlib pickle platform pprint queue "
    "random re shlex shutil signal socket sqlite3 statistics string subprocess sysconfig "
    "tempfile textwrap threading time traceback types typing_extensions unittest uuid warnings "
    "weakref";

static PyModule *add_module(PyEvaluator *py, const char *name, const PyFile *file) {
    PyModule *module = ARENA_NEW(py->arena, PyModule);
    *module = (PyModule){.name = name,
                         .file = file,
                         .position = MODULE_END,
                         .presumed = -1,
                         .value = {.kind = PY_MODULE, .module = module}};
    if (file)
        module->states = ARENA_ARRAY(py->arena, PyUnitState, file->units.count);
    LIST_PUSH(py->arena, &py->modules, module);
    return module;
}

static PyModule *module_of_file(const PyEvaluator *py, const PyFile *file) {
    for (int i = 0; i < py->modules.count; i++)
        if (py->modules.items[i]->file == file)
            return py->modules.items[i];
    return NULL;
}

PyModule *py_stand_in(PyEvaluator *py, PyStandIn which) {
    static const char *const names[] = {"builtins", "triton", "packages", "tuning"};
    const PyFile *file = py_stand_in_file(which);
    PyModule *module = module_of_file(py, file);
    if (!module) {
        module = add_module(py, names[which], file);
        module->is_stand_in = true;
    }
    return module;
}

static void note_broken_file(PyEvaluator *py) {
    py->failure = FAILURE_FATAL;
    py->unknown = NULL;
    py->is_located = true;
}

static bool is_package_folder(PyEvaluator *py, const char *folder) {
    return !py_is(folder, "/") && file_exists(path_join(py->arena, folder, "__init__.py"));
}

static const char *dotted_name(PyEvaluator *py, const char *path) {
    const char *name = path_stem(py->arena, path);
    const char *folder = path_folder(py->arena, path);
    if (py_is(name, "__init__")) {
        name = path_name(folder);
        folder = path_folder(py->arena, folder);
    }
    for (; is_package_folder(py, folder); folder = path_folder(py->arena, folder))
        name = arena_format(py->arena, "%s.%s", path_name(folder), name);
    return name;
}

PyModule *py_load_file(PyEvaluator *py, const char *path) {
    const char *absolute = path_absolute(py->arena, path);
    const PyFile *file = py_library_file(py->library, absolute, py->error);
    if (!file) {
        note_broken_file(py);
        return NULL;
    }
    PyModule *module = module_of_file(py, file);
    if (!module) {
        module = add_module(py, dotted_name(py, absolute), file);
        module->folder = path_folder(py->arena, absolute);
        module->is_package = py_is(path_name(absolute), "__init__.py");
        py->sources = hash_bytes(py->sources, &file->hash, sizeof file->hash);
    }
    return module;
}

static PyModule *load_package(PyEvaluator *py, const char *folder) {
    for (int i = 0; i < py->modules.count; i++)
        if (py->modules.items[i]->is_package && py_is(py->modules.items[i]->folder, folder))
            return py->modules.items[i];
    if (is_package_folder(py, folder))
        return py_load_file(py, path_join(py->arena, folder, "__init__.py"));
    PyModule *module = add_module(py, path_name(folder), NULL);
    module->folder = folder;
    module->is_package = true;
    return module;
}

// Leaves `found` NULL if the folder holds no such module.
static bool find_in_folder(PyEvaluator *py, const char *folder, const char *name,
                           PyModule **found) {
    const char *package = path_join(py->arena, folder, name);
    const char *file = arena_format(py->arena, "%s.py", package);
    *found = NULL;
    if (strchr(name, '/') || strchr(name, '.') || !*name)
        return true;
    if (file_exists(file) && !is_package_folder(py, package))
        *found = py_load_file(py, file);
    else if (folder_exists(package))
        *found = load_package(py, package);
    else
        return true;
    return *found != NULL;
}

// A file is imported from the folder above its outermost package. Packages without __init__.py
// hide where that is, so any enclosing folder of the wanted name counts as well.
static bool find_near(PyEvaluator *py, const char *start, const char *name, PyModule **found) {
    for (const char *folder = start; !py_is(folder, "/"); folder = path_folder(py->arena, folder))
        if (py_is(path_name(folder), name)) {
            TRY(find_in_folder(py, folder, name, found));
            if (!*found || is_package_folder(py, folder))
                *found = load_package(py, folder);
            return *found != NULL;
        }
    const char *root = start;
    while (is_package_folder(py, root))
        root = path_folder(py->arena, root);
    TRY(find_in_folder(py, root, name, found));
    return *found || root == start || find_in_folder(py, start, name, found);
}

static PyValue *no_module(PyEvaluator *py, const char *name) {
    return py_raise(
        py, "ModuleNotFoundError",
        "there is no module '%s' beside this file's package, on PYTHONPATH or installed", name);
}

static PyValue *import_root(PyEvaluator *py, const PyModule *importer, const char *name) {
    if (py_is(name, "triton") || py_is(name, "builtins"))
        return &py_stand_in(py, *name == 't' ? STAND_IN_TRITON : STAND_IN_BUILTINS)->value;
    if (importer && importer->is_stand_in && py_is(name, "tuning"))
        return &py_stand_in(py, STAND_IN_TUNING)->value;
    if (*name != '_' && py_file_binds(py_stand_in_file(STAND_IN_PACKAGES), name))
        return py_global(py, py_stand_in(py, STAND_IN_PACKAGES), name);
    if (py_is_listed(OPAQUE_PACKAGES, name))
        return py_unknown(py, arena_format(py->arena, "the module %s", name));
    PyModule *found = NULL;
    if (importer && importer->folder)
        NEED(find_near(py, importer->folder, name, &found));
    PyInstalled installed = found || !py->library
                                ? (PyInstalled){0}
                                : py_find_installed(py->arena, py->environment.python, name);
    NEED(!installed.folder || find_in_folder(py, installed.folder, name, &found));
    if (!found && installed.exists)
        return py_unknown(py, arena_format(py->arena, "the module %s", name));
    return found ? &found->value : no_module(py, name);
}

static PyValue *import_child(PyEvaluator *py, PyValue *parent, const char *name,
                             const char *whole_name) {
    if (parent->kind != PY_MODULE || parent->module->is_stand_in) {
        PyValue *child = py_attribute(py, parent, name);
        if (child || !py_raised(py, "AttributeError"))
            return child;
        return py_raise(py, "ModuleNotFoundError", "Triton %s and PyTorch have no module '%s'",
                        triton_release_name(py->arena, py->environment.triton), whole_name);
    }
    PyModule *found = NULL;
    if (parent->module->is_package)
        NEED(find_in_folder(py, parent->module->folder, name, &found));
    return found ? &found->value : no_module(py, whole_name);
}

static PyValue *import_relative_root(PyEvaluator *py, const PyModule *importer, int dots) {
    if (!importer || !importer->folder)
        return py_raise(py, "ImportError", "a relative import needs a package");
    const char *folder = importer->folder;
    for (; dots > 1; dots--)
        folder = path_folder(py->arena, folder);
    PyModule *package = load_package(py, folder);
    return package ? &package->value : NULL;
}

// Leaves `found` NULL if the module is not installed.
static bool find_installed_file(PyEvaluator *py, const char *name, PyModule **found) {
    const char *path =
        py->library ? py_installed_module(py->arena, py->environment.python, name) : NULL;
    *found = path ? py_load_file(py, path) : NULL;
    return !path || *found;
}

// PyTorch and triton.tools are host code, but for their modules of jit helpers. `found` is NULL for
// any other name.
static bool find_installed_helpers(PyEvaluator *py, const char *name, PyModule **found) {
    *found = NULL;
    bool in_torch = strncmp(name, "torch.", strlen("torch.")) == 0 && strstr(name, "triton");
    bool in_tools = strncmp(name, "triton.tools.", strlen("triton.tools.")) == 0 &&
                    !py_is(name, "triton.tools.tensor_descriptor");
    TRY((!in_torch && !in_tools) || find_installed_file(py, name, found));
    const char *text = *found ? (*found)->file->tree->source->text : "";
    if (!strstr(text, "@triton.jit\n") && !strstr(text, "import triton.language"))
        *found = NULL;
    return true;
}

bool py_find_standard_helper(PyEvaluator *py, const char *name, PyValue **value) {
    PyModule *module = NULL;
    *value = NULL;
    TRY(find_installed_file(py, "triton.language.standard", &module));
    return !module || py_module_find(py, module, name, MODULE_END, value);
}

// Triton's own files reach the rest of it, which has a stand-in, by relative imports.
static const char *absolute_name(PyEvaluator *py, const PyModule *importer, const char *name,
                                 int dots) {
    const char *package = importer->name;
    for (dots -= importer->is_package; dots > 0 && strchr(package, '.'); dots--)
        package = arena_substring(py->arena, package, (size_t)(strrchr(package, '.') - package));
    return *name ? arena_format(py->arena, "%s.%s", package, name) : package;
}

PyValue *py_import_value(PyEvaluator *py, const PyModule *importer, const char *name, int dots) {
    if (dots && importer && strncmp(importer->name, "triton.", strlen("triton.")) == 0)
        return py_import_value(py, importer, absolute_name(py, importer, name, dots), 0);
    const PyFile *added = NULL;
    if (!dots && !py_library_module(py->library, name, &added, py->error)) {
        note_broken_file(py);
        return NULL;
    }
    if (added) {
        PyModule *module = module_of_file(py, added);
        return &(module ? module : add_module(py, name, added))->value;
    }
    PyModule *helpers = NULL;
    NEED(dots || find_installed_helpers(py, name, &helpers));
    if (helpers)
        return &helpers->value;
    PyValue *value = dots ? import_relative_root(py, importer, dots) : NULL;
    NEED(value || !dots);
    for (const char *rest = name; *rest || !value;) {
        size_t length = strcspn(rest, ".");
        const char *part = arena_substring(py->arena, rest, length);
        value = value ? import_child(py, value, part, name) : import_root(py, importer, part);
        NEED(value);
        rest += length + (rest[length] == '.');
    }
    return value;
}

PyModule *py_import(PyEvaluator *py, const char *name) {
    PyValue *value = py_import_value(py, NULL, name, 0);
    NEED(value && (value->kind == PY_MODULE || no_module(py, name)));
    return value->module;
}

PyValue *py_module_attribute(PyEvaluator *py, PyModule *module, const char *name) {
    // vLLM and SGLang probe drivers and load plugins to learn what `torch.cuda` would say.
    if (py_is(name, "current_platform") &&
        py_is_listed("vllm.platforms sglang.srt.platforms", module->name))
        return py_global(py, py_stand_in(py, STAND_IN_PACKAGES), "_current_platform");
    PyValue *value;
    NEED(py_module_find(py, module, name, MODULE_END, &value));
    if (value)
        return value;
    PyModule *child = NULL;
    if (module->is_package)
        NEED(find_in_folder(py, module->folder, name, &child));
    if (child)
        return &child->value;
    if (module->is_stand_in && py_is(module->name, "builtins") && py_is_builtin(name))
        return py_builtin(py, name);
    NEED(py_module_find(py, module, "__getattr__", MODULE_END, &value));
    if (value)
        return py_call_with(py, value, py_string(py, name));
    return py_raise(py, "AttributeError", "module %s has no attribute '%s'", module->name, name);
}

const char *py_alias_name(Arena *arena, const PyNode *statement, const PyNode *alias) {
    if (alias->target || statement->kind == NODE_IMPORT_FROM)
        return alias->target ? alias->target->name : alias->name;
    return arena_substring(arena, alias->name, strcspn(alias->name, "."));
}

// For `*`, the value is the module itself.
PyValue *py_import_alias(PyEvaluator *py, const PyModule *importer, const PyNode *statement,
                         const PyNode *alias) {
    if (statement->kind == NODE_IMPORT) {
        PyValue *leaf = py_import_value(py, importer, alias->name, 0);
        if (!leaf || alias->target)
            return leaf;
        return py_import_value(py, importer, py_alias_name(py->arena, statement, alias), 0);
    }
    PyValue *source = py_import_value(py, importer, statement->name, (int)statement->integer);
    if (!source || *alias->name == '*')
        return source;
    PyModule *helpers = NULL;
    if (source->kind == PY_UNKNOWN && !statement->integer)
        NEED(find_installed_helpers(
            py, arena_format(py->arena, "%s.%s", statement->name, alias->name), &helpers));
    if (helpers)
        return &helpers->value;
    PyValue *value = py_attribute(py, source, alias->name);
    if (!value && py_raised(py, "AttributeError") && !py->is_located)
        py->exception = "ImportError";
    return value;
}
