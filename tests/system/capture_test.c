// Captured specs in a repository: what they hold, at other shapes, and as a gate in a fresh clone.
#include "base/file.h"
#include "base/json.h"
#include "tests/system/tuning.h"

static const char *at(const char *spec, const char *path) {
    Arena *arena = test_arena();
    const char *file = arena_format(arena, "repo/specs/%s.json", spec);
    return json_line(arena, system_json_at(system_json(test_path(file)), path));
}

static void capture_into_a_repository(const char *name) {
    Arena *arena = test_arena();
    const char *program = path_join(arena, "repo", name);
    system_require_program("git");
    test_set_environment("TRITON_INTERPRET", "1");
    test_set_environment("CUDA_VISIBLE_DEVICES", "");
    const char *python = system_require_python("import numpy, triton; int(numpy.ones(1))");
    test_write(program, test_read(test_root(path_join(arena, "tests/data/host", name))));
    assert_status(RUN("git", "init", "-q", "repo"), 0);
    assert_status(STROP("capture", "--out=repo/specs", "--", python, program), 0);
    assert_status(
        RUN("sh", "-c",
            "cd repo && git add . && git -c user.name=test -c user.email=test@example.invalid "
            "-c commit.gpgsign=false commit -qm state && git clone -q . ../clone"),
        0);
}

TEST(captured_specs_are_small_take_other_shapes_and_gate_a_clone) {
    capture_into_a_repository("sizes.py");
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

static const char *gate_edit(const char *edit, const char *spec) {
    assert_status(RUN("git", "-C", "clone", "checkout", "-q", "derived.py"), 0);
    assert_status(RUN("sed", "-i", edit, "clone/derived.py"), 0);
    return STROP("compare", "--git=HEAD", path_join(test_arena(), "clone/specs", spec),
                 TUNING_FLAGS, "--processes=1", "--config=num_warps=4")
        .out;
}

TEST(captured_specs_follow_derived_sizes_and_hide_no_edit_of_host_code) {
    test_set_environment("GAIN", "3");
    capture_into_a_repository("derived.py");
    assert_string_equal(at("gated", "args.x.shape.1"), "\"half * 2\"");
    assert_string_equal(at("gated", "args.EVEN"), "\"half % 16 == 0\"");
    assert_string_equal(at("column_sums", "args.rows_each"), "\"cdiv(M, 4)\"");
    assert_string_equal(at("column_sums", "args.parts.shape"), "[4, \"N\"]");
    assert_string_equal(at("column_sums", "globals"), "{\"derived.GAIN\": 6.0}");
    // Committed specs hold such digests, so they must never change.
    assert_contains(at("column_sums", "captured_from"), "\"GAIN\": \"d44c9b9c\"");
    assert_string_equal(at("dequantize", "grid"), "[\"rows * groups\"]");
    assert_string_equal(at("dequantize", "where"), "[\"K % GROUP == 0\"]");
    assert_string_equal(at("pairs", "args.x.shape"), "[50]");
    assert_contains(at("thirds", "description"), "n stays 21");
    assert_string_equal(at("thirds", "shapes"), "[{\"size\": 5}]");
    static const char *const others[][2] = {
        {"gated", "half=41"}, {"column_sums", "M=37,N=9"}, {"dequantize", "K=320,rows=3"}};
    for (int i = 0; i < COUNT_OF(others); i++)
        assert_status(STROP("check", arena_format(arena, "clone/specs/%s.json", others[i][0]),
                            "--target=cpu", "--config=num_warps=4", "--shape", others[i][1]),
                      0);

    assert_contains(gate_edit("s/BASE = 3/BASE = 4/", "gated.json"), "failed: 1 wrong");
    assert_contains(gate_edit("s/gated.rows,/gated[rows \\/\\/ 4,/", "gated.json"),
                    "run_gated in derived.py was edited");
    assert_contains(gate_edit("s/warps = 4/warps = 1/", "pairs.json"), "Pairs.warps in derived.py");
    const char *pinned = gate_edit("s/)) \\* 2)/)) * 4)/", "column_sums.json");
    assert_contains(pinned, "GAIN in derived.py was edited");
    assert_contains(pinned, "failed: 1 uncompared");
    assert_contains(STROP("compile", "clone/specs/column_sums.json", "--emit=ir").err,
                    "run strop capture again");
    assert_contains(gate_edit("s/M, N = x.shape/(M,N,) = x.shape  # sides/", "column_sums.json"),
                    "passed: 1 unchanged");
}
