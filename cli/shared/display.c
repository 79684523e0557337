#include "cli/shared/display.h"

#include "base/clock.h"
#include "results/results.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { RUNNERS_UP = 2, SECONDS_BETWEEN_PLAIN_LINES = 10 };

Display display_create(Arena *arena, TuneDepth depth) {
    const char *terminal = getenv("TERM");
    bool live = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    return (Display){.arena = arena, .depth = depth, .live = live, .spoke = clock_now()};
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
    display->spoke = clock_now();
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
    } else if (clock_now() > display->spoke + SECONDS_BETWEEN_PLAIN_LINES) {
        display_say(display, "%s", line);
    }
}

static const char *config_of(Arena *arena, const json_t *candidate) {
    const char *config = results_literals(arena, json_object_get(candidate, "config"));
    return *config ? config : "(no tunables)";
}

// "100 ok, 20 pruned"
static const char *tally(Arena *arena, const json_t *run) {
    if (json_object_get(run, "unchanged"))
        return "unchanged";
    json_t *counts = results_tally(run), *count;
    const char *status;
    Text text = {.arena = arena};
    json_object_foreach(counts, status, count) {
        text_format(&text, "%s%lld %s", text.length ? ", " : "", json_integer_value(count), status);
    }
    json_decref(counts);
    long long unvisited = json_get_integer(json_object_get(run, "space"), "unvisited");
    if (unvisited)
        text_format(&text, ", %lld not tried", unvisited);
    return text_string(&text);
}

void display_case(Display *display, const json_t *run, const TuneTimeline *timeline) {
    Arena arena = {0};
    const char *title = arena_string(display->arena, results_title(&arena, run));
    LIST_PUSH(display->arena, &display->cases, (DisplayedCase){title, *timeline});
    const json_t *winner = json_object_get(run, "winner");
    const char *time = json_is_object(winner)
                           ? arena_format(&arena, "%.2f us; ", json_get_number(winner, "time_us"))
                           : "";
    if (!display->live)
        display_say(display, "%.1f s: %s: %s%s", timeline->finished, title, time,
                    tally(&arena, run));
    arena_release(&arena);
}

// ---- The closing table

static const char *format_rate(Arena *arena, const json_t *run, double time_us) {
    double flops = json_get_number(run, "flops") / time_us,
           bytes = json_get_number(run, "bytes") / time_us;
    Text text = {.arena = arena};
    if (flops > 0)
        text_format(&text, "  %7.1f %s", flops >= 1e6 ? flops / 1e6 : flops / 1e3,
                    flops >= 1e6 ? "TFLOP/s" : "GFLOP/s");
    if (bytes > 0)
        text_format(&text, "  %7.1f GB/s", bytes / 1e3);
    return text_string(&text);
}

static void print_timed(Arena *arena, const json_t *run, const char *label, const json_t *entry) {
    double time = json_get_number(entry, "time_us");
    printf("  %-7s %10.2f us%s  %s\n", label, time, format_rate(arena, run, time),
           config_of(arena, entry));
}

static int by_time(const void *left, const void *right) {
    double first = json_get_number(*(json_t *const *)left, "time_us");
    double second = json_get_number(*(json_t *const *)right, "time_us");
    return (first > second) - (first < second);
}

static void print_podium(Arena *arena, const json_t *run) {
    const json_t *winner = json_object_get(run, "winner");
    const json_t *candidates = json_object_get(run, "candidates");
    const json_t *variants = json_object_get(run, "variants");
    if (!json_is_object(winner)) {
        puts(variants ? "  no winner: none of the variants serves this case" : "  no winner");
        return;
    }
    print_timed(arena, run, "winner", winner);
    if (json_get_number(variants, "slowdown") > 1)
        print_timed(arena, run, "fastest", json_object_get(variants, "fastest"));
    if (variants)
        return;
    LIST(const json_t *) others = {0};
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        const json_t *entry = json_array_get(candidates, i);
        if (json_object_get(entry, "time_us") &&
            !json_equal(json_object_get(entry, "config"), json_object_get(winner, "config")))
            LIST_PUSH(arena, &others, entry);
    }
    if (others.count)
        qsort((void *)others.items, (size_t)others.count, sizeof(json_t *), by_time);
    int more_tied = 0;
    for (int i = 0; i < others.count; i++) {
        bool tied = json_is_true(json_object_get(others.items[i], "tied"));
        if (i < RUNNERS_UP)
            print_timed(arena, run, tied ? "tied" : "next", others.items[i]);
        more_tied += tied && i >= RUNNERS_UP;
    }
    if (more_tied)
        printf("  and %d more tied with the winner\n", more_tied);
}

