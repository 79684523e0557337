// Loads, stores and atomics, asynchronous copies, and mbarriers.
#include "tests/emulator/machine.h"

#include "base/launch_layout.h"

#include <string.h>

uint8_t *shared_bytes(const Warp *warp, const Instruction *instruction, uint64_t address,
                      int bytes) {
    uint64_t offset =
        (uint32_t)(address - SHARED_BASE - ((uint64_t)warp->block->rank << RANK_SHIFT));
    if (offset % (uint64_t)bytes == 0 &&
        offset + (uint64_t)bytes <= warp->block->launch->shared_bytes)
        return warp->block->shared + offset;
    refuse(warp, instruction, "misaligned, or outside shared memory");
    return NULL;
}

uint64_t swizzle(uint64_t address, uint32_t width) {
    return width ? address ^ (address >> 7 & (width / 16 - 1)) << 4 : address;
}

static uint8_t *global_bytes(const Warp *warp, const Instruction *instruction, uint64_t address,
                             int bytes) {
    if (address && address % (uint64_t)bytes == 0)
        return (uint8_t *)address;
    refuse(warp, instruction, "a misaligned or null address");
    return NULL;
}

static int type_bytes(Type type) {
    return dtype_bytes(type.dtype) * type.lanes;
}

static int item_count(const Operand *operand) {
    return operand->count ? operand->count : 1;
}

static uint8_t *locate(const Warp *warp, const Instruction *instruction, const Operand *address,
                       const Operand *data, int lane) {
    return (HAS(instruction, shared) ? shared_bytes : global_bytes)(
        warp, instruction, operand_read(warp, address, lane),
        item_count(data) * type_bytes(instruction->types[0]));
}

static Step step_load(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    const Operand *target = &instruction->operands[0];
    Type type = instruction->types[0];
    FOR_EACH_LANE (lane, lanes) {
        const uint8_t *place = locate(warp, instruction, &instruction->operands[1], target, lane);
        if (!place)
            return STEP_FAILED;
        if (HAS(instruction, shared))
            proxy_note_access(warp, place, false);
        for (int i = 0; i < item_count(target); i++, place += type_bytes(type)) {
            uint64_t value = 0;
            memcpy(&value, place, (size_t)type_bytes(type));
            operand_write(warp, operand_item(target, i), lane,
                          dtype_is_signed(type.dtype)
                              ? (uint64_t)dtype_to_integer(type.dtype, value)
                              : value);
        }
    }
    return STEP_DONE;
}

static Step step_store(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    const Operand *source = &instruction->operands[1];
    // The arguments of a call are not needed.
    FOR_EACH_LANE (lane, strstr(instruction->opcode, ".param") ? 0 : lanes) {
        uint8_t *place = locate(warp, instruction, &instruction->operands[0], source, lane);
        if (!place)
            return STEP_FAILED;
        if (HAS(instruction, shared))
            proxy_note_access(warp, place, true);
        for (int i = 0; i < item_count(source); i++, place += type_bytes(instruction->types[0]))
            memcpy(place, &(uint64_t){operand_read(warp, operand_item(source, i), lane)},
                   (size_t)type_bytes(instruction->types[0]));
    }
    return STEP_DONE;
}

static Step step_atomic(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    bool returns = instruction->opcode[0] == 'a';
    const Operand *address = &instruction->operands[returns];
    Type type = instruction->types[0];
    size_t bytes = (size_t)dtype_bytes(type.dtype);
    FOR_EACH_LANE (lane, lanes) {
        uint8_t *place = locate(warp, instruction, address, address + 1, lane);
        if (!place)
            return STEP_FAILED;
        uint64_t sources[3] = {[2] = HAS(instruction, cas) ? operand_read(warp, address + 2, lane)
                                                           : 0};
        for (int i = 0; i < item_count(address + 1) * type.lanes; i++, place += bytes) {
            memcpy(&sources[0], place, bytes);
            sources[1] = operand_read(warp, operand_item(address + 1, i / type.lanes), lane) >>
                         i % type.lanes * 16;
            memcpy(place, &(uint64_t){arithmetic_combine(instruction, type.dtype, sources)}, bytes);
        }
        if (returns)
            operand_write(warp, &instruction->operands[0], lane, sources[0]);
    }
    return STEP_DONE;
}

