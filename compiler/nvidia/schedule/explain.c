// Says, by source line, how each access, dot and loop was compiled, and why not better.
//
//     matmul.py:17: load a, fp16[128, 64]: the producer copies it by cp.async, 16 bytes at a time
//         no TMA: its addresses are gathered
#include "compiler/nvidia/schedule/schedule.h"

#include <string.h>

typedef struct {
    const Plan *plan;
    Text *out;
    LIST(const char *) said; // a rewritten loop holds several copies of one operation
} Explainer;

const char *dot_instruction(const Plan *plan, const IrOp *dot) {
    static const char *const names[] = {
        [DOT_FMA] = "multiply-adds", [DOT_MMA] = "mma.sync", [DOT_WGMMA] = "wgmma"};
    return names[plan_of(plan, dot->results[0])->dot->kind];
}

bool stays_in_flight(const Plan *plan, const IrOp *dot) {
    const LoopPlan *loop = dot->parent->owner ? loop_plan_of(plan, dot->parent->owner) : NULL;
    return loop && loop->in_flight_dot == dot;
}

static void add_reason(Text *text, const char *reason) {
    text_format(text, "    %s\n", reason);
}

static bool has_remark(const Plan *plan, const IrOp *op) {
    for (int i = 0; i < plan->remarks->count; i++)
        if (plan->remarks->items[i].op == op)
            return true;
    return false;
}

static void explain_width(const Plan *plan, const IrOp *op, int bytes, Text *text) {
    MemoryShape shape = memory_shape(plan, op);
    const IrValue *pointers = op->operands[0];
    int widest = CHUNK_BYTES / shape.element_bytes;
    if (bytes >= CHUNK_BYTES || bits_span(shape.live) < widest)
        return;
    if (shape.contiguous < widest)
        add_reason(text, shape.contiguous == 1
                             ? "not wider: no axis is known to be contiguous"
                             : "not wider: it is known to be contiguous only in short runs");
    else if (axis_facts_access_width(plan->facts, pointers, NULL, shape.inner) < widest)
        add_reason(text, "not wider: its rows are not known to start on 16 bytes");
    else if (shape.width < widest)
        add_reason(text, "not wider: its mask may change within 16 bytes");
    else
        add_reason(text, "not wider: a thread holds no more neighbouring elements");
}

static void explain_prefetched(const Plan *plan, const PipelinedLoad *load, Text *text) {
    const LoadGroup *group = plan_of(plan, load->op->results[0])->load_group;
    MemoryShape shape = memory_shape(plan, load->op);
    int bytes = shape.width * shape.element_bytes;
    if (load->is_shifted) {
        text_append(text, "prefetched by the producer, which shifts aligned chunks into place\n");
        add_reason(text, "no TMA or cp.async: its rows are not known to start on 16 bytes");
        return;
    }
    if (!load->by_tma) {
        text_format(text, "prefetched by %s with cp.async, %d bytes at a time%s\n",
                    group->has_producer ? "the producer" : "every thread", bytes,
                    load->is_batched ? ", several iterations together" : "");
        explain_width(plan, load->op, bytes, text);
        return;
    }
    text_format(text, "prefetched by the producer with TMA%s\n",
                load->may_multicast ? ", multicast where the paired block wants it too" : "");
    if (load->tma.guards.count)
        text_format(
            text,
            "    a tile whose indices wrap, are clamped or start below zero is copied by %s\n",
            copier_of(plan, load)->thread_bits ? "cp.async" : "one thread, slowly");
}

static void explain_tma_store(const TmaStore *store, Text *text) {
    text_append(text, store->op->code == IR_ATOMIC ? "by TMA, as a bulk reduction\n"
                                                   : "by TMA, while the next tile starts\n");
    if (store->tma.guards.count)
        add_reason(text, "a tile whose indices wrap, are clamped or start below zero is written by "
                         "each thread");
}

