#include "compiler/interpreter/races.h"

#include "compiler/interpreter/histories.h"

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
        return histories_check(races, machine, lanes);
    if (!machine->segment)
        machine->segment = join(races, machine, 0, 0);
    bool is_atomic = op->code != IR_LOAD && op->code != IR_STORE;
    bool polls = op->result_count && races->polls[op->results[0]->id];
    if (is_atomic || (polls && is_volatile(op)))
        acquire(races, machine, lanes);
    TRY(polls || histories_check(races, machine, lanes));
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
        if (!op_writes(op) || op->code == IR_STORE ||
            !(origins->of_value[op->operands[0]->id] & races->flags))
            continue;
        bool is_used = races->used[op->results[0]->id];
        if (is_used ? !has_order(op, IR_ACQUIRE) || !has_order(op, IR_RELEASE)
                    : !has_order(op, IR_RELEASE) && !races->report->weak_atomic)
            races->report->weak_atomic = op;
    }
}

// ---- Running

static bool follow(Races *races, const Slice *slice, Error *error) {
    Run *run = races->run;
    RaceReport *report = races->report;
    races->ordering.arena = &races->arena;
    run->observer = (Observer){.state = races, .accessed = accessed};
    TRY(histories_open(races, error));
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
        const IrFunction *function = launch->function;
        const Slice *slice =
            slice_addresses(&races.arena, function, &run.origins, written, written);
        report->found = !slice;
        report->reads_stale =
            slice && !slice_addresses(&races.arena, function, &run.origins, written, *stale);
        find_synchronisation(&races);
        races.synchronises = false;
        done = !slice || report->reads_stale || follow(&races, slice, error);
    } else if (done) {
        find_synchronisation(&races);
        done = follow(&races, NULL, error);
    }
    histories_close(&races);
    return done;
}

bool interpreter_suspect_race(const InterpreterLaunch *launch, StorageSet stale, RaceReport *report,
                              Error *error) {
    return search(launch, &stale, report, error);
}

bool interpreter_find_race(const InterpreterLaunch *launch, RaceReport *report, Error *error) {
    return search(launch, NULL, report, error);
}
