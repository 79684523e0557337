// Small tunes of tests/data/tuner/kernels.py, which is copied into the test's folder.
#pragma once

#include "tests/system/system.h"

// Writes `name`.json for the kernel of that name and returns the file's name. The kernel gets fp32
// tensors x and y of n = 64 elements. `keys` add to that or replace it, in single quotes.
const char *tuning_spec(const char *name, const char *keys);
// The kernel `strided`, with PROGRAMS from 1 to `count`.
const char *tuning_many(int count);

// Tunes on the CPU into strop-results.json. A warm cache spares each sample the flush.
#define TUNING_FLAGS "--target", "cpu", "--cache", "warm"
#define TUNE(...) STROP("tune", TUNING_FLAGS, __VA_ARGS__)

// Writes a file, with double quotes for its single ones.
const char *tuning_write(const char *name, const char *text);
// From here on, `--target cuda` is the PTX emulator.
void tuning_use_emulator(int architecture);

json_t *tuning_result(const char *path); // in strop-results.json, as for `system_json_at`
const char *tuning_text(const char *path);
const char *tuning_statuses(void); // of its first run: "ok ok wrong"
// The number before `words` in the command's last line.
int tuning_count(Outcome outcome, const char *words);

// Starts strop and returns at once; it is killed when the test ends.
#define TUNING_START(...) tuning_start((const char *[]){system_strop_path(), __VA_ARGS__, NULL})
Process *tuning_start(const char *const *arguments);
// Fails unless every descendant of the commands started so far ends within seconds.
void tuning_expect_no_orphans(void);
