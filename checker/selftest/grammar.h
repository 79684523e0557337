// What the generator's files share.
#pragma once

#include "base/random.h"
#include "compiler/ir/ir.h"

typedef struct {
    const char *name; // a variable of the kernel
    IrType type;
    bool exact;  // no rounding that may differ went into it
    double size; // no element is larger
} Variable;

// Loads may move along with the innermost loop.
typedef struct {
    const char *step;         // an expression that counts 0, 1, 2, ...
    const char *scaled_index; // 32 times that, or NULL
    bool backwards;
    int trips;
    int indent;   // of the loop's own line
    Text *before; // lines that precede the loop
    Text *tail;   // lines that end its body
} Loop;

typedef struct {
    Arena *arena;
    Random random;
    Text *lines;
    int indent;
    Text parameters; // ", name" for each
    Text arguments;  // their entries in the spec
    LIST(Variable) visible;
    const Loop *loop;
    int nesting; // of loops and branches
    int names;
    int budget; // operations left before only loads and constants are made
    int programs;
    int warps;
    bool exact;     // what is being made must be exact
    bool wants_dot; // makes dots and loops likely
    bool aligned;   // most strides and extents are multiples of 16, as fast paths need
    bool tidy;      // written as a tuned kernel is, with a loop whose loads can be pipelined
} Generator;

int pick(Generator *self, int count);
bool chance(Generator *self, int percent);
#define ONE_OF(self, Type, ...) \
    ((const Type[]){__VA_ARGS__})[pick(self, COUNT_OF(((const Type[]){__VA_ARGS__})))]
typedef const char *Word;
#define FORMAT(self, ...) arena_format((self)->arena, __VA_ARGS__)

const char *new_name(Generator *self, const char *prefix);
void write_line(Generator *self, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Writes "name = expression". `size` matters only for floats.
Variable assign(Generator *self, IrType type, double size, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
// A run-time argument with this value, or now and then the literal.
const char *integer_argument(Generator *self, int value);
const char *tensor_argument(Generator *self, DType dtype, int elements);

const char *triton_dtype(DType dtype);
const char *tuple_of(Generator *self, const int *items, int count);
const char *shape_of(Generator *self, IrType type);
// "[None, :, None]", which puts a vector along `axis`.
const char *along(Generator *self, int axis, int rank);
DType random_dtype(Generator *self);
bool is_fp8(DType dtype);
int most_elements(const Generator *self); // in a tile, so that kernels build quickly

Variable make_value(Generator *self, IrType type, int depth);
Variable make_exact(Generator *self, IrType type, int depth);
// The same value if it is no larger than `size`, and otherwise squeezed into that range.
Variable within(Generator *self, Variable value, double size);

// Ways to make a value. Each returns one without a name if it cannot make that type.
typedef Variable Production(Generator *self, IrType type, int depth);
Production make_constant, make_arithmetic, make_function, make_choice, make_cast, make_broadcast;
Production make_reduction, make_scan, make_reshape, make_permute, make_split, make_join;
Production make_gather, make_histogram, make_dot, make_loop, make_branch, make_load;

// A loop of dots and its epilogue. Never fails, but chooses the dtype itself.
Production make_pipeline;

// `sum` is the accumulator, or NULL.
Variable make_dot_onto(Generator *self, IrType type, int depth, const Variable *sum);

// Stores it in a new tensor, or combines it atomically with one.
void write_value(Generator *self, Variable value);
