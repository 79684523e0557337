// Loads, stores and atomics. Each batch of lanes is checked and turned into host addresses, with
// masked lanes sent to a dummy, and only then touched.
#include "compiler/interpreter/machine.h"

#include <inttypes.h>
#include <string.h>

enum { BATCH = ACCESS_LANES, SPARSE_BYTES = 8192 };

typedef struct {
    Machine *machine;
    const IrOp *op;
    int element_bytes;
    int first, count; // the lanes of this batch
    bool touches;     // memory, rather than only finding the addresses
    const uint64_t *pointers;
    const uint32_t *mask;
    const Region *region; // of all active lanes; NULL if they differ, or none is active
    void *addresses[BATCH];
    uint64_t dummy;
} Access;

static bool report_fault(const Access *access, const Region *region, uint64_t pointer) {
    Machine *machine = access->machine;
    const int *program = machine->program;
    Arena arena = {0};
    Text text = {.arena = &arena};
    text_format(&text, "program (%d, %d, %d) %s ", program[0], program[1], program[2],
                access->op->code == IR_LOAD ? "reads" : "writes");
    if (!region) {
        text_append(&text, "through a pointer that comes from no tensor");
    } else if (pointer % (uint64_t)access->element_bytes != 0) {
        text_format(&text, "%d bytes of '%s' at a misaligned address", access->element_bytes,
                    region->name);
    } else {
        int64_t size = dtype_bytes(region->tensor->dtype);
        int64_t offset = (int64_t)(pointer - region->origin) - region->tensor->offset;
        text_format(&text, "element %" PRId64 " of '%s', which spans %" PRId64 " elements",
                    (offset - (offset < 0 ? size - 1 : 0)) / size, region->name,
                    (int64_t)region->bytes / size);
    }
    ir_fail_at(&machine->error, ERROR_FAULT, access->op->location, "an access outside the tensors",
               "%s", text.data);
    arena_release(&arena);
    return false;
}

// For the rows of a tile that lie far apart, so that what is between them is not made.
static void announce_runs(const Access *access, const Region *region, int first, int count) {
    const uint64_t *pointers = access->pointers;
    uint64_t size = (uint64_t)access->element_bytes;
    ByteRange runs[BATCH];
    int run_count = 0;
    for (int start = first, end = first + 1; start < first + count; start = end++) {
        if (!access->mask[start])
            continue;
        while (end < first + count && access->mask[end] &&
               pointers[end] == pointers[end - 1] + size)
            end++;
        runs[run_count++] = (ByteRange){pointers[start] - region->origin,
                                        pointers[end - 1] + size - region->origin};
    }
    region->storage.touch(region->storage.context, runs, run_count);
}

VECTORISED static void announce(const Access *access, const Region *region, int first, int count) {
    int64_t lowest = INT64_MAX;
    int64_t highest = -1;
#pragma omp simd reduction(min : lowest) reduction(max : highest)
    for (int i = first; i < first + count; i++) {
        int64_t offset = (int64_t)(access->pointers[i] - region->origin);
        int64_t inactive = (int64_t)access->mask[i] - 1;
        int64_t low = (offset | inactive) & INT64_MAX;
        int64_t high = offset | inactive;
        lowest = low < lowest ? low : lowest;
        highest = high > highest ? high : highest;
    }
    if (highest - lowest > SPARSE_BYTES)
        announce_runs(access, region, first, count);
    else if (highest >= 0)
        region->storage.touch(
            region->storage.context,
            &(ByteRange){(size_t)lowest, (size_t)(highest + access->element_bytes)}, 1);
}

// Translates `count` lanes as pointers into `region`; false if an active one is not.
VECTORISED static bool translate_within(Access *access, const Region *region, int first,
                                        int count) {
    uint64_t size = (uint64_t)access->element_bytes;
    if (!region || region->bytes < size)
        return false;
    const uint64_t *pointers = access->pointers + first;
    const uint32_t *mask = access->mask + first;
    uintptr_t *addresses = (uintptr_t *)access->addresses + first;
    uint64_t low = region->low;
    uint64_t last = region->bytes - size;
    uint64_t shift = (uintptr_t)region->storage.data - region->origin;
    uint64_t dummy = (uintptr_t)&access->dummy;
    uint64_t stray = 0;
#pragma omp simd reduction(| : stray)
    for (int i = 0; i < count; i++) {
        uint64_t active = -(uint64_t)mask[i];
        stray |= active & ((pointers[i] - low > last) | (pointers[i] & (size - 1)));
        addresses[i] = ((pointers[i] + shift) & active) | (dummy & ~active);
    }
    if (stray == 0 && access->touches && region->storage.touch)
        announce(access, region, first, count);
    return stray == 0;
}

