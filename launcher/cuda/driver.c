#include "launcher/cuda/driver.h"

#include "base/arena.h"
#include "launcher/cuda/symbols.h"

#include <dlfcn.h>
#include <stdlib.h>

static const Symbol symbols[] = {
#define X(name, symbol, optional, ...) {#symbol, offsetof(Driver, name), optional},
    DRIVER_FUNCTIONS(X)
#undef X
};

// A fault or a timeout spoils the context for good, whichever call reports it.
static const struct {
    CudaStatus status;
    ErrorKind kind;
    const char *text;
} meanings[] = {
    {DRIVER_STATUS_OUT_OF_MEMORY, ERROR_MISSING, "the GPU is out of memory"},
    {DRIVER_STATUS_OUT_OF_RESOURCES, ERROR_PRUNED,
     "the launch needs more registers than the GPU has"},
    {DRIVER_STATUS_WATCHDOG, ERROR_TIMEOUT, "the display's watchdog stopped the kernel"},
    {DRIVER_STATUS_ILLEGAL_ADDRESS, ERROR_FAULT, "the kernel touched memory outside its tensors"},
    {DRIVER_STATUS_ASSERTION, ERROR_FAULT, "a device assertion failed"},
    {DRIVER_STATUS_STACK_ERROR, ERROR_FAULT, "the kernel overran its stack"},
    {DRIVER_STATUS_ILLEGAL_INSTRUCTION, ERROR_FAULT, "the kernel met an illegal instruction"},
    {DRIVER_STATUS_MISALIGNED, ERROR_FAULT, "the kernel used a misaligned address"},
    {DRIVER_STATUS_WRONG_ADDRESS_SPACE, ERROR_FAULT,
     "the kernel used an address of the wrong space"},
    {DRIVER_STATUS_INVALID_JUMP, ERROR_FAULT, "the kernel jumped out of its code"},
    {DRIVER_STATUS_LAUNCH_FAILED, ERROR_FAULT, "the kernel trapped"},
};

static const char *status_text(const Driver *driver, CudaStatus status) {
    const char *text = NULL;
    return driver->get_error_text(status, &text) == 0 && text ? text : "unknown error";
}

bool driver_check(const Driver *driver, CudaStatus status, const char *action, Error *error) {
    if (status == 0)
        return true;
    for (int i = 0; i < COUNT_OF(meanings); i++)
        if (meanings[i].status == status)
            return fail(error, meanings[i].kind, "%s (CUDA error %d)", meanings[i].text, status);
    return fail(error, ERROR_SYSTEM, "the CUDA driver failed in %s: %s (error %d)", action,
                status_text(driver, status), status);
}

bool driver_load(Driver *driver, Error *error) {
    const char *chosen = getenv("STROP_DRIVER");
    void *library = dlopen(chosen && *chosen ? chosen : "libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(error, ERROR_MISSING, "no NVIDIA driver is installed (%s)", dlerror());
    const char *missing = symbols_resolve(library, symbols, COUNT_OF(symbols), driver);
    if (missing)
        return fail(error, ERROR_MISSING,
                    "the NVIDIA driver lacks %s: strop needs driver 450 (CUDA 11.0) or later",
                    missing);
    CudaStatus status = driver->initialise(0);
    if (status)
        return fail(error, ERROR_MISSING, "the NVIDIA driver does not start: %s (error %d)",
                    status_text(driver, status), status);
    return DRIVER_CALL(driver, get_version, &driver->version);
}
