#include "compiler/frontend/frontend.h"
#include "tests/unit/unit.h"

#define INTEGER(key, value) {.name = (key), .kind = ARGUMENT_INTEGER, .integer = (value)}
#define POINTER(key, to) {.name = (key), .kind = ARGUMENT_TENSOR, .tensor = (to)}
#define ARGUMENTS(...) \
    ((Arguments){(Argument[]){__VA_ARGS__}, sizeof((Argument[]){__VA_ARGS__}) / sizeof(Argument)})

static const Tensor floats = {DTYPE_FP32, 2, .shape = {32, 48}, .strides = {48, 1}};
static const Tensor integers = {DTYPE_INT32, 1, .shape = {256}, .strides = {1}};

static IrFunction *lower_file(Arena *arena, const char *path, const char *name, Arguments arguments,
                              Error *error) {
    PyLibrary *library = py_library_create();
    frontend_add_prelude(library);
    IrFunction *function = frontend_lower(library, arena, path, name, arguments, NULL, error);
    py_library_destroy(library);
    return function;
}

// `source` defines `kernel`, and starts on line 4.
static IrFunction *lower(Arena *arena, const char *source, Arguments arguments, Error *error) {
    const char *text =
        arena_format(arena, "import triton\nimport triton.language as tl\n@triton.jit%s", source);
    return lower_file(arena, test_write("kernel.py", text), "kernel", arguments, error);
}

static const char *printed(Arena *arena, const char *source, Arguments arguments, Error *error) {
    const IrFunction *function = lower(arena, source, arguments, error);
    assert_ok(function);
    Text text = {.arena = arena};
    ir_print(function, &text);
    return text_string(&text);
}

// The name of the function that a line defines, or NULL.
static const char *defined_name(Arena *arena, const char *line) {
    return strncmp(line, "def ", 4) ? NULL
                                    : arena_substring(arena, line + 4, strcspn(line + 4, "("));
}

TEST(frontend_refuses_with_a_located_reason) {
    const char *path = test_root("tests/data/language/refused.py");
    Arguments arguments = ARGUMENTS(POINTER("p", &floats), POINTER("q", &integers),
                                    INTEGER("n", 37), INTEGER("N", 16));
    char *rest = arena_string(arena, test_read(path));
    const char *kernel = NULL;
    int count = 0;
    for (int number = 1; rest; number++) {
        const char *line = strsep(&rest, "\n");
        const char *comment = strstr(line, "# error: ");
        if (defined_name(arena, line))
            kernel = defined_name(arena, line);
        if (!comment)
            continue;
        if (lower_file(arena, path, kernel, arguments, error))
            fail_msg("%s was accepted", kernel);
        assert_contains(error->message, arena_format(arena, "refused.py:%d:", number));
        assert_contains(error->message, line + strspn(line, " "));
        error->message[strcspn(error->message, "\n")] = 0; // the source line holds the comment
        assert_contains(error->message, comment + strlen("# error: "));
        assert_int_equal(error->kind, ERROR_COMPILE);
        count++;
    }
    assert_true(count > 40);
}

TEST(frontend_output_survives_cloning_and_prints_alike) {
    const char *groups[] = {"recorded", "traps", "control", "functions"};
    for (int i = 0; i < COUNT_OF(groups); i++) {
        const char *path = test_root(arena_format(arena, "tests/data/language/%s.py", groups[i]));
        for (char *rest = arena_string(arena, test_read(path)); rest;) {
            const char *line = strsep(&rest, "\n");
            if (!strstr(line, "(f, g, i, j, out):"))
                continue;
            const Tensor *out = strstr(line, "def int_") ? &integers : &floats;
            Arguments arguments =
                ARGUMENTS(POINTER("f", &floats), POINTER("g", &floats), POINTER("i", &integers),
                          POINTER("j", &integers), POINTER("out", out));
            IrFunction *function =
                lower_file(arena, path, defined_name(arena, line), arguments, error);
            assert_ok(function);
            const IrFunction *copy = ir_function_clone(arena, function);
            assert_ok(ir_check(copy, error));
            Text texts[] = {{.arena = arena}, {.arena = arena}};
            ir_print(function, &texts[0]);
            ir_print(copy, &texts[1]);
            assert_string_equal(texts[0].data, texts[1].data);
        }
    }
}

