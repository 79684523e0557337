// The fields of a run that say what was measured, where and with what.
#pragma once

#include "builder/toolchain.h"
#include "launcher/device.h"

typedef struct {
    const Target *target;
    const DeviceProperties *device; // NULL when only compiling
    Toolchain toolchain;
} RunSite;

// `commit` may be NULL. The caller owns the result.
json_t *run_header(const Case *tuned, const RunSite *site, const char *commit);

// A run's `compiler` is that of its winner. One that tried several lists them in `compilers`.
void run_set_compiler(json_t *run, const RunSite *site, CompilerKind kind);
CompilerKind run_compiler(const json_t *run);
// The entry of `compilers` with that name, else `compiler`.
const json_t *run_find_compiler(const json_t *run, const char *name);

// Tells apart two shapes that differ only in their own `args`; NULL for one that has none.
json_t *run_variant(const Case *tuned);
const char *run_device_name(Arena *arena, const RunSite *site);
// More fields for "device". The caller owns the result.
json_t *run_health(const DeviceHealth *health);
// Names the binary that was verified, for "winner".
json_t *run_binary_hash(const KernelImage *image);
json_t *run_date(void); // now
