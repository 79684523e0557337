// The operations of the tile IR. Words in `backquotes` are fields of IrAttributes.
#pragma once

enum {
    IR_TRAIT_ELEMENTWISE = 1, // result[i] depends only on operands[i]
    IR_TRAIT_COMMUTES = 2,
    IR_TRAIT_READS = 4,
    IR_TRAIT_EFFECT = 8, // never removed or reordered
};

#define IR_OPCODES(X)                                                                             \
    /* A scalar holding `bits`. */                                                                \
    X(CONSTANT, "constant", 0)                                                                    \
    /* int32 scalars for `axis`. */                                                               \
    X(PROGRAM_ID, "program_id", 0)                                                                \
    X(NUM_PROGRAMS, "num_programs", 0)                                                            \
    /* The int32 vector 0, 1, 2, ... */                                                           \
    X(RANGE, "range", 0)                                                                          \
    /* A scalar repeated over a tile. */                                                          \
    X(SPLAT, "splat", 0)                                                                          \
    /* Stretches sides of length 1; the rank stays. */                                            \
    X(BROADCAST, "broadcast", 0)                                                                  \
    /* The same elements in row-major order; either side may be a scalar. */                      \
    X(RESHAPE, "reshape", 0)                                                                      \
    /* Result axis i is operand axis `order`[i]. */                                               \
    X(PERMUTE, "permute", 0)                                                                      \
    /* Two operands become a new last axis of length 2, and back. */                              \
    X(JOIN, "join", 0)                                                                            \
    X(SPLIT, "split", 0)                                                                          \
    /* (source, int32 indices) along `axis`; the result is shaped like the indices, whose other   \
       sides match the source's. An index is taken modulo the side. */                            \
    X(GATHER, "gather", 0)                                                                        \
    /* (int32 vector, optional mask): int32 counts of 0, 1, ...; other values are ignored. */     \
    X(HISTOGRAM, "histogram", 0)                                                                  \
    /* Arithmetic takes any type but fp8 and pointers. DIVIDE and REMAINDER truncate, and give    \
       an unspecified integer, with no trap, for a divisor of 0. An fp32 DIVIDE may be off by     \
       2 ulp unless `precise`. A float multiply and add may fuse, unless `is_unfused`. */         \
    X(ADD, "add", IR_TRAIT_ELEMENTWISE | IR_TRAIT_COMMUTES)                                       \
    X(SUBTRACT, "subtract", IR_TRAIT_ELEMENTWISE)                                                 \
    X(MULTIPLY, "multiply", IR_TRAIT_ELEMENTWISE | IR_TRAIT_COMMUTES)                             \
    X(DIVIDE, "divide", IR_TRAIT_ELEMENTWISE)                                                     \
    X(REMAINDER, "remainder", IR_TRAIT_ELEMENTWISE)                                               \
    /* The high half of the unsigned product of 32-bit or 64-bit integers. */                     \
    X(MULTIPLY_HIGH, "multiply_high", IR_TRAIT_ELEMENTWISE | IR_TRAIT_COMMUTES)                   \
    X(FMA, "fma", IR_TRAIT_ELEMENTWISE)                                                           \
    X(ABS, "abs", IR_TRAIT_ELEMENTWISE)                                                           \
    /* Prefer the operand that is not NaN, unless `propagate_nan`. */                             \
    X(MINIMUM, "minimum", IR_TRAIT_ELEMENTWISE | IR_TRAIT_COMMUTES)                               \
    X(MAXIMUM, "maximum", IR_TRAIT_ELEMENTWISE | IR_TRAIT_COMMUTES)                               \
    X(AND, "and", IR_TRAIT_ELEMENTWISE | IR_TRAIT_COMMUTES)                                       \
    X(OR, "or", IR_TRAIT_ELEMENTWISE | IR_TRAIT_COMMUTES)                                         \
    X(XOR, "xor", IR_TRAIT_ELEMENTWISE | IR_TRAIT_COMMUTES)                                       \
    /* The amount is read as unsigned; the width or more shifts every bit out. */                 \
    X(SHIFT_LEFT, "shift_left", IR_TRAIT_ELEMENTWISE)                                             \
    X(SHIFT_RIGHT, "shift_right", IR_TRAIT_ELEMENTWISE)                                           \
    /* Bools by `predicate`; only NOT_EQUAL holds for NaN. */                                     \
    X(COMPARE, "compare", IR_TRAIT_ELEMENTWISE)                                                   \
    /* (bools, if true, if false) */                                                              \
    X(SELECT, "select", IR_TRAIT_ELEMENTWISE)                                                     \
    /* Converts the value between any two dtypes. Floats round to nearest even unless             \
       `toward_zero`; fp8 saturates; float to integer truncates and saturates (types under 32     \
       bits by way of int32, then wrapping), NaN giving 0; bool tests for non-zero. */            \
    X(CAST, "cast", IR_TRAIT_ELEMENTWISE)                                                         \
    /* Keeps the bits: types of one width, where a pointer counts as 64 bits. */                  \
    X(BITCAST, "bitcast", IR_TRAIT_ELEMENTWISE)                                                   \
    /* (pointers, integers of any type): counts elements, extended by their signedness. */        \
    X(POINTER_ADD, "pointer_add", IR_TRAIT_ELEMENTWISE)                                           \
    /* `math` on fp32 or fp64; may be the approximate instruction unless `precise`. */            \
    X(MATH, "math", IR_TRAIT_ELEMENTWISE)                                                         \
    /* The libdevice function `text`, such as "__nv_tanhf", with its C signature's types. */      \
    X(LIBRARY_CALL, "library_call", IR_TRAIT_ELEMENTWISE)                                         \
    /* Inline PTX `text` with `constraints`, on `pack` elements at a time; any number of          \
       results. Has effects if `is_volatile`. */                                                  \
    X(ASSEMBLY, "assembly", 0)                                                                    \
    /* Its operand, with the unchecked promise `hint` of `amounts` per axis (entry 0 for a        \
       scalar). */                                                                                \
    X(HINT, "hint", IR_TRAIT_ELEMENTWISE)                                                         \
    /* (pointers) or (pointers, mask, other), with `cache`, `eviction`, `is_volatile`. This and   \
       the next two may be `is_block`. */                                                         \
    X(LOAD, "load", IR_TRAIT_READS)                                                               \
    /* (pointers, values, optional mask), with `cache`, `eviction`. */                            \
    X(STORE, "store", IR_TRAIT_EFFECT)                                                            \
    /* (pointers, values, optional mask): the old values, 0 where masked. With `atomic`,          \
       `memory_order`, `scope`. */                                                                \
    X(ATOMIC, "atomic", IR_TRAIT_READS | IR_TRAIT_EFFECT)                                         \
    /* (pointers, expected, new): the old values; compares bits. With `memory_order`, `scope`. */ \
    X(COMPARE_AND_SWAP, "compare_and_swap", IR_TRAIT_READS | IR_TRAIT_EFFECT)                     \
    /* (a, b, c): a @ b + c, of rank 2 or, batched, 3. a and b have one dtype, or are both fp8.   \
       `precision` applies to fp32 operands. Hardware may sum fp8 products coarsely, unless       \
       `precise`. */                                                                              \
    X(DOT, "dot", 0)                                                                              \
    /* N tiles combined along `axis`, which the results lack. The block maps 2N scalars (all      \
       left, then all right) to N, and is associative and commutative. */                         \
    X(REDUCE, "reduce", 0)                                                                        \
    /* The inclusive scan with such a block, which need not commute; from the far end if          \
       `reverse`. The left arguments are always the part scanned earlier. */                      \
    X(SCAN, "scan", 0)                                                                            \
    /* (first, limit, step, carried...): runs while index < limit; the step is positive and the   \
       index never wraps. The block takes (index, carried...) and yields the carried values.      \
       `stages` is the loop's own num_stages, or 0. */                                            \
    X(FOR, "for", 0)                                                                              \
    /* (carried...): both blocks take the carried values; the first yields a bool scalar, the     \
       second their next values. */                                                               \
    X(WHILE, "while", 0)                                                                          \
    /* (bool scalar): always two blocks, each yielding the results. */                            \
    X(IF, "if", 0)                                                                                \
    X(YIELD, "yield", 0)                                                                          \
    /* Orders accesses to global memory, as `barrier` says. */                                    \
    X(BARRIER, "barrier", IR_TRAIT_EFFECT)                                                        \
    /* (bools): traps with `text` unless all hold. */                                             \
    X(ASSERT, "assert", IR_TRAIT_EFFECT)                                                          \
    /* Prints `text` and the operands. */                                                         \
    X(PRINT, "print", IR_TRAIT_EFFECT)

