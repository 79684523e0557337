// Runs blocks: the order of warps and lanes, branches, barriers and shuffles.
#include "tests/emulator/machine.h"

#include <string.h>

uint64_t operand_read(const Warp *warp, const Operand *operand, int lane) {
    uint64_t value = operand->value;
    if (operand->kind == OPERAND_REGISTER)
        value = warp->registers[value][lane];
    else if (operand->kind == OPERAND_PARAMETER)
        value = (uintptr_t)warp->block->launch->parameters[value];
    else if (operand->kind == OPERAND_LOCAL)
        value = (uintptr_t)(warp->local + (size_t)lane * LOCAL_BYTES);
    return operand->negated ? !(value & 1) : value + (uint64_t)operand->offset;
}

void operand_write(Warp *warp, const Operand *operand, int lane, uint64_t value) {
    warp->registers[operand->value][lane] = value;
}

const Operand *operand_item(const Operand *operand, int i) {
    return operand->kind == OPERAND_LIST ? &operand->items[i] : operand;
}

Step refuse(const Warp *warp, const Instruction *instruction, const char *why) {
    fail(warp->block->error, ERROR_INTERNAL, "line %d, %s, in warp %d: %s", instruction->line,
         instruction->opcode, warp->number, why);
    return STEP_FAILED;
}

static Step step_branch(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    FOR_EACH_LANE (lane, lanes)
        warp->next[lane] = (int)instruction->operands[0].value - 1;
    return STEP_DONE;
}

static Step step_return(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    warp->alive &= ~lanes;
    if (!warp->alive && (warp->bulk_stores.count || warp->watches.count))
        return refuse(warp, instruction, "shared memory is still being read");
    if (!warp->alive)
        write_stores(warp);
    return STEP_DONE;
}

static Step step_nothing(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    (void)warp, (void)instruction, (void)lanes;
    return STEP_DONE;
}

static Step step_fence(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    if (strstr(instruction->opcode, ".proxy.tensormap"))
        proxy_fence_map(warp, instruction, __builtin_ctz(lanes));
    else if (strstr(instruction->opcode, ".proxy.async::generic.acquire"))
        warp->acquire_time = warp->block->time;
    else if (strstr(instruction->opcode, ".proxy.async"))
        warp->fence_time = warp->block->time;
    return STEP_DONE;
}

static Step step_call(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    (void)lanes;
    const char *callee = instruction->operands[instruction->operands[0].kind == OPERAND_LIST].label;
    if (strncmp(callee, "__assertfail", strlen("__assertfail")) != 0)
        return refuse(warp, instruction, "calls are not emulated");
    fail(warp->block->error, ERROR_FAULT, "an assertion failed");
    return STEP_FAILED;
}

static Step step_barrier(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    Block *block = warp->block;
    if (HAS(instruction, warp))
        return STEP_DONE;
    bool reduces = HAS(instruction, or); // and then has a result first, and a predicate last
    const Operand *operands = instruction->operands + reduces;
    uint32_t name = (uint32_t)operand_read(warp, &operands[0], 0);
    int threads =
        instruction->operand_count > 1 ? (int)operands[1].value : (int)block->launch->threads;
    if (!warp->awaited_generation) {
        warp->awaited_generation = block->generation[name] + 1;
        if (block->arrived[name] >> warp->number & 1)
            return refuse(warp, instruction, "it arrives twice");
        bool *any = &block->any[name][warp->awaited_generation & 1];
        *any = *any && block->arrived[name];
        FOR_EACH_LANE (lane, reduces ? lanes : 0)
            *any |= operand_read(warp, &operands[2], lane) & 1;
        block->arrived[name] |= 1U << warp->number;
        if (__builtin_popcount(block->arrived[name]) * LANES == threads)
            block->arrived[name] = 0;
        block->generation[name] += !block->arrived[name];
    }
    if (!HAS(instruction, arrive) && block->generation[name] < warp->awaited_generation)
        return STEP_BLOCKED;
    FOR_EACH_LANE (lane, reduces ? lanes : 0)
        operand_write(warp, &instruction->operands[0], lane,
                      block->any[name][warp->awaited_generation & 1]);
    warp->awaited_generation = 0;
    return STEP_DONE;
}

bool block_is_alive(const Block *block) {
    for (unsigned i = 0; i < block->launch->threads / LANES; i++)
        if (block->warps[i].alive)
            return true;
    return false;
}

static Step step_cluster_barrier(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    const Block *block = warp->block;
    (void)lanes;
    warp->cluster_arrivals += (int)HAS(instruction, arrive);
    for (int rank = 0; !HAS(instruction, arrive) && rank < block->module->cluster_blocks; rank++) {
        for (unsigned i = 0; i < block->launch->threads / LANES; i++) {
            const Warp *other = &block->cluster[rank].warps[i];
            if (other->alive && other->cluster_arrivals < warp->cluster_arrivals)
                return STEP_BLOCKED;
        }
    }
    return STEP_DONE;
}

