// An atomic labels its result with the element that it updated, and a write leaves the labels of
// its operands in memory, where later loads find them.
#include "compiler/interpreter/counters.h"

#include "compiler/interpreter/labels.h"

// Which of several programs leaves its value there depends on their order, unless they all have the
// same, as at a lock.
static bool replaces(const IrOp *op) {
    if (op->code == IR_COMPARE_AND_SWAP)
        return !value_is_constant(op->operands[2]);
    return op->code == IR_ATOMIC && op->attributes.atomic == IR_ATOMIC_EXCHANGE &&
           !value_is_constant(op->operands[1]);
}

bool interpreter_writes_follow_atomics(const IrFunction *function) {
    Arena arena = {0};
    const bool *follows = slice_from_atomics(&arena, function);
    bool any = false;
    IR_WALK (op, function->body) {
        any |= replaces(op);
        for (int i = 0; op_writes(op) && i < op->operand_count; i++)
            any |= follows[op->operands[i]->id];
    }
    arena_release(&arena);
    return any;
}

// Two counters rarely share a number, and are then only taken for one.
static uint32_t number_counter(const Region *region, uint64_t byte) {
    uint64_t place = byte + ((uint64_t)region->tensor->storage << POINTER_TAG_SHIFT);
    return 1 + (uint32_t)((place * 0x9e3779b97f4a7c15) >> 33);
}

static void trace_lane(Machine *machine, const IrOp *op, int lane, uint64_t pointer) {
    const Region *region = region_of(machine->run, pointer);
    CounterTrace *trace = (CounterTrace *)machine->run->observer.state + region->tensor->storage;
    uint64_t byte = pointer - region->origin;
    size_t first = byte / (size_t)trace->element_bytes;
    size_t last = (byte + (size_t)dtype_bytes(op->operands[0]->type.dtype) - 1) /
                  (size_t)trace->element_bytes;
    if (!trace->counters)
        return;
    const IrValue *mask = ir_memory_mask(op);
    uint32_t place = labels_of(machine, op->operands[0])[lane];
    // A mask often asks about all of a tile's counters, so the address says more.
    place = label_either(place, mask ? labels_of(machine, mask)[lane] : 0);
    if (op->code == IR_LOAD) {
        labels_of(machine, op->results[0])[lane] = label_either(place, trace->counters[first]);
        return;
    }
    // What a program waits for is data, whichever of its forms it happens to see.
    if (op->code != IR_STORE && !op_updates(op))
        return;
    uint32_t value = labels_of(machine, op->operands[1])[lane];
    if (op->code == IR_STORE)
        trace->takes_slots |= !place != !value;
    else
        labels_of(machine, op->results[0])[lane] = number_counter(region, byte);
    trace->is_placed |= replaces(op) || labels_of(machine, op->operands[0])[lane];
    if (replaces(op))
        value = number_counter(region, byte);
    for (size_t at = first; at <= last; at++)
        trace->counters[at] =
            label_merge(op->code == IR_STORE ? 0 : trace->counters[at], label_either(place, value));
}

static bool accessed(Machine *machine, const AccessedLanes *lanes) {
    for (int i = 0; i < lanes->count; i++)
        if (lanes->mask[i])
            trace_lane(machine, lanes->op, lanes->first + i, lanes->pointers[i]);
    return true;
}

static bool step(Machine *machine, const Step *step) {
    labels_propagate(machine, step->op, false);
    return machine_step(machine, step);
}

bool interpreter_trace_counters(const InterpreterLaunch *launch, CounterTrace *traces,
                                Error *error) {
    Arena arena = {0};
    Run run;
    bool done = run_prepare(&arena, launch, &run, error);
    run.observer = (Observer){traces, .has_labels = true, .accessed = accessed, .step = step};
    done = done && run_execute(&arena, &run, NULL, WRITES_HAPPEN);
    arena_release(&arena);
    return done;
}
