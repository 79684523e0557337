#include "base/file.h"
#include "tests/unit/unit.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

TEST(file_read_names_the_problem) {
    const char *path = test_write("a/b.txt", "12345");
    size_t bytes;
    assert_string_equal(file_read(arena, path, 5, &bytes, error), "12345");
    assert_int_equal(bytes, 5);
    assert_fails(file_read(arena, path, 4, NULL, error), ERROR_INPUT, "limit of 4 bytes");
    assert_fails(file_read(arena, "/dev/zero", 100000, NULL, error), ERROR_INPUT, "limit");
    assert_fails(file_read(arena, test_path("a"), 1 << 20, NULL, error), ERROR_INPUT, "directory");
    assert_fails(file_read(arena, test_path("c"), 9, NULL, error), ERROR_INPUT, "/c: No such file");
}

TEST(file_write_follows_links_and_keeps_the_mode) {
    const char *path = test_write("real", "old"), *link = test_path("link");
    assert_true(symlink("real", link) == 0 && chmod(path, 0640) == 0);
    assert_ok(file_write_durably(link, "new", 3, error));
    assert_string_equal(test_read(path), "new");
    struct stat status;
    assert_true(stat(path, &status) == 0 && (status.st_mode & 0777) == 0640);
    assert_fails(file_write(test_path("no/file"), "", 0, error), ERROR_INPUT, "no/file");
}

TEST(file_write_keeps_the_old_contents_when_the_disk_fills) {
    const char *path = test_write("results", "old");
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, before.rlim_max});
    bool written = file_write(path, "much longer", 11, error);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_fails(written, ERROR_SYSTEM, "cannot write");
    assert_string_equal(test_read(path), "old");
    PathList entries = {0};
    assert_ok(folder_list(arena, test_path(""), &entries, error));
    assert_int_equal(entries.count, 1);
}

TEST(folders_are_made_listed_and_removed) {
    const char *kept = test_write("outside/kept", "");
    assert_ok(folder_create(test_path("top/b/deep/"), error) &&
              folder_create(test_path("top/b"), error));
    assert_int_equal(symlink(test_path("outside"), test_path("top/a")), 0);
    assert_fails(folder_create(kept, error), ERROR_INPUT, "kept");
    PathList entries = {0};
    assert_ok(folder_list(arena, test_path("top"), &entries, error));
    assert_int_equal(entries.count, 2);
    assert_string_equal(entries.items[1], test_path("top/b"));
    folder_remove(test_path("top"));
    assert_true(!file_exists(test_path("top")) && file_exists(kept));
}

TEST(paths_split_and_join) {
    assert_string_equal(path_join(arena, "a/", "b"), "a/b");
    assert_string_equal(path_join(arena, "a", "/b"), "/b");
    assert_string_equal(path_folder(arena, "/b"), "/");
    assert_string_equal(path_folder(arena, "b"), ".");
    assert_string_equal(path_stem(arena, "x.y/a.b.json"), "a.b");
    assert_string_equal(path_stem(arena, ".hidden"), ".hidden");
}