static Step step_map_address(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    const Operand *operands = instruction->operands;
    FOR_EACH_LANE (lane, lanes)
        operand_write(warp, &operands[0], lane,
                      operand_read(warp, &operands[1], lane) % (1 << RANK_SHIFT) |
                          operand_read(warp, &operands[2], lane) << RANK_SHIFT);
    return STEP_DONE;
}

static Step step_shuffle(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    uint64_t values[LANES];
    (void)lanes;
    for (int lane = 0; lane < LANES; lane++) {
        int other = (int)operand_read(warp, &instruction->operands[2], lane) % LANES;
        values[lane] = operand_read(warp, &instruction->operands[1],
                                    HAS(instruction, idx) ? other : lane ^ other);
    }
    memcpy(warp->registers[instruction->operands[0].value], values, sizeof values);
    return STEP_DONE;
}

static Step step_vote(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    if (!strstr(instruction->opcode, ".any"))
        return refuse(warp, instruction, "not emulated");
    uint64_t any = 0;
    FOR_EACH_LANE (lane, lanes)
        any |= operand_read(warp, &instruction->operands[1], lane) & 1;
    FOR_EACH_LANE (lane, lanes)
        operand_write(warp, &instruction->operands[0], lane, any);
    return STEP_DONE;
}

static Step step_elect(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    FOR_EACH_LANE (lane, lanes)
        operand_write(warp, &instruction->operands[0], lane, lane == __builtin_ctz(lanes));
    return STEP_DONE;
}

// Also joins a list of pieces into one register, and splits one.
static Step step_move(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    const Operand *target = &instruction->operands[0];
    const Operand *source = &instruction->operands[1];
    int bits = dtype_bits(instruction->types[0].dtype);
    FOR_EACH_LANE (lane, lanes) {
        uint64_t value = source->count ? 0 : operand_read(warp, source, lane);
        for (int i = 0; i < source->count; i++)
            value |= (operand_read(warp, &source->items[i], lane) &
                      UINT64_MAX >> (64 - bits / source->count))
                     << i * bits / source->count;
        for (int i = 0, count = target->count ? target->count : 1; i < count; i++)
            operand_write(warp, operand_item(target, i), lane,
                          value >> i * bits / count & UINT64_MAX >> (64 - bits / count));
    }
    return STEP_DONE;
}

// A parameter's address may have been held in 32 bits.
static Step step_convert_address(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    const Block *block = warp->block;
    step_move(warp, instruction, lanes);
    FOR_EACH_LANE (lane, strstr(instruction->opcode, ".param") ? lanes : 0)
        for (int i = 0; i < block->module->parameter_count; i++) {
            uintptr_t address = (uintptr_t)block->launch->parameters[i];
            if ((uint32_t)address == operand_read(warp, &instruction->operands[0], lane))
                operand_write(warp, &instruction->operands[0], lane, address);
        }
    return STEP_DONE;
}

WarpAction control_find(const char *name) {
    static const struct {
        const char *name;
        WarpAction action;
    } actions[] = {{"bra", step_branch},        {"ret", step_return},
                   {"exit", step_return},       {"call", step_call},
                   {"bar", step_barrier},       {"shfl", step_shuffle},
                   {"elect", step_elect},       {"vote", step_vote},
                   {"mov", step_move},          {"cvta", step_convert_address},
                   {"fence", step_fence},       {"membar", step_nothing},
                   {"prefetch", step_nothing},  {"setmaxnreg", step_nothing},
                   {"nanosleep", step_nothing}, {"griddepcontrol", step_nothing},
                   {"mapa", step_map_address},  {"barrier", step_cluster_barrier}};
    for (int i = 0; i < COUNT_OF(actions); i++)
        if (!strcmp(name, actions[i].name))
            return actions[i].action;
    return NULL;
}

// The lanes that are furthest behind go first, unless they need the whole warp. That brings them
// together again after a branch.
static Step step_warp(Warp *warp) {
    const Instruction *instructions = warp->block->module->instructions.items;
    int first = warp->next[__builtin_ctz(warp->alive)];
    uint32_t here = 0;
    uint32_t lanes = 0;
    FOR_EACH_LANE (lane, warp->alive) {
        int next = warp->next[lane];
        if (!instructions[next].is_collective &&
            (next < first || instructions[first].is_collective))
            first = next;
    }
    const Instruction *instruction = &instructions[first];
    FOR_EACH_LANE (lane, warp->alive) {
        here |= (uint32_t)(warp->next[lane] == first) << lane;
        lanes |= (uint32_t)(operand_read(warp, &instruction->guard, lane) & 1) << lane;
    }
    Step step = STEP_DONE;
    if (instruction->is_collective && (lanes & here) && (lanes & here) != warp->alive)
        return refuse(warp, instruction, "only some lanes are here");
    if (lanes & here)
        step = instruction->action ? instruction->action(warp, instruction, lanes & here)
                                   : refuse(warp, instruction, "not emulated");
    FOR_EACH_LANE (lane, step == STEP_DONE ? here : 0)
        warp->next[lane]++;
    return step;
}

