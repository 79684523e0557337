// Small pieces of PTX, and of the integer arithmetic around it.
#pragma once

#include "compiler/nvidia/lower/lowering.h"

// One statement of inline PTX. Outputs are declared first; each call returns the operand's text.
typedef struct {
    Lowering *lowering;
    LIST(MlirType) outputs;
    LIST(MlirValue) tied; // the first outputs' values beforehand
    LIST(MlirValue) inputs;
    bool is_pure;
} Ptx;

// Lists come in braces.
const char *ptx_outputs(Ptx *ptx, MlirType type, int count);
const char *ptx_updates(Ptx *ptx, const MlirValue *values, int count);
const char *ptx_inputs(Ptx *ptx, const MlirValue *values, int count);
const char *ptx_input(Ptx *ptx, MlirValue value);
// "@p ", or nothing for a null or true condition.
const char *ptx_guard(Ptx *ptx, MlirValue condition);
void ptx_finish(Ptx *ptx, MlirValue *results, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// A statement with effects and no operands.
MlirOperation ptx_statement(Lowering *lowering, const char *text);
// ".v4.b32", ".u8" and so on, for moving that many bytes through 32-bit registers.
const char *ptx_width(int bytes);

// "[register + constant]": the address of index `index | threads(thread)`.
const char *shared_operand(Ptx *ptx, SharedTile shared, const LinearMap *threads, uint32_t index);

enum { MAX_WORDS = 4 };

MlirType word_type(const Lowering *lowering);
int word_count(int bytes);
// Packs the elements `index | elements(i)` into 32-bit words, and back. Returns how many words.
int words_from_tile(Lowering *lowering, Tile *tile, uint32_t index, const LinearMap *elements,
                    MlirValue *words);
void words_to_tile(Lowering *lowering, const MlirValue *words, Tile *tile, uint32_t index,
                   const LinearMap *elements);

// Integer arithmetic. A constant is 32 bits wide, or as wide as the other operand.
MlirValue int_constant(const Lowering *lowering, int64_t value);
MlirValue int_add(const Lowering *lowering, MlirValue left, MlirValue right);
MlirValue int_subtract(const Lowering *lowering, MlirValue left, MlirValue right);
MlirValue int_widen(const Lowering *lowering, MlirValue value);  // sign-extended to 64 bits
MlirValue int_narrow(const Lowering *lowering, MlirValue value); // cut to 32 bits
// `name` is "llvm.smin", "llvm.umax", ...
MlirValue int_min_max(const Lowering *lowering, const char *name, MlirValue left, MlirValue right);
MlirValue int_add_constant(const Lowering *lowering, MlirValue value, int64_t constant);
// `name` is "llvm.and", "llvm.mul", ...
MlirValue int_op_constant(const Lowering *lowering, const char *name, MlirValue value,
                          int64_t constant);
MlirValue int_compare_constant(const Lowering *lowering, LLVMIntPredicate predicate,
                               MlirValue value, int64_t constant);
typedef struct {
    MlirValue quotient;
    MlirValue remainder;
} Division;
// Of unsigned 32-bit integers, where a loop divides by the same one again and again.
Division int_divide_by_invariant(const Lowering *lowering, MlirValue dividend, MlirValue divisor);
// Either may be null, which stands for true.
MlirValue predicate_and(const Lowering *lowering, MlirValue left, MlirValue right);

// `map` applied to a 32-bit value at run time.
MlirValue int_apply_map(const Lowering *lowering, const LinearMap *map, MlirValue input);
// The thread's own part of where `map` sends an index of `layout`.
MlirValue thread_offset(const Lowering *lowering, const Layout *layout, const LinearMap *map);
// Whether this thread is the first of those with the same elements; null if it is the only one.
MlirValue thread_is_owner(const Lowering *lowering, const Layout *layout);
// The element as held by the lane whose number differs by `lanes`.
MlirValue shuffle_across(Lowering *lowering, IrType type, MlirValue element, uint32_t lanes);
// Keeps ptxas from moving a wait above the arithmetic that is meant to overlap what it waits for.
void scheduling_fence(Lowering *lowering);
// True in one lane of the warp, which ptxas then knows to be alone.
MlirValue elect_lane(Lowering *lowering);
MlirValue special_register(const Lowering *lowering, const char *name);

// A 32-bit variable on the stack, which LLVM turns into a register.
MlirValue variable_create(const Lowering *lowering, MlirValue initial);
MlirValue variable_get(const Lowering *lowering, MlirValue variable);
void variable_set(const Lowering *lowering, MlirValue variable, MlirValue value);
// `stage + 1`, wrapping to zero at `count`.
MlirValue pipeline_next_stage(const Lowering *lowering, MlirValue stage, int count);
