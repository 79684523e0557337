// Exports for other tools. package_test.c has Triton itself load one.
#include "base/file.h"
#include "base/json.h"
#include "tests/system/tuning.h"

static const char *run_of(const char *compiler, const char *device, const char *shape, int tile) {
    return arena_format(
        test_arena(),
        "{'spec': 'moe', 'shape': {%s}, 'device': {'name': '%s'}, 'compiler': {'name': '%s'},"
        " 'winner': {'config': {'BLOCK_SIZE_M': %d, 'BLOCK_SIZE_N': 64, 'BLOCK_SIZE_K': 32,"
        " 'GROUP_SIZE_M': 1, 'num_warps': 8, 'strop_schedule': 'copies'}}}",
        shape, device, compiler, tile);
}

static void write_runs(const char *first, const char *second) {
    char *text = arena_format(test_arena(), "{'format': 1, 'runs': [%s, %s]}", first, second);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    test_write("results.json", text);
}

#define EXPORT(...) STROP("export", "results.json", "--format", __VA_ARGS__)

TEST(vllm_tables_have_the_names_that_vllm_looks_for) {
    static const char *const cases[][3] = {
        {"NVIDIA  PG509/210", "E=8,N=inner,dtype=fp8_w8a8,down=true",
         "E=8,N=256,device_name=NVIDIA_PG509_210,dtype=fp8_w8a8_down.json"},
        {"NVIDIA H200 NVL", "E=8,N=14336,dtype=bf16", "E=8,N=14336,device_name=NVIDIA_H200.json"},
        {"NVIDIA GH200", "N=inner,K=512,dtype=fp8_w8a8,block_shape=[128,128]",
         "N=256,K=512,device_name=NVIDIA_GH200,dtype=fp8_w8a8,block_shape=[128,128].json"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_runs(run_of("strop", cases[i][0], "'M': 128, 'inner': 256", 64),
                   run_of("strop", cases[i][0], "'M': 16, 'inner': 256", 16));
        assert_status(EXPORT("vllm", "--keys", cases[i][1]), 0);
        assert_string_equal(
            json_line(arena, system_json(path_join(arena, "strop-vllm", cases[i][2]))),
            "{\"16\": {\"BLOCK_SIZE_M\": 16, \"BLOCK_SIZE_N\": 64, \"BLOCK_SIZE_K\": 32, "
            "\"GROUP_SIZE_M\": 1, \"num_warps\": 8}, "
            "\"128\": {\"BLOCK_SIZE_M\": 64, \"BLOCK_SIZE_N\": 64, \"BLOCK_SIZE_K\": 32, "
            "\"GROUP_SIZE_M\": 1, \"num_warps\": 8}}");
    }
}

TEST(vllm_export_guesses_nothing) {
    static const char *const cases[][2] = {
        {"N=256,dtype=fp16", "positive integer E"},
        {"E=8,N=missing,dtype=fp16", "positive integer N"},
        {"E=8,N=256", "dtype=fp16|bf16"},
        {"K=8,N=256,dtype=fp8_w8a8", "block_shape=[N,K]"},
        {"experts=8", "found experts"},
        {"E=8,N=256,dtype=fp16", "export the two separately"},
    };
    write_runs(run_of("strop", "A", "'M': 1, 'hidden': 64", 16),
               run_of("strop", "A", "'M': 1, 'hidden': 128", 32));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Outcome outcome = EXPORT("vllm", "--keys", cases[i][0]);
        assert_status(outcome, 2);
        assert_contains(outcome.err, cases[i][1]);
    }
    assert_false(file_exists(test_path("strop-vllm")));
}

