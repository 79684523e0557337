#include "checker/interpreted.h"

#include "base/random.h"
#include "checker/reference/data.h"

enum { RESIDENT_PROGRAMS = 128 };

bool interpreted_open(InterpretedConfig *interpreted, const Case *tuned, Compiler *compiler,
                      const Target *target, Arguments config, Error *error) {
    *interpreted = (InterpretedConfig){.tuned = tuned};
    Arena *arena = &interpreted->arena;
    Bindings bindings;
    TRY(case_bind_steps(tuned, arena, config, &bindings, error));
    interpreted->steps = ARENA_ARRAY(arena, InterpreterLaunch, bindings.count);
    interpreted->step_count = bindings.count;
    for (int i = 0; i < bindings.count; i++) {
        const Binding *binding = &bindings.items[i];
        if (binding->cuda)
            return fail(error, ERROR_INPUT, "strop does not interpret CUDA kernels");
        const IrFunction *function = compiler_lower(compiler, arena, &binding->call, target, error);
        TRY(function);
        interpreted->steps[i] =
            (InterpreterLaunch){.function = function,
                                .arguments = binding->call.arguments,
                                .grid = {binding->grid[0], binding->grid[1], binding->grid[2]}};
    }
    return true;
}

void interpreted_close(InterpretedConfig *interpreted) {
    host_memory_close(&interpreted->memory);
    arena_release(&interpreted->arena);
}

bool interpreted_reset(InterpretedConfig *interpreted, Error *error) {
    host_memory_close(&interpreted->memory);
    TRY(host_memory_open(&interpreted->memory, interpreted->tuned, error));
    for (int i = 0; i < interpreted->step_count; i++)
        interpreted->steps[i].storages = interpreted->memory.views;
    return true;
}

Hash interpreted_hash_outputs(InterpretedConfig *interpreted) {
    Hash hash = {0};
    for (int i = 0; i < interpreted->tuned->storage_count; i++) {
        HostStorage *storage = &interpreted->memory.storages[i];
        if (case_compared_tensor(interpreted->tuned, i, storage->dtype))
            hash = hash_bytes(hash, host_storage_complete(storage), storage->bytes);
    }
    return hash;
}

// ---- Orders of programs

int64_t launch_program_count(const InterpreterLaunch *launch) {
    return (int64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
}

static int next_corner(int at, int side) {
    return at == 1 && side > 2 ? side - 1 : at + 1;
}

ProgramList programs_at_corners(Arena *arena, const InterpreterLaunch *launch) {
    const int *grid = launch->grid;
    LIST(int64_t) corners = {0};
    for (int z = 0; z < grid[2]; z = next_corner(z, grid[2]))
        for (int y = 0; y < grid[1]; y = next_corner(y, grid[1]))
            for (int x = 0; x < grid[0]; x = next_corner(x, grid[0]))
                LIST_PUSH(arena, &corners, x + grid[0] * (y + (int64_t)grid[1] * z));
    return (ProgramList){corners.items, corners.count};
}

static void list_corners_first(ProgramList corners, int64_t *items, int64_t count) {
    int64_t listed = 0;
    for (; listed < count && listed < corners.count; listed++)
        items[listed] = corners.items[listed];
    for (int64_t number = 0, corner = 0; listed < count; number++) {
        if (corner < corners.count && corners.items[corner] == number)
            corner++;
        else
            items[listed++] = number;
    }
}

ProgramList programs_in_order(Arena *arena, const InterpreterLaunch *launch, ProgramOrder order,
                              int64_t most) {
    int64_t count = launch_program_count(launch) < most ? launch_program_count(launch) : most;
    int64_t *items = ARENA_ARRAY(arena, int64_t, count);
    if (order == PROGRAMS_CORNERS_FIRST) {
        list_corners_first(programs_at_corners(arena, launch), items, count);
        return (ProgramList){items, count};
    }
    Random random = {0};
    for (int64_t first = 0; first < count; first += RESIDENT_PROGRAMS) {
        int size = count - first < RESIDENT_PROGRAMS ? (int)(count - first) : RESIDENT_PROGRAMS;
        int places[RESIDENT_PROGRAMS];
        for (int i = 0; i < size; i++)
            places[i] = order == PROGRAMS_REVERSED ? size - 1 - i : i;
        if (order == PROGRAMS_SHUFFLED)
            random_shuffle(&random, places, size);
        for (int i = 0; i < size; i++)
            items[first + i] = first + places[i];
    }
    return (ProgramList){items, count};
}
