#include "reports/escape.h"

#include "base/text.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

// The length of the character at `text`; 0 for a control character, for bytes that are not UTF-8,
// and for what XML forbids.
static int printable_length(const unsigned char *text) {
    if (*text < 0x80)
        return *text >= ' ' && *text != 0x7f;
    int length = __builtin_clz(~((unsigned)*text << 24));
    if (length < 2 || length > 4)
        return 0;
    unsigned code = *text & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if (!continues_character(text[i]))
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    static const unsigned lowest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    bool forbidden = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff;
    return code >= lowest[length] && code <= 0x10ffff && !forbidden ? length : 0;
}

const char *escape_terminal(Arena *arena, const char *text) {
    size_t plain = 0;
    while (text[plain] >= ' ' && text[plain] < 0x7f)
        plain++;
    if (!text[plain])
        return text;
    char *clean = arena_string(arena, text);
    for (unsigned char *at = (unsigned char *)clean + plain; *at;) {
        int length = printable_length(at);
        if (length == 0)
            *at = isspace(*at) ? ' ' : '?';
        at += length ? length : 1;
    }
    return clean;
}

const char *escape_markup(Arena *arena, const char *text) {
    Text out = {.arena = arena};
    const char *clean = escape_terminal(arena, text);
    if (!strpbrk(clean, "<>&\"'"))
        return clean;
    for (const char *at = clean; *at; at++) {
        if (strchr("<>&\"'", *at))
            text_format(&out, "&#%d;", *at);
        else
            text_append_bytes(&out, at, 1);
    }
    return text_string(&out);
}

// GitHub finds mentions, issue numbers, emoji and addresses after it has undone escapes, so those
// are broken up by a word joiner instead.
static bool starts_link(const char *text, const char *at) {
    if (*at == '@' || *at == '#' || *at == ':')
        return at[1] && at[1] != ' ';
    return *at == '.' && at - text >= 3 && strncasecmp(at - 3, "www", 3) == 0;
}

const char *escape_markdown(Arena *arena, const char *text) {
    Text out = {.arena = arena};
    const char *clean = escape_terminal(arena, text);
    static const char special[] = "<>&\\`*_[]|~$#!@:.";
    for (const char *at = clean; *at; at++) {
        size_t plain = strcspn(at, special);
        if (at == clean && !at[plain])
            return clean;
        text_append_bytes(&out, at, plain);
        if (!*(at += plain))
            break;
        bool inside_word = *at == '_' && at > clean && isalnum((unsigned char)at[-1]) &&
                           isalnum((unsigned char)at[1]);
        if (strchr("<>&", *at))
            text_format(&out, "&#%d;", *at);
        else if (strchr("\\`*_[]|~$#!", *at) && !inside_word)
            text_format(&out, "\\%c", *at);
        else
            text_append_bytes(&out, at, 1);
        if (starts_link(clean, at))
            text_append(&out, "&#8288;");
    }
    return text_string(&out);
}

const char *escape_csv(Arena *arena, const char *text) {
    const char *clean = escape_terminal(arena, text);
    char first = clean[strspn(clean, " ")];
    bool formula = first && strchr("=+-@", first);
    if (!formula && !strpbrk(clean, "\",;"))
        return clean;
    Text out = {.arena = arena};
    text_append(&out, formula ? "\"'" : "\"");
    for (const char *quote; (quote = strchr(clean, '"')); clean = quote + 1) {
        text_append_bytes(&out, clean, (size_t)(quote - clean));
        text_append(&out, "\"\"");
    }
    text_append(&out, clean);
    text_append(&out, "\"");
    return text_string(&out);
}
