#include "launcher/bundle.h"

static void transfer_number(Stream *stream, void *record) {
    *(int64_t *)record = transfer_integer(stream, *(int64_t *)record);
}

static void transfer_name(Stream *stream, void *record) {
    transfer_string(stream, record);
}

static void transfer_source(Stream *stream, void *record) {
    Source *source = record;
    TRANSFER(source->tensor, -1, STREAM_MAX_ITEMS);
    TRANSFER(source->term, 0, MAX_FORMULA_TERMS);
}

static void transfer_winner(Stream *stream, void *record) {
    Winner *winner = record;
    transfer_string(stream, &winner->config);
    transfer_string(stream, &winner->device);
    TRANSFER(winner->architecture, 0, INT32_MAX);
    TRANSFER_LIST(winner->shape, winner->variable_count, transfer_number);
    transfer_record(stream, image_transfer, &winner->image);
    formula_transfer(stream, &winner->formula, winner->variable_count);
    TRANSFER(winner->holds, 0, winner->formula.count - 1);
    for (int axis = 0; axis < 3; axis++)
        TRANSFER(winner->grid[axis], 0, winner->formula.count - 1);
    TRANSFER_LIST(winner->sources, winner->source_count, transfer_source);
    TRANSFER(winner->is_fallback, 0, 1);
}

static void transfer_tensor(Stream *stream, void *record) {
    BundleTensor *tensor = record;
    transfer_string(stream, &tensor->name);
    TRANSFER(tensor->dtype, 0, DTYPE_COUNT - 1);
    TRANSFER(tensor->effects, 0, UINT32_MAX);
}

static bool fits(const BundleKernel *kernel, const Winner *winner) {
    TRY(winner->variable_count == kernel->variables.count);
    TRY(winner->source_count == winner->image.parameter_count);
    TRY(winner->source_count <= MAX_BUNDLE_PARAMETERS);
    for (int i = 0; i < winner->source_count; i++)
        TRY(winner->sources[i].tensor < kernel->tensors.count &&
            winner->sources[i].term < winner->formula.count);
    return true;
}

static void transfer_kernel(Stream *stream, void *record) {
    BundleKernel *kernel = record;
    transfer_string(stream, &kernel->name);
    TRANSFER_LIST(kernel->variables.items, kernel->variables.count, transfer_name);
    TRANSFER_LIST(kernel->tensors.items, kernel->tensors.count, transfer_tensor);
    TRANSFER_LIST(kernel->winners.items, kernel->winners.count, transfer_winner);
    for (int i = 0; i < kernel->winners.count; i++)
        stream->damaged |= !fits(kernel, &kernel->winners.items[i]);
}

static void transfer_bundle(Stream *stream, void *record) {
    Bundle *bundle = record;
    TRANSFER_LIST(bundle->items, bundle->count, transfer_kernel);
}

static const StreamKind bundle_kind = {"stropbnd", BUNDLE_FORMAT, "bundle", transfer_bundle};

void bundle_encode(const Bundle *bundle, Text *out) {
    Bundle copy = *bundle;
    stream_write(&bundle_kind, &copy, out);
}

bool bundle_decode(Arena *arena, const void *data, size_t bytes, Bundle *bundle, Error *error) {
    *bundle = (Bundle){0};
    return stream_read(&bundle_kind, arena, data, bytes, bundle, error);
}

bool winner_prepare(const Winner *winner, const int64_t *shape, uint64_t *values, int64_t *grid) {
    int64_t terms[MAX_FORMULA_TERMS];
    TRY(formula_evaluate(&winner->formula, shape, terms) && terms[winner->holds]);
    for (int i = 0; i < winner->source_count; i++)
        if (winner->sources[i].tensor < 0)
            values[i] = (uint64_t)terms[winner->sources[i].term];
    for (int axis = 0; axis < 3; axis++)
        grid[axis] = terms[winner->grid[axis]];
    return true;
}
