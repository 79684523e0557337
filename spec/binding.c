// From a config to the arguments, grid and options of one launch.
#include "spec/details.h"

#include <math.h>
#include <string.h>

bool scope_update(const Reader *reader, const CaseDetails *details, Argument *scope,
                  TunableSet known) {
    for (int i = details->first_argument; i < details->scope.count; i++) {
        const Slot *slot = &details->slots.items[i];
        if (!slot->reads || (slot->reads & ~known))
            continue;
        TRY(template_evaluate(reader, &slot->value, (Arguments){scope, i}, &scope[i]));
        scope[i].name = details->scope.items[i].name;
    }
    return true;
}

bool scope_bind(const Reader *reader, const Case *tuned, Arguments config, Arguments *scope) {
    const CaseDetails *details = tuned->details;
    Argument *items = arena_copy(reader->arena, details->scope.items,
                                 (size_t)details->scope.count * sizeof(Argument));
    for (int i = 0; i < config.count; i++) {
        const Argument *entry =
            arguments_find((Arguments){items, details->first_argument}, config.items[i].name);
        if (!entry)
            return reader_unknown(reader, "space", "tunable", config.items[i].name,
                                  space_names(&tuned->spec->space, reader->arena));
        items[entry - items] = config.items[i];
    }
    *scope = (Arguments){items, details->scope.count};
    return scope_update(reader, details, items, ~(TunableSet)0);
}

static bool bind_option(const Reader *reader, Arguments scope, const char *name, int least,
                        int most, int *option) {
    const Argument *value = arguments_find(scope, name);
    int64_t integer = 0;
    TRY(value->kind == ARGUMENT_NONE || value_to_integer(reader, name, value, &integer));
    *option = (int)integer;
    return (integer >= least && integer <= most) ||
           fail_because(reader->error, integer > most ? ERROR_PRUNED : ERROR_COMPILE,
                        arena_format(reader->arena, "%s is too %s", name,
                                     integer > most ? "large" : "small"),
                        "%s is %lld; expected %d to %d", name, (long long)integer, least, most);
}

static bool bind_schedule(const Reader *reader, Arguments scope, Schedule *schedule) {
    const Argument *value = arguments_find(scope, "strop_schedule");
    *schedule = SCHEDULE_AUTOMATIC;
    return value->kind == ARGUMENT_NONE ||
           (value->kind == ARGUMENT_STRING && schedule_parse(value->string, schedule)) ||
           fail(reader->error, ERROR_INPUT,
                "strop_schedule must be automatic, copies, producer, persistent, paired, "
                "packed, prefetched, hoisted or capped");
}

static bool bind_options(const Reader *reader, Binding *binding) {
    enum { MAX_WARPS = 32, MAX_STAGES = 64, MAX_REGISTERS = 256, MAX_CLUSTER = 8 };
    Arguments scope = binding->call.arguments;
    BuildOptions *options = &binding->options;
    TRY(bind_option(reader, scope, "num_warps", 1, MAX_WARPS, &options->num_warps));
    TRY(bind_option(reader, scope, "num_stages", 0, MAX_STAGES, &options->num_stages));
    TRY(bind_option(reader, scope, "maxnreg", 0, MAX_REGISTERS, &options->max_registers));
    TRY(bind_schedule(reader, scope, &options->schedule));
    TRY(bind_option(reader, scope, "num_ctas", 1, MAX_CLUSTER, &binding->num_ctas));
    if (options->num_warps & (options->num_warps - 1) && !binding->cuda)
        return fail_because(reader->error, ERROR_COMPILE, "num_warps is not a power of two",
                            "num_warps is %d; expected a power of two", options->num_warps);
    return true;
}

static Arguments taken_arguments(Arena *arena, const PySignature *signature, Arguments scope) {
    Argument *items = ARENA_ARRAY(arena, Argument, signature->count);
    int count = 0;
    for (int i = 0; i < signature->count; i++) {
        const Argument *given = arguments_find(scope, signature->parameters[i].name);
        if (given)
            items[count++] = *given;
    }
    return (Arguments){items, count};
}

static bool bind_grid(const Reader *reader, const Template *template, Arguments scope,
                      int32_t grid[3]) {
    Argument value;
    int64_t sides[3] = {1, 1, 1};
    TRY(template_evaluate(reader, template, scope, &value));
    TRY(value_to_integers(reader, template->key, &value, 0, sides, 3) >= 0);
    for (int axis = 0; axis < 3; axis++) {
        if (sides[axis] > INT32_MAX)
            return fail_because(reader->error, ERROR_PRUNED, "the grid is too large",
                                "grid[%d] is %lld; the limit is %d", axis, (long long)sides[axis],
                                INT32_MAX);
        grid[axis] = (int32_t)sides[axis];
    }
    return true;
}

