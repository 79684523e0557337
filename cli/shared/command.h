// What the commands share: the table, flags and exit statuses.
//
// A command is one file that defines `const Command NAME_command`, and one line in cli/commands.h.
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "compiler/target.h"
#include "spec/spec.h"

enum { EXIT_OK = 0, EXIT_VERDICT = 1, EXIT_USAGE = 2, EXIT_MISSING = 3 };

typedef struct Command Command;

// One run of a command. The arena is released when the command returns.
typedef struct {
    const Command *command;
    Arena *arena;
    char **words; // after the command's name
    int word_count;
    LIST(const char *) operands; // the words that are not flags, once parsed
    int status;                  // what to return when `flags_parse` says to stop
} Invocation;

struct Command {
    const char *name;
    const char *operands;    // "SPEC..."
    const char *summary;     // one line, for `strop --help`; NULL hides the command
    const char *description; // a paragraph with its own line breaks, or NULL
    const char *example;     // "strop tune configs/matmul.json"
    int min_operands;
    int max_operands;                   // -1 for any number
    int (*run)(Invocation *invocation); // returns the exit status
};

// Exactly one destination is set; it keeps its value when the flag is not given.
typedef struct {
    const char *name;  // without the dashes
    const char *value; // its name in the help, such as "FILE"; NULL for a switch or a choice
    const char *help;  // NULL leaves the flag out of the help
    bool *on;
    const char **text;
    int *count;          // a whole number, at least 1
    uint64_t *integer;   // a whole number, at least 0
    double *number;      // above 0
    int *choice;         // receives the index of a word in `choices`
    const char *choices; // "cold|warm"
} Flag;

// Takes `--name value` and `--name=value`, anywhere among the operands. Returns false when the
// command should return `invocation->status`: after printing the help, or a usage error.
MUST_CHECK bool flags_parse(Invocation *invocation, const Flag *flags, int flag_count);

// Both print "strop: ..." to stderr and return the exit status.
int command_fail(const Error *error);
int command_usage_error(const Invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

// Flags that mean the same in every command. `target` is a TargetKind; start it at TARGET_UNSET.
enum { TARGET_UNSET = -1 };
enum { DEFAULT_ARCHITECTURE = 90 }; // to compile for, where there is no GPU
#define FLAG_TARGET(target)                                                           \
    {"target", NULL, "where kernels run (default: cuda if there is a GPU, else cpu)", \
     .choice = (target), .choices = "cpu|cuda|interpreter"}
#define FLAG_SHAPE(overrides) \
    {"shape", "M=1,N=2", "use this shape instead of the spec's", .text = &(overrides)->shape}
#define FLAG_CONFIG(overrides) \
    {"config", "BM=64,...", "pin these tunables, to any value", .text = &(overrides)->config}
#define FLAG_COMPILER(overrides)                                                                \
    {"compiler", "NAMES", "strop (default), triton, or strop,triton for the better of the two", \
     .text = &(overrides)->compiler}
#define FLAG_SEED(overrides)                                              \
    {"seed", "N", "seed of random inputs and of the search (default: 0)", \
     .integer = &(overrides)->seed}
#define FLAG_TIMEOUT(seconds) \
    {"timeout", "SECONDS", "deadline of one launch (default: 10)", .number = (seconds)}
// `settings` is a BuildSettings.
#define FLAGS_BUILD(settings)                                                               \
    {"jobs", "N", "compilers at once (default: one per core)", .count = &(settings)->jobs}, \
        {"compile-timeout", "SECONDS", "deadline of one compilation (default: 60)",         \
         .number = &(settings)->timeout},                                                   \
    {                                                                                       \
        "compile-memory", "MB", "memory cap of one compiler (default: 4096)",               \
            .count = &(settings)->megabytes                                                 \
    }
