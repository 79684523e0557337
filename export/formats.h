// Results in the formats of other tools. These hold configs and times, never binaries.
#pragma once

#include "export/winners.h"

typedef struct {
    const char *name;
    Text text;
} ExportedFile;

typedef struct {
    Arena *arena;
    Runs runs;
    const char *keys; // for vLLM and SGLang: "E=8,N=inner,dtype=fp16", or NULL
    LIST(ExportedFile) files;
    Warnings warnings;
} FormatExport;

// One Python module of `triton.Config` lists.
MUST_CHECK bool triton_export(FormatExport *export, Error *error);
// A table from token counts to configs for each layer, under the name that the engine looks for.
MUST_CHECK bool vllm_export(FormatExport *export, Error *error);
MUST_CHECK bool sglang_export(FormatExport *export, Error *error);
// A file for each run, with all of its candidates.
MUST_CHECK bool t4_export(FormatExport *export, Error *error);

// Valid until the next file is added.
Text *format_add_file(FormatExport *export, const char *name);
void format_add_json(FormatExport *export, const char *name, const json_t *value, int open_depth);

typedef struct {
    const Run *run;
    const json_t *config;
} TritonWinner;
typedef LIST(TritonWinner) TritonWinners;

// The config of each run for Triton to compile. Warns of runs that have none, and of winners that
// another compiler built.
MUST_CHECK bool format_winners_for_triton(FormatExport *export, TritonWinners *winners,
                                          Error *error);
// The config without strop's own options. The caller owns the result.
json_t *format_plain_config(const TritonWinner *winner);
