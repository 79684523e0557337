// Most kernels give each program its own elements, which the addresses alone show. Only otherwise
// does the config really run.
#include "checker/races/races.h"

#include "checker/element.h"
#include "checker/interpreted.h"
#include "compiler/interpreter/races.h"

#include <inttypes.h>
#include <string.h>

enum { LEAST_WORK_OF_A_PROGRAM = 1 << 9, LONGEST_LINE = 200 };

typedef struct {
    int64_t addresses, whole; // limits on the work of a look at the addresses, and of a real run
    double seconds;           // for each step that only has to run before another
} Effort;

// Every tune waits for the first two, and only a suspect gets a real run.
static const Effort FOR_REFERENCE = {1 << 23, 1 << 27, 0.1}, FOR_WINNER = {1 << 25, 1 << 28, 0.5},
                    EXHAUSTIVE = {(int64_t)1 << 32, (int64_t)1 << 32, 30};

typedef struct {
    SourceCheck *check;
    Effort effort;
    InterpretedConfig interpreted;
    int steps_run;       // on its memory
    int64_t *covered;    // programs, by step
    StorageSet *written; // by step
} RaceCheck;

static const char *verb_of(const IrOp *op) {
    return op->code == IR_LOAD ? "reads" : op->code == IR_STORE ? "writes" : "atomically updates";
}

static void describe_access(Text *text, const RacingAccess *access) {
    IrLocation location = access->op->location;
    text_format(text, "\n%s:%d: program (%d, %d, %d) %s it", location.file, location.line,
                access->program[0], access->program[1], access->program[2], verb_of(access->op));
    if (!location.line_text)
        return;
    const char *line = location.line_text + strspn(location.line_text, " \t");
    int length = (int)strcspn(line, "\r\n");
    text_format(text, "\n    %.*s", length < LONGEST_LINE ? length : LONGEST_LINE, line);
}

static void reject(SourceCheck *check, const RaceReport *report) {
    DType dtype = check->tuned->storages[report->storage].dtype;
    Text text = {.arena = check->arena};
    text_format(&text, "two programs race on %s, at lines %d and %d: nothing orders them",
                element_describe(check->arena, check->tuned, report->storage, dtype,
                                 report->byte / (size_t)dtype_bytes(dtype)),
                report->earlier.op->location.line, report->later.op->location.line);
    if (report->weak_atomic)
        text_format(&text,
                    ". One atomic must release and another acquire, unlike with sem=\"relaxed\" or "
                    "scope=\"cta\": see line %d",
                    report->weak_atomic->location.line);
    describe_access(&text, &report->earlier);
    describe_access(&text, &report->later);
    check->verdict = (Verdict){STATUS_WRONG, CAUSE_RACE, text_string(&text)};
}

static InterpreterLaunch launch_in_order(RaceCheck *races, int step, ProgramOrder order,
                                         int64_t work) {
    Arena *arena = &races->interpreted.arena;
    InterpreterLaunch launch = races->interpreted.steps[step];
    launch.work_limit = work;
    ProgramList programs =
        programs_in_order(arena, &launch, order, launch.work_limit / LEAST_WORK_OF_A_PROGRAM);
    launch.programs = arena_copy(arena, &programs, sizeof programs);
    return launch;
}

static bool run_next_step(RaceCheck *races, Error *error) {
    InterpreterLaunch launch = races->interpreted.steps[races->steps_run++];
    launch.timeout = races->effort.seconds;
    return interpreter_run(&launch, error);
}

static bool run_before(RaceCheck *races, int step, Error *error) {
    TRY(interpreted_reset(&races->interpreted, error));
    for (races->steps_run = 0; races->steps_run < step;)
        TRY(run_next_step(races, error));
    return true;
}

static bool has_while(const IrFunction *function) {
    IR_WALK (op, function->body) {
        if (op->code == IR_WHILE)
            return true;
    }
    return false;
}

static bool confirm(RaceCheck *races, int step, ProgramOrder order, RaceReport *report,
                    Error *error) {
    bool loads = report->earlier.op->code == IR_LOAD || report->later.op->code == IR_LOAD;
    if (!loads || report->synchronises)
        return true;
    TRY(run_before(races, step, error));
    InterpreterLaunch launch = launch_in_order(races, step, order, races->effort.whole);
    TRY(interpreter_confirm_race(&launch, report, error));
    if (report->found)
        return true;
    races->covered[step] = launch.programs->count;
    text_format(&races->check->notes,
                "programs race at lines %d and %d, but what is read there is never used\n",
                report->earlier.op->location.line, report->later.op->location.line);
    return true;
}

