// The NVIDIA back end: what ptxas makes of its code, and that the code agrees with the interpreter,
// on the emulator and on a GPU.
#include "base/file.h"
#include "tests/system/tuning.h"
#include "tests/unit/launcher/device_checks.h"

typedef struct {
    const char *spec;
    const char *config;      // one that does well at the spec's first shape
    const char *small_shape; // for the emulator
    const char *ampere;      // instructions to expect, separated by spaces
    const char *hopper;
} Expectation;

static const Expectation SUITE[] = {
    {"attention", "BM=128,BN=64,num_warps=8,num_stages=2", "H=1,L=384,D=32",
     "mma.sync ldmatrix cp.async.cg ex2.approx",
     "wgmma.wait_group.sync.aligned cp.async.bulk.tensor nanosleep"},
    {"convert", "BLOCK=1024,num_warps=8", "n=2000", "ld.global.v4", "ld.global.v4"},
    {"matmul", "BM=128,BN=128,BK=64,num_warps=8,num_stages=3", "M=144,N=48,K=80",
     "mma.sync .trans.shared cp.async.cg st.global.v4", "wgmma.mma_async cp.async.bulk.tensor"},
    {"mixed_mm", "BM=128,BN=128,BK=64,num_warps=8,num_stages=3", "M=16,N=144,K=80",
     "mma.sync .trans.shared lop3", "wgmma.mma_async .trans.shared lop3"},
    {"rmsnorm", "BLOCK=4096,num_warps=16", "R=2,C=5008", "ld.global.v4 shfl.sync", "st.global.v4"},
    {"softmax", "ROWS=2,num_warps=2", "R=3,C=781", "ld.global.v4 shfl.sync", "st.global.v4"},
    {"transpose", "BR=128,BC=128,num_warps=4", "R=144,C=48", "ld.global.v4 st.global.v4",
     "st.global.v4"},
    {"w4a16", "BN=128,BK=64,SPLIT=4,num_warps=2,num_stages=3", "M=5,N=128,K=512",
     "mma.sync lop3 sub.f16x2", "mma.sync add.v4.f32"},
};

static const char *spec_of(const Expectation *expectation) {
    return test_root(arena_format(test_arena(), "configs/%s.json", expectation->spec));
}

static void assert_all_ok(Outcome outcome) {
    assert_status(outcome, 0);
    assert_null(strstr(outcome.out, "pruned"));
}

TEST(ptxas_takes_the_suite_without_spills_or_serialised_wgmma) {
    static const char *const architectures[] = {"sm_80", "sm_89", "sm_90", "sm_100", "sm_120"};
    system_require_ptxas();
    for (int i = 0; i < COUNT_OF(SUITE); i++) {
        for (int j = 0; j < COUNT_OF(architectures); j++) {
            Outcome outcome = STROP("compile", spec_of(&SUITE[i]), "--config", SUITE[i].config,
                                    "--arch", architectures[j], "--emit", "cubin", "--out",
                                    "kernel.cubin", "--check-ir", "--verbose");
            assert_status(outcome, 0);
            assert_contains(outcome.err, " 0 bytes spill stores");
            assert_null(strstr(outcome.err, "Potential Performance Loss"));
            assert_null(strstr(outcome.err, "is injected"));
        }
    }
}

TEST(the_suite_gets_the_instructions_that_make_it_fast) {
    for (int i = 0; i < 2 * COUNT_OF(SUITE); i++) {
        const Expectation *expectation = &SUITE[i / 2];
        Outcome outcome = STROP("compile", spec_of(expectation), "--config", expectation->config,
                                "--arch", i % 2 ? "sm_90" : "sm_80", "--emit", "ptx");
        assert_status(outcome, 0);
        char *rest = arena_string(arena, i % 2 ? expectation->hopper : expectation->ampere);
        while (rest)
            assert_contains(outcome.out, strsep(&rest, " "));
    }
}

TEST(stages_too_large_for_shared_memory_are_pruned) {
    Outcome outcome = STROP("compile", test_root("configs/matmul.json"), "--config",
                            "BM=128,BN=256,BK=128,num_warps=8", "--arch", "sm_90", "--emit", "ptx");
    assert_status(outcome, 1);
    assert_contains(outcome.err, "needs 294912 bytes of shared memory, and the limit is 232448");
}

TEST(a_short_tile_fits_with_one_slot_less_as_in_triton) {
    Outcome outcome = STROP("compile", test_root("configs/matmul.json"), "--config",
                            "BM=32,BN=256,BK=128,num_stages=4", "--arch", "sm_90", "--emit", "ptx");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "wgmma");
}

