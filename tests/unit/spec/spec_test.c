#include "base/file.h"
#include "base/json.h"
#include "spec/case.h"
#include "tests/unit/fuzz.h"
#include "tests/unit/unit.h"

static void release_spec(void *spec) {
    spec_destroy(spec);
}

static void release_case(void *tuned) {
    case_destroy(tuned);
}

static Case *open_case(const char *path, SpecOverrides overrides, int shape, Error *error) {
    Spec *spec = spec_load(path, overrides, error);
    test_defer(release_spec, spec);
    Case *tuned = spec ? case_create(spec, shape, error) : NULL;
    test_defer(release_case, tuned);
    return tuned;
}

// A spec of the kernel `anything`, with `keys` replacing the least that it needs. Backticks stand
// for double quotes.
static const char *write_spec(const char *keys) {
    char *text = arena_format(test_arena(), "{%s}", keys);
    for (char *at = text; (at = strchr(at, '`'));)
        *at = '"';
    json_t *root = json_pack("{s:s+, s:[{s:i}], s:{s:i}, s:[i]}", "kernel",
                             test_root("tests/data/tuner/kernels.py"), ":anything", "shapes", "n",
                             8, "args", "a", 1, "grid", 1);
    assert_int_equal(json_object_update_new(root, json_loads(text, 0, NULL)), 0);
    const char *path = test_write("spec.json", json_line(test_arena(), root));
    json_decref(root);
    return path;
}

static const char *list_points(const char *keys, const char *pins, Error *error) {
    Arena *arena = test_arena();
    const Case *tuned = open_case(write_spec(keys), (SpecOverrides){.config = pins}, 0, error);
    Points points;
    if (!tuned || !case_enumerate(tuned, arena, &points, error))
        return NULL;
    Text text = {.arena = arena};
    for (int i = 0; i < points.count; i++) {
        Binding binding;
        Arguments config = points_config(&points, i, arena);
        assert_int_equal(points_find(&points, config), i);
        if (!case_bind(tuned, arena, config, &binding, error))
            return NULL;
        text_format(&text, "%s%s", i ? " " : "", literals_format(arena, config));
    }
    return text_string(&text);
}

TEST(spec_lays_out_tensors_views_and_scratch) {
    const char *path = test_root("tests/data/tuner/everything.json");
    const Case *tuned = open_case(path, (SpecOverrides){0}, 0, error);
    assert_ok(tuned);
    assert_int_equal(tuned->storage_count, 3);
    assert_int_equal(tuned->storages[0].bytes, 4 * 6 * 2);
    assert_int_equal(tuned->storages[0].fill.span, 6);
    assert_int_equal(tuned->tensors[1].tensor.storage, 0);
    assert_int_equal(tuned->tensors[1].tensor.offset, 2);
    assert_int_equal(tuned->storages[1].bytes, 8 * 4 * 4); // for the largest A
    assert_string_equal(tuned->tensors[3].name, "b.2");
    assert_true(tuned->tensors[0].tolerance.absolute == 0.5);
    assert_true(tuned->tensors[0].tolerance.relative == 0.01);
    assert_string_equal(literals_format(arena, tuned->reference_config),
                        "A=2,B=tl.float16,num_warps=2");

    Binding binding;
    Argument leaf;
    assert_ok(case_bind(tuned, arena, tuned->reference_config, &binding, error));
    assert_memory_equal(binding.grid, ((int32_t[]){2, 2, 1}), sizeof binding.grid);
    assert_int_equal(binding.options.num_warps, 2);
    assert_int_equal(binding.options.num_stages, 3);
    assert_true(binding.flops == 48);
    assert_int_equal(arguments_find(binding.call.arguments, "c")->integer, 8);
    assert_int_equal(arguments_find(binding.call.arguments, "a")->items[0].integer, 2);
    assert_true(arguments_resolve(binding.call.arguments, "b.1", &leaf));
    assert_int_equal(leaf.tensor->shape[0], 2);
}

TEST(spec_expands_ranges_and_survives_encoding) {
    const char *path = test_root("tests/data/tuner/everything.json");
    const Case *tuned = open_case(path, (SpecOverrides){.seed = 5}, 6, error);
    assert_ok(tuned);
    assert_int_equal(tuned->spec->shape_count, 7);
    assert_string_equal(literals_format(arena, tuned->shape), "M=4,N=5,T=tl.int8");
    Spec *copy = spec_decode(spec_encode(tuned->spec, arena), error);
    test_defer(release_spec, copy);
    assert_ok(copy);
    Case *rebuilt = case_create(copy, 6, error);
    test_defer(release_case, rebuilt);
    assert_true(hash_equal(case_hash(rebuilt), case_hash(tuned)));
    assert_false(
        hash_equal(case_hash(open_case(path, (SpecOverrides){0}, 6, error)), case_hash(tuned)));
}

