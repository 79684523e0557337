#include "compiler/host/parser.h"

// How tightly operators bind, loosest first.
typedef enum {
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_COMPARISON,
    LEVEL_BIT_OR,
    LEVEL_BIT_XOR,
    LEVEL_BIT_AND,
    LEVEL_SHIFT,
    LEVEL_SUM,
    LEVEL_PRODUCT,
    LEVEL_SIGN,
    LEVEL_POWER,
} Level;

typedef PyNode *Rule(PyParser *parser);

static PyNode *parse_operators(PyParser *parser, Level loosest);

static Level level_of(PyOperator op) {
    static const Level levels[] = {[PY_OP_ADD] = LEVEL_SUM,
                                   [PY_OP_SUBTRACT] = LEVEL_SUM,
                                   [PY_OP_MULTIPLY] = LEVEL_PRODUCT,
                                   [PY_OP_DIVIDE] = LEVEL_PRODUCT,
                                   [PY_OP_MODULO] = LEVEL_PRODUCT,
                                   [PY_OP_FLOOR_DIVIDE] = LEVEL_PRODUCT,
                                   [PY_OP_POWER] = LEVEL_POWER,
                                   [PY_OP_MATRIX_PRODUCT] = LEVEL_PRODUCT,
                                   [PY_OP_SHIFT_LEFT] = LEVEL_SHIFT,
                                   [PY_OP_SHIFT_RIGHT] = LEVEL_SHIFT,
                                   [PY_OP_BIT_AND] = LEVEL_BIT_AND,
                                   [PY_OP_BIT_OR] = LEVEL_BIT_OR,
                                   [PY_OP_BIT_XOR] = LEVEL_BIT_XOR,
                                   [PY_OP_AND] = LEVEL_AND,
                                   [PY_OP_OR] = LEVEL_OR,
                                   [PY_OP_NOT] = LEVEL_NOT,
                                   [PY_OP_NEGATE] = LEVEL_SIGN,
                                   [PY_OP_PLUS] = LEVEL_SIGN,
                                   [PY_OP_INVERT] = LEVEL_SIGN};
    return py_operator_is_comparison(op) ? LEVEL_COMPARISON : levels[op];
}

// A node that starts where `first` does.
static PyNode *begin_at(PyParser *parser, PyNodeKind kind, const PyNode *first) {
    PyNode *node = parser_begin(parser, kind);
    node->line = first->line;
    node->column = first->column;
    return node;
}

static void enter(PyParser *parser) {
    if (++parser->nesting > PY_MAX_DEPTH)
        parser_refuse(parser, parser->token, "this code is nested more than 1000 deep");
}

static PyNode *leave(PyParser *parser, PyNode *node) {
    parser->nesting--;
    return node;
}

bool parser_at_expression(const PyParser *parser) {
    static const char *const openers[] = {"(",   "[",   "{",      "-",     "+",    "~",    "*",
                                          "...", "not", "lambda", "await", "None", "True", "False"};
    PyTokenKind kind = parser->token->kind;
    if (kind == TOKEN_NAME || (kind >= TOKEN_NUMBER && kind <= TOKEN_FORMAT_START))
        return true;
    for (int i = 0; i < COUNT_OF(openers); i++)
        if (parser_at(parser, openers[i]))
            return true;
    return false;
}

PyNode *parse_name(PyParser *parser) {
    PyNode *node = parser_begin(parser, NODE_NAME);
    node->name = parser_expect_name(parser);
    return node;
}

// One item alone, or a tuple if a comma follows it.
static PyNode *continue_tuple(PyParser *parser, PyNode *first, Rule *parse_next) {
    if (!parser_at(parser, ","))
        return first;
    PyNode *tuple = begin_at(parser, NODE_TUPLE, first);
    parser_add(parser, &tuple->items, first);
    while (parser_accept(parser, ",") && parser_at_expression(parser))
        parser_add(parser, &tuple->items, parse_next(parser));
    return parser_finish(parser, tuple);
}

static bool at_comprehension(const PyParser *parser) {
    return parser_at(parser, "for") || parser_at(parser, "async");
}