TEST(frontend_types_arguments_by_value) {
    Arguments arguments = ARGUMENTS(
        INTEGER("a", -5), INTEGER("b", (1L << 31) + 1),
        {.name = "c", .kind = ARGUMENT_INTEGER, .integer = -1, .is_unsigned = true},
        {.name = "d", .kind = ARGUMENT_FLOAT, .real = 1},
        {.name = "e", .kind = ARGUMENT_BOOL, .integer = 1}, INTEGER("f", 1), {.name = "g"});
    const char *source = "\ndef kernel(a, b, c, d, e, f: tl.int64, g, h=2.5):\n"
                         "    tl.static_assert(g is None and h.dtype == tl.float32)\n";
    assert_contains(printed(arena, source, arguments, error),
                    "(\n  %0: int32 a\n  %1: int64 b non_negative\n  %2: uint64 c\n  %3: fp32 d\n"
                    "  %4: bool e\n  %5: int64 f was_one non_negative\n)");
}

TEST(frontend_specialises_ones_and_multiples_of_sixteen) {
    Tensor shifted = floats;
    shifted.offset = 4;
    Arguments arguments = ARGUMENTS(POINTER("p", &floats), POINTER("q", &shifted), INTEGER("a", 1),
                                    INTEGER("b", 0), INTEGER("c", 1), INTEGER("d", 32));
    const char *source = "(do_not_specialize=['c'], do_not_specialize_on_alignment=['d'])\n"
                         "def kernel(p, q, a, b, c, d):\n"
                         "    tl.static_assert(-7 // (a + 1) == -4)\n";
    assert_contains(printed(arena, source, arguments, error),
                    "(\n  %0: *fp32 p divisor=16\n  %1: *fp32 q divisor=4\n"
                    "  %2: int32 b divisor=16 non_negative\n  %3: int32 c was_one\n"
                    "  %4: int32 d non_negative\n)");
}

TEST(frontend_lets_a_specialised_one_change_at_run_time) {
    const char *source = "\ndef kernel(p, a, n):\n"
                         "    for _ in range(n):\n"
                         "        if n > 3:\n"
                         "            a += 2\n"
                         "    tl.store(p + a.to(tl.int64), 0)\n";
    const char *text = printed(
        arena, source, ARGUMENTS(POINTER("p", &floats), INTEGER("a", 1), INTEGER("n", 5)), error);
    assert_contains(text, ": int32 = for ");
}

TEST(frontend_flattens_tuples_and_descriptors) {
    Argument items[] = {INTEGER(NULL, 8), INTEGER(NULL, 16)};
    Arguments arguments =
        ARGUMENTS({.name = "sizes", .kind = ARGUMENT_TUPLE, .items = items, .item_count = 2},
                  {"x", ARGUMENT_DESCRIPTOR, .tensor = &floats, .items = items, .item_count = 2},
                  {.name = "TO", .kind = ARGUMENT_DTYPE, .dtype = DTYPE_FP16});
    const char *source = "\ndef kernel(sizes, x, TO: tl.constexpr):\n"
                         "    x.store([0, 0], x.load(sizes).to(TO))\n";
    const char *text = printed(arena, source, arguments, error);
    const char *parts[] = {"int32 sizes.1 divisor=16", "*fp32 x.base",       "int32 x.shape.1",
                           "int64 x.stride.0",         "fp32[8, 16] = load", "fp16[8, 16] = cast"};
    for (int i = 0; i < COUNT_OF(parts); i++)
        assert_contains(text, parts[i]);
}

TEST(frontend_carries_only_what_changes) {
    const char *source =
        "\ndef kernel(p, n):\n"
        "    block = tl.make_block_ptr(p, (n, n), (n, 1), (0, 0), (8, 8), (1, 0))\n"
        "    for _ in tl.range(n, num_stages=5):\n"
        "        tl.store(block, tl.load(block))\n"
        "        block = tl.advance(block, (0, 8))\n";
    const IrFunction *function =
        lower(arena, source, ARGUMENTS(POINTER("p", &floats), INTEGER("n", 64)), error);
    assert_ok(function);
    assert_int_equal(function->body->last->code, IR_FOR);
    assert_int_equal(function->body->last->result_count, 1);
    assert_int_equal(function->body->last->attributes.stages, 5);
}

