// The tables of vLLM and SGLang. Each engine finds a table by its file's name, and falls back to
// defaults when the name is off by a character. So nothing in a name is guessed: what the results
// do not say must come from --keys. Each passes a row to its kernel whole, and raises on a tunable
// too many or too few.
#include "builder/builder.h"
#include "export/formats.h"
#include "spec/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef enum { ENGINE_VLLM, ENGINE_SGLANG, ENGINE_COUNT } Engine;

static const char *const engine_names[] = {"vLLM", "SGLang"};
static const char *const known_keys[] = {
    "M", "E", "N", "K", "dtype", "block_shape", "down", "per_channel_quant", "triton"};
static const char *const required_tunables[] = {"BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K",
                                                "GROUP_SIZE_M"};
static const char *const launch_options[] = {"num_warps", "num_stages", "num_ctas", "maxnreg"};

typedef struct {
    const char *name;
    const char *with_experts[ENGINE_COUNT]; // in a table's name; NULL if the name has no dtype
    bool has_dense[ENGINE_COUNT];
    bool has_integer_weights; // and 16-bit activations, for which there is a kernel of its own
} Quantisation;

static const Quantisation quantisations[] = {
    {.name = "fp16"},
    {.name = "bf16"},
    {.name = "fp32", {"float32", "float32"}},
    {.name = "fp8_w8a8", {"fp8_w8a8", "fp8_w8a8"}, {true, true}},
    {.name = "fp8_w8a16", {"fp8_w8a16", NULL}},
    {.name = "int8_w8a8", {NULL, "int8_w8a8"}, {false, true}},
    {.name = "int8_w8a16", {"int8_w8a16", "int8_w8a16"}, .has_integer_weights = true},
    {.name = "int4_w4a16", {"int4_w4a16", "int4_w4a16"}, .has_integer_weights = true},
};

typedef struct {
    FormatExport *export;
    Arena *arena;
    Engine engine;
    const json_t *keys;
    const char *installed_triton; // once it has been asked for
    // Of the run at hand.
    TritonWinner winner;
    const Quantisation *dtype;
    bool is_dense; // a block-quantised product, named by N and K; a layer with experts has E and N
} Layer;

