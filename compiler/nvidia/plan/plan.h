// What the NVIDIA back end decides before it emits code: layouts, dot instructions, software
// pipelines, TMA tiles and registers. schedule/ turns that into steps for each role of warps.
//
// The plan lives in side tables and leaves the IR alone. Lowering is right for any choice of
// layouts, converting wherever two disagree; the plan only makes that rare.
#pragma once

#include "compiler/nvidia/layout/shared_layout.h"
#include "compiler/passes/axis_facts.h"
#include "compiler/target.h"

// How the pointers of a load, store or atomic run through memory.
typedef struct {
    int inner;      // the most contiguous axis
    int contiguous; // elements in a row along it
    int unhinted;   // of those, how many are sure to be
    int width;      // elements that one instruction may cover
    bool is_ragged; // the mask may end within one such vector
    int element_bytes;
    uint32_t live; // the index bits that a load's value may depend on
} MemoryShape;

// A mask term `low < high`, or `<=`.
typedef struct {
    IrValue *low;
    IrValue *high;
    bool inclusive;
} Bound;

// A bound that cuts rows short. `map` takes the index of the access to that of its two sides.
typedef struct {
    Bound bound;
    LinearMap map;
} RowEnd;

enum { MAX_ROW_ENDS = 4 };

// The rows of an access whose mask keeps a prefix of each row.
typedef struct {
    uint32_t run; // the index bits along a row
    RowEnd ends[MAX_ROW_ENDS];
    int end_count;
} Rows;

// A TMA tile's address is split over two coordinates: this many bits that count 16 bytes, and the
// rest.
enum { TMA_ADDRESS_AXES = 2, TMA_LOW_ADDRESS_BITS = 31 };

enum { MAX_TMA_BOX_BITS = 8 }; // of one side

// A constant times up to two scalars, the one with the lower id first.
typedef struct {
    int64_t factor;
    const IrValue *scalars[2];
} Stride;

// A kernel that finds out a stride only as it runs keeps a table of tensor maps, one for each
// multiple of 16 bytes below this.
enum { TABLED_STRIDE_BYTES = 1 << 17, TENSOR_MAP_REPLACE_PTX_VERSION = 86 };

// A run-time condition: a bound that holds all over a tile. It is tested at element 0, from which
// `low - high` grows by at most `span`. A NULL `low` stands for zero.
typedef struct {
    Bound bound;
    int64_t span;
    const char *exception; // says of a tile that it breaks this: "whose indices wrap"
    bool fails_often;      // as at a tensor's edge, and not just for unusual arguments
    const Stride *tabled;  // if set, the condition is instead that the table has this
} Guard;
typedef LIST(Guard) Guards;

// One side of a TMA tile.
typedef struct {
    uint32_t bits; // of the index
    Stride stride; // in bytes
} TmaAxis;

// It masks off the far end of an axis, along which `low - high` grows by one.
typedef struct {
    Bound bound;
    int axis;
} TmaBound;

// A pointer tile that TMA (the tensor memory accelerator) can move: an origin and strides, with its
// mask as bounds. One TMA instruction moves one box of it, as the tensor map says.
typedef struct {
    LIST(TmaAxis) axes; // the contiguous one first; the tensor map has two or three of them
    uint32_t box;       // the index bits within a box
    LIST(TmaBound) bounds;
    LIST(IrValue *) conditions; // mask terms that are the same for the whole tile
    Guards guards;              // it is such a tile only where these hold
    int tensor_map;
    bool is_tabled;   // that map lacks the row stride, and is only a template
    int tabled_index; // among such tiles
} TmaTile;

static inline bool tma_is_masked(const TmaTile *tma) {
    return tma->bounds.count || tma->conditions.count;
}

// The epilogue as a TMA store: each warpgroup writes its part to shared memory, and stores it from
// there box by box. An atomic operation is stored by a bulk reduction.
typedef struct {
    const IrOp *op;
    Layout layout;
    SharedLayout shared; // of one box
    uint32_t boxes;      // the index bits that number the boxes of one round
    uint32_t rounds;
    bool repeats;  // within one program
    bool overlaps; // another TMA store writes the same tensor, or it `is_read`
    bool is_read;  // by an earlier load
    TmaTile tma;
} TmaStore;

