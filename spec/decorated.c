// What a kernel's decorators add to its spec: a space, pruning, derived arguments and fills.
#include "compiler/frontend/frontend.h"
#include "compiler/scan/scan.h"
#include "spec/details.h"

#include <string.h>

static json_t *plan_to_json(const PyPlan *plan) {
    json_t *list = json_array();
    for (int i = 0; i < plan->configs.count; i++)
        json_array_append_new(list, literals_to_json(plan->configs.items[i]));
    return list;
}

bool decorated_read_space(const Reader *reader, Spec *spec) {
    SpecDetails *details = spec->details;
    const json_t *space = json_object_get(details->root, "space");
    if (space || !details->decorated->has_autotune)
        return space_read(reader, space, spec);
    if (!py_decorated_configs(details->decorated, reader->arena, &details->written, reader->error))
        return fail_within(reader->error, "there is no `space`, and @triton.autotune gives none");
    details->decorated_space = plan_to_json(&details->written);
    return space_read(reader, details->decorated_space, spec);
}

bool decorated_declare_heuristics(const Reader *reader, Case *tuned) {
    CaseDetails *details = tuned->details;
    const SpecDetails *spec = tuned->spec->details;
    int tunable_count = tuned->spec->space.tunable_count;
    TunableSet all = tunable_count ? ~(TunableSet)0 >> (MAX_TUNABLES - tunable_count) : 0;
    for (int i = 0; i < spec->decorated->heuristics.count; i++) {
        PyHeuristic heuristic = spec->decorated->heuristics.items[i];
        if (case_declares(tuned, heuristic.name))
            continue;
        // Tunables that are not the autotuner's are passed at launch, so every heuristic sees them.
        bool sees_tunables = heuristic.sees_config || !spec->decorated_space || spec->pins.count;
        Slot slot = {.reads = sees_tunables ? all : 0, .used = true};
        slot.value = (Template){.kind = TEMPLATE_HEURISTIC,
                                .key = heuristic.name,
                                .reads = slot.reads,
                                .decorated = spec->decorated,
                                .heuristic = i};
        Argument value = {0};
        Arguments scope = {details->scope.items, details->scope.count};
        TRY(slot.reads || template_evaluate(reader, &slot.value, scope, &value));
        value.name = heuristic.name;
        LIST_PUSH(&details->arena, &details->scope, value);
        LIST_PUSH(&details->arena, &details->slots, slot);
    }
    return true;
}

// The arguments that are known before a config is. A descriptor stands as its tensor.
static Arguments launch_of(const Reader *reader, const CaseDetails *details) {
    Argument *items = ARENA_ARRAY(reader->arena, Argument, details->scope.count);
    int count = 0;
    for (int i = 0; i < details->scope.count; i++) {
        const Slot *slot = &details->slots.items[i];
        items[count] = details->scope.items[i];
        if (slot->reads && slot->value.kind == TEMPLATE_DESCRIPTOR && !slot->value.items[0].reads &&
            template_evaluate(reader, &slot->value.items[0], (Arguments){details->scope.items, i},
                              &items[count]))
            items[count++].name = details->scope.items[i].name;
        else
            count += !slot->reads;
    }
    return (Arguments){items, count};
}

static bool is_among(const PyPlan *plan, Arguments config) {
    for (int i = 0; i < plan->configs.count; i++)
        if (literals_equal(plan->configs.items[i], config))
            return true;
    return false;
}

static void add_notes(Case *tuned, PyStrings notes) {
    for (int i = 0; i < notes.count; i++)
        LIST_PUSH(&tuned->details->arena, &tuned->notes, notes.items[i]);
}

// Names are evaluated on demand, so a misspelt one would otherwise do nothing in silence.
void decorated_check_globals(Case *tuned) {
    const Spec *spec = tuned->spec;
    if (!spec->globals.count)
        return;
    Arena scratch = {0};
    Error error;
    PyEnvironment environment = spec_environment(spec);
    PyLibrary *library = py_library_create();
    frontend_add_prelude(library);
    PyEvaluator *py = py_evaluator_create(library, &scratch, &environment, &error);
    const PyValue *kernel = py_find_kernel(py, spec->kernel_file, spec->kernel_function);
    if (kernel)
        scan_kernel(py, &scratch, kernel->function, &error);
    for (int i = 0; kernel && i < spec->globals.count; i++) {
        const char *key = spec->globals.items[i].name;
        const char *name = strrchr(key, '.') ? strrchr(key, '.') + 1 : key;
        Arena *arena = &tuned->details->arena;
        if (!py_sources_mention(py, name) && !py_decorated_mentions(spec->details->decorated, name))
            LIST_PUSH(arena, &tuned->notes,
                      arena_format(arena, "globals.%s is in no file that the kernel uses", key));
    }
    py_library_destroy(library);
    arena_release(&scratch);
}

