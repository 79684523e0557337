#include "reports/changes.h"

#include "base/text.h"

#include <math.h>

typedef struct {
    ChangeKind kind;
    const char *what;
    const char *path; // in the winning candidate for CHANGE_CODE, else in the run
    double slack;     // the share by which a number may differ unnoticed
    bool hash;
} Watched;

static const Watched watched[] = {
    {.kind = CHANGE_MACHINE, "device", "device.name"},
    {.kind = CHANGE_MACHINE, "target", "target"},
    {.kind = CHANGE_MACHINE, "processors", "device.processors"},
    {.kind = CHANGE_MACHINE, "timer", "timing.timer"},
    {.kind = CHANGE_MACHINE, "cache", "timing.cache"},
    {.kind = CHANGE_MACHINE, "power limit (W)", "device.power_limit_watts", .slack = 0.01},
    {.kind = CHANGE_MACHINE, "highest clock (MHz)", "device.max_clock_mhz"},
    {.kind = CHANGE_SETTING, "clock (MHz)", "device.clock_mhz", .slack = 0.05},
    {.kind = CHANGE_SETTING, "other processes", "device.other_processes"},
    {.kind = CHANGE_SETTING, "driver", "device.driver_version"},
    {.kind = CHANGE_INPUT, "source", "kernel.source_hash", .hash = true},
    {.kind = CHANGE_INPUT, "compiler", "compiler.name"},
    {.kind = CHANGE_INPUT, "compiler version", "compiler.version"},
    {.kind = CHANGE_INPUT, "compiler build", "compiler.identity", .hash = true},
    {.kind = CHANGE_INPUT, "assembler", "compiler.assembler"},
    {.kind = CHANGE_CODE, "registers", "registers"},
    {.kind = CHANGE_CODE, "spilled bytes", "spill_bytes"},
    {.kind = CHANGE_CODE, "shared bytes", "shared_bytes"},
    {.kind = CHANGE_CODE, "threads", "threads"},
    {.kind = CHANGE_CODE, "occupancy (%)", "occupancy_percent"},
    {.kind = CHANGE_CODE, "programs", "programs"},
    {.kind = CHANGE_CODE, "code bytes", "code_bytes"},
};

static bool differ(const json_t *base, const json_t *head, double slack) {
    if (!json_is_number(base) || !json_is_number(head))
        return base && head && !json_equal(base, head);
    return fabs(json_number_value(base) - json_number_value(head)) >
           slack * fabs(json_number_value(base));
}

static void compare_watched(Arena *arena, const Watched *item, const Run *base, const Run *head,
                            Changes *changes) {
    bool code = item->kind == CHANGE_CODE;
    const json_t *before = field(code ? base->winning_candidate : base->json, item->path);
    const json_t *after = field(code ? head->winning_candidate : head->json, item->path);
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
    compare_entries(arena, CHANGE_INPUT, "", "unset", field(base->winner, "config"),
                    field(head->winner, "config"), &changes);
    for (int i = 0; i < COUNT_OF(watched); i++)
        compare_watched(arena, &watched[i], base, head, &changes);
    compare_entries(arena, CHANGE_CODE, " instructions", "0",
                    field(base->winning_candidate, "instructions"),
                    field(head->winning_candidate, "instructions"), &changes);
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
