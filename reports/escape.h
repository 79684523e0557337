// Text from users, made to stay text in each format.
#pragma once

#include "base/text.h"

// For HTML and XML, in elements and in quoted attributes.
const char *escape_markup(Arena *arena, const char *text);
// For a line or a table cell of GitHub's Markdown: no formatting, links, mentions or HTML.
const char *escape_markdown(Arena *arena, const char *text);
// A CSV field that no spreadsheet takes for a formula.
const char *escape_csv(Arena *arena, const char *text);
// One line with no control characters, which a terminal or a CI log would obey.
const char *escape_terminal(Arena *arena, const char *text);
