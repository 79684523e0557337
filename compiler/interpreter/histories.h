// For each element of a storage that the launch writes, a *history* holds the accesses that a later
// one may conflict with.
#pragma once

#include "base/mapping.h"
#include "compiler/interpreter/machine.h"
#include "compiler/interpreter/ordering.h"
#include "compiler/interpreter/races.h"

// Records are charged as work, so that the limit on work also limits memory.
enum { WORK_OF_A_RECORD = 256, WORK_OF_A_VISIT = 32, WORK_OF_A_LANE = 4 };

typedef enum {
    TOUCH_READ,
    TOUCH_REWRITE, // a store of the bits that were there
    TOUCH_WRITE,
    TOUCH_PEEK, // an atomic that changes nothing
    TOUCH_UPDATE,
} Touch;

// An access, and the next of its list. Records are numbered from 1, never change, and are shared.
typedef struct {
    const IrOp *op;
    int64_t program;
    uint32_t segment, next;
    Touch touch;
} Record;

// All but the first two are lists, of accesses since the last write.
enum { WRITER, REWRITER, READERS, UPDATERS, HISTORY_PARTS };
typedef struct {
    uint32_t parts[HISTORY_PARTS];
} History;

// A part has an array of its own, so that it costs no memory until it is used.
typedef struct {
    Mapping mapping;
    uint32_t *parts[HISTORY_PARTS];
    uint32_t *released;  // the segment that acquiring the element follows
    uint32_t *contested; // the record of a write that races with a read
    unsigned used;       // a bit for each part
    int shift;           // of the narrowest access
} Shadow;

typedef struct {
    Arena arena;
    Run *run;
    RaceReport *report;
    Shadow **shadows; // by parameter; NULL if its storage is only read
    Shadow *by_storage;
    int storage_count;
    LIST(Record) records;
    Ordering ordering;
    bool *used;  // by value id
    bool *polls; // by the id of the result
    StorageSet flags;
    bool synchronises;
    bool tolerates_reads; // a race with a load only marks its element as contested
} Races;

// The entries of a shadow that some neighbouring lanes cover.
typedef struct {
    const Region *region;
    Shadow *shadow;
    size_t first, end;
    bool changed;
} Span;

// Closing is safe after a failure.
MUST_CHECK bool histories_open(Races *races, Error *error);
void histories_close(Races *races);
// Adds the lanes to their elements' histories. At a race, it completes the report and fails.
MUST_CHECK bool histories_check(Races *races, Machine *machine, const AccessedLanes *lanes);

// Advances `*lane`; false once no lane is left that touches a written storage.
bool next_span(const Races *races, const AccessedLanes *lanes, int *lane, Span *span);
int64_t program_of(const Machine *machine);
RacingAccess access_of(const Races *races, const Record *record);
