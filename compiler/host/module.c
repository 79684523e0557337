// A module's names, evaluated on demand.
//
// The top level is cut into *units*, numbered in source order: each statement, each name of an
// import, and each statement in the arms of an `if` or `try`. An index says which units may bind a
// name and which may change its value in place (`configs.append(...)`). To find a name as it stands
// before some unit, take the last earlier unit that binds it and that control reaches, run it, and
// then run the changes that follow. Running a unit asks for the names that it reads in the same
// way, so exactly the slice of the module that decides the name is run, each unit at most once.
#include "compiler/host/runtime.h"

#include <stdlib.h>

typedef struct {
    Arena *arena;
    PyFile *file;
    int unit;
} Indexer;

static void mention(Indexer *indexer, const char *name, bool binds) {
    LIST_PUSH(indexer->arena, &indexer->file->mentions, (PyMention){name, indexer->unit, binds});
}

static void mention_target(Indexer *indexer, const PyNode *target, bool binds) {
    if (target->kind == NODE_NAME)
        mention(indexer, target->name, binds);
    else if (target->kind == NODE_ATTRIBUTE || target->kind == NODE_SUBSCRIPT)
        mention_target(indexer, target->value, false);
    else if (target->kind == NODE_STARRED)
        mention_target(indexer, target->value, binds);
    else if (target->kind == NODE_TUPLE || target->kind == NODE_LIST)
        for (int i = 0; i < target->items.count; i++)
            mention_target(indexer, target->items.items[i], binds);
}

// A call that stands alone is there for its effect: on its object, or on a list passed to it.
static void mention_effects(Indexer *indexer, const PyNode *call) {
    if (call->value->kind == NODE_ATTRIBUTE)
        mention_target(indexer, call->value, false);
    for (int i = 0; call->value->kind == NODE_NAME && i < call->items.count; i++)
        if (call->items.items[i]->kind == NODE_NAME && !py_is(call->value->name, "print"))
            mention(indexer, call->items.items[i]->name, false);
}

static bool mention_names(const PyNode *node, void *context) {
    Indexer *indexer = context;
    if (node->kind == NODE_FUNCTION || node->kind == NODE_CLASS || node->kind == NODE_TYPE_ALIAS) {
        mention(indexer, node->name, true);
        return true;
    }
    if (node->kind == NODE_LAMBDA || node->kind == NODE_GENERATOR_CLAUSE)
        return true;
    for (int i = 0; i < node->items.count; i++)
        if (node->kind == NODE_IMPORT || node->kind == NODE_IMPORT_FROM)
            mention(indexer, py_alias_name(indexer->arena, node, node->items.items[i]), true);
        else if (node->kind == NODE_ASSIGN)
            mention_target(indexer, node->items.items[i], true);
    if (node->target)
        mention_target(indexer, node->target, true);
    if (node->kind == NODE_EXPRESSION && node->value->kind == NODE_CALL)
        mention_effects(indexer, node->value);
    return py_visit_children(node, mention_names, indexer);
}

static int add_unit(Indexer *indexer, PyUnit unit) {
    indexer->unit = indexer->file->units.count;
    unit.end = indexer->unit + 1;
    LIST_PUSH(indexer->arena, &indexer->file->units, unit);
    return indexer->unit;
}

static void index_block(Indexer *indexer, PyNodes block, int parent, int branch);

static void index_statement(Indexer *indexer, const PyNode *node, int parent, int branch) {
    PyUnit unit = {.statement = node, .parent = parent, .branch = branch};
    if (node->kind == NODE_IMPORT || node->kind == NODE_IMPORT_FROM) {
        for (int i = 0; i < node->items.count; i++) {
            unit.alias = node->items.items[i];
            add_unit(indexer, unit);
            mention(indexer, py_alias_name(indexer->arena, node, unit.alias), true);
        }
        return;
    }
    int index = add_unit(indexer, unit);
    if (node->kind != NODE_IF && node->kind != NODE_TRY) {
        mention_names(node, indexer);
        return;
    }
    if (node->test)
        mention_names(node->test, indexer);
    index_block(indexer, node->body, index, BRANCH_BODY);
    for (int i = 0; i < node->items.count; i++)
        index_block(indexer, node->items.items[i]->body, index, BRANCH_FIRST_HANDLER + i);
    index_block(indexer, node->otherwise, index, BRANCH_OTHERWISE);
    index_block(indexer, node->extra, index, BRANCH_FINALLY);
    indexer->file->units.items[index].end = indexer->file->units.count;
}

static void index_block(Indexer *indexer, PyNodes block, int parent, int branch) {
    for (int i = 0; i < block.count; i++)
        index_statement(indexer, block.items[i], parent, branch);
}

