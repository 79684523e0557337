// A runner for each GPU. Even GPUs of one model differ by more than good configs do, so a case
// stays on one from start to end. All of them share the compilers, and so one target.
#include "tuner/coordinator/coordinator.h"

#include <string.h>

// Cases in progress hold memory here and on the device. With several GPUs, a short queue for each
// also lets them all finish together.
enum { FEWEST_TUNINGS = 4, MOST_TUNINGS = 16, TUNINGS_PER_DEVICE = 3 };

static bool add_device(Coordinator *coordinator, int index, int device_count, Error *error) {
    RunnerOptions options = coordinator->options.runner;
    options.device_index = index;
    options.jobs = (coordinator->builds.pool.count + device_count - 1) / device_count;
    Runner *runner = runner_start(&options, error);
    TRY(runner);
    LIST_PUSH(&coordinator->arena, &coordinator->devices,
              (DeviceRunner){.runner = runner, .index = index});
    return true;
}

bool devices_start(Coordinator *coordinator, Error *error) {
    const TuneOptions *options = &coordinator->options;
    const TuneChildren *kept = options->children;
    if (kept) {
        LIST_PUSH(
            &coordinator->arena, &coordinator->devices,
            (DeviceRunner){.runner = kept->runner, .device = kept->device, .target = kept->target});
        return true;
    }
    for (int i = 0; i < options->device_count; i++)
        TRY(add_device(coordinator, options->devices[i], options->device_count, error));
    return options->device_count || add_device(coordinator, options->runner.device_index, 1, error);
}

static bool take_start(Coordinator *coordinator, int number, const RunnerEvent *event,
                       Error *error) {
    DeviceRunner *own = &coordinator->devices.items[number];
    own->device = event->device;
    own->target = event->target;
    for (int i = 0; i < coordinator->devices.count; i++) {
        const DeviceRunner *other = &coordinator->devices.items[i];
        if (other->device && (strcmp(other->device->name, own->device->name) != 0 ||
                              other->device->processors != own->device->processors))
            return fail(error, ERROR_INPUT,
                        "--devices: expected GPUs of one model, but GPU %d is %s and GPU %d is %s; "
                        "tune each model with a command of its own",
                        other->index, other->device->name, own->index, own->device->name);
    }
    // Only a runner can ask the driver how many GPUs there are.
    int count = coordinator->options.all_devices && number == 0 ? event->device->device_count : 0;
    for (int index = 1; index < count; index++)
        TRY(add_device(coordinator, index, count, error));
    return true;
}

static void deliver(const Coordinator *coordinator, const Runner *runner,
                    const RunnerEvent *event) {
    for (int i = 0; i < coordinator->tunings.count; i++) {
        CaseTuning *tuning = coordinator->tunings.items[i];
        if (tuning->runner == runner && tuning->runner_case == event->case_id)
            verdicts_take_event(tuning, event);
    }
}

// A runner that has started may go on to other events, which must wait for the tunings to begin.
static bool collect_events(Coordinator *coordinator, int number, bool *moved, Error *error) {
    Runner *runner = coordinator->devices.items[number].runner;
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

bool devices_collect(Coordinator *coordinator, bool *moved, Error *error) {
    for (int i = 0; i < coordinator->devices.count; i++)
        TRY(collect_events(coordinator, i, moved, error));
    return true;
}

bool devices_are_ready(const Coordinator *coordinator) {
    for (int i = 0; i < coordinator->devices.count; i++)
        TRY(coordinator->devices.items[i].device);
    return true;
}

int devices_room(const Coordinator *coordinator) {
    int devices = coordinator->devices.count, workers = coordinator->builds.pool.count;
    if ((devices > 1 || coordinator->options.all_devices) && !coordinator->site.target)
        return 0;
    if (devices > 1)
        return TUNINGS_PER_DEVICE * devices;
    return workers < FEWEST_TUNINGS ? FEWEST_TUNINGS
           : workers < MOST_TUNINGS ? workers
                                    : MOST_TUNINGS;
}

Runner *devices_choose(const Coordinator *coordinator) {
    Runner *chosen = NULL;
    int64_t least = INT64_MAX;
    for (int i = 0; i < coordinator->devices.count; i++) {
        Runner *runner = coordinator->devices.items[i].runner;
        int64_t load = 0;
        for (int j = 0; j < coordinator->tunings.count; j++)
            if (coordinator->tunings.items[j]->runner == runner)
                load += coordinator->tunings.items[j]->proposals.expected + 1;
        if (load < least) {
            least = load;
            chosen = runner;
        }
    }
    return chosen;
}

const DeviceRunner *devices_find(const CaseTuning *tuning) {
    const DeviceRunner *own = tuning->coordinator->devices.items;
    while (own->runner != tuning->runner)
        own++;
    return own;
}
