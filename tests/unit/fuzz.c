#include "tests/unit/fuzz.h"

#include "base/clock.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

Fuzzer fuzz_start(int short_rounds) {
    const char *seconds = getenv("STROP_FUZZ_SECONDS"), *seed = getenv("STROP_FUZZ_SEED");
    return (Fuzzer){.random = {seed ? strtoull(seed, NULL, 10) : 1},
                    .rounds_left = short_rounds,
                    .deadline = seconds ? clock_now() + strtod(seconds, NULL) : 0};
}

bool fuzz_continues(Fuzzer *fuzzer) {
    return fuzzer->deadline > 0 ? clock_now() < fuzzer->deadline : fuzzer->rounds_left-- > 0;
}

static Text edit(Random *random, Arena *arena, Text old, const char *const *words, int word_count) {
    const char *data = text_string(&old);
    size_t start = (size_t)random_below(random, (int)old.length + 1), end = start;
    Text piece = {.arena = arena};
    switch (random_below(random, 8)) {
    case 0:
        text_append_bytes(&piece, &(char){(char)random_bits(random)}, 1);
        end += end < old.length;
        break;
    case 1:
        end += (size_t)random_below(random, (int)(old.length - start) + 1) / 8;
        break;
    case 2: {
        int from = random_below(random, (int)old.length + 1);
        text_append_bytes(&piece, data + from,
                          (size_t)random_below(random, (int)old.length - from + 1) / 4);
        break;
    }
    default: // swapping a whole word mostly keeps the syntax, and so gets past the first checks
        while (start < old.length && !isalnum((unsigned char)data[start]))
            start++;
        while (start > 0 && isalnum((unsigned char)data[start - 1]))
            start--;
        for (end = start; isalnum((unsigned char)data[end]);)
            end++;
        text_append(&piece, words[random_below(random, word_count)]);
    }
    Text edited = {.arena = arena};
    text_append_bytes(&edited, data, start);
    text_append_bytes(&edited, text_string(&piece), piece.length);
    text_append_bytes(&edited, data + end, old.length - end);
    return edited;
}

Text fuzz_mutate(Fuzzer *fuzzer, Arena *arena, Text seed, const char *const *words) {
    int word_count = 0;
    while (words[word_count])
        word_count++;
    for (int edits = 1 + random_below(&fuzzer->random, 3); edits > 0; edits--)
        seed = edit(&fuzzer->random, arena, seed, words, word_count);
    return seed;
}
