// The builtins that must be fast, or that Python cannot express. stand_ins/builtins.py has the
// rest, and alone sees the ones here whose names start with an underscore.
#include "compiler/host/runtime.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

// `self` is the builtin itself. Arguments are counted and unwrapped, and none is unknown.
typedef struct {
    const char *name;
    PyNative *run;
    int least;
    int most;
} Builtin;

static PyValue *extreme(PyEvaluator *py, PyValue *self, PyCall call) {
    PyValues items = {.items = call.values, .count = py_positional_count(call)};
    if (items.count == 1)
        NEED(py_iterate(py, call.values[0], &items));
    PyValue *key = py_call_keyword(call, "key");
    PyValue *best = py_call_keyword(call, "default");
    PyValue *best_rank = NULL;
    PyOperator beats = py_is(self->string, "min") ? PY_OP_LESS : PY_OP_GREATER;
    for (int i = 0; i < items.count; i++) {
        PyValue *rank = key ? py_call_with(py, key, items.items[i]) : items.items[i];
        bool is_better = true;
        NEED(rank && (!best_rank || py_compare(py, beats, rank, best_rank, &is_better)));
        if (is_better) {
            best = items.items[i];
            best_rank = rank;
        }
    }
    return best ? best : py_raise(py, "ValueError", "%s of an empty sequence", self->string);
}

static PyValue *ceiling_division(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    PyValue *sum = py_binary(py, PY_OP_ADD, call.values[0], call.values[1]);
    sum = sum ? py_binary(py, PY_OP_SUBTRACT, sum, py_integer(py, 1)) : NULL;
    return sum ? py_binary(py, PY_OP_FLOOR_DIVIDE, sum, call.values[1]) : NULL;
}

// Triton's gives 0 for 0.
static PyValue *next_power_of_two(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    PyInteger least;
    NEED(py_expect_integer(py, call.values[0], &least));
    if (least > (PyInteger)1 << 126)
        return py_raise(py, "OverflowError", "the result does not fit in 128 bits");
    PyInteger power = least > 0;
    while (power < least)
        power *= 2;
    return py_integer(py, power);
}

static PyValue *length(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    PyValue *value = call.values[0];
    if (py_has_method(value, "__len__"))
        return py_call_method(py, value, "__len__", NULL);
    PyValues items = value->items;
    if (value->kind < PY_TUPLE || value->kind > PY_DICT)
        NEED(py_iterate(py, value, &items));
    return py_integer(py, items.count);
}

static PyValue *make_range(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    PyValue *bounds[] = {py_integer(py, 0), py_integer(py, 0), py_integer(py, 1)};
    for (int i = 0; i < call.count; i++) {
        PyInteger *bound = &bounds[call.count == 1 ? 1 : i]->integer;
        NEED(py_expect_integer(py, call.values[i], bound));
        if (*bound > UINT64_MAX || *bound < INT64_MIN)
            return py_raise(py, "OverflowError", "the bounds of a range must fit in 64 bits");
    }
    if (!bounds[2]->integer)
        return py_raise(py, "ValueError", "the step of a range cannot be zero");
    return py_sequence(py, PY_RANGE, bounds, 3);
}

static PyValue *parse_number(PyEvaluator *py, const char *text, bool is_integer) {
    char *end = NULL;
    PyValue *number =
        is_integer ? py_integer(py, strtoll(text, &end, 10)) : py_float(py, strtod(text, &end));
    bool is_clamped = is_integer && (number->integer == INT64_MAX || number->integer == INT64_MIN);
    if (end == text || end[strspn(end, " \t\n")] || is_clamped)
        return py_raise(py, "ValueError", "'%s' is not %s", text,
                        is_integer ? "an integer" : "a number");
    return number;
}

static PyValue *convert_number(PyEvaluator *py, PyValue *self, PyCall call) {
    bool to_integer = py_is(self->string, "int");
    PyValue *value = call.count ? call.values[0] : py_integer(py, 0);
    if (py_has_method(value, "__int__"))
        return py_call_method(py, value, "__int__", NULL);
    if (value->kind == PY_STRING)
        return parse_number(py, value->string, to_integer);
    if (!py_is_number(value))
        return py_raise(py, "TypeError", "%s is not a number", py_type_name(value));
    if (!to_integer)
        return py_float(py, py_real(value));
    if (value->kind == PY_FLOAT && !(fabs(value->real) < 0x1p127))
        return py_raise(py, "OverflowError", "%s is no integer of 128 bits", py_str(py, value));
    return py_integer(py, value->kind == PY_FLOAT ? (PyInteger)value->real : value->integer);
}

