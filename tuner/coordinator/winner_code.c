// What a run says of its winner's code: what ptxas warned of, and what an export can launch in its
// place on a driver that refuses its tensor maps.
#include "builder/compilers/cubin.h"
#include "tuner/coordinator/coordinator.h"

static bool can_stand_in(const Evaluation *evaluation) {
    TRY(evaluation_is_screened(evaluation));
    const KernelImage *image = &evaluation->build->image;
    return !image->tensor_map_count && !image->workspace_bytes && !image->later_count;
}

static void record_fallback(CaseTuning *tuning) {
    const Evaluation *best = NULL;
    for (int i = 0; i < tuning->evaluations.count; i++) {
        const Evaluation *evaluation = tuning->evaluations.items[i];
        if (can_stand_in(evaluation) && (!best || evaluation->screened_us < best->screened_us))
            best = evaluation;
    }
    if (!best)
        return;
    RunCandidate fallback = {.config = literals_to_json(best->config),
                             .verdict = best->verdict,
                             .binary_hash = cubin_binary_hash(&tuning->arena, &best->build->image),
                             .timed = best->has_standing,
                             .time = record_time(&best->standing)};
    run_set_fallback(tuning->run, &fallback);
    json_decref(fallback.config);
}

static void note_assembler_warnings(CaseTuning *tuning) {
    const char *warning = image_assembler_warning(&tuning->winner->build->image);
    if (warning) {
        case_tuning_note(tuning, "ptxas warns that the winner loses speed: %s", warning);
        return;
    }
    int count = 0;
    for (int i = 0; i < tuning->candidates.count; i++) {
        const Evaluation *evaluation = tuning->candidates.items[i]->evaluation;
        const char *own = evaluation_is_ok(evaluation)
                              ? image_assembler_warning(&evaluation->build->image)
                              : NULL;
        count += own != NULL;
        warning = own ? own : warning;
    }
    if (warning)
        case_tuning_note(tuning, "ptxas warns that %d of the other configs lose speed: %s", count,
                         warning);
}

void record_winner_code(CaseTuning *tuning) {
    if (!tuning->winner)
        return;
    note_assembler_warnings(tuning);
    if (image_maps_all_memory(&tuning->winner->build->image))
        record_fallback(tuning);
}
