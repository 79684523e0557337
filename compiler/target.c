#include "compiler/target.h"

#include <string.h>

bool target_has(const Target *target, Feature feature) {
    const Architecture *own = architecture_find(target->architecture);
    const Architecture *other = architecture_find(target->features_of);
    return own && (own->features & feature) && (!other || (other->features & feature)) &&
           (feature != FEATURE_TMA || target->tensor_maps);
}

int target_shared_limit(const Target *target) {
    const Architecture *own = architecture_find(target->architecture);
    const Architecture *other = architecture_find(target->features_of);
    int limit = own && !target->shared_limit ? own->shared_limit : target->shared_limit;
    return other && other->shared_limit < limit ? other->shared_limit : limit;
}

// CUDA 13.0 has PTX 9.0, and 12.6 brought no new version.
int target_newest_ptx(const Target *target) {
    int cuda_version = target->ptxas ? target->ptxas_version : target->driver_version;
    int major = cuda_version / 1000, minor = cuda_version % 1000 / 10;
    minor -= major == 12 && minor >= 6;
    return (major - 4) * 10 + (minor > 9 ? 9 : minor);
}

static const char *const SCHEDULE_NAMES[] = {
    [SCHEDULE_AUTOMATIC] = "automatic",   [SCHEDULE_COPIES] = "copies",
    [SCHEDULE_PRODUCER] = "producer",     [SCHEDULE_PERSISTENT] = "persistent",
    [SCHEDULE_PAIRED] = "paired",         [SCHEDULE_PACKED] = "packed",
    [SCHEDULE_PREFETCHED] = "prefetched", [SCHEDULE_HOISTED] = "hoisted",
    [SCHEDULE_CAPPED] = "capped"};

const char *schedule_name(Schedule schedule) {
    return SCHEDULE_NAMES[schedule];
}

bool schedule_parse(const char *name, Schedule *schedule) {
    for (int i = 0; i < COUNT_OF(SCHEDULE_NAMES); i++) {
        if (!strcmp(name, SCHEDULE_NAMES[i])) {
            *schedule = (Schedule)i;
            return true;
        }
    }
    return false;
}
