// Tensor-core instructions, by rows and columns as the PTX manual gives them.
#include "tests/emulator/machine.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS = 16, MOST_COLUMNS = 256, DEPTH_BYTES = 32 };

// Each row of the left operand and each column of the right, along the depth.
typedef struct {
    float left[ROWS][DEPTH_BYTES];
    float right[MOST_COLUMNS][DEPTH_BYTES];
} Factors;

static float decode(DType dtype, uint32_t bits) {
    uint32_t kept = dtype == DTYPE_FP32 ? ~0x1fffU : (1U << dtype_bits(dtype)) - 1;
    return (float)dtype_to_double(dtype, bits & kept);
}

// The registers cover `blocks` groups of eight rows, and then the second half of the depth.
static void read_fragments(const Warp *warp, const Operand *registers, DType dtype, int blocks,
                           float (*matrix)[DEPTH_BYTES]) {
    int packed = 4 / dtype_bytes(dtype);
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < registers->count; i++)
            for (int element = 0; element < packed; element++)
                matrix[lane / 4 + i % blocks * 8][(i / blocks * 4 + lane % 4) * packed + element] =
                    decode(dtype, (uint32_t)operand_read(warp, &registers->items[i], lane) >>
                                      element * dtype_bits(dtype));
}

static void accumulate(Warp *warp, const Instruction *instruction, const Factors *factors,
                       const Operand *before) {
    DType dtype = instruction->types[0].dtype;
    const Operand *sums = &instruction->operands[0];
    int depth = DEPTH_BYTES / dtype_bytes(instruction->types[1].dtype);
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < sums->count; i++) {
            const float *row = factors->left[lane / 4 + i / 2 % 2 * 8];
            const float *column = factors->right[i / 4 * 8 + lane % 4 * 2 + i % 2];
            double sum =
                before
                    ? dtype_to_double(dtype, (uint32_t)operand_read(warp, &before->items[i], lane))
                    : 0;
            for (int k = 0; k < depth; k++)
                sum += (double)row[k] * column[k];
            operand_write(warp, &sums->items[i], lane,
                          dtype_is_float(dtype) ? dtype_from_double(dtype, sum)
                                                : (uint32_t)(int64_t)sum);
        }
    }
}

static double read_fp64(const Warp *warp, const Operand *registers, int index, int lane) {
    return dtype_to_double(DTYPE_FP64, operand_read(warp, &registers->items[index], lane));
}

// The depth is four, with one element to a lane.
static Step step_fp64_mma(Warp *warp, const Operand *operands) {
    double sums[LANES][4];
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < operands[0].count; i++) {
            sums[lane][i] = read_fp64(warp, &operands[3], i, lane);
            for (int k = 0; k < 4; k++)
                sums[lane][i] += read_fp64(warp, &operands[1], i / 2, lane / 4 * 4 + k) *
                                 read_fp64(warp, &operands[2], 0, (lane % 4 * 2 + i % 2) * 4 + k);
        }
    }
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < operands[0].count; i++)
            operand_write(warp, &operands[0].items[i], lane,
                          dtype_from_double(DTYPE_FP64, sums[lane][i]));
    return STEP_DONE;
}

static Step step_mma(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    Factors factors;
    (void)lanes;
    if (instruction->types[0].dtype == DTYPE_FP64)
        return step_fp64_mma(warp, instruction->operands);
    read_fragments(warp, &instruction->operands[1], instruction->types[1].dtype, 2, factors.left);
    read_fragments(warp, &instruction->operands[2], instruction->types[2].dtype, 1, factors.right);
    accumulate(warp, instruction, &factors, &instruction->operands[3]);
    return STEP_DONE;
}

typedef struct {
    uint64_t descriptor;
    DType dtype;
    bool transposed;
    int first; // row or column
    int count;
} Described;

static bool read_described(Warp *warp, const Instruction *instruction, Described operand,
                           float (*matrix)[DEPTH_BYTES]) {
    uint64_t start = (operand.descriptor & 0x3fff) << 4 | (uint64_t)warp->block->rank << RANK_SHIFT;
    uint64_t leading = (operand.descriptor >> 16 & 0x3fff) << 4;
    uint64_t stride = (operand.descriptor >> 32 & 0x3fff) << 4;
    uint32_t width = 256U >> (operand.descriptor >> 62);
    uint64_t bytes = (uint64_t)dtype_bytes(operand.dtype);
    for (int i = 0; i < operand.count; i++) {
        for (uint64_t k = 0, side = (uint64_t)operand.first + (uint64_t)i; k < DEPTH_BYTES / bytes;
             k++) {
            uint64_t offset = operand.transposed
                                  ? side * bytes / width * leading + side * bytes % width +
                                        k / 8 * stride + k % 8 * width
                                  : side / 8 * stride + side % 8 * width + k * bytes;
            Watch watch = {
                shared_bytes(warp, instruction, swizzle(start + offset, width), (int)bytes),
                .group = warp->wgmma_groups};
            uint32_t bits = 0;
            TRY(watch.place && proxy_may_read(warp, instruction, watch.place));
            memcpy(&bits, watch.place, bytes);
            matrix[i][k] = decode(operand.dtype, bits);
            if (offset % sizeof watch.seen == 0) {
                memcpy(watch.seen, watch.place, sizeof watch.seen);
                LIST_PUSH(&warp->block->arena, &warp->watches, watch);
            }
        }
    }
    return true;
}

