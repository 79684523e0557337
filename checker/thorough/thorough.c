#include "checker/thorough/thorough.h"

#include "checker/races/races.h"
#include "checker/thorough/ideal.h"

// Each check keeps to a far shorter time by itself.
enum { CHECK_SECONDS = 120 };

static const struct {
    const char *name; // completes "not checked ..."
    bool (*run)(SourceCheck *check, Error *error);
} CHECKS[] = {
    {"for races", races_check},
    {"in ideal arithmetic", ideal_check},
};

bool thorough_check_source(Arena *arena, const Case *tuned, const Task *task, Progress *progress,
                           TaskReply *done) {
    SourceCheck check = {.arena = arena, .tuned = tuned, .task = task, .notes.arena = arena};
    TRY(config_decode(arena, task->configs[0], &check.config, &done->error));
    check.compiler = compiler_create();
    for (int i = 0; i < COUNT_OF(CHECKS) && check.verdict.status == STATUS_OK; i++) {
        progress_set(progress, 0, CHECK_SECONDS);
        Error error;
        if (!CHECKS[i].run(&check, &error))
            text_format(&check.notes, "not checked %s: %s\n", CHECKS[i].name, error.cause);
    }
    compiler_destroy(check.compiler);
    done->verdict = check.verdict;
    done->notes = check.notes.length ? text_string(&check.notes) : NULL;
    return true;
}
