#include "cli/shared/display.h"

#include "base/clock.h"
#include "reports/gains.h"
#include "results/resolution.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { OTHERS_LISTED = 2, SECONDS_BETWEEN_PLAIN_LINES = 10 };

Display display_create(Arena *arena, TuneDepth depth) {
    const char *terminal = getenv("TERM");
    bool live = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    return (Display){.arena = arena, .depth = depth, .live = live, .last_printed = clock_now()};
}

void display_erase(Display *display) {
    if (display->drawn)
        fputs("\r\033[K", stderr);
    display->drawn = false;
}

void display_say(Display *display, const char *format, ...) {
    display_erase(display);
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    display->last_printed = clock_now();
}

void display_progress(Display *display, const TuneProgress *progress) {
    char line[160];
    snprintf(line, sizeof line, "%.0f s: %d/%d cases, %d/%d candidates, %d compiled, %d timed",
             progress->elapsed, progress->cases_done, progress->cases, progress->candidates_done,
             progress->candidates, progress->builds.compiled, progress->screened);
    struct winsize size = {0};
    if (display->live) {
        ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
        fprintf(stderr, "\r%.*s\033[K", size.ws_col ? size.ws_col - 1 : (int)sizeof line, line);
        display->drawn = true;
    } else if (clock_now() > display->last_printed + SECONDS_BETWEEN_PLAIN_LINES) {
        display_say(display, "%s", line);
    }
}

static const char *config_of(Arena *arena, const RunCandidate *candidate) {
    const char *config = run_literals(arena, candidate->config);
    return *config ? config : "(no tunables)";
}

// "100 ok, 20 pruned"
static const char *tally(Arena *arena, const Run *run) {
    if (run->unchanged)
        return "unchanged";
    StatusCounts counts = run_tally(arena, run);
    Text text = {.arena = arena};
    for (int i = 0; i < counts.count; i++)
        text_format(&text, "%s%lld %s", i ? ", " : "", (long long)counts.items[i].count,
                    counts.items[i].status_name);
    if (run->unvisited)
        text_format(&text, ", %lld not tried", (long long)run->unvisited);
    return text_string(&text);
}

void display_case(Display *display, const Run *run, const TuneTimeline *timeline) {
    Arena arena = {0};
    const char *name = arena_string(display->arena, run_name(&arena, run));
    LIST_PUSH(display->arena, &display->cases, (DisplayedCase){name, *timeline});
    const char *time = run->winner ? arena_format(&arena, "%.2f us; ", run_time_us(run)) : "";
    if (!display->live)
        display_say(display, "%.1f s: %s: %s%s", timeline->finished, name, time,
                    tally(&arena, run));
    arena_release(&arena);
}

// ---- The closing table

static const char *format_rate(Arena *arena, const Run *run, double time_us) {
    double flops = run->flops / time_us, bytes = run->bytes / time_us;
    Text text = {.arena = arena};
    if (flops > 0)
        text_format(&text, "  %7.1f %s", flops >= 1e6 ? flops / 1e6 : flops / 1e3,
                    flops >= 1e6 ? "TFLOP/s" : "GFLOP/s");
    if (bytes > 0)
        text_format(&text, "  %7.1f GB/s", bytes / 1e3);
    return text_string(&text);
}

static void print_timed(Arena *arena, const Run *run, const char *label,
                        const RunCandidate *entry) {
    double time = entry->time.time_us;
    printf("  %-7s %10.2f us%s  %s\n", label, time, format_rate(arena, run, time),
           config_of(arena, entry));
}

static int by_time(const void *left, const void *right) {
    double first = (*(const RunCandidate *const *)left)->time.time_us;
    double second = (*(const RunCandidate *const *)right)->time.time_us;
    return (first > second) - (first < second);
}

static void print_fastest(Arena *arena, const Run *run) {
    const RunVariants *variants = &run->variants;
    if (!run->winner) {
        puts(variants->limited ? "  no winner: none of the variants serves this case"
                               : "  no winner");
        return;
    }
    print_timed(arena, run, "winner", run->winner);
    if (variants->slowdown > 1 && variants->fastest)
        print_timed(arena, run, "fastest", variants->fastest);
    if (variants->limited)
        return;
    LIST(const RunCandidate *) others = {0};
    for (int i = 0; i < run->candidates.count; i++) {
        const RunCandidate *entry = &run->candidates.items[i];
        if (entry->timed && !json_equal(entry->config, run->winner->config))
            LIST_PUSH(arena, &others, entry);
    }
    if (others.count)
        qsort((void *)others.items, (size_t)others.count, sizeof(RunCandidate *), by_time);
    int more_tied = 0;
    for (int i = 0; i < others.count; i++) {
        bool tied = others.items[i]->time.tied;
        if (i < OTHERS_LISTED)
            print_timed(arena, run, tied ? "tied" : "next", others.items[i]);
        more_tied += tied && i >= OTHERS_LISTED;
    }
    if (more_tied)
        printf("  and %d more tied with the winner\n", more_tied);
}

