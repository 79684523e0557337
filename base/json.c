#include "base/json.h"

#include "base/decode.h"
#include "base/file.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *skip_string(char *at) {
    for (at++; *at && *at != '"' && *at != '\n'; at++)
        if (*at == '\\' && at[1])
            at++;
    return *at ? at + 1 : at;
}

// The end of the comment or unusual space that starts here; `at` itself if there is none.
static char *skip_filler(char *at) {
    if (*at == '#' || strncmp(at, "//", 2) == 0)
        return at + strcspn(at, "\r\n");
    if (strncmp(at, "/*", 2) == 0) {
        char *end = strstr(at + 2, "*/");
        return end ? end + 2 : NULL;
    }
    return strncmp(at, "\xc2\xa0", 2) == 0 ? at + 2 : at + (*at == '\x1a' || *at == '\f');
}

// Overwrites with spaces, so that positions in messages stay true.
static void blank_extensions(char *at) {
    char *comma = NULL;
    char previous = 0;
    while (*at) {
        char *end = skip_filler(at);
        if (!end)
            return;
        for (; at < end; at++)
            *at = *at == '\n' ? '\n' : ' ';
        if (!*at || skip_filler(at) != at)
            continue;
        if (!isspace((unsigned char)*at)) {
            if (comma && (*at == ']' || *at == '}'))
                *comma = ' ';
            comma = *at == ',' && previous != '[' && previous != '{' ? at : NULL;
            previous = *at;
        }
        at = *at == '"' ? skip_string(at) : at + 1;
    }
}

static const char *syntax_hint(const char *complaint) {
    static const char *const hints[][2] = {
        {"near 'True'", "; JSON writes true, false and null"},
        {"near 'False'", "; JSON writes true, false and null"},
        {"near 'None'", "; JSON writes true, false and null"},
        {"near '''", "; JSON strings take double quotes"},
        {"near '\xe2\x80", "; JSON strings take straight double quotes"},
        {"near 'NaN'", "; write it as an expression, such as \"float('nan')\""},
        {"near 'Infinity'", "; write it as an expression, such as \"float('inf')\""},
        {"too big", "; write it as an expression, in double quotes"},
    };
    for (int i = 0; i < COUNT_OF(hints); i++)
        if (strstr(complaint, hints[i][0]))
            return hints[i][1];
    return "";
}

static json_t *parse(const char *name, const char *data, size_t bytes, Error *warning,
                     Error *error) {
    Arena arena = {0};
    Decoded decoded = decode_text(&arena, name, data, bytes, NULL);
    blank_extensions(decoded.text);
    json_error_t complaint;
    json_t *value = json_loadb(decoded.text, decoded.length, JSON_REJECT_DUPLICATES, &complaint);
    if (warning)
        *warning = decoded.flaw;
    if (!value) {
        fail(error, ERROR_INPUT, "invalid JSON: %s%s", complaint.text, syntax_hint(complaint.text));
        fail_at(error, name, complaint.line, complaint.column);
        decode_explain(&decoded, error);
    }
    arena_release(&arena);
    return value;
}

json_t *json_read_with_warning(const char *path, size_t limit, Error *warning, Error *error) {
    Arena arena = {0};
    size_t bytes = 0;
    const char *data = file_read(&arena, path, limit, &bytes, error);
    json_t *value = data ? parse(path, data, bytes, warning, error) : NULL;
    arena_release(&arena);
    return value;
}

json_t *json_parse_relaxed(const char *name, const char *data, size_t bytes, Error *error) {
    return parse(name, data, bytes, NULL, error);
}

json_t *json_read_relaxed(const char *path, size_t limit, Error *error) {
    return json_read_with_warning(path, limit, NULL, error);
}

static void write_string(Text *out, const char *string) {
    text_append(out, "\"");
    while (*string) {
        size_t plain = 0;
        while ((unsigned char)string[plain] >= ' ' && string[plain] != '"' && string[plain] != '\\')
            plain++;
        text_append_bytes(out, string, plain);
        string += plain;
        if (*string == '"' || *string == '\\')
            text_format(out, "\\%c", *string++);
        else if (*string == '\n')
            text_append(out, "\\n"), string++;
        else if (*string)
            text_format(out, "\\u%04x", *string++);
    }
    text_append(out, "\"");
}