static PyValue *convert_bool(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    bool truth = false;
    NEED(!call.count || py_truth(py, call.values[0], &truth));
    return py_bool(py, truth);
}

static PyValue *convert_text(PyEvaluator *py, PyValue *self, PyCall call) {
    const char *format = call.count == 2 ? py_expect_string(py, call.values[1]) : "";
    NEED(format);
    if (!call.count)
        return py_string(py, "");
    const char *text = py_format(py, call.values[0], py_is(self->string, "repr") ? 'r' : 0, format);
    return text ? py_string(py, text) : NULL;
}

static PyValue *convert_sequence(PyEvaluator *py, PyValue *self, PyCall call) {
    bool is_set = py_is_listed("set frozenset", self->string);
    PyValue *result = py_new(py, is_set ? PY_SET : *self->string == 't' ? PY_TUPLE : PY_LIST);
    PyValues items = {0};
    NEED(!call.count || py_iterate(py, call.values[0], &items));
    for (int i = 0; is_set && i < items.count; i++)
        NEED(py_set_add(py, result, items.items[i]));
    if (!is_set)
        result->items = items;
    return result;
}

static PyValue *convert_dict(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    PyValue *build = py_global(py, py_stand_in(py, STAND_IN_BUILTINS), "_build_dict");
    return build ? py_call(py, build, call) : NULL;
}

static PyValue *type_of(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    PyValue *value = call.values[0];
    if (value->kind == PY_INSTANCE)
        return value->inner;
    return value->kind > PY_NONE && value->kind <= PY_RANGE ? py_builtin(py, py_type_name(value))
                                                            : py_external(py, py_type_name(value));
}

static bool is_instance(const PyValue *value, const PyValue *type) {
    const PyValue *class = value->kind == PY_INSTANCE ? value->inner : NULL;
    for (int i = 0; class && i < class->items.count; i++)
        if (class->items.items[i] == type)
            return true;
    if (class == type)
        return true;
    const char *name = type->string;
    if (type->kind == PY_EXTERNAL && strrchr(name, '.'))
        name = strrchr(name, '.') + 1;
    if (!name || class || type->kind == PY_STRING)
        return false;
    if (py_is(name, "pointer_type"))
        return value->kind == PY_DTYPE && value->pointer_depth;
    return py_is(name, py_type_name(value)) || (py_is(name, "int") && value->kind == PY_BOOL);
}

static PyValue *check_instance(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    PyValue *value = call.values[0];
    PyValues types = {.items = &call.values[1], .count = 1};
    if (call.values[1]->kind == PY_TUPLE)
        types = call.values[1]->items;
    for (int i = 0; i < types.count; i++)
        if (is_instance(value, types.items[i]) || is_instance(py_unwrap(value), types.items[i]))
            return py_bool(py, true);
    return py_bool(py, false);
}

static PyValue *get_attribute(PyEvaluator *py, PyValue *self, PyCall call) {
    const char *name = py_expect_string(py, call.values[1]);
    NEED(name);
    py->probes++;
    PyValue *value = py_attribute(py, call.values[0], name);
    py->probes--;
    bool is_missing = !value && py_raised(py, "AttributeError");
    if (!py_is(self->string, "hasattr"))
        return is_missing && call.count == 3 ? call.values[2] : value;
    NEED(value || is_missing);
    return py_bool(py, !is_missing);
}

static PyValue *set_attribute(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    const char *name = py_expect_string(py, call.values[1]);
    return name && py_set_attribute(py, call.values[0], name, call.values[2]) ? py_none(py) : NULL;
}

static PyValue *is_callable(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    PyKind kind = call.values[0]->kind;
    if (kind == PY_EXTERNAL)
        return py_bool(py, !py_is(call.values[0]->string, "Ellipsis"));
    return py_bool(py, (kind >= PY_FUNCTION && kind <= PY_CLASS && kind != PY_MODULE) ||
                           py_has_method(call.values[0], "__call__"));
}

static PyValue *add_to_set(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    if (call.values[0]->kind != PY_SET)
        return py_raise(py, "TypeError", "expected a set");
    return py_set_add(py, call.values[0], call.values[1]) ? py_none(py) : NULL;
}

