// Asynchronous copies, their tensor maps, and mbarriers.
#include "tests/emulator/machine.h"

#include <string.h>

static void reduce(const Transfer *transfer) {
    size_t bytes = (size_t)dtype_bytes(transfer->dtype);
    for (size_t at = 0; at < (size_t)transfer->bytes; at += bytes) {
        uint64_t sources[3] = {0};
        memcpy(&sources[0], (char *)transfer->target + at, bytes);
        memcpy(&sources[1], transfer->seen + at, bytes);
        memcpy((char *)transfer->target + at,
               &(uint64_t){arithmetic_combine(transfer->reduction, transfer->dtype, sources)},
               bytes);
    }
}

// TMA has read shared memory, but its stores may be written any time later.
static void read_stores(Warp *warp) {
    for (int i = 0; i < warp->bulk_stores.count; i++) {
        Transfer store = warp->bulk_stores.items[i];
        memcpy(store.seen, store.source, (size_t)store.bytes);
        LIST_PUSH(&warp->block->arena, &warp->unwritten_stores, store);
    }
    warp->bulk_stores.count = 0;
}

// They have no order among themselves, so the last goes first.
void write_stores(Warp *warp) {
    while (warp->unwritten_stores.count) {
        const Transfer *store = &warp->unwritten_stores.items[--warp->unwritten_stores.count];
        if (store->reduction)
            reduce(store);
        else
            memcpy(store->target, store->seen, (size_t)store->bytes);
    }
}

static void wait_for_stores(Warp *warp, const Instruction *instruction) {
    read_stores(warp);
    if (!strstr(instruction->opcode, ".read"))
        write_stores(warp);
}

// Lands the transfers whose group is in [first, last], and returns their bytes.
static int land(Transfers *transfers, int first, int last) {
    int kept = 0;
    int bytes = 0;
    for (int i = 0; i < transfers->count; i++) {
        Transfer transfer = transfers->items[i];
        if (transfer.group < first || transfer.group > last) {
            transfers->items[kept++] = transfer;
            continue;
        }
        size_t read = transfer.source ? (size_t)(transfer.bytes - transfer.zeros) : 0;
        bool is_stale =
            read && transfer.is_watched && memcmp(transfer.seen, transfer.source, read) != 0;
        memset(transfer.target, is_stale ? 0xff : 0, (size_t)transfer.bytes);
        if (read && !is_stale)
            memcpy(transfer.target, transfer.source, read);
        if (transfer.copier)
            proxy_note_copy(transfer.copier, transfer.target);
        bytes += transfer.bytes;
    }
    transfers->count = kept;
    return bytes;
}

// The target holds NaNs until the load lands, and for good if its source changes meanwhile.
static void start_load(Block *block, Transfers *transfers, Transfer transfer) {
    transfer.is_watched = transfer.source != NULL;
    if (transfer.source)
        memcpy(transfer.seen, transfer.source, (size_t)(transfer.bytes - transfer.zeros));
    memset(transfer.target, 0xff, (size_t)transfer.bytes);
    LIST_PUSH(&block->arena, transfers, transfer);
}

static Step step_small_copy(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    const Operand *operands = instruction->operands;
    FOR_EACH_LANE (lane, lanes) {
        Transfer transfer = {
            .bytes = (int)operands[2].value, .group = warp->copy_groups, .copier = warp};
        uint32_t reads = instruction->operand_count < 4
                             ? (uint32_t)transfer.bytes
                             : (uint32_t)operand_read(warp, &operands[3], lane);
        if (instruction->operand_count == 4 && operands[3].is_predicate) // "ignore the source"
            reads = reads & 1 ? 0 : (uint32_t)transfer.bytes;
        if (reads > (uint32_t)transfer.bytes)
            return refuse(warp, instruction, "it reads more than it copies");
        transfer.zeros = transfer.bytes - (int)reads;
        transfer.target =
            shared_bytes(warp, instruction, operand_read(warp, &operands[0], lane), transfer.bytes);
        if (!transfer.target ||
            (reads && !(transfer.source =
                            global_bytes(warp, instruction, operand_read(warp, &operands[1], lane),
                                         transfer.bytes))))
            return STEP_FAILED;
        start_load(warp->block, &warp->copies, transfer);
    }
    return STEP_DONE;
}

// The address of 16 bytes of a box, or 0 if they are outside the map. `row` counts through all its
// sides but the first.
static uint64_t box_address(const Warp *warp, const Operand *tensor, int lane, uint32_t column,
                            uint32_t row) {
    const EmulatedMap *map = (const EmulatedMap *)operand_read(warp, &tensor->items[0], lane);
    uint64_t address = map->address;
    for (int axis = 0; axis < tensor->items[1].count; axis++) {
        int64_t position = (int32_t)operand_read(warp, &tensor->items[1].items[axis], lane);
        position += axis ? row % map->box[axis] : column;
        row /= axis ? map->box[axis] : 1;
        if (position < 0 || (uint64_t)position >= map->extents[axis])
            return 0;
        address += (uint64_t)position * map->strides[axis];
    }
    return address;
}

