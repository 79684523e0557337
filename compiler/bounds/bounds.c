// Copies a kernel operation by operation, adding each value's shadow.
//
// A loop must carry the parts of a shadow that its body will produce, which is not known until the
// body has been copied. So the copy is made again, remembering each carried value's form, until no
// form grows.
#include "compiler/bounds/rules.h"

#include <string.h>

typedef struct {
    const IrFunction *original;
    IrFunction *function;
    Origins origins;
    BoundedMemory memory;
    // By the original's value ids.
    IrValue **copies;
    Shadow *shadows;
    Form *forms;     // of the results of operations with blocks
    bool *exponents; // goes into an exponential
    bool grew;
    Error *error;
} Instrumenter;

static bool copy_block(Instrumenter *self, IrBuilder *builder, const IrBlock *block);

static void define(Instrumenter *self, const IrValue *original, Shadow shadow) {
    self->copies[original->id] = shadow.value;
    self->shadows[original->id] = shadow;
}

static bool is_combining(const IrOp *op) {
    return op->code == IR_REDUCE || op->code == IR_SCAN;
}

// Makes `value`'s shadow fit the form of result `index`. The parts that it lacks until the form has
// stopped growing do not matter, as that copy is thrown away.
static Shadow enter(Instrumenter *self, IrBuilder *builder, const IrOp *op, int index,
                    const IrValue *value) {
    Shadow shadow = self->shadows[value->id];
    if (is_combining(op)) {
        shadow = shadow_flatten(builder, shadow);
        shadow.pointer = NULL;
    }
    Form *form = &self->forms[op->results[index]->id];
    self->grew |= form_include(form, &shadow);
    return shadow_conform(builder, shadow, form);
}

typedef LIST(IrValue *) ValueList;

// Appends each of `values`, followed by its parts.
static void pack(Instrumenter *self, IrBuilder *builder, const IrOp *op, IrValue *const *values,
                 ValueList *list) {
    for (int i = 0; i < op->result_count; i++) {
        Shadow shadow = enter(self, builder, op, i, values[i]);
        LIST_PUSH(self->function->arena, list, shadow.value);
        for (Part part = 0; part < PART_COUNT; part++)
            if (shadow.parts[part])
                LIST_PUSH(self->function->arena, list, shadow.parts[part]);
    }
}

// Defines `values` in that layout, as arguments of `block`, or else as results of `copy`.
static void unpack(Instrumenter *self, const IrOp *op, IrValue *const *values, IrOp *copy,
                   IrBlock *block) {
    for (int i = 0; i < op->result_count; i++) {
        const Form *form = &self->forms[op->results[i]->id];
        Shadow shadow = {.traits = form->traits};
        for (int part = -1; part < PART_COUNT; part++) {
            if (part >= 0 && !form_has(form, (Part)part))
                continue;
            IrType type = part < 0 ? values[i]->type : part_type((Part)part, values[i]->type);
            *(part < 0 ? &shadow.value : &shadow.parts[part]) =
                block ? ir_add_argument(self->function, block, type)
                      : ir_add_result(self->function, copy, type);
        }
        define(self, values[i], shadow);
    }
}

static bool copy_nested(Instrumenter *self, const IrOp *op, IrOp *copy, int index) {
    const IrBlock *from = op->blocks[index];
    IrBlock *block = ir_add_block(self->function, copy);
    int first = op->code == IR_FOR ? 1 : 0;
    if (first)
        define(self, from->arguments[0],
               (Shadow){.value = ir_add_argument(self->function, block, from->arguments[0]->type)});
    for (; first < from->argument_count; first += op->result_count)
        unpack(self, op, from->arguments + first, copy, block);
    IrBuilder builder = ir_builder_at_end(self->function, block, op->location);
    TRY(copy_block(self, &builder, from));
    ValueList yielded = {0};
    if (op->code == IR_WHILE && index == 0)
        LIST_PUSH(self->function->arena, &yielded, self->copies[from->last->operands[0]->id]);
    else
        pack(self, &builder, op, from->last->operands, &yielded);
    ir_build(&builder, IR_YIELD, yielded.items, yielded.count, NULL, 0);
    return true;
}

static bool copy_with_blocks(Instrumenter *self, IrBuilder *builder, const IrOp *op) {
    int controls = op->code == IR_FOR ? 3 : op->code == IR_IF ? 1 : 0;
    ValueList operands = {0};
    for (int i = 0; i < controls; i++)
        LIST_PUSH(self->function->arena, &operands, self->copies[op->operands[i]->id]);
    if (op->code != IR_IF)
        pack(self, builder, op, op->operands + controls, &operands);
    IrOp *copy = ir_build(builder, op->code, operands.items, operands.count, NULL, 0);
    copy->attributes = op->attributes;
    for (int i = 0; i < op->block_count; i++)
        TRY(copy_nested(self, op, copy, i));
    unpack(self, op, op->results, copy, NULL);
    return true;
}