static PyValue *apply_math(PyEvaluator *py, PyValue *self, PyCall call) {
    static const struct {
        const char *name;
        double (*function)(double);
    } functions[] = {{"sqrt", sqrt},   {"exp", exp}, {"log", log},     {"log2", log2},
                     {"log10", log10}, {"sin", sin}, {"cos", cos},     {"tan", tan},
                     {"tanh", tanh},   {"erf", erf}, {"floor", floor}, {"ceil", ceil},
                     {"rint", rint}};
    (void)self;
    const char *name = py_expect_string(py, call.values[0]);
    NEED(name);
    if (!py_is_number(call.values[1]))
        return py_raise(py, "TypeError", "%s is not a number", py_type_name(call.values[1]));
    double argument = py_real(call.values[1]);
    for (int i = 0; i < COUNT_OF(functions); i++) {
        double result = py_is(functions[i].name, name) ? functions[i].function(argument) : NAN;
        if (isfinite(result) || (py_is(functions[i].name, name) && !isfinite(argument)))
            return py_float(py, result);
    }
    return py_raise(py, "ValueError", "%s(%g) is out of range", name, argument);
}

// The bits of a number as a dtype holds it, or with `_from_bits` the way back.
static PyValue *reinterpret(PyEvaluator *py, PyValue *self, PyCall call) {
    const PyValue *number = call.values[0];
    DType dtype = call.values[1]->dtype;
    if (!py_is_number(number) || call.values[1]->kind != PY_DTYPE || !dtype_is_float(dtype))
        return py_raise(py, "TypeError", "expected a number and a float type");
    if (py_is(self->string, "_from_bits"))
        return py_float(py, dtype_to_double(dtype, (uint64_t)number->integer));
    return py_integer(py, dtype_from_double(dtype, py_real(number)));
}

static PyValue *change_case(PyEvaluator *py, PyValue *self, PyCall call) {
    const char *original = py_expect_string(py, call.values[0]);
    NEED(original);
    char *text = arena_string(py->arena, original);
    bool lowers = py_is(self->string, "_lower");
    for (char *at = text; *at; at++)
        *at = (char)(lowers ? tolower((unsigned char)*at) : toupper((unsigned char)*at));
    return py_string(py, text);
}

static PyValue *mark_jit(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    if (call.values[0]->kind != PY_FUNCTION)
        return py_raise(py, "TypeError", "triton.jit takes a function");
    PyValue *kernel = py_new(py, PY_FUNCTION);
    kernel->function = arena_copy(py->arena, call.values[0]->function, sizeof(PyFunction));
    kernel->function->is_jit = true;
    kernel->function->options = call.values[1];
    return kernel;
}

static PyValue *wrap_kernel(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    const PyValue *kernel = call.values[0];
    if (kernel->kind != PY_FUNCTION)
        return py_raise(py, "TypeError", "expected a kernel, found %s", py_type_name(kernel));
    PyValue *wrapped = py_sequence(py, PY_FUNCTION, kernel->items.items, kernel->items.count);
    wrapped->function = kernel->function;
    py_append(py, wrapped, call.values[1]);
    return wrapped;
}

// Gives (result, None) or (None, why not), even where no `except` would catch the failure.
static PyValue *attempt(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    PyValue *result = py_call(py, call.values[0], (PyCall){0});
    if (result)
        return py_pair(py, PY_TUPLE, result, py_none(py));
    NEED(py->failure != FAILURE_FATAL);
    const char *message = py->error->message;
    return py_pair(py, PY_TUPLE, py_none(py),
                   py_string(py, arena_substring(py->arena, message, strcspn(message, "\n"))));
}

// The ways in which a stand-in can ask about a name.
static PyValue *resolve_name(PyEvaluator *py, PyValue *self, PyCall call) {
    const char *name = py_expect_string(py, call.values[0]);
    NEED(name);
    if (py_is(self->string, "_unknown"))
        return py_unknown(py, name);
    if (py_is(self->string, "_give_up"))
        return py_give_up(py, FAILURE_UNKNOWN, "%s", name);
    if (py_is(self->string, "_external"))
        return py_external(py, name);
    if (py_is(self->string, "_import_module"))
        return py_import_value(py, py->modules.count ? py->modules.items[0] : NULL, name, 0);
    const char *setting = py_environment_variable(py, name);
    return setting ? py_string(py, setting) : py_none(py);
}

static PyValue *architecture(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    (void)call;
    return py_integer(py, py->environment.architecture ? py->environment.architecture : 90);
}

