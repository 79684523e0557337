// Arithmetic, comparison and truth.
#include "compiler/host/runtime.h"

#include <math.h>

static PyValue *refuse_operands(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right) {
    return py_raise(py, "TypeError", "'%s' does not apply to %s and %s", py_operator_spelling(op),
                    py_type_name(left), py_type_name(right));
}

static PyValue *integer_unless(PyEvaluator *py, bool overflowed, PyInteger value) {
    if (overflowed)
        return py_raise(py, "OverflowError", "the result does not fit in 128 bits");
    return py_integer(py, value);
}

static PyValue *integer_power(PyEvaluator *py, PyInteger base, PyInteger exponent) {
    PyInteger result = 1;
    bool overflowed = false;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            overflowed |= __builtin_mul_overflow(result, base, &result);
        if (exponent > 1)
            overflowed |= __builtin_mul_overflow(base, base, &base);
    }
    return integer_unless(py, overflowed, result);
}

static PyValue *integer_shift(PyEvaluator *py, PyOperator op, PyInteger value, PyInteger count) {
    if (count < 0)
        return py_raise(py, "ValueError", "the shift count is negative");
    if (op == PY_OP_SHIFT_RIGHT || !value)
        return py_integer(py, value >> (count < 127 ? count : 127));
    bool overflowed = count > 126 || __builtin_mul_overflow(value, (PyInteger)1 << count, &value);
    return integer_unless(py, overflowed, value);
}

static PyValue *integer_divide(PyEvaluator *py, PyOperator op, PyInteger left, PyInteger right) {
    if (right == -1) {
        bool overflowed = __builtin_sub_overflow(0, left, &left);
        return op == PY_OP_MODULO ? py_integer(py, 0) : integer_unless(py, overflowed, left);
    }
    PyInteger remainder = left % right;
    bool rounds_down = remainder && (remainder < 0) != (right < 0);
    if (op == PY_OP_MODULO)
        return py_integer(py, rounds_down ? remainder + right : remainder);
    return py_integer(py, left / right - rounds_down);
}

static PyValue *integer_binary(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right) {
    PyInteger a = left->integer;
    PyInteger b = right->integer;
    PyInteger result = 0;
    bool overflowed = false;
    switch (op) {
    case PY_OP_ADD:
        overflowed = __builtin_add_overflow(a, b, &result);
        break;
    case PY_OP_SUBTRACT:
        overflowed = __builtin_sub_overflow(a, b, &result);
        break;
    case PY_OP_MULTIPLY:
        overflowed = __builtin_mul_overflow(a, b, &result);
        break;
    case PY_OP_FLOOR_DIVIDE:
    case PY_OP_MODULO:
        return integer_divide(py, op, a, b);
    case PY_OP_POWER:
        return integer_power(py, a, b);
    case PY_OP_SHIFT_LEFT:
    case PY_OP_SHIFT_RIGHT:
        return integer_shift(py, op, a, b);
    case PY_OP_BIT_AND:
    case PY_OP_BIT_OR:
    case PY_OP_BIT_XOR:
        result = op == PY_OP_BIT_AND ? a & b : op == PY_OP_BIT_OR ? a | b : a ^ b;
        if (left->kind == PY_BOOL && right->kind == PY_BOOL)
            return py_bool(py, result != 0);
        break;
    default:
        return refuse_operands(py, op, left, right);
    }
    return integer_unless(py, overflowed, result);
}

static double floored_remainder(double left, double right) {
    double remainder = fmod(left, right);
    if (remainder == 0)
        return copysign(0, right);
    return (remainder < 0) != (right < 0) ? remainder + right : remainder;
}

static PyValue *float_binary(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right) {
    double a = py_real(left);
    double b = py_real(right);
    switch (op) {
    case PY_OP_ADD:
        return py_float(py, a + b);
    case PY_OP_SUBTRACT:
        return py_float(py, a - b);
    case PY_OP_MULTIPLY:
        return py_float(py, a * b);
    case PY_OP_DIVIDE:
        return py_float(py, a / b);
    case PY_OP_FLOOR_DIVIDE:
        return py_float(py, round((a - floored_remainder(a, b)) / b));
    case PY_OP_MODULO:
        return py_float(py, floored_remainder(a, b));
    case PY_OP_POWER:
        if (a < 0 && isfinite(a) && isfinite(b) && b != floor(b))
            return py_raise(py, "ValueError", "a negative number has no real fractional power");
        return py_float(py, pow(a, b));
    default:
        return refuse_operands(py, op, left, right);
    }
}

