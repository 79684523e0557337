#include "runner/device/unordered.h"

#include "checker/element.h"
#include "checker/order/records.h"

static void *download(Device *device, Arena *arena, DeviceAddress from, size_t bytes,
                      Error *error) {
    return buffer_download(device, arena, &(DeviceBuffer){from, bytes}, error);
}

static bool align_on_host(Device *device, Arena *arena, const ReferenceBuffer *buffer,
                          const Comparison *comparison, DeviceBuffer **aligned, Error *error) {
    size_t count = comparison->count, bytes = count * (size_t)dtype_bytes(comparison->dtype);
    GroupedOutput output = {comparison->dtype, count, buffer->groups.data,
                            .tolerance = {true, comparison->relative, comparison->absolute}};
    void *actual = download(device, arena, comparison->actual, bytes, error);
    TRY(actual && (output.expected = download(device, arena, comparison->expected, bytes, error)));
    if (comparison->bounds)
        TRY(output.bounds =
                download(device, arena, comparison->bounds, count * sizeof(float), error));
    groups_align(&output, actual);
    return buffer_upload(device, aligned, actual, bytes, error);
}

bool unordered_compare(Device *device, const ReferenceBuffer *buffer, Comparison comparison,
                       Mismatches *mismatches, Error *error) {
    if (!buffer->groups.data || buffer->count != comparison.count)
        return device_compare(device, &comparison, mismatches, error);
    Arena arena = {0};
    DeviceBuffer *aligned = NULL;
    bool compared = align_on_host(device, &arena, buffer, &comparison, &aligned, error);
    comparison.actual = compared ? aligned->address : 0;
    compared = compared && device_compare(device, &comparison, mismatches, error);
    device_free(device, aligned);
    arena_release(&arena);
    return compared;
}

static bool fetch_tied(const Reference *reference, int storage, const DeviceBuffer *actual,
                       Arena *arena, TiedOutput *tied, Error *error) {
    Device *device = reference->workspace->device;
    const ReferenceBuffer *buffer = &reference->buffers.storages[storage];
    const Output *output = &reference->outputs[storage];
    *tied = (TiedOutput){
        {buffer->dtype, buffer->count, buffer->groups.data, .tolerance = output->tolerance},
        buffer->records.data,
        buffer->order.holds_slots,
        buffer_download(device, arena, actual, error)};
    // `unordered_follow` has moved each column of an external reference by itself.
    tied->grouped.expected = reference_is_external(reference)
                                 ? reference->external.storages[storage].values
                                 : buffer_download(device, arena, output->expected, error);
    if (output->bounds)
        TRY(tied->grouped.bounds = buffer_download(device, arena, output->bounds, error));
    return tied->actual && tied->grouped.expected;
}

bool unordered_find_stray(const Reference *reference, DeviceBuffer *const *actual, Arena *arena,
                          const char **stray, Error *error) {
    const Case *tuned = reference->workspace->tuned;
    Arena downloads = {0};
    TiedOutput *tied = ARENA_ARRAY(arena, TiedOutput, tuned->storage_count);
    int *storages = ARENA_ARRAY(arena, int, tuned->storage_count), count = 0;
    bool fetched = true;
    for (int i = 0; fetched && i < tuned->storage_count; i++) {
        if (!reference->buffers.storages[i].records.data || !reference->outputs[i].expected ||
            !actual[i])
            continue;
        storages[count] = i;
        fetched = fetch_tied(reference, i, actual[i], &downloads, &tied[count++], error);
    }
    RecordField field;
    if (fetched && count && !records_agree(tied, count, &field))
        *stray = arena_format(arena,
                              "the values are right in some order, but no slot of the reference "
                              "holds all that shares a slot with %s",
                              element_describe(arena, tuned, storages[field.output],
                                               tied[field.output].grouped.dtype, field.index));
    arena_release(&downloads);
    return fetched;
}

const void *unordered_follow(Device *device, Arena *arena, const ReferenceBuffer *buffer,
                             const void *values, Error *error) {
    if (!buffer->groups.data)
        return values;
    // Sorted, the two are as near as any order makes them, whatever the tolerance.
    GroupedOutput output = {buffer->dtype, buffer->count, buffer->groups.data,
                            .expected = buffer_download(device, arena, buffer->values, error)};
    if (!output.expected)
        return NULL;
    void *aligned = arena_copy(arena, values, buffer->values->bytes);
    groups_align(&output, aligned);
    return aligned;
}
