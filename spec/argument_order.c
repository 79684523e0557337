// The order in which the entries of `args` are declared. JSON's objects have none, and formatters
// sort them, so an entry may name one that stands after it.
#include "spec/details.h"

#include <ctype.h>
#include <string.h>

enum { MAX_DEPTH = 100 };

typedef struct {
    Arena *arena;
    const json_t *args, *overrides;
    Arguments known; // variables and tunables, which an entry of their name replaces only later
    PathList begun, order;
} Ordering;

static void visit_entry(Ordering *ordering, const char *name);

static bool is_word_character(char character) {
    return isalnum((unsigned char)character) || character == '_' || character & 0x80;
}

static void visit_expression(Ordering *ordering, const char *text) {
    for (const char *at = text, *end; *at; at = end) {
        for (end = at; is_word_character(*end);)
            end++;
        bool is_name = end > at && *end != '(' && (at == text || !strchr(".'\"", at[-1]));
        const char *name =
            is_name ? arena_substring(ordering->arena, at, (size_t)(end - at)) : NULL;
        if (name && ordering->begun.count - ordering->order.count < MAX_DEPTH &&
            !arguments_find(ordering->known, name))
            visit_entry(ordering, name);
        end += end == at;
    }
}

static void visit_value(Ordering *ordering, const json_t *value) {
    if (json_is_string(value))
        visit_expression(ordering, json_string_value(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        visit_value(ordering, json_array_get(value, i));
    EACH_MEMBER(value, key, member) {
        if (!reader_is_remark(key) && strcmp(key, "fill") != 0 && strcmp(key, "role") != 0)
            visit_value(ordering, member);
    }
}

// In a circle, the first name is met before it is declared, which is then reported.
static void visit_entry(Ordering *ordering, const char *name) {
    const json_t *entry = json_object_get(ordering->args, name);
    const json_t *override = json_object_get(ordering->overrides, name);
    if ((!entry && !override) || reader_is_remark(name) || path_list_has(ordering->begun, name))
        return;
    LIST_PUSH(ordering->arena, &ordering->begun, name);
    visit_value(ordering, entry);
    visit_value(ordering, override);
    LIST_PUSH(ordering->arena, &ordering->order, name);
}

PathList arguments_order(Arena *arena, const json_t *args, const json_t *overrides,
                         Arguments known) {
    Ordering ordering = {.arena = arena, .args = args, .overrides = overrides, .known = known};
    EACH_MEMBER(args, name, entry) {
        visit_entry(&ordering, name);
    }
    EACH_MEMBER(overrides, name, entry) {
        visit_entry(&ordering, name);
    }
    return ordering.order;
}
