// A device may well run a small grid in the same order a few times over, so repeating a launch
// proves little about atomics. The interpreter is asked too.
#include "checker/order/repeats.h"

#include "checker/interpreted.h"
#include "compiler/interpreter/races.h"

enum { MAX_PROGRAMS = 1 << 20 };
static const int64_t WORK = (int64_t)1 << 29;

typedef struct {
    bool has_atomics, has_locks, takes_slots;
} Traits;

static Traits find_traits(const InterpretedConfig *interpreted) {
    Traits traits = {0};
    for (int i = 0; i < interpreted->step_count; i++) {
        const IrFunction *function = interpreted->steps[i].function;
        traits.takes_slots |= interpreter_takes_slots(function);
        IR_WALK (op, function->body) {
            traits.has_atomics |= op->code == IR_ATOMIC || op->code == IR_COMPARE_AND_SWAP;
            traits.has_locks |= op->code == IR_COMPARE_AND_SWAP;
        }
    }
    return traits;
}

static InterpreterLaunch launch_in_order(InterpretedConfig *interpreted, int step,
                                         ProgramOrder order) {
    InterpreterLaunch launch = interpreted->steps[step];
    ProgramList programs = programs_in_order(&interpreted->arena, &launch, order, MAX_PROGRAMS);
    launch.programs = arena_copy(&interpreted->arena, &programs, sizeof programs);
    launch.work_limit = WORK;
    launch.reverses_lanes = order == PROGRAMS_REVERSED;
    return launch;
}

// From the addresses alone, and so also for a case that is too large to run.
static bool plainly_shares_sums(InterpretedConfig *interpreted) {
    Error error;
    TRY(interpreted_reset(interpreted, &error));
    StorageSet stale = 0;
    for (int i = 0; i < interpreted->step_count; i++) {
        InterpreterLaunch launch = launch_in_order(interpreted, i, PROGRAMS_CORNERS_FIRST);
        RaceReport report;
        TRY(interpreter_suspect_race(&launch, stale, &report, &error));
        if (report.shares_sums && !report.synchronises)
            return true;
        stale |= report.written;
    }
    return false;
}

// False if it did not end.
static bool run_in_order(InterpretedConfig *interpreted, ProgramOrder order, RaceReport *all) {
    Error error;
    TRY(interpreted_reset(interpreted, &error));
    for (int i = 0; i < interpreted->step_count; i++) {
        InterpreterLaunch launch = launch_in_order(interpreted, i, order);
        RaceReport report;
        TRY(interpreter_find_race(&launch, &report, &error));
        all->shares_sums |= report.shares_sums;
        all->sources += report.sources;
        TRY(report.programs == launch_program_count(&launch));
    }
    return true;
}

static const char *why_varies(InterpretedConfig *interpreted) {
    static const ProgramOrder orders[] = {PROGRAMS_ASCENDING, PROGRAMS_REVERSED, PROGRAMS_SHUFFLED};
    Traits traits = find_traits(interpreted);
    if (!traits.has_atomics)
        return NULL;
    bool shares_sums = plainly_shares_sums(interpreted), ended = true;
    Hash first = {0};
    for (int i = 0; ended && !shares_sums && i < COUNT_OF(orders); i++) {
        RaceReport all = {0};
        ended = run_in_order(interpreted, orders[i], &all);
        shares_sums = all.shares_sums;
        // A sum that is passed on under a lock may come out the same by luck.
        Hash hash = ended ? hash_integer(interpreted_hash_outputs(interpreted),
                                         traits.has_locks ? (int64_t)all.sources : 0)
                          : first;
        if (i > 0 && !hash_equal(hash, first) && !shares_sums)
            return "its bits depend on the order of its atomics";
        first = hash;
    }
    if (shares_sums)
        return "its atomics meet in one element, in any order";
    if (!ended && (traits.has_locks || traits.takes_slots))
        return "it takes locks or slots, and is too large to try in other orders";
    return NULL;
}

const char *order_why_varies(const Case *tuned, Compiler *compiler, const Target *target,
                             Arguments config) {
    InterpretedConfig interpreted;
    Error error;
    bool lowered = interpreted_open(&interpreted, tuned, compiler, target, config, &error);
    const char *why = lowered ? why_varies(&interpreted) : NULL;
    interpreted_close(&interpreted);
    return why;
}
