// One config of a case, ready to run on its workspace: a loaded image, or IR for the interpreter.
#pragma once

#include "checker/effects.h"
#include "runner/device/workspace.h"
#include "runner/guest.h"

typedef struct {
    const LoadedImage *loaded;
    const IrFunction *function; // instead of `loaded`
    uint64_t *values;
} ExecutableStep;

typedef struct {
    Arena arena;
    Workspace *workspace;
    Bindings bindings;
    ExecutableStep *steps; // one for each binding
    unsigned *effects;     // per storage, of all steps
    double timeout;        // for the interpreter; on a device, the client kills a late runner
    uint64_t *addresses;
    Launch *launches;
    // Only of a guest. Its storages that the workspace lacks are numbered after the workspace's.
    Spec *own_spec;
    Case *own_case;
    GuestMap map;
    Workspace *own_workspace; // NULL if it needs none
} Executable;

// Start from a zeroed Executable, bind it, and then give it an image or have it interpreted. Its
// config must be in its arena, or outlive it.
MUST_CHECK bool executable_bind(Executable *executable, Workspace *workspace, Arguments config,
                                Error *error);
// The same for a guest, whose case is encoded.
MUST_CHECK bool executable_bind_guest(Executable *executable, Workspace *workspace,
                                      const char *own_case, Arguments config, Error *error);
MUST_CHECK bool executable_load(Executable *executable, const KernelImage *image, Error *error);
MUST_CHECK bool executable_interpret(Executable *executable, Compiler *compiler, Error *error);
void executable_close(Executable *executable);

// Whether the result depends on what the storage holds beforehand.
bool executable_reads(const Executable *executable, int storage);

typedef enum {
    RUN_SETUP = 1,   // the setup steps
    RUN_TIMED = 2,   // the others
    RUN_SAMPLED = 4, // the device's timer takes one sample of those
    RUN_ALL = RUN_SETUP | RUN_TIMED,
} RunParts;

// A loaded step, on storages at these addresses. What it may write in the workspace becomes dirty.
MUST_CHECK bool executable_describe_launch(Executable *executable, int step,
                                           const uint64_t *addresses, Arena *arena, Launch *launch,
                                           Error *error);

// Runs those steps to their end.
MUST_CHECK bool executable_run(Executable *executable, unsigned parts, Error *error);
