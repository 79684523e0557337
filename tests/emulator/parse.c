// Reads the one entry of a PTX module into instructions.
#include "tests/emulator/machine.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 1 << 12 };

typedef struct Symbol {
    const char *name;
    Operand operand;
    struct Symbol *next;
} Symbol;

typedef struct {
    Module *module;
    Arena *arena;
    const char *next;
    int line;
    int depth;
    int scope; // names without % or $ belong to the braces that they stand in
    Symbol *symbols[BUCKETS];
} Parser;

// Comments and line numbers.
static bool starts_remark(const char *text) {
    return !strncmp(text, "//", 2) || (!strncmp(text, ".loc", 4) && isspace(text[4])) ||
           !strncmp(text, ".file", 5);
}

static char peek(Parser *parser) {
    for (;; parser->next++) {
        if (starts_remark(parser->next))
            parser->next += strcspn(parser->next, "\n");
        if (!isspace(*parser->next))
            return *parser->next;
        parser->line += *parser->next == '\n';
    }
}

static bool accept(Parser *parser, char mark) {
    bool found = peek(parser) == mark;
    parser->next += found;
    return found;
}

static const char *read_word(Parser *parser) {
    peek(parser);
    const char *start = parser->next;
    while (isalnum(*parser->next) || (*parser->next && strchr("_%$.", *parser->next)) ||
           !strncmp(parser->next, "::", 2))
        parser->next += *parser->next == ':' ? 2 : 1;
    return arena_substring(parser->arena, start, (size_t)(parser->next - start));
}

static void skip_to(Parser *parser, const char *marks) {
    while (peek(parser) && !strchr(marks, *parser->next))
        parser->next++;
}

static Symbol *find(Parser *parser, const char *name, bool create) {
    unsigned hash = 0;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 31 + (unsigned char)*letter;
    Symbol **link = &parser->symbols[hash % BUCKETS];
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    if (!*link && create) {
        *link = ARENA_NEW(parser->arena, Symbol);
        **link = (Symbol){.name = name,
                          .operand = {.kind = OPERAND_REGISTER,
                                      .is_predicate = !strncmp(name, "%p", 2),
                                      .value = (uint64_t)parser->module->register_count++}};
    }
    return *link;
}

static const char *scoped(Parser *parser, const char *name) {
    if (strchr("%$", *name) || find(parser, name, false))
        return name;
    return arena_format(parser->arena, "%s@%d", name, parser->scope);
}

static uint64_t read_number(const char *word) {
    return word[0] == '0' && word[1] && strchr("fd", word[1]) ? strtoull(word + 2, NULL, 16)
                                                              : strtoull(word, NULL, 0);
}

static Operand read_operand(Parser *parser);

static Operand read_list(Parser *parser, char end) {
    LIST(Operand) items = {0};
    do
        LIST_PUSH(parser->arena, &items, read_operand(parser));
    while (accept(parser, ','));
    accept(parser, end);
    if (end == ']' && items.count == 1)
        return items.items[0];
    return (Operand){.kind = OPERAND_LIST, .items = items.items, .count = items.count};
}

static Operand read_operand(Parser *parser) {
    if (accept(parser, '{'))
        return read_list(parser, '}');
    if (accept(parser, '['))
        return read_list(parser, ']');
    if (accept(parser, '('))
        return read_list(parser, ')');
    bool negated = accept(parser, '!');
    bool minus = accept(parser, '-');
    const char *word = read_word(parser);
    Operand operand = {.value = minus ? -read_number(word) : read_number(word)};
    if (!isdigit(*word)) {
        word = scoped(parser, word);
        operand = find(parser, word, true)->operand;
        operand.label = word;
    }
    operand.negated = negated;
    if (accept(parser, '+'))
        operand.offset += (int64_t)read_operand(parser).value;
    // `elect` has two results, of which only the second is used.
    return accept(parser, '|') ? read_operand(parser) : operand;
}

