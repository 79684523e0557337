#include "tests/unit/unit.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"

#include <stdio.h>
#include <stdlib.h>

enum { READ_LIMIT = 1 << 30 };

typedef struct {
    const char *name;
    const char *value;
} Variable;

typedef struct {
    void (*release)(void *);
    void *object;
} Deferred;

static TestCase *registered;

// What the running test owns. cmocka leaves a failed test by longjmp, so it cannot be on the stack.
static struct {
    Arena arena;
    Error error;
    const char *folder;
    LIST(Variable) saved;
    LIST(Deferred) deferred;
    double started;
} current;

void test_register(TestCase *test) {
    TestCase **place = &registered;
    while (*place && strcmp((*place)->file, test->file) <= 0)
        place = &(*place)->next;
    test->next = *place;
    *place = test;
}

void test_check_text(const char *text, const char *part, bool wanted, const char *file, int line) {
    // Every text contains the empty one.
    if (text && *part && (strstr(text, part) != NULL) == wanted)
        return;
    fprintf(stderr, "%s \"%s\" in:\n%s\n", wanted ? "missing" : "unexpected", part,
            text ? text : "(null)");
    _fail(file, line);
}

Arena *test_arena(void) {
    return &current.arena;
}

void test_defer(void (*release)(void *), void *object) {
    LIST_PUSH(&current.arena, &current.deferred, (Deferred){release, object});
}

const char *test_root(const char *relative) {
    Arena *arena = &current.arena;
    const char *folder = path_folder(arena, process_own_path(arena));
    while (strcmp(folder, "/") != 0 && !folder_exists(path_join(arena, folder, "kernels")))
        folder = path_folder(arena, folder);
    if (strcmp(folder, "/") == 0)
        folder = path_absolute(arena, ".");
    return path_join(arena, folder, relative);
}

const char *test_built(const char *name) {
    Arena *arena = &current.arena;
    return path_join(arena, path_folder(arena, process_own_path(arena)), name);
}

const char *test_path(const char *relative) {
    Error *error = &(Error){0};
    if (!current.folder)
        assert_ok(current.folder = folder_create_temporary(&current.arena, error));
    return path_join(&current.arena, current.folder, relative);
}

const char *test_write(const char *relative, const char *content) {
    Error *error = &(Error){0};
    const char *path = test_path(relative);
    assert_ok(folder_create(path_folder(&current.arena, path), error));
    assert_ok(file_write(path, content, strlen(content), error));
    return path;
}

const char *test_read(const char *path) {
    Error *error = &(Error){0};
    const char *content = file_read(&current.arena, path, READ_LIMIT, NULL, error);
    assert_ok(content);
    return content;
}

static void assign(Variable variable) {
    if (variable.value)
        setenv(variable.name, variable.value, 1);
    else
        unsetenv(variable.name);
}

void test_set_environment(const char *name, const char *value) {
    Arena *arena = &current.arena;
    const char *old = getenv(name);
    LIST_PUSH(arena, &current.saved,
              (Variable){arena_string(arena, name), old ? arena_string(arena, old) : NULL});
    assign((Variable){name, value});
}

static void run_body(void **state) {
    const TestCase *test = *state;
    current.started = clock_now();
    test->body(&current.arena, &current.error);
}

static int clean_up(void **state) {
    const TestCase *test = *state;
    double seconds = clock_now() - current.started;
    if (seconds > 1)
        printf("[   SLOW   ] %s took %.1f s\n", test->name, seconds);
    for (int i = current.deferred.count - 1; i >= 0; i--)
        current.deferred.items[i].release(current.deferred.items[i].object);
    for (int i = current.saved.count - 1; i >= 0; i--)
        assign(current.saved.items[i]);
    if (current.folder)
        folder_remove(current.folder);
    arena_release(&current.arena);
    memset(&current, 0, sizeof current);
    return 0;
}

static bool is_selected(const TestCase *test, int filter_count, char **filters) {
    for (int i = 0; i < filter_count; i++)
        if (strstr(test->name, filters[i]) || strstr(test->file, filters[i]))
            return true;
    return filter_count == 0;
}

int main(int argument_count, char **arguments) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    Arena arena = {0};
    LIST(struct CMUnitTest) tests = {0};
    for (TestCase *test = registered; test; test = test->next)
        if (is_selected(test, argument_count - 1, arguments + 1))
            LIST_PUSH(&arena, &tests,
                      (struct CMUnitTest){test->name, run_body, NULL, clean_up, test});
    if (tests.count == 0) {
        fprintf(stderr, "no test matches\n");
        return 2;
    }
    int failed = _cmocka_run_group_tests(path_name(arguments[0]), tests.items, (size_t)tests.count,
                                         NULL, NULL);
    arena_release(&arena);
    return failed != 0;
}