static PyValue *number_binary(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right) {
    bool divides = op == PY_OP_DIVIDE || op == PY_OP_FLOOR_DIVIDE || op == PY_OP_MODULO;
    bool inverts = op == PY_OP_POWER && py_real(right) < 0;
    if ((divides && py_real(right) == 0) || (inverts && py_real(left) == 0))
        return py_raise(py, "ZeroDivisionError", "division by zero");
    if (py_is_integer(left) && py_is_integer(right) && op != PY_OP_DIVIDE && !inverts)
        return integer_binary(py, op, left, right);
    return float_binary(py, op, left, right);
}

static bool order_satisfies(PyOperator op, int order) {
    switch (op) {
    case PY_OP_LESS:
        return order < 0;
    case PY_OP_LESS_EQUAL:
        return order <= 0;
    case PY_OP_GREATER:
        return order > 0;
    case PY_OP_GREATER_EQUAL:
        return order >= 0;
    default:
        return order == 0;
    }
}

static bool compare_numbers(PyOperator op, const PyValue *left, const PyValue *right) {
    if (py_is_integer(left) && py_is_integer(right))
        return order_satisfies(op,
                               (left->integer > right->integer) - (left->integer < right->integer));
    // Wide enough for any 64-bit integer, which Python compares with a float exactly.
    long double a = py_is_integer(left) ? (long double)left->integer : left->real;
    long double b = py_is_integer(right) ? (long double)right->integer : right->real;
    return !isunordered(a, b) && order_satisfies(op, (a > b) - (a < b));
}

static bool compare_sequences(PyEvaluator *py, PyOperator op, PyValues left, PyValues right,
                              bool *result) {
    for (int i = 0; i < left.count && i < right.count; i++) {
        TRY(py_compare(py, PY_OP_EQUAL, left.items[i], right.items[i], result));
        if (!*result)
            return op == PY_OP_EQUAL || py_compare(py, op, left.items[i], right.items[i], result);
    }
    *result = order_satisfies(op, left.count - right.count);
    return true;
}

static bool unordered_equal(PyEvaluator *py, PyValue *left, PyValue *right, bool *result) {
    bool is_dict = left->kind == PY_DICT;
    *result = left->items.count == right->items.count;
    for (int i = 0; *result && i < left->items.count; i++) {
        int index;
        TRY(py_find_item(py, is_dict ? right->keys : right->items,
                         (is_dict ? left->keys : left->items).items[i], &index));
        *result = index >= 0;
        if (*result && is_dict)
            TRY(py_compare(py, PY_OP_EQUAL, left->items.items[i], right->items.items[index],
                           result));
    }
    return true;
}

// Values that cannot change are made afresh each time, so they are identical when they are equal.
static bool identical(const PyValue *left, const PyValue *right) {
    if (left == right || left->kind != right->kind)
        return left == right;
    switch (left->kind) {
    case PY_NONE:
        return true;
    case PY_BOOL:
    case PY_INTEGER:
        return left->integer == right->integer;
    case PY_NATIVE:
    case PY_STRING:
    case PY_EXTERNAL:
        return py_is(left->string, right->string) && left->inner == right->inner;
    case PY_DTYPE:
        return left->dtype == right->dtype && left->pointer_depth == right->pointer_depth;
    case PY_FUNCTION:
        return left->function == right->function;
    case PY_FOREIGN:
        return left->foreign_type == right->foreign_type && left->foreign == right->foreign;
    default:
        return false;
    }
}

static bool compare_instances(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right,
                              bool *handled, bool *result) {
    // By operator from PY_OP_EQUAL: the method, and the one that the right operand may offer.
    static const char *const methods[][2] = {{"__eq__", "__eq__"}, {"__ne__", "__ne__"},
                                             {"__lt__", "__gt__"}, {"__le__", "__ge__"},
                                             {"__gt__", "__lt__"}, {"__ge__", "__le__"}};
    const char *const *names = methods[op - PY_OP_EQUAL];
    bool on_left = py_has_method(left, names[0]);
    *handled = on_left || py_has_method(right, names[1]);
    if (!*handled)
        return true;
    PyValue *answer = on_left ? py_call_method(py, left, names[0], right)
                              : py_call_method(py, right, names[1], left);
    return answer && py_truth(py, answer, result);
}

