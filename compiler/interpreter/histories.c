// Neighbouring lanes nearly always have the same history, so the outcome for one is reused for the
// next.
#include "compiler/interpreter/histories.h"

#include "base/random.h"

#include <string.h>

// ---- Conflicts

typedef struct {
    Races *races;
    Machine *machine;
    Record now;
    uint32_t alone; // the number of a record of `now` that has no next
    uint32_t conflict;
} Visit;

int64_t program_of(const Machine *machine) {
    const int *grid = machine->run->launch->grid, *at = machine->program;
    return at[0] + grid[0] * (at[1] + (int64_t)grid[1] * at[2]);
}

static bool is_ordered(const Visit *visit, const Record *earlier) {
    Ordering *ordering = &visit->races->ordering;
    int64_t visits = ordering->visits;
    bool ordered = earlier->program == visit->now.program ||
                   ordering_holds(ordering, earlier->segment, visit->now.segment);
    visit->machine->work += (1 + ordering->visits - visits) * WORK_OF_A_VISIT;
    return ordered;
}

// `touches` has a bit for each kind that conflicts.
static void look_for_conflict(Visit *visit, uint32_t list, unsigned touches) {
    const Record *records = visit->races->records.items;
    for (uint32_t at = list; at && !visit->conflict; at = records[at].next)
        if (touches >> records[at].touch & 1 && !is_ordered(visit, &records[at]))
            visit->conflict = at;
}

static uint32_t add_record(Visit *visit, uint32_t next) {
    Races *races = visit->races;
    if (!next && visit->alone && races->records.items[visit->alone].touch == visit->now.touch)
        return visit->alone;
    visit->now.next = next;
    LIST_PUSH(&races->arena, &races->records, visit->now);
    visit->machine->work += WORK_OF_A_RECORD;
    uint32_t number = (uint32_t)races->records.count - 1;
    visit->alone = next ? visit->alone : number;
    return number;
}

// Where nothing orders programs, any access conflicts with one of two that differ in their program.
static uint32_t extend(Visit *visit, uint32_t list) {
    const Record *records = visit->races->records.items, *now = &visit->now;
    if (visit->races->synchronises) {
        const Record *head = &records[list];
        if (!list || head->program != now->program || head->touch != now->touch)
            return add_record(visit, list);
        return head->segment == now->segment ? list : add_record(visit, head->next);
    }
    int alike = 0;
    for (uint32_t at = list; at; at = records[at].next)
        if (records[at].touch == now->touch && (records[at].program == now->program || ++alike > 1))
            return list;
    return add_record(visit, list);
}

static bool adds_floats(const IrOp *op) {
    return op->code == IR_ATOMIC && op->attributes.atomic == IR_ATOMIC_ADD &&
           dtype_is_float(op->results[0]->type.dtype);
}

static void note_update(Visit *visit, uint32_t *parts) {
    Races *races = visit->races;
    const IrOp *op = visit->now.op;
    if (parts[UPDATERS] && !races->report->shares_sums && adds_floats(op))
        races->report->shares_sums = !is_ordered(visit, &races->records.items[parts[UPDATERS]]);
    // The result tells the program that the earlier updates of this element are over.
    bool has_seen = races->synchronises && races->used[op->results[0]->id];
    parts[UPDATERS] = extend(visit, has_seen ? 0 : parts[UPDATERS]);
}

static History visit_history(Visit *visit, History history) {
    enum { ANY = 0xff, UPDATES = 1 << TOUCH_UPDATE };
    uint32_t *parts = history.parts;
    const Record *records = visit->races->records.items;
    switch (visit->now.touch) {
    case TOUCH_READ:
        look_for_conflict(visit, parts[UPDATERS], UPDATES);
        if (!parts[REWRITER] || !is_ordered(visit, &records[parts[REWRITER]]))
            look_for_conflict(visit, parts[WRITER], ANY);
        parts[READERS] = extend(visit, parts[READERS]);
        return history;
    case TOUCH_REWRITE:
        look_for_conflict(visit, parts[UPDATERS], UPDATES);
        parts[REWRITER] = add_record(visit, 0);
        parts[READERS] = extend(visit, parts[READERS]);
        return history;
    case TOUCH_WRITE:
        look_for_conflict(visit, parts[WRITER], ANY);
        look_for_conflict(visit, parts[UPDATERS], ANY);
        look_for_conflict(visit, parts[READERS], 1 << TOUCH_REWRITE);
        look_for_conflict(visit, parts[READERS], ANY);
        return (History){.parts[WRITER] = add_record(visit, 0)};
    default:
        look_for_conflict(visit, parts[WRITER], ANY);
        if (visit->now.touch == TOUCH_UPDATE)
            look_for_conflict(visit, parts[READERS], ANY);
        note_update(visit, parts);
        return history;
    }
}

