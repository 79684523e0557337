#include "spec/reference_sources.h"

#include "compiler/host/ast.h"
#include "spec/cuda_source.h"

#include <string.h>

enum { MAX_SOURCE_BYTES = 64 << 20 };

typedef struct {
    Arena *arena;
    const char *root; // where absolute imports start
    const char *importer;
    PathList found;
} Imports;

static void add_file(Imports *imports, const char *path) {
    if (!file_exists(path))
        return;
    path = path_absolute(imports->arena, path);
    if (!path_list_has(imports->found, path))
        LIST_PUSH(imports->arena, &imports->found, path);
}

// Importing a.b runs a as well. Returns the folder that the module has if it is a package.
static const char *add_module(Imports *imports, const char *folder, const char *dotted) {
    Arena *arena = imports->arena;
    for (char *rest = arena_string(arena, dotted); rest && *rest;) {
        folder = path_join(arena, folder, strsep(&rest, "."));
        add_file(imports, arena_format(arena, "%s.py", folder));
        add_file(imports, path_join(arena, folder, "__init__.py"));
    }
    return folder;
}

static bool visit(const PyNode *node, void *context) {
    Imports *imports = context;
    if (node->kind != NODE_IMPORT && node->kind != NODE_IMPORT_FROM)
        return py_visit_children(node, visit, context);
    const char *folder = imports->root;
    if (node->kind == NODE_IMPORT_FROM) {
        for (int dots = 0; dots < node->integer; dots++)
            folder = path_folder(imports->arena, dots ? folder : imports->importer);
        folder = add_module(imports, folder, node->name);
    }
    for (int i = 0; i < node->items.count; i++)
        add_module(imports, folder, node->items.items[i]->name);
    return true;
}

static PathList imported_files(Arena *arena, const char *path) {
    Imports imports = {.arena = arena, .root = path_folder(arena, path)};
    add_file(&imports, path);
    for (int i = 0; i < imports.found.count; i++) {
        Error ignored;
        size_t bytes = 0;
        imports.importer = imports.found.items[i];
        const char *text = file_read(arena, imports.importer, MAX_SOURCE_BYTES, &bytes, &ignored);
        const PyNode *module =
            text ? py_parse_module(arena, imports.importer, text, bytes, &ignored) : NULL;
        if (module)
            visit(module, &imports);
    }
    return imports.found;
}

static PathList included_files(Arena *arena, const char *path) {
    CudaSource source;
    Error ignored;
    return cuda_source_read(arena, path, (PathList){0}, &source, &ignored) ? source.files
                                                                           : (PathList){0};
}

PathList reference_sources(Arena *arena, const char *path, bool is_python) {
    PathList all = (is_python ? imported_files : included_files)(arena, path), others = {0};
    for (int i = 1; i < all.count; i++)
        if (strcmp(path_name(all.items[i]), "strop_reference.h") != 0) // which is strop's own
            LIST_PUSH(arena, &others, all.items[i]);
    return others;
}
