// Named literals, as text and as JSON.
#include "compiler/host/expression.h"
#include "spec/reader.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

static const char *triton_spelling(DType dtype) {
    static const char *const spellings[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "int1",    [DTYPE_FP8E4M3] = "float8e4nv", [DTYPE_FP8E5M2] = "float8e5",
        [DTYPE_FP16] = "float16", [DTYPE_BF16] = "bfloat16",      [DTYPE_FP32] = "float32",
        [DTYPE_FP64] = "float64",
    };
    return spellings[dtype] ? spellings[dtype] : dtype_name(dtype);
}

json_t *literal_to_json(const Argument *literal) {
    switch (literal->kind) {
    case ARGUMENT_BOOL:
        return json_boolean(literal->integer);
    case ARGUMENT_INTEGER:
        return json_integer(literal->integer);
    case ARGUMENT_FLOAT:
        return json_real(literal->real);
    case ARGUMENT_STRING:
        return json_lossy_string(literal->string);
    case ARGUMENT_DTYPE:
        return json_sprintf("tl.%s", triton_spelling(literal->dtype));
    case ARGUMENT_TUPLE: {
        json_t *items = json_array();
        for (int i = 0; i < literal->item_count; i++)
            json_array_append_new(items, literal_to_json(&literal->items[i]));
        return items;
    }
    default:
        return json_null();
    }
}

json_t *literals_to_json(Arguments literals) {
    json_t *object = json_object();
    for (int i = 0; i < literals.count; i++)
        json_object_set_new(object, literals.items[i].name, literal_to_json(&literals.items[i]));
    return object;
}

bool literals_from_json(Arena *arena, const json_t *object, Arguments *literals, Error *error) {
    return reader_literals(&(Reader){.arena = arena, .error = error}, "", object, literals);
}

static bool fits_json(const Argument *value) {
    for (int i = 0; i < value->item_count; i++)
        if (!fits_json(&value->items[i]))
            return false;
    return !value->is_unsigned && isfinite(value->real);
}

// JSON, else a Python constant, else a bare word.
static void parse_value(Arena *arena, const char *text, Argument *value) {
    Error ignored;
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    bool parsed =
        json && reader_literal(&(Reader){.arena = arena, .error = &ignored}, "", json, value);
    json_decref(json);
    if (parsed)
        return;
    const PyExpression *expression = py_expression_parse(arena, text, &ignored);
    if (!expression ||
        !py_expression_evaluate(expression, (Arguments){0}, arena, value, &ignored) ||
        !fits_json(value))
        *value = (Argument){.kind = ARGUMENT_STRING, .string = text};
}

// Up to the next comma outside brackets and quotes.
static size_t item_length(const char *text) {
    int depth = 0;
    char quote = 0;
    size_t at = 0;
    for (; text[at] && (text[at] != ',' || depth > 0 || quote); at++) {
        if (quote && text[at] == '\\' && text[at + 1])
            at++;
        else if (quote ? text[at] == quote : text[at] == '"' || text[at] == '\'')
            quote = (char)(quote ? 0 : text[at]);
        else if (!quote)
            depth += (strchr("([", text[at]) != NULL) - (strchr(")]", text[at]) != NULL);
    }
    return at;
}

static const char *trimmed(Arena *arena, const char *start, const char *end) {
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    return arena_substring(arena, start, (size_t)(end - start));
}

static bool is_word(const char *text) {
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_' && (unsigned char)*at < 0x80)
            return false;
    return *text && !isdigit((unsigned char)*text);
}

bool literals_parse(Arena *arena, const char *text, Arguments *literals, Error *error) {
    LIST(Argument) items = {0};
    while (*(text += strspn(text, " ,"))) {
        const char *end = text + item_length(text);
        const char *equals = memchr(text, '=', (size_t)(end - text));
        const char *name = equals ? trimmed(arena, text, equals) : "";
        const char *value = equals ? trimmed(arena, equals + 1, end) : "";
        if (!is_word(name) || !*value)
            return fail(error, ERROR_INPUT, "expected NAME=VALUE, found '%s'",
                        trimmed(arena, text, end));
        if (arguments_find((Arguments){items.items, items.count}, name))
            return fail(error, ERROR_INPUT, "'%s' is given twice", name);
        Argument item;
        parse_value(arena, value, &item);
        item.name = name;
        LIST_PUSH(arena, &items, item);
        text = end;
    }
    *literals = (Arguments){items.items, items.count};
    return true;
}

static bool reads_back_bare(Arena *arena, const char *text) {
    Argument value = {0};
    if (is_word(text))
        parse_value(arena, text, &value);
    return value.kind == ARGUMENT_STRING && strcmp(value.string, text) == 0;
}

const char *literal_format(Arena *arena, const Argument *literal) {
    if (literal->kind == ARGUMENT_TENSOR || literal->kind == ARGUMENT_DESCRIPTOR)
        return literal->kind == ARGUMENT_TENSOR ? "a tensor" : "a descriptor";
    if (literal->kind == ARGUMENT_STRING && reads_back_bare(arena, literal->string))
        return literal->string;
    if (literal->kind == ARGUMENT_DTYPE)
        return arena_format(arena, "tl.%s", triton_spelling(literal->dtype));
    json_t *json = literal_to_json(literal);
    const char *text = json_line(arena, json);
    json_decref(json);
    return text;
}

const char *literals_format(Arena *arena, Arguments literals) {
    Text text = {.arena = arena};
    for (int i = 0; i < literals.count; i++)
        text_format(&text, "%s%s=%s", i ? "," : "", literals.items[i].name,
                    literal_format(arena, &literals.items[i]));
    return text_string(&text);
}

bool literal_equal(const Argument *left, const Argument *right) {
    if (left->kind != right->kind)
        return false;
    switch (left->kind) {
    case ARGUMENT_BOOL:
    case ARGUMENT_INTEGER:
        return left->integer == right->integer;
    case ARGUMENT_FLOAT:
        return left->real == right->real;
    case ARGUMENT_STRING:
        return strcmp(left->string, right->string) == 0;
    case ARGUMENT_DTYPE:
        return left->dtype == right->dtype;
    case ARGUMENT_TUPLE:
        for (int i = 0; i < left->item_count && i < right->item_count; i++)
            if (!literal_equal(&left->items[i], &right->items[i]))
                return false;
        return left->item_count == right->item_count;
    default:
        return left->kind == ARGUMENT_NONE;
    }
}

bool literals_equal(Arguments left, Arguments right) {
    for (int i = 0; i < left.count; i++) {
        const Argument *other = arguments_find(right, left.items[i].name);
        if (!other || !literal_equal(&left.items[i], other))
            return false;
    }
    return left.count == right.count;
}

const char *config_encode(Arena *arena, Arguments config) {
    json_t *object = literals_to_json(config);
    char *dumped = json_dumps(object, JSON_COMPACT);
    const char *text = arena_string(arena, dumped);
    free(dumped);
    json_decref(object);
    return text;
}

bool config_decode(Arena *arena, const char *text, Arguments *config, Error *error) {
    json_t *object = json_loads(text, 0, NULL);
    if (!object)
        return fail(error, ERROR_INTERNAL, "a config arrived damaged: %s", text);
    bool decoded = literals_from_json(arena, object, config, error);
    json_decref(object);
    return decoded;
}
