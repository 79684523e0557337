// The emulator's checks can fail: kernels that pass are run again with one instruction left out.
#include "tests/system/tuning.h"

typedef struct {
    const char *shape;
    const char *config;
} Kernel;

static const Kernel GATHERED = {"FORM=gathered,M=64,N=32,K=112", "strop_schedule=automatic"};
static const Kernel PERSISTENT = {"FORM=plain,M=64,N=32,K=112", "strop_schedule=persistent"};
static const Kernel ON_MMA = {"FORM=plain,M=64,N=32,K=224", "strop_schedule=producer,num_warps=2"};
static const Kernel COPIED = {"FORM=plain,M=64,N=32,K=224", "strop_schedule=copies"};

static Outcome check_without(Kernel kernel, const char *opcode) {
    test_set_environment("STAND_IN_OMIT", opcode);
    test_set_environment("STROP_CACHE", test_path(opcode)); // or the journal would give the verdict
    return STROP("check", test_root("tests/data/schedules/spellings.json"), "--shape", kernel.shape,
                 "--config", kernel.config, "--target", "cuda");
}

static void assert_needs(Kernel kernel, const char *opcode, const char *complaint) {
    tuning_use_emulator(90);
    assert_status(check_without(kernel, "nothing"), 0);
    Outcome outcome = check_without(kernel, opcode);
    assert_status(outcome, 1);
    assert_contains(arena_format(test_arena(), "%s%s", outcome.out, outcome.err), complaint);
}

TEST(the_emulator_demands_a_proxy_fence_between_copies_and_wgmma) {
    assert_needs(GATHERED, "fence.proxy.async", "reads what was written without a proxy fence");
    assert_needs(COPIED, "fence.proxy.async", "reads what was written without a proxy fence");
}

TEST(copies_get_a_full_proxy_fence_where_the_driver_knows_no_acquiring_one) {
    tuning_use_emulator(90);
    assert_status(check_without(GATHERED, "fence.proxy.async.shared"), 0);
    test_set_environment("STAND_IN_VERSION", "12040");
    assert_status(check_without(GATHERED, "nothing"), 0);
    assert_status(check_without(GATHERED, "fence.proxy.async.shared::cta"), 1);
}

TEST(the_emulator_demands_a_proxy_fence_before_a_tma_store) {
    assert_needs(PERSISTENT, "fence.proxy.async", "reads what was written without a proxy fence");
}

TEST(the_emulator_demands_a_proxy_fence_before_tma_refills_what_threads_read) {
    assert_needs(ON_MMA, "fence.proxy.async", "overwrites what was read without a proxy fence");
}

TEST(the_emulator_demands_each_wait) {
    assert_needs(PERSISTENT, "cp.async.bulk.wait_group", "shared memory is still being read");
    assert_needs(PERSISTENT, "wgmma.wait_group", "shared memory is still being read");
    assert_needs(COPIED, "cp.async.wait_group", "wrong");
    assert_needs(COPIED, "bar.sync", "wrong");
}
