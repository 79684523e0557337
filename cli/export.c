#include "base/file.h"
#include "cli/commands.h"
#include "cli/shared/overwrite.h"
#include "export/c_source.h"
#include "export/formats.h"
#include "results/resolution.h"
#include "results/results.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    Arena *arena;
    RunStore *store;
    const char *const *paths; // of the results
    int path_count;
    const char *out, *keys;
    const char *spec; // the only one wanted, or NULL
} ExportCommand;

// Appends those that are wanted.
static bool read_runs(const ExportCommand *request, const char *path, Runs *runs, Error *error) {
    Runs all = {0};
    TRY(results_read(request->store, path, &all, error));
    for (int i = 0; i < all.count; i++) {
        Run *run = all.items[i];
        if (request->spec && strcmp(run->spec, request->spec) != 0)
            continue;
        LIST_PUSH(request->arena, runs, run);
        if (run->winner && run->reference.resolution > COARSE_RESOLUTION)
            fprintf(stderr,
                    "strop: warning: the winner of %s was checked with a resolution of %s\n",
                    run_name(request->arena, run),
                    resolution_format(request->arena, run->reference.resolution));
    }
    return true;
}

static void print_warnings(Warnings warnings) {
    for (int i = 0; i < warnings.count; i++)
        fprintf(stderr, "strop: %s\n", warnings.items[i]);
}

static bool collect(const ExportCommand *request, Bundle *bundle, Error *error) {
    Warnings warnings = {0};
    bool ok = true;
    for (int i = 0; ok && i < request->path_count; i++) {
        Runs runs = {0};
        ok = read_runs(request, request->paths[i], &runs, error) &&
             winners_collect(request->arena, request->paths[i], runs, bundle, &warnings, error);
    }
    print_warnings(warnings);
    return ok &&
           (bundle->count || fail(error, ERROR_INPUT, "there is no winner on a GPU to export"));
}

static bool write_product(const ExportCommand *request, const char *path, FileKind kind,
                          const Text *text, Error *error) {
    Arena *arena = request->arena;
    for (int i = 0; i < request->path_count; i++)
        if (strcmp(path_absolute(arena, path), path_absolute(arena, request->paths[i])) == 0)
            return fail(error, ERROR_INPUT, "--out: %s is one of the inputs", path);
    TRY(overwrite_check(path, kind, error) && folder_create(path_folder(arena, path), error) &&
        file_write(path, text->data, text->length, error));
    printf("wrote %s\n", path);
    return true;
}

static void print_contents(const Bundle *bundle) {
    for (int i = 0; i < bundle->count; i++) {
        const BundleKernel *kernel = &bundle->items[i];
        int count = 0;
        for (int k = 0; k < kernel->winners.count; k++)
            count += !kernel->winners.items[k].is_fallback;
        printf("%s: %d winner%s; shape", kernel->name, count, count == 1 ? "" : "s");
        for (int k = 0; k < kernel->variables.count; k++)
            printf(" %s", kernel->variables.items[k]);
        printf("; tensors");
        for (int k = 0; k < kernel->tensors.count; k++)
            printf(" %s", kernel->tensors.items[k].name);
        putchar('\n');
    }
}

static bool export_c(const ExportCommand *request, Error *error) {
    Arena *arena = request->arena;
    Bundle bundle = {0};
    Text header = {.arena = arena}, source = {.arena = arena};
    const char *stem = request->out ? request->out : "strop_kernels";
    if (path_has_suffix(stem, ".c") || path_has_suffix(stem, ".h"))
        stem = arena_substring(arena, stem, strlen(stem) - 2);
    else if (path_has_suffix(stem, "/") || folder_exists(stem))
        stem = path_join(arena, stem, "strop_kernels");
    const char *header_path = arena_format(arena, "%s.h", stem);
    TRY(collect(request, &bundle, error));
    c_source_write(&bundle, path_name(header_path), &header, &source);
    print_contents(&bundle);
    const char *source_path = arena_format(arena, "%s.c", stem);
    return overwrite_check(source_path, FILE_EXPORTED_C, error) &&
           write_product(request, header_path, FILE_EXPORTED_C, &header, error) &&
           write_product(request, source_path, FILE_EXPORTED_C, &source, error);
}

