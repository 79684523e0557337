#include "base/clock.h"
#include "tuner/coordinator/coordinator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double case_tuning_clock(const CaseTuning *tuning) {
    return clock_now() - tuning->coordinator->start;
}

void case_tuning_fail(CaseTuning *tuning, const Error *error) {
    if (!tuning->failure)
        tuning->failure = arena_copy(&tuning->arena, error, sizeof *error);
}

void case_tuning_note(CaseTuning *tuning, const char *format, ...) {
    char note[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(note, sizeof note, format, values);
    va_end(values);
    for (size_t i = 0; i < json_array_size(tuning->notes); i++)
        if (strcmp(json_string_value(json_array_get(tuning->notes, i)), note) == 0)
            return;
    json_array_append_new(tuning->notes, json_lossy_string(note));
}

void case_tuning_note_lines(CaseTuning *tuning, const char *lines) {
    while (lines && *lines) {
        int length = (int)strcspn(lines, "\n");
        const char *line = arena_format(&tuning->arena, "%.*s", length, lines);
        bool known = false;
        for (size_t i = 0; i < json_array_size(tuning->notes); i++)
            known |= strcmp(json_string_value(json_array_get(tuning->notes, i)), line) == 0;
        if (!known)
            case_tuning_note(tuning, "%s", line);
        lines += length + (lines[length] != 0);
    }
}

static bool ignores_journal(const CaseTuning *tuning) {
    return tuning->coordinator->options.fresh && tuning->kind == TUNING_SEARCH;
}

CaseTuning *case_tuning_create(Coordinator *coordinator, int number, CaseTuningKind kind) {
    QueuedCase *queued = &coordinator->queue.items[number];
    Arena first = {0};
    CaseTuning *tuning = ARENA_NEW(&first, CaseTuning);
    *tuning = (CaseTuning){.coordinator = coordinator,
                           .arena = first,
                           .kind = kind,
                           .number = number,
                           .notes = json_array(),
                           .runner_case = -1};
    tuning->timeline.started = case_tuning_clock(tuning);
    Error error;
    tuning->tuned = case_create(queued->spec, queued->shape_index, &error);
    if (!tuning->tuned || !case_enumerate(tuning->tuned, &tuning->arena, &tuning->points, &error)) {
        case_tuning_fail(tuning, &error);
        return tuning;
    }
    for (int i = 0; i < tuning->tuned->notes.count; i++)
        case_tuning_note(tuning, "%s", tuning->tuned->notes.items[i]);
    tuning->key = case_hash(tuning->tuned);
    if (kind == TUNING_AUDIT)
        return tuning;
    tuning->runner = queued->runner = queued->runner ? queued->runner : devices_choose(coordinator);
    tuning->proposals.expected = proposals_expected(tuning);
    coordinator->progress.candidates += tuning->proposals.expected;
    // A case never seen before is sure to need its reference, which takes the longest.
    if (tuning->runner && tuning->points.count &&
        (ignores_journal(tuning) || !journal_exists(&coordinator->builds.cache, tuning->key)))
        verdicts_open(tuning);
    return tuning;
}

static void take_incumbent(CaseTuning *tuning) {

    // Under --max-variants the recorded winner is a compromise between shapes, so the incumbent is
    // the config that was fastest at this one.
    const RunCandidate *fastest = run_fastest(tuning->earlier);
    tuning->incumbent = fastest ? fastest->config : NULL;
    if (!tuning->incumbent)
        return;
    const RunCompiler *before = &tuning->earlier->compiler;
    const RunCompiler *now = run_find_compiler(tuning->run, before->name);
    const char *const parts[][3] = {{"name", before->name, now->name},
                                    {"identity", before->identity, now->identity},
                                    {"assembler", before->assembler, now->assembler}};
    bool same_name = strcmp(before->name, now->name) == 0;
    for (int i = 0; i < (same_name ? COUNT_OF(parts) : 1); i++)
        if (strcmp(parts[i][1], parts[i][2]) != 0)
            case_tuning_note(tuning,
                             "the earlier result was stale: the compiler's %s was %s, and is %s",
                             parts[i][0], parts[i][1], parts[i][2]);
}

void case_tuning_begin(CaseTuning *tuning) {
    Coordinator *coordinator = tuning->coordinator;
    const QueuedCase *queued = &coordinator->queue.items[tuning->number];
    if (tuning->failure || tuning->run)
        return;
    tuning->run = run_site_begin(&coordinator->site, coordinator->options.store, tuning->tuned,
                                 queued->name, queued->commit);
    tuning->earlier = run_index_last(&coordinator->earlier_by_identity, tuning->run);
    if (tuning->kind == TUNING_AUDIT) {
        audit_begin(tuning);
        return;
    }
    Error error;
    if (tuning->runner &&
        !journal_open(&tuning->journal, &tuning->arena, &coordinator->builds.cache, tuning->key,
                      coordinator->device_key, ignores_journal(tuning), &error)) {
        case_tuning_fail(tuning, &error);
        return;
    }
    if (!tuning->points.count)
        case_tuning_note(tuning, "`where` excludes every config");
    take_incumbent(tuning);
    proposals_begin(tuning);
    verdicts_begin(tuning);
    timing_restart(tuning);
}

bool case_tuning_is_settled(const CaseTuning *tuning) {
    return tuning->proposed_all && !tuning->builds.lowering &&
           tuning->verdicts.unsettled == tuning->builds.late;
}

bool case_tuning_has_result(const CaseTuning *tuning) {
    bool timed = tuning->coordinator->options.depth != TUNE_TIME || !tuning->runner ||
                 tuning->timing.decided;
    return case_tuning_is_settled(tuning) && !tuning->verdicts.reference.wants_key && timed &&
           thorough_is_done(tuning);
}

bool case_tuning_is_over(const CaseTuning *tuning) {
    if (tuning->builds.jobs || tuning->builds.unbuilt)
        return awaited_may_end(tuning);
    return tuning->failure || case_tuning_has_result(tuning);
}

void case_tuning_destroy(CaseTuning *tuning) {
    Coordinator *coordinator = tuning->coordinator;
    if (tuning->runner_case >= 0)
        runner_close(tuning->runner, tuning->runner_case);
    if (tuning->builds.jobs || tuning->builds.unbuilt)
        build_service_detach(&coordinator->builds, tuning->number);
    coordinator->batches_out -= tuning->timing.batch_out;
    for (int i = 0; i < tuning->evaluations.count; i++)
        if (tuning->evaluations.items[i]->build)
            build_release(tuning->evaluations.items[i]->build);
    journal_close(&tuning->journal);
    json_decref(tuning->notes);
    json_decref(tuning->timing.conditions);
    json_decref(tuning->verdicts.reference.summary);
    case_destroy(tuning->tuned);
    Arena arena = tuning->arena;
    arena_release(&arena);
}
