#include "spec/default_config.h"

#include "spec/details.h"

#include <string.h>

// The index of the tunable's value by default; -1 if it has none, or none among its values.
static int implied_value(const Spec *spec, const Tunable *tunable) {
    const PySignature *signature = &spec->details->signature;
    if (strcmp(tunable->name, COMPILER_TUNABLE) == 0) {
        Argument triton = {.name = COMPILER_TUNABLE,
                           .kind = ARGUMENT_STRING,
                           .string = compiler_kind_name(COMPILER_TRITON)};
        return tunable_find_value(tunable, (Arguments){&triton, 1});
    }
    if (spec->space.listed)
        return -1;
    for (int i = 0; signature->defaults && i < signature->count; i++) {
        Argument value = signature->defaults[i];
        value.name = signature->parameters[i].name;
        if (value.kind != ARGUMENT_NONE && strcmp(value.name, tunable->name) == 0)
            return tunable_find_value(tunable, (Arguments){&value, 1});
    }
    return tunable_find_value(tunable, space_launch_options());
}

int points_find_default(const Case *tuned, const Points *points) {
    const Spec *spec = tuned->spec;
    const Space *space = points->space;
    int wanted[MAX_TUNABLES], named = 0;
    bool required[MAX_TUNABLES];
    for (int i = 0; i < space->tunable_count; i++) {
        const Tunable *tunable = &space->tunables[i];
        required[i] = arguments_find(spec->default_config, tunable->name) != NULL;
        named += required[i];
        wanted[i] = required[i] ? tunable_find_value(tunable, spec->default_config)
                                : implied_value(spec, tunable);
    }
    int best = -1, most = -1;
    for (int point = 0; named == spec->default_config.count && point < points->count; point++) {
        const ValueIndex *own = points->indices + (size_t)point * (size_t)space->tunable_count;
        int matches = 0;
        for (int i = 0; i < space->tunable_count && matches >= 0; i++)
            matches = own[i] == wanted[i] ? matches + 1 : required[i] ? -1 : matches;
        if (matches > most) {
            most = matches;
            best = point;
        }
    }
    return best;
}
