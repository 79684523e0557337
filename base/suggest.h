// Finds what a misspelt name was meant to be.
#pragma once

// Start with `Suggestion suggestion = {.typed = name}`, offer every valid name, then read `best`,
// which stays NULL if none is close.
typedef struct {
    const char *typed;
    const char *best;
    int distance;
    char hint[160];
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *name);

// "; did you mean 'best'?", or "" if there is none. Lives as long as the suggestion.
const char *suggestion_hint(Suggestion *suggestion);
