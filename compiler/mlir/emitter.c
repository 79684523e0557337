// The module under construction: its function, symbols, types, memory accesses and calls.
#include "compiler/mlir/emitter_state.h"

#include <mlir-c/Dialect/LLVM.h>
#include <string.h>

Emitter *emitter_create(EmitContext *context, Arena *arena) {
    Emitter *emitter = ARENA_NEW(arena, Emitter);
    emitter->context = context;
    emitter->arena = arena;
    emitter->module = mlirModuleCreateEmpty(context->location);
    return emitter;
}

void emitter_set_unfused(Emitter *emitter, bool is_unfused) {
    emitter->is_unfused = is_unfused;
}

void emitter_destroy(Emitter *emitter) {
    if (emitter)
        mlirModuleDestroy(emitter->module);
}

MlirContext emitter_context(const Emitter *emitter) {
    return emitter->context->mlir;
}

Arena *emitter_arena(const Emitter *emitter) {
    return emitter->arena;
}

MlirStringRef emitter_string(const char *text) {
    return mlirStringRefCreate(text, strlen(text));
}

// Types

MlirType emit_void_type(Emitter *emitter) {
    return mlirLLVMVoidTypeGet(emitter->context->mlir);
}

MlirType emit_integer_type(Emitter *emitter, int bits) {
    return mlirIntegerTypeGet(emitter->context->mlir, (unsigned)bits);
}

MlirType emit_dtype(Emitter *emitter, DType dtype) {
    return emitter->context->dtypes[dtype];
}

MlirType emit_pointer_type(Emitter *emitter, int address_space) {
    return mlirLLVMPointerTypeGet(emitter->context->mlir, (unsigned)address_space);
}

MlirType emit_vector_type(Emitter *emitter, MlirType element, int lanes) {
    (void)emitter;
    return lanes == 1 ? element : mlirVectorTypeGet(1, (int64_t[]){lanes}, element);
}

MlirType emit_struct_type(Emitter *emitter, const MlirType *fields, int count) {
    return mlirLLVMStructTypeLiteralGet(emitter->context->mlir, count, fields, false);
}

int emit_lane_count(MlirType type) {
    return mlirTypeIsAVector(type) ? (int)mlirShapedTypeGetDimSize(type, 0) : 1;
}

const char *emit_type_suffix(Emitter *emitter, MlirType type) {
    if (mlirTypeIsAVector(type))
        return arena_format(emitter->arena, "v%d%s", emit_lane_count(type),
                            emit_type_suffix(emitter, mlirShapedTypeGetElementType(type)));
    if (mlirTypeIsAInteger(type))
        return arena_format(emitter->arena, "i%u", mlirIntegerTypeGetWidth(type));
    if (mlirTypeIsALLVMPointerType(type))
        return arena_format(emitter->arena, "p%u", mlirLLVMPointerTypeGetAddressSpace(type));
    if (mlirTypeIsABF16(type))
        return "bf16";
    return arena_format(emitter->arena, "f%u", mlirFloatTypeGetWidth(type));
}

// Attributes

MlirNamedAttribute emitter_named(const Emitter *emitter, EmitName name, MlirAttribute value) {
    return (MlirNamedAttribute){emitter->context->names[name], value};
}

MlirNamedAttribute emit_attribute(Emitter *emitter, const char *name, MlirAttribute value) {
    return (MlirNamedAttribute){mlirIdentifierGet(emitter->context->mlir, emitter_string(name)),
                                value};
}

MlirNamedAttribute emit_integer_attribute(Emitter *emitter, const char *name, int64_t value) {
    return emit_attribute(emitter, name,
                          mlirIntegerAttrGet(emit_dtype(emitter, DTYPE_INT64), value));
}

static MlirNamedAttribute string_attribute(Emitter *emitter, const char *name, const char *text) {
    return emit_attribute(emitter, name,
                          mlirStringAttrGet(emitter->context->mlir, emitter_string(text)));
}

static MlirNamedAttribute symbol_attribute(Emitter *emitter, const char *name, const char *symbol) {
    return emit_attribute(emitter, name,
                          mlirFlatSymbolRefAttrGet(emitter->context->mlir, emitter_string(symbol)));
}

static MlirNamedAttribute flag_attribute(Emitter *emitter, const char *name) {
    return emit_attribute(emitter, name, mlirUnitAttrGet(emitter->context->mlir));
}

static MlirNamedAttribute alignment_attribute(Emitter *emitter, int alignment) {
    return emitter_named(emitter, NAME_ALIGNMENT,
                         mlirIntegerAttrGet(emit_dtype(emitter, DTYPE_INT64), alignment));
}

// Operations

