// Checks of a spec's JSON values. `key` is the way to the value, such as "args.a.shape[0]".
#pragma once

#include "base/json.h"
#include "spec/spec.h"

typedef struct {
    Arena *arena;
    const char *folder; // that paths are relative to
    Error *error;
} Reader;

// These three always fail, with ERROR_INPUT.
bool reader_fail(const Reader *reader, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool reader_expected(const Reader *reader, const char *key, const char *expected,
                     const json_t *found);
// `names` are separated by ", ".
bool reader_unknown(const Reader *reader, const char *key, const char *what, const char *typed,
                    const char *names);

const char *reader_member(const Reader *reader, const char *key, const char *name);
const char *reader_item(const Reader *reader, const char *key, size_t index);

// An object with no other keys than `allowed`, which are separated by ", ".
MUST_CHECK bool reader_object(const Reader *reader, const char *key, const json_t *value,
                              const char *allowed);
// The absolute path of a file that exists.
MUST_CHECK bool reader_path(const Reader *reader, const char *key, const json_t *value,
                            const char **path);
// "file:function".
MUST_CHECK bool reader_function(const Reader *reader, const char *key, const json_t *value,
                                const char **path, const char **function);
MUST_CHECK bool reader_literal(const Reader *reader, const char *key, const json_t *value,
                               Argument *literal);
MUST_CHECK bool reader_literals(const Reader *reader, const char *key, const json_t *object,
                                Arguments *literals);

// Keys such as "$schema" and "_comment" are for editors and people.
bool reader_is_remark(const char *name);

// Walks an object that we only read.
#define EACH_MEMBER(object, name, member)                                                      \
    for (void *at_ = json_object_iter((json_t *)(object)); at_;                                \
         at_ = json_object_iter_next((json_t *)(object), at_))                                 \
        for (const char *name = json_object_iter_key(at_), *once_ = name; once_; once_ = NULL) \
            for (json_t *member = json_object_iter_value(at_); member; member = NULL)
