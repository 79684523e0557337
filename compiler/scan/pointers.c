// Guesses which parameters are pointers. Addresses are written `base + offsets`, so the search goes
// from each access to the leftmost term of its address, and back through assignments.
#include "compiler/scan/scan.h"

#include <string.h>
#include <strings.h>

typedef struct {
    Arena *arena;
    LIST(const char *) bases;
} Search;

static bool is_base(const Search *search, const char *name) {
    for (int i = 0; i < search->bases.count; i++)
        if (strcmp(search->bases.items[i], name) == 0)
            return true;
    return false;
}

static void add_base(Search *search, const PyNode *address) {
    while (address->kind == NODE_SUBSCRIPT || address->kind == NODE_KEYWORD ||
           (address->kind == NODE_BINARY && address->op <= PY_OP_SUBTRACT))
        address = address->kind == NODE_BINARY ? address->left : address->value;
    if (address->kind == NODE_NAME && !is_base(search, address->name))
        LIST_PUSH(search->arena, &search->bases, address->name);
}

static bool accesses_memory(const char *function) {
    return strcmp(function, "load") == 0 || strcmp(function, "store") == 0 ||
           strncmp(function, "atomic_", 7) == 0 || strcmp(function, "make_block_ptr") == 0 ||
           strcmp(function, "make_tensor_descriptor") == 0;
}

static bool visit(const PyNode *node, void *context) {
    Search *search = context;
    if (node->kind == NODE_CALL && node->value->kind == NODE_ATTRIBUTE && node->items.count &&
        accesses_memory(node->value->name))
        add_base(search, node->items.items[0]);
    if (node->kind == NODE_ASSIGN && node->items.items[0]->kind == NODE_NAME &&
        is_base(search, node->items.items[0]->name))
        add_base(search, node->value);
    return py_visit_children(node, visit, search);
}

const bool *scan_pointers(Arena *arena, const PyFunction *kernel) {
    Search search = {.arena = arena};
    for (int before = -1; before != search.bases.count;) {
        before = search.bases.count;
        visit(kernel->node, &search);
    }
    PyNodes parameters = kernel->node->items;
    bool *pointers = ARENA_ARRAY(arena, bool, parameters.count);
    for (int i = 0; i < parameters.count; i++) {
        const char *name = parameters.items[i]->name;
        size_t length = strlen(name);
        pointers[i] =
            is_base(&search, name) || (length >= 3 && strcasecmp(name + length - 3, "ptr") == 0);
    }
    return pointers;
}