static void read_suffix(Instruction *instruction, const char *word) {
    static const char *const modifiers[] = {
#define X(name) #name,
        MODIFIERS(X)
#undef X
    };
    static const struct {
        const char *name;
        DType dtype;
    } types[] = {{"pred", DTYPE_BOOL},    {"b8", DTYPE_UINT8},    {"b16", DTYPE_UINT16},
                 {"b32", DTYPE_UINT32},   {"b64", DTYPE_UINT64},  {"u8", DTYPE_UINT8},
                 {"u16", DTYPE_UINT16},   {"u32", DTYPE_UINT32},  {"u64", DTYPE_UINT64},
                 {"s8", DTYPE_INT8},      {"s16", DTYPE_INT16},   {"s32", DTYPE_INT32},
                 {"s64", DTYPE_INT64},    {"f16", DTYPE_FP16},    {"bf16", DTYPE_BF16},
                 {"f32", DTYPE_FP32},     {"tf32", DTYPE_FP32},   {"f64", DTYPE_FP64},
                 {"e4m3", DTYPE_FP8E4M3}, {"e5m2", DTYPE_FP8E5M2}};
    size_t length = strcspn(word, ".:");
    for (int i = 0; i < COUNT_OF(modifiers); i++)
        if (strlen(modifiers[i]) == length && !strncmp(word, modifiers[i], length))
            instruction->modifiers |= 1ULL << i;
    int lanes = length > 2 && !strncmp(word + length - 2, "x2", 2) ? 2 : 1;
    length -= lanes == 2 ? 2 : 0;
    for (int i = 0; i < COUNT_OF(types) && instruction->type_count < COUNT_OF(instruction->types);
         i++)
        if (strlen(types[i].name) == length && !strncmp(word, types[i].name, length))
            instruction->types[instruction->type_count++] = (Type){types[i].dtype, lanes};
}

static void read_instruction(Parser *parser, const char *opcode, Operand guard) {
    Instruction instruction = {.opcode = opcode, .line = parser->line, .guard = guard};
    const char *name = arena_substring(parser->arena, opcode, strcspn(opcode, "."));
    for (const char *dot = strchr(opcode, '.'); dot; dot = strchr(dot + 1, '.'))
        read_suffix(&instruction, dot + 1);
    instruction.is_collective = strstr(opcode, ".sync") || !strncmp(name, "bar", 3);
    instruction.compute = arithmetic_find(name);
    instruction.action = instruction.compute ? step_arithmetic : control_find(name);
    instruction.action = instruction.action ? instruction.action : memory_find(name);
    instruction.action = instruction.action ? instruction.action : matrix_find(name);
    if (!accept(parser, ';')) {
        Operand operands = read_list(parser, ';');
        instruction.operands = operands.items;
        instruction.operand_count = operands.count;
    }
    LIST_PUSH(parser->arena, &parser->module->instructions, instruction);
}

// Declares the name that ends a directive such as `.global .align 4 .b8 table[3] = {1, 2, 3}`.
static Symbol *declare(Parser *parser, Operand operand) {
    const char *word = read_word(parser);
    while (*word == '.' || isdigit(*word))
        word = read_word(parser);
    Symbol *symbol = find(parser, word, true);
    symbol->operand = operand;
    return symbol;
}

static void read_global(Parser *parser) {
    Symbol *symbol = declare(parser, (Operand){0});
    size_t bytes = accept(parser, '[') ? read_number(read_word(parser)) : 0;
    uint8_t *data = arena_allocate(parser->arena, bytes);
    symbol->operand.value = (uintptr_t)data;
    LIST_PUSH(parser->arena, &parser->module->variables, (Variable){symbol->name, data, bytes});
    skip_to(parser, "{;");
    Operand values = accept(parser, '{') ? read_list(parser, '}') : (Operand){0};
    for (int i = 0; i < values.count; i++)
        data[i] = (uint8_t)values.items[i].value;
}