static void print_default(Arena *arena, const Run *run) {
    const RunCandidate *by_default = run->by_default, *slow = gain_find_slow(run);
    const char *gain = gain_describe(arena, run);
    if (gain && json_equal(by_default->config, run->winner->config)) {
        puts("  the winner is the default config");
    } else if (gain && by_default->timed) {
        print_timed(arena, run, "default", by_default);
        printf("  against the default, the winner is %s\n", gain);
    } else if (gain) {
        printf("  %s: %s\n", gain, config_of(arena, by_default));
    }
    const char *command = slow ? format_explain_command(arena, run, slow->config) : NULL;
    if (command && run_is_on_gpu(run))
        printf("  why the %s is slow: %s\n", slow == by_default ? "default" : "slowest config",
               command);
    if (run->winner && strcmp(run->timing.method, TIMING_GRAPH) == 0)
        puts("  timed back to back in a CUDA graph, on rotating inputs");
}

static void print_gains(Runs runs) {
    Arena arena = {0};
    Gains gains = gains_make(&arena, runs);
    const char *headline = gains_headline(&arena, &gains);
    Text text = {.arena = &arena};
    if (headline)
        text_format(&text, "%s\n\n", headline);
    if (gains.of_program) {
        Table table = gains_table(&arena, &gains);
        table_write_text(&table, &text);
        text_append(&text, "\n");
    }
    fputs(text_string(&text), stdout);
    arena_release(&arena);
}

void display_indented(int indent, const char *text) {
    for (const char *line = text; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", indent, "", length, line);
        line += length;
    }
}

// The rejected candidates of one status and cause.
typedef struct {
    const char *heading;
    const RunCandidate *first;
    int count;
} RejectionGroup;

static void print_rejections(Arena *arena, const Run *run) {
    HashMap by_heading = {0};
    LIST(RejectionGroup *) groups = {0};
    for (int i = 0; i < run->candidates.count; i++) {
        const RunCandidate *entry = &run->candidates.items[i];
        if (!entry->verdict.reason)
            continue;
        const char *heading = arena_format(arena, "%s: %s", entry->status_name,
                                           entry->verdict.cause ? entry->verdict.cause : "");
        Hash key = hash_string((Hash){0}, heading);
        RejectionGroup *group = hash_map_find(&by_heading, key);
        if (!group) {
            group = arena_copy(arena, &(RejectionGroup){heading, entry, 0}, sizeof *group);
            hash_map_put(arena, &by_heading, key, group);
            LIST_PUSH(arena, &groups, group);
        }
        group->count++;
    }
    for (int i = 0; i < groups.count; i++) {
        const RejectionGroup *group = groups.items[i];
        printf("  %d %s\n      %s%s\n", group->count, group->heading,
               group->count > 1 ? "such as " : "", config_of(arena, group->first));
        display_indented(6, group->first->verdict.reason);
        if (group->first->reproducer)
            printf("      to repeat it: sh %s\n",
                   shell_word(arena, path_join(arena, group->first->reproducer, "repeat.sh")));
    }
}

static void print_builds(Arena *arena, const Run *run) {
    for (int i = 0; i < run->candidates.count; i++) {
        const RunCandidate *entry = &run->candidates.items[i];
        const char *reason = entry->verdict.reason ? entry->verdict.reason : "";
        printf("  %s  %s", config_of(arena, entry), entry->status_name);
        if (entry->has_resources)
            printf(": %d registers, %d bytes spilled, %d bytes shared", entry->registers,
                   entry->spill_bytes, entry->shared_bytes);
        printf("%s%.*s\n", *reason ? ": " : "", (int)strcspn(reason, "\n"), reason);
    }
}

static bool has_sound_candidate(const Run *run) {
    for (int i = 0; i < run->candidates.count; i++)
        if (run->candidates.items[i].verdict.status == STATUS_OK)
            return true;
    return false;
}

static void print_run(const Display *display, const Run *run) {
    Arena arena = {0};
    printf("%s: %s\n", run_name(&arena, run), tally(&arena, run));
    if (display->depth == TUNE_TIME) {
        print_fastest(&arena, run);
        print_default(&arena, run);
    }
    if (display->depth == TUNE_COMPILE)
        print_builds(&arena, run);
    const char *resolution = resolution_format(&arena, run->reference.resolution);
    if (resolution && (run->winner || has_sound_candidate(run)))
        printf("  resolution of the check: %s\n", resolution);
    print_rejections(&arena, run);
    for (int i = 0; i < run->notes.count; i++)
        printf("  note: %s\n", run->notes.items[i]);
    putchar('\n');
    arena_release(&arena);
}

