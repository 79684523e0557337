// Prepares a launch and spreads its programs over threads.
#include "compiler/interpreter/machine.h"

#include "base/clock.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#define OTHER_REFERENCES "give the spec a \"reference\" of kind \"c\", \"python\" or \"files\""

bool interpreter_accepts(const IrFunction *function, Error *error) {
    IR_WALK (op, function->body) {
        if (op->code == IR_ASSEMBLY)
            return ir_fail_at(error, ERROR_INPUT, op->location, NULL,
                              "the interpreter cannot run inline PTX: " OTHER_REFERENCES);
        if (op->code == IR_LIBRARY_CALL && !ir_library_find(op->attributes.text))
            return ir_fail_at(error, ERROR_INPUT, op->location, NULL,
                              "the interpreter lacks the libdevice function %s: " OTHER_REFERENCES,
                              op->attributes.text);
    }
    return true;
}

bool interpreter_takes_slots(const IrFunction *function) {
    Arena arena = {0};
    const bool *follows = slice_from_atomics(&arena, function);
    bool takes = false;
    IR_WALK (op, function->body) {
        if (op->code != IR_STORE)
            continue;
        const IrValue *mask = ir_memory_mask(op);
        bool value = follows[op->operands[1]->id], place = follows[op->operands[0]->id];
        takes |= value ? !place : place || (mask && follows[mask->id]);
    }
    arena_release(&arena);
    return takes;
}

static bool describe_region(Region *region, int parameter, Error *error) {
    Extent extent = extent_of(region->tensor);
    if (extent.begin < 0 || (uint64_t)extent.end > region->storage.bytes)
        return fail(error, ERROR_INPUT, "tensor '%s' does not fit in its storage", region->name);
    region->origin = ((uint64_t)(parameter + 1) << POINTER_TAG_SHIFT) + POINTER_BIAS;
    region->low = region->origin + (uint64_t)extent.begin;
    region->bytes = (uint64_t)(extent.end - extent.begin);
    return true;
}

static bool bind_arguments(Arena *arena, Run *run, Error *error) {
    const InterpreterLaunch *launch = run->launch;
    const IrFunction *function = launch->function;
    int count = function->body->argument_count;
    int storage_count = 0;
    run->regions = ARENA_ARRAY(arena, Region, count);
    run->values = ARENA_ARRAY(arena, uint64_t, count);
    for (int i = 0; i < count; i++) {
        const Tensor *tensor = run->origins.tensors[i];
        if (!tensor)
            continue;
        run->regions[i] = (Region){.name = function->parameters[i].name,
                                   .tensor = tensor,
                                   .storage = launch->storages[tensor->storage]};
        TRY(describe_region(&run->regions[i], i, error));
        if (tensor->storage >= storage_count)
            storage_count = tensor->storage + 1;
    }
    // With every storage at address 0, a pointer's value is its offset.
    const uint64_t *addresses = ARENA_ARRAY(arena, uint64_t, storage_count);
    TRY(parameters_bind(function->parameters, count, launch->arguments, addresses, run->values,
                        error));
    for (int i = 0; i < count; i++)
        run->values[i] += run->regions[i].origin;
    return true;
}

bool run_prepare(Arena *arena, const InterpreterLaunch *launch, Run *run, Error *error) {
    const int *grid = launch->grid;
    *run = (Run){.launch = launch, .failed_position = INT64_MAX, .error = error};
    run->deadline = launch->timeout > 0 ? clock_now() + launch->timeout : 0;
    run->program_count =
        launch->programs ? launch->programs->count : (int64_t)grid[0] * grid[1] * grid[2];
    return interpreter_accepts(launch->function, error) &&
           origins_find(arena, launch->function, launch->arguments, &run->origins, error) &&
           bind_arguments(arena, run, error);
}

static int64_t program_at(const Run *run, int64_t position) {
    return run->launch->programs ? run->launch->programs->items[position] : position;
}

static void machine_start(Arena *arena, Machine *machine) {
    const Run *run = machine->run;
    const IrFunction *function = run->launch->function;
    machine->operands = ARENA_ARRAY(arena, Tile, run->plan.most_values);
    machine->tiles = ARENA_ARRAY(arena, Tile, function->value_count);
    for (int id = 0; id < function->value_count; id++) {
        const Place *place = &run->plan.places[id];
        machine->tiles[id] =
            (Tile){machine->frame + place->offset, place->count, place->lane, place->dtype};
    }
    for (int i = 0; i < function->body->argument_count; i++) {
        Tile tile = machine_tile(machine, function->body->arguments[i]);
        if (tile.count == 0)
            continue;
        tile_set_bits(tile, 0, run->values[i]);
        tile_decode(tile);
    }
}

static bool run_programs(Machine *machine, int64_t batch) {
    Run *run = machine->run;
    const int *grid = run->launch->grid;
    for (;;) {
        int64_t first = __atomic_fetch_add(&run->next_position, batch, __ATOMIC_RELAXED);
        for (machine->position = first; machine->position < first + batch; machine->position++) {
            if (machine->position >= run->program_count)
                return true;
            int64_t number = program_at(run, machine->position);
            machine->program[0] = (int)(number % grid[0]);
            machine->program[1] = (int)(number / grid[0] % grid[1]);
            machine->program[2] = (int)(number / grid[0] / grid[1]);
            machine->segment = machine->seen = 0;
            TRY(machine_run(machine, &run->plan.body));
            TRY(!run->turns || turns_end_program(machine));
        }
    }
}

