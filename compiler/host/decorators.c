// Applies a kernel's decorators, then asks stand_ins/tuning.py about the result.
#include "compiler/host/decorators.h"

#include "compiler/host/runtime.h"

// Each evaluation leaves garbage in the arena, so the evaluator is made anew after this much.
enum { RENEWAL_BYTES = 32 << 20 };

typedef struct PyDecoratedState {
    Arena arena;
    Arena evaluation;
    size_t initial_bytes; // of `evaluation`
    PyLibrary *library;
    const char *path;
    const char *name;
    PyEnvironment environment;
    Error error;
    PyEvaluator *py;
    PyValue *tuning; // a Tuning of tuning.py
} State;

static const char *callee_name(const PyNode *decorator) {
    const PyNode *callee = decorator->kind == NODE_CALL ? decorator->value : decorator;
    return callee->kind == NODE_NAME || callee->kind == NODE_ATTRIBUTE ? callee->name : "";
}

static bool looks_like_autotune(const PyNode *decorator) {
    for (int i = 0; decorator->kind == NODE_CALL && i < decorator->items.count; i++) {
        const PyNode *argument = decorator->items.items[i];
        if (argument->kind == NODE_KEYWORD && argument->name && py_is(argument->name, "configs"))
            return true;
    }
    return decorator->kind == NODE_CALL && strstr(callee_name(decorator), "tune");
}

static PyValue *call_stand_in(PyEvaluator *py, PyStandIn file, const char *name, PyCall call) {
    PyValue *callee = py_global(py, py_stand_in(py, file), name);
    return callee ? py_call(py, callee, call) : NULL;
}

static PyValue *autotune_in_its_place(PyEvaluator *py, PyFrame *frame, const PyNode *decorator) {
    static const char about_timing[] = "warmup rep use_cuda_graph do_bench cache_results";
    PyNodes arguments = {0};
    for (int i = 0; i < decorator->items.count; i++) {
        const PyNode *node = decorator->items.items[i];
        if (node->kind != NODE_KEYWORD || !node->name || !py_is_listed(about_timing, node->name))
            LIST_PUSH(py->arena, &arguments, node);
    }
    PyCall call;
    NEED(py_evaluate_arguments(py, frame, arguments, &call));
    return call_stand_in(py, STAND_IN_TRITON, "autotune", call);
}

// The kernel's `items` collect what wraps it, innermost first. A library's own autotuner, built on
// Triton's host code, is read as triton.autotune with the same arguments.
static PyValue *apply_decorator(PyEvaluator *py, PyFrame *frame, const PyNode *node,
                                PyValue *kernel) {
    PyValue *decorator = py_evaluate(py, frame, node);
    PyValue *result = decorator ? py_call_with(py, decorator, kernel) : NULL;
    bool is_kernel = result && result->kind == PY_FUNCTION && result->function == kernel->function;
    if (is_kernel && (result != kernel || !looks_like_autotune(node)))
        return result;
    if (looks_like_autotune(node)) {
        decorator = autotune_in_its_place(py, frame, node);
        if (decorator)
            return py_call_with(py, decorator, kernel);
    }
    PyValue *values[] = {
        py_string(py, callee_name(node)), py_bool(py, looks_like_autotune(node)),
        py_string(py, decorator ? "" : arena_string(py->arena, py->error->message))};
    decorator = call_stand_in(py, STAND_IN_TUNING, "Unread", (PyCall){values, NULL, 3});
    return decorator ? py_call_with(py, decorator, kernel) : NULL;
}

static PyValue *read_tuning(PyEvaluator *py, PyValue *found) {
    PyValue *kernel = py_new(py, PY_FUNCTION);
    kernel->function = found->function;
    PyFrame frame = py_definition_frame(kernel->function);
    const PyNode *jit = py_jit_decorator(py, kernel->function);
    PyNodes decorators = kernel->function->node->extra;
    int outer_count = 0;
    while (jit && decorators.items[outer_count] != jit)
        outer_count++;
    while (outer_count--) {
        kernel = apply_decorator(py, &frame, decorators.items[outer_count], kernel);
        NEED(kernel);
    }
    PyValue *wrappers = py_sequence(py, PY_LIST, kernel->items.items, kernel->items.count);
    for (int i = 0; i < found->items.count; i++)
        py_append(py, wrappers, found->items.items[i]);
    PyValue *values[] = {kernel, wrappers};
    return call_stand_in(py, STAND_IN_TUNING, "Tuning", (PyCall){values, NULL, 2});
}

static bool renew(State *state) {
    if (!state->tuning || state->evaluation.allocated > state->initial_bytes + RENEWAL_BYTES) {
        arena_release(&state->evaluation);
        state->py = py_evaluator_create(state->library, &state->evaluation, &state->environment,
                                        &state->error);
        PyValue *kernel = py_find_kernel(state->py, state->path, state->name);
        state->tuning = kernel ? read_tuning(state->py, kernel) : NULL;
        state->initial_bytes = state->evaluation.allocated;
    }
    state->py->steps = 0;
    return state->tuning != NULL;
}

