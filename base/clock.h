#pragma once

// Seconds on a monotonic clock that all processes share. A *deadline* is a reading of this clock;
// 0 stands for none.
double clock_now(void);
void clock_sleep(double seconds);

// The time left, as `poll` takes it: rounded up, 0 once passed, -1 for no deadline.
int clock_milliseconds_until(double deadline);
