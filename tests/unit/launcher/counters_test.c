#include "launcher/cuda/counters.h"
#include "tests/unit/unit.h"

// CUPTI loads its libraries with RTLD_DEEPBIND, which ASan refuses.
#ifndef __SANITIZE_ADDRESS__
static void close_plan(void *plan) {
    counters_close(plan);
}

// CUPTI's host side knows every chip, so a misspelt or unsupported metric shows without a GPU.
TEST(counters_exist_on_every_supported_chip) {
    static const char *const chips[] = {"GA100", "AD102", "GH100", "GB202"};
    for (int i = 0; i < COUNT_OF(chips); i++) {
        CounterPlan *plan = ARENA_NEW(arena, CounterPlan);
        test_defer(close_plan, plan);
        if (!counters_load(plan, 13000, error))
            skip();
        assert_ok(counters_plan(plan, chips[i], NULL, error));
        assert_true(plan->configuration_bytes > 0);
    }
}
#endif
