// The messages of a reference process, which does one task. It sends TASK_CONFIG_FAILED for each
// config that fails, and ends with TASK_DONE or TASK_FAILED.
#pragma once

#include "base/wire.h"
#include "spec/case.h"

typedef enum { TASK_CONFIGS, TASK_EXTERNAL } TaskKind;

typedef struct {
    TaskKind kind;
    Target target;
    double timeout;
    const char *spec;     // from `case_encode`
    const char **configs; // to choose from, as JSON; NULL for one that is excluded
    int config_count;
    bool interpret_all; // however long it takes
    const char *output; // where the reference data goes
    const char *folder; // for an external reference's files
} Task;

typedef enum { TASK_CONFIG_FAILED, TASK_DONE, TASK_FAILED } TaskReplyKind;

typedef struct {
    TaskReplyKind kind;
    int config; // the one that failed, or was chosen; -1 for none
    Error error;
    bool plain;
    double resolution;
} TaskReply;

WireTransfer task_transfer, task_reply_transfer;

// A failure is ignored: it means that the parent has died, which kills this process too.
void task_reply_send(const TaskReply *task_reply);

// The body of the hidden command `strop _reference`.
MUST_CHECK bool reference_serve(const char *progress_path, Error *error);
