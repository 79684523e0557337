// What a kernel is built for, and how.
#pragma once

#include "base/architecture.h"
#include "base/image.h"
#include "base/text.h"

#include <stdbool.h>

typedef enum { TARGET_CPU, TARGET_CUDA, TARGET_INTERPRETER } TargetKind;

typedef struct {
    TargetKind kind;
    // The rest is for CUDA.
    int architecture;       // 80, 86, 89, 90, 100, 120, ...
    int features_of;        // if not 0: use only what this other architecture has too
    int shared_limit;       // bytes per program; 0 means the architecture's own limit
    bool tensor_maps;       // the driver encodes strop's
    int driver_version;     // 13000; 0 without a device
    const char *ptxas;      // NULL leaves PTX in the image, for the driver to compile
    int ptxas_version;      // of CUDA, as for the driver
    char ptxas_release[16]; // "13.0.88"
    const char *libdevice;  // the path of libdevice.10.bc, or NULL
} Target;

// Whether code for the target may use a feature.
bool target_has(const Target *target, Feature feature);
int target_shared_limit(const Target *target);
int target_newest_ptx(const Target *target); // that its ptxas or driver takes: 86 for PTX 8.6

// STAGE_BINARY is a whole build. STAGE_ASSEMBLY is PTX, or the host's assembly.
typedef enum {
    STAGE_BINARY,
    STAGE_IR,
    STAGE_SCHEDULE,
    STAGE_MLIR,
    STAGE_LLVM,
    STAGE_ASSEMBLY
} Stage;

// Seconds spent in each part of a build.
typedef struct {
    double passes;
    double mlir;
    double llvm;
    double assembler;
} BuildTimes;

// How a kernel's loops get their data. One that a kernel or its target cannot have falls back to
// the one before it.
typedef enum {
    SCHEDULE_AUTOMATIC,
    SCHEDULE_COPIES,     // every thread prefetches with cp.async
    SCHEDULE_PRODUCER,   // an extra warp loads by TMA
    SCHEDULE_PERSISTENT, // the same, and each block runs many programs, fetching across them
    SCHEDULE_PAIRED,     // the same, in clusters of two blocks, with TMA multicast
    // These rewrite the kernel, which then gets the automatic schedule.
    SCHEDULE_PACKED,     // a block runs several small programs side by side
    SCHEDULE_PREFETCHED, // loads that feed no dot are issued an iteration early, into registers
    SCHEDULE_HOISTED, // loads are issued as early as they can be, whatever that takes in registers
    SCHEDULE_CAPPED,  // no rewrite: `copies`, in few enough registers for more blocks to an SM
} Schedule;

const char *schedule_name(Schedule schedule);
bool schedule_parse(const char *name, Schedule *schedule);

typedef struct {
    int num_warps;
    int num_stages;
    int max_registers; // 0 for no cap
    Schedule schedule;
    // The simplest code: no pipelining, no asynchronous instructions. Serves as a reference.
    bool plain;
    // These three are set by the back end.
    bool passes_grid;      // blocks are not programs, so the grid is a parameter
    bool spends_registers; // ptxas should not delay loads to save some
    bool saves_registers;  // it should delay them
    bool check_ir;         // run the IR checker after every pass
    Text *pass_dump;       // if set, receives the IR after every pass
    // Any stage but STAGE_BINARY ends the build there, appends that stage's text to `emitted` and
    // leaves the image without a binary.
    Stage stop_after;
    Text *emitted;
    Text *assembler_log; // if set, receives what ptxas reports
    Text *explanation;   // if set, receives how the NVIDIA back end compiled each line
    BuildTimes *times;   // if set, is added to
    // If set, it may be shown an image that lacks only ptxas's work. False leaves it so.
    bool (*wants_assembling)(const KernelImage *image);
} BuildOptions;
