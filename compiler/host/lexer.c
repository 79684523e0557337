#include "compiler/host/lexer.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

// The same limits as CPython's.
enum { MAX_BRACKETS = 200, MAX_INDENTS = 100 };

// Tabs are measured in two ways, and indentation must make sense under both.
typedef struct {
    int wide;
    int narrow;
} Indent;

typedef struct {
    Arena *arena;
    const PySource *source;
    PyTokens *tokens;
    Error *error;
    const char *at;
    const char *line_start;
    int line;
    int brackets[MAX_BRACKETS]; // the tokens that are still open
    int bracket_count;
    Indent indents[MAX_INDENTS];
    int indent_count;
} Lexer;

typedef struct {
    PyToken start;
    char mark;
    int marks; // 1 or 3
    bool is_format;
} Quote;

static const char *const KEYWORDS[] = {
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};

static const char *const LONG_SYMBOLS[] = {"**=", "//=", ">>=", "<<=", "...", "**", "//", ">>",
                                           "<<",  "<=",  ">=",  "==",  "!=",  "->", ":=", "+=",
                                           "-=",  "*=",  "/=",  "%=",  "&=",  "|=", "^=", "@="};

static PyToken begin_token(const Lexer *lexer, PyTokenKind kind) {
    return (PyToken){.kind = kind,
                     .text = lexer->at,
                     .line = lexer->line,
                     .column = (int)(lexer->at - lexer->line_start) + 1};
}

static void end_token(Lexer *lexer, PyToken token) {
    token.length = (int)(lexer->at - token.text);
    LIST_PUSH(lexer->arena, lexer->tokens, token);
}

static void emit(Lexer *lexer, PyTokenKind kind, int length) {
    PyToken token = begin_token(lexer, kind);
    lexer->at += length;
    end_token(lexer, token);
}

static bool refuse_at(const Lexer *lexer, PyToken token, const char *message) {
    fail(lexer->error, ERROR_INPUT, "%s", message);
    return py_locate_error(lexer->error, lexer->source, token.line, token.column);
}

static bool refuse(const Lexer *lexer, const char *message) {
    return refuse_at(lexer, begin_token(lexer, TOKEN_END), message);
}

static void advance(Lexer *lexer) {
    if (*lexer->at++ == '\n') {
        lexer->line++;
        lexer->line_start = lexer->at;
    }
}

static void skip_blanks(Lexer *lexer, bool across_lines) {
    for (;;) {
        lexer->at += strspn(lexer->at, " \t\f");
        if (*lexer->at == '#')
            lexer->at += strcspn(lexer->at, "\n");
        if (lexer->at[0] == '\\' && lexer->at[1] == '\n')
            lexer->at++;
        else if (*lexer->at != '\n' || !across_lines)
            return;
        advance(lexer);
    }
}

// Beyond ASCII, all is taken for a letter but what word processors put in place of spaces, quotes
// and dashes.
static bool is_name_character(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (*bytes < 0x80)
        return isalnum(*bytes) || *bytes == '_';
    bool is_hard_space = bytes[0] == 0xc2 && bytes[1] == 0xa0;
    bool is_punctuation = bytes[0] == 0xe2 && bytes[1] == 0x80 && bytes[2] != 0xbf;
    return !is_hard_space && !is_punctuation;
}

static bool is_keyword(const char *text, int length) {
    for (int i = 0; i < COUNT_OF(KEYWORDS); i++)
        if (KEYWORDS[i][0] == *text && !strncmp(KEYWORDS[i], text, (size_t)length) &&
            !KEYWORDS[i][length])
            return true;
    return false;
}

static bool is_string_prefix(const char *text, int length) {
    static const char *const prefixes[] = {"", "r", "u", "b", "f", "br", "rb", "fr", "rf"};
    for (int i = 0; i < COUNT_OF(prefixes); i++)
        if (!strncasecmp(prefixes[i], text, (size_t)length) && !prefixes[i][length])
            return true;
    return false;
}

static void lex_number(Lexer *lexer) {
    static const char digits[] = "0123456789_";
    const char *end = lexer->at;
    if (end[0] == '0' && end[1] && strchr("xXoObB", end[1])) {
        end += 2 + strspn(end + 2, tolower(end[1]) == 'x' ? "0123456789abcdefABCDEF_" : digits);
    } else {
        end += strspn(end, digits);
        if (*end == '.')
            end += 1 + strspn(end + 1, digits);
        if (*end == 'e' || *end == 'E') {
            const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
            if (isdigit((unsigned char)*exponent))
                end = exponent + strspn(exponent, digits);
        }
        end += *end == 'j' || *end == 'J';
    }
    emit(lexer, TOKEN_NUMBER, (int)(end - lexer->at));
}

