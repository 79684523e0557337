#include "tuner/run_header.h"

#include "base/file.h"
#include "base/json.h"
#include "base/version.h"

#include <time.h>

static json_t *short_hash(Hash hash) {
    return json_sprintf("%016llx", (unsigned long long)hash.low);
}

const char *run_device_name(Arena *arena, const RunSite *site) {
    if (site->target->kind == TARGET_INTERPRETER)
        return "interpreter";
    if (site->device)
        return site->device->name;
    return site->target->kind == TARGET_CUDA
               ? arena_format(arena, "sm_%d", site->target->architecture)
               : "this processor";
}

static json_t *describe_device(Arena *arena, const RunSite *site) {
    const DeviceProperties *device = site->device;
    json_t *object = json_pack("{s:o}", "name", json_lossy_string(run_device_name(arena, site)));
    if (device)
        json_object_set_new(object, "processors", json_integer(device->processors));
    if (device && device->kind == DEVICE_CUDA)
        json_object_update_new(object,
                               json_pack("{s:i, s:i, s:f}", "architecture", device->architecture,
                                         "driver_version", device->driver_version,
                                         "bytes_per_second", device->bytes_per_second));
    return object;
}

static json_t *describe_compiler(const RunSite *site) {
    json_t *object =
        json_pack("{s:s, s:s, s:s, s:s*}", "name", "strop", "version", STROP_VERSION, "identity",
                  site->toolchain.strop, "assembler", site->toolchain.assembler);
    if (site->target->kind == TARGET_CUDA)
        json_object_set_new(object, "architecture", json_integer(site->target->architecture));
    return object;
}

json_t *run_date(void) {
    char text[32];
    time_t now = time(NULL);
    struct tm parts;
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
    return json_string(text);
}

json_t *run_binary_hash(const KernelImage *image) {
    Hash hash = {0};
    for (int i = 0; i <= image->later_count; i++)
        hash = hash_bytes(hash, image_step(image, i)->binary, image_step(image, i)->binary_bytes);
    return short_hash(hash);
}

json_t *run_variant(const Case *tuned) {
    Arena arena = {0};
    const json_t *own = case_own_arguments(tuned);
    json_t *variant = own ? short_hash(hash_string((Hash){0}, json_line(&arena, own))) : NULL;
    arena_release(&arena);
    return variant;
}

json_t *run_header(const Case *tuned, const RunSite *site, const char *commit) {
    const Spec *spec = tuned->spec;
    Arena arena = {0};
    json_int_t bytes = 0;
    for (int i = 0; i < tuned->storage_count; i++)
        bytes += (json_int_t)tuned->storages[i].bytes;
    json_t *kernel = json_pack(
        "{s:o, s:s, s:o}", "file", json_lossy_string(path_name(spec->kernel_file)), "function",
        spec->kernel_function, "source_hash", short_hash(spec_hash_sources(spec)));
    json_t *run = json_pack(
        "{s:o, s:o, s:o*, s:o, s:o, s:s*, s:o, s:s, s:o, s:o, s:I}", "spec",
        json_lossy_string(spec->name), "shape", literals_to_json(tuned->shape), "variant",
        run_variant(tuned), "spec_path", json_lossy_string(spec->path), "kernel", kernel, "commit",
        commit, "date", run_date(), "target", build_target_name(site->target->kind), "device",
        describe_device(&arena, site), "compiler", describe_compiler(site), "tensor_bytes", bytes);
    arena_release(&arena);
    return run;
}

json_t *run_health(const DeviceHealth *health) {
    return json_pack("{s:i, s:i, s:f, s:s*, s:i}", "clock_mhz", health->clock_mhz, "max_clock_mhz",
                     health->max_clock_mhz, "power_limit_watts", health->power_limit_watts,
                     "throttled", health->throttled, "other_processes", health->other_processes);
}
