#include "checker/thorough/thorough.h"

#include "checker/races/races.h"
#include "checker/thorough/ideal.h"

#include <pthread.h>

// Each check keeps to a far shorter time by itself.
enum { CHECK_SECONDS = 120 };

typedef struct {
    const char *name; // completes "not checked ..."
    bool (*run)(SourceCheck *check, Error *error);
    Arena arena;
    SourceCheck check;
} Part;

static void *run_part(void *argument) {
    Part *part = argument;
    SourceCheck *check = &part->check;
    check->arena = check->notes.arena = &part->arena;
    check->compiler = compiler_create();
    Error error;
    if (!part->run(check, &error))
        text_format(&check->notes, "not checked %s: %s\n", part->name, error.cause);
    compiler_destroy(check->compiler);
    return NULL;
}

// The first verdict that is not ok counts, and no note after it.
static void conclude(Arena *arena, const Part *parts, int count, TaskReply *done) {
    Text notes = {.arena = arena};
    for (int i = 0; i < count && done->verdict.status == STATUS_OK; i++) {
        Verdict verdict = parts[i].check.verdict;
        text_append(&notes, text_string(&parts[i].check.notes));
        if (verdict.status != STATUS_OK)
            done->verdict = (Verdict){verdict.status, arena_string(arena, verdict.cause),
                                      arena_string(arena, verdict.reason)};
    }
    done->notes = notes.length ? text_string(&notes) : NULL;
}

static void run_side_by_side(Arena *arena, SourceCheck races, SourceCheck ideal, TaskReply *done) {
    Part parts[] = {{"for races", races_check, .check = races},
                    {"in ideal arithmetic", ideal_check, .check = ideal}};
    pthread_t thread;
    bool has_thread = pthread_create(&thread, NULL, run_part, &parts[0]) == 0;
    run_part(&parts[1]);
    if (has_thread)
        pthread_join(thread, NULL);
    else
        run_part(&parts[0]);
    conclude(arena, parts, COUNT_OF(parts), done);
    for (int i = 0; i < COUNT_OF(parts); i++)
        arena_release(&parts[i].arena);
}

bool thorough_check_source(Arena *arena, const Case *tuned, const Task *task, Progress *progress,
                           TaskReply *done) {
    SourceCheck check = {.tuned = tuned, .task = task};
    TRY(config_decode(arena, task->configs[0], &check.config, &done->error));
    // Binding a config may run the kernel's decorators, so each thread needs its own.
    Spec *spec = spec_decode(task->spec, &done->error);
    Case *twin = spec ? case_create(spec, 0, &done->error) : NULL;
    SourceCheck other = check;
    other.tuned = twin;
    progress_set(progress, 0, CHECK_SECONDS);
    if (twin)
        run_side_by_side(arena, check, other, done);
    case_destroy(twin);
    spec_destroy(spec);
    return twin != NULL;
}
