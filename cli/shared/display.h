// What a tune prints: progress on standard error, and the closing table on standard output.
#pragma once

#include "base/file.h"
#include "tuner/tune.h"

#include <stdio.h>

typedef struct {
    const char *name;
    TuneTimeline timeline;
} DisplayedCase;

typedef struct {
    Arena *arena;
    TuneDepth depth;
    bool live;           // standard error is a terminal
    bool drawn;          // a progress line is on it
    double last_printed; // by `clock_now`
    LIST(DisplayedCase) cases;
} Display;

Display display_create(Arena *arena, TuneDepth depth);
void display_say(Display *display, const char *format, ...) __attribute__((format(printf, 2, 3)));
void display_progress(Display *display, const TuneProgress *progress);
void display_indented(int indent, const char *text); // each line, on standard output
void display_erase(Display *display);
void display_case(Display *display, const Run *run, const TuneTimeline *timeline);
// `written` is where the results were saved.
void display_close(Display *display, const TuneOutcome *outcome, PathList written, bool profile);