// A load that is prefetched, some iterations early, into a pipeline stage in shared memory.
typedef struct {
    IrOp *op;
    SharedLayout shared;
    int offset; // within the stage
    // It feeds no dot, but is small, as scales are. It goes to registers after `read_after`.
    bool is_vector;
    IrOp *read_after;
    bool is_batched; // a vector that is copied for several iterations at once, each of which
    LIST(IrOp *) address_ops; // runs these to find it
    bool is_shifted; // its rows start anywhere, so it passes through the producer's registers
    bool by_tma;     // otherwise, and where a guard fails, it is copied by cp.async
    TmaTile tma;
    bool may_multicast; // to the cluster's other block, if these are the same in both:
    LIST(const IrValue *) keys;
} PipelinedLoad;

enum { STAGE_ALIGNMENT = 1024, LARGEST_VECTOR_BYTES = 2048 };

// A batch has 2^BATCH_BITS iterations, and its vectors are skewed so that they fill the banks.
enum { BATCH_BITS = 2, BATCH_SKEW_BYTES = LINE_BYTES >> BATCH_BITS };

// Of each of the two places that a stage has for a batched vector.
static inline int batched_place_bytes(const PipelinedLoad *load) {
    return (load->shared.bytes + 2 * LINE_BYTES - BATCH_SKEW_BYTES - 1) / LINE_BYTES * LINE_BYTES;
}

// A producer's thread loads this many chunks of shifted rows at a time, each into eight registers.
enum { SHIFTED_CHUNKS = 8 };

// Some of the producer's warps, or one thread of one, and what they fetch.
typedef struct {
    int index;
    const char *name;
    int first_warp;
    int thread_bits;
    bool issues_tma;
    bool copies;
    bool stores;
} ProducerRole;

// A pipeline's stages: a circular buffer in shared memory, and its mbarriers. Loops that follow one
// another share it when it fits both.
typedef struct {
    int index;
    int stages;
    int stage_bytes;
    int tile_bytes;   // of a stage, before its vectors
    unsigned copiers; // the roles, by index, whose every thread fills it and arrives
    bool has_batches;
    bool has_tma;   // one thread arrives to announce TMA's bytes
    IrOp *last_use; // in the function's body
} StageBuffer;

// The loads of one loop that share a stage, and so arrive and are released together.
typedef struct {
    int index; // in the kernel
    LIST(PipelinedLoad *) loads;
    StageBuffer *buffer;
    bool has_producer;
    IrOp *dot;      // the first that they feed, if any
    IrOp *last_use; // in the loop's body
} LoadGroup;

typedef struct {
    int index;
    IrOp *op;
    int stages;
    LIST(LoadGroup *) load_groups;
    // A producer fills the stages. Otherwise every thread issues cp.async for a later iteration,
    // after running `prefetch_ops` on its own copies of the carried values `prefetch_carried`.
    bool has_producer;
    LIST(IrOp *) prefetch_ops;
    LIST(int) prefetch_carried;
    IrOp *in_flight_dot; // a wgmma that is not waited for when an iteration ends, or NULL
    int in_flight_index; // which carried value it yields
    // The dots from the first to the last of these are issued by one warpgroup at a time.
    IrOp *turn_first;
    IrOp *turn_last;
    // A warpgroup that holds no true element of this mask skips the dots; or NULL.
    const IrValue *stored_rows;
} LoopPlan;

typedef enum { DOT_FMA, DOT_MMA, DOT_WGMMA } DotKind;

enum { WGMMA_ROWS = 64 };