static PyNode *parse_comprehension(PyParser *parser, PyNode *node, const PyNode *element) {
    node->value = element;
    while (at_comprehension(parser)) {
        PyNode *clause = parser_begin(parser, NODE_GENERATOR_CLAUSE);
        parser_accept(parser, "async");
        parser_expect(parser, "for");
        clause->target = parse_targets(parser);
        parser_expect(parser, "in");
        clause->value = parse_operators(parser, LEVEL_OR);
        while (parser_accept(parser, "if"))
            parser_add(parser, &clause->items, parse_operators(parser, LEVEL_OR));
        parser_add(parser, &node->items, parser_finish(parser, clause));
    }
    return parser_finish(parser, node);
}

// What follows the first item of a list, set or dict.
static PyNode *continue_display(PyParser *parser, PyNode *node, const PyNode *first,
                                Rule *parse_next, const char *closer) {
    if (at_comprehension(parser)) {
        node->kind = node->kind == NODE_LIST  ? NODE_LIST_COMPREHENSION
                     : node->kind == NODE_SET ? NODE_SET_COMPREHENSION
                                              : NODE_DICT_COMPREHENSION;
        parse_comprehension(parser, node, first);
    } else {
        parser_add(parser, &node->items, first);
        while (parser_accept(parser, ",") && !parser_at(parser, closer))
            parser_add(parser, &node->items, parse_next(parser));
    }
    parser_expect(parser, closer);
    return parser_finish(parser, node);
}

static PyNode *continue_pair(PyParser *parser, const PyNode *key) {
    PyNode *pair = begin_at(parser, NODE_PAIR, key);
    pair->left = key;
    parser_expect(parser, ":");
    pair->right = parse_expression(parser);
    return parser_finish(parser, pair);
}

static PyNode *parse_pair(PyParser *parser) {
    if (!parser_at(parser, "**"))
        return continue_pair(parser, parse_expression(parser));
    PyNode *pair = parser_begin(parser, NODE_PAIR);
    parser->token++;
    pair->right = parse_operators(parser, LEVEL_BIT_OR);
    return parser_finish(parser, pair);
}

static PyNode *parse_braces(PyParser *parser, PyNode *node) {
    if (parser_at(parser, "**"))
        return continue_display(parser, node, parse_pair(parser), parse_pair, "}");
    const PyNode *first = parse_item(parser);
    if (parser_at(parser, ":"))
        return continue_display(parser, node, continue_pair(parser, first), parse_pair, "}");
    node->kind = NODE_SET;
    return continue_display(parser, node, first, parse_item, "}");
}

static PyNode *parse_parentheses(PyParser *parser, PyNode *node) {
    PyNode *inner = parse_items(parser);
    if (at_comprehension(parser)) {
        node->kind = NODE_GENERATOR;
        inner = parse_comprehension(parser, node, inner);
    }
    parser_expect(parser, ")");
    return inner;
}

static PyNode *parse_atom(PyParser *parser) {
    const PyToken *token = parser->token;
    if (token->kind == TOKEN_NAME)
        return parse_name(parser);
    if (token->kind == TOKEN_STRING || token->kind == TOKEN_FORMAT_START)
        return parse_strings(parser);
    PyNode *node = parser_begin(parser, NODE_NONE);
    if (parser_accept_kind(parser, TOKEN_NUMBER)) {
        if (!py_decode_number(parser->scratch, token, node))
            parser_refuse(parser, token, "this is not a valid number");
    } else if (parser_accept(parser, "(")) {
        node->kind = NODE_TUPLE;
        if (!parser_accept(parser, ")"))
            return parse_parentheses(parser, node);
    } else if (parser_accept(parser, "[")) {
        node->kind = NODE_LIST;
        if (!parser_accept(parser, "]"))
            return continue_display(parser, node, parse_item(parser), parse_item, "]");
    } else if (parser_accept(parser, "{")) {
        node->kind = NODE_DICT;
        if (!parser_accept(parser, "}"))
            return parse_braces(parser, node);
    } else if (parser_accept(parser, "True") || parser_accept(parser, "False")) {
        node->kind = NODE_BOOL;
        node->integer = *token->text == 'T';
    } else if (parser_accept(parser, "...")) {
        node->kind = NODE_ELLIPSIS;
    } else if (!parser_accept(parser, "None")) {
        parser_refuse_next(parser, "an expression");
    }
    return node;
}

