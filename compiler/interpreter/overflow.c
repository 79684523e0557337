// A lane that wraps is labelled with the id of its value, plus one.
#include "compiler/interpreter/overflow.h"

#include "compiler/interpreter/labels.h"

#include <string.h>

enum { FIRST_TRIPS = 2, MAX_LEAP_BITS = 40 };

typedef struct {
    const OverflowProbe *probe;
    uint32_t label;
    Overflow *overflow;
} Search;

static bool report(Machine *machine, uint32_t label, const IrOp *user, const Tensor *tensor) {
    Search *search = machine->run->observer.state;
    search->label = label;
    *search->overflow = (Overflow){.user = user, .tensor = tensor};
    return fail(&machine->error, ERROR_FAULT, "an offset overflows");
}

// ---- Arithmetic

static bool is_32_bits(const IrValue *value) {
    return !value->type.pointer &&
           (value->type.dtype == DTYPE_INT32 || value->type.dtype == DTYPE_UINT32);
}

static bool is_excused(const Machine *machine, const IrOp *op) {
    const OverflowProbe *probe = ((const Search *)machine->run->observer.state)->probe;
    for (int i = 0; i < probe->excused_count; i++)
        if (probe->excused[i].line == op->location.line &&
            probe->excused[i].column == op->location.column)
            return true;
    return false;
}

static bool may_wrap(const IrOp *op) {
    if (op->code == IR_CAST)
        return op->operands[0]->type.dtype == DTYPE_INT64 && is_32_bits(op->results[0]);
    // An unsigned difference is the usual way to test both ends of a range.
    if (op->code == IR_SUBTRACT)
        return is_32_bits(op->results[0]) && op->results[0]->type.dtype == DTYPE_INT32;
    return (op->code == IR_ADD || op->code == IR_MULTIPLY || op->code == IR_SHIFT_LEFT) &&
           is_32_bits(op->results[0]);
}

static __int128 exact_lane(IrOpcode code, const Tile *in, int lane) {
    __int128 left = tile_integer(in[0], lane);
    if (code == IR_CAST)
        return left;
    __int128 right = tile_integer(in[1], lane);
    if (code == IR_SHIFT_LEFT)
        return right >= 0 && right < 64 ? left * ((__int128)1 << right) : 0;
    return code == IR_ADD ? left + right : code == IR_SUBTRACT ? left - right : left * right;
}

// Most of the lanes that make up addresses are in such sums.
VECTORISED static bool any_sum_wraps(Tile out, const Tile *in) {
    const int32_t *sum = out.data, *left = in[0].data, *right = in[1].data;
    int32_t signs = 0;
#pragma omp simd reduction(| : signs)
    for (int i = 0; i < out.count; i++)
        signs |= (sum[i] ^ left[i]) & (sum[i] ^ right[i]);
    return signs < 0;
}

static void label_wrapped(const Machine *machine, const IrOp *op) {
    Tile out = machine_tile(machine, op->results[0]);
    Tile in[] = {machine_tile(machine, op->operands[0]),
                 machine_tile(machine, op->operands[op->operand_count - 1])};
    uint32_t *labels = labels_of(machine, op->results[0]);
    if (out.lane == LANE_I32 && op->code == IR_ADD && !any_sum_wraps(out, in))
        return;
    for (int lane = 0; lane < out.count; lane++)
        if (!labels[lane] && exact_lane(op->code, in, lane) != tile_integer(out, lane))
            labels[lane] = (uint32_t)op->results[0]->id + 1;
}

// Code that goes on to pick or mix bits wants no more than the low ones.
static bool takes_bits(const IrOp *op) {
    return (op->code == IR_AND || op->code == IR_XOR || op->code == IR_MULTIPLY_HIGH) &&
           op->results[0]->type.dtype != DTYPE_BOOL;
}

// ---- Accesses

static bool check_access(Machine *machine, const IrOp *op) {
    const IrValue *mask = ir_memory_mask(op);
    Tile pointers = machine_tile(machine, op->operands[0]);
    const uint32_t *labels = labels_of(machine, op->operands[0]);
    const uint32_t *active = mask ? machine_tile(machine, mask).data : NULL;
    const uint32_t *mask_labels = mask ? labels_of(machine, mask) : NULL;
    for (int lane = 0; lane < pointers.count; lane++) {
        uint32_t label = mask ? mask_labels[lane] : 0;
        label = label_either(label, !mask || active[lane] ? labels[lane] : 0);
        const Region *region = label ? region_of(machine->run, tile_bits(pointers, lane)) : NULL;
        if (label)
            return report(machine, label, op, region ? region->tensor : NULL);
    }
    return true;
}