// "matmul: 2 variants for 18 of 18 cases; the worst slowdown is 3.1%, at M=64"
static void print_variants(Runs runs, int first, int end) {
    json_t *configs = json_object();
    const Run *worst = NULL;
    double slowdown = 0;
    int served = 0;
    Arena arena = {0};
    for (int i = first; i < end; i++) {
        const Run *run = runs.items[i];
        double own = run->winner ? run->variants.slowdown : 0;
        if (own > 0)
            json_object_set_new(configs, config_of(&arena, run->winner), json_true());
        served += own > 0;
        worst = own > slowdown ? run : worst;
        slowdown = fmax(slowdown, own);
    }
    if (worst)
        printf("%s: %zu %s for %d of %d cases; the worst slowdown is %.1f%%%s%s\n", worst->spec,
               json_object_size(configs), json_object_size(configs) == 1 ? "variant" : "variants",
               served, end - first, (slowdown - 1) * 100, slowdown > 1 ? ", at " : "",
               slowdown > 1 ? run_literals(&arena, worst->shape) : "");
    if (worst && end == runs.count)
        putchar('\n');
    json_decref(configs);
    arena_release(&arena);
}

static void print_all_variants(Runs runs) {
    for (int first = 0, end = 0; first < runs.count; first = end) {
        while (end < runs.count && runs_match(runs.items[end], runs.items[first], MATCH_SPEC))
            end++;
        print_variants(runs, first, end);
    }
}

static void print_kept_winners(Runs runs) {
    Arena arena = {0};
    bool any = false, trial = false;
    for (int i = 0; i < runs.count; i++) {
        const Run *run = runs.items[i];
        if (!run->kept_winner)
            continue;
        printf("%s: the recorded winner stays%s%s\n", run_name(&arena, run),
               *run->kept_winner ? ": " : "", run->kept_winner);
        any = true;
        trial |= run->winner && run->narrowed;
    }
    if (any)
        puts(trial ? "A run with --config is a trial; --replace records its winner instead.\n"
                   : "");
    arena_release(&arena);
}

static void print_profile(const Display *display, const TuneProgress *progress) {
    const BuildTimes *parts = &progress->builds.parts;
    double rest =
        progress->builds.building - parts->passes - parts->mlir - parts->llvm - parts->assembler;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double own_seconds = (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                         (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e-6;
    printf("Profile, in seconds\n  %.2f in all, of which %.2f until the device was known\n"
           "  %.2f in %d compilers: front end %.2f, passes %.2f, MLIR %.2f, LLVM %.2f, "
           "assembler %.2f, the rest %.2f\n  %.2f in %d timed launches\n"
           "  %.2f of the coordinator's own processor time\n"
           "  peak memory: %ld MB in the coordinator, %zu MB in a compiler\n",
           progress->elapsed, progress->start_up,
           progress->builds.lowering + progress->builds.building, progress->builds.workers,
           progress->builds.lowering, parts->passes, parts->mlir, parts->llvm, parts->assembler,
           rest, progress->kernels, progress->samples, own_seconds, usage.ru_maxrss >> 10,
           progress->builds.worker_peak_bytes >> 20);
    printf("  %8s %9s %8s %8s %8s  case\n", "started", "reference", "compiled", "verified", "done");
    for (int i = 0; i < display->cases.count; i++) {
        const TuneTimeline *at = &display->cases.items[i].timeline;
        printf("  %8.2f %9.2f %8.2f %8.2f %8.2f  %s\n", at->started, at->reference, at->compiled,
               at->verified, at->finished, display->cases.items[i].name);
    }
    putchar('\n');
}

void display_close(Display *display, const TuneOutcome *outcome, PathList written, bool profile) {
    const TuneProgress *progress = &outcome->progress;
    display_say(display, "%s", "");
    if (display->depth == TUNE_TIME)
        print_gains(outcome->runs);
    for (int i = 0; i < outcome->runs.count; i++)
        print_run(display, outcome->runs.items[i]);
    print_all_variants(outcome->runs);
    print_kept_winners(outcome->runs);
    if (profile)
        print_profile(display, progress);
    printf("%.1f s: %d compiled (%d cached)", progress->elapsed, progress->builds.compiled,
           progress->builds.loaded);
    if (display->depth != TUNE_COMPILE)
        printf(", %d verified (%d journalled)", progress->verified, progress->recalled);
    if (display->depth == TUNE_TIME)
        printf(", %d newly timed, %d samples", progress->screened, progress->samples);
    if (progress->unchanged)
        printf("; %d of %d cases unchanged", progress->unchanged, progress->cases);
    for (int i = 0; i < written.count; i++)
        printf("%s%s", i ? " and " : "; results are in ", written.items[i]);
    putchar('\n');
    fflush(stdout);
}
