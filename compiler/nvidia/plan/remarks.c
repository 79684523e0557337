// The reasons that `strop explain` gives. Each is recorded where the decision is made.
#include "compiler/nvidia/plan/plan.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool plan_remark(const Plan *plan, const IrOp *op, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (int i = 0; i < plan->remarks->count; i++)
        TRY(plan->remarks->items[i].op != op || strcmp(plan->remarks->items[i].text, text) != 0);
    LIST_PUSH(plan->arena, plan->remarks, ((Remark){op, arena_string(plan->arena, text)}));
    return false;
}

void forget_remarks(const Plan *plan, const IrOp *op) {
    Remarks *remarks = plan->remarks;
    int kept = 0;
    for (int i = 0; i < remarks->count; i++)
        if (remarks->items[i].op != op)
            remarks->items[kept++] = remarks->items[i];
    remarks->count = kept;
}

bool has_remark(const Plan *plan, const IrOp *op, const char *start) {
    for (int i = 0; i < plan->remarks->count; i++)
        if (plan->remarks->items[i].op == op &&
            !strncmp(plan->remarks->items[i].text, start, strlen(start)))
            return true;
    return false;
}
