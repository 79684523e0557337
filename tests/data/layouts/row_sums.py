import triton
import triton.language as tl


@triton.jit
def row_sums(x, out, row_step, column_step):
    rows, columns = tl.arange(0, 32), tl.arange(0, 32)
    tile = tl.load(x + rows[:, None] * row_step + columns[None, :] * column_step)
    tl.store(out + rows, tl.sum(tile, 1))
