// A lane is a device with its runner. Even GPUs of one model differ by more than good configs do,
// so a case stays in one lane from start to end. All lanes share the compilers, and so one target.
#include "tuner/coordinator/coordinator.h"

#include <string.h>

// Cases in progress hold memory here and on the device. With several lanes, a short queue in each
// also lets them all finish together.
enum { FEWEST_CONTESTS = 4, MOST_CONTESTS = 16, CONTESTS_PER_LANE = 3 };

static bool add_lane(Coordinator *coordinator, int index, int lane_count, Error *error) {
    RunnerOptions options = coordinator->options.runner;
    options.device_index = index;
    options.jobs = (coordinator->pool.count + lane_count - 1) / lane_count;
    Runner *runner = runner_start(&options, error);
    TRY(runner);
    LIST_PUSH(&coordinator->arena, &coordinator->lanes, (Lane){.runner = runner, .index = index});
    return true;
}

bool lanes_start(Coordinator *coordinator, Error *error) {
    const TuneOptions *options = &coordinator->options;
    for (int i = 0; i < options->device_count; i++)
        TRY(add_lane(coordinator, options->devices[i], options->device_count, error));
    return options->device_count || add_lane(coordinator, options->runner.device_index, 1, error);
}

static bool take_start(Coordinator *coordinator, int number, const RunnerEvent *event,
                       Error *error) {
    Lane *lane = &coordinator->lanes.items[number];
    lane->device = event->device;
    lane->target = event->target;
    for (int i = 0; i < coordinator->lanes.count; i++) {
        const Lane *other = &coordinator->lanes.items[i];
        if (other->device && (strcmp(other->device->name, lane->device->name) != 0 ||
                              other->device->processors != lane->device->processors))
            return fail(error, ERROR_INPUT,
                        "--devices: expected GPUs of one model, but GPU %d is %s and GPU %d is %s; "
                        "tune each model with a command of its own",
                        other->index, other->device->name, lane->index, lane->device->name);
    }
    // Only a runner can ask the driver how many GPUs there are.
    int count = coordinator->options.all_devices && number == 0 ? event->device->device_count : 0;
    for (int index = 1; index < count; index++)
        TRY(add_lane(coordinator, index, count, error));
    return true;
}

static void deliver(const Coordinator *coordinator, const Runner *runner,
                    const RunnerEvent *event) {
    for (int i = 0; i < coordinator->contests.count; i++) {
        Contest *contest = coordinator->contests.items[i];
        if (contest->runner == runner && contest->runner_case == event->case_id)
            verdicts_take_event(contest, event);
    }
}

// A runner that has started may go on to other events, which must wait for the contests to begin.
static bool hear(Coordinator *coordinator, int number, bool *moved, Error *error) {
    Runner *runner = coordinator->lanes.items[number].runner;
    RunnerEvent event;
    while (runner_next(runner, &event)) {
        *moved = true;
        if (event.kind == RUNNER_FAILED) {
            *error = *event.error;
            return false;
        }
        if (event.kind == RUNNER_STARTED)
            return take_start(coordinator, number, &event, error);
        deliver(coordinator, runner, &event);
    }
    return true;
}

bool lanes_hear(Coordinator *coordinator, bool *moved, Error *error) {
    for (int i = 0; i < coordinator->lanes.count; i++)
        TRY(hear(coordinator, i, moved, error));
    return true;
}

bool lanes_are_ready(const Coordinator *coordinator) {
    for (int i = 0; i < coordinator->lanes.count; i++)
        TRY(coordinator->lanes.items[i].device);
    return true;
}

int lanes_room(const Coordinator *coordinator) {
    int lanes = coordinator->lanes.count, workers = coordinator->pool.count;
    if ((lanes > 1 || coordinator->options.all_devices) && !coordinator->site.target)
        return 0;
    if (lanes > 1)
        return CONTESTS_PER_LANE * lanes;
    return workers < FEWEST_CONTESTS ? FEWEST_CONTESTS
           : workers < MOST_CONTESTS ? workers
                                     : MOST_CONTESTS;
}

Runner *lanes_choose(const Coordinator *coordinator) {
    Runner *chosen = NULL;
    int64_t least = INT64_MAX;
    for (int i = 0; i < coordinator->lanes.count; i++) {
        Runner *runner = coordinator->lanes.items[i].runner;
        int64_t load = 0;
        for (int j = 0; j < coordinator->contests.count; j++)
            if (coordinator->contests.items[j]->runner == runner)
                load += coordinator->contests.items[j]->expected + 1;
        if (load < least) {
            least = load;
            chosen = runner;
        }
    }
    return chosen;
}

const Lane *lanes_find(const Contest *contest) {
    const Lane *lane = contest->coordinator->lanes.items;
    while (lane->runner != contest->runner)
        lane++;
    return lane;
}
