// The scheduled IR and `strop explain`: what each spelling of a loop becomes, and that each
// protocol between the producer and the consumers gives right results.
//
// A file in tests/data/schedules/expected holds the outline of one schedule. To write them anew,
// run these tests with STROP_WRITE_EXPECTED=1, and read the difference.
#include "base/file.h"
#include "base/text.h"
#include "tests/system/tuning.h"

#include <ctype.h>

static const char *data(const char *name) {
    return test_root(arena_format(test_arena(), "tests/data/schedules/%s", name));
}

static const char *spelling(const char *form) {
    return arena_format(test_arena(), "FORM=%s,M=100,N=48,K=112", form);
}

// Keeps roles, loops, dots and the protocol, without the numbers of values and what lowering added.
static void outline_line(char *line, Text *out) {
    int indent = (int)strspn(line, " ");
    char *step = strstr(line, " = ") ? strstr(line, " = ") + strlen(" = ") : line + indent;
    if (strstr(step, " ;"))
        *strstr(step, " ;") = '\0';
    bool is_computed =
        line[indent] == '%' && !starts_with(step, "read ") && !starts_with(step, "copy_tile ");
    if (starts_with(step, "dot "))
        text_format(out, "%*sdot%s\n", indent, "", strstr(step, "in_flight") ? " in_flight" : "");
    else if (starts_with(step, "for ") || starts_with(step, "while") || starts_with(step, "if "))
        text_format(out, "%*s%.*s {\n", indent, "", (int)strcspn(step, " "), step);
    else if (*step == '}')
        text_format(out, "%*s}%s\n", indent, "", strchr(step, '{') ? " {" : "");
    else if (indent && !is_computed && !starts_with(step, "yield")) {
        int length = (int)strcspn(step, "%#");
        while (isspace(step[length - 1]))
            length--;
        text_format(out, "%*s%.*s\n", indent, "", length, step);
    }
}

static const char *outline(const char *spec, const char *shape, const char *config) {
    Outcome outcome = STROP("compile", spec, "--shape", shape, "--config", config, "--arch",
                            "sm_90", "--emit", "schedule", "--check-ir");
    assert_status(outcome, 0);
    Text text = {.arena = test_arena()};
    char *rest = arena_string(test_arena(), strstr(outcome.out, "\n) {\n"));
    while (rest)
        outline_line(strsep(&rest, "\n"), &text);
    return text.data;
}

static const char *outline_of_spelling(const char *form) {
    return outline(data("spellings.json"), spelling(form), "strop_schedule=automatic");
}

// The lines of the consumers' pipelined loop up to its dot, without their indentation.
static const char *pipelined_loop(const char *schedule) {
    const char *first = strstr(strstr(schedule, "consumers"), "wait group");
    assert_non_null(first);
    const char *last = strstr(first, "dot");
    Text text = {.arena = test_arena()};
    for (const char *line = first; line <= last; line += strspn(line, "\n ")) {
        size_t length = strcspn(line, "\n");
        bool is_fenced = starts_with(line + length - strlen(" fenced"), " fenced");
        text_format(&text, "%.*s\n", (int)(length - (is_fenced ? strlen(" fenced") : 0)), line);
        line += length;
    }
    return text.data;
}

TEST(every_spelling_of_a_product_keeps_the_producer_and_tma) {
    static const char *const forms[] = {"wrapped",        "clamped",  "selected", "gathered",
                                        "derived",        "hinted",   "locked",   "descriptors",
                                        "block_pointers", "resident", "while",    "inner_loop"};
    const char *plain = pipelined_loop(outline_of_spelling("plain"));
    assert_contains(plain, "dot in_flight");
    for (int i = 0; i < COUNT_OF(forms); i++) {
        const char *schedule = outline_of_spelling(forms[i]);
        assert_contains(schedule, strcmp(forms[i], "gathered") ? "tma_load a" : "copy a");
        assert_contains(schedule, "tma_load b");
        assert_string_equal(pipelined_loop(schedule), plain);
        // An inner loop starts with no wgmma in flight.
        assert_contains(schedule, strcmp(forms[i], "inner_loop") ? "wait_wgmma 1" : "hold");
    }
}

