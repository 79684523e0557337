// Builds one MLIR function through the C API, for either back end.
//
// The helpers here create operations of the `llvm` dialect directly, so code made only of them is
// translated with no conversion pass. `emit_operation` reaches every other loaded dialect.
#pragma once

#include "base/arena.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/text.h"
#include "compiler/mlir/machine.h"

#include <llvm-c/Core.h>
#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <mlir-c/IR.h>

// The MLIR context with its dialects loaded; lives across candidates.
typedef struct EmitContext EmitContext;
typedef struct Emitter Emitter;

EmitContext *emit_context_create(void);
void emit_context_destroy(EmitContext *context);
// Made on first use, and owned by the context.
MUST_CHECK Machine *emit_context_machine(EmitContext *context, const MachineTarget *target,
                                         Error *error);

Emitter *emitter_create(EmitContext *context, Arena *arena);
// Keeps LLVM and ptxas from contracting a multiply and an add.
void emitter_set_unfused(Emitter *emitter, bool is_unfused);
void emitter_destroy(Emitter *emitter);
MlirContext emitter_context(const Emitter *emitter);
Arena *emitter_arena(const Emitter *emitter);
// Begins the function's entry block and stores its arguments. Returns the `llvm.func`.
MlirOperation emit_function(Emitter *emitter, const char *name, MlirType result,
                            const MlirType *parameters, int count, MlirValue *arguments);
void emit_return(Emitter *emitter, const MlirValue *value); // NULL in a void function
// Declares `@name` as an array of bytes, once, and returns its address. With no `data` it is
// a variable that starts as zeros, and with no `bytes` either it is external and unsized.
MlirValue emit_global(Emitter *emitter, const char *name, int address_space, int alignment,
                      const void *data, size_t bytes);
void emitter_print(const Emitter *emitter, Text *out);
// Lowers what is not yet in the `llvm` dialect, verifies if asked, and translates.
MUST_CHECK LLVMModuleRef emitter_translate(Emitter *emitter, LLVMContextRef context, bool verify,
                                           Error *error);

// Types

MlirType emit_void_type(Emitter *emitter);
MlirType emit_integer_type(Emitter *emitter, int bits);
// A bool is i1, and fp8 is i8.
MlirType emit_dtype(Emitter *emitter, DType dtype);
MlirType emit_pointer_type(Emitter *emitter, int address_space);
// One lane gives `element` itself.
MlirType emit_vector_type(Emitter *emitter, MlirType element, int lanes);
MlirType emit_struct_type(Emitter *emitter, const MlirType *fields, int count);
int emit_lane_count(MlirType type); // 1 for a scalar
// The type as overloaded intrinsics spell it: "f32", "v8i16", "p0".
const char *emit_type_suffix(Emitter *emitter, MlirType type);

// Attributes, for `emit_operation`

MlirNamedAttribute emit_attribute(Emitter *emitter, const char *name, MlirAttribute value);
// A 64-bit integer, which is also how the `llvm` dialect holds its enumerations.
MlirNamedAttribute emit_integer_attribute(Emitter *emitter, const char *name, int64_t value);

// Values. Constants are made once, in the entry block. A vector type gives a splat.

MlirValue emit_integer(Emitter *emitter, MlirType type, int64_t value);
MlirValue emit_int32(Emitter *emitter, int64_t value);
MlirValue emit_constant(Emitter *emitter, DType dtype, int lanes, uint64_t bits);
MlirValue emit_float(Emitter *emitter, DType dtype, int lanes, double value);
MlirValue emit_poison(Emitter *emitter, MlirType type);
bool emit_is_integer(MlirValue value, int64_t *constant); // a scalar constant, sign-extended

MlirOperation emit_operation(Emitter *emitter, const char *name, const MlirValue *operands,
                             int operand_count, const MlirType *results, int result_count,
                             const MlirNamedAttribute *attributes, int attribute_count);

// The following are pure. They fold scalar integer constants and identities (x + 0, x * 1, x & 0,
// a select on a constant, a conversion to the same type, extracting what was just inserted), and
// return an earlier equal value if that dominates the current point.

