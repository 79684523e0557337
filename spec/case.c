// Building a case: its names, its arguments, and the memory behind them.
#include "base/hash_map.h"
#include "base/npy.h"
#include "base/program_memory.h"
#include "compiler/frontend/frontend.h"
#include "spec/details.h"

#include <string.h>

static Arguments scope_of(const CaseDetails *details) {
    return (Arguments){details->scope.items, details->scope.count};
}

static void declare(CaseDetails *details, Argument value, Slot slot) {
    LIST_PUSH(&details->arena, &details->scope, value);
    LIST_PUSH(&details->arena, &details->slots, slot);
}

static int find_parameter(const Spec *spec, const char *name) {
    const PySignature *signature = &spec->details->signature;
    for (int i = 0; i < signature->count; i++)
        if (strcmp(signature->parameters[i].name, name) == 0)
            return i;
    return -1;
}

// A tunable's entry holds what a config that omits it gets.
static bool declare_tunable(const Reader *reader, Case *tuned, int index) {
    const Spec *spec = tuned->spec;
    const char *name = spec->space.tunables[index].name;
    if (arguments_find(tuned->shape, name))
        return reader_fail(reader, arguments_find(spec->details->pins, name) ? "--config" : "space",
                           "'%s' is a variable of the shape, so it cannot be a tunable", name);
    const Argument *option = arguments_find(space_launch_options(), name);
    int parameter = find_parameter(spec, name);
    Argument value = {0};
    if (option)
        value = *option;
    else if (parameter >= 0)
        value = spec->details->signature.defaults[parameter];
    value.name = name;
    declare(tuned->details, value, (Slot){.reads = (TunableSet)1 << index, .used = option != NULL});
    bool optional =
        option || parameter < 0 || spec->details->signature.parameters[parameter].has_default;
    for (int i = 0; !optional && i < spec->space.listed_count; i++)
        if (spec->space.listed[i * spec->space.tunable_count + index] == VALUE_ABSENT)
            return reader_fail(reader, reader_item(reader, "space", (size_t)i),
                               "expected a value for '%s', which has no default", name);
    return true;
}

static bool declare_argument(const Reader *reader, Case *tuned, const char *key, const char *name,
                             const json_t *json) {
    CaseDetails *details = tuned->details;
    // An entry such as "BLOCK": "BLOCK" is needless but harmless.
    bool repeats = json_is_string(json) && strcmp(json_string_value(json), name) == 0;
    if (space_find(&tuned->spec->space, name) >= 0)
        return repeats || reader_fail(reader, key, "is also a tunable; expected it in one place");
    Slot slot = {0};
    Argument value = {0};
    TRY(template_read(reader, details, key, name, json, &slot.value));
    slot.reads = slot.value.reads;
    slot.used = arguments_find(space_launch_options(), name) != NULL;
    TRY(slot.reads || template_evaluate(reader, &slot.value, scope_of(details), &value));
    value.name = arena_string(reader->arena, name);
    declare(details, value, slot);
    return true;
}

// A shape's entry replaces the spec's, except that part of a tensor changes only that part.
static const json_t *overridden(const json_t *entry, json_t *override, json_t *keeper) {
    bool whole = json_object_get(override, "descriptor_of") || json_object_get(override, "view") ||
                 (json_object_get(override, "dtype") && json_object_get(override, "shape"));
    if (whole || !json_is_object(entry) || !json_is_object(override))
        return override;
    json_t *merged = json_copy((json_t *)entry);
    json_object_update(merged, override);
    json_array_append_new(keeper, merged);
    return merged;
}

static bool declare_arguments(const Reader *reader, Case *tuned, const Shape *shape) {
    const json_t *args = json_object_get(tuned->spec->details->root, "args");
    const char *shape_key = reader_member(reader, shape->key, "args");
    if (args && !json_is_object(args))
        return reader_expected(reader, "args", "an object of parameter names and values", args);
    if (shape->args && !json_is_object(shape->args))
        return reader_expected(reader, shape_key, "an object of parameter names and values",
                               shape->args);
    CaseDetails *details = tuned->details;
    PathList names = arguments_order(&details->arena, args, shape->args,
                                     (Arguments){details->scope.items, details->scope.count});
    for (int i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        json_t *entry = json_object_get(args, name), *override = json_object_get(shape->args, name);
        TRY(declare_argument(reader, tuned,
                             reader_member(reader, override ? shape_key : "args", name), name,
                             override ? overridden(entry, override, details->merged) : entry));
    }
    return true;
}

