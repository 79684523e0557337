// Times launches as a program that uses CUDA graphs runs them.
//
// A graph lasts for one sample. Making it is not timed, and one that was kept would hold addresses
// that may have changed.
#include "launcher/cuda/cuda.h"

typedef struct {
    Arena arena;
    CudaHandle stream, graph, instance, events[2];
} Graph;

static bool capture(CudaDevice *cuda, Graph *graph, const Launch *launches, int count,
                    Error *error) {
    const Driver *driver = &cuda->driver;
    CudaKernel **kernels = ARENA_ARRAY(&graph->arena, CudaKernel *, count);
    for (int i = 0; i < count; i++)
        TRY(kernels[i] = cuda_prepare_launch(cuda, &launches[i], error));
    TRY(DRIVER_CALL(driver, create_stream, &graph->stream, DRIVER_STREAM_NON_BLOCKING));
    TRY(DRIVER_CALL(driver, begin_capture, graph->stream, DRIVER_CAPTURE_RELAXED));
    bool captured = true;
    for (int i = 0; captured && i < count; i++) {
        const int64_t *grid = launches[i].grid;
        if (grid[0] && grid[1] && grid[2])
            captured = cuda_kernel_launch(driver, kernels[i], launches[i].values, grid,
                                          graph->stream, error);
    }
    CudaStatus ended = driver->end_capture(graph->stream, &graph->graph);
    return captured && driver_check(driver, ended, "end_capture", error);
}

static bool replay(CudaDevice *cuda, Graph *graph, int count, double *microseconds, Error *error) {
    const Driver *driver = &cuda->driver;
    TRY(DRIVER_CALL(driver, instantiate_graph, &graph->instance, graph->graph, 0));
    TRY(DRIVER_CALL(driver, upload_graph, graph->instance, NULL));
    for (int i = 0; i < COUNT_OF(graph->events); i++)
        TRY(DRIVER_CALL(driver, create_event, &graph->events[i], 0));
    TRY(device_flush_cache(&cuda->base, error) && timer_delay(cuda, error));
    cuda->pending_launches += count;
    TRY(DRIVER_CALL(driver, record_event, graph->events[0], NULL) &&
        DRIVER_CALL(driver, launch_graph, graph->instance, NULL) &&
        DRIVER_CALL(driver, record_event, graph->events[1], NULL));
    float milliseconds = 0;
    TRY(device_wait(&cuda->base, error) &&
        DRIVER_CALL(driver, get_elapsed, &milliseconds, graph->events[0], graph->events[1]));
    *microseconds = 1000.0 * milliseconds;
    return true;
}

static void release(const Driver *driver, const Graph *graph) {
    for (int i = 0; i < COUNT_OF(graph->events); i++)
        if (graph->events[i])
            driver->destroy_event(graph->events[i]);
    if (graph->instance)
        driver->destroy_graph_instance(graph->instance);
    if (graph->graph)
        driver->destroy_graph(graph->graph);
    if (graph->stream)
        driver->destroy_stream(graph->stream);
}

bool cuda_time_graph(Device *device, const Launch *launches, int count, double *microseconds,
                     Error *error) {
    CudaDevice *cuda = (CudaDevice *)device;
    if (!cuda->driver.instantiate_graph) // the newest of the functions
        return fail(error, ERROR_MISSING,
                    "timing in a graph needs driver 470 (CUDA 11.4) or later");
    Graph graph = {0};
    bool timed = capture(cuda, &graph, launches, count, error) &&
                 replay(cuda, &graph, count, microseconds, error);
    if (cuda_can_release(device))
        release(&cuda->driver, &graph);
    arena_release(&graph.arena);
    return timed;
}