// The operation that a reduction or a scan combines floats with, if it has a rule of its own; else
// IR_OPCODE_COUNT.
static IrOpcode plain_combiner(const IrOp *op) {
    const IrOp *inner = ir_plain_combiner(op);
    if (!inner || !dtype_is_float(op->results[0]->type.dtype))
        return IR_OPCODE_COUNT;
    bool extreme =
        op->code == IR_REDUCE && (inner->code == IR_MAXIMUM || inner->code == IR_MINIMUM);
    return extreme || inner->code == IR_ADD ? inner->code : IR_OPCODE_COUNT;
}

static bool is_rearranging(IrOpcode code) {
    return code == IR_SPLAT || code == IR_BROADCAST || code == IR_RESHAPE || code == IR_PERMUTE ||
           code == IR_JOIN || code == IR_SPLIT || code == IR_GATHER;
}

static bool assembly_is_exact(const IrOp *op, const Shadow *in) {
    bool exact = true;
    for (int i = 0; i < op->operand_count; i++)
        exact &= !in[i].traits.varies;
    for (int i = 0; i < op->result_count; i++)
        exact &= !dtype_is_float(op->results[i]->type.dtype);
    return exact;
}

static const Shadow *before_cast(const Instrumenter *self, const IrOp *op) {
    const IrValue *value = op->operands[op_writes(op) ? 1 : 0];
    return &self->shadows[(value->op && value->op->code == IR_CAST ? value->op->operands[0] : value)
                              ->id];
}

static bool copy_operation(Instrumenter *self, IrBuilder *builder, const IrOp *op) {
    Arena *arena = self->function->arena;
    Shadow *in = ARENA_ARRAY(arena, Shadow, op->operand_count);
    Shadow *out = ARENA_ARRAY(arena, Shadow, op->result_count + 1);
    for (int i = 0; i < op->operand_count; i++)
        in[i] = self->shadows[op->operands[i]->id];
    IrOp *copy = ir_clone(builder, op, self->copies);
    if (op->code == IR_HINT)
        *out = *in;
    else if (ir_is_elementwise(op->code))
        *out = rule_elementwise(builder, copy, in, self->exponents[op->results[0]->id]);
    else if (is_rearranging(op->code))
        rule_rearrange(builder, copy, in, out);
    else if (op->code == IR_DOT)
        *out = rule_dot(builder, copy, in);
    else if (plain_combiner(op) == IR_ADD)
        *out = rule_sum(builder, copy, *in);
    else if (is_combining(op))
        *out = rule_extreme(builder, copy, *in, plain_combiner(op) == IR_MAXIMUM);
    else if (op->code == IR_LOAD || op_writes(op))
        *out = rule_access(builder, &self->memory, copy, in,
                           self->origins.of_value[op->operands[0]->id], before_cast(self, op));
    else if (op->code == IR_ASSEMBLY && !assembly_is_exact(op, in))
        return ir_fail_at(self->error, ERROR_INPUT, op->location, NULL,
                          "the error of inline PTX is unknown: give the spec a \"tolerance\"");
    for (int i = 0; i < op->result_count; i++) {
        out[i].value = copy->results[i];
        define(self, op->results[i], out[i]);
    }
    return true;
}

static bool copy_block(Instrumenter *self, IrBuilder *builder, const IrBlock *block) {
    for (const IrOp *op = block->first; op && op->code != IR_YIELD; op = op->next) {
        builder->location = op->location;
        if (op->block_count > 0 && plain_combiner(op) == IR_OPCODE_COUNT)
            TRY(copy_with_blocks(self, builder, op));
        else
            TRY(copy_operation(self, builder, op));
    }
    return true;
}

static const char *bounds_name(Arena *arena, int storage) {
    return arena_format(arena, "bounds of storage %d", storage);
}

static void add_parameters(Instrumenter *self, IrBuilder *builder, int storage_count) {
    const IrFunction *original = self->original;
    BoundedMemory *memory = &self->memory;
    for (int i = 0; i < memory->parameter_count; i++)
        define(self, original->body->arguments[i],
               (Shadow){.value = ir_add_parameter(self->function, original->parameters[i])});
    for (int storage = 0; storage < storage_count; storage++) {
        Parameter bounds = {.name = bounds_name(original->arena, storage),
                            .dtype = DTYPE_FP32,
                            .pointer = true,
                            .divisor = 16};
        if (memory->storages[storage].element_bytes > 0)
            memory->bounds[storage] = ir_add_parameter(self->function, bounds);
    }
    for (int i = 0; i < memory->parameter_count; i++) {
        const Tensor *tensor = self->origins.tensors[i];
        int bytes = tensor ? memory->storages[tensor->storage].element_bytes : 0;
        if (bytes == 0 || bytes != dtype_bytes(tensor->dtype))
            continue;
        IrValue *first = ir_integer(builder, ir_scalar_type(DTYPE_INT64), tensor->offset / bytes);
        self->shadows[original->body->arguments[i]->id].pointer =
            ir_binary(builder, IR_POINTER_ADD, memory->bounds[tensor->storage], first);
    }
}

