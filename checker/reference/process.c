// The reference process: makes one piece of reference data, or checks one config's source, without
// the device, and ends.
#include "checker/reference/choose.h"
#include "checker/reference/external.h"
#include "checker/thorough/thorough.h"

enum { EXTERNAL_SECONDS = 600 };

static bool perform(Arena *arena, Case *tuned, const Task *task, Progress *progress,
                    TaskReply *done) {
    if (task->kind == TASK_THOROUGH)
        return thorough_check_source(arena, tuned, task, progress, done);
    case_redraw(tuned, task->redraw);
    if (task->kind == TASK_CONFIGS)
        return reference_data_from_configs(tuned, task, progress, done, &done->error);
    progress_set(progress, 0, EXTERNAL_SECONDS);
    return reference_data_from_external(tuned, task, done, &done->error);
}

static bool serve_task(Arena *arena, Progress *progress, Error *error) {
    Task task;
    TRY(wire_receive(arena, PROCESS_CHANNEL, 0, task_transfer, &task, error));
    TaskReply last = {.config = -1};
    Spec *spec = spec_decode(task.spec, &last.error);
    Case *tuned = spec ? case_create(spec, 0, &last.error) : NULL;
    last.kind = tuned && perform(arena, tuned, &task, progress, &last) ? TASK_DONE : TASK_FAILED;
    task_reply_send(&last);
    if (tuned)
        case_destroy(tuned);
    if (spec)
        spec_destroy(spec);
    return true;
}

bool reference_serve(const char *progress_path, Error *error) {
    Mapping page;
    TRY(mapping_open(&page, progress_path, true, error));
    Arena arena = {0};
    bool served = serve_task(&arena, page.data, error);
    arena_release(&arena);
    mapping_close(&page);
    return served;
}
