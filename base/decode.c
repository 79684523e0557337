#include "base/decode.h"

#include "base/file.h"

#include <iconv.h>
#include <stdint.h>
#include <string.h>

enum { MOST_GROWTH = 4 }; // bytes of UTF-8 for each byte of another encoding

typedef struct {
    const char *bytes;
    size_t length;
    const char *encoding;
    bool is_wide;
} Mark;

static const Mark *find_mark(const char *data, size_t bytes) {
    static const Mark marks[] = {
        {"\xef\xbb\xbf", 3, "UTF-8", false},   {"\xff\xfe\0\0", 4, "UTF-32LE", true},
        {"\0\0\xfe\xff", 4, "UTF-32BE", true}, {"\xff\xfe", 2, "UTF-16LE", true},
        {"\xfe\xff", 2, "UTF-16BE", true},     {"", 0, "UTF-8", false}};
    const Mark *mark = marks;
    while (mark->length > bytes || memcmp(data, mark->bytes, mark->length) != 0)
        mark++;
    return mark;
}

static int line_at(const char *text, size_t offset) {
    int line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n');
    return line;
}

// On failure, `decoded` holds the text up to the flaw.
static bool convert(const char *encoding, const char *data, size_t bytes, size_t room,
                    Decoded *decoded) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return fail(&decoded->flaw, ERROR_INPUT, "the encoding '%s' is not known", encoding);
    char *in = (char *)data, *out = decoded->text;
    bool converted = iconv(converter, &in, &bytes, &out, &room) != (size_t)-1;
    iconv_close(converter);
    decoded->length = (size_t)(out - decoded->text);
    return converted || fail(&decoded->flaw, ERROR_INPUT, "byte 0x%02x is not %s text",
                             bytes ? (unsigned char)*in : 0, encoding);
}

Decoded decode_text(Arena *arena, const char *name, const char *data, size_t bytes,
                    const char *declared) {
    const Mark *mark = find_mark(data, bytes);
    data += mark->length;
    bytes -= mark->length;
    bool obeys = declared && !mark->is_wide;
    size_t room = obeys || mark->is_wide ? MOST_GROWTH * bytes : bytes;
    Decoded decoded = {.text = arena_allocate(arena, room + 1)};
    Error *flaw = &decoded.flaw;
    if (!convert(obeys ? declared : mark->encoding, data, bytes, room, &decoded)) {
        fail_at(flaw, name, line_at(decoded.text, decoded.length), 0);
        if (mark->is_wide) {
            fail_reworded(flaw, "%s, so the rest of the file is not read", flaw->message);
            return decoded;
        }
        fail_reworded(flaw, "%s%s", flaw->message,
                      obeys ? ", so the file is read as UTF-8" : "; save the file as UTF-8");
        memcpy(decoded.text, data, bytes);
        decoded.text[decoded.length = bytes] = '\0';
    } else if (obeys && mark->length) {
        fail(flaw, ERROR_INPUT,
             "the file has the byte order mark of UTF-8, but is read as %s, which it declares",
             declared);
        fail_at(flaw, name, 1, 0);
    }
    if (strlen(decoded.text) < decoded.length) {
        fail(flaw, ERROR_INPUT, "byte 0x00 is not UTF-8 text");
        fail_reworded(flaw, "%s; UTF-16 needs a byte order mark", flaw->message);
        fail_at(flaw, name, line_at(decoded.text, strlen(decoded.text)), 0);
    }
    return decoded;
}

char *decode_file(Arena *arena, const char *path, size_t limit, Error *error) {
    size_t bytes = 0;
    const char *data = file_read(arena, path, limit, &bytes, error);
    return data ? decode_text(arena, path, data, bytes, NULL).text : NULL;
}

bool decode_explain(const Decoded *decoded, Error *error) {
    return decoded->flaw.kind &&
           fail_reworded(error, "%s\n%s", error->message, decoded->flaw.message);
}