// Arriving at a barrier can release others, so one idle pass does not yet mean deadlock.
static bool run_warps(Warp *warps, int count, bool backwards) {
    for (int idle_passes = 0; idle_passes < 3;) {
        bool running = false;
        idle_passes++;
        for (int i = 0; i < count; i++) {
            Warp *warp = &warps[backwards ? count - 1 - i : i];
            Step step = STEP_DONE;
            while (warp->alive && (step = step_warp(warp)) == STEP_DONE)
                idle_passes = 0;
            TRY(step != STEP_FAILED);
            running |= warp->alive != 0;
        }
        if (!running)
            return true;
    }
    return fail(warps->block->error, ERROR_INTERNAL, "deadlock: every warp is waiting");
}

static void start_block(Block *block, uint64_t number) {
    const EmulatedLaunch *launch = block->launch;
    const unsigned *grid = launch->grid;
    uint64_t position[] = {number % grid[0], number / grid[0] % grid[1],
                           number / grid[0] / grid[1]};
    block->shared =
        memset(arena_allocate(&block->arena, launch->shared_bytes), 0xff, launch->shared_bytes);
    block->chunks = ARENA_ARRAY(&block->arena, Chunk, launch->shared_bytes / 16 + 1);
    block->mbarriers = ARENA_ARRAY(&block->arena, Mbarrier, launch->shared_bytes / 8);
    for (int i = 0; i < (int)launch->threads / LANES; i++) {
        Warp *warp = &block->warps[i];
        *warp = (Warp){
            .block = block,
            .number = i,
            .alive = UINT32_MAX,
            .local = arena_allocate(&block->arena, (size_t)LANES * LOCAL_BYTES),
            .registers = arena_allocate(&block->arena, sizeof *warp->registers *
                                                           (size_t)block->module->register_count)};
        for (int lane = 0; lane < LANES; lane++) {
            warp->registers[REGISTER_CLUSTER][lane] =
                position[0] / (uint64_t)block->module->cluster_blocks;
            warp->registers[REGISTER_RANK][lane] = (uint64_t)block->rank;
            uint64_t thread = (uint64_t)i * LANES + (uint64_t)lane;
            warp->registers[REGISTER_SHARED][lane] =
                SHARED_BASE + ((uint64_t)block->rank << RANK_SHIFT);
            for (int axis = 0; axis < 3; axis++) {
                warp->registers[REGISTER_THREAD + axis][lane] = thread % launch->block[axis];
                warp->registers[REGISTER_SIDE + axis][lane] = launch->block[axis];
                thread /= launch->block[axis];
                warp->registers[REGISTER_BLOCK + axis][lane] = position[axis];
                warp->registers[REGISTER_GRID + axis][lane] = grid[axis];
            }
        }
    }
}

static bool run_cluster(const Module *module, const EmulatedLaunch *launch, uint64_t number,
                        Error *error) {
    Arena arena = {0};
    int count = module->cluster_blocks, each = (int)launch->threads / LANES;
    Block *blocks = ARENA_ARRAY(&arena, Block, count);
    Warp *warps = ARENA_ARRAY(&arena, Warp, count * each);
    for (int rank = 0; rank < count; rank++) {
        blocks[rank] = (Block){.cluster = blocks,
                               .rank = rank,
                               .warps = warps + (ptrdiff_t)rank * each,
                               .module = module,
                               .launch = launch,
                               .error = error};
        start_block(&blocks[rank], number * (uint64_t)count + (uint64_t)rank);
    }
    bool done = run_warps(warps, count * each, (number + (uint64_t)module->instructions.count) % 2);
    for (int rank = 0; rank < count; rank++)
        arena_release(&blocks[rank].arena);
    arena_release(&arena);
    return done;
}

bool module_run(const Module *module, const EmulatedLaunch *launch, Error *error) {
    const unsigned *grid = launch->grid;
    if (grid[0] % (unsigned)module->cluster_blocks)
        return fail(error, ERROR_INTERNAL, "the grid is not made of whole clusters");
    uint64_t clusters = (uint64_t)(grid[0] / (unsigned)module->cluster_blocks) * grid[1] * grid[2];
    EmulatedLaunch whole = *launch;
    whole.shared_bytes += module->static_shared_bytes;
    for (uint64_t i = 0; i < clusters; i++)
        TRY(run_cluster(module, &whole, i, error));
    return true;
}
