#include "compiler/nvidia/fragment_copies.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    const char *results; // the first operand, which may be a list in braces
    const char *sources;
    bool only_moves;
} Statement;

// Those since the last wait or label.
typedef LIST(Statement) Statements;

static size_t register_length(const char *name) {
    size_t length = 1;
    while (isalnum((unsigned char)name[length]))
        length++;
    return length;
}

static bool writes(const Statement *statement, const char *name) {
    size_t length = register_length(name);
    for (const char *at = statement->results; at < statement->sources; at++)
        if (!strncmp(at, name, length) && register_length(at) == length)
            return true;
    return false;
}

// Whether one of the first `count` statements computes the register that `name` starts with.
static bool is_computed(const Statements *statements, int count, const char *name) {
    while (count && !writes(&statements->items[count - 1], name))
        count--;
    if (!count)
        return false;
    const Statement *writer = &statements->items[count - 1];
    for (const char *at = writer->sources; writer->only_moves && (at = strchr(at, '%')); at++)
        if (!is_computed(statements, count - 1, at))
            return false;
    return true;
}

static const char *next_word(const char *text) {
    text += strcspn(text, " \t");
    return text + strspn(text, " \t");
}

static void add_statement(Arena *arena, Statements *statements, const char *text) {
    text += strspn(text, " \t{}");
    const char *opcode = *text == '@' ? next_word(text) : text;
    if (starts_with(opcode, "wgmma.wait_group") || starts_with(opcode, "$L"))
        statements->count = 0;
    const char *results = next_word(opcode);
    if (*results == '%' || *results == '{')
        LIST_PUSH(arena, statements,
                  ((Statement){results, results + strcspn(results, *results == '{' ? "}" : ","),
                               starts_with(opcode, "mov.") || starts_with(opcode, "prmt.")}));
}

void drop_needless_fragment_copies(Text *ptx) {
    if (!strstr(ptx->data, FRAGMENT_COPY))
        return;
    Text kept = {.arena = ptx->arena};
    Statements statements = {0};
    for (char *rest = ptx->data, *line; (line = strsep(&rest, "\n"));) {
        if (strstr(line, FRAGMENT_COPY)) {
            const char *copy = strchr(line, '%'), *source = strchr(copy + 1, '%');
            if (is_computed(&statements, statements.count, source)) {
                text_format(&kept, "\tmov.b32 %.*s;\n",
                            (int)(source + register_length(source) - copy), copy);
                continue;
            }
        }
        text_format(&kept, "%s%s", line, rest ? "\n" : "");
        while (line)
            add_statement(ptx->arena, &statements, strsep(&line, ";"));
    }
    *ptx = kept;
}
