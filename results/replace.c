#include "results/replace.h"

#include "results/record.h"
#include "results/stored.h"

#include <string.h>

static bool same_source(const Run *left, const Run *right) {
    return strcmp(left->kernel.source_hash, right->kernel.source_hash) == 0;
}

// Only a tune tries other schedules, so a check knows the winner without its own. The compiler
// is either in the config or the run's.
static Hash config_key(const Run *run, json_t *config, bool with_schedule) {
    json_t *plain = json_copy(config);
    if (!with_schedule)
        json_object_del(plain, "strop_schedule");
    if (!json_object_get(plain, COMPILER_TUNABLE))
        json_object_set_new(plain, COMPILER_TUNABLE, json_string(run->compiler.name));
    Hash key = run_literals_hash(plain);
    json_decref(plain);
    return key;
}

// How the recorded winner fared in the newer run; NULL if it was not tried.
static const RunCandidate *find_winner_again(const Run *newer, const Run *old) {
    Hash key = config_key(old, old->winner->config, false);
    for (int i = 0; i < newer->candidates.count; i++)
        if (hash_equal(config_key(newer, newer->candidates.items[i].config, false), key))
            return &newer->candidates.items[i];
    return NULL;
}

// A crash, a timeout or a compile error may be the machine's fault, or a slip in an edit.
static bool refutes(const RunCandidate *again, bool source_changed) {
    Status status = again ? again->verdict.status : STATUS_OK;
    return status == STATUS_WRONG || status == STATUS_FAULT || status == STATUS_DISPUTED ||
           (status == STATUS_PRUNED && source_changed);
}

// A search starts from the recorded winner, unless its results were written somewhere else.
static bool missed_a_faster_winner(const Run *newer, const Run *old, const RunCandidate *again) {
    return newer->unvisited > 0 && newer->from_file && !*newer->fingerprint && !again &&
           same_source(newer, old) && runs_timed_alike(newer, old) &&
           run_time_us(old) < run_time_us(newer);
}

// The recorded winner could not run this time, though nothing has changed, and was not beaten.
static bool won_by_accident(const Run *newer, const Run *old, const RunCandidate *again) {
    Status status = again ? again->verdict.status : STATUS_OK;
    return (status == STATUS_CRASH || status == STATUS_TIMEOUT) && same_source(newer, old) &&
           !(runs_timed_alike(newer, old) && run_time_us(newer) < run_time_us(old));
}

static bool decide(const Run *newer, const Run *old, bool committed) {
    if (!old->winner || (newer->variants.limited && !newer->narrowed))
        return true;
    const RunCandidate *again = find_winner_again(newer, old);
    bool source_changed = !same_source(newer, old);
    if (refutes(again, source_changed))
        return true;
    if (!newer->winner)
        return false;
    if (newer->narrowed)
        return old->narrowed && (!committed || strcmp(old->narrowed, newer->narrowed) == 0);
    return !missed_a_faster_winner(newer, old, again) && !won_by_accident(newer, old, again);
}

bool run_replaces(Run *newer, const Run *old, bool committed) {
    bool replaces = decide(newer, old, committed);
    if (!replaces)
        newer->kept_winner = run_literals(&newer->store->arena, old->winner->config);
    return replaces;
}

// A time stays only where it can be set against the winner's.
static json_t *copy_candidate(const RunCandidate *candidate, bool with_time) {
    static const char *const timed[] = {"time_us", "low_us", "high_us", "samples"};
    json_t *copy = json_deep_copy(candidate->stored);
    for (int i = 0; !with_time && i < COUNT_OF(timed); i++)
        json_object_del(copy, timed[i]);
    json_object_del(copy, "tied");
    return copy;
}

static void note_once(Run *run, const char *note) {
    for (int i = 0; i < run->notes.count; i++)
        if (strcmp(run->notes.items[i], note) == 0)
            return;
    run_add_note(run, note);
}

void run_take_verdicts(Run *old, const Run *newer) {
    Arena *arena = &old->store->arena;
    json_t *list = json_object_get(old->stored, "candidates");
    if (!json_is_array(list) || !newer->candidates.count)
        return;
    bool unedited = same_source(old, newer);
    bool same_compiler = strcmp(old->compiler.name, newer->compiler.name) == 0;
    if (!same_compiler && !newer->compilers.count)
        return;
    HashMap places = {0};
    for (int i = 0; i < old->candidates.count; i++)
        hash_map_put(arena, &places, config_key(old, old->candidates.items[i].config, true),
                     &old->candidates.items[i]);
    bool changed = false;
    for (int i = 0; i < newer->candidates.count; i++) {
        const RunCandidate *candidate = &newer->candidates.items[i];
        const RunCandidate *listed =
            hash_map_find(&places, config_key(newer, candidate->config, true));
        if (listed && (listed->verdict.status == candidate->verdict.status ||
                       (listed == old->listed_winner && unedited)))
            continue;
        json_t *copy = copy_candidate(candidate, unedited && runs_timed_alike(old, newer));
        if (listed)
            json_array_set_new(list, (size_t)(listed - old->candidates.items), copy);
        else
            json_array_append_new(list, copy);
        changed = true;
    }
    run_refresh(old);
    if (changed)
        note_once(old, "some candidates are from a later check or trial, which kept this winner");
}
