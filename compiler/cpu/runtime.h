// The functions that generated code calls, other than libm's and libdevice's.
#pragma once

typedef struct {
    const char *name;
    void (*address)(void);
} RuntimeFunction;

const RuntimeFunction *cpu_runtime_functions(int *count);
