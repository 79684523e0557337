// The resident process, which serves one running program on one device, and keeps the runner and
// the compile workers between its kernels. Its client is python/strop/live/resident.py.
//
// Requests and replies are lines of JSON on a socket. A request has an `action` and a `spec`, the
// path of a spec with one case:
//
//     lower    replies with the parameters that are `read` and `written`, and whether the kernel
//              `follows_addresses` that it loads; by the first config that lowers, or `every` one
//     build    compiles, and verifies nothing
//     verify   as `strop check`
//     tune     as `strop tune`
//
// The last three send lines of `progress`, and reply with the `run` and its `stages`. If a config
// passed, its image is in the file that the request's `image` names, and the reply has its `config`
// and `parameters`. A reply with an `error` has nothing else. The process ends when the socket
// closes.
#pragma once

#include "tuner/tune.h"

typedef struct {
    int channel;
    int architecture; // of the GPU; 0 for the CPU
} ResidentOptions;

MUST_CHECK bool resident_serve(const ResidentOptions *options, Error *error);

// lowering.c: adds the answer to `lower` to the reply.
MUST_CHECK bool resident_lower(Compiler *compiler, const Target *target, const Spec *spec,
                               bool every_config, json_t *reply, Error *error);