typedef enum {
#define X(name, ...) IR_##name,
    IR_OPCODES(X)
#undef X
        IR_OPCODE_COUNT
} IrOpcode;

unsigned ir_opcode_traits(IrOpcode code);

typedef enum {
    IR_EQUAL,
    IR_NOT_EQUAL,
    IR_LESS,
    IR_LESS_EQUAL,
    IR_GREATER,
    IR_GREATER_EQUAL,
} IrPredicate;

#define IR_MATH_FUNCTIONS(X) \
    X(EXP, "exp")            \
    X(EXP2, "exp2")          \
    X(LOG, "log")            \
    X(LOG2, "log2")          \
    X(SQRT, "sqrt")          \
    X(RSQRT, "rsqrt")        \
    X(SIN, "sin")            \
    X(COS, "cos")            \
    X(ERF, "erf")            \
    X(FLOOR, "floor")        \
    X(CEIL, "ceil")

typedef enum {
#define X(name, spelling) IR_MATH_##name,
    IR_MATH_FUNCTIONS(X)
#undef X
} IrMath;

const char *ir_math_name(IrMath math);

// MINIMUM and MAXIMUM take integers, fp32 and fp64; ADD also takes fp16 and bf16.
typedef enum {
    IR_ATOMIC_ADD,
    IR_ATOMIC_MINIMUM,
    IR_ATOMIC_MAXIMUM,
    IR_ATOMIC_AND,
    IR_ATOMIC_OR,
    IR_ATOMIC_XOR,
    IR_ATOMIC_EXCHANGE,
} IrAtomic;

