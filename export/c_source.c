#include "export/c_source.h"

#include "base/embed.h"
#include "base/version.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

EMBED_TEXT(export_runtime_text, "export/runtime.c.in");
EMBED_TEXT(export_launch_layout_text, "base/launch_layout.h");
EMBED_TEXT(export_launch_header_text, "launcher/cuda/launch.h");
EMBED_TEXT(export_launch_source_text, "launcher/cuda/launch.c");
EMBED_TEXT(export_choice_text, "launcher/choice.h");

// The launcher's own sources, which the runtime includes.
static const struct {
    const char *line, *text;
} shared_sources[] = {
    {"#include \"base/launch_layout.h\"\n", export_launch_layout_text},
    {"#include \"launcher/cuda/launch.h\"\n", export_launch_header_text},
    {"#include \"launcher/cuda/launch.c\"\n", export_launch_source_text},
    {"#include \"launcher/choice.h\"\n", export_choice_text},
};

static const struct {
    const char *name, *code;
} operations[TERM_KIND_COUNT] = {
#define X(name, code) [TERM_##name] = {#name, #code},
    FORMULA_OPERATIONS(X)
#undef X
};

static const char *identifier(Arena *arena, const char *name) {
    Text text = {.arena = arena};
    text_append(&text, isdigit((unsigned char)*name) || !*name ? "_" : "");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        if (*at >= 0x80)
            text_format(&text, "%02x", *at);
        else
            text_format(&text, "%c", isalnum(*at) ? *at : '_');
    return text.data;
}

// Safe in a string literal, and at the end of a line comment.
static const char *quoted(Arena *arena, const char *string) {
    Text text = {.arena = arena};
    text_append(&text, "\"");
    for (const unsigned char *at = (const unsigned char *)string; *at; at++)
        if (isprint(*at) && !strchr("\"\\?", *at))
            text_format(&text, "%c", *at);
        else
            text_format(&text, "\\%03o", *at);
    text_append(&text, "\"");
    return text.data;
}

static const char *literal(Arena *arena, int64_t value) {
    return value == INT64_MIN ? "INT64_MIN" : arena_format(arena, "%" PRId64, value);
}

// ---- The header

static const char header_opening[] =
    "// Tuned kernels, written by strop " STROP_VERSION ". Link with -lcuda. For each NAME:\n"
    "//\n"
    "// NAME_load loads its winners into the current CUDA context, or returns\n"
    "// CUDA_ERROR_NO_BINARY_FOR_GPU if it was not tuned on this GPU's architecture.\n"
    "//\n"
    "// NAME_launch queues one launch on a CUstream or cudaStream_t. The tensors are device\n"
    "// addresses, laid out as the spec says. It returns CUDA_ERROR_NOT_FOUND at an untuned "
    "shape,\n"
    "// and CUDA_ERROR_INVALID_VALUE for a misaligned tensor. It is thread-safe, and can be "
    "captured\n"
    "// in a CUDA graph.\n"
    "//\n"
    "// NAME_launch_nearest falls back to the winner of the nearest shape whose binary and whose\n"
    "// spec's conditions allow this one. Nothing has verified that it is correct there.\n"
    "#pragma once\n\n#include <cuda.h>\n#include <stdint.h>\n\n"
    "#ifdef __cplusplus\nextern \"C\" {\n#endif\n";

// A spec's names may be C keywords or macros, so in code they carry a prefix.
static void write_signature(const BundleKernel *kernel, const char *suffix, Text *out) {
    Arena *arena = out->arena;
    const char *name = identifier(arena, kernel->name);
    text_format(out, "CUresult %s_launch%s(const %s_kernel *kernel, CUstream stream", name, suffix,
                name);
    for (int i = 0; i < kernel->variables.count; i++)
        text_format(out, "%sint64_t shape_%s", i ? ", " : ",\n    ",
                    identifier(arena, kernel->variables.items[i]));
    for (int i = 0; i < kernel->tensors.count; i++) {
        const BundleTensor *tensor = &kernel->tensors.items[i];
        text_format(out, ",\n    %svoid *tensor_%s /* %s%s */",
                    tensor->effects & ~EFFECT_READ ? "" : "const ", identifier(arena, tensor->name),
                    dtype_name(tensor->dtype),
                    tensor->effects & EFFECT_ATOMIC ? ", updated in place" : "");
    }
    text_append(out, ")");
}