static bool export_bundle(const ExportCommand *request, Error *error) {
    Bundle bundle = {0};
    Text text = {.arena = request->arena};
    TRY(collect(request, &bundle, error));
    bundle_encode(&bundle, &text);
    print_contents(&bundle);
    return write_product(request, request->out ? request->out : "kernels.strop", FILE_BUNDLE, &text,
                         error);
}

// With no `folder`, the one file goes to --out itself.
static bool export_format(const ExportCommand *request, bool (*convert)(FormatExport *, Error *),
                          const char *folder, Error *error) {
    FormatExport export = {.arena = request->arena, .keys = request->keys};
    bool ok = true;
    for (int i = 0; ok && i < request->path_count; i++)
        ok = read_runs(request, request->paths[i], &export.runs, error);
    ok = ok && convert(&export, error);
    print_warnings(export.warnings);
    const char *out = request->out ? request->out : folder ? folder : "./";
    bool is_folder = folder || path_has_suffix(out, "/") || folder_exists(out);
    for (int i = 0; ok && i < export.files.count; i++) {
        const ExportedFile *file = &export.files.items[i];
        ok = write_product(request, is_folder ? path_join(request->arena, out, file->name) : out,
                           folder ? FILE_JSON : FILE_EXPORTED_PYTHON, &file->text, error);
    }
    return ok;
}

static bool export_triton(const ExportCommand *request, Error *error) {
    return export_format(request, triton_export, NULL, error);
}

static bool export_vllm(const ExportCommand *request, Error *error) {
    return export_format(request, vllm_export, "strop-vllm", error);
}

static bool export_sglang(const ExportCommand *request, Error *error) {
    return export_format(request, sglang_export, "strop-sglang", error);
}

static bool export_t4(const ExportCommand *request, Error *error) {
    return export_format(request, t4_export, "strop-t4", error);
}

// In the same order.
#define FORMAT_CHOICES "c|bundle|triton|vllm|sglang|t4"
static bool (*const exporters[])(const ExportCommand *, Error *) = {
    export_c, export_bundle, export_triton, export_vllm, export_sglang, export_t4};

static int run(Invocation *invocation) {
    int format = -1;
    const char *out = NULL, *keys = NULL, *spec = NULL;
    const Flag flags[] = {
        {"format", NULL, "what to write", .choice = &format, .choices = FORMAT_CHOICES},
        {"out", "PATH", "the file to write; for vllm, sglang and t4, the folder", .text = &out},
        {"spec", "NAME", "export only the runs of this spec", .text = &spec},
        {"keys", "E=8,dtype=fp16", "for vllm and sglang: what names a table, beyond the shape",
         .text = &keys},
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    if (format < 0)
        return command_usage_error(invocation, "expected --format " FORMAT_CHOICES);
    if (keys && exporters[format] != export_vllm && exporters[format] != export_sglang)
        return command_usage_error(invocation, "--keys needs --format vllm or sglang");
    RunStore store = {0};
    ExportCommand request = {invocation->arena,
                             &store,
                             invocation->operands.items,
                             invocation->operands.count,
                             out,
                             keys,
                             spec};
    Error error;
    bool exported = exporters[format](&request, &error);
    run_store_release(&store);
    if (exported)
        return EXIT_OK;
    if (spec)
        fail_within(&error, "--spec %s", spec);
    return command_fail(&error);
}

const Command export_command = {
    .name = "export",
    .operands = "RESULTS...",
    .summary = "write the winners in a form that programs can use",
    .description =
        "c is a header and a source, binaries embedded, that need only the CUDA driver.\n"
        "bundle is a file for libstrop to open. Both hold the very binaries that were\n"
        "verified, so run it where the specs are, with the same strop and ptxas. Needs no GPU.\n"
        "triton is a Python module of triton.Config lists, vllm and sglang a folder of that\n"
        "engine's tables, and t4 a folder of every candidate's result, as Kernel Tuner writes "
        "them.",
    .example = "strop export strop-results.json --format c --out matmul.c",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
