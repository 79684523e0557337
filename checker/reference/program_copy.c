#include "checker/reference/program_copy.h"

#include "base/program_memory.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

enum { BLOCK_EMPTY, BLOCK_FILLING, BLOCK_FILLED };
enum { PIECES_PER_BLOCK = 256, BLOCK_BYTES = PIECES_PER_BLOCK * PROGRAM_PIECE_BYTES };
enum { MOST_BLOCKS_AHEAD = 15, MOST_PIECES = PROGRAM_ROWS_BYTES / PROGRAM_PIECE_BYTES };
// Where more pieces than this are asked for side by side, blocks take fewer requests. The first and
// the last program of a grid make such a run, from the end of one row into the next.
enum { MOST_ADJACENT = 4 };
// A *column* is of pieces at equal distances, as the rows of a narrow tile are.
enum { LEAST_PITCH = 16, MOST_PITCH = 4096, LEAST_ROWS_BEHIND = 3, ROWS_GROWTH = 8 };

bool program_copy_open(ProgramCopy *copy, const char *storage, size_t bytes, Error *error) {
    *copy = (ProgramCopy){.storage = storage};
    size_t pieces = howmany(bytes, PROGRAM_PIECE_BYTES);
    return mapping_reserve(&copy->blocks, bytes, error) &&
           mapping_reserve(&copy->block_states, howmany(bytes, BLOCK_BYTES), error) &&
           mapping_reserve(&copy->pieces, bytes, error) &&
           mapping_reserve(&copy->places, pieces * sizeof(atomic_size_t), error) &&
           mapping_reserve(&copy->asked, pieces, error);
}

void program_copy_close(ProgramCopy *copy) {
    mapping_close(&copy->blocks);
    mapping_close(&copy->block_states);
    mapping_close(&copy->pieces);
    mapping_close(&copy->places);
    mapping_close(&copy->asked);
    *copy = (ProgramCopy){0};
}

// ---- Blocks

static bool claim(atomic_uchar *state) {
    return atomic_compare_exchange_strong(state, &(unsigned char){BLOCK_EMPTY}, BLOCK_FILLING);
}

// A program that has walked through some blocks to reach this one will probably go as far again.
// Claims that many more, `step` apart, and returns the last.
static ptrdiff_t claim_ahead(ProgramCopy *copy, ptrdiff_t block, ptrdiff_t step) {
    atomic_uchar *states = copy->block_states.data;
    ptrdiff_t count = (ptrdiff_t)copy->block_states.bytes, last = block;
    for (ptrdiff_t i = 1; i <= MOST_BLOCKS_AHEAD && i <= block && block + i < count; i++) {
        if (states[block - i * step] != BLOCK_FILLED || !claim(&states[last + step]))
            break;
        last += step;
    }
    return last;
}

static void fetch_block(ProgramCopy *copy, ptrdiff_t block) {
    atomic_uchar *states = copy->block_states.data;
    if (!claim(&states[block])) {
        while (states[block] == BLOCK_FILLING)
            sched_yield();
        return;
    }
    ptrdiff_t last = claim_ahead(copy, block, 1), first = claim_ahead(copy, block, -1);
    size_t begin = (size_t)first * BLOCK_BYTES;
    size_t end = MIN((size_t)(last + 1) * BLOCK_BYTES, copy->blocks.bytes);
    if (last - first >= MOST_BLOCKS_AHEAD / 2 && !atomic_exchange(&copy->is_walked, true))
        mapping_prefer_huge_pages(&copy->blocks);
    if (!program_memory_read(copy->storage, begin, (char *)copy->blocks.data + begin, end - begin,
                             &(Error){0}))
        abort();
    while (first <= last)
        states[first++] = BLOCK_FILLED;
}

// ---- Pieces

// The last may be short, and then comes only in its block.
static bool is_whole(const ProgramCopy *copy, ptrdiff_t piece) {
    return piece >= 0 && (size_t)piece < copy->blocks.bytes / PROGRAM_PIECE_BYTES;
}

static bool was_asked(const ProgramCopy *copy, ptrdiff_t piece) {
    return is_whole(copy, piece) && ((const atomic_bool *)copy->asked.data)[piece];
}

static bool is_missing(const ProgramCopy *copy, ptrdiff_t piece) {
    const atomic_uchar *states = copy->block_states.data;
    return is_whole(copy, piece) && states[piece / PIECES_PER_BLOCK] == BLOCK_EMPTY &&
           !((const atomic_size_t *)copy->places.data)[piece];
}

