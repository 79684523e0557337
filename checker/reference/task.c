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
}

void task_reply_transfer(Wire *wire, void *message) {
    wire_value(wire, message, sizeof(TaskReply));
}

void task_reply_send(const TaskReply *task_reply) {
    Error error;
    bool sent = wire_send(PROCESS_CHANNEL, task_reply_transfer, task_reply, &error);
    (void)sent;
}
