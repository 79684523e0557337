#include "checker/vary/overflow.h"
#include "cli/commands.h"
#include "cli/shared/display.h"
#include "cli/shared/tune_session.h"
#include "results/results.h"
#include "tuner/vary.h"

#include <inttypes.h>
#include <stdio.h>

// A check that could launch nothing has shown nothing.
static bool passes(const Run *run) {
    for (int i = 0; i < run->candidates.count; i++)
        if (run->candidates.items[i].verdict.status != STATUS_PRUNED)
            return session_all_sound(run);
    Arena arena = {0};
    fprintf(stderr, "strop: %s: nothing was verified, since %s\n", run_name(&arena, run),
            run->candidates.count ? "every config was pruned" : "there is no config");
    arena_release(&arena);
    return false;
}

// ---- --vary

// A listed case, which stands for all those that differ from it only in their sizes.
typedef struct {
    Case *tuned;
    Sizes sizes;
    OverflowSearch overflow;
} Base;

typedef struct {
    Arena *arena;
    TuneSession *session;
    Compiler *compiler;
    Target target;
    LIST(Base *) bases;
} Varying;

static bool stands_for(const Base *base, const Case *other, Arena *arena) {
    const Case *own = base->tuned;
    TRY(own->spec == other->spec && case_own_arguments(own) == case_own_arguments(other));
    Arguments shape = own->shape;
    for (int i = 0; i < base->sizes.variables.count; i++) {
        int variable = base->sizes.variables.items[i];
        const Argument *size = arguments_find(other->shape, shape.items[variable].name);
        TRY(size && size->kind == ARGUMENT_INTEGER);
        shape = shape_with(arena, shape, variable, size->integer);
    }
    return literals_equal(shape, other->shape);
}

// Takes over the case if it becomes a base.
static const Base *find_base(Varying *varying, Case *listed, Error *error) {
    for (int i = 0; i < varying->bases.count; i++)
        if (stands_for(varying->bases.items[i], listed, varying->arena))
            return varying->bases.items[i];
    Base *base = ARENA_NEW(varying->arena, Base);
    *base = (Base){listed, .sizes = {varying->arena, listed, varying->compiler, &varying->target}};
    if (!sizes_find(&base->sizes, error))
        return NULL;
    base->overflow = overflow_search_begin(&base->sizes);
    LIST_PUSH(varying->arena, &varying->bases, base);
    return base;
}

// A listed shape that overflows is a failure, which would take gigabytes to see.
static bool inspect_spec(Varying *varying, const Spec *spec, bool *overflows, Error *error) {
    for (int i = 0; i < spec->shape_count; i++) {
        Case *listed = case_create(spec, i, error);
        const Base *base = listed ? find_base(varying, listed, error) : NULL;
        bool is_large = base && case_element_count(listed) > INT32_MAX / (int)sizeof(uint64_t);
        const char *where = is_large ? overflow_at(&base->overflow, listed->shape) : NULL;
        if (where) {
            printf(
                "%s %s: wrong: a 32-bit offset overflows at this shape, so the spec was not run\n",
                spec->name, literals_format(varying->arena, listed->shape));
            display_indented(6, where);
            putchar('\n');
            *overflows = true;
        }
        if (!base || base->tuned != listed)
            case_destroy(listed);
        TRY(base);
    }
    return true;
}

static void print_limits(const Base *base) {
    const Sizes *sizes = &base->sizes;
    if (!sizes->configs.count)
        puts("  note: offsets were not checked: strop's compiler takes none of the configs");
    for (int i = 0; sizes->configs.count && i < sizes->variables.count; i++) {
        const char *name = base->tuned->shape.items[sizes->variables.items[i]].name;
        OverflowLimit limit = overflow_limit(&base->overflow, sizes->variables.items[i]);
        if (limit.where) {
            printf("  note: a 32-bit offset overflows from %s=%" PRId64 " on\n", name, limit.value);
            display_indented(6, limit.where);
        } else if (limit.value) {
            printf("  note: offsets fit up to %s=%" PRId64 ", the largest that was tried\n", name,
                   limit.value);
        } else {
            printf("  note: offsets were not checked for other values of %s\n", name);
        }
    }
}

static void print_failure(Arena *arena, const VariedFailure *failure) {
    const RunCandidate *candidate = failure->candidate;
    const char *config = run_literals(arena, candidate->config);
    printf("  %s at %d %s, such as %s\n      shrunk to %s%s%s: %s\n", candidate->status_name,
           failure->shapes, failure->shapes == 1 ? "shape" : "shapes",
           literals_format(arena, failure->found_at), run_literals(arena, failure->run->shape),
           *config ? ", with " : "", config, candidate->verdict.cause);
    display_indented(6, candidate->verdict.reason);
    if (candidate->reproducer)
        printf("      to repeat it: sh %s\n",
               shell_word(arena, path_join(arena, candidate->reproducer, "repeat.sh")));
}

