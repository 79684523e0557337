#include "base/file.h"
#include "spec/details.h"
#include "spec/t1.h"

#include <stdlib.h>
#include <string.h>

enum { SPEC_FORMAT = 1 };

static const char SPEC_KEYS[] =
    "kernel, shapes, args, grid, space, where, default, launches, gpu_time_us, reference, "
    "tolerance, flops, bytes, globals, captured_from, steps, compiler, triton, description, "
    "format, " CUDA_STEP_KEYS;

static bool read_format(const Reader *reader, const json_t *root) {
    const json_t *format = json_object_get(root, "format");
    if (json_object_get(root, "runs"))
        return reader_fail(reader, "", "this is a results file; expected a spec");
    if (format && json_integer_value(format) != SPEC_FORMAT)
        return reader_fail(reader, "format", "this strop reads specs of format %d, found %s",
                           SPEC_FORMAT, json_line(reader->arena, format));
    return reader_object(reader, "", root, SPEC_KEYS);
}

static bool read_reference_files(const Reader *reader, const json_t *files,
                                 SpecReference *reference) {
    if (!json_object_size(files))
        return reader_expected(reader, "reference.files", "{\"output\": \"file.npy\", ...}", files);
    Argument *items = ARENA_ARRAY(reader->arena, Argument, json_object_size(files));
    reference->files.items = items;
    EACH_MEMBER(files, name, path) {
        Argument *item = &items[reference->files.count++];
        *item = (Argument){.name = name, .kind = ARGUMENT_STRING};
        TRY(reader_path(reader, reader_member(reader, "reference.files", name), path,
                        &item->string));
    }
    return true;
}

static bool read_reference(const Reader *reader, const json_t *value, SpecReference *reference) {
    static const char *const kinds[] = {[REFERENCE_CONFIG] = "config",
                                        [REFERENCE_C] = "c",
                                        [REFERENCE_PYTHON] = "python",
                                        [REFERENCE_FILES] = "files"};
    if (!value || json_is_null(value))
        return true;
    TRY(reader_object(reader, "reference", value, "config, c, python, files"));
    int given = 0;
    for (int kind = REFERENCE_CONFIG; kind < COUNT_OF(kinds); kind++) {
        if (json_object_get(value, kinds[kind])) {
            reference->kind = (ReferenceKind)kind;
            given++;
        }
    }
    if (given != 1)
        return reader_expected(reader, "reference", "exactly one of config, c, python and files",
                               value);
    const char *key = reader_member(reader, "reference", kinds[reference->kind]);
    const json_t *choice = json_object_get(value, kinds[reference->kind]);
    if (reference->kind == REFERENCE_CONFIG)
        return reader_literals(reader, key, choice, &reference->config);
    if (reference->kind == REFERENCE_FILES)
        return read_reference_files(reader, choice, reference);
    return reader_function(reader, key, choice, &reference->file, &reference->function);
}

static bool read_kernel(const Reader *reader, Spec *spec) {
    SpecDetails *details = spec->details;
    const json_t *globals = json_object_get(details->root, "globals");
    TRY(!globals || reader_literals(reader, "globals", globals, &spec->globals));
    TRY(compilers_read_release(reader, spec) && steps_read(reader, spec));
    details->signature = details->decorated->signature;
    return compilers_read(reader, spec);
}

static bool read_program(const Reader *reader, const json_t *root, Spec *spec) {
    const json_t *launches = json_object_get(root, "launches");
    const json_t *config = json_object_get(root, "default");
    spec->launches = json_integer_value(launches);
    if (launches && spec->launches < 1)
        return reader_expected(reader, "launches", "a whole number, at least 1", launches);
    const json_t *gpu_time = json_object_get(root, "gpu_time_us");
    spec->is_captured = json_object_get(root, "$case") != NULL;
    spec->is_early = json_object_get(root, "$early") != NULL;
    spec->gpu_time_us = json_number_value(gpu_time);
    if (gpu_time && !(spec->gpu_time_us > 0))
        return reader_expected(reader, "gpu_time_us", "a time in microseconds", gpu_time);
    return !config || reader_literals(reader, "default", config, &spec->default_config);
}

static bool convert_problem(const Reader *reader, Spec *spec) {
    SpecDetails *details = spec->details;
    const char *warning = NULL;
    json_t *converted = t1_to_spec(reader, details->root, &warning);
    if (warning)
        details->warning = arena_format(reader->arena, "%s: %s", spec->path, warning);
    json_decref(details->root);
    details->root = converted;
    return converted != NULL;
}

static bool read_spec(Spec *spec, Error *error) {
    SpecDetails *details = spec->details;
    Reader reader = {&details->arena, details->folder, error};
    TRY(!t1_is_problem(details->root) || convert_problem(&reader, spec));
    const json_t *root = details->root;
    TRY(read_format(&reader, root));
    TRY(read_kernel(&reader, spec));
    TRY(origins_read(&reader, json_object_get(root, "captured_from")));
    TRY(shapes_read(&reader, spec) && read_program(&reader, root, spec));
    TRY(decorated_read_space(&reader, spec));
    if (spec_uses(spec, COMPILER_TRITON)) // perhaps only as a value of the space
        compilers_take_installed_release(spec);
    return read_reference(&reader, json_object_get(root, "reference"), &spec->reference);
}

