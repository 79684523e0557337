#include "compiler/host/parser.h"

#include <string.h>

void parser_refuse(PyParser *parser, const PyToken *token, const char *message) {
    if (!parser->mistake) {
        parser->mistake = message;
        parser->mistake_token = token;
    }
    parser->token = parser->end;
}

void parser_refuse_next(PyParser *parser, const char *expected) {
    static const char *const descriptions[TOKEN_FORMAT_END + 1] = {
        [TOKEN_END] = "the end",           [TOKEN_NEWLINE] = "the end of the line",
        [TOKEN_INDENT] = "an indentation", [TOKEN_DEDENT] = "the end of the block",
        [TOKEN_STRING] = "a string",       [TOKEN_FORMAT_START] = "a string",
        [TOKEN_FORMAT_TEXT] = "a string",  [TOKEN_FORMAT_END] = "the end of the string"};
    const PyToken *token = parser->token;
    const char *found = descriptions[token->kind];
    if (!found)
        found = arena_format(parser->scratch, "'%.*s'", token->length, token->text);
    parser_refuse(parser, token,
                  arena_format(parser->scratch, "expected %s, found %s", expected, found));
}

bool parser_token_is(const PyToken *token, const char *spelling) {
    return token->kind >= TOKEN_NAME && token->kind <= TOKEN_SYMBOL && *token->text == *spelling &&
           !strncmp(token->text, spelling, (size_t)token->length) && !spelling[token->length];
}

bool parser_at(const PyParser *parser, const char *spelling) {
    return parser_token_is(parser->token, spelling);
}

bool parser_accept(PyParser *parser, const char *spelling) {
    bool found = parser_at(parser, spelling);
    parser->token += found;
    return found;
}

bool parser_accept_kind(PyParser *parser, PyTokenKind kind) {
    bool found = parser->token->kind == kind;
    parser->token += found;
    return found;
}

void parser_expect(PyParser *parser, const char *spelling) {
    if (!parser_accept(parser, spelling))
        parser_refuse_next(parser, arena_format(parser->scratch, "'%s'", spelling));
}

const char *parser_expect_name(PyParser *parser) {
    const PyToken *token = parser->token;
    if (parser_accept_kind(parser, TOKEN_NAME))
        return arena_substring(parser->arena, token->text, (size_t)token->length);
    parser_refuse_next(parser, "a name");
    return "";
}

PyNode *parser_begin(PyParser *parser, PyNodeKind kind) {
    PyNode *node = ARENA_NEW(parser->arena, PyNode);
    node->kind = kind;
    node->source = parser->source;
    node->line = parser->token->line;
    node->column = parser->token->column;
    return node;
}

static bool deepen(const PyNode *child, void *parent) {
    PyNode *node = parent;
    if (child->depth >= node->depth)
        node->depth = child->depth + 1;
    return true;
}

PyNode *parser_finish(PyParser *parser, PyNode *node) {
    py_visit_children(node, deepen, node);
    if (node->depth > PY_MAX_DEPTH)
        parser_refuse(parser, parser->token, "this code is nested more than 1000 deep");
    return node;
}

void parser_add(PyParser *parser, PyNodes *list, const PyNode *node) {
    LIST_PUSH(parser->arena, list, node);
}

// Statements.

static void parse_statement(PyParser *parser, PyNodes *block);
static void parse_simple_statements(PyParser *parser, PyNodes *block);

static bool at_block_end(PyParser *parser) {
    return parser->token == parser->end || parser_accept_kind(parser, TOKEN_DEDENT);
}

static void parse_block(PyParser *parser, PyNodes *block) {
    parser_expect(parser, ":");
    if (!parser_accept_kind(parser, TOKEN_NEWLINE)) {
        parse_simple_statements(parser, block);
        return;
    }
    if (!parser_accept_kind(parser, TOKEN_INDENT))
        parser_refuse_next(parser, "an indented block");
    while (!at_block_end(parser))
        parse_statement(parser, block);
}

static void parse_otherwise(PyParser *parser, PyNode *node) {
    if (parser_accept(parser, "else"))
        parse_block(parser, &node->otherwise);
}

// A loop, because a chain of `elif` nests in the tree but not in the source.
static void parse_if(PyParser *parser, PyNode *node) {
    LIST(PyNode *) arms = {0};
    for (;;) {
        LIST_PUSH(parser->scratch, &arms, node);
        node->test = parse_item(parser);
        parse_block(parser, &node->body);
        if (!parser_at(parser, "elif"))
            break;
        PyNode *next = parser_begin(parser, NODE_IF);
        parser->token++;
        parser_add(parser, &node->otherwise, next);
        node = next;
    }
    parse_otherwise(parser, node);
    while (arms.count)
        parser_finish(parser, arms.items[--arms.count]);
}