TEST(loops_in_other_forms_keep_the_producer_and_tma) {
    static const char *const forms[] = {"counted",   "skipped", "packed",
                                        "both_arms", "other",   "tf32x3"};
    for (int i = 0; i < COUNT_OF(forms); i++) {
        const char *shape = arena_format(arena, "FORM=%s,K=144,dtype=%s", forms[i],
                                         strcmp(forms[i], "tf32x3") ? "fp16" : "fp32");
        const char *schedule = outline(data("loop_forms.json"), shape, "num_stages=2");
        assert_contains(schedule, "tma_load a");
        assert_contains(schedule, "tma_load b");
        assert_contains(schedule, "wait_wgmma");
    }
}

TEST(a_loop_that_was_fused_by_hand_is_nested_where_no_value_is_lost) {
    static const char *const forms[] = {"tiles", "scalars", "previous", "last_load"};
    for (int i = 0; i < COUNT_OF(forms); i++) {
        const char *schedule =
            outline(data("fused.json"), arena_format(arena, "FORM=%s,M=300,K=144", forms[i]),
                    "num_stages=3");
        assert_int_equal(strstr(schedule, "dot in_flight") != NULL, i < 2);
    }
}

static const char *explain_descriptors(const char *load, const char *store, const char *out) {
    Outcome outcome = STROP("explain", data("descriptors.json"), "--shape",
                            arena_format(test_arena(), "LOAD=%s,STORE=%s,OUT=%s", load, store, out),
                            "--arch", "sm_90");
    assert_status(outcome, 0);
    return outcome.out;
}

// The loads that remain are of scalars, and of `c` after the loop, which nothing could overlap.
TEST(every_spelling_of_a_descriptor_or_block_pointer_gets_tma) {
    test_set_environment("STROP_PTXAS", "none");
    const json_t *shapes = json_object_get(system_json(data("descriptors.json")), "shapes");
    assert_true(json_array_size(shapes) > 40);
    for (size_t i = 0; i < json_array_size(shapes); i++) {
        const char *forms[3];
        assert_false(json_unpack(json_array_get(shapes, i), "{ssssss}", "LOAD", &forms[0], "STORE",
                                 &forms[1], "OUT", &forms[2]));
        char *rest = arena_string(arena, explain_descriptors(forms[0], forms[1], forms[2]));
        int by_tma = 0;
        while (rest) {
            const char *line = strsep(&rest, "\n");
            if (strstr(line, "load a") || strstr(line, "load on_host") || strstr(line, "load b") ||
                strstr(line, "store c") || strstr(line, "atomic c")) {
                assert_contains(line, " TMA");
                by_tma++;
            }
        }
        assert_true(by_tma >= 3);
    }
}

TEST(products_whose_addresses_and_strides_are_looked_up_get_tma) {
    const char *text = STROP("explain", data("grouped.json"), "--arch", "sm_90").out;
    assert_contains(text,
                    "load *lefts, fp16[64, 32]: prefetched by the producer with TMA, through");
    assert_contains(text, "store *outs, fp16[64, 64]: by TMA");
}

TEST(explain_says_why_a_descriptor_or_block_pointer_has_no_tma) {
    const char *text = explain_descriptors("block_anywhere", "after_load", "fp16");
    assert_contains(text, "not known to start on 16 bytes, as tl.multiple_of can say");
    assert_contains(text, "no TMA: it serves only loads that are prefetched");
    assert_contains(explain_descriptors("plain", "before_load", "fp16"),
                    "no TMA: it might have to finish before the load on line");
    assert_contains(explain_descriptors("both_ends", "plain", "fp16"),
                    "a tile that starts below zero is copied by cp.async");
    assert_contains(
        STROP("explain", data("descriptors.json"), "--config", "num_warps=2", "--arch", "sm_90")
            .out,
        "no TMA: without large dots, only strop_schedule=producer has a producer");
}

