// The cases nearest to one, among those of its spec that have a winner or a fastest config so far.
#include "tuner/coordinator/coordinator.h"

#include <math.h>
#include <string.h>

// Looking at all the others would cost the square of the number of cases.
enum { MAX_NEIGHBOURS = 4, MAX_LOOKS = 64 };

typedef struct {
    const json_t *config;
    double distance;
} Neighbour;

typedef struct {
    const Run *run;
    Neighbour nearest[MAX_NEIGHBOURS];
} Neighbourhood;

// In doublings of the shape's variables; another device counts as one.
static double distance_to(const Run *run, const Run *other) {
    double distance = strcmp(run->device.name, other->device.name) != 0;
    const char *name;
    json_t *value;
    json_object_foreach(run->shape, name, value) {
        const json_t *theirs = json_object_get(other->shape, name);
        if (json_number_value(value) > 0 && json_number_value(theirs) > 0)
            distance += fabs(log2(json_number_value(value) / json_number_value(theirs)));
        else
            distance += !json_equal(value, theirs);
    }
    return distance;
}

static void offer(Neighbourhood *found, const Run *other, const json_t *config) {
    if (!config || !runs_match(found->run, other, MATCH_SPEC))
        return;
    Neighbour offered = {config, distance_to(found->run, other)};
    for (int i = 0; i < MAX_NEIGHBOURS && offered.config; i++) {
        if (!found->nearest[i].config || offered.distance < found->nearest[i].distance) {
            Neighbour displaced = found->nearest[i];
            found->nearest[i] = offered;
            offered = displaced;
        }
    }
}

static void offer_winner(Neighbourhood *found, const Run *other) {
    offer(found, other, run_winning_config(other));
}

void neighbours_suggest(CaseTuning *tuning,
                        void (*suggest)(CaseTuning *tuning, const json_t *config)) {
    const Coordinator *coordinator = tuning->coordinator;
    Neighbourhood found = {.run = tuning->run};
    Runs earlier = run_index_find(&coordinator->earlier_by_spec, tuning->run);
    offer(&found, tuning->earlier, tuning->incumbent);
    for (int i = 0; i < earlier.count; i += earlier.count / MAX_LOOKS + 1)
        if (earlier.items[i] != tuning->earlier)
            offer_winner(&found, earlier.items[i]);
    for (int i = tuning->number - 1; i >= 0 && i >= tuning->number - MAX_LOOKS; i--)
        offer_winner(&found, coordinator->queue.items[i].run);
    json_t *leaders = json_array();
    for (int i = 0; i < coordinator->tunings.count; i++) {
        const CaseTuning *other = coordinator->tunings.items[i];
        int leader = other != tuning && other->timing.race ? race_winner(other->timing.race) : -1;
        if (leader < 0)
            continue;
        json_t *config = literals_to_json(other->evaluations.items[leader]->config);
        json_array_append_new(leaders, config);
        offer(&found, other->run, config);
    }
    for (int i = 0; i < MAX_NEIGHBOURS && found.nearest[i].config; i++)
        suggest(tuning, found.nearest[i].config);
    json_decref(leaders);
}
