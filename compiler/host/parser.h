// What the two halves of the parser share.
//
// It descends recursively and backs up in one place only, over the header of a `with`, so its time
// is linear. The first mistake is recorded and moves the parser to the end of the input, where
// every rule ends by itself. Rules therefore never fail, and never return NULL.
#pragma once

#include "compiler/host/lexer.h"

typedef struct {
    Arena *arena;
    Arena *scratch;
    const PySource *source;
    const PyToken *token; // the next one
    const PyToken *end;
    const PyToken *mistake_token;
    const char *mistake;
    int nesting;
    bool in_pattern;
    bool saw_yield; // in the function being parsed
} PyParser;

void parser_refuse(PyParser *parser, const PyToken *token, const char *message);
void parser_refuse_next(PyParser *parser, const char *expected);

// `spelling` is a symbol, a keyword or a soft keyword.
bool parser_token_is(const PyToken *token, const char *spelling);
bool parser_at(const PyParser *parser, const char *spelling);
bool parser_accept(PyParser *parser, const char *spelling);
bool parser_accept_kind(PyParser *parser, PyTokenKind kind);
void parser_expect(PyParser *parser, const char *spelling);
const char *parser_expect_name(PyParser *parser);

// A node at the next token. Once its children are set, `parser_finish` checks its depth.
PyNode *parser_begin(PyParser *parser, PyNodeKind kind);
PyNode *parser_finish(PyParser *parser, PyNode *node);
void parser_add(PyParser *parser, PyNodes *list, const PyNode *node);

bool parser_at_expression(const PyParser *parser);
PyNode *parse_name(PyParser *parser);
PyNode *parse_expression(PyParser *parser);
PyNode *parse_item(PyParser *parser);  // also `*x` and `x := y`
PyNode *parse_items(PyParser *parser); // also a tuple without brackets, and `yield`
PyNode *parse_target(PyParser *parser);
PyNode *parse_targets(PyParser *parser);
void parser_check_target(PyParser *parser, const PyToken *start, const PyNode *target);
void parse_arguments(PyParser *parser, PyNodes *arguments); // after "(", through ")"
void parse_parameters(PyParser *parser, PyNodes *parameters, bool annotated);
PyNode *parse_strings(PyParser *parser);