static bool translate(Access *access) {
    const Run *run = access->machine->run;
    access->region = region_of(run, access->pointers[0]);
    if (translate_within(access, access->region, 0, access->count))
        return true;
    access->region = NULL;
    for (int i = 0; i < access->count; i++) {
        const Region *region = region_of(run, access->pointers[i]);
        access->addresses[i] = &access->dummy;
        if (access->mask[i] && !translate_within(access, region, i, 1))
            return report_fault(access, region, access->pointers[i]);
    }
    return true;
}

static void note_write(const Access *access, uint8_t *flags, size_t bytes) {
    Machine *machine = access->machine;
    uint8_t flag = access->op->code == IR_STORE ? WRITTEN_BY_STORE : WRITTEN_BY_ATOMIC;
    if (machine->run->mode != WRITES_ARE_COMPARED) {
        EACH_LANE(i, (int)bytes) flags[i] |= flag;
    } else if (flags[0] || memcmp(flags, flags + 1, bytes - 1) != 0) {
        machine->run->hits[machine->position] = true;
    }
}

// Takes neighbouring elements together.
static void note_writes(const Access *access) {
    const uint64_t *pointers = access->pointers;
    uint64_t size = (uint64_t)access->element_bytes;
    if (access->region && !access->region->storage.written)
        return;
    for (int start = 0, end = 1; start < access->count; start = end++) {
        if (!access->mask[start])
            continue;
        while (end < access->count && access->mask[end] &&
               pointers[end] == pointers[end - 1] + size)
            end++;
        const Region *region = region_of(access->machine->run, pointers[start]);
        if (region->storage.written)
            note_write(access, region->storage.written + (pointers[start] - region->origin),
                       (size_t)(end - start) * size);
    }
}

#define BY_ELEMENT_SIZE(bytes, ACTION) \
    switch (bytes) {                   \
    case 1:                            \
        ACTION(uint8_t, uint32_t);     \
        break;                         \
    case 2:                            \
        ACTION(uint16_t, uint32_t);    \
        break;                         \
    case 4:                            \
        ACTION(uint32_t, uint32_t);    \
        break;                         \
    default:                           \
        ACTION(uint64_t, uint64_t);    \
    }

static void load(const Access *access, Tile out) {
#define READ(Element, Wide)             \
    for (int i = 0; i < out.count; i++) \
    ((Wide *)out.data)[i] = *(const Element *)access->addresses[i]
    BY_ELEMENT_SIZE(access->element_bytes, READ)
#undef READ
    tile_decode(out);
}

static void store(const Access *access, Tile values) {
    union {
        uint32_t narrow[BATCH];
        uint64_t wide[BATCH];
    } room;
    Tile encoded = values;
    encoded.data = &room;
    tile_copy(encoded, values);
    tile_encode(encoded);
#define WRITE(Element, Wide)                \
    for (int i = 0; i < encoded.count; i++) \
    *(Element *)access->addresses[i] = (Element)((const Wide *)encoded.data)[i]
    BY_ELEMENT_SIZE(access->element_bytes, WRITE)
#undef WRITE
}

// On failure, `expected` receives what is there.
static bool swap_if_equal(void *address, int bytes, uint64_t *expected, uint64_t wanted) {
    bool swapped;
#define SWAP(Element, Wide)                                                                      \
    do {                                                                                         \
        Element seen = (Element) * expected;                                                     \
        swapped = __atomic_compare_exchange_n((Element *)address, &seen, (Element)wanted, false, \
                                              __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);               \
        *expected = seen;                                                                        \
    } while (0)
    BY_ELEMENT_SIZE(bytes, SWAP)
#undef SWAP
    return swapped;
}

typedef union {
    uint32_t narrow;
    uint64_t wide;
    float fp32;
    double fp64;
} OneLane;

static uint64_t encoded_lane(Tile lane) {
    OneLane room = {0};
    Tile copy = {&room, 1, lane.lane, lane.dtype};
    tile_copy(copy, lane);
    tile_encode(copy);
    return tile_bits(copy, 0);
}

