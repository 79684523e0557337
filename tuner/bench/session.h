// Verifies subjects on one device, and times them in a series of fresh processes.
//
// References are made once. Then each process times every contest in turn, the two sides of one
// alternating launch by launch, so that whatever is peculiar to a process or a moment falls on
// both.
#pragma once

#include "tuner/bench/subject.h"

typedef struct Session Session;

// One subject, or a base and a head.
typedef struct {
    Subject *sides[2];    // either may be NULL
    json_t *processes[2]; // the caller's lists, which get {"time_us", "samples_us", ...} from each
    int samples;          // for each side in one process; chosen in the first
} Contest;

// Waits until the device is known.
MUST_CHECK Session *session_start(const RunnerOptions *options, Error *error);
void session_stop(Session *session); // accepts NULL
const DeviceProperties *session_device(const Session *session);
const Target *session_target(const Session *session);
// Of the latest timing: NULL before any, and the health also where it is unknown.
const char *session_timer(const Session *session);
const DeviceHealth *session_health(const Session *session);

// Verifies each of the built subjects against its own case's reference, and sets its status. The
// subjects and their cases must outlive the session.
MUST_CHECK bool session_verify(Session *session, Subject *const *subjects, int count, Error *error);

// Moves a verified guest into the host's case if it fits there, so that both are timed on the same
// memory. With `compare_output`, it must also agree with the host's reference, or it is wrong.
MUST_CHECK bool session_share(Session *session, Subject *guest, const Subject *host,
                              bool compare_output, Error *error);

// Times the sound sides of every contest in one fresh process. A side that fails gets its status.
MUST_CHECK bool session_time(Session *session, Contest *contests, int count, Error *error);

// Reads the hardware counters of one launch into a new object. ERROR_MISSING says why there are
// none.
MUST_CHECK json_t *session_count(Session *session, const Subject *subject, Error *error);
