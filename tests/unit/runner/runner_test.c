// The runner's parts, in one process, with C functions standing in for compiled kernels.
#include "checker/reference/choose.h"
#include "checker/reference/host_memory.h"
#include "runner/device/verify.h"
#include "tests/unit/unit.h"

enum { COUNT = 1000, BLOCK = 128 };

typedef struct {
    Spec *spec;
    Case *tuned;
    Device *device;
    Progress progress;
    Workspace workspace;
    Reference reference;
    Executable executable;
    SharedFile files[2];
} Fixture;

static void close_fixture(void *context) {
    Fixture *fixture = context;
    executable_close(&fixture->executable);
    reference_close(&fixture->reference);
    workspace_close(&fixture->workspace);
    device_close(fixture->device);
    case_destroy(fixture->tuned);
    spec_destroy(fixture->spec);
    for (int i = 0; i < COUNT_OF(fixture->files); i++)
        shared_file_close(&fixture->files[i]);
}

// y = x + 1, from FIRST up to LAST.
static Fixture *open_fixture(Arena *arena, Error *error) {
    const char *text = arena_format(
        arena,
        "{\"kernel\": \"%s:add_one\", \"shapes\": [{\"n\": %d}], \"grid\": [\"cdiv(n, BLOCK)\"],"
        " \"args\": {\"x\": {\"dtype\": \"fp32\", \"shape\": [\"n\"]}, \"BLOCK\": %d, \"FIRST\": 0,"
        "  \"y\": {\"dtype\": \"fp32\", \"shape\": [10, 100], \"strides\": [1, 10]}},"
        " \"space\": {\"LAST\": [1000]}}",
        test_root("tests/data/runner/kernels.py"), COUNT, BLOCK);
    Fixture *fixture = ARENA_NEW(test_arena(), Fixture);
    assert_ok(fixture->spec = spec_load(test_write("spec.json", text), (SpecOverrides){0}, error));
    assert_ok(fixture->tuned = case_create(fixture->spec, 0, error));
    assert_ok(fixture->device = device_open(&(DeviceOptions){.kind = DEVICE_CPU}, error));
    test_defer(close_fixture, fixture);
    assert_ok(workspace_open(&fixture->workspace, fixture->device, fixture->tuned, error));
    return fixture;
}

static const char *make_reference_data(Fixture *fixture, int slot, const char *config,
                                       Error *error) {
    assert_ok(shared_file_create(&fixture->files[slot], 0, error));
    Task task = {.target = {.kind = TARGET_CPU},
                 .timeout = 1,
                 .configs = &config,
                 .config_count = 1,
                 .output = fixture->files[slot].path};
    TaskReply done = {.config = -1};
    assert_ok(reference_data_from_configs(fixture->tuned, &task, &fixture->progress, &done, error));
    assert_int_equal(done.config, 0);
    return task.output;
}

static void open_reference(Fixture *fixture, const char *config, Error *error) {
    const char *path = make_reference_data(fixture, 0, config, error);
    assert_ok(reference_open(&fixture->reference, &fixture->workspace, &path, 1, NULL,
                             &fixture->progress, error));
}

static Verdict verify_entry(Fixture *fixture, HostEntry entry, Arena *arena, Error *error) {
    static Parameter parameters[] = {{"x", DTYPE_FP32, true, 1, false, EFFECT_READ, false},
                                     {"y", DTYPE_FP32, true, 1, false, EFFECT_WRITE, false}};
    Executable *executable = &fixture->executable;
    executable_close(executable);
    assert_ok(
        executable_bind(executable, &fixture->workspace, case_first(fixture->tuned, arena), error));
    ExecutableStep *step = executable->steps;
    LoadedImage *loaded = ARENA_NEW(&fixture->workspace.arena, LoadedImage);
    loaded->image = (KernelImage){.parameters = parameters, .parameter_count = 2};
    step->loaded = loaded;
    step->values = ARENA_ARRAY(arena, uint64_t, 2);
    executable->effects = storage_effects(arena, parameters, 2, executable->bindings.shared, 2);
    assert_ok(loaded->kernel = device_load(fixture->device, &loaded->image, entry, error));
    Verdict verdict;
    assert_ok(verify_candidate(&fixture->reference, executable, &(Watch){&fixture->progress, 0, 1},
                               arena, &verdict, error));
    return verdict;
}

