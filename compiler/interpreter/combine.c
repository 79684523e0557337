// Reductions and scans.
//
// The operands are first copied with the combined axis outermost. Then every round of either
// algorithm combines one run of lanes with another, and the combiner, although written for scalars,
// runs on whole runs.
#include "compiler/interpreter/machine.h"

typedef struct {
    Machine *machine;
    const Step *step;
    int outer, side, inner; // the operands' shape around the axis
} Combining;

static Tile working_copy(const Combining *combining, int operand) {
    Tile tile = machine_tile(combining->machine, combining->step->op->operands[operand]);
    tile.data = combining->machine->frame + combining->step->scratch +
                sizeof(uint64_t) * (size_t)operand * (size_t)tile.count;
    return tile;
}

static void set_lanes(const Combining *combining, int count) {
    const IrBlock *block = combining->step->op->blocks[0];
    Tile *tiles = combining->machine->tiles;
    for (int i = 0; i < block->argument_count; i++)
        tiles[block->arguments[i]->id].count = count;
    const Routine *routine = &combining->step->blocks[0];
    for (int i = 0; i < routine->count; i++)
        tiles[routine->items[i].op->results[0]->id].count = count;
}

// Lanes `to` onwards become the combination of those from `left` and from `right`. It works from
// the end, so `to` may overlap the end of `left`.
static bool combine_runs(const Combining *combining, int to, int left, int right, int count) {
    Machine *machine = combining->machine;
    const Step *step = combining->step;
    const IrBlock *block = step->op->blocks[0];
    int operands = step->op->operand_count;
    while (count > 0) {
        int lanes = count < step->combiner_lanes ? count : step->combiner_lanes;
        count -= lanes;
        if (step->combiner_lanes > 1)
            set_lanes(combining, lanes);
        for (int i = 0; i < 2 * operands; i++)
            tile_copy(machine_tile(machine, block->arguments[i]),
                      tile_part(working_copy(combining, i % operands),
                                (i < operands ? left : right) + count, lanes));
        TRY(machine_run(machine, &step->blocks[0]));
        for (int i = 0; i < operands; i++)
            tile_copy(tile_part(working_copy(combining, i), to + count, lanes),
                      machine_tile(machine, block->last->operands[i]));
    }
    return true;
}

// Copies [first][second][inner] to [second][first][inner]. A `flip` of 0 or 1 reverses that axis of
// the result.
static void swap_axes(Tile out, Tile in, int first, int second, int inner, int flip) {
    int shape[] = {second, first, inner};
    int strides[] = {inner, second * inner, 1};
    if (flip >= 0) {
        in = tile_part(in, (shape[flip] - 1) * strides[flip], 0);
        strides[flip] = -strides[flip];
    }
    tile_rearrange(out, in, 3, shape, strides);
}

static bool reduce(const Combining *combining) {
    const IrOp *op = combining->step->op;
    int rest = combining->outer * combining->inner;
    for (int half = combining->side / 2 * rest; half >= rest; half /= 2)
        TRY(combine_runs(combining, 0, 0, half, half));
    for (int i = 0; i < op->result_count; i++)
        tile_copy(machine_tile(combining->machine, op->results[i]), working_copy(combining, i));
    return true;
}

static bool scan(const Combining *combining) {
    const IrOp *op = combining->step->op;
    int rest = combining->outer * combining->inner;
    int all = combining->side * rest;
    for (int distance = rest; distance < all; distance *= 2)
        TRY(combine_runs(combining, distance, 0, distance, all - distance));
    for (int i = 0; i < op->result_count; i++)
        swap_axes(machine_tile(combining->machine, op->results[i]), working_copy(combining, i),
                  combining->side, combining->outer, combining->inner,
                  op->attributes.reverse ? 1 : -1);
    return true;
}

bool machine_combine(Machine *machine, const Step *step) {
    const IrOp *op = step->op;
    const IrType *type = &op->operands[0]->type;
    Combining combining = {machine, step, 1, type->shape[op->attributes.axis], 1};
    for (int axis = 0; axis < op->attributes.axis; axis++)
        combining.outer *= type->shape[axis];
    combining.inner = ir_element_count(*type) / combining.outer / combining.side;
    for (int i = 0; i < op->operand_count; i++)
        swap_axes(working_copy(&combining, i), machine_tile(machine, op->operands[i]),
                  combining.outer, combining.side, combining.inner,
                  op->attributes.reverse ? 0 : -1);
    return op->code == IR_REDUCE ? reduce(&combining) : scan(&combining);
}
