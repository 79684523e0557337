#include "results/run.h"

#include "results/record.h"
#include "results/stored.h"

#include <math.h>
#include <string.h>

// ---- Reading

static const char *text_or_null(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static int small_integer(const json_t *object, const char *key) {
    return (int)fmax(INT32_MIN, fmin(INT32_MAX, json_get_number(object, key)));
}

static RunTexts read_texts(Arena *arena, const json_t *list) {
    RunTexts texts = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        LIST_PUSH(arena, &texts,
                  json_is_string(item) ? json_string_value(item) : json_line(arena, item));
    }
    return texts;
}

RunTime run_time_from_json(const json_t *stored) {
    return (RunTime){.time_us = json_get_number(stored, "time_us"),
                     .low_us = json_get_number(stored, "low_us"),
                     .high_us = json_get_number(stored, "high_us"),
                     .samples = small_integer(stored, "samples"),
                     .tied = json_is_true(json_object_get(stored, "tied"))};
}

static RunCandidate read_candidate(json_t *stored) {
    RunCandidate candidate = {.config = json_object_get(stored, "config"),
                              .verdict = {.cause = text_or_null(stored, "cause"),
                                          .reason = text_or_null(stored, "reason")},
                              .status_name = json_get_string(stored, "status"),
                              .reproducer = text_or_null(stored, "reproducer"),
                              .binary_hash = text_or_null(stored, "binary_hash"),
                              .output_hash = text_or_null(stored, "output_hash"),
                              .varies = text_or_null(stored, "varies"),
                              .timed = json_object_get(stored, "time_us") != NULL,
                              .time = run_time_from_json(stored),
                              .has_resources = json_object_get(stored, "registers") != NULL,
                              .registers = small_integer(stored, "registers"),
                              .spill_bytes = small_integer(stored, "spill_bytes"),
                              .shared_bytes = small_integer(stored, "shared_bytes"),
                              .threads = small_integer(stored, "threads"),
                              .stored = stored};
    if (!status_parse(candidate.status_name, &candidate.verdict.status))
        candidate.verdict.status = STATUS_UNKNOWN;
    return candidate;
}

// A winner records no status, since only one is possible.
static const RunCandidate *read_winner(Arena *arena, json_t *stored) {
    if (!json_is_object(stored))
        return NULL;
    RunCandidate winner = read_candidate(stored);
    winner.verdict.status = STATUS_OK;
    winner.status_name = status_name(STATUS_OK);
    return arena_copy(arena, &winner, sizeof winner);
}

static const RunCandidate *read_default(Arena *arena, json_t *stored) {
    if (!json_is_object(json_object_get(stored, "config")))
        return NULL;
    RunCandidate candidate = read_candidate(stored);
    return arena_copy(arena, &candidate, sizeof candidate);
}

static void read_candidates(Arena *arena, Run *run) {
    const json_t *list = json_object_get(run->stored, "candidates");
    int count = (int)json_array_size(list);
    run->winner = read_winner(arena, json_object_get(run->stored, "winner"));
    run->fallback = read_winner(arena, json_object_get(run->stored, "fallback"));
    run->listed_winner = NULL;
    run->by_default = read_default(arena, json_object_get(run->stored, "default"));
    run->candidates = (RunCandidates){ARENA_ARRAY(arena, RunCandidate, count), count, count};
    for (int i = 0; i < count; i++) {
        RunCandidate *candidate = &run->candidates.items[i];
        *candidate = read_candidate(json_array_get(list, (size_t)i));
        if (!run->listed_winner && json_equal(candidate->config, run_winning_config(run)))
            run->listed_winner = candidate;
    }
}

RunHealth run_health_from_json(const json_t *stored) {
    return (RunHealth){.known = json_object_get(stored, "clock_mhz") != NULL,
                       .clock_mhz = small_integer(stored, "clock_mhz"),
                       .max_clock_mhz = small_integer(stored, "max_clock_mhz"),
                       .power_limit_watts = json_get_number(stored, "power_limit_watts"),
                       .throttled = text_or_null(stored, "throttled"),
                       .other_processes = small_integer(stored, "other_processes")};
}

static RunDevice read_device(const json_t *stored) {
    return (RunDevice){.name = json_get_string(stored, "name"),
                       .processors = small_integer(stored, "processors"),
                       .architecture = small_integer(stored, "architecture"),
                       .driver_version = small_integer(stored, "driver_version"),
                       .bytes_per_second = json_get_number(stored, "bytes_per_second"),
                       .health = run_health_from_json(stored)};
}

static RunCompiler read_compiler(json_t *stored) {
    return (RunCompiler){.name = json_get_string(stored, "name"),
                         .version = json_get_string(stored, "version"),
                         .identity = json_get_string(stored, "identity"),
                         .assembler = json_get_string(stored, "assembler"),
                         .architecture = small_integer(stored, "architecture"),
                         .features_of = small_integer(stored, "features_of"),
                         .lacks_tensor_maps = json_is_false(json_object_get(stored, "tensor_maps")),
                         .stored = stored};
}

