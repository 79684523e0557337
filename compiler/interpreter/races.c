// For each element of a storage that the launch writes, a *history* holds the accesses that a later
// one may conflict with. Neighbouring lanes nearly always have the same history, so the outcome for
// one lane is reused for the next.
#include "compiler/interpreter/races.h"

#include "base/mapping.h"
#include "compiler/interpreter/machine.h"
#include "compiler/interpreter/ordering.h"

#include <string.h>

// Records are charged as work, so that the limit on work also limits memory.
enum { WORK_OF_A_RECORD = 256, WORK_OF_A_VISIT = 32, WORK_OF_A_LANE = 4 };

typedef enum {
    TOUCH_READ,
    TOUCH_REWRITE, // a store of the bits that were there
    TOUCH_WRITE,
    TOUCH_PEEK, // an atomic that changes nothing
    TOUCH_UPDATE,
} Touch;

// An access, and the next of its list. Records are numbered from 1, never change, and are shared.
typedef struct {
    const IrOp *op;
    int64_t program;
    uint32_t segment, next;
    Touch touch;
} Record;

// All but the first two are lists, of accesses since the last write.
enum { WRITER, REWRITER, READERS, UPDATERS, HISTORY_PARTS };
typedef struct {
    uint32_t parts[HISTORY_PARTS];
} History;

// A part has an array of its own, so that it costs no memory until it is used.
typedef struct {
    Mapping mapping;
    uint32_t *parts[HISTORY_PARTS];
    uint32_t *released; // the segment that acquiring the element follows
    unsigned used;      // a bit for each part
    int shift;          // of the narrowest access
} Shadow;

typedef struct {
    Arena arena;
    Run *run;
    RaceReport *report;
    Shadow **shadows; // by parameter; NULL if its storage is only read
    Shadow *by_storage;
    int storage_count;
    LIST(Record) records;
    Ordering ordering;
    bool *used;  // by value id
    bool *polls; // by the id of the result
    StorageSet flags;
    bool synchronises;
} Races;

// ---- Conflicts

typedef struct {
    Races *races;
    Machine *machine;
    Record now;
    uint32_t alone; // the number of a record of `now` that has no next
    uint32_t conflict;
} Visit;

