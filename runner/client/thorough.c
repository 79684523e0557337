// The thorough check: a reference process checks the candidate's source, while the runner verifies
// its image on a second distribution of inputs.
//
// The second distribution's reference is prepared as soon as the first is known, so that a winner
// does not wait for it. A plain build serves both, since it computes its bounds as it runs.
#include "runner/client/client.h"

#include <math.h>
#include <string.h>

// A spec's tolerance was chosen for other inputs, and what the second ones show is gross.
static const double LEAST_TOLERANCE = 0.01, TOLERANCE_MARGIN = 4;

static ClientCase *second_of(const Runner *runner, const ClientCase *owner) {
    return owner->second.case_id >= 0 ? runner->cases.items[owner->second.case_id] : NULL;
}

static void open_second(Runner *runner, ClientCase *owner) {
    const TaskReply *first = &owner->task_reply;
    Redraw redraw = {.first_sign = -1,
                     .least_tolerance =
                         fmax(LEAST_TOLERANCE, TOLERANCE_MARGIN * owner->power.resolution)};
    redraw.keeps_fp8 = !first->uses.known || first->uses.multiplies_fp8;
    if (first->uses.known) {
        StorageSet steering = first->uses.addressing | first->uses.masking;
        redraw.data_integers = ~(steering | first->uses.indirect);
        redraw.unread = ~(steering | first->uses.data);
    }
    owner->second = (SecondInputs){.tried = true, .case_id = -1, .revision = owner->revision};
    const char *why_kept = case_why_not_redrawn(owner->tuned, redraw);
    if (!owner->config_count || !case_can_redraw(owner->tuned, redraw)) {
        owner->second.failure = why_kept;
        return;
    }
    owner->second.why_partial = why_kept;
    ClientCase *second = client_add_case(runner, owner->tuned, 1);
    owner->second.case_id = second->id;
    second->redraw = redraw;
    second->hurries = true;
    second->configs[0].config =
        owner->reference_config ? owner->reference_config : owner->configs[0].config;
    if (first->plain) {
        second->borrowed_plain = owner->reference_data.items[owner->reference_data.count - 1].path;
        client_summarise(second, owner->reference_config, first);
    }
    client_start_tasks(runner, second);
}

static void ask_device(Runner *runner, ClientCase *owner, ThoroughCheck *check) {
    ClientCase *second = second_of(runner, owner);
    check->awaits_device = second != NULL;
    if (!second)
        return;
    while (second->candidates.count <= check->candidate)
        LIST_PUSH(&second->arena, &second->candidates, (ClientCandidate){0});
    second->candidates.items[check->candidate] =
        (ClientCandidate){.encoded = owner->candidates.items[check->candidate].encoded};
    client_queue_verification(runner, second, check->candidate);
}

static Verdict copy_verdict(ClientCase *owner, Verdict verdict, const char *context) {
    if (verdict.status == STATUS_OK)
        return verdict;
    return (Verdict){verdict.status, arena_string(&owner->arena, verdict.cause),
                     arena_format(&owner->arena, "%s%s", context, verdict.reason)};
}

static bool same_text(const char *left, const char *right) {
    return left && right ? strcmp(left, right) == 0 : left == right;
}

const SourceTask *thorough_seek_source(Runner *runner, ClientCase *owner, SourceTask wanted) {
    for (const SourceTask *known = owner->source_tasks; known; known = known->next)
        if (known->spec == wanted.spec && same_text(known->config, wanted.config) &&
            same_text(known->reference_config, wanted.reference_config) &&
            known->exhaustive == wanted.exhaustive)
            return known;
    wanted.next = owner->source_tasks;
    owner->source_tasks = arena_copy(&owner->arena, &wanted, sizeof wanted);
    tasks_add_thorough(runner, owner, owner->source_tasks);
    return owner->source_tasks;
}

void thorough_take_source(ClientCase *owner, SourceTask *source, Verdict verdict,
                          const char *notes) {
    source->answered = true;
    source->verdict = copy_verdict(owner, verdict, "");
    source->notes = arena_string(&owner->arena, notes ? notes : "");
}

static void give_up_second(ClientCase *owner, const char *why) {
    owner->second.failure = arena_string(&owner->arena, why);
    for (ThoroughCheck *check = owner->thorough_checks; check; check = check->next)
        check->awaits_device = false;
}

