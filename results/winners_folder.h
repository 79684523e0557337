// A folder of winners files, one for each model of device, made to be committed.
//
// Each is a results file without what differs from one tune to the next: the other candidates,
// dates, clocks and intervals. Its runs are sorted, and the paths of their specs start from the
// folder.
#pragma once

#include "base/file.h"
#include "results/run.h"

// Creates the folder, and appends the runs of all its files. Fails now if it could not be written.
MUST_CHECK bool winners_folder_read(RunStore *store, const char *folder, Runs *runs, Error *error);

// Each run replaces that of the same identity, by the rule of replace.h, in its device's file,
// whose path is appended to `written`. With `whole`, the runs are all the cases of their specs, so
// those that the specs no longer list are removed.
MUST_CHECK bool winners_folder_update(Arena *arena, const char *folder, Runs runs, bool whole,
                                      PathList *written, Error *error);
