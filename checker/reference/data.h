// Reference data: what one config, or the spec's own reference, computes for a case.
//
// A reference process makes it without the device and leaves it in a shared file, where it outlives
// the runner that reads it.
#pragma once

#include "base/mapping.h"
#include "spec/case.h"

typedef enum {
    REFERENCE_DATA_NONE,        // no config could be run
    REFERENCE_DATA_INTERPRETED, // every element, with its bound
    REFERENCE_DATA_PLAIN,       // a plain build that computes both, and a sample to check it by
                                // (if `unbounded`, another compiler's build that gives only values)
    REFERENCE_DATA_EXTERNAL,    // every element, from C, Python or files, without bounds
} ReferenceDataKind;

// Of an output whose order depends on atomics.
typedef struct {
    bool holds_slots; // see order/records.h
    bool moves;       // each order may write other elements, so none can start poisoned
    bool is_unjudged; // counters place its values, and none of them can be compared
} OrderTraits;

typedef struct {
    bool written; // if not, the other fields are zero
    DType dtype;
    bool inexact; // some bounds may be above 0
    size_t count; // of the arrays below
    const void *values;
    const float *bounds;     // BOUND_UNWRITTEN for an element that is left alone
    const uint64_t *indices; // of a sample's elements
    const uint32_t *groups;  // NULL, unless their order depends on atomics: see order/groups.h
    const uint32_t *records; // NULL, unless some of them stay together: see order/records.h
    OrderTraits order;
} ReferenceDataStorage;

// A parameter of a plain build: `bits`, plus the address of `storage` unless that is -1. Storages
// past the case's own are their bounds.
typedef struct {
    uint64_t bits;
    int storage;
} PlainValue;

typedef struct {
    const char *image; // encoded
    size_t image_bytes;
    PlainValue *values;
    int value_count;
    int32_t grid[3];
} PlainStep;

typedef struct {
    ReferenceDataKind kind;
    const char *config;    // as JSON
    const char *unbounded; // if set, why there are no error bounds: `bounds` only marks writes
    ReferenceDataStorage *storages;
    int storage_count;

    PlainStep *steps;
    int step_count;
    // NULL, or the same steps with perturbed roundings. The last value of each is the seed.
    PlainStep *perturbed_steps;
    bool may_miss;        // see `perturb_may_miss`
    size_t *bounds_bytes; // per storage; 0 where the build takes no bounds
    double seconds;       // that the plain build may take
} ReferenceData;

MUST_CHECK bool plain_step_make(Arena *arena, const Case *tuned, const KernelImage *image,
                                Arguments arguments, const int32_t grid[3], PlainStep *step,
                                Error *error);

MUST_CHECK bool reference_data_save(ReferenceData *reference_data, const char *path, Error *error);
// The reference data points into `mapping`.
MUST_CHECK bool reference_data_map(const char *path, Mapping *mapping,
                                   ReferenceData *reference_data, Error *error);

uint64_t element_get(const void *data, DType dtype, size_t index);
void element_set(void *data, DType dtype, size_t index, uint64_t bits);

// The tensor whose name and tolerance apply to a storage read as `dtype`; NULL if the storage is
// scratch.
const CaseTensor *case_compared_tensor(const Case *tuned, int storage, DType dtype);
