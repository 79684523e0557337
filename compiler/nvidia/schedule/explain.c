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
        add_reason(
            text,
            "not wider: its rows are not known to start on 16 bytes, as tl.multiple_of can say");
    else if (shape.width < widest)
        add_reason(text, "not wider: its mask may change within 16 bytes");
    else
        add_reason(text, "not wider: a thread holds no more neighbouring elements");
}

static void explain_guards(const TmaTile *tma, const char *instead, Text *text) {
    int said = 0;
    for (int i = 0; i < tma->guards.count; i++) {
        const char *exception = tma->guards.items[i].exception;
        bool is_new = true;
        for (int j = 0; j < i; j++)
            is_new &= strcmp(tma->guards.items[j].exception, exception) != 0;
        if (is_new)
            text_format(text, "%s %s", said++ ? ", or one" : "    a tile", exception);
    }
    if (said)
        text_format(text, "%s is %s\n", said > 1 ? "," : "", instead);
}

// For an access that was never put to TMA, so that the plan has no remark on that.
static const char *why_no_tma(const Plan *plan, const Step *step) {
    const IrOp *op = step->op, *owner = op->parent->owner;
    if (!target_has(plan->target, FEATURE_TMA))
        return "this GPU or its driver has none";
    if (op->code == IR_LOAD && !step->group)
        return owner && is_loop(owner) ? "it serves only loads that are prefetched"
                                       : "it gains nothing for a load that no loop repeats";
    if (op->code == IR_LOAD || !plan->has_producer) {
        if (!plan->loops.count)
            return "it gains nothing in a kernel that prefetches nothing";
        if (plan->request.schedule == SCHEDULE_AUTOMATIC && !plan_prefers_producer(plan))
            return "without large dots, only strop_schedule=producer has a producer";
        return "it needs a producer";
    }
    if (plan->thread_bits < WARPGROUP_BITS || op->operands[0]->type.rank < 2)
        return "a store needs two axes, and num_warps of 4 or more";
    if (plan->tma_stores.count && plan->tma_stores.items[0].op->code != op->code)
        return "a kernel uses it for stores or for reductions, but not both";
    return "it gains only if another tile follows, as with strop_schedule=persistent";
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
    text_format(text, "prefetched by the producer with TMA%s%s\n",
                load->tma.is_tabled ? ", through a map made at run time" : "",
                load->may_multicast ? ", multicast where the paired block wants it too" : "");
    if (is_copied(load))
        explain_guards(&load->tma,
                       copier_of(plan, load)->thread_bits ? "copied by cp.async"
                                                          : "copied by one thread, slowly",
                       text);
}

static void explain_tma_store(const TmaStore *store, Text *text) {
    text_format(text, "by TMA, %s%s\n",
                store->op->code == IR_ATOMIC ? "as a bulk reduction" : "while the next tile starts",
                store->tma.is_tabled ? ", through a map made at run time" : "");
    explain_guards(&store->tma, "written by each thread", text);
}

