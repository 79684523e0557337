#include "launcher/cuda/symbols.h"

#include <dlfcn.h>
#include <string.h>

const char *symbols_resolve(void *library, const Symbol *symbols, int count, void *functions) {
    for (int i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address && !symbols[i].optional)
            return symbols[i].name;
        memcpy((char *)functions + symbols[i].offset, (const void *)&address, sizeof address);
    }
    return NULL;
}
