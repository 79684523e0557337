// Turns the scheduled IR into the scalar code of one thread.
//
// A tile is an array of SSA values in the compiler, asked for by layout and then by element. Lazy
// values compute an element when it is first asked for, so a vector access costs one address and
// one mask, not one per element. Scratch memory is found on the way, and a last pass places
// the barriers.
#pragma once

#include "compiler/mlir/emitter.h"
#include "compiler/nvidia/schedule/schedule.h"

// The hardware's named barriers. Number 0 is for all threads.
enum { BARRIER_CONSUMERS = 1, BARRIER_WARPGROUPS = 2, BARRIER_TURNS = 6 };

enum { ACQUIRE_FENCE_PTX_VERSION = 86 };

// A region of emitted code. What was computed in it is usable until it closes.
typedef struct Scope {
    struct Scope *parent;
    bool open;
} Scope;

typedef struct {
    const SharedLayout *layout;
    MlirValue address;
} SharedTile;

typedef enum {
    TILE_HELD,
    TILE_COMPUTED, // by `value`'s operation, from `operands`
    TILE_INDEX,    // `map` of the element's index
    TILE_SHARED,   // read from `shared`
} TileSource;

typedef struct Tile {
    Layout layout;
    IrType type;         // only the element type matters
    MlirValue *elements; // null until computed
    TileSource source;
    const Scope *scope;
    const IrValue *value;
    struct Tile *operands[4];
    LinearMap map;
    SharedTile shared;
    SharedAccess access;
    const IrOp *in_flight; // the wgmma that is still writing it, if any
    struct Tile *next;
} Tile;

typedef struct {
    MlirValue scalar;
    Tile *home;
    Tile *copies;  // in other layouts
    uint32_t dead; // index bits that the value does not depend on
    SharedTile shared;
} Binding;

typedef struct {
    MlirValue stage; // variables: the next stage, and its mbarriers' phase parity
    MlirValue parity;
} StageBufferState;

// The stage that a load group has in this iteration.
typedef struct {
    MlirValue number;
    MlirValue address;
    MlirValue full; // mbarriers, with a producer
    MlirValue empty;
    MlirValue parity;
} PipelineStage;

typedef struct {
    PipelineStage stage;
    MlirValue held; // a variable: the empty mbarrier of the stage that a wgmma still reads, or zero
} LoadGroupState;

typedef struct {
    EmitBranch *warp; // NULL if there is only one
    EmitBranch *lane;
} Leader;

typedef struct Lowering {
    Arena *arena;
    const ScheduledKernel *kernel;
    const Plan *plan;
    Step *step; // being lowered
    Emitter *emitter;
    Error *error;
    bool failed;
    bool is_producer;
    const ProducerRole *role; // if so
    Leader filler;            // of the stage that it has acquired
    Scope *scope;
    Binding *bindings;
    MlirValue thread;
    MlirValue warp_thread; // the warp's first thread, in a form that ptxas knows to be uniform
    MlirValue program[3];
    MlirValue grid[3];
    MlirValue *tensor_maps;
    MlirValue *tabled_entries;   // for each tabled tile, a variable: the entry last acquired
    MlirValue has_peer;          // in a cluster: whether the other block has a program too
    const struct Lowering *peer; // the producer's scalars for that program
    int string_count;

    MlirValue shared_base;
    SharedMemory shared;
    struct Hazards *hazards;

    StageBufferState *stage_buffers;
    LoadGroupState *load_groups;
    struct CpAsyncLoop **cp_async; // by loop
    MlirValue epilogue_parity;     // variables
    MlirValue meeting_parity;
    bool has_turn;

    struct Product *product; // the latest wgmma
} Lowering;

// kernel.c
MUST_CHECK bool gpu_lower_kernel(const ScheduledKernel *kernel, Emitter *emitter, const char *name,
                                 int *shared_bytes, Error *error);

// programs.c
// Binds the program ids, given the program's place in the order in which they start.
void select_program(Lowering *lowering, MlirValue number);
void select_sorted_program(Lowering *lowering); // of a block that runs only one

// control.c
void gpu_lower_steps(Lowering *lowering, const Steps *steps);
// Lowers all but the yield of a block that has no steps: that of a reduction or a scan.
void gpu_lower_block(Lowering *lowering, const IrBlock *block);
void gpu_lower_op(Lowering *lowering, const IrOp *op); // not a loop or a branch
// Records, on the step, something that the schedule did not ask for.
void lowering_note(const Lowering *lowering, const char *text);
void lowering_refuse(Lowering *lowering, const IrOp *op, ErrorKind kind, const char *why);
// Whether a for loop runs with its index as now bound.
MlirValue loop_continues(const Lowering *lowering, const IrOp *loop);
void scope_open(Lowering *lowering);
void scope_close(Lowering *lowering);

