// Packed programs, loads issued early and hidden unit strides: their code, and its results.
#include "base/file.h"
#include "tests/system/tuning.h"
#include "tests/unit/launcher/device_checks.h"

static const char *spec_of(const char *name) {
    return test_root(arena_format(test_arena(), "tests/data/rewrites/%s.json", name));
}

static const char *code_of(const char *name, const char *schedule) {
    Outcome outcome = STROP("compile", spec_of(name), "--config",
                            arena_format(test_arena(), "strop_schedule=%s", schedule), "--arch",
                            "sm_90", "--emit", "ptx", "--check-ir");
    assert_status(outcome, 0);
    return outcome.out;
}

static void check_all(void) {
    static const char *const configs[] = {"strop_schedule=packed", "strop_schedule=prefetched",
                                          "strop_schedule=hoisted", "strop_schedule=capped"};
    for (int i = 0; i < COUNT_OF(configs); i++)
        assert_status(STROP("check", test_root("tests/data/rewrites"), "--config", configs[i],
                            "--target", "cuda"),
                      0);
}

TEST(emulated_rewrites_agree_with_the_interpreter) {
    tuning_use_emulator(90);
    check_all();
}

TEST(gpu_rewrites_agree_with_the_interpreter) {
    system_require_gpu();
    check_all();
}

TEST(packed_programs_get_wide_accesses) {
    assert_null(strstr(code_of("groups", "automatic"), "st.global.v4"));
    assert_contains(code_of("groups", "packed"), "st.global.v4");
}

TEST(a_load_is_not_issued_early_if_the_loop_writes_its_tensor) {
    assert_string_not_equal(code_of("gathered_sum", "automatic"),
                            code_of("gathered_sum", "prefetched"));
    assert_string_equal(code_of("running_sum", "automatic"), code_of("running_sum", "prefetched"));
}

TEST(only_dots_that_must_spill_claim_every_register) {
    static const char *const configs[] = {"BM=64,BN=32,num_warps=4,strop_schedule=copies",
                                          "BM=128,BN=128,num_warps=4,strop_schedule=copies"};
    for (int spills = 0; spills < COUNT_OF(configs); spills++) {
        Outcome outcome = STROP("compile", test_root("configs/attention.json"), "--config",
                                configs[spills], "--arch", "sm_90", "--emit", "ptx");
        assert_status(outcome, 0);
        assert_int_equal(strstr(outcome.out, ".maxnreg 255") != NULL, spills);
    }
}

TEST(registers_are_capped_only_where_they_keep_blocks_off_an_sm) {
    system_require_ptxas();
    assert_null(strstr(code_of("entropy", "automatic"), ".maxnreg"));
    assert_contains(code_of("entropy", "capped"), ".maxnreg 64");
    assert_string_equal(code_of("groups", "automatic"), code_of("groups", "capped"));
    Outcome outcome = STROP("explain", spec_of("entropy"), "--config", "strop_schedule=capped",
                            "--arch", "sm_90");
    assert_contains(outcome.out, " 0 bytes spilled");
}

TEST(a_hidden_unit_stride_gets_wide_accesses_beside_the_general_code) {
    const char *code = code_of("double", "automatic");
    assert_contains(code, "ld.global.v4.b32");
    assert_contains(code, "ld.global.b32");
}

// Launches the image with these strides, on a tensor that has gaps if neither is 1.
static void check_double(Device *device, DeviceKernel *kernel, int row_step, int column_step) {
    enum { SIDE = 32, COUNT = 4 * SIDE * SIDE, FLAG = 5 };
    Error *error = &(Error){0};
    float x[COUNT], y[COUNT] = {0}, expected[COUNT] = {0};
    for (int i = 0; i < COUNT; i++)
        x[i] = (float)i;
    for (int i = 0; i < SIDE * SIDE; i++) {
        int at = i / SIDE * row_step + i % SIDE * column_step;
        expected[at] = 2 * x[at] + FLAG;
    }
    DeviceAddress out = upload_buffer(device, y, sizeof y)->address;
    uint64_t values[] = {upload_buffer(device, x, sizeof x)->address, out, FLAG, (uint64_t)row_step,
                         (uint64_t)column_step};
    assert_ok(device_launch(device, &(Launch){kernel, values, {1, 1, 1}}, error));
    assert_ok(device_download(device, y, out, sizeof y, error));
    assert_memory_equal(y, expected, sizeof y);
}

static void check_both_bodies(void) {
    Error *error = &(Error){0};
    assert_status(STROP("compile", spec_of("double"), "--shape", "row_step=1,column_step=32",
                        "--target", "cuda", "--emit", "image", "--out", "double.image"),
                  0);
    size_t bytes = 0;
    const char *stored =
        file_read(test_arena(), test_path("double.image"), SIZE_MAX, &bytes, error);
    KernelImage *image = ARENA_NEW(test_arena(), KernelImage);
    assert_ok(stored && image_decode(test_arena(), stored, bytes, image, error));
    Device *device = open_test_device(DEVICE_CUDA, 0);
    DeviceKernel *kernel = device_load(device, image, NULL, error);
    assert_ok(kernel);
    check_double(device, kernel, 1, 32);
    check_double(device, kernel, 3, 112);
}

TEST(emulated_hidden_strides_need_not_be_1_at_launch) {
    tuning_use_emulator(90);
    check_both_bodies();
}

TEST(gpu_hidden_strides_need_not_be_1_at_launch) {
    system_require_gpu();
    check_both_bodies();
}

TEST(packed_fields_are_loaded_as_words_and_decoded_in_halves) {
    static const char *const shapes[] = {
        "FORM='bytes along the depth',M=16,half=bf16,word=uint8,bits=8",
        "FORM='words along the depth',M=16,half=bf16,word=int32,bits=32",
        "FORM='joined nibbles',M=16,half=fp16,word=uint8,bits=8",
        "FORM='signed nibbles',M=16,half=bf16,word=uint8,bits=8",
        "FORM='chosen nibbles',M=16,half=bf16,word=uint8,bits=8",
        "FORM='reshaped fields',M=16,half=fp16,word=int32,bits=32",
        "FORM='interleaved words',M=16,half=fp16,word=int32,bits=32"};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        Outcome outcome = STROP("compile", test_root("tests/data/nvidia/unpack.json"), "--shape",
                                shapes[i], "--arch", "sm_90", "--emit", "ptx", "--check-ir");
        assert_status(outcome, 0);
        assert_contains(outcome.out, "lop3");
        assert_null(strstr(outcome.out, "ld.global.u8"));
        assert_null(strstr(outcome.out, "cvt.rn.f32"));
    }
}

TEST(tiles_that_a_loop_adds_to_memory_go_by_bulk_reduction) {
    Outcome outcome = STROP("compile", test_root("tests/data/nvidia/add_products.json"), "--arch",
                            "sm_90", "--emit", "ptx", "--check-ir");
    assert_contains(outcome.out, "cp.reduce.async.bulk.tensor");
    assert_null(strstr(outcome.out, "red.relaxed"));
    assert_null(strstr(outcome.out, "fence.acq_rel"));
}

TEST(a_load_that_a_branch_masks_or_not_is_prefetched) {
    Outcome outcome = STROP("compile", test_root("tests/data/nvidia/last_tile_masked.json"),
                            "--arch", "sm_90", "--emit", "ptx", "--check-ir");
    assert_status(outcome, 0);
    assert_null(strstr(outcome.out, "ld.global"));
}
