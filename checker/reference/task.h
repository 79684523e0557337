// The messages of a reference process, which does one task. It sends TASK_CONFIG_FAILED for each
// config that fails, and ends with TASK_DONE or TASK_FAILED.
#pragma once

#include "base/wire.h"
#include "compiler/interpreter/storage_set.h"
#include "results/status.h"
#include "spec/case.h"

typedef enum { TASK_CONFIGS, TASK_EXTERNAL, TASK_THOROUGH } TaskKind;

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
    Redraw redraw;

    // TASK_THOROUGH checks the one config, against the reference's unless those are NULL.
    const char *reference_spec, *reference_config;
    // If set: reference data that outranks that config, and one more config to compare with.
    const char *external, *other_config;
    bool source_differs; // `spec` is another version of `reference_spec`
    bool exhaustive;     // no winner waits for it, so it may take longer
} Task;

// What a config does with the storages that it reads.
typedef struct {
    // Those that decide an address; and a mask, a branch or a loop.
    StorageSet addressing, masking;
    StorageSet indirect; // those that may do so by way of another, which is written
    StorageSet data;     // those that what it writes depends on
    StorageSet written;  // those that it may write
    int hint_line;       // of the first `tl.multiple_of` or the like; 0 if there is none
    bool multiplies_fp8; // in a `dot`
    bool known;          // not for a kernel that strop cannot read
} KernelUses;

typedef enum { TASK_CONFIG_FAILED, TASK_DONE, TASK_FAILED } TaskReplyKind;

typedef struct {
    TaskReplyKind kind;
    int config; // the one that failed, or was chosen; -1 for none
    Error error;
    bool plain;
    char order_notes[512]; // a line for each way in which the order of programs weakens the check
    KernelUses uses;

    Hash outputs; // TASK_EXTERNAL

    // TASK_THOROUGH
    Verdict verdict;
    const char *notes; // a line each, or NULL
} TaskReply;

WireTransfer task_transfer, task_reply_transfer;

// A failure is ignored: it means that the parent has died, which kills this process too.
void task_reply_send(const TaskReply *task_reply);

// The body of the hidden command `strop _reference`.
MUST_CHECK bool reference_serve(const char *progress_path, Error *error);
