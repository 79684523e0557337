#include "runner/guest.h"

#include <string.h>

static const CaseTensor *owner_of(const Case *tuned, int storage) {
    return &tuned->tensors[tuned->storages[storage].owner];
}

static int64_t count_elements(const Tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

static bool is_row_major(const Tensor *tensor) {
    int64_t step = 1;
    for (int axis = tensor->rank - 1; axis >= 0; step *= tensor->shape[axis--])
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != step)
            return false;
    return true;
}

// Fewer values than elements: another layout could not be copied into it.
static bool repeats_elements(const Tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] > 1 && tensor->strides[axis] == 0)
            return true;
    return false;
}

// None if each element lies at the same byte in both.
static unsigned find_differences(const Tensor *left, const Tensor *right) {
    unsigned differences = left->dtype != right->dtype ? DIFFERS_IN_DTYPE : 0;
    bool dense = is_row_major(left) && is_row_major(right);
    if (dense && count_elements(left) == count_elements(right) && left->rank != right->rank)
        return differences; // flattened, or the reverse
    size_t bytes = (size_t)left->rank * sizeof(int64_t);
    if (left->rank != right->rank || memcmp(left->shape, right->shape, bytes) != 0)
        return differences | DIFFERS_IN_SHAPE;
    if (dense || memcmp(left->strides, right->strides, bytes) == 0)
        return differences;
    return differences | (repeats_elements(left) || repeats_elements(right) ? DIFFERS_IN_SHAPE
                                                                            : DIFFERS_IN_LAYOUT);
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

static void pair_renamed(GuestMap *map, const Case *guest, const Case *host, unsigned allowed,
                         bool *taken) {
    for (int i = 0; i < guest->storage_count; i++) {
        const CaseTensor *own = owner_of(guest, i);
        GuestStorage *storage = &map->storages[i];
        for (int k = 0; storage->partner < 0 && !own->scratch && k < host->storage_count; k++) {
            unsigned differences = find_differences(&own->tensor, &owner_of(host, k)->tensor);
            if (taken[k] || owner_of(host, k)->scratch || (differences & ~allowed))
                continue;
            *storage = (GuestStorage){k, differences};
            taken[k] = true;
        }
    }
}

GuestMap guest_map(Arena *arena, const Case *guest, const Case *host) {
    GuestMap map = {.storages = ARENA_ARRAY(arena, GuestStorage, guest->storage_count),
                    .same_inputs = true,
                    .same_order = guest->storage_count == host->storage_count};
    bool *taken = ARENA_ARRAY(arena, bool, host->storage_count);
    for (int i = 0; i < guest->storage_count; i++) {
        const CaseTensor *own = owner_of(guest, i);
        int partner = find_by_name(host, own->name);
        map.storages[i].partner = -1;
        if (partner < 0)
            continue;
        taken[partner] = true;
        unsigned differences = find_differences(&own->tensor, &owner_of(host, partner)->tensor);
        if (!differences || !owner_of(host, partner)->scratch)
            map.storages[i] = (GuestStorage){partner, differences};
    }
    pair_renamed(&map, guest, host, 0, taken);
    pair_renamed(&map, guest, host, DIFFERS_IN_DTYPE | DIFFERS_IN_LAYOUT, taken);
    for (int i = 0; i < guest->storage_count; i++) {
        int place = guest_place(&map, i);
        map.same_inputs &=
            place >= 0 && are_filled_alike(&guest->storages[i], &host->storages[place]);
        map.same_order &= place == i;
    }
    return map;
}

int guest_place(const GuestMap *map, int storage) {
    return map->storages[storage].differences ? -1 : map->storages[storage].partner;
}
