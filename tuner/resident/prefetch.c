// Builds into the cache, on idle cores, what kernels that a program has yet to launch will need:
// their configs, their other schedules, and the builds that compute their references. Nothing
// depends on it, so a failure is left for the launch to meet.
#include "checker/reference/kernel.h"
#include "spec/reader.h"
#include "tuner/coordinator/coordinator.h"
#include "tuner/resident/resident.h"

#include <pthread.h>
#include <string.h>

enum { NICENESS = 10, CORES_PER_CHILD = 4 };

typedef struct {
    Target target;
    const char **specs; // from `case_encode`
    int spec_count;
} PrefetchRequest;

typedef LIST(BuildRequest) BuildRequests;

static void request_transfer(Wire *wire, void *message) {
    PrefetchRequest *request = message;
    wire_value(wire, request, sizeof *request);
    target_transfer(wire, &request->target);
    wire_strings(wire, &request->specs, request->spec_count);
}

void prefetch_add(Prefetchers *prefetchers, const json_t *specs) {
    if (!prefetchers->waiting_names)
        prefetchers->waiting_names = json_array();
    EACH_MEMBER(specs, path, name) {
        Spec *spec = spec_load(path, (SpecOverrides){0}, &(Error){0});
        if (spec) {
            LIST_PUSH(&prefetchers->arena, &prefetchers->waiting,
                      spec_encode(spec, &prefetchers->arena));
            json_array_append_new(prefetchers->waiting_names, json_deep_copy(name));
        }
        spec_destroy(spec);
    }
}

json_t *prefetch_unfinished(const Prefetchers *prefetchers) {
    json_t *names = json_array();
    json_array_extend(names, prefetchers->waiting_names);
    for (int i = 0; i < MOST_PREFETCHERS; i++)
        if (child_is_running(&prefetchers->children[i]))
            json_array_extend(names, prefetchers->names[i]);
    return names;
}

static void start_child(Prefetchers *prefetchers, int place, const Target *target) {
    static const char *const arguments[] = {"_prefetch", NULL};
    static const char *const environment[] = {"OMP_NUM_THREADS", "OMP_STACKSIZE=64M", NULL};
    ChildOptions options = {.arguments = arguments,
                            .environment = environment,
                            .niceness = NICENESS,
                            .keeps_last_words = true};
    PrefetchRequest request = {*target, prefetchers->waiting.items, prefetchers->waiting.count};
    Child *child = &prefetchers->children[place];
    if (child_start(child, &options, &(Error){0}))
        child_send(child, request_transfer, &request, 0);
    arena_release(&prefetchers->arena);
    memset(&prefetchers->waiting, 0, sizeof prefetchers->waiting);
    json_decref(prefetchers->names[place]);
    prefetchers->names[place] = prefetchers->waiting_names;
    prefetchers->waiting_names = NULL;
}

// A child never replies, so it has ended once its channel is readable.
void prefetch_advance(Prefetchers *prefetchers, const Target *target) {
    for (int i = 0; i < MOST_PREFETCHERS; i++) {
        Child *child = &prefetchers->children[i];
        if (poll(&(struct pollfd){child_descriptor(child), POLLIN, 0}, 1, 0) > 0)
            child_stop(child);
        if (target && prefetchers->waiting.count && !child_is_running(child) &&
            i * CORES_PER_CHILD < process_core_count())
            start_child(prefetchers, i, target);
    }
}

void prefetch_stop(Prefetchers *prefetchers) {
    for (int i = 0; i < MOST_PREFETCHERS; i++) {
        child_stop(&prefetchers->children[i]);
        json_decref(prefetchers->names[i]);
    }
    json_decref(prefetchers->waiting_names);
    arena_release(&prefetchers->arena);
    *prefetchers = (Prefetchers){0};
}

// The first config is nearly always the one that gives the reference.
static bool build_reference(const char *text, const Target *target, bool perturbed) {
    Error ignored;
    Spec *spec = spec_decode(text, &ignored);
    Case *tuned = spec ? case_create(spec, 0, &ignored) : NULL;
    ReferenceContext context = {
        .tuned = tuned, .target = target, .compiler = compiler_create(), .is_for_program = true};
    Arena arena = {0};
    ReferenceKernel kernel = {0};
    ReferenceData unused;
    bool built =
        tuned &&
        reference_kernel_open(&kernel, &context, config_encode(&arena, case_first(tuned, &arena)),
                              &ignored) &&
        reference_kernel_prepare(&kernel, false, &ignored) && kernel.has_bounds &&
        (perturbed ? reference_kernel_build_perturbed : reference_kernel_build)(&kernel, &unused,
                                                                                &ignored);
    reference_kernel_close(&kernel);
    arena_release(&arena);
    compiler_destroy(context.compiler);
    case_destroy(tuned);
    spec_destroy(spec);
    return built;
}

