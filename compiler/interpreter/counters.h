// Traces which elements of memory depend on the result of an atomic, and on which counter's.
#pragma once

#include "compiler/interpreter/interpreter.h"

// For one storage, and kept from one launch to the next.
typedef struct {
    int element_bytes;
    // For each element: 0, or a number for the counter that decided its place or its value. NULL
    // for a storage that is only read.
    uint32_t *counters;
    bool takes_slots; // a counter decided only the place or only the value of some element
    bool is_placed;   // a counter decided the address of a store, or an atomic replaced an element
} CounterTrace;

// Whether the result of an atomic reaches the address, the mask or the value of a write, or atomics
// replace an element with values of their own.
bool interpreter_writes_follow_atomics(const IrFunction *function);

// Runs the launch as `interpreter_run` does. `traces` is indexed by storage.
MUST_CHECK bool interpreter_trace_counters(const InterpreterLaunch *launch, CounterTrace *traces,
                                           Error *error);
