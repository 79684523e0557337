// The `space` key, and the pins of --config.
#include "spec/details.h"

#include <stdlib.h>
#include <string.h>

Arguments space_launch_options(void) {
    static const Argument options[] = {
        {.name = "num_warps", .kind = ARGUMENT_INTEGER, .integer = 4},
        {.name = "num_stages", .kind = ARGUMENT_INTEGER, .integer = 3},
        {.name = "num_ctas", .kind = ARGUMENT_INTEGER, .integer = 1},
        {.name = "maxnreg", .kind = ARGUMENT_NONE},
        {.name = "strop_schedule", .kind = ARGUMENT_NONE},
        {.name = COMPILER_TUNABLE, .kind = ARGUMENT_NONE},
    };
    return (Arguments){options, COUNT_OF(options)};
}

int space_find(const Space *space, const char *name) {
    for (int i = 0; i < space->tunable_count; i++)
        if (strcmp(space->tunables[i].name, name) == 0)
            return i;
    return -1;
}

const char *space_names(const Space *space, Arena *arena) {
    Text names = {.arena = arena};
    for (int i = 0; i < space->tunable_count; i++)
        text_format(&names, "%s%s", i ? ", " : "", space->tunables[i].name);
    return text_string(&names);
}

typedef struct {
    const Reader *reader;
    Space *space;
    unsigned compilers; // those that the space names
    LIST(Argument) values[MAX_TUNABLES];
} Builder;

// Finds or adds a value, and its tunable.
static bool intern(Builder *builder, const char *key, Argument value, int *tunable, int *index) {
    const Reader *reader = builder->reader;
    Space *space = builder->space;
    const Argument *option = arguments_find(space_launch_options(), value.name);
    if (option && value.kind == ARGUMENT_FLOAT) {
        int64_t whole = 0;
        TRY(value_to_integer(reader, key, &value, &whole));
        value = (Argument){.name = value.name, .kind = ARGUMENT_INTEGER, .integer = whole};
    }
    bool named = strncmp(value.name, "strop_", 6) == 0 && value.kind == ARGUMENT_STRING;
    if (strcmp(value.name, COMPILER_TUNABLE) == 0)
        TRY(compilers_add(reader, key, literal_format(reader->arena, &value), &builder->compilers));
    if (option && !named && value.kind != ARGUMENT_INTEGER && value.kind != option->kind)
        return reader_fail(reader, key, "expected a whole number for %s, found '%s'", value.name,
                           literal_format(reader->arena, &value));
    *tunable = space_find(space, value.name);
    if (*tunable < 0 && space->tunable_count == MAX_TUNABLES)
        return reader_fail(reader, key, "expected at most %d tunables", MAX_TUNABLES);
    if (*tunable < 0)
        *tunable = space->tunable_count++;
    __auto_type values = &builder->values[*tunable];
    for (*index = 0; *index < values->count; ++*index)
        if (literal_equal(&values->items[*index], &value))
            return true;
    if (values->count == MAX_TUNABLE_VALUES)
        return reader_fail(reader, key, "expected at most %d values", MAX_TUNABLE_VALUES);
    LIST_PUSH(reader->arena, values, value);
    space->tunables[*tunable] = (Tunable){value.name, values->items, values->count};
    return true;
}

// A pinned "fp16" means the dtype where the values that it replaces are dtypes.
static Argument pinned(Arguments pins, Argument value) {
    const Argument *pin = arguments_find(pins, value.name);
    if (pin && pin->kind == ARGUMENT_STRING && value.kind == ARGUMENT_DTYPE &&
        dtype_parse(pin->string, &value.dtype))
        return value;
    return pin ? *pin : value;
}

// Adds the pins that `point` lacks; a product has no point.
static bool add_pins(Builder *builder, Arguments pins, ValueIndex *point) {
    for (int i = 0; i < pins.count; i++) {
        int tunable = space_find(builder->space, pins.items[i].name), index = 0;
        if (tunable >= 0 && (!point || point[tunable] != VALUE_ABSENT))
            continue;
        TRY(intern(builder, "--config", pins.items[i], &tunable, &index));
        if (point)
            point[tunable] = (ValueIndex)index;
    }
    return true;
}

