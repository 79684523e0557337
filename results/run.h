// A run: one case on one kind of device, as a results file records it.
//
// A Run is the typed reading of a JSON object, which it keeps as `stored` and which is what gets
// written. So fields and statuses that this strop does not know survive, in their order. Reading
// never fails: what is absent or of another type is "", 0 or NULL. Change a run only through
// results/record.h, which keeps the two in step.
#pragma once

#include "base/hash_map.h"
#include "base/json.h"
#include "results/status.h"
#include "spec/case.h"

// Owns runs, and all that they point to. Zeroed means empty. It must not move while it has any.
typedef struct {
    Arena arena;
    json_t *held;
} RunStore;

typedef LIST(const char *) RunTexts;

typedef struct {
    double time_us, low_us, high_us; // the last two are its 95% interval
    int samples;
    bool tied; // with the winner
} RunTime;

typedef struct {
    json_t *config;
    Verdict verdict;         // STATUS_UNKNOWN if a later strop wrote it
    const char *status_name; // as the file spells it
    const char *reproducer;  // NULL if there is none, like `binary_hash`
    const char *binary_hash;
    const char *output_hash, *varies; // with --deterministic; the second says why its bits do
    bool timed;
    RunTime time;
    bool has_resources; // it was built for a GPU
    int registers, spill_bytes, shared_bytes, threads;
    json_t *stored;
} RunCandidate;

typedef LIST(RunCandidate) RunCandidates;

// The state of a GPU while it was timed.
typedef struct {
    bool known;
    int clock_mhz, max_clock_mhz;
    double power_limit_watts;
    const char *throttled; // why; NULL if it was not
    int other_processes;
} RunHealth;

typedef struct {
    const char *name;
    int processors;                   // SMs or cores; 0 if nothing ran
    int architecture, driver_version; // 0 off the GPU
    double bytes_per_second;
    RunHealth health;
} RunDevice;

typedef struct {
    const char *name, *version, *identity, *assembler;
    int architecture;       // 0 off the GPU
    int features_of;        // STROP_FEATURES_OF, or 0
    bool lacks_tensor_maps; // though the architecture has them
    json_t *stored;
} RunCompiler;

typedef struct {
    const char *kind;
    json_t *config;    // that gave it, or NULL
    double resolution; // NAN if it is not known
    const char *note;  // NULL if there is none; a run keeps it among its notes
} RunReference;

// Case `number` of `cases` belongs to shard `index` of `count`. All 0 without --shard.
typedef struct {
    int64_t index, count, number, cases;
} RunShard;

// What --max-variants did to the case.
typedef struct {
    bool limited;
    double slowdown;             // of the winner; 0 if none of the variants serves the case
    const RunCandidate *fastest; // the winner that it would have had
} RunVariants;

typedef struct {
    const double *times_us;
    int count;
} ProcessTimes;

// What `bench` and `compare` add.
typedef struct {
    const char *fingerprint; // of the binary, its launch and its inputs; NULL if there is none
    RunTexts stale;          // what has changed since the winner was tuned
    ProcessTimes processes;  // the winner's time in each fresh process
    bool retuned;            // the case was slower, and tuning it again gave:
    json_t *retuned_config;
    double retuned_ratio;
    bool output_compared;      // with the base's
    const char *output_reason; // why it was not, or NULL
    const char *outdated;      // an edit since the base that its captured spec hides, or NULL
} RunBench;

// Notes of a head whose output was compared with the base's, but not in the usual way.
#define NOTE_RETYPED "held against the base's kernel with the head's dtypes"
#define NOTE_NOT_THOROUGH "held against the base's output only briefly, as their tensors differ"

#define TIMING_SINGLE "single" // each launch alone
#define TIMING_GRAPH "graph"   // back to back in a CUDA graph

typedef struct {
    const char *method, *timer, *cache;
} RunTiming;

// How a program uses the case. All 0 if that is not known.
typedef struct {
    int64_t launches;
    double gpu_time_us; // of all that the program runs; may be 0
    bool is_untuned;    // that time is of the default configs, rather than of the winners
} RunProgram;

