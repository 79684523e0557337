#include "base/argument.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const Argument *find(Arguments arguments, const char *name, size_t length) {
    for (int i = arguments.count - 1; i >= 0; i--) {
        const char *candidate = arguments.items[i].name;
        if (candidate && strncmp(candidate, name, length) == 0 && !candidate[length])
            return &arguments.items[i];
    }
    return NULL;
}

const Argument *arguments_find(Arguments arguments, const char *name) {
    return find(arguments, name, strlen(name));
}

// Consumes `prefix` and a number below `count`.
static bool take_index(const char **path, const char *prefix, int count, int *index) {
    size_t length = strlen(prefix);
    if (strncmp(*path, prefix, length) != 0 || !isdigit((unsigned char)(*path)[length]))
        return false;
    char *end;
    long number = strtol(*path + length, &end, 10);
    if (number >= count)
        return false;
    *path = end;
    *index = (int)number;
    return true;
}

static bool resolve_descriptor(const Argument *descriptor, const char *path, Argument *leaf) {
    const Tensor *tensor = descriptor->tensor;
    int axis;
    if (strcmp(path, ".base") == 0) {
        *leaf = (Argument){.kind = ARGUMENT_TENSOR, .dtype = tensor->dtype, .tensor = tensor};
        return true;
    }
    if (take_index(&path, ".shape.", tensor->rank, &axis))
        *leaf = (Argument){.kind = ARGUMENT_INTEGER, .integer = tensor->shape[axis]};
    else if (take_index(&path, ".stride.", tensor->rank, &axis))
        *leaf = (Argument){.kind = ARGUMENT_INTEGER, .integer = tensor->strides[axis]};
    else
        return false;
    return !*path;
}

bool arguments_resolve(Arguments arguments, const char *path, Argument *leaf) {
    size_t length = strcspn(path, ".");
    const Argument *argument = find(arguments, path, length);
    if (!argument)
        return false;
    path += length;
    int index;
    while (argument->kind == ARGUMENT_TUPLE && take_index(&path, ".", argument->item_count, &index))
        argument = &argument->items[index];
    if (*path)
        return argument->kind == ARGUMENT_DESCRIPTOR && resolve_descriptor(argument, path, leaf);
    *leaf = *argument;
    return true;
}
