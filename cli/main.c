#include "base/suggest.h"
#include "base/version.h"
#include "cli/commands.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#define X(name) &name##_command,
static const Command *const commands[] = {COMMANDS(X) NULL};
#undef X

static void print_help(FILE *out) {
    fputs("strop finds the fastest correct config of a GPU kernel.\n\n"
          "Usage: strop COMMAND [FLAGS] ...\n\nCommands:\n",
          out);
    for (const Command *const *command = commands; *command; command++)
        if ((*command)->summary)
            fprintf(out, "  %-9s %s\n", (*command)->name, (*command)->summary);
    fputs("\nExample:\n  strop tune configs/matmul.json\n\n"
          "'strop COMMAND --help' describes one command; 'strop --version' prints the version.\n",
          out);
}

static int dispatch(const char *name, char **words, int word_count) {
    Suggestion suggestion = {.typed = name};
    for (const Command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0) {
            Arena arena = {0};
            Invocation invocation = {
                .command = *command, .arena = &arena, .words = words, .word_count = word_count};
            int status = (*command)->run(&invocation);
            arena_release(&arena);
            return status;
        }
        if ((*command)->summary)
            suggestion_offer(&suggestion, (*command)->name);
    }
    fprintf(stderr, "strop: there is no command '%s'%s\n'strop --help' lists the commands.\n", name,
            suggestion_hint(&suggestion));
    return EXIT_USAGE;
}

int main(int count, char **words) {
    // A file size limit is then reported like a full disk, by the write that meets it.
    signal(SIGXFSZ, SIG_IGN);
    if (count < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    const char *first = words[1];
    if (strcmp(first, "help") == 0 && count > 2)
        return dispatch(words[2], (char *[]){"--help"}, 1);
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0) {
        print_help(stdout);
        return EXIT_OK;
    }
    if (strcmp(first, "--version") == 0) {
        puts("strop " STROP_VERSION);
        return EXIT_OK;
    }
    return dispatch(first, words + 2, count - 2);
}
