// The verdict on every case of two sets of runs.
#pragma once

#include "reports/changes.h"
#include "reports/ratio.h"

// In the order in which they are listed.
typedef enum {
    CASE_WRONG,
    CASE_SLOWER,
    CASE_UNCOMPARED,
    CASE_MISSING,
    CASE_INCONCLUSIVE,
    CASE_FASTER,
    CASE_NEW,
    CASE_UNCHANGED,
    CASE_VERDICT_COUNT
} CaseVerdict;

typedef struct {
    double threshold; // 0.02
    bool strict;      // inconclusive fails too
    bool paired;      // both sides were measured in the same processes
    bool code_only;   // times are ignored: any change of the code is inconclusive
    bool allow_new_output;
    RunTexts notes; // for the reader
    const char *base_name;
    const char *head_name;
} ComparisonOptions;

typedef struct {
    const Run *base; // NULL if the case is new
    const Run *head; // NULL if it is missing
    const Run *either;
    CaseVerdict verdict;
    const char *cause;       // "code", "config", "machine" or "noise"; NULL if there is none
    const char *explanation; // may be empty
    bool identical;          // the same binary, launched the same way on the same inputs
    bool output_compared;
    const char *output_reason; // why the outputs of two sound sides were not compared, or NULL
    bool timed;
    Ratio ratio; // if timed
    Changes changes;
} ComparedCase;

typedef struct {
    ComparisonOptions options;
    LIST(ComparedCase) cases; // by verdict
    int counts[CASE_VERDICT_COUNT];
    bool failed;
    LIST(const char *) notes;
} SuiteComparison;

// The chance that an unchanged suite, of any size, has a case called slower is at most this.
#define COMPARISON_FALSE_ALARMS 0.005

// The runs must outlive the result. Of several runs of a case on one device, the last counts.
SuiteComparison comparison_make(Arena *arena, Runs base, Runs head, ComparisonOptions options);

const char *case_verdict_name(CaseVerdict verdict);
// Never empty. It also says if the outputs were not compared.
const char *comparison_explain(Arena *arena, const ComparedCase *pair);
bool comparison_fails_on(const SuiteComparison *comparison, CaseVerdict verdict);
const char *comparison_summary(Arena *arena, const SuiteComparison *comparison); // "1 slower, ..."
