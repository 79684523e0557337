// The kernels of tests/data/language against outputs that strop had no part in: recorded.json was
// written by Triton 3.6.0 on an H100, and the others by NumPy.
#include "base/file.h"
#include "base/json.h"
#include "base/npy.h"
#include "tests/system/system.h"

#include <math.h>

enum { LENGTH = 256 };

#define INPUT(name, dtype)                                                                    \
    "\"" name "\": {\"dtype\": \"" dtype "\", \"shape\": [256], \"fill\": {\"file\": \"" name \
    ".npy\"}}, "

static const char spec_format[] =
    "{\"kernel\": \"%s:%s\", \"shapes\": [{}], \"grid\": [1], \"space\": {\"num_warps\": %s}, "
    "\"triton\": \"%s\", "
    "\"args\": {" INPUT("f", "fp32") INPUT("g", "fp32") INPUT("i", "int32")
        INPUT("j", "int32") "\"out\": {\"dtype\": \"%s\", \"shape\": [256], \"fill\": \"zeros\"}}, "
                            "\"reference\": {\"files\": {\"out\": \"%s.npy\"}}, \"tolerance\": "
                            "{\"rtol\": %g, \"atol\": %g}}";

static json_t *read_vectors(Arena *arena, const char *group) {
    return system_json(test_root(arena_format(arena, "tests/data/language/%s.json", group)));
}

// Returns the largest magnitude, for floats.
static double write_vector(Arena *arena, const char *name, DType dtype, const json_t *bits) {
    int32_t data[LENGTH];
    double largest = 0;
    assert_int_equal(json_array_size(bits), LENGTH);
    for (size_t i = 0; i < LENGTH; i++) {
        data[i] = (int32_t)json_integer_value(json_array_get(bits, i));
        largest = fmax(largest, fabs(dtype_to_double(dtype, (uint32_t)data[i])));
    }
    Tensor tensor = {.dtype = dtype, .rank = 1, .shape = {LENGTH}, .strides = {1}};
    Error *error = ARENA_NEW(arena, Error);
    assert_ok(npy_write_tensor(test_path(arena_format(arena, "specs/%s.npy", name)), &tensor, data,
                               error));
    return largest;
}

static void write_inputs(Arena *arena) {
    Error *error = ARENA_NEW(arena, Error);
    assert_ok(folder_create(test_path("specs"), error));
    const char *names[] = {"f", "g", "i", "j"};
    json_t *recorded = read_vectors(arena, "recorded");
    for (int i = 0; i < COUNT_OF(names); i++)
        write_vector(arena, names[i], i < 2 ? DTYPE_FP32 : DTYPE_INT32,
                     json_object_get(recorded, names[i]));
}

static void write_spec(Arena *arena, const char *group, const char *kernel, const json_t *bits,
                       const char *warps) {
    DType dtype = strncmp(kernel, "int_", 4) == 0 ? DTYPE_INT32 : DTYPE_FP32;
    double largest = write_vector(arena, kernel, dtype, bits);
    bool is_near = strncmp(kernel, "near_", 5) == 0;
    const char *source = test_root(arena_format(arena, "tests/data/language/%s.py", group));
    test_write(arena_format(arena, "specs/%s.json", kernel),
               arena_format(arena, spec_format, source, kernel, warps,
                            strcmp(group, "newest") ? "3.6" : "3.9", dtype_name(dtype), kernel,
                            is_near ? 1e-4 : 0, is_near ? 1e-5 * largest : 0));
}

static int count_failures(const json_t *run) {
    const json_t *candidates = json_object_get(run, "candidates");
    assert_true(json_array_size(candidates) > 0);
    int failures = 0;
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        const json_t *candidate = json_array_get(candidates, i);
        if (strcmp(json_get_string(candidate, "status"), "ok") == 0)
            continue;
        print_error("%s: %s: %s\n", json_get_string(run, "spec"),
                    json_get_string(candidate, "status"), json_get_string(candidate, "reason"));
        failures++;
    }
    return failures;
}

static void check_language(Arena *arena, const char *target, const char *warps) {
    const char *groups[] = {"recorded", "traps", "control", "functions", "structures", "newest"};
    write_inputs(arena);
    size_t count = 0;
    for (int i = 0; i < COUNT_OF(groups); i++) {
        json_t *vectors = read_vectors(arena, groups[i]);
        const char *kernel = NULL;
        json_t *bits = NULL;
        json_object_foreach(vectors, kernel, bits) {
            if (!strchr(kernel, '_'))
                continue;
            write_spec(arena, groups[i], kernel, bits, warps);
            count++;
        }
    }
    Outcome outcome = STROP("check", "specs", "--target", target, "--out", "results.json");
    json_t *runs = system_json_at(system_json(test_path("results.json")), "runs");
    assert_int_equal(json_array_size(runs), count);
    int failures = 0;
    for (size_t i = 0; i < count; i++)
        failures += count_failures(json_array_get(runs, i));
    assert_int_equal(failures, 0);
    assert_status(outcome, 0);
}

TEST(language_in_the_interpreter) {
    check_language(arena, "interpreter", "[4]");
}

TEST(language_on_the_cpu) {
    check_language(arena, "cpu", "[4]");
}

TEST(gpu_language) {
    system_require_gpu();
    check_language(arena, "cuda", "[1, 4]");
}

TEST(language_check_notices_one_wrong_bit) {
    const char *kernel = "exact_half_beats_bfloat";
    json_t *bits = json_object_get(read_vectors(arena, "recorded"), kernel);
    json_t *last = json_array_get(bits, LENGTH - 1);
    json_integer_set(last, json_integer_value(last) ^ 1);
    write_inputs(arena);
    write_spec(arena, "recorded", kernel, bits, "[4]");
    Outcome outcome = STROP("check", "specs", "--target", "interpreter");
    assert_status(outcome, 1);
    assert_contains(outcome.out, "wrong");
}