// ---- Lanes

// Most accesses are.
VECTORISED static bool is_one_span(const AccessedLanes *lanes, uint64_t size) {
    const uint64_t *pointers = lanes->pointers;
    size_t rest = (size_t)lanes->count - 1;
    uint64_t gaps = 0;
#pragma omp simd reduction(| : gaps)
    for (size_t i = 0; i < rest; i++)
        gaps |= pointers[i + 1] - pointers[i] - size;
    return !gaps && !memcmp(lanes->mask, lanes->mask + 1, rest * sizeof *lanes->mask) &&
           (!lanes->changed || !memcmp(lanes->changed, lanes->changed + 1, rest));
}

bool next_span(const Races *races, const AccessedLanes *lanes, int *lane, Span *span) {
    uint64_t size = (uint64_t)dtype_bytes(lanes->op->operands[0]->type.dtype);
    const uint64_t *pointers = lanes->pointers;
    const bool *changed = lanes->changed;
    while (*lane < lanes->count) {
        int start = *lane, end = !start && is_one_span(lanes, size) ? lanes->count : start + 1;
        while (end < lanes->count && lanes->mask[end] == lanes->mask[start] &&
               pointers[end] == pointers[end - 1] + size &&
               (!changed || changed[end] == changed[start]))
            end++;
        *lane = end;
        if (!lanes->mask[start])
            continue;
        const Region *region = region_of(races->run, pointers[start]);
        Shadow *shadow = races->shadows[region - races->run->regions];
        if (!shadow)
            continue;
        size_t byte = pointers[start] - region->origin;
        *span = (Span){region, shadow, byte >> shadow->shift,
                       (byte + (size_t)(end - start) * size) >> shadow->shift,
                       !changed || changed[start]};
        return true;
    }
    return false;
}

RacingAccess access_of(const Races *races, const Record *record) {
    const int *grid = races->run->launch->grid;
    int64_t number = record->program;
    return (RacingAccess){record->op,
                          {(int)(number % grid[0]), (int)(number / grid[0] % grid[1]),
                           (int)(number / grid[0] / grid[1])}};
}

static bool report_race(const Visit *visit, const Span *span, size_t entry) {
    Races *races = visit->races;
    RaceReport *report = races->report;
    report->found = true;
    report->earlier = access_of(races, &races->records.items[visit->conflict]);
    report->later = access_of(races, &visit->now);
    report->storage = span->region->tensor->storage;
    report->byte = entry << span->shadow->shift;
    return fail(&visit->machine->error, ERROR_FAULT, "two programs race");
}

// Reads the history of entry `first`, and returns where the entries that share it end.
static size_t read_history(const Shadow *shadow, size_t first, size_t end, History *history) {
    *history = (History){0};
    for (int part = 0; part < HISTORY_PARTS; part++) {
        if (!(shadow->used >> part & 1))
            continue;
        const uint32_t *entries = shadow->parts[part];
        bool is_even =
            !memcmp(entries + first, entries + first + 1, (end - first - 1) * sizeof *entries);
        size_t at = is_even ? end : first + 1;
        while (at < end && entries[at] == entries[first])
            at++;
        history->parts[part] = entries[first];
        end = at;
    }
    return end;
}

static void write_history(Shadow *shadow, size_t first, size_t end, History before, History after) {
    for (int part = 0; part < HISTORY_PARTS; part++) {
        if (before.parts[part] == after.parts[part])
            continue;
        shadow->used |= 1U << part;
        uint32_t *entries = shadow->parts[part], record = after.parts[part];
#pragma omp simd
        for (size_t at = first; at < end; at++)
            entries[at] = record;
    }
}

static Touch touch_of(const IrOp *op, bool changed) {
    if (op->code == IR_LOAD)
        return TOUCH_READ;
    if (op->code == IR_STORE)
        return changed ? TOUCH_WRITE : TOUCH_REWRITE;
    return changed ? TOUCH_UPDATE : TOUCH_PEEK;
}

static bool repeats_address(const AccessedLanes *lanes) {
    uint64_t highest = 0;
    for (int lane = 0; lane < lanes->count; lane++) {
        if (!lanes->mask[lane])
            continue;
        for (int other = 0; lanes->pointers[lane] <= highest && other < lane; other++)
            if (lanes->mask[other] && lanes->pointers[other] == lanes->pointers[lane])
                return true;
        highest = lanes->pointers[lane] > highest ? lanes->pointers[lane] : highest;
    }
    return false;
}