// `value` over 10 to the power of `places`, with no more zeros at the end than one after the point.
static void write_decimal(Text *out, int64_t value, int places) {
    char digits[32], *end = digits + sizeof digits, *at = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    for (; places > 1 && rest % 10 == 0; places--)
        rest /= 10;
    for (int i = 0; rest || i <= places; i++, rest /= 10) {
        if (places && i == places)
            *--at = '.';
        *--at = (char)('0' + rest % 10);
    }
    if (value < 0)
        *--at = '-';
    text_append_bytes(out, at, (size_t)(end - at));
}

static void write_real(Text *out, double value) {
    // Most are rounded times, and printf would take the larger part of writing a long history.
    if (fabs(value) >= 1e-4 && fabs(value) < 1e9 && round(value * 1e6) / 1e6 == value) {
        write_decimal(out, llround(value * 1e6), 6);
        return;
    }
    char digits[40];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    text_format(out, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
}

static bool is_container(const json_t *value) {
    return json_is_object(value) || json_is_array(value);
}

static bool holds_containers(const json_t *value) {
    for (void *at = json_object_iter((json_t *)value); at;
         at = json_object_iter_next((json_t *)value, at))
        if (is_container(json_object_iter_value(at)))
            return true;
    return is_container(json_array_get(value, 0));
}

static void start_line(Text *out, int depth) {
    text_append(out, "\n");
    text_append_spaces(out, 2 * depth);
}

static void write_value(Text *out, const json_t *value, int depth, int open_depth);

static void write_container(Text *out, const json_t *value, int depth, int open_depth) {
    bool object = json_is_object(value);
    bool open = depth < open_depth && holds_containers(value);
    size_t count = object ? json_object_size(value) : json_array_size(value);
    void *member = json_object_iter((json_t *)value);
    text_append(out, object ? "{" : "[");
    for (size_t i = 0; i < count; i++) {
        if (i)
            text_append(out, open ? "," : ", ");
        if (open)
            start_line(out, depth + 1);
        if (object) {
            write_string(out, json_object_iter_key(member));
            text_append(out, ": ");
        }
        write_value(out, object ? json_object_iter_value(member) : json_array_get(value, i),
                    depth + 1, open_depth);
        member = json_object_iter_next((json_t *)value, member);
    }
    if (open)
        start_line(out, depth);
    text_append(out, object ? "}" : "]");
}

static void write_value(Text *out, const json_t *value, int depth, int open_depth) {
    if (is_container(value))
        write_container(out, value, depth, open_depth);
    else if (json_is_string(value))
        write_string(out, json_string_value(value));
    else if (json_is_integer(value))
        write_decimal(out, json_integer_value(value), 0);
    else if (json_is_real(value))
        write_real(out, json_real_value(value));
    else if (json_is_boolean(value))
        text_append(out, json_is_true(value) ? "true" : "false");
    else
        text_append(out, "null");
}

void json_write(Text *out, const json_t *value, int open_depth) {
    write_value(out, value, 0, open_depth);
}

void json_write_item(Text *out, const json_t *value, int depth, int open_depth) {
    start_line(out, depth);
    write_value(out, value, depth, open_depth);
}

const char *json_line(Arena *arena, const json_t *value) {
    Text text = {.arena = arena};
    json_write(&text, value, 0);
    return text_string(&text);
}

json_t *json_lossy_string(const char *text) {
    json_t *string = json_string(text);
    if (string)
        return string;
    Arena arena = {0};
    char *copy = arena_string(&arena, text);
    for (char *at = copy; *at;) {
        size_t length = 1;
        while ((unsigned char)*at >= 0xc0 && continues_character(at[length]))
            length++;
        json_t *character = json_stringn(at, length);
        if (!character)
            memset(at, '?', length);
        json_decref(character);
        at += length;
    }
    string = json_string(copy);
    arena_release(&arena);
    return string;
}

const char *json_get_string(const json_t *object, const char *key) {
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}

int64_t json_get_integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

double json_get_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}
