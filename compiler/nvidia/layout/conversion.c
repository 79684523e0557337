// Chooses the shared layout through which one register layout becomes another.
//
// The elements that share a 16-byte chunk decide which instructions each side can use, so a few
// choices are tried: those that vectors, ldmatrix and ldmatrix.trans want, on either side. The
// swizzle is then chosen to avoid bank conflicts on both sides, and the cheapest plan wins.
#include "compiler/nvidia/layout/shared_layout.h"

enum { BANK_BITS = 3 };

typedef struct {
    Layout from;
    Layout to;
    int element_bytes;
    bool store_matrices;
} Problem;

static void take(LinearMap *order, uint32_t bits, int limit) {
    FOR_EACH_BIT (bit, bits & ~linear_support(order))
        if (order->count < limit)
            linear_push(order, bit);
}

static void take_lanes(LinearMap *order, const Layout *layout, int first, int limit) {
    for (int lane = first; lane < LANE_BITS; lane++)
        take(order, layout->threads.columns[lane], limit);
}

// Registers of `side` up to `register_bytes`, then its lanes from `first_lane`.
static LinearMap chunk_for(const Problem *problem, const Layout *side, int register_bytes,
                           int first_lane) {
    uint32_t common = problem->from.registers & problem->to.registers;
    int limit = bits_log2(CHUNK_BYTES / problem->element_bytes);
    int registers = bits_log2(register_bytes) - bits_log2(problem->element_bytes);
    LinearMap chunk = {0};
    take(&chunk, side->pair & common, registers);
    take(&chunk, common, registers);
    take(&chunk, side->pair & side->registers, registers);
    take(&chunk, side->registers, registers);
    take_lanes(&chunk, side, first_lane, limit);
    take(&chunk, layout_bits(&problem->from), limit);
    return chunk;
}

static Conversion with_order(const Problem *problem, const LinearMap *order) {
    Conversion plan = {.shared = shared_plain(bits_below(order->count), problem->element_bytes)};
    LinearMap position = linear_transpose(order);
    plan.shared.offsets = linear_compose(&plan.shared.offsets, &position);
    plan.write = shared_access(&plan.shared, &problem->from, problem->store_matrices);
    plan.read = shared_access(&plan.shared, &problem->to, true);
    return plan;
}

static uint32_t phase_bits(const Conversion *plan, const SharedAccess *access) {
    LinearMap phase = shared_phase(&plan->shared, access);
    return linear_support(&phase);
}

// The writers' lanes get the bank bits themselves. A reader's lane that lies elsewhere is XORed
// into a bank bit that no other of the readers' lanes has.
static Conversion with_chunk(const Problem *problem, const LinearMap *chunk) {
    Conversion plan = with_order(problem, chunk);
    uint32_t writers = phase_bits(&plan, &plan.write);
    uint32_t readers = phase_bits(&plan, &plan.read);
    LinearMap order = *chunk;
    take(&order, writers & readers, LINEAR_MAX_BITS);
    take(&order, writers, LINEAR_MAX_BITS);
    take(&order, readers, LINEAR_MAX_BITS);
    take(&order, layout_bits(&problem->from), LINEAR_MAX_BITS);
    plan = with_order(problem, &order);

    LinearMap within_line = linear_slice(&order, 0, chunk->count + BANK_BITS);
    uint32_t line_bits = linear_support(&within_line);
    uint32_t free_banks = line_bits & ~linear_support(chunk) & ~readers;
    FOR_EACH_BIT (reader, readers & ~line_bits) {
        uint32_t bank = bits_lowest(free_banks, 1);
        free_banks ^= bank;
        plan.shared.offsets.columns[bits_log2(reader)] ^= linear_apply(&plan.shared.offsets, bank);
    }
    return plan;
}

// One unit to issue each instruction, and one for each pass through the banks.
static int access_cost(const SharedLayout *shared, const SharedAccess *access) {
    int bytes = WARP_THREADS * (shared->element_bytes << access->elements.count);
    int passes = (bytes + LINE_BYTES - 1) / LINE_BYTES * shared_conflicts(shared, access);
    return bits_span(access->repeats) * (1 + passes);
}

static int cost(const Conversion *plan) {
    return access_cost(&plan->shared, &plan->write) + access_cost(&plan->shared, &plan->read);
}

static Conversion cheapest(const Problem *problem) {
    static const struct {
        int register_bytes;
        int first_lane;
    } shapes[] = {{16, 0}, {8, 0}, {4, 0}, {2, 2}, {2, 0}};
    Conversion best = {0};
    for (int i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const Layout *side = i % 2 ? &problem->from : &problem->to;
        LinearMap chunk =
            chunk_for(problem, side, shapes[i / 2].register_bytes, shapes[i / 2].first_lane);
        Conversion plan = with_chunk(problem, &chunk);
        if (i == 0 || cost(&plan) < cost(&best))
            best = plan;
    }
    return best;
}

Conversion conversion_plan(const Layout *from, const Layout *to, int element_bytes, int budget,
                           bool has_stmatrix) {
    // What `to` does not hold need not be written.
    Layout written = layout_restrict(from, layout_bits(to) | ~from->registers);
    uint32_t common = written.registers & to->registers;
    uint32_t rounds = 0;
    while (rounds != common && bits_span(layout_bits(&written) & ~rounds) * element_bytes > budget)
        rounds = bits_highest(common, bits_count(rounds) + 1);
    Problem problem = {.from = layout_restrict(&written, ~rounds),
                       .to = layout_restrict(to, ~rounds),
                       .element_bytes = element_bytes,
                       .store_matrices = shared_can_store_matrices(from, has_stmatrix)};
    Conversion plan = cheapest(&problem);
    plan.rounds = rounds;
    return plan;
}
