// Seeded properties of the layout algebra, and conversion plans run on a model of the hardware.
#include "tests/unit/unit.h"

#include "base/random.h"
#include "compiler/nvidia/layout/shared_layout.h"

enum { TRIALS = 400, UNWRITTEN = -1 };

static LinearMap random_map(Random *random, int count) {
    LinearMap map = {0};
    for (int i = 0; i < count; i++)
        linear_push(&map, (uint32_t)random_below(random, 1 << count));
    return map;
}

static LinearMap random_permutation(Random *random, int count) {
    LinearMap map = linear_from_bits(bits_below(count));
    for (int i = count - 1; i > 0; i--) {
        int other = random_below(random, i + 1);
        uint32_t column = map.columns[i];
        map.columns[i] = map.columns[other];
        map.columns[other] = column;
    }
    return map;
}

static Layout random_layout(Random *random, int bits, int thread_bits) {
    LinearMap order = random_permutation(random, bits);
    Layout layout = layout_blocked(&order, 1 << random_below(random, 4), thread_bits);
    if (random_below(random, 3) == 0)
        layout = layout_with_registers(&layout, 1U << random_below(random, bits));
    return layout;
}

TEST(linear_maps_add_and_compose) {
    Random random = {1};
    for (int differential = 0; differential < TRIALS; differential++) {
        int count = 1 + random_below(&random, 16);
        LinearMap outer = random_map(&random, count);
        LinearMap inner = random_map(&random, count);
        LinearMap composed = linear_compose(&outer, &inner);
        uint32_t x = (uint32_t)random_below(&random, 1 << count);
        uint32_t y = (uint32_t)random_below(&random, 1 << count);
        assert_int_equal(linear_apply(&inner, x ^ y),
                         linear_apply(&inner, x) ^ linear_apply(&inner, y));
        assert_int_equal(linear_apply(&composed, x), linear_apply(&outer, linear_apply(&inner, x)));
    }
}

TEST(linear_rank_counts_the_image) {
    Random random = {2};
    for (int differential = 0; differential < TRIALS; differential++) {
        LinearMap map = random_map(&random, 6);
        uint64_t image = 0;
        for (uint32_t x = 0; x < 64; x++)
            image |= 1ULL << linear_apply(&map, x);
        assert_int_equal(1 << linear_rank(&map), __builtin_popcountll(image));
    }
}

TEST(linear_transpose_undoes_a_permutation) {
    Random random = {3};
    for (int differential = 0; differential < TRIALS; differential++) {
        int count = 1 + random_below(&random, 20);
        LinearMap map = random_permutation(&random, count);
        LinearMap inverse = linear_transpose(&map);
        LinearMap product = linear_compose(&inverse, &map);
        LinearMap identity = linear_from_bits(bits_below(count));
        assert_true(linear_equal(&product, &identity));
    }
}

TEST(layouts_give_each_element_one_owner) {
    Random random = {4};
    for (int differential = 0; differential < TRIALS; differential++) {
        int bits = 1 + random_below(&random, 12);
        Layout other = random_layout(&random, bits, LANE_BITS + random_below(&random, 4));
        LinearMap order = random_permutation(&random, bits);
        Layout layout = differential % 2 ? other : layout_blocked_near(&order, 2, 2, &other);
        int *owners = ARENA_ARRAY(arena, int, 1 << bits);
        FOR_EACH_SUBSET (thread,
                         bits_below(layout.threads.count) & ~linear_ignored(&layout.threads))
            FOR_EACH_SUBSET (index, layout.registers)
                owners[index | linear_apply(&layout.threads, thread)]++;
        for (int i = 0; i < 1 << bits; i++)
            assert_int_equal(owners[i], 1);
    }
}

TEST(panels_follow_the_hardware_swizzle) {
    for (int width = 32; width <= 512; width *= 2) {
        int column_bits = bits_log2(width / 2);
        SharedLayout shared = shared_panels(bits_below(column_bits), 63U << column_bits, 2);
        uint32_t panel = width < 128 ? (uint32_t)width : 128;
        assert_int_equal(shared.swizzle_bytes, panel);
        for (uint32_t index = 0; index < 64U << column_bits; index++) {
            uint32_t byte = 2 * (index & bits_below(column_bits));
            uint32_t plain =
                byte / panel * 64 * panel + (index >> column_bits) * panel + byte % panel;
            assert_int_equal(linear_apply(&shared.offsets, index),
                             plain ^ (plain >> 7 & (panel / 16 - 1)) << 4);
        }
    }
}

