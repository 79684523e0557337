// A comparison, written for each kind of reader.
#pragma once

#include "base/text.h"
#include "reports/comparison.h"

void comparison_write_text(const SuiteComparison *comparison, Text *out);
void comparison_write_markdown(const SuiteComparison *comparison, Text *out);
void comparison_write_html(const SuiteComparison *comparison, Text *out);
void comparison_write_csv(const SuiteComparison *comparison, Text *out);
void comparison_write_json(const SuiteComparison *comparison, Text *out);
void comparison_write_junit(const SuiteComparison *comparison, Text *out);
