#include "export/winners.h"

#include "base/json.h"
#include "base/toolkit.h"
#include "builder/compilers/cubin.h"
#include "builder/service.h"
#include "export/recipe.h"

#include <string.h>

enum { FIRST_WITH_TENSOR_MAPS = 12000 };

// A winner has been built before, perhaps under higher limits than the defaults.
static const BuildSettings BUILD_SETTINGS = {.jobs = 1, .unlimited = true};

// One run on its way into a bundle.
typedef struct {
    Arena *arena;
    BuildService *builds;
    const char *results_path;
    const Run *run;
    const RunCandidate *verified; // its winner, or its fallback
    Arguments shape, config;
    Spec *spec;
    Case *tuned;
} Export;

static bool load_spec(Export *export, SpecOverrides overrides, Error *error) {
    const char *path = export->run->spec_file ? export->run->spec_file : export->run->spec_path;
    const char *beside =
        path_join(export->arena, path_folder(export->arena, export->results_path), path);
    spec_destroy(export->spec);
    export->spec =
        spec_load(!file_exists(path) && file_exists(beside) ? beside : path, overrides, error);
    return export->spec;
}

// --config can add tunables that the space lacks.
static const char *pins_beyond_space(const Export *export) {
    LIST(Argument) pins = {0};
    for (int i = 0; i < export->config.count; i++)
        if (space_find(&export->spec->space, export->config.items[i].name) < 0)
            LIST_PUSH(export->arena, &pins, export->config.items[i]);
    return pins.count ? literals_format(export->arena, (Arguments){pins.items, pins.count}) : NULL;
}

// The run is of one of the spec's own shapes, or else of a --shape.
static bool open_case(Export *export, Error *error) {
    SpecOverrides overrides = {0};
    TRY(load_spec(export, overrides, error));
    overrides.config = pins_beyond_space(export);
    TRY(!overrides.config || load_spec(export, overrides, error));
    for (int i = 0; i < export->spec->shape_count; i++) {
        if (!literals_equal(spec_shape(export->spec, i), export->shape))
            continue;
        TRY(export->tuned = case_create(export->spec, i, error));
        if (run_is_of(export->run, export->tuned))
            return true;
        case_destroy(export->tuned);
        export->tuned = NULL;
    }
    overrides.shape = literals_format(export->arena, export->shape);
    TRY(load_spec(export, overrides, error));
    return (export->tuned = case_create(export->spec, 0, error));
}

// With several compilers, each config names its own.
static const RunCompiler *compiler_of(const Export *export) {
    return run_find_compiler(export->run,
                             json_get_string(export->verified->config, COMPILER_TUNABLE));
}

static bool target_of(const Export *export, Target *target, Error *error) {
    const RunCompiler *compiler = compiler_of(export);
    const RunDevice *device = &export->run->device;
    int architecture = compiler->architecture;
    int driver_version = device->driver_version;
    Ptxas ptxas = {0};
    const char *release = strrchr(compiler->assembler, ' '); // "ptxas 13.0.88"
    if (strcmp(compiler->assembler, "driver") != 0)
        TRY(toolkit_find_ptxas_release(export->arena, driver_version, architecture,
                                       release ? release + 1 : NULL, &ptxas, error));
    bool native = architecture == device->architecture;
    *target = (Target){.kind = TARGET_CUDA,
                       .architecture = architecture,
                       .features_of = compiler->features_of,
                       .tensor_maps = native && driver_version >= FIRST_WITH_TENSOR_MAPS &&
                                      !compiler->lacks_tensor_maps,
                       .driver_version = driver_version,
                       .libdevice = toolkit_find_libdevice(export->arena)};
    target_use_ptxas(target, &ptxas);
    return true;
}

// The image is in the export's arena, since the service's ends with the service.
static bool build_winner(const Export *export, KernelImage *image, Error *error) {
    Arena *arena = export->arena;
    Target *target = ARENA_NEW(arena, Target);
    TRY(target_of(export, target, error));
    Toolchain toolchain = build_toolchain(arena, target);
    build_service_set_target(export->builds, target, &toolchain);
    BuildRequest request = {
        .tuned = export->tuned,
        .config = config_for_compiler(arena, export->config, run_compiler_kind(export->run))};
    TRY(build_service_run(export->builds, &request, 1, error));
    if (request.failure) {
        *error = *request.failure;
        return false;
    }
    Arena scratch = {0};
    Text stored = {.arena = &scratch};
    image_encode(&request.build->image, &stored);
    bool copied = image_decode(arena, stored.data, stored.length, image, error);
    arena_release(&scratch);
    return copied;
}

static bool rebuild(const Export *export, KernelImage *image, Error *error) {
    TRY(build_winner(export, image, error));
    const char *verified = export->verified->binary_hash;
    bool same = verified && strcmp(cubin_binary_hash(export->arena, image), verified) == 0;
    const RunCompiler *compiler = compiler_of(export);
    bool own = strcmp(compiler->name, compiler_kind_name(COMPILER_STROP)) == 0;
    return same || !run_is_on_gpu(export->run) ||
           fail(
               error, ERROR_INPUT,
               "the winner no longer builds to the binary that was verified: the kernel, the spec, "
               "%s (then %s) has changed. Run 'strop tune' again",
               own ? "strop or the assembler" : "or the compiler",
               own ? compiler->assembler
                   : arena_format(export->arena, "%s %s", compiler->name, compiler->version));
}

static bool is_integer(const Argument *value) {
    return value && (value->kind == ARGUMENT_INTEGER || value->kind == ARGUMENT_BOOL);
}

