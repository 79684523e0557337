#include "base/file.h"
#include "builder/toolchain.h"
#include "cli/commands.h"
#include "cli/shared/overwrite.h"
#include "cli/shared/specs.h"
#include "cli/shared/tune_session.h"

#include <stdio.h>
#include <unistd.h>

#define EMIT_CHOICES "ir|schedule|mlir|llvm|ptx|cubin|asm|object|image"
typedef enum {
    EMIT_IR,
    EMIT_SCHEDULE,
    EMIT_MLIR,
    EMIT_LLVM,
    EMIT_PTX,
    EMIT_CUBIN,
    EMIT_ASSEMBLY,
    EMIT_OBJECT,
    EMIT_IMAGE,
    EMIT_NOTHING,
} Emit;

// What to make of one config.
typedef struct {
    int emit; // an Emit
    bool dump_passes, verbose;
} CompileCommand;

static Stage stage_of(Emit emit) {
    static const Stage stages[EMIT_NOTHING + 1] = {
        [EMIT_IR] = STAGE_IR,        [EMIT_SCHEDULE] = STAGE_SCHEDULE,
        [EMIT_MLIR] = STAGE_MLIR,    [EMIT_LLVM] = STAGE_LLVM,
        [EMIT_PTX] = STAGE_ASSEMBLY, [EMIT_ASSEMBLY] = STAGE_ASSEMBLY};
    return stages[emit];
}

static bool choose_target(Arena *arena, const TuneSession *session, Emit emit, Target *target,
                          Error *error) {
    int architecture = 0;
    if (session->architecture)
        TRY(build_parse_architecture(session->architecture, &architecture, error));
    bool needs_cuda =
        architecture || emit == EMIT_SCHEDULE || emit == EMIT_PTX || emit == EMIT_CUBIN;
    bool needs_cpu = emit == EMIT_OBJECT;
    int kind = session->target;
    if (kind == TARGET_UNSET && (needs_cuda || needs_cpu))
        kind = needs_cuda ? TARGET_CUDA : TARGET_CPU;
    DeviceProperties gpu = {0};
    if (!architecture && (kind == TARGET_UNSET || kind == TARGET_CUDA)) {
        bool found = device_probe(&(DeviceOptions){.kind = DEVICE_CUDA}, &gpu, error);
        architecture = found ? gpu.architecture : DEFAULT_ARCHITECTURE;
        kind = found || kind == TARGET_CUDA ? TARGET_CUDA : TARGET_CPU;
    }
    if (needs_cuda && kind != TARGET_CUDA)
        return fail(error, ERROR_INPUT,
                    "--arch and --emit schedule, ptx or cubin need --target cuda");
    if (needs_cpu && kind != TARGET_CPU)
        return fail(error, ERROR_INPUT, "--emit object needs --target cpu");
    if (kind == TARGET_INTERPRETER && emit != EMIT_IR && emit != EMIT_NOTHING)
        return fail(error, ERROR_INPUT, "--target interpreter can only --emit ir");
    TRY(gpu.architecture >= OLDEST_ARCHITECTURE
            ? build_target_for_gpu(arena, &gpu, 0, target, error)
            : build_target(arena, (TargetKind)kind, architecture, target, error));
    return emit != EMIT_CUBIN || target->ptxas ||
           fail(error, ERROR_MISSING,
                "--emit cubin needs a ptxas that knows sm_%d: install the CUDA toolkit, or set "
                "STROP_PTXAS",
                architecture);
}

// The interpreter runs the IR as the front end leaves it.
static bool lower_only(Compiler *compiler, Arena *arena, const Case *tuned, const Target *target,
                       Text *emitted, Error *error) {
    Bindings steps;
    TRY(case_bind_steps(tuned, arena, case_first(tuned, arena), &steps, error));
    for (int i = 0; i < steps.count; i++) {
        const IrFunction *function =
            compiler_lower(compiler, arena, &steps.items[i].call, target, error);
        TRY(function && ir_check(function, error));
        ir_print(function, emitted);
    }
    return true;
}

static bool write_product(const char *out, Emit emit, const KernelImage *image, Text *product,
                          Error *error) {
    if (emit == EMIT_IMAGE)
        image_encode(image, product);
    else if (stage_of(emit) == STAGE_BINARY)
        text_append_bytes(product, image->binary, image->binary_bytes);
    if (!out)
        return descriptor_write(STDOUT_FILENO, product->data, product->length) ||
               fail(error, ERROR_SYSTEM, "cannot write to standard output");
    return overwrite_check(out, FILE_COMPILED, error) &&
           folder_create(path_folder(product->arena, out), error) &&
           file_write(out, product->data, product->length, error);
}

static void print_summary(FILE *stream, const char *config, const Target *target,
                          const KernelImage *image) {
    if (target->kind == TARGET_CUDA)
        fprintf(stream,
                "%s for sm_%d: %d registers, %d bytes spilled, %d bytes shared, %d threads\n",
                config, target->architecture, image->registers, image->spill_bytes,
                image->shared_bytes, image->threads);
    else
        fprintf(stream, "%s for the %s: %zu bytes of code\n", config,
                build_target_name(target->kind), image->binary_bytes);
}