static bool bind_work(const Reader *reader, const Template *template, Arguments scope,
                      double *work) {
    Argument value;
    TRY(template_evaluate(reader, template, scope, &value));
    TRY(value.kind == ARGUMENT_NONE || value_to_number(reader, template->key, &value, work));
    return (isfinite(*work) && *work >= 0) ||
           reader_fail(reader, template->key, "expected a number, at least 0, found %g", *work);
}

static bool bind_step(const Reader *reader, const Case *tuned, int index, Arguments shared,
                      Binding *binding) {
    const Step *step = &tuned->spec->details->steps.items[index];
    const CaseDetails *details = tuned->details;
    *binding = (Binding){.call = {.file = step->file,
                                  .function = step->function,
                                  .globals = tuned->spec->globals,
                                  .triton = tuned->spec->triton,
                                  .python = tuned->spec->overrides.python},
                         .setup = step->setup};
    TRY(steps_bind(reader, &details->steps[index], shared, &binding->call.arguments));
    binding->taken =
        taken_arguments(reader->arena, &step->decorated->signature, binding->call.arguments);
    binding->compiler = config_compiler(tuned->spec, shared);
    return (!step->cuda || cuda_bind(reader, step, &details->steps[index], shared, binding)) &&
           bind_work(reader, &details->flops, shared, &binding->flops) &&
           bind_work(reader, &details->bytes, shared, &binding->bytes) &&
           bind_grid(reader, &details->steps[index].grid, shared, binding->grid) &&
           bind_options(reader, binding);
}

bool case_bind_steps(const Case *tuned, Arena *arena, Arguments config, Bindings *bindings,
                     Error *error) {
    Reader reader = {.arena = arena, .error = error};
    int count = tuned->spec->details->steps.count;
    *bindings = (Bindings){.items = ARENA_ARRAY(arena, Binding, count), .count = count};
    if (!decorated_keeps(tuned, config))
        return fail(error, ERROR_PRUNED, "refused by prune_configs_by");
    bool bound = scope_bind(&reader, tuned, config, &bindings->shared) &&
                 decorated_set_blocks(&reader, tuned, bindings->shared);
    for (int i = 0; bound && i < count; i++)
        bound = bind_step(&reader, tuned, i, bindings->shared, &bindings->items[i]);
    if (bound)
        return true;
    if (error->kind != ERROR_INPUT)
        return false;
    if (config.count)
        fail_within(error, "with %s", literals_format(arena, config));
    return case_fail_within(tuned, error);
}

bool case_bind(const Case *tuned, Arena *arena, Arguments config, Binding *binding, Error *error) {
    if (tuned->spec->has_steps)
        return fail(error, ERROR_INPUT, "%s: steps: this command takes only specs of one kernel",
                    tuned->spec->path);
    Bindings bindings;
    TRY(case_bind_steps(tuned, arena, config, &bindings, error));
    *binding = bindings.items[0];
    return true;
}

Arguments points_config(const Points *points, int point, Arena *arena) {
    const Space *space = points->space;
    const ValueIndex *row = points->indices + (size_t)point * (size_t)space->tunable_count;
    Argument *items = ARENA_ARRAY(arena, Argument, space->tunable_count);
    int count = 0;
    for (int i = 0; i < space->tunable_count; i++)
        if (row[i] != VALUE_ABSENT)
            items[count++] = space->tunables[i].values[row[i]];
    return (Arguments){items, count};
}

int tunable_find_value(const Tunable *tunable, Arguments config) {
    const Argument *value = arguments_find(config, tunable->name);
    for (int i = 0; value && i < tunable->value_count; i++)
        if (literal_equal(&tunable->values[i], value))
            return i;
    return -1;
}

int points_find(const Points *points, Arguments config) {
    size_t width = (size_t)points->space->tunable_count;
    ValueIndex row[MAX_TUNABLES];
    int found = 0;
    for (size_t i = 0; i < width; i++) {
        int value = tunable_find_value(&points->space->tunables[i], config);
        row[i] = value < 0 ? VALUE_ABSENT : (ValueIndex)value;
        found += value >= 0;
    }
    for (int point = 0; found == config.count && point < points->count; point++)
        if (memcmp(points->indices + (size_t)point * width, row, width * sizeof *row) == 0)
            return point;
    return -1;
}

Arguments case_first(const Case *tuned, Arena *arena) {
    const Space *space = &tuned->spec->space;
    ValueIndex zeros[MAX_TUNABLES] = {0};
    Points first = {.space = space, .indices = space->listed ? space->listed : zeros, .count = 1};
    for (int i = 0; i < space->listed_count; i++) {
        Arguments config = points_config(&first, i, arena);
        if (decorated_keeps(tuned, config))
            return config;
    }
    return points_config(&first, 0, arena);
}
