#include "results/replace.h"
#include "tests/unit/unit.h"

// Config 1 has that status, and config `winner` wins in that time; 0 for no winner.
static Run *make_run(RunStore *store, const char *source, const char *status, int winner,
                     double time_us) {
    json_t *stored =
        json_pack("{s:{s:s}, s:o, s:[{s:{s:i}, s:s}]}", "kernel", "source_hash", source, "winner",
                  winner ? json_pack("{s:{s:i}, s:f}", "config", "B", winner, "time_us", time_us)
                         : json_null(),
                  "candidates", "config", "B", 1, "status", status);
    Run *run = run_read(store, stored);
    json_decref(stored);
    return run;
}

TEST(a_winner_is_replaced_only_when_it_is_beaten_or_refuted) {
    static const struct {
        const char *source, *status;
        double time_us;
        int winner;
        bool replaces;
    } cases[] = {{"same", "ok", 20, 2, true},        {"same", "ok", 0, 0, false},
                 {"same", "timeout", 20, 2, false},  {"same", "timeout", 5, 2, true},
                 {"edited", "timeout", 20, 2, true}, {"same", "crash", 0, 0, false},
                 {"same", "wrong", 0, 0, true},      {"edited", "compile_error", 0, 0, false},
                 {"edited", "pruned", 0, 0, true},   {"same", "pruned", 0, 0, false}};
    RunStore store = {0};
    const Run *old = make_run(&store, "same", "ok", 1, 10);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Run *newer =
            make_run(&store, cases[i].source, cases[i].status, cases[i].winner, cases[i].time_us);
        assert_int_equal(run_replaces(newer, old, false), cases[i].replaces);
    }
    run_store_release(&store);
}