static PyValue *triton_release(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    (void)call;
    return py_integer(py, py->environment.triton);
}

static const Builtin BUILTINS[] = {
    {"min", extreme, 1, INT_MAX},
    {"max", extreme, 1, INT_MAX},
    {"len", length, 1, 1},
    {"range", make_range, 1, 3},
    {"int", convert_number, 0, 1},
    {"float", convert_number, 0, 1},
    {"bool", convert_bool, 0, 1},
    {"str", convert_text, 0, 1},
    {"repr", convert_text, 1, 1},
    {"format", convert_text, 1, 2},
    {"tuple", convert_sequence, 0, 1},
    {"list", convert_sequence, 0, 1},
    {"set", convert_sequence, 0, 1},
    {"frozenset", convert_sequence, 0, 1},
    {"dict", convert_dict, 0, INT_MAX},
    {"type", type_of, 1, 1},
    {"isinstance", check_instance, 2, 2},
    {"getattr", get_attribute, 2, 3},
    {"hasattr", get_attribute, 2, 2},
    {"setattr", set_attribute, 3, 3},
    {"callable", is_callable, 1, 1},
    {"_import_module", resolve_name, 1, 1},
    {"_cdiv", ceiling_division, 2, 2},
    {"_next_power_of_2", next_power_of_two, 1, 1},
    {"_add_to_set", add_to_set, 2, 2},
    {"_math", apply_math, 2, 2},
    {"_to_bits", reinterpret, 2, 2},
    {"_from_bits", reinterpret, 2, 2},
    {"_lower", change_case, 1, 1},
    {"_upper", change_case, 1, 1},
    {"_mark_jit", mark_jit, 2, 2},
    {"_wrap", wrap_kernel, 2, 2},
    {"_attempt", attempt, 1, 1},
    {"_give_up", resolve_name, 1, 1},
    {"_unknown", resolve_name, 1, 1},
    {"_external", resolve_name, 1, 1},
    {"_environment_variable", resolve_name, 1, 1},
    {"_architecture", architecture, 0, 0},
    {"_triton_release", triton_release, 0, 0},
};

// They reach the world outside, or the interpreter's own state.
static const char HOST_BUILTINS[] = "__file__ breakpoint bytearray bytes compile complex dir eval "
                                    "exec globals hash id input issubclass locals open super";

static const Builtin *find_builtin(const char *name) {
    for (int i = 0; i < COUNT_OF(BUILTINS); i++)
        if (py_is(BUILTINS[i].name, name))
            return &BUILTINS[i];
    return NULL;
}

static PyValue *call_builtin(PyEvaluator *py, PyValue *self, PyCall call) {
    const Builtin *builtin = find_builtin(self->string);
    if (call.count < builtin->least || call.count > builtin->most)
        return py_raise(py, "TypeError", "%s cannot take %d argument%s",
                        self->string + (*self->string == '_'), call.count,
                        call.count == 1 ? "" : "s");
    // These store their arguments, or ask what they are.
    if (builtin->run == check_instance || builtin->run == convert_dict ||
        builtin->run == set_attribute)
        return call.count && call.values[0]->kind == PY_UNKNOWN && !call.names
                   ? call.values[0]
                   : builtin->run(py, self, call);
    call.values = py_sequence(py, PY_TUPLE, call.values, call.count)->items.items;
    for (int i = 0; i < call.count; i++) {
        call.values[i] = py_unwrap(call.values[i]);
        if (call.values[i]->kind == PY_UNKNOWN && !(builtin->run == get_attribute && i == 2))
            return call.values[i];
    }
    return builtin->run(py, self, call);
}

bool py_is_builtin(const char *name) {
    return *name != '_' &&
           (find_builtin(name) || py_file_binds(py_stand_in_file(STAND_IN_BUILTINS), name));
}

PyValue *py_builtin(PyEvaluator *py, const char *name) {
    const Builtin *builtin = find_builtin(name);
    if (builtin)
        return py_native(py, builtin->name, call_builtin, NULL);
    PyValue *value = NULL;
    if (*name != '_' || py_is(name, "__import__"))
        NEED(py_module_find(py, py_stand_in(py, STAND_IN_BUILTINS), name, MODULE_END, &value));
    if (!value && py_is_listed(HOST_BUILTINS, name))
        value = py_unknown(py, name);
    return value ? value : py_raise(py, "NameError", "name '%s' is not defined", name);
}