static void invent_result(const Machine *machine, const IrOp *op) {
    const OverflowProbe *probe = ((const Search *)machine->run->observer.state)->probe;
    Tile out = machine_tile(machine, op->results[0]);
    Tile pointers = machine_tile(machine, op->operands[0]);
    for (int lane = 0; lane < out.count; lane++) {
        const Region *region = region_of(machine->run, tile_bits(pointers, lane));
        tile_set_bits(out, lane, region ? probe->loaded[region->tensor->storage] : 0);
    }
    tile_decode(out);
    if (op->code == IR_LOAD && op->operand_count > 1 && out.count)
        tile_select(out, machine_tile(machine, op->operands[1]), out,
                    machine_tile(machine, op->operands[2]));
}

// ---- Loops

typedef struct {
    const IrBlock *body;
    IrValue *const *arguments; // of the body, less the index
    IrValue *const *carried;   // where each trip starts from
    Tile *now, *before;        // copies of the values that advance evenly; empty for the others
} Leap;

static bool advances_evenly(const IrValue *argument, const IrValue *yielded) {
    const IrOp *op = yielded->op;
    return op && !argument->type.pointer && !dtype_is_float(argument->type.dtype) &&
           ((op->code == IR_ADD && (op->operands[0] == argument || op->operands[1] == argument)) ||
            (op->code == IR_SUBTRACT && op->operands[0] == argument));
}

static Tile *copy_advancing(Arena *arena, const Machine *machine, const Leap *leap) {
    int count = leap->body->owner->result_count;
    Tile *copies = ARENA_ARRAY(arena, Tile, count);
    for (int i = 0; i < count; i++) {
        if (!advances_evenly(leap->arguments[i], leap->body->last->operands[i]))
            continue;
        copies[i] = machine_tile(machine, leap->carried[i]);
        copies[i].data =
            arena_copy(arena, copies[i].data, (size_t)copies[i].count * lane_bytes(copies[i].lane));
    }
    return copies;
}

// Sets the carried values to what they would be after so many more trips.
static void leap_ahead(const Machine *machine, const Leap *leap, __int128 trips) {
    for (int i = 0; i < leap->body->owner->result_count; i++) {
        Tile out = machine_tile(machine, leap->carried[i]);
        const IrValue *sum = leap->body->last->operands[i];
        for (int lane = 0; lane < leap->now[i].count; lane++) {
            __int128 now = tile_integer(leap->now[i], lane);
            __int128 exact = now + trips * (now - tile_integer(leap->before[i], lane));
            tile_set_bits(out, lane, (uint64_t)exact);
            uint32_t *label = &labels_of(machine, leap->carried[i])[lane];
            if (is_32_bits(sum) && (!*label || *label == (uint32_t)sum->id + 1))
                *label = exact != tile_integer(out, lane) && !is_excused(machine, sum->op)
                             ? (uint32_t)sum->id + 1
                             : 0;
        }
    }
}

// In `range(program_id, n, num_programs)`, each of the last indices is some program's.
static bool strides_over_grid(const IrOp *loop) {
    const IrOp *first = loop->operands[0]->op;
    while (first && first->code == IR_CAST)
        first = first->operands[0]->op;
    return first && first->code == IR_PROGRAM_ID;
}

static bool run_for(Arena *arena, Machine *machine, const Step *step) {
    const IrOp *op = step->op;
    const IrBlock *body = op->blocks[0];
    __int128 bounds[3];
    for (int i = 0; i < 3; i++)
        bounds[i] = tile_integer(machine_tile(machine, op->operands[i]), 0);
    __int128 trips = bounds[2] > 0 ? (bounds[1] - bounds[0] + bounds[2] - 1) / bounds[2] : 0;
    Leap leap = {.body = body, .arguments = body->arguments + 1, .carried = body->arguments + 1};
    machine_copy(machine, leap.carried, op->operands + 3, op->result_count);
    for (__int128 trip = 0; trip < trips; trip++) {
        leap.before = leap.now;
        leap.now = copy_advancing(arena, machine, &leap);
        __int128 index = bounds[0] + trip * bounds[2];
        if (trip == FIRST_TRIPS) {
            leap_ahead(machine, &leap, trips - 1 - trip);
            trip = trips - 1;
            index = strides_over_grid(op) ? bounds[1] - 1 - machine->position % bounds[2]
                                          : bounds[0] + trip * bounds[2];
        }
        tile_set_bits(machine_tile(machine, body->arguments[0]), 0, (uint64_t)index);
        TRY(machine_run(machine, &step->blocks[0]));
        machine_carry(machine, body, leap.carried);
    }
    machine_copy(machine, op->results, leap.carried, op->result_count);
    return true;
}

