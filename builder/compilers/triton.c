// The user's own Triton as a compiler. strop_triton/ is the other side.
#include "builder/compilers/cubin.h"
#include "builder/compilers/foreign.h"
#include "builder/compilers/triton_process.h"
#include "compiler/frontend/frontend.h"

#include <string.h>

// Triton leaks a little memory with every compilation, so its process is restarted after this many.
enum { BUILDS_PER_PROCESS = 500 };

typedef struct {
    Arena arena;
    PythonSetup python;
    Child process;
    int builds;
    bool has_imported;
    Hash setting; // in which it has
} Triton;

static void triton_close(void *compiler) {
    Triton *triton = compiler;
    child_stop(&triton->process);
    Arena arena = triton->arena;
    arena_release(&arena);
}

static void *triton_open(const Target *target, PythonSetup python, CompilerRelease *release,
                         Error *error) {
    (void)target;
    Arena first = {0};
    Triton *triton = ARENA_NEW(&first, Triton);
    triton->arena = first;
    triton->python = python_setup_copy(&triton->arena, python);
    json_t *greeting = triton_process_start(&triton->process, python, error);
    if (!greeting) {
        triton_close(triton);
        return NULL;
    }
    *release =
        (CompilerRelease){arena_string(&triton->arena, json_get_string(greeting, "version")),
                          arena_string(&triton->arena, json_get_string(greeting, "identity"))};
    json_decref(greeting);
    return triton;
}

// ---- Asking

static json_t *integers_to_json(const int64_t *integers, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(integers[i]));
    return list;
}

static json_t *argument_to_json(Arena *arena, const Argument *argument) {
    const Tensor *tensor = argument->tensor;
    if (argument->kind == ARGUMENT_FLOAT) // JSON has no infinity
        return json_pack("{s:s}", "float", arena_format(arena, "%.17g", argument->real));
    if (argument->is_unsigned)
        return json_pack("{s:I}", "unsigned", (json_int_t)argument->integer);
    if (argument->kind == ARGUMENT_DTYPE)
        return json_pack("{s:s}", "dtype", dtype_name(argument->dtype));
    if (argument->kind < ARGUMENT_TENSOR)
        return literal_to_json(argument);
    json_t *items = json_array();
    for (int i = 0; i < argument->item_count; i++) {
        json_t *item = argument_to_json(arena, &argument->items[i]);
        if (argument->kind == ARGUMENT_TUPLE && argument->items[i].is_constexpr)
            item = json_pack("{s:o}", "constexpr", item);
        json_array_append_new(items, item);
    }
    if (argument->kind == ARGUMENT_TUPLE)
        return items;
    return json_pack("{s:s, s:i, s:I, s:o, s:o, s:o}", "tensor", dtype_name(tensor->dtype), "bytes",
                     dtype_bytes(tensor->dtype), "offset", (json_int_t)tensor->offset, "shape",
                     integers_to_json(tensor->shape, tensor->rank), "strides",
                     integers_to_json(tensor->strides, tensor->rank), "block", items);
}

static json_t *arguments_to_json(Arena *arena, Arguments arguments) {
    json_t *object = json_object();
    for (int i = 0; i < arguments.count; i++)
        json_object_set_new(object, arguments.items[i].name,
                            argument_to_json(arena, &arguments.items[i]));
    return object;
}

// Python imports a module once, so a process serves only kernels that would see the same modules.
static bool enter_setting(Triton *triton, Hash setting, Error *error) {
    if (triton->builds >= BUILDS_PER_PROCESS ||
        (triton->has_imported && !hash_equal(setting, triton->setting)))
        child_stop(&triton->process);
    triton->setting = setting;
    triton->has_imported = true;
    if (child_is_running(&triton->process))
        return true;
    triton->builds = 0;
    json_t *greeting = triton_process_start(&triton->process, triton->python, error);
    json_decref(greeting);
    return greeting != NULL;
}

static Hash hash_globals(Arena *arena, const Binding *binding) {
    return hash_string((Hash){0}, literals_format(arena, binding->call.globals));
}

