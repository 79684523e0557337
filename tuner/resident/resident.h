// The resident process, which serves one running program on one device, and keeps the runner and
// the compile workers between its kernels. Its client is python/strop/live/resident.py.
//
// Requests and replies are lines of JSON on a socket. A request has an `action` and a `spec`, the
// path of a spec with one case:
//
//     lower    replies with the parameters that are `read`, `written`, and only `data` that decide
//              no address or mask, and whether the kernel `follows_addresses` that it loads; by the
//              first config that lowers, or `every` one
//     build    compiles, and verifies nothing
//     sparse   builds, and verifies by runner/sparse.h until one config passes
//     verify   verifies each config as a winner is
//     check    as `strop check`
//     tune     as `strop tune`; with `may_defer`, the slowest builds may be left for another
//
// All but the first send lines of `progress`, and reply with the `run`, its `stages`, and any
// `weaknesses` of its reference. If a config passed, its image is in the file that the request's
// `image` names, and the reply has its `config` and `parameters`. The copies of the tensors are
// freed first, unless the request says that the program `has_room`. A reply with an `error` has
// nothing else. The process ends when the socket closes. It is a fork of the one that the program
// started, in that one's process group.
//
// A request may instead have specs to `prefetch`, of launches to come, as an object that gives each
// path a name. It is answered at once, with the names of all that it is still `building`.
#pragma once

#include "base/child.h"
#include "tuner/tune.h"

typedef struct {
    int channel;
    int architecture; // of the GPU; 0 for the CPU
} ResidentOptions;

MUST_CHECK bool resident_serve(const ResidentOptions *options, Error *error);

// A config that has passed so far.
typedef struct {
    json_t *config;
    Text image; // encoded
    json_t *parameters;
} PassedCandidate;

typedef LIST(PassedCandidate) PassedCandidates;

// sparse_check.c: starts the process that will verify the first config.
MUST_CHECK bool sparse_check_start(Child *child, bool on_gpu, Error *error);
// Leaves in `built` the first config that passes, or none. Its resolution, and the verdicts of
// those before it, go into the reply.
MUST_CHECK bool sparse_check_first(Child *child, const Target *target, const Spec *spec,
                                   PassedCandidates *built, json_t *reply, Error *error);

// prefetch.c: a few children that build for launches to come. Zeroed means none.
enum { MOST_PREFETCHERS = 4 };
typedef struct {
    Child children[MOST_PREFETCHERS];
    Arena arena;
    LIST(const char *) waiting; // encoded specs, for the next child that is free
    json_t *waiting_names, *names[MOST_PREFETCHERS]; // arrays, or NULL
} Prefetchers;

void prefetch_add(Prefetchers *prefetchers, const json_t *specs);
json_t *prefetch_unfinished(const Prefetchers *prefetchers);           // their names
void prefetch_advance(Prefetchers *prefetchers, const Target *target); // also when a child ends
void prefetch_stop(Prefetchers *prefetchers);
MUST_CHECK bool prefetch_serve(Error *error);

// lowering.c: adds the answer to `lower` to the reply.
MUST_CHECK bool resident_lower(Compiler *compiler, const Target *target, const Spec *spec,
                               bool every_config, json_t *reply, Error *error);
