#include "tests/system/tuning.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "tests/unit/launcher/device_checks.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

const char *tuning_spec(const char *name, const char *keys) {
    Arena *arena = test_arena();
    if (!file_exists(test_path("kernels.py")))
        test_write("kernels.py", test_read(test_root("tests/data/tuner/kernels.py")));
    char *text = arena_format(arena,
                              "{'kernel': 'kernels.py:%s', 'shapes': [{'n': 64}], 'grid': [1], "
                              "'args': {'x': {'dtype': 'fp32', 'shape': ['n']}, "
                              "'y': {'dtype': 'fp32', 'shape': ['n']}}, %s}",
                              name, keys);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_t *root = json_loads(text, 0, NULL); // of a repeated key, the last counts
    assert_non_null(root);
    const char *file = arena_format(arena, "%s.json", name);
    test_write(file, json_line(arena, root));
    json_decref(root);
    return file;
}

const char *tuning_many(int count) {
    Text values = {.arena = test_arena()};
    for (int i = 1; i <= count; i++)
        text_format(&values, "%s%d", i > 1 ? ", " : "", i);
    return tuning_spec("strided", arena_format(test_arena(),
                                               "'grid': ['PROGRAMS'], 'space': {'PROGRAMS': [%s]}",
                                               values.data));
}

const char *tuning_write(const char *name, const char *text) {
    char *copy = arena_string(test_arena(), text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    test_write(name, copy);
    return name;
}

void tuning_use_emulator(int architecture) {
    use_stand_in(13000, architecture);
    test_set_environment("STAND_IN_EMULATE", "1");
    test_set_environment("STROP_PTXAS", "none");
}

json_t *tuning_result(const char *path) {
    return system_json_at(system_json("strop-results.json"), path);
}

const char *tuning_text(const char *path) {
    const char *text = json_string_value(tuning_result(path));
    if (!text)
        fail_msg("the results have no text at %s", path);
    return text;
}

const char *tuning_statuses(void) {
    const json_t *candidates = tuning_result("runs.0.candidates");
    Text text = {.arena = test_arena()};
    for (size_t i = 0; i < json_array_size(candidates); i++)
        text_format(&text, "%s%s", i ? " " : "",
                    json_get_string(json_array_get(candidates, i), "status"));
    return text_string(&text);
}

int tuning_count(Outcome outcome, const char *words) {
    const char *line = outcome.out;
    for (const char *next; (next = strstr(line, "\n\n"));)
        line = next + 2;
    assert_contains(line, words);
    const char *at = strstr(line, words) - 1;
    while (at > line && at[-1] >= '0' && at[-1] <= '9')
        at--;
    return (int)strtol(at, NULL, 10);
}

static void stop(void *process) {
    process_kill(process, NULL);
}

Process *tuning_start(const char *const *arguments) {
    Error *error = &(Error){0};
    prctl(PR_SET_CHILD_SUBREAPER, 1); // orphans become our children, and so can be counted
    ProcessOptions options = system_options(arguments);
    options.output = options.errors = STREAM_DISCARD;
    Process *process = ARENA_NEW(test_arena(), Process);
    assert_ok(process_start(&options, process, error));
    test_defer(stop, process);
    return process;
}

void tuning_expect_no_orphans(void) {
    double deadline = clock_now() + 10;
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (clock_now() > deadline)
            fail_msg("a process outlived its coordinator");
        if (!ended)
            clock_sleep(0.005);
    }
}