static bool diagnose(Fixture *fixture, const char *config, Verdict *verdict, Arena *arena,
                     Error *error) {
    ReferenceBuffers own;
    bool adopted = false;
    const char *path = make_reference_data(fixture, 1, config, error);
    assert_ok(reference_buffers_open(&own, &fixture->workspace, path, &fixture->progress, error));
    assert_ok(diagnose_mismatch(&fixture->reference, &own, arena, verdict, &adopted, error));
    reference_buffers_close(&own);
    return adopted;
}

static float *floats_at(uint64_t address) {
    return (float *)address; // NOLINT(performance-no-int-to-ptr)
}

static int correct(const uint64_t *values, const int32_t program[3], const int32_t grid[3],
                   void *scratch) {
    (void)grid, (void)scratch;
    for (int i = program[0] * BLOCK; i < (program[0] + 1) * BLOCK && i < COUNT; i++)
        floats_at(values[1])[i] = floats_at(values[0])[i] + 1;
    return 0;
}

static int miscompiled(const uint64_t *values, const int32_t program[3], const int32_t grid[3],
                       void *scratch) {
    correct(values, program, grid, scratch);
    if (program[0] == 0)
        floats_at(values[1])[23] += 0.001F;
    return 0;
}

// Wrong only where the tensor starts a page, as it does in the second launch.
static int unsteady(const uint64_t *values, const int32_t program[3], const int32_t grid[3],
                    void *scratch) {
    return (values[1] % 4096 ? correct : miscompiled)(values, program, grid, scratch);
}

// Writes x, which its effects list as only read.
static int spoils_input(const uint64_t *values, const int32_t program[3], const int32_t grid[3],
                        void *scratch) {
    correct(values, program, grid, scratch);
    if (program[0] == 0)
        floats_at(values[0])[0] = 0;
    return 0;
}

static void check_miscompile_is_named(Arena *arena, Error *error) {
    Fixture *fixture = open_fixture(arena, error);
    open_reference(fixture, "{\"LAST\":1000}", error);
    assert_int_equal(verify_entry(fixture, correct, arena, error).status, STATUS_OK);
    Verdict verdict = verify_entry(fixture, miscompiled, arena, error);
    assert_false(diagnose(fixture, "{\"LAST\":1000}", &verdict, arena, error));
    assert_int_equal(verdict.status, STATUS_WRONG);
    assert_contains(verdict.reason, "in 1 of 1000 elements; the worst: y[3, 2] is ");
    assert_contains(verdict.reason, "miscompiled");
}

TEST(runner_tells_a_miscompile_from_a_wrong_source) {
    check_miscompile_is_named(arena, error);
}

TEST(runner_tells_a_miscompile_by_a_plain_build) {
    test_set_environment("STROP_INTERPRET_SECONDS", "0");
    check_miscompile_is_named(arena, error);
}

TEST(runner_finds_results_that_vary) {
    Fixture *fixture = open_fixture(arena, error);
    open_reference(fixture, "{\"LAST\":1000}", error);
    assert_string_equal(verify_entry(fixture, unsteady, arena, error).cause,
                        "varies between launches");
}

TEST(runner_checks_a_timed_launch) {
    Fixture *fixture = open_fixture(arena, error);
    open_reference(fixture, "{\"LAST\":999}", error);
    verify_entry(fixture, correct, arena, error);
    Verdict verdict;
    assert_ok(verify_timed(&fixture->reference, arena, &verdict, error));
    assert_contains(verdict.reason, "y[9, 99] was written");
    const DeviceBuffer *expected = fixture->reference.outputs[1].expected;
    assert_ok(device_copy(fixture->device, fixture->workspace.live[1]->address, expected->address,
                          expected->bytes, error));
    assert_ok(verify_timed(&fixture->reference, arena, &verdict, error));
    assert_int_equal(verdict.status, STATUS_OK);
}