static bool test_while(Machine *machine, const Step *step, bool *goes_on, uint32_t *label) {
    const IrValue *condition = step->op->blocks[0]->last->operands[0];
    TRY(machine_run(machine, &step->blocks[0]));
    *goes_on = tile_bits(machine_tile(machine, condition), 0);
    *label = *labels_of(machine, condition);
    return true;
}

// Leaves the carried values at the start of the last trip, or where they are if no count ends it.
static bool leap_to_last_trip(Machine *machine, const Step *step, const Leap *leap) {
    __int128 trips = 0;
    bool ends = false;
    for (int bit = MAX_LEAP_BITS; bit >= 0; bit--) {
        bool goes_on;
        uint32_t label;
        leap_ahead(machine, leap, trips + ((__int128)1 << bit));
        TRY(test_while(machine, step, &goes_on, &label));
        if (goes_on && !label)
            trips += (__int128)1 << bit;
        ends |= !goes_on || label;
    }
    leap_ahead(machine, leap, ends ? trips : 0);
    return true;
}

static bool run_while(Arena *arena, Machine *machine, const Step *step) {
    const IrOp *op = step->op;
    const IrBlock *body = op->blocks[1];
    Leap leap = {.body = body, .arguments = body->arguments, .carried = op->blocks[0]->arguments};
    machine_copy(machine, leap.carried, op->operands, op->result_count);
    bool is_counted = true; // rather than ended by what it loads
    IR_WALK (inner, op->blocks[0]) {
        is_counted &= !op_accesses(inner);
    }
    for (int trip = 0;; trip++) {
        bool goes_on;
        uint32_t label;
        TRY(test_while(machine, step, &goes_on, &label));
        if (label)
            return report(machine, label, op, NULL);
        if (!goes_on || trip > FIRST_TRIPS)
            break;
        leap.before = leap.now;
        leap.now = copy_advancing(arena, machine, &leap);
        if (trip == FIRST_TRIPS && is_counted)
            TRY(leap_to_last_trip(machine, step, &leap));
        machine_copy(machine, body->arguments, leap.carried, op->result_count);
        TRY(machine_run(machine, &step->blocks[1]));
        machine_copy(machine, leap.carried, body->last->operands, op->result_count);
    }
    machine_copy(machine, op->results, leap.carried, op->result_count);
    return true;
}

static bool run_control(Machine *machine, const Step *step) {
    const IrOp *op = step->op;
    int deciding = op->code == IR_FOR ? 3 : op->code == IR_IF;
    for (int i = 0; i < deciding; i++)
        if (*labels_of(machine, op->operands[i]))
            return report(machine, *labels_of(machine, op->operands[i]), op, NULL);
    if (op->code == IR_IF)
        return machine_step(machine, step);
    Arena arena = {0};
    bool ran = (op->code == IR_FOR ? run_for : run_while)(&arena, machine, step);
    arena_release(&arena);
    return ran;
}

static bool run_step(Machine *machine, const Step *step) {
    const IrOp *op = step->op;
    labels_propagate(machine, op, true);
    if (op_has_flow(op))
        return run_control(machine, step);
    if (op_accesses(op)) {
        TRY(check_access(machine, op));
        if (op->result_count)
            invent_result(machine, op);
        return true;
    }
    TRY(machine_step(machine, step));
    if (may_wrap(op) && !is_excused(machine, op))
        label_wrapped(machine, op);
    if (takes_bits(op))
        memset(labels_of(machine, op->results[0]), 0,
               (size_t)machine_tile(machine, op->results[0]).count * sizeof(uint32_t));
    return true;
}

bool interpreter_find_overflow(const InterpreterLaunch *launch, const OverflowProbe *probe,
                               Overflow *overflow, Error *error) {
    Arena arena = {0};
    Run run;
    Search search = {.probe = probe, .overflow = overflow};
    *overflow = (Overflow){0};
    bool done = run_prepare(&arena, launch, &run, error);
    run.observer = (Observer){&search, .has_labels = true, .step = run_step};
    done =
        done && run_execute(&arena, &run,
                            slice_addresses(&arena, launch->function, &run.origins, UINT64_MAX, 0),
                            WRITES_ARE_MARKED);
    arena_release(&arena);
    IR_WALK (op, launch->function->body) {
        if (op->result_count && (uint32_t)op->results[0]->id + 1 == search.label)
            overflow->arithmetic = op;
    }
    return done || search.label;
}
