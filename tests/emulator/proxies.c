// Demands the proxy fences between threads, which reach shared memory through the generic proxy,
// and wgmma and TMA, which reach it through the asynchronous one.
#include "tests/emulator/machine.h"

static Chunk *chunk_at(const Block *block, const void *place) {
    return &block->chunks[((const uint8_t *)place - block->shared) / 16];
}

void proxy_note_access(const Warp *warp, const void *place, bool writes) {
    Chunk *chunk = chunk_at(warp->block, place);
    *(writes ? &chunk->write : &chunk->read) = (GenericAccess){warp, ++warp->block->time, false};
}

void proxy_note_copy(const Warp *warp, const void *place) {
    chunk_at(warp->block, place)->write = (GenericAccess){warp, ++warp->block->time, true};
}

// The fence may be the writer's or the reader's, but no third warp's. An acquiring fence drains
// nothing, so it serves only the reader of a copy that has landed.
bool proxy_may_read(const Warp *warp, const Instruction *instruction, const void *place) {
    GenericAccess write = chunk_at(warp->block, place)->write;
    if (!write.warp || write.warp->fence_time >= write.time || warp->fence_time >= write.time ||
        (write.is_copy && warp->acquire_time >= write.time))
        return true;
    refuse(warp, instruction, "it reads what was written without a proxy fence");
    return false;
}

// A read is over at the reader's next fence, or once a wgmma may have consumed what it read.
bool proxy_may_write(const Warp *warp, const Instruction *instruction, const Block *block,
                     const void *place) {
    Chunk *chunk = chunk_at(block, place);
    GenericAccess read = chunk->read;
    *chunk = (Chunk){0};
    if (!read.warp || read.warp->fence_time >= read.time || read.warp->wgmma_time >= read.time)
        return true;
    refuse(warp, instruction, "it overwrites what was read without a proxy fence");
    return false;
}

// A tensor map that a kernel has edited is released by its writer, and acquired by each user.
void proxy_fence_map(Warp *warp, const Instruction *instruction, int lane) {
    if (!instruction->operand_count) {
        if (warp->replaced_map)
            warp->replaced_map->state = MAP_RELEASED;
        return;
    }
    const EmulatedMap *map = (EmulatedMap *)operand_read(warp, &instruction->operands[0], lane);
    if (map->state == MAP_RELEASED)
        LIST_PUSH(&warp->block->arena, &warp->acquired_maps, map);
}

bool proxy_may_use_map(const Warp *warp, const Instruction *instruction, const EmulatedMap *map) {
    for (int i = 0; i < warp->acquired_maps.count; i++)
        if (warp->acquired_maps.items[i] == map)
            return true;
    if (map->state != MAP_ENCODED)
        refuse(warp, instruction, "its tensor map was edited without proxy fences");
    return map->state == MAP_ENCODED;
}