// tiles.c
Binding *bindings_copy(const Lowering *lowering); // for lowering the same operations again
Tile *tile_create(Lowering *lowering, IrType type, const Layout *layout);
// `index` has only the layout's register bits; the thread supplies the rest.
MlirValue tile_get(Lowering *lowering, Tile *tile, uint32_t index);
void tile_hold(Lowering *lowering, Tile *tile); // computes every element now
MlirValue *tile_slot(const Tile *tile, uint32_t index);
Tile *tile_of(Lowering *lowering, const IrValue *value, const Layout *layout);
MlirValue scalar_of(const Lowering *lowering, const IrValue *value);
// Element 0 of a tile that every thread can compute.
MlirValue origin_of(Lowering *lowering, const IrValue *value);
// The layout in which `value` is cheapest to get.
Layout layout_of(const Lowering *lowering, const IrValue *value);
// Gives `value` its elements, converting them to its planned layout.
void value_define(Lowering *lowering, const IrValue *value, Tile *tile);
void value_define_scalar(Lowering *lowering, const IrValue *value, MlirValue scalar);
void gpu_lower_computed(Lowering *lowering, const IrOp *op);

// hoist.c
// Does now, outside a loop, the conversions, divisions and loads that its body would otherwise
// repeat.
void hoist_invariants(Lowering *lowering, const IrOp *loop, const Steps *body);
void hoist_copies(Lowering *lowering, const LoopPlan *loop); // for a loop without a producer
// Issues the loads that the producer needs for the addresses of a stage.
void hoist_address_loads(Lowering *lowering, const LoadGroup *group);

// arithmetic.c
MlirValue gpu_lower_scalar_op(Lowering *lowering, const IrOp *op, const MlirValue *operands);
// Computes two elements in one register, if the operation has such a form.
bool gpu_lower_pair(Lowering *lowering, Tile *tile, uint32_t first, uint32_t second);

// masks.c
void gpu_lower_maskable(Lowering *lowering, const IrOp *op); // a select or a sum

// calls.c
void gpu_lower_assembly(Lowering *lowering, const IrOp *op);
void gpu_lower_assert(Lowering *lowering, const IrOp *op);
void gpu_lower_print(Lowering *lowering, const IrOp *op);

// shared_memory.c
MlirValue buffer_take(Lowering *lowering, const SharedBuffer *buffer); // returns its address
void buffers_free(Lowering *lowering, const Step *step);
// Scratch memory lives within one step.
Span scratch_take(Lowering *lowering, int bytes, int alignment);
void shared_free(Lowering *lowering, Span span);
MlirValue shared_address(const Lowering *lowering, int offset);
// Orders this thread's accesses to shared memory before later ones of wgmma and TMA.
void proxy_fence(Lowering *lowering);

// barriers.c
void hazards_begin(Lowering *lowering);
void consumer_barrier(Lowering *lowering); // all threads but the producer's
void warp_barrier(Lowering *lowering);
// These two get a barrier if other threads may still be using that memory. With no `layout`, it is
// not known which thread touches which element.
void hazards_take(Lowering *lowering, Span span);
void order_global_access(Lowering *lowering, const IrOp *op, const Layout *layout);
void hazards_free(Lowering *lowering, Span span);
// Around a loop or a branch that may hold any of the above: enter; the first arm, or the loop up to
// its test; next part; the rest; leave. With no `loop`, its iterations' accesses need no order.
void hazards_enter_loop(Lowering *lowering, const IrOp *loop);
void hazards_enter_branch(Lowering *lowering);
void hazards_next_part(Lowering *lowering);
void hazards_leave(Lowering *lowering);
void place_barriers(Lowering *lowering); // once all is lowered

// shared_access.c
void shared_write(Lowering *lowering, SharedTile shared, Tile *tile, const Layout *layout,
                  uint32_t index);
Tile *shared_reader(Lowering *lowering, SharedTile shared, IrType type, const Layout *layout);
void shared_read_element(Lowering *lowering, Tile *tile, uint32_t index);
// One vector, from an address known only at run time.
void shared_read_words(Lowering *lowering, int bytes, MlirValue address, uint32_t offset,
                       MlirValue *words);
Tile *tile_convert(Lowering *lowering, Tile *tile, const Layout *to);
// Copies `value` to scratch memory, where every thread can then read it.
SharedTile shared_stage(Lowering *lowering, const IrValue *value, const SharedLayout *layout,
                        Span *span);