// An array without a size is the dynamic one, which follows those declared before it.
static void read_shared(Parser *parser) {
    enum { ALIGNMENT = 16 };
    unsigned *used = &parser->module->static_shared_bytes;
    declare(parser, (Operand){.kind = OPERAND_REGISTER, .value = REGISTER_SHARED, .offset = *used});
    uint64_t bytes = accept(parser, '[') ? read_number(read_word(parser)) : sizeof(uint64_t);
    *used += (unsigned)(bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static void read_statement(Parser *parser) {
    Operand guard = accept(parser, '@') ? read_operand(parser) : (Operand){.value = 1};
    const char *word = read_word(parser);
    if (!strcmp(word, ".local"))
        declare(parser, (Operand){.kind = OPERAND_LOCAL});
    if (!strcmp(word, ".shared"))
        read_shared(parser);
    if (*word == '.' || !*word) {
        skip_to(parser, ";");
        accept(parser, ';');
    } else if (accept(parser, ':')) {
        find(parser, scoped(parser, word), true)->operand =
            (Operand){.value = (uint64_t)parser->module->instructions.count};
    } else {
        read_instruction(parser, word, guard);
    }
}

static void read_body(Parser *parser) {
    do {
        if (accept(parser, '{'))
            parser->scope += ++parser->depth == 2;
        else if (accept(parser, '}'))
            parser->depth--;
        else
            read_statement(parser);
    } while (parser->depth && peek(parser));
    for (int i = 0; i < parser->module->instructions.count; i++) {
        const Instruction *instruction = &parser->module->instructions.items[i];
        if (!strncmp(instruction->opcode, "bra", 3))
            instruction->operands[0] = find(parser, instruction->operands[0].label, false)->operand;
    }
}

static void read_entry(Parser *parser) {
    skip_to(parser, "(");
    for (parser->next++; peek(parser) != ')'; accept(parser, ',')) {
        declare(parser, (Operand){.kind = OPERAND_PARAMETER,
                                  .value = (uint64_t)parser->module->parameter_count++});
        skip_to(parser, ",)");
    }
    const char *directives = parser->next;
    skip_to(parser, "{");
    const char *cluster = strstr(directives, ".reqnctapercluster");
    parser->module->cluster_blocks =
        cluster && cluster < parser->next ? (int)strtol(strchr(cluster, ' '), NULL, 10) : 1;
    read_body(parser);
}

Module *module_parse(const char *ptx) {
    static const char *const first_registers[REGISTER_FREE] = {
        "_",         "%tid.x",    "%tid.y",       "%tid.z",          "%ntid.x",  "%ntid.y",
        "%ntid.z",   "%shared",   "%ctaid.x",     "%ctaid.y",        "%ctaid.z", "%nctaid.x",
        "%nctaid.y", "%nctaid.z", "%clusterid.x", "%cluster_ctarank"};
    Arena arena = {0};
    Module *module = ARENA_NEW(&arena, Module);
    module->arena = arena;
    Parser *parser = ARENA_NEW(&module->arena, Parser);
    *parser = (Parser){.module = module, .arena = &module->arena, .next = ptx, .line = 1};
    for (int i = 0; i < REGISTER_FREE; i++)
        find(parser, first_registers[i], true);
    while (peek(parser)) {
        const char *word = read_word(parser);
        if (!strcmp(word, ".entry"))
            read_entry(parser);
        else if (!strcmp(word, ".shared"))
            read_shared(parser);
        else if (!strcmp(word, ".global") || !strcmp(word, ".const"))
            read_global(parser);
        else if (!*word)
            parser->next++;
    }
    return module;
}

void *module_find_variable(const Module *module, const char *name, size_t *bytes) {
    for (int i = 0; i < module->variables.count; i++) {
        *bytes = module->variables.items[i].bytes;
        if (!strcmp(module->variables.items[i].name, name))
            return module->variables.items[i].data;
    }
    return NULL;
}

void module_destroy(Module *module) {
    Arena arena = module->arena;
    arena_release(&arena);
}
