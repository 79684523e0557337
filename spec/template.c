#include "base/suggest.h"
#include "spec/details.h"

#include <math.h>
#include <string.h>

enum { MAX_NESTING_KEY_LENGTH = 400 };

static bool fail_unknown_name(const Reader *reader, const CaseDetails *details,
                              const Template *template, const char *name) {
    Suggestion suggestion = {.typed = name};
    suggestion_offer(&suggestion, "cdiv");
    suggestion_offer(&suggestion, "next_power_of_2");
    for (int i = 0; i < details->scope.count; i++)
        suggestion_offer(&suggestion, details->scope.items[i].name);
    const char *text = template->expression->text;
    bool is_string = strcmp(text, name) == 0 && strncmp(template->key, "args", 4) == 0 &&
                     !strchr(template->key, '[');
    return reader_fail(
        reader, template->key,
        "unknown name '%s' in \"%s\": expected a variable of the shape, a tunable or another "
        "argument%s%s",
        name, text,
        is_string ? arena_format(reader->arena, " (a string is written \"'%s'\")", name) : "",
        suggestion_hint(&suggestion));
}

static bool read_expression(const Reader *reader, CaseDetails *details, const char *text,
                            Template *template) {
    template->kind = TEMPLATE_EXPRESSION;
    template->expression = py_expression_parse(reader->arena, text, reader->error);
    if (!template->expression)
        return fail_within(reader->error, "%s", template->key);
    Arguments scope = {details->scope.items, details->scope.count};
    for (int i = 0; i < template->expression->names.count; i++) {
        const char *name = template->expression->names.items[i];
        const Argument *found = arguments_find(scope, name);
        if (found) {
            Slot *slot = &details->slots.items[found - scope.items];
            slot->used = true;
            template->reads |= slot->reads;
        } else if (!py_expression_is_builtin(name)) {
            return fail_unknown_name(reader, details, template, name);
        }
    }
    return true;
}

static bool read_tuple(const Reader *reader, CaseDetails *details, const char *name,
                       const json_t *list, Template *template) {
    template->kind = TEMPLATE_TUPLE;
    template->item_count = (int)json_array_size(list);
    template->items = ARENA_ARRAY(reader->arena, Template, template->item_count);
    for (size_t i = 0; i < json_array_size(list); i++) {
        TRY(template_read(reader, details, reader_item(reader, template->key, i),
                          name ? arena_format(reader->arena, "%s.%zu", name, i) : NULL,
                          json_array_get(list, i), &template->items[i]));
        template->reads |= template->items[i].reads;
    }
    return true;
}

static bool read_descriptor(const Reader *reader, CaseDetails *details, const char *name,
                            const json_t *value, Template *template) {
    TRY(reader_object(reader, template->key, value, "descriptor_of, block"));
    const char *block_key = reader_member(reader, template->key, "block");
    const json_t *block = json_object_get(value, "block");
    if (!block)
        return reader_expected(reader, block_key, "a list of the block's sides", block);
    Template *parts = ARENA_ARRAY(reader->arena, Template, 2);
    TRY(template_read(reader, details, reader_member(reader, template->key, "descriptor_of"),
                      reader_member(reader, name, "base"), json_object_get(value, "descriptor_of"),
                      &parts[0]));
    TRY(template_read(reader, details, block_key, NULL, block, &parts[1]));
    template->kind = TEMPLATE_DESCRIPTOR;
    template->items = parts;
    template->item_count = 2;
    template->reads = parts[0].reads | parts[1].reads;
    return true;
}

bool template_read(const Reader *reader, CaseDetails *details, const char *key, const char *name,
                   const json_t *value, Template *template) {
    *template = (Template){.key = key};
    if (strlen(key) > MAX_NESTING_KEY_LENGTH)
        return reader_fail(reader, key, "is nested too deeply");
    if (json_is_string(value))
        return read_expression(reader, details, json_string_value(value), template);
    if (json_is_array(value))
        return read_tuple(reader, details, name, value, template);
    if (name && (json_object_get(value, "descriptor_of") || json_object_get(value, "block")))
        return read_descriptor(reader, details, name, value, template);
    if (name && json_is_object(value))
        return tensor_read(reader, details, name, value, template);
    if (json_is_object(value))
        return reader_expected(reader, key, "a number or an expression", value);
    return !value || reader_literal(reader, key, value, &template->literal);
}