bool decorated_plan(const Reader *reader, Case *tuned, bool *space_changed) {
    CaseDetails *details = tuned->details;
    const SpecDetails *spec = tuned->spec->details;
    *space_changed = false;
    add_notes(tuned, spec->decorated->notes);
    if (!spec->decorated->has_autotune)
        return true;
    TRY(py_decorated_plan(spec->decorated, reader->arena, launch_of(reader, details),
                          spec->decorated_space != NULL, &details->plan, reader->error));
    add_notes(tuned, details->plan.notes);
    for (int i = 0; i < details->plan.configs.count && !*space_changed; i++)
        *space_changed = !is_among(&spec->written, details->plan.configs.items[i]);
    if (!*space_changed)
        return true;
    // A rule that makes new configs gives this case a space, and so a spec, of its own.
    Spec *own = arena_copy(reader->arena, tuned->spec, sizeof *own);
    own->details = arena_copy(reader->arena, spec, sizeof *spec);
    own->space = (Space){0};
    tuned->spec = own;
    json_t *space = plan_to_json(&details->plan);
    json_array_append_new(details->merged, space);
    return space_read(reader, space, own);
}

bool decorated_keeps(const Case *tuned, Arguments config) {
    const PyPlan *plan = &tuned->details->plan;
    Arguments pins = tuned->spec->details->pins;
    for (int i = 0; i < plan->configs.count; i++) {
        Arguments kept = plan->configs.items[i];
        bool matches = true;
        for (int j = 0; matches && j < config.count; j++) {
            const Argument *value = arguments_find(kept, config.items[j].name);
            matches = arguments_find(pins, config.items[j].name) ||
                      strcmp(config.items[j].name, COMPILER_TUNABLE) == 0 ||
                      !case_declares(tuned, config.items[j].name) ||
                      (value && literal_equal(value, &config.items[j]));
        }
        if (matches)
            return true;
    }
    return !plan->configs.count;
}

static void fill_tensor(const Reader *reader, Case *tuned, const char *name, double value,
                        bool overrides_spec) {
    const Argument *argument =
        arguments_find((Arguments){tuned->details->scope.items, tuned->details->scope.count}, name);
    const Tensor *tensor = argument ? argument->tensor : NULL;
    for (int i = 0; i < tuned->tensor_count; i++)
        if (strcmp(tuned->tensors[i].name, name) == 0)
            tensor = &tuned->tensors[i].tensor;
    if (!tensor)
        return;
    CaseStorage *storage = &tuned->storages[tensor->storage];
    if (!overrides_spec && tuned->details->tensors.items[storage->owner]->fill)
        return;
    int64_t start = 0, end = 0;
    tensor_reach(tensor, &start, &end);
    if (start == 0 && (size_t)end == storage->bytes &&
        (value == 0 || tensor->dtype == storage->dtype)) {
        storage->fill = (Fill){.bits = dtype_from_double(storage->dtype, value)};
        storage->file = NULL;
        storage->in_program = false;
        return;
    }
    LIST_PUSH(reader->arena, &tuned->notes,
              arena_format(reader->arena,
                           "the autotuner fills %s with %g, but it is a part of %s, whose `fill` "
                           "is used instead",
                           name, value, tuned->tensors[storage->owner].name));
}

bool decorated_fill(const Reader *reader, Case *tuned) {
    PyStrings zeroed = tuned->spec->details->decorated->zeroed;
    for (int i = 0; i < zeroed.count; i++)
        fill_tensor(reader, tuned, zeroed.items[i], 0, false);
    Arguments fills = tuned->details->plan.fills;
    for (int i = 0; i < fills.count; i++) {
        double value = 0;
        TRY(value_to_number(reader, "pre_hook", &fills.items[i], &value));
        fill_tensor(reader, tuned, fills.items[i].name, value, true);
    }
    return true;
}

bool decorated_set_blocks(const Reader *reader, const Case *tuned, Arguments scope) {
    Arguments blocks = {0};
    if (tuned->details->plan.sets_blocks)
        TRY(py_decorated_blocks(tuned->spec->details->decorated, reader->arena, scope, &blocks,
                                reader->error));
    for (int i = 0; i < blocks.count; i++) {
        const Argument *block = &blocks.items[i];
        Argument *descriptor = (Argument *)arguments_find(scope, block->name);
        int64_t sides[MAX_TENSOR_RANK];
        if (!descriptor || descriptor->kind != ARGUMENT_DESCRIPTOR)
            return reader_fail(reader, reader_member(reader, "args", block->name),
                               "a pre_hook sets its block shape; expected a descriptor");
        int rank = value_to_integers(reader, "pre_hook", block, 1, sides, MAX_TENSOR_RANK);
        TRY(rank >= 0);
        if (rank != descriptor->item_count || block->kind != ARGUMENT_TUPLE)
            return reader_fail(reader, reader_member(reader, "args", block->name),
                               "a pre_hook gives it a block of %d sides; expected %d", rank,
                               descriptor->item_count);
        descriptor->items = block->items;
    }
    return true;
}