static void *build_references(void *context) {
    const PrefetchRequest *request = context;
#pragma omp parallel for schedule(dynamic) num_threads(process_core_count() / 2 + 1)
    for (int i = 0; i < 2 * request->spec_count; i++)
        build_reference(request->specs[i / 2], &request->target, i % 2);
    return NULL;
}

// Planning a kernel tells which schedules it has, in a fraction of the time that building takes.
static unsigned plan_schedules(const BuildRequest *request, const Target *target) {
    Arena arena = {0};
    Builder *builder = builder_create();
    BuildOptions options = {.stop_after = STAGE_SCHEDULE, .emitted = &(Text){.arena = &arena}};
    KernelImage image = {0};
    bool planned = build_config(builder, &arena, request->tuned, request->config, target, &options,
                                &image, &(Error){0});
    builder_destroy(builder);
    arena_release(&arena);
    return planned ? image.schedules : 0;
}

static void list_alternatives(Arena *arena, BuildRequest parent, unsigned schedules,
                              BuildRequests *requests) {
    for (Schedule schedule = 0; schedules >> schedule; schedule++)
        if (schedules >> schedule & 1)
            LIST_PUSH(arena, requests,
                      (BuildRequest){.tuned = parent.tuned,
                                     .config = schedules_apply(arena, parent.config, schedule)});
}

static void list_configs(Arena *arena, const Case *tuned, BuildRequests *requests) {
    Points points;
    Error ignored;
    if (!tuned || !case_enumerate(tuned, arena, &points, &ignored))
        return;
    for (int i = 0; i < points.count; i++)
        LIST_PUSH(arena, requests,
                  (BuildRequest){.tuned = tuned, .config = points_config(&points, i, arena)});
}

// A lone config's other schedules are built beside it, and those of several after them.
static bool build_configs(Arena *arena, const PrefetchRequest *request, Case **cases,
                          Error *error) {
    BuildRequests first = {0}, second = {0};
    LIST(int) among_several = {0}; // places in `first`
    for (int i = 0; i < request->spec_count; i++) {
        int start = first.count;
        list_configs(arena, cases[i], &first);
        if (!cases[i] || case_declares(cases[i], SCHEDULE_OPTION))
            continue;
        if (first.count == start + 1 && request->target.kind == TARGET_CUDA)
            list_alternatives(arena, first.items[start],
                              plan_schedules(&first.items[start], &request->target), &first);
        else
            for (int place = start; place < first.count; place++)
                LIST_PUSH(arena, &among_several, place);
    }
    BuildService builds;
    TRY(build_service_open(&builds, arena, (BuildSettings){.claims = true}, error));
    Toolchain toolchain = build_toolchain(arena, &request->target);
    build_service_set_target(&builds, &request->target, &toolchain);
    bool built = build_service_run(&builds, first.items, first.count, error);
    for (int i = 0; built && i < among_several.count; i++) {
        BuildRequest parent = first.items[among_several.items[i]];
        if (parent.build)
            list_alternatives(arena, parent, parent.build->image.schedules, &second);
    }
    built = built && build_service_run(&builds, second.items, second.count, error);
    build_service_close(&builds);
    return built;
}

static bool prefetch(Arena *arena, PrefetchRequest *request, Error *error) {
    Spec **specs = ARENA_ARRAY(arena, Spec *, request->spec_count);
    Case **cases = ARENA_ARRAY(arena, Case *, request->spec_count);
    for (int i = 0; i < request->spec_count; i++) {
        specs[i] = spec_decode(request->specs[i], error);
        cases[i] = specs[i] ? case_create(specs[i], 0, error) : NULL;
    }
    pthread_t thread;
    bool has_thread = pthread_create(&thread, NULL, build_references, request) == 0;
    bool built = build_configs(arena, request, cases, error);
    if (has_thread)
        pthread_join(thread, NULL);
    for (int i = 0; i < request->spec_count; i++) {
        case_destroy(cases[i]);
        spec_destroy(specs[i]);
    }
    return built;
}

bool prefetch_serve(Error *error) {
    Arena arena = {0};
    PrefetchRequest request;
    bool served = wire_receive(&arena, PROCESS_CHANNEL, 0, request_transfer, &request, error) &&
                  prefetch(&arena, &request, error);
    arena_release(&arena);
    return served;
}