static PyNode *parse_argument(PyParser *parser) {
    bool is_named = parser->token->kind == TOKEN_NAME && parser_token_is(parser->token + 1, "=");
    if (is_named || parser_at(parser, "**") || parser_at(parser, "*")) {
        PyNode *node = parser_begin(parser, parser_at(parser, "*") ? NODE_STARRED : NODE_KEYWORD);
        if (is_named)
            node->name = parser_expect_name(parser);
        parser->token++;
        node->value = parse_expression(parser);
        return parser_finish(parser, node);
    }
    PyNode *value = parse_item(parser);
    if (at_comprehension(parser))
        return parse_comprehension(parser, begin_at(parser, NODE_GENERATOR, value), value);
    return value;
}

void parse_arguments(PyParser *parser, PyNodes *arguments) {
    bool after_keyword = false;
    while (!parser_at(parser, ")")) {
        const PyToken *start = parser->token;
        const PyNode *argument = parse_argument(parser);
        if (after_keyword && argument->kind != NODE_KEYWORD && argument->kind != NODE_STARRED)
            parser_refuse(parser, start, "a positional argument follows a keyword argument");
        after_keyword |= argument->kind == NODE_KEYWORD;
        parser_add(parser, arguments, argument);
        if (!parser_accept(parser, ","))
            break;
    }
    parser_expect(parser, ")");
}

static PyNode *parse_index(PyParser *parser) {
    PyNode *first = parser_at(parser, ":") ? NULL : parse_item(parser);
    if (first && !parser_at(parser, ":"))
        return first;
    PyNode *slice = first ? begin_at(parser, NODE_SLICE, first) : parser_begin(parser, NODE_SLICE);
    slice->left = first;
    parser->token++;
    if (parser_at_expression(parser))
        slice->right = parse_expression(parser);
    if (parser_accept(parser, ":") && parser_at_expression(parser))
        slice->value = parse_expression(parser);
    return parser_finish(parser, slice);
}

static PyNode *parse_indices(PyParser *parser) {
    PyNode *first = parse_index(parser);
    if (!parser_at(parser, ",") && first->kind != NODE_STARRED)
        return first;
    PyNode *tuple = begin_at(parser, NODE_TUPLE, first);
    parser_add(parser, &tuple->items, first);
    while (parser_accept(parser, ",") && !parser_at(parser, "]"))
        parser_add(parser, &tuple->items, parse_index(parser));
    return parser_finish(parser, tuple);
}

static PyNode *parse_primary(PyParser *parser) {
    for (PyNode *value = parse_atom(parser);;) {
        PyNode *node;
        if (parser_accept(parser, ".")) {
            node = begin_at(parser, NODE_ATTRIBUTE, value);
            node->name = parser_expect_name(parser);
        } else if (parser_accept(parser, "(")) {
            node = begin_at(parser, NODE_CALL, value);
            parse_arguments(parser, &node->items);
        } else if (parser_accept(parser, "[")) {
            node = begin_at(parser, NODE_SUBSCRIPT, value);
            node->right = parse_indices(parser);
            parser_expect(parser, "]");
        } else {
            return value;
        }
        node->value = value;
        value = parser_finish(parser, node);
    }
}

static PyNode *parse_operand(PyParser *parser, Level loosest) {
    if (parser_at(parser, "await")) {
        PyNode *node = parser_begin(parser, NODE_AWAIT);
        parser->token++;
        node->value = parse_primary(parser);
        return parser_finish(parser, node);
    }
    for (PyOperator op = PY_OP_NOT; op <= PY_OP_INVERT; op++) {
        if (level_of(op) < loosest || !parser_at(parser, py_operator_spelling(op)))
            continue;
        PyNode *node = parser_begin(parser, NODE_UNARY);
        parser->token++;
        node->op = op;
        node->value = parse_operators(parser, level_of(op));
        return parser_finish(parser, node);
    }
    return parse_primary(parser);
}

