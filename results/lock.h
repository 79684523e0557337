// One writer at a time for a results file, across the machines that share it.
//
// The lock is on a hidden file beside it that is open for writing, which is the kind of lock that
// NFS passes to its server; one on a folder stays on the node. It ends with its process.
#pragma once

#include "base/arena.h"

typedef struct {
    const char *path;
    int descriptor;
    int problem; // an errno, if the lock could not be taken
} ResultsLock;

// Waits for its turn, then clears away what a killed writer left.
ResultsLock results_lock(Arena *arena, const char *results_path);
void results_unlock(ResultsLock lock);