// ptxas gives a register that only one `mov` writes the place of its source.
static uint64_t placed_register(const Module *module, uint64_t number) {
    const Instruction *writer = NULL;
    for (int i = 0; i < module->instructions.count; i++) {
        const Instruction *instruction = &module->instructions.items[i];
        if (!instruction->operand_count || instruction->operands[0].kind != OPERAND_REGISTER ||
            instruction->operands[0].value != number)
            continue;
        if (writer)
            return number;
        writer = instruction;
    }
    return writer && !strcmp(writer->opcode, "mov") && writer->operands[1].kind == OPERAND_REGISTER
               ? placed_register(module, writer->operands[1].value)
               : number;
}

// The first lanes of one warp stand for all.
static void watch_fragments(Warp *warp, const Operand *registers) {
    for (int i = 0; warp->number == 0 && i < registers->count; i++) {
        uint64_t number = placed_register(warp->block->module, registers->items[i].value);
        Watch watch = {.place = (const uint8_t *)warp->registers[number],
                       .group = warp->wgmma_groups};
        memcpy(watch.seen, watch.place, sizeof watch.seen);
        LIST_PUSH(&warp->block->arena, &warp->watches, watch);
    }
}

static Step wait_for_wgmma(Warp *warp, const Instruction *instruction) {
    int kept = 0;
    for (int i = 0; i < warp->watches.count; i++) {
        Watch watch = warp->watches.items[i];
        if (watch.group >= warp->wgmma_groups - (int)instruction->operands[0].value)
            warp->watches.items[kept++] = watch;
        else if (memcmp(watch.place, watch.seen, sizeof watch.seen) != 0)
            return refuse(warp, instruction, "an operand changed while it was being read");
    }
    warp->watches.count = kept;
    return STEP_DONE;
}

// A warp computes its own 16 of the warpgroup's 64 rows.
static Step step_wgmma(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    (void)lanes;
    warp->wgmma_groups += (int)HAS(instruction, commit_group);
    if (!HAS(instruction, mma_async))
        return HAS(instruction, wait_group) ? wait_for_wgmma(warp, instruction) : STEP_DONE;
    const Operand *operands = instruction->operands;
    warp->wgmma_time = warp->block->time;
    const Operand *last = &operands[instruction->operand_count - 1];
    bool may_transpose = dtype_bits(instruction->types[1].dtype) == 16;
    Factors factors;
    Described left = {operand_read(warp, &operands[1], 0), instruction->types[1].dtype,
                      may_transpose && last[-1].value, warp->number % 4 * ROWS, ROWS};
    Described right = {operand_read(warp, &operands[2], 0), instruction->types[2].dtype,
                       may_transpose && last->value, 0, 2 * operands[0].count};
    if (operands[1].kind == OPERAND_LIST) {
        read_fragments(warp, &operands[1], left.dtype, 2, factors.left);
        watch_fragments(warp, &operands[1]);
    } else if (!read_described(warp, instruction, left, factors.left)) {
        return STEP_FAILED;
    }
    if (!read_described(warp, instruction, right, factors.right))
        return STEP_FAILED;
    accumulate(warp, instruction, &factors, operands[3].value ? &operands[0] : NULL);
    return STEP_DONE;
}

static Step step_matrix_move(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    bool stores = instruction->opcode[0] == 's';
    const Operand *registers = &instruction->operands[stores];
    uint8_t *rows[LANES] = {0};
    (void)lanes;
    for (int lane = 0; lane < 8 * registers->count; lane++)
        if (!(rows[lane] =
                  shared_bytes(warp, instruction,
                               operand_read(warp, &instruction->operands[!stores], lane), 16)))
            return STEP_FAILED;
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < registers->count; i++) {
            uint8_t *value = (uint8_t *)&warp->registers[registers->items[i].value][lane];
            uint64_t stored = operand_read(warp, &registers->items[i], lane);
            for (size_t half = 0; half < 2; half++) {
                size_t across = (size_t)lane % 4 * 2 + half;
                size_t down = (size_t)lane / 4;
                uint8_t *place = HAS(instruction, trans) ? rows[8 * (size_t)i + across] + 2 * down
                                                         : rows[8 * (size_t)i + down] + 2 * across;
                proxy_note_access(warp, place, stores);
                memcpy(stores ? place : value + 2 * half,
                       stores ? (uint8_t *)&stored + 2 * half : place, 2);
            }
        }
    }
    return STEP_DONE;
}

WarpAction matrix_find(const char *name) {
    if (!strcmp(name, "ldmatrix") || !strcmp(name, "stmatrix"))
        return step_matrix_move;
    if (!strcmp(name, "wgmma"))
        return step_wgmma;
    return strcmp(name, "mma") == 0 ? step_mma : NULL;
}