static json_t *options_to_json(Arena *arena, const Binding *binding) {
    const BuildOptions *options = &binding->options;
    json_t *object =
        json_pack("{s:i, s:i, s:i, s:o}", "num_warps", options->num_warps, "num_stages",
                  options->num_stages, "num_ctas", binding->num_ctas, "maxnreg",
                  options->max_registers ? json_integer(options->max_registers) : json_null());
    Arguments given = binding->call.arguments;
    for (const Argument *option = given.items; option < given.items + given.count; option++)
        if (frontend_is_option(option->name) && option->kind != ARGUMENT_NONE &&
            !arguments_find(binding->taken, option->name))
            json_object_set_new(object, option->name, argument_to_json(arena, option));
    return object;
}

// Without a `stage`, the answer only has the key.
static json_t *ask(Triton *triton, Arena *arena, const Binding *binding, const Target *target,
                   const char *stage, Text *product, Error *error) {
    const KernelCall *call = &binding->call;
    Hash setting = hash_integer(hash_globals(arena, binding), target->architecture);
    if (!enter_setting(triton, hash_string(setting, path_folder(arena, call->file)), error))
        return NULL;
    json_t *request = json_pack(
        "{s:o, s:s, s:o, s:o, s:o, s:i, s:i, s:s?}", "file", json_lossy_string(call->file),
        "function", call->function, "globals", arguments_to_json(arena, call->globals), "arguments",
        arguments_to_json(arena, binding->taken), "options", options_to_json(arena, binding),
        "architecture", target->architecture, "shared_limit", target_shared_limit(target), "stage",
        stage);
    json_t *answer = triton_process_ask(&triton->process, request, arena, product, error);
    json_decref(request);
    return answer;
}

static bool triton_name(void *compiler, const Binding *binding, const Target *target, Hash *key,
                        Error *error) {
    Arena arena = {0};
    json_t *answer = ask(compiler, &arena, binding, target, NULL, &(Text){0}, error);
    *key = hash_string(hash_globals(&arena, binding), json_get_string(answer, "key"));
    json_decref(answer);
    arena_release(&arena);
    return answer != NULL;
}

// ---- The answer, as launch.py writes it

static int item(const json_t *list, size_t index) {
    return (int)json_integer_value(json_array_get(list, index));
}

static bool read_parameters(Arena *arena, const json_t *list, KernelImage *image, Error *error) {
    image->parameter_count = (int)json_array_size(list);
    image->parameters = ARENA_ARRAY(arena, Parameter, image->parameter_count);
    for (int i = 0; i < image->parameter_count; i++) {
        const json_t *entry = json_array_get(list, (size_t)i);
        bool pointer = json_is_true(json_object_get(entry, "pointer"));
        Parameter *parameter = &image->parameters[i];
        *parameter = (Parameter){.name = arena_string(arena, json_get_string(entry, "name")),
                                 .pointer = pointer,
                                 .divisor = (int)json_get_integer(entry, "divisor"),
                                 .effects = pointer ? EFFECT_READ | EFFECT_WRITE : 0};
        if (!dtype_parse(json_get_string(entry, "dtype"), &parameter->dtype))
            return fail(error, ERROR_COMPILE, "Triton passes '%s' as %s, which strop cannot",
                        parameter->name, json_get_string(entry, "dtype"));
    }
    return true;
}

static void read_terms(const json_t *list, LaunchTerm *terms) {
    for (size_t axis = 0; axis < json_array_size(list) && axis < MAX_TENSOR_MAP_RANK; axis++)
        terms[axis] = (LaunchTerm){item(json_array_get(list, axis), 0),
                                   item(json_array_get(list, axis), 1), 0};
}