// The variables come in the order of the spec's first shape, so that --shape cannot reorder them.
static BundleKernel *kernel_of(const Export *export, Bundle *bundle) {
    Arena *arena = export->arena;
    const char *name = export->run->spec;
    for (int i = 0; i < bundle->count; i++)
        if (strcmp(bundle->items[i].name, name) == 0)
            return &bundle->items[i];
    BundleKernel kernel = {.name = arena_string(arena, name)};
    Arguments shape = spec_order_shape(export->spec, arena, export->shape);
    for (int i = 0; i < shape.count; i++)
        if (is_integer(&shape.items[i]))
            LIST_PUSH(arena, &kernel.variables, arena_string(arena, shape.items[i].name));
    LIST_PUSH(arena, bundle, kernel);
    return &bundle->items[bundle->count - 1];
}

static bool read_shape(const Export *export, const BundleKernel *kernel, Winner *winner,
                       Error *error) {
    int count = winner->variable_count = kernel->variables.count, integers = 0;
    winner->shape = ARENA_ARRAY(export->arena, int64_t, count);
    for (int i = 0; i < export->shape.count; i++)
        integers += is_integer(&export->shape.items[i]);
    for (int i = 0; i < count; i++) {
        const Argument *value = arguments_find(export->shape, kernel->variables.items[i]);
        integers -= is_integer(value) ? 1 : count + 1;
        winner->shape[i] = value ? value->integer : 0;
    }
    if (integers)
        return fail(error, ERROR_INPUT, "its integer variables differ from an earlier run's");
    for (int i = 0; i < kernel->winners.count && !winner->is_fallback; i++) {
        const Winner *other = &kernel->winners.items[i];
        if (strcmp(other->device, winner->device) == 0 &&
            memcmp(other->shape, winner->shape, (size_t)count * sizeof(int64_t)) == 0)
            return fail(error, ERROR_INPUT,
                        "an earlier run on this GPU has the same integer variables, which are all "
                        "that a launch looks up: export the two separately");
    }
    return true;
}

static bool add_winner(Export *export, Bundle *bundle, Error *error) {
    Arena *arena = export->arena;
    const RunDevice *device = &export->run->device;
    BundleKernel *kernel = kernel_of(export, bundle);
    Winner winner = {.config = literals_format(arena, export->config),
                     .device = arena_string(arena, device->name),
                     .architecture = device->architecture,
                     .is_fallback = export->verified != export->run->winner};
    TRY(read_shape(export, kernel, &winner, error) && rebuild(export, &winner.image, error));
    if (winner.image.workspace_bytes || winner.image.variable_count)
        return fail(error, ERROR_INPUT, "the kernel needs %s, which an export cannot provide",
                    winner.image.workspace_bytes ? "working memory for its descriptors"
                                                 : "its `variables` filled");
    TRY(recipe_make(arena, export->tuned, export->config, kernel, &winner, error));
    LIST_PUSH(arena, &kernel->winners, winner);
    return true;
}

static bool add_fallback(Export *export, const char *title, Bundle *bundle, Warnings *warnings,
                         Error *error) {
    const BundleKernel *kernel = kernel_of(export, bundle);
    if (!image_maps_all_memory(&kernel->winners.items[kernel->winners.count - 1].image))
        return true;
    export->verified = export->run->fallback;
    if (export->verified)
        return literals_from_json(export->arena, export->verified->config, &export->config,
                                  error) &&
               add_winner(export, bundle, error);
    LIST_PUSH(export->arena, warnings,
              arena_format(export->arena,
                           "warning: %s will not load where the driver refuses strop's tensor "
                           "maps: the tune verified no config without them",
                           title));
    return true;
}

static const char *obstacle(const Run *run) {
    if (!run_is_on_gpu(run))
        return "it did not run on a GPU";
    CompilerKind kind;
    if (!compiler_kind_parse(run->compiler.name, &kind))
        return "a compiler that this strop lacks built it";
    return run->winner ? NULL : "it has no winner";
}

static bool collect_run(Export *export, Bundle *bundle, Warnings *warnings, Error *error) {
    Arena *arena = export->arena;
    TRY(literals_from_json(arena, export->run->shape, &export->shape, error));
    const char *title =
        arena_format(arena, "%s at %s", export->run->spec, literals_format(arena, export->shape));
    const char *reason = obstacle(export->run);
    const json_t *config = run_winning_config(export->run);
    if (!reason &&
        !(literals_from_json(arena, config, &export->config, error) && open_case(export, error)))
        return fail_within(error, "%s", title);
    if (!reason && export->spec->has_steps)
        reason = "it has steps, and an export launches one kernel";
    if (reason)
        LIST_PUSH(arena, warnings, arena_format(arena, "%s is left out: %s", title, reason));
    return reason ||
           (add_winner(export, bundle, error) &&
            add_fallback(export, title, bundle, warnings, error)) ||
           fail_within(error, "%s", title);
}

bool winners_collect(Arena *arena, const char *results_path, Runs runs, Bundle *bundle,
                     Warnings *warnings, Error *error) {
    BuildService builds;
    TRY(build_service_open(&builds, arena, BUILD_SETTINGS, error));
    bool ok = true;
    for (int i = 0; ok && i < runs.count; i++) {
        Export export = {arena, &builds, results_path, .run = runs.items[i],
                         .verified = runs.items[i]->winner};
        ok = collect_run(&export, bundle, warnings, error);
        case_destroy(export.tuned);
        spec_destroy(export.spec);
    }
    const char *warning = build_service_close(&builds);
    if (warning)
        LIST_PUSH(arena, warnings, warning);
    return ok || fail_within(error, "%s", results_path);
}
