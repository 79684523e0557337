// Strings, tuples, lists, sets and dicts. Sets and dicts are searched in order: real ones are
// small, and the search counts against the limit on steps.
#include "base/text.h"
#include "compiler/host/runtime.h"

enum { BYTES_PER_STEP = 8 };

static bool is_sequence(const PyValue *value) {
    return value->kind == PY_TUPLE || value->kind == PY_LIST;
}

bool py_find_item(PyEvaluator *py, PyValues items, PyValue *item, int *index) {
    TRY(py_spend(py, items.count / BYTES_PER_STEP));
    for (*index = 0; *index < items.count; ++*index) {
        bool equal = items.items[*index] == item;
        if (!equal)
            TRY(py_compare(py, PY_OP_EQUAL, items.items[*index], item, &equal));
        if (equal)
            return true;
    }
    *index = -1;
    return true;
}

bool py_contains(PyEvaluator *py, PyValue *container, PyValue *item, bool *result) {
    if (container->kind == PY_STRING) {
        const char *part = py_expect_string(py, item);
        *result = part && strstr(container->string, part);
        return part != NULL;
    }
    if (py_has_method(container, "__contains__")) {
        PyValue *answer = py_call_method(py, container, "__contains__", item);
        return answer && py_truth(py, answer, result);
    }
    PyValues items = container->kind == PY_DICT ? container->keys : container->items;
    if (container->kind < PY_TUPLE || container->kind > PY_DICT)
        TRY(py_iterate(py, container, &items));
    int index;
    TRY(py_find_item(py, items, item, &index));
    *result = index >= 0;
    return true;
}

bool py_set_add(PyEvaluator *py, PyValue *set, PyValue *item) {
    int index;
    TRY(py_find_item(py, set->items, item, &index));
    if (index < 0)
        py_append(py, set, item);
    return true;
}

static bool iterate_range(PyEvaluator *py, const PyValue *range, PyValues *items) {
    PyInteger start = range->items.items[0]->integer;
    PyInteger stop = range->items.items[1]->integer;
    PyInteger step = range->items.items[2]->integer;
    PyInteger count = (stop - start + step - (step > 0 ? 1 : -1)) / step;
    TRY(py_spend(py, count > 0 ? 4 * count : 0));
    for (PyInteger i = 0; i < count; i++)
        LIST_PUSH(py->arena, items, py_integer(py, start + i * step));
    return true;
}

static bool iterate_string(PyEvaluator *py, const char *text, PyValues *items) {
    TRY(py_spend(py, 4 * (PyInteger)strlen(text)));
    while (*text) {
        size_t length = 1;
        while (continues_character(text[length]))
            length++;
        LIST_PUSH(py->arena, items, py_string(py, arena_substring(py->arena, text, length)));
        text += length;
    }
    return true;
}

bool py_iterate(PyEvaluator *py, PyValue *value, PyValues *items) {
    *items = (PyValues){0};
    value = py_unwrap(value);
    if (py_has_method(value, "__iter__")) {
        value = py_call_method(py, value, "__iter__", NULL);
        TRY(value);
    } else if (value->kind == PY_CLASS && py_class_member(value, "__members__")) {
        PyValues members = py_class_member(value, "__members__")->items;
        value = py_sequence(py, PY_LIST, members.items, members.count);
    }
    if (value->kind == PY_UNKNOWN)
        return py_needs_unknown(py, value);
    if (value->kind == PY_RANGE)
        return iterate_range(py, value, items);
    if (value->kind == PY_STRING)
        return iterate_string(py, value->string, items);
    if (value->kind < PY_TUPLE || value->kind > PY_DICT)
        return py_raise(py, "TypeError", "cannot iterate over %s", py_type_name(value));
    PyValues source = value->kind == PY_DICT ? value->keys : value->items;
    TRY(py_spend(py, source.count));
    *items = py_sequence(py, PY_LIST, source.items, source.count)->items;
    return true;
}

static bool resolve_index(PyEvaluator *py, PyValue *index, int count, int *position) {
    PyInteger integer;
    TRY(py_expect_integer(py, index, &integer));
    if (integer < -count || integer >= count)
        return py_raise(py, "IndexError", "index %s is out of range for a length of %d",
                        py_str(py, index), count);
    *position = (int)(integer < 0 ? integer + count : integer);
    return true;
}

static bool resolve_bound(PyEvaluator *py, PyValue *bound, int count, bool backwards,
                          PyInteger *position) {
    if (py_unwrap(bound)->kind == PY_NONE)
        return true;
    TRY(py_expect_integer(py, bound, position));
    *position += *position < 0 ? count : 0;
    *position = *position < 0 ? -backwards : *position >= count ? count - backwards : *position;
    return true;
}

static PyValue *slice_items(PyEvaluator *py, PyKind kind, PyValues items, const PyValue *slice) {
    PyValue **parts = slice->items.items;
    PyInteger step = 1;
    if (py_unwrap(parts[2])->kind != PY_NONE)
        NEED(py_expect_integer(py, parts[2], &step));
    if (!step || step > INT_MAX || step < -INT_MAX)
        return py_raise(py, "ValueError", "a slice cannot have this step");
    PyInteger start = step > 0 ? 0 : items.count - 1;
    PyInteger stop = step > 0 ? items.count : -1;
    NEED(resolve_bound(py, parts[0], items.count, step < 0, &start));
    NEED(resolve_bound(py, parts[1], items.count, step < 0, &stop));
    NEED(py_spend(py, items.count));
    PyValue *result = py_new(py, kind == PY_TUPLE ? PY_TUPLE : PY_LIST);
    for (PyInteger i = start; step > 0 ? i < stop : i > stop; i += step)
        py_append(py, result, items.items[i]);
    if (kind != PY_STRING)
        return result;
    Text text = {.arena = py->arena};
    for (int i = 0; i < result->items.count; i++)
        text_append(&text, result->items.items[i]->string);
    return py_string(py, text_string(&text));
}

