#include "base/clock.h"
#include "tuner/coordinator/coordinator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double contest_clock(const Contest *contest) {
    return clock_now() - contest->coordinator->start;
}

void contest_fail(Contest *contest, const Error *error) {
    if (!contest->failure)
        contest->failure = arena_copy(&contest->arena, error, sizeof *error);
}

void contest_note(Contest *contest, const char *format, ...) {
    char note[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(note, sizeof note, format, values);
    va_end(values);
    json_array_append_new(contest->notes, json_lossy_string(note));
}

static bool forgets(const Contest *contest) {
    return contest->coordinator->options.fresh && contest->kind == CONTEST_TUNE;
}

Contest *contest_create(Coordinator *coordinator, int number, ContestKind kind) {
    Entry *entry = &coordinator->entries.items[number];
    Arena first = {0};
    Contest *contest = ARENA_NEW(&first, Contest);
    *contest = (Contest){.coordinator = coordinator,
                         .arena = first,
                         .kind = kind,
                         .number = number,
                         .notes = json_array(),
                         .runner_case = -1};
    contest->timeline.started = contest_clock(contest);
    Error error;
    contest->tuned = case_create(entry->spec, entry->shape_index, &error);
    if (!contest->tuned ||
        !case_enumerate(contest->tuned, &contest->arena, &contest->points, &error)) {
        contest_fail(contest, &error);
        return contest;
    }
    for (int i = 0; i < contest->tuned->notes.count; i++)
        contest_note(contest, "%s", contest->tuned->notes.items[i]);
    contest->key = case_hash(contest->tuned);
    if (kind == CONTEST_AUDIT)
        return contest;
    contest->runner = entry->runner = entry->runner ? entry->runner : lanes_choose(coordinator);
    contest->expected = proposals_expected(contest);
    coordinator->progress.candidates += contest->expected;
    // A case never seen before is sure to need its reference, which takes the longest.
    if (contest->runner && contest->points.count &&
        (forgets(contest) || !journal_exists(&coordinator->cache, contest->key)))
        verdicts_open(contest);
    return contest;
}

static void meet_earlier_run(Contest *contest) {
    const json_t *earlier = contest->earlier;
    // What won only as one of a few variants has no title to defend.
    const json_t *fastest = json_object_get(json_object_get(earlier, "variants"), "fastest");
    contest->incumbent =
        json_object_get(fastest ? fastest : json_object_get(earlier, "winner"), "config");
    if (!contest->incumbent)
        return;
    const json_t *before = json_object_get(earlier, "compiler");
    const json_t *now = run_find_compiler(contest->run, json_get_string(before, "name"));
    const char *const fields[] = {"name", "identity", "assembler"};
    bool same_name = !strcmp(json_get_string(before, "name"), json_get_string(now, "name"));
    for (int i = 0; i < (same_name ? COUNT_OF(fields) : 1); i++)
        if (strcmp(json_get_string(before, fields[i]), json_get_string(now, fields[i])) != 0)
            contest_note(
                contest, "the earlier result was stale: the compiler's %s was %s, and is %s",
                fields[i], json_get_string(before, fields[i]), json_get_string(now, fields[i]));
}

void contest_begin(Contest *contest) {
    Coordinator *coordinator = contest->coordinator;
    const Entry *entry = &coordinator->entries.items[contest->number];
    if (contest->failure || contest->run)
        return;
    contest->run = run_header(contest->tuned, &coordinator->site, entry->commit);
    json_object_set_new(contest->run, "spec", json_lossy_string(entry->name));
    contest->earlier = entries_find_earlier(coordinator, contest->run);
    if (contest->kind == CONTEST_AUDIT) {
        audit_begin(contest);
        return;
    }
    Error error;
    if (contest->runner &&
        !journal_open(&contest->journal, &contest->arena, &coordinator->cache, contest->key,
                      coordinator->device_key, forgets(contest), &error)) {
        contest_fail(contest, &error);
        return;
    }
    if (!contest->points.count)
        contest_note(contest, "`where` excludes every config");
    meet_earlier_run(contest);
    proposals_begin(contest);
    verdicts_begin(contest);
    timing_restart(contest);
}

bool contest_is_over(const Contest *contest) {
    if (contest->jobs || contest->building)
        return false;
    if (contest->failure)
        return true;
    bool timed =
        contest->coordinator->options.depth != TUNE_TIME || !contest->runner || contest->decided;
    return contest->proposed_all && !contest->unsettled && !contest->standard.wants_anchor && timed;
}

void contest_destroy(Contest *contest) {
    Coordinator *coordinator = contest->coordinator;
    if (contest->runner_case >= 0)
        runner_close(contest->runner, contest->runner_case);
    coordinator->batches_out -= contest->batch_out;
    for (int i = 0; i < contest->trials.count; i++)
        if (contest->trials.items[i]->build)
            builds_release(contest->trials.items[i]->build);
    journal_close(&contest->journal);
    json_decref(contest->run);
    json_decref(contest->notes);
    json_decref(contest->conditions);
    json_decref(contest->standard.summary);
    case_destroy(contest->tuned);
    Arena arena = contest->arena;
    arena_release(&arena);
}
