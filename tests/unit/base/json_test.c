#include "base/json.h"
#include "tests/unit/unit.h"

static const char *reread(Arena *arena, const char *text, size_t bytes, Error *error) {
    json_t *value = json_parse_relaxed("f.json", text, bytes ? bytes : strlen(text), error);
    const char *line = value ? json_line(arena, value) : NULL;
    json_decref(value);
    return line;
}

TEST(json_reads_files_as_people_save_them) {
    static const char *const texts[] = {
        "\xef\xbb\xbf{\r\n\t\"é//\": [1, 2.5]\r\n}\r\n",
        "// head\n{\"é//\": [1, /* a \" */ 2.5, ], # tail, \xe9\n}",
        "{\"é//\":\xc2\xa0[1,2.5,/**/],\r// old Mac\r}\x1a",
    };
    for (int i = 0; i < COUNT_OF(texts); i++)
        assert_string_equal(reread(arena, texts[i], 0, error), "{\"é//\": [1, 2.5]}");
    assert_string_equal(reread(arena, "\xff\xfe[\0\"\0\xe9\0\"\0]\0", 12, error), "[\"é\"]");
}

TEST(json_errors_give_the_place) {
    assert_fails(reread(arena, "/* a\nb */ {\"a\": True}", 0, error), ERROR_INPUT, "f.json:2:15");
    assert_contains(error->message, "true, false and null");
    assert_fails(reread(arena, "{\"a\": 1, \"a\": 2}", 0, error), ERROR_INPUT, "duplicate");
    assert_fails(reread(arena, "[,]", 0, error), ERROR_INPUT, "f.json:1:2");
    assert_fails(reread(arena, "[1] /* open", 0, error), ERROR_INPUT, "invalid JSON");
}

TEST(json_writes_short_reals_and_valid_strings) {
    const char *text = "[187.2, 2.0, 1e-06, 0.30000000000000004, \"a\\\"\\\\\\n\\u0001\"]";
    assert_string_equal(reread(arena, text, 0, error), text);
    json_t *lossy = json_lossy_string("é\xff cut \xe2\x82");
    assert_string_equal(json_string_value(lossy), "é? cut ??");
    json_decref(lossy);
}

TEST(json_read_sharing_agrees_with_the_relaxed_reader) {
    static const char *const values[] = {
        "[{\"a\": 1}, {\"a\": 1}, {\"a\": \"}\", \"b\": 2}, {\"a\": \"}\"}, {}, []]",
        "[0, -0, -1.50, 1e3, 2.5E-3, 9223372036854775807, true, false, null]",
        "[\"\", \"\\u00e9\\n\\\"\", \"\xc3\xa9\"]",
        "{\"\\u0061\": 1}",
        "[1, 2,] // so\n",
        "01",
        "1.",
        "-",
        "1.5e999",
        "99999999999999999999",
        "1.5x",
        "tru",
        "[1 2]",
        "[,1]",
        "{\"a\": 1, \"a\": 2}",
        "\"\xff\"",
        "\"a\nb\"",
        "\"\\",
        "1} 2",
        ""};
    for (int i = 0; i < COUNT_OF(values); i++) {
        const char *path = test_write("v.json", arena_format(arena, "{\"v\": %s}", values[i]));
        json_t *slow = json_read_relaxed(path, 1000, error),
               *fast = json_read_sharing(path, 1000, error);
        assert_int_equal(slow != NULL, i < 5);
        assert_true(slow ? json_equal(slow, fast) : !fast);
        json_decref(slow);
        json_decref(fast);
    }
}
