// The scheduled IR as text. A tile is followed by where it lies: `lazy`, one of the layouts that
// are listed at the end, or shared memory. What lowering added to a step follows a semicolon.
#include "compiler/ir/print.h"
#include "compiler/nvidia/schedule/schedule.h"

typedef struct {
    const Plan *plan;
    IrPrinter ir;
    Text *out;
    bool is_producer;
    LIST(const Layout *) layouts;
} Printer;

const char *tensor_name(const Plan *plan, const IrOp *access) {
    uint64_t roots = plan_of(plan, access->operands[0])->roots;
    if (roots == UINT64_MAX)
        return "memory";
    Text text = {.arena = plan->arena};
    for (int i = 0; i < plan->function->body->argument_count; i++) {
        uint64_t root = root_of(plan->function, i);
        if (roots & (root | root << LOADED_ROOTS_SHIFT))
            text_format(&text, "%s%s%s", text.length ? "|" : "", roots & root ? "" : "*",
                        plan->function->parameters[i].name);
    }
    return text_string(&text);
}

static int layout_number(Printer *printer, const Layout *layout) {
    for (int i = 0; i < printer->layouts.count; i++)
        if (layout_provides(printer->layouts.items[i], layout) &&
            layout_provides(layout, printer->layouts.items[i]))
            return i;
    LIST_PUSH(printer->plan->arena, &printer->layouts, layout);
    return printer->layouts.count - 1;
}

static void print_places(Printer *printer, const IrOp *op) {
    for (int i = 0; i < op->result_count; i++) {
        const ValuePlan *planned = plan_of(printer->plan, op->results[i]);
        if (op->results[i]->type.rank == 0)
            continue;
        if (planned->lazy || printer->is_producer)
            text_append(printer->out, " #lazy");
        else if (!planned->shared || !(planned->pipelined_load || planned->direct_copy))
            text_format(printer->out, " #layout%d", layout_number(printer, &planned->layout));
        if (planned->shared && !printer->is_producer)
            text_format(printer->out, " #shared%d", planned->shared->swizzle_bytes);
    }
}

static void print_steps(Printer *printer, const Steps *steps, int depth);

static void print_computation(Printer *printer, const Step *step, int depth) {
    const IrOp *op = step->op;
    ir_print_head(&printer->ir, op);
    print_places(printer, op);
    if (op->code == IR_DOT)
        text_format(printer->out, " %s%s", dot_instruction(printer->plan, op),
                    stays_in_flight(printer->plan, op) ? " in_flight" : "");
    for (int i = 0; i < COUNT_OF(step->operand_buffers); i++)
        if (step->operand_buffers[i])
            text_format(printer->out, " buffer%d", step->operand_buffers[i]->index);
    if (step->loop && step->loop->stored_rows) {
        text_append(printer->out, " skipped_without ");
        ir_print_use(&printer->ir, step->loop->stored_rows);
    }
    const IrOp *combiner = ir_plain_combiner(op);
    if (combiner)
        text_format(printer->out, " by %s", ir_opcode_name(combiner->code));
    for (int i = 0; i < op->block_count && step->blocks[i].count; i++) {
        const IrBlock *block = op->blocks[i];
        if (block->argument_count) {
            text_append(printer->out, " (");
            ir_print_definitions(&printer->ir, block->arguments, block->argument_count);
            text_append(printer->out, ")");
        }
        text_append(printer->out, " {\n");
        print_steps(printer, &step->blocks[i], depth + 1);
        text_format(printer->out, "%*s}", 2 * depth, "");
    }
}

