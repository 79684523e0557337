#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <time.h>

double clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void clock_sleep(double seconds) {
    struct timespec left = {.tv_sec = (time_t)seconds};
    left.tv_nsec = (long)(1e9 * (seconds - (double)left.tv_sec));
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

int clock_milliseconds_until(double deadline) {
    if (deadline == 0)
        return -1;
    double left = 1000 * (deadline - clock_now());
    if (left <= 0)
        return 0;
    return left < INT_MAX - 1 ? (int)left + 1 : INT_MAX;
}