// A dot is described in the instruction's own terms: rows, columns, depth and batch, each a number
// whose bits have fixed roles in the fragments. Maps take those numbers to tile indices, so
// swapping the operands or permuting the depth is only another choice of maps.
typedef struct {
    IrValue *value;
    LinearMap side; // rows for the left operand, columns for the right
    LinearMap depth;
    LinearMap batch;
    bool in_registers;
    Layout layout; // if so
    // Otherwise it is read from the shared copy of `root`, which is `value` or its transpose. With
    // no root, it is copied there just for this dot.
    IrValue *root;
    SharedLayout copy;
} DotOperand;

typedef struct {
    DotKind kind;
    DotOperand left;
    DotOperand right;
    LinearMap rows; // these three give the result's index
    LinearMap columns;
    LinearMap batch;
    LinearMap warp_rows; // from the thread number
    LinearMap warp_columns;
    LinearMap warp_batch;
    Layout layout;
} DotPlan;

typedef struct {
    // Has no layout: is computed where it is used, in the layout wanted there, and only for the
    // elements wanted.
    bool lazy;
    // Lazy all the way down to scalars or broadcasts, so any layout is as cheap as another.
    bool cheap;
    // Has a layout, but waits for the dot that it feeds to ask for each element.
    bool deferred;
    int depth;      // of the lazy expression
    int slow_steps; // the most high words of products on one path through it
    bool has_layout;
    Layout layout;
    int use_count;
    IrOp *user;     // the last one
    IrOp *last_use; // in the value's own block, counting uses through lazy values
    uint64_t roots; // what a pointer may point into: see `root_of`
    bool in_producer;
    bool only_for_producer;     // the consumers have no use for it
    bool for_peer;              // the producer also computes it for the cluster's other block
    const SharedLayout *shared; // a copy is kept in shared memory
    PipelinedLoad *pipelined_load;
    LoadGroup *load_group;
    PipelinedLoad *direct_copy; // not prefetched, but copied by cp.async to where wgmma reads it
    DotPlan *dot;
    LoopPlan *loop; // on a loop's index
} ValuePlan;

// Whether programs start sorted by their id along `axis`, rather than in the grid's own order.
typedef struct {
    bool is_sorted;
    int axis;
    bool backwards;
} ProgramOrder;

// Why an operation, or with NULL the kernel, did not get a faster form.
typedef struct {
    const IrOp *op;
    const char *text;
} Remark;
typedef LIST(Remark) Remarks;

// The most that a plan may use. Where registers or shared memory run out, less is asked for.
typedef struct {
    Schedule schedule;
    bool only_operands; // prefetch no vectors, nothing in outer loops, and only as num_stages asks
    bool keeps_dots;    // where they are, rather than overlapping them
    int shed_stages;    // how many fewer each loop has than num_stages asks, but two at least
    bool is_frugal;     // no pipelines, and operands enter shared memory only at their dot
} PlanRequest;

typedef struct {
    Arena *arena;
    IrFunction *function;
    const Target *target;
    const BuildOptions *options;
    PlanRequest request;
    Remarks *remarks;
    const AxisFacts *facts;
    ValuePlan *values;
    int thread_bits; // log2 of the consumers' threads, which are all but the producer's
    uint64_t written_roots;
    bool has_wgmma;
    bool has_fp8_mma;
    bool has_producer;
    bool producer_copies; // so it is a whole warpgroup, and not one thread
    bool has_extras;      // what `only_operands` would leave out
    bool may_shed_stage;  // a loop has one to spare, and the config may well fit under Triton
    bool exceeds_triton;  // Triton's own pipeline would not fit either
    bool has_odd_rows;    // that the `producer` schedule would prefetch
    bool takes_turns;
    LIST(ProducerRole) roles;
    LIST(LoopPlan *) loops;
    int load_group_count;
    LIST(StageBuffer *) stage_buffers;
    LIST(TensorMap) tensor_maps;
    int tabled_count;
    bool is_persistent;
    bool is_paired; // in clusters of two blocks, with TMA multicast
    ProgramOrder order;
    LIST(TmaStore) tma_stores; // all go through one buffer,
    int tma_store_bytes;       // of which each warpgroup has so much
    bool has_storer; // a thread of the producer issues them, and not one of each warpgroup
    int shared_limit;
    int shared_goal;      // what can be used without lowering occupancy
    bool lacks_registers; // for the tiles of a kernel with a producer
    int threads;
    int entry_registers;    // 0 leaves it to ptxas
    int producer_registers; // these two are 0 unless setmaxnreg moves registers
    int consumer_registers;
} Plan;