static void print_varied(Arena *arena, const Base *base, const Varied *varied) {
    printf("%s %s, varied: %d other shapes checked, %d failed\n", base->tuned->spec->name,
           literals_format(arena, base->tuned->shape), varied->checked, varied->failed);
    for (int i = 0; i < varied->failures.count; i++)
        print_failure(arena, &varied->failures.items[i]);
    if (varied->failed && base->tuned->spec->is_captured)
        puts("  note: capture inferred how this spec's sizes follow from each other; read them "
             "first");
    if (!base->sizes.variables.count)
        puts("  note: no variable of the shape decides the size of a tensor, so none was varied");
    if (varied->skipped)
        printf("  note: %d more did not apply, such as %s\n", varied->skipped,
               varied->first_skipped ? varied->first_skipped : "one that was interrupted");
    if (varied->checked && base->tuned->spec->reference.kind == REFERENCE_FILES)
        puts("  note: the reference's files fit one shape, so the interpreter took their place");
}

static void show_progress(void *display, const TuneProgress *progress) {
    display_progress(display, progress);
}

static int vary_base(const Varying *varying, const Base *base) {
    TuneSession *session = varying->session;
    Display display = display_create(varying->arena, TUNE_VERIFY);
    session->options.observer = (TuneObserver){&display, .progressed = show_progress};
    Varied varied;
    Error error;
    bool ran = vary(&base->sizes, &session->options, &varied, &error);
    display_erase(&display);
    if (varied.stopped)
        return session_stopped(session);
    if (!ran)
        return command_fail(&error);
    print_varied(varying->arena, base, &varied);
    print_limits(base);
    putchar('\n');
    fflush(stdout);
    Runs shrunk = {0};
    for (int i = 0; i < varied.failures.count; i++)
        LIST_PUSH(varying->arena, &shrunk, varied.failures.items[i].run);
    if (shrunk.count && session->out && results_is_kept(session->out) &&
        !results_merge(session->out, shrunk, &error))
        return command_fail(&error);
    return varied.failed ? EXIT_VERDICT : EXIT_OK;
}

static int vary_specs(Invocation *invocation, Varying *varying, Specs specs) {
    Specs runnable = {0};
    int status = EXIT_OK;
    for (int i = 0; i < specs.count; i++) {
        Error error;
        bool overflows = false;
        if (!inspect_spec(varying, specs.items[i], &overflows, &error))
            return command_fail(&error);
        if (overflows)
            status = EXIT_VERDICT;
        else
            LIST_PUSH(varying->arena, &runnable, specs.items[i]);
    }
    int next =
        runnable.count ? session_tune(invocation, varying->session, runnable, passes) : status;
    for (int i = 0; next <= EXIT_VERDICT && i < varying->bases.count; i++) {
        status = next > status ? next : status;
        next = vary_base(varying, varying->bases.items[i]);
    }
    return next > status ? next : status;
}

static int check_and_vary(Invocation *invocation, TuneSession *session, Specs specs) {
    Varying varying = {invocation->arena, session, compiler_create(),
                       .target = {TARGET_CUDA, .architecture = DEFAULT_ARCHITECTURE}};
    if (session->options.runner.architecture)
        varying.target.architecture = session->options.runner.architecture;
    if (session->target != TARGET_UNSET && session->target != TARGET_CUDA)
        varying.target = (Target){.kind = (TargetKind)session->target};
    int status = vary_specs(invocation, &varying, specs);
    for (int i = 0; i < varying.bases.count; i++)
        case_destroy(varying.bases.items[i]->tuned);
    compiler_destroy(varying.compiler);
    return status;
}

static int run(Invocation *invocation) {
    TuneSession session = {.target = TARGET_UNSET, .options.depth = TUNE_VERIFY};
    bool varies = false;
    const Flag flags[] = {
        {"vary", NULL, "also check other shapes, and find where 32-bit offsets overflow",
         .on = &varies},
        {"out", "FILE", "add the verdicts to this results file", .text = &session.out},
        SESSION_RUNNER_FLAGS(&session),
        SESSION_COMPILER_FLAGS(&session),
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    if (varies && session.shard)
        return command_usage_error(invocation, "--vary cannot go with --shard");
    session.body = varies ? check_and_vary : NULL;
    return session_run(invocation, &session, passes);
}

const Command check_command = {
    .name = "check",
    .operands = "SPEC...",
    .summary = "verify every config, and time nothing",
    .description =
        "Compiles and verifies every config of each spec. A folder stands for the specs in\n"
        "and below it. Exits with 1 if any config is neither ok nor pruned, or if none is ok.",
    .example = "strop check configs/softmax.json --shape R=7,C=100",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