static void write_declarations(const BundleKernel *kernel, Text *out) {
    Arena *arena = out->arena;
    const char *name = identifier(arena, kernel->name);
    text_format(out, "\n// %s is tuned at:\n", name);
    for (int i = 0; i < kernel->winners.count; i++) {
        const Winner *winner = &kernel->winners.items[i];
        text_append(out, "//  ");
        for (int k = 0; k < winner->variable_count; k++)
            text_format(out, " %s=%" PRId64, identifier(arena, kernel->variables.items[k]),
                        winner->shape[k]);
        text_format(out, " on %s: %s\n", quoted(arena, winner->device),
                    quoted(arena, winner->config));
    }
    text_format(
        out,
        "typedef struct %1$s_kernel %1$s_kernel;\nCUresult %1$s_load(%1$s_kernel **kernel);\n"
        "void %1$s_unload(%1$s_kernel *kernel);\n",
        name);
    write_signature(kernel, "", out);
    text_append(out, ";\n");
    write_signature(kernel, "_nearest", out);
    text_append(out, ";\n");
}

// ---- One winner. Arrays end in a spare element, since C has no empty ones.

static void write_term(const Term *term, int index, Text *out) {
    const int *operands = term->operands;
    text_format(out, "    t[%d] = ", index);
    if (term->kind == TERM_CONSTANT)
        text_format(out, "%s;\n", literal(out->arena, term->value));
    else if (term->kind == TERM_VARIABLE)
        text_format(out, "shape[%" PRId64 "];\n", term->value);
    else
        text_format(out, "term_%s(t[%d], t[%d], t[%d], &ok);\n", operations[term->kind].name,
                    operands[0], operands[1], operands[2]);
}

static void write_prepare(const Winner *winner, const char *name, Text *out) {
    text_format(out,
                "static bool %s_prepare(const int64_t *shape, uint64_t *values, int64_t *grid) {\n"
                "    int64_t t[%d];\n    int ok = 1;\n    (void)shape, (void)values;\n",
                name, winner->formula.count);
    for (int i = 0; i < winner->formula.count; i++)
        write_term(&winner->formula.items[i], i, out);
    text_format(out, "    if (!ok || !t[%d])\n        return false;\n", winner->holds);
    for (int i = 0; i < winner->source_count; i++)
        if (winner->sources[i].tensor < 0)
            text_format(out, "    values[%d] = (uint64_t)t[%d];\n", i, winner->sources[i].term);
    for (int axis = 0; axis < 3; axis++)
        text_format(out, "    grid[%d] = t[%d];\n", axis, winner->grid[axis]);
    text_append(out, "    return true;\n}\n");
}

static void write_launch_terms(const LaunchTerm *terms, int rank, Text *out) {
    for (int axis = 0; axis < rank; axis++)
        text_format(out, "%s{%s, %d, %d}", axis ? ", " : "{",
                    literal(out->arena, terms[axis].factor), terms[axis].parameter,
                    terms[axis].second);
    text_append(out, "}, ");
}

static void write_maps(const KernelImage *image, const char *name, Text *out) {
    text_format(out, "static const TensorMap %s_maps[] = {\n", name);
    for (int i = 0; i < image->tensor_map_count; i++) {
        const TensorMap *map = &image->tensor_maps[i];
        text_format(out, "    {%d, %d, %d, ", map->base, map->element_bytes, map->rank);
        write_launch_terms(map->extents, map->rank, out);
        write_launch_terms(map->strides, map->rank, out);
        for (int axis = 0; axis < map->rank; axis++)
            text_format(out, "%s%d", axis ? ", " : "{", map->box[axis]);
        text_format(out, "}, %d, %d},\n", map->swizzle_bytes, map->data_type);
    }
    text_append(out, "};\n");
}

