// What a spec needs to know of a CUDA C++ file before anything compiles it.
#pragma once

#include "base/file.h"
#include "base/hash.h"

typedef struct {
    const char *path;
    const char *text;
    const char *code;  // of the file and the user's headers, with comments and strings blanked
    PathList files;    // the file, and then those headers
    Hash hash;         // of them all
    PathList warnings; // about their encodings
    // The headers that a compiler cannot take as they are on disk, as with a byte order mark: the
    // names that they are included by, and their texts.
    PathList header_names, header_texts;
} CudaSource;

// Headers are looked for beside the file that names them, then in `folders`. One that is not found
// is the toolkit's.
MUST_CHECK bool cuda_source_read(Arena *arena, const char *path, PathList folders,
                                 CudaSource *source, Error *error);

// The length of the identifier that starts at `text`; 0 if none does.
size_t cuda_word_length(const char *text);
bool cuda_mentions(const char *code, const char *word);

// The names of a `__global__` function's parameters. Fails if macros hide them.
MUST_CHECK bool cuda_source_parameters(Arena *arena, const CudaSource *source, const char *function,
                                       PathList *names, Error *error);
