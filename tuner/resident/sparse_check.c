// Has configs verified by runner/sparse.h, each in a process of its own.
#include "runner/sparse.h"
#include "tuner/resident/resident.h"

enum { CHECK_SECONDS = 60 };

bool sparse_check_start(Child *child, bool on_gpu, Error *error) {
    const char *arguments[] = {"_sparse", "--target", on_gpu ? "cuda" : "cpu", NULL};
    return child_start(child, &(ChildOptions){.arguments = arguments}, error);
}

static bool check_one(Child *child, Arena *arena, const SparseRequest *request, SparseReply *answer,
                      Error *error) {
    TRY(sparse_check_start(child, request->target.kind == TARGET_CUDA, error));
    child_send(child, sparse_request_transfer, request, CHECK_SECONDS);
    ChildDeath death;
    ChildState state = child_wait(child, arena, sparse_reply_transfer, answer, &death);
    child_stop(child);
    if (state == CHILD_DIED)
        return fail(error, ERROR_SYSTEM, "the process that verified it %s", death.how);
    *error = answer->error;
    return error->kind == ERROR_NONE;
}

static bool check_each(Child *child, Arena *arena, SparseRequest request, PassedCandidates *built,
                       json_t *reply, Error *error) {
    json_t *failed = json_array();
    json_object_set_new(reply, "failed", failed);
    for (; built->count; built->items++, built->count--) {
        request.config = json_line(arena, built->items->config);
        request.image = built->items->image;
        SparseReply answer;
        TRY(check_one(child, arena, &request, &answer, error));
        Verdict verdict = answer.verdict;
        if (verdict.status == STATUS_OK) {
            json_object_set_new(reply, "resolution", json_real(answer.resolution));
            built->count = 1;
            break;
        }
        json_array_append_new(failed, json_pack("{s:O, s:s, s:s, s:o}", "config",
                                                built->items->config, "status",
                                                status_name(verdict.status), "cause", verdict.cause,
                                                "reason", json_lossy_string(verdict.reason)));
    }
    return true;
}

bool sparse_check_first(Child *child, const Target *target, const Spec *spec,
                        PassedCandidates *built, json_t *reply, Error *error) {
    Arena arena = {0};
    Case *tuned = case_create(spec, 0, error);
    bool checked =
        tuned && check_each(child, &arena,
                            (SparseRequest){.target = *target, .spec = case_encode(tuned, &arena)},
                            built, reply, error);
    case_destroy(tuned);
    arena_release(&arena);
    return checked;
}