static bool declare_names(const Reader *reader, Case *tuned, const Shape *shape) {
    CaseDetails *details = tuned->details;
    Arguments options = space_launch_options();
    for (int i = 0; i < options.count; i++)
        declare(details, options.items[i], (Slot){.used = true});
    for (int i = 0; i < tuned->shape.count; i++)
        declare(details, tuned->shape.items[i], (Slot){0});
    details->first_tunable = details->scope.count;
    for (int i = 0; i < tuned->spec->space.tunable_count; i++)
        TRY(declare_tunable(reader, tuned, i));
    details->first_argument = details->scope.count;
    return declare_arguments(reader, tuned, shape) && decorated_declare_heuristics(reader, tuned);
}

// Pruning rules read the arguments, which in turn may read the tunables that the rules decide.
static bool declare_and_plan(const Reader *reader, Case *tuned, const Shape *shape) {
    CaseDetails *details = tuned->details;
    bool space_changed = false;
    TRY(declare_names(reader, tuned, shape) && decorated_plan(reader, tuned, &space_changed));
    decorated_check_globals(tuned);
    if (!space_changed)
        return true;
    details->scope.count = details->slots.count = 0;
    details->tensors.count = details->storage_count = 0;
    return declare_names(reader, tuned, shape);
}

static bool read_launch(const Reader *reader, const json_t *root, CaseDetails *details) {
    const json_t *where = json_object_get(root, "where");
    if (where && !json_is_array(where) && !json_is_string(where))
        return reader_expected(reader, "where", "a list of conditions", where);
    for (size_t i = 0; i < json_array_size(where); i++)
        if (!json_is_string(json_array_get(where, i)))
            return reader_expected(reader, reader_item(reader, "where", i),
                                   "a condition such as \"BM <= BN\"", json_array_get(where, i));
    const char *const keys[] = {"where", "flops", "bytes"};
    Template *templates[] = {&details->where, &details->flops, &details->bytes};
    for (int i = 0; i < COUNT_OF(keys); i++)
        TRY(template_read(reader, details, keys[i], NULL, json_object_get(root, keys[i]),
                          templates[i]));
    return true;
}

// A tunable or an argument that nothing reads is a misspelt one.
static bool check_used(const Reader *reader, const Case *tuned) {
    const CaseDetails *details = tuned->details;
    const Spec *spec = tuned->spec;
    for (int i = details->first_tunable; i < details->scope.count; i++) {
        const char *name = details->scope.items[i].name;
        if (details->slots.items[i].used || find_parameter(spec, name) >= 0 ||
            (frontend_is_option(name) && spec->compiler != COMPILER_NVRTC))
            continue;
        Text names = {.arena = reader->arena};
        for (int j = 0; j < spec->details->signature.count; j++)
            text_format(&names, "%s%s", j ? ", " : "", spec->details->signature.parameters[j].name);
        const char *key = details->slots.items[i].value.key;
        if (i < details->first_argument) {
            text_format(&names, "%snum_warps, num_stages, maxnreg", names.length ? ", " : "");
            key = arguments_find(spec->details->pins, name) ? "--config" : "space";
        }
        return reader_unknown(reader, key, "parameter", name, text_string(&names));
    }
    return true;
}

// Grows each tensor and storage to what this scope needs.
static bool cover(const Reader *reader, Case *tuned, Arguments scope, bool first) {
    for (int i = 0; i < tuned->tensor_count; i++) {
        const TensorTemplate *template = tuned->details->tensors.items[i];
        Argument leaf = {0};
        if (!arguments_resolve(scope, template->name, &leaf) || leaf.kind != ARGUMENT_TENSOR)
            return reader_fail(reader, template->key, "expected a plain name for a tensor");
        CaseStorage *storage = &tuned->storages[leaf.tensor->storage];
        int64_t start = 0, end = 0;
        tensor_reach(leaf.tensor, &start, &end);
        if (template->storage < 0 && (start < 0 || (size_t)end > storage->bytes))
            return reader_fail(reader, template->key,
                               "reaches bytes %lld to %lld of '%s'; expected 0 to %zu",
                               (long long)start, (long long)end,
                               tuned->tensors[storage->owner].name, storage->bytes);
        bool grows = template->storage >= 0 && (first || (size_t)end > storage->bytes);
        if (grows)
            *storage = (CaseStorage){.bytes = (size_t)end, .dtype = leaf.tensor->dtype, .owner = i};
        if (grows || first)
            tuned->tensors[i] = (CaseTensor){template->name, *leaf.tensor, template->scratch, {0}};
    }
    return true;
}

static bool cover_config(const Reader *reader, Case *tuned, Arguments config, bool first) {
    Arena arena = {0};
    Reader passing = {&arena, reader->folder, reader->error};
    Arguments scope;
    bool ok = scope_bind(&passing, tuned, config, &scope) && cover(&passing, tuned, scope, first);
    arena_release(&arena);
    return ok;
}

