// Where a tile lies in shared memory, and the instructions that move it to and from registers.
//
// A layout maps index bits to a byte offset. The bits that give offsets under 16 form the "chunk",
// and no other bit touches those offsets, so every chunk is one aligned vector. Swizzling XORs
// other bits into the chunk's position among the banks.
#pragma once

#include "compiler/nvidia/layout/layout.h"

enum { WORD_BYTES = 4, CHUNK_BYTES = 16, LINE_BYTES = 128 };

typedef struct {
    LinearMap offsets; // bits that the stored value does not depend on map to zero
    int element_bytes;
    int bytes;
    // Only for panels:
    uint32_t inner;    // the bits along a row
    uint32_t outer;    // the bits that number the rows
    int panel_bytes;   // the width of one panel
    int swizzle_bytes; // 0, or the same
} SharedLayout;

// The swizzled form that wgmma reads and TMA writes: the tile is cut into panels, each as wide as
// the swizzle (at most 128 bytes), stored one after another.
SharedLayout shared_panels(uint32_t inner, uint32_t outer, int element_bytes);
// Unswizzled, with the index bits in this order, or in their own.
SharedLayout shared_in_order(const LinearMap *order, int element_bytes);
SharedLayout shared_plain(uint32_t bits, int element_bytes);
int shared_alignment(const SharedLayout *shared);

typedef enum {
    ACCESS_VECTOR,
    ACCESS_MATRIX,     // ldmatrix or stmatrix
    ACCESS_TRANSPOSED, // the same with .trans
} AccessKind;

// One instruction is issued for each subset of `repeats`. In it a thread supplies the address of
// index `subset | threads(thread)`, and moves the elements `subset | elements(i)` of its own.
typedef struct {
    AccessKind kind;
    LinearMap elements;
    LinearMap threads;
    uint32_t repeats;
} SharedAccess;

// The widest instruction that serves. `matrices` permits ldmatrix or stmatrix.
SharedAccess shared_access(const SharedLayout *shared, const Layout *layout, bool matrices);
// How many times longer than its best a part of the access takes, through bank conflicts.
int shared_conflicts(const SharedLayout *shared, const SharedAccess *access);

// A change of layout through shared memory, repeated for each subset of `rounds`.
typedef struct {
    SharedLayout shared;
    SharedAccess write;
    SharedAccess read;
    uint32_t rounds;
} Conversion;

// `to` holds no element that `from` lacks. Uses at most `budget` bytes, where rounds allow.
Conversion conversion_plan(const Layout *from, const Layout *to, int element_bytes, int budget,
                           bool has_stmatrix);
// Whether a write of `layout` may use stmatrix, which every lane of a warp takes part in.
bool shared_can_store_matrices(const Layout *layout, bool has_stmatrix);
// The lanes that are served together, as index bits.
LinearMap shared_phase(const SharedLayout *shared, const SharedAccess *access);