// NULL if a difference on the second distribution counts. Where it overflows, sound configs may
// differ in whether they do.
static const char *why_void(const ClientCase *owner, const ClientCase *second) {
    if (owner->reference_config && !second->reference_config)
        return "the reference does not run on it";
    if (owner->external.path[0] && hash_equal(owner->external_outputs, second->external_outputs))
        return "the reference gives the same outputs for it";
    return second->power.undefined > owner->power.undefined ? "it gives NaN or infinity" : NULL;
}

static void take_second_event(Runner *runner, ClientCase *owner, const RunnerEvent *event) {
    const ClientCase *second = second_of(runner, owner);
    if (event->kind == RUNNER_CASE_FAILED)
        give_up_second(owner, "the reference fails on it");
    if (event->kind != RUNNER_VERDICT || !second)
        return;
    const char *why = why_void(owner, second);
    if (why) {
        give_up_second(owner, why);
        return;
    }
    for (ThoroughCheck *check = owner->thorough_checks; check; check = check->next) {
        if (check->candidate != event->candidate || !check->awaits_device)
            continue;
        check->awaits_device = false;
        // A difference counts even where a pass would have proved nothing.
        if (event->status == STATUS_DISPUTED && second->power.void_because[0] && !second->dispute) {
            text_append(&check->notes,
                        "a second distribution of inputs was tried, and proved nothing\n");
            continue;
        }
        // A diagnosis speaks of the case's own source.
        const char *reason = check->wanted.spec != owner->spec ? event->mismatch : event->reason;
        check->device_verdict =
            copy_verdict(owner, (Verdict){event->status, event->cause, reason},
                         "on a second distribution of inputs, each of one sign: ");
    }
}

static ClientCase *find_first(const Runner *runner, int second_id) {
    for (int i = 0; second_id >= 0 && i < runner->live.count; i++)
        if (runner->live.items[i]->second.case_id == second_id)
            return runner->live.items[i];
    return NULL;
}

static bool take_second_events(Runner *runner) {
    int kept = runner->delivered, count = runner->queue.count;
    for (int i = kept; i < count; i++) {
        ClientCase *owner = find_first(runner, runner->queue.items[i].case_id);
        if (owner)
            take_second_event(runner, owner, &runner->queue.items[i]);
        else
            runner->queue.items[kept++] = runner->queue.items[i];
    }
    runner->queue.count = kept;
    return kept < count;
}

static void conclude(Runner *runner, const ClientCase *owner, ThoroughCheck *check) {
    text_append(&check->notes, check->source->notes);
    if (owner->second.failure)
        text_format(&check->notes, "not checked on a second distribution of inputs: %s\n",
                    owner->second.failure);
    else if (owner->second.why_partial)
        text_format(&check->notes, "some inputs got no second distribution: %s\n",
                    owner->second.why_partial);
    bool by_source = check->source->verdict.status != STATUS_OK;
    client_emit_verdict(runner, owner, check->candidate,
                        by_source ? check->source->verdict : check->device_verdict, false);
    RunnerEvent *event = &runner->queue.items[runner->queue.count - 1];
    event->kind = RUNNER_THOROUGH_VERDICT;
    if (check->notes.length)
        event->notes = arena_string(&runner->event_arena, text_string(&check->notes));
}

static bool renew_second(Runner *runner, ClientCase *owner) {
    TRY(!owner->second.tried || owner->second.revision != owner->revision);
    if (owner->second.case_id >= 0)
        runner_close(runner, owner->second.case_id);
    open_second(runner, owner);
    for (ThoroughCheck *check = owner->thorough_checks; check; check = check->next)
        if (check->awaits_device)
            ask_device(runner, owner, check);
    return true;
}

static bool advance_case(Runner *runner, ClientCase *owner) {
    bool moved = renew_second(runner, owner);
    for (ThoroughCheck **link = &owner->thorough_checks; *link;) {
        ThoroughCheck *check = *link;
        if (!check->source) {
            moved = true;
            check->wanted.reference_config = owner->reference_config;
            check->source = thorough_seek_source(runner, owner, check->wanted);
            if (!owner->second.failure)
                ask_device(runner, owner, check);
        }
        if (!check->source->answered || check->awaits_device) {
            link = &check->next;
            continue;
        }
        conclude(runner, owner, check);
        *link = check->next;
    }
    return moved;
}

bool thorough_advance(Runner *runner) {
    bool moved = take_second_events(runner);
    // Opening and closing cases reorders the list, so any that this misses wait for the next call.
    for (int i = 0; i < runner->live.count; i++) {
        ClientCase *owner = runner->live.items[i];
        if (owner->announced && !owner->redraw.first_sign)
            moved |= advance_case(runner, owner);
    }
    return moved;
}
