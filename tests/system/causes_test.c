// Like failures share a cause, whatever their sizes.
#include "tests/system/tuning.h"

static void check_causes(const char *keys, const char *cause) {
    test_write("k.py", "import triton, triton.language as tl\n@triton.jit\n"
                       "def k(x, y, B: tl.constexpr):\n"
                       "    tl.static_assert(B < 1000, f'{B} is too wide')\n"
                       "    tl.static_assert(B > 2, 'at least 4 are needed')\n"
                       "    tl.store(y + tl.arange(0, B), 1.0)\n");
    const char *spec = tuning_spec("k", arena_format(test_arena(), "'kernel': 'k.py:k', %s", keys));
    STROP("compile", spec, "--all", "--target", "cpu", "--out", "strop-results.json");
    assert_string_equal(tuning_text("runs.0.candidates.0.cause"), cause);
    assert_string_equal(tuning_text("runs.0.candidates.1.cause"), cause);
    assert_status(RUN("rm", "strop-results.json"), 0);
}

TEST(like_failures_share_a_cause) {
    check_causes("'space': {'B': [24, 48]}", "a tile's side is not a power of two");
    check_causes("'space': {'B': [1024, 2048]}", "static_assert failed at k.py:4");
    check_causes("'space': {'B': [1, 2]}", "static_assert failed: at least 4 are needed");
    check_causes("'space': {'B': [4], 'num_warps': [4096, 8192]}", "num_warps is too large");
}