static bool open_bracket(Lexer *lexer) {
    if (lexer->bracket_count == MAX_BRACKETS)
        return refuse(lexer, "brackets are nested more than 200 deep");
    lexer->brackets[lexer->bracket_count++] = lexer->tokens->count;
    emit(lexer, TOKEN_SYMBOL, 1);
    return true;
}

static const PyToken *last_open_bracket(const Lexer *lexer) {
    return &lexer->tokens->items[lexer->brackets[lexer->bracket_count - 1]];
}

static bool close_bracket(Lexer *lexer) {
    char opener = (char)(*lexer->at == ')' ? '(' : *lexer->at == ']' ? '[' : '{');
    if (!lexer->bracket_count || *last_open_bracket(lexer)->text != opener)
        return refuse(lexer, "this bracket closes none of its kind");
    lexer->bracket_count--;
    emit(lexer, TOKEN_SYMBOL, 1);
    return true;
}

static bool lex_symbol(Lexer *lexer) {
    if (strchr("([{", *lexer->at))
        return open_bracket(lexer);
    if (strchr(")]}", *lexer->at))
        return close_bracket(lexer);
    if (!strchr("+-*/%@&|^~<>=.,:;!", *lexer->at))
        return refuse(lexer, "this character cannot appear outside a string or comment");
    size_t length = 1;
    for (int i = 0; i < COUNT_OF(LONG_SYMBOLS) && length == 1; i++)
        if (*LONG_SYMBOLS[i] == *lexer->at &&
            !strncmp(lexer->at, LONG_SYMBOLS[i], strlen(LONG_SYMBOLS[i])))
            length = strlen(LONG_SYMBOLS[i]);
    emit(lexer, TOKEN_SYMBOL, (int)length);
    return true;
}

static bool at_closing_quote(const Lexer *lexer, const Quote *quote) {
    for (int i = 0; i < quote->marks; i++)
        if (lexer->at[i] != quote->mark)
            return false;
    return true;
}

// Moves past a backslash and what it protects.
static void skip_escape(Lexer *lexer, const Quote *quote) {
    lexer->at++;
    if (quote->is_format && !quote->start.is_raw && !strncmp(lexer->at, "N{", 2)) {
        lexer->at += strcspn(lexer->at, "}\n");
        lexer->at += *lexer->at == '}';
    } else if (*lexer->at && !(quote->is_format && strchr("{}", *lexer->at))) {
        advance(lexer);
    }
}

// Stops at the closing quote or, in an f-string, at a brace.
static bool skip_string_text(Lexer *lexer, const Quote *quote, bool in_field) {
    while (!at_closing_quote(lexer, quote)) {
        char next = *lexer->at;
        if (!next || (next == '\n' && quote->marks == 1 && !in_field))
            return refuse_at(lexer, quote->start, "this string is never closed");
        if (quote->is_format && (next == '{' || next == '}'))
            break;
        if (next == '\\')
            skip_escape(lexer, quote);
        else
            advance(lexer);
    }
    return true;
}

static bool lex_token(Lexer *lexer);
static bool lex_format_text(Lexer *lexer, const Quote *quote, bool in_field);

static bool lex_field(Lexer *lexer, const Quote *quote) {
    TRY(open_bracket(lexer));
    for (int depth = lexer->bracket_count; lexer->bracket_count >= depth;) {
        skip_blanks(lexer, true);
        if (!*lexer->at)
            return refuse_at(lexer, quote->start, "this string is never closed");
        if (*lexer->at == ':' && lexer->bracket_count == depth) {
            emit(lexer, TOKEN_SYMBOL, 1);
            TRY(lex_format_text(lexer, quote, true));
            return *lexer->at == '}' ? close_bracket(lexer) : refuse(lexer, "expected '}'");
        }
        TRY(lex_token(lexer));
    }
    return true;
}

static bool lex_format_text(Lexer *lexer, const Quote *quote, bool in_field) {
    for (;;) {
        PyToken text = begin_token(lexer, TOKEN_FORMAT_TEXT);
        text.is_raw = quote->start.is_raw;
        TRY(skip_string_text(lexer, quote, in_field));
        char stop = *lexer->at;
        bool is_doubled = stop != quote->mark && !in_field && lexer->at[1] == stop;
        lexer->at += is_doubled;
        if (lexer->at > text.text)
            end_token(lexer, text);
        if (is_doubled)
            lexer->at++;
        else if (stop == '{')
            TRY(lex_field(lexer, quote));
        else
            return stop != '}' || in_field || refuse(lexer, "an f-string writes '}' as '}}'");
    }
}

