// From a file's bytes to clean UTF-8, and from literals to their values.
#include "compiler/host/lexer.h"

#include "base/decode.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// The encoding that a comment in the first two lines names, or NULL.
static const char *declared_encoding(Arena *arena, const char *bytes, size_t count, int *line) {
    const char *text = arena_substring(arena, bytes, count);
    text += strspn(text, "\xef\xbb\xbf");
    for (*line = 1; *line <= 2; ++*line) {
        text += strspn(text, " \t\f");
        size_t length = strcspn(text, "\r\n");
        if (length && *text != '#')
            return NULL;
        const char *word = memmem(text, length, "coding", 6);
        if (word && (word[6] == ':' || word[6] == '=')) {
            const char *name = word + 7 + strspn(word + 7, " \t");
            size_t size = 0;
            while (isalnum((unsigned char)name[size]) || name[size] == '-' || name[size] == '_')
                size++;
            return size ? arena_substring(arena, name, size) : NULL;
        }
        text += length + (text[length] != '\0') + (strncmp(text + length, "\r\n", 2) == 0);
    }
    return NULL;
}

// Python spells "latin-1" and "utf-8" in several ways, and allows endings such as "-unix".
static Decoded decode_as_declared(Arena *arena, const char *path, const char *text, size_t length) {
    int line = 0;
    const char *name = declared_encoding(arena, text, length, &line), *encoding = name;
    bool is_unicode = name && !strncasecmp(name, "utf", 3);
    if (is_unicode) {
        encoding = NULL;
    } else if (name && !strncasecmp(name, "latin", 5) && strchr("-_", name[5])) {
        long number = name[5] ? strtol(name + 6, NULL, 10) : 0;
        encoding = arena_format(arena, "latin%ld", number ? number : 1);
    }
    Decoded decoded = decode_text(arena, path, text, length, encoding);
    // A file in UTF-16 or UTF-32 could not have had a coding line in ASCII.
    if (is_unicode && !decoded.flaw.kind && name[3] && name[3 + strspn(name + 3, "-_")] != '8') {
        fail(&decoded.flaw, ERROR_INPUT, "the file declares %s, but is read as UTF-8", name);
        fail_at(&decoded.flaw, path, line, 0);
    }
    return decoded;
}

// 0 for a NUL or a malformed sequence.
static int character_bytes(const unsigned char *text) {
    if (*text < 0x80)
        return *text != 0;
    int bytes = *text < 0xc2 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : *text < 0xf5 ? 4 : 0;
    for (int i = 1; i < bytes; i++)
        if (!continues_character(text[i]))
            return 0;
    return bytes;
}

// The lexer needs whole characters, so it cannot take every text that has a flaw.
static bool check_characters(const PySource *source, Error *error) {
    int line = 1;
    for (size_t at = 0; at < source->length;) {
        int bytes = character_bytes((const unsigned char *)source->text + at);
        if (!bytes) {
            fail(error, ERROR_INPUT, "byte 0x%02x is not UTF-8 text",
                 (unsigned char)source->text[at]);
            return fail_at(error, source->path, line, 0);
        }
        line += source->text[at] == '\n';
        at += (size_t)bytes;
    }
    return true;
}

PySource *py_decode_source(Arena *arena, const char *path, const char *text, size_t length,
                           Error *error) {
    if (length > PY_MAX_SOURCE_BYTES) {
        fail(error, ERROR_INPUT, "%s: has %zu bytes, and the limit for a source file is %d", path,
             length, PY_MAX_SOURCE_BYTES);
        return NULL;
    }
    Arena scratch = {0};
    Decoded decoded = decode_as_declared(&scratch, path, text, length);
    char *copy = arena_allocate(arena, decoded.length + 2);
    size_t used = 0;
    for (size_t i = 0; i < decoded.length; i++)
        if (decoded.text[i] != '\r')
            copy[used++] = decoded.text[i];
        else if (decoded.text[i + 1] != '\n')
            copy[used++] = '\n';
    if (!used || copy[used - 1] != '\n')
        copy[used++] = '\n';
    arena_release(&scratch);
    PySource *source = ARENA_NEW(arena, PySource);
    *source = (PySource){.path = arena_string(arena, path), .text = copy, .length = used};
    if (!decoded.flaw.kind)
        return source;
    source->warning = arena_string(arena, decoded.flaw.message);
    if (check_characters(source, error))
        return source;
    if (strcmp(error->cause, decoded.flaw.cause) == 0)
        *error = decoded.flaw;
    else
        decode_explain(&decoded, error);
    return NULL;
}

