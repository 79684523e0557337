import triton
import triton.language as tl


@triton.jit
def partners(tile, DISTANCE: tl.constexpr):
    """Of the pairs that lie this far apart, each one's lower and upper element."""
    shape: tl.constexpr = [tile.numel // (2 * DISTANCE), 2, DISTANCE]
    pairs, is_upper = tl.reshape(tile, shape), tl.arange(0, 2)[None, :, None]
    lower = tl.sum(pairs * (1 - is_upper), 1)[:, None, :]
    upper = tl.sum(pairs * is_upper, 1)[:, None, :]
    return (
        tl.reshape(tl.broadcast_to(lower, shape), tile.shape),
        tl.reshape(tl.broadcast_to(upper, shape), tile.shape),
    )


@triton.jit
def network(x, y, order, ROWS: tl.constexpr):
    """Sorts rows of 16, and tells where each element came from."""
    columns = tl.arange(0, 16)[None, :]
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * 16 + columns
    keys, places = tl.load(x + at), tl.broadcast_to(columns, at.shape)
    for merge in tl.static_range(1, 5):
        for step in tl.static_range(merge):
            lower, upper = partners(keys, 1 << (merge - 1 - step))
            first, second = partners(places, 1 << (merge - 1 - step))
            swaps = (lower > upper) != ((columns >> merge) & 1 == 1)
            keys ^= tl.where(swaps, lower ^ upper, 0)
            places ^= tl.where(swaps, first ^ second, 0)
    tl.store(y + at, keys)
    tl.store(order + at, places)