// Of the programs that fail, the earliest gives the error.
void run_thread(Run *run, int64_t batch) {
    Arena arena = {0};
    size_t bytes = run->plan.frame_bytes, label_bytes = run->observer.has_labels ? bytes : 0;
    Machine machine = {.run = run, .frame = aligned_alloc(64, bytes + label_bytes + 64)};
    bool done = false;
    if (machine.frame) {
        memset(machine.frame + bytes, 0, label_bytes);
        machine_start(&arena, &machine);
        done = run_programs(&machine, batch);
    } else {
        fail(&machine.error, ERROR_MISSING, "the interpreter needs %zu bytes for each thread",
             run->plan.frame_bytes);
    }
#pragma omp critical(interpreter_failure)
    if (!done && machine.error.kind != ERROR_NONE && machine.position < run->failed_position) {
        *run->error = machine.error;
        __atomic_store_n(&run->failed_position, machine.position, __ATOMIC_RELAXED);
    }
    free(machine.frame);
    arena_release(&arena);
}

bool run_execute(Arena *arena, Run *run, const Slice *slice, WriteMode mode) {
    if (run->program_count <= 0)
        return true;
    run->mode = mode;
    run->plan = plan_create(arena, run->launch->function, slice);
    if (run->launch->work_limit || run->observer.state ||
        (!slice && (interpreter_takes_slots(run->launch->function) ||
                    interpreter_programs_wait(run->launch->function)))) {
        turns_run(arena, run);
        return run->failed_position == INT64_MAX;
    }
    int threads = run->launch->threads > 0 ? run->launch->threads : omp_get_max_threads();
    if (threads > run->program_count)
        threads = (int)run->program_count;
    int64_t batch = 1 + run->program_count / ((int64_t)threads * 256);
#pragma omp parallel num_threads(threads)
    run_thread(run, batch);
    return run->failed_position == INT64_MAX;
}

bool interpreter_run(const InterpreterLaunch *launch, Error *error) {
    Arena arena = {0};
    Run run;
    bool done =
        run_prepare(&arena, launch, &run, error) && run_execute(&arena, &run, NULL, WRITES_HAPPEN);
    arena_release(&arena);
    return done;
}

void run_copy_written(Arena *arena, Run *run) {
    StorageSet written = run->origins.written;
    for (int i = 0; i < run->launch->function->body->argument_count; i++) {
        Region *region = &run->regions[i];
        if (!region->tensor || !(written & storage_set_of(region->tensor->storage)))
            continue;
        const Region *alias = run->regions;
        while (!alias->tensor || alias->tensor->storage != region->tensor->storage)
            alias++;
        InterpreterStorage *storage = &region->storage;
        if (storage->touch && storage->bytes > 0)
            storage->touch(storage->context, &(ByteRange){0, storage->bytes}, 1);
        storage->data = alias != region ? alias->storage.data
                                        : arena_copy(arena, storage->data, storage->bytes);
    }
}

static const Slice *slice_writes(Arena *arena, const Run *run) {
    return slice_addresses(arena, run->launch->function, &run->origins, 0, run->origins.written);
}

bool interpreter_mark_writes(const InterpreterLaunch *launch, Error *error) {
    Arena arena = {0};
    Run run;
    bool done = run_prepare(&arena, launch, &run, error);
    if (done) {
        const Slice *slice = slice_writes(&arena, &run);
        if (!slice)
            run_copy_written(&arena, &run);
        done = run_execute(&arena, &run, slice, slice ? WRITES_ARE_MARKED : WRITES_HAPPEN);
    }
    arena_release(&arena);
    return done;
}

static int compare_programs(const void *left, const void *right) {
    int64_t difference = *(const int64_t *)left - *(const int64_t *)right;
    return (difference > 0) - (difference < 0);
}

static ProgramList list_hits(Arena *arena, const Run *run) {
    LIST(int64_t) programs = {0};
    for (int64_t position = 0; position < run->program_count; position++)
        if (!run->hits || run->hits[position])
            LIST_PUSH(arena, &programs, program_at(run, position));
    if (programs.count > 1)
        qsort(programs.items, (size_t)programs.count, sizeof(int64_t), compare_programs);
    return (ProgramList){programs.items, programs.count};
}

bool interpreter_find_writers(Arena *arena, const InterpreterLaunch *launch, ProgramList *writers,
                              Error *error) {
    Arena scratch = {0};
    Run run;
    bool done = run_prepare(&scratch, launch, &run, error);
    const Slice *slice = done ? slice_writes(&scratch, &run) : NULL;
    if (slice) {
        run.hits = ARENA_ARRAY(&scratch, bool, run.program_count);
        done = run_execute(&scratch, &run, slice, WRITES_ARE_COMPARED);
    }
    if (done)
        *writers = list_hits(arena, &run);
    arena_release(&scratch);
    return done;
}
