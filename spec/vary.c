// A spec at shapes, or with tensors, that it does not list.
#include "spec/details.h"

#include <stdlib.h>
#include <string.h>

static void repeat_files(json_t *value) {
    json_t *fill = json_object_get(value, "fill"), *file = json_object_get(fill, "file");
    if (json_is_string(file)) {
        json_object_set(fill, "repeat", file);
        json_object_del(fill, "file");
    }
    EACH_MEMBER(value, name, member) {
        repeat_files(member);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        repeat_files(json_array_get(value, i));
}

// Where a shape has real contents for a tensor, the spec's own fill is the one for other shapes.
static void drop_own_contents(json_t *own, const json_t *args) {
    EACH_MEMBER(own, name, member) {
        if (json_object_get(json_object_get(member, "fill"), "file") &&
            json_object_get(json_object_get(args, name), "fill") && json_object_size(member) == 1)
            json_object_clear(member);
    }
}

Spec *case_vary(const Case *tuned, const Arguments *shapes, int shape_count,
                const Arguments *configs, int config_count, Error *error) {
    Arena arena = {0};
    json_t *message = json_loads(case_encode(tuned, &arena), 0, NULL);
    json_t *root = json_object_get(message, "root"), *listed = json_array(), *space = json_array();
    json_t *own = json_object_get(json_array_get(json_object_get(root, "shapes"), 0), "args");
    drop_own_contents(own, json_object_get(root, "args"));
    for (int i = 0; i < shape_count; i++) {
        json_t *shape = literals_to_json(shapes[i]);
        if (own)
            json_object_set(shape, "args", own);
        json_array_append_new(listed, shape);
    }
    json_object_set_new(root, "shapes", listed);
    json_object_del(message, "shape");
    for (int i = 0; i < config_count; i++)
        json_array_append_new(space, literals_to_json(configs[i]));
    // A choice of compilers would multiply the list again.
    if (config_count && space_find(&tuned->spec->space, COMPILER_TUNABLE) < 0)
        json_object_set(root, "space", space);
    json_decref(space);
    if (tuned->spec->reference.kind == REFERENCE_FILES)
        json_object_del(root, "reference");
    json_object_del(root, "default");
    repeat_files(root);
    Spec *spec = spec_decode(json_line(&arena, message), error);
    json_decref(message);
    arena_release(&arena);
    return spec;
}

// NULL unless the spec has the case's shape.
static Spec *decode_at_own_shape(Arena *arena, const json_t *message) {
    Error ignored;
    Spec *spec = spec_decode(json_line(arena, message), &ignored);
    Case *tuned = spec ? case_create(spec, 0, &ignored) : NULL;
    if (tuned) {
        case_destroy(tuned);
        return spec;
    }
    spec_destroy(spec);
    return NULL;
}

// With a sum or a difference in it, a division is a way to round.
static const char *with_true_division(Arena *arena, const char *side) {
    if (!side || !strstr(side, "//") || strpbrk(side, "+-"))
        return NULL;
    char *copy = arena_string(arena, side);
    for (char *at = strstr(copy, "//"); at; at = strstr(at, "//"))
        *at = ' ';
    return copy;
}

Spec *case_demand_exact_sides(const Case *tuned) {
    Arena arena = {0};
    json_t *message = json_loads(case_encode(tuned, &arena), 0, NULL);
    json_object_del(message, "shape");
    Spec *exact = NULL;
    EACH_MEMBER(json_object_get(json_object_get(message, "root"), "args"), name, tensor) {
        json_t *sides = json_object_get(tensor, "role") ? NULL : json_object_get(tensor, "shape");
        for (size_t i = 0; i < json_array_size(sides); i++) {
            json_t *side = json_array_get(sides, i);
            const char *divided = with_true_division(&arena, json_string_value(side));
            if (!divided)
                continue;
            const char *floored = arena_string(&arena, json_string_value(side));
            json_string_set(side, divided);
            Spec *stricter = decode_at_own_shape(&arena, message);
            if (stricter)
                spec_destroy(exact);
            else
                json_string_set(side, floored);
            exact = stricter ? stricter : exact;
        }
    }
    json_decref(message);
    arena_release(&arena);
    return exact;
}

// The object that declares a tensor such as "x", "pair.0" or "descriptor.base"; NULL if none does.
static json_t *find_entry(Arena *arena, json_t *args, const char *name) {
    char *rest = arena_string(arena, name);
    json_t *entry = json_object_get(args, strsep(&rest, "."));
    for (const char *part; (part = strsep(&rest, "."));)
        entry = json_is_array(entry) ? json_array_get(entry, strtoul(part, NULL, 10))
                                     : json_object_get(entry, "descriptor_of");
    return json_is_object(entry) ? entry : NULL;
}

Spec *case_change_tensors(const Case *tuned, const TensorChange *changes, int count, Error *error) {
    Arena arena = {0};
    json_t *message = json_loads(case_encode(tuned, &arena), 0, NULL);
    json_t *root = json_object_get(message, "root");
    json_t *holders[] = {root, json_array_get(json_object_get(root, "shapes"), 0)};
    for (const TensorChange *change = changes; change < changes + count; change++) {
        for (int i = 0; i < COUNT_OF(holders); i++) {
            json_t *entry = find_entry(&arena, json_object_get(holders[i], "args"), change->name);
            // A shape's entry with both a dtype and a shape would replace the spec's whole.
            if (entry && (i == 0 || json_object_get(entry, "dtype")))
                json_object_set_new(entry, "dtype", json_string(dtype_name(change->dtype)));
            if (entry && change->scratch)
                json_object_set_new(entry, "role", json_string("scratch"));
        }
    }
    json_object_del(root, "reference");
    json_object_del(root, "tolerance");
    Spec *spec = spec_decode(json_line(&arena, message), error);
    json_decref(message);
    arena_release(&arena);
    return spec;
}
