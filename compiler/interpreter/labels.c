#include "compiler/interpreter/labels.h"

static inline uint32_t combine(uint32_t left, uint32_t right, bool keeps_first) {
    return keeps_first ? label_either(left, right) : label_merge(left, right);
}

static uint32_t combine_all(const Machine *machine, IrValue *const *values, int count,
                            bool keeps_first) {
    uint32_t all = 0;
    for (int i = 0; i < count; i++) {
        const uint32_t *labels = labels_of(machine, values[i]);
        for (int lane = machine_tile(machine, values[i]).count - 1; lane >= 0; lane--)
            all = combine(all, labels[lane], keeps_first);
    }
    return all;
}

VECTORISED static bool any_label(Tile labels) {
    uint32_t any = 0;
#pragma omp simd reduction(| : any)
    for (int i = 0; i < labels.count; i++)
        any |= ((const uint32_t *)labels.data)[i];
    return any;
}

static void label_elementwise(const Machine *machine, const IrOp *op, int operand_count,
                              bool keeps_first) {
    Tile out = machine_labels(machine, op->results[0]);
    uint32_t *labels = out.data;
    const uint32_t *chosen = machine_tile(machine, op->operands[0]).data;
    for (int i = 0; i < operand_count; i++) {
        const uint32_t *in = labels_of(machine, op->operands[i]);
        for (int lane = 0; lane < out.count; lane++)
            if (op->code != IR_SELECT || i == 0 || (i == 1) == (chosen[lane] != 0))
                labels[lane] = combine(labels[lane], in[lane], keeps_first);
    }
}

// A lane of a scan gets the labels of its whole row, like that of a reduction.
static void label_along_axis(const Machine *machine, const IrOp *op, bool keeps_first) {
    const IrType *type = &op->operands[0]->type;
    int side = type->shape[op->attributes.axis], count = ir_element_count(*type), inner = 1;
    for (int axis = op->attributes.axis + 1; axis < type->rank; axis++)
        inner *= type->shape[axis];
    for (int row = 0; row < count / side; row++) {
        int first = row / inner * side * inner + row % inner;
        uint32_t label = 0;
        for (int i = 0; i < op->operand_count; i++)
            for (int at = 0; at < side; at++)
                label = combine(label, labels_of(machine, op->operands[i])[first + at * inner],
                                keeps_first);
        for (int i = 0; i < op->result_count; i++)
            for (int at = 0; at < (op->code == IR_SCAN ? side : 1); at++)
                labels_of(machine, op->results[i])[op->code == IR_SCAN ? first + at * inner : row] =
                    label;
    }
}

static void label_moved(const Machine *machine, const IrOp *op) {
    Tile in[2], out[2];
    for (int i = 0; i < op->operand_count; i++)
        in[i] = machine_labels(machine, op->operands[i]);
    for (int i = 0; i < op->result_count; i++)
        out[i] = machine_labels(machine, op->results[i]);
    tile_shape_operation(op, out, in);
}

static void fill_labels(Tile labels, uint32_t label) {
    EACH_LANE(i, labels.count)((uint32_t *)labels.data)[i] = label;
}

void labels_propagate(const Machine *machine, const IrOp *op, bool keeps_first) {
    if (op->code == IR_FOR)
        *labels_of(machine, op->blocks[0]->arguments[0]) =
            combine_all(machine, op->operands, 3, keeps_first);
    if (op_has_flow(op) || !op->result_count || !machine_tile(machine, op->results[0]).count)
        return;
    int operand_count = op_accesses(op) ? 1 : op->operand_count;
    bool any = false;
    for (int i = 0; i < operand_count; i++)
        any |= any_label(machine_labels(machine, op->operands[i]));
    for (int i = 0; i < op->result_count; i++)
        fill_labels(machine_labels(machine, op->results[i]), 0);
    if (!any)
        return;
    if (ir_is_elementwise(op->code) || op_accesses(op)) {
        label_elementwise(machine, op, operand_count, keeps_first);
    } else if (op->code == IR_REDUCE || op->code == IR_SCAN) {
        label_along_axis(machine, op, keeps_first);
    } else if (op->code >= IR_SPLAT && op->code <= IR_SPLIT) {
        label_moved(machine, op);
    } else {
        uint32_t all = combine_all(machine, op->operands, op->operand_count, keeps_first);
        for (int i = 0; i < op->result_count; i++)
            fill_labels(machine_labels(machine, op->results[i]), all);
    }
}
