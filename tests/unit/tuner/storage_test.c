// The cache, journals and results files.
#include "base/file.h"
#include "tests/unit/unit.h"
#include "tuner/journal.h"

#include <fcntl.h>
#include <sys/stat.h>

static Hash key(int number) {
    return hash_integer((Hash){0}, number);
}

static Cache open_cache(const char *megabytes, Error *error) {
    Cache cache;
    test_set_environment("STROP_CACHE", test_path("cache"));
    test_set_environment("STROP_CACHE_MB", megabytes);
    assert_ok(cache_open(test_arena(), &cache, error));
    return cache;
}

static const char *entry_path(int number) {
    char name[HASH_TEXT_BYTES];
    hash_format(key(number), name);
    return path_join(test_arena(), test_path("cache/builds"), name);
}

TEST(cache_refuses_every_damaged_byte) {
    Cache cache = open_cache(NULL, error);
    CachedBuild build = {.image = {"entry", "sm_90", .binary = "code", .binary_bytes = 4}};
    cache_store_build(&cache, key(1), &build);
    size_t bytes = 0;
    char *entry = file_read(arena, entry_path(1), 1 << 20, &bytes, error);
    for (size_t i = 0; i < bytes; i++) {
        entry[i] ^= 1;
        assert_ok(file_write(entry_path(1), entry, bytes, error));
        assert_false(cache_load_build(&cache, arena, key(1), &build));
        entry[i] ^= 1;
        assert_ok(file_write(entry_path(1), entry, i, error));
        assert_false(cache_load_build(&cache, arena, key(1), &build));
    }
    assert_ok(file_write(entry_path(2), entry, bytes, error));
    assert_false(cache_load_build(&cache, arena, key(2), &build));
    assert_ok(file_write(entry_path(1), entry, bytes, error));
    assert_true(cache_load_build(&cache, arena, key(1), &build));
    assert_memory_equal(build.image.binary, "code", 4);
}

TEST(cache_keeps_the_cause_and_location_of_a_pruning) {
    Cache cache = open_cache(NULL, error);
    Error pruned;
    fail_because(&pruned, ERROR_PRUNED, "too large", "needs %d", 9);
    fail_at(&pruned, "k.py", 3, 5);
    cache_store_build(&cache, key(1), &(CachedBuild){.pruned = &pruned});
    CachedBuild build;
    assert_true(cache_load_build(&cache, arena, key(1), &build));
    assert_int_equal(build.pruned->kind, ERROR_PRUNED);
    assert_int_equal(build.pruned->location.line, 3);
    assert_string_equal(build.pruned->cause, "too large");
    assert_string_equal(build.pruned->message, "k.py:3:5: needs 9");
}

TEST(cache_drops_what_was_used_longest_ago) {
    Cache cache = open_cache("0.0025", error);
    Error pruned;
    fail(&pruned, ERROR_PRUNED, "%350s", ""); // two entries fit, and three do not
    CachedBuild build = {.pruned = &pruned};
    for (int i = 1; i <= 3; i++) {
        cache_store_build(&cache, key(i), &build);
        utimensat(AT_FDCWD, entry_path(i), (struct timespec[]){{i, 0}, {i, 0}}, 0);
    }
    const char *foreign = test_write("cache/builds/notes.txt", pruned.message);
    assert_true(cache_load_build(&cache, arena, key(1), &build));
    cache_trim(&cache);
    assert_true(file_exists(entry_path(1)) && file_exists(entry_path(3)) && file_exists(foreign));
    assert_false(file_exists(entry_path(2)));
}

TEST(journal_loses_only_a_torn_line) {
    Cache cache = open_cache(NULL, error);
    Journal journal;
    assert_ok(journal_open(&journal, arena, &cache, key(0), key(0), false, error));
    journal_append(&journal, "time", key(1), json_pack("{s:i}", "value", 1));
    journal_append(&journal, "time", key(2), json_pack("{s:i}", "value", 2));
    journal_close(&journal);
    const char *whole = test_read(journal.path);
    for (size_t cut = strcspn(whole, "\n"); cut < strlen(whole) - 1; cut++) {
        assert_ok(file_write(journal.path, whole, cut, error));
        assert_ok(journal_open(&journal, arena, &cache, key(0), key(0), false, error));
        journal_append(&journal, "time", key(3), json_pack("{s:i}", "value", 3));
        journal_close(&journal);
        assert_ok(journal_open(&journal, arena, &cache, key(0), key(0), false, error));
        assert_int_equal(json_get_integer(journal_find(&journal, key(1)), "value"), 1);
        assert_null(journal_find(&journal, key(2)));
        assert_int_equal(json_get_integer(journal_find(&journal, key(3)), "value"), 3);
        journal_close(&journal);
    }
}

TEST(journal_refuses_a_newer_format) {
    Cache cache = open_cache(NULL, error);
    Journal journal;
    assert_ok(journal_open(&journal, arena, &cache, key(0), key(0), false, error));
    journal_append(&journal, "time", key(1), json_pack("{s:i}", "format", 2));
    journal_close(&journal);
    assert_fails(journal_open(&journal, arena, &cache, key(0), key(0), false, error), ERROR_INPUT,
                 "format 2");
    journal_close(&journal);
    assert_ok(journal_open(&journal, arena, &cache, key(0), key(0), true, error));
    journal_close(&journal);
}