// What an atomic leaves in place of the bits `old`.
static uint64_t updated(IrAtomic atomic, uint64_t old, Tile value) {
    static const IrOpcode OPCODES[] = {
        [IR_ATOMIC_ADD] = IR_ADD,         [IR_ATOMIC_MINIMUM] = IR_MINIMUM,
        [IR_ATOMIC_MAXIMUM] = IR_MAXIMUM, [IR_ATOMIC_AND] = IR_AND,
        [IR_ATOMIC_OR] = IR_OR,           [IR_ATOMIC_XOR] = IR_XOR,
    };
    if (atomic == IR_ATOMIC_EXCHANGE)
        return encoded_lane(value);
    OneLane room = {0};
    Tile lane = {&room, 1, value.lane, value.dtype};
    tile_set_bits(lane, 0, old);
    tile_decode(lane);
    tile_arithmetic(OPCODES[atomic], false, lane, (Tile[]){lane, value});
    return encoded_lane(lane);
}

static void update(const Access *access, Tile out, const Tile *in) {
    for (int lane = 0; lane < access->count; lane++) {
        int i = access->machine->run->launch->reverses_lanes ? access->count - 1 - lane : lane;
        void *address = access->addresses[i];
        Tile value = tile_part(in[1], access->first + i, 1);
        uint64_t old = 0;
        if (access->op->code == IR_COMPARE_AND_SWAP) {
            old = encoded_lane(value);
            swap_if_equal(address, access->element_bytes, &old,
                          encoded_lane(tile_part(in[2], access->first + i, 1)));
        } else if (access->mask[i]) {
            while (!swap_if_equal(address, access->element_bytes, &old,
                                  updated(access->op->attributes.atomic, old, value)))
                continue;
        }
        tile_set_bits(out, i, old);
    }
    tile_decode(out);
}

static const Tile *mask_of(const IrOp *op, const Tile *in) {
    int position = op->code == IR_LOAD ? 1 : 2;
    return op->code != IR_COMPARE_AND_SWAP && op->operand_count > position ? &in[position] : NULL;
}

static void perform(const Access *access, const Tile *in) {
    const IrOp *op = access->op;
    if (op->code != IR_LOAD)
        note_writes(access);
    if (!access->touches)
        return;
    if (op->code == IR_STORE) {
        store(access, tile_part(in[1], access->first, access->count));
        return;
    }
    Tile out = tile_part(in[op->operand_count], access->first, access->count);
    if (op->code != IR_LOAD) {
        update(access, out, in);
        return;
    }
    load(access, out);
    if (op->operand_count > 1)
        tile_select(out, tile_part(in[1], access->first, access->count), out,
                    tile_part(in[2], access->first, access->count));
}

static void read_bits(const Access *access, uint64_t *bits) {
#define READ(Element, Wide)                 \
    for (int i = 0; i < access->count; i++) \
    bits[i] = *(const Element *)access->addresses[i]
    BY_ELEMENT_SIZE(access->element_bytes, READ)
#undef READ
}

static bool perform_observed(const Access *access, const Tile *in) {
    uint64_t before[BATCH], after[BATCH];
    bool changed[BATCH];
    Run *run = access->machine->run;
    bool any_changed = false, writes = access->touches && op_writes(access->op);
    if (writes)
        read_bits(access, before);
    perform(access, in);
    if (writes) {
        read_bits(access, after);
        for (int i = 0; i < access->count; i++)
            any_changed |= changed[i] = before[i] != after[i];
    }
    if (any_changed)
        run->idle_trips = 0;
    return !run->observer.accessed ||
           run->observer.accessed(access->machine,
                                  &(AccessedLanes){access->op, access->first, access->count,
                                                   access->pointers, access->mask,
                                                   writes ? changed : NULL});
}

bool machine_access(Machine *machine, const IrOp *op, const Tile *in) {
    static const uint32_t ALL[BATCH] = {[0 ... BATCH - 1] = 1};
    const Tile *mask = mask_of(op, in);
    Access access;
    access.machine = machine;
    access.op = op;
    access.element_bytes = dtype_bytes(op->operands[0]->type.dtype);
    access.dummy = 0;
    const Run *run = machine->run;
    access.touches =
        op->code == IR_LOAD ? in[op->operand_count].count > 0 : run->mode == WRITES_HAPPEN;
    bool backwards = run->launch->reverses_lanes && op->code != IR_STORE && in->count > BATCH;
    for (int done = 0; done < in->count; done += BATCH) {
        access.first = backwards ? in->count - BATCH - done : done;
        access.count = in->count < BATCH ? in->count : BATCH;
        access.pointers = (const uint64_t *)in->data + access.first;
        access.mask = mask ? (const uint32_t *)mask->data + access.first : ALL;
        TRY(translate(&access));
        if (run->observer.accessed || (run->turns && op->code != IR_LOAD))
            TRY(perform_observed(&access, in));
        else
            perform(&access, in);
    }
    return true;
}
