// Verifies subjects on one device, and times them in a series of fresh processes.
//
// References are made once. Then each process times every bout in turn, the two sides of one
// alternating launch by launch, so that whatever is peculiar to a process or a moment falls on
// both.
#pragma once

#include "tuner/regression/candidate.h"

typedef struct Rig Rig;

// One subject, or a base and a head.
typedef struct {
    Subject *sides[2];    // either may be NULL
    json_t *processes[2]; // the caller's lists, which get {"time_us", "samples_us", ...} from each
    int samples;          // for each side in one process; chosen in the first
} Bout;

// Waits until the device is known.
MUST_CHECK Rig *rig_start(const RunnerOptions *options, Error *error);
void rig_stop(Rig *rig); // accepts NULL
const DeviceProperties *rig_device(const Rig *rig);
const Target *rig_target(const Rig *rig);
// Of the latest timing: NULL before any, and the health also where it is unknown.
const char *rig_timer(const Rig *rig);
const DeviceHealth *rig_health(const Rig *rig);

// Ends the device's process, to leave the device to others; the next use starts another.
void rig_rest(Rig *rig);

// Verifies each of the built subjects against its own case's reference, and sets its status. The
// subjects and their cases must outlive the rig.
MUST_CHECK bool rig_verify(Rig *rig, Subject *const *subjects, int count, Error *error);

// Moves a verified guest into the host's case if it fits there, so that both are timed on the same
// memory. With `compare_output`, it must also agree with the host's reference, or it is wrong.
MUST_CHECK bool rig_share(Rig *rig, Subject *guest, const Subject *host, bool compare_output,
                          Error *error);

// Times the sound sides of every bout in one fresh process. A side that fails gets its status.
MUST_CHECK bool rig_time(Rig *rig, Bout *bouts, int count, Error *error);

// Reads the hardware counters of one launch into a new object. ERROR_MISSING says why there are
// none.
MUST_CHECK json_t *rig_count(Rig *rig, const Subject *subject, Error *error);
