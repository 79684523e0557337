#include "tuner/runner/protocol.h"

#include "base/process.h"

#include <stdlib.h>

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

static void transfer_strings(Wire *wire, const char ***strings, int count) {
    WIRE_ARRAY(wire, *strings, count);
    for (int i = 0; i < count; i++)
        wire_string(wire, &(*strings)[i]);
}

static void transfer_target(Wire *wire, Target *target) {
    wire_string(wire, &target->ptxas);
    wire_string(wire, &target->libdevice);
}

static void transfer_finding(Wire *wire, Finding *finding) {
    wire_string(wire, &finding->cause);
    wire_string(wire, &finding->reason);
}

void order_transfer(Wire *wire, Order *order) {
    wire_value(wire, order, sizeof *order);
    WIRE_ARRAY(wire, order->closed, order->closed_count);
    wire_string(wire, &order->spec);
    transfer_strings(wire, &order->evidence, order->evidence_count);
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
    transfer_target(wire, &report->target);
    transfer_finding(wire, &report->finding);
    WIRE_ARRAY(wire, report->times_us, report->time_count);
    wire_string(wire, &report->timer);
    wire_string(wire, &report->health.throttled);
}

void task_transfer(Wire *wire, Task *task) {
    wire_value(wire, task, sizeof *task);
    transfer_target(wire, &task->target);
    wire_string(wire, &task->spec);
    transfer_strings(wire, &task->configs, task->config_count);
    wire_string(wire, &task->output);
    wire_string(wire, &task->folder);
}

void remark_send(const Remark *remark) {
    Error error;
    bool sent = message_send(PROCESS_CHANNEL, remark, sizeof *remark, &error);
    (void)sent;
}

const char *config_encode(Arena *arena, Arguments config) {
    json_t *object = literals_to_json(config);
    char *dumped = json_dumps(object, JSON_COMPACT);
    const char *text = arena_string(arena, dumped);
    free(dumped);
    json_decref(object);
    return text;
}

bool config_decode(Arena *arena, const char *text, Arguments *config, Error *error) {
    json_t *object = json_loads(text, 0, NULL);
    if (!object)
        return fail(error, ERROR_INTERNAL, "a config arrived damaged: %s", text);
    bool decoded = literals_from_json(arena, object, config, error);
    json_decref(object);
    return decoded;
}
