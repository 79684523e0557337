#include "compiler/nvidia/assemble.h"

#include "base/file.h"
#include "base/process.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Lowering has already chosen every instruction that matters, and ptxas optimises again. What is
// left for LLVM is to turn variables into registers, drop what nothing asked for and hoist.
#define SHORT_PIPELINE                                                                           \
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate," \
    "licm),adce)"
#define LIBDEVICE_PIPELINE "nvvm-reflect,always-inline,globaldce," SHORT_PIPELINE
#define UNROLLING_PIPELINE                                                                    \
    "function(loop(indvars),loop-unroll<O3;no-partial;no-runtime;no-peeling;no-upperbound>,"  \
    "instcombine<no-verify-fixpoint>,correlated-propagation,instcombine<no-verify-fixpoint>," \
    "simplifycfg)"

enum { LARGEST_BINARY_BYTES = 1 << 28 };

static const char *first_libdevice_call(LLVMModuleRef module) {
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
         function = LLVMGetNextFunction(function)) {
        size_t length = 0;
        const char *name = LLVMGetValueName2(function, &length);
        if (LLVMIsDeclaration(function) && !strncmp(name, "__nv_", 5))
            return name;
    }
    return NULL;
}

// Read lazily and marked discardable, only the functions that are called get parsed and linked.
static bool link_libdevice(LLVMModuleRef module, const char *path, Error *error) {
    LLVMMemoryBufferRef buffer = NULL;
    LLVMModuleRef library = NULL;
    char *why = NULL;
    if (LLVMCreateMemoryBufferWithContentsOfFile(path, &buffer, &why) ||
        LLVMGetBitcodeModuleInContext(LLVMGetModuleContext(module), buffer, &library, &why)) {
        fail(error, ERROR_MISSING, "cannot read libdevice from %s: %s", path, why);
        LLVMDisposeMessage(why);
        return false;
    }
    for (LLVMValueRef function = LLVMGetFirstFunction(library); function;
         function = LLVMGetNextFunction(function))
        if (!LLVMIsDeclaration(function) && LLVMGetLinkage(function) == LLVMExternalLinkage)
            LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
    LLVMSetTarget(library, LLVMGetTarget(module));
    LLVMSetDataLayout(library, LLVMGetDataLayoutStr(module));
    if (LLVMLinkModules2(module, library))
        return fail(error, ERROR_SYSTEM, "cannot link libdevice from %s", path);
    return true;
}

static bool link_and_optimise(Arena *arena, Machine *machine, LLVMModuleRef module,
                              const Target *target, Error *error) {
    const char *call = first_libdevice_call(module);
    if (!call)
        return machine_optimise(machine, module, SHORT_PIPELINE, error);
    if (!target->libdevice)
        return fail(error, ERROR_MISSING,
                    "this kernel calls %s, but libdevice.10.bc was not found: install a CUDA "
                    "toolkit or set CUDA_HOME",
                    call);
    TRY(machine_optimise(machine, module, "", error) &&
        link_libdevice(module, target->libdevice, error));
    call = first_libdevice_call(module);
    if (call)
        return fail(error, ERROR_COMPILE, "%s has no function %s", target->libdevice,
                    arena_string(arena, call));
    return machine_optimise(machine, module, LIBDEVICE_PIPELINE, error);
}

// Whether a value is made of constants, and of what `loop` carries from a constant start.
static bool starts_constant(const IrOp *loop, const IrValue *value, int depth) {
    const IrOp *op = value->op;
    uint64_t bits = 0;
    if (!op)
        return value->block->owner == loop && ir_constant_bits(loop->operands[value->index], &bits);
    TRY(depth > 0 && (op->code == IR_CONSTANT || ir_is_elementwise(op->code)));
    for (int i = 0; i < op->operand_count; i++)
        TRY(starts_constant(loop, op->operands[i], depth - 1));
    return true;
}

// A search of a table of known size halves a constant until it is 1. LLVM can count those steps,
// and unrolled, most of their tests fold away. It would unroll any other loop too.
static bool has_only_counting_whiles(const IrFunction *function) {
    enum { DEEPEST = 4 };
    bool found = false;
    IR_WALK (op, function->body) {
        TRY(op->code != IR_FOR && op->code != IR_DOT);
        TRY(op->code != IR_WHILE || starts_constant(op, op->blocks[0]->last->operands[0], DEEPEST));
        found |= op->code == IR_WHILE;
    }
    return found;
}

bool nvidia_optimise(const IrFunction *function, Machine *machine, LLVMModuleRef module,
                     const Target *target, Error *error) {
    return link_and_optimise(function->arena, machine, module, target, error) &&
           (!has_only_counting_whiles(function) ||
            machine_optimise(machine, module, UNROLLING_PIPELINE, error));
}

