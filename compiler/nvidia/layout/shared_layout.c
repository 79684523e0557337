#include "compiler/nvidia/layout/shared_layout.h"

enum { SWIZZLE_ROWS = 8, LONGEST_BOX_SIDE = 256 };

SharedLayout shared_in_order(const LinearMap *order, int element_bytes) {
    SharedLayout shared = {.offsets = linear_transpose(order),
                           .element_bytes = element_bytes,
                           .bytes = element_bytes << order->count};
    for (int i = 0; i < shared.offsets.count; i++)
        shared.offsets.columns[i] *= (uint32_t)element_bytes;
    return shared;
}

SharedLayout shared_plain(uint32_t bits, int element_bytes) {
    LinearMap order = linear_from_bits(bits);
    return shared_in_order(&order, element_bytes);
}

SharedLayout shared_panels(uint32_t inner, uint32_t outer, int element_bytes) {
    int row_bytes = bits_span(inner) * element_bytes;
    bool swizzled = bits_span(outer) >= SWIZZLE_ROWS && row_bytes > CHUNK_BYTES;
    int widest = swizzled ? LINE_BYTES : LONGEST_BOX_SIDE * element_bytes;
    int panel_bytes = row_bytes < widest ? row_bytes : widest;
    uint32_t within_panel = bits_lowest(inner, bits_log2(panel_bytes / element_bytes));
    LinearMap order = linear_from_bits(within_panel);
    linear_push_bits(&order, outer);
    linear_push_bits(&order, inner & ~within_panel);

    SharedLayout shared = shared_in_order(&order, element_bytes);
    shared.inner = inner;
    shared.outer = outer;
    shared.panel_bytes = panel_bytes;
    shared.swizzle_bytes = swizzled ? panel_bytes : 0;
    for (int i = 0; swizzled && i < shared.offsets.count; i++) {
        uint32_t line = shared.offsets.columns[i] / LINE_BYTES;
        shared.offsets.columns[i] ^= line % (uint32_t)(panel_bytes / CHUNK_BYTES) * CHUNK_BYTES;
    }
    return shared;
}

int shared_alignment(const SharedLayout *shared) {
    if (shared->swizzle_bytes)
        return SWIZZLE_ROWS * shared->swizzle_bytes;
    return shared->panel_bytes ? LINE_BYTES : CHUNK_BYTES;
}

// The register bits that give consecutive elements, within the first `bytes` of a chunk.
static LinearMap consecutive(const SharedLayout *shared, const Layout *layout, int bytes) {
    LinearMap elements = {0};
    for (int offset = shared->element_bytes; offset < bytes; offset *= 2) {
        uint32_t bit = linear_find(&shared->offsets, (uint32_t)offset);
        if (!(bit & layout->registers))
            break;
        linear_push(&elements, bit);
    }
    return elements;
}

static bool lanes_step_from(const SharedLayout *shared, const Layout *layout, int first_lane,
                            uint32_t offset) {
    for (int lane = first_lane; offset < CHUNK_BYTES; lane++, offset *= 2)
        if (linear_apply(&shared->offsets, layout->threads.columns[lane]) != offset)
            return false;
    return true;
}

// Lanes 0 to 7 give the rows of the first 8x8 matrix, and the next lanes those of up to three more.
static SharedAccess with_matrices(AccessKind kind, LinearMap word, LinearMap rows,
                                  const Layout *layout) {
    SharedAccess access = {.kind = kind, .elements = word, .threads = rows};
    uint32_t matrices = bits_lowest(layout->registers & ~linear_support(&word), 2);
    linear_push_bits(&access.elements, matrices);
    linear_push_bits(&access.threads, matrices);
    access.threads.count = LANE_BITS;
    for (int i = LANE_BITS; i < layout->threads.count; i++)
        linear_push(&access.threads, layout->threads.columns[i]);
    return access;
}

static bool matrix_access(const SharedLayout *shared, const Layout *layout, SharedAccess *access) {
    LinearMap word = consecutive(shared, layout, WORD_BYTES);
    if (shared->element_bytes << word.count != WORD_BYTES ||
        !lanes_step_from(shared, layout, 0, WORD_BYTES))
        return false;
    *access = with_matrices(ACCESS_MATRIX, word, linear_slice(&layout->threads, 2, 3), layout);
    return true;
}

// Transposing works on 16-bit units: a word gets one from each of two rows.
static bool transposed_access(const SharedLayout *shared, const Layout *layout,
                              SharedAccess *access) {
    LinearMap word = consecutive(shared, layout, 2);
    uint32_t spare = layout->registers & ~linear_support(&word);
    if (shared->element_bytes << word.count != 2 || !spare ||
        !lanes_step_from(shared, layout, 2, 2))
        return false;
    uint32_t row = layout->pair & spare ? layout->pair : bits_lowest(spare, 1);
    LinearMap rows = {3, {row, layout->threads.columns[0], layout->threads.columns[1]}};
    linear_push(&word, row);
    *access = with_matrices(ACCESS_TRANSPOSED, word, rows, layout);
    return true;
}

SharedAccess shared_access(const SharedLayout *shared, const Layout *layout, bool matrices) {
    SharedAccess access = {.kind = ACCESS_VECTOR,
                           .elements = consecutive(shared, layout, CHUNK_BYTES),
                           .threads = layout->threads};
    if (matrices && !matrix_access(shared, layout, &access))
        transposed_access(shared, layout, &access);
    access.repeats = layout->registers & ~linear_support(&access.elements);
    return access;
}

bool shared_can_store_matrices(const Layout *layout, bool has_stmatrix) {
    return has_stmatrix && bits_count(layout_lanes(layout)) == LANE_BITS;
}

LinearMap shared_phase(const SharedLayout *shared, const SharedAccess *access) {
    int bytes = shared->element_bytes << access->elements.count;
    if (access->kind != ACCESS_VECTOR)
        bytes = CHUNK_BYTES;
    int lanes = bytes > WORD_BYTES ? bits_log2(LINE_BYTES / bytes) : LANE_BITS;
    return linear_slice(&access->threads, 0, lanes);
}

int shared_conflicts(const SharedLayout *shared, const SharedAccess *access) {
    LinearMap phase = shared_phase(shared, access);
    LinearMap words = linear_compose(&shared->offsets, &phase);
    LinearMap banks = words;
    for (int i = 0; i < words.count; i++) {
        words.columns[i] /= WORD_BYTES;
        banks.columns[i] = words.columns[i] % (LINE_BYTES / WORD_BYTES);
    }
    return 1 << (linear_rank(&words) - linear_rank(&banks));
}