static inline ValuePlan *plan_of(const Plan *plan, const IrValue *value) {
    return &plan->values[value->id];
}

static inline bool plan_is_wgmma(const Plan *plan, const IrOp *op) {
    return op->code == IR_DOT && plan_of(plan, op->results[0])->dot->kind == DOT_WGMMA;
}

// Returns false, like `fail`.
bool plan_remark(const Plan *plan, const IrOp *op, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool has_remark(const Plan *plan, const IrOp *op, const char *start);
void forget_remarks(const Plan *plan, const IrOp *op); // it got another fast form after all

// Rewrites operations that the architecture lacks into ones that it has.
void plan_legalise(IrFunction *function, const Target *target, bool is_plain);
void plan_merge_scales(IrFunction *function);

// A copy of the function whose chained dots overlap the work between them; NULL if none can.
IrFunction *plan_overlap(const Plan *plan);
// Moves one dot of the loop up to its first, if it can run before that one's result is used.
bool issue_dots_early(IrFunction *function, IrOp *loop);

// Whether the dot is a product of 8-bit tiles that is scaled before it is added to anything.
bool is_scaled_apart(const Plan *plan, const IrOp *dot);
bool may_pair_iterations(const Plan *plan, const LoopPlan *loop);
// Parameters by which a vector of scales is one number, if they are multiples of `multiple`.
typedef struct {
    LIST(int) parameters;
    int multiple;
} Divisors;
Divisors divisors_of_scales(const Plan *plan, const LoopPlan *loop);
// So that their dots are issued together.
void pair_iterations(IrFunction *function, IrOp *loop, const Divisors *divisors);

// The stages of planning, in order.
void plan_values(Plan *plan);
void plan_dots(Plan *plan);
void plan_pipelines(Plan *plan);
void plan_roles(Plan *plan);
void plan_stages(Plan *plan);
void plan_dot_operands(Plan *plan);
void plan_turns(Plan *plan);
void plan_layouts(Plan *plan);
void plan_idle_warpgroups(Plan *plan);
void plan_occupancy(Plan *plan);
// The registers at which an SM would hold a quarter more warps than of the assembled `image`; 0 if
// that would be too few, or if its shared memory would not allow it.
int registers_for_more_blocks(const KernelImage *image, const Target *target);
ProgramOrder plan_program_order(const Plan *plan);

void plan_batches(Plan *plan, const LoopPlan *loop); // once its stages are counted
// Whether the dots are large enough for a producer to be the default.
bool plan_prefers_producer(const Plan *plan);
// Marks what the producer must compute in order to fetch these loads. False if it cannot.
bool plan_producer_slice(Plan *plan, PipelinedLoad *const *loads, int count);
bool plan_storer_slice(Plan *plan); // the same, in order to issue the TMA stores
// Gives those to an idle warp of the producer, if there is one.
void plan_storer(Plan *plan);
// Marks what the consumers need not compute, once every slice is known.
void plan_consumer_slice(Plan *plan);
// Whether `op` may be how a program learns that others have written something, or holds such an
// operation. No later load may then run before it.
bool waits_for_others(const IrOp *op);
const IrOp *first_wait(const IrBlock *block);                   // or NULL
const LoopPlan *loop_plan_of(const Plan *plan, const IrOp *op); // NULL unless it is pipelined
bool is_copied(const PipelinedLoad *load);                      // by cp.async, at least sometimes
bool is_often_copied(const PipelinedLoad *load); // and not just for unusual arguments
const ProducerRole *copier_of(const Plan *plan, const PipelinedLoad *load); // NULL if none does
bool role_copies_into(const ProducerRole *role, const StageBuffer *buffer);
int copying_bits(const Plan *plan,
                 const PipelinedLoad *load); // log2 of the producer's threads that do
int copy_width(const Plan *plan, const PipelinedLoad *load); // in elements
// The layout in which 2^`thread_bits` threads copy a load by cp.async.
Layout copy_layout(const Plan *plan, const PipelinedLoad *load, int thread_bits);
// Puts the blocks of a persistent kernel in clusters of two that multicast their common TMA tiles,
// if their producers run in step.
void plan_multicast(Plan *plan);
// Describes the pointers and mask of an access as a TMA tile, and registers a tensor map whose box
// is as much of one panel of `shared` as it can be. False if TMA cannot move it.
bool plan_tma_tile(Plan *plan, const IrOp *op, const SharedLayout *shared, TmaTile *tma);
// False unless it is an inequality of signed integers.
bool bound_of(const IrOp *compare, Bound *bound);
void plan_tma_stores(Plan *plan, int budget);
// Whether a load may read what a TMA store of an earlier iteration wrote.
bool follows_tma_store(const Plan *plan, const IrOp *load);
const TmaStore *tma_store_of(const Plan *plan, const IrOp *op); // or NULL

bool touches_memory(const IrOp *op);
bool loads_wide_integers(const IrOp *op);
bool has_other(const IrOp *load); // what is masked off is not zero
bool is_loop(const IrOp *op);
bool is_branch_as_loop(const IrOp *op); // it runs once or not at all, as a bool says
bool comes_before(const IrOp *first, const IrOp *second); // in one block; or they are the same

MemoryShape memory_shape(const Plan *plan, const IrOp *op);
SharedLayout memory_panels(const Plan *plan, const IrOp *op);
// The layout in which the operation touches memory, given that of its data, or NULL.
Layout memory_layout(const Plan *plan, const IrOp *op, const Layout *data);
Layout writing_layout(const Plan *plan, const IrOp *op); // of a store or an atomic
// The consecutive elements that a thread moves in one instruction.
LinearMap memory_vector(const Plan *plan, const IrOp *op, const Layout *layout);
// Whether the mask of a load or store keeps a prefix of each run along the index bits `run`.
bool prefix_rows(const Plan *plan, const IrOp *op, uint32_t run, Rows *rows);
// Whether a load or store that is too poorly aligned for whole chunks could shift them instead.
bool shifted_rows(const Plan *plan, const IrOp *op, Rows *rows);
// Whether it does so in `layout`.
bool memory_shifts(const Plan *plan, const IrOp *op, const Layout *layout, Rows *rows);

bool comes_from_dot(const IrValue *value, int depth); // element by element; `depth` starts at 0
int dot_depth_bits(const DotPlan *dot);               // of one instruction
int widest_wgmma_bits(const Plan *plan);              // of the columns of one instruction
// Whether two dots accumulate in the same registers with the same shape of instruction.
bool same_instructions(const DotPlan *left, const DotPlan *right);

// The layout that a value has, or that a view of it has for free.
bool natural_layout(const Plan *plan, const IrValue *value, Layout *layout);
// The bit of `roots` for a pointer parameter. That for the addresses loaded from it is this far up.
uint64_t root_of(const IrFunction *function, int parameter);
enum { LOADED_ROOTS_SHIFT = 32 };
// The bytes that an element takes in memory.
int stored_bytes(IrType type);
// The index bits that a value is known not to depend on.
uint32_t constant_bits(const Plan *plan, const IrValue *value);
// Sees through hints, matrix transposes, sides of length 1, and a loaded block's merged rows.
IrValue *operand_root(IrValue *value);
// From the index of `value` to that of its root.
LinearMap root_map(IrValue *value);
// The operation of `block` that is or contains `op`, or NULL.
IrOp *ancestor_in(IrOp *op, const IrBlock *block);
IrBlock *block_of(const IrValue *value);
bool is_zero(const IrValue *value);