// `name` is "llvm.add", "llvm.fmul", ... Float arithmetic is allowed to contract.
MlirValue emit_binary(Emitter *emitter, const char *name, MlirValue left, MlirValue right);
// `name` is "llvm.sext", "llvm.bitcast", "llvm.inttoptr", ...
MlirValue emit_convert(Emitter *emitter, const char *name, MlirValue value, MlirType type);
MlirValue emit_compare_integers(Emitter *emitter, LLVMIntPredicate predicate, MlirValue left,
                                MlirValue right);
MlirValue emit_compare_floats(Emitter *emitter, LLVMRealPredicate predicate, MlirValue left,
                              MlirValue right);
MlirValue emit_select(Emitter *emitter, MlirValue condition, MlirValue if_true, MlirValue if_false);
// A pointer plus an integer number of bytes.
MlirValue emit_offset(Emitter *emitter, MlirValue pointer, MlirValue bytes);
// Scalars to a vector and back; one lane is the scalar itself.
MlirValue emit_pack(Emitter *emitter, const MlirValue *lanes, int count);
MlirValue emit_lane(Emitter *emitter, MlirValue vector, int lane);
MlirValue emit_splat(Emitter *emitter, MlirValue scalar, int lanes);
// Picks `count` lanes from two vectors laid end to end; one lane is a scalar.
MlirValue emit_shuffle(Emitter *emitter, MlirValue first, MlirValue second, const int *lanes,
                       int count);
MlirValue emit_field(Emitter *emitter, MlirValue structure, int field);

// Memory and calls. A void result gives a null value.

MlirValue emit_load(Emitter *emitter, MlirType type, MlirValue pointer, int alignment);
void emit_store(Emitter *emitter, MlirValue value, MlirValue pointer, int alignment);
// Stack memory, allocated in the entry block.
MlirValue emit_stack_bytes(Emitter *emitter, int bytes, int alignment);
// Calls a function or an intrinsic by its full name ("llvm.fma.f32"), declaring it on first use.
MlirValue emit_call(Emitter *emitter, const char *name, MlirType result, const MlirValue *operands,
                    int count);
// Calls an intrinsic that is overloaded on its first operand's type, and returns that type
// ("llvm.fma").
MlirValue emit_intrinsic(Emitter *emitter, const char *name, const MlirValue *operands, int count);

// All assembly is convergent. With effects it keeps its place among memory accesses and other such
// assembly; without, it must not touch memory, and may be moved, merged or dropped.
typedef struct {
    const char *text;
    const char *constraints;
    const MlirValue *operands;
    int operand_count;
    const MlirType *result_types;
    int result_count;
    bool has_effects;
} Assembly;

// Several results are taken out of their struct.
MlirOperation emit_assembly(Emitter *emitter, const Assembly *assembly, MlirValue *results);

// Structured control flow. Calls nest, and each array has `count` entries.

typedef struct EmitLoop EmitLoop;
typedef struct EmitBranch EmitBranch;

// begin; compute the condition from `carried`; test; the body; end. After the end, `carried` and
// all else computed before the test hold their last values.
EmitLoop *emit_loop_begin(Emitter *emitter, const MlirValue *initial, int count,
                          MlirValue *carried);
void emit_loop_test(Emitter *emitter, EmitLoop *loop, MlirValue keep_going);
void emit_loop_end(Emitter *emitter, EmitLoop *loop, const MlirValue *next);

// if; the first arm; else; the second arm; end. With no results, `emit_else` may be left out.
EmitBranch *emit_if(Emitter *emitter, MlirValue condition);
void emit_else(Emitter *emitter, EmitBranch *branch, const MlirValue *yielded, int count);
void emit_end_if(Emitter *emitter, EmitBranch *branch, const MlirValue *yielded, int count,
                 MlirValue *results);

// Leaves the function, from any depth, where `condition` holds.
void emit_return_if(Emitter *emitter, MlirValue condition, const MlirValue *value);