// Sizes the tensors for every config, visiting one config for each combination of the tunables that
// tensors read.
static bool cover_space(const Reader *reader, Case *tuned, TunableSet read, Arena *arena) {
    Points points = {0};
    HashMap covered = {0};
    TRY(points_enumerate(tuned, arena, &points, reader->error));
    int width = points.space->tunable_count;
    for (int point = 0; point < points.count; point++) {
        ValueIndex row[MAX_TUNABLES] = {0};
        for (int i = 0; i < width; i++)
            row[i] = read >> i & 1 ? points.indices[(size_t)point * (size_t)width + (size_t)i] : 0;
        Hash key = hash_bytes((Hash){0}, row, sizeof row);
        if (hash_map_find(&covered, key))
            continue;
        hash_map_put(arena, &covered, key, tuned);
        TRY(cover_config(reader, tuned, points_config(&points, point, arena), false));
    }
    return true;
}

static bool lay_out_memory(const Reader *reader, Case *tuned) {
    CaseDetails *details = tuned->details;
    tuned->tensor_count = details->tensors.count;
    tuned->storage_count = details->storage_count;
    tuned->tensors = ARENA_ARRAY(reader->arena, CaseTensor, tuned->tensor_count);
    tuned->storages = ARENA_ARRAY(reader->arena, CaseStorage, tuned->storage_count);
    TunableSet varies = 0;
    for (int i = 0; i < tuned->tensor_count; i++)
        varies |= details->tensors.items[i]->reads;
    // A fixed tensor may sit in a descriptor or tuple that has no value until a config is chosen.
    bool waits = varies != 0;
    for (int i = details->first_argument; i < details->slots.count; i++) {
        const Template *value = &details->slots.items[i].value;
        waits |=
            value->reads && (value->kind == TEMPLATE_DESCRIPTOR || value->kind == TEMPLATE_TUPLE);
    }
    if (!waits)
        return cover(reader, tuned, scope_of(details), true);
    if (!varies)
        return cover_config(reader, tuned, case_first(tuned, reader->arena), true);
    Arena arena = {0};
    bool ok = cover_config(reader, tuned, case_first(tuned, &arena), true) &&
              (tuned->spec->reference.kind != REFERENCE_CONFIG ||
               cover_config(reader, tuned, tuned->reference_config, false)) &&
              cover_space(reader, tuned, varies, &arena);
    arena_release(&arena);
    return ok;
}

static bool read_fills(const Reader *reader, Case *tuned) {
    for (int i = 0; i < tuned->storage_count; i++)
        TRY(fill_read(reader, tuned->details,
                      tuned->details->tensors.items[tuned->storages[i].owner],
                      tuned->spec->overrides.seed, &tuned->storages[i]));
    return true;
}

static CaseTensor *find_tensor(const Reader *reader, const Case *tuned, const char *key,
                               const char *name) {
    Text names = {.arena = reader->arena};
    const char *base = reader_member(reader, name, "base");
    for (CaseTensor *tensor = tuned->tensors; tensor < tuned->tensors + tuned->tensor_count;
         tensor++) {
        if (strcmp(tensor->name, name) == 0 || strcmp(tensor->name, base) == 0)
            return tensor;
        text_format(&names, "%s, ", tensor->name);
    }
    text_append(&names, strcmp(key, "tolerance") == 0 ? "rtol, atol" : "");
    reader_unknown(reader, key, "tensor", name, text_string(&names));
    return NULL;
}

static bool read_tolerance(const Reader *reader, const char *key, const json_t *object,
                           Tolerance *tolerance) {
    const char *const names[] = {"rtol", "atol"};
    double *values[] = {&tolerance->relative, &tolerance->absolute};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const json_t *value = json_object_get(object, names[i]);
        if (!value)
            continue;
        if (!json_is_number(value) || json_number_value(value) < 0)
            return reader_expected(reader, reader_member(reader, key, names[i]),
                                   "a number, at least 0", value);
        *values[i] = json_number_value(value);
        tolerance->given = true;
    }
    return true;
}

static bool read_tolerances(const Reader *reader, const json_t *object, Case *tuned) {
    if (object && !json_is_object(object))
        return reader_expected(reader, "tolerance", "{\"rtol\": ..., \"atol\": ...}", object);
    Tolerance overall = {0};
    TRY(read_tolerance(reader, "tolerance", object, &overall));
    for (int i = 0; i < tuned->tensor_count; i++)
        tuned->tensors[i].tolerance = overall;
    EACH_MEMBER(object, name, member) {
        if (strcmp(name, "rtol") == 0 || strcmp(name, "atol") == 0 || reader_is_remark(name))
            continue;
        const char *key = reader_member(reader, "tolerance", name);
        CaseTensor *tensor = find_tensor(reader, tuned, "tolerance", name);
        TRY(tensor && reader_object(reader, key, member, "rtol, atol"));
        TRY(read_tolerance(reader, key, member, &tensor->tolerance));
    }
    return true;
}