static MlirOperation create(Emitter *emitter, const char *name, const MlirValue *operands,
                            int operand_count, const MlirType *results, int result_count,
                            const MlirNamedAttribute *attributes, int attribute_count) {
    MlirOperationState state =
        mlirOperationStateGet(emitter_string(name), emitter->context->location);
    if (operand_count)
        mlirOperationStateAddOperands(&state, operand_count, operands);
    if (result_count)
        mlirOperationStateAddResults(&state, result_count, results);
    if (attribute_count)
        mlirOperationStateAddAttributes(&state, attribute_count, attributes);
    return mlirOperationCreate(&state);
}

MlirOperation emitter_create_operation(Emitter *emitter, const char *name,
                                       const MlirValue *operands, int operand_count,
                                       MlirType result, const MlirNamedAttribute *attributes,
                                       int attribute_count) {
    return create(emitter, name, operands, operand_count, &result, !mlirTypeIsNull(result),
                  attributes, attribute_count);
}

MlirOperation emit_operation(Emitter *emitter, const char *name, const MlirValue *operands,
                             int operand_count, const MlirType *results, int result_count,
                             const MlirNamedAttribute *attributes, int attribute_count) {
    if (strncmp(name, "llvm.", 5) != 0)
        emitter_use_dialect(emitter, name);
    MlirOperation operation = create(emitter, name, operands, operand_count, results, result_count,
                                     attributes, attribute_count);
    mlirBlockAppendOwnedOperation(emitter->block, operation);
    return operation;
}

// Symbols

// Returns false if the name was declared before.
static bool claim_symbol(Emitter *emitter, const char *name) {
    for (int i = 0; i < emitter->symbols.count; i++)
        if (strcmp(emitter->symbols.items[i], name) == 0)
            return false;
    LIST_PUSH(emitter->arena, &emitter->symbols, arena_string(emitter->arena, name));
    return true;
}

static MlirOperation add_symbol(Emitter *emitter, const char *operation,
                                const MlirNamedAttribute *attributes, int count) {
    MlirOperationState state =
        mlirOperationStateGet(emitter_string(operation), emitter->context->location);
    MlirRegion region = mlirRegionCreate();
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
    mlirOperationStateAddAttributes(&state, count, attributes);
    MlirOperation symbol = mlirOperationCreate(&state);
    mlirBlockAppendOwnedOperation(mlirModuleGetBody(emitter->module), symbol);
    return symbol;
}

static MlirOperation declare_function(Emitter *emitter, const char *name, MlirType result,
                                      const MlirType *parameters, int count) {
    MlirType type = mlirLLVMFunctionTypeGet(result, count, parameters, false);
    MlirNamedAttribute attributes[] = {
        string_attribute(emitter, "sym_name", name),
        emit_attribute(emitter, "function_type", mlirTypeAttrGet(type)),
        flag_attribute(emitter, "no_unwind")};
    return add_symbol(emitter, "llvm.func", attributes, COUNT_OF(attributes));
}

MlirOperation emit_function(Emitter *emitter, const char *name, MlirType result,
                            const MlirType *parameters, int count, MlirValue *arguments) {
    claim_symbol(emitter, name);
    MlirOperation function = declare_function(emitter, name, result, parameters, count);
    emitter->region = mlirOperationGetRegion(function, 0);
    emitter->block = emitter->entry = mlirBlockCreate(0, NULL, NULL);
    mlirRegionAppendOwnedBlock(emitter->region, emitter->entry);
    for (int i = 0; i < count; i++)
        arguments[i] =
            mlirBlockAddArgument(emitter->entry, parameters[i], emitter->context->location);
    return function;
}

void emit_return(Emitter *emitter, const MlirValue *value) {
    emit_operation(emitter, "llvm.return", value, value ? 1 : 0, NULL, 0, NULL, 0);
}

static void declare_global(Emitter *emitter, const char *name, int address_space, int alignment,
                           const void *data, size_t bytes) {
    MlirContext mlir = emitter->context->mlir;
    MlirType type = mlirLLVMArrayTypeGet(emit_dtype(emitter, DTYPE_INT8), bytes);
    MlirLLVMLinkage linkage = data || bytes ? MlirLLVMLinkagePrivate : MlirLLVMLinkageExternal;
    MlirNamedAttribute attributes[7] = {
        string_attribute(emitter, "sym_name", name),
        emit_attribute(emitter, "global_type", mlirTypeAttrGet(type)),
        emit_attribute(emitter, "linkage", mlirLLVMLinkageAttrGet(mlir, linkage)),
        emit_attribute(emitter, "addr_space",
                       mlirIntegerAttrGet(emit_dtype(emitter, DTYPE_INT32), address_space)),
        alignment_attribute(emitter, alignment)};
    int count = 5;
    if (data) {
        attributes[count++] = flag_attribute(emitter, "constant");
        attributes[count++] = emitter_named(
            emitter, NAME_VALUE, mlirStringAttrGet(mlir, mlirStringRefCreate(data, bytes)));
    } else if (bytes) {
        attributes[count++] = emitter_named(
            emitter, NAME_VALUE,
            mlirAttributeParseGet(mlir, mlirStringRefCreateFromCString("#llvm.zero")));
    }
    add_symbol(emitter, "llvm.mlir.global", attributes, count);
}