// The two sides of the bounds that end an access's rows, at the first element of each row.
typedef struct {
    Rows rows;
    int element_bytes;
    Tile *lows[MAX_ROW_ENDS];
    Tile *highs[MAX_ROW_ENDS];
} RowMeasure;

// global_memory.c
typedef struct {
    Layout layout;
    LinearMap vector;
    int bytes; // of one vector
    uint32_t repeats;
    MemoryShape shape;
    uint32_t run; // the index bits along which elements are sure to follow one another
    Tile *pointers;
    Tile *mask;
    RowMeasure measure; // has ends only if the mask may cut a vector short
} Accessor;
Accessor accessor_create(Lowering *lowering, const IrOp *op, const Layout *layout);
MlirValue accessor_address(Lowering *lowering, const Accessor *accessor, uint32_t index);
// The mask, and with `once` whether this thread is the first that holds the element.
MlirValue accessor_guard(Lowering *lowering, const Accessor *accessor, uint32_t index, bool once);
// How many bytes of the vector the mask keeps; null if always all.
MlirValue accessor_wanted_bytes(Lowering *lowering, const Accessor *accessor, uint32_t index,
                                bool once);
// One instruction of a load or store. Where `guard` is false, a read gives `others`, if not NULL.
void global_read(Lowering *lowering, const IrOp *op, int bytes, MlirValue address, MlirValue guard,
                 const MlirValue *others, MlirValue *words);
void global_write(Lowering *lowering, const IrOp *op, int bytes, MlirValue address, MlirValue guard,
                  const MlirValue *words);
void global_store(Lowering *lowering, const IrOp *op, const Accessor *accessor, Tile *tile);
// One element of a tile that the producer loads for itself.
void global_read_element(Lowering *lowering, Tile *tile, uint32_t index);
void gpu_lower_load(Lowering *lowering, const IrOp *op);
void gpu_lower_store(Lowering *lowering, const IrOp *op);

// ragged.c
// `starts` is a layout without the bits along a row.
RowMeasure measure_create(Lowering *lowering, const Rows *rows, const Layout *starts,
                          int element_bytes);
// The bytes of the row that lie within its bounds. The rest of the mask may still drop the row.
MlirValue measure_bytes(Lowering *lowering, const RowMeasure *measure, uint32_t start);
// Replaces what comes after the first `bytes`, a number that may be negative or past the end.
void keep_first_bytes(Lowering *lowering, MlirValue *words, int count, MlirValue bytes,
                      const MlirValue *others);
void ragged_store(Lowering *lowering, const IrOp *op, const Accessor *accessor, Tile *tile);

// shifted.c
Tile *shifted_load(Lowering *lowering, const IrOp *op, const Layout *layout, const Rows *rows);
void shifted_store(Lowering *lowering, const IrOp *op, Tile *tile, const Layout *layout,
                   const Rows *rows);

// atomics.c
void gpu_lower_atomic(Lowering *lowering, const IrOp *op);
// Like `global_store`, for a relaxed atomic whose result is unused.
void global_reduce(Lowering *lowering, const IrOp *op, const Accessor *accessor, Tile *tile);

// reduce.c and scan.c
void gpu_lower_reduce(Lowering *lowering, const IrOp *op);
void gpu_lower_scan(Lowering *lowering, const IrOp *op);

// gather.c
void gpu_lower_gather(Lowering *lowering, const IrOp *op);
void gpu_lower_histogram(Lowering *lowering, const IrOp *op);

// mma.c
void gpu_lower_dot(Lowering *lowering, const IrOp *op); // not a wgmma
// The words of one instruction's fragment of an operand that is in registers. Returns how many.
int dot_fragment(Lowering *lowering, const DotOperand *operand, Tile *tile, uint32_t index,
                 bool is_left, MlirValue *words);
const char *dot_type_name(const DotOperand *operand);

// wgmma.c
void wgmma_store_tile(Lowering *lowering, const Step *step);
void wgmma_issue(Lowering *lowering, const Step *step);
void wgmma_issue_second_half(Lowering *lowering, const Step *step);
void wgmma_wait(Lowering *lowering, const Step *step);

// pipeline.c: what the consumers do with a producer's stages, and with each other
void pipeline_begin(Lowering *lowering, const LoopPlan *loop);
void pipeline_wait(Lowering *lowering, const Step *step);
void pipeline_read(Lowering *lowering, const Step *step);
void pipeline_release(Lowering *lowering, const Step *step);
void pipeline_hold(Lowering *lowering, const Step *step);
// If this warpgroup is not needed in the loop, passes all its stages on. Returns the index at which
// the loop itself then starts.
MlirValue pipeline_skip(Lowering *lowering, const LoopPlan *loop);
void turns_begin(Lowering *lowering);
void turn_take(Lowering *lowering);
void turn_pass(Lowering *lowering); // if this warpgroup has it
void turns_end(Lowering *lowering);