static int compare_mentions(const void *left, const void *right) {
    const PyMention *a = left;
    const PyMention *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : a->unit - b->unit;
}

void py_index_file(Arena *arena, PyFile *file) {
    index_block(&(Indexer){.arena = arena, .file = file}, file->tree->body, -1, BRANCH_BODY);
    if (file->mentions.count)
        qsort(file->mentions.items, (size_t)file->mentions.count, sizeof(PyMention),
              compare_mentions);
}

// Indices into a file's mentions.
typedef struct {
    int first;
    int end;
} Span;

static int first_mention_from(const PyFile *file, const char *name, int unit) {
    PyMention wanted = {.name = name, .unit = unit};
    int low = 0;
    for (int high = file->mentions.count; low < high;) {
        int middle = (low + high) / 2;
        if (compare_mentions(&file->mentions.items[middle], &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Span mentions_before(const PyFile *file, const char *name, int position) {
    return (Span){first_mention_from(file, name, 0), first_mention_from(file, name, position)};
}

bool py_file_binds(const PyFile *file, const char *name) {
    Span span = mentions_before(file, name, MODULE_END);
    return span.first < span.end;
}

static bool run_unit(PyEvaluator *py, PyModule *module, int index);

void py_presume_defined(const PyFunction *function) {
    const PyFile *file = function->module->file;
    int unit = file->units.count - 1;
    while (unit > 0 && file->units.items[unit].statement->line > function->node->line)
        unit--;
    function->module->presumed = unit;
}

// The arm of an `if` that holds the presumed unit, or -1.
static int presumed_branch(const PyModule *module, int index) {
    const PyUnit *units = module->file->units.items;
    for (int unit = module->presumed; unit > index; unit = units[unit].parent)
        if (units[unit].parent == index && units[index].statement->kind == NODE_IF)
            return units[unit].branch;
    return -1;
}

// Whether control reaches a unit. Runs the conditions around it.
static bool is_reached(PyEvaluator *py, PyModule *module, int index, bool *reached) {
    const PyUnit *unit = &module->file->units.items[index];
    *reached = true;
    if (unit->parent < 0)
        return true;
    TRY(is_reached(py, module, unit->parent, reached));
    if (!*reached)
        return true;
    int presumed = presumed_branch(module, unit->parent);
    if (presumed >= 0) {
        *reached = unit->branch == presumed;
        return true;
    }
    TRY(run_unit(py, module, unit->parent));
    const PyUnitState *parent = &module->states[unit->parent];
    bool in_try = module->file->units.items[unit->parent].statement->kind == NODE_TRY;
    if (in_try && unit->branch == BRANCH_BODY)
        *reached = index < parent->raised_at;
    else
        *reached = parent->progress == UNIT_DONE &&
                   (unit->branch == parent->branch || unit->branch == BRANCH_FINALLY);
    return true;
}

// What cannot be evaluated is assumed not to raise, unless it stands in the way of plain Triton. It
// still fails if its own name is needed.
static bool run_try(PyEvaluator *py, PyFrame *frame, int index) {
    PyModule *module = frame->module;
    const PyUnit *units = module->file->units.items;
    PyUnitState *state = &module->states[index];
    state->raised_at = MODULE_END;
    state->branch = BRANCH_OTHERWISE;
    for (int i = index + 1; i < units[index].end; i++) {
        if (units[i].parent == index && units[i].branch != BRANCH_BODY)
            break;
        bool reached;
        py->probes++;
        bool ran = is_reached(py, module, i, &reached) && (!reached || run_unit(py, module, i));
        py->probes--;
        bool is_unknown = py->failure == FAILURE_UNKNOWN;
        if (ran || (is_unknown && !py_falls_back_on_triton(units[index].statement)))
            continue;
        int handler = is_unknown ? 0 : py_choose_handler(py, frame, units[index].statement);
        state->raised_at = i;
        state->branch = BRANCH_FIRST_HANDLER + handler;
        return handler >= 0;
    }
    return true;
}

static bool run_statement(PyEvaluator *py, PyFrame *frame, int index) {
    const PyUnit *unit = &frame->module->file->units.items[index];
    const PyNode *statement = unit->statement;
    if (unit->alias) {
        PyValue *value = py_import_alias(py, frame->module, statement, unit->alias);
        if (!value)
            return py_locate(py, unit->alias);
        py_scope_set(py, frame->scope, py_alias_name(py->arena, statement, unit->alias), value);
        return true;
    }
    if (statement->kind == NODE_TRY)
        return run_try(py, frame, index);
    if (statement->kind != NODE_IF)
        return py_execute(py, frame, statement) != FLOW_FAILED;
    bool truth;
    TRY(py_decide_branch(py, frame, statement, &truth));
    frame->module->states[index].branch = truth ? BRANCH_BODY : BRANCH_OTHERWISE;
    return true;
}

// A unit that is already running binds nothing yet, as in a circular import.
static bool run_unit(PyEvaluator *py, PyModule *module, int index) {
    PyUnitState *state = &module->states[index];
    if (state->progress != UNIT_WAITING)
        return true;
    TRY(py_enter(py));
    int outer_position = module->position;
    module->position = index;
    *state = (PyUnitState){.progress = UNIT_RUNNING};
    PyFrame frame = {.module = module, .scope = &state->scope, .position = index};
    bool ok = run_statement(py, &frame, index);
    state->progress = ok ? UNIT_DONE : UNIT_WAITING;
    module->position = outer_position;
    py->depth--;
    return ok;
}

static bool is_exported(PyEvaluator *py, PyValue *source, const char *name, bool *exported) {
    PyValue *list = NULL;
    if (source->kind == PY_MODULE)
        TRY(py_module_find(py, source->module, "__all__", MODULE_END, &list));
    *exported = *name != '_';
    return !list || py_contains(py, list, py_string(py, name), exported);
}

static bool find_through_star(PyEvaluator *py, PyModule *module, int index, const char *name,
                              PyValue **value) {
    PyUnitState *state = &module->states[index];
    PyValue *source = py_scope_find(&state->scope, "*");
    bool exported = false;
    if (!source || source->kind == PY_UNKNOWN)
        return true;
    TRY(py_enter(py));
    state->progress = UNIT_RUNNING;
    bool ok = is_exported(py, source, name, &exported);
    if (ok && exported && source->kind == PY_MODULE) {
        ok = py_module_find(py, source->module, name, MODULE_END, value);
    } else if (ok && exported) {
        PyValue *member = py_attribute(py, source, name);
        *value = member && member->kind != PY_UNKNOWN ? member : NULL;
    }
    state->progress = UNIT_DONE;
    py->depth--;
    return ok;
}

static bool find_in_unit(PyEvaluator *py, PyModule *module, const PyMention *mention,
                         const char *name, PyValue **value) {
    bool is_star = *mention->name == '*';
    bool reached;
    if (!is_reached(py, module, mention->unit, &reached) ||
        (reached && !run_unit(py, module, mention->unit)))
        // A star import that cannot be followed must not hide every other name.
        return is_star && py->failure != FAILURE_FATAL;
    if (!reached || module->states[mention->unit].progress != UNIT_DONE)
        return true;
    if (is_star)
        return find_through_star(py, module, mention->unit, name, value);
    *value = py_scope_find(&module->states[mention->unit].scope, name);
    return true;
}

static bool can_change(const PyValue *value) {
    if (value->kind == PY_CLASS)
        return !py_class_member(value, "_absent");
    return value->kind == PY_INSTANCE || (value->kind >= PY_LIST && value->kind <= PY_DICT);
}

static bool apply_changes(PyEvaluator *py, PyModule *module, Span changes) {
    for (int i = changes.first; i < changes.end; i++) {
        int unit = module->file->mentions.items[i].unit;
        bool reached;
        TRY(is_reached(py, module, unit, &reached) && (!reached || run_unit(py, module, unit)));
    }
    return true;
}

static bool is_placeholder(const PyUnit *unit) {
    const PyNode *value = unit->statement->value;
    return unit->statement->kind == NODE_ASSIGN && value->kind == NODE_NONE;
}

// A name that one import or `def` alone gives a use means that, if it means anything. This serves
// where the conditions around it cannot be decided, or seem to leave Triton out.
static const PyMention *sole_binding(const PyFile *file, Span span, bool only_triton) {
    const PyMention *sole = NULL;
    for (int i = span.first; i < span.end; i++) {
        const PyMention *mention = &file->mentions.items[i];
        const PyUnit *unit = &file->units.items[mention->unit];
        if (!mention->binds || is_placeholder(unit))
            continue;
        bool imports_triton = unit->alias && py_imports_triton(unit->statement, unit->alias);
        // One from a library's shim may be one of several; the package itself cannot.
        if (imports_triton && (!unit->statement->name || py_is(unit->statement->name, "triton")))
            return mention;
        only_triton &= !imports_triton;
        NEED(!sole && (unit->alias || unit->statement->kind == NODE_FUNCTION));
        sole = mention;
    }
    return only_triton ? NULL : sole;
}

static bool find_reached(PyEvaluator *py, PyModule *module, const char *name, int position,
                         PyValue **value) {
    const PyMention *mentions = module->file->mentions.items;
    Span own = mentions_before(module->file, name, position);
    Span stars = mentions_before(module->file, "*", position);
    int end = own.end;
    while (!*value && (own.first < own.end || stars.first < stars.end)) {
        bool star_is_later =
            stars.first < stars.end &&
            (own.first == own.end || mentions[stars.end - 1].unit > mentions[own.end - 1].unit);
        const PyMention *latest = &mentions[star_is_later ? --stars.end : --own.end];
        TRY(py_spend(py, 1));
        if (latest->binds)
            TRY(find_in_unit(py, module, latest, name, value));
    }
    return !*value || !can_change(*value) || apply_changes(py, module, (Span){own.end, end});
}

static bool find_in_file(PyEvaluator *py, PyModule *module, const char *name, int position,
                         PyValue **value) {
    bool decided = find_reached(py, module, name, position, value);
    bool is_unknown =
        decided ? *value && (*value)->kind == PY_UNKNOWN : py->failure == FAILURE_UNKNOWN;
    PyValue *presumed = is_unknown ? py_presumed_value(py, name) : NULL;
    if (presumed) {
        *value = presumed;
        return true;
    }
    if (decided ? *value && (*value)->kind != PY_NONE : *value || py->failure != FAILURE_UNKNOWN)
        return decided;
    const PyMention *sole =
        sole_binding(module->file, mentions_before(module->file, name, position), decided);
    if (!sole)
        return decided;
    TRY(run_unit(py, module, sole->unit));
    *value = py_scope_find(&module->states[sole->unit].scope, name);
    return true;
}

static bool lacks_global(const PyNode *node, void *name) {
    for (int i = 0; node->kind == NODE_GLOBAL && i < node->items.count; i++)
        TRY(!py_is(node->items.items[i]->name, name));
    return node->kind < NODE_MODULE || py_visit_children(node, lacks_global, name);
}

static bool is_call_of_setter(const PyFile *file, int index, const char *name) {
    const PyNode *statement = file->units.items[index].statement, *call = statement->value;
    TRY(statement->kind == NODE_EXPRESSION && call->kind == NODE_CALL &&
        call->value->kind == NODE_NAME);
    Span span = mentions_before(file, call->value->name, index);
    return span.first < span.end &&
           !lacks_global(file->units.items[file->mentions.items[span.end - 1].unit].statement,
                         (void *)name);
}

// `name = None` may await a later call, at the top level, of a function that sets it as a global.
// It stays None if that call cannot be followed.
static bool fill_placeholder(PyEvaluator *py, PyModule *module, const char *name, int position,
                             PyValue **value) {
    for (int i = 0; i < module->file->units.count && i < position; i++) {
        bool reached = false;
        if (is_call_of_setter(module->file, i, name) &&
            !(is_reached(py, module, i, &reached) && (!reached || run_unit(py, module, i))))
            TRY(py->failure != FAILURE_FATAL);
    }
    PyValue *assigned = py_scope_find(&module->assigned, name);
    *value = assigned ? assigned : *value;
    return true;
}

// "NAME" replaces that name in every module, and "module.NAME" in one.
static const Argument *find_override(const PyEvaluator *py, const PyModule *module,
                                     const char *name) {
    Arguments globals = py->environment.globals;
    size_t length = strlen(module->name);
    for (int i = 0; i < globals.count; i++) {
        const char *key = globals.items[i].name;
        if (!strncmp(key, module->name, length) && key[length] == '.' &&
            py_is(key + length + 1, name))
            return &globals.items[i];
    }
    return globals.count && module->folder ? arguments_find(globals, name) : NULL;
}

bool py_module_find(PyEvaluator *py, PyModule *module, const char *name, int position,
                    PyValue **value) {
    const Argument *override = find_override(py, module, name);
    *value = override ? py_from_argument(py, override) : py_scope_find(&module->assigned, name);
    // As a constexpr it serves both kernels and the code around them.
    if (override && py_is_number(*value))
        *value = py_constexpr(py, *value);
    if (!*value && module->file) {
        TRY(find_in_file(py, module, name, position, value));
        if (*value && (*value)->kind == PY_NONE)
            TRY(fill_placeholder(py, module, name, position, value));
    }
    if (!*value && py_is(name, "__name__"))
        *value = py_string(py, module->name);
    return true;
}

PyValue *py_global(PyEvaluator *py, PyModule *module, const char *name) {
    return py_look_up(py, &(PyFrame){.module = module, .position = MODULE_END}, name);
}