// An atomic may order two programs by chance, if they run in the order that the author had in mind.
static bool run_step(RaceCheck *races, int step, Error *error) {
    bool may_wait = has_while(races->interpreted.steps[step].function);
    const ProgramOrder orders[] = {may_wait ? PROGRAMS_ASCENDING : PROGRAMS_CORNERS_FIRST,
                                   PROGRAMS_REVERSED};
    for (int i = 0; i < COUNT_OF(orders); i++) {
        TRY(run_before(races, step, error));
        InterpreterLaunch launch = launch_in_order(races, step, orders[i], races->effort.whole);
        RaceReport report;
        TRY(interpreter_find_race(&launch, &report, error));
        if (i == 0)
            races->covered[step] = report.programs;
        TRY(!report.found || confirm(races, step, orders[i], &report, error));
        if (report.found)
            reject(races->check, &report);
        if (report.found || !report.synchronises)
            break;
    }
    return run_before(races, 0, error);
}

// Runs only as many of the earlier steps as its addresses need.
static bool look_at_addresses(RaceCheck *races, int step, RaceReport *report, Error *error) {
    InterpreterLaunch launch =
        launch_in_order(races, step, PROGRAMS_CORNERS_FIRST, races->effort.addresses);
    for (;;) {
        StorageSet stale = 0;
        for (int i = races->steps_run; i < step; i++)
            stale |= races->written[i];
        TRY(interpreter_suspect_race(&launch, stale, report, error));
        if (!report->reads_stale)
            return true;
        TRY(run_next_step(races, error));
    }
}

static bool check_steps(RaceCheck *races, Error *error) {
    InterpretedConfig *interpreted = &races->interpreted;
    races->covered = ARENA_ARRAY(&interpreted->arena, int64_t, interpreted->step_count);
    races->written = ARENA_ARRAY(&interpreted->arena, StorageSet, interpreted->step_count);
    TRY(run_before(races, 0, error));
    int64_t covered = 0, total = 0;
    for (int i = 0; i < interpreted->step_count && !races->check->verdict.reason; i++) {
        RaceReport report;
        TRY(look_at_addresses(races, i, &report, error));
        races->covered[i] = report.programs;
        races->written[i] = report.written;
        TRY(!report.found || run_step(races, i, error));
        covered += races->covered[i];
        total += launch_program_count(&interpreted->steps[i]);
    }
    if (covered < total && !races->check->verdict.reason)
        text_format(&races->check->notes,
                    "checked for races in %" PRId64 " of %" PRId64 " programs; %s\n", covered,
                    total,
                    races->check->task->exhaustive ? "check a smaller shape too"
                                                   : "'strop check' goes further");
    return true;
}

Verdict races_verdict_of(const Error *error) {
    return strcmp(error->cause, CAUSE_RACE) == 0
               ? (Verdict){STATUS_WRONG, CAUSE_RACE, error->message}
               : (Verdict){STATUS_FAULT, "stray access or trap", error->message};
}

static bool check_with(SourceCheck *check, Effort effort, Error *error) {
    RaceCheck races = {.check = check, .effort = effort};
    bool checked = interpreted_open(&races.interpreted, check->tuned, check->compiler,
                                    &check->task->target, check->config, error) &&
                   check_steps(&races, error);
    interpreted_close(&races.interpreted);
    // Guard pages miss a read that strays by less than their alignment.
    if (!checked && error->kind == ERROR_FAULT)
        check->verdict = races_verdict_of(arena_copy(check->arena, error, sizeof *error));
    return checked || error->kind == ERROR_FAULT;
}

bool races_check(SourceCheck *check, Error *error) {
    return check_with(check, check->task->exhaustive ? EXHAUSTIVE : FOR_WINNER, error);
}

bool races_refuse(const Case *tuned, const Task *task, Compiler *compiler, const char *config,
                  Error *error) {
    Arena arena = {0};
    SourceCheck check = {&arena, tuned, task, compiler, .notes.arena = &arena};
    bool refused = config_decode(&arena, config, &check.config, error) &&
                   check_with(&check, FOR_REFERENCE, error) && check.verdict.reason;
    if (refused)
        fail_because(error, ERROR_FAULT, check.verdict.cause, "%s", check.verdict.reason);
    arena_release(&arena);
    return !refused;
}
