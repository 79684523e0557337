#include "checker/vary/sizes.h"

#include "base/hash_map.h"
#include "base/npy.h"
#include "checker/interpreted.h"
#include "checker/reference/data.h"
#include "compiler/bounds/dependence.h"

#include <string.h>

enum { SMALL_ELEMENTS = 1 << 20, LEAST_HALF = 16, LARGEST_BLOCK = 1 << 16 };

Arguments shape_with(Arena *arena, Arguments shape, int variable, int64_t value) {
    Argument *items = arena_copy(arena, shape.items, (size_t)shape.count * sizeof *items);
    items[variable].integer = value;
    return (Arguments){items, shape.count};
}

Case *sizes_case_at(const Sizes *sizes, Arguments shape) {
    Error ignored;
    return case_create_at(sizes->tuned->spec, sizes->tuned->shape_index, shape, &ignored);
}

int64_t case_element_count(const Case *tuned) {
    int64_t count = 0;
    for (int i = 0; i < tuned->storage_count; i++)
        count += (int64_t)tuned->storages[i].bytes / dtype_bytes(tuned->storages[i].dtype);
    return count;
}

// -1 if the spec cannot have the shape.
static int64_t elements_at(const Sizes *sizes, Arguments shape) {
    Case *other = sizes_case_at(sizes, shape);
    int64_t count = other ? case_element_count(other) : -1;
    case_destroy(other);
    return count;
}

static void find_variables(Sizes *sizes) {
    Arguments shape = sizes->tuned->shape;
    for (int i = 0; i < shape.count; i++) {
        int64_t value = shape_value(shape, i);
        if (shape.items[i].kind != ARGUMENT_INTEGER || value < 1 || value > INT64_MAX / 2)
            continue;
        int64_t count = elements_at(sizes, shape_with(sizes->arena, shape, i, 2 * value));
        if (count < 0)
            count = elements_at(sizes, shape_with(sizes->arena, shape, i, value / 2));
        if (count >= 0 && count != case_element_count(sizes->tuned))
            LIST_PUSH(sizes->arena, &sizes->variables, i);
    }
}

static bool is_launch_option(const char *name) {
    return !strcmp(name, "num_warps") || !strcmp(name, "num_stages") || !strcmp(name, "maxnreg");
}

static void note_block(Sizes *sizes, int64_t side) {
    if (side > 1 && side <= LARGEST_BLOCK && !(side & (side - 1)))
        sizes->blocks |= (uint64_t)side;
}

static bool inspect_step(Sizes *sizes, Arena *arena, const InterpreterLaunch *step, Error *error) {
    IR_WALK (op, step->function->body) {
        if (op->code == IR_RANGE)
            note_block(sizes, op->results[0]->type.shape[0]);
    }
    Origins origins;
    TRY(origins_find(arena, step->function, step->arguments, &origins, error));
    StorageSet sources = dependence_sources(step->function, &origins,
                                            dependence_find(arena, step->function), USE_ADDRESS);
    for (int i = 0; i < sizes->tuned->storage_count; i++)
        sizes->is_index[i] |= sources & storage_set_of(i) && sizes->largest[i];
    return true;
}

// False if strop's compiler refuses it.
static bool inspect_config(Sizes *sizes, Arguments config) {
    InterpretedConfig interpreted;
    Error error;
    bool inspected = interpreted_open(&interpreted, sizes->tuned, sizes->compiler, sizes->target,
                                      config, &error);
    for (int i = 0; inspected && i < interpreted.step_count; i++)
        inspected = inspect_step(sizes, &interpreted.arena, &interpreted.steps[i], &error);
    interpreted_close(&interpreted);
    return inspected;
}

static Hash hash_setting(Arena *arena, const Argument *setting) {
    return hash_string(hash_string((Hash){0}, setting->name), literal_format(arena, setting));
}

static bool choose_configs(Sizes *sizes, Arena *scratch, Error *error) {
    Points points;
    TRY(case_enumerate(sizes->tuned, scratch, &points, error));
    HashMap seen = {0};
    for (int point = 0; point < points.count; point++) {
        Arguments config = points_config(&points, point, scratch);
        bool is_new = point == 0;
        for (int i = 0; i < config.count; i++)
            is_new |= !is_launch_option(config.items[i].name) &&
                      !hash_map_find(&seen, hash_setting(scratch, &config.items[i]));
        for (int i = 0; is_new && i < config.count; i++) {
            hash_map_put(scratch, &seen, hash_setting(scratch, &config.items[i]), sizes);
            if (config.items[i].kind == ARGUMENT_INTEGER && !is_launch_option(config.items[i].name))
                note_block(sizes, config.items[i].integer);
        }
        if (is_new && inspect_config(sizes, config))
            LIST_PUSH(sizes->arena, &sizes->configs, points_config(&points, point, sizes->arena));
    }
    return true;
}