// Returns how many tokens spell the next infix operator, or 0 if there is none.
static int peek_infix(const PyParser *parser, PyOperator *op) {
    if (parser->token->kind != TOKEN_SYMBOL && parser->token->kind != TOKEN_KEYWORD)
        return 0;
    bool is_not_in = parser_at(parser, "not") && parser_token_is(parser->token + 1, "in");
    if (is_not_in || (parser_at(parser, "is") && parser_token_is(parser->token + 1, "not"))) {
        *op = is_not_in ? PY_OP_NOT_IN : PY_OP_IS_NOT;
        return 2;
    }
    for (*op = PY_OP_ADD; *op <= PY_OP_OR; ++*op)
        if (parser_at(parser, py_operator_spelling(*op)))
            return 1;
    return 0;
}

static PyNode *continue_binary(PyParser *parser, const PyNode *left) {
    PyNode *node = begin_at(parser, NODE_BINARY, left);
    parser->token += peek_infix(parser, &node->op);
    Level level = level_of(node->op);
    node->left = left;
    node->right = parse_operators(parser, level == LEVEL_POWER ? LEVEL_SIGN : level + 1);
    return parser_finish(parser, node);
}

static bool at_comparison(const PyParser *parser) {
    PyOperator op;
    return peek_infix(parser, &op) && py_operator_is_comparison(op);
}

static PyNode *continue_comparison(PyParser *parser, const PyNode *left) {
    PyNode *link = continue_binary(parser, left);
    if (!at_comparison(parser))
        return link;
    PyNode *chain = begin_at(parser, NODE_COMPARISON_CHAIN, left);
    parser_add(parser, &chain->items, link);
    while (at_comparison(parser)) {
        link = continue_binary(parser, link->right);
        parser_add(parser, &chain->items, link);
    }
    return parser_finish(parser, chain);
}

static PyNode *continue_boolean(PyParser *parser, const PyNode *first, PyOperator op) {
    PyNode *node = begin_at(parser, NODE_BOOLEAN, first);
    node->op = op;
    parser_add(parser, &node->items, first);
    while (parser_accept(parser, py_operator_spelling(op)))
        parser_add(parser, &node->items, parse_operators(parser, level_of(op) + 1));
    return parser_finish(parser, node);
}

static PyNode *parse_operators(PyParser *parser, Level loosest) {
    enter(parser);
    PyNode *left = parse_operand(parser, loosest);
    PyOperator op;
    while (peek_infix(parser, &op) && level_of(op) >= loosest) {
        if (op == PY_OP_AND || op == PY_OP_OR)
            left = continue_boolean(parser, left, op);
        else if (py_operator_is_comparison(op))
            left = continue_comparison(parser, left);
        else
            left = continue_binary(parser, left);
    }
    return leave(parser, left);
}

static void parse_parameter(PyParser *parser, PyNode *parameter, bool annotated) {
    parameter->name = parser_expect_name(parser);
    if (annotated && parser_accept(parser, ":"))
        parameter->annotation = parse_item(parser);
    if (parameter->integer < PY_PARAMETER_STAR && parser_accept(parser, "="))
        parameter->value = parse_expression(parser);
    parser_finish(parser, parameter);
}

void parse_parameters(PyParser *parser, PyNodes *parameters, bool annotated) {
    PyParameterKind kind = PY_PARAMETER_PLAIN;
    bool after_slash = false;
    while (!parser_at(parser, annotated ? ")" : ":")) {
        PyNode *parameter = parser_begin(parser, NODE_PARAMETER);
        bool is_marker = false;
        if (kind == PY_PARAMETER_PLAIN && !after_slash && parser_accept(parser, "/")) {
            is_marker = after_slash = true;
            for (int i = 0; i < parameters->count; i++)
                ((PyNode *)parameters->items[i])->integer = PY_PARAMETER_POSITIONAL_ONLY;
        } else if (kind == PY_PARAMETER_PLAIN && parser_accept(parser, "*")) {
            is_marker = parser_at(parser, ",");
            parameter->integer = PY_PARAMETER_STAR;
            kind = PY_PARAMETER_KEYWORD_ONLY;
        } else {
            parameter->integer = parser_accept(parser, "**") ? PY_PARAMETER_DOUBLE_STAR : kind;
        }
        if (!is_marker) {
            parse_parameter(parser, parameter, annotated);
            parser_add(parser, parameters, parameter);
        }
        if (!parser_accept(parser, ",") || parameter->integer == PY_PARAMETER_DOUBLE_STAR)
            break;
    }
}