static void read_maps(Arena *arena, const json_t *list, KernelImage *image) {
    image->tensor_map_count = (int)json_array_size(list);
    image->tensor_maps = ARENA_ARRAY(arena, TensorMap, image->tensor_map_count);
    for (int i = 0; i < image->tensor_map_count; i++) {
        const json_t *entry = json_array_get(list, (size_t)i), *box = json_object_get(entry, "box");
        TensorMap *map = &image->tensor_maps[i];
        *map = (TensorMap){.base = (int)json_get_integer(entry, "base"),
                           .element_bytes = (int)json_get_integer(entry, "element_bytes"),
                           .rank = (int)json_array_size(box),
                           .swizzle_bytes = (int)json_get_integer(entry, "swizzle_bytes"),
                           .data_type = (int)json_get_integer(entry, "data_type")};
        read_terms(json_object_get(entry, "extents"), map->extents);
        read_terms(json_object_get(entry, "strides"), map->strides);
        for (int axis = 0; axis < MAX_TENSOR_MAP_RANK; axis++)
            map->box[axis] = item(box, (size_t)axis);
    }
}

static void read_passed(Arena *arena, const json_t *list, KernelImage *image) {
    image->passed_count = (int)json_array_size(list);
    image->passed = ARENA_ARRAY(arena, Passed, image->passed_count);
    for (int i = 0; i < image->passed_count; i++) {
        const json_t *entry = json_array_get(list, (size_t)i);
        image->passed[i] =
            (Passed){(PassKind)item(entry, 0), json_integer_value(json_array_get(entry, 1))};
    }
}

static bool read_image(Arena *arena, const json_t *answer, const Target *target, Text binary,
                       KernelImage *image, Error *error) {
    *image =
        (KernelImage){.entry = arena_string(arena, json_get_string(answer, "entry")),
                      .architecture = arena_format(arena, "sm_%d", target->architecture),
                      .binary_kind = target->ptxas ? BINARY_CUBIN : BINARY_PTX,
                      .binary = binary.data,
                      .binary_bytes = binary.length,
                      .threads = (int)json_get_integer(answer, "threads"),
                      .shared_bytes = (int)json_get_integer(answer, "shared_bytes"),
                      .blocks_per_program = (int)json_get_integer(answer, "blocks_per_program"),
                      .workspace_bytes = (size_t)json_get_integer(answer, "workspace_bytes")};
    if (json_is_true(json_object_get(answer, "dependent")) &&
        target_has(target, FEATURE_DEPENDENT_LAUNCH))
        image->launch_flags |= LAUNCH_DEPENDENT;
    if (json_is_true(json_object_get(answer, "cooperative")))
        image->launch_flags |= LAUNCH_COOPERATIVE;
    cubin_read_resources(image);
    read_maps(arena, json_object_get(answer, "maps"), image);
    read_passed(arena, json_object_get(answer, "passed"), image);
    return read_parameters(arena, json_object_get(answer, "parameters"), image, error);
}

static void add_times(const json_t *seconds, BuildTimes *times) {
    times->passes += json_get_number(seconds, "ttir") + json_get_number(seconds, "ttgir");
    times->llvm += json_get_number(seconds, "llir") + json_get_number(seconds, "ptx");
    times->assembler += json_get_number(seconds, "cubin");
}

static bool triton_build(void *compiler, Arena *arena, const Binding *binding, const Target *target,
                         const BuildOptions *options, KernelImage *image, Error *error) {
    static const char *const stages[] = {[STAGE_BINARY] = "cubin",
                                         [STAGE_IR] = "ttir",
                                         [STAGE_MLIR] = "ttgir",
                                         [STAGE_LLVM] = "llir",
                                         [STAGE_ASSEMBLY] = "ptx"};
    if (options->stop_after == STAGE_SCHEDULE)
        return fail(error, ERROR_INPUT, "only strop's own compiler can --emit schedule");
    bool whole = options->stop_after == STAGE_BINARY;
    const char *stage = stages[whole && !target->ptxas ? STAGE_ASSEMBLY : options->stop_after];
    Text product = {0};
    json_t *answer = ask(compiler, arena, binding, target, stage, &product, error);
    ((Triton *)compiler)->builds++;
    TRY(answer);
    *image = (KernelImage){0};
    if (options->times)
        add_times(json_object_get(answer, "seconds"), options->times);
    if (!whole)
        text_append_bytes(options->emitted, product.data, product.length);
    bool ok = !whole || read_image(arena, answer, target, product, image, error);
    json_decref(answer);
    return ok;
}

const ForeignCompiler triton_compiler = {triton_open, triton_close, triton_name, triton_build};
