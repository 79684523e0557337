// String literals: neighbours are joined, and an f-string is split into text and fields.
#include "compiler/host/parser.h"

typedef struct {
    PyNode *node;
    Text pending; // since the last field
} Pieces;

static Pieces begin_pieces(PyParser *parser) {
    return (Pieces){parser_begin(parser, NODE_FORMAT_STRING), {.arena = parser->scratch}};
}

static void flush_text(PyParser *parser, Pieces *pieces) {
    if (!pieces->pending.length)
        return;
    PyNode *text = parser_begin(parser, NODE_STRING);
    text->name = arena_string(parser->arena, text_string(&pieces->pending));
    parser_add(parser, &pieces->node->items, text);
    pieces->pending = (Text){.arena = parser->scratch};
}

static void parse_pieces(PyParser *parser, Pieces *pieces);

static void parse_field(PyParser *parser, Pieces *pieces) {
    PyNode *field = parser_begin(parser, NODE_FORMATTED);
    const char *start = parser->token++->text + 1;
    field->value = parse_items(parser);
    if (parser_accept(parser, "=")) {
        text_append_bytes(&pieces->pending, start, (size_t)(parser->token->text - start));
        field->integer = parser_at(parser, ":") ? 0 : 'r';
    }
    if (parser_accept(parser, "!")) {
        if (parser_at(parser, "r") || parser_at(parser, "s") || parser_at(parser, "a"))
            field->integer = (unsigned char)*parser->token++->text;
        else
            parser_refuse_next(parser, "'r', 's' or 'a'");
    }
    if (parser_accept(parser, ":")) {
        Pieces format = begin_pieces(parser);
        parse_pieces(parser, &format);
        flush_text(parser, &format);
        field->right = parser_finish(parser, format.node);
    }
    parser_expect(parser, "}");
    flush_text(parser, pieces);
    parser_add(parser, &pieces->node->items, parser_finish(parser, field));
}

static void parse_pieces(PyParser *parser, Pieces *pieces) {
    for (;;) {
        if (parser->token->kind == TOKEN_FORMAT_TEXT)
            py_decode_string(parser->token++, &pieces->pending);
        else if (parser_at(parser, "{"))
            parse_field(parser, pieces);
        else
            return;
    }
}

PyNode *parse_strings(PyParser *parser) {
    Pieces pieces = begin_pieces(parser);
    bool is_bytes = parser->token->is_bytes;
    while (parser->token->kind == TOKEN_STRING || parser->token->kind == TOKEN_FORMAT_START) {
        const PyToken *token = parser->token++;
        if (token->is_bytes != is_bytes) {
            parser_refuse(parser, token, "bytes and text cannot be joined");
        } else if (token->kind == TOKEN_STRING) {
            py_decode_string(token, &pieces.pending);
        } else {
            parse_pieces(parser, &pieces);
            if (!parser_accept_kind(parser, TOKEN_FORMAT_END))
                parser_refuse_next(parser, "the end of the string");
        }
    }
    if (pieces.node->items.count) {
        flush_text(parser, &pieces);
    } else {
        pieces.node->kind = is_bytes ? NODE_OTHER_LITERAL : NODE_STRING;
        pieces.node->name = arena_string(parser->arena, text_string(&pieces.pending));
    }
    return parser_finish(parser, pieces.node);
}
