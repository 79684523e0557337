// Writing a run. Its fields lie in the file in the order in which they were first set.
//
// Each function copies what it is given. Pointers taken from a run do not outlive a change to it.
#pragma once

#include "results/run.h"

// What a run begins with, besides its case.
typedef struct {
    const char *spec;   // the name to record
    const char *commit; // may be NULL
    const char *target;
    RunDevice device;
    RunCompiler compilers[COMPILER_COUNT]; // a text that is not known is NULL
    int compiler_count;
} RunHeader;

Run *run_create(RunStore *store, const Case *tuned, const RunHeader *header); // dated now
// A copy of `earlier` that is marked unchanged, with the spec's path and the kernel of `current`,
// and no shard or custom shape.
Run *run_keep(const Run *earlier, const Run *current);

void run_set_compiler(Run *run, const RunCompiler *compiler);
void run_set_reference(Run *run, const RunReference *reference); // NULL if nothing ran
// A NULL `date` leaves it as it is.
void run_set_timing(Run *run, RunTiming timing, const char *date, RunHealth health);
void run_set_spec(Run *run, const char *name);
void run_set_narrowed(Run *run, const char *pins); // NULL removes it
void run_set_program(Run *run, RunProgram program);
// The kernel's own default config, with STATUS_UNKNOWN if it was not tried.
void run_set_default(Run *run, const RunCandidate *candidate);
void run_set_search(Run *run, const char *strategy, uint64_t seed);
void run_set_space(Run *run, double total, double excluded, int unvisited);
void run_set_fingerprint(Run *run, Hash fingerprint, bool custom_shape);
void run_set_device_index(Run *run, int index);
void run_set_shard(Run *run, RunShard shard);            // a count of 0 removes it
void run_set_work(Run *run, double flops, double bytes); // 0 if it is not known
void run_add_note(Run *run, const char *note);

// Of a winner, which may be NULL, only the config, the time and the binary's hash are written.
void run_set_candidates(Run *run, const RunCandidate *winner, RunCandidates candidates);
void run_set_fallback(Run *run, const RunCandidate *fallback); // written as a winner is
// Leaves no winner, and the candidates of `source` to say why.
void run_copy_candidates(Run *run, const Run *source);
// Appends those of its candidates that failed.
void run_add_failures(Run *run, const Run *source);
// For --max-variants `max`. Both are another run's candidates, and either may be NULL.
void run_set_variant_winner(Run *run, int max, const RunCandidate *winner,
                            const RunCandidate *fastest);

// One config, measured in a series of fresh processes.
typedef struct {
    json_t *config;
    Verdict verdict;
    RunTime time;            // NAN where it is not known
    json_t *code;            // more members for its candidate, by `candidate_field_key`
    const Hash *fingerprint; // NULL if it was not built
    RunTexts stale;
    json_t *processes; // a list of `run_process_to_json`
} Benchmark;

// The config is the only candidate, and the winner if it is ok.
void run_set_benchmark(Run *run, const Benchmark *benchmark);
void run_set_counters(Run *run, json_t *counters);
// `reason` is why the output was not compared with the base's; NULL if it was.
void run_set_output_comparison(Run *run, const char *reason);
void run_set_outdated(Run *run, const char *edit);
void run_set_retuned(Run *run, Arguments config, double ratio);

// Parts of a run that journals and benchmarks hold in the same form. The caller owns the JSON, and
// what is read from JSON points into it.
json_t *run_time_to_json(RunTime time);
RunTime run_time_from_json(const json_t *stored);
json_t *run_health_to_json(RunHealth health); // NULL if it is not known
RunHealth run_health_from_json(const json_t *stored);
json_t *run_reference_to_json(const RunReference *reference);
RunReference run_reference_from_json(const json_t *stored);
// Records the samples in their order, and then sorts them to take their trimmed mean.
json_t *run_process_to_json(double *samples_us, int count, RunHealth health);
ProcessTimes run_processes_from_json(Arena *arena, const json_t *list);
json_t *run_date(void); // now
