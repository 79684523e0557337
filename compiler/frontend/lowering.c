// Failures, source locations and local names.
#include "compiler/frontend/lowering.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_place(Error *error, const char *relation, const PyNode *node) {
    enum { LONGEST_LINE = 160 };
    int length = 0;
    const char *line = py_source_line(node->source, node->line, &length);
    for (; length > 0 && (*line == ' ' || *line == '\t'); length--)
        line++;
    size_t used = strlen(error->message);
    (void)snprintf(error->message + used, sizeof error->message - used, "\n%s %s:%d:%d\n    %.*s",
                   relation, node->source->path, node->line, node->column,
                   length < LONGEST_LINE ? length : LONGEST_LINE, line);
}

static void append_callers(Lowering *self) {
    enum { MOST_SHOWN = 6 };
    int shown = 0;
    for (const Frame *frame = self->frame; frame && frame->caller; frame = frame->caller)
        if (!frame->is_prelude && shown++ < MOST_SHOWN)
            append_place(self->error, "called from", frame->call);
    self->failed = true;
}

void *lower_fail_as(Lowering *self, ErrorKind kind, const char *cause, const char *message) {
    if (self->failed)
        return NULL;
    fail_because(self->error, kind, cause ? cause : message, "%s", message);
    py_locate_error(self->error, self->node->source, self->node->line, self->node->column);
    append_callers(self);
    return NULL;
}

static void refuse(Lowering *self, const char *cause, const char *format, va_list arguments) {
    char message[512];
    (void)vsnprintf(message, sizeof message, format, arguments);
    lower_fail_as(self, ERROR_COMPILE, cause, message);
}

void *lower_fail(Lowering *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    refuse(self, NULL, format, arguments);
    va_end(arguments);
    return NULL;
}

void *lower_fail_because(Lowering *self, const char *cause, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    refuse(self, cause, format, arguments);
    va_end(arguments);
    return NULL;
}

PyValue *lower_evaluated(Lowering *self, PyValue *value) {
    if (self->failed)
        return NULL;
    if (value)
        return py_unwrap(value);
    bool arose_elsewhere = self->python_error.location.line != 0;
    py_locate(self->py, self->node);
    *self->error = self->python_error;
    if (arose_elsewhere || !self->error->location.line)
        append_place(self->error, "needed by", self->node);
    append_callers(self);
    return NULL;
}

static const SourceCopy *copy_of(Lowering *self, const PySource *source) {
    for (int i = 0; i < self->sources.count; i++)
        if (self->sources.items[i].source == source)
            return &self->sources.items[i];
    Arena *lasting = self->builder.function->arena;
    SourceCopy copy = {.source = source, .path = arena_string(lasting, source->path)};
    const char *line = arena_substring(lasting, source->text, source->length);
    while (line) {
        LIST_PUSH(self->arena, &copy.lines, line);
        line = strchr(line, '\n');
        line = line ? line + 1 : NULL;
    }
    LIST_PUSH(self->arena, &self->sources, copy);
    return &self->sources.items[self->sources.count - 1];
}

static void move_to(Lowering *self, const PyNode *node) {
    const SourceCopy *copy = copy_of(self, node->source);
    const char *text = node->line <= copy->lines.count ? copy->lines.items[node->line - 1] : NULL;
    self->node = node;
    int call_line = 0;
    for (const Frame *frame = self->frame; frame && frame->caller; frame = frame->caller)
        call_line = frame->call->line;
    self->builder.location = (IrLocation){copy->path, text, node->line, node->column, call_line};
}

const PyNode *lower_enter(Lowering *self, const PyNode *node) {
    enum { MAX_RECURSION = 2 * PY_MAX_DEPTH };
    const PyNode *outer = self->node;
    if (!self->frame || !self->frame->is_prelude)
        move_to(self, node);
    if (++self->recursion > MAX_RECURSION)
        lower_fail(self, "expressions and calls nest more than %d deep", MAX_RECURSION);
    if (self->builder.function->value_count > FRONTEND_MAX_VALUES)
        lower_fail(self, "the kernel has over %d operations once unrolled", FRONTEND_MAX_VALUES);
    return outer;
}

void lower_leave(Lowering *self, const PyNode *outer) {
    self->recursion--;
    if (outer != self->node)
        move_to(self, outer);
}

IrOp *lower_structure(Lowering *self, IrOpcode code, IrValue *const *operands, int count) {
    int depth = 0;
    for (const IrBlock *block = self->builder.block; block->owner; block = block->owner->parent)
        depth++;
    if (depth >= FRONTEND_MAX_NESTING)
        lower_fail(self, "branches, loops and early returns nest more than %d deep",
                   FRONTEND_MAX_NESTING);
    if (self->failed)
        return NULL;
    IrOp *op = ir_build(&self->builder, code, operands, count, NULL, 0);
    ir_add_block(self->builder.function, op);
    if (code != IR_FOR)
        ir_add_block(self->builder.function, op);
    return op;
}

IrOp *lower_yield(Lowering *self, IrBlock *block, IrValue *const *values, int count) {
    IrBuilder builder = ir_builder_at_end(self->builder.function, block, self->builder.location);
    return ir_build(&builder, IR_YIELD, values, count, NULL, 0);
}

static Binding *find_binding(const Locals *locals, const char *name) {
    for (int i = locals->count - 1; i >= 0; i--)
        if (locals->items[i].name[0] == name[0] && strcmp(locals->items[i].name, name) == 0)
            return &locals->items[i];
    return NULL;
}

PyValue *locals_find(const Locals *locals, const char *name) {
    const Binding *binding = find_binding(locals, name);
    return binding ? binding->value : NULL;
}

void locals_set(Arena *arena, Locals *locals, const char *name, PyValue *value) {
    Binding *binding = find_binding(locals, name);
    if (binding)
        binding->value = value;
    else
        LIST_PUSH(arena, locals, (Binding){name, value});
}

void locals_remove(Locals *locals, const char *name) {
    Binding *binding = find_binding(locals, name);
    if (binding)
        *binding = locals->items[--locals->count];
}

Locals locals_copy(Arena *arena, const Locals *locals) {
    Locals copy = {ARENA_ARRAY(arena, Binding, locals->count), locals->count, locals->count};
    for (int i = 0; i < locals->count; i++)
        copy.items[i] = locals->items[i];
    return copy;
}