// How much two runs must have in common to match. Each asks for all that the one before does.
typedef enum {
    MATCH_SPEC,            // the spec's name
    MATCH_CASE,            // the shape, in any order, and its own arguments: on any device
    MATCH_CASE_AND_DEVICE, // the device's name: a case's history, even if its kernel was renamed
    MATCH_IDENTITY,        // the kernel function and the target: in a file, one replaces the other
    MATCH_COUNT
} RunMatch;

typedef struct {
    const char *spec;
    json_t *shape;
    const char *own_arguments; // a hash of the shape's own `args`; the key is "variant"
    const char *spec_path;
    const char *spec_file; // its absolute path; NULL if this machine has no such file
    struct {
        const char *file, *function, *source_hash;
    } kernel;
    const char *commit, *date; // NULL if they were not recorded
    const char *target;
    RunDevice device;
    RunCompiler compiler;        // the winner's
    LIST(RunCompiler) compilers; // all that were tried, if there were several
    RunReference reference;
    RunTiming timing;
    int64_t unvisited; // points of the space
    double flops, bytes, tensor_bytes;
    RunTexts notes;
    RunShard shard;
    const char *fingerprint; // of all that decides the winner
    bool unchanged;          // an earlier run was kept
    bool custom_shape;       // --shape gave the shape
    const char *narrowed;    // the tunables that --config pinned, or NULL
    RunProgram program;
    RunVariants variants;
    RunBench bench;
    const RunCandidate *winner;        // NULL if there is none
    const RunCandidate *listed_winner; // its entry among the candidates, or NULL
    const RunCandidate *by_default;    // the kernel's own default config, or NULL
    // If the winner has tensor maps that a driver may refuse: the fastest ok config without them.
    const RunCandidate *fallback;
    RunCandidates candidates;

    bool from_file;          // rather than made by this process
    const char *kept_winner; // after saving: the recorded config that it did not replace, or NULL
    Hash keys[MATCH_COUNT];
    json_t *stored;
    RunStore *store;
} Run;

typedef LIST(Run *) Runs;

void run_store_release(RunStore *store);
// The store takes a reference to `stored`.
Run *run_read(RunStore *store, json_t *stored);
// For those that cannot make do with defaults. Fails with ERROR_INPUT, naming the key that is
// wrong.
MUST_CHECK bool runs_check(Runs runs, Error *error);

// These accept NULL, and give NULL or 0 without a winner.
json_t *run_winning_config(const Run *run);
double run_time_us(const Run *run);
// The winner, unless --max-variants made a slower config win.
const RunCandidate *run_fastest(const Run *run);

// Whether their times may be set against each other.
bool runs_timed_alike(const Run *left, const Run *right);
bool run_is_on_gpu(const Run *run);
CompilerKind run_compiler_kind(const Run *run); // strop's own, if the name is unknown
// The entry of `compilers` with that name, else `compiler`.
const RunCompiler *run_find_compiler(const Run *run, const char *name);

typedef struct {
    const char *status_name;
    int64_t count;
} StatusCount;
typedef LIST(StatusCount) StatusCounts;

// How many candidates had each status, those that a winners file leaves out included.
StatusCounts run_tally(Arena *arena, const Run *run);

const char *run_name(Arena *arena, const Run *run); // "matmul M=64,N=64"
// A run's shape or a candidate's config, as the command line takes it.
const char *run_literals(Arena *arena, const json_t *object);
Hash run_literals_hash(const json_t *object); // whatever the order of its keys

// ---- The same case

bool runs_match(const Run *left, const Run *right, RunMatch match);
// Whether the run has the shape and the own arguments of this case, whatever its spec is called.
bool run_is_of(const Run *run, const Case *tuned);

typedef struct {
    RunMatch match;
    HashMap groups;
} RunIndex;

RunIndex run_index_make(Arena *arena, Runs runs, RunMatch match);
Runs run_index_find(const RunIndex *index, const Run *run); // all that match, in their order
// The last that matches, which is the one that counts; NULL if there is none.
Run *run_index_last(const RunIndex *index, const Run *run);