static void add_floats(const Transfer *transfer) {
    DType dtype = transfer->adds == TENSOR_MAP_FP32   ? DTYPE_FP32
                  : transfer->adds == TENSOR_MAP_FP16 ? DTYPE_FP16
                                                      : DTYPE_BF16;
    size_t bytes = (size_t)dtype_bytes(dtype);
    for (size_t at = 0; at < (size_t)transfer->bytes; at += bytes) {
        uint64_t sum = 0, term = 0;
        memcpy(&sum, (char *)transfer->target + at, bytes);
        memcpy(&term, (const char *)transfer->source + at, bytes);
        sum = dtype_from_double(dtype, dtype_to_double(dtype, sum) + dtype_to_double(dtype, term));
        memcpy((char *)transfer->target + at, &sum, bytes);
    }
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
        if (transfer.adds) {
            add_floats(&transfer);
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

// The address of 16 bytes of a box, or 0 if they are outside the map.
static uint64_t box_address(const Warp *warp, const Operand *tensor, int lane, uint32_t column,
                            uint32_t row) {
    const EmulatedMap *map = (const EmulatedMap *)operand_read(warp, &tensor->items[0], lane);
    uint64_t address = map->address;
    for (int axis = 0; axis < tensor->items[1].count; axis++) {
        int64_t position = (int32_t)operand_read(warp, &tensor->items[1].items[axis], lane);
        position += axis == 0 ? column : axis == 1 ? row : 0;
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

static Step step_box_copy(Warp *warp, const Instruction *instruction, int lane) {
    bool stores = instruction->operands[0].kind == OPERAND_LIST;
    const Operand *tensor = &instruction->operands[!stores];
    const EmulatedMap *map = (const EmulatedMap *)operand_read(warp, &tensor->items[0], lane);
    uint64_t next = (uint32_t)operand_read(warp, &instruction->operands[stores], lane);
    int mbarrier = stores ? 0 : (int)operand_read(warp, &instruction->operands[2], lane);
    int adds = strstr(instruction->opcode, "reduce") ? map->data_type : 0;
    if (next % (map->swizzle_bytes ? 8 * map->swizzle_bytes : 128))
        return refuse(warp, instruction, "the box is misaligned in shared memory");
    if (!box_address(warp, tensor, lane, 0, 0))
        return refuse(warp, instruction,
                      "the box is wholly outside its map, which can fault on an H100");
    for (uint32_t row = 0; row < map->box[1]; row++) {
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
                          ((Transfer){(void *)address, shared, .bytes = 16, .adds = adds}));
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

static Step step_copy(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    if (HAS(instruction, bulk) && instruction->operand_count > 1)
        return lanes & (lanes - 1) ? refuse(warp, instruction, "several lanes are here")
                                   : (HAS(instruction, tensor) ? step_box_copy : step_bulk_copy)(
                                         warp, instruction, __builtin_ctz(lanes));
    if (HAS(instruction, arrive))
        return step_copy_arrival(warp, instruction, lanes);
    if (strstr(instruction->opcode, ".wait_all"))
        land(&warp->copies, 0, warp->copy_groups);
    else if (HAS(instruction, wait_group) && HAS(instruction, bulk))
        land(&warp->bulk_stores, 0, 0);
    else if (HAS(instruction, wait_group))
        land(&warp->copies, 0, warp->copy_groups - 1 - (int)instruction->operands[0].value);
    else if (HAS(instruction, commit_group))
        warp->copy_groups += !HAS(instruction, bulk);
    else
        return step_small_copy(warp, instruction, lanes);
    return STEP_DONE;
}

static Step step_mbarrier(Warp *warp, const Instruction *instruction, uint32_t lanes) {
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

WarpAction memory_find(const char *name) {
    static const struct {
        const char *name;
        WarpAction action;
    } actions[] = {{"ld", step_load},    {"st", step_store}, {"atom", step_atomic},
                   {"red", step_atomic}, {"cp", step_copy},  {"mbarrier", step_mbarrier}};
    for (int i = 0; i < COUNT_OF(actions); i++)
        if (!strcmp(name, actions[i].name))
            return actions[i].action;
    return NULL;
}
