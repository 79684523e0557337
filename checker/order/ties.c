// A counter has as many slots as its smallest group has elements. Each of its groups is cut, in the
// order of memory, into that many equal parts, and the k-th parts make the k-th record. Outputs
// join one at a time, if the reference's own runs then keep every record together.
#include "checker/order/ties.h"

#include "base/hash_map.h"

typedef struct {
    size_t slots;
    uint32_t first_record; // 0 until one is numbered
} Counter;

typedef struct {
    Counter *counter;
    size_t count, numbered;
} Group;

typedef struct {
    const UnorderedOutput **outputs;
    TiedOutput *tied;
    int count, run_count;
    bool order_shows;
} Ties;

// NULL for an element that is compared in place, or not at all.
static Group *group_of(Arena *arena, HashMap *groups, HashMap *counters,
                       const UnorderedOutput *output, size_t index) {
    uint32_t number = output->grouped.groups[index];
    if (number == GROUP_FIXED || number == GROUP_UNJUDGED)
        return NULL;
    Hash key = hash_integer((Hash){0}, number);
    Group *group = hash_map_find(groups, key);
    if (group)
        return group;
    hash_map_put(arena, groups, key, group = ARENA_NEW(arena, Group));
    key = hash_integer((Hash){0}, output->counters ? output->counters[index] : 0);
    group->counter = hash_map_find(counters, key);
    if (!group->counter)
        hash_map_put(arena, counters, key, group->counter = ARENA_NEW(arena, Counter));
    return group;
}

// False if a group cannot be cut into equal parts. Only runs that differ can show that a part of
// several elements lies together in memory.
static bool number_records(Arena *arena, const Ties *ties) {
    HashMap counters = {0};
    Group ***groups = ARENA_ARRAY(arena, Group **, ties->count); // by output, then by element
    for (int at = 0; at < ties->count; at++) {
        size_t count = ties->tied[at].grouped.count;
        HashMap by_number = {0};
        Group **own = groups[at] = ARENA_ARRAY(arena, Group *, count);
        for (size_t i = 0; i < count; i++)
            if ((own[i] = group_of(arena, &by_number, &counters, ties->outputs[at], i)))
                own[i]->count++;
        for (size_t i = 0; i < count; i++)
            if (own[i] && (!own[i]->counter->slots || own[i]->count < own[i]->counter->slots))
                own[i]->counter->slots = own[i]->count;
    }
    uint32_t next = 1;
    for (int at = 0; at < ties->count; at++) {
        uint32_t *records = ARENA_ARRAY(arena, uint32_t, ties->tied[at].grouped.count);
        ties->tied[at].records = records;
        for (size_t i = 0; i < ties->tied[at].grouped.count; i++) {
            Group *group = groups[at][i];
            if (!group)
                continue;
            Counter *counter = group->counter;
            TRY(ties->order_shows ? group->count % counter->slots == 0
                                  : group->count == counter->slots);
            if (!counter->first_record) {
                counter->first_record = next;
                next += (uint32_t)counter->slots;
            }
            records[i] = counter->first_record +
                         (uint32_t)(group->numbered++ / (group->count / counter->slots));
        }
    }
    return true;
}

static bool try_joining(Arena *lasting, Ties *ties, const UnorderedOutput *output,
                        bool holds_slots) {
    ties->outputs[ties->count] = output;
    ties->tied[ties->count++] = (TiedOutput){output->grouped, .holds_slots = holds_slots};
    Arena arena = {0};
    bool holds = number_records(&arena, ties);
    for (int run = 0; holds && run < ties->run_count; run++) {
        for (int at = 0; at < ties->count; at++)
            ties->tied[at].actual = ties->outputs[at]->runs[run];
        holds = records_agree(ties->tied, ties->count, &(RecordField){0});
    }
    for (int at = 0; holds && at < ties->count; at++) {
        ReferenceDataStorage *storage = ties->outputs[at]->storage;
        storage->records =
            arena_copy(lasting, ties->tied[at].records, storage->count * sizeof(uint32_t));
        storage->order.holds_slots = ties->tied[at].holds_slots;
    }
    ties->count -= !holds;
    arena_release(&arena);
    return holds;
}

void ties_find(const UnorderedOutput *outputs, int count, int run_count, bool order_shows,
               Text *notes) {
    Arena *arena = notes->arena;
    Ties ties = {ARENA_ARRAY(arena, const UnorderedOutput *, count),
                 ARENA_ARRAY(arena, TiedOutput, count), 0, run_count, order_shows};
    // Alone, an output would pass for slots whatever it held, so those that are placed go first.
    for (int placed = 1; placed >= 0; placed--) {
        for (const UnorderedOutput *output = outputs; output < outputs + count; output++) {
            if (output->is_placed != placed)
                continue;
            // Values that a later step gathers through the slots move as placed ones do.
            bool may_hold_slots = !placed && order_shows && !dtype_is_float(output->grouped.dtype);
            bool joined = (may_hold_slots && try_joining(arena, &ties, output, true)) ||
                          ((placed || order_shows) && try_joining(arena, &ties, output, false));
            if (!joined && count > 1)
                text_format(notes, "'%s' is not checked to be in the order of the other outputs\n",
                            output->name);
        }
    }
}