// cp_async.c: stages that every thread fills with cp.async
void cp_async_fill(Lowering *lowering, const Step *step);
void cp_async_wait(Lowering *lowering, const Step *step);
void cp_async_refill(Lowering *lowering, const Step *step);
void cp_async_drain(Lowering *lowering, const Step *step);
void cp_async_copy_tile(Lowering *lowering, const Step *step);
void cp_async_wait_tiles(Lowering *lowering, const Step *step);
// Lets this thread's wgmma read the copies that it has seen to be complete.
void cp_async_fence(Lowering *lowering);
void cp_async_tile(Lowering *lowering, const PipelinedLoad *load, const Layout *layout,
                   MlirValue stage_address);

// mbarriers.c
void mbarriers_create(Lowering *lowering); // with the producer's stages
// Moves on to the group's next stage.
const PipelineStage *stage_take(Lowering *lowering, const LoadGroup *group);
void mbarrier_wait(Lowering *lowering, MlirValue mbarrier, MlirValue parity);
void stage_release(Lowering *lowering, MlirValue empty_mbarrier);
// One completes when the warpgroup has filled its part of the epilogue's buffer, and the other when
// TMA has read that.
MlirValue epilogue_mbarrier(Lowering *lowering, MlirValue warpgroup, bool is_filled);
void mbarrier_arrive(Lowering *lowering, MlirValue mbarrier);
void roles_meet(Lowering *lowering, const Step *step);

// producer.c: how the producer fills a stage
// Whether a whole warp runs a role of one thread, and elects that thread to fill each stage. Beside
// other roles, ptxas gives a lone thread no uniform registers.
static inline bool elects_for_each_stage(const Plan *plan, const ProducerRole *role) {
    return !role->thread_bits && plan->roles.count > 1;
}
// Only one thread, of one of the producer's warps, runs what lies between these two.
Leader producer_begin_leader(Lowering *lowering, int warp);
void producer_end_leader(Lowering *lowering, Leader leader);
Leader producer_begin_alone(Lowering *lowering,
                            int warp); // the same, unless the role is one thread
void producer_acquire(Lowering *lowering, const Step *step);
void producer_tma_load(Lowering *lowering, const Step *step);
void producer_copy(Lowering *lowering, const Step *step);
void producer_commit(Lowering *lowering, const Step *step);

// batches.c
// How far past its usual place the vector lies, in a stage with this number and phase parity.
MlirValue batched_offset(const Lowering *lowering, const PipelinedLoad *load, MlirValue stage,
                         MlirValue parity);
void copy_batch(Lowering *lowering, const Step *step);

// multicast.c: clusters of two blocks
void cluster_barrier(Lowering *lowering); // for all threads of both
void cluster_begin_program(Lowering *lowering, MlirValue number, MlirValue total);
typedef struct {
    MlirValue blocks;  // the multicast mask
    MlirValue skipped; // the parity of the boxes that the peer loads, or -1
} Multicast;
Multicast multicast_of(Lowering *lowering, const PipelinedLoad *load, MlirValue stage);
// Whether this producer issues the load of box `number`; null for a zeroed `multicast`.
MlirValue multicast_issues(Lowering *lowering, const Multicast *multicast, MlirValue number);
// This block's mbarrier for even lanes, and the peer's for odd ones.
MlirValue cluster_mbarrier_of_lane(Lowering *lowering, MlirValue mbarrier, MlirValue lane);

// tma.c
typedef struct {
    int rank;
    MlirValue coordinates[MAX_TENSOR_MAP_RANK];
    MlirValue has_elements; // whether any of it is within the mask; null if that was not asked
} TmaBox;
// The box that starts at `index`, which may be known only at run time.
TmaBox tma_box(Lowering *lowering, const IrOp *op, const TmaTile *tma, MlirValue index,
               bool is_masked);
MlirValue tma_tile_is_unmasked(Lowering *lowering, const TmaTile *tma); // nothing is masked off
MlirValue tma_guards_hold(Lowering *lowering, const TmaTile *tma);      // null if there are none
MlirValue index_coordinate(const Lowering *lowering, MlirValue index, uint32_t bits);
MlirValue stride_value(const Lowering *lowering, Stride stride);

// tensor_maps.c
void tensor_maps_begin(Lowering *lowering);
MlirValue tensor_map_of(Lowering *lowering, const TmaTile *tma); // for the one thread that uses it

// tma_store.c
void tma_stores_wait(Lowering *lowering, const Step *step);
void tma_store(Lowering *lowering, const TmaStore *store);
