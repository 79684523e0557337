#include "compiler/passes/passes.h"

static const struct {
    const char *name;
    void (*run)(IrFunction *function);
} sequence[] = {
    {"fold", pass_fold},
    {"fold ranges", pass_fold_ranges},
    {"fold", pass_fold},
    {"remove dead code", pass_remove_dead_code},
    {"merge dots", pass_merge_dots},
    {"scalarise inductions", pass_scalarise_inductions},
    {"fold", pass_fold},
    {"hoist", pass_hoist},
    {"number values", pass_number_values},
    {"remove dead code", pass_remove_dead_code},
    {"infer effects", pass_infer_effects},
};

bool passes_finished(const char *name, const IrFunction *function, const BuildOptions *options,
                     Error *error) {
    if (options->pass_dump) {
        text_format(options->pass_dump, "// after %s\n", name);
        ir_print(function, options->pass_dump);
    }
    if (options->check_ir && !ir_check(function, error))
        return fail_within(error, "after the pass \"%s\"", name);
    return true;
}

bool passes_optimise(IrFunction *function, const BuildOptions *options, Error *error) {
    for (int i = 0; i < COUNT_OF(sequence); i++) {
        sequence[i].run(function);
        TRY(passes_finished(sequence[i].name, function, options, error));
    }
    return true;
}
