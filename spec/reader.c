#include "spec/reader.h"

#include "base/file.h"
#include "base/suggest.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_LITERAL_DEPTH = 16 };

bool reader_fail(const Reader *reader, const char *key, const char *format, ...) {
    char message[sizeof reader->error->message];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    return fail(reader->error, ERROR_INPUT, "%s%s%s", key, *key ? ": " : "", message);
}

bool reader_expected(const Reader *reader, const char *key, const char *expected,
                     const json_t *found) {
    enum { SHOWN = 60 };
    if (!found)
        return reader_fail(reader, key, "is missing; expected %s", expected);
    const char *text = json_line(reader->arena, found);
    return reader_fail(reader, key, "expected %s, found %.*s%s", expected, SHOWN, text,
                       strlen(text) > SHOWN ? "..." : "");
}

static const char *next_name(Arena *arena, const char **names) {
    size_t length = strcspn(*names, ",");
    const char *name = arena_substring(arena, *names, length);
    *names += length + strspn(*names + length, ", ");
    return name;
}

bool reader_unknown(const Reader *reader, const char *key, const char *what, const char *typed,
                    const char *names) {
    Suggestion suggestion = {.typed = typed};
    for (const char *rest = names; *rest;)
        suggestion_offer(&suggestion, next_name(reader->arena, &rest));
    if (suggestion.best || !*names)
        return reader_fail(reader, key, "unknown %s '%s'%s", what, typed,
                           suggestion_hint(&suggestion));
    return reader_fail(reader, key, "unknown %s '%s'; expected one of: %s", what, typed, names);
}

const char *reader_member(const Reader *reader, const char *key, const char *name) {
    return arena_format(reader->arena, "%s%s%s", key, *key ? "." : "", name);
}

const char *reader_item(const Reader *reader, const char *key, size_t index) {
    return arena_format(reader->arena, "%s[%zu]", key, index);
}

bool reader_is_remark(const char *name) {
    return name[0] == '$' || strncmp(name, "//", 2) == 0 || strncmp(name, "_comment", 8) == 0;
}

bool reader_object(const Reader *reader, const char *key, const json_t *value,
                   const char *allowed) {
    if (!json_is_object(value))
        return reader_expected(
            reader, key, arena_format(reader->arena, "an object with keys among: %s", allowed),
            value);
    EACH_MEMBER(value, name, member) {
        bool known = reader_is_remark(name);
        for (const char *rest = allowed; *rest && !known;)
            known = strcmp(next_name(reader->arena, &rest), name) == 0;
        if (!known)
            return reader_unknown(reader, key, "key", name, allowed);
    }
    return true;
}

static bool find_file(const Reader *reader, const char *key, const char *written,
                      const char **path) {
    char *joined = path_join(reader->arena, reader->folder, written);
    if (!file_exists(joined)) // perhaps written on Windows
        for (char *at = joined; (at = strchr(at, '\\'));)
            *at = '/';
    if (!file_exists(joined) || folder_exists(joined))
        return reader_fail(reader, key,
                           "there is no file '%s' (paths are relative to the spec: %s)", written,
                           joined);
    *path = path_absolute(reader->arena, joined);
    return true;
}

bool reader_path(const Reader *reader, const char *key, const json_t *value, const char **path) {
    if (!json_is_string(value))
        return reader_expected(reader, key, "a path", value);
    return find_file(reader, key, json_string_value(value), path);
}

bool reader_function(const Reader *reader, const char *key, const json_t *value, const char **path,
                     const char **function) {
    const char *text = json_string_value(value);
    const char *colon = text ? strrchr(text, ':') : NULL;
    if (!colon || colon == text || !colon[1])
        return reader_expected(reader, key, "\"file:function\"", value);
    *function = arena_string(reader->arena, colon + 1);
    return find_file(reader, key, arena_substring(reader->arena, text, (size_t)(colon - text)),
                     path);
}

static bool names_dtype(const char *text, DType *dtype) {
    if (strncmp(text, "triton.language.", 16) == 0)
        return dtype_parse(text + 16, dtype);
    return strncmp(text, "tl.", 3) == 0 && dtype_parse(text + 3, dtype);
}

static bool read_literal(const Reader *reader, const char *key, const json_t *value, int depth,
                         Argument *literal) {
    *literal = (Argument){0};
    if (!value || json_is_object(value) || depth > MAX_LITERAL_DEPTH)
        return reader_expected(reader, key, "a number, a bool, a string, null or a list", value);
    if (json_is_boolean(value))
        *literal = (Argument){.kind = ARGUMENT_BOOL, .integer = json_is_true(value)};
    else if (json_is_integer(value))
        *literal = (Argument){.kind = ARGUMENT_INTEGER, .integer = json_integer_value(value)};
    else if (json_is_real(value))
        *literal = (Argument){.kind = ARGUMENT_FLOAT, .real = json_real_value(value)};
    else if (json_is_string(value) && names_dtype(json_string_value(value), &literal->dtype))
        literal->kind = ARGUMENT_DTYPE;
    else if (json_is_string(value))
        *literal = (Argument){.kind = ARGUMENT_STRING,
                              .string = arena_string(reader->arena, json_string_value(value))};
    if (!json_is_array(value))
        return true;
    size_t count = json_array_size(value);
    Argument *items = ARENA_ARRAY(reader->arena, Argument, count);
    *literal = (Argument){.kind = ARGUMENT_TUPLE, .items = items, .item_count = (int)count};
    for (size_t i = 0; i < count; i++)
        TRY(read_literal(reader, key, json_array_get(value, i), depth + 1, &items[i]));
    return true;
}

bool reader_literal(const Reader *reader, const char *key, const json_t *value, Argument *literal) {
    return read_literal(reader, key, value, 0, literal);
}

bool reader_literals(const Reader *reader, const char *key, const json_t *object,
                     Arguments *literals) {
    if (!json_is_object(object))
        return reader_expected(reader, key, "an object of names and values", object);
    Argument *items = ARENA_ARRAY(reader->arena, Argument, json_object_size(object));
    *literals = (Arguments){.items = items};
    EACH_MEMBER(object, name, member) {
        if (reader_is_remark(name))
            continue;
        Argument *item = &items[literals->count++];
        TRY(reader_literal(reader, reader_member(reader, key, name), member, item));
        item->name = arena_string(reader->arena, name);
    }
    return true;
}