bool spec_fail_within(const Spec *spec, Error *error) {
    error->names_spec = true;
    return fail_within(error, "%s", spec->path);
}

// Takes over the reference to `root`.
static Spec *create(const char *path, const char *folder, json_t *root, SpecOverrides overrides,
                    Error *error) {
    Arena first = {0};
    Spec *spec = ARENA_NEW(&first, Spec);
    spec->details = ARENA_NEW(&first, SpecDetails);
    *spec->details = (SpecDetails){.arena = first, .root = root};
    Arena *arena = &spec->details->arena;
    spec->path = arena_string(arena, path);
    spec->name = path_stem(arena, path);
    spec->details->folder = path_absolute(arena, folder ? folder : path_folder(arena, path));
    spec->overrides = (SpecOverrides){
        .shape = overrides.shape ? arena_string(arena, overrides.shape) : NULL,
        .config = overrides.config ? arena_string(arena, overrides.config) : NULL,
        .compiler = overrides.compiler ? arena_string(arena, overrides.compiler) : NULL,
        .seed = overrides.seed,
        .python = python_setup_copy(arena, overrides.python),
    };
    if (read_spec(spec, error))
        return spec;
    spec_fail_within(spec, error);
    spec_destroy(spec);
    return NULL;
}

Spec *spec_load(const char *path, SpecOverrides overrides, Error *error) {
    if (path_has_suffix(path, ".cu")) {
        fail(error, ERROR_INPUT, "%s: expected a JSON spec whose `kernel` names this file", path);
        return NULL;
    }
    if (path_has_suffix(path, ".py")) {
        fail(error, ERROR_INPUT, "%s: expected a JSON spec; 'strop init' writes one for a kernel",
             path);
        return NULL;
    }
    Error warning = {0};
    json_t *root = json_read_with_warning(path, MAX_SPEC_BYTES, &warning, error);
    Spec *spec = root ? create(path, NULL, root, overrides, error) : NULL;
    if (spec && warning.kind)
        spec->details->warning = arena_string(&spec->details->arena, warning.message);
    return spec;
}

void spec_destroy(Spec *spec) {
    if (!spec)
        return;
    for (int i = 0; i < spec->details->steps.count; i++)
        if (!spec->details->steps.items[i].cuda)
            py_decorated_close(spec->details->steps.items[i].decorated);
    json_decref(spec->details->decorated_space);
    json_decref(spec->details->root);
    Arena arena = spec->details->arena;
    arena_release(&arena);
}

// Takes over `root`.
static const char *encode(const Spec *spec, json_t *root, Arena *arena) {
    json_t *message =
        json_pack("{s:o, s:o, s:o, s:s*, s:s*, s:s*, s:I, s:b, s:s*, s:s*}", "path",
                  json_lossy_string(spec->path), "folder", json_lossy_string(spec->details->folder),
                  "root", root, "shape", spec->overrides.shape, "config", spec->overrides.config,
                  "compiler", spec->overrides.compiler, "seed", (json_int_t)spec->overrides.seed,
                  "several", spec->shape_count > 1, "python", spec->overrides.python.program,
                  "python_path", spec->overrides.python.path);
    const char *text = json_line(arena, message);
    json_decref(message);
    return text;
}

const char *spec_encode(const Spec *spec, Arena *arena) {
    return encode(spec, json_incref(spec->details->root), arena);
}

json_t *case_own_root(const Case *tuned) {
    json_t *root = json_copy(tuned->spec->details->root), *shape = literals_to_json(tuned->shape);
    if (case_own_arguments(tuned))
        json_object_set(shape, "args", (json_t *)case_own_arguments(tuned));
    json_object_set_new(root, "shapes", json_pack("[o]", shape));
    return root;
}

const char *case_encode(const Case *tuned, Arena *arena) {
    return encode(tuned->spec, case_own_root(tuned), arena);
}

Spec *spec_decode(const char *text, Error *error) {
    json_t *message = json_loads(text, 0, NULL);
    SpecOverrides overrides = {
        .shape = json_string_value(json_object_get(message, "shape")),
        .config = json_string_value(json_object_get(message, "config")),
        .compiler = json_string_value(json_object_get(message, "compiler")),
        .seed = (uint64_t)json_get_integer(message, "seed"),
        .python = {json_string_value(json_object_get(message, "python")),
                   json_string_value(json_object_get(message, "python_path"))},
    };
    Spec *spec = create(json_get_string(message, "path"), json_get_string(message, "folder"),
                        json_incref(json_object_get(message, "root")), overrides, error);
    if (spec)
        spec->details->one_of_several = json_is_true(json_object_get(message, "several"));
    json_decref(message);
    return spec;
}