static PyValue *launch_dict(PyEvaluator *py, Arguments launch) {
    PyValue *dict = py_new(py, PY_DICT);
    for (int i = 0; i < launch.count; i++)
        NEED(py_set_item(py, dict, py_string(py, arena_string(py->arena, launch.items[i].name)),
                         py_from_argument(py, &launch.items[i])));
    return dict;
}

// Calls `method(launch, number)`.
static bool ask(State *state, Arena *arena, const char *method, Arguments launch, int number,
                Argument *answer, Error *error) {
    if (renew(state)) {
        PyEvaluator *py = state->py;
        PyValue *values[] = {launch_dict(py, launch), py_integer(py, number)};
        PyValue *callee = values[0] ? py_attribute(py, state->tuning, method) : NULL;
        PyValue *result = callee ? py_call(py, callee, (PyCall){values, NULL, 2}) : NULL;
        if (result && py_to_argument(py, arena, result, answer))
            return true;
    }
    *error = state->error;
    error->kind = ERROR_INPUT;
    return false;
}

// From a tuple of (name, value) pairs.
static Arguments named_values(Arena *arena, const Argument *pairs) {
    Argument *items = ARENA_ARRAY(arena, Argument, pairs->item_count);
    for (int i = 0; i < pairs->item_count; i++) {
        items[i] = pairs->items[i].items[1];
        items[i].name = pairs->items[i].items[0].string;
    }
    return (Arguments){items, pairs->item_count};
}

static PyStrings strings_of(Arena *arena, const Argument *tuple) {
    PyStrings strings = {0};
    for (int i = 0; i < tuple->item_count; i++)
        LIST_PUSH(arena, &strings, tuple->items[i].string);
    return strings;
}

PyDecorated *py_decorated_open(const char *path, const char *name, const PyEnvironment *environment,
                               Error *error) {
    Arena first = {0};
    PyDecorated *decorated = ARENA_NEW(&first, PyDecorated);
    State *state = decorated->state = ARENA_NEW(&first, State);
    state->path = arena_string(&first, path);
    state->name = arena_string(&first, name);
    state->arena = first;
    state->library = py_library_create();
    state->environment = environment ? *environment : (PyEnvironment){0};
    Arena *arena = &state->arena;
    Argument summary = {0};
    if (!py_kernel_signature(state->library, arena, path, name, environment, &decorated->signature,
                             error) ||
        !ask(state, arena, "summary", (Arguments){0}, 0, &summary, error)) {
        py_decorated_close(decorated);
        return NULL;
    }
    decorated->has_autotune = summary.items[0].integer != 0;
    Arguments heuristics = named_values(arena, &summary.items[1]);
    for (int i = 0; i < heuristics.count; i++)
        LIST_PUSH(arena, &decorated->heuristics,
                  (PyHeuristic){heuristics.items[i].name, heuristics.items[i].integer != 0});
    decorated->zeroed = strings_of(arena, &summary.items[2]);
    decorated->notes = strings_of(arena, &summary.items[3]);
    return decorated;
}

void py_decorated_warnings(const PyDecorated *decorated, Arena *arena, PyStrings *warnings) {
    py_library_warnings(decorated->state->library, arena, warnings);
}

void py_decorated_close(PyDecorated *decorated) {
    if (!decorated)
        return;
    py_library_destroy(decorated->state->library);
    arena_release(&decorated->state->evaluation);
    Arena arena = decorated->state->arena;
    arena_release(&arena);
}

bool py_decorated_mentions(const PyDecorated *decorated, const char *word) {
    return py_sources_mention(decorated->state->py, word);
}

static void read_plan(Arena *arena, const Argument *answer, PyPlan *plan) {
    *plan = (PyPlan){.fills = named_values(arena, &answer->items[1]),
                     .sets_blocks = answer->items[2].integer != 0,
                     .notes = strings_of(arena, &answer->items[3])};
    for (int i = 0; i < answer->items[0].item_count; i++)
        LIST_PUSH(arena, &plan->configs, named_values(arena, &answer->items[0].items[i]));
}

bool py_decorated_configs(PyDecorated *decorated, Arena *arena, PyPlan *plan, Error *error) {
    Argument answer = {0};
    TRY(ask(decorated->state, arena, "written", (Arguments){0}, 0, &answer, error));
    read_plan(arena, &answer, plan);
    return true;
}

bool py_decorated_plan(PyDecorated *decorated, Arena *arena, Arguments launch, bool prunes,
                       PyPlan *plan, Error *error) {
    Argument answer = {0};
    TRY(ask(decorated->state, arena, "plan", launch, prunes, &answer, error));
    read_plan(arena, &answer, plan);
    return true;
}

bool py_decorated_heuristic(PyDecorated *decorated, Arena *arena, int index, Arguments launch,
                            Argument *value, Error *error) {
    return ask(decorated->state, arena, "heuristic", launch, index, value, error) ||
           fail_within(error, "the heuristic for %s", decorated->heuristics.items[index].name);
}

bool py_decorated_blocks(PyDecorated *decorated, Arena *arena, Arguments launch, Arguments *blocks,
                         Error *error) {
    Argument answer = {0};
    TRY(ask(decorated->state, arena, "blocks", launch, 0, &answer, error));
    *blocks = named_values(arena, &answer);
    return true;
}