// Triton keeps one stage of each tile here, in 96 KiB.
TEST(a_loop_goes_unpipelined_where_two_stages_fit_only_under_triton) {
    Outcome outcome = STROP("explain", test_root("configs/matmul.json"), "--config",
                            "BM=64,BN=128,BK=256,num_stages=2", "--arch", "sm_89");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "not pipelined: too little shared memory");
}

TEST(loads_from_loaded_addresses_fit_with_fewer_slots_as_in_triton) {
    const char *spec = test_root("configs/library/paged_decode.json");
    Outcome outcome = STROP("compile", spec, "--config", "num_stages=16", "--arch", "sm_90",
                            "--emit", "schedule");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "stages=14");
    outcome = STROP("compile", spec, "--config", "num_stages=40", "--arch", "sm_90", "--emit",
                    "schedule");
    assert_status(outcome, 1);
    assert_contains(outcome.err, "bytes of shared memory");
}

TEST(a_slot_read_into_registers_is_fenced_before_the_producer_gets_it_back) {
    Outcome outcome =
        STROP("compile", test_root("configs/w4a16.json"), "--config",
              "num_stages=3,strop_schedule=producer", "--arch", "sm_90", "--emit", "ptx");
    assert_status(outcome, 0);
    const char *read = strstr(outcome.out, "mma.sync");
    assert_non_null(read);
    const char *release = strstr(read, "mbarrier.arrive.shared");
    assert_non_null(release);
    assert_contains(arena_substring(arena, read, (size_t)(release - read)), "fence.proxy.async");
}

static const char *hopper_code(const char *spec, const char *flag, const char *value,
                               const char *form) {
    Outcome outcome =
        STROP("compile", test_root(spec), flag, value, "--arch", "sm_90", "--emit", form);
    assert_status(outcome, 0);
    return outcome.out;
}

TEST(blocks_are_paired_only_if_their_loops_run_in_step) {
    const char *product =
        hopper_code("configs/matmul.json", "--config", "strop_schedule=paired", "ptx");
    assert_contains(product, ".reqnctapercluster 2");
    assert_contains(product, ".multicast::cluster");
    const char *causal =
        hopper_code("configs/attention.json", "--config", "strop_schedule=paired", "ptx");
    assert_contains(causal, "cp.async.bulk.tensor");
    assert_null(strstr(causal, ".reqnctapercluster"));
}

TEST(rows_get_the_widest_accesses_that_their_length_allows) {
    static const char *const widths[][2] = {{"R=64,C=1000", "ld.global.v4.b32"},
                                            {"R=64,C=1004", "ld.global.v2.b32"},
                                            {"R=64,C=1002", "ld.global.b32"}};
    for (int i = 0; i < COUNT_OF(widths); i++)
        assert_contains(hopper_code("configs/softmax.json", "--shape", widths[i][0], "ptx"),
                        widths[i][1]);
    const char *product =
        hopper_code("configs/matmul.json", "--shape", "M=1000,N=1000,K=1000", "ir");
    assert_contains(product, "K divisor=8");
    assert_contains(product, "M non_negative"); // a build relies on no divisor that widens nothing
}

TEST(odd_rows_move_in_whole_chunks_where_a_thread_has_two) {
    const char *spec = test_root("configs/softmax.json");
    Outcome shifted = STROP("compile", spec, "--shape", "R=64,C=781", "--config",
                            "ROWS=1,num_warps=2", "--arch", "sm_80", "--emit", "ptx");
    assert_contains(shifted.out, "ld.global.v4.b32");
    assert_contains(shifted.out, "st.global.v4.b32");
    assert_null(strstr(shifted.out, "ld.global.u16"));
    Outcome narrow = STROP("compile", spec, "--shape", "R=64,C=781", "--config",
                           "ROWS=1,num_warps=4", "--arch", "sm_80", "--emit", "ptx");
    assert_contains(narrow.out, "ld.global.u16");
    assert_null(strstr(narrow.out, "global.v4"));
}

TEST(a_mask_that_ends_within_a_vector_does_not_narrow_it) {
    const char *elementwise = hopper_code("configs/convert.json", "--shape", "n=100001", "ptx");
    assert_contains(elementwise, "ld.global.v4.b32");
    assert_contains(elementwise, "st.global.v2.b32");
    const char *padded = hopper_code("tests/data/nvidia/padded_product.json", "--config",
                                     "strop_schedule=producer", "ptx");
    assert_contains(padded, "cp.async.bulk");
    assert_contains(padded, "cp.async.cg"); // the last tile: TMA cannot end within a chunk
    assert_null(strstr(padded, "ld.global"));
}