RunReference run_reference_from_json(const json_t *stored) {
    const json_t *resolution = json_object_get(stored, "resolution");
    return (RunReference){.kind = json_get_string(stored, "kind"),
                          .config = json_object_get(stored, "config"),
                          .resolution = resolution ? json_number_value(resolution) : NAN,
                          .note = text_or_null(stored, "note")};
}

ProcessTimes run_processes_from_json(Arena *arena, const json_t *list) {
    double *times = ARENA_ARRAY(arena, double, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++)
        times[i] = json_get_number(json_array_get(list, i), "time_us");
    return (ProcessTimes){times, (int)json_array_size(list)};
}

static RunBench read_bench(Arena *arena, const json_t *stored, bool has_winner) {
    const json_t *retuned = json_object_get(stored, "retuned");
    const json_t *output = json_object_get(stored, "output");
    const json_t *processes = has_winner ? json_object_get(stored, "processes") : NULL;
    return (RunBench){.fingerprint = text_or_null(stored, "fingerprint"),
                      .stale = read_texts(arena, json_object_get(stored, "stale")),
                      .processes = run_processes_from_json(arena, processes),
                      .retuned = retuned != NULL,
                      .retuned_config = json_object_get(retuned, "config"),
                      .retuned_ratio = json_get_number(retuned, "ratio"),
                      .output_compared = json_is_true(json_object_get(output, "compared")),
                      .output_reason = text_or_null(output, "reason"),
                      .outdated = text_or_null(stored, "outdated")};
}

// What was measured, where and with what.
static void read_header(Arena *arena, Run *run) {
    const json_t *stored = run->stored, *kernel = json_object_get(stored, "kernel");
    run->spec = json_get_string(stored, "spec");
    run->shape = json_object_get(stored, "shape");
    run->own_arguments = json_get_string(stored, "variant");
    run->spec_path = json_get_string(stored, "spec_path");
    run->kernel.file = json_get_string(kernel, "file");
    run->kernel.function = json_get_string(kernel, "function");
    run->kernel.source_hash = json_get_string(kernel, "source_hash");
    run->commit = text_or_null(stored, "commit");
    run->date = text_or_null(stored, "date");
    run->target = json_get_string(stored, "target");
    run->device = read_device(json_object_get(stored, "device"));
    run->compiler = read_compiler(json_object_get(stored, "compiler"));
    const json_t *compilers = json_object_get(stored, "compilers");
    run->compilers.count = 0;
    for (size_t i = 0; i < json_array_size(compilers); i++)
        LIST_PUSH(arena, &run->compilers, read_compiler(json_array_get(compilers, i)));
}

void run_refresh(Run *run) {
    Arena *arena = &run->store->arena;
    const json_t *stored = run->stored, *timing = json_object_get(stored, "timing");
    const json_t *shard = json_object_get(stored, "shard");
    const json_t *variants = json_object_get(stored, "variants");
    read_header(arena, run);
    read_candidates(arena, run);
    run->reference = run_reference_from_json(json_object_get(stored, "reference"));
    const char *method = text_or_null(timing, "method");
    run->timing.method = method ? method : TIMING_SINGLE;
    run->timing.timer = json_get_string(timing, "timer");
    run->timing.cache = json_get_string(timing, "cache");
    run->unvisited = json_get_integer(json_object_get(stored, "space"), "unvisited");
    run->flops = json_get_number(stored, "flops");
    run->bytes = json_get_number(stored, "bytes");
    run->tensor_bytes = json_get_number(stored, "tensor_bytes");
    run->notes = read_texts(arena, json_object_get(stored, "notes"));
    run->shard = (RunShard){json_get_integer(shard, "index"), json_get_integer(shard, "count"),
                            json_get_integer(shard, "case"), json_get_integer(shard, "cases")};
    run->fingerprint = json_get_string(stored, "fingerprint");
    run->unchanged = json_object_get(stored, "unchanged") != NULL;
    run->custom_shape = json_object_get(stored, "custom_shape") != NULL;
    run->narrowed = text_or_null(stored, "narrowed");
    const json_t *program = json_object_get(stored, "program");
    run->program =
        (RunProgram){json_get_integer(program, "launches"), json_get_number(program, "gpu_time_us"),
                     json_is_true(json_object_get(program, "untuned"))};
    run->variants = (RunVariants){variants != NULL, json_get_number(variants, "slowdown"),
                                  read_winner(arena, json_object_get(variants, "fastest"))};
    run->bench = read_bench(arena, json_object_get(stored, "bench"), run->winner != NULL);
}

Run *run_read(RunStore *store, json_t *stored) {
    if (!store->held)
        store->held = json_array();
    json_array_append(store->held, stored);
    Run *run = ARENA_NEW(&store->arena, Run);
    *run = (Run){.stored = stored, .store = store};
    run_refresh(run);
    run_find_keys(run);
    return run;
}

