#include "runner/device/unordered.h"

#include "checker/order/groups.h"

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