TEST(an_aligned_vector_does_not_impose_its_layout_on_odd_rows) {
    Outcome outcome =
        STROP("compile", test_root("configs/rmsnorm.json"), "--shape", "R=64,C=4099", "--config",
              "BLOCK=1024,num_warps=8", "--arch", "sm_90", "--emit", "ptx");
    assert_contains(outcome.out, "st.global.u16");
    assert_null(strstr(outcome.out, "st.shared.u16"));
}

static void check_emulated(int architecture) {
    tuning_use_emulator(architecture);
    for (int i = 0; i < COUNT_OF(SUITE); i++)
        assert_all_ok(STROP("check", spec_of(&SUITE[i]), "--config", SUITE[i].config, "--shape",
                            SUITE[i].small_shape, "--target", "cuda"));
    assert_all_ok(
        STROP("check", test_root("tests/data/nvidia"), "--target", "cuda", "--timeout", "60"));
    assert_status(STROP("selftest", "--target", "cuda", "--count", "20", "--seed",
                        architecture == 90 ? "0" : "20"),
                  0);
}

TEST(emulated_hopper_code_agrees_with_the_interpreter) {
    check_emulated(90);
}

TEST(emulated_ampere_code_agrees_with_the_interpreter) {
    check_emulated(80);
}

static const char *product_code(const char *architecture, const char *config) {
    Outcome outcome = STROP("compile", test_root("configs/matmul.json"), "--config", config,
                            "--arch", architecture, "--emit", "ptx");
    assert_status(outcome, 0);
    return outcome.out;
}

TEST(blackwell_gets_a_producer_with_mma_sync) {
    static const char *const architectures[] = {"sm_100", "sm_103", "sm_110", "sm_120", "sm_130"};
    for (int i = 0; i < COUNT_OF(architectures); i++) {
        const char *code = product_code(architectures[i], SUITE[2].config);
        assert_contains(code, "cp.async.bulk.tensor");
        assert_contains(code, "mma.sync");
        assert_null(strstr(code, "wgmma"));
    }
    assert_contains(product_code("sm_100", "strop_schedule=paired"), ".multicast::cluster");
    assert_null(strstr(product_code("sm_120", "strop_schedule=paired"), "::cluster"));
    assert_contains(product_code("sm_130", SUITE[2].config), ".target sm_90\n");
}

TEST(hopper_can_keep_to_the_features_of_another_architecture) {
    test_set_environment("STROP_FEATURES_OF", "sm_120");
    tuning_use_emulator(90);
    const char *code = product_code("sm_90", SUITE[2].config);
    assert_contains(code, ".target sm_90a");
    assert_contains(code, "cp.async.bulk.tensor.4d.shared::cta");
    assert_null(strstr(code, "wgmma"));
    for (int i = 0; i < COUNT_OF(SUITE); i++)
        if (strstr(SUITE[i].hopper, "wgmma"))
            assert_all_ok(STROP("check", spec_of(&SUITE[i]), "--config", SUITE[i].config, "--shape",
                                SUITE[i].small_shape, "--target", "cuda"));
}

TEST(code_for_one_architecture_alone_is_refused_on_a_later_one) {
    tuning_use_emulator(100);
    Outcome outcome = STROP("check", test_root("configs/convert.json"), "--arch", "sm_90");
    assert_status(outcome, 3);
    assert_contains(outcome.err, "code for sm_90 cannot run");
}

TEST(high_words_are_not_unpacked_in_the_way_that_ptxas_miscompiles) {
    test_write("high.py", "import triton\nimport triton.language as tl\n@triton.jit\n"
                          "def high(x, n):\n"
                          "    at = tl.arange(0, 32)\n"
                          "    for k in range(4):\n"
                          "        wide = tl.load(x + k * 32 + at).to(tl.int64) * n\n"
                          "        tl.store(x + k * 32 + at, (wide >> 32).to(tl.int32) * n)\n");
    test_write("high.json",
               "{\"kernel\": \"high.py:high\", \"shapes\": [{\"n\": 2000000011}], \"grid\": [1],"
               "\"args\": {\"x\": {\"dtype\": \"int32\", \"shape\": [128],"
               "\"fill\": {\"integers\": [0, 999]}}}, \"space\": {\"num_warps\": [1]}}");
    Outcome outcome = STROP("compile", "high.json", "--arch", "sm_90", "--emit", "ptx");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "shr.u64 high");
    assert_null(strstr(outcome.out, "mov.b64 \t{_"));
    tuning_use_emulator(90);
    assert_all_ok(STROP("check", "high.json", "--target", "cuda"));
}

TEST(gpu_loops_agree_with_the_interpreter) {
    system_require_gpu();
    assert_all_ok(STROP("check", test_root("tests/data/nvidia"), "--target", "cuda"));
    assert_all_ok(
        STROP("check", test_root("tests/data/nvidia"), "--target", "cuda", "--arch", "sm_80"));
}