static bool compile_one(Arena *arena, const TuneSession *session, const Case *tuned,
                        CompileCommand request, Error *error) {
    Emit emit = (Emit)request.emit;
    if (tuned->spec->has_steps && emit != EMIT_NOTHING && stage_of(emit) == STAGE_BINARY)
        return fail(error, ERROR_INPUT,
                    "%s: steps: expected --emit ir, mlir, llvm, ptx or asm, since a binary holds "
                    "one kernel",
                    tuned->spec->path);
    Text product = {.arena = arena}, log = {.arena = arena};
    const Target *target = session->options.target;
    BuildOptions options = {.check_ir = session->options.builds.check_ir,
                            .pass_dump = request.dump_passes ? &log : NULL,
                            .assembler_log = request.verbose ? &log : NULL,
                            .stop_after = stage_of(emit),
                            .emitted = &product};
    Arguments config = case_first(tuned, arena);
    KernelImage image = {0};
    Builder *builder = builder_create();
    bool ok = target->kind == TARGET_INTERPRETER
                  ? lower_only(builder_own_compiler(builder), arena, tuned, target, &product, error)
                  : build_config(builder, arena, tuned, config, target, &options, &image, error);
    fputs(text_string(&log), stderr);
    Bindings steps = {0};
    ok = ok && case_bind_steps(tuned, arena, config, &steps, error);
    for (int i = 0; ok && options.stop_after == STAGE_BINARY && i < steps.count; i++)
        print_summary(emit == EMIT_NOTHING ? stdout : stderr,
                      arena_format(arena, "compiled %s(%s)", steps.items[i].call.function,
                                   literals_format(arena, config)),
                      target, image_step(&image, i));
    specs_print_compiler_note(tuned->spec, compiler_note(builder_own_compiler(builder)));
    if (ok && image_assembler_warning(&image))
        fprintf(stderr, "strop: warning: ptxas: %s\n", image_assembler_warning(&image));
    if (!ok && error->kind == ERROR_PRUNED)
        fail_within(error, "pruned");
    ok = ok && (emit == EMIT_NOTHING || write_product(session->out, emit, &image, &product, error));
    builder_destroy(builder);
    return ok;
}

static int run_one(Invocation *invocation, const TuneSession *session, CompileCommand request) {
    Emit emit = (Emit)request.emit;
    if (invocation->operands.count > 1)
        return command_usage_error(invocation, "expected one SPEC, or --all");
    if (session->out && emit == EMIT_NOTHING)
        return command_usage_error(invocation, "--out needs --emit " EMIT_CHOICES);
    if (!session->out && emit != EMIT_NOTHING && stage_of(emit) == STAGE_BINARY &&
        isatty(STDOUT_FILENO))
        return command_usage_error(invocation, "a binary needs --out FILE");
    Error error;
    Spec *spec = specs_load_one(invocation->operands.items[0], session->overrides, &error);
    int target = session->target;
    Case *tuned =
        spec && specs_settle_target(spec, &target, &error) ? case_create(spec, 0, &error) : NULL;
    bool ok = tuned && compile_one(invocation->arena, session, tuned, request, &error);
    case_destroy(tuned);
    spec_destroy(spec);
    return ok ? EXIT_OK : command_fail(&error);
}

// What only a GPU can run is compiled for one, even on a machine without.
static bool settle_by_specs(Invocation *invocation, TuneSession *session, Error *error) {
    if (session->target != TARGET_UNSET || session->architecture)
        return true;
    Specs specs = {0};
    bool loaded = specs_load_quietly(invocation->arena, invocation->operands.items,
                                     invocation->operands.count, session->overrides,
                                     &(int){TARGET_CUDA}, &specs, error);
    bool all_need_gpu = loaded;
    for (int i = 0; i < specs.count; i++)
        all_need_gpu &= spec_needs_gpu(specs.items[i]);
    specs_destroy(specs);
    session->target = all_need_gpu ? TARGET_CUDA : TARGET_UNSET;
    return loaded;
}

static int run(Invocation *invocation) {
    TuneSession session = {.target = TARGET_UNSET, .options.depth = TUNE_COMPILE};
    CompileCommand request = {.emit = EMIT_NOTHING};
    bool all = false;
    const Flag flags[] = {
        FLAG_TARGET(&session.target),
        {"arch", "sm_90", "the GPU to compile for (default: this machine's, else sm_90)",
         .text = &session.architecture},
        {"emit", NULL, "the stage to write; asm and object are the CPU's", .choice = &request.emit,
         .choices = EMIT_CHOICES},
        {"out", "FILE", "where to write it (default: standard output); with --all, results",
         .text = &session.out},
        {"dump-passes", NULL, "print the IR after every pass, to standard error",
         .on = &request.dump_passes},
        {"verbose", NULL, "print what ptxas reports, to standard error", .on = &request.verbose},
        {"check-ir", NULL, "check the IR after every pass", .on = &session.options.builds.check_ir},
        {"all", NULL, "compile every config of every shape into the cache", .on = &all},
        SESSION_COMPILER_FLAGS(&session),
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    if (all && (request.emit != EMIT_NOTHING || request.dump_passes || request.verbose))
        return command_usage_error(
            invocation, "--emit, --dump-passes and --verbose take one config, not --all");
    Error error;
    Target target;
    if (!settle_by_specs(invocation, &session, &error) ||
        !choose_target(invocation->arena, &session, (Emit)request.emit, &target, &error))
        return command_fail(&error);
    session.target = (int)target.kind;
    session.options.target = &target;
    return all ? session_run(invocation, &session, session_all_sound)
               : run_one(invocation, &session, request);
}

const Command compile_command = {
    .name = "compile",
    .operands = "SPEC...",
    .summary = "compile one config, or all, without running them",
    .description =
        "Compiles one config for the spec's first shape; tunables that --config does not pin\n"
        "take their first value. With --all, compiles every config of every shape in\n"
        "parallel, and prints a line for each. Needs no GPU.",
    .example = "strop compile configs/matmul.json --config BM=128,BN=128 --arch sm_90 --emit ptx",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
