#include "base/decode.h"
#include "tests/unit/unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1

TEST(decode_gives_the_text_and_names_each_flaw) {
    static const struct {
        const char *data;
        size_t bytes;
        const char *declared, *text, *flaw;
    } rows[] = {
        {BYTES(""), NULL, "", ""},
        {BYTES("é\r\n"), NULL, "é\r\n", ""},
        {BYTES("\xef\xbb\xbfé"), NULL, "é", ""},
        {BYTES("\xff\xfe\xe9\0"), NULL, "é", ""},
        {BYTES("\xfe\xff\0\xe9"), NULL, "é", ""},
        {BYTES("\xff\xfe\0\0\xe9\0\0\0"), NULL, "é", ""},
        {BYTES("\x80\x80"), "cp1252", "€€", ""},
        {BYTES("\r\n\r\xe9!"), NULL, "\r\n\r\xe9!",
         "f:3: byte 0xe9 is not UTF-8 text; save the file as UTF-8"},
        {BYTES("\né"), "ascii", "\né",
         "f:2: byte 0xc3 is not ascii text, so the file is read as UTF-8"},
        {BYTES("é"), "nonsense", "é",
         "f:1: the encoding 'nonsense' is not known, so the file is read as UTF-8"},
        {BYTES("\xef\xbb\xbfé"), "latin1", "Ã©",
         "f:1: the file has the byte order mark of UTF-8, but is read as latin1, which it "
         "declares"},
        {BYTES("\xff\xfex\0\n\0\n"), NULL, "x\n",
         "f:2: byte 0x0a is not UTF-16LE text, so the rest of the file is not read"},
        {BYTES("x\0y\0"), NULL, "x",
         "f:1: byte 0x00 is not UTF-8 text; UTF-16 needs a byte order mark"},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        Decoded decoded = decode_text(arena, "f", rows[i].data, rows[i].bytes, rows[i].declared);
        assert_string_equal(decoded.text, rows[i].text);
        assert_string_equal(decoded.flaw.message, rows[i].flaw);
    }
}
