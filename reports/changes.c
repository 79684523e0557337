#include "reports/changes.h"

#include "base/text.h"

#include <math.h>

typedef struct {
    ChangeKind kind;
    const char *what;
    int field;    // a CandidateField of the winner for CHANGE_CODE, else a RunField
    double slack; // the share by which a number may differ unnoticed
    bool hash;
} Watched;

static const Watched watched[] = {
    {.kind = CHANGE_MACHINE, "device", RUN_DEVICE_NAME},
    {.kind = CHANGE_MACHINE, "target", RUN_TARGET},
    {.kind = CHANGE_MACHINE, "processors", RUN_PROCESSORS},
    {.kind = CHANGE_MACHINE, "timing", RUN_TIMING_METHOD},
    {.kind = CHANGE_MACHINE, "timer", RUN_TIMER},
    {.kind = CHANGE_MACHINE, "cache", RUN_CACHE},
    {.kind = CHANGE_MACHINE, "power limit (W)", RUN_POWER_LIMIT_WATTS, .slack = 0.01},
    {.kind = CHANGE_MACHINE, "highest clock (MHz)", RUN_MAX_CLOCK_MHZ},
    {.kind = CHANGE_SETTING, "clock (MHz)", RUN_CLOCK_MHZ, .slack = 0.05},
    {.kind = CHANGE_SETTING, "other processes", RUN_OTHER_PROCESSES},
    {.kind = CHANGE_SETTING, "driver", RUN_DRIVER_VERSION},
    {.kind = CHANGE_INPUT, "source", RUN_SOURCE_HASH, .hash = true},
    {.kind = CHANGE_INPUT, "compiler", RUN_COMPILER_NAME},
    {.kind = CHANGE_INPUT, "compiler version", RUN_COMPILER_VERSION},
    {.kind = CHANGE_INPUT, "compiler build", RUN_COMPILER_IDENTITY, .hash = true},
    {.kind = CHANGE_INPUT, "assembler", RUN_ASSEMBLER},
    {.kind = CHANGE_CODE, "registers", CANDIDATE_REGISTERS},
    {.kind = CHANGE_CODE, "spilled bytes", CANDIDATE_SPILL_BYTES},
    {.kind = CHANGE_CODE, "shared bytes", CANDIDATE_SHARED_BYTES},
    {.kind = CHANGE_CODE, "threads", CANDIDATE_THREADS},
    {.kind = CHANGE_CODE, "occupancy (%)", CANDIDATE_OCCUPANCY_PERCENT},
    {.kind = CHANGE_CODE, "programs", CANDIDATE_PROGRAMS},
    {.kind = CHANGE_CODE, "code bytes", CANDIDATE_CODE_BYTES},
};

static bool differ(const json_t *base, const json_t *head, double slack) {
    if (!json_is_number(base) || !json_is_number(head))
        return base && head && !json_equal(base, head);
    return fabs(json_number_value(base) - json_number_value(head)) >
           slack * fabs(json_number_value(base));
}

static const json_t *value_in(const Run *run, const Watched *item) {
    return item->kind == CHANGE_CODE
               ? candidate_field(run->listed_winner, (CandidateField)item->field)
               : run_field(run, (RunField)item->field);
}

static void compare_watched(Arena *arena, const Watched *item, const Run *base, const Run *head,
                            Changes *changes) {
    const json_t *before = value_in(base, item), *after = value_in(head, item);
    if (!differ(before, after, item->slack))
        return;
    Change change = {item->kind, item->what, format_value(arena, before),
                     format_value(arena, after)};
    if (item->hash) {
        change.base = format_commit(arena, change.base);
        change.head = format_commit(arena, change.head);
    }
    LIST_PUSH(arena, changes, change);
}

// An entry that only one of the objects has takes the value `absent` in the other.
static void compare_entries(Arena *arena, ChangeKind kind, const char *suffix, const char *absent,
                            json_t *base, json_t *head, Changes *changes) {
    if (!json_is_object(base) || !json_is_object(head))
        return;
    json_t *names = json_copy(base);
    json_object_update(names, head);
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *before = json_object_get(base, name);
        const json_t *after = json_object_get(head, name);
        if (!json_equal(before, after))
            LIST_PUSH(arena, changes,
                      (Change){kind, arena_format(arena, "%s%s", name, suffix),
                               before ? format_value(arena, before) : absent,
                               after ? format_value(arena, after) : absent});
    }
    json_decref(names);
}

Changes changes_find(Arena *arena, const Run *base, const Run *head) {
    Changes changes = {0};
    compare_entries(arena, CHANGE_INPUT, "", "unset", run_winning_config(base),
                    run_winning_config(head), &changes);
    for (int i = 0; i < COUNT_OF(watched); i++)
        compare_watched(arena, &watched[i], base, head, &changes);
    compare_entries(arena, CHANGE_CODE, " instructions", "0",
                    candidate_field(base->listed_winner, CANDIDATE_INSTRUCTIONS),
                    candidate_field(head->listed_winner, CANDIDATE_INSTRUCTIONS), &changes);
    return changes;
}

bool changes_include(Changes changes, ChangeKind kind) {
    for (int i = 0; i < changes.count; i++)
        if (changes.items[i].kind == kind)
            return true;
    return false;
}

const char *changes_format(Arena *arena, Changes changes) {
    Text text = {.arena = arena};
    for (int i = 0; i < changes.count; i++)
        text_format(&text, "%s%s %s → %s", i ? "; " : "", changes.items[i].what,
                    changes.items[i].base, changes.items[i].head);
    return text_string(&text);
}
