// Loads, stores and atomics.
#include "tests/emulator/machine.h"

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

uint8_t *global_bytes(const Warp *warp, const Instruction *instruction, uint64_t address,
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

WarpAction memory_find(const char *name) {
    static const struct {
        const char *name;
        WarpAction action;
    } actions[] = {{"ld", step_load},
                   {"st", step_store},
                   {"atom", step_atomic},
                   {"red", step_atomic},
                   {"cp", step_copy},
                   {"mbarrier", step_mbarrier},
                   {"tensormap", step_replace_stride}};
    for (int i = 0; i < COUNT_OF(actions); i++)
        if (!strcmp(name, actions[i].name))
            return actions[i].action;
    return NULL;
}
