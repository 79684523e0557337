// Tensor maps for strides that only the running kernel knows, such as loaded ones.
//
// A map depends on nothing but its box and its stride. So the module keeps a table with a place for
// every stride, which the first thread to need one fills from a template. An entry never changes
// again: blocks, streams and later launches all share it, and the launch needs no workspace.
// Acquiring one costs a block about a microsecond, which a long loop or a second tile repays.
#include "compiler/nvidia/lower/instructions.h"

enum { MAP_BYTES = 128, ENTRIES = TABLED_STRIDE_BYTES / CHUNK_BYTES, STATE_BYTES = 4 };

void tensor_maps_begin(Lowering *lowering) {
    int count = lowering->plan->tabled_count;
    lowering->tabled_entries = ARENA_ARRAY(lowering->arena, MlirValue, count);
    for (int i = 0; i < count; i++)
        lowering->tabled_entries[i] = variable_create(lowering, int_constant(lowering, -1));
}

// The maps, and after them their states: 0 for empty, 1 while being filled, 2 for ready.
static MlirValue table_of(const Lowering *lowering, const TensorMap *map) {
    const char *name =
        arena_format(lowering->arena, "tensor_maps_%dx%dx%d_%d_%d", map->box[1], map->box[0],
                     map->element_bytes, map->swizzle_bytes, map->data_type);
    MlirValue table = emit_global(lowering->emitter, name, 1, MAP_BYTES, NULL,
                                  (size_t)ENTRIES * (MAP_BYTES + STATE_BYTES));
    return emit_convert(lowering->emitter, "llvm.ptrtoint", table,
                        emit_integer_type(lowering->emitter, 64));
}

static void acquire_entry(Lowering *lowering, MlirValue entry, MlirValue state, MlirValue template,
                          MlirValue stride) {
    Text copy = {.arena = lowering->arena};
    for (int at = 0; at < MAP_BYTES; at += (int)sizeof(uint64_t))
        text_format(&copy, "ld.u64 word, [$2 + %1$d]; st.global.u64 [$0 + %1$d], word; ", at);
    Ptx ptx = {.lowering = lowering};
    ptx_inputs(&ptx, (MlirValue[]){entry, state, template, stride}, 4);
    ptx_finish(&ptx, NULL,
               "{ .reg .pred other; .reg .b32 state; .reg .b64 word; "
               "look: ld.acquire.gpu.global.u32 state, [$1]; "
               "setp.eq.u32 other, state, 2; @other bra ready; "
               "atom.relaxed.gpu.global.cas.b32 state, [$1], 0, 1; "
               "setp.ne.u32 other, state, 0; @other bra look; %s"
               "tensormap.replace.tile.global_stride.global.b1024.b64 [$0], 0, $3; "
               "fence.proxy.tensormap::generic.release.gpu; "
               "st.release.gpu.global.u32 [$1], 2; "
               "ready: fence.proxy.tensormap::generic.acquire.gpu [$0], 128; }",
               copy.data);
}

MlirValue tensor_map_of(Lowering *lowering, const TmaTile *tma) {
    Emitter *emitter = lowering->emitter;
    MlirValue given = lowering->tensor_maps[tma->tensor_map];
    if (!tma->is_tabled)
        return given;
    MlirValue table = table_of(lowering, &lowering->plan->tensor_maps.items[tma->tensor_map]);
    MlirValue stride = stride_value(lowering, tma->axes.items[1].stride);
    MlirValue number = int_op_constant(lowering, "llvm.lshr", stride, bits_log2(CHUNK_BYTES));
    MlirValue entry =
        int_add(lowering, table, int_op_constant(lowering, "llvm.mul", number, MAP_BYTES));
    MlirValue last = lowering->tabled_entries[tma->tabled_index];
    EmitBranch *branch =
        emit_if(emitter, emit_compare_integers(emitter, LLVMIntNE, variable_get(lowering, last),
                                               int_narrow(lowering, number)));
    MlirValue states = int_add_constant(lowering, table, (int64_t)ENTRIES * MAP_BYTES);
    acquire_entry(
        lowering, entry,
        int_add(lowering, states, int_op_constant(lowering, "llvm.mul", number, STATE_BYTES)),
        given, stride);
    variable_set(lowering, last, int_narrow(lowering, number));
    emit_end_if(emitter, branch, NULL, 0, NULL);
    return entry;
}
