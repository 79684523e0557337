#include "tests/system/verdicts.h"

#include "base/file.h"
#include "base/text.h"

const char *verdicts_spec(Arena *arena, const char *kernel, const char *body) {
    return verdicts_spec_in(arena, "tests/data/runner", kernel, body);
}

const char *verdicts_spec_in(Arena *arena, const char *folder, const char *kernel,
                             const char *body) {
    Text text = {.arena = arena};
    for (const char *at = arena_format(arena, "{'kernel': '@/kernels.py:%s', %s}", kernel, body);
         *at; at++) {
        if (*at == '@')
            text_append(&text, test_root(folder));
        else
            text_append_bytes(&text, *at == '\'' ? "\"" : at, 1);
    }
    return test_write(arena_format(arena, "%s.json", kernel), text_string(&text));
}

const char *verdicts_text(json_t *run, const char *path) {
    const char *text = json_string_value(system_json_at(run, path));
    return text ? text : "";
}

json_t *verdicts_expect(Arena *arena, const char *command, const char *spec, const char *target,
                        int exit_status, const char *statuses) {
    const char *out = test_path("results.json");
    folder_remove(out);
    Outcome outcome = STROP(command, spec, "--target", target, "--timeout", "1", "--out", out);
    assert_status(outcome, exit_status);
    json_t *run = system_json_at(system_json(out), "runs.0");
    json_t *candidates = json_object_get(run, "candidates");
    json_t *winner = system_json_at(run, "winner.config");
    Text found = {.arena = arena};
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        json_t *candidate = json_array_get(candidates, i);
        const char *status = verdicts_text(candidate, "status");
        text_format(&found, "%s%s", i ? " " : "", status);
        if (strcmp(status, "ok") == 0)
            continue;
        assert_true(*verdicts_text(candidate, "reason"));
        assert_false(json_equal(winner, json_object_get(candidate, "config")));
    }
    if (strcmp(text_string(&found), statuses) != 0)
        fail_msg("%s: %s, expected %s\n%s", spec, text_string(&found), statuses, outcome.out);
    if (strcmp(command, "tune") == 0)
        assert_int_equal(winner != NULL, exit_status == 0);
    return run;
}
