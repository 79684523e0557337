// What the files of the emitter share.
#pragma once

#include "compiler/mlir/emitter.h"

// Names needed for nearly every operation, interned once.
#define EMIT_NAMES(X)                    \
    X(VALUE, "value")                    \
    X(PREDICATE, "predicate")            \
    X(ALIGNMENT, "alignment")            \
    X(ELEMENT_TYPE, "elem_type")         \
    X(FAST_MATH, "fastmathFlags")        \
    X(INDICES, "rawConstantIndices")     \
    X(POSITION, "position")              \
    X(SEGMENTS, "operandSegmentSizes")   \
    X(CONSTANT, "llvm.mlir.constant")    \
    X(BITCAST, "llvm.bitcast")           \
    X(INSERT_LANE, "llvm.insertelement") \
    X(EXTRACT_LANE, "llvm.extractelement")

typedef enum {
#define X(name, spelling) NAME_##name,
    EMIT_NAMES(X)
#undef X
        NAME_COUNT
} EmitName;

struct EmitContext {
    Arena arena; // holds this struct too
    MlirContext mlir;
    MlirLocation location;
    MlirIdentifier names[NAME_COUNT];
    MlirType dtypes[DTYPE_COUNT];
    MlirAttribute contract;
    MlirAttribute dynamic_index;
    LIST(Machine *) machines;
};

// An arm of a branch or a loop's body. Its values may be reused only while it is open.
typedef struct Scope {
    struct Scope *outer;
    bool closed;
} Scope;

// A pure operation of one result.
typedef struct {
    const char *name; // compared by address
    MlirType type;
    MlirNamedAttribute attribute; // zeroed if there is none
    MlirValue operands[3];        // the unused ones are null
} Expression;

typedef struct {
    Expression expression;
    MlirValue value;
    const Scope *scope; // NULL for the start of the entry block
} KnownValue;

struct Emitter {
    EmitContext *context;
    Arena *arena;
    MlirModule module;
    MlirRegion region;
    MlirBlock entry;
    MlirBlock block; // where operations are appended
    Scope *scope;
    KnownValue **known; // open addressing
    size_t known_capacity;
    size_t known_count;
    LIST(const char *) symbols;
    unsigned dialects_used; // bits index the table in context.c
    bool has_assembly;
    bool is_unfused;
};

MlirStringRef emitter_string(const char *text);
MlirNamedAttribute emitter_named(const Emitter *emitter, EmitName name, MlirAttribute value);
// Readies the dialect of an operation that is not in `llvm`.
void emitter_use_dialect(Emitter *emitter, const char *operation);
// An earlier equal value, or a new operation. One without operands goes into the entry block.
MlirValue emitter_intern(Emitter *emitter, Expression expression);
// A detached operation of at most one result.
MlirOperation emitter_create_operation(Emitter *emitter, const char *name,
                                       const MlirValue *operands, int operand_count,
                                       MlirType result, const MlirNamedAttribute *attributes,
                                       int attribute_count);
