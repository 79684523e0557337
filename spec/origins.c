#include "spec/origins.h"

#include "base/json.h"
#include "compiler/host/ast.h"
#include "spec/details.h"

#include <string.h>

static const char MODULE_CODE[] = "<module>";

static bool is_definition(const PyNode *node) {
    return node->kind == NODE_FUNCTION || node->kind == NODE_CLASS;
}

static bool is_kernel(const PyNode *node) {
    for (int i = 0; node->kind == NODE_FUNCTION && i < node->extra.count; i++) {
        const PyNode *decorator = node->extra.items[i];
        decorator = decorator->kind == NODE_CALL ? decorator->value : decorator;
        if (decorator->name && strcmp(decorator->name, "jit") == 0)
            return true;
    }
    return false;
}

static bool is_docstring(const PyNode *node) {
    return node->kind == NODE_EXPRESSION && node->value->kind == NODE_STRING;
}

static Hash hash_node(Hash hash, const PyNode *node);

// A spec follows the edits of a kernel, so one that lies within host code is left out.
static Hash hash_nodes(Hash hash, PyNodes nodes) {
    for (int i = 0; i < nodes.count; i++)
        if (is_kernel(nodes.items[i]))
            hash = hash_nodes(hash, nodes.items[i]->extra);
        else if (!is_docstring(nodes.items[i]))
            hash = hash_node(hash, nodes.items[i]);
    return hash_string(hash, "end");
}

// By spellings, since the digests are committed and the enumerators may be renumbered.
static Hash hash_node(Hash hash, const PyNode *node) {
    if (!node)
        return hash_string(hash, "");
    hash = hash_string(hash, py_node_description(node->kind));
    hash = hash_string(hash_string(hash, py_operator_spelling(node->op)),
                       node->name ? node->name : "");
    hash = node->kind == NODE_FLOAT ? hash_bytes(hash, &node->real, sizeof node->real)
                                    : hash_bytes(hash, &node->integer, sizeof node->integer);
    if (node->kind == NODE_COMPARISON_CHAIN) { // whose links share their operands
        hash = hash_node(hash, node->items.items[0]->left);
        for (int i = 0; i < node->items.count; i++)
            hash = hash_node(hash_string(hash, py_operator_spelling(node->items.items[i]->op)),
                             node->items.items[i]->right);
        return hash;
    }
    const PyNode *parts[] = {node->test, node->target, node->left, node->value, node->right};
    for (int i = 0; i < COUNT_OF(parts); i++)
        hash = hash_node(hash, parts[i]);
    const PyNodes lists[] = {node->items, node->body, node->otherwise, node->extra};
    for (int i = 0; i < COUNT_OF(lists); i++)
        hash = hash_nodes(hash, lists[i]);
    return hash;
}

// Also `name[key]` and `name.field`.
static bool targets(const PyNode *target, const char *name) {
    if (target->kind == NODE_NAME)
        return strcmp(target->name, name) == 0;
    for (int i = 0; i < target->items.count; i++)
        if (targets(target->items.items[i], name))
            return true;
    return target->value && targets(target->value, name);
}

static const char *imported_name(const PyNode *alias) {
    return alias->target ? alias->target->name : alias->name;
}

static Hash digest_block(PyNodes block, const char *name, Hash hash);

// The conditions around a statement that sets the name count too.
static Hash digest_statement(const PyNode *node, const char *name, Hash hash) {
    bool decorators_only = *name == '@';
    const char *wanted = name + decorators_only;
    size_t length = strcspn(wanted, ".");
    if (is_definition(node)) {
        if (strncmp(node->name, wanted, length) != 0 || node->name[length])
            return hash;
        if (wanted[length])
            return digest_block(node->body, wanted + length + 1, hash);
        return decorators_only ? hash_nodes(hash, node->extra) : hash_node(hash, node);
    }
    bool sets = node->target && targets(node->target, name);
    for (int i = 0; node->kind == NODE_ASSIGN && i < node->items.count; i++)
        sets |= targets(node->items.items[i], name);
    if (sets)
        return hash_node(hash, node);
    for (int i = 0; node->kind == NODE_IMPORT_FROM && i < node->items.count; i++)
        if (strcmp(imported_name(node->items.items[i]), name) == 0)
            hash = hash_node(hash_string(hash, node->name), node->items.items[i]);
    Hash within = digest_block(node->otherwise, name, digest_block(node->body, name, hash));
    if (node->kind == NODE_TRY)
        within = digest_block(node->extra, name, digest_block(node->items, name, within));
    return hash_equal(within, hash) ? hash : hash_node(within, node->test);
}

