// The cases that a tune will do, and what earlier runs say of them.
#include "base/file.h"
#include "base/git.h"
#include "tuner/coordinator/coordinator.h"

#include <string.h>

// Builds each case once, so that a mistake in the last spec shows before the first is tuned.
bool queue_list(Coordinator *coordinator, Spec *const *specs, int count, Error *error) {
    const TuneOptions *options = &coordinator->options;
    for (int i = 0; i < count; i++) {
        for (int shape = 0; shape < specs[i]->shape_count; shape++) {
            Case *tuned = case_create(specs[i], shape, error);
            TRY(tuned);
            case_destroy(tuned);
            int number = coordinator->case_total++;
            if (!options->shard_count || number % options->shard_count == options->shard)
                LIST_PUSH(
                    &coordinator->arena, &coordinator->queue,
                    (QueuedCase){.spec = specs[i], .shape_index = shape, .name = specs[i]->name});
        }
    }
    coordinator->progress.cases = coordinator->queue.count;
    coordinator->earlier_by_identity =
        run_index_make(&coordinator->arena, options->earlier_runs, MATCH_IDENTITY);
    coordinator->earlier_by_spec =
        run_index_make(&coordinator->arena, options->earlier_runs, MATCH_SPEC);
    return true;
}

void queue_find_commits(Coordinator *coordinator) {
    Arena *arena = &coordinator->arena;
    const char *file = "", *folder = "", *commit = NULL;
    for (int i = 0; i < coordinator->queue.count; i++) {
        QueuedCase *queued = &coordinator->queue.items[i];
        const char *own = queued->spec->kernel_file == file
                              ? folder
                              : path_folder(arena, file = queued->spec->kernel_file);
        if (strcmp(own, folder) != 0)
            commit = git_commit(arena, folder = own);
        queued->commit = commit;
    }
}
