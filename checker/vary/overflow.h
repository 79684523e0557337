// The sizes from which a kernel's 32-bit offsets overflow. No tensor is ever allocated.
#pragma once

#include "checker/vary/sizes.h"
#include "compiler/ir/ir.h"

typedef struct {
    const Sizes *sizes;
    LIST(IrLocation) excused;
    int last_programs; // that are tried besides the corners
} OverflowSearch;

typedef struct {
    int64_t value;     // of the variable; where nothing overflows, the largest that was tried
    const char *where; // the line, the tensor and the config; NULL if nothing overflows
} OverflowLimit;

// What wraps when every tensor is small is meant to, and is ignored from here on.
OverflowSearch overflow_search_begin(const Sizes *sizes);

// As `where` above, for any config at this shape.
const char *overflow_at(const OverflowSearch *search, Arguments shape);
// The least value of a variable at which some config overflows, the others being as listed.
OverflowLimit overflow_limit(const OverflowSearch *search, int variable);
