// The IR as text. Values are numbered in order of appearance and every attribute is shown, so the
// text can serve as a cache key.
#include "compiler/ir/print.h"

#include <inttypes.h>
#include <math.h>

void ir_print_use(IrPrinter *printer, const IrValue *value) {
    if (printer->numbers[value->id])
        text_format(printer->out, "%%%d", printer->numbers[value->id] - 1);
    else
        text_append(printer->out, "%_");
}

void ir_print_definitions(IrPrinter *printer, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++) {
        int *number = &printer->numbers[values[i]->id];
        *number = *number ? *number : ++printer->count;
        text_format(printer->out, "%s%%%d: ", i ? ", " : "", *number - 1);
        ir_print_type(values[i]->type, printer->out);
    }
}

static void print_constant(IrType type, uint64_t bits, Text *out) {
    if (type.pointer || !dtype_is_float(type.dtype)) {
        if (!type.pointer && dtype_is_signed(type.dtype))
            text_format(out, " %" PRId64, dtype_to_integer(type.dtype, bits));
        else
            text_format(out, " %" PRIu64, bits);
        return;
    }
    double value = dtype_to_double(type.dtype, bits);
    if (isnan(value))
        text_format(out, " nan(0x%" PRIx64 ")", bits);
    else
        text_format(out, " %.*g", type.dtype == DTYPE_FP64 ? 17 : 9, value);
}

static void print_string(const char *string, Text *out) {
    if (!string)
        return;
    text_append(out, " \"");
    for (; *string; string++) {
        unsigned char byte = (unsigned char)*string;
        if (byte < ' ' || byte == '"' || byte == '\\')
            text_format(out, "\\%02x", byte);
        else
            text_append_bytes(out, string, 1);
    }
    text_append(out, "\"");
}

static void print_list(const char *name, const int *items, int count, Text *out) {
    text_format(out, " %s=[", name);
    for (int i = 0; i < count; i++)
        text_format(out, "%s%d", i ? ", " : "", items[i]);
    text_append(out, "]");
}

// The attribute that says which variant of its opcode an operation is.
static void print_variant(const IrOp *op, Text *out) {
    static const char *const predicates[] = {"==", "!=", "<", "<=", ">", ">="};
    static const char *const atomics[] = {"add", "minimum", "maximum", "and",
                                          "or",  "xor",     "exchange"};
    static const char *const precisions[] = {"ieee", "tf32", "tf32x3"};
    static const char *const hints[] = {"multiple_of", "contiguous", "constant"};
    static const char *const barriers[] = {"", " dependency", " dependents"};
    const IrAttributes *attributes = &op->attributes;
    int rank = op->result_count ? op->results[0]->type.rank : 0;
    switch (op->code) {
    case IR_CONSTANT:
        print_constant(op->results[0]->type, attributes->bits, out);
        break;
    case IR_PROGRAM_ID:
    case IR_NUM_PROGRAMS:
    case IR_GATHER:
    case IR_REDUCE:
    case IR_SCAN:
        text_format(out, " axis=%d", attributes->axis);
        break;
    case IR_PERMUTE:
        print_list("order", attributes->order, rank, out);
        break;
    case IR_HINT:
        print_list(hints[attributes->hint], attributes->amounts, rank ? rank : 1, out);
        break;
    case IR_COMPARE:
        text_format(out, " %s", predicates[attributes->predicate]);
        break;
    case IR_MATH:
        text_format(out, " %s", ir_math_name(attributes->math));
        break;
    case IR_ATOMIC:
        text_format(out, " %s", atomics[attributes->atomic]);
        break;
    case IR_BARRIER:
        text_append(out, barriers[attributes->barrier]);
        break;
    case IR_DOT:
        text_format(out, " %s", precisions[attributes->precision]);
        break;
    default:
        break;
    }
}

