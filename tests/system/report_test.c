// `strop report`, and the pages of `report` and `compare` in a real browser.
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "tests/system/system.h"

static void add_candidate(Text *out, int index, double best_us, Random *random) {
    text_format(out, "%s{\"config\": {\"BM\": %d, \"BN\": %d, \"GROUP\": %d, \"num_warps\": %d}, ",
                index ? ",\n" : "", 16 << index % 5, 32 << index / 5 % 4, index / 40,
                4 << index / 20 % 2);
    if (index % 7 == 3)
        text_format(out, "\"status\": \"pruned\", \"reason\": \"needs %d bytes\"}", index);
    else
        text_format(out, "\"status\": \"ok\", \"time_us\": %f}",
                    best_us * (1 + (index > 0) * (index % 5 * 0.3 + random_uniform(random))));
}

// Two cases, one with a name that would be markup.
static const char *write_results(const char *name, int candidates, double best_us) {
    static const char *const specs[] = {"matmul", "<script>alert(1)</script>&<img src=x>"};
    Text text = {.arena = test_arena()};
    Random random = {1};
    text_append(&text, "{\"format\": 1, \"runs\": [");
    for (int i = 0; i < COUNT_OF(specs); i++) {
        text_format(&text,
                    "%s{\"spec\": \"%s\", \"shape\": {\"M\": 4096, \"N\": 4096, \"K\": 4096}, "
                    "\"commit\": \"%s\", \"flops\": 1e%d, \"bytes\": 1e8, \"device\": {\"name\": "
                    "\"GPU\"}, \"winner\": {\"config\": {\"BM\": 16, \"BN\": 32, \"GROUP\": 0, "
                    "\"num_warps\": 4}, \"time_us\": %f}, \"candidates\": [",
                    i ? "," : "", specs[i], name, 11 - 2 * i, best_us);
        for (int index = 0; index < candidates / COUNT_OF(specs); index++)
            add_candidate(&text, index, best_us, &random);
        text_append(&text, "]}");
    }
    text_append(&text, "]}");
    return test_write(arena_format(test_arena(), "results/%s.json", name), text.data);
}

TEST(report_writes_every_format_from_a_folder) {
    write_results("a", 80, 190);
    write_results("b", 80, 220);
    Outcome outcome = STROP("report", "results", "--html", "r.html", "--markdown", "r.md", "--csv",
                            "r.csv", "--json", "r.json");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "Step changes");
    assert_contains(test_read(test_path("r.html")), "Effect of BM");
    assert_contains(test_read(test_path("r.md")), "| b | 190.0 µs | 220.0 µs | +15.8% |");
    assert_contains(test_read(test_path("r.csv")), ",pruned,0,");
    assert_non_null(system_json_at(system_json(test_path("r.json")), "cases.0.history.1.step"));
    assert_int_equal(STROP("report", "results", "--json", "-").out[0], '{');
}

TEST(report_refuses_bad_input_and_spares_it) {
    const char *results = write_results("a", 4, 190);
    Outcome outcome = STROP("report", results, "--json", results);
    assert_status(outcome, 2);
    assert_contains(outcome.err, "would be overwritten");
    assert_status(STROP("report", results, "--html", "no/such/folder.html"), 2);
    assert_status(STROP("report", "absent.json"), 2);
    outcome = STROP("report", test_root("configs/matmul.json"));
    assert_status(outcome, 2);
    assert_contains(outcome.err, "runs: expected a list");
}

// Frames each page at each width, with every fold open, and writes down what is amiss.
static const char inspector[] =
    "<!DOCTYPE html><pre id=log></pre><script>"
    "for (const page of ['report.html', 'compare.html']) for (const width of [400, 1280]) {"
    " const frame = document.createElement('iframe');"
    " frame.style = `width:${width}px;height:900px;border:0`; frame.src = page;"
    " frame.onload = () => {"
    "  const opened = frame.contentWindow.performance.now();"
    "  const inner = frame.contentDocument, root = inner.documentElement;"
    "  inner.querySelectorAll('details').forEach(fold => fold.open = true);"
    "  const small = [...inner.querySelectorAll('svg text')]"
    "      .filter(text => text.getBoundingClientRect().height < 10).length;"
    "  log.append(`${page} ${width}: overflow ${root.scrollWidth - root.clientWidth}, small "
    "${small}`"
    "      + `, foreign ${inner.querySelectorAll('script,img').length}`"
    "      + `, drawn ${inner.querySelectorAll('svg').length > 0}`"
    "      + `, open in ${Math.round(opened)} ms\\n`); };"
    " document.body.append(frame); }</script>";

TEST(pages_fit_both_widths_in_a_browser_with_no_errors) {
    system_require_program("chromium");
    const char *large = write_results("large", 100000, 190);
    const char *small = write_results("small", 10, 220);
    assert_status(STROP("report", large, small, "--html", "report.html"), 0);
    assert_status(STROP("compare", small, write_results("slow", 10, 250), "--html", "compare.html"),
                  1);
    FileStamp stamp;
    assert_true(file_stamp(test_path("report.html"), &stamp) && stamp.bytes < 200000);
    Outcome outcome =
        RUN("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr",
            "--disable-background-networking", "--allow-file-access-from-files",
            arena_format(arena, "--user-data-dir=%s", test_path("profile")), "--dump-dom",
            test_write("inspector.html", inspector));
    assert_status(outcome, 0);
    assert_lacks(outcome.err, "CONSOLE");
    assert_contains(outcome.out, "report.html 1280");
    const char *line = strstr(outcome.out, "report.html 1280");
    print_message("%.*s\n", (int)strcspn(line, "\n"), line);
    for (int i = 0; i < 4; i++)
        assert_contains(outcome.out,
                        arena_format(arena,
                                     "%s.html %d: overflow 0, small 0, foreign 0, drawn true",
                                     i / 2 ? "report" : "compare", i % 2 ? 400 : 1280));
}
