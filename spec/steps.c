// The launches of an operation. A spec with `kernel` and `grid` is one step without arguments of
// its own.
#include "compiler/frontend/frontend.h"
#include "compiler/host/installed.h"
#include "spec/details.h"

#include <string.h>

enum { MAX_STEPS = 64 };

// "package.module:function", as opposed to a file's path.
static bool names_module(const Reader *reader, const json_t *kernel) {
    const char *text = json_is_string(kernel) ? json_string_value(kernel) : "";
    const char *name = arena_substring(reader->arena, text, strcspn(text, ":"));
    return *name && strchr(text, ':') && !strpbrk(text, "/\\") && !path_has_suffix(name, ".py") &&
           !file_exists(path_join(reader->arena, reader->folder, name));
}

static bool find_module(const Reader *reader, const char *key, const Spec *spec, const char *text,
                        Step *step) {
    Arena *arena = reader->arena;
    const char *name = arena_substring(arena, text, strcspn(text, ":"));
    const char *path = py_installed_module(arena, spec->overrides.python, name);
    if (path) {
        step->file = path_absolute(arena, path);
        step->function = arena_string(arena, strchr(text, ':') + 1);
        return true;
    }
    return reader_fail(
        reader, key, "there is no file '%s', and no such module on PYTHONPATH or installed for %s",
        name, python_program(spec->overrides.python));
}

static bool read_triton_kernel(const Reader *reader, const Spec *spec, Step *step) {
    const char *kernel_key = reader_member(reader, step->key, "kernel");
    const json_t *kernel = json_object_get(step->json, "kernel");
    TRY(names_module(reader, kernel)
            ? find_module(reader, kernel_key, spec, json_string_value(kernel), step)
            : reader_function(reader, kernel_key, kernel, &step->file, &step->function));
    TRY(cuda_refuse_keys(reader, step->key, step->json));
    PyEnvironment *environment = ARENA_NEW(reader->arena, PyEnvironment);
    *environment = spec_environment(spec);
    step->decorated = py_decorated_open(step->file, step->function, environment, reader->error);
    return step->decorated || fail_within(reader->error, "%s", kernel_key);
}

static bool read_kernel(const Reader *reader, Spec *spec, const char *key, const json_t *object) {
    Step step = {.key = key, .json = object};
    TRY(cuda_names_kernel(object) ? cuda_read_kernel(reader, &step)
                                  : read_triton_kernel(reader, spec, &step));
    step.setup = json_is_true(json_object_get(object, "setup"));
    LIST_PUSH(reader->arena, &spec->details->steps, step);
    if (!step.setup && !spec->kernel_file) {
        spec->kernel_file = step.file;
        spec->kernel_function = step.function;
    }
    return true;
}

static bool read_step(const Reader *reader, Spec *spec, const char *key, const json_t *object) {
    TRY(reader_object(reader, key, object, "kernel, grid, args, setup, " CUDA_STEP_KEYS));
    const json_t *setup = json_object_get(object, "setup"), *args = json_object_get(object, "args");
    if (setup && !json_is_boolean(setup))
        return reader_expected(reader, reader_member(reader, key, "setup"), "true or false", setup);
    if (json_is_true(setup) && spec->kernel_file)
        return reader_fail(reader, key, "expected every setup step before the first timed one");
    if (args && !json_is_object(args))
        return reader_expected(reader, reader_member(reader, key, "args"),
                               "an object of parameter names and values", args);
    return read_kernel(reader, spec, key, object);
}

// A spec of several steps has the parameters of all their kernels, and none of their decorators.
static PyDecorated *join_kernels(const Reader *reader, const SpecDetails *details) {
    PyDecorated *whole = ARENA_NEW(reader->arena, PyDecorated);
    LIST(PyParameter) parameters = {0};
    LIST(Argument) defaults = {0};
    for (int i = 0; i < details->steps.count; i++) {
        const Step *step = &details->steps.items[i];
        const PySignature *own = &step->decorated->signature;
        for (int j = 0; j < own->count; j++) {
            LIST_PUSH(reader->arena, &parameters, own->parameters[j]);
            LIST_PUSH(reader->arena, &defaults, own->defaults[j]);
        }
        if (step->decorated->has_autotune)
            LIST_PUSH(reader->arena, &whole->notes,
                      arena_format(reader->arena,
                                   "%s is a step, so its @triton.autotune is not read",
                                   step->function));
    }
    whole->signature = (PySignature){parameters.items, defaults.items, parameters.count};
    return whole;
}

bool steps_read(const Reader *reader, Spec *spec) {
    SpecDetails *details = spec->details;
    const json_t *steps = json_object_get(details->root, "steps");
    if (!steps) {
        TRY(read_kernel(reader, spec, "", details->root));
        details->decorated = details->steps.items[0].decorated;
        return true;
    }
    if (json_object_get(details->root, "kernel") || json_object_get(details->root, "grid"))
        return reader_fail(reader, "steps", "expected either `steps`, or `kernel` and `grid`");
    if (json_array_size(steps) < 1 || json_array_size(steps) > MAX_STEPS)
        return reader_expected(reader, "steps", "a list of 1 to 64 launches", steps);
    TRY(cuda_refuse_keys(reader, "", details->root));
    spec->has_steps = true;
    for (size_t i = 0; i < json_array_size(steps); i++)
        TRY(read_step(reader, spec, reader_item(reader, "steps", i), json_array_get(steps, i)));
    if (!spec->kernel_file)
        return reader_fail(reader, "steps", "expected a step that is not `setup`");
    details->decorated = join_kernels(reader, details);
    return true;
}

