// Offsets are largest in the corners of the grid, so only those programs are tried, at sizes that
// grow until one overflows. Bisection then finds the least.
#include "checker/vary/overflow.h"

#include "checker/interpreted.h"
#include "compiler/interpreter/overflow.h"

#include <string.h>

enum {
    GROWTH = 16,
    LAST_PROGRAMS = 32,
    LAUNCH_PRECISION = 32,
    MAX_EXCUSES = 64,
    LONGEST_LINE = 200
};
static const int64_t MAX_VALUE = (int64_t)1 << 36, PROBE_WORK = (int64_t)1 << 26;

typedef enum { PROBE_FITS, PROBE_OVERFLOWS, PROBE_IMPOSSIBLE } ProbeOutcome;

typedef struct {
    ProbeOutcome outcome;
    IrLocation location;
    const char *where;
} Probe;

static const char *describe(Arena *arena, const Case *tuned, const Overflow *overflow,
                            Arguments config) {
    IrLocation location = overflow->arithmetic->location;
    Text text = {.arena = arena};
    text_format(&text, "%s:%d: ", location.file, location.line);
    if (overflow->tensor)
        text_format(&text, "an offset into '%s'",
                    tuned->tensors[tuned->storages[overflow->tensor->storage].owner].name);
    else
        text_append(&text, "an index");
    if (overflow->user->location.line != location.line)
        text_format(&text, ", used in line %d", overflow->user->location.line);
    if (config.count)
        text_format(&text, ", with %s", literals_format(arena, config));
    if (location.line_text) {
        const char *line = location.line_text + strspn(location.line_text, " \t");
        int length = (int)strcspn(line, "\r\n");
        text_format(&text, "\n    %.*s", length < LONGEST_LINE ? length : LONGEST_LINE, line);
    }
    return text_string(&text);
}

static ProgramList choose_programs(Arena *arena, const InterpreterLaunch *launch, int last) {
    ProgramList corners = programs_at_corners(arena, launch);
    int64_t total = launch_program_count(launch);
    LIST(int64_t) programs = {0};
    for (int64_t i = 0; i < corners.count; i++)
        LIST_PUSH(arena, &programs, corners.items[i]);
    for (int64_t number = total - 2; number >= 0 && number >= total - 1 - last; number--)
        LIST_PUSH(arena, &programs, number);
    return (ProgramList){programs.items, programs.count};
}

static Probe probe_steps(const OverflowSearch *search, InterpretedConfig *interpreted,
                         Arguments config) {
    Arena *arena = &interpreted->arena;
    const Case *tuned = interpreted->tuned;
    InterpreterStorage *storages = ARENA_ARRAY(arena, InterpreterStorage, tuned->storage_count);
    uint64_t *loaded = ARENA_ARRAY(arena, uint64_t, tuned->storage_count);
    for (int i = 0; i < tuned->storage_count; i++) {
        storages[i].bytes = tuned->storages[i].bytes;
        loaded[i] = sizes_largest_at(search->sizes, tuned, i);
    }
    OverflowProbe probe = {loaded, search->excused.items, search->excused.count};
    for (int i = 0; i < interpreted->step_count; i++) {
        InterpreterLaunch launch = interpreted->steps[i];
        ProgramList programs = choose_programs(arena, &launch, search->last_programs);
        launch.storages = storages;
        launch.programs = &programs;
        launch.work_limit = PROBE_WORK;
        Overflow overflow;
        Error error;
        if (!interpreter_find_overflow(&launch, &probe, &overflow, &error))
            return (Probe){.outcome = PROBE_IMPOSSIBLE};
        if (overflow.arithmetic)
            return (Probe){PROBE_OVERFLOWS, overflow.arithmetic->location,
                           describe(search->sizes->arena, tuned, &overflow, config)};
    }
    return (Probe){.outcome = PROBE_FITS};
}

static Probe probe_shape(const OverflowSearch *search, Arguments shape, Arguments config) {
    const Sizes *sizes = search->sizes;
    Probe probe = {.outcome = PROBE_IMPOSSIBLE};
    Case *other = sizes_case_at(sizes, shape);
    if (!other)
        return probe;
    InterpretedConfig interpreted;
    Error error;
    if (interpreted_open(&interpreted, other, sizes->compiler, sizes->target, config, &error))
        probe = probe_steps(search, &interpreted, config);
    interpreted_close(&interpreted);
    case_destroy(other);
    return probe;
}

