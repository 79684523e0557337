// A wgmma reads its left operand from registers for as long as it runs. If it runs on into a loop's
// next iteration, that must not write them before it has waited, and ptxas does not see to this:
//
//     again:  w = x * x          the previous iteration's wgmma is still reading w
//             wait
//             wgmma w
//
// So lowering copies such an operand after the wait, with an instruction that ptxas cannot see
// through, as it does through a `mov`. Most operands are computed after the wait anyway, but only
// the PTX shows which, since LLVM may fold the last step of that computation away.
#pragma once

#include "base/text.h"

// Ends each line that copies its second operand to its first.
#define FRAGMENT_COPY "// fragment copy"

// Turns them into a `mov`.
void drop_needless_fragment_copies(Text *ptx);
