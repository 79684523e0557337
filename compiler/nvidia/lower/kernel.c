// The kernel's entry: its parameters, warp specialisation into producer and consumers, and the loop
// of a persistent kernel over its programs.
#include "compiler/mlir/elementwise.h"
#include "compiler/nvidia/lower/instructions.h"

#include <mlir-c/BuiltinAttributes.h>

enum { SHARED_ADDRESS_SPACE = 3 };

static void set_attribute(const Lowering *lowering, MlirOperation function, const char *name,
                          const char *text) {
    MlirAttribute value = mlirAttributeParseGet(emitter_context(lowering->emitter),
                                                mlirStringRefCreateFromCString(text));
    mlirOperationSetAttributeByName(function, mlirStringRefCreateFromCString(name), value);
}

static void describe_kernel(const Lowering *lowering, MlirOperation function, int parameter_count) {
    const Plan *plan = lowering->plan;
    Arena *arena = lowering->arena;
    set_attribute(lowering, function, "nvvm.kernel", "unit");
    set_attribute(lowering, function, "nvvm.reqntid",
                  arena_format(arena, "array<i32: %d>", plan->threads));
    if (plan->is_paired)
        set_attribute(lowering, function, "nvvm.cluster_dim", "array<i32: 2, 1, 1>");
    if (plan->entry_registers)
        set_attribute(lowering, function, "nvvm.maxnreg",
                      arena_format(arena, "%d : i32", plan->entry_registers));
    else if (plan->options->spends_registers)
        set_attribute(lowering, function, "nvvm.minctasm", "1 : i32");
    if (!plan->tensor_maps.count)
        return;
    Text attributes = {.arena = arena};
    for (int i = 0; i < parameter_count; i++) {
        int map = i - plan->function->body->argument_count;
        text_format(
            &attributes, "%s{%s}", i ? ", " : "[",
            map >= 0 && map < plan->tensor_maps.count
                ? "llvm.align = 64 : i32, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant"
                : "");
    }
    text_append(&attributes, "]");
    set_attribute(lowering, function, "arg_attrs", attributes.data);
}

// The source's parameters, then the tensor maps, then the grid if blocks are not programs.
static void begin_function(Lowering *lowering, const char *name) {
    const Plan *plan = lowering->plan;
    const IrBlock *body = plan->function->body;
    Emitter *emitter = lowering->emitter;
    bool takes_grid = plan->is_persistent || plan->options->passes_grid;
    LIST(MlirType) types = {0};
    for (int i = 0; i < body->argument_count; i++)
        LIST_PUSH(lowering->arena, &types, elementwise_type(emitter, body->arguments[i]->type, 1));
    for (int i = 0; i < plan->tensor_maps.count; i++)
        LIST_PUSH(lowering->arena, &types, emit_pointer_type(emitter, 0));
    for (int axis = 0; takes_grid && axis < 3; axis++)
        LIST_PUSH(lowering->arena, &types, word_type(lowering));
    MlirValue *arguments = ARENA_ARRAY(lowering->arena, MlirValue, types.count);
    describe_kernel(
        lowering,
        emit_function(emitter, name, emit_void_type(emitter), types.items, types.count, arguments),
        types.count);

    for (int i = 0; i < body->argument_count; i++)
        value_define_scalar(lowering, body->arguments[i], *arguments++);
    lowering->tensor_maps = arguments;
    for (int i = 0; i < plan->tensor_maps.count; i++, arguments++)
        *arguments =
            emit_convert(emitter, "llvm.ptrtoint", *arguments, emit_integer_type(emitter, 64));
    for (int axis = 0; axis < 3; axis++) {
        lowering->program[axis] =
            special_register(lowering, arena_format(lowering->arena, "ctaid.%c", 'x' + axis));
        lowering->grid[axis] =
            takes_grid ? arguments[axis]
                       : special_register(lowering,
                                          arena_format(lowering->arena, "nctaid.%c", 'x' + axis));
    }
}

// The first lane's value, which ptxas knows to be uniform.
static MlirValue same_in_warp(const Lowering *lowering, MlirValue value) {
    MlirValue operands[] = {int_constant(lowering, -1), value, int_constant(lowering, 0),
                            int_constant(lowering, WARP_THREADS - 1)};
    return emit_call(lowering->emitter, "llvm.nvvm.shfl.sync.idx.i32", word_type(lowering),
                     operands, 4);
}

static void find_thread(Lowering *lowering) {
    Emitter *emitter = lowering->emitter;
    lowering->thread = lowering->warp_thread = special_register(lowering, "tid.x");
    if (lowering->plan->has_wgmma || lowering->plan->has_producer) {
        MlirValue warp = same_in_warp(
            lowering, int_op_constant(lowering, "llvm.lshr", lowering->thread, LANE_BITS));
        lowering->warp_thread = int_op_constant(lowering, "llvm.shl", warp, LANE_BITS);
    }
    MlirValue shared =
        emit_global(emitter, "shared_memory", SHARED_ADDRESS_SPACE, STAGE_ALIGNMENT, NULL, 0);
    lowering->shared_base = emit_convert(emitter, "llvm.ptrtoint", shared, word_type(lowering));
}

static void lower_program(Lowering *lowering) {
    scope_open(lowering);
    const ScheduledKernel *kernel = lowering->kernel;
    gpu_lower_steps(lowering, lowering->is_producer ? &kernel->producers[lowering->role->index]
                                                    : &kernel->consumers);
    scope_close(lowering);
}

