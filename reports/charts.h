// The charts of a report, as SVG that is legible from 320 pixels up. Each appends a titled block,
// or nothing if there is nothing to draw.
#pragma once

#include "reports/summary.h"

void chart_spread(const CaseSummary *summary, Text *out);
void chart_effect(const CaseSummary *summary, const Effect *effect, Text *out);
void chart_history(const CaseSummary *summary, Text *out);
// These take the cases of one device.
void chart_roofline(const CaseSummary *cases, int count, Text *out);
void chart_bandwidth(const CaseSummary *cases, int count, Text *out);
