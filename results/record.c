#include "results/record.h"

#include "base/file.h"
#include "base/statistics.h"
#include "results/stored.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

bool stored_agree(const json_t *left, const json_t *right, const char *key) {
    const json_t *first = json_object_get(left, key), *second = json_object_get(right, key);
    return first == second || json_equal(first, second);
}

void stored_copy_members(json_t *to, const json_t *from, const char *names) {
    for (size_t length; (length = strcspn(names, " ")); names += length + 1) {
        json_t *member = json_object_getn(from, names, length);
        if (member)
            json_object_setn(to, names, length, member);
    }
}

// Takes over `value`.
static void set(Run *run, const char *key, json_t *value) {
    json_object_set_new(run->stored, key, value);
    run_refresh(run);
}

static void set_within(Run *run, const char *part, const char *key, json_t *value) {
    json_object_set_new(json_object_get(run->stored, part), key, value);
    run_refresh(run);
}

static void set_text(json_t *object, const char *key, const char *text) {
    if (text)
        json_object_set_new(object, key, json_lossy_string(text));
}

// To six digits; NULL if it is not finite.
static json_t *rounded(double value) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.6g", value);
    return json_real(strtod(digits, NULL));
}

static json_t *hash_to_json(Hash hash) {
    char text[HASH_TEXT_BYTES];
    hash_format(hash, text);
    return json_string(text);
}

// ---- Parts

json_t *run_date(void) {
    char text[32];
    time_t now = time(NULL);
    struct tm parts;
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
    return json_string(text);
}

json_t *run_time_to_json(RunTime time) {
    return json_pack("{s:o*, s:o*, s:o*, s:i, s:b}", "time_us", rounded(time.time_us), "low_us",
                     rounded(time.low_us), "high_us", rounded(time.high_us), "samples",
                     time.samples, "tied", time.tied);
}

json_t *run_health_to_json(RunHealth health) {
    if (!health.known)
        return NULL;
    return json_pack("{s:i, s:i, s:f, s:s*, s:i}", "clock_mhz", health.clock_mhz, "max_clock_mhz",
                     health.max_clock_mhz, "power_limit_watts", health.power_limit_watts,
                     "throttled", health.throttled, "other_processes", health.other_processes);
}

json_t *run_reference_to_json(const RunReference *reference) {
    json_t *stored = json_pack("{s:s, s:O*, s:o*}", "kind", reference->kind, "config",
                               reference->config, "resolution", rounded(reference->resolution));
    set_text(stored, "note", reference->note);
    return stored;
}

static json_t *device_to_json(const RunDevice *device) {
    json_t *stored = json_pack("{s:o}", "name", json_lossy_string(device->name));
    if (device->processors)
        json_object_set_new(stored, "processors", json_integer(device->processors));
    if (device->architecture)
        json_object_update_new(stored,
                               json_pack("{s:i, s:i, s:f}", "architecture", device->architecture,
                                         "driver_version", device->driver_version,
                                         "bytes_per_second", device->bytes_per_second));
    return stored;
}

static json_t *compiler_to_json(const RunCompiler *compiler) {
    if (compiler->stored)
        return json_incref(compiler->stored);
    return json_pack(
        "{s:s, s:s*, s:s*, s:s*, s:o*, s:o*, s:o*}", "name", compiler->name, "version",
        compiler->version, "identity", compiler->identity, "assembler", compiler->assembler,
        "architecture", compiler->architecture ? json_integer(compiler->architecture) : NULL,
        "features_of", compiler->features_of ? json_integer(compiler->features_of) : NULL,
        "tensor_maps", compiler->lacks_tensor_maps ? json_false() : NULL);
}

