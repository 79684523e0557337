// Reads the JSON that programs write, several times faster than jansson and into less memory. It
// gives up on anything unusual, which jansson then reads or explains.
#include "base/json.h"

#include "base/file.h"
#include "base/hash_map.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 64, MAX_SHARED_BYTES = 512, MAX_SHARED_VALUES = 1 << 16 };

typedef struct {
    const char *at;
    Arena arena;
    HashMap shared; // values by their text; the document holds the references
} Parser;

static json_t *parse_value(Parser *parser, int depth);

static char peek(Parser *parser) {
    while (*parser->at == ' ' || *parser->at == '\n' || *parser->at == '\r' || *parser->at == '\t')
        parser->at++;
    return *parser->at;
}

static bool take(Parser *parser, char expected) {
    TRY(peek(parser) == expected);
    parser->at++;
    return true;
}

// The length of the string that starts here, with its quotes; 0 if it does not end.
static size_t measure_string(const char *at, bool *is_ascii) {
    const unsigned char *end = (const unsigned char *)at + 1;
    for (*is_ascii = true; *end != '"'; end++) {
        *is_ascii &= *end != '\\' && *end < 0x80;
        end += *end == '\\';
        if (*end < ' ')
            return 0;
    }
    return (size_t)((const char *)end + 1 - at);
}

static json_t *parse_string(Parser *parser) {
    bool is_ascii;
    const char *start = parser->at;
    size_t length = measure_string(start, &is_ascii);
    if (!length)
        return NULL;
    parser->at += length;
    return is_ascii ? json_stringn_nocheck(start + 1, length - 2)
                    : json_loadb(start, length, JSON_DECODE_ANY, NULL);
}

static json_t *parse_scalar(Parser *parser) {
    const char *start = parser->at;
    size_t length = strcspn(start, ",]} \r\n\t");
    parser->at += length;
    const char *digits = start + (*start == '-');
    size_t whole = strspn(digits, "0123456789");
    bool is_plain = whole > 0 && whole <= 18 && (*digits != '0' || whole == 1);
    if (is_plain && digits + whole == parser->at)
        return json_integer(strtoll(start, NULL, 10));
    char *end = NULL;
    if (is_plain && digits[whole] == '.' && isdigit((unsigned char)digits[whole + 1])) {
        double real = strtod(start, &end);
        return end == parser->at ? json_real(real) : NULL;
    }
    if (length == strlen("true") && memcmp(start, "true", length) == 0)
        return json_true();
    if (length == strlen("false") && memcmp(start, "false", length) == 0)
        return json_false();
    return json_loadb(start, length, JSON_DECODE_ANY, NULL);
}

static bool parse_member(Parser *parser, json_t *object, int depth) {
    bool is_ascii = false;
    size_t length = peek(parser) == '"' ? measure_string(parser->at, &is_ascii) : 0;
    const char *key = parser->at + 1;
    TRY(length && is_ascii);
    parser->at += length;
    size_t before = json_object_size(object);
    return take(parser, ':') &&
           json_object_setn_new_nocheck(object, key, length - 2, parse_value(parser, depth)) == 0 &&
           json_object_size(object) > before;
}

static json_t *parse_container(Parser *parser, int depth) {
    bool is_object = *parser->at++ == '{';
    char closing = is_object ? '}' : ']';
    json_t *container = is_object ? json_object() : json_array();
    bool sound = depth < MAX_DEPTH;
    for (bool first = true; sound && !take(parser, closing); first = false)
        sound = (first || take(parser, ',')) &&
                (is_object ? parse_member(parser, container, depth + 1)
                           : json_array_append_new(container, parse_value(parser, depth + 1)) == 0);
    if (sound)
        return container;
    json_decref(container);
    return NULL;
}

// Every run repeats its device, its compiler and its configs.
static json_t *parse_object(Parser *parser, int depth) {
    const char *start = parser->at;
    size_t length = strcspn(start + 1, "{}") + 2;
    if (start[length - 1] != '}' || length > MAX_SHARED_BYTES)
        return parse_container(parser, depth);
    Hash key = hash_bytes((Hash){0}, start, length);
    json_t *object = hash_map_find(&parser->shared, key);
    if (object) {
        parser->at += length;
        return json_incref(object);
    }
    object = parse_container(parser, depth);
    if (object && parser->at == start + length && parser->shared.count < MAX_SHARED_VALUES)
        hash_map_put(&parser->arena, &parser->shared, key, object);
    return object;
}

static json_t *parse_value(Parser *parser, int depth) {
    switch (peek(parser)) {
    case '{':
        return parse_object(parser, depth);
    case '[':
        return parse_container(parser, depth);
    case '"':
        return parse_string(parser);
    default:
        return parse_scalar(parser);
    }
}

json_t *json_read_sharing(const char *path, size_t limit, Error *error) {
    Parser parser = {0};
    size_t bytes = 0;
    const char *text = parser.at = file_read(&parser.arena, path, limit, &bytes, error);
    json_t *root = text && peek(&parser) == '{' ? parse_value(&parser, 0) : NULL;
    if (text && (!root || peek(&parser) || parser.at != text + bytes)) {
        json_decref(root);
        root = json_parse_relaxed(path, text, bytes, error);
    }
    arena_release(&parser.arena);
    return root;
}