// How many have been asked for in a row, `step` apart, on the way to this one.
static ptrdiff_t asked_behind(const ProgramCopy *copy, ptrdiff_t piece, ptrdiff_t step,
                              ptrdiff_t most) {
    ptrdiff_t count = 0;
    while (count < most && was_asked(copy, piece - (count + 1) * step))
        count++;
    return count;
}

static bool is_apart(const ProgramCopy *copy, ptrdiff_t piece) {
    return asked_behind(copy, piece, 1, MOST_ADJACENT) +
               asked_behind(copy, piece, -1, MOST_ADJACENT) <
           MOST_ADJACENT;
}

// The step of the column that has led to this piece; 0 if there is none.
static ptrdiff_t step_of_column(const ProgramCopy *copy, ptrdiff_t piece) {
    for (ptrdiff_t pitch = LEAST_PITCH; pitch <= MOST_PITCH; pitch++)
        for (ptrdiff_t step = pitch; step >= -pitch; step -= 2 * pitch)
            if (asked_behind(copy, piece, step, LEAST_ROWS_BEHIND) == LEAST_ROWS_BEHIND)
                return step;
    return 0;
}

static int compare_offsets(const void *left, const void *right) {
    return (*(const uint64_t *)left > *(const uint64_t *)right) -
           (*(const uint64_t *)left < *(const uint64_t *)right);
}

// Threads may fetch the same piece at once, and either copy will do.
static void fetch_pieces(ProgramCopy *copy, uint64_t *offsets, size_t count) {
    qsort(offsets, count, sizeof *offsets, compare_offsets);
    if (!count || offsets[count - 1] - offsets[0] < BLOCK_BYTES)
        return;
    size_t first = atomic_fetch_add(&copy->piece_count, count);
    if ((first + count) * PROGRAM_PIECE_BYTES > copy->pieces.bytes)
        return;
    char *to = (char *)copy->pieces.data + first * PROGRAM_PIECE_BYTES;
    if (!program_memory_read_rows(copy->storage, offsets, count, PROGRAM_PIECE_BYTES, to,
                                  &(Error){0}))
        abort();
    for (size_t i = 0; i < count; i++)
        ((atomic_size_t *)copy->places.data)[offsets[i] / PROGRAM_PIECE_BYTES] = first + i + 1;
}

// If it is in one, with as many more rows as those behind it make likely.
static void fetch_column(ProgramCopy *copy, ptrdiff_t piece) {
    ptrdiff_t step = is_apart(copy, piece) ? step_of_column(copy, piece) : 0;
    if (!step)
        return;
    ptrdiff_t likely = ROWS_GROWTH * asked_behind(copy, piece, step, MOST_PIECES / ROWS_GROWTH);
    uint64_t offsets[MOST_PIECES];
    size_t count = 0;
    for (ptrdiff_t row = 0; row < likely && is_missing(copy, piece + row * step); row++)
        offsets[count++] = (uint64_t)(piece + row * step) * PROGRAM_PIECE_BYTES;
    fetch_pieces(copy, offsets, count);
}

void program_copy_expect(ProgramCopy *copy, const size_t *pieces, int count) {
    uint64_t offsets[MOST_PIECES];
    size_t wanted = 0;
    bool has_looked = false;
    for (int i = 0; i < count && wanted < MOST_PIECES; i++) {
        ptrdiff_t piece = (ptrdiff_t)pieces[i];
        if (!is_missing(copy, piece) || !is_apart(copy, piece))
            continue;
        // Few rows of a column come in one access, and `program_copy_at` looks further ahead.
        if (!has_looked && step_of_column(copy, piece))
            return;
        has_looked = true;
        offsets[wanted++] = (uint64_t)piece * PROGRAM_PIECE_BYTES;
    }
    fetch_pieces(copy, offsets, wanted);
}

const char *program_copy_at(ProgramCopy *copy, size_t offset) {
    ptrdiff_t piece = (ptrdiff_t)(offset / PROGRAM_PIECE_BYTES);
    ((atomic_bool *)copy->asked.data)[piece] = true;
    if (is_missing(copy, piece))
        fetch_column(copy, piece);
    size_t place = ((const atomic_size_t *)copy->places.data)[piece];
    if (place)
        return (const char *)copy->pieces.data + (place - 1) * PROGRAM_PIECE_BYTES +
               offset % PROGRAM_PIECE_BYTES;
    fetch_block(copy, piece / PIECES_PER_BLOCK);
    return (const char *)copy->blocks.data + offset;
}