// For a load within a loop that the plan never weighed. NULL if the plan says why itself.
static const char *why_not_prefetched(const Plan *plan, const IrOp *load) {
    const IrOp *owner = load->parent->owner, *around = owner;
    while (around && !is_loop(around))
        around = around->parent->owner;
    if (!around || has_remark(plan, load, "not prefetched") ||
        has_remark(plan, around, "not pipelined") || around->code == IR_WHILE)
        return NULL;
    if (owner != around)
        return "not prefetched: it stands in a branch";
    const LoopPlan *loop = loop_plan_of(plan, around);
    for (int i = 0; loop && i < loop->prefetch_ops.count; i++)
        if (loop->prefetch_ops.items[i] == load)
            return "issued early, for the addresses of a load that is prefetched";
    if (load->results[0]->type.rank == 0)
        return loop ? "not prefetched: only a producer warpgroup fetches scalars" : NULL;
    return "not prefetched: it feeds no dot, and tl.range has no num_stages";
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

// The reasons that follow from an access's place, rather than from a decision on it.
static void explain_place(const Plan *plan, const Step *step, Text *text) {
    const IrOp *op = step->op;
    if (op->code == IR_LOAD && plan_of(plan, op->results[0])->only_for_producer)
        return;
    const char *reason = op->code == IR_LOAD && !step->group ? why_not_prefetched(plan, op) : NULL;
    if (reason)
        add_reason(text, reason);
    bool has_tma = step->kind == STEP_TMA_STORE ||
                   (step->load && (step->load->by_tma || step->load->is_shifted));
    bool is_expected =
        op->attributes.is_block || (step->group && target_has(plan->target, FEATURE_TMA));
    if (is_expected && !has_tma && !has_remark(plan, op, "no TMA"))
        text_format(text, "    no TMA: %s\n", why_no_tma(plan, step));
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
    const int *sides = op->results[0]->type.shape;
    if (plan->thread_bits < WARPGROUP_BITS && op->results[0]->type.rank == 2 &&
        (sides[0] >= WGMMA_ROWS || sides[1] >= WGMMA_ROWS))
        return "no wgmma: it needs num_warps of 4 or more";
    if (op->results[0]->type.rank != 2)
        return "no wgmma: the dot is batched";
    return "no wgmma: it needs 64 rows, or 64 columns of a result that feeds no dot or reduction, "
           "and no packed weights";
}

static const char *why_copied(const Plan *plan, const DotPlan *dot) {
    const DotOperand *operands[] = {&dot->left, &dot->right};
    for (int i = 0; i < COUNT_OF(operands); i++) {
        if (operands[i]->in_registers || operands[i]->root || plan->request.is_frugal)
            continue;
        if (!plan_of(plan, operand_root(operands[i]->value))->shared)
            return "a copy: that operand is computed, and wgmma reads it from shared memory";
        return stored_bytes(operands[i]->value->type) == 2
                   ? "a copy: wgmma cannot read that operand as it lies in shared memory"
                   : "a copy: wgmma transposes only 16-bit types; others must be contiguous in "
                     "depth";
    }
    return NULL;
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
    const char *reason = dot->kind == DOT_WGMMA ? why_copied(plan, dot) : why_not_faster(plan, op);
    if (reason)
        add_reason(text, reason);
}

static bool holds_pipeline(const Plan *plan, const IrOp *outer) {
    for (int i = 0; i < plan->loops.count; i++)
        if (ir_is_inside(plan->loops.items[i]->op->blocks[0]->arguments[0], outer))
            return true;
    return false;
}

// One that counts has become a `for` loop.
static bool is_spelt_while(const IrOp *loop) {
    const char *line = loop->location.line_text;
    return loop->code == IR_WHILE ||
           (line && !strncmp(line + strspn(line, " \t"), "while", strlen("while")));
}

static void explain_loop(const Plan *plan, const Step *step, Text *text) {
    const LoopPlan *loop = step->loop;
    if (is_branch_as_loop(step->op))
        text_append(text, "branch: ");
    else
        text_format(text, "%s loop: ", is_spelt_while(step->op) ? "while" : "for");
    if (!loop) {
        text_append(text, holds_pipeline(plan, step->op)
                              ? "only loops or branches within it prefetch\n"
                              : "nothing is prefetched\n");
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

static bool is_called_twice(const Plan *plan, IrLocation here) {
    IR_WALK (op, plan->function->body)
        if (op->location.line == here.line && op->location.file == here.file &&
            op->location.call_line != here.call_line)
            return true;
    return false;
}

static void say(Explainer *explainer, const IrOp *op, const Text *text) {
    Arena *arena = explainer->plan->arena;
    IrLocation here = op->location;
    const char *entry =
        arena_format(arena, "%s:%d: %s%s", here.file ? here.file : "?", here.line,
                     here.call_line && is_called_twice(explainer->plan, here)
                         ? arena_format(arena, "(called on line %d) ", here.call_line)
                         : "",
                     text->data);
    for (int i = 0; i < explainer->said.count; i++)
        if (!strcmp(explainer->said.items[i], entry))
            return;
    LIST_PUSH(arena, &explainer->said, entry);
    text_append(explainer->out, entry);
}

// A scalar goes through shared memory only to reach every thread.
static void explain_conversion(const Step *step, Text *text) {
    const IrOp *op = step->op;
    for (int i = 0; i < step->notes.count; i++) {
        if (strncmp(step->notes.items[i], NOTE_CONVERSION, strlen(NOTE_CONVERSION)) != 0 ||
            (op->result_count && !op->block_count && op->results[0]->type.rank == 0))
            continue;
        if (text->length)
            add_reason(text, step->notes.items[i]);
        else
            text_format(text, "%s: %s%s\n", ir_opcode_name(op->code),
                        op->code == IR_REDUCE || op->code == IR_SCAN ? "spans warps, so it " : "",
                        step->notes.items[i]);
        return;
    }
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
    explain_conversion(step, &text);
    if (step->kind != STEP_MEET)
        add_remarks(plan->remarks, op, &text);
    if (step->kind != STEP_MEET && touches_memory(op))
        explain_place(plan, step, &text);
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

const char *schedule_describe_memory(const ScheduledKernel *kernel, int bytes) {
    Text text = {.arena = kernel->plan->arena};
    for (int i = 0; i < kernel->buffers.count; i++)
        if (kernel->buffers.items[i]->bytes >= STAGE_ALIGNMENT)
            text_format(&text, "%s%s %d", text.length ? ", " : "",
                        kernel->buffers.items[i]->content, kernel->buffers.items[i]->bytes);
    if (bytes > kernel->shared_bytes)
        text_format(&text, "%sscratch %d", text.length ? ", " : "", bytes - kernel->shared_bytes);
    return text_string(&text);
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