static void print_options(const IrAttributes *attributes, Text *out) {
    static const char *const orders[] = {"", " relaxed", " acquire", " release"};
    static const char *const scopes[] = {"", " scope=program", " scope=system"};
    static const char *const caches[] = {"", " .ca", " .cg", " .cs", " .cv", " .wb", " .wt"};
    static const char *const evictions[] = {"", " evict_first", " evict_last"};
    const char *words[] = {
        orders[attributes->memory_order],
        scopes[attributes->scope],
        caches[attributes->cache],
        evictions[attributes->eviction],
        attributes->precise ? " precise" : "",
        attributes->propagate_nan ? " propagate_nan" : "",
        attributes->toward_zero ? " toward_zero" : "",
        attributes->reverse ? " reverse" : "",
        attributes->is_volatile ? " volatile" : "",
        attributes->is_block ? " block" : "",
    };
    for (int i = 0; i < COUNT_OF(words); i++)
        if (words[i][0])
            text_append(out, words[i]);
    if (attributes->stages)
        text_format(out, " stages=%d", attributes->stages);
    if (attributes->pack)
        text_format(out, " pack=%d", attributes->pack);
    print_string(attributes->text, out);
    print_string(attributes->constraints, out);
}

static void print_operations(IrPrinter *printer, const IrBlock *block, int depth);

void ir_print_head(IrPrinter *printer, const IrOp *op) {
    Text *out = printer->out;
    ir_print_definitions(printer, op->results, op->result_count);
    if (op->result_count)
        text_append(out, " = ");
    text_append(out, ir_opcode_name(op->code));
    print_variant(op, out);
    for (int i = 0; i < op->operand_count; i++) {
        text_append(out, i ? ", " : " ");
        ir_print_use(printer, op->operands[i]);
    }
    print_options(&op->attributes, out);
}

static void print_operation(IrPrinter *printer, const IrOp *op, int depth) {
    Text *out = printer->out;
    text_format(out, "%*s", 2 * depth, "");
    ir_print_head(printer, op);
    for (int i = 0; i < op->block_count; i++) {
        const IrBlock *block = op->blocks[i];
        if (block->argument_count) {
            text_append(out, " (");
            ir_print_definitions(printer, block->arguments, block->argument_count);
            text_append(out, ")");
        }
        text_append(out, " {\n");
        print_operations(printer, block, depth + 1);
        text_format(out, "%*s}", 2 * depth, "");
    }
    text_append(out, "\n");
}

static void print_operations(IrPrinter *printer, const IrBlock *block, int depth) {
    for (const IrOp *op = block->first; op; op = op->next)
        print_operation(printer, op, depth);
}

static void print_parameter(const Parameter *parameter, Text *out) {
    text_format(out, " %s", parameter->name);
    if (parameter->divisor > 1)
        text_format(out, " divisor=%d", parameter->divisor);
    if (parameter->was_one)
        text_append(out, " was_one");
    text_format(out, "%s%s%s%s\n", parameter->non_negative ? " non_negative" : "",
                parameter->effects & EFFECT_READ ? " read" : "",
                parameter->effects & EFFECT_WRITE ? " write" : "",
                parameter->effects & EFFECT_ATOMIC ? " atomic" : "");
}

void ir_print_signature(IrPrinter *printer, const IrFunction *function) {
    Text *out = printer->out;
    text_format(out, "kernel %s(\n", function->name);
    for (int i = 0; i < function->body->argument_count; i++) {
        text_append(out, "  ");
        ir_print_definitions(printer, &function->body->arguments[i], 1);
        print_parameter(&function->parameters[i], out);
    }
    IrOptions options = function->options;
    text_format(out, ")%s%s%s {\n", options.is_unfused ? " unfused" : "",
                options.is_dependent ? " dependent" : "",
                options.is_cooperative ? " cooperative" : "");
}

void ir_print(const IrFunction *function, Text *out) {
    Arena scratch = {0};
    IrPrinter printer = {out, ARENA_ARRAY(&scratch, int, function->value_count), 0};
    ir_print_signature(&printer, function);
    print_operations(&printer, function->body, 1);
    text_append(out, "}\n");
    arena_release(&scratch);
}
