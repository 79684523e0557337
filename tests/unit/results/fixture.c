#include "tests/unit/results/fixture.h"

#include <stdio.h>

static void release_json(void *json) {
    json_decref(json);
}

json_t *fixture_json(const char *format, ...) {
    char text[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    for (char *quote = text; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    json_t *json = json_loads(text, 0, NULL);
    assert_non_null(json);
    test_defer(release_json, json);
    return json;
}

json_t *fixture_run(const char *spec, double time_us, const char *changes) {
    json_t *run = fixture_json("{'shape': {'n': 1}, 'target': 'cuda', 'device': {'name': 'GPU'},"
                               "'winner': {'config': {'BLOCK': 64}, 'time_us': %f},"
                               "'candidates': [{'config': {'BLOCK': 64}, 'status': 'ok',"
                               "'time_us': %f}]}",
                               time_us, time_us);
    json_object_set_new(run, "spec", json_string(spec));
    json_object_update_recursive(run, fixture_json("{%s}", changes));
    return run;
}

static void release_store(void *store) {
    run_store_release(store);
}

RunStore *fixture_store(void) {
    RunStore *store = ARENA_NEW(test_arena(), RunStore);
    test_defer(release_store, store);
    return store;
}

Runs fixture_runs(json_t *const *runs) {
    json_t *document = fixture_json("{'format': 1, 'runs': []}");
    for (; *runs; runs++)
        json_array_append(json_object_get(document, "runs"), *runs);
    Runs read = {0};
    Error *error = &(Error){0};
    assert_ok(results_parse_checked(fixture_store(), document, &read, error));
    return read;
}