static json_t *candidate_to_json(const RunCandidate *candidate) {
    json_t *stored = json_pack("{s:O, s:s}", "config", candidate->config, "status",
                               status_name(candidate->verdict.status));
    set_text(stored, "cause", candidate->verdict.cause);
    set_text(stored, "reason", candidate->verdict.reason);
    set_text(stored, "reproducer", candidate->reproducer);
    if (candidate->timed)
        json_object_update_new(stored, run_time_to_json(candidate->time));
    if (candidate->has_resources)
        json_object_update_new(stored,
                               json_pack("{s:i, s:i, s:i, s:i}", "registers", candidate->registers,
                                         "spill_bytes", candidate->spill_bytes, "shared_bytes",
                                         candidate->shared_bytes, "threads", candidate->threads));
    set_text(stored, "binary_hash", candidate->binary_hash);
    set_text(stored, "output_hash", candidate->output_hash);
    set_text(stored, "varies", candidate->varies);
    return stored;
}

static json_t *winner_to_json(const RunCandidate *winner) {
    if (!winner)
        return json_null();
    json_t *whole = winner->stored ? json_incref(winner->stored) : candidate_to_json(winner);
    json_t *stored = json_object();
    stored_copy_members(stored, whole,
                        "config time_us low_us high_us samples binary_hash output_hash ");
    json_decref(whole);
    return stored;
}

// ---- Beginning

// Takes over `stored`.
static Run *adopt(RunStore *store, json_t *stored) {
    Run *run = run_read(store, stored);
    json_decref(stored);
    return run;
}

Run *run_create(RunStore *store, const Case *tuned, const RunHeader *header) {
    const Spec *spec = tuned->spec;
    Arena arena = {0};
    json_int_t bytes = 0;
    for (int i = 0; i < tuned->storage_count; i++)
        bytes += (json_int_t)tuned->storages[i].bytes;
    json_t *compilers = header->compiler_count > 1 ? json_array() : NULL;
    for (int i = 0; compilers && i < header->compiler_count; i++)
        json_array_append_new(compilers, compiler_to_json(&header->compilers[i]));
    json_t *kernel = json_pack(
        "{s:o, s:s, s:s}", "file", json_lossy_string(path_name(spec->kernel_file)), "function",
        spec->kernel_function, "source_hash", short_hash(&arena, spec_hash_sources(spec)));
    const char *own_arguments = hash_own_arguments(&arena, tuned);
    json_t *stored = json_pack(
        "{s:o, s:o, s:s*, s:o, s:o, s:s*, s:o, s:s, s:o, s:o, s:o*, s:I}", "spec",
        json_lossy_string(header->spec), "shape", literals_to_json(tuned->shape), "variant",
        *own_arguments ? own_arguments : NULL, "spec_path", json_lossy_string(spec->path), "kernel",
        kernel, "commit", header->commit, "date", run_date(), "target", header->target, "device",
        device_to_json(&header->device), "compiler", compiler_to_json(&header->compilers[0]),
        "compilers", compilers, "tensor_bytes", bytes);
    arena_release(&arena);
    Run *run = adopt(store, stored);
    run->spec_file = file_exists(spec->path) ? path_absolute(&store->arena, spec->path) : NULL;
    return run;
}

Run *run_keep(const Run *earlier, const Run *current) {
    json_t *stored = json_deep_copy(earlier->stored);
    stored_copy_members(stored, current->stored, "spec_path kernel ");
    json_object_set_new(stored, "unchanged", json_true());
    json_object_del(stored, "shard");
    json_object_del(stored, "custom_shape");
    json_object_del(stored, "program");
    Run *run = adopt(current->store, stored);
    run->spec_file = current->spec_file;
    return run;
}

// ---- A tune

void run_set_compiler(Run *run, const RunCompiler *compiler) {
    set(run, "compiler", compiler_to_json(compiler));
}

void run_set_reference(Run *run, const RunReference *reference) {
    RunReference none = {.kind = "none", .resolution = NAN};
    json_t *stored = run_reference_to_json(reference ? reference : &none);
    json_object_del(stored, "note");
    set(run, "reference", stored);
}

