// What a failed build means for its candidate, in every command.
#include "builder/service.h"

Verdict build_failure_verdict(const Error *error) {
    if (error->kind == ERROR_PRUNED || error->kind == ERROR_COMPILE || error->kind == ERROR_INPUT)
        return (Verdict){error->kind == ERROR_PRUNED ? STATUS_PRUNED : STATUS_COMPILE_ERROR,
                         error->cause, error->message};
    if (error->kind == ERROR_TIMEOUT)
        return (Verdict){STATUS_TIMEOUT, "compiling too slow", error->message};
    return (Verdict){STATUS_CRASH, "the compiler failed", error->message};
}