void run_store_release(RunStore *store) {
    json_decref(store->held);
    arena_release(&store->arena);
    *store = (RunStore){0};
}

// ---- Checking

static bool expected(Error *error, const char *key, const char *what) {
    return fail(error, ERROR_INPUT, "%s: expected %s", key, what);
}

// Within these, no ratio of two times overflows.
static bool is_time(double time_us) {
    return time_us >= 1e-9 && time_us <= 1e15;
}

static bool check_config_and_time(const json_t *stored, Error *error) {
    if (!json_is_object(json_object_get(stored, "config")))
        return expected(error, "config", "an object");
    const json_t *time = json_object_get(stored, "time_us");
    bool usable =
        json_is_number(time) && (json_number_value(time) == 0 || is_time(json_number_value(time)));
    if (time && !json_is_null(time) && !usable)
        return expected(error, "time_us", "a time in microseconds");
    return true;
}

static bool check_candidates(const json_t *candidates, Error *error) {
    if (candidates && !json_is_array(candidates))
        return expected(error, "candidates", "a list");
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        const json_t *candidate = json_array_get(candidates, i);
        if (!check_config_and_time(candidate, error) ||
            (!text_or_null(candidate, "status") && !expected(error, "status", "a string")))
            return fail_within(error, "candidates[%zu]", i);
    }
    return true;
}

static bool check_run(const Run *run, Error *error) {
    if (!text_or_null(run->stored, "spec"))
        return expected(error, "spec", "a string");
    if (!json_is_object(run->shape))
        return expected(error, "shape", "an object");
    if (!text_or_null(json_object_get(run->stored, "device"), "name"))
        return expected(error, "device.name", "a string");
    TRY(check_candidates(json_object_get(run->stored, "candidates"), error));
    const json_t *winner = json_object_get(run->stored, "winner");
    if (winner && !json_is_null(winner) && !check_config_and_time(winner, error))
        return fail_within(error, "winner");
    for (int i = 0; i < run->bench.processes.count; i++)
        if (!is_time(run->bench.processes.times_us[i]))
            return fail(error, ERROR_INPUT,
                        "bench.processes[%d]: time_us: expected a time in microseconds", i);
    return true;
}

bool runs_check(Runs runs, Error *error) {
    for (int i = 0; i < runs.count; i++)
        TRY(check_run(runs.items[i], error) || fail_within(error, "runs[%d]", i));
    return true;
}

// ---- Questions

json_t *run_winning_config(const Run *run) {
    return run && run->winner ? run->winner->config : NULL;
}

double run_time_us(const Run *run) {
    return run && run->winner ? run->winner->time.time_us : 0;
}

const RunCandidate *run_fastest(const Run *run) {
    if (!run)
        return NULL;
    return run->variants.fastest ? run->variants.fastest : run->winner;
}

// What a run does not record is taken to agree.
static bool agree(const char *left, const char *right) {
    return !*left || !*right || strcmp(left, right) == 0;
}

bool runs_timed_alike(const Run *left, const Run *right) {
    return agree(left->timing.method, right->timing.method) &&
           agree(left->timing.timer, right->timing.timer) &&
           agree(left->timing.cache, right->timing.cache);
}

bool run_is_on_gpu(const Run *run) {
    return strcmp(run->target, "cuda") == 0;
}

CompilerKind run_compiler_kind(const Run *run) {
    CompilerKind kind;
    compiler_kind_parse(run->compiler.name, &kind);
    return kind;
}

const RunCompiler *run_find_compiler(const Run *run, const char *name) {
    for (int i = 0; i < run->compilers.count; i++)
        if (strcmp(run->compilers.items[i].name, name) == 0)
            return &run->compilers.items[i];
    return &run->compiler;
}

StatusCounts run_tally(Arena *arena, const Run *run) {
    StatusCounts tally = {0};
    json_t *recorded = json_object_get(run->stored, "verdicts"), *count;
    const char *name;
    json_object_foreach(recorded, name, count) {
        LIST_PUSH(arena, &tally, (StatusCount){name, json_integer_value(count)});
    }
    if (json_is_object(recorded))
        return tally;
    int counts[STATUS_UNKNOWN + 1] = {0};
    for (int i = 0; i < run->candidates.count; i++)
        counts[run->candidates.items[i].verdict.status]++;
    for (Status status = 0; status < STATUS_COUNT; status++)
        if (counts[status] || status == STATUS_OK)
            LIST_PUSH(arena, &tally, (StatusCount){status_name(status), counts[status]});
    return tally;
}

const char *run_literals(Arena *arena, const json_t *object) {
    Arguments literals = {0};
    Error ignored;
    return literals_from_json(arena, object, &literals, &ignored) ? literals_format(arena, literals)
                                                                  : "";
}

const char *run_name(Arena *arena, const Run *run) {
    const char *shape = run_literals(arena, run->shape);
    return arena_format(arena, "%s%s%s", run->spec, *shape ? " " : "", shape);
}
