#include "compiler/host/ast.h"

#include "base/text.h"

#include <string.h>

// Longer lines are shown only around the column.
enum { SHOWN_BYTES = 160 };

const char *py_operator_spelling(PyOperator op) {
    static const char *const spellings[] = {
#define X(name, spelling) spelling,
        PY_OPERATORS(X)
#undef X
    };
    return spellings[op];
}

const char *py_node_description(PyNodeKind kind) {
    static const char *const descriptions[] = {
#define X(name, description) description,
        PY_NODE_KINDS(X)
#undef X
    };
    return descriptions[kind];
}

bool py_operator_is_comparison(PyOperator op) {
    return op >= PY_OP_EQUAL && op <= PY_OP_NOT_IN;
}

// Neighbouring comparisons share an operand. Visiting it twice would make nested chains
// exponential.
static bool visit_chain(const PyNode *chain, bool (*visit)(const PyNode *, void *), void *context) {
    TRY(visit(chain->items.items[0]->left, context));
    for (int i = 0; i < chain->items.count; i++)
        TRY(visit(chain->items.items[i]->right, context));
    return true;
}

bool py_visit_children(const PyNode *node, bool (*visit)(const PyNode *child, void *context),
                       void *context) {
    if (node->kind == NODE_COMPARISON_CHAIN)
        return visit_chain(node, visit, context);
    const PyNode *singles[] = {node->test, node->target, node->annotation,
                               node->left, node->value,  node->right};
    for (int i = 0; i < COUNT_OF(singles); i++)
        if (singles[i])
            TRY(visit(singles[i], context));
    const PyNodes *lists[] = {&node->items, &node->body, &node->otherwise, &node->extra};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (int j = 0; j < lists[i]->count; j++)
            TRY(visit(lists[i]->items[j], context));
    return true;
}

const char *py_source_line(const PySource *source, int line, int *length) {
    const char *start = source->text;
    const char *end = start + source->length;
    const char *newline = memchr(start, '\n', source->length);
    for (; line > 1 && newline; line--) {
        start = newline + 1;
        newline = memchr(start, '\n', (size_t)(end - start));
    }
    *length = (int)((newline ? newline : end) - start);
    return start;
}

static int count_characters(const char *text, int bytes) {
    int count = 0;
    for (int i = 0; i < bytes; i++)
        count += !continues_character(text[i]);
    return count;
}

bool py_locate_error(Error *error, const PySource *source, int line, int column) {
    int length;
    const char *text = py_source_line(source, line, &length);
    int offset = column - 1 < length ? column - 1 : length;
    int first = offset > SHOWN_BYTES ? offset - SHOWN_BYTES / 2 : 0;
    while (first < offset &&
           (text[first] == ' ' || text[first] == '\t' || continues_character(text[first])))
        first++;
    int last = length - offset > SHOWN_BYTES ? offset + SHOWN_BYTES / 2 : length;
    while (last < length && continues_character(text[last]))
        last++;
    fail_reworded(error, "%.1200s\n    %.*s\n    %*s^", error->message, last - first, text + first,
                  count_characters(text + first, offset - first), "");
    // A spec's expression has no file, and a line and column would mislead.
    return !source->is_expression &&
           fail_at(error, source->path, line, count_characters(text, offset) + 1);
}