OverflowSearch overflow_search_begin(const Sizes *sizes) {
    OverflowSearch search = {.sizes = sizes};
    bool is_small = case_element_count(sizes->tuned) <= INT32_MAX;
    Arguments shape = is_small ? sizes->tuned->shape : sizes->small;
    for (int i = 0; (is_small || sizes->variables.count) && i < sizes->configs.count; i++) {
        while (search.excused.count < MAX_EXCUSES) {
            Probe probe = probe_shape(&search, shape, sizes->configs.items[i]);
            if (probe.outcome != PROBE_OVERFLOWS)
                break;
            LIST_PUSH(sizes->arena, &search.excused, probe.location);
        }
    }
    return search;
}

const char *overflow_at(const OverflowSearch *search, Arguments shape) {
    const char *where = NULL;
    for (int i = 0; !where && i < search->sizes->configs.count; i++)
        where = probe_shape(search, shape, search->sizes->configs.items[i]).where;
    return where;
}

typedef struct {
    const OverflowSearch *search;
    int variable;
    Arguments config;
} Line;

static Probe probe_value(const Line *line, int64_t value) {
    const Sizes *sizes = line->search->sizes;
    return probe_shape(line->search,
                       shape_with(sizes->arena, sizes->tuned->shape, line->variable, value),
                       line->config);
}

// The number between the two with the most trailing zeros. A kernel that needs aligned sizes is so
// asked about the others only at the end.
static int64_t roundest_between(int64_t low, int64_t high) {
    int differing = 63 - __builtin_clzll((uint64_t)(low ^ (high - 1)));
    return (high - 1) >> differing << differing;
}

// Nothing overflows at `low`, and at `high` something does, or the kernel cannot be launched.
static OverflowLimit bisect(const Line *line, int64_t low, int64_t high, const char *where) {
    int64_t fitting = low;
    // How far a kernel can be launched need not be exact.
    while (high - low > (where ? 1 : 1 + low / LAUNCH_PRECISION)) {
        int64_t middle = roundest_between(low, high);
        Probe probe = probe_value(line, middle);
        if (probe.where || (probe.outcome == PROBE_IMPOSSIBLE && !where)) {
            high = middle;
            where = probe.where;
        } else {
            low = middle;
            fitting = probe.outcome == PROBE_FITS ? middle : fitting;
        }
    }
    return (OverflowLimit){where ? high : fitting, where};
}

// From 2^31 on, a size is passed in 64 bits, which may cure an overflow just below it.
static int64_t next_value(int64_t value) {
    return value < INT32_MAX && value * GROWTH > INT32_MAX ? INT32_MAX : value * GROWTH;
}

static OverflowLimit search_line(const Line *line, int64_t most) {
    int64_t listed = shape_value(line->search->sizes->tuned->shape, line->variable);
    OverflowLimit limit = {0};
    for (int64_t low = 0, value = listed; low < most; low = value, value = next_value(value)) {
        value = value < most ? value : most;
        Probe probe = probe_value(line, value);
        if (probe.outcome == PROBE_FITS) {
            limit.value = value;
            continue;
        }
        limit = bisect(line, low, value, probe.where);
        // Unless only this value was refused, for being odd, the larger ones would be too.
        if (limit.where || limit.value < value - value / GROWTH)
            break;
    }
    return limit;
}

// Where tiles are visited in groups, the last row need not be the last program's.
static OverflowLimit refine(Line line, OverflowLimit limit) {
    OverflowSearch wider = *line.search;
    wider.last_programs = LAST_PROGRAMS;
    line.search = &wider;
    const char *where = limit.value > 1 ? probe_value(&line, limit.value - 1).where : NULL;
    return where ? bisect(&line, limit.value / 2, limit.value - 1, where) : limit;
}

OverflowLimit overflow_limit(const OverflowSearch *search, int variable) {
    const ArgumentsList *configs = &search->sizes->configs;
    OverflowLimit least = {0};
    for (int i = 0; i < configs->count; i++) {
        Line line = {search, variable, configs->items[i]};
        if (least.where && probe_value(&line, least.value - 1).outcome == PROBE_FITS)
            continue;
        OverflowLimit own = search_line(&line, least.where ? least.value - 1 : MAX_VALUE);
        if (own.where || (!least.where && own.value > least.value))
            least = own.where ? refine(line, own) : own;
    }
    return least;
}
