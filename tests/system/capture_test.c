// Captured specs in a repository: what they hold, at other shapes, and as a gate in a fresh clone.
#include "base/file.h"
#include "base/json.h"
#include "tests/system/tuning.h"

static const char *at(const char *spec, const char *path) {
    Arena *arena = test_arena();
    const char *file = arena_format(arena, "repo/specs/%s.json", spec);
    return json_line(arena, system_json_at(system_json(test_path(file)), path));
}

static void capture_into_a_repository(void) {
    system_require_program("git");
    test_set_environment("TRITON_INTERPRET", "1");
    test_set_environment("CUDA_VISIBLE_DEVICES", "");
    const char *python = system_require_python("import numpy, triton; int(numpy.ones(1))");
    test_write("repo/sizes.py", test_read(test_root("tests/data/host/sizes.py")));
    assert_status(RUN("git", "init", "-q", "repo"), 0);
    assert_status(STROP("capture", "--out=repo/specs", "--", python, "repo/sizes.py"), 0);
    assert_status(
        RUN("sh", "-c",
            "cd repo && git add . && git -c user.name=test -c user.email=test@example.invalid "
            "-c commit.gpgsign=false commit -qm state && git clone -q . ../clone"),
        0);
}

TEST(captured_specs_are_small_take_other_shapes_and_gate_a_clone) {
    capture_into_a_repository();
    assert_string_equal(at("transpose", "kernel"), "\"../sizes.py:transpose\"");
    assert_string_equal(at("transpose", "grid"), "[\"cdiv(C, BC) * cdiv(R, BR)\"]");
    assert_string_equal(at("gather", "args.BLOCK"), "\"next_power_of_2(width)\"");
    assert_contains(at("gather", "args.weights.fill"), "uniform");
    assert_string_equal(at("increment", "launches"), "3");
    assert_string_equal(at("negate", "launches"), "3");
    assert_string_equal(at("negate", "default.BLOCK"), "64");
    assert_string_equal(RUN("sh", "-c", "cd repo/specs && ls */*").out,
                        "gather.data/indices.in.npy\nsegment_sums.data/offsets.in.npy\n");

    folder_remove(test_path("repo"));
    static const char *const others[][2] = {{"transpose", "R=70,C=33"},
                                            {"gather", "rows=5,width=40"},
                                            {"increment", "n=77"},
                                            {"negate", "n=7"}};
    for (int i = 0; i < COUNT_OF(others); i++)
        assert_status(STROP("check", arena_format(arena, "clone/specs/%s.json", others[i][0]),
                            "--target=cpu", "--shape", others[i][1]),
                      0);
    assert_status(
        RUN("sed", "-i", "s/row \\* tl.load(weights + i, i < width)/row/", "clone/sizes.py"), 0);
    assert_status(RUN("sed", "-i", "s/constexpr(1)/constexpr(2)/", "clone/sizes.py"), 0);
    Outcome gated = STROP("compare", "--git=HEAD", "clone/specs", TUNING_FLAGS, "--processes=1");
    assert_contains(gated.out, "failed: 2 wrong, 3 unchanged");
}