static bool make_descriptor(const Reader *reader, const Template *template, const Argument *parts,
                            Argument *value) {
    if (parts[0].kind != ARGUMENT_TENSOR)
        return reader_fail(reader, template->items[0].key,
                           "expected a tensor, or the name of another one");
    int64_t sides[MAX_TENSOR_RANK];
    const char *key = template->items[1].key;
    int rank = value_to_integers(reader, key, &parts[1], 1, sides, MAX_TENSOR_RANK);
    TRY(rank >= 0);
    if (rank != parts[0].tensor->rank)
        return reader_fail(reader, key, "expected %d sides, one for each dimension, found %d",
                           parts[0].tensor->rank, rank);
    Argument *items = ARENA_ARRAY(reader->arena, Argument, rank);
    for (int i = 0; i < rank; i++)
        items[i] = (Argument){.kind = ARGUMENT_INTEGER, .integer = sides[i]};
    *value = (Argument){
        .kind = ARGUMENT_DESCRIPTOR, .tensor = parts[0].tensor, .items = items, .item_count = rank};
    return true;
}

bool template_evaluate(const Reader *reader, const Template *template, Arguments scope,
                       Argument *value) {
    *value = template->literal;
    if (template->kind == TEMPLATE_LITERAL)
        return true;
    if (template->kind == TEMPLATE_TENSOR)
        return tensor_evaluate(reader, template->tensor, scope, value);
    if (template->kind == TEMPLATE_HEURISTIC)
        return py_decorated_heuristic(template->decorated, reader->arena, template->heuristic,
                                      scope, value, reader->error);
    if (template->kind == TEMPLATE_EXPRESSION)
        return py_expression_evaluate(template->expression, scope, reader->arena, value,
                                      reader->error) ||
               fail_within(reader->error, "%s", template->key);
    Argument *items = ARENA_ARRAY(reader->arena, Argument, template->item_count);
    for (int i = 0; i < template->item_count; i++) {
        TRY(template_evaluate(reader, &template->items[i], scope, &items[i]));
        items[i].name = NULL;
    }
    if (template->kind == TEMPLATE_DESCRIPTOR)
        return make_descriptor(reader, template, items, value);
    *value = (Argument){.kind = ARGUMENT_TUPLE, .items = items, .item_count = template->item_count};
    return true;
}

bool value_to_integer(const Reader *reader, const char *key, const Argument *value,
                      int64_t *integer) {
    bool whole = value->kind == ARGUMENT_FLOAT && value->real == floor(value->real) &&
                 fabs(value->real) < 0x1p63;
    *integer = whole ? (int64_t)value->real : value->integer;
    return whole || (value->kind == ARGUMENT_INTEGER && !value->is_unsigned) ||
           reader_fail(reader, key, "expected a whole number, found %s",
                       value->is_unsigned ? "2**63 or more" : literal_format(reader->arena, value));
}

bool value_to_number(const Reader *reader, const char *key, const Argument *value, double *number) {
    *number = value->is_unsigned ? (double)(uint64_t)value->integer : (double)value->integer;
    if (value->kind == ARGUMENT_FLOAT)
        *number = value->real;
    return value->kind == ARGUMENT_FLOAT || value->kind == ARGUMENT_INTEGER ||
           value->kind == ARGUMENT_BOOL ||
           reader_fail(reader, key, "expected a number, found %s",
                       literal_format(reader->arena, value));
}

int value_to_integers(const Reader *reader, const char *key, const Argument *value, int64_t least,
                      int64_t *integers, int capacity) {
    bool several = value->kind == ARGUMENT_TUPLE;
    int count = several ? value->item_count : 1;
    if (count > capacity) {
        reader_fail(reader, key, "expected at most %d entries, found %d", capacity, count);
        return -1;
    }
    for (int i = 0; i < count; i++) {
        if (!value_to_integer(reader, key, several ? &value->items[i] : value, &integers[i]))
            return -1;
        if (integers[i] < least) {
            reader_fail(reader, key, "expected at least %lld, found %lld", (long long)least,
                        (long long)integers[i]);
            return -1;
        }
    }
    return count;
}
