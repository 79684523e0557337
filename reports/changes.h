// What differs between two runs of a case, in words.
#pragma once

#include "reports/format.h"

typedef enum {
    CHANGE_MACHINE, // the device, or how it was timed: times cannot be compared
    CHANGE_SETTING, // of the machine, which may or may not matter: the driver, clocks
    CHANGE_INPUT,   // the config, the source or the compiler
    CHANGE_CODE,    // registers, spills, shared memory, occupancy, instructions
} ChangeKind;

typedef struct {
    ChangeKind kind;
    const char *what; // "registers"
    const char *base; // "128"
    const char *head;
} Change;

typedef LIST(Change) Changes;

// Only what both runs recorded is compared.
Changes changes_find(Arena *arena, const Run *base, const Run *head);
bool changes_include(Changes changes, ChangeKind kind);
const char *changes_format(Arena *arena, Changes changes); // "registers 128 → 168; ..."