void nvidia_allow_inline_ptx(const IrFunction *function, const Target *target, Text *ptx) {
    static const char directive[] = "\n.version ";
    bool has_assembly = false;
    IR_WALK (op, function->body)
        has_assembly |= op->code == IR_ASSEMBLY;
    char *digits = has_assembly ? strstr(ptx->data, directive) : NULL;
    if (!digits)
        return;
    digits += strlen(directive);
    int newest = target_newest_ptx(target);
    newest = newest > 99 ? 99 : newest;
    if (newest > (digits[0] - '0') * 10 + digits[2] - '0') {
        digits[0] = (char)('0' + newest / 10);
        digits[2] = (char)('0' + newest % 10);
    }
}

void nvidia_shift_out_high_words(Text *ptx) {
    static const char unpack[] = "\n\tmov.b64 \t{_, ";
    Text fixed = {.arena = ptx->arena};
    const char *rest = ptx->data;
    for (const char *found; (found = strstr(rest, unpack));) {
        const char *word = found + strlen(unpack), *wide = strstr(word, "}, ") + strlen("}, ");
        text_append_bytes(&fixed, rest, (size_t)(found - rest));
        text_format(&fixed,
                    "\n\t{ .reg .b64 high; shr.u64 high, %.*s, 32; cvt.u32.u64 %.*s, high; }",
                    (int)strcspn(wide, ";"), wide, (int)strcspn(word, "}"), word);
        rest = strchr(wide, ';') + 1;
    }
    if (!fixed.length)
        return;
    text_append(&fixed, rest);
    *ptx = fixed;
}

// The number that ends just before `phrase` in ptxas's report.
static int number_before(const char *report, const char *phrase) {
    const char *digits = strstr(report, phrase);
    while (digits && digits > report && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    return digits ? (int)strtol(digits, NULL, 10) : 0;
}

static int number_after(const char *report, const char *phrase) {
    const char *found = strstr(report, phrase);
    return found ? (int)strtol(found + strlen(phrase), NULL, 10) : 0;
}

// "(C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized due to ..."
static const char *find_warning(Arena *arena, const char *report) {
    static const char phrase[] = "Potential Performance Loss: ";
    const char *found = strstr(report, phrase);
    if (!found)
        return NULL;
    found += strlen(phrase);
    return arena_substring(arena, found, strcspn(found, "\n"));
}

static bool run_ptxas(Arena *arena, const char *const *arguments, Outcome *outcome, Error *error) {
    static const char *const environment[] = {PROCESS_HUGE_HEAP, NULL};
    TRY(process_run(arena, &(ProcessOptions){.arguments = arguments, .environment = environment}, 0,
                    outcome, error));
    if (outcome->signal || strstr(outcome->err, "emory allocation fail"))
        return fail(error, ERROR_SYSTEM, "ptxas %s: %s", outcome_describe(arena, outcome),
                    outcome->err);
    if (outcome->status)
        return fail_because(error, ERROR_COMPILE, "ptxas refuses the code", "ptxas %s: %s",
                            outcome_describe(arena, outcome), outcome->err);
    return true;
}

// The files live in memory and have no name, so a killed compiler leaves nothing behind.
bool nvidia_assemble(Arena *arena, const Text *ptx, const Target *target,
                     const BuildOptions *options, KernelImage *image, Error *error) {
    int files[] = {memfd_create("kernel.ptx", MFD_CLOEXEC),
                   memfd_create("kernel.cubin", MFD_CLOEXEC)};
    const char *input = arena_format(arena, "/proc/%d/fd/%d", getpid(), files[0]);
    const char *output = arena_format(arena, "/proc/%d/fd/%d", getpid(), files[1]);
    const Architecture *architecture = architecture_find(target->architecture);
    const char *gpu = architecture->number == target->architecture
                          ? architecture->name
                          : arena_format(arena, "sm_%d", target->architecture);
    // A plain build runs only a few times, and these take a third off the time to assemble it.
    const char *quickly = target->ptxas_version >= 13000 ? "--Ofast-compile=mid" : "-O1";
    const char *arguments[] = {target->ptxas, "-v", "--gpu-name", gpu,
                               input,         "-o", output,       options->plain ? quickly : NULL,
                               NULL};
    Outcome outcome = {0};
    bool done =
        files[0] >= 0 && files[1] >= 0 && descriptor_write(files[0], ptx->data, ptx->length);
    if (!done)
        fail(error, ERROR_SYSTEM, "cannot hand the PTX to ptxas: %m");
    done = done && run_ptxas(arena, arguments, &outcome, error) &&
           (image->binary =
                file_read(arena, output, LARGEST_BINARY_BYTES, &image->binary_bytes, error));
    for (int i = 0; i < COUNT_OF(files); i++)
        if (files[i] >= 0)
            close(files[i]);
    TRY(done);
    if (!image->binary_bytes)
        return fail(error, ERROR_SYSTEM, "%s reported success but wrote nothing", target->ptxas);
    image->binary_kind = BINARY_CUBIN;
    image->registers = number_after(outcome.err, ": Used ");
    image->spill_bytes = number_before(outcome.err, " bytes spill stores");
    image->assembler_warning = find_warning(arena, outcome.err);
    if (options->assembler_log)
        text_append(options->assembler_log, outcome.err);
    return true;
}
