// Most kernels give each program its own elements, which the addresses alone show. Only otherwise
// does the config really run.
#include "checker/races/races.h"

#include "checker/element.h"
#include "checker/interpreted.h"
#include "compiler/interpreter/races.h"

#include <inttypes.h>
#include <string.h>

enum { LEAST_WORK_OF_A_PROGRAM = 1 << 10, LONGEST_LINE = 200 };

// A core does a few billion in a second.
static const int64_t BRIEF_WORK = (int64_t)1 << 28, EXHAUSTIVE_WORK = (int64_t)1 << 32;
// Every tune pays for a look at the addresses, and only a suspect for the rest.
static const int64_t BRIEF_ADDRESS_WORK = (int64_t)1 << 26;
// For the steps before one that has to run.
static const double BRIEF_SECONDS = 0.5, EXHAUSTIVE_SECONDS = 30;

typedef struct {
    SourceCheck *check;
    InterpretedConfig interpreted;
    int64_t *covered; // programs, by step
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
    text_format(&text, "two programs race on %s, at lines %d and %d: nothing orders them%s",
                element_describe(check->arena, check->tuned, report->storage, dtype,
                                 report->byte / (size_t)dtype_bytes(dtype)),
                report->earlier.op->location.line, report->later.op->location.line,
                report->lacks_fence ? ", and an atomic with sem=\"relaxed\" or scope=\"cta\" cannot"
                                    : "");
    describe_access(&text, &report->earlier);
    describe_access(&text, &report->later);
    check->verdict = (Verdict){STATUS_WRONG, CAUSE_RACE, text_string(&text)};
}

static InterpreterLaunch launch_in_order(RaceCheck *races, int step, ProgramOrder order) {
    Arena *arena = &races->interpreted.arena;
    InterpreterLaunch launch = races->interpreted.steps[step];
    launch.work_limit = races->check->task->exhaustive ? EXHAUSTIVE_WORK : BRIEF_WORK;
    ProgramList programs =
        programs_in_order(arena, &launch, order, launch.work_limit / LEAST_WORK_OF_A_PROGRAM);
    launch.programs = arena_copy(arena, &programs, sizeof programs);
    return launch;
}

static bool run_before(RaceCheck *races, int step, Error *error) {
    TRY(interpreted_reset(&races->interpreted, error));
    for (int i = 0; i < step; i++) {
        InterpreterLaunch launch = races->interpreted.steps[i];
        launch.timeout = races->check->task->exhaustive ? EXHAUSTIVE_SECONDS : BRIEF_SECONDS;
        TRY(interpreter_run(&launch, error));
    }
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
    InterpreterLaunch launch = launch_in_order(races, step, order);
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
        InterpreterLaunch launch = launch_in_order(races, step, orders[i]);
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
    return interpreted_reset(&races->interpreted, error);
}

static bool check_steps(RaceCheck *races, Error *error) {
    InterpretedConfig *interpreted = &races->interpreted;
    races->covered = ARENA_ARRAY(&interpreted->arena, int64_t, interpreted->step_count);
    TRY(interpreted_reset(interpreted, error));
    StorageSet stale = 0;
    int64_t covered = 0, total = 0;
    for (int i = 0; i < interpreted->step_count && !races->check->verdict.reason; i++) {
        InterpreterLaunch launch = launch_in_order(races, i, PROGRAMS_CORNERS_FIRST);
        if (!races->check->task->exhaustive)
            launch.work_limit = BRIEF_ADDRESS_WORK;
        RaceReport report;
        TRY(interpreter_suspect_race(&launch, stale, &report, error));
        races->covered[i] = report.programs;
        stale |= report.written;
        TRY(!report.found || run_step(races, i, error));
        covered += races->covered[i];
        total += launch_program_count(&launch);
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

bool races_check(SourceCheck *check, Error *error) {
    RaceCheck races = {.check = check};
    bool checked = interpreted_open(&races.interpreted, check->tuned, check->compiler,
                                    &check->task->target, check->config, error) &&
                   check_steps(&races, error);
    interpreted_close(&races.interpreted);
    // Guard pages miss a read that strays by less than their alignment.
    if (!checked && error->kind == ERROR_FAULT)
        check->verdict = races_verdict_of(arena_copy(check->arena, error, sizeof *error));
    return checked || error->kind == ERROR_FAULT;
}

bool races_refuse(const Case *tuned, const Task *task, Compiler *compiler, const char *config,
                  Error *error) {
    Arena arena = {0};
    SourceCheck check = {&arena, tuned, task, compiler, .notes.arena = &arena};
    bool refused = config_decode(&arena, config, &check.config, error) &&
                   races_check(&check, error) && check.verdict.reason;
    if (refused)
        fail_because(error, ERROR_FAULT, check.verdict.cause, "%s", check.verdict.reason);
    arena_release(&arena);
    return !refused;
}
