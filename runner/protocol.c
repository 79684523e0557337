#include "runner/protocol.h"

#include "builder/toolchain.h"

const char *verdict_name(Verdict verdict) {
    static const char *const names[] = {
        [VERDICT_OK] = "ok",
        [VERDICT_PRUNED] = "pruned",
        [VERDICT_COMPILE_ERROR] = "compile_error",
        [VERDICT_TIMEOUT] = "timeout",
        [VERDICT_FAULT] = "fault",
        [VERDICT_WRONG] = "wrong",
        [VERDICT_DISPUTED] = "disputed",
    };
    return names[verdict];
}

static void transfer_finding(Wire *wire, Finding *finding) {
    wire_string(wire, &finding->cause);
    wire_string(wire, &finding->reason);
}

void order_transfer(Wire *wire, Order *order) {
    wire_value(wire, order, sizeof *order);
    WIRE_ARRAY(wire, order->closed, order->closed_count);
    wire_string(wire, &order->spec);
    wire_strings(wire, &order->evidence, order->evidence_count);
    wire_string(wire, &order->external);
    WIRE_ARRAY(wire, order->entrants, order->entrant_count);
    for (int i = 0; i < order->entrant_count; i++) {
        wire_string(wire, &order->entrants[i].config);
        WIRE_ARRAY(wire, order->entrants[i].image, order->entrants[i].image_bytes);
    }
    WIRE_ARRAY(wire, order->launches, order->launch_count);
    wire_string(wire, &order->appeal);
    transfer_finding(wire, &order->mismatch);
}

void report_transfer(Wire *wire, Report *report) {
    wire_value(wire, report, sizeof *report);
    target_transfer(wire, &report->target);
    transfer_finding(wire, &report->finding);
    WIRE_ARRAY(wire, report->times_us, report->time_count);
    wire_string(wire, &report->timer);
    wire_string(wire, &report->health.throttled);
}
