#include "compiler/host/runtime.h"
#include "tests/unit/fuzz.h"
#include "tests/unit/host/evaluation.h"

static const PyNode *parse(const char *text, Error *error) {
    return py_parse_module(test_arena(), "m.py", text, strlen(text), error);
}

static bool print_tree(const PyNode *node, void *context) {
    Text *out = context;
    text_append(out, out->length ? " " : "");
    if (node->kind == NODE_NAME) {
        text_append(out, node->name);
        return true;
    }
    bool has_operator =
        node->kind == NODE_BINARY || node->kind == NODE_UNARY || node->kind == NODE_BOOLEAN;
    text_format(out, "(%s",
                has_operator ? py_operator_spelling(node->op) : py_node_description(node->kind));
    py_visit_children(node, print_tree, out);
    text_append(out, ")");
    return true;
}

TEST(parser_follows_precedence) {
    static const char *const cases[][2] = {
        {"a - b - c * d", "(- (- a b) (* c d))"},
        {"-a ** -b ** c", "(- (** a (- (** b c))))"},
        {"a | b ^ c & d << e + f", "(| a (^ b (& c (<< d (+ e f)))))"},
        {"not a in b and c or d is not e", "(or (and (not (in a b)) c) (is not d e))"},
        {"a < b & c <= d", "(a chained comparison a (& b c) d)"},
        {"a if b else c if d else e", "(a conditional b a (a conditional d c e))"},
        {"a[b:, :]", "(a subscript a (a tuple (a slice b) (a slice)))"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const PyNode *module = parse(cases[i][0], error);
        assert_ok(module);
        Text tree = {.arena = arena};
        print_tree(module->body.items[0]->value, &tree);
        assert_string_equal(text_string(&tree), cases[i][1]);
    }
}

TEST(parser_takes_every_version_of_the_grammar) {
    assert_ok(parse(test_read(test_root("tests/data/host/grammar.txt")), error));
}

TEST(parser_takes_files_as_people_save_them) {
    assert_x("\xef\xbb\xbfif 1:\r\n\tgröße = '''a\r\nb'''\r\n\r\n\tX = größe", "'a\\nb'");
    assert_x("# coding: latin-1\rX = '\xe9'\r", "'é'");
    assert_x("\fX = 1 + \\\n   2 # end", "3");
}

TEST(parser_says_where_and_what) {
    assert_null(parse("if x:\n    é = (1 2)\n", error));
    assert_string_equal(error->location.file, "m.py");
    assert_int_equal(error->location.line, 2);
    assert_int_equal(error->location.column, 12);
    assert_lacks(error->cause, "m.py");
    assert_string_equal(error->message, "m.py:2:12: expected ')', found '2'\n"
                                        "    é = (1 2)\n"
                                        "           ^");
    static const char *const cases[][2] = {
        {"x = (1,\n2\n", "1:5: this bracket is never closed"},
        {"x = [1)\n", "1:7: this bracket closes none"},
        {"x = 'a\n", "1:5: this string is never closed"},
        {"x = f'{a'\n", "never closed"},
        {"x = f'}'\n", "writes '}' as '}}'"},
        {"if x:\npass\n", "2:1: expected an indented block"},
        {"if x:\n    a\n  b\n", "3:3: this indentation matches no"},
        {"if x:\n\ta\n        b\n", "mixes tabs and spaces"},
        {" x\n", "found an indentation"},
        {"f(x) = 1\n", "cannot assign to a call"},
        {"f(a=1, b)\n", "1:8: a positional argument follows"},
        {"x = 012\n", "not a valid number"},
        {"x = \xe2\x80\x9c"
         "a\n",
         "1:5: this character cannot appear"},
        {"\nx = '\xff'\n", "m.py:2: byte 0xff is not UTF-8"},
        {"try:\n    pass\n", "expected 'except' or 'finally'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_fails(parse(cases[i][0], error), ERROR_INPUT, cases[i][1]);
}

static const char *nest(const char *before, const char *middle, const char *after, int count) {
    Text text = {.arena = test_arena()};
    for (int i = 0; i < count; i++)
        text_append(&text, before);
    text_append(&text, middle);
    for (int i = 0; i < count; i++)
        text_append(&text, after);
    return text_string(&text);
}

TEST(parser_refuses_deep_nesting) {
    assert_ok(parse(nest("(", "1", ")", 200), error));
    assert_fails(parse(nest("(", "1", ")", 201), error), ERROR_INPUT, "more than 200 deep");
    assert_fails(parse(nest("f'{", "1", "}'", 5000), error), ERROR_INPUT, "more than 200 deep");
    static const char *const chains[][3] = {
        {"-", "1", ""},           {"", "1", "+1"},
        {"", "a", ".b"},          {"2**", "1", ""},
        {"lambda:", "1", ""},     {"1 if 1 else ", "1", ""},
        {"lambda a=", "1", ":1"}, {"", "if a:b\n", "elif a:b\n"}};
    for (int i = 0; i < COUNT_OF(chains); i++)
        assert_fails(parse(nest(chains[i][0], chains[i][1], chains[i][2], 5000), error),
                     ERROR_INPUT, "more than 1000 deep");
    // These would never finish if a rule went over its operand twice.
    assert_ok(parse(nest("a<(", "1", ")<b", 150), error));
    assert_ok(parse(arena_format(arena, "with %s as b: pass", nest("(", "a", ")", 150)), error));
}

// What parses is also run, with few steps to spend.
static void run_everything(Arena *arena, const char *text, Error *error) {
    PyLibrary *library = py_library_create();
    py_library_add_module(library, "fuzzed", text);
    PyEvaluator *py = py_evaluator_create(library, arena, NULL, error);
    PyModule *module = py_import(py, "fuzzed");
    for (int i = 0; module && i < module->file->mentions.count; i++) {
        py->steps = PY_MAX_STEPS - 20000;
        PyValue *value = py_global(py, module, module->file->mentions.items[i].name);
        if (value && value->kind == PY_FUNCTION)
            value = py_call(py, value, (PyCall){0});
        if (value)
            py_repr(py, value);
        assert_int_equal(py->depth + py->call_depth + py->probes, 0);
    }
    py_library_destroy(library);
}

// A few whole top-level statements, which keeps a round short.
static Text excerpt(Fuzzer *fuzzer, Arena *arena, const char *text) {
    const char *start = strstr(text + random_below(&fuzzer->random, strlen(text)), "\n\n\n");
    start = start ? start : text;
    const char *end = strstr(start + 3, "\n\n\n");
    Text seed = {.arena = arena};
    text_append(&seed, "import copy, functools, itertools, math, triton.language as tl\n"
                       "from dataclasses import *\nfrom enum import *\nraises = print\n");
    text_append_bytes(&seed, start, end ? (size_t)(end - start) : strlen(start));
    return seed;
}

TEST(fuzz_python) {
    static const char *const words[] = {
        "(",      ")",    "[",     "]",    "{",      "}",       "'",       "\"\"\"", "f'{",
        "\\",     "\n",   "\t",    ":",    ",",      "*",       "**",      "=",      ":=",
        "0",      "-1",   "1e308", "None", "2**126", "-2**127", "[]",      "{}",     "''",
        "lambda", " if ", " for ", " in ", "yield ", "del ",    "global ", "with (", "match ",
        "range",  "dict", "items", "type", "_wrap",  "tl.int8", "é",       "...",    NULL};
    const char *texts[] = {test_read(test_root("tests/data/host/behaviour.py")),
                           test_read(test_root("tests/data/host/grammar.txt"))};
    int accepted = 0, refused = 0;
    for (Fuzzer fuzzer = fuzz_start(3000); fuzz_continues(&fuzzer);) {
        Arena round = {0};
        Text seed = excerpt(&fuzzer, &round, texts[random_below(&fuzzer.random, 2)]);
        Text input = fuzz_mutate(&fuzzer, &round, seed, words);
        if (py_parse_module(&round, "m.py", text_string(&input), input.length, error)) {
            run_everything(&round, text_string(&input), error);
            accepted++;
        } else {
            assert_int_equal(error->kind, ERROR_INPUT);
            assert_contains(error->message, "m.py:");
            refused++;
        }
        arena_release(&round);
    }
    assert_true(accepted > 100 && refused > 100);
}
