// vLLM finds a table by its file's name, and falls back to defaults when the name is off by a
// character. So nothing in a name is guessed: what the results do not say must come from --keys.
#include "export/formats.h"
#include "spec/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const known_keys[] = {"M", "E", "N", "K", "dtype", "block_shape"};
static const char *const required_tunables[] = {"BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K",
                                                "GROUP_SIZE_M"};

// Each dtype, and its part of the name.
static const char *const dtypes[][2] = {
    {"fp16", ""},
    {"bf16", ""},
    {"fp32", ",dtype=float32"},
    {"fp8_w8a8", ",dtype=fp8_w8a8"},
    {"fp8_w8a16", ",dtype=fp8_w8a16"},
    {"int8_w8a8", ",dtype=int8_w8a8"},
    {"int8_w8a16", ",dtype=int8_w8a16"},
    {"int4_w4a16", ",dtype=int4_w4a16"},
};

typedef struct {
    Arena *arena;
    const json_t *keys;
    TritonWinner winner;
} Layer;

// From --keys, where a word may name a variable, else the shape's variable of this name.
static const json_t *key_value(const Layer *layer, const char *key) {
    const json_t *shape = layer->winner.run->shape;
    const json_t *given = json_object_get(layer->keys, key);
    const json_t *named = json_object_get(shape, given ? json_get_string(layer->keys, key) : key);
    return named ? named : given;
}

static bool read_size(const Layer *layer, const char *key, int64_t *size, Error *error) {
    *size = json_integer_value(key_value(layer, key));
    return *size > 0 || fail(error, ERROR_INPUT,
                             "expected a positive integer %s among the shape's variables, or "
                             "--keys %s=NUMBER or %s=VARIABLE",
                             key, key, key);
}

static bool append_dtype(const Layer *layer, Text *name, Error *error) {
    const char *dtype = json_string_value(key_value(layer, "dtype"));
    Text choices = {.arena = layer->arena};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        if (dtype && strcmp(dtype, dtypes[i][0]) == 0) {
            text_append(name, dtypes[i][1]);
            return true;
        }
        text_format(&choices, "%s%s", i ? "|" : "", dtypes[i][0]);
    }
    return fail(error, ERROR_INPUT, "expected --keys dtype=%s", choices.data);
}

static bool append_block_shape(const Layer *layer, bool required, Text *name, Error *error) {
    const json_t *block = key_value(layer, "block_shape");
    json_int_t n = 0, k = 0;
    if ((block && json_unpack((json_t *)block, "[II!]", &n, &k)) || (required && !(n && k)))
        return fail(error, ERROR_INPUT, "expected --keys block_shape=[N,K], such as [128,128]");
    if (n && k)
        text_format(name, ",block_shape=[%lld,%lld]", n, k);
    return true;
}

static const char *device_name(const Layer *layer) {
    char *name = arena_string(layer->arena, layer->winner.run->device.name);
    for (char *at = name; (at = strpbrk(at, " /"));) {
        const char *next = at + strspn(at, " /");
        memmove(at + 1, next, strlen(next) + 1);
        *at = '_';
    }
    return strstr(arena_format(layer->arena, "_%s_", name), "_H200_") ? "NVIDIA_H200" : name;
}

// A layer with experts is named by E and N, and a dense block-quantised product by N and K.
static bool write_name(const Layer *layer, Text *name, Error *error) {
    bool dense = !key_value(layer, "E") && key_value(layer, "K");
    const char *const *sizes = dense ? (const char *[]){"N", "K"} : (const char *[]){"E", "N"};
    for (int i = 0; i < 2; i++) {
        int64_t size;
        TRY(read_size(layer, sizes[i], &size, error));
        text_format(name, "%s=%" PRId64 ",", sizes[i], size);
    }
    text_format(name, "device_name=%s", device_name(layer));
    TRY(append_dtype(layer, name, error) && append_block_shape(layer, dense, name, error));
    text_append(name, ".json");
    return true;
}

static bool add_run(const Layer *layer, json_t *tables, Error *error) {
    Text name = {.arena = layer->arena};
    int64_t tokens;
    TRY(read_size(layer, "M", &tokens, error) && write_name(layer, &name, error));
    if (!json_object_get(tables, name.data))
        json_object_set_new(tables, name.data, json_object());
    json_t *table = json_object_get(tables, name.data);
    const char *row = arena_format(layer->arena, "%" PRId64, tokens);
    if (json_object_get(table, row))
        return fail(error, ERROR_INPUT,
                    "an earlier run also gives M=%s of %s: export the two separately", row,
                    name.data);
    json_object_set_new(table, row, format_plain_config(&layer->winner));
    for (int i = 0; i < COUNT_OF(required_tunables); i++)
        if (!json_object_get(json_object_get(table, row), required_tunables[i]))
            return fail(error, ERROR_INPUT, "vLLM needs a tunable named %s", required_tunables[i]);
    return true;
}

static int by_number(const void *left, const void *right) {
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

// vLLM breaks a tie between two token counts by their order in the file.
static void add_table(FormatExport *export, const char *name, json_t *table) {
    const char **rows = ARENA_ARRAY(export->arena, const char *, json_object_size(table));
    size_t count = 0;
    EACH_MEMBER(table, row, config) {
        rows[count++] = row;
    }
    qsort((void *)rows, count, sizeof *rows, by_number);
    json_t *sorted = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set(sorted, rows[i], json_object_get(table, rows[i]));
    format_add_json(export, arena_string(export->arena, name), sorted, 1);
    json_decref(sorted);
}

static bool read_keys(const FormatExport *export, Arguments *keys, Error *error) {
    TRY(literals_parse(export->arena, export->keys ? export->keys : "", keys, error));
    for (int i = 0; i < keys->count; i++) {
        bool known = false;
        for (int k = 0; k < COUNT_OF(known_keys); k++)
            known |= strcmp(keys->items[i].name, known_keys[k]) == 0;
        if (!known)
            return fail(error, ERROR_INPUT, "expected M, E, N, K, dtype or block_shape, found %s",
                        keys->items[i].name);
    }
    return true;
}

bool vllm_export(FormatExport *export, Error *error) {
    Arguments literals;
    TRY(read_keys(export, &literals, error) || fail_within(error, "--keys"));
    TritonWinners winners = {0};
    TRY(format_winners_for_triton(export, &winners, error));
    json_t *keys = literals_to_json(literals), *tables = json_object();
    bool ok = true;
    for (int i = 0; ok && i < winners.count; i++) {
        Layer layer = {export->arena, keys, winners.items[i]};
        ok = add_run(&layer, tables, error) ||
             fail_within(error, "%s", run_name(export->arena, layer.winner.run));
    }
    EACH_MEMBER(tables, name, table) {
        add_table(export, name, table);
    }
    json_decref(tables);
    json_decref(keys);
    return ok;
}
