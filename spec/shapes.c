// The `shapes` key. A variable given as {"each": [...]} or as a range stands for several values,
// and its entry for their product, the last variable varying fastest.
#include "spec/details.h"

#include <string.h>

typedef LIST(Argument) Values;

static bool read_bound(const Reader *reader, const char *key, const json_t *range, const char *name,
                       int64_t least, int64_t *bound) {
    const json_t *value = json_object_get(range, name);
    *bound = json_integer_value(value);
    if (json_is_integer(value) && *bound >= least)
        return true;
    return reader_expected(
        reader, reader_member(reader, key, name),
        arena_format(reader->arena, "a whole number, at least %lld", (long long)least), value);
}

static bool read_range(const Reader *reader, const char *key, const json_t *range, Values *values) {
    int64_t from = 0, to = 0, step = 1, times = 1;
    if (json_object_get(range, "times")) {
        TRY(read_bound(reader, key, range, "times", 2, &times));
        step = 0;
    }
    if (json_object_get(range, "step") && times > 1)
        return reader_fail(reader, key, "expected `step` or `times`, found both");
    TRY(!json_object_get(range, "step") || read_bound(reader, key, range, "step", 1, &step));
    TRY(read_bound(reader, key, range, "from", times > 1, &from));
    TRY(read_bound(reader, key, range, "to", from, &to));
    for (__int128 value = from; value <= to; value = value * times + step) {
        if (values->count == MAX_SHAPES)
            return reader_fail(reader, key, "expected at most %d shapes", MAX_SHAPES);
        LIST_PUSH(reader->arena, values,
                  (Argument){.kind = ARGUMENT_INTEGER, .integer = (int64_t)value});
    }
    return true;
}

static bool read_values(const Reader *reader, const char *key, const json_t *value,
                        Values *values) {
    Argument literal;
    if (!json_is_object(value)) {
        TRY(reader_literal(reader, key, value, &literal));
        LIST_PUSH(reader->arena, values, literal);
        return true;
    }
    TRY(reader_object(reader, key, value, "each, from, to, step, times"));
    const json_t *each = json_object_get(value, "each");
    if (!each)
        return read_range(reader, key, value, values);
    if (!json_array_size(each) || json_object_size(value) > 1)
        return reader_expected(reader, key, "{\"each\": [value, ...]}", value);
    TRY(reader_literal(reader, key, each, &literal));
    *values = (Values){(Argument *)literal.items, literal.item_count, literal.item_count};
    return true;
}

static bool read_entry(const Reader *reader, const char *key, const json_t *entry,
                       SpecDetails *details) {
    if (!json_is_object(entry))
        return reader_expected(reader, key, "an object such as {\"M\": 4096}", entry);
    Values *axes = ARENA_ARRAY(reader->arena, Values, json_object_size(entry));
    int count = 0;
    int64_t total = 1;
    EACH_MEMBER(entry, name, value) {
        if (strcmp(name, "args") == 0 || reader_is_remark(name))
            continue;
        Values *axis = &axes[count++];
        TRY(read_values(reader, reader_member(reader, key, name), value, axis));
        for (int i = 0; i < axis->count; i++)
            axis->items[i].name = name;
        total *= axis->count;
        if (total + details->shapes.count > MAX_SHAPES || total * count > 10 * (int64_t)MAX_SHAPES)
            return reader_fail(reader, key, "expected at most %d shapes", MAX_SHAPES);
    }
    for (int64_t index = 0; index < total; index++) {
        Argument *variables = ARENA_ARRAY(reader->arena, Argument, count);
        int64_t rest = index;
        for (int i = count - 1; i >= 0; rest /= axes[i--].count)
            variables[i] = axes[i].items[rest % axes[i].count];
        LIST_PUSH(reader->arena, &details->shapes,
                  (Shape){key, {variables, count}, json_object_get(entry, "args")});
    }
    return true;
}

static bool read_listed(const Reader *reader, SpecDetails *details) {
    const json_t *shapes = json_object_get(details->root, "shapes");
    if (!shapes) {
        LIST_PUSH(reader->arena, &details->shapes, (Shape){.key = "shapes"});
        return true;
    }
    if (!json_array_size(shapes))
        return reader_expected(reader, "shapes", "a list such as [{\"M\": 4096}]", shapes);
    for (size_t i = 0; i < json_array_size(shapes); i++)
        TRY(read_entry(reader, reader_item(reader, "shapes", i), json_array_get(shapes, i),
                       details));
    return true;
}

static bool has_default(const PySignature *signature, const char *name) {
    for (int i = 0; signature->defaults && i < signature->count; i++)
        if (strcmp(signature->parameters[i].name, name) == 0)
            return signature->defaults[i].kind != ARGUMENT_NONE;
    return false;
}

// In a spec of one shape, the variables that --shape leaves out keep their values.
static Arguments complete(Arena *arena, const SpecDetails *details, Arguments given) {
    Values all = {0};
    Arguments listed = details->shapes.items[0].variables;
    for (int i = 0; i < given.count; i++) {
        if (!arguments_find(listed, given.items[i].name))
            return given; // it may be misspelt, which the missing variable will show
        LIST_PUSH(arena, &all, given.items[i]);
    }
    for (int i = 0; details->shapes.count == 1 && i < listed.count; i++)
        if (!arguments_find(given, listed.items[i].name) &&
            !has_default(&details->signature, listed.items[i].name))
            LIST_PUSH(arena, &all, listed.items[i]);
    return (Arguments){all.items, all.count};
}

bool shapes_read(const Reader *reader, Spec *spec) {
    SpecDetails *details = spec->details;
    TRY(read_listed(reader, details));
    if (spec->overrides.shape) {
        Shape given = {.key = "--shape"};
        TRY(literals_parse(reader->arena, spec->overrides.shape, &given.variables, reader->error) ||
            fail_within(reader->error, "--shape"));
        given.variables = complete(reader->arena, details, given.variables);
        // A shape that the spec lists stays the same case, its own `args` included.
        for (int i = details->shapes.count - 1; i >= 0; i--)
            if (literals_equal(details->shapes.items[i].variables, given.variables))
                given.args = details->shapes.items[i].args;
        details->shapes.count = 0;
        LIST_PUSH(reader->arena, &details->shapes, given);
    }
    spec->shape_count = details->shapes.count;
    return true;
}

Arguments spec_shape(const Spec *spec, int index) {
    return spec->details->shapes.items[index].variables;
}

Arguments spec_order_shape(const Spec *spec, Arena *arena, Arguments shape) {
    json_t *first = json_array_get(json_object_get(spec->details->root, "shapes"), 0);
    LIST(Argument) ordered = {0};
    EACH_MEMBER(first, name, value) {
        const Argument *variable = arguments_find(shape, name);
        if (variable)
            LIST_PUSH(arena, &ordered, *variable);
    }
    for (int i = 0; i < shape.count; i++)
        if (!json_object_get(first, shape.items[i].name))
            LIST_PUSH(arena, &ordered, shape.items[i]);
    return (Arguments){ordered.items, ordered.count};
}
