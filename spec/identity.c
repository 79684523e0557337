// A case apart from its spec file: its hash, and a spec of its own.
#include "base/file.h"
#include "spec/details.h"
#include "spec/reference_sources.h"

#include <string.h>

static Hash hash_layout(Hash hash, const Tensor *tensor) {
    int64_t facts[] = {tensor->dtype, tensor->storage, tensor->offset};
    size_t bytes = (size_t)tensor->rank * sizeof(int64_t);
    hash = hash_bytes(hash, facts, sizeof facts);
    return hash_bytes(hash_bytes(hash, tensor->shape, bytes), tensor->strides, bytes);
}

static Hash hash_argument(Hash hash, const Argument *value) {
    int64_t facts[] = {value->kind, value->integer, value->is_unsigned, value->dtype,
                       value->item_count};
    hash = hash_bytes(hash_bytes(hash, facts, sizeof facts), &value->real, sizeof value->real);
    hash = hash_string(hash, value->name ? value->name : "");
    hash = hash_string(hash, value->string ? value->string : "");
    if (value->tensor)
        hash = hash_layout(hash, value->tensor);
    for (int i = 0; i < value->item_count; i++)
        hash = hash_argument(hash, &value->items[i]);
    return hash;
}

Hash binding_hash_arguments(const Binding *binding) {
    Hash hash = {0};
    for (int i = 0; i < binding->taken.count; i++)
        hash = hash_argument(hash, &binding->taken.items[i]);
    return hash;
}

static Hash hash_storage(Hash hash, const CaseStorage *storage) {
    const Fill *fill = &storage->fill;
    uint64_t facts[] = {storage->bytes, storage->dtype,        fill->kind, fill->seed,
                        fill->bits,     (uint64_t)fill->first, fill->span};
    double bounds[] = {fill->low, fill->high};
    hash = hash_bytes(hash_bytes(hash, facts, sizeof facts), bounds, sizeof bounds);
    if (storage->in_program) // no name is used twice
        return hash_string(hash, storage->file);
    return storage->file ? hash_file(hash, storage->file) : hash;
}

static Hash hash_reference_code(Hash hash, const SpecReference *reference) {
    Arena arena = {0};
    PathList others =
        reference_sources(&arena, reference->file, reference->kind == REFERENCE_PYTHON);
    hash = hash_string(hash_file(hash, reference->file), reference->function);
    for (int i = 0; i < others.count; i++)
        hash = hash_file(hash, others.items[i]);
    arena_release(&arena);
    return hash;
}

static Hash hash_reference(Hash hash, const Case *tuned) {
    const SpecReference *reference = &tuned->spec->reference;
    hash = hash_integer(hash, reference->kind);
    if (reference->file)
        hash = hash_reference_code(hash, reference);
    for (int i = 0; i < reference->files.count; i++)
        hash = hash_file(hash_string(hash, reference->files.items[i].name),
                         reference->files.items[i].string);
    return hash;
}

Hash case_hash(const Case *tuned) {
    const CaseDetails *details = tuned->details;
    Hash hash = hash_string((Hash){0}, tuned->spec->kernel_function);
    if (tuned->spec->triton > TRITON_OLDEST)
        hash = hash_integer(hash, tuned->spec->triton);
    for (int i = 0; i < details->scope.count; i++)
        if (!details->slots.items[i].reads)
            hash = hash_argument(hash, &details->scope.items[i]);
    for (int i = 0; i < tuned->storage_count; i++)
        hash = hash_storage(hash, &tuned->storages[i]);
    for (int i = 0; i < tuned->tensor_count; i++) {
        const CaseTensor *tensor = &tuned->tensors[i];
        double facts[] = {tensor->scratch, tensor->tolerance.given, tensor->tolerance.relative,
                          tensor->tolerance.absolute};
        hash = hash_bytes(hash, facts, sizeof facts);
    }
    return hash_reference(hash, tuned);
}

const json_t *case_own_arguments(const Case *tuned) {
    return tuned->spec->details->shapes.items[tuned->shape_index].args;
}

static void anchor_path(Arena *arena, const char *folder, json_t *path) {
    if (json_is_string(path))
        json_string_set(path, path_join(arena, folder, json_string_value(path)));
}

static void anchor_fills(Arena *arena, const char *folder, json_t *value) {
    anchor_path(arena, folder, json_object_get(json_object_get(value, "fill"), "file"));
    anchor_path(arena, folder, json_object_get(json_object_get(value, "fill"), "repeat"));
    EACH_MEMBER(value, name, member) {
        anchor_fills(arena, folder, member);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        anchor_fills(arena, folder, json_array_get(value, i));
}

static void anchor_step(Arena *arena, const char *folder, const Step *step, json_t *copy) {
    json_t *kernel = json_object_get(copy, "kernel");
    if (step->cuda)
        anchor_path(arena, folder, kernel);
    else // it may name a module
        json_string_set(kernel, arena_format(arena, "%s:%s", step->file, step->function));
    for (int i = 0; step->cuda && i < step->cuda->options.count; i++)
        json_string_set(json_array_get(json_object_get(copy, "options"), (size_t)i),
                        step->cuda->options.items[i]);
}

json_t *case_extract(const Case *tuned, const Arguments *configs, int config_count) {
    const SpecDetails *details = tuned->spec->details;
    Arena arena = {0};
    json_t *shallow = case_own_root(tuned), *root = json_deep_copy(shallow), *space = json_array();
    json_decref(shallow);
    for (int i = 0; i < config_count; i++)
        json_array_append_new(space, literals_to_json(configs[i]));
    json_object_set_new(root, "space", space);
    json_object_del(root, "captured_from");
    if (tuned->spec->compiler == COMPILER_TRITON)
        json_object_set_new(root, "compiler", json_string("triton"));
    json_t *reference = json_object_get(root, "reference");
    if (tuned->spec->reference.kind == REFERENCE_CONFIG)
        json_object_set_new(reference, "config", literals_to_json(tuned->reference_config));
    json_t *steps = json_object_get(root, "steps");
    for (int i = 0; i < details->steps.count; i++)
        anchor_step(&arena, details->folder, &details->steps.items[i],
                    steps ? json_array_get(steps, (size_t)i) : root);
    anchor_path(&arena, details->folder, json_object_get(reference, "c"));
    anchor_path(&arena, details->folder, json_object_get(reference, "python"));
    EACH_MEMBER(json_object_get(reference, "files"), name, path) {
        anchor_path(&arena, details->folder, path);
    }
    anchor_fills(&arena, details->folder, root);
    arena_release(&arena);
    return root;
}
