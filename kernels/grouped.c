// References for grouped.py, in double precision.
#include "strop_reference.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    StropTensor q, k, v, o;
    int64_t width, group;
    double scale;
} Attention;

static Attention attention_of(const StropCall *call) {
    return (Attention){strop_tensor(call, "q"),  strop_tensor(call, "k"),
                       strop_tensor(call, "v"),  strop_tensor(call, "o"),
                       strop_integer(call, "D"), strop_integer(call, "GROUP"),
                       strop_real(call, "scale")};
}

typedef struct {
    int64_t row; // of k and v, taken as rows of `width`
    double score;
} Key;

static void attend(const Attention *all, int64_t query, Key *keys, int64_t count) {
    int64_t width = all->width;
    double peak = -INFINITY, mass = 0;
    for (Key *key = keys; key < keys + count; key++) {
        for (int64_t d = 0; d < width; d++)
            key->score += all->scale * strop_get(&all->q, query * width + d) *
                          strop_get(&all->k, key->row * width + d);
        peak = fmax(peak, key->score);
    }
    for (Key *key = keys; key < keys + count; key++) {
        key->score = exp(key->score - peak);
        mass += key->score;
    }
    for (int64_t d = 0; d < width; d++) {
        double sum = 0;
        for (const Key *key = keys; key < keys + count; key++)
            sum += key->score * strop_get(&all->v, key->row * width + d);
        strop_set(&all->o, query * width + d, sum / mass);
    }
}

static Key *allocate_keys(int64_t count) {
    Key *keys = calloc((size_t)count, sizeof *keys);
    if (!keys)
        abort();
    return keys;
}

void grouped_attention(const StropCall *call) {
    Attention all = attention_of(call);
    int64_t length = all.q.shape[1];
#pragma omp parallel for schedule(dynamic)
    for (int64_t query = 0; query < all.q.shape[0] * length; query++) {
        int64_t count = query % length + 1;
        Key *keys = allocate_keys(count);
        for (int64_t i = 0; i < count; i++)
            keys[i].row = query / length / all.group * length + i;
        attend(&all, query, keys, count);
        free(keys);
    }
}

void paged_decode(const StropCall *call) {
    Attention all = attention_of(call);
    StropTensor pages = strop_tensor(call, "pages"), lengths = strop_tensor(call, "lengths");
    int64_t heads = all.q.shape[1], page_size = all.k.shape[1];
#pragma omp parallel for schedule(dynamic)
    for (int64_t query = 0; query < all.q.shape[0] * heads; query++) {
        int64_t sequence = query / heads, count = (int64_t)strop_get(&lengths, sequence);
        Key *keys = allocate_keys(count);
        for (int64_t i = 0; i < count; i++) {
            int64_t page = (int64_t)strop_get(&pages, sequence * pages.shape[1] + i / page_size);
            keys[i].row =
                (page * page_size + i % page_size) * all.k.shape[2] + query % heads / all.group;
        }
        attend(&all, query, keys, count);
        free(keys);
    }
}
