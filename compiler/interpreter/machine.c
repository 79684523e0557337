// Runs one program: control flow, and the choice of code for each operation.
#include "compiler/interpreter/machine.h"

#include "base/clock.h"

#include <inttypes.h>

enum { WORK_BETWEEN_CHECKS = 1 << 16, MOST_PRINTED_BYTES = 1 << 24 };

bool machine_may_continue(Machine *machine, int work) {
    machine->work += work;
    if (machine->work < WORK_BETWEEN_CHECKS)
        return true;
    Run *run = machine->run;
    if (run->turns)
        run->work += machine->work;
    machine->work = 0;
    if (__atomic_load_n(&run->failed_position, __ATOMIC_RELAXED) != INT64_MAX)
        return fail(&machine->error, ERROR_NONE, "another program failed");
    if (run->launch->work_limit > 0 && run->work > run->launch->work_limit)
        return fail(&machine->error, ERROR_TIMEOUT, "the interpreter passed its limit of work");
    if (run->deadline > 0 && clock_now() > run->deadline)
        return fail_because(&machine->error, ERROR_TIMEOUT, "the interpreter is too slow",
                            "the interpreter passed its deadline of %g s", run->launch->timeout);
    return true;
}

void machine_copy(const Machine *machine, IrValue *const *to, IrValue *const *from, int count) {
    for (int i = 0; i < count; i++) {
        if (to[i] == from[i])
            continue;
        tile_copy(machine_tile(machine, to[i]), machine_tile(machine, from[i]));
        if (machine->run->observer.has_labels)
            tile_copy(machine_labels(machine, to[i]), machine_labels(machine, from[i]));
    }
}

// It goes by way of the loop's results if an argument would be overwritten before it is read.
void machine_carry(const Machine *machine, const IrBlock *body, IrValue *const *arguments) {
    const IrOp *loop = body->owner;
    IrValue *const *yielded = body->last->operands;
    bool crossed = false;
    for (int i = 0; i < loop->result_count; i++)
        crossed |= yielded[i]->block == body && yielded[i] != arguments[i];
    if (crossed)
        machine_copy(machine, loop->results, yielded, loop->result_count);
    machine_copy(machine, arguments, crossed ? loop->results : yielded, loop->result_count);
}

static __int128 loop_bound(const Machine *machine, const IrValue *value) {
    Tile tile = machine_tile(machine, value);
    return tile.lane == LANE_U64 ? (__int128)tile_bits(tile, 0) : tile_integer(tile, 0);
}

static bool run_for(Machine *machine, const Step *step) {
    const IrOp *op = step->op;
    const IrBlock *body = op->blocks[0];
    __int128 limit = loop_bound(machine, op->operands[1]);
    __int128 stride = loop_bound(machine, op->operands[2]);
    machine_copy(machine, body->arguments + 1, op->operands + 3, op->result_count);
    for (__int128 index = loop_bound(machine, op->operands[0]); index < limit; index += stride) {
        tile_set_bits(machine_tile(machine, body->arguments[0]), 0, (uint64_t)index);
        TRY(machine_run(machine, &step->blocks[0]));
        machine_carry(machine, body, body->arguments + 1);
    }
    machine_copy(machine, op->results, body->arguments + 1, op->result_count);
    return true;
}

static bool run_while(Machine *machine, const Step *step) {
    const IrOp *op = step->op;
    const IrBlock *test = op->blocks[0];
    const IrBlock *body = op->blocks[1];
    machine_copy(machine, test->arguments, op->operands, op->result_count);
    for (;;) {
        TRY(machine_run(machine, &step->blocks[0]));
        if (!tile_bits(machine_tile(machine, test->last->operands[0]), 0))
            break;
        machine_copy(machine, body->arguments, test->arguments, op->result_count);
        TRY(machine_run(machine, &step->blocks[1]));
        machine_copy(machine, test->arguments, body->last->operands, op->result_count);
        TRY(!machine->run->turns || turns_offer(machine, op));
    }
    machine_copy(machine, op->results, test->arguments, op->result_count);
    return true;
}

static bool run_if(Machine *machine, const Step *step) {
    const IrOp *op = step->op;
    int taken = tile_bits(machine_tile(machine, op->operands[0]), 0) ? 0 : 1;
    TRY(machine_run(machine, &step->blocks[taken]));
    machine_copy(machine, op->results, op->blocks[taken]->last->operands, op->result_count);
    return true;
}

static bool check_assertion(Machine *machine, const IrOp *op, Tile conditions) {
    const int *program = machine->program;
    for (int i = 0; i < conditions.count; i++)
        if (!tile_bits(conditions, i))
            return ir_fail_at(&machine->error, ERROR_FAULT, op->location, "an assertion fails",
                              "program (%d, %d, %d) failed an assertion: %s", program[0],
                              program[1], program[2], op->attributes.text);
    return true;
}