static void parse_while(PyParser *parser, PyNode *node) {
    node->test = parse_item(parser);
    parse_block(parser, &node->body);
    parse_otherwise(parser, node);
}

static void parse_for(PyParser *parser, PyNode *node) {
    node->target = parse_targets(parser);
    parser_expect(parser, "in");
    node->value = parse_items(parser);
    parse_block(parser, &node->body);
    parse_otherwise(parser, node);
}

static void parse_try(PyParser *parser, PyNode *node) {
    parse_block(parser, &node->body);
    while (parser_at(parser, "except")) {
        PyNode *handler = parser_begin(parser, NODE_HANDLER);
        parser->token++;
        parser_accept(parser, "*");
        if (!parser_at(parser, ":"))
            handler->value = parse_expression(parser);
        if (parser_accept(parser, "as"))
            handler->name = parser_expect_name(parser);
        parse_block(parser, &handler->body);
        parser_add(parser, &node->items, parser_finish(parser, handler));
    }
    if (node->items.count)
        parse_otherwise(parser, node);
    if (parser_accept(parser, "finally"))
        parse_block(parser, &node->extra);
    else if (!node->items.count)
        parser_refuse_next(parser, "'except' or 'finally'");
}

static void parse_with_items(PyParser *parser, PyNode *node, bool bracketed) {
    do {
        PyNode *item = parser_begin(parser, NODE_WITH_ITEM);
        item->value = parse_expression(parser);
        if (parser_accept(parser, "as"))
            item->target = parse_target(parser);
        parser_add(parser, &node->items, parser_finish(parser, item));
    } while (parser_accept(parser, ",") && !(bracketed && parser_at(parser, ")")));
}

// A bracket opens either the list of items or the first item's expression.
static void parse_with(PyParser *parser, PyNode *node) {
    PyParser start = *parser;
    bool bracketed = parser_accept(parser, "(");
    if (bracketed)
        parse_with_items(parser, node, true);
    if (!bracketed || !parser_accept(parser, ")") || !parser_at(parser, ":")) {
        *parser = start;
        node->items.count = 0;
        parse_with_items(parser, node, false);
    }
    parse_block(parser, &node->body);
}

// They matter only to type checkers, and are left out of the tree.
static void skip_type_parameters(PyParser *parser) {
    if (!parser_accept(parser, "["))
        return;
    do {
        if (!parser_accept(parser, "*"))
            parser_accept(parser, "**");
        parser_expect_name(parser);
        if (parser_accept(parser, ":"))
            parse_expression(parser);
        if (parser_accept(parser, "="))
            parse_item(parser);
    } while (parser_accept(parser, ",") && !parser_at(parser, "]"));
    parser_expect(parser, "]");
}

static void parse_function(PyParser *parser, PyNode *node) {
    node->name = parser_expect_name(parser);
    skip_type_parameters(parser);
    parser_expect(parser, "(");
    parse_parameters(parser, &node->items, true);
    parser_expect(parser, ")");
    if (parser_accept(parser, "->"))
        node->annotation = parse_expression(parser);
    bool outer_yields = parser->saw_yield;
    parser->saw_yield = false;
    parse_block(parser, &node->body);
    node->integer = parser->saw_yield;
    parser->saw_yield = outer_yields;
}

static void parse_class(PyParser *parser, PyNode *node) {
    node->name = parser_expect_name(parser);
    skip_type_parameters(parser);
    if (parser_accept(parser, "("))
        parse_arguments(parser, &node->items);
    parse_block(parser, &node->body);
}

static void parse_match(PyParser *parser, PyNode *node) {
    node->value = parse_items(parser);
    parser_expect(parser, ":");
    if (!parser_accept_kind(parser, TOKEN_NEWLINE) || !parser_accept_kind(parser, TOKEN_INDENT))
        parser_refuse_next(parser, "an indented block");
    while (!at_block_end(parser)) {
        PyNode *arm = parser_begin(parser, NODE_CASE);
        parser_expect(parser, "case");
        parser->in_pattern = true;
        arm->value = parse_items(parser);
        parser->in_pattern = false;
        if (parser_accept(parser, "if"))
            arm->test = parse_item(parser);
        parse_block(parser, &arm->body);
        parser_add(parser, &node->items, parser_finish(parser, arm));
    }
}

static void parse_return(PyParser *parser, PyNode *node) {
    if (parser_at_expression(parser))
        node->value = parse_items(parser);
}

static void parse_raise(PyParser *parser, PyNode *node) {
    if (!parser_at_expression(parser))
        return;
    node->value = parse_expression(parser);
    if (parser_accept(parser, "from"))
        node->right = parse_expression(parser);
}