// A multicast lands at the same place in each block of its mask, and counts on that one's mbarrier.
static bool start_box_load(const Warp *warp, const Instruction *instruction, int lane,
                           Transfer transfer) {
    Block *own = warp->block;
    uint64_t ranks = HAS(instruction, multicast)
                         ? operand_read(warp, &instruction->operands[3], lane)
                         : 1U << own->rank;
    for (int rank = 0; rank < own->module->cluster_blocks; rank++) {
        Block *block = &own->cluster[rank];
        Transfer moved = transfer;
        moved.target = block->shared + ((uint8_t *)transfer.target - own->shared);
        moved.group += (rank - own->rank) * (1 << RANK_SHIFT);
        if (!(ranks >> rank & 1))
            continue;
        TRY(proxy_may_write(warp, instruction, block, moved.target));
        start_load(block, &block->bulk_loads, moved);
    }
    return true;
}

static const DType MAP_DTYPES[] = {DTYPE_UINT8,  DTYPE_UINT16, DTYPE_UINT32, DTYPE_INT32,
                                   DTYPE_UINT64, DTYPE_INT64,  DTYPE_FP16,   DTYPE_FP32,
                                   DTYPE_FP64,   DTYPE_BF16};

static Step step_box_copy(Warp *warp, const Instruction *instruction, int lane) {
    bool stores = instruction->operands[0].kind == OPERAND_LIST;
    const Operand *tensor = &instruction->operands[!stores];
    const EmulatedMap *map = (const EmulatedMap *)operand_read(warp, &tensor->items[0], lane);
    uint64_t next = (uint32_t)operand_read(warp, &instruction->operands[stores], lane);
    int mbarrier = stores ? 0 : (int)operand_read(warp, &instruction->operands[2], lane);
    const Instruction *reduction = strstr(instruction->opcode, "reduce") ? instruction : NULL;
    if (!proxy_may_use_map(warp, instruction, map))
        return STEP_FAILED;
    if (next % (map->swizzle_bytes ? 8 * map->swizzle_bytes : 128))
        return refuse(warp, instruction, "the box is misaligned in shared memory");
    uint32_t rows = 1;
    for (int axis = 0; axis < tensor->items[1].count; axis++) {
        int64_t first = (int32_t)operand_read(warp, &tensor->items[1].items[axis], lane);
        if (first < 0 || first >= (int64_t)map->extents[axis])
            return refuse(warp, instruction,
                          "the box starts outside its map, which faults on an H100");
        if (first * (int64_t)map->strides[axis] % 16)
            return refuse(warp, instruction, "the box is misaligned in global memory");
        rows *= axis ? map->box[axis] : 1;
    }
    for (uint32_t row = 0; row < rows; row++) {
        for (uint32_t column = 0; column < map->box[0];
             column += 16 / map->strides[0], next += 16) {
            uint8_t *shared =
                shared_bytes(warp, instruction, swizzle(next, map->swizzle_bytes), 16);
            uint64_t address = box_address(warp, tensor, lane, column, row);
            if (!shared || (address && !global_bytes(warp, instruction, address, 16)))
                return STEP_FAILED;
            Transfer load = {shared, (void *)address, 16, .group = mbarrier};
            if (stores ? !proxy_may_read(warp, instruction, shared)
                       : !start_box_load(warp, instruction, lane, load))
                return STEP_FAILED;
            if (stores && address)
                LIST_PUSH(&warp->block->arena, &warp->bulk_stores,
                          ((Transfer){(void *)address, shared, .bytes = 16, .reduction = reduction,
                                      .dtype = MAP_DTYPES[map->data_type]}));
        }
    }
    return STEP_DONE;
}

static Step step_bulk_copy(Warp *warp, const Instruction *instruction, int lane) {
    const Operand *operands = instruction->operands;
    for (uint64_t done = 0; done < operands[2].value; done += 16) {
        Transfer transfer = {
            shared_bytes(warp, instruction, operand_read(warp, &operands[0], lane) + done, 16),
            global_bytes(warp, instruction, operand_read(warp, &operands[1], lane) + done, 16), 16,
            .group = (int)operand_read(warp, &operands[3], lane)};
        if (!transfer.target || !transfer.source ||
            !proxy_may_write(warp, instruction, warp->block, transfer.target))
            return STEP_FAILED;
        start_load(warp->block, &warp->block->bulk_loads, transfer);
    }
    return STEP_DONE;
}

