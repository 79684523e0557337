// What a report says about a set of runs: for each case, its latest state and its history.
#pragma once

#include "reports/gains.h"

typedef struct {
    const RunCandidate *candidate;
    double time_us;
} TimedCandidate;

typedef struct {
    const char *value;
    int count;
    double best_us; // of the candidates with this value
    double median_us;
} EffectLevel;

// What choosing each value of one tunable costs.
typedef struct {
    const char *tunable;
    LIST(EffectLevel) levels; // in order of value
    double span;              // the worst level's best time over the best level's
} Effect;

typedef struct {
    const char *cause;
    int count;
    const RunCandidate *example; // all have its status
} Rejection;

// A lasting change of the winner's time.
typedef struct {
    int index; // into the history: the first run at the new level
    double before_us;
    double ratio;
} Step;

typedef struct {
    const Run *latest;
    const Run *searched;        // the latest with several candidates, else `latest`; the source of:
    LIST(TimedCandidate) timed; // fastest first
    LIST(Effect) effects;       // of the tunables that vary, the strongest first
    LIST(Rejection) rejections; // the most frequent first
    Run *tuned;                 // the latest that records a default config or launches, or NULL
    LIST(const Run *) history;  // those timed the same way as the latest, oldest first
    LIST(Step) steps;
    // Of the latest winner; 0 where the spec does not say.
    double flops_per_second;
    double bytes_per_second;
    double flops_per_byte; // from the tensors' sizes if the spec gives only flops
} CaseSummary;

typedef struct {
    Runs runs;
    LIST(CaseSummary) cases; // one for each case and device, grouped by device
} Summary;

// Runs are taken in the order of their dates if all have one, else as given.
Summary summary_make(Arena *arena, Runs runs);

// The end of the cases that are on the same device as case `first`.
int summary_device_end(const Summary *summary, int first);

// Of cases on one device.
Gains summary_gains(Arena *arena, const CaseSummary *cases, int count);

void summary_write_text(const Summary *summary, Text *out);
void summary_write_markdown(const Summary *summary, Text *out);
void summary_write_html(const Summary *summary, Text *out);
void summary_write_csv(const Summary *summary, Text *out); // a row for every candidate of every run
void summary_write_json(const Summary *summary, Text *out);