static bool find_entry(PyEvaluator *py, PyValue *container, PyValue *index, int *position) {
    if (container->kind != PY_DICT)
        return resolve_index(py, index, container->items.count, position);
    TRY(py_find_item(py, container->keys, index, position));
    return *position >= 0 || py_raise(py, "KeyError", "there is no key %s", py_repr(py, index));
}

PyValue *py_subscript(PyEvaluator *py, PyValue *value, PyValue *index) {
    value = py_unwrap(value);
    index = py_unwrap(index);
    if (value->kind == PY_UNKNOWN || index->kind == PY_UNKNOWN)
        return value->kind == PY_UNKNOWN ? value : index;
    if (py_has_method(value, "__getitem__"))
        return py_call_method(py, value, "__getitem__", index);
    if (value->kind == PY_CLASS && py_class_member(value, "__members__"))
        value = py_class_member(value, "__members__");
    if (value->kind == PY_FUNCTION && value->function->is_jit)
        return py_unknown(py, "a kernel launch");
    if (value->kind == PY_NATIVE || value->kind == PY_CLASS)
        return value; // a generic type, such as list[int]
    PyKind kind = value->kind;
    if (kind == PY_STRING || kind == PY_RANGE) {
        PyValue *list = py_new(py, PY_LIST);
        NEED(py_iterate(py, value, &list->items));
        value = list;
    }
    if (!is_sequence(value) && kind != PY_DICT)
        return py_raise(py, "TypeError", "%s cannot be subscripted", py_type_name(value));
    if (index->kind == PY_SLICE && kind != PY_DICT)
        return slice_items(py, kind, value->items, index);
    int position = 0;
    NEED(find_entry(py, value, index, &position));
    return value->items.items[position];
}

bool py_set_item(PyEvaluator *py, PyValue *container, PyValue *index, PyValue *item) {
    int position = 0;
    if (container->kind == PY_UNKNOWN)
        return true;
    if (container->kind == PY_DICT) {
        TRY(py_find_item(py, container->keys, index, &position));
        if (position < 0) {
            LIST_PUSH(py->arena, &container->keys, index);
            py_append(py, container, item);
            return true;
        }
    } else if (container->kind == PY_LIST) {
        TRY(resolve_index(py, index, container->items.count, &position));
    } else {
        return py_raise(py, "TypeError", "the items of %s cannot be assigned",
                        py_type_name(container));
    }
    container->items.items[position] = item;
    return true;
}

static void remove_at(PyValues *values, int position) {
    values->count--;
    for (int i = position; i < values->count; i++)
        values->items[i] = values->items[i + 1];
}

bool py_delete_item(PyEvaluator *py, PyValue *container, PyValue *index) {
    if (container->kind < PY_LIST || container->kind > PY_DICT)
        return py_raise(py, "TypeError", "the items of %s cannot be deleted",
                        py_type_name(container));
    int position = 0;
    TRY(find_entry(py, container, index, &position));
    TRY(py_spend(py, (container->items.count - position) / BYTES_PER_STEP));
    remove_at(&container->items, position);
    if (container->kind == PY_DICT)
        remove_at(&container->keys, position);
    return true;
}

// `first` once, then `second` a number of times.
static PyValue *concatenate(PyEvaluator *py, const PyValue *first, const PyValue *second,
                            PyInteger times) {
    PyInteger length =
        second->kind == PY_STRING ? (PyInteger)strlen(second->string) : second->items.count;
    times = !length || times < 0 ? 0 : times > PY_MAX_STEPS ? PY_MAX_STEPS + 1 : times;
    NEED(py_spend(py, length * times + first->items.count));
    if (second->kind == PY_STRING) {
        Text text = {.arena = py->arena};
        text_append(&text, first->string);
        for (; times; times--)
            text_append(&text, second->string);
        return py_string(py, text_string(&text));
    }
    PyValue *result = py_sequence(py, second->kind, first->items.items, first->items.count);
    for (PyInteger i = 0; i < length * times; i++)
        py_append(py, result, second->items.items[i % length]);
    return result;
}

PyValue *py_combine_containers(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right) {
    static const char *const methods[PY_OP_INVERT + 1] = {
        [PY_OP_ADD] = "__add__",        [PY_OP_SUBTRACT] = "__sub__", [PY_OP_MULTIPLY] = "__mul__",
        [PY_OP_DIVIDE] = "__truediv__", [PY_OP_MODULO] = "__mod__",   [PY_OP_BIT_AND] = "__and__",
        [PY_OP_BIT_OR] = "__or__",      [PY_OP_BIT_XOR] = "__xor__"};
    if (op == PY_OP_MULTIPLY && py_is_integer(left) && !py_is_integer(right))
        return py_combine_containers(py, op, right, left);
    bool joins = is_sequence(left) || left->kind == PY_STRING;
    if (joins && op == PY_OP_ADD && left->kind == right->kind)
        return concatenate(py, left, right, 1);
    if (joins && op == PY_OP_MULTIPLY && py_is_integer(right))
        return concatenate(py, py_string(py, ""), left, right->integer);
    PyValue *method = methods[op] ? py_attribute(py, left, methods[op]) : NULL;
    if (method)
        return py_call_with(py, method, right);
    return py_raise(py, "TypeError", "'%s' does not apply to %s and %s", py_operator_spelling(op),
                    py_type_name(left), py_type_name(right));
}
