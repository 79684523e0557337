#include "cli/shared/command.h"

#include "base/suggest.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int command_fail(const Error *error) {
    fprintf(stderr, "strop: %s\n", error->message);
    switch (error->kind) {
    case ERROR_INPUT:
        return EXIT_USAGE;
    case ERROR_MISSING:
    case ERROR_SYSTEM:
        return EXIT_MISSING;
    default:
        return EXIT_VERDICT;
    }
}

int command_usage_error(const Invocation *invocation, const char *format, ...) {
    const char *name = invocation->command->name;
    va_list values;
    va_start(values, format);
    fprintf(stderr, "strop %s: ", name);
    vfprintf(stderr, format, values);
    fprintf(stderr, "\n'strop %s --help' describes the command.\n", name);
    va_end(values);
    return EXIT_USAGE;
}

static void print_help(const Invocation *invocation, const Flag *flags, int flag_count) {
    enum { COLUMN = 24 };
    const Command *command = invocation->command;
    printf("Usage: strop %s%s %s\n\n%s\n", command->name, flag_count ? " [FLAGS]" : "",
           command->operands ? command->operands : "",
           command->description ? command->description : command->summary);
    if (flag_count)
        puts("\nFlags:");
    for (const Flag *flag = flags; flag < flags + flag_count; flag++) {
        if (!flag->help)
            continue;
        const char *value = flag->choices ? flag->choices : flag->value;
        int width = printf("  --%s %s", flag->name, value ? value : "");
        if (width >= COLUMN) {
            putchar('\n');
            width = 0;
        }
        printf("%*s%s\n", COLUMN - width, "", flag->help);
    }
    if (command->example)
        printf("\nExample:\n  %s\n", command->example);
}

static bool parse_choice(const char *choices, const char *value, int *choice) {
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(value) && strncmp(choices, value, length) == 0) {
            *choice = index;
            return true;
        }
        choices += length + (choices[length] == '|');
    }
    return false;
}

// Returns what was expected instead, or NULL once the value is stored.
static const char *store_value(const Flag *flag, const char *value) {
    char *end = NULL;
    errno = 0;
    if (flag->text) {
        *flag->text = value;
        return NULL;
    }
    if (flag->choice)
        return parse_choice(flag->choices, value, flag->choice) ? NULL : flag->choices;
    if (flag->number) {
        *flag->number = strtod(value, &end);
        return *end || !isfinite(*flag->number) || *flag->number <= 0 ? "a number above 0" : NULL;
    }
    unsigned long long whole = strtoull(value, &end, 10);
    bool valid = isdigit((unsigned char)*value) && !*end && !errno;
    if (flag->integer) {
        *flag->integer = whole;
        return valid ? NULL : "a whole number";
    }
    *flag->count = (int)whole;
    return valid && whole >= 1 && whole <= INT_MAX ? NULL : "a whole number, at least 1";
}

// Consumes the flag at `*at` with its value, and returns an exit status.
static int parse_flag(Invocation *invocation, const Flag *flags, int flag_count, int *at) {
    const char *word = invocation->words[*at];
    size_t length = strcspn(word, "=");
    const char *typed = arena_substring(invocation->arena, word, length);
    const char *value = word[length] ? word + length + 1 : NULL;
    Suggestion suggestion = {.typed = typed};
    for (const Flag *flag = flags; flag < flags + flag_count; flag++) {
        const char *spelling = arena_format(invocation->arena, "--%s", flag->name);
        suggestion_offer(&suggestion, spelling);
        if (strcmp(spelling, typed) != 0)
            continue;
        if (flag->on) {
            *flag->on = true;
            return value ? command_usage_error(invocation, "%s takes no value", typed) : EXIT_OK;
        }
        if (!value && *at + 1 == invocation->word_count)
            return command_usage_error(invocation, "%s needs a value: %s", typed,
                                       flag->choices ? flag->choices : flag->value);
        value = value ? value : invocation->words[++*at];
        const char *expected = store_value(flag, value);
        return expected ? command_usage_error(invocation, "%s: expected %s, found '%s'", typed,
                                              expected, value)
                        : EXIT_OK;
    }
    return command_usage_error(invocation, "there is no flag '%s'%s", typed,
                               suggestion_hint(&suggestion));
}

bool flags_parse(Invocation *invocation, const Flag *flags, int flag_count) {
    const Command *command = invocation->command;
    bool only_operands = false;
    for (int at = 0; at < invocation->word_count && invocation->status == EXIT_OK; at++) {
        const char *word = invocation->words[at];
        if (only_operands || word[0] != '-' || !word[1]) {
            LIST_PUSH(invocation->arena, &invocation->operands, word);
        } else if (strcmp(word, "--") == 0) {
            only_operands = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(invocation, flags, flag_count);
            return false;
        } else {
            invocation->status = parse_flag(invocation, flags, flag_count, &at);
        }
    }
    if (invocation->status != EXIT_OK)
        return false;
    int count = invocation->operands.count;
    if (count < command->min_operands)
        invocation->status = command_usage_error(invocation, "expected %s", command->operands);
    else if (command->max_operands >= 0 && count > command->max_operands)
        invocation->status = command_usage_error(invocation, "did not expect '%s'",
                                                 invocation->operands.items[command->max_operands]);
    return invocation->status == EXIT_OK;
}
