// The tile IR: typed SSA over scalars and tiles, with structured control flow.
//
// One function is one specialised kernel, with every helper inlined. Nothing is implicit: operands
// of an elementwise operation have the same shape (and, unless said otherwise, the same element
// type), signedness is part of the type, integers wrap, and every tile side is a power of two.
// Block pointers and descriptors arrive as plain pointer tiles and masks, with hints for what they
// promise.
//
// There are no use lists. A pass replaces a value by setting `replacement`, and
// `ir_apply_replacements` rewrites the operands in one sweep.
#pragma once

#include "base/image.h"
#include "compiler/ir/opcodes.h"

enum { IR_MAX_RANK = 16, IR_MAX_ELEMENTS = 1 << 20 };

// Rank 0 is a scalar. Sides past `rank` are zero.
typedef struct {
    DType dtype; // of the element, or of what it points to
    bool pointer;
    int rank;
    int shape[IR_MAX_RANK];
} IrType;

typedef struct {
    const char *file;
    const char *line_text; // the start of the source line, which ends at a newline or NUL
    int line;
    int column;
    int call_line; // within a helper: the kernel's own line that led there; otherwise 0
} IrLocation;

typedef struct IrOp IrOp;
typedef struct IrBlock IrBlock;

typedef struct IrValue {
    IrType type;
    int id;         // unique in the function and below its `value_count`: indexes side tables
    IrOp *op;       // the defining operation, or NULL for an argument of `block`
    IrBlock *block; // set only for block arguments
    int index;      // among the operation's results or the block's arguments
    struct IrValue *replacement;
} IrValue;

// Each opcode reads the fields that opcodes.h names for it; the others stay zero.
typedef struct {
    uint64_t bits;
    int axis;
    int order[IR_MAX_RANK];
    IrPredicate predicate;
    IrMath math;
    IrAtomic atomic;
    IrMemoryOrder memory_order;
    IrScope scope;
    IrPrecision precision;
    IrHint hint;
    IrBarrier barrier;
    IrCache cache;
    IrEviction eviction;
    int amounts[IR_MAX_RANK];
    int stages;
    int pack;
    bool precise;
    bool propagate_nan;
    bool toward_zero;
    bool reverse;
    bool is_volatile;
    bool is_block; // the source spelt this access with a descriptor or a block pointer
    const char *text;
    const char *constraints;
} IrAttributes;

struct IrOp {
    IrOpcode code;
    IrValue **operands;
    int operand_count;
    IrValue **results;
    int result_count;
    IrBlock *blocks[2];
    int block_count;
    IrAttributes attributes;
    IrLocation location;
    IrBlock *parent;
    IrOp *previous;
    IrOp *next;
};

// A nested block ends in IR_YIELD and sees the values of the blocks around it.
struct IrBlock {
    IrValue **arguments;
    int argument_count;
    IrOp *first;
    IrOp *last;
    IrOp *owner; // NULL for the function's body, which has no terminator
};

// What a launch asks of the whole kernel.
typedef struct {
    bool is_unfused;     // every multiply and add rounds by itself
    bool is_dependent;   // may start before the kernel ahead of it in its stream has ended
    bool is_cooperative; // all programs run at once
} IrOptions;

typedef struct {
    Arena *arena;
    const char *name;
    IrOptions options;
    const char *note;      // what the user should be told of how the source was read, or NULL
    Parameter *parameters; // one for each argument of `body`
    IrBlock *body;
    int value_count;
} IrFunction;

// Types

IrType ir_scalar_type(DType dtype);
IrType ir_element_type(IrType type);
IrType ir_with_dtype(IrType type, DType dtype); // the same shape, and no longer a pointer
IrType ir_with_shape(IrType type, int rank, const int *shape);
IrType ir_without_axis(IrType type, int axis);
bool ir_type_equal(IrType left, IrType right);
bool ir_same_shape(IrType left, IrType right);
int ir_element_count(IrType type);

// Building

// Inserts before `before`, or at the end of `block` when that is NULL.
typedef struct {
    IrFunction *function;
    IrBlock *block;
    IrOp *before;
    IrLocation location;
} IrBuilder;

IrFunction *ir_function_create(Arena *arena, const char *name);
IrValue *ir_add_parameter(IrFunction *function, Parameter parameter);
IrBuilder ir_builder_before(IrFunction *function, IrOp *op);
IrBuilder ir_builder_at_end(IrFunction *function, IrBlock *block, IrLocation location);

