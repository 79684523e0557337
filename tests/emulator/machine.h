// A parsed kernel, and the state of the block that runs it.
#pragma once

#include "base/arena.h"
#include "base/dtype.h"
#include "tests/emulator/emulator.h"

enum { LANES = 32, SHARED_BASE = 1024, NAMED_BARRIERS = 16, LOCAL_BYTES = 512 };

// A shared address has its block's rank in the cluster from this bit on.
enum { RANK_SHIFT = 24 };

// The words between an opcode's dots that change what it does. Types are kept apart.
// clang-format off
#define MODIFIERS(X) \
    X(lo) X(hi) X(wide) X(sat) X(ftz) X(rz) X(rm) X(rp) X(rni) X(rzi) X(rmi) X(rpi) X(NaN) X(l) \
    X(clamp) X(f4e) X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(equ) X(neu) X(ltu) X(leu) X(gtu) X(geu) \
    X(num) X(nan) X(ls) X(hs) X(shared) X(trans) X(idx) X(warp) X(arrive) X(init) X(expect_tx) \
    X(bulk) X(tensor) X(commit_group) X(wait_group) X(mma_async) X(add) X(min) X(max) X(and) \
    X(or) X(xor) X(exch) X(cas) X(cc) X(shiftamt) X(multicast)
// clang-format on

typedef enum {
#define X(name) MODIFIER_##name,
    MODIFIERS(X)
#undef X
} Modifier;

#define HAS(instruction, name) ((instruction)->modifiers >> MODIFIER_##name & 1)

typedef struct {
    DType dtype; // untyped bits count as unsigned
    int lanes;   // 2 for f16x2 and its kin
} Type;

typedef enum {
    OPERAND_NUMBER,
    OPERAND_REGISTER,
    OPERAND_PARAMETER,
    OPERAND_LOCAL,
    OPERAND_LIST
} OperandKind;

// An address is its base plus `offset`; one with coordinates is a list.
typedef struct Operand {
    OperandKind kind;
    bool negated;
    bool is_predicate; // by its name
    uint64_t value;    // the number, or which register or parameter
    int64_t offset;
    struct Operand *items;
    int count;
    const char *label;
} Operand;

typedef struct Warp Warp;
typedef struct Instruction Instruction;

typedef enum { STEP_DONE, STEP_BLOCKED, STEP_FAILED } Step;
typedef Step (*WarpAction)(Warp *warp, const Instruction *instruction, uint32_t lanes);
// Computes one lane of one element from up to four sources.
typedef uint64_t (*LaneAction)(const Instruction *instruction, DType dtype,
                               const uint64_t *sources);

struct Instruction {
    const char *opcode;
    int line;
    bool is_collective;
    WarpAction action;
    LaneAction compute;
    uint64_t modifiers;
    Type types[4];
    int type_count;
    Operand guard;
    Operand *operands;
    int operand_count;
};

// The first registers.
enum {
    REGISTER_SINK,
    REGISTER_THREAD,
    REGISTER_SIDE = REGISTER_THREAD + 3,
    REGISTER_SHARED = REGISTER_SIDE + 3, // the address of the block's shared memory
    REGISTER_BLOCK,
    REGISTER_GRID = REGISTER_BLOCK + 3,
    REGISTER_CLUSTER = REGISTER_GRID + 3, // along the first axis
    REGISTER_RANK,
    REGISTER_FREE
};

typedef struct {
    const char *name;
    void *data;
    size_t bytes;
} Variable;

struct Module {
    Arena arena;
    LIST(Instruction) instructions;
    int register_count;
    int cluster_blocks;
    int parameter_count;
    unsigned static_shared_bytes;
    LIST(Variable) variables;
};

// Bytes that are on their way. A NULL source gives zeros.
typedef struct {
    void *target;
    const void *source;
    int bytes;
    int group;          // for a bulk load, the address of its mbarrier
    int zeros;          // how many of the bytes, at the end, are not read
    const Warp *copier; // of a cp.async, which writes as that warp when it lands
    bool is_watched;
    uint8_t
        seen[16]; // the source of a load when it started, since it may be read at any time after
    const Instruction *reduction; // or NULL
    DType dtype;                  // of a reduction
} Transfer;
typedef LIST(Transfer) Transfers;

