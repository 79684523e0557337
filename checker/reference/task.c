#include "checker/reference/task.h"

#include "base/process.h"
#include "builder/toolchain.h"

void task_transfer(Wire *wire, void *message) {
    Task *task = message;
    wire_value(wire, task, sizeof *task);
    target_transfer(wire, &task->target);
    wire_string(wire, &task->spec);
    wire_strings(wire, &task->configs, task->config_count);
    wire_string(wire, &task->output);
    wire_string(wire, &task->folder);
    wire_string(wire, &task->reference_spec);
    wire_string(wire, &task->reference_config);
    wire_string(wire, &task->external);
    wire_string(wire, &task->other_config);
}

void task_reply_transfer(Wire *wire, void *message) {
    TaskReply *task_reply = message;
    wire_value(wire, task_reply, sizeof *task_reply);
    wire_string(wire, &task_reply->verdict.cause);
    wire_string(wire, &task_reply->verdict.reason);
    wire_string(wire, &task_reply->notes);
}

void task_reply_send(const TaskReply *task_reply) {
    Error error;
    bool sent = wire_send(PROCESS_CHANNEL, task_reply_transfer, task_reply, &error);
    (void)sent;
}