static int digit_value(char digit) {
    if (!isxdigit((unsigned char)digit))
        return 99;
    return isdigit((unsigned char)digit) ? digit - '0' : tolower(digit) - 'a' + 10;
}

static bool decode_integer(const char *digits, int base, PyNode *node) {
    node->kind = NODE_INTEGER;
    for (const char *at = digits; *at; at++) {
        if (digit_value(*at) >= base)
            return false;
        if (__builtin_mul_overflow(node->integer, base, &node->integer) ||
            __builtin_add_overflow(node->integer, digit_value(*at), &node->integer))
            node->kind = NODE_OTHER_LITERAL;
    }
    return *digits != '\0';
}

bool py_decode_number(Arena *scratch, const PyToken *token, PyNode *node) {
    char *digits = arena_allocate(scratch, (size_t)token->length + 1);
    int count = 0;
    for (int i = 0; i < token->length; i++)
        if (token->text[i] != '_')
            digits[count++] = (char)tolower(token->text[i]);
        else if (!isxdigit((unsigned char)token->text[i + 1]))
            return false;
    if (digits[0] == '0' && count > 1 && strchr("xob", digits[1]))
        return decode_integer(digits + 2, digits[1] == 'x' ? 16 : digits[1] == 'o' ? 8 : 2, node);
    if (!strpbrk(digits, ".ej"))
        return decode_integer(digits, 10, node) && (digits[0] != '0' || !node->integer);
    char *end;
    node->real = strtod(digits, &end);
    node->kind = *end ? NODE_OTHER_LITERAL : NODE_FLOAT;
    return !*end || !strcmp(end, "j");
}

// NUL takes two bytes, so that a string can hold it and still end at the first zero byte.
void py_append_character(Text *out, unsigned code) {
    int count = code && code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    unsigned char bytes[4];
    for (int i = count - 1; i > 0; i--, code >>= 6)
        bytes[i] = 0x80 | (code & 0x3f);
    bytes[0] = (unsigned char)(count == 1 ? code : (0xff00U >> count) | code);
    text_append_bytes(out, bytes, (size_t)count);
}

// `at` follows a backslash. Returns where the escape ends; one that means nothing stays as it is.
static const char *decode_escape(const char *at, const char *end, Text *out) {
    static const char letters[] = "\\'\"abfnrtv";
    static const char meanings[] = "\\'\"\a\b\f\n\r\t\v";
    if (*at == '\n')
        return at + 1;
    const char *letter = strchr(letters, *at);
    if (letter) {
        text_append_bytes(out, &meanings[letter - letters], 1);
        return at + 1;
    }
    int hexadecimal_digits = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    int base = hexadecimal_digits ? 16 : 8;
    const char *first = at + (hexadecimal_digits > 0);
    const char *digit = first;
    unsigned code = 0;
    while (digit < end && digit - first < (hexadecimal_digits ? hexadecimal_digits : 3) &&
           digit_value(*digit) < base)
        code = code * (unsigned)base + (unsigned)digit_value(*digit++);
    if (digit == first || code > 0x10ffff) {
        text_append(out, "\\");
        return at;
    }
    py_append_character(out, code);
    return digit;
}

void py_decode_string(const PyToken *token, Text *out) {
    const char *end = token->text + token->length;
    for (const char *at = token->text; at < end;) {
        const char *slash = token->is_raw ? NULL : memchr(at, '\\', (size_t)(end - at));
        if (!slash || slash + 1 == end) {
            text_append_bytes(out, at, (size_t)(end - at));
            return;
        }
        text_append_bytes(out, at, (size_t)(slash - at));
        at = decode_escape(slash + 1, end, out);
    }
}