TEST(schedules_have_their_expected_outlines) {
    static const char *const cases[][4] = {
        {"plain", "spellings", "FORM=plain,M=100,N=48,K=112", "strop_schedule=paired"},
        {"copies", "spellings", "FORM=plain,M=100,N=48,K=112", "strop_schedule=copies"},
        {"wrapped", "spellings", "FORM=wrapped,M=100,N=48,K=112", "BM=64"},
        {"descriptors", "spellings", "FORM=descriptors,M=100,N=48,K=112", "BM=64"},
        {"resident", "spellings", "FORM=resident,M=100,N=48,K=112", "BM=64"},
        {"scaled", "scaled", "M=200,K=160,group=16,BN=32", "BM=128,num_warps=8"},
        {"paged", "paged", "length=150,PAGE=16", "BM=128,num_warps=8"},
        {"nested", "nested", "steps=3,inner=3,B=64", "num_stages=2"},
        {"backward", "backward", "steps=3", "num_warps=8"},
        {"halo", "halo", "M=100,D=32,PLAINLY=true", "BM=64"},
        {"hidden_halo", "halo", "M=100,D=32,PLAINLY=false", "BM=64"},
        {"odd_rows", "odd_rows", "N=201,K=384", "BK=32"},
        {"storer", "storer", "FORM=resident,M=400,N=240,K=16", "BM=128"},
        {"looked_up", "looked_up", "M=140,N=128,K=48,ADDS=false", "BM=128"},
        {"batched", "scaled", "M=200,K=160,group=16,BN=32", "BM=64,num_warps=4"},
        {"block_scaled", "block_scaled", "first=0,slices=11", "BM=128"},
        {"grouped_scales", "grouped_scales", "N=96,group=64,slices=11", "BM=128"},
        {"two_stores", "descriptors", "LOAD=rows_before,STORE=halves,OUT=fp16", "BM=64"},
        {"read_first", "descriptors", "LOAD=two_row_axes,STORE=accumulated,OUT=fp16", "BM=64"},
        {"triangle", "triangle", "AXIS=0,RISING=true,X=3,Y=6,Z=3", "num_stages=2"},
        {"after_flag", "after_flag", "WAIT=atomic_under_if,rounds=2,steps=2,B=64", "num_stages=3"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *found =
            outline(data(arena_format(arena, "%s.json", cases[i][1])), cases[i][2], cases[i][3]);
        const char *path = data(arena_format(arena, "expected/%s.txt", cases[i][0]));
        if (getenv("STROP_WRITE_EXPECTED"))
            assert_ok(file_write(path, found, strlen(found), error));
        assert_string_equal(found, test_read(path));
    }
}

TEST(rows_are_gathered_beside_wgmma_without_wide_multiplications) {
    Outcome outcome = STROP("compile", data("spellings.json"), "--shape", spelling("gathered"),
                            "--arch", "sm_90", "--emit", "ptx");
    assert_status(outcome, 0);
    const char *copy = strstr(outcome.out, "cp.async.cg");
    assert_non_null(copy);
    assert_lacks(arena_substring(arena, outcome.out, (size_t)(copy - outcome.out)), ".wide.s32");
}

TEST(the_producer_fetches_nothing_ahead_of_a_wait_however_it_is_spelt) {
    static const char *const waits[] = {"atomic_under_if", "volatile", "plain"};
    for (int i = 0; i < COUNT_OF(waits); i++) {
        const char *schedule =
            outline(data("after_flag.json"),
                    arena_format(arena, "WAIT=%s,rounds=2,steps=2,B=64", waits[i]), "num_stages=3");
        const char *meeting = strstr(schedule, "meet");
        assert_true(meeting && meeting < strstr(schedule, "acquire"));
    }
    assert_lacks(outline_of_spelling("locked"), "meet"); // nothing is fetched after that lock
}

// The last step that has a barrier placed before it, or "" if there is none.
static const char *step_after_barrier(const char *form) {
    Outcome outcome = STROP("compile", data("hazards.json"), "--shape",
                            arena_format(test_arena(), "FORM=%s,steps=3", form), "--arch", "sm_90",
                            "--emit", "schedule");
    assert_status(outcome, 0);
    const char *found = "";
    for (char *rest = arena_string(test_arena(), outcome.out); rest;) {
        const char *line = strsep(&rest, "\n");
        found = strstr(line, "barrier before") ? line : found;
    }
    return found;
}

TEST(a_barrier_stands_only_where_a_hazard_arrives_and_outside_a_loop_if_it_can) {
    assert_contains(step_after_barrier("entry"), "} ; barrier before");
    assert_contains(step_after_barrier("branch"), "= load");
    assert_contains(step_after_barrier("one_buffer"), "= reduce");
    assert_string_equal(step_after_barrier("two_buffers"), "");
}

TEST(a_warpgroup_skips_a_product_only_if_its_stores_are_masked_by_data) {
    static const char skips[] = "a warpgroup whose rows are not stored skips it";
    assert_contains(STROP("explain", data("padded.json"), "--arch", "sm_90").out, skips);
    // Its loads are masked by data, but it stores their zeros.
    Outcome outcome = STROP("explain", data("spellings.json"), "--shape", spelling("gathered"),
                            "--config", "BM=128,num_warps=8", "--arch", "sm_90");
    assert_status(outcome, 0);
    assert_lacks(outcome.out, skips);
}

static const char *ptx_of_fragments(const char *form) {
    Outcome outcome = STROP("compile", data("fragments.json"), "--shape",
                            arena_format(test_arena(), "FORM=%s,steps=3,dtype=fp16", form),
                            "--arch", "sm_90", "--emit", "ptx");
    assert_status(outcome, 0);
    return outcome.out;
}

TEST(an_operand_in_registers_is_copied_only_if_it_exists_before_the_wait) {
    assert_lacks(ptx_of_fragments("alone"), "fragment copy");
    assert_contains(ptx_of_fragments("summed"), "fragment copy");
}

TEST(explain_gives_each_line_its_form_and_what_kept_it_from_a_faster_one) {
    Outcome outcome = STROP("explain", data("spellings.json"), "--shape", spelling("gathered"),
                            "--arch", "sm_90");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "spellings.py:30: for loop: 3 stages, filled by a producer");
    assert_contains(outcome.out,
                    "spellings.py:40: load a, fp16[64, 32]: prefetched by the producer "
                    "with cp.async, 16 bytes at a time\n"
                    "    no TMA: its addresses are gathered\n");
    assert_contains(outcome.out, "load b, fp16[32, 32]: prefetched by the producer with TMA\n");
    assert_contains(outcome.out, "spellings.py:40: dot, fp32[64, 32]: wgmma");

    outcome = STROP("explain", data("spellings.json"), "--shape", "FORM=plain,M=100,N=48,K=111",
                    "--config", "num_warps=2", "--arch", "sm_90");
    assert_contains(outcome.out, "aligned chunks of 16 bytes, shifted into place");
    assert_contains(outcome.out, "no wgmma: it needs num_warps of 4 or more");

    outcome = STROP("explain", data("spellings.json"), "--shape", spelling("locked"), "--config",
                    "strop_schedule=persistent", "--arch", "sm_90");
    assert_contains(outcome.out, "not persistent: line 74 may wait for other programs");
}

TEST(explain_names_a_loop_as_the_source_does) {
    Outcome outcome = STROP("explain", data("loop_forms.json"), "--shape",
                            "FORM=counted,K=144,dtype=fp16", "--arch", "sm_90");
    assert_contains(outcome.out, "while loop: ");
    assert_contains(outcome.out, "stages, filled by");
}

TEST(explain_says_why_a_config_cannot_be_built) {
    Outcome outcome = STROP("explain", test_root("configs/matmul.json"), "--config",
                            "BM=128,BN=256,BK=128,num_warps=8", "--arch", "sm_90");
    assert_status(outcome, 1);
    assert_contains(outcome.err, "bytes of shared memory, and the limit is 232448 (stages ");
}

static void check_protocols(void) {
    Outcome outcome = STROP("check", data(""), "--target", "cuda", "--timeout", "60");
    assert_status(outcome, 0);
    assert_lacks(outcome.out, "pruned");
}

TEST(emulated_protocols_agree_with_the_interpreter) {
    tuning_use_emulator(90);
    check_protocols();
}

TEST(gpu_protocols_agree_with_the_interpreter) {
    system_require_gpu();
    check_protocols();
}
