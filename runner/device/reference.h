// A case's reference on the device: what each storage must hold after a launch.
//
// A candidate is launched twice, and an output that it does not read is poisoned before each
// launch, so that an element left unwritten cannot pass by luck. Usually every element is written,
// and the poisons are two constants. Otherwise the first launch starts from a buffer made for it,
// where elements to be written cannot match and those to be left alone hold a value that no kernel
// would write, and the second launch starts from the spec's own fill.
#pragma once

#include "runner/device/reference_buffers.h"

enum { POISON_COUNT = 2 };

// Zeroed for a storage that must not change.
typedef struct {
    DType dtype;
    size_t count;
    const DeviceBuffer *expected; // the values in the reference's `buffers`, or `external`
    const DeviceBuffer *bounds;   // NULL where they are all 0, or the spec gives a tolerance
    Tolerance tolerance;
    DeviceBuffer *external;
    DeviceBuffer *written; // a byte per element; NULL if none is known to be left alone
    DeviceBuffer *poisoned_start, *poisoned_expected;
} Output;

typedef struct {
    Workspace *workspace;
    ReferenceBuffers buffers;
    Mapping external_mapping;
    ReferenceData external; // REFERENCE_DATA_NONE unless the spec names C, Python or files
    Output *outputs;        // per storage
} Reference;

// `reference_data` is the first choice of a config, then each one adopted since; `external` may be
// NULL. Closing is safe after a failure.
MUST_CHECK bool reference_open(Reference *reference, Workspace *workspace,
                               const char *const *reference_data, int reference_data_count,
                               const char *external, Progress *progress, Error *error);
void reference_close(Reference *reference);

bool reference_is_external(const Reference *reference);
// Merges another config's results into the reference. An external reference takes only the bounds
// that it lacks.
MUST_CHECK bool reference_adopt(Reference *reference, ReferenceBuffers *other, Error *error);

// How a storage starts a launch: with that poison, or with its fill.
typedef struct {
    int poison_index;
    bool poisoned;
} Start;

Start reference_start(const Reference *reference, int storage, int poison_index, bool kernel_reads);
MUST_CHECK bool reference_prepare(const Reference *reference, int storage, Start start,
                                  Error *error);
// The bits that an element started with.
MUST_CHECK bool reference_start_bits(const Reference *reference, int storage, Start start,
                                     size_t index, uint64_t *bits, Error *error);

// How to compare a storage's contents at `actual`; its count is 0 for scratch.
Comparison reference_comparison(const Reference *reference, int storage, Start start,
                                DeviceAddress actual);