static bool compare_values(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right,
                           bool *result) {
    bool handled;
    TRY(compare_instances(py, op, left, right, &handled, result));
    if (handled)
        return true;
    PyKind kind = left->kind == right->kind ? left->kind : PY_NONE;
    if (kind == PY_TUPLE || kind == PY_LIST || kind == PY_RANGE)
        return compare_sequences(py, op, left->items, right->items, result);
    if (kind == PY_STRING)
        *result = order_satisfies(op, strcmp(left->string, right->string));
    else if (op != PY_OP_EQUAL)
        return refuse_operands(py, op, left, right);
    else if (kind == PY_SET || kind == PY_DICT)
        return unordered_equal(py, left, right, result);
    else if (kind == PY_FOREIGN && left->foreign_type == right->foreign_type &&
             left->foreign_type->equal)
        *result = left->foreign_type->equal(left, right);
    else
        *result = identical(left, right);
    return true;
}

bool py_compare(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right, bool *result) {
    left = py_unwrap(left);
    right = py_unwrap(right);
    if (left->kind == PY_UNKNOWN || right->kind == PY_UNKNOWN)
        return py_needs_unknown(py, left->kind == PY_UNKNOWN ? left : right);
    if (op == PY_OP_NOT_EQUAL || op == PY_OP_IS_NOT || op == PY_OP_NOT_IN) {
        TRY(py_compare(py, op - 1, left, right, result));
        *result = !*result;
        return true;
    }
    if (op == PY_OP_IN)
        return py_contains(py, right, left, result);
    if (op == PY_OP_IS || (py_is_number(left) && py_is_number(right))) {
        *result = op == PY_OP_IS ? identical(left, right) : compare_numbers(op, left, right);
        return true;
    }
    TRY(py_enter(py));
    bool ok = compare_values(py, op, left, right, result);
    py->depth--;
    return ok;
}

static PyValue *plain_binary(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right) {
    if (left->kind == PY_UNKNOWN || right->kind == PY_UNKNOWN)
        return left->kind == PY_UNKNOWN ? left : right;
    if (py_operator_is_comparison(op)) {
        bool result;
        NEED(py_compare(py, op, left, right, &result));
        return py_bool(py, result);
    }
    if (py_is_number(left) && py_is_number(right))
        return number_binary(py, op, left, right);
    if (op == PY_OP_BIT_OR && (left->kind == PY_NATIVE || left->kind == PY_CLASS))
        return py_pair(py, PY_TUPLE, left, right);
    return py_combine_containers(py, op, left, right);
}

PyValue *py_binary(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right) {
    PyValue *result = plain_binary(py, op, py_unwrap(left), py_unwrap(right));
    bool wraps = (left->kind == PY_CONSTEXPR || right->kind == PY_CONSTEXPR) && op < PY_OP_IS;
    return result && wraps ? py_constexpr(py, result) : result;
}

PyValue *py_unary(PyEvaluator *py, PyOperator op, PyValue *operand) {
    if (operand->kind == PY_UNKNOWN)
        return operand;
    if (op == PY_OP_NOT) {
        bool truth;
        NEED(py_truth(py, operand, &truth));
        return py_bool(py, !truth);
    }
    if (operand->kind == PY_CONSTEXPR) {
        PyValue *result = py_unary(py, op, operand->inner);
        return result ? py_constexpr(py, result) : NULL;
    }
    if (operand->kind == PY_FLOAT && op != PY_OP_INVERT)
        return py_float(py, op == PY_OP_NEGATE ? -operand->real : operand->real);
    if (!py_is_integer(operand))
        return py_raise(py, "TypeError", "'%s' does not apply to %s", py_operator_spelling(op),
                        py_type_name(operand));
    if (op == PY_OP_NEGATE)
        return integer_binary(py, PY_OP_SUBTRACT, py_integer(py, 0), operand);
    return py_integer(py, op == PY_OP_INVERT ? ~operand->integer : operand->integer);
}

bool py_truth(PyEvaluator *py, PyValue *value, bool *truth) {
    value = py_unwrap(value);
    if (value->kind == PY_UNKNOWN)
        return py_needs_unknown(py, value);
    if (value->kind == PY_RANGE) {
        PyValue **bounds = value->items.items;
        return py_compare(py, bounds[2]->integer > 0 ? PY_OP_LESS : PY_OP_GREATER, bounds[0],
                          bounds[1], truth);
    }
    if (py_has_method(value, "__bool__")) {
        value = py_call_method(py, value, "__bool__", NULL);
        TRY(value);
    }
    if (py_is_number(value))
        *truth = py_real(value) != 0;
    else if (value->kind == PY_STRING)
        *truth = *value->string != '\0';
    else if (value->kind >= PY_TUPLE && value->kind <= PY_DICT)
        *truth = value->items.count > 0;
    else
        *truth = value->kind != PY_NONE;
    return true;
}