static bool is_among(const char *name, const char *const *names, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static void warn_once(const Layer *layer, const char *text) {
    Warnings *warnings = &layer->export->warnings;
    const char *warning = arena_format(layer->arena, "warning: %s", text);
    if (!is_among(warning, warnings->items, warnings->count))
        LIST_PUSH(layer->arena, warnings, warning);
}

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

static bool read_dtype(Layer *layer, Error *error) {
    const char *dtype = json_string_value(key_value(layer, "dtype"));
    Text choices = {.arena = layer->arena};
    for (int i = 0; i < COUNT_OF(quantisations); i++) {
        layer->dtype = &quantisations[i];
        if (dtype && strcmp(dtype, layer->dtype->name) == 0)
            return true;
        text_format(&choices, "%s%s", i ? "|" : "", layer->dtype->name);
    }
    return fail(error, ERROR_INPUT, "expected --keys dtype=%s", choices.data);
}

static bool read_switch(const Layer *layer, const char *key, bool *on, Error *error) {
    const json_t *value = key_value(layer, key);
    *on = json_is_true(value) || json_integer_value(value);
    return !value || json_is_boolean(value) || json_is_integer(value) ||
           fail(error, ERROR_INPUT, "expected --keys %s=true or %s=false", key, key);
}

// ---- Names

// SGLang keeps the tables of experts apart for each release of Triton.
static bool append_folder(Layer *layer, Text *name, Error *error) {
    const RunCompiler *tuned = run_find_compiler(layer->winner.run, "triton");
    const json_t *given = json_object_get(layer->keys, "triton");
    const char *version = given ? json_get_string(layer->keys, "triton")
                          : strcmp(tuned->name, "triton") == 0 && *tuned->version
                              ? tuned->version
                              : layer->installed_triton;
    if (!version) {
        Builder *builder = builder_create();
        CompilerRelease release;
        if (builder_release(builder, COMPILER_TRITON, &(Target){.kind = TARGET_CUDA}, &release,
                            error))
            version = layer->installed_triton = arena_string(layer->arena, release.version);
        builder_destroy(builder);
    }
    if (!version || !*version || strchr(version, '/'))
        return fail(error, ERROR_INPUT,
                    "expected the release of Triton that SGLang runs, such as --keys triton=3.6.0");
    text_append(name, "configs/triton_");
    for (const char *at = version; *at; at++)
        text_format(name, "%c", *at == '.' ? '_' : *at);
    text_append(name, "/");
    return true;
}

static bool append_sizes(const Layer *layer, Text *name, Error *error) {
    int64_t first, second;
    TRY(read_size(layer, layer->is_dense ? "N" : "E", &first, error) &&
        read_size(layer, layer->is_dense ? "K" : "N", &second, error));
    // SGLang counts the bytes of packed weights.
    if (!layer->is_dense && layer->engine == ENGINE_SGLANG &&
        strcmp(layer->dtype->name, "int4_w4a16") == 0)
        second /= 2;
    text_format(name, layer->is_dense ? "N=%" PRId64 ",K=%" PRId64 : "E=%" PRId64 ",N=%" PRId64,
                first, second);
    return true;
}

static bool append_device(const Layer *layer, Text *name, Error *error) {
    char *device = arena_string(layer->arena, layer->winner.run->device.name);
    bool is_vllm = layer->engine == ENGINE_VLLM;
    if (*layer->winner.run->target && !run_is_on_gpu(layer->winner.run))
        warn_once(layer, arena_format(layer->arena,
                                      "these winners were not timed on a GPU, and %s looks for no "
                                      "table of '%s'",
                                      engine_names[layer->engine], device));
    if (!is_vllm && strchr(device, '/'))
        return fail(error, ERROR_INPUT, "SGLang cannot name a file after '%s'", device);
    for (char *at = device; (at = strpbrk(at, " /"));) {
        const char *next = at + (is_vllm ? strspn(at, " /") : 1);
        memmove(at + 1, next, strlen(next) + 1);
        *at = '_';
    }
    bool is_shortened =
        is_vllm && !layer->is_dense && strstr(arena_format(layer->arena, "_%s_", device), "_H200_");
    text_format(name, ",device_name=%s", is_shortened ? "NVIDIA_H200" : device);
    return true;
}

static void append_dtype(const Layer *layer, Text *name) {
    const Quantisation *dtype = layer->dtype;
    const char *engine = engine_names[layer->engine];
    const char *part = dtype->with_experts[layer->engine];
    if (part || layer->is_dense)
        text_format(name, ",dtype=%s", layer->is_dense ? dtype->name : part);
    if (layer->is_dense && !dtype->has_dense[layer->engine])
        warn_once(layer, arena_format(layer->arena, "%s reads no table for a dense product in %s",
                                      engine, dtype->name));
    if (!layer->is_dense && !part && strchr(dtype->name, '_'))
        warn_once(layer, arena_format(layer->arena,
                                      "%s names a table for %s as it names one for fp16 and bf16, "
                                      "so keep the two in different folders",
                                      engine, dtype->name));
}

static bool append_block_shape(const Layer *layer, Text *name, Error *error) {
    const json_t *block = key_value(layer, "block_shape");
    json_int_t n = 0, k = 0;
    if ((block && json_unpack((json_t *)block, "[II!]", &n, &k)) || (layer->is_dense && !(n && k)))
        return fail(error, ERROR_INPUT, "expected --keys block_shape=[N,K], such as [128,128]");
    if (n && k)
        text_format(name, ",block_shape=[%lld,%s%lld]", n,
                    layer->engine == ENGINE_SGLANG ? " " : "", k);
    return true;
}

static bool write_name(Layer *layer, Text *name, Error *error) {
    bool is_sglang_moe = layer->engine == ENGINE_SGLANG && !layer->is_dense;
    bool is_down, is_per_channel;
    TRY(read_switch(layer, "down", &is_down, error) &&
        read_switch(layer, "per_channel_quant", &is_per_channel, error));
    TRY(!is_sglang_moe || append_folder(layer, name, error));
    TRY(append_sizes(layer, name, error) && append_device(layer, name, error));
    append_dtype(layer, name);
    TRY(append_block_shape(layer, name, error));
    text_format(name, "%s%s.json", is_sglang_moe && is_per_channel ? ",per_channel_quant=True" : "",
                is_down && !layer->is_dense ? "_down" : "");
    return true;
}

// ---- Rows

static bool fit_row(const Layer *layer, json_t *row, Error *error) {
    const char *engine = engine_names[layer->engine];
    for (int i = 0; i < COUNT_OF(required_tunables); i++)
        if (!json_object_get(row, required_tunables[i]))
            return fail(error, ERROR_INPUT, "%s needs a tunable named %s", engine,
                        required_tunables[i]);
    // Only vLLM's kernel for integer weights takes SPLIT_K from the row, and it does not split.
    if (json_integer_value(json_object_get(row, "SPLIT_K")) == 1)
        json_object_del(row, "SPLIT_K");
    EACH_MEMBER(row, tunable, value) {
        if (!is_among(tunable, required_tunables, COUNT_OF(required_tunables)) &&
            !is_among(tunable, launch_options, COUNT_OF(launch_options)))
            warn_once(layer,
                      arena_format(layer->arena,
                                   "%s's own kernel may ignore the tunable %s, or raise on it",
                                   engine, tunable));
    }
    if (layer->engine == ENGINE_VLLM && !layer->is_dense && layer->dtype->has_integer_weights &&
        !json_object_get(row, "SPLIT_K"))
        json_object_set_new(row, "SPLIT_K", json_integer(1));
    return true;
}

static bool add_run(Layer *layer, json_t *tables, Error *error) {
    Text name = {.arena = layer->arena};
    int64_t tokens;
    layer->is_dense = !key_value(layer, "E") && key_value(layer, "K");
    TRY(read_size(layer, "M", &tokens, error) && read_dtype(layer, error) &&
        write_name(layer, &name, error));
    if (!json_object_get(tables, name.data))
        json_object_set_new(tables, name.data, json_object());
    json_t *table = json_object_get(tables, name.data);
    const char *row = arena_format(layer->arena, "%" PRId64, tokens);
    if (json_object_get(table, row))
        return fail(error, ERROR_INPUT,
                    "an earlier run also gives M=%s of %s: export the two separately", row,
                    name.data);
    json_object_set_new(table, row, format_plain_config(&layer->winner));
    return fit_row(layer, json_object_get(table, row), error);
}

// ---- Tables

static int by_number(const void *left, const void *right) {
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

// An engine breaks a tie between two token counts by their order in the file.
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
    for (int i = 0; i < keys->count; i++)
        if (!is_among(keys->items[i].name, known_keys, COUNT_OF(known_keys)))
            return fail(
                error, ERROR_INPUT,
                "expected M, E, N, K, dtype, block_shape, down, per_channel_quant or triton, "
                "found %s",
                keys->items[i].name);
    return true;
}

static bool export_tables(FormatExport *export, Engine engine, Error *error) {
    Arguments literals;
    TRY(read_keys(export, &literals, error) || fail_within(error, "--keys"));
    TritonWinners winners = {0};
    TRY(format_winners_for_triton(export, &winners, error));
    json_t *keys = literals_to_json(literals), *tables = json_object();
    bool ok = true;
    Layer layer = {.export = export, .arena = export->arena, .engine = engine, .keys = keys};
    for (int i = 0; ok && i < winners.count; i++) {
        layer.winner = winners.items[i];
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

bool vllm_export(FormatExport *export, Error *error) {
    return export_tables(export, ENGINE_VLLM, error);
}

bool sglang_export(FormatExport *export, Error *error) {
    return export_tables(export, ENGINE_SGLANG, error);
}