static void parse_assert(PyParser *parser, PyNode *node) {
    node->test = parse_expression(parser);
    if (parser_accept(parser, ","))
        node->value = parse_expression(parser);
}

static void parse_delete(PyParser *parser, PyNode *node) {
    do
        parser_add(parser, &node->items, parse_target(parser));
    while (parser_accept(parser, ",") && parser_at_expression(parser));
}

static void parse_declaration(PyParser *parser, PyNode *node) {
    do
        parser_add(parser, &node->items, parse_name(parser));
    while (parser_accept(parser, ","));
}

static const char *parse_dotted_name(PyParser *parser) {
    Text name = {.arena = parser->scratch};
    do
        text_format(&name, "%s%s", name.length ? "." : "", parser_expect_name(parser));
    while (parser_accept(parser, "."));
    return arena_string(parser->arena, text_string(&name));
}

static void parse_aliases(PyParser *parser, PyNode *node, bool bracketed) {
    do {
        PyNode *alias = parser_begin(parser, NODE_ALIAS);
        if (node->kind == NODE_IMPORT)
            alias->name = parse_dotted_name(parser);
        else
            alias->name = parser_accept(parser, "*") ? "*" : parser_expect_name(parser);
        if (parser_accept(parser, "as"))
            alias->target = parse_name(parser);
        parser_add(parser, &node->items, parser_finish(parser, alias));
    } while (parser_accept(parser, ",") && !(bracketed && parser_at(parser, ")")));
}

static void parse_import(PyParser *parser, PyNode *node) {
    parse_aliases(parser, node, false);
}

static void parse_import_from(PyParser *parser, PyNode *node) {
    while (parser_accept(parser, ".") || parser_accept(parser, "..."))
        node->integer += parser->token[-1].length;
    node->name = node->integer && parser_at(parser, "import") ? "" : parse_dotted_name(parser);
    parser_expect(parser, "import");
    bool bracketed = parser_accept(parser, "(");
    parse_aliases(parser, node, bracketed);
    if (bracketed)
        parser_expect(parser, ")");
}

static void parse_type_alias(PyParser *parser, PyNode *node) {
    node->name = parser_expect_name(parser);
    skip_type_parameters(parser);
    parser_expect(parser, "=");
    node->value = parse_expression(parser);
}

static bool accept_augmented_operator(PyParser *parser, PyOperator *op) {
    const PyToken *token = parser->token;
    if (token->kind != TOKEN_SYMBOL || token->text[token->length - 1] != '=')
        return false;
    PyToken stem = *token;
    stem.length--;
    for (*op = PY_OP_ADD; *op <= PY_OP_BIT_XOR; ++*op)
        if (parser_token_is(&stem, py_operator_spelling(*op)))
            return parser_accept_kind(parser, TOKEN_SYMBOL);
    return false;
}

static PyNode *parse_assignment_or_expression(PyParser *parser) {
    PyNode *node = parser_begin(parser, NODE_EXPRESSION);
    const PyToken *start = parser->token;
    const PyNode *first = parse_items(parser);
    bool annotated = parser_accept(parser, ":");
    if (annotated || accept_augmented_operator(parser, &node->op)) {
        node->kind = annotated ? NODE_ANNOTATED_ASSIGN : NODE_AUGMENTED_ASSIGN;
        node->target = first;
        if (first->kind != NODE_NAME && first->kind != NODE_ATTRIBUTE &&
            first->kind != NODE_SUBSCRIPT)
            parser_refuse(parser, start, "expected one name, attribute or subscript to assign to");
        if (annotated)
            node->annotation = parse_expression(parser);
        if (!annotated || parser_accept(parser, "="))
            node->value = parse_items(parser);
        return node;
    }
    node->value = first;
    while (parser_accept(parser, "=")) {
        node->kind = NODE_ASSIGN;
        parser_check_target(parser, start, node->value);
        parser_add(parser, &node->items, node->value);
        start = parser->token;
        node->value = parse_items(parser);
    }
    return node;
}

typedef struct {
    const char *keyword;
    PyNodeKind kind;
    void (*parse)(PyParser *parser, PyNode *node); // what follows the keyword
} StatementRule;

static const StatementRule SIMPLE_RULES[] = {
    {"pass", NODE_PASS, NULL},
    {"break", NODE_BREAK, NULL},
    {"continue", NODE_CONTINUE, NULL},
    {"return", NODE_RETURN, parse_return},
    {"raise", NODE_RAISE, parse_raise},
    {"assert", NODE_ASSERT, parse_assert},
    {"del", NODE_DELETE, parse_delete},
    {"global", NODE_GLOBAL, parse_declaration},
    {"nonlocal", NODE_NONLOCAL, parse_declaration},
    {"import", NODE_IMPORT, parse_import},
    {"from", NODE_IMPORT_FROM, parse_import_from},
    {"type", NODE_TYPE_ALIAS, parse_type_alias},
};

