// Runs the programs one at a time, in a way that is the same on every run.
//
// A program keeps its turn to the end, unless it goes round a `while` loop that depends on memory
// that the launch writes: it may then be waiting for another program, which gets the turn. A
// program that has given way keeps its place on a thread of its own, but only one thread ever runs.
#include "compiler/interpreter/machine.h"

#include <pthread.h>
#include <semaphore.h>

enum {
    MAX_RESIDENT = 2048, // programs, which is about what a large GPU holds
    STACK_BYTES = 1 << 20,
    WORK_OF_A_TURN = 1 << 13,
};

typedef struct {
    Run *run;
    pthread_t thread;
    sem_t turn;
    bool ended;
} Resident;

struct Turns {
    Resident residents[MAX_RESIDENT]; // the first is the calling thread
    int count, current, running;
    int allowed; // doubles with each round, so that a barrier of n programs takes 2n turns
    LIST(const IrOp *) waiting_loops;
};

static void wait_for_turn(Resident *resident) {
    while (sem_wait(&resident->turn) != 0)
        continue;
}

// Once all have ended, the first gets the turn.
static void pass_turn(Turns *turns) {
    do {
        if (++turns->current == turns->count) {
            turns->current = 0;
            turns->allowed = 2 * turns->count;
        }
    } while (turns->residents[turns->current].ended && (turns->running || turns->current));
    sem_post(&turns->residents[turns->current].turn);
}

static void run_resident(Resident *resident) {
    Turns *turns = resident->run->turns;
    run_thread(resident->run, 1);
    resident->ended = true;
    turns->running--;
    pass_turn(turns);
}

static void *start_resident(void *resident) {
    wait_for_turn(resident);
    run_resident(resident);
    return NULL;
}

// Without a thread to spare, the programs that have started go on by themselves.
static void add_resident(Run *run) {
    Turns *turns = run->turns;
    Resident *resident = &turns->residents[turns->count];
    resident->run = run;
    sem_init(&resident->turn, 0, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&resident->thread, &attributes, start_resident, resident) == 0) {
        turns->count++;
        turns->running++;
    }
    pthread_attr_destroy(&attributes);
}

static bool give_way(Machine *machine) {
    Run *run = machine->run;
    Resident *own = &run->turns->residents[run->turns->current];
    pass_turn(run->turns);
    wait_for_turn(own);
    if (run->failed_position != INT64_MAX)
        return fail(&machine->error, ERROR_NONE, "another program failed");
    return machine_may_continue(machine, WORK_OF_A_TURN);
}

// Those that wait go on before another program starts, in case they wait for too little.
bool turns_end_program(Machine *machine) {
    machine->run->finished++;
    return machine->run->turns->running == 1 || give_way(machine);
}

bool turns_offer(Machine *machine, const IrOp *loop) {
    Run *run = machine->run;
    Turns *turns = run->turns;
    bool may_wait = false;
    for (int i = 0; i < turns->waiting_loops.count; i++)
        may_wait |= turns->waiting_loops.items[i] == loop;
    if (!may_wait)
        return true;
    if (turns->current == turns->count - 1 && turns->count < turns->allowed &&
        turns->count < MAX_RESIDENT && run->next_position < run->program_count)
        add_resident(run);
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
    turns->count = turns->running = 1;
    turns->allowed = 2;
    Resident *first = turns->residents;
    first->run = run;
    sem_init(&first->turn, 0, 0);
    run_resident(first);
    wait_for_turn(first);
    for (int i = 1; i < turns->count; i++)
        pthread_join(turns->residents[i].thread, NULL);
    for (int i = 0; i < turns->count; i++)
        sem_destroy(&turns->residents[i].turn);
}