TEST(runner_does_not_trust_effects_or_let_damage_spread) {
    Fixture *fixture = open_fixture(arena, error);
    open_reference(fixture, "{\"LAST\":1000}", error);
    assert_string_equal(verify_entry(fixture, spoils_input, arena, error).cause,
                        "changes an input");
    assert_int_equal(verify_entry(fixture, correct, arena, error).status, STATUS_OK);
}

TEST(runner_adopts_a_config_that_writes_more) {
    Fixture *fixture = open_fixture(arena, error);
    open_reference(fixture, "{\"LAST\":999}", error);
    Verdict verdict = verify_entry(fixture, correct, arena, error);
    assert_string_equal(verdict.cause, "writes what the reference leaves alone");
    assert_true(diagnose(fixture, "{\"LAST\":1000}", &verdict, arena, error));
    assert_int_equal(verify_entry(fixture, correct, arena, error).status, STATUS_OK);
}

TEST(runner_refuses_a_plain_build_that_differs_from_its_sample) {
    test_set_environment("STROP_INTERPRET_SECONDS", "0");
    Fixture *fixture = open_fixture(arena, error);
    const char *path = make_reference_data(fixture, 0, "{\"LAST\":1000}", error);
    // The device gets other inputs than the interpreter had.
    assert_ok(buffer_set(fixture->device, fixture->workspace.initial[0], DTYPE_FP32, 0, error));
    assert_fails(reference_open(&fixture->reference, &fixture->workspace, &path, 1, NULL,
                                &fixture->progress, error),
                 ERROR_INTERNAL, "differs from the interpreter");
    assert_int_equal(fixture->progress.running, RUNNING_PLAIN_BUILD);
}

TEST(runner_fills_host_memory_as_the_device_does) {
    Fixture *fixture = open_fixture(arena, error);
    HostMemory memory;
    assert_ok(host_memory_open(&memory, fixture->tuned, error));
    assert_false(host_storage_is_touched(&memory.storages[0], 0));
    const void *expected =
        buffer_download(fixture->device, arena, fixture->workspace.initial[0], error);
    memory.views[0].touch(memory.views[0].context, &(ByteRange){8, 12}, 1);
    assert_memory_equal(memory.views[0].data, expected, HOST_CHUNK_BYTES);
    assert_false(host_storage_is_touched(&memory.storages[0], 1));
    assert_memory_equal(host_storage_complete(&memory.storages[0]), expected,
                        COUNT * sizeof(float));
    host_memory_close(&memory);
}

TEST(runner_requests_survive_the_wire) {
    EncodedCandidate new_candidates[] = {{3, "{}", "a\0b", 3, NULL},
                                         {4, "{\"A\":1}", NULL, 0, NULL}};
    Request sent = {.kind = REQUEST_TIME,
                    .new_candidates = new_candidates,
                    .new_candidate_count = 2,
                    .launches = (const int[]){4, 3, 4},
                    .launch_count = 3,
                    .mismatch = {.reason = ""}};
    const char *path = test_write("request", "");
    Mapping mapping;
    assert_ok(wire_save(path, request_transfer, &sent, error) &&
              mapping_open(&mapping, path, false, error));
    Request received;
    assert_ok(wire_decode(mapping.data, mapping.bytes, request_transfer, &received, error));
    assert_ptr_not_equal(received.new_candidates[0].image, new_candidates[0].image);
    assert_memory_equal(received.new_candidates[0].image, "a\0b", 3);
    assert_string_equal(received.new_candidates[1].config, "{\"A\":1}");
    assert_null(received.new_candidates[1].image);
    assert_memory_equal(received.launches, sent.launches, 3 * sizeof(int));
    assert_null(received.mismatch.cause);
    assert_string_equal(received.mismatch.reason, "");
    mapping_close(&mapping);
}