void run_set_timing(Run *run, RunTiming timing, const char *date, RunHealth health) {
    set_text(run->stored, "date", date);
    if (health.known)
        json_object_update_new(json_object_get(run->stored, "device"), run_health_to_json(health));
    set(run, "timing",
        json_pack("{s:s, s:s, s:s}", "timer", timing.timer, "cache", timing.cache, "method",
                  timing.method));
}

void run_set_spec(Run *run, const char *name) {
    set(run, "spec", json_lossy_string(name));
    run_find_keys(run);
}

void run_set_narrowed(Run *run, const char *pins) {
    json_object_del(run->stored, "narrowed");
    set_text(run->stored, "narrowed", pins);
    run_refresh(run);
}

void run_set_program(Run *run, RunProgram program) {
    set(run, "program",
        json_pack("{s:I, s:o*, s:o*}", "launches", (json_int_t)program.launches, "gpu_time_us",
                  program.gpu_time_us > 0 ? rounded(program.gpu_time_us) : NULL, "untuned",
                  program.gpu_time_us > 0 && program.is_untuned ? json_true() : NULL));
}

void run_set_default(Run *run, const RunCandidate *candidate) {
    json_t *whole = candidate_to_json(candidate), *stored = json_object();
    bool tried = candidate->verdict.status != STATUS_UNKNOWN;
    stored_copy_members(stored, whole, tried ? "config status time_us tied " : "config ");
    json_decref(whole);
    set(run, "default", stored);
}

void run_set_search(Run *run, const char *strategy, uint64_t seed) {
    set(run, "search", json_pack("{s:s, s:I}", "strategy", strategy, "seed", (json_int_t)seed));
}

void run_set_space(Run *run, double total, double excluded, int unvisited) {
    bool exact = total < 0x1p53;
    set(run, "space",
        json_pack("{s:o, s:o, s:i}", "total",
                  exact ? json_integer((json_int_t)total) : json_real(total), "excluded",
                  exact ? json_integer((json_int_t)excluded) : json_real(excluded), "unvisited",
                  unvisited));
}

void run_set_fingerprint(Run *run, Hash fingerprint, bool custom_shape) {
    set(run, "fingerprint", hash_to_json(fingerprint));
    if (custom_shape)
        set(run, "custom_shape", json_true());
}

void run_set_device_index(Run *run, int index) {
    set_within(run, "device", "index", json_integer(index));
}

void run_set_shard(Run *run, RunShard shard) {
    if (shard.count)
        json_object_set_new(run->stored, "shard",
                            json_pack("{s:I, s:I, s:I, s:I}", "index", (json_int_t)shard.index,
                                      "count", (json_int_t)shard.count, "case",
                                      (json_int_t)shard.number, "cases", (json_int_t)shard.cases));
    else
        json_object_del(run->stored, "shard");
    run->shard = shard;
}

void run_set_work(Run *run, double flops, double bytes) {
    if (flops > 0)
        set(run, "flops", json_real(flops));
    if (bytes > 0)
        set(run, "bytes", json_real(bytes));
}

void run_add_note(Run *run, const char *note) {
    if (!json_is_array(json_object_get(run->stored, "notes")))
        json_object_set_new(run->stored, "notes", json_array());
    json_array_append_new(json_object_get(run->stored, "notes"), json_lossy_string(note));
    run_refresh(run);
}

void run_set_candidates(Run *run, const RunCandidate *winner, RunCandidates candidates) {
    json_t *list = json_array();
    for (int i = 0; i < candidates.count; i++)
        json_array_append_new(list, candidate_to_json(&candidates.items[i]));
    json_object_set_new(run->stored, "winner", winner_to_json(winner));
    set(run, "candidates", list);
}

void run_set_fallback(Run *run, const RunCandidate *fallback) {
    set(run, "fallback", winner_to_json(fallback));
}

