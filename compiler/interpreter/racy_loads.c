// A kernel that works in place may load a whole tile and use only its own part of it. A first run
// finds the elements that such loads contest. A second labels the lanes that come from them.
#include "compiler/interpreter/histories.h"
#include "compiler/interpreter/labels.h"

typedef struct {
    Races races;
    LIST(RaceReport) loads; // a label is an index here, plus one
    RaceReport *report;
} Confirmation;

static bool note_accesses(Machine *machine, const AccessedLanes *lanes) {
    return histories_check(machine->run->observer.state, machine, lanes);
}

static bool label_loaded(Machine *machine, const AccessedLanes *lanes) {
    Confirmation *confirmation = machine->run->observer.state;
    Races *races = &confirmation->races;
    const IrOp *op = lanes->op;
    for (int lane = 0; op->code == IR_LOAD && lane < lanes->count; lane++) {
        AccessedLanes one = {op, .count = 1, .pointers = lanes->pointers + lane,
                             .mask = lanes->mask + lane};
        Span span;
        if (!next_span(races, &one, &(int){0}, &span))
            continue;
        for (size_t at = span.first; at < span.end; at++) {
            const Record *write = &races->records.items[span.shadow->contested[at]];
            if (!write->op || write->program == program_of(machine))
                continue;
            RaceReport race = {.found = true,
                               .earlier = access_of(races, write),
                               .later =
                                   access_of(races, &(Record){op, .program = program_of(machine)}),
                               .storage = span.region->tensor->storage,
                               .byte = at << span.shadow->shift};
            LIST_PUSH(&races->arena, &confirmation->loads, race);
            machine->work += 4 * WORK_OF_A_RECORD;
            labels_of(machine, op->results[0])[lanes->first + lane] =
                (uint32_t)confirmation->loads.count;
        }
    }
    return true;
}

// 0 if no lane that counts has one.
static uint32_t find_label(const Machine *machine, const IrValue *value, const IrValue *mask) {
    Tile labels = machine_labels(machine, value);
    for (int lane = 0; lane < labels.count; lane++)
        if (tile_bits(labels, lane) && (!mask || tile_bits(machine_tile(machine, mask), lane)))
            return (uint32_t)tile_bits(labels, lane);
    return 0;
}

static bool forbid_label(Machine *machine, const IrValue *value, const IrValue *mask) {
    Confirmation *confirmation = machine->run->observer.state;
    uint32_t label = find_label(machine, value, value == mask ? NULL : mask);
    if (!label)
        return true;
    *confirmation->report = confirmation->loads.items[label - 1];
    return fail(&machine->error, ERROR_FAULT, "two programs race");
}

static bool follow_step(Machine *machine, const Step *step) {
    const IrOp *op = step->op;
    labels_propagate(machine, op, true);
    const IrValue *mask = op_accesses(op) ? ir_memory_mask(op) : NULL;
    int deciding = op->code == IR_FOR                           ? 3
                   : op->code == IR_IF || op->code == IR_ASSERT ? 1
                   : op_accesses(op)                            ? op->operand_count
                                                                : 0;
    for (int i = 0; i < deciding; i++)
        TRY(forbid_label(machine, op->operands[i], op->code == IR_LOAD && i ? NULL : mask));
    TRY(machine_step(machine, step));
    return op->code != IR_WHILE || forbid_label(machine, op->blocks[0]->last->operands[0], NULL);
}

bool interpreter_confirm_race(const InterpreterLaunch *launch, RaceReport *report, Error *error) {
    Run first, second;
    Confirmation confirmation = {.report = report};
    Races *races = &confirmation.races;
    *races = (Races){.run = &first, .report = report, .tolerates_reads = true};
    bool prepared = run_prepare(&races->arena, launch, &first, error) &&
                    run_prepare(&races->arena, launch, &second, error) &&
                    histories_open(races, error);
    if (prepared) {
        run_copy_written(&races->arena, &first);
        first.observer = (Observer){races, .accessed = note_accesses};
        second.observer = (Observer){&confirmation, .has_labels = true, .accessed = label_loaded,
                                     .step = follow_step};
        // Whatever stops either run leaves a race in the report.
        report->found = !run_execute(&races->arena, &first, NULL, WRITES_HAPPEN) ||
                        !run_execute(&races->arena, &second, NULL, WRITES_HAPPEN);
    }
    histories_close(races);
    return prepared;
}