static bool tolerate(Visit *visit, const Span *span, size_t first, size_t end, uint32_t writer) {
    Touch earlier = visit->races->records.items[visit->conflict].touch, later = visit->now.touch;
    TRY(visit->races->tolerates_reads &&
        (earlier == TOUCH_READ ? later == TOUCH_WRITE
                               : earlier == TOUCH_WRITE && later == TOUCH_READ));
    for (size_t at = first; at < end; at++)
        span->shadow->contested[at] = writer;
    visit->conflict = 0;
    return true;
}

bool histories_check(Races *races, Machine *machine, const AccessedLanes *lanes) {
    Visit visit = {races, machine, .now = {lanes->op, program_of(machine), machine->segment}};
    struct {
        bool known;
        History before, after;
    } latest[2] = {0}; // for lanes that change their element, and for those that do not
    bool loads_floats =
        lanes->op->code == IR_LOAD && dtype_is_float(lanes->op->results[0]->type.dtype);
    Span span;
    if (!races->report->shares_sums && adds_floats(lanes->op))
        races->report->shares_sums = repeats_address(lanes);
    for (int lane = 0; next_span(races, lanes, &lane, &span);) {
        visit.now.touch = touch_of(lanes->op, span.changed);
        machine->work += (int64_t)(span.end - span.first) * WORK_OF_A_LANE;
        __typeof__(*latest) *last = &latest[span.changed];
        for (size_t at = span.first, end; at < span.end; at = end) {
            History history;
            end = read_history(span.shadow, at, span.end, &history);
            if (!last->known || memcmp(&history, &last->before, sizeof history) != 0)
                *last = (__typeof__(*last)){true, history, visit_history(&visit, history)};
            last->known = !visit.conflict;
            if (visit.conflict && !tolerate(&visit, &span, at, end, last->after.parts[WRITER]))
                return report_race(&visit, &span, at);
            if (loads_floats && history.parts[WRITER])
                races->report->sources +=
                    (end - at) *
                    random_bits(
                        &(Random){(uint64_t)races->records.items[history.parts[WRITER]].program});
            write_history(span.shadow, at, end, history, last->after);
        }
    }
    return true;
}

// ---- Memory

static bool open_shadow(const Run *run, const Region *region, Shadow *shadow, Error *error) {
    int narrowest = sizeof(uint64_t);
    IR_WALK (op, run->launch->function->body) {
        if (op_accesses(op) &&
            run->origins.of_value[op->operands[0]->id] & storage_set_of(region->tensor->storage) &&
            dtype_bytes(op->operands[0]->type.dtype) < narrowest)
            narrowest = dtype_bytes(op->operands[0]->type.dtype);
    }
    shadow->shift = __builtin_ctz((unsigned)narrowest);
    size_t count = region->storage.bytes >> shadow->shift;
    TRY(mapping_reserve(&shadow->mapping, (HISTORY_PARTS + 2) * count * sizeof(uint32_t), error));
    shadow->released = shadow->mapping.data;
    shadow->contested = shadow->released + count;
    for (int part = 0; part < HISTORY_PARTS; part++)
        shadow->parts[part] = shadow->released + (size_t)(part + 2) * count;
    return true;
}

bool histories_open(Races *races, Error *error) {
    const Run *run = races->run;
    int count = run->launch->function->body->argument_count;
    LIST_PUSH(&races->arena, &races->records, (Record){0});
    for (int i = 0; i < count; i++)
        if (run->regions[i].tensor && run->regions[i].tensor->storage >= races->storage_count)
            races->storage_count = run->regions[i].tensor->storage + 1;
    races->by_storage = ARENA_ARRAY(&races->arena, Shadow, races->storage_count);
    races->shadows = ARENA_ARRAY(&races->arena, Shadow *, count);
    for (int i = 0; i < count; i++) {
        const Tensor *tensor = run->regions[i].tensor;
        if (!tensor || !(run->origins.written & storage_set_of(tensor->storage)))
            continue;
        Shadow *shadow = races->shadows[i] = &races->by_storage[tensor->storage];
        TRY(shadow->mapping.data || open_shadow(run, &run->regions[i], shadow, error));
    }
    return true;
}

void histories_close(Races *races) {
    for (int i = 0; i < races->storage_count; i++)
        mapping_close(&races->by_storage[i].mapping);
    arena_release(&races->arena);
}