static void explain_direct(const Plan *plan, const IrOp *op, Text *text) {
    Layout layout = op->code == IR_LOAD
                        ? memory_layout(plan, op, &plan_of(plan, op->results[0])->layout)
                        : writing_layout(plan, op);
    Rows rows;
    if (memory_shifts(plan, op, &layout, &rows)) {
        text_format(text, "aligned chunks of %d bytes, shifted into place\n", CHUNK_BYTES);
        return;
    }
    int bytes = memory_shape(plan, op).element_bytes << memory_vector(plan, op, &layout).count;
    bool is_plain = op->code == IR_LOAD || op->code == IR_STORE;
    text_format(text, "by each thread, %s%d bytes at a time\n", is_plain ? "" : "at most ", bytes);
    explain_width(plan, op, bytes, text);
    if (op->code == IR_LOAD && op->parent->owner && op->parent->owner->code == IR_FOR &&
        !plan->has_producer && !has_remark(plan, op) && !has_remark(plan, op->parent->owner))
        add_reason(text, "not in pipeline stages: it feeds no dot, and tl.range has no num_stages");
}

static void explain_access(const Plan *plan, const Step *step, Text *text) {
    const IrOp *op = step->op;
    IrType type = op->code == IR_LOAD ? op->results[0]->type : op->operands[1]->type;
    text_format(text, "%s %s, ", ir_opcode_name(op->code), tensor_name(plan, op));
    ir_print_type(type, text);
    text_append(text, ": ");
    if (step->kind == STEP_COPY_TILE)
        text_append(text, "by every thread with cp.async, to where wgmma reads it\n");
    else if (step->load)
        explain_prefetched(plan, step->load, text);
    else if (step->kind == STEP_TMA_STORE)
        explain_tma_store(tma_store_of(plan, op), text);
    else if (op->code == IR_LOAD && plan_of(plan, op->results[0])->only_for_producer)
        text_append(text, "by the producer, for addresses\n");
    else if (type.rank == 0)
        text_append(text, "one element\n");
    else
        explain_direct(plan, op, text);
}

static const char *operand_place(const DotOperand *operand) {
    if (operand->in_registers)
        return "registers";
    return operand->root ? "shared memory" : "a copy made for each dot";
}

static const char *why_not_faster(const Plan *plan, const IrOp *op) {
    DType dtype = op->operands[0]->type.dtype;
    if (plan_of(plan, op->results[0])->dot->kind == DOT_FMA) {
        if (dtype == DTYPE_FP32 && op->attributes.precision == IR_PRECISION_IEEE)
            return "no tensor cores: fp32 needs the precision tf32 or tf32x3";
        return dtype_bits(dtype) > 8 && !dtype_is_float(dtype)
                   ? "no tensor cores: they are not used for this dtype"
                   : "no tensor cores: they need sides of 16 and 8, and a depth of 32 bytes";
    }
    if (!target_has(plan->target, FEATURE_WGMMA) || dtype == DTYPE_FP64)
        return NULL;
    if (plan->thread_bits < WARPGROUP_BITS)
        return "no wgmma: it needs num_warps of 4 or more";
    if (op->results[0]->type.rank != 2)
        return "no wgmma: the dot is batched";
    return "no wgmma: it needs 64 rows, or 64 columns of a result that feeds no dot or reduction, "
           "and no packed weights";
}

static void explain_dot(const Plan *plan, const IrOp *op, Text *text) {
    const DotPlan *dot = plan_of(plan, op->results[0])->dot;
    text_append(text, "dot, ");
    ir_print_type(op->results[0]->type, text);
    text_format(text, ": %s", dot_instruction(plan, op));
    bool is_swapped = dot->left.value != op->operands[0];
    if (dot->kind == DOT_WGMMA)
        text_format(text, ", on %s and %s", operand_place(is_swapped ? &dot->right : &dot->left),
                    operand_place(is_swapped ? &dot->left : &dot->right));
    text_format(text, "%s%s\n", is_swapped ? ", transposed" : "",
                stays_in_flight(plan, op) ? ", in flight into the next iteration" : "");
    const char *reason = dot->kind == DOT_WGMMA ? NULL : why_not_faster(plan, op);
    if (reason)
        add_reason(text, reason);
}

