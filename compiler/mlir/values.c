// Constants and pure operations, folded and numbered as they are made.
//
// A back end spells out the address of every element that a thread holds, and most of that
// arithmetic repeats or is constant. Dropping it here is far cheaper than building it in MLIR,
// translating it and having LLVM find out.
#include "compiler/mlir/emitter_state.h"

#include <mlir-c/Dialect/LLVM.h>
#include <string.h>

// Value numbering

static KnownValue **find_slot(const Emitter *emitter, const Expression *expression) {
    uintptr_t words[sizeof *expression / sizeof(uintptr_t)];
    memcpy(words, expression, sizeof words);
    uint64_t hash = 0;
    for (int i = 0; i < COUNT_OF(words); i++)
        hash = (hash ^ hash >> 29 ^ words[i]) * 0x9e3779b97f4a7c15U;
    for (size_t i = hash >> 32;; i++) {
        KnownValue **slot = &emitter->known[i & (emitter->known_capacity - 1)];
        if (!*slot || memcmp(&(*slot)->expression, expression, sizeof *expression) == 0)
            return slot;
    }
}

static void grow_table(Emitter *emitter) {
    KnownValue **old = emitter->known;
    size_t old_capacity = emitter->known_capacity;
    emitter->known_capacity = old_capacity ? 4 * old_capacity : 1024;
    emitter->known = ARENA_ARRAY(emitter->arena, KnownValue *, emitter->known_capacity);
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i])
            *find_slot(emitter, &old[i]->expression) = old[i];
}

static MlirValue build(Emitter *emitter, const Expression *expression, int operand_count) {
    MlirNamedAttribute attributes[2] = {expression->attribute};
    int attribute_count = !mlirAttributeIsNull(expression->attribute.attribute);
    if (expression->attribute.name.ptr == emitter->context->names[NAME_INDICES].ptr)
        attributes[attribute_count++] = emitter_named(
            emitter, NAME_ELEMENT_TYPE, mlirTypeAttrGet(emit_dtype(emitter, DTYPE_INT8)));
    MlirOperation operation =
        emitter_create_operation(emitter, expression->name, expression->operands, operand_count,
                                 expression->type, attributes, attribute_count);
    if (operand_count)
        mlirBlockAppendOwnedOperation(emitter->block, operation);
    else
        mlirBlockInsertOwnedOperation(emitter->entry, 0, operation);
    return mlirOperationGetResult(operation, 0);
}

MlirValue emitter_intern(Emitter *emitter, Expression expression) {
    if (2 * emitter->known_count >= emitter->known_capacity)
        grow_table(emitter);
    KnownValue **slot = find_slot(emitter, &expression);
    if (*slot && !((*slot)->scope && (*slot)->scope->closed))
        return (*slot)->value;
    if (!*slot) {
        *slot = ARENA_NEW(emitter->arena, KnownValue);
        emitter->known_count++;
    }
    int count = 0;
    while (count < COUNT_OF(expression.operands) && expression.operands[count].ptr)
        count++;
    **slot =
        (KnownValue){expression, build(emitter, &expression, count), count ? emitter->scope : NULL};
    return (*slot)->value;
}

static bool is_made_by(const Emitter *emitter, MlirValue value, EmitName name) {
    return mlirValueIsAOpResult(value) &&
           mlirIdentifierEqual(mlirOperationGetName(mlirOpResultGetOwner(value)),
                               emitter->context->names[name]);
}

static MlirValue operand_of(MlirValue value, int index) {
    return mlirOperationGetOperand(mlirOpResultGetOwner(value), index);
}

// Constants

static MlirValue intern_constant(Emitter *emitter, MlirType type, MlirAttribute element) {
    MlirAttribute value =
        mlirTypeIsAVector(type) ? mlirDenseElementsAttrSplatGet(type, element) : element;
    return emitter_intern(emitter,
                          (Expression){.name = "llvm.mlir.constant",
                                       .type = type,
                                       .attribute = emitter_named(emitter, NAME_VALUE, value)});
}