IrOp *ir_build(IrBuilder *builder, IrOpcode code, IrValue *const *operands, int operand_count,
               const IrType *result_types, int result_count);
// For one result; its attributes are set through `value->op`.
IrValue *ir_build_value(IrBuilder *builder, IrOpcode code, IrType type, IrValue *const *operands,
                        int operand_count);
// A constant, splatted if `type` is a tile.
IrValue *ir_constant(IrBuilder *builder, IrType type, uint64_t bits);
IrValue *ir_integer(IrBuilder *builder, IrType type, int64_t value);
IrValue *ir_float(IrBuilder *builder, IrType type, double value);
IrValue *ir_unary(IrBuilder *builder, IrOpcode code, IrType type, IrValue *operand);
// The result has the type of `left`.
IrValue *ir_binary(IrBuilder *builder, IrOpcode code, IrValue *left, IrValue *right);
IrValue *ir_compare(IrBuilder *builder, IrPredicate predicate, IrValue *left, IrValue *right);
IrValue *ir_select(IrBuilder *builder, IrValue *condition, IrValue *if_true, IrValue *if_false);
// Returns `value` itself if it already has the type.
IrValue *ir_cast(IrBuilder *builder, IrValue *value, DType dtype);
// Splats a scalar or broadcasts a tile of the same rank to the shape of `like`, if it differs.
IrValue *ir_spread(IrBuilder *builder, IrValue *value, IrType like);

IrBlock *ir_add_block(IrFunction *function, IrOp *op);
IrValue *ir_add_argument(IrFunction *function, IrBlock *block, IrType type);
IrValue *ir_add_result(IrFunction *function, IrOp *op, IrType type);
void ir_add_operand(IrFunction *function, IrOp *op, IrValue *operand);

// Editing

// A removed operation keeps its `next` and `parent`, so a walk that stands on it can go on.
void ir_remove(IrOp *op);
void ir_move(IrBuilder *builder, IrOp *op);
// Replaces a branch that only computes scalars. False if `op` does more.
bool ir_replace_by_selects(IrFunction *function, IrOp *op);
void ir_apply_replacements(IrFunction *function);
// Copies `op` with its blocks. `map`, indexed by the ids of the original's function, gives the
// operands to use (NULL keeps the original) and receives the copied values.
IrOp *ir_clone(IrBuilder *builder, const IrOp *op, IrValue **map);
IrValue *ir_mapped(IrValue *const *map, IrValue *value); // its copy, or itself if it has none
IrFunction *ir_function_clone(Arena *arena, const IrFunction *function);

// Queries

// The operation after `op` in a walk that enters nested blocks; NULL after the last of `root`.
IrOp *ir_walk_next(const IrOp *op, const IrBlock *root);
#define IR_WALK(op, root) for (IrOp *op = (root)->first; op; op = ir_walk_next(op, root))

const char *ir_opcode_name(IrOpcode code);
bool ir_is_elementwise(IrOpcode code);
// Neither reads nor writes memory, nor has another effect, in any nested block either.
bool ir_is_pure(const IrOp *op);
// Whether `value` is defined within one of `op`'s blocks, at any depth.
bool ir_is_inside(const IrValue *value, const IrOp *op);
// The mask of an operation on memory; NULL if it has none.
IrValue *ir_memory_mask(const IrOp *op);
// The operation that a reduction or scan of one tile applies to its two arguments; NULL if `op` is
// something else, or combines in another way.
const IrOp *ir_plain_combiner(const IrOp *op);
// Sees through splats, broadcasts and reshapes.
bool ir_constant_bits(const IrValue *value, uint64_t *bits);

// Complete and free of ids and locations: equal text means equal code.
void ir_print(const IrFunction *function, Text *out);
void ir_print_type(IrType type, Text *out);
// Checks types, shapes and dominance. A failure is ERROR_INTERNAL.
MUST_CHECK bool ir_check(const IrFunction *function, Error *error);
// Like `fail`, with file, line, column and the source line.
// Without a cause, the message is the cause.
bool ir_fail_at(Error *error, ErrorKind kind, IrLocation location, const char *cause,
                const char *format, ...) __attribute__((format(printf, 5, 6)));