static const StatementRule COMPOUND_RULES[] = {
    {"if", NODE_IF, parse_if},          {"while", NODE_WHILE, parse_while},
    {"for", NODE_FOR, parse_for},       {"try", NODE_TRY, parse_try},
    {"with", NODE_WITH, parse_with},    {"def", NODE_FUNCTION, parse_function},
    {"class", NODE_CLASS, parse_class}, {"match", NODE_MATCH, parse_match},
};

// `type` and `match` are ordinary names, unless the line can only be their statement.
static bool starts_statement(const PyToken *token, PyNodeKind kind) {
    if (kind == NODE_TYPE_ALIAS)
        return token[1].kind == TOKEN_NAME;
    if (kind != NODE_MATCH)
        return true;
    while (token[1].kind != TOKEN_NEWLINE && token[1].kind != TOKEN_END)
        token++;
    return parser_token_is(token, ":");
}

// NULL if no rule applies.
static PyNode *parse_by_rule(PyParser *parser, const StatementRule *rules, int count) {
    for (const StatementRule *rule = rules; rule < rules + count; rule++) {
        if (!parser_at(parser, rule->keyword) || !starts_statement(parser->token, rule->kind))
            continue;
        PyNode *node = parser_begin(parser, rule->kind);
        parser->token++;
        if (rule->parse)
            rule->parse(parser, node);
        return node;
    }
    return NULL;
}

static void parse_simple_statements(PyParser *parser, PyNodes *block) {
    do {
        PyNode *node = parse_by_rule(parser, SIMPLE_RULES, COUNT_OF(SIMPLE_RULES));
        if (!node)
            node = parse_assignment_or_expression(parser);
        parser_add(parser, block, parser_finish(parser, node));
    } while (parser_accept(parser, ";") && parser->token->kind != TOKEN_NEWLINE);
    if (!parser_accept_kind(parser, TOKEN_NEWLINE))
        parser_refuse_next(parser, "the end of the line");
}

static void parse_statement(PyParser *parser, PyNodes *block) {
    PyNodes decorators = {0};
    while (parser_accept(parser, "@")) {
        parser_add(parser, &decorators, parse_item(parser));
        if (!parser_accept_kind(parser, TOKEN_NEWLINE))
            parser_refuse_next(parser, "the end of the line");
    }
    bool is_async = parser_accept(parser, "async");
    if (is_async && !parser_at(parser, "for") && !parser_at(parser, "with") &&
        !parser_at(parser, "def"))
        parser_refuse_next(parser, "'def', 'for' or 'with'");
    if (decorators.count && !parser_at(parser, "def") && !parser_at(parser, "class"))
        parser_refuse_next(parser, "'def' or 'class' after a decorator");
    PyNode *node = parse_by_rule(parser, COMPOUND_RULES, COUNT_OF(COMPOUND_RULES));
    if (!node) {
        parse_simple_statements(parser, block);
        return;
    }
    if (decorators.count)
        node->extra = decorators;
    parser_add(parser, block, parser_finish(parser, node));
}

static PyNode *parse_module(PyParser *parser) {
    PyNode *module = parser_begin(parser, NODE_MODULE);
    while (parser->token != parser->end)
        parse_statement(parser, &module->body);
    return parser_finish(parser, module);
}

static const PyNode *parse_source(Arena *arena, const PySource *source, bool is_expression,
                                  Error *error) {
    Arena scratch = {0};
    PyTokens tokens = {0};
    const PyNode *tree = NULL;
    if (source && py_tokenize(&scratch, source, is_expression, &tokens, error)) {
        PyParser parser = {.arena = arena,
                           .scratch = &scratch,
                           .source = source,
                           .token = tokens.items,
                           .end = &tokens.items[tokens.count - 1]};
        tree = is_expression ? parse_items(&parser) : parse_module(&parser);
        if (parser.token != parser.end)
            parser_refuse_next(&parser, "the end of the expression");
        if (parser.mistake) {
            fail(error, ERROR_INPUT, "%s", parser.mistake);
            py_locate_error(error, source, parser.mistake_token->line,
                            parser.mistake_token->column);
            tree = NULL;
        }
    }
    arena_release(&scratch);
    return tree;
}

const PyNode *py_parse_module(Arena *arena, const char *path, const char *text, size_t length,
                              Error *error) {
    return parse_source(arena, py_decode_source(arena, path, text, length, error), false, error);
}

const PyNode *py_parse_expression(Arena *arena, const char *path, const char *text, size_t length,
                                  Error *error) {
    PySource *source = py_decode_source(arena, path, text, length, error);
    if (source)
        source->is_expression = true;
    return parse_source(arena, source, true, error);
}