static void explain_loop(const Plan *plan, const Step *step, Text *text) {
    const LoopPlan *loop = step->loop;
    if (is_branch_as_loop(step->op))
        text_append(text, "branch: ");
    else
        text_format(text, "%s loop: ", ir_opcode_name(step->op->code));
    if (!loop) {
        text_append(text, "nothing is prefetched\n");
        if (step->op->code == IR_WHILE)
            add_reason(
                text, "not pipelined: only `for` loops are, and those that count up by a constant");
        return;
    }
    const char *filler = plan->producer_copies ? "a producer warpgroup" : "a producer thread";
    text_format(text, "%d stages, filled by %s%s%s\n", loop->stages,
                loop->has_producer ? filler : "every thread",
                loop->turn_first ? "; two warpgroups take turns at the dots" : "",
                loop->stored_rows ? "; a warpgroup whose rows are not stored skips it" : "");
}

static void add_remarks(const Remarks *remarks, const IrOp *op, Text *text) {
    for (int i = 0; i < remarks->count; i++)
        if (remarks->items[i].op == op)
            add_reason(text, remarks->items[i].text);
}

static void say(Explainer *explainer, const IrOp *op, const Text *text) {
    const char *entry =
        arena_format(explainer->plan->arena, "%s:%d: %s",
                     op->location.file ? op->location.file : "?", op->location.line, text->data);
    for (int i = 0; i < explainer->said.count; i++)
        if (!strcmp(explainer->said.items[i], entry))
            return;
    LIST_PUSH(explainer->plan->arena, &explainer->said, entry);
    text_append(explainer->out, entry);
}

static void explain_step(Explainer *explainer, const Step *step) {
    const Plan *plan = explainer->plan;
    const IrOp *op = step->op;
    Text text = {.arena = plan->arena};
    if (step->kind == STEP_MEET)
        text_append(&text,
                    "may wait for other programs: the producer fetches nothing ahead of it\n");
    else if (touches_memory(op))
        explain_access(plan, step, &text);
    else if (op->code == IR_DOT)
        explain_dot(plan, op, &text);
    else if (is_loop(op))
        explain_loop(plan, step, &text);
    for (int i = 0; i < step->notes.count; i++) {
        if (strncmp(step->notes.items[i], NOTE_CONVERSION, strlen(NOTE_CONVERSION)) != 0)
            continue;
        if (!text.length)
            text_format(&text, "%s\n", ir_opcode_name(op->code));
        add_reason(&text, step->notes.items[i]);
        break;
    }
    if (step->kind != STEP_MEET)
        add_remarks(plan->remarks, op, &text);
    if (text.length)
        say(explainer, op, &text);
}

static bool stands_for_source(const Step *step) {
    return step->kind == STEP_COMPUTE || step->kind == STEP_MEET || step->kind == STEP_TMA_STORE ||
           step->load;
}

static void explain_steps(Explainer *explainer, const Steps *steps, bool is_producer) {
    for (int i = 0; i < steps->count; i++) {
        const Step *step = steps->items[i];
        bool is_own = step->kind == STEP_COMPUTE && step->op->code == IR_LOAD &&
                      plan_of(explainer->plan, step->op->results[0])->only_for_producer;
        if (is_producer ? is_own : stands_for_source(step))
            explain_step(explainer, step);
        for (int j = 0; j < COUNT_OF(step->blocks); j++)
            explain_steps(explainer, &step->blocks[j], is_producer);
    }
}

void schedule_explain(const ScheduledKernel *kernel, const Remarks *earlier, Text *out) {
    const Plan *plan = kernel->plan;
    text_format(out, "%s: %d threads", plan->function->name, 1 << plan->thread_bits);
    if (plan->has_producer)
        text_format(out, " and a producer %s", plan->producer_copies ? "warpgroup" : "thread");
    text_format(out, "%s%s%s\n", plan->order.is_sorted ? ", longest programs first" : "",
                plan->is_persistent ? ", persistent" : "",
                plan->is_paired ? ", in pairs of blocks" : "");
    add_remarks(earlier, NULL, out);
    add_remarks(plan->remarks, NULL, out);
    Explainer explainer = {.plan = plan, .out = out};
    if (plan->has_producer)
        explain_steps(&explainer, &kernel->producers[0], true);
    explain_steps(&explainer, &kernel->consumers, false);
}
