#include "results/status.h"

#include <string.h>

#define X(status, name) [status] = (name),
static const char *const NAMES[] = {[STATUS_UNKNOWN] = "unknown", STATUSES(X)};
#undef X

const char *status_name(Status status) {
    return NAMES[status];
}

bool status_parse(const char *name, Status *status) {
    for (Status each = 0; each < STATUS_COUNT; each++) {
        if (strcmp(NAMES[each], name) == 0) {
            *status = each;
            return true;
        }
    }
    return false;
}

bool status_is_failure(Status status) {
    return status != STATUS_OK && status != STATUS_PRUNED && status != STATUS_COMPILE_ERROR;
}
