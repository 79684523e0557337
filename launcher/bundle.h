// A bundle: the winners of some specs, each with its binary and with how to launch it from only a
// shape and the tensors' addresses. `strop export` writes one, or prints it as C.
#pragma once

#include "base/formula.h"
#include "base/image.h"

enum { BUNDLE_FORMAT = 1, MAX_BUNDLE_PARAMETERS = 512 };

// Where a parameter's value comes from.
typedef struct {
    int tensor; // one of the caller's, or -1 for the term's value
    int term;
} Source;

typedef struct {
    const char *config; // "BM=64,num_warps=4"
    const char *device; // the GPU that it won on
    int architecture;   // that GPU's
    int64_t *shape;     // at which it was verified
    int variable_count;
    KernelImage image;
    Formula formula;
    int holds;   // a term: whether the binary and the spec's conditions allow a shape
    int grid[3]; // terms
    Source *sources;
    int source_count; // one for each of the image's parameters
    // It stands in for the winner before it, where the driver refuses that one's tensor maps.
    bool is_fallback;
} Winner;

typedef struct {
    const char *name;
    DType dtype;
    unsigned effects; // of any winner
} BundleTensor;

typedef struct {
    const char *name; // the spec's
    LIST(const char *) variables;
    LIST(BundleTensor) tensors;
    LIST(Winner) winners;
} BundleKernel;

typedef LIST(BundleKernel) Bundle;

void bundle_encode(const Bundle *bundle, Text *out);
MUST_CHECK bool bundle_decode(Arena *arena, const void *data, size_t bytes, Bundle *bundle,
                              Error *error);

// Fills the grid and the values of the scalar parameters; those of tensors are left alone. False,
// with nothing written, if the winner cannot run at this shape.
bool winner_prepare(const Winner *winner, const int64_t *shape, uint64_t *values, int64_t *grid);
