"""Products, c = a @ b.T, whose loops the compiler has to bring into its own form."""

import triton
import triton.language as tl


@triton.jit
def fused(a, b, c, M, K, FORM: tl.constexpr, B: tl.constexpr):
    """One loop over the steps of all of a program's tiles. Only "tiles" and "scalars" can be nested
    again: the others read a value that `begin` replaces, or one that the inner loop would lose."""
    own, steps = tl.arange(0, B), tl.cdiv(K, B)
    tile, step = tl.program_id(0) - tl.num_programs(0), -1
    rows, total = own, tl.zeros((B, B), tl.float32)
    for _ in range(tl.cdiv(tl.cdiv(M, B) - tl.program_id(0), tl.num_programs(0)) * steps):
        step = tl.where(step == steps - 1, 0, step + 1)
        previous = tile
        if step == 0:
            tile += tl.num_programs(0)
            if FORM == "tiles":
                rows = (tile * B + own) % M
            else:
                total = tl.zeros((B, B), tl.float32)
        stored = tile * B + own
        depth = (step * B + own)[None, :]
        left = tl.load(a + (rows if FORM == "tiles" else stored % M)[:, None] * K + depth, depth < K, 0.0)
        total = tl.dot(left, tl.load(b + own[:, None] * K + depth, depth < K, 0.0).T, total)
        if FORM == "previous":
            total += previous
        if step == steps - 1:
            result = total + left if FORM == "last_load" else total
            tl.store(c + stored[:, None] * B + own[None, :], result, (stored < M)[:, None])
            if FORM == "tiles":
                total = tl.zeros((B, B), tl.float32)


@triton.jit
def product(a, b, c, flags, M, K, FORM: tl.constexpr, B: tl.constexpr):
    own = tl.arange(0, B)
    rows = tl.program_id(0) * B + own
    lefts, rights = a + rows[:, None] * K + own[None, :], b + own[:, None] * K + own[None, :]
    total, k = tl.zeros((B, B), c.dtype.element_ty), 0
    if FORM == "counted":
        while k < K:
            inside = (own < K - k)[None, :]
            total += tl.dot(tl.load(lefts + k, inside, 0.0), tl.load(rights + k, inside, 0.0).T)
            k += B
        total += k
    else:
        for k in range(0, K, B):
            inside = (own < K - k)[None, :]
            if FORM == "skipped":
                if tl.load(flags + tl.program_id(0) * K + k) != 0:
                    total += tl.dot(tl.load(lefts + k, inside, 0.0), tl.load(rights + k, inside, 0.0).T)
            elif FORM == "packed":  # only the tiles that count are stored, one after another
                if tl.load(flags + tl.program_id(0) * K + k) != 0:
                    total += tl.dot(tl.load(lefts, inside, 0.0), tl.load(rights, inside, 0.0).T)
                    lefts += B
                if k == B:
                    rights += B
            elif FORM == "both_arms":
                if k + B <= K:
                    left, right = tl.load(lefts + k), tl.load(rights + k)
                else:
                    left, right = tl.load(lefts + k, inside, 0.0), tl.load(rights + k, inside, 0.0)
                total += tl.dot(left, right.T)
            elif FORM == "other":
                total += tl.dot(tl.load(lefts + k, inside, 2.0), tl.load(rights + k, inside, -1.0).T)
            else:
                left, right = tl.load(lefts + k, inside, 0.0), tl.load(rights + k, inside, 0.0)
                total = tl.dot(left, right.T, total, input_precision=FORM, out_dtype=total.dtype)
    tl.store(c + rows[:, None] * B + own[None, :], total)