static bool lex_string(Lexer *lexer, int prefix_length) {
    Quote quote = {.start = begin_token(lexer, TOKEN_STRING)};
    for (; prefix_length; prefix_length--, lexer->at++) {
        quote.start.is_raw |= tolower(*lexer->at) == 'r';
        quote.start.is_bytes |= tolower(*lexer->at) == 'b';
        quote.is_format |= tolower(*lexer->at) == 'f';
    }
    quote.mark = *lexer->at;
    quote.marks = lexer->at[1] == quote.mark && lexer->at[2] == quote.mark ? 3 : 1;
    lexer->at += quote.marks;
    if (quote.is_format) {
        quote.start.kind = TOKEN_FORMAT_START;
        end_token(lexer, quote.start);
        TRY(lex_format_text(lexer, &quote, false));
        emit(lexer, TOKEN_FORMAT_END, quote.marks);
        return true;
    }
    quote.start.text = lexer->at;
    TRY(skip_string_text(lexer, &quote, false));
    end_token(lexer, quote.start);
    lexer->at += quote.marks;
    return true;
}

static bool lex_token(Lexer *lexer) {
    const char *at = lexer->at;
    if (isdigit((unsigned char)at[*at == '.'])) {
        lex_number(lexer);
        return true;
    }
    int length = 0;
    while (is_name_character(at + length))
        length++;
    if ((at[length] == '"' || at[length] == '\'') && is_string_prefix(at, length))
        return lex_string(lexer, length);
    if (!length)
        return lex_symbol(lexer);
    emit(lexer, is_keyword(at, length) ? TOKEN_KEYWORD : TOKEN_NAME, length);
    return true;
}

static Indent measure_indent(const char *at) {
    Indent indent = {0};
    for (; *at == ' ' || *at == '\t' || *at == '\f'; at++) {
        indent.wide = *at == '\t' ? indent.wide / 8 * 8 + 8 : indent.wide + 1;
        indent.narrow++;
        if (*at == '\f')
            indent = (Indent){0};
    }
    return indent;
}

static bool change_indent(Lexer *lexer, Indent indent) {
    static const char mixed[] = "this indentation mixes tabs and spaces unlike the lines above";
    const Indent *top = &lexer->indents[lexer->indent_count];
    if (indent.wide > top->wide) {
        if (indent.narrow <= top->narrow)
            return refuse(lexer, mixed);
        if (lexer->indent_count + 1 == MAX_INDENTS)
            return refuse(lexer, "blocks are nested more than 100 deep");
        lexer->indents[++lexer->indent_count] = indent;
        emit(lexer, TOKEN_INDENT, 0);
        return true;
    }
    for (; indent.wide < top->wide; top--, lexer->indent_count--)
        emit(lexer, TOKEN_DEDENT, 0);
    if (indent.wide != top->wide)
        return refuse(lexer, "this indentation matches no enclosing block");
    return indent.narrow == top->narrow || refuse(lexer, mixed);
}

static bool lex_logical_line(Lexer *lexer, bool is_expression) {
    for (;;) {
        skip_blanks(lexer, is_expression || lexer->bracket_count);
        if (!*lexer->at || *lexer->at == '\n')
            break;
        TRY(lex_token(lexer));
    }
    if (lexer->bracket_count)
        return refuse_at(lexer, *last_open_bracket(lexer), "this bracket is never closed");
    return true;
}

static bool lex_lines(Lexer *lexer) {
    while (*lexer->at) {
        Indent indent = measure_indent(lexer->at);
        skip_blanks(lexer, false);
        if (*lexer->at && *lexer->at != '\n') {
            TRY(change_indent(lexer, indent));
            TRY(lex_logical_line(lexer, false));
            emit(lexer, TOKEN_NEWLINE, 0);
        }
        if (*lexer->at)
            advance(lexer);
    }
    return change_indent(lexer, (Indent){0});
}

bool py_tokenize(Arena *arena, const PySource *source, bool is_expression, PyTokens *tokens,
                 Error *error) {
    Lexer lexer = {.arena = arena,
                   .source = source,
                   .tokens = tokens,
                   .error = error,
                   .at = source->text,
                   .line_start = source->text,
                   .line = 1};
    TRY(is_expression ? lex_logical_line(&lexer, true) : lex_lines(&lexer));
    // What is missing at the end is reported on the last line, not on the empty one after it.
    PyToken end = begin_token(&lexer, TOKEN_END);
    if (end.line > 1) {
        py_source_line(source, --end.line, &end.column);
        end.column++;
    }
    end_token(&lexer, end);
    return true;
}