static bool resolve_reference_config(const Reader *reader, Case *tuned) {
    const Spec *spec = tuned->spec;
    Arguments named = spec->reference.config, first = case_first(tuned, reader->arena);
    if (!named.count) {
        Arena passing = {0};
        Points points = {0};
        bool listed = points_enumerate(tuned, &passing, &points, reader->error);
        if (listed && points.count)
            first = points_config(&points, 0, reader->arena);
        arena_release(&passing);
        TRY(listed);
    }
    Argument *items = ARENA_ARRAY(reader->arena, Argument, first.count + named.count);
    int count = 0;
    for (int i = 0; i < first.count; i++) {
        const Argument *choice = arguments_find(named, first.items[i].name);
        items[count++] = choice ? *choice : first.items[i];
    }
    for (int i = 0; i < named.count; i++) {
        const char *name = named.items[i].name;
        if (space_find(&spec->space, name) < 0 && !arguments_find(space_launch_options(), name))
            return reader_unknown(reader, "reference.config", "tunable", name,
                                  space_names(&spec->space, reader->arena));
        if (!arguments_find(first, name))
            items[count++] = named.items[i];
    }
    tuned->reference_config = (Arguments){items, count};
    return true;
}

static bool build(Case *tuned, const Shape *shape, Error *error) {
    const Spec *spec = tuned->spec;
    const json_t *root = spec->details->root;
    Reader reader = {&tuned->details->arena, spec->details->folder, error};
    TRY(declare_and_plan(&reader, tuned, shape));
    TRY(steps_read_templates(&reader, tuned) && read_launch(&reader, root, tuned->details));
    TRY(spec->reference.kind != REFERENCE_CONFIG || resolve_reference_config(&reader, tuned));
    TRY(lay_out_memory(&reader, tuned));
    TRY(read_fills(&reader, tuned) && decorated_fill(&reader, tuned));
    TRY(check_used(&reader, tuned));
    TRY(steps_check_parameters(&reader, tuned));
    for (int i = 0; i < spec->reference.files.count; i++)
        TRY(find_tensor(&reader, tuned, "reference.files", spec->reference.files.items[i].name));
    return read_tolerances(&reader, json_object_get(root, "tolerance"), tuned);
}

Case *case_create(const Spec *spec, int shape_index, Error *error) {
    return case_create_at(spec, shape_index, spec_shape(spec, shape_index), error);
}

Case *case_create_at(const Spec *spec, int shape_index, Arguments variables, Error *error) {
    Shape shape = spec->details->shapes.items[shape_index];
    shape.variables = variables;
    Arena first = {0};
    Case *tuned = ARENA_NEW(&first, Case);
    CaseDetails *details = ARENA_NEW(&first, CaseDetails);
    *details = (CaseDetails){.arena = first, .merged = json_array()};
    *tuned =
        (Case){.spec = spec, .shape_index = shape_index, .shape = variables, .details = details};
    if (build(tuned, &shape, error))
        return tuned;
    case_fail_within(tuned, error);
    case_destroy(tuned);
    return NULL;
}

void case_destroy(Case *tuned) {
    if (!tuned)
        return;
    json_decref(tuned->details->merged);
    Arena arena = tuned->details->arena;
    arena_release(&arena);
}

bool case_fail_within(const Case *tuned, Error *error) {
    const Spec *spec = tuned->spec;
    error->names_spec = true;
    if (spec->shape_count == 1 && !spec->details->one_of_several && !spec->overrides.shape)
        return fail_within(error, "%s", spec->path);
    Arena arena = {0};
    fail_within(error, "%s (at %s)", spec->path, literals_format(&arena, tuned->shape));
    arena_release(&arena);
    return false;
}

bool case_declares(const Case *tuned, const char *name) {
    const CaseDetails *details = tuned->details;
    int options = space_launch_options().count;
    Arguments given = {details->scope.items + options, details->scope.count - options};
    return arguments_find(given, name) != NULL;
}

bool case_is_programs(const Case *tuned, int storage) {
    return tuned->storages[storage].in_program || tuned->spec->is_early;
}

bool case_read_file(const Case *tuned, int storage, void *memory, Error *error) {
    const CaseTensor *owner = &tuned->tensors[tuned->storages[storage].owner];
    const CaseStorage *source = &tuned->storages[storage];
    if (source->in_program     ? program_memory_read(source->file, 0, memory, source->bytes, error)
        : source->repeats_file ? npy_read_repeated(source->file, &owner->tensor, memory, error)
                               : npy_read_tensor(source->file, &owner->tensor, memory, error)) {
        redraw_file(source, memory);
        return true;
    }
    fail_within(error, "args.%s.fill.file", owner->name);
    return case_fail_within(tuned, error);
}
