// How a tile is spread over the threads of a program.
//
// Each bit of an element's row-major index is set either by one bit of the thread number or by the
// choice of register. For a 16x8 tensor-core accumulator the index is r3 r2 r1 r0 c2 c1 c0:
//
//     threads = {c1, c2, r0, r1, r2}    registers = c0 | r3
//
// Registers have no order: code asks for an element by its index. So two layouts need no data
// moved exactly when their thread maps agree, and a reshape changes nothing. A zero column means
// that the threads differing in that bit hold copies. An index bit that appears nowhere is zero:
// such a layout holds only a part of the tile.
#pragma once

#include "compiler/ir/ir.h"
#include "compiler/nvidia/layout/linear.h"

enum { LANE_BITS = 5, WARP_THREADS = 32, WARPGROUP_BITS = 7 };

typedef struct {
    LinearMap threads; // lanes first, then warps
    uint32_t registers;
    uint32_t pair; // the register bit along which narrow elements best share a word, or 0
} Layout;

// Every thread holds element 0: the layout of a scalar.
Layout layout_uniform(int thread_bits);

// `order` lists index bits from the fastest in memory. Each thread takes up to `vector` consecutive
// elements, then come lanes, warps and further registers.
Layout layout_blocked(const LinearMap *order, int vector, int thread_bits);

// Like `layout_blocked`, but where a warp's accesses still fill `line` consecutive elements, it
// keeps the warps of `other`, so that converting between the two stays inside each warp.
Layout layout_blocked_near(const LinearMap *order, int vector, int line, const Layout *other);

// Rearranges the bits of `axis` that are not `fixed`, so that a scan along it does the most in
// registers and the least between warps.
Layout layout_for_scan(const Layout *layout, uint32_t axis, uint32_t fixed);

// The layout after each index bit has moved to where `map` sends it, or has been dropped.
Layout layout_map(const Layout *layout, const LinearMap *map);
Layout layout_restrict(const Layout *layout, uint32_t kept);
// Moves index bits into registers; the threads that told them apart now hold copies.
Layout layout_with_registers(const Layout *layout, uint32_t bits);

uint32_t layout_bits(const Layout *layout);
uint32_t layout_lanes(const Layout *layout);
uint32_t layout_warps(const Layout *layout);
// Whether every thread of `held` already has what `wanted` gives it.
bool layout_provides(const Layout *held, const Layout *wanted);
bool layout_same_warps(const Layout *left, const Layout *right);

// Index bits of a type

uint32_t index_bits(IrType type);
uint32_t axis_bits(IrType type, int axis);
// The `live` bits with those of axis `inner` first.
LinearMap memory_order(IrType type, int inner, uint32_t live);
// Closes the gap that an axis leaves when it is reduced.
LinearMap without_axis(IrType type, int axis);

// SPLAT, BROADCAST, RESHAPE, PERMUTE, HINT, JOIN and SPLIT only rename elements.
bool is_view(IrOpcode code);
// From the index of a view's result to that of its operand.
LinearMap view_map(const IrOp *view);
// What a view's operand must be in, for its result to be in `layout`.
Layout view_operand_layout(const IrOp *view, const Layout *layout);