static void write_passed(const KernelImage *image, const char *name, Text *out) {
    text_format(out, "static const Passed %s_passed[] = {", name);
    for (int i = 0; i < image->passed_count; i++)
        text_format(out, "{(PassKind)%d, %s}, ", image->passed[i].kind,
                    literal(out->arena, image->passed[i].value));
    text_append(out, "};\n");
}

static void write_data(const Winner *winner, const char *name, Text *out) {
    enum { BYTES_PER_LINE = 32 };
    const KernelImage *image = &winner->image;
    text_format(out, "static const int64_t %s_shape[] = {", name);
    for (int i = 0; i < winner->variable_count; i++)
        text_format(out, "%s, ", literal(out->arena, winner->shape[i]));
    text_format(out, "0};\nstatic const Source %s_sources[] = {", name);
    for (int i = 0; i < winner->source_count; i++)
        text_format(out, "{%d, %d}, ", winner->sources[i].tensor, image->parameters[i].divisor);
    text_append(out, "{0, 0}};\n");
    if (image->tensor_map_count)
        write_maps(image, name, out);
    if (image->passed_count)
        write_passed(image, name, out);
    text_format(out, "static const unsigned char %s_binary[] __attribute__((aligned(16))) = {",
                name);
    for (size_t i = 0; i < image->binary_bytes; i++)
        text_format(out, "%s%d,", i % BYTES_PER_LINE ? "" : "\n",
                    ((const unsigned char *)image->binary)[i]);
    text_append(out, "0};\n");
}

static void write_row(const Winner *winner, const char *name, Text *out) {
    Arena *arena = out->arena;
    LaunchLayout layout = image_launch_layout(&winner->image);
    text_format(out, "    {%s, %d, %s_shape, %s_prepare, %s_binary, %s, %s_sources,\n",
                quoted(arena, winner->device), winner->architecture, name, name, name,
                quoted(arena, winner->image.entry), name);
    text_format(out, "     {%d, %s, %d, %s, %d, {%u, %u, %u}, %u, %d, %d, %d, %d, %u}, %d, %d},\n",
                layout.parameter_count,
                layout.tensor_map_count ? arena_format(arena, "%s_maps", name) : "NULL",
                layout.tensor_map_count,
                layout.passed_count ? arena_format(arena, "%s_passed", name) : "NULL",
                layout.passed_count, layout.block[0], layout.block[1], layout.block[2],
                layout.blocks_per_program, layout.shared_bytes, layout.is_persistent,
                layout.is_paired, layout.programs_per_block, layout.launch_flags,
                image_maps_all_memory(&winner->image), winner->is_fallback);
}

// ---- One spec

#define LOADING                                                                                   \
    "\nstruct %1$s_kernel {\n    bool serves[%2$d];\n    Loaded loaded[%2$d];\n};\n\n"            \
    "void %1$s_unload(%1$s_kernel *kernel) {\n"                                                   \
    "    if (kernel)\n        unload_all(kernel->loaded, %2$d);\n    free(kernel);\n}\n\n"        \
    "CUresult %1$s_load(%1$s_kernel **kernel) {\n"                                                \
    "    *kernel = (%1$s_kernel *)calloc(1, sizeof **kernel);\n"                                  \
    "    if (!*kernel)\n        return CUDA_ERROR_OUT_OF_MEMORY;\n"                               \
    "    CUresult status = load_all(%1$s_winners, %2$d, (*kernel)->serves, (*kernel)->loaded);\n" \
    "    if (status) {\n        %1$s_unload(*kernel);\n        *kernel = NULL;\n    }\n"          \
    "    return status;\n}\n"

#define LAUNCHING                                                                                \
    "    uint64_t values[MAX_SOURCES + 1];\n    int64_t grid[3];\n"                              \
    "    int i = choose(%1$s_winners, kernel->serves, %2$d, shape, %3$d, %4$d, values, grid);\n" \
    "    return i < 0 ? CUDA_ERROR_NOT_FOUND\n"                                                  \
    "                 : launch(&%1$s_winners[i], &kernel->loaded[i], values, grid, tensors, "    \
    "stream);\n}\n"