// ---- In a case

static bool takes(const Step *step, const char *name) {
    const PySignature *signature = &step->decorated->signature;
    for (int i = 0; i < signature->count; i++)
        if (strcmp(signature->parameters[i].name, name) == 0)
            return true;
    return arguments_find(space_launch_options(), name) || frontend_is_option(name);
}

static bool read_argument(const Reader *reader, CaseDetails *details, const Step *step,
                          const char *name, const json_t *value, StepTemplate *template) {
    const char *args_key = reader_member(reader, step->key, "args");
    if (!takes(step, name)) {
        Text names = {.arena = reader->arena};
        for (int i = 0; i < step->decorated->signature.count; i++)
            text_format(&names, "%s, ", step->decorated->signature.parameters[i].name);
        text_append(&names, "num_warps, num_stages, maxnreg");
        return reader_unknown(reader, args_key, "parameter", name, text_string(&names));
    }
    StepArgument argument = {.name = name};
    int tensor_count = details->tensors.count;
    const char *key = reader_member(reader, args_key, name);
    TRY(template_read(reader, details, key, name, value, &argument.value));
    if (details->tensors.count > tensor_count)
        return reader_fail(reader, key, "expected the name of a tensor of the spec's own `args`");
    LIST_PUSH(reader->arena, &template->arguments, argument);
    return true;
}

static bool is_given(const CaseDetails *details, const StepTemplate *template, const char *name) {
    for (int i = 0; i < template->arguments.count; i++)
        if (strcmp(template->arguments.items[i].name, name) == 0)
            return true;
    int options = space_launch_options().count;
    return arguments_find(
               (Arguments){details->scope.items + options, details->scope.count - options}, name) !=
           NULL;
}

static bool read_arguments(const Reader *reader, CaseDetails *details, const Step *step,
                           StepTemplate *template) {
    EACH_MEMBER(json_object_get(step->json, "args"), name, value) {
        TRY(reader_is_remark(name) || read_argument(reader, details, step, name, value, template));
    }
    for (int i = 0; i < step->decorated->heuristics.count; i++) {
        const char *name = step->decorated->heuristics.items[i].name;
        Template value = {
            .kind = TEMPLATE_HEURISTIC, .key = name, .decorated = step->decorated, .heuristic = i};
        if (!is_given(details, template, name))
            LIST_PUSH(reader->arena, &template->arguments, (StepArgument){name, value});
    }
    return true;
}

bool steps_read_templates(const Reader *reader, Case *tuned) {
    const SpecDetails *spec = tuned->spec->details;
    CaseDetails *details = tuned->details;
    details->steps = ARENA_ARRAY(reader->arena, StepTemplate, spec->steps.count);
    for (int i = 0; i < spec->steps.count; i++) {
        const Step *step = &spec->steps.items[i];
        const char *key = reader_member(reader, step->key, "grid");
        const json_t *grid = json_object_get(step->json, "grid");
        if (!json_is_string(grid) && !json_is_integer(grid) &&
            (json_array_size(grid) < 1 || json_array_size(grid) > 3))
            return reader_expected(reader, key, "a list of one to three expressions", grid);
        TRY(template_read(reader, details, key, NULL, grid, &details->steps[i].grid));
        TRY(!step->cuda || cuda_read_templates(reader, tuned, step, &details->steps[i]));
        TRY(!tuned->spec->has_steps || read_arguments(reader, details, step, &details->steps[i]));
    }
    return true;
}

bool steps_check_parameters(const Reader *reader, const Case *tuned) {
    const SpecDetails *spec = tuned->spec->details;
    for (int i = 0; i < spec->steps.count; i++) {
        const Step *step = &spec->steps.items[i];
        for (int j = 0; j < step->decorated->signature.count; j++) {
            const PyParameter *parameter = &step->decorated->signature.parameters[j];
            if (!parameter->has_default &&
                !arguments_find(space_launch_options(), parameter->name) &&
                !is_given(tuned->details, &tuned->details->steps[i], parameter->name))
                return reader_fail(
                    reader, reader_member(reader, step->key, "args"),
                    "%s has a parameter '%s'; expected it in `args`, `space` or the shape",
                    step->function, parameter->name);
        }
    }
    return true;
}

bool steps_bind(const Reader *reader, const StepTemplate *step, Arguments shared,
                Arguments *scope) {
    *scope = shared;
    if (!step->arguments.count)
        return true;
    Argument *items = ARENA_ARRAY(reader->arena, Argument, shared.count + step->arguments.count);
    scope->items = memcpy(items, shared.items, sizeof *items * (size_t)shared.count);
    for (int i = 0; i < step->arguments.count; i++) {
        const StepArgument *argument = &step->arguments.items[i];
        // Expressions see only shared names, so that a step can swap two of them.
        Arguments seen = argument->value.kind == TEMPLATE_HEURISTIC ? *scope : shared;
        TRY(template_evaluate(reader, &argument->value, seen, &items[scope->count]));
        items[scope->count++].name = argument->name;
    }
    return true;
}

Hash spec_hash_sources(const Spec *spec) {
    Hash hash = {0};
    for (int i = 0; i < spec->details->steps.count; i++) {
        const Step *step = &spec->details->steps.items[i];
        hash =
            step->cuda ? hash_combine(hash, step->cuda->source.hash) : hash_file(hash, step->file);
    }
    return hash;
}