static PyNode *parse_lambda(PyParser *parser) {
    PyNode *node = parser_begin(parser, NODE_LAMBDA);
    parser->token++;
    node->name = "<lambda>";
    parse_parameters(parser, &node->items, false);
    parser_expect(parser, ":");
    node->value = parse_expression(parser);
    return parser_finish(parser, node);
}

static PyNode *parse_conditional(PyParser *parser) {
    PyNode *value = parse_operators(parser, LEVEL_OR);
    if (!parser_accept(parser, "if"))
        return value;
    PyNode *node = begin_at(parser, NODE_CONDITIONAL, value);
    node->left = value;
    node->test = parse_operators(parser, LEVEL_OR);
    parser_expect(parser, "else");
    node->right = parse_expression(parser);
    return parser_finish(parser, node);
}

// A pattern reads as an expression, and `pattern as name` as `name := pattern`.
static PyNode *parse_pattern(PyParser *parser) {
    PyNode *pattern = parse_operators(parser, LEVEL_BIT_OR);
    if (!parser_accept(parser, "as"))
        return pattern;
    PyNode *node = begin_at(parser, NODE_NAMED, pattern);
    node->value = pattern;
    node->target = parse_name(parser);
    return parser_finish(parser, node);
}

PyNode *parse_expression(PyParser *parser) {
    if (parser->in_pattern)
        return parse_pattern(parser);
    enter(parser);
    return leave(parser,
                 parser_at(parser, "lambda") ? parse_lambda(parser) : parse_conditional(parser));
}

static PyNode *parse_starred(PyParser *parser) {
    PyNode *node = parser_begin(parser, NODE_STARRED);
    parser->token++;
    node->value = parse_operators(parser, LEVEL_BIT_OR);
    return parser_finish(parser, node);
}

PyNode *parse_item(PyParser *parser) {
    if (parser_at(parser, "*"))
        return parse_starred(parser);
    if (parser->token->kind != TOKEN_NAME || !parser_token_is(parser->token + 1, ":="))
        return parse_expression(parser);
    PyNode *node = parser_begin(parser, NODE_NAMED);
    node->target = parse_name(parser);
    parser->token++;
    node->value = parse_expression(parser);
    return parser_finish(parser, node);
}

PyNode *parse_items(PyParser *parser) {
    if (!parser_at(parser, "yield"))
        return continue_tuple(parser, parse_item(parser), parse_item);
    PyNode *node = parser_begin(parser, NODE_YIELD);
    parser->token++;
    parser->saw_yield = true;
    node->integer = parser_accept(parser, "from");
    if (node->integer || parser_at_expression(parser))
        node->value = continue_tuple(parser, parse_item(parser), parse_item);
    return parser_finish(parser, node);
}

void parser_check_target(PyParser *parser, const PyToken *start, const PyNode *target) {
    if (target->kind == NODE_TUPLE || target->kind == NODE_LIST) {
        for (int i = 0; i < target->items.count; i++)
            parser_check_target(parser, start, target->items.items[i]);
    } else if (target->kind == NODE_STARRED) {
        parser_check_target(parser, start, target->value);
    } else if (target->kind != NODE_NAME && target->kind != NODE_ATTRIBUTE &&
               target->kind != NODE_SUBSCRIPT) {
        const char *description = py_node_description(target->kind);
        parser_refuse(parser, start,
                      arena_format(parser->scratch, "cannot assign to %s", description));
    }
}

PyNode *parse_target(PyParser *parser) {
    const PyToken *start = parser->token;
    PyNode *target =
        parser_at(parser, "*") ? parse_starred(parser) : parse_operators(parser, LEVEL_BIT_OR);
    parser_check_target(parser, start, target);
    return target;
}

PyNode *parse_targets(PyParser *parser) {
    return continue_tuple(parser, parse_target(parser), parse_target);
}
