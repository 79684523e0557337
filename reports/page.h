// The frame and the style sheet of every HTML page.
//
// Pages are HTML and inline SVG with no script, so they work offline, in a mail or in a CI
// system's sandbox, and their size depends on the number of cases rather than of candidates.
#pragma once

#include "base/text.h"

void page_begin(Text *out, const char *title);
void page_end(Text *out);
