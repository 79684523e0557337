// Values as text.
#include "compiler/host/runtime.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// A value that contains itself, or the same huge value many times, is cut short.
enum { MAX_PRINT_DEPTH = 20, MAX_PRINT_BYTES = 1 << 20, MAX_FIELD_WIDTH = 1000 };

static void print_digits(Text *out, unsigned __int128 magnitude, unsigned base) {
    if (magnitude >= base)
        print_digits(out, magnitude / base, base);
    text_append_bytes(out, &"0123456789abcdef"[magnitude % base], 1);
}

static void print_integer(Text *out, PyInteger value, unsigned base) {
    text_append(out, value < 0 ? "-" : "");
    print_digits(out, value < 0 ? -(unsigned __int128)value : (unsigned __int128)value, base);
}

// The shortest text that reads back as the same value.
static void print_float(Text *out, double value) {
    if (!isfinite(value)) {
        text_append(out, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
        return;
    }
    char text[32];
    int digits = 0;
    do
        snprintf(text, sizeof text, "%.*e", digits++, value);
    while (strtod(text, NULL) != value);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        text_append(out, text);
    else
        text_format(out, "%.*f", digits - 1 > exponent ? digits - 1 - exponent : 1, value);
}

static void print_quoted(Text *out, const char *text) {
    const char *quote = strchr(text, '\'') && !strchr(text, '"') ? "\"" : "'";
    text_append(out, quote);
    for (; *text; text++)
        if (*text == '\n' || *text == '\t')
            text_append(out, *text == '\n' ? "\\n" : "\\t");
        else
            text_format(out, "%s%c", *text == '\\' || *text == *quote ? "\\" : "", *text);
    text_append(out, quote);
}

static void print_value(Text *out, const PyValue *value, int depth);

static void print_items(Text *out, const PyValue *value, int depth) {
    const char *brackets = value->kind == PY_LIST                            ? "[]"
                           : value->kind == PY_SET || value->kind == PY_DICT ? "{}"
                                                                             : "()";
    text_format(out, "%s%c", value->kind > PY_DICT ? py_type_name(value) : "", brackets[0]);
    for (int i = 0; i < value->items.count && out->length < MAX_PRINT_BYTES; i++) {
        text_append(out, i ? ", " : "");
        if (value->kind == PY_DICT) {
            print_value(out, value->keys.items[i], depth + 1);
            text_append(out, ": ");
        }
        print_value(out, value->items.items[i], depth + 1);
    }
    text_format(out, "%s%c", value->kind == PY_TUPLE && value->items.count == 1 ? "," : "",
                brackets[1]);
}

static void print_dtype(Text *out, DType dtype, int pointer_depth) {
    text_append(out, pointer_depth ? "pointer<" : py_dtype_name(dtype));
    if (pointer_depth) {
        print_dtype(out, dtype, pointer_depth - 1);
        text_append(out, ">");
    }
}

static void print_value(Text *out, const PyValue *value, int depth) {
    if (depth > MAX_PRINT_DEPTH)
        text_append(out, "...");
    else if (value->kind == PY_NONE || value->kind == PY_BOOL)
        text_append(out, value->kind == PY_NONE ? "None" : value->integer ? "True" : "False");
    else if (value->kind == PY_INTEGER)
        print_integer(out, value->integer, 10);
    else if (value->kind == PY_FLOAT)
        print_float(out, value->real);
    else if (value->kind == PY_STRING)
        print_quoted(out, value->string);
    else if (value->kind <= PY_SLICE)
        print_items(out, value, depth);
    else if (value->kind == PY_DTYPE)
        print_dtype(out, value->dtype, value->pointer_depth);
    else if (value->kind == PY_CONSTEXPR)
        print_value(out, value->inner, depth);
    else if (value->kind == PY_FUNCTION)
        text_format(out, "<function %s>", value->function->node->name);
    else if (value->kind == PY_MODULE)
        text_format(out, "<module %s>", value->module->name);
    else if (value->string)
        text_append(out, value->string);
    else
        text_format(out, "<%s>", py_type_name(value));
}

const char *py_repr(PyEvaluator *py, PyValue *value) {
    Text text = {.arena = py->arena};
    print_value(&text, value, 0);
    return text_string(&text);
}

const char *py_str(PyEvaluator *py, PyValue *value) {
    value = py_unwrap(value);
    PyValue *text =
        py_has_method(value, "__str__") ? py_call_method(py, value, "__str__", NULL) : value;
    return text && text->kind == PY_STRING ? text->string : py_repr(py, value);
}

typedef struct {
    char fill, align, sign, type;
    int width;
    int precision; // -1 if there is none
} Format;

static int read_count(const char **text) {
    char *end;
    long count = isdigit((unsigned char)**text) ? strtol(*text, &end, 10) : -1;
    if (count >= 0)
        *text = end;
    return count > MAX_FIELD_WIDTH ? MAX_FIELD_WIDTH : (int)count;
}

static bool parse_format(const char *text, Format *format) {
    *format = (Format){.fill = ' ', .precision = -1};
    if (text[0] && text[1] && strchr("<>^", text[1]))
        format->fill = *text++;
    if (*text && strchr("<>^", *text))
        format->align = *text++;
    if (*text && strchr("+- ", *text))
        format->sign = *text++;
    if (*text == '0' && !format->align) {
        format->fill = '0';
        format->align = '=';
    }
    format->width = read_count(&text);
    if (*text == '.') {
        text++;
        format->precision = read_count(&text);
    }
    format->type = *text;
    return !*text || (strchr("sdxbofeg", *text) && !text[1]);
}

static void print_number(Text *out, const PyValue *value, Format format) {
    int precision = format.precision < 0 ? 6 : format.precision;
    if (format.sign && format.sign != '-' && py_real(value) >= 0)
        text_append_bytes(out, &format.sign, 1);
    if (format.type == 'f' || format.type == 'e')
        text_format(out, format.type == 'f' ? "%.*f" : "%.*e", precision, py_real(value));
    else if (format.type == 'g' || format.precision >= 0)
        text_format(out, "%.*g", precision, py_real(value));
    else if (value->kind == PY_FLOAT)
        print_float(out, value->real);
    else
        print_integer(out, value->integer,
                      format.type == 'x'   ? 16
                      : format.type == 'o' ? 8
                      : format.type == 'b' ? 2
                                           : 10);
}

static const char *pad(PyEvaluator *py, const char *text, Format format) {
    int missing = format.width - (int)strlen(text);
    int before = format.align == '<' ? 0 : format.align == '^' ? missing / 2 : missing;
    Text padded = {.arena = py->arena};
    if (format.align == '=' && (*text == '-' || *text == '+'))
        text_append_bytes(&padded, text++, 1);
    for (int i = 0; i < before; i++)
        text_append_bytes(&padded, &format.fill, 1);
    text_append(&padded, text);
    for (int i = before; i < missing; i++)
        text_append_bytes(&padded, &format.fill, 1);
    return text_string(&padded);
}

const char *py_format(PyEvaluator *py, PyValue *value, int conversion, const char *format) {
    value = py_unwrap(value);
    if (conversion)
        value = py_string(py, conversion == 's' ? py_str(py, value) : py_repr(py, value));
    if (!*format)
        return py_str(py, value);
    Format parsed;
    if (!parse_format(format, &parsed)) {
        py_give_up(py, FAILURE_UNKNOWN, "the format '%s' is not supported", format);
        return NULL;
    }
    if (!parsed.align)
        parsed.align = py_is_number(value) ? '>' : '<';
    if (!py_is_number(value))
        return pad(py, py_str(py, value), parsed);
    Text number = {.arena = py->arena};
    print_number(&number, value, parsed);
    return pad(py, text_string(&number), parsed);
}