// Shared memory or a register that a running wgmma has read.
typedef struct {
    const uint8_t *place;
    uint8_t seen[16];
    int group;
} Watch;

typedef struct {
    int expected;
    int pending;
    int bytes;
    int phase;
} Mbarrier;

// A thread's access to shared memory, or that of its cp.async. wgmma and TMA go through another
// proxy, and are ordered with it only by a fence.
typedef struct {
    const Warp *warp; // NULL if there has been none
    uint64_t time;
    bool is_copy;
} GenericAccess;

typedef struct {
    GenericAccess write;
    GenericAccess read;
} Chunk;

typedef struct Block {
    Arena arena;
    struct Block *cluster; // its first block
    int rank;
    Warp *warps;
    const Module *module;
    const EmulatedLaunch *launch;
    Error *error;
    uint8_t *shared;
    Chunk *chunks;       // the last accesses, by address over 16
    uint64_t time;       // counts those accesses
    Mbarrier *mbarriers; // by address over 8
    Transfers bulk_loads;
    uint32_t arrived[NAMED_BARRIERS]; // which warps
    int generation[NAMED_BARRIERS];
    bool any[NAMED_BARRIERS][2]; // what bar.red has gathered, by the generation's parity
} Block;

struct Warp {
    Block *block;
    int number;
    uint64_t (*registers)[LANES];
    int next[LANES]; // each lane's instruction
    uint32_t alive;
    uint8_t *local;
    int cluster_arrivals;
    int awaited_generation; // of the named barrier that it stands at, plus one
    Transfers copies;
    int copy_groups;
    EmulatedMap *replaced_map;
    LIST(const EmulatedMap *) acquired_maps;
    Transfers unwritten_stores; // whose sources TMA has read
    Transfers bulk_stores;
    LIST(Watch) watches;
    int wgmma_groups;
    uint64_t fence_time;   // the block's time at the warp's last full proxy fence,
    uint64_t acquire_time; // at its last acquiring one,
    uint64_t wgmma_time;   // and at its last wgmma
};

#define FOR_EACH_LANE(lane, lanes)           \
    for (int lane = 0; lane < LANES; lane++) \
        if ((lanes) >> lane & 1)

uint64_t operand_read(const Warp *warp, const Operand *operand, int lane);
void operand_write(Warp *warp, const Operand *operand, int lane, uint64_t value);
// Item `i` of a list; a plain operand is its own only item.
const Operand *operand_item(const Operand *operand, int i);
Step refuse(const Warp *warp, const Instruction *instruction, const char *why);
// NULL, with the error set, if the bytes are outside shared memory or not aligned to their size.
uint8_t *shared_bytes(const Warp *warp, const Instruction *instruction, uint64_t address,
                      int bytes);
uint8_t *global_bytes(const Warp *warp, const Instruction *instruction, uint64_t address,
                      int bytes);
bool block_is_alive(const Block *block);
uint64_t swizzle(uint64_t address, uint32_t width);

// copies.c
Step step_copy(Warp *warp, const Instruction *instruction, uint32_t lanes);
Step step_mbarrier(Warp *warp, const Instruction *instruction, uint32_t lanes);
Step step_replace_stride(Warp *warp, const Instruction *instruction, uint32_t lanes);
void write_stores(Warp *warp); // those of TMA that are still unwritten

// proxies.c
void proxy_note_access(const Warp *warp, const void *place, bool writes);
void proxy_note_copy(const Warp *warp, const void *place); // which has landed
void proxy_fence_map(Warp *warp, const Instruction *instruction, int lane);
// Each asks whether the warp may start an asynchronous access there, and sets the error if not.
bool proxy_may_use_map(const Warp *warp, const Instruction *instruction, const EmulatedMap *map);
bool proxy_may_read(const Warp *warp, const Instruction *instruction, const void *place);
bool proxy_may_write(const Warp *warp, const Instruction *instruction, const Block *block,
                     const void *place);

// Each finds the action for an opcode's first word, or returns NULL.
LaneAction arithmetic_find(const char *name);
Step step_arithmetic(Warp *warp, const Instruction *instruction, uint32_t lanes);
uint64_t arithmetic_combine(const Instruction *instruction, DType dtype,
                            const uint64_t *sources); // for atomics
WarpAction control_find(const char *name);
WarpAction memory_find(const char *name);
WarpAction matrix_find(const char *name);