static void mark_exponent(bool *exponents, const IrValue *value) {
    exponents[value->id] = true;
    if (value->op && (value->op->code == IR_MULTIPLY || value->op->code == IR_CAST))
        for (int i = 0; i < value->op->operand_count; i++)
            if (!exponents[value->op->operands[i]->id])
                mark_exponent(exponents, value->op->operands[i]);
}

static bool *find_exponents(const IrFunction *function) {
    bool *exponents = ARENA_ARRAY(function->arena, bool, function->value_count);
    IR_WALK (op, function->body) {
        IrMath math = op->attributes.math;
        if ((op->code == IR_MATH && (math == IR_MATH_EXP || math == IR_MATH_EXP2)) ||
            (op->code == IR_LIBRARY_CALL && strstr(op->attributes.text, "_exp")))
            mark_exponent(exponents, op->operands[0]);
    }
    return exponents;
}

static void choose_storages(const Instrumenter *self) {
    for (int i = 0; i < self->memory.parameter_count; i++) {
        const Tensor *tensor = self->origins.tensors[i];
        if (!tensor || !(self->origins.written & storage_set_of(tensor->storage)))
            continue;
        BoundedStorage *storage = &self->memory.storages[tensor->storage];
        storage->written = true;
        if (storage->element_bytes == 0)
            storage->element_bytes = dtype_bytes(tensor->dtype);
    }
}

// The tensor of bounds ends with the last element that any parameter reaches.
static Tensor *bounds_tensor(const Instrumenter *self, int storage, int storage_count) {
    Tensor *bounds = ARENA_NEW(self->original->arena, Tensor);
    *bounds = (Tensor){
        .dtype = DTYPE_FP32, .rank = 1, .strides = {1}, .storage = storage_count + storage};
    int bytes = self->memory.storages[storage].element_bytes;
    for (int i = 0; i < self->memory.parameter_count; i++) {
        const Tensor *tensor = self->origins.tensors[i];
        int64_t end = tensor && tensor->storage == storage ? extent_of(tensor).end : 0;
        if (end > bounds->shape[0] * bytes)
            bounds->shape[0] = (end + bytes - 1) / bytes;
    }
    return bounds;
}

static Arguments extend_arguments(const Instrumenter *self, Arguments arguments,
                                  int storage_count) {
    Arena *arena = self->original->arena;
    LIST(Argument) all = {0};
    for (int i = 0; i < arguments.count; i++)
        LIST_PUSH(arena, &all, arguments.items[i]);
    for (int storage = 0; storage < storage_count; storage++)
        if (self->memory.bounds[storage])
            LIST_PUSH(arena, &all,
                      (Argument){.name = bounds_name(arena, storage),
                                 .kind = ARGUMENT_TENSOR,
                                 .tensor = bounds_tensor(self, storage, storage_count)});
    return (Arguments){all.items, all.count};
}

bool bounds_instrument(IrFunction *function, Arguments *arguments, BoundedStorage *storages,
                       int storage_count, Error *error) {
    Arena *arena = function->arena;
    Instrumenter self = {
        .original = function,
        .copies = ARENA_ARRAY(arena, IrValue *, function->value_count),
        .shadows = ARENA_ARRAY(arena, Shadow, function->value_count),
        .forms = ARENA_ARRAY(arena, Form, function->value_count),
        .exponents = find_exponents(function),
        .error = error,
    };
    TRY(origins_find(arena, function, *arguments, &self.origins, error));
    self.memory =
        (BoundedMemory){&self.origins, storages, ARENA_ARRAY(arena, IrValue *, storage_count),
                        function->body->argument_count, false};
    choose_storages(&self);
    do {
        self.grew = self.memory.grew = false;
        self.function = ir_function_create(arena, function->name);
        IrLocation start =
            function->body->first ? function->body->first->location : (IrLocation){0};
        IrBuilder builder = ir_builder_at_end(self.function, self.function->body, start);
        add_parameters(&self, &builder, storage_count);
        TRY(copy_block(&self, &builder, function->body));
    } while (self.grew || self.memory.grew);
    *arguments = extend_arguments(&self, *arguments, storage_count);
    *function = *self.function;
    return true;
}
