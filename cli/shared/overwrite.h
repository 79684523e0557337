// Keeps an output flag from destroying a file that is not an earlier output of the same kind.
#pragma once

#include "base/error.h"

// The enumerator, what messages call it, and an ending that also marks a file as one.
#define FILE_KINDS(X)                                    \
    X(FILE_RESULTS, "the results of a tune", NULL)       \
    X(FILE_BENCHMARK, "the output of strop bench", NULL) \
    X(FILE_SPEC, "a spec", NULL)                         \
    X(FILE_REPORT, "a report in JSON", NULL)             \
    X(FILE_SUMMARY, "the summary of a program", NULL)    \
    X(FILE_JSON, "other JSON", ".json")                  \
    X(FILE_HTML, "a page", ".html")                      \
    X(FILE_MARKDOWN, "Markdown", ".md")                  \
    X(FILE_CSV, "CSV", ".csv")                           \
    X(FILE_JUNIT, "XML", ".xml")                         \
    X(FILE_BUNDLE, "a bundle", NULL)                     \
    X(FILE_EXPORTED_C, "exported C", NULL)               \
    X(FILE_EXPORTED_PYTHON, "exported Python", NULL)     \
    X(FILE_TENSOR, "a tensor", ".npy")                   \
    X(FILE_SOURCE, "source code", NULL)                  \
    X(FILE_OTHER, "something else", NULL)

#define X(kind, name, suffix) kind,
// What `compile` emits is FILE_OTHER.
typedef enum { FILE_KINDS(X) } FileKind;
#undef X

// Passes if the file is absent, empty, a device or of that kind.
MUST_CHECK bool overwrite_check(const char *path, FileKind kind, Error *error);
