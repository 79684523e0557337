// Results in the formats of other tools. These hold configs and times, never binaries.
#pragma once

#include "base/json.h"
#include "export/winners.h"

typedef struct {
    const char *name;
    Text text;
} ExportedFile;

typedef struct {
    Arena *arena;
    const json_t *runs;
    const char *keys; // for vLLM: "E=8,N=inner,dtype=fp16", or NULL
    LIST(ExportedFile) files;
    Warnings warnings;
} FormatExport;

// One Python module of `triton.Config` lists.
MUST_CHECK bool triton_export(FormatExport *export, Error *error);
// A table from token counts to configs for each layer, under the name that vLLM looks for.
MUST_CHECK bool vllm_export(FormatExport *export, Error *error);
// A file for each run, with all of its candidates.
MUST_CHECK bool t4_export(FormatExport *export, Error *error);

// Valid until the next file is added.
Text *format_add_file(FormatExport *export, const char *name);
void format_add_json(FormatExport *export, const char *name, const json_t *value, int open_depth);

// The runs that have a winner, for Triton to compile. Warns of the others, and of winners that
// another compiler built. The caller owns the result.
MUST_CHECK json_t *format_runs_for_triton(FormatExport *export, Error *error);
// A run's winning config without strop's own options. The caller owns the result.
json_t *format_winner(const json_t *run);
const char *format_device(const json_t *run);
