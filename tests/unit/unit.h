// Unit tests, on cmocka. A test registers itself:
//
//     TEST(arena_zeroes_memory) {
//         assert_int_equal(*ARENA_NEW(arena, int), 0);
//     }
//
// Each body gets `arena`, released afterwards, and `error`. Arguments of the test program select
// the tests whose name or file contains one of them. `skip()` skips.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// cmocka's `fail` would hide ours.
#undef fail
#undef fail_msg
#define fail_msg(...)              \
    do {                           \
        print_error(__VA_ARGS__);  \
        print_error("\n");         \
        _fail(__FILE__, __LINE__); \
        __builtin_unreachable();   \
    } while (0)

#include "base/arena.h"
#include "base/error.h"

#include <string.h>

typedef struct TestCase {
    const char *name;
    const char *file;
    void (*body)(Arena *arena, Error *error);
    struct TestCase *next;
} TestCase;

void test_register(TestCase *test);

#define TEST(name)                                                        \
    static void test_body_##name(Arena *arena, Error *error);             \
    __attribute__((constructor)) static void test_register_##name(void) { \
        static TestCase test = {#name, __FILE__, test_body_##name, NULL}; \
        test_register(&test);                                             \
    }                                                                     \
    static void test_body_##name(Arena *arena __attribute__((unused)),    \
                                 Error *error __attribute__((unused)))

// For calls that fill the `Error *error` in scope.
#define assert_ok(call)                                       \
    do {                                                      \
        if (!(call))                                          \
            fail_msg("%s failed: %s", #call, error->message); \
    } while (0)

#define assert_fails(call, expected_kind, part)       \
    do {                                              \
        if (call)                                     \
            fail_msg("%s succeeded", #call);          \
        assert_contains(error->message, part);        \
        assert_int_equal(error->kind, expected_kind); \
    } while (0)

#define assert_contains(text, part) test_check_text(text, part, true, __FILE__, __LINE__)
#define assert_lacks(text, part) test_check_text(text, part, false, __FILE__, __LINE__)
void test_check_text(const char *text, const char *part, bool wanted, const char *file, int line);

// These return absolute paths that live until the test ends.
const char *test_root(const char *relative); // in the checkout or the unpacked tarball
const char *test_built(const char *name);    // beside the test program
const char *test_path(const char *relative); // in a folder of this test's own, removed afterwards
const char *test_write(const char *relative, const char *content); // writes `test_path(relative)`

Arena *test_arena(void);
// Calls `release(object)` when the test ends, even by failing; the latest goes first.
void test_defer(void (*release)(void *), void *object);

const char *test_read(const char *path);
// Sets a variable, or unsets it given NULL, until the test ends.
void test_set_environment(const char *name, const char *value);