// What cannot be read here fails later, with its proper message.
static uint64_t largest_integer(const CaseStorage *storage) {
    const Fill *fill = &storage->fill;
    if (dtype_is_float(storage->dtype))
        return 0;
    if (!storage->file)
        return fill->kind == FILL_CONSTANT ? fill->bits
               : fill->kind == FILL_INTEGERS
                   ? dtype_from_integer(storage->dtype,
                                        (int64_t)((uint64_t)fill->first + fill->span - 1))
                   : dtype_from_double(storage->dtype, fill->high);
    Arena arena = {0};
    NpyArray array = {0};
    Error ignored;
    double largest = 0;
    for (int64_t i = npy_read(&arena, storage->file, &array, &ignored) ? array.count : 0; i--;) {
        double value =
            dtype_to_double(array.dtype, element_get(array.data, array.dtype, (size_t)i));
        largest = value > largest ? value : largest;
    }
    arena_release(&arena);
    return dtype_from_double(storage->dtype, largest);
}

uint64_t sizes_largest_at(const Sizes *sizes, const Case *other, int storage) {
    return other->storages[storage].file ? sizes->largest[storage]
                                         : largest_integer(&other->storages[storage]);
}

Arguments sizes_reduce(const Sizes *sizes, Arguments shape, int kept) {
    while (elements_at(sizes, shape) > SMALL_ELEMENTS) {
        int widest = -1;
        for (int i = 0; i < sizes->variables.count; i++) {
            int variable = sizes->variables.items[i];
            if (variable != kept && shape_value(shape, variable) >= 2 * LEAST_HALF &&
                (widest < 0 || shape_value(shape, variable) > shape_value(shape, widest)))
                widest = variable;
        }
        if (widest < 0)
            break;
        Arguments halved = shape_with(sizes->arena, shape, widest, shape_value(shape, widest) / 2);
        if (elements_at(sizes, halved) < 0)
            break;
        shape = halved;
    }
    return shape;
}

bool sizes_find(Sizes *sizes, Error *error) {
    const Case *tuned = sizes->tuned;
    sizes->largest = ARENA_ARRAY(sizes->arena, uint64_t, tuned->storage_count);
    sizes->is_index = ARENA_ARRAY(sizes->arena, bool, tuned->storage_count);
    for (int i = 0; i < tuned->storage_count; i++)
        sizes->largest[i] = largest_integer(&tuned->storages[i]);
    find_variables(sizes);
    sizes->small = sizes_reduce(sizes, tuned->shape, -1);
    Arena scratch = {0};
    bool chosen = choose_configs(sizes, &scratch, error);
    arena_release(&scratch);
    // Where strop cannot read the kernel, any integers may be indices.
    for (int i = 0; !sizes->configs.count && i < tuned->storage_count; i++)
        sizes->is_index[i] = sizes->largest[i];
    return chosen;
}

static bool is_stale(const Sizes *sizes, const Case *other, int index) {
    const CaseStorage *listed = &sizes->tuned->storages[index];
    if (!sizes->is_index[index] || sizes_largest_at(sizes, other, index) != sizes->largest[index])
        return false;
    // A permutation or a running total is none once it repeats.
    if (listed->file && other->storages[index].bytes > listed->bytes)
        return true;
    int64_t largest = dtype_to_integer(listed->dtype, sizes->largest[index]);
    for (int i = 0; i < sizes->variables.count; i++) {
        int64_t before = shape_value(sizes->tuned->shape, sizes->variables.items[i]);
        int64_t now = shape_value(other->shape, sizes->variables.items[i]);
        if (now < before && now <= largest && (before >= largest || listed->file))
            return true;
    }
    return false;
}

const char *sizes_stale_index(const Sizes *sizes, Arguments shape) {
    Case *other = sizes_case_at(sizes, shape);
    const char *name = NULL;
    for (int i = 0; other && i < other->storage_count; i++)
        if (is_stale(sizes, other, i))
            name = sizes->tuned->tensors[sizes->tuned->storages[i].owner].name;
    case_destroy(other);
    return name;
}