TEST(frontend_prunes_on_static_assert_and_names_the_callers) {
    const char *source = "\ndef check(N):\n"
                         "    tl.static_assert(N < 8, f'{N} is too wide')\n"
                         "@triton.jit\n"
                         "def kernel(N: tl.constexpr):\n"
                         "    check(N * 2)\n";
    assert_ok(lower(arena, source, ARGUMENTS(INTEGER("N", 2)), error));
    assert_fails(lower(arena, source, ARGUMENTS(INTEGER("N", 4)), error), ERROR_PRUNED,
                 "kernel.py:5:5: static_assert failed: 8 is too wide");
    assert_contains(error->message, "called from");
    assert_contains(error->message, "kernel.py:8:5\n    check(N * 2)");
}

TEST(frontend_tells_bad_input_from_a_bad_candidate) {
    Arguments none = {0};
    assert_fails(lower(arena, "\ndef kernel(p):\n    pass\n", none, error), ERROR_INPUT, "'p'");
    assert_fails(lower(arena, "\ndef other():\n    pass\n", none, error), ERROR_INPUT, "kernel");
    assert_fails(lower(arena, "\ndef kernel(:\n", none, error), ERROR_INPUT, "kernel.py:4");
    assert_fails(lower_file(arena, test_path("absent.py"), "kernel", none, error), ERROR_INPUT,
                 "absent.py");
}

TEST(frontend_checks_assertions_only_in_debug_mode) {
    const char *body = "\ndef kernel(n):\n"
                       "    assert n > 0, 'first'\n"
                       "    tl.device_assert(tl.arange(0, 4) < n, 'second', mask=n > 2)\n"
                       "    tl.device_print('n is', n)\n";
    Arguments arguments = ARGUMENTS(INTEGER("n", 5));
    test_set_environment("TRITON_DEBUG", NULL);
    assert_lacks(printed(arena, body, arguments, error), "assert");
    assert_contains(printed(arena, body, arguments, error), "print %0 \"n is\"");
    assert_contains(printed(arena, arena_format(arena, "(debug=True)%s", body), arguments, error),
                    "\"first\"");
    test_set_environment("TRITON_DEBUG", "1");
    assert_contains(printed(arena, body, arguments, error), "\"second\"");
}

TEST(frontend_picks_the_precision_of_a_dot) {
    const char *options[][2] = {{"", "dot tf32 "},
                                {"allow_tf32=False", "dot ieee"},
                                {"input_precision='tf32x3'", "dot tf32x3"}};
    test_set_environment("TRITON_F32_DEFAULT", NULL);
    for (int i = 0; i < COUNT_OF(options); i++) {
        const char *source = arena_format(
            arena,
            "\ndef kernel():\n    a = tl.zeros((16, 16), tl.float32)\n    tl.dot(a, a, %s)\n",
            options[i][0]);
        assert_contains(printed(arena, source, (Arguments){0}, error), options[i][1]);
    }
}

TEST(frontend_passes_inline_assembly_through) {
    const char *source = "\ndef kernel(n):\n"
                         "    a, b = tl.inline_asm_elementwise('a\\n', '=r,=h,r,r', "
                         "[tl.arange(0, 8), n], (tl.int32, tl.float16), False, 2)\n"
                         "    tl.extra.cuda.globaltimer()\n";
    const char *text = printed(arena, source, ARGUMENTS(INTEGER("n", 5)), error);
    assert_contains(text, "%3: int32[8], %4: fp16[8] = assembly %1, %2 volatile pack=2 "
                          "\"a\\0a\" \"=r,=h,r,r\"");
    assert_contains(text, "int64 = assembly volatile");
}

TEST(frontend_limits_the_nesting_of_early_returns) {
    const char *source = "\ndef kernel(n):\n"
                         "    for k in tl.static_range(1000):\n"
                         "        if n == k:\n"
                         "            return\n";
    assert_fails(lower(arena, source, ARGUMENTS(INTEGER("n", 5)), error), ERROR_COMPILE,
                 "nest more");
}
