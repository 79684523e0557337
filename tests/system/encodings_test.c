// Specs and kernels as editors save them.
#include "base/file.h"
#include "tests/system/tuning.h"

#include <iconv.h>

#define MARK "\xef\xbb\xbf"

typedef struct {
    const char *head, *encoding;
    const char *warning; // NULL if there must be none
} Saving;

static void save(const char *name, Saving saving, const char *body) {
    char *in = arena_format(test_arena(), "%s%s", saving.head, body), saved[4096], *out = saved;
    size_t left = strlen(in), room = sizeof saved;
    iconv_t converter = iconv_open(saving.encoding, "UTF-8");
    assert_int_equal(iconv(converter, &in, &left, &out, &room), 0);
    iconv_close(converter);
    Error error;
    assert_true(file_write(test_path(name), saved, (size_t)(out - saved), &error));
}

static void check_savings(const char *name, const char *body, const Saving *savings, int count,
                          const char *emit) {
    test_write(name, body);
    const char *const command[] = {"compile", "s.json", "--arch", "sm_90", "--emit", emit, NULL};
    Outcome clean = system_strop(command);
    assert_status(clean, 0);
    for (int i = 0; i < count; i++) {
        save(name, savings[i], body);
        Outcome outcome = system_strop(command);
        assert_status(outcome, 0);
        assert_string_equal(outcome.out, clean.out);
        assert_true(strchr(outcome.err, '\n') == strrchr(outcome.err, '\n')); // said once
        if (savings[i].warning)
            assert_contains(outcome.err,
                            arena_format(test_arena(), "%s:%s", name, savings[i].warning));
        else
            assert_string_equal(outcome.err, "");
    }
    test_write(name, body);
}

static const char *write_triton_spec(void) {
    test_write("k.py", "import triton, triton.language as tl\nfrom helper import WORD\n"
                       "@triton.jit\ndef k(x):\n    tl.store(x, len(WORD))\n");
    test_write("helper.py", "WORD = 'é'\n");
    tuning_write(
        "s.json",
        "{'kernel': 'k.py:k', 'grid': [1], 'args': {'x': {'dtype': 'int32', 'shape': [1]}}}");
    return test_read(test_path("s.json"));
}

TEST(python_in_any_encoding_gives_the_same_code) {
    static const Saving savings[] = {
        {MARK, "UTF-8", NULL},
        {MARK, "UTF-16LE", NULL},
        {"#!python\r\n# -*- coding: latin-1 -*-\r\n", "LATIN1", NULL},
        {"# coding=latin_1\r", "LATIN1", NULL},
        {"# coding: gbk\n", "GBK", NULL},
        {"# coding: utf_8\n", "UTF-8", NULL},
        {"# coding: nonsense\n", "UTF-8", "1: the encoding 'nonsense' is not known"},
        {"# coding: ascii\n", "UTF-8", "2: byte 0xc3 is not ascii text"},
        {"\n# coding: utf-16\n", "UTF-8", "2: the file declares utf-16"},
    };
    write_triton_spec();
    check_savings("helper.py", "WORD = 'é'\n", savings, COUNT_OF(savings), "ir");
    test_write("k.py", "# coding: nonsense\n# \xe9\n");
    Outcome outcome = STROP("compile", "s.json");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "k.py:2: byte 0xe9 is not UTF-8");
    assert_contains(outcome.err, "'nonsense' is not known");
}

TEST(a_spec_in_any_encoding_gives_the_same_code) {
    static const Saving savings[] = {{MARK "// é\r", "UTF-8", NULL},
                                     {MARK, "UTF-16LE", NULL},
                                     {MARK, "UTF-16BE", NULL},
                                     {"\n// é\n", "LATIN1", "2: byte 0xe9 is not UTF-8"}};
    const char *spec = write_triton_spec();
    check_savings("s.json", spec, savings, COUNT_OF(savings), "ir");
    save("s.json", (Saving){"", "UTF-16LE", NULL}, spec);
    Outcome outcome = STROP("compile", "s.json");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "UTF-16 needs a byte order mark");
}

TEST(cuda_in_any_encoding_gives_the_same_code) {
    static const Saving savings[] = {{MARK, "UTF-8", NULL},
                                     {MARK, "UTF-16LE", NULL},
                                     {"// é\r\n", "LATIN1", "1: byte 0xe9 is not UTF-8"}};
    static const char kernel[] =
        "#include \"h.cuh\"\nextern \"C\" __global__ void k(int *x) { *x = H; }\n";
    system_require_nvrtc();
    test_write("k.cu", kernel);
    test_write("r.c", "");
    tuning_write("s.json",
                 "{'kernel': 'k.cu:k', 'grid': [1], 'block': [1], 'reference': {'c': 'r.c:r'},"
                 " 'tolerance': {'atol': 0}, 'args': {'x': {'dtype': 'int32', 'shape': [1]}}}");
    check_savings("h.cuh", "#define H 7\n", savings, COUNT_OF(savings), "ptx");
    check_savings("k.cu", kernel, savings, COUNT_OF(savings), "ptx");
}
