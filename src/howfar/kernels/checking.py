"""The kernel that checks a large array for NaN and infinity, as fast as memory delivers it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.kernels.cpu import BYTES_AHEAD, CACHE_LINE
from howfar.kernels.jit import kernel
from howfar.kernels.program import Program, llvm_type

_FEWEST_CELLS = 100_000  # fewer are not worth a kernel


def write_check(program: Program, dtype: str) -> None:
    """out[0] is NaN unless all of `count` values, a multiple of a cache line, are finite."""
    builder, values = program.builder, program.array("values", dtype)
    lanes = CACHE_LINE // values.dtype.itemsize
    total = program.variable(llvm_type(dtype, lanes)(None))
    with program.loop(0, program.integer("count"), lanes) as at:
        values.prefetch(at + BYTES_AHEAD // values.dtype.itemsize)
        vector = values.load(at, lanes)
        builder.store(builder.fadd(builder.load(total), builder.fsub(vector, vector)), total)
    program.array("out", dtype)[0] = program.across(builder.load(total), builder.fadd)


def all_finite(block: NDArray[Any]) -> bool:
    is_plain = (
        block.dtype in (np.float32, np.float64) and block.flags.c_contiguous and block.flags.aligned
    )
    if block.size < _FEWEST_CELLS or not is_plain:
        return bool(np.isfinite(block).all())
    values, out = block.reshape(-1), np.empty(1, block.dtype)
    count = len(values) - len(values) % CACHE_LINE
    kernel(write_check, block.dtype.name)({"values": values, "count": count, "out": out})
    return bool(out[0] == 0 and np.isfinite(values[count:]).all())
