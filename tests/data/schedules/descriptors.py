"""Products through descriptors and block pointers. LOAD and STORE name the spellings.

The rows of a and b have K elements and are S apart, and `table` holds eights.
"""

import triton
import triton.language as tl


@triton.jit
def describe(base, rows, K, stride, BR: tl.constexpr, BK: tl.constexpr):
    return tl.make_tensor_descriptor(base, [rows, K], [stride, 1], [BR, BK])


@triton.jit
def left_tile(a, on_host, table, row, k, M, K, S, LOAD: tl.constexpr,
              BM: tl.constexpr, BK: tl.constexpr):
    if LOAD == "on_host":
        tile = on_host.load([row, k])
    elif LOAD == "rank_5":
        tile = tl.make_tensor_descriptor(a, [1, 2, 1, M // 2, K], [M * S, S, M * S, 2 * S, 1],
                                         [1, 1, 1, BM, BK]).load([0, 1, 0, row, k]).reshape(BM, BK)
    elif LOAD == "two_row_axes":
        tile = tl.make_tensor_descriptor(a, [M // 5, 3, K], [5 * S, S, 1], [BM // 4, 4, BK]).load(
            [row // 4, 0, k]).reshape(BM, BK)
    elif LOAD == "long_row_axes":
        tile = tl.make_tensor_descriptor(a, [2, M // 3, K], [S, 3 * S, 1], [2, BM // 2, BK]).load(
            [0, row // 2, k]).reshape(BM, BK)
    elif LOAD == "three_row_axes":
        tile = tl.make_tensor_descriptor(a, [2, 3, 9, K], [40 * S, 11 * S, S, 1],
                                         [2, BM // 32, 16, BK]).load([0, row // 32, 0, k])
        tile = tile.reshape(BM, BK)
    elif LOAD == "rows_before":
        tile = describe(a, M, K, S, BM, BK).load([row - 70, k])
    elif LOAD == "columns_before":
        tile = describe(a, M, K, S, BM, BK).load([row, k - 8])
    elif LOAD == "both_ends":
        tile = describe(a, M // 8, K, S, BM, BK).load([row - 3, k])
    elif LOAD == "loaded_row":
        tile = describe(a, M, K, S, BM, BK).load([row + tl.load(table + 1) - 9, k])
    elif LOAD == "loaded_column":
        tile = describe(a, M, K, S, BM, BK).load([row, k + tl.load(table + 1)])
    elif LOAD == "loaded_base":
        tile = describe(a + tl.load(table + 1), M - 1, K, S, BM, BK).load([row, k])
    elif LOAD == "loaded_rows":
        tile = describe(a, tl.load(table + 1) * 5, K, S, BM, BK).load([row, k])
    elif LOAD == "loaded_columns":
        tile = describe(a, M, tl.load(table + 1) * 5 + 3, S, BM, BK).load([row, k])
    elif LOAD == "loaded_stride":
        tile = describe(a, M, K, S - tl.load(table + 1), BM, BK).load([row, k])
    elif LOAD == "halved_stride":
        tile = describe(a, M, K // 2, S // 2, BM, BK).load([row, k])
    elif LOAD == "stride_of_each_tile":
        tile = describe(a, M // 2, K, S + k // BK % 3 * 8, BM, BK).load([row, k])
    elif LOAD == "negative_stride":
        tile = describe(a + (M - 1) * S, M, K, tl.load(table) - 8 - S, BM, BK).load([row, k])
    elif LOAD == "summed_stride":
        tile = describe(a, M // 2, K, S + K, BM, BK).load([row, k])
    elif LOAD == "odd_columns":
        tile = describe(a, M, K - 3, S, BM, BK).load([row, k])
    elif LOAD == "chosen":
        if row > 0:
            chosen = describe(a, M, K, S, BM, BK)
        else:
            chosen = describe(a + S, M - 1, K, S, BM, BK)
        tile = chosen.load([row, k])
    elif LOAD == "nan":
        tile = tl.make_tensor_descriptor(a, [M, K], [S, 1], [BM, BK], "nan").load([row, k])
        tile = tl.where(tile != tile, 1.0, tile).to(tl.float16)
    elif LOAD == "nan_operand":
        tile = tl.make_tensor_descriptor(a, [M, K], [S, 1], [BM, BK], "nan").load([row, k])
    elif LOAD == "block":
        tile = tl.load(tl.make_block_ptr(a, (M, K), (S, 1), (row, k), (BM, BK), (1, 0)),
                       boundary_check=(0, 1))
    elif LOAD == "block_rank_3":
        tile = tl.load(tl.make_block_ptr(a, (2, M // 2, K), (S, 2 * S, 1), (1, row, k),
                                         (1, BM, BK), (2, 1, 0)), boundary_check=(1, 2))
        tile = tile.reshape(BM, BK)
    elif LOAD == "block_loaded_column" or LOAD == "block_anywhere":
        column = k + tl.load(table + row // BM % 2)
        if LOAD == "block_loaded_column":
            column = tl.multiple_of(column, 8)
        tile = tl.load(tl.make_block_ptr(a, (M, K), (S, 1), (row, column), (BM, BK), (1, 0)),
                       boundary_check=(0, 1))
    elif LOAD == "block_nan":
        tile = tl.load(tl.make_block_ptr(a, (M, K), (S, 1), (row, k), (BM, BK), (1, 0)),
                       boundary_check=(0, 1), padding_option="nan")
        tile = tl.where(tile != tile, 1.0, tile).to(tl.float16)
    else:
        tile = describe(a, M, K, S, BM, BK).load([row, k])
    return tile


@triton.jit
def store_tile(c, table, total, row, column, M, N, STORE: tl.constexpr,
               BM: tl.constexpr, BN: tl.constexpr):
    tile = total.to(c.dtype.element_ty)
    out = describe(c, M, N, N, BM, BN)
    if STORE == "rank_3":
        tl.make_tensor_descriptor(c, [1, M, N], [M * N, N, 1], [1, BM, BN]).store(
            [0, row, column], tile[None, :, :])
    elif STORE == "two_row_axes":
        tl.make_tensor_descriptor(c, [M // 4, 3, N], [4 * N, N, 1], [BM // 4, 4, BN]).store(
            [row // 4, 0, column], tile.reshape(BM // 4, 4, BN))
    elif STORE == "halves":
        first, second = tile.reshape(BM, 2, BN // 2).permute(0, 2, 1).split()
        half = describe(c, M, N, N, BM, BN // 2)
        half.store([row, column], first)
        half.store([row, column + BN // 2], second)
    elif STORE == "either":
        if row > 0:
            out.store([row, column], tile)
        else:
            out.store([row, column], -tile)
    elif STORE == "twice":
        out.store([row, column], -tile)
        tl.make_tensor_descriptor(c, [M // 2, 2, N], [2 * N, N, 1], [BM // 2, 2, BN]).store(
            [row // 2, 0, column], tile.reshape(BM // 2, 2, BN))
    elif STORE == "after_load":
        out.store([row, column], out.load([row, column]) + tile)
    elif STORE == "before_load":
        out.store([row, column], tile)
        out.store([row, column], -out.load([row, column]))
    elif STORE == "accumulated":
        at = tl.program_id(0) * BM
        out.store([at, 0], out.load([at, 0]) + tile)
    elif STORE == "transposed":
        describe(c, N, M, M, BN, BM).store([column, row], tile.T)
    elif STORE == "rows_before":
        out.store([row - 3, column], tile)
    elif STORE == "odd_columns":
        describe(c, M, N - 3, N, BM, BN).store([row, column], tile)
    elif STORE == "loaded_stride":
        describe(c, M, N - 8, N - tl.load(table + 1), BM, BN).store([row, column], tile)
    elif STORE == "block":
        tl.store(tl.make_block_ptr(c, (M, N), (N, 1), (row, column), (BM, BN), (1, 0)), tile,
                 boundary_check=(0, 1))
    elif STORE == "add":
        out.atomic_add([row, column], tile)
    elif STORE == "min":
        out.atomic_min([row, column], tile)
    elif STORE == "max":
        out.atomic_max([row, column], tile)
    elif STORE == "and":
        out.atomic_and([row, column], tile)
    elif STORE == "or":
        out.atomic_or([row, column], tile)
    elif STORE == "xor":
        out.atomic_xor([row, column], tile)
    else:
        out.store([row, column], tile)


@triton.jit
def product(a, on_host, b, c, table, M, N, K, S, LOAD: tl.constexpr, STORE: tl.constexpr,
            BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    for number in range(tl.program_id(0), tl.cdiv(M, BM) * tl.cdiv(N, BN), tl.num_programs(0)):
        row, column = number // tl.cdiv(N, BN) * BM, number % tl.cdiv(N, BN) * BN
        total = tl.zeros((BM, BN), tl.float32)
        rights = describe(b, N, K, S, BN, BK)
        for k in range(0, K, BK):
            left = left_tile(a, on_host, table, row, k, M, K, S, LOAD, BM, BK)
            total = tl.dot(left, rights.load([column, k if LOAD != "carried" else 0]).T, total)
            if LOAD == "carried":
                rights = describe(b + k + BK, N, K - k - BK, S, BN, BK)
        store_tile(c, table, total, row, column, M, N, STORE, BM, BN)


@triton.jit
def grouped(a, b, c, lefts, rights, outs, sizes, groups, BM: tl.constexpr, BN: tl.constexpr,
            BK: tl.constexpr):
    """Many products, whose addresses and sizes are all looked up. Those lie in a, b and c."""
    number, first = tl.program_id(0), 0
    for group in range(groups):
        own = sizes + 3 * group
        M, N, K = tl.load(own), tl.load(own + 1), tl.load(own + 2)
        left = describe(tl.load(lefts + group).to(tl.pointer_type(tl.float16)), M, K, K, BM, BK)
        right = describe(tl.load(rights + group).to(tl.pointer_type(tl.float16)), N, K, K, BN, BK)
        out = describe(tl.load(outs + group).to(tl.pointer_type(tl.float16)), M, N, N, BM, BN)
        last = first + tl.cdiv(M, BM) * tl.cdiv(N, BN)
        while number < last:
            row = (number - first) // tl.cdiv(N, BN) * BM
            column = (number - first) % tl.cdiv(N, BN) * BN
            total = tl.zeros((BM, BN), tl.float32)
            for k in range(0, K, BK):
                total = tl.dot(left.load([row, k]), right.load([column, k]).T, total)
            out.store([row, column], total.to(tl.float16))
            number += tl.num_programs(0)
        first = last


@triton.jit
def list_groups(a, b, c, lefts, rights, outs, sizes, M, N, K):
    """Each group is smaller than the last, and so are its strides."""
    group = tl.program_id(0)
    tl.store(lefts + group, (a + group * M * K).to(tl.int64))
    tl.store(rights + group, (b + group * N * K).to(tl.int64))
    tl.store(outs + group, (c + group * M * N).to(tl.int64))
    tl.store(sizes + 3 * group, M - 21 * group)
    tl.store(sizes + 3 * group + 1, N - 8 * group)
    tl.store(sizes + 3 * group + 2, K - 24 * group)