static int64_t program_of(const Machine *machine) {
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

static bool order_changes_bits(const IrOp *op) {
    return op->code == IR_COMPARE_AND_SWAP || op->attributes.atomic == IR_ATOMIC_EXCHANGE ||
           (op->attributes.atomic == IR_ATOMIC_ADD && dtype_is_float(op->results[0]->type.dtype));
}

static void note_update(Visit *visit, uint32_t *parts) {
    Races *races = visit->races;
    const IrOp *op = visit->now.op;
    if (parts[UPDATERS] && races->records.items[parts[UPDATERS]].program != visit->now.program)
        races->report->shares_sums |= order_changes_bits(op);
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
        if (!parts[REWRITER] || !is_ordered(visit, &records[parts[REWRITER]]))
            look_for_conflict(visit, parts[WRITER], ANY);
        look_for_conflict(visit, parts[UPDATERS], UPDATES);
        parts[READERS] = extend(visit, parts[READERS]);
        return history;
    case TOUCH_REWRITE:
        look_for_conflict(visit, parts[UPDATERS], UPDATES);
        parts[REWRITER] = add_record(visit, 0);
        parts[READERS] = extend(visit, parts[READERS]);
        return history;
    case TOUCH_WRITE:
        look_for_conflict(visit, parts[WRITER], ANY);
        look_for_conflict(visit, parts[READERS], ANY);
        look_for_conflict(visit, parts[UPDATERS], ANY);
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

// The entries of a shadow that some neighbouring lanes cover.
typedef struct {
    const Region *region;
    Shadow *shadow;
    size_t first, end;
    bool changed;
} Span;

// Advances `*lane`; false once no lane is left that touches a written storage.
static bool next_span(const Races *races, const AccessedLanes *lanes, int *lane, Span *span) {
    uint64_t size = (uint64_t)dtype_bytes(lanes->op->operands[0]->type.dtype);
    const uint64_t *pointers = lanes->pointers;
    const bool *changed = lanes->changed;
    while (*lane < lanes->count) {
        int start = *lane, end = start + 1;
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

static RacingAccess access_of(const Races *races, const Record *record) {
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
        size_t at = first + 1;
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
        for (size_t at = first; at < end; at++)
            shadow->parts[part][at] = after.parts[part];
    }
}

static Touch touch_of(const IrOp *op, bool changed) {
    if (op->code == IR_LOAD)
        return TOUCH_READ;
    if (op->code == IR_STORE)
        return changed ? TOUCH_WRITE : TOUCH_REWRITE;
    return changed ? TOUCH_UPDATE : TOUCH_PEEK;
}

static bool check_lanes(Races *races, Machine *machine, const AccessedLanes *lanes) {
    Visit visit = {races, machine, .now = {lanes->op, program_of(machine), machine->segment}};
    struct {
        bool known;
        History before, after;
    } latest[2] = {0}; // for lanes that change their element, and for those that do not
    Span span;
    for (int lane = 0; next_span(races, lanes, &lane, &span);) {
        visit.now.touch = touch_of(lanes->op, span.changed);
        machine->work += (int64_t)(span.end - span.first) * WORK_OF_A_LANE;
        __typeof__(*latest) *last = &latest[span.changed];
        for (size_t at = span.first, end; at < span.end; at = end) {
            History history;
            end = read_history(span.shadow, at, span.end, &history);
            if (!last->known || memcmp(&history, &last->before, sizeof history) != 0)
                *last = (__typeof__(*last)){true, history, visit_history(&visit, history)};
            if (visit.conflict)
                return report_race(&visit, &span, at);
            write_history(span.shadow, at, end, history, last->after);
        }
    }
    return true;
}

// ---- Synchronisation

static bool is_volatile(const IrOp *op) {
    return op->attributes.is_volatile || op->attributes.cache == IR_CACHE_CV;
}

static bool has_order(const IrOp *op, IrMemoryOrder order) {
    const IrAttributes *attributes = &op->attributes;
    return attributes->scope != IR_SCOPE_PROGRAM &&
           (attributes->memory_order == IR_ACQUIRE_RELEASE || attributes->memory_order == order);
}

static uint32_t join(Races *races, Machine *machine, uint32_t first, uint32_t second) {
    machine->work += WORK_OF_A_RECORD;
    return ordering_join(&races->ordering, first, second);
}

// A program that ignores an atomic's result cannot know what came before it, so the order in which
// the interpreter happened to run the two counts for nothing. Such an atomic is still a fence for
// what relaxed ones have seen.
static void acquire(Races *races, Machine *machine, const AccessedLanes *lanes) {
    const IrOp *op = lanes->op;
    uint32_t latest = 0;
    Span span;
    for (int lane = 0; races->used[op->results[0]->id] && next_span(races, lanes, &lane, &span);)
        for (size_t at = span.first; at < span.end; at++) {
            uint32_t released = span.shadow->released[at];
            if (released && released != latest && released != machine->seen)
                machine->seen =
                    machine->seen ? join(races, machine, machine->seen, released) : released;
            latest = released;
        }
    if (machine->seen && has_order(op, IR_ACQUIRE)) {
        machine->segment = join(races, machine, machine->segment, machine->seen);
        machine->seen = 0;
    }
}

// An atomic passes on what earlier ones released, and a store does not.
static void release(Races *races, Machine *machine, const AccessedLanes *lanes) {
    uint32_t before = 0, after = machine->segment;
    Span span;
    for (int lane = 0; next_span(races, lanes, &lane, &span);) {
        if (lanes->op->code == IR_COMPARE_AND_SWAP && !span.changed)
            continue;
        for (size_t at = span.first; at < span.end; at++) {
            uint32_t *released = &span.shadow->released[at];
            if (lanes->op->code != IR_STORE && *released != before) {
                before = *released;
                after = join(races, machine, machine->segment, before);
            }
            *released = after;
        }
    }
    machine->segment = join(races, machine, machine->segment, 0);
}

static bool accessed(Machine *machine, const AccessedLanes *lanes) {
    Races *races = machine->run->observer.state;
    const IrOp *op = lanes->op;
    StorageSet storages = machine->run->origins.of_value[op->operands[0]->id];
    if (!(storages & machine->run->origins.written))
        return true;
    if (!races->synchronises)
        return check_lanes(races, machine, lanes);
    if (!machine->segment)
        machine->segment = join(races, machine, 0, 0);
    bool is_atomic = op->code != IR_LOAD && op->code != IR_STORE;
    bool polls = op->result_count && races->polls[op->results[0]->id];
    if (is_atomic || (polls && is_volatile(op)))
        acquire(races, machine, lanes);
    TRY(polls || check_lanes(races, machine, lanes));
    if (op->code != IR_LOAD && storages & races->flags && has_order(op, IR_RELEASE))
        release(races, machine, lanes);
    return true;
}

static void find_synchronisation(Races *races) {
    const IrFunction *function = races->run->launch->function;
    const Origins *origins = &races->run->origins;
    races->used = ARENA_ARRAY(&races->arena, bool, function->value_count);
    races->polls = ARENA_ARRAY(&races->arena, bool, function->value_count);
    StorageSet swapped = 0;
    IR_WALK (op, function->body) {
        for (int i = 0; i < op->operand_count; i++)
            races->used[op->operands[i]->id] = true;
        if (op->code == IR_COMPARE_AND_SWAP)
            swapped |= origins->of_value[op->operands[0]->id];
    }
    const Slice *retries = slice_retries(&races->arena, function);
    IR_WALK (op, function->body) {
        if (!op_accesses(op) || op->code == IR_STORE || !races->used[op->results[0]->id])
            continue;
        StorageSet storages = origins->of_value[op->operands[0]->id] & origins->written;
        // A plain load may guess what a compare-and-swap will find.
        bool is_coherent = op->code != IR_LOAD || is_volatile(op) || storages & swapped;
        bool polls = races->polls[op->results[0]->id] = is_coherent && slice_includes(retries, op);
        races->flags |= polls || op->code != IR_LOAD ? storages : 0;
    }
    races->report->synchronises = races->synchronises = races->flags != 0;
    IR_WALK (op, function->body) {
        if (op_writes(op) && origins->of_value[op->operands[0]->id] & races->flags)
            races->report->lacks_fence |= !has_order(op, IR_ACQUIRE) && !has_order(op, IR_RELEASE);
    }
}

// ---- Running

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
    TRY(mapping_reserve(&shadow->mapping, (HISTORY_PARTS + 1) * count * sizeof(uint32_t), error));
    shadow->released = shadow->mapping.data;
    for (int part = 0; part < HISTORY_PARTS; part++)
        shadow->parts[part] = shadow->released + (size_t)(part + 1) * count;
    return true;
}

static bool open_shadows(Races *races, Error *error) {
    const Run *run = races->run;
    int count = run->launch->function->body->argument_count;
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

static bool follow(Races *races, const Slice *slice, Error *error) {
    Run *run = races->run;
    RaceReport *report = races->report;
    races->ordering.arena = &races->arena;
    LIST_PUSH(&races->arena, &races->records, (Record){0});
    run->observer = (Observer){.state = races, .accessed = accessed};
    TRY(open_shadows(races, error));
    bool ended = run_execute(&races->arena, run, slice, slice ? WRITES_ARE_MARKED : WRITES_HAPPEN);
    report->programs = run->finished;
    report->is_cut_short = !ended && !report->found && error->kind == ERROR_TIMEOUT;
    return ended || report->found || report->is_cut_short;
}

static bool search(const InterpreterLaunch *launch, const StorageSet *stale, RaceReport *report,
                   Error *error) {
    Run run;
    Races races = {.run = &run, .report = report};
    bool done = run_prepare(&races.arena, launch, &run, error);
    StorageSet written = done ? run.origins.written : 0;
    *report = (RaceReport){.written = written};
    if (done && stale) {
        const Slice *slice = slice_addresses(&races.arena, launch->function, &run.origins, written,
                                             written | *stale);
        report->found = !slice;
        done = !slice || follow(&races, slice, error);
    } else if (done) {
        find_synchronisation(&races);
        done = follow(&races, NULL, error);
    }
    for (int i = 0; i < races.storage_count; i++)
        mapping_close(&races.by_storage[i].mapping);
    arena_release(&races.arena);
    return done;
}

bool interpreter_suspect_race(const InterpreterLaunch *launch, StorageSet stale, RaceReport *report,
                              Error *error) {
    return search(launch, &stale, report, error);
}

bool interpreter_find_race(const InterpreterLaunch *launch, RaceReport *report, Error *error) {
    return search(launch, NULL, report, error);
}