static bool read_product(Builder *builder, const json_t *product, Arguments pins) {
    const Reader *reader = builder->reader;
    EACH_MEMBER(product, name, values) {
        if (reader_is_remark(name))
            continue;
        const char *key = reader_member(reader, "space", name);
        if (!json_array_size(values))
            return reader_expected(reader, key, "a list of at least one value", values);
        for (size_t i = 0; i < json_array_size(values); i++) {
            Argument value;
            int tunable = 0, index = 0;
            TRY(reader_literal(reader, key, json_array_get(values, i), &value));
            value.name = name;
            TRY(intern(builder, arguments_find(pins, name) ? "--config" : key, pinned(pins, value),
                       &tunable, &index));
        }
    }
    return add_pins(builder, pins, NULL);
}

typedef struct {
    ValueIndex values[MAX_TUNABLES];
} Row;

static bool read_row(Builder *builder, const char *key, const json_t *value, Arguments pins,
                     Row *row) {
    Arguments config;
    TRY(reader_literals(builder->reader, key, value, &config));
    memset(row, 0xff, sizeof *row);
    for (int i = 0; i < config.count; i++) {
        int tunable = 0, index = 0;
        TRY(intern(builder, key, pinned(pins, config.items[i]), &tunable, &index));
        row->values[tunable] = (ValueIndex)index;
    }
    return add_pins(builder, pins, row->values);
}

static bool read_list(Builder *builder, const json_t *list, Arguments pins) {
    const Reader *reader = builder->reader;
    Space *space = builder->space;
    LIST(Row) rows = {0};
    json_t *seen = json_object();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        Row row;
        ok =
            read_row(builder, reader_item(reader, "space", i), json_array_get(list, i), pins, &row);
        if (!ok || json_object_getn(seen, (const char *)&row, sizeof row))
            continue;
        json_object_setn_new_nocheck(seen, (const char *)&row, sizeof row, json_true());
        LIST_PUSH(reader->arena, &rows, row);
    }
    json_decref(seen);
    size_t width = (size_t)space->tunable_count;
    space->listed = ARENA_ARRAY(reader->arena, ValueIndex, (size_t)rows.count * width);
    for (; space->listed_count < rows.count; space->listed_count++)
        memcpy(space->listed + (size_t)space->listed_count * width,
               &rows.items[space->listed_count], width * sizeof(ValueIndex));
    return ok;
}

// Every config once for each of the spec's compilers.
static bool add_compilers(Builder *builder, const Spec *spec) {
    Space *space = builder->space;
    size_t width = (size_t)space->tunable_count;
    int tunable = 0, index = 0;
    for (CompilerKind kind = 0; kind < COMPILER_COUNT; kind++) {
        Arguments named = config_for_compiler(builder->reader->arena, (Arguments){0}, kind);
        if (spec_uses(spec, kind))
            TRY(intern(builder, "--compiler", named.items[0], &tunable, &index));
    }
    if (!space->listed)
        return true;
    size_t choices = (size_t)index + 1, count = (size_t)space->listed_count * choices;
    ValueIndex *rows = ARENA_ARRAY(builder->reader->arena, ValueIndex, count * (width + 1));
    for (size_t i = 0; i < count; i++) {
        memcpy(rows + i * (width + 1), space->listed + i / choices * width, width * sizeof *rows);
        rows[i * (width + 1) + width] = (ValueIndex)(i % choices);
    }
    space->listed = rows;
    space->listed_count = (int)count;
    return true;
}

static bool settle_compilers(Builder *builder, Spec *spec) {
    if (builder->compilers && spec->compiler == COMPILER_NVRTC)
        return reader_fail(builder->reader, "space", COMPILER_TUNABLE " is for Triton kernels");
    if (!builder->compilers)
        return spec->compilers == 1U << spec->compiler || add_compilers(builder, spec);
    // In a list, a config may leave the tunable out.
    spec->compilers = builder->compilers | (spec->space.listed ? 1U << spec->compiler : 0);
    return true;
}

bool space_read(const Reader *reader, const json_t *value, Spec *spec) {
    Arguments *pins = &spec->details->pins;
    if (spec->overrides.config)
        TRY(literals_parse(reader->arena, spec->overrides.config, pins, reader->error) ||
            fail_within(reader->error, "--config"));
    spec->space.tunables = ARENA_ARRAY(reader->arena, Tunable, MAX_TUNABLES);
    Builder builder = {.reader = reader, .space = &spec->space};
    if (json_array_size(value))
        return read_list(&builder, value, *pins) && settle_compilers(&builder, spec);
    if (!value || json_is_object(value))
        return read_product(&builder, value, *pins) && settle_compilers(&builder, spec);
    return reader_expected(reader, "space",
                           "tunables with their values, such as {\"BLOCK\": [64, 128]}, or a list "
                           "of at least one config",
                           value);
}
