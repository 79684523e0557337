// The files that `report` and `compare` write when asked.
#pragma once

#include "base/text.h"
#include "cli/shared/overwrite.h"

// In the order of the tables of writers that the commands keep.
enum { OUTPUT_HTML, OUTPUT_MARKDOWN, OUTPUT_CSV, OUTPUT_JSON, OUTPUT_JUNIT, OUTPUT_COUNT };

typedef struct {
    const char *paths[OUTPUT_COUNT]; // NULL if not wanted; "-" for standard output
    bool is_benchmark;               // its JSON is a results file
} Outputs;

#define FLAGS_OUTPUT(outputs)                                                                \
    {"html", "FILE", "write a self-contained page", .text = &(outputs)->paths[OUTPUT_HTML]}, \
        {"markdown", "FILE", "write Markdown, as for a pull request",                        \
         .text = &(outputs)->paths[OUTPUT_MARKDOWN]},                                        \
        {"csv", "FILE", "write CSV", .text = &(outputs)->paths[OUTPUT_CSV]}, {               \
        "json", "FILE", "write JSON", .text = &(outputs)->paths[OUTPUT_JSON]                 \
    }

// Finds, before any long work, a file that cannot be written, is of another kind, is one of the
// inputs or is named twice.
MUST_CHECK bool outputs_check(Arena *arena, const Outputs *outputs, const char *const *inputs,
                              int input_count, Error *error);
MUST_CHECK bool output_write(const char *path, const Text *text, Error *error);
// Prints the summary for people, unless a file took standard output.
void outputs_print_summary(const Outputs *outputs, const Text *summary);
