#include "runner/guest.h"

#include <string.h>

static const CaseTensor *owner_of(const Case *tuned, int storage) {
    return &tuned->tensors[tuned->storages[storage].owner];
}

// NULL if each element lies at the same byte in both.
static const char *find_difference(const Tensor *left, const Tensor *right) {
    if (left->dtype != right->dtype)
        return "dtype";
    int64_t counts[2] = {1, 1};
    bool dense = true;
    for (int side = 0; side < 2; side++) {
        const Tensor *tensor = side ? right : left;
        for (int axis = tensor->rank - 1; axis >= 0; counts[side] *= tensor->shape[axis--])
            dense &= tensor->shape[axis] == 1 || tensor->strides[axis] == counts[side];
    }
    if (dense && counts[0] == counts[1] && left->rank != right->rank)
        return NULL; // flattened, or the reverse
    size_t bytes = (size_t)left->rank * sizeof(int64_t);
    if (left->rank != right->rank || memcmp(left->shape, right->shape, bytes) != 0)
        return "shape";
    return dense || memcmp(left->strides, right->strides, bytes) == 0 ? NULL : "layout";
}

static int find_by_name(const Case *host, const char *name) {
    for (int i = 0; i < host->storage_count; i++)
        if (strcmp(owner_of(host, i)->name, name) == 0)
            return i;
    return -1;
}

static bool are_filled_alike(const CaseStorage *left, const CaseStorage *right) {
    if (left->file || right->file)
        return left->file && right->file &&
               hash_equal(hash_file((Hash){0}, left->file), hash_file((Hash){0}, right->file));
    const Fill *one = &left->fill, *other = &right->fill;
    return one->kind == other->kind && one->bits == other->bits && one->first == other->first &&
           one->span == other->span && one->low == other->low && one->high == other->high;
}

static void pair_renamed(GuestMap *map, const Case *guest, const Case *host, bool *taken) {
    for (int i = 0; i < guest->storage_count; i++) {
        const CaseTensor *own = owner_of(guest, i);
        for (int k = 0; map->places[i] < 0 && !own->scratch && k < host->storage_count; k++) {
            if (taken[k] || owner_of(host, k)->scratch ||
                find_difference(&own->tensor, &owner_of(host, k)->tensor))
                continue;
            map->places[i] = k;
            taken[k] = true;
        }
    }
}

GuestMap guest_map(Arena *arena, const Case *guest, const Case *host) {
    GuestMap map = {.places = ARENA_ARRAY(arena, int, guest->storage_count), .same_inputs = true};
    bool *taken = ARENA_ARRAY(arena, bool, host->storage_count);
    for (int i = 0; i < guest->storage_count; i++) {
        const CaseTensor *own = owner_of(guest, i);
        int place = find_by_name(host, own->name);
        const char *difference =
            place >= 0 ? find_difference(&own->tensor, &owner_of(host, place)->tensor) : NULL;
        if (difference && !owner_of(host, place)->scratch)
            map.problem =
                arena_format(arena, "the tensor %s has another %s", own->name, difference);
        if (place >= 0)
            taken[place] = true;
        map.places[i] = difference ? -1 : place;
    }
    pair_renamed(&map, guest, host, taken);
    for (int i = 0; i < guest->storage_count; i++)
        map.same_inputs &= map.places[i] >= 0 &&
                           are_filled_alike(&guest->storages[i], &host->storages[map.places[i]]);
    map.same_order = guest->storage_count == host->storage_count;
    for (int i = 0; i < guest->storage_count; i++)
        map.same_order &= map.places[i] == i;
    return map;
}
