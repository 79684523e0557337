// Source text to tokens, for the parser alone.
#pragma once

#include "base/text.h"
#include "compiler/host/ast.h"

typedef enum {
    TOKEN_END,
    TOKEN_NEWLINE,
    TOKEN_INDENT,
    TOKEN_DEDENT,
    TOKEN_NAME,
    TOKEN_KEYWORD,
    TOKEN_SYMBOL,
    TOKEN_NUMBER,
    TOKEN_STRING, // its text is what lies between the quotes
    // An f-string is START, then TEXT and fields, then END. A field is "{", an expression's tokens,
    // perhaps "=", "!" and a name, ":" and more TEXT and fields, and "}".
    TOKEN_FORMAT_START,
    TOKEN_FORMAT_TEXT,
    TOKEN_FORMAT_END,
} PyTokenKind;

typedef struct {
    PyTokenKind kind;
    int length;
    const char *text;
    int line;
    int column;
    bool is_raw;
    bool is_bytes;
} PyToken;

typedef LIST(PyToken) PyTokens;

// Decodes a file by its byte order mark or its coding line, and takes any style of line end.
MUST_CHECK PySource *py_decode_source(Arena *arena, const char *path, const char *text,
                                      size_t length, Error *error);

// The last token is TOKEN_END. In a lone expression, line ends and indentation mean nothing.
MUST_CHECK bool py_tokenize(Arena *arena, const PySource *source, bool is_expression,
                            PyTokens *tokens, Error *error);

// Sets the kind and value of `node`. False if the number is malformed.
bool py_decode_number(Arena *scratch, const PyToken *token, PyNode *node);
// Appends the characters that a STRING or FORMAT_TEXT token stands for.
void py_decode_string(const PyToken *token, Text *out);
void py_append_character(Text *out, unsigned code);
