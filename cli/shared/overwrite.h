// Keeps an output flag from destroying a file that is not an earlier output of the same kind.
#pragma once

#include "base/error.h"

// The enumerator, and what messages call it.
#define FILE_KINDS(X)                              \
    X(FILE_RESULTS, "the results of a tune")       \
    X(FILE_BENCHMARK, "the output of strop bench") \
    X(FILE_SPEC, "a spec")                         \
    X(FILE_REPORT, "a report in JSON")             \
    X(FILE_SUMMARY, "the summary of a program")    \
    X(FILE_JSON, "other JSON")                     \
    X(FILE_HTML, "a report's page")                \
    X(FILE_MARKDOWN, "a report in Markdown")       \
    X(FILE_CSV, "a report in CSV")                 \
    X(FILE_JUNIT, "a report in XML")               \
    X(FILE_BUNDLE, "a bundle")                     \
    X(FILE_EXPORTED_C, "exported C")               \
    X(FILE_EXPORTED_PYTHON, "exported Python")     \
    X(FILE_TENSOR, "a tensor")                     \
    X(FILE_COMPILED, "compiled code")              \
    X(FILE_OTHER, "something that strop did not write")

#define X(kind, name) kind,
typedef enum { FILE_KINDS(X) } FileKind;
#undef X

// Passes if the file is absent, empty, a device or of that kind.
MUST_CHECK bool overwrite_check(const char *path, FileKind kind, Error *error);
