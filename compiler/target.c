#include "compiler/target.h"

#include <string.h>

static const char *const SCHEDULE_NAMES[] = {[SCHEDULE_AUTOMATIC] = "automatic",
                                             [SCHEDULE_COPIES] = "copies",
                                             [SCHEDULE_PRODUCER] = "producer",
                                             [SCHEDULE_PERSISTENT] = "persistent",
                                             [SCHEDULE_PAIRED] = "paired"};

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
