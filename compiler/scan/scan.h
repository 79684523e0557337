// Reads kernels without their arguments: what they use, and what their parameters are for.
#pragma once

#include "compiler/host/signature.h"

// Each starts with "file:line:column: ", and takes one line.
typedef LIST(const char *) Problems;

typedef struct {
    Problems certain;
    Problems avoidable; // in arms that some value of a constexpr parameter rules out
} Findings;

// Everything unsupported that the kernel can reach, through helpers too. `py`'s library must have
// the frontend's prelude, and `error` must be the one that `py` was made with.
Findings scan_kernel(PyEvaluator *py, Arena *arena, const PyFunction *kernel, Error *error);

typedef enum {
    ROLE_ADDRESS = 1 << 0,
    ROLE_HOLDS_INTEGERS = 1 << 1, // of an address, as are the next two
    ROLE_HOLDS_FLAGS = 1 << 2,    // such as locks, which start at zero
    ROLE_HOLDS_BOOLS = 1 << 3,
    ROLE_INTEGER = 1 << 4,
    ROLE_CONVERTED = 1 << 5, // to an integer, with no arithmetic before
    ROLE_MASK = 1 << 6,
    ROLE_CONDITION = 1 << 7,
    ROLE_DTYPE = 1 << 8,
    ROLE_OPTIONAL = 1 << 9, // tested for None
    ADDRESS_ROLES = ROLE_ADDRESS | ROLE_HOLDS_INTEGERS | ROLE_HOLDS_FLAGS | ROLE_HOLDS_BOOLS,
} Role;

typedef unsigned Roles;

// One for each parameter: what it seems to be used as.
const Roles *scan_roles(PyEvaluator *py, Arena *arena, const PyFunction *kernel);
