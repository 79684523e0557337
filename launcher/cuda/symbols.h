// Fills a structure of function pointers from a shared library.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name;
    size_t offset; // of the pointer in the structure
    bool optional; // stays NULL if the library lacks it
} Symbol;

// Returns the name of the first required symbol that is missing, or NULL.
const char *symbols_resolve(void *library, const Symbol *symbols, int count, void *functions);