TEST(serving_tables_warn_of_what_the_engine_would_not_use) {
    write_runs(run_of("triton", "A", "'M': 1", 16), run_of("triton", "A", "'M': 2", 32));
    assert_string_equal(EXPORT("vllm", "--keys", "E=8,N=64,dtype=fp16").err, "");
    assert_contains(EXPORT("vllm", "--keys", "E=8,N=64,dtype=int8_w8a8").err, "different folders");
    assert_contains(EXPORT("vllm", "--keys", "K=8,N=64,dtype=int8_w8a8,block_shape=[8,8]").err,
                    "vLLM reads no table for a dense product in int8_w8a8");
    assert_status(RUN("sed", "-i", "s/num_warps/UNROLL/", "results.json"), 0);
    Outcome outcome = EXPORT("sglang", "--keys", "E=8,N=64,dtype=fp16,triton=3.5.1");
    assert_contains(outcome.err, "the tunable UNROLL");
    assert_contains(outcome.out, "strop-sglang/configs/triton_3_5_1/E=8,N=64,device_name=A.json");
    assert_status(RUN("sed", "-i", "s/\"device\"/\"target\": \"cpu\", &/g", "results.json"), 0);
    assert_contains(EXPORT("vllm", "--keys", "E=8,N=64,dtype=fp16").err, "not timed on a GPU");
}

TEST(export_for_triton_warns_of_another_compiler) {
    write_runs(run_of("triton", "A", "'M': 1", 16), run_of("strop", "A", "'M': 2", 32));
    Outcome outcome = EXPORT("triton");
    assert_status(outcome, 0);
    assert_contains(outcome.err, "the compiler 'strop' built these winners");
    assert_contains(outcome.err, "--compiler triton");
    const char *module = test_read(test_path("strop_configs.py"));
    assert_contains(module, "\"GROUP_SIZE_M\": 1}, num_warps=8)");
    assert_lacks(module, "strop_schedule");
    write_runs(run_of("triton", "A", "'M': 1", 16), "{'spec': 'lost', 'winner': null}");
    outcome = EXPORT("triton");
    assert_lacks(outcome.err, "warning");
    assert_contains(outcome.err, "left out: it has no winner");
}

TEST(export_for_triton_takes_its_own_best_where_it_lost) {
    write_runs("{'spec': 'add', 'shape': {}, 'compiler': {'name': 'strop'},"
               " 'winner': {'config': {'B': 16, 'strop_compiler': 'strop'}}, 'candidates': ["
               " {'config': {'B': 16, 'strop_compiler': 'strop'}, 'time_us': 1},"
               " {'config': {'B': 16, 'strop_compiler': 'triton'}, 'time_us': 3},"
               " {'config': {'B': 32, 'strop_compiler': 'triton'}, 'time_us': 2},"
               " {'config': {'B': 64, 'strop_compiler': 'triton'}, 'status': 'wrong'}]}",
               run_of("nvrtc", "A", "'M': 2", 32));
    Outcome outcome = EXPORT("triton");
    assert_lacks(outcome.err, "warning");
    assert_contains(outcome.err, "left out: it is a CUDA kernel");
    assert_contains(test_read(test_path("strop_configs.py")), "triton.Config({\"B\": 32}");
}

TEST(t4_holds_every_candidate) {
    assert_status(TUNE(tuning_spec("add", "'space': {'BLOCK': [64, 32, 3]}")), 0);
    assert_status(STROP("export", "strop-results.json", "strop-results.json", "--format", "t4"), 0);
    json_t *file = system_json("strop-t4/add_n=64.t4.json");
    assert_true(json_equal(file, system_json("strop-t4/add_n=64.2.t4.json")));
    static const char *const expected[] = {"correct", "correctness", "compile"};
    for (int i = 0; i < COUNT_OF(expected); i++) {
        const json_t *result = json_array_get(json_object_get(file, "results"), (size_t)i);
        assert_string_equal(json_get_string(result, "invalidity"), expected[i]);
        assert_int_equal(json_get_integer(result, "correctness"), i == 0);
    }
    assert_true(json_real_value(system_json_at(file, "results.0.times.runtimes.0")) ==
                json_real_value(tuning_result("runs.0.winner.time_us")) / 1000);
}