typedef enum { IR_ACQUIRE_RELEASE, IR_RELAXED, IR_ACQUIRE, IR_RELEASE } IrMemoryOrder;
typedef enum { IR_SCOPE_DEVICE, IR_SCOPE_PROGRAM, IR_SCOPE_SYSTEM } IrScope;

// TF32 permits dropping the operands' low 13 mantissa bits; TF32X3 is nearly IEEE.
typedef enum { IR_PRECISION_IEEE, IR_PRECISION_TF32, IR_PRECISION_TF32X3 } IrPrecision;

typedef enum { IR_HINT_MULTIPLE_OF, IR_HINT_CONTIGUOUS, IR_HINT_CONSTANT } IrHint;

typedef enum {
    IR_BARRIER_PROGRAM,    // among the program's own accesses
    IR_BARRIER_DEPENDENCY, // waits until the kernel ahead in the stream has ended
    IR_BARRIER_DEPENDENTS, // lets the kernel behind in the stream start
} IrBarrier;

// PTX's cache operators.
typedef enum {
    IR_CACHE_DEFAULT,
    IR_CACHE_CA,
    IR_CACHE_CG,
    IR_CACHE_CS,
    IR_CACHE_CV,
    IR_CACHE_WB,
    IR_CACHE_WT,
} IrCache;

typedef enum { IR_EVICT_NORMAL, IR_EVICT_FIRST, IR_EVICT_LAST } IrEviction;
