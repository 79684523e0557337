// What becomes of a recorded run when a newer one of the same identity is saved.
//
// Only a whole tune that found a winner, or a verdict against the recorded winner, removes that
// winner. A check, a trial with --config and a tune that failed leave it where it is.
#pragma once

#include "results/run.h"

// In a file that is made to be `committed`, one trial does not replace another either.
// Sets `newer->kept_winner` to match.
bool run_replaces(Run *newer, const Run *old, bool committed);

// Brings the verdicts of a run that did not replace `old` into its candidates.
void run_take_verdicts(Run *old, const Run *newer);
