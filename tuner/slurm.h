// A tune as Slurm jobs: an array with a task for each shard, and a merge that waits for them all.
//
// The jobs are shell scripts in a folder, which also gets their logs and the shards. A task that is
// requeued just runs its script again, and resumes from the journals in the shared cache.
#pragma once

#include "base/file.h"

typedef LIST(const char *) Words;

typedef struct {
    const char *folder; // it exists, and is this submission's own
    const char *cache;
    int task_count;
    Words tune, merge;                 // arguments of strop's commands, without those of shards
    Words task_options, merge_options; // of sbatch, which override strop's own
} SlurmPlan;

typedef struct {
    const char *tasks, *merge; // the scripts' paths
} SlurmScripts;

// Each script has all its options in it, so that it can be submitted by hand too.
MUST_CHECK bool slurm_write(Arena *arena, const SlurmPlan *plan, SlurmScripts *scripts,
                            Error *error);

typedef struct {
    const char *number;
    const char *cluster; // NULL for the local one
} SlurmJob;

// Unless `after` is NULL, the job goes to its cluster, and starts when it has ended in any way.
MUST_CHECK const SlurmJob *slurm_submit(Arena *arena, const char *script, const SlurmJob *after,
                                        Error *error);
void slurm_cancel(Arena *arena, const SlurmJob *job);
// Returns once the job has left the queue.
MUST_CHECK bool slurm_wait(const SlurmJob *job, Error *error);

void slurm_list_shards(Arena *arena, const char *folder, PathList *paths);
const char *slurm_merge_log(Arena *arena, const char *folder);
// The merge's exit status; -1 if it has not run to its end.
int slurm_merge_status(Arena *arena, const char *folder);