static int64_t extend_sign(uint64_t value, unsigned bits) {
    return bits >= 64 ? (int64_t)value : (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static uint64_t extend_zero(int64_t value, unsigned bits) {
    return bits >= 64 ? (uint64_t)value : (uint64_t)value & ((UINT64_C(1) << bits) - 1);
}

MlirValue emit_integer(Emitter *emitter, MlirType type, int64_t value) {
    MlirType element = mlirTypeIsAVector(type) ? mlirShapedTypeGetElementType(type) : type;
    value = extend_sign((uint64_t)value, mlirIntegerTypeGetWidth(element));
    return intern_constant(emitter, type, mlirIntegerAttrGet(element, value));
}

MlirValue emit_int32(Emitter *emitter, int64_t value) {
    return emit_integer(emitter, emit_dtype(emitter, DTYPE_INT32), value);
}

MlirValue emit_constant(Emitter *emitter, DType dtype, int lanes, uint64_t bits) {
    MlirType element = emit_dtype(emitter, dtype);
    MlirType type = emit_vector_type(emitter, element, lanes);
    if (mlirTypeIsAInteger(element))
        return emit_integer(emitter, type, (int64_t)bits);
    // By way of raw bits, since a trip through `double` would change a NaN's payload.
    MlirType carrier = mlirVectorTypeGet(1, (int64_t[]){1}, element);
    MlirAttribute dense =
        mlirDenseElementsAttrRawBufferGet(carrier, (size_t)dtype_bytes(dtype), &bits);
    return intern_constant(emitter, type, mlirDenseElementsAttrGetSplatValue(dense));
}

MlirValue emit_float(Emitter *emitter, DType dtype, int lanes, double value) {
    return emit_constant(emitter, dtype, lanes, dtype_from_double(dtype, value));
}

MlirValue emit_poison(Emitter *emitter, MlirType type) {
    return emitter_intern(emitter, (Expression){.name = "llvm.mlir.poison", .type = type});
}

bool emit_is_integer(MlirValue value, int64_t *constant) {
    if (!mlirValueIsAOpResult(value))
        return false;
    MlirOperation operation = mlirOpResultGetOwner(value);
    MlirType type = mlirValueGetType(value);
    if (mlirOperationGetNumOperands(operation) || !mlirTypeIsAInteger(type) ||
        mlirIntegerTypeGetWidth(type) > 64)
        return false;
    MlirAttribute attribute =
        mlirOperationGetInherentAttributeByName(operation, emitter_string("value"));
    if (mlirAttributeIsNull(attribute) || !mlirAttributeIsAInteger(attribute))
        return false;
    *constant = mlirIntegerAttrGetValueInt(attribute);
    return true;
}

// Arithmetic

// The integer operations come first, and of those the ones that commute.
// clang-format off
typedef enum {
    ADD, MUL, AND, OR, XOR, SUB, SHL, LSHR, ASHR, UDIV, SDIV, UREM, SREM,
    FADD, FMUL, FSUB, FDIV, FREM, BINARY_COUNT
} Binary;

static const char *const binary_names[BINARY_COUNT] = {
    "llvm.add", "llvm.mul", "llvm.and", "llvm.or", "llvm.xor", "llvm.sub", "llvm.shl", "llvm.lshr",
    "llvm.ashr", "llvm.udiv", "llvm.sdiv", "llvm.urem", "llvm.srem",
    "llvm.fadd", "llvm.fmul", "llvm.fsub", "llvm.fdiv", "llvm.frem"};
// clang-format on

// The index of `name`, or `count`.
static int find_name(const char *const *names, int count, const char *name) {
    int index = 0;
    while (index < count && strcmp(names[index], name) != 0)
        index++;
    return index;
}

static bool evaluate(Binary binary, int64_t left, int64_t right, unsigned bits, uint64_t *result) {
    uint64_t a = extend_zero(left, bits);
    uint64_t b = extend_zero(right, bits);
    if (binary >= SHL && binary <= ASHR && b >= bits)
        return false;
    if (binary >= UDIV && (right == 0 || right == -1))
        return false;
    // clang-format off
    switch (binary) {
    case ADD: *result = a + b; break;
    case MUL: *result = a * b; break;
    case AND: *result = a & b; break;
    case OR: *result = a | b; break;
    case XOR: *result = a ^ b; break;
    case SUB: *result = a - b; break;
    case SHL: *result = a << b; break;
    case LSHR: *result = a >> b; break;
    case ASHR: *result = (uint64_t)(left >> b); break;
    case UDIV: *result = a / b; break;
    case SDIV: *result = (uint64_t)(left / right); break;
    case UREM: *result = a % b; break;
    default: *result = (uint64_t)(left % right); break;
    }
    // clang-format on
    return true;
}

// `left` with the constant `right`, if that needs no operation; else null.
static MlirValue simplify(Emitter *emitter, Binary binary, MlirValue left, int64_t right) {
    MlirType type = mlirValueGetType(left);
    int64_t constant = 0;
    uint64_t result = 0;
    if (emit_is_integer(left, &constant) &&
        evaluate(binary, constant, right, mlirIntegerTypeGetWidth(type), &result))
        return emit_integer(emitter, type, (int64_t)result);
    if ((right == 0 && (binary == MUL || binary == AND)) ||
        (right == 1 && (binary == UREM || binary == SREM)))
        return emit_integer(emitter, type, 0);
    if (right == -1 && binary == OR)
        return emit_integer(emitter, type, -1);
    if ((right == 0 && binary <= ASHR) || (right == -1 && binary == AND) ||
        (right == 1 && (binary == MUL || binary == UDIV || binary == SDIV)))
        return left;
    return (MlirValue){NULL};
}

MlirValue emit_binary(Emitter *emitter, const char *name, MlirValue left, MlirValue right) {
    Binary binary = (Binary)find_name(binary_names, BINARY_COUNT, name);
    Expression expression = {.name = binary < BINARY_COUNT ? binary_names[binary] : name,
                             .type = mlirValueGetType(left),
                             .operands = {left, right}};
    if (binary >= FADD) {
        if (binary < BINARY_COUNT && !emitter->is_unfused)
            expression.attribute =
                emitter_named(emitter, NAME_FAST_MATH, emitter->context->contract);
        return emitter_intern(emitter, expression);
    }
    int64_t constant = 0;
    if (binary <= XOR && emit_is_integer(left, &constant)) {
        expression.operands[0] = right;
        expression.operands[1] = left;
    }
    if (emit_is_integer(expression.operands[1], &constant)) {
        MlirValue simpler = simplify(emitter, binary, expression.operands[0], constant);
        if (simpler.ptr)
            return simpler;
    }
    return emitter_intern(emitter, expression);
}

MlirValue emit_convert(Emitter *emitter, const char *name, MlirValue value, MlirType type) {
    enum { SEXT, TRUNC, ZEXT, BITCAST, KNOWN_COUNT };
    static const char *const names[] = {"llvm.sext", "llvm.trunc", "llvm.zext", "llvm.bitcast"};
    int kind = find_name(names, KNOWN_COUNT, name);
    if (kind == BITCAST && is_made_by(emitter, value, NAME_BITCAST))
        value = operand_of(value, 0);
    MlirType from = mlirValueGetType(value);
    if (mlirTypeEqual(from, type))
        return value;
    int64_t constant = 0;
    if (kind <= ZEXT && emit_is_integer(value, &constant) && mlirIntegerTypeGetWidth(type) <= 64) {
        if (kind == ZEXT)
            constant = (int64_t)extend_zero(constant, mlirIntegerTypeGetWidth(from));
        return emit_integer(emitter, type, constant);
    }
    return emitter_intern(emitter, (Expression){.name = kind < KNOWN_COUNT ? names[kind] : name,
                                                .type = type,
                                                .operands = {value}});
}

static MlirValue compare(Emitter *emitter, const char *name, int predicate, MlirValue left,
                         MlirValue right) {
    MlirAttribute attribute = mlirIntegerAttrGet(emit_dtype(emitter, DTYPE_INT64), predicate);
    MlirType type = emit_vector_type(emitter, emit_dtype(emitter, DTYPE_BOOL),
                                     emit_lane_count(mlirValueGetType(left)));
    return emitter_intern(
        emitter,
        (Expression){name, type, emitter_named(emitter, NAME_PREDICATE, attribute), {left, right}});
}

MlirValue emit_compare_integers(Emitter *emitter, LLVMIntPredicate predicate, MlirValue left,
                                MlirValue right) {
    enum { LESS = 1, EQUAL = 2, GREATER = 4 };
    // In the order of LLVMIntPredicate.
    static const struct {
        int in_mlir;
        int holds_if;
    } predicates[] = {{0, EQUAL}, {1, LESS | GREATER}, {8, GREATER}, {9, GREATER | EQUAL},
                      {6, LESS},  {7, LESS | EQUAL},   {4, GREATER}, {5, GREATER | EQUAL},
                      {2, LESS},  {3, LESS | EQUAL}};
    int64_t a = 0;
    int64_t b = 0;
    if (!emit_is_integer(left, &a) || !emit_is_integer(right, &b))
        return compare(emitter, "llvm.icmp", predicates[predicate - LLVMIntEQ].in_mlir, left,
                       right);
    // Extending the sign keeps the unsigned order too.
    bool less = predicate >= LLVMIntSGT ? a < b : (uint64_t)a < (uint64_t)b;
    int relation = a == b ? EQUAL : less ? LESS : GREATER;
    return emit_integer(emitter, emit_dtype(emitter, DTYPE_BOOL),
                        (predicates[predicate - LLVMIntEQ].holds_if & relation) != 0);
}

MlirValue emit_compare_floats(Emitter *emitter, LLVMRealPredicate predicate, MlirValue left,
                              MlirValue right) {
    // MLIR numbers them as LLVM does, but has "unordered" after the unordered comparisons.
    int in_mlir = (int)predicate;
    if (predicate >= LLVMRealUNO && predicate <= LLVMRealUNE)
        in_mlir = predicate == LLVMRealUNO ? LLVMRealUNE : in_mlir - 1;
    return compare(emitter, "llvm.fcmp", in_mlir, left, right);
}

MlirValue emit_select(Emitter *emitter, MlirValue condition, MlirValue if_true,
                      MlirValue if_false) {
    int64_t constant = 0;
    if (emit_is_integer(condition, &constant))
        return constant ? if_true : if_false;
    if (mlirValueEqual(if_true, if_false))
        return if_true;
    return emitter_intern(emitter, (Expression){.name = "llvm.select",
                                                .type = mlirValueGetType(if_true),
                                                .operands = {condition, if_true, if_false}});
}

MlirValue emit_offset(Emitter *emitter, MlirValue pointer, MlirValue bytes) {
    int64_t constant = 0;
    if (emit_is_integer(bytes, &constant) && constant == 0)
        return pointer;
    MlirType type = mlirValueGetType(pointer);
    if (!mlirTypeIsAVector(type))
        type = emit_vector_type(emitter, type, emit_lane_count(mlirValueGetType(bytes)));
    MlirNamedAttribute indices =
        emitter_named(emitter, NAME_INDICES, emitter->context->dynamic_index);
    return emitter_intern(emitter,
                          (Expression){"llvm.getelementptr", type, indices, {pointer, bytes}});
}

// Vectors and structs

static MlirValue insert_lane(Emitter *emitter, MlirValue vector, MlirValue scalar, int lane) {
    return emitter_intern(emitter,
                          (Expression){.name = "llvm.insertelement",
                                       .type = mlirValueGetType(vector),
                                       .operands = {vector, scalar, emit_int32(emitter, lane)}});
}

// Whether `lanes` were taken, in order, from one vector of that many.
static bool is_unpacked_vector(Emitter *emitter, const MlirValue *lanes, int count) {
    for (int i = 0; i < count; i++) {
        int64_t lane = 0;
        if (!is_made_by(emitter, lanes[i], NAME_EXTRACT_LANE) ||
            !emit_is_integer(operand_of(lanes[i], 1), &lane) || lane != i ||
            !mlirValueEqual(operand_of(lanes[i], 0), operand_of(lanes[0], 0)))
            return false;
    }
    return emit_lane_count(mlirValueGetType(operand_of(lanes[0], 0))) == count;
}

MlirValue emit_pack(Emitter *emitter, const MlirValue *lanes, int count) {
    if (count == 1)
        return lanes[0];
    if (is_unpacked_vector(emitter, lanes, count))
        return operand_of(lanes[0], 0);
    MlirValue vector =
        emit_poison(emitter, emit_vector_type(emitter, mlirValueGetType(lanes[0]), count));
    for (int i = 0; i < count; i++)
        vector = insert_lane(emitter, vector, lanes[i], i);
    return vector;
}

MlirValue emit_lane(Emitter *emitter, MlirValue vector, int lane) {
    MlirType type = mlirValueGetType(vector);
    if (!mlirTypeIsAVector(type))
        return vector;
    int64_t inserted = 0;
    while (is_made_by(emitter, vector, NAME_INSERT_LANE) &&
           emit_is_integer(operand_of(vector, 2), &inserted)) {
        if (inserted == lane)
            return operand_of(vector, 1);
        vector = operand_of(vector, 0);
    }
    MlirType element = mlirShapedTypeGetElementType(type);
    if (is_made_by(emitter, vector, NAME_CONSTANT)) {
        MlirAttribute dense = mlirOperationGetInherentAttributeByName(mlirOpResultGetOwner(vector),
                                                                      emitter_string("value"));
        if (mlirDenseElementsAttrIsSplat(dense))
            return intern_constant(emitter, element, mlirDenseElementsAttrGetSplatValue(dense));
    }
    return emitter_intern(emitter, (Expression){.name = "llvm.extractelement",
                                                .type = element,
                                                .operands = {vector, emit_int32(emitter, lane)}});
}

MlirValue emit_shuffle(Emitter *emitter, MlirValue first, MlirValue second, const int *lanes,
                       int count) {
    int width = emit_lane_count(mlirValueGetType(first));
    if (count == 1)
        return emit_lane(emitter, lanes[0] < width ? first : second, lanes[0] % width);
    MlirType element = mlirShapedTypeGetElementType(mlirValueGetType(first));
    MlirNamedAttribute mask =
        emit_attribute(emitter, "mask", mlirDenseI32ArrayGet(emitter->context->mlir, count, lanes));
    return emitter_intern(emitter, (Expression){"llvm.shufflevector",
                                                emit_vector_type(emitter, element, count),
                                                mask,
                                                {first, second}});
}

MlirValue emit_splat(Emitter *emitter, MlirValue scalar, int lanes) {
    if (lanes == 1)
        return scalar;
    MlirType type = emit_vector_type(emitter, mlirValueGetType(scalar), lanes);
    if (is_made_by(emitter, scalar, NAME_CONSTANT))
        return intern_constant(emitter, type,
                               mlirOperationGetInherentAttributeByName(mlirOpResultGetOwner(scalar),
                                                                       emitter_string("value")));
    MlirValue poison = emit_poison(emitter, type);
    return emit_shuffle(emitter, insert_lane(emitter, poison, scalar, 0), poison,
                        ARENA_ARRAY(emitter->arena, int, lanes), lanes);
}

MlirValue emit_field(Emitter *emitter, MlirValue structure, int field) {
    MlirType type = mlirLLVMStructTypeGetElementType(mlirValueGetType(structure), field);
    MlirAttribute position = mlirDenseI64ArrayGet(emitter->context->mlir, 1, (int64_t[]){field});
    return emitter_intern(emitter, (Expression){"llvm.extractvalue",
                                                type,
                                                emitter_named(emitter, NAME_POSITION, position),
                                                {structure}});
}
