// The hidden command through which @strop.autotune gets a winner's binary, and its parameters.
#include "base/file.h"
#include "cli/commands.h"
#include "export/winners.h"
#include "results/results.h"

#include <stdio.h>

static void print_parameters(Arena *arena, const KernelImage *image) {
    json_t *list = json_array();
    for (int i = 0; i < image->parameter_count; i++) {
        const Parameter *parameter = &image->parameters[i];
        json_array_append_new(
            list, json_pack("{s:s, s:s, s:b}", "name", parameter->name, "type",
                            parameter->pointer ? "pointer" : dtype_name(parameter->dtype),
                            "written", (parameter->effects & ~(unsigned)EFFECT_READ) != 0));
    }
    puts(json_line(arena, list));
    json_decref(list);
}

static int run(Invocation *invocation) {
    if (!flags_parse(invocation, NULL, 0))
        return invocation->status;
    const char *path = invocation->operands.items[0];
    Error error;
    KernelImage image;
    Text stored = {.arena = invocation->arena};
    RunStore store = {0};
    Runs runs = {0};
    bool ok =
        results_read(&store, path, &runs, &error) &&
        winners_rebuild(invocation->arena, path, runs.count ? runs.items[0] : NULL, &image, &error);
    run_store_release(&store);
    if (!ok)
        return command_fail(&error);
    image_encode(&image, &stored);
    print_parameters(invocation->arena, &image);
    return file_write(invocation->operands.items[1], stored.data, stored.length, &error)
               ? EXIT_OK
               : command_fail(&error);
}

const Command image_command = {
    .name = "_image", .operands = "RESULTS OUT", .min_operands = 2, .max_operands = 2, .run = run};
