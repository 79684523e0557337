#include "compiler/host/releases.h"

#include "compiler/host/runtime.h"

#include <ctype.h>
#include <stdlib.h>

static const struct {
    TritonRelease release;
    const char *meaning;
} CHANGES[] = {
#define X(name, release, meaning) {release, meaning},
    TRITON_CHANGES(X)
#undef X
};

static const struct {
    TritonRelease release;
    const char *added;
    const char *dropped;
} NAMES[] = {
    {307, "squeeze to_tensor unsqueeze", ""},
    {308, "aggregate_replace expect_zero", ""},
    {309, "atomic_load atomic_poll atomic_store", "advance"},
};

TritonRelease triton_change_release(TritonChange change) {
    return CHANGES[change].release;
}

const char *triton_change_meaning(TritonChange change) {
    return CHANGES[change].meaning;
}

TritonRelease triton_name_added(const char *name) {
    for (int i = 0; i < COUNT_OF(NAMES); i++)
        if (py_is_listed(NAMES[i].added, name))
            return NAMES[i].release;
    return TRITON_OLDEST;
}

TritonRelease triton_name_dropped(const char *name) {
    for (int i = 0; i < COUNT_OF(NAMES); i++)
        if (py_is_listed(NAMES[i].dropped, name))
            return NAMES[i].release;
    return 0;
}

bool triton_release_parse(const char *version, TritonRelease *release) {
    char *end = NULL;
    long major = strtol(version, &end, 10);
    TRY(isdigit((unsigned char)*version) && *end == '.' && isdigit((unsigned char)end[1]));
    long minor = strtol(end + 1, NULL, 10);
    TRY(major >= 1 && major < 100 && minor < 100);
    *release = (TritonRelease)(100 * major + minor);
    return true;
}

const char *triton_release_name(Arena *arena, TritonRelease release) {
    release = release ? release : TRITON_OLDEST;
    return arena_format(arena, "%d.%d", release / 100, release % 100);
}

const char *triton_release_warning(Arena *arena, TritonRelease release) {
    if (release == TRITON_UNNAMED || (release >= TRITON_OLDEST && release <= TRITON_NEWEST))
        return NULL;
    TritonRelease nearest = release > TRITON_NEWEST ? TRITON_NEWEST : TRITON_OLDEST;
    return arena_format(arena, "strop does not know Triton %s; kernels mean what they do in %s",
                        triton_release_name(arena, release), triton_release_name(arena, nearest));
}