void run_copy_candidates(Run *run, const Run *source) {
    const json_t *list = source ? json_object_get(source->stored, "candidates") : NULL;
    json_object_set_new(run->stored, "winner", json_null());
    set(run, "candidates", list ? json_deep_copy(list) : json_array());
}

void run_add_failures(Run *run, const Run *source) {
    json_t *list = json_object_get(run->stored, "candidates");
    for (int i = 0; i < source->candidates.count; i++)
        if (status_is_failure(source->candidates.items[i].verdict.status))
            json_array_append(list, source->candidates.items[i].stored);
    run_refresh(run);
}

void run_set_variant_winner(Run *run, int max, const RunCandidate *winner,
                            const RunCandidate *fastest) {
    json_t *best = json_object(), *slowdown = NULL;
    if (fastest)
        stored_copy_members(best, fastest->stored, "config time_us ");
    if (winner && fastest)
        slowdown = json_real(round(winner->time.time_us / fastest->time.time_us * 1000) / 1000);
    json_object_set_new(run->stored, "winner", winner_to_json(winner));
    json_object_del(run->stored, "unchanged");
    set(run, "variants",
        json_pack("{s:i, s:o*, s:o}", "max", max, "slowdown", slowdown, "fastest", best));
}

// ---- A benchmark

// NULL if it is not finite.
static json_t *to_nanoseconds(double time_us) {
    return json_real(round(time_us * 1000) / 1000);
}

// Never 0, since comparisons take its logarithm.
static json_t *measured_time(double time_us) {
    return to_nanoseconds(fmax(time_us, 0.001));
}

json_t *run_process_to_json(double *samples_us, int count, RunHealth health) {
    json_t *samples = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(samples, measured_time(samples_us[i]));
    double time_us = statistics_trimmed_mean(samples_us, count).mean;
    return json_pack("{s:o, s:o*, s:s*, s:o}", "time_us", measured_time(time_us), "clock_mhz",
                     health.known ? json_integer(health.clock_mhz) : NULL, "throttled",
                     health.throttled, "samples_us", samples);
}

void run_set_benchmark(Run *run, const Benchmark *benchmark) {
    RunTime time = benchmark->time;
    json_t *winner = json_pack("{s:O, s:o*, s:o*, s:o*}", "config", benchmark->config, "time_us",
                               to_nanoseconds(time.time_us), "low_us", to_nanoseconds(time.low_us),
                               "high_us", to_nanoseconds(time.high_us));
    json_t *listed = json_copy(winner), *stale = json_array();
    set_text(listed, "status", status_name(benchmark->verdict.status));
    set_text(listed, "reason", benchmark->verdict.reason);
    json_object_update(listed, benchmark->code);
    json_object_set(run->stored, "winner",
                    benchmark->verdict.status == STATUS_OK ? winner : json_null());
    json_decref(winner);
    json_object_set_new(run->stored, "candidates", json_pack("[o]", listed));
    for (int i = 0; i < benchmark->stale.count; i++)
        json_array_append_new(stale, json_lossy_string(benchmark->stale.items[i]));
    set(run, "bench",
        json_pack("{s:o*, s:o, s:O}", "fingerprint",
                  benchmark->fingerprint ? hash_to_json(*benchmark->fingerprint) : NULL, "stale",
                  stale, "processes", benchmark->processes));
}

void run_set_counters(Run *run, json_t *counters) {
    set_within(run, "bench", "counters", json_incref(counters));
}

void run_set_output_comparison(Run *run, const char *reason) {
    json_t *output = json_pack("{s:b}", "compared", !reason);
    set_text(output, "reason", reason);
    set_within(run, "bench", "output", output);
}

void run_set_outdated(Run *run, const char *edit) {
    set_within(run, "bench", "outdated", json_lossy_string(edit));
}

void run_set_retuned(Run *run, Arguments config, double ratio) {
    set_within(run, "bench", "retuned",
               json_pack("{s:o, s:f}", "config", literals_to_json(config), "ratio", ratio));
}
