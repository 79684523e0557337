// What decides a kernel's meaning besides its source: the release of Triton, the options of the
// launch and of @triton.jit, and the environment.
#include "base/file.h"
#include "compiler/frontend/lowering.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

// The last only permits flushing denormals in libdevice, which strop never does.
static const char *const OPTIONS[] = {
    "debug",      "sanitize_overflow",       "enable_fp_fusion",
    "launch_pdl", "launch_cooperative_grid", "enable_reflect_ftz"};

bool frontend_is_option(const char *name) {
    for (int i = 0; i < COUNT_OF(OPTIONS); i++)
        if (strcmp(OPTIONS[i], name) == 0)
            return true;
    return false;
}

const char *lower_environment(Lowering *self, const char *name) {
    const char *setting = py_environment_variable(self->py, name);
    setting = setting ? setting : getenv(name);
    return setting && *setting ? setting : NULL;
}

static bool environment_flag(Lowering *self, const char *name, bool absent) {
    static const char *const truths[] = {"1", "true", "on", "y", "yes"};
    const char *setting = lower_environment(self, name);
    for (int i = 0; setting && i < COUNT_OF(truths); i++)
        if (strcasecmp(setting, truths[i]) == 0)
            return true;
    return !setting && absent;
}

// A parameter of the same name takes the argument instead.
static bool launch_flag(Lowering *self, const PyNode *kernel, Arguments arguments, const char *name,
                        bool absent) {
    const Argument *given = arguments_find(arguments, name);
    for (int i = 0; i < kernel->items.count; i++)
        if (strcmp(kernel->items.items[i]->name, name) == 0)
            return absent;
    if (!given || given->kind == ARGUMENT_NONE)
        return absent;
    if (given->kind != ARGUMENT_BOOL && given->kind != ARGUMENT_INTEGER)
        lower_fail_as(self, ERROR_INPUT, NULL,
                      arena_format(self->arena, "the option %s must be true or false", name));
    return given->integer != 0;
}

bool lower_read_options(Lowering *self, PyFunction *kernel, Arguments arguments) {
    const PyNode *node = kernel->node;
    IrFunction *function = self->builder.function;
    // A running program sees only notes, and results keep them.
    if (py_triton_release(self->py) > TRITON_NEWEST)
        function->note = triton_release_warning(function->arena, py_triton_release(self->py));
    PyValue *debug;
    if (!py_jit_option(self->py, kernel, "debug", &debug))
        return lower_evaluated(self, NULL);
    self->debug = launch_flag(self, node, arguments, "debug", lower_flag(self, debug, false)) ||
                  environment_flag(self, "TRITON_DEBUG", false);
    self->checks_overflow =
        self->debug && launch_flag(self, node, arguments, "sanitize_overflow", true);
    bool fuses = launch_flag(self, node, arguments, "enable_fp_fusion",
                             environment_flag(self, "TRITON_DEFAULT_FP_FUSION", true));
    function->options = (IrOptions){
        .is_unfused = !fuses || environment_flag(self, "TRITON_FORCE_DISABLE_FP_FUSION", false),
        .is_dependent = launch_flag(self, node, arguments, "launch_pdl", false),
        .is_cooperative = launch_flag(self, node, arguments, "launch_cooperative_grid", false)};
    const Argument *warps = arguments_find(arguments, "num_warps");
    self->warps = warps && warps->kind == ARGUMENT_INTEGER ? (int)warps->integer : 4;
    return !self->failed;
}

bool lower_release_has(const Lowering *self, TritonChange change) {
    return py_triton_release(self->py) >= triton_change_release(change);
}

bool lower_meets_change(Lowering *self, TritonChange change) {
    IrFunction *function = self->builder.function;
    if (py_triton_release(self->py) == TRITON_UNNAMED && !function->note)
        function->note = arena_format(
            function->arena,
            "%s:%d is read as in Triton %s, but from %s on %s; name the release as \"triton\" in "
            "the spec",
            path_name(self->node->source->path), self->node->line,
            triton_release_name(self->arena, TRITON_OLDEST),
            triton_release_name(self->arena, triton_change_release(change)),
            triton_change_meaning(change));
    return lower_release_has(self, change);
}
