// What Debian's LLVM and MLIR take from glibc 2.36, and 2.28 lacks. Only a release links this.
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

// Zero is always safe: reference counts then use atomic instructions.
char __libc_single_threaded; // NOLINT: the name is glibc's

uint32_t arc4random(void) {
    uint32_t bits;
    return getrandom(&bits, sizeof bits, 0) == sizeof bits ? bits : (uint32_t)random();
}

typedef struct {
    size_t counts[10];
} HeapUsage;

// Only LLVM's pass timers read it, and strop does not start them.
HeapUsage mallinfo2(void) {
    return (HeapUsage){0};
}
