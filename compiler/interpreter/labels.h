// Labels say where a lane's value came from. An analysis puts them on the results of some
// operations, and they pass to whatever is computed from those lanes. 0 is no label.
#pragma once

#include "compiler/interpreter/machine.h"

// Marks a lane that comes from lanes with different labels.
#define LABEL_MIXED UINT32_MAX

static inline uint32_t label_merge(uint32_t left, uint32_t right) {
    return !left || left == right ? right : !right ? left : LABEL_MIXED;
}

static inline uint32_t label_either(uint32_t left, uint32_t right) {
    return left ? left : right;
}

static inline uint32_t *labels_of(const Machine *machine, const IrValue *value) {
    return machine_labels(machine, value).data;
}

// Labels the results of an operation from its operands, or a `for` loop's index from its bounds.
// The results of a load or an atomic get those of its pointers. With `keeps_first`, a lane that
// comes from different labels gets one of them instead of LABEL_MIXED.
void labels_propagate(const Machine *machine, const IrOp *op, bool keeps_first);
