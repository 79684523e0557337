// A bundle as a C header and source that need only the CUDA driver. The source does what libstrop
// does (launcher/library/), from tables and with each formula printed as code.
#pragma once

#include "launcher/bundle.h"

void c_source_write(const Bundle *bundle, const char *header_name, Text *header, Text *source);
