#include "base/json.h"
#include "tests/unit/unit.h"
#include "tuner/regression/code.h"

TEST(instructions_are_counted_by_kind) {
    json_t *counts = code_count_instructions(
        "// ld.global; in a comment\n"
        ".visible .entry bar(\n\t.param .u64 bar_param_0\n)\n{\n\t.reg .b32 %r<9>;\n"
        "$L__BB0_1:\n"
        "\t@%p1 ld.global.v4.b32 { %r1, %r2, %r3, %r4 }, [%rd1];\n"
        "\t{ .reg .pred p; setp.ne.b32 p, %r1, 0; @!p bra done; }\n"
        "\tcp.async.cg.shared.global [%r1], [%rd1], 16;\n\tcp.async.commit_group;\n"
        "\tbar.sync 0;\n"
        "done:\n\tret;\n}\n");
    const char *line = json_line(arena, counts);
    json_decref(counts);
    assert_string_equal(
        line, "{\"all\": 7, \"global load\": 1, \"branch\": 1, \"async copy\": 1, \"barrier\": 1}");
}

TEST(occupancy_is_bound_by_the_scarcest_resource) {
    static const int rows[][5] = {// architecture, threads, registers, shared bytes, percent
                                  {90, 128, 32, 0, 100}, {90, 128, 33, 0, 75},
                                  {90, 256, 168, 0, 13}, {90, 128, 32, 100000, 13},
                                  {90, 32, 16, 0, 50},   {86, 128, 64, 0, 67},
                                  {90, 128, 0, 0, 0},    {75, 128, 32, 0, 0}};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        KernelImage image = {
            .threads = rows[i][1], .registers = rows[i][2], .shared_bytes = rows[i][3]};
        assert_int_equal(code_occupancy_percent(&image, rows[i][0]), rows[i][4]);
    }
}
