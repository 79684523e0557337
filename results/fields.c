#include "results/fields.h"

#include <string.h>

#define X(field, path) [field] = (path),
static const char *const RUN_PATHS[] = {RUN_FIELDS(X)};
static const char *const CANDIDATE_KEYS[] = {CANDIDATE_FIELDS(X)};
#undef X

static json_t *follow(const json_t *object, const char *path) {
    size_t length = strcspn(path, ".");
    json_t *value = json_object_getn(object, path, length);
    return path[length] ? follow(value, path + length + 1) : value;
}

json_t *run_field(const Run *run, RunField field) {
    return follow(run->stored, RUN_PATHS[field]);
}

json_t *candidate_field(const RunCandidate *candidate, CandidateField field) {
    return candidate ? json_object_get(candidate->stored, CANDIDATE_KEYS[field]) : NULL;
}

const char *candidate_field_key(CandidateField field) {
    return CANDIDATE_KEYS[field];
}