static void print_indented(int indent, const char *text) {
    for (const char *line = text; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", indent, "", length, line);
        line += length;
    }
}

// One example of each cause.
static void print_rejections(Arena *arena, const json_t *run) {
    const json_t *candidates = json_object_get(run, "candidates");
    json_t *groups = json_object(), *group;
    const char *heading;
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        json_t *entry = json_array_get(candidates, i);
        if (!json_object_get(entry, "reason"))
            continue;
        heading = arena_format(arena, "%s: %s", json_get_string(entry, "status"),
                               json_get_string(entry, "cause"));
        if (!json_object_get(groups, heading))
            json_object_set_new(groups, heading, json_array());
        json_array_append(json_object_get(groups, heading), entry);
    }
    json_object_foreach(groups, heading, group) {
        const json_t *first = json_array_get(group, 0);
        printf("  %zu %s\n      %s%s\n", json_array_size(group), heading,
               json_array_size(group) > 1 ? "such as " : "", config_of(arena, first));
        print_indented(6, json_get_string(first, "reason"));
        if (json_object_get(first, "reproducer"))
            printf("      to repeat it: sh %s/repeat.sh\n", json_get_string(first, "reproducer"));
    }
    json_decref(groups);
}

static void print_builds(Arena *arena, const json_t *run) {
    const json_t *candidates = json_object_get(run, "candidates");
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        const json_t *entry = json_array_get(candidates, i);
        const char *reason = json_get_string(entry, "reason");
        printf("  %s  %s", config_of(arena, entry), json_get_string(entry, "status"));
        if (json_object_get(entry, "registers"))
            printf(": %d registers, %d bytes spilled, %d bytes shared",
                   (int)json_get_integer(entry, "registers"),
                   (int)json_get_integer(entry, "spill_bytes"),
                   (int)json_get_integer(entry, "shared_bytes"));
        printf("%s%.*s\n", *reason ? ": " : "", (int)strcspn(reason, "\n"), reason);
    }
}

static void print_run(const Display *display, const json_t *run) {
    Arena arena = {0};
    printf("%s: %s\n", results_title(&arena, run), tally(&arena, run));
    if (display->depth == TUNE_TIME)
        print_podium(&arena, run);
    if (display->depth == TUNE_COMPILE)
        print_builds(&arena, run);
    print_rejections(&arena, run);
    const json_t *notes = json_object_get(run, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        printf("  note: %s\n", json_string_value(json_array_get(notes, i)));
    putchar('\n');
    arena_release(&arena);
}

// "matmul: 2 variants for 18 of 18 cases; the worst slowdown is 3.1%, at M=64"
static void print_variants(const json_t *runs, size_t first, size_t end) {
    json_t *configs = json_object();
    const json_t *worst = NULL;
    double slowdown = 0;
    int served = 0;
    Arena arena = {0};
    for (size_t i = first; i < end; i++) {
        const json_t *run = json_array_get(runs, i);
        double own = json_get_number(json_object_get(run, "variants"), "slowdown");
        if (own > 0)
            json_object_set_new(configs, config_of(&arena, json_object_get(run, "winner")),
                                json_true());
        served += own > 0;
        worst = own > slowdown ? run : worst;
        slowdown = fmax(slowdown, own);
    }
    if (worst)
        printf("%s: %zu %s for %d of %zu cases; the worst slowdown is %.1f%%%s%s\n",
               json_get_string(worst, "spec"), json_object_size(configs),
               json_object_size(configs) == 1 ? "variant" : "variants", served, end - first,
               (slowdown - 1) * 100, slowdown > 1 ? ", at " : "",
               slowdown > 1 ? results_literals(&arena, json_object_get(worst, "shape")) : "");
    if (worst && end == json_array_size(runs))
        putchar('\n');
    json_decref(configs);
    arena_release(&arena);
}

static void print_all_variants(const json_t *runs) {
    for (size_t first = 0, end = 0; first < json_array_size(runs); first = end) {
        const json_t *spec = json_object_get(json_array_get(runs, first), "spec");
        while (json_equal(json_object_get(json_array_get(runs, end), "spec"), spec))
            end++;
        print_variants(runs, first, end);
    }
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
               at->verified, at->finished, display->cases.items[i].title);
    }
    putchar('\n');
}

void display_close(Display *display, const TuneOutcome *outcome, PathList written, bool profile) {
    const TuneProgress *progress = &outcome->progress;
    display_say(display, "%s", "");
    for (size_t i = 0; i < json_array_size(outcome->runs); i++)
        print_run(display, json_array_get(outcome->runs, i));
    print_all_variants(outcome->runs);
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
