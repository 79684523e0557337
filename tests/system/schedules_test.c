// The best configs are tried under each schedule. The emulator runs them, and the stand-in driver's
// clock counts blocks, so a persistent kernel is the fastest.
#include "tests/system/tuning.h"

static Outcome tune_shape(const char *shape, const char *config) {
    tuning_use_emulator(90);
    return STROP("tune", test_root("configs/matmul.json"), "--shape", shape, "--config", config,
                 "--cache", "warm", "--rounds", "1", "--jobs", "8");
}

static Outcome tune_matmul(const char *config) {
    return tune_shape("M=576,N=32,K=32", config);
}

#define THREE_CONFIGS "BM=64,BN=32,BK=16,num_warps=4"
#define ONE_CONFIG THREE_CONFIGS ",num_stages=3"

TEST(schedules_are_tried_on_finalists_and_recorded) {
    Outcome outcome = tune_matmul(ONE_CONFIG);
    assert_status(outcome, 0);
    assert_int_equal(tuning_count(outcome, "compiled"),
                     3); // the automatic choice is not built again
    assert_int_equal(tuning_count(outcome, "verified"), 3);
    assert_string_equal(tuning_statuses(), "ok");
    assert_string_equal(tuning_text("runs.0.winner.config.strop_schedule"), "persistent");
    assert_true(json_equal(tuning_result("runs.0.winner.config"),
                           tuning_result("runs.0.candidates.0.config")));
    const char *first = test_read(test_path("strop-results.json"));
    assert_int_equal(tuning_count(tune_matmul(ONE_CONFIG), "samples"), 0);
    assert_string_equal(test_read(test_path("strop-results.json")), first);
}

TEST(schedules_spread_from_the_leader_only_if_they_serve_it) {
    Outcome outcome = tune_matmul(THREE_CONFIGS);
    assert_status(outcome, 0);
    // Each config by itself and persistent; the leader also with copies.
    assert_int_equal(tuning_count(outcome, "verified"), 3 * 2 + 1);
    outcome = tune_matmul(THREE_CONFIGS);
    assert_int_equal(tuning_count(outcome, "samples") + tuning_count(outcome, "compiled"), 0);
}

TEST(schedules_do_not_persist_on_a_grid_that_the_device_runs_at_once) {
    Outcome outcome = tune_shape("M=256,N=32,K=32", THREE_CONFIGS);
    assert_status(outcome, 0);
    assert_int_equal(tuning_count(outcome, "verified"), 3 * 2);
}

TEST(schedules_are_left_alone_when_the_user_chooses_one) {
    Outcome outcome = tune_matmul(ONE_CONFIG ",strop_schedule=copies");
    assert_status(outcome, 0);
    assert_int_equal(tuning_count(outcome, "compiled"), 1);
}