// The offset that byte `byte` of a thread's registers is moved to or from, as PTX defines each
// instruction.
static uint32_t hardware_offset(const SharedLayout *shared, const SharedAccess *access,
                                uint32_t repeat, uint32_t thread, uint32_t byte) {
    uint32_t lane = thread % WARP_THREADS;
    uint32_t supplier = thread;
    uint32_t within = byte;
    if (access->kind == ACCESS_MATRIX) {
        supplier = thread - lane + byte / 4 * 8 + lane / 4;
        within = lane % 4 * 4 + byte % 4;
    } else if (access->kind == ACCESS_TRANSPOSED) {
        supplier = thread - lane + byte / 4 * 8 + lane % 4 * 2 + byte % 4 / 2;
        within = lane / 4 * 2 + byte % 2;
    }
    uint32_t address =
        linear_apply(&shared->offsets, repeat | linear_apply(&access->threads, supplier));
    assert_int_equal(address % (access->kind == ACCESS_VECTOR
                                    ? shared->element_bytes << access->elements.count
                                    : 16),
                     0);
    assert_in_range(address + within, 0, shared->bytes - 1);
    return address + within;
}

// Memory holds, for each byte, which byte of which element it is.
static void run_access(const SharedLayout *shared, const SharedAccess *access, const Layout *layout,
                       uint32_t round, int *memory, bool writes) {
    uint32_t size = (uint32_t)shared->element_bytes;
    for (uint32_t thread = 0; thread < 1U << layout->threads.count; thread++) {
        FOR_EACH_SUBSET (repeat, access->repeats) {
            for (uint32_t byte = 0; byte < size << access->elements.count; byte++) {
                uint32_t element = round | repeat | linear_apply(&access->elements, byte / size) |
                                   linear_apply(&layout->threads, thread);
                int *cell = &memory[hardware_offset(shared, access, repeat, thread, byte)];
                if (writes)
                    *cell = (int)(element * size + byte % size);
                else if (*cell != (int)(element * size + byte % size))
                    fail_msg("thread %u reads %d for element %u", thread, *cell, element);
            }
        }
    }
}

static void run_conversion(Arena *arena, const Conversion *plan, const Layout *from,
                           const Layout *to) {
    assert_int_equal(plan->rounds | plan->read.repeats | linear_support(&plan->read.elements),
                     to->registers);
    int *memory = ARENA_ARRAY(arena, int, plan->shared.bytes);
    FOR_EACH_SUBSET (round, plan->rounds) {
        memset(memory, UNWRITTEN, sizeof(int) * (size_t)plan->shared.bytes);
        run_access(&plan->shared, &plan->write, from, round, memory, true);
        run_access(&plan->shared, &plan->read, to, round, memory, false);
    }
}

TEST(conversions_deliver_every_element) {
    Random random = {5};
    int kinds[3] = {0};
    for (int differential = 0; differential < TRIALS; differential++) {
        int bits = 1 + random_below(&random, 12);
        int thread_bits = LANE_BITS + random_below(&random, 3);
        Layout from = random_layout(&random, bits, thread_bits);
        Layout to = random_layout(&random, bits, thread_bits);
        Conversion plan = conversion_plan(&from, &to, 1 << random_below(&random, 4),
                                          256 << random_below(&random, 8), differential % 2);
        run_conversion(arena, &plan, &from, &to);
        kinds[plan.write.kind]++;
        kinds[plan.read.kind]++;
    }
    assert_true(kinds[ACCESS_VECTOR] && kinds[ACCESS_MATRIX] && kinds[ACCESS_TRANSPOSED]);
}

// 64 rows of 64 columns over four warps, as wgmma leaves them.
static const Layout ACCUMULATOR = {.threads = {7, {2, 4, 64, 128, 256, 1024, 2048}},
                                   .registers = 1 | 8 | 16 | 32 | 512,
                                   .pair = 1};

TEST(an_epilogue_converts_at_full_width_with_no_conflicts) {
    LinearMap order = linear_from_bits(bits_below(12));
    Layout rows = layout_blocked_near(&order, 8, 64, &ACCUMULATOR);
    Conversion plan = conversion_plan(&ACCUMULATOR, &rows, 2, 1 << 15, true);
    run_conversion(arena, &plan, &ACCUMULATOR, &rows);
    assert_true(layout_same_warps(&ACCUMULATOR, &rows));
    assert_int_equal(plan.shared.element_bytes << plan.write.elements.count, 16);
    assert_int_equal(plan.shared.element_bytes << plan.read.elements.count, 16);
    assert_int_equal(shared_conflicts(&plan.shared, &plan.write), 1);
    assert_int_equal(shared_conflicts(&plan.shared, &plan.read), 1);
}

TEST(fragments_load_from_panels_with_ldmatrix_either_way_round) {
    for (int transposed = 0; transposed < 2; transposed++) {
        SharedLayout shared =
            shared_panels(transposed ? 63 << 6 : 63, transposed ? 63 : 63 << 6, 2);
        Layout fragments = ACCUMULATOR;
        SharedAccess access = shared_access(&shared, &fragments, true);
        assert_int_equal(access.kind, transposed ? ACCESS_TRANSPOSED : ACCESS_MATRIX);
        assert_int_equal(shared_conflicts(&shared, &access), 1);
        int *memory = ARENA_ARRAY(arena, int, shared.bytes);
        for (uint32_t byte = 0; byte < (uint32_t)shared.bytes; byte++)
            memory[linear_apply(&shared.offsets, byte / 2) + byte % 2] = (int)byte;
        run_access(&shared, &access, &fragments, 0, memory, false);
    }
}