// NULL, with the error set, if there is none there.
static Mbarrier *find_mbarrier(const Warp *warp, const Instruction *instruction, uint32_t address) {
    int rank = (int)(address >> RANK_SHIFT);
    bool is_remote =
        strstr(instruction->opcode, "::cluster") && rank < warp->block->module->cluster_blocks;
    const Block *block = is_remote ? &warp->block->cluster[rank] : warp->block;
    if (!block_is_alive(block)) {
        refuse(warp, instruction, "the mbarrier's block has ended");
        return NULL;
    }
    const uint8_t *place = shared_bytes(block->warps, instruction, address, 8);
    return place ? &block->mbarriers[(place - block->shared) / 8] : NULL;
}

// The warp's copies so far land when something waits at the mbarrier, and only then do its lanes
// count as arrived.
static Step step_copy_arrival(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    Block *block = warp->block;
    int address = (int)operand_read(warp, &instruction->operands[0], __builtin_ctz(lanes));
    Mbarrier *mbarrier = find_mbarrier(warp, instruction, (uint32_t)address);
    if (!mbarrier)
        return STEP_FAILED;
    if (lanes != warp->alive || !strstr(instruction->opcode, ".noinc"))
        return refuse(warp, instruction, "only whole warps that were counted are emulated");
    for (int i = 0; i < warp->copies.count; i++) {
        Transfer transfer = warp->copies.items[i];
        transfer.group = address;
        mbarrier->bytes += transfer.bytes;
        LIST_PUSH(&block->arena, &block->bulk_loads, transfer);
    }
    warp->copies.count = 0;
    mbarrier->pending -= __builtin_popcount(lanes);
    return mbarrier->pending < 0 ? refuse(warp, instruction, "too many arrivals") : STEP_DONE;
}

Step step_copy(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    if (HAS(instruction, bulk) && instruction->operand_count > 1)
        return lanes & (lanes - 1) ? refuse(warp, instruction, "several lanes are here")
                                   : (HAS(instruction, tensor) ? step_box_copy : step_bulk_copy)(
                                         warp, instruction, __builtin_ctz(lanes));
    if (HAS(instruction, arrive))
        return step_copy_arrival(warp, instruction, lanes);
    if (strstr(instruction->opcode, ".wait_all"))
        land(&warp->copies, 0, warp->copy_groups);
    else if (HAS(instruction, wait_group) && HAS(instruction, bulk))
        wait_for_stores(warp, instruction);
    else if (HAS(instruction, wait_group))
        land(&warp->copies, 0, warp->copy_groups - 1 - (int)instruction->operands[0].value);
    else if (HAS(instruction, commit_group))
        warp->copy_groups += !HAS(instruction, bulk);
    else
        return step_small_copy(warp, instruction, lanes);
    return STEP_DONE;
}

Step step_mbarrier(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    const Operand *operands = instruction->operands + !HAS(instruction, init);
    FOR_EACH_LANE (lane, strstr(instruction->opcode, ".inval") ? 0 : lanes) {
        int address = (int)operand_read(warp, &operands[0], lane);
        Mbarrier *mbarrier = find_mbarrier(warp, instruction, (uint32_t)address);
        if (!mbarrier)
            return STEP_FAILED;
        bool waits = !HAS(instruction, init) && !HAS(instruction, arrive);
        if (HAS(instruction, init))
            *mbarrier =
                (Mbarrier){.expected = (int)operands[1].value, .pending = (int)operands[1].value};
        else if (waits)
            mbarrier->bytes -= land(&warp->block->bulk_loads, address, address);
        else if (--mbarrier->pending < 0)
            return refuse(warp, instruction, "one arrival too many");
        mbarrier->bytes +=
            HAS(instruction, expect_tx) ? (int)operand_read(warp, &operands[1], lane) : 0;
        if (!mbarrier->pending && !mbarrier->bytes)
            *mbarrier = (Mbarrier){mbarrier->expected, mbarrier->expected, 0, !mbarrier->phase};
        if (waits && mbarrier->phase == (int)(operand_read(warp, &operands[1], lane) & 1))
            return STEP_BLOCKED;
        if (waits)
            operand_write(warp, &instruction->operands[0], lane, 1);
    }
    return STEP_DONE;
}

Step step_replace_stride(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    const Operand *operands = instruction->operands;
    if (!strstr(instruction->opcode, ".global_stride"))
        return refuse(warp, instruction, "only strides are replaced here");
    FOR_EACH_LANE (lane, lanes) {
        EmulatedMap *map = (EmulatedMap *)operand_read(warp, &operands[0], lane);
        uint64_t stride = operand_read(warp, &operands[2], lane);
        if (stride % 16 || stride >> 40)
            return refuse(warp, instruction, "no tensor map has such a stride");
        map->strides[1 + operands[1].value] = stride;
        map->state = MAP_REPLACED;
        warp->replaced_map = map;
    }
    return STEP_DONE;
}