// A persistent block runs programs in a grid-stride loop.
static void lower_programs(Lowering *lowering) {
    Emitter *emitter = lowering->emitter;
    if (!lowering->plan->is_persistent) {
        lower_program(lowering);
        return;
    }
    const MlirValue *grid = lowering->grid;
    MlirValue total = emit_binary(emitter, "llvm.mul",
                                  emit_binary(emitter, "llvm.mul", grid[0], grid[1]), grid[2]);
    MlirValue first = special_register(lowering, "ctaid.x");
    MlirValue number;
    hazards_enter_loop(lowering, NULL);
    EmitLoop *loop = emit_loop_begin(emitter, &first, 1, &number);
    emit_loop_test(emitter, loop, emit_compare_integers(emitter, LLVMIntULT, number, total));
    hazards_next_part(lowering);
    select_program(lowering, number);
    if (lowering->plan->is_paired)
        cluster_begin_program(lowering, number, total);
    lower_program(lowering);
    MlirValue next = int_add(lowering, number, special_register(lowering, "nctaid.x"));
    emit_loop_end(emitter, loop, &next);
    hazards_leave(lowering);
}

static void set_registers(Lowering *lowering, const char *direction, int count) {
    if (count)
        ptx_statement(lowering, arena_format(lowering->arena, "setmaxnreg.%s.sync.aligned.u32 %d;",
                                             direction, count));
}

static void prefetch_tensor_maps(Lowering *lowering) {
    Leader leader = producer_begin_alone(lowering, 0);
    for (int i = 0; i < lowering->plan->tensor_maps.count; i++) {
        Ptx ptx = {.lowering = lowering};
        ptx_finish(&ptx, NULL, "prefetch.tensormap [%s];",
                   ptx_input(&ptx, lowering->tensor_maps[i]));
    }
    producer_end_leader(lowering, leader);
}

static void lower_role(Lowering *lowering, const ProducerRole *role) {
    Lowering producer = *lowering;
    producer.is_producer = true;
    producer.role = role;
    producer.bindings = bindings_copy(lowering);
    Leader leader = role->thread_bits || elects_for_each_stage(lowering->plan, role)
                        ? (Leader){0}
                        : producer_begin_leader(&producer, role->first_warp);
    if (role->issues_tma)
        prefetch_tensor_maps(&producer);
    lower_programs(&producer);
    if (role->thread_bits)
        ptx_statement(&producer, "cp.async.wait_all;");
    producer_end_leader(&producer, leader);
    lowering->failed |= producer.failed;
}

// Lowers the roles from `first` on.
static void lower_roles(Lowering *lowering, int first) {
    const Plan *plan = lowering->plan;
    const ProducerRole *role = &plan->roles.items[first];
    if (plan->roles.count == 1) {
        lower_role(lowering, role);
        return;
    }
    int start = (1 << plan->thread_bits) + role->first_warp * WARP_THREADS;
    MlirValue place = int_add_constant(lowering, lowering->warp_thread, -start);
    EmitBranch *branch =
        emit_if(lowering->emitter,
                int_compare_constant(lowering, LLVMIntULT, place, 1 << role->thread_bits));
    lower_role(lowering, role);
    if (first + 1 < plan->roles.count) {
        emit_else(lowering->emitter, branch, NULL, 0);
        lower_roles(lowering, first + 1);
    }
    emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
}

static void lower_warp_specialised(Lowering *lowering) {
    const Plan *plan = lowering->plan;
    for (int i = 0; i < lowering->kernel->initial_count; i++)
        buffer_take(lowering, lowering->kernel->buffers.items[i]);
    mbarriers_create(lowering);
    tensor_maps_begin(lowering);
    EmitBranch *roles =
        emit_if(lowering->emitter, int_compare_constant(lowering, LLVMIntUGE, lowering->warp_thread,
                                                        1 << plan->thread_bits));
    set_registers(lowering, "dec", plan->producer_registers);
    lower_roles(lowering, 0);
    emit_else(lowering->emitter, roles, NULL, 0);
    set_registers(lowering, "inc", plan->consumer_registers);
    turns_begin(lowering);
    lower_programs(lowering);
    turns_end(lowering);
    if (plan->tma_stores.count && !plan->has_storer)
        ptx_statement(lowering, "cp.async.bulk.wait_group.read 0;");
    // A block's mbarriers must outlast the peer's last arrival at them. The producer's threads
    // arrive by exiting: waiting here too would cost them their uniform registers.
    if (plan->is_paired)
        cluster_barrier(lowering);
    if (!lowering->failed)
        emit_end_if(lowering->emitter, roles, NULL, 0, NULL);
}

bool gpu_lower_kernel(const ScheduledKernel *kernel, Emitter *emitter, const char *name,
                      int *shared_bytes, Error *error) {
    const Plan *plan = kernel->plan;
    Lowering lowering = {
        .arena = plan->arena,
        .kernel = kernel,
        .load_groups = ARENA_ARRAY(plan->arena, LoadGroupState, plan->load_group_count),
        .cp_async = ARENA_ARRAY(plan->arena, struct CpAsyncLoop *, plan->loops.count),
        .plan = plan,
        .shared = {.plan = plan},
        .emitter = emitter,
        .error = error,
        .bindings = ARENA_ARRAY(plan->arena, Binding, plan->function->value_count)};
    hazards_begin(&lowering);
    begin_function(&lowering, name);
    find_thread(&lowering);
    if (plan->order.is_sorted)
        select_sorted_program(&lowering);
    if (plan->has_producer)
        lower_warp_specialised(&lowering);
    else
        lower_programs(&lowering);
    *shared_bytes = lowering.shared.peak;
    TRY(!lowering.failed);
    emit_return(emitter, NULL);
    place_barriers(&lowering);
    return true;
}