static void print_lanes(Text *out, Tile tile, bool is_address) {
    for (int i = 0; i < tile.count; i++) {
        if (is_address)
            text_format(out, " 0x%" PRIx64, tile_bits(tile, i));
        else if (dtype_is_float(tile.dtype))
            text_format(out, " %.9g", tile_real(tile, i));
        else if (tile.lane == LANE_U64)
            text_format(out, " %" PRIu64, tile_bits(tile, i));
        else
            text_format(out, " %" PRId64, tile_integer(tile, i));
    }
}

static void print(const Machine *machine, const IrOp *op, const Tile *in) {
    Text *out = machine->run->launch->printed;
    const int *program = machine->program;
#pragma omp critical(interpreter_print)
    if (out && out->length < MOST_PRINTED_BYTES) {
        text_format(out, "pid (%d, %d, %d) %s", program[0], program[1], program[2],
                    op->attributes.text);
        for (int i = 0; i < op->operand_count; i++)
            print_lanes(out, in[i], op->operands[i]->type.pointer);
        text_append(out, "\n");
    }
}

static void fill(Tile out, uint64_t bits) {
    tile_set_bits(out, 0, bits);
    tile_decode(tile_part(out, 0, 1));
    // A constant in a combiner has many lanes.
    if (out.count > 1)
        tile_rearrange(out, out, 1, &out.count, (int[]){0});
}

static void bitcast(Tile out, Tile in) {
    tile_copy(out, in);
    in.data = out.data;
    tile_encode(in);
    tile_decode(out);
}

static void compute(const Machine *machine, const Step *step, const Tile *out, const Tile *in) {
    const IrOp *op = step->op;
    const IrAttributes *attributes = &op->attributes;
    switch (op->code) {
    case IR_CONSTANT:
        fill(*out, attributes->bits);
        break;
    case IR_PROGRAM_ID:
        fill(*out, (uint64_t)machine->program[attributes->axis]);
        break;
    case IR_NUM_PROGRAMS:
        fill(*out, (uint64_t)machine->run->launch->grid[attributes->axis]);
        break;
    case IR_COMPARE:
        tile_compare(attributes->predicate, *out, in);
        break;
    case IR_SELECT:
        tile_select(*out, in[0], in[1], in[2]);
        break;
    case IR_CAST:
        tile_cast(*out, *in, attributes->toward_zero);
        break;
    case IR_BITCAST:
        bitcast(*out, *in);
        break;
    case IR_POINTER_ADD:
        tile_pointer_add(*out, in[0], in[1], dtype_bytes(op->results[0]->type.dtype));
        break;
    case IR_MATH:
        tile_math(attributes->math, *out, *in);
        break;
    case IR_LIBRARY_CALL:
        tile_call(step->host, *out, in, op->operand_count);
        break;
    case IR_HINT:
        tile_copy(*out, *in);
        break;
    case IR_DOT:
        tile_dot(op, *out, in);
        break;
    default:
        if (ir_is_elementwise(op->code))
            tile_arithmetic(op->code, attributes->propagate_nan, *out, in);
        else
            tile_shape_operation(op, out, in);
    }
}

bool machine_step(Machine *machine, const Step *step) {
    const IrOp *op = step->op;
    Tile *in = machine->operands;
    Tile *out = in + op->operand_count;
    for (int i = 0; i < op->operand_count; i++)
        in[i] = machine_tile(machine, op->operands[i]);
    for (int i = 0; i < op->result_count; i++)
        out[i] = machine_tile(machine, op->results[i]);
    switch (op->code) {
    case IR_FOR:
        return run_for(machine, step);
    case IR_WHILE:
        return run_while(machine, step);
    case IR_IF:
        return run_if(machine, step);
    case IR_REDUCE:
    case IR_SCAN:
        return machine_combine(machine, step);
    case IR_LOAD:
    case IR_STORE:
    case IR_ATOMIC:
    case IR_COMPARE_AND_SWAP:
        return machine_access(machine, op, in);
    case IR_ASSERT:
        return check_assertion(machine, op, *in);
    case IR_PRINT:
        print(machine, op, in);
        return true;
    case IR_BARRIER:
        return true;
    default:
        compute(machine, step, out, in);
        return true;
    }
}

bool machine_run(Machine *machine, const Routine *routine) {
    const Observer *observer = &machine->run->observer;
    for (int i = 0; i < routine->count; i++) {
        const Step *step = &routine->items[i];
        machine->work += step->work;
        TRY(observer->step ? observer->step(machine, step) : machine_step(machine, step));
    }
    return machine_may_continue(machine, 1);
}
