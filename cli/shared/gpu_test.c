// Each test is a command of strop, on kernels of its own library, in a temporary folder.
#include "cli/shared/gpu_test.h"

#include "base/clock.h"
#include "base/embed.h"
#include "base/file.h"
#include "base/process.h"
#include "results/results.h"

#include <stdio.h>
#include <string.h>

EMBED_TEXT(dense_kernels, "kernels/dense.py");
EMBED_TEXT(attention_kernels, "kernels/attention.py");
EMBED_TEXT(row_kernels, "kernels/rows.py");
EMBED_TEXT(matmul_spec, "configs/matmul.json");
EMBED_TEXT(mixed_spec, "configs/mixed_mm.json");
EMBED_TEXT(w4a16_spec, "configs/w4a16.json");
EMBED_TEXT(attention_spec, "configs/attention.json");
EMBED_TEXT(softmax_spec, "configs/softmax.json");

enum { TEST_SECONDS = 180, MAX_WORDS = 8 };

static const char *const files[][2] = {
    {"kernels/dense.py", dense_kernels},        {"kernels/attention.py", attention_kernels},
    {"kernels/rows.py", row_kernels},           {"configs/matmul.json", matmul_spec},
    {"configs/mixed_mm.json", mixed_spec},      {"configs/w4a16.json", w4a16_spec},
    {"configs/attention.json", attention_spec}, {"configs/softmax.json", softmax_spec},
};

// More tiles than a GPU has SMs, and none of the sides a multiple of the tile's.
#define PRODUCT(schedule)                                          \
    "check", "configs/matmul.json", "--shape=M=2064,N=2064,K=400", \
        "--config=BM=128,BN=128,BK=64,num_stages=3,strop_schedule=" schedule
#define ATTENTION(schedule)                                       \
    "check", "configs/attention.json", "--shape=H=40,L=512,D=64", \
        "--config=BM=128,BN=64,num_stages=2,strop_schedule=" schedule

static const struct {
    const char *title;
    const char *words[MAX_WORDS];
} tests[] = {
    {"softmax, rows of odd length",
     {"check", "configs/softmax.json", "--shape=R=301,C=781", "--config=ROWS=2"}},
    {"matmul, copies", {PRODUCT("copies")}},
    {"matmul, producer", {PRODUCT("producer")}},
    {"matmul, persistent", {PRODUCT("persistent")}},
    {"matmul, paired", {PRODUCT("paired")}},
    {"attention, copies", {ATTENTION("copies")}},
    {"attention, persistent", {ATTENTION("persistent")}},
    {"int8 weights",
     {"check", "configs/mixed_mm.json", "--shape=M=272,N=272,K=400",
      "--config=BM=128,BN=128,BK=64,num_stages=3"}},
    {"4-bit weights, atomics",
     {"check", "configs/w4a16.json", "--shape=M=5,N=256,K=1024",
      "--config=BN=128,BK=64,SPLIT=4,num_stages=3"}},
    {"random kernels", {"selftest", "--count=60"}},
    {"a timed matmul, 4096 cubed",
     {"tune", "configs/matmul.json", "--shape=M=4096,N=4096,K=4096",
      "--config=BM=128,BK=64,num_warps=8,num_stages=3", "--compiler=strop", "--out=timed.json"}},
};

static bool write_files(Arena *arena, const char *folder, Error *error) {
    for (int i = 0; i < COUNT_OF(files); i++) {
        const char *path = path_join(arena, folder, files[i][0]);
        TRY(folder_create(path_folder(arena, path), error) &&
            file_write(path, files[i][1], strlen(files[i][1]), error));
    }
    return true;
}

static bool passes(Arena *arena, const char *folder, int test) {
    const char *arguments[MAX_WORDS + 3] = {process_own_path(arena)};
    int count = 1;
    for (const char *const *word = tests[test].words; *word; word++)
        arguments[count++] = *word;
    arguments[count] = "--target=cuda";
    const char *environment[] = {arena_format(arena, "STROP_CACHE=%s/cache", folder), NULL};
    ProcessOptions options = {.arguments = arguments, .environment = environment, .folder = folder};
    Outcome outcome;
    Error error;
    double start = clock_now();
    bool ended = process_run(arena, &options, start + TEST_SECONDS, &outcome, &error);
    bool passed = ended && outcome.status == 0;
    printf("%-12s %s (%.1f s)\n", passed ? "passed" : "FAILED", tests[test].title,
           clock_now() - start);
    if (!ended)
        printf("%s\n", error.message);
    else if (!passed)
        printf("%s%s\n", outcome.out, outcome.err);
    fflush(stdout);
    return passed;
}

static void print_speed(Arena *arena, const char *folder) {
    RunStore store = {0};
    Runs runs = {0};
    if (results_read(&store, path_join(arena, folder, "timed.json"), &runs, &(Error){0}) &&
        runs.count && runs.items[0]->winner) {
        const Run *run = runs.items[0];
        printf("%-12s %.0f TFLOP/s in fp16, with %s\n", "", run->flops / run_time_us(run) / 1e6,
               run_literals(arena, run->winner->config));
    }
    run_store_release(&store);
}

bool gpu_test_run(Arena *arena, int *failures, Error *error) {
    const char *folder = folder_create_temporary(arena, error);
    TRY(folder && write_files(arena, folder, error));
    putchar('\n');
    for (int i = 0; i < COUNT_OF(tests); i++)
        *failures += !passes(arena, folder, i);
    print_speed(arena, folder);
    printf(
        "\n%d of %d tests passed. All of the above is the report to send to strop's maintainers.\n",
        COUNT_OF(tests) - *failures, COUNT_OF(tests));
    if (*failures)
        printf("What failed is kept in %s.\n", folder);
    else
        folder_remove(folder);
    return true;
}