static void print_protocol(Printer *printer, const Step *step) {
    static const char *const names[] = {
#define X(name, spelling) spelling,
        STEP_KINDS(X)
#undef X
    };
    Text *out = printer->out;
    bool defines = step->kind == STEP_READ || step->kind == STEP_COPY_TILE;
    if (defines) {
        ir_print_definitions(&printer->ir, step->op->results, 1);
        text_append(out, " = ");
    }
    text_append(out, names[step->kind]);
    if (step->load || step->kind == STEP_TMA_STORE)
        text_format(out, " %s", tensor_name(printer->plan, step->op));
    if (step->group)
        text_format(out, " group%d", step->group->index);
    if (step->load && step->group)
        text_format(out, "+%d", step->load->offset);
    for (int i = 0; i < step->buffers.count; i++)
        text_format(out, " buffer%d", step->buffers.items[i]->index);
    if (defines)
        print_places(printer, step->op);
    else if (step->load && step->load->by_tma && step->load->tma.guards.count)
        text_append(out, step->kind == STEP_COPY ? " unless guards hold" : " if guards hold");
    else if (step->kind == STEP_TMA_STORE &&
             tma_store_of(printer->plan, step->op)->tma.guards.count)
        text_append(out, " if guards hold");
    if (step->kind == STEP_COPY && step->load->is_batched)
        text_append(out, " batched");
    if (step->kind == STEP_WAIT_WGMMA)
        text_format(out, " %d", step->kept);
    for (int i = 0; i < step->results.count; i++) {
        text_append(out, " ");
        ir_print_use(&printer->ir, step->results.items[i]);
    }
    if (step->value || (step->kind == STEP_TMA_STORE && !printer->is_producer)) {
        text_append(out, " ");
        ir_print_use(&printer->ir, step->value ? step->value : step->op->operands[1]);
    }
    text_format(out, "%s%s", step->is_fenced ? " fenced" : "", step->is_late ? " late" : "");
}

static void print_steps(Printer *printer, const Steps *steps, int depth) {
    for (int i = 0; i < steps->count; i++) {
        const Step *step = steps->items[i];
        text_format(printer->out, "%*s", 2 * depth, "");
        if (step->kind == STEP_COMPUTE)
            print_computation(printer, step, depth);
        else
            print_protocol(printer, step);
        for (int j = 0; j < step->notes.count; j++)
            text_format(printer->out, "%s %s", j ? "," : " ;", step->notes.items[j]);
        text_append(printer->out, "\n");
    }
}

static void print_role(Printer *printer, const char *name, int threads, int registers,
                       const Steps *steps) {
    text_format(printer->out, "  %s threads=%d", name, threads);
    if (registers)
        text_format(printer->out, " registers=%d", registers);
    text_append(printer->out, " {\n");
    print_steps(printer, steps, 2);
    text_append(printer->out, "  }\n");
}

static void print_buffers(const ScheduledKernel *kernel, Text *out) {
    const Plan *plan = kernel->plan;
    for (int i = 0; i < kernel->buffers.count; i++) {
        const SharedBuffer *buffer = kernel->buffers.items[i];
        text_format(out, "  buffer%d [%d, %d) %s\n", i, buffer->span.begin, buffer->span.end,
                    buffer->content);
    }
    for (int i = 0; i < plan->loops.count; i++) {
        const LoopPlan *loop = plan->loops.items[i];
        for (int j = 0; j < loop->load_groups.count; j++) {
            const LoadGroup *group = loop->load_groups.items[j];
            text_format(out, "  group%d stages=%d bytes=%d in buffer%d\n", group->index,
                        group->buffer->stages, group->buffer->stage_bytes,
                        kernel->stages[group->index]->index);
        }
    }
    if (plan->is_persistent)
        text_format(out, "  persistent%s\n", plan->is_paired ? " paired" : "");
    if (plan->order.is_sorted)
        text_format(out, "  sorted axis=%d%s\n", plan->order.axis,
                    plan->order.backwards ? " backwards" : "");
}

// As bits of the row-major index: what each bit of the thread's number adds, and what registers do.
static void print_layouts(const Printer *printer) {
    for (int i = 0; i < printer->layouts.count; i++) {
        const Layout *layout = printer->layouts.items[i];
        text_format(printer->out, "#layout%d threads=[", i);
        for (int bit = 0; bit < layout->threads.count; bit++)
            text_format(printer->out, "%s%u", bit ? ", " : "", layout->threads.columns[bit]);
        text_format(printer->out, "] registers=0x%x\n", layout->registers);
    }
}

void schedule_print(const ScheduledKernel *kernel, Text *out) {
    const Plan *plan = kernel->plan;
    Printer printer = {
        .plan = plan,
        .ir = {.out = out, .numbers = ARENA_ARRAY(plan->arena, int, plan->function->value_count)},
        .out = out,
        .is_producer = true};
    ir_print_signature(&printer.ir, plan->function);
    print_buffers(kernel, out);
    for (int i = 0; i < plan->roles.count; i++)
        print_role(&printer, plan->roles.items[i].name, 1 << plan->roles.items[i].thread_bits,
                   plan->producer_registers, &kernel->producers[i]);
    printer.is_producer = false;
    print_role(&printer, "consumers", 1 << plan->thread_bits, plan->consumer_registers,
               &kernel->consumers);
    text_append(out, "}\n");
    print_layouts(&printer);
}