MlirValue emit_global(Emitter *emitter, const char *name, int address_space, int alignment,
                      const void *data, size_t bytes) {
    if (claim_symbol(emitter, name))
        declare_global(emitter, name, address_space, alignment, data, bytes);
    return emitter_intern(
        emitter, (Expression){.name = "llvm.mlir.addressof",
                              .type = emit_pointer_type(emitter, address_space),
                              .attribute = symbol_attribute(emitter, "global_name", name)});
}

// Memory and calls

MlirValue emit_load(Emitter *emitter, MlirType type, MlirValue pointer, int alignment) {
    MlirNamedAttribute attribute = alignment_attribute(emitter, alignment);
    return mlirOperationGetResult(
        emit_operation(emitter, "llvm.load", &pointer, 1, &type, 1, &attribute, 1), 0);
}

void emit_store(Emitter *emitter, MlirValue value, MlirValue pointer, int alignment) {
    MlirNamedAttribute attribute = alignment_attribute(emitter, alignment);
    emit_operation(emitter, "llvm.store", (MlirValue[]){value, pointer}, 2, NULL, 0, &attribute, 1);
}

MlirValue emit_stack_bytes(Emitter *emitter, int bytes, int alignment) {
    MlirValue size = emit_int32(emitter, bytes);
    MlirNamedAttribute attributes[] = {
        alignment_attribute(emitter, alignment),
        emitter_named(emitter, NAME_ELEMENT_TYPE,
                      mlirTypeAttrGet(emit_dtype(emitter, DTYPE_INT8)))};
    MlirOperation operation = emitter_create_operation(
        emitter, "llvm.alloca", &size, 1, emit_pointer_type(emitter, 0), attributes, 2);
    mlirBlockInsertOwnedOperationAfter(emitter->entry, mlirOpResultGetOwner(size), operation);
    return mlirOperationGetResult(operation, 0);
}

MlirValue emit_call(Emitter *emitter, const char *name, MlirType result, const MlirValue *operands,
                    int count) {
    MlirContext mlir = emitter->context->mlir;
    if (claim_symbol(emitter, name)) {
        MlirType *parameters = ARENA_ARRAY(emitter->arena, MlirType, count);
        for (int i = 0; i < count; i++)
            parameters[i] = mlirValueGetType(operands[i]);
        declare_function(emitter, name, result, parameters, count);
    }
    MlirNamedAttribute attributes[] = {
        symbol_attribute(emitter, "callee", name),
        emit_attribute(emitter, "op_bundle_sizes", mlirDenseI32ArrayGet(mlir, 0, NULL)),
        emitter_named(emitter, NAME_SEGMENTS,
                      mlirDenseI32ArrayGet(mlir, 2, (int32_t[]){count, 0}))};
    bool is_void = mlirTypeEqual(result, emit_void_type(emitter));
    MlirOperation call = emit_operation(emitter, "llvm.call", operands, count, &result, !is_void,
                                        attributes, COUNT_OF(attributes));
    return is_void ? (MlirValue){NULL} : mlirOperationGetResult(call, 0);
}

MlirValue emit_intrinsic(Emitter *emitter, const char *name, const MlirValue *operands, int count) {
    MlirType type = mlirValueGetType(operands[0]);
    const char *full = arena_format(emitter->arena, "%s.%s", name, emit_type_suffix(emitter, type));
    return emit_call(emitter, full, type, operands, count);
}

MlirOperation emit_assembly(Emitter *emitter, const Assembly *assembly, MlirValue *results) {
    int count = assembly->result_count;
    MlirType type = {NULL};
    if (count)
        type = count == 1 ? assembly->result_types[0]
                          : emit_struct_type(emitter, assembly->result_types, count);
    MlirNamedAttribute attributes[] = {
        string_attribute(emitter, "asm_string", assembly->text),
        string_attribute(emitter, "constraints", assembly->constraints),
        flag_attribute(emitter, "has_side_effects")};
    MlirOperation operation =
        emit_operation(emitter, "llvm.inline_asm", assembly->operands, assembly->operand_count,
                       &type, count ? 1 : 0, attributes, assembly->has_effects ? 3 : 2);
    emitter->has_assembly = true;
    for (int i = 0; i < count; i++) {
        MlirValue whole = mlirOperationGetResult(operation, 0);
        results[i] = count == 1 ? whole : emit_field(emitter, whole, i);
    }
    return operation;
}