static Hash digest_block(PyNodes block, const char *name, Hash hash) {
    for (int i = 0; i < block.count; i++)
        hash = digest_statement(block.items[i], name, hash);
    return hash;
}

static const char *digest(Arena *arena, const PyNode *module, const char *name) {
    Hash hash = {0};
    if (strcmp(name, MODULE_CODE) != 0) {
        hash = digest_block(module->body, name, hash);
    } else {
        PyNodes code = {0};
        for (int i = 0; i < module->body.count; i++) {
            const PyNode *node = module->body.items[i];
            bool imports = node->kind == NODE_IMPORT || node->kind == NODE_IMPORT_FROM;
            bool assigns = node->kind == NODE_ASSIGN || node->kind == NODE_ANNOTATED_ASSIGN;
            if (!is_definition(node) && !imports && !assigns)
                LIST_PUSH(arena, &code, node);
        }
        hash = hash_nodes(hash, code);
    }
    return arena_format(arena, "%08x", (unsigned)hash.low);
}

static const PyNode *parse_file(Arena *arena, const char *path, Error *error) {
    size_t bytes = 0;
    const char *text = file_read(arena, path, PY_MAX_SOURCE_BYTES, &bytes, error);
    return text ? py_parse_module(arena, path, text, bytes, error) : NULL;
}

json_t *origins_digest(const char *path, const char *const *names, int count, Error *error) {
    Arena arena = {0};
    const PyNode *module = parse_file(&arena, path, error);
    json_t *digests = module ? json_object() : NULL;
    for (int i = 0; module && i < count; i++)
        json_object_set_new(digests, names[i], json_string(digest(&arena, module, names[i])));
    arena_release(&arena);
    return digests;
}

bool origins_read(const Reader *reader, const json_t *origins) {
    static const char expected[] = "{\"file.py\": {\"name\": \"digest\"}}, as capture writes it";
    bool sound = !origins || json_is_object(origins);
    EACH_MEMBER(origins, file, digests) {
        sound &= reader_is_remark(file) || json_is_object(digests);
    }
    return sound || reader_expected(reader, "captured_from", expected, origins);
}

// NULL if it is not there, as a program that was never committed is not.
static const PyNode *parse_origin(Arena *arena, const Spec *spec, const char *file) {
    Error ignored;
    return parse_file(arena, path_join(arena, path_folder(arena, spec->kernel_file), file),
                      &ignored);
}

static const char *describe_name(Arena *arena, const char *name) {
    if (strcmp(name, MODULE_CODE) == 0)
        return "the top-level code";
    return *name == '@' ? arena_format(arena, "a decorator of %s", name + 1) : name;
}

const char *spec_find_edited_origin(const Spec *spec, const Spec *base, Arena *arena) {
    Arena scratch = {0};
    const char *found = NULL;
    EACH_MEMBER(json_object_get(spec->details->root, "captured_from"), file, digests) {
        const PyNode *module = parse_origin(&scratch, spec, file);
        const PyNode *before = base ? parse_origin(&scratch, base, file) : NULL;
        EACH_MEMBER(digests, name, recorded) {
            if (found || !module || (base && !before) || reader_is_remark(name))
                continue;
            const char *now = digest(&scratch, module, name);
            if (strcmp(now, json_get_string(digests, name)) != 0 &&
                (!base || strcmp(now, digest(&scratch, before, name)) != 0))
                found = arena_format(arena,
                                     "%s in %s was edited, and the spec still holds what it gave "
                                     "before: run strop capture again",
                                     describe_name(&scratch, name), path_name(file));
        }
    }
    arena_release(&scratch);
    return found;
}