TEST(spec_lets_a_shape_change_part_of_a_tensor) {
    const char *path = write_spec("`shapes`: [{`n`: 8, `args`: {`a`: {`strides`: [-2]}}}], "
                                  "`args`: {`a`: {`dtype`: `int32`, `shape`: [`n`]}}");
    const Case *tuned = open_case(path, (SpecOverrides){0}, 0, error);
    assert_ok(tuned);
    assert_int_equal(tuned->storages[0].bytes, 15 * 4);
    assert_int_equal(tuned->tensors[0].tensor.offset, 14 * 4);
    tuned = open_case(path, (SpecOverrides){.shape = "n=3"}, 0, error);
    assert_int_equal(tuned->storages[0].bytes, 3 * 4);
}

TEST(spec_reads_its_arguments_in_any_order) {
    const char *path = write_spec("`shapes`: [{`n`: 8}], `args`: {`a`: {`view`: {`of`: `b`}}, "
                                  "`b`: {`dtype`: `int32`, `shape`: [`c`]}, `c`: `max(n, 3) * 2`}");
    const Case *tuned = open_case(path, (SpecOverrides){0}, 0, error);
    assert_ok(tuned);
    assert_int_equal(tuned->storages[0].bytes, 16 * 4);
}

TEST(space_keeps_its_order_whatever_the_conditions) {
    static const char *const cases[][3] = {
        {"`space`: {`A`: [2, 1], `B`: [3, 4, 3]}", NULL, "A=2,B=3 A=2,B=4 A=1,B=3 A=1,B=4"},
        {"`space`: {`A`: [2, 1], `B`: [5, 4, 3]}, `where`: [`B != 4`]", NULL,
         "A=2,B=5 A=2,B=3 A=1,B=5 A=1,B=3"},
        {"`space`: {`A`: [0, 4, 3], `B`: [1]}, `where`: [`A * B > 0`, `n % A == 0`]", NULL,
         "A=4,B=1"},
        {"`space`: {`A`: [1, 2]}, `args`: {`a`: `A * n`}, `where`: `a > 8`", NULL, "A=2"},
        {"`space`: {`A`: [1]}, `where`: [`n > 8`]", NULL, ""},
        {"`space`: {`A`: [1.0], `num_warps`: [2.0]}", NULL, "A=1.0,num_warps=2"},
        {"`space`: [{`A`: 1}, {`B`: 2, `num_warps`: 8}, {`A`: 3}], `where`: [`A < 3`]", NULL,
         "A=1 B=2,num_warps=8"},
        {"`space`: {`A`: [1, 2], `B`: [`tl.float32`]}", "B=bf16, num_warps=1",
         "A=1,B=tl.bfloat16,num_warps=1 A=2,B=tl.bfloat16,num_warps=1"},
        {"`space`: [{`A`: 1, `B`: 1}, {`A`: 2, `B`: 1}, {`B`: 2}]", "A=7", "A=7,B=1 A=7,B=2"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *listed = list_points(cases[i][0], cases[i][1], error);
        assert_ok(listed);
        assert_string_equal(listed, cases[i][2]);
    }
}

// Were the 10^12 points visited, the limit on work would refuse this.
TEST(space_is_enumerated_lazily) {
    Text space = {.arena = arena}, where = {.arena = arena};
    for (int i = 0; i < 12; i++) {
        text_format(&space, "%s`T%d`: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]", i ? ", " : "", i);
        text_format(&where, i < 5 ? "`T%d >= 0`, " : "`T%d == T11`, ", i);
    }
    const char *keys =
        arena_format(arena, "`space`: {%s}, `where`: [%s`T11 == T0`]", space.data, where.data);
    const Case *tuned = open_case(write_spec(keys), (SpecOverrides){0}, 0, error);
    Points points;
    assert_ok(tuned && case_enumerate(tuned, arena, &points, error));
    assert_int_equal(points.count, 100000);
    assert_true(points.total == 1e12);
}

TEST(spec_errors_name_the_file_the_key_and_the_cure) {
    static const char *const cases[][2] = {
        {"`shpaes`: []", "unknown key 'shpaes'; did you mean 'shapes'?"},
        {"`format`: 2", "format: this strop reads specs of format 1, found 2"},
        {"`kernel`: `kernels.py`", "kernel: expected \"file:function\""},
        {"`kernel`: `absent.py:f`", "kernel: there is no file 'absent.py'"},
        {"`shapes`: {`n`: 1}", "shapes: expected a list"},
        {"`shapes`: [{`n`: {`from`: 1, `to`: 999999}}]", "shapes[0].n: expected at most 100000"},
        {"`args`: {}", "args: anything has a parameter 'a'"},
        {"`args`: {`a`: 1, `bb`: 2}", "args.bb: unknown parameter 'bb'; did you mean 'b'?"},
        {"`args`: {`a`: `relu`}", "a string is written \"'relu'\""},
        {"`args`: {`a`: `b`, `b`: `a`}", "args.b: unknown name 'a'"},
        {"`args`: {`a`: {`dtype`: `fp61`, `shape`: [1]}}", "args.a.dtype: unknown dtype 'fp61'"},
        {"`args`: {`a`: {`dtyp`: `fp16`}}", "args.a: unknown key 'dtyp'; did you mean 'dtype'?"},
        {"`args`: {`a`: {`dtype`: `fp16`}}", "args.a.shape: is missing"},
        {"`args`: {`a`: {`dtype`: `fp16`, `shape`: [`n / 3`]}}",
         "expected a whole number, found 2.6"},
        {"`args`: {`a`: {`dtype`: `fp16`, `shape`: [-1]}}", "args.a.shape: expected at least 0"},
        {"`args`: {`a`: {`dtype`: `fp16`, `shape`: [1e9, 1e9]}}",
         "args.a: expected at most 256 GiB"},
        {"`args`: {`a`: {`dtype`: `fp16`, `shape`: [2], `strides`: [1, 1]}}", "expected 1 strides"},
        {"`args`: {`a`: {`dtype`: `fp16`, `shape`: [2], `fill`: `zero`}}", "did you mean 'zeros'?"},
        {"`args`: {`a`: {`dtype`: `int8`, `shape`: [2], `fill`: {`integers`: [0, 129]}}}",
         "args.a.fill.integers: expected a range within [-128, 128]"},
        {"`args`: {`a`: {`dtype`: `fp16`, `shape`: [4]}, `b`: {`view`: {`of`: `a`, `offset`: 1}}}",
         "args.b: reaches bytes 2 to 10 of 'a'; expected 0 to 8"},
        {"`args`: {`a`: {`dtype`: `fp16`, `shape`: [`A`]}}, `space`: {`A`: [1]}", "\"scratch\""},
        {"`args`: {`a`: {`descriptor_of`: `n`, `block`: [1]}}", "descriptor_of: expected a tensor"},
        {"`grid`: [1, 1, 1, 1]", "grid: expected a list of one to three"},
        {"`grid`: [`cdvi(n, 2)`]", "did you mean 'cdiv'?"},
        {"`grid`: [`n +`]", "grid[0]: "},
        {"`grid`: [`n // A`], `space`: {`A`: [1, 0]}", "with A=0: grid[0]: "},
        {"`space`: {`A`: 4}", "space.A: expected a list of at least one value, found 4"},
        {"`space`: {`num_warp`: [4]}", "did you mean 'num_warps'?"},
        {"`space`: {`num_warps`: [`4`]}", "space.num_warps: expected a whole number"},
        {"`space`: {`n`: [4]}", "'n' is a variable of the shape"},
        {"`space`: {`a`: [4]}", "args.a: is also a tunable"},
        {"`space`: {`A`: [1, 0]}, `where`: [`n % A == 0`]", "with A=0: where[0]: "},
        {"`reference`: {`config`: {`Z`: 1}}", "reference.config: unknown tunable 'Z'"},
        {"`reference`: {`pyton`: `f.py:f`}", "did you mean 'python'?"},
        {"`tolerance`: {`rtoll`: 1}", "did you mean 'rtol'?"},
        {"`tolerance`: {`atol`: -1}", "tolerance.atol: expected a number, at least 0"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(list_points(cases[i][0], NULL, error), ERROR_INPUT, cases[i][1]);
        assert_contains(error->message, "spec.json: ");
    }
    assert_fails(list_points("", "Q=1", error), ERROR_INPUT, "--config: unknown parameter 'Q'");
    assert_fails(list_points("", "A", error), ERROR_INPUT, "--config: expected NAME=VALUE");
}

TEST(literals_read_back_as_they_are_written) {
    const char *text =
        "A=-3,B=0.1,C=true,D=null,E=relu,F=\"a,b\",G=\"True\",H=[1, \"x\"],I=tl.float8e5";
    Arguments literals;
    assert_ok(literals_parse(arena, text, &literals, error));
    assert_string_equal(literals_format(arena, literals), text);
    assert_ok(
        literals_parse(arena, " A = 2**10, B=False,C='x',D=(1,None),E=max,", &literals, error));
    assert_string_equal(literals_format(arena, literals), "A=1024,B=false,C=x,D=[1, null],E=max");
}

static bool exercise(const Spec *spec, Arena *arena, Error *error) {
    Case *tuned = case_create(spec, spec->shape_count - 1, error);
    Points points;
    Binding binding;
    bool ok = tuned && case_enumerate(tuned, arena, &points, error) &&
              case_bind(tuned, arena, case_first(tuned, arena), &binding, error);
    if (ok) {
        case_hash(tuned);
        json_decref(case_extract(tuned, &tuned->reference_config, 1));
    }
    case_destroy(tuned);
    return ok;
}

TEST(fuzz_spec) {
    static const char *const words[] = {"0",
                                        "1",
                                        "-1",
                                        "3",
                                        "65536",
                                        "9223372036854775807",
                                        "-9223372036854775808",
                                        "1e308",
                                        "0.5",
                                        "null",
                                        "true",
                                        "[]",
                                        "{}",
                                        "[[1]]",
                                        "\"M\"",
                                        "\"A\"",
                                        "\"x\"",
                                        "\"2**63\"",
                                        "\"\"",
                                        "x",
                                        "A",
                                        "M",
                                        "a",
                                        "row",
                                        "work",
                                        "shape",
                                        "strides",
                                        "view",
                                        "fill",
                                        "dtype",
                                        "block",
                                        "constant",
                                        "uniform",
                                        "integers",
                                        "step",
                                        "args",
                                        "where",
                                        "space",
                                        "grid",
                                        "uint64",
                                        "bool",
                                        "x.shape",
                                        "num_warps",
                                        "maxnreg",
                                        "None",
                                        "(M, N)",
                                        "a.b",
                                        "1 // 0",
                                        NULL};
    test_write("kernels.py", test_read(test_root("tests/data/tuner/kernels.py")));
    const char *path = test_path("spec.json");
    Text seed = {.arena = arena};
    text_append(&seed, test_read(test_root("tests/data/tuner/everything.json")));
    int accepted = 0;
    for (Fuzzer fuzzer = fuzz_start(1000); fuzz_continues(&fuzzer);) {
        Arena round = {0};
        Text input = fuzz_mutate(&fuzzer, &round, seed, words);
        assert_ok(file_write(path, text_string(&input), input.length, error));
        Spec *spec = spec_load(path, (SpecOverrides){0}, error);
        if (spec && exercise(spec, &round, error))
            accepted++;
        else if (error->kind == ERROR_INPUT)
            assert_contains(error->message, "spec.json");
        else
            assert_true(error->kind == ERROR_PRUNED || error->kind == ERROR_COMPILE);
        spec_destroy(spec);
        arena_release(&round);
    }
    assert_true(accepted > 10);
}

TEST(t1_defaults_are_the_reference_only_if_they_are_a_valid_config) {
    static const struct {
        int a, b;
        const char *reference;
    } cases[] = {{2, 2, "a=2,b=2"}, {3, 2, "a=1,b=2"}, {1, 1, "a=1,b=2"}};
    test_write("k.cu", "__global__ void k(float *y) { y[0] = a + b; }\n");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *path = test_write(
            "t1.json",
            arena_format(arena,
                         "{\"ConfigurationSpace\": {\"TuningParameters\": ["
                         "{\"Name\": \"a\", \"Values\": \"[1, 2]\", \"Default\": %d},"
                         "{\"Name\": \"b\", \"Values\": \"[1, 2]\", \"Default\": %d}],"
                         "\"Conditions\": [{\"Expression\": \"a + b > 2\"}]},"
                         "\"KernelSpecification\": {\"Language\": \"CUDA\", \"KernelName\": \"k\","
                         "\"KernelFile\": \"k.cu\", \"LocalSize\": {\"X\": \"1\"}, \"GlobalSize\": "
                         "{\"X\": \"1\"},"
                         "\"Arguments\": [{\"Name\": \"y\", \"Type\": \"float\", \"MemoryType\": "
                         "\"Vector\", \"Size\": 1}]}}",
                         cases[i].a, cases[i].b));
        const Case *tuned = open_case(path, (SpecOverrides){0}, 0, error);
        assert_ok(tuned);
        assert_string_equal(literals_format(arena, tuned->reference_config), cases[i].reference);
        assert_int_equal(spec_warnings(tuned->spec, arena).count, i > 0);
    }
}
