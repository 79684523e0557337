// Runs the programs one at a time, in a way that is the same on every run.
//
// A program keeps its turn to the end, unless it goes round a `while` loop that depends on memory
// that the launch writes: it may then be waiting for another program, which gets the turn. A
// program that has given way keeps its place on a stack of its own. Threads would do as well, but
// on a busy machine each turn would wait for the kernel's scheduler.
#include "compiler/interpreter/machine.h"

#include "base/mapping.h"

#include <ucontext.h>

enum {
    MAX_RESIDENT = 2048, // programs, which is about what a large GPU holds
    STACK_BYTES = 1 << 20,
    WORK_OF_A_TURN = 1 << 11,
};

// Runs one program after another, as a thread does otherwise.
typedef struct {
    ucontext_t context;
    Mapping stack; // empty for the first, which is the caller
    bool ended;
} Resident;

struct Turns {
    Arena *arena;
    LIST(Resident *) residents;
    int current, running;
    int allowed; // doubles with each round, so that a barrier of n programs takes 2n turns
    LIST(const IrOp *) waiting_loops;
};

// `swapcontext` would make AddressSanitizer file a warning.
static void switch_to(const Resident *next, Resident *own) {
    volatile bool is_back = false;
    getcontext(&own->context);
    if (!is_back) {
        is_back = true;
        setcontext(&next->context);
    }
}

// Returns when the turn comes back. Once all have ended, the first gets it.
static void pass_turn(Turns *turns) {
    Resident *own = turns->residents.items[turns->current];
    do {
        if (++turns->current == turns->residents.count) {
            turns->current = 0;
            turns->allowed = 2 * turns->running;
        }
    } while (turns->residents.items[turns->current]->ended && (turns->running || turns->current));
    if (turns->residents.items[turns->current] != own)
        switch_to(turns->residents.items[turns->current], own);
}

// glibc's `makecontext` passes a pointer whole.
static void run_resident(Run *run) {
    Turns *turns = run->turns;
    run_thread(run, 1);
    turns->residents.items[turns->current]->ended = true;
    turns->running--;
    pass_turn(turns);
}

static bool add_resident(Run *run, Error *error) {
    Turns *turns = run->turns;
    Resident *resident = ARENA_NEW(turns->arena, Resident);
    TRY(mapping_reserve(&resident->stack, STACK_BYTES, error));
    getcontext(&resident->context);
    resident->context.uc_stack = (stack_t){.ss_sp = resident->stack.data, .ss_size = STACK_BYTES};
    makecontext(&resident->context, (void (*)(void))run_resident, 1, run);
    LIST_PUSH(turns->arena, &turns->residents, resident);
    turns->running++;
    return true;
}

static bool give_way(Machine *machine) {
    pass_turn(machine->run->turns);
    if (machine->run->failed_position != INT64_MAX)
        return fail(&machine->error, ERROR_NONE, "another program failed");
    return machine_may_continue(machine, WORK_OF_A_TURN);
}

// Those that wait go on before another program starts, in case they wait for too little.
bool turns_end_program(Machine *machine) {
    machine->run->finished++;
    machine->run->idle_trips = 0;
    return machine->run->turns->running == 1 || give_way(machine);
}

bool turns_offer(Machine *machine, const IrOp *loop) {
    Run *run = machine->run;
    Turns *turns = run->turns;
    bool may_wait = false;
    for (int i = 0; i < turns->waiting_loops.count; i++)
        may_wait |= turns->waiting_loops.items[i] == loop;
    bool more_may_start =
        may_wait && turns->running < MAX_RESIDENT && run->next_position < run->program_count;
    // A loop that carries no value ends only if memory changes.
    run->idle_trips = loop->result_count || more_may_start ? 0 : run->idle_trips + 1;
    if (run->idle_trips > 2 * (int64_t)turns->running)
        return ir_fail_at(&machine->error, ERROR_TIMEOUT, loop->location, CAUSE_DEADLOCK,
                          "program (%d, %d, %d) waits for what no running program will write",
                          machine->program[0], machine->program[1], machine->program[2]);
    if (!may_wait)
        return true;
    if (more_may_start && turns->current == turns->residents.count - 1 &&
        turns->running < turns->allowed)
        TRY(add_resident(run, &machine->error));
    return give_way(machine);
}

// A lock swaps 0 or exchanges, a retry swaps what it last saw, and a work queue adds.
static bool only_looks(const IrOp *op, const IrOp *loop) {
    if (op->code == IR_LOAD)
        return op->attributes.is_volatile || op->attributes.cache == IR_CACHE_CV;
    if (op->code == IR_COMPARE_AND_SWAP) {
        const IrValue *expected = op->operands[1];
        if (value_is_zero(expected))
            return value_is_zero(op->operands[2]);
        return value_is_constant(expected) || !ir_is_inside(expected, loop);
    }
    return op->code == IR_ATOMIC && op->attributes.atomic != IR_ATOMIC_EXCHANGE &&
           (op->attributes.atomic != IR_ATOMIC_ADD || !op_updates(op));
}

bool interpreter_programs_wait(const IrFunction *function) {
    Arena arena = {0};
    const Slice *retries = slice_retries(&arena, function);
    bool waits = false;
    IR_WALK (op, function->body) {
        const IrOp *loop =
            op_accesses(op) && slice_includes(retries, op) ? op->parent->owner : NULL;
        while (loop && loop->code != IR_WHILE)
            loop = loop->parent->owner;
        waits |= loop && only_looks(op, loop);
    }
    arena_release(&arena);
    return waits;
}

static void find_waiting_loops(Arena *arena, const Run *run, Turns *turns) {
    const IrFunction *function = run->launch->function;
    const Slice *retries = slice_retries(arena, function);
    IR_WALK (op, function->body) {
        if (!op_accesses(op) || !slice_includes(retries, op) ||
            !(run->origins.of_value[op->operands[0]->id] & run->origins.written))
            continue;
        for (const IrOp *outer = op->parent->owner; outer; outer = outer->parent->owner)
            if (outer->code == IR_WHILE)
                LIST_PUSH(arena, &turns->waiting_loops, outer);
    }
}

void turns_run(Arena *arena, Run *run) {
    Turns *turns = run->turns = ARENA_NEW(arena, Turns);
    find_waiting_loops(arena, run, turns);
    turns->arena = arena;
    turns->running = 1;
    turns->allowed = 2;
    LIST_PUSH(arena, &turns->residents, ARENA_NEW(arena, Resident));
    run_resident(run);
    for (int i = 0; i < turns->residents.count; i++)
        mapping_close(&turns->residents.items[i]->stack);
}