static void write_launch(const BundleKernel *kernel, bool nearest, Text *out) {
    Arena *arena = out->arena;
    text_append(out, "\n");
    write_signature(kernel, nearest ? "_nearest" : "", out);
    text_append(out, " {\n    const int64_t shape[] = {");
    for (int i = 0; i < kernel->variables.count; i++)
        text_format(out, "shape_%s, ", identifier(arena, kernel->variables.items[i]));
    text_append(out, "0};\n    const void *const tensors[] = {");
    for (int i = 0; i < kernel->tensors.count; i++)
        text_format(out, "tensor_%s, ", identifier(arena, kernel->tensors.items[i].name));
    text_append(out, "NULL};\n");
    text_format(out, LAUNCHING, identifier(arena, kernel->name), kernel->winners.count,
                kernel->variables.count, nearest);
}

static void write_definitions(const BundleKernel *kernel, Text *out) {
    Arena *arena = out->arena;
    const char *name = identifier(arena, kernel->name);
    Text rows = {.arena = arena};
    for (int i = 0; i < kernel->winners.count; i++) {
        const Winner *winner = &kernel->winners.items[i];
        const char *own_name = arena_format(arena, "%s_%d", name, i);
        text_format(out, "\n// ---- %s: %s\n\n", own_name, quoted(arena, winner->config));
        write_prepare(winner, own_name, out);
        write_data(winner, own_name, out);
        write_row(winner, own_name, &rows);
    }
    text_format(out, "\nstatic const Winner %s_winners[] = {\n%s};\n", name, text_string(&rows));
    text_format(out, LOADING, name, kernel->winners.count);
    write_launch(kernel, false, out);
    write_launch(kernel, true, out);
}

// Copies a source, with each shared source in place of its first #include. Other includes of
// strop's files are dropped: the runtime itself defines what the launch needs of driver.h.
static void write_inlined(const char *source, bool *is_written, Text *out) {
    const char *include = "#include \"";
    for (const char *line = source, *end; (end = strchr(line, '\n')); line = end + 1) {
        size_t length = (size_t)(end + 1 - line);
        for (int i = 0; i < COUNT_OF(shared_sources); i++)
            if (!is_written[i] && strncmp(line, shared_sources[i].line, length) == 0) {
                is_written[i] = true;
                write_inlined(shared_sources[i].text, is_written, out);
            }
        if (strncmp(line, include, strlen(include)) != 0 &&
            strncmp(line, "#pragma once\n", length) != 0)
            text_format(out, "%.*s", (int)length, line);
    }
}

static void write_preamble(const Bundle *bundle, const char *header_name, Text *out) {
    int sources = 0;
    bool uses_maps = false, is_written[COUNT_OF(shared_sources)] = {0};
    for (int i = 0; i < bundle->count; i++)
        for (int k = 0; k < bundle->items[i].winners.count; k++) {
            const KernelImage *image = &bundle->items[i].winners.items[k].image;
            sources = image->parameter_count > sources ? image->parameter_count : sources;
            uses_maps |= image->tensor_map_count > 0;
        }
    text_format(out,
                "// Written by strop " STROP_VERSION ".\n#include \"%s\"\n\n#include <stdlib.h>\n"
                "#include <string.h>\n\n#define MAX_SOURCES %d\n#define USES_TENSOR_MAPS %d\n\n",
                header_name, sources, uses_maps);
    write_inlined(export_runtime_text, is_written, out);
    text_append(out, "\n");
    for (int kind = TERM_VARIABLE + 1; kind < TERM_KIND_COUNT; kind++)
        text_format(out,
                    "__attribute__((unused))\n"
                    "static inline int64_t term_%s(int64_t a, int64_t b, int64_t c, int *sound) {\n"
                    "    int ok = *sound;\n    int64_t result = %s;\n"
                    "    (void)b, (void)c;\n    *sound = ok;\n    return result;\n}\n",
                    operations[kind].name, operations[kind].code);
}

void c_source_write(const Bundle *bundle, const char *header_name, Text *header, Text *source) {
    text_append(header, header_opening);
    write_preamble(bundle, header_name, source);
    for (int i = 0; i < bundle->count; i++) {
        write_declarations(&bundle->items[i], header);
        write_definitions(&bundle->items[i], source);
    }
    text_append(header, "\n#ifdef __cplusplus\n}\n#endif\n");
}
