// The parts of a running program's storage that the interpreter has asked for. Any thread may ask.
//
// A request costs as much as a *block* of contents does. So whole blocks are fetched, unless the
// accesses lie far apart, as a gather's or a narrow tile's do. Then one request fetches many small
// *pieces*.
#pragma once

#include "base/mapping.h"

#include <stdatomic.h>

enum { PROGRAM_PIECE_BYTES = 512 };

typedef struct {
    const char *storage; // as base/program_memory.h names it
    Mapping blocks;      // each at its own offset
    Mapping block_states;
    Mapping pieces; // in the order in which they came
    Mapping places; // for each piece of the storage, one more than its place in `pieces`; or 0
    Mapping asked;  // a flag for each
    atomic_size_t piece_count;
    atomic_bool is_walked; // block after block
} ProgramCopy;

// Closing is safe after a failure, and for a zeroed one.
MUST_CHECK bool program_copy_open(ProgramCopy *copy, const char *storage, size_t bytes,
                                  Error *error);
void program_copy_close(ProgramCopy *copy);

// These abort if the program does not answer: an access of the interpreter cannot fail, and must
// not go on with other contents.

// Announces the pieces that one access is about to ask for, in the order of its lanes.
void program_copy_expect(ProgramCopy *copy, const size_t *pieces, int count);
// The contents from `offset` to the end of its piece.
const char *program_copy_at(ProgramCopy *copy, size_t offset);
