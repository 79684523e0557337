// Targets, and the names under which builds are cached.
#pragma once

#include "base/hash.h"
#include "base/toolkit.h"
#include "base/wire.h"
#include "builder/builder.h"
#include "launcher/device.h"

// A target for compiling without a device. For CUDA it finds ptxas and libdevice.
MUST_CHECK bool build_target(Arena *arena, TargetKind kind, int architecture, Target *target,
                             Error *error);
// The target of a GPU. `architecture`, unless it is 0, asks for an older one's PTX.
MUST_CHECK bool build_target_for_gpu(Arena *arena, const DeviceProperties *gpu, int architecture,
                                     Target *target, Error *error);
void target_use_ptxas(Target *target, const Ptxas *ptxas);
// Whether the architecture has TMA, and the driver keeps strop from using it.
bool target_lacks_tensor_maps(const Target *target);
// A sentence for each way in which this GPU gets less from strop than it could. `gpu` may be NULL.
typedef LIST(const char *) TargetNotes;
TargetNotes target_notes(Arena *arena, const Target *target, const DeviceProperties *gpu);
// Takes "sm_90", "sm_90a" or "90".
MUST_CHECK bool build_parse_architecture(const char *text, int *architecture, Error *error);
const char *build_target_name(TargetKind kind);
// Carries what a target points to, to or from another process.
void target_transfer(Wire *wire, Target *target);

// All that decides what a build gives, besides its IR and its options.
typedef struct {
    const char *strop;     // names this very executable
    const char *assembler; // "ptxas 13.0.88", "driver", or NULL off the GPU
    Hash hash;
    CompilerRelease others[COMPILER_COUNT]; // a draft's key covers its own
    PythonSetup python;                     // whose Triton that is; set it before including any
} Toolchain;

Toolchain build_toolchain(Arena *arena, const Target *target);
// Adds the releases of these compilers, a bit for each. Fails if the machine lacks one.
MUST_CHECK bool toolchain_include(Arena *arena, Toolchain *toolchain, unsigned compilers,
                                  const Target *target, Error *error);
