"""Orders points so that neighbors in the order are near in space."""

from functools import partial

import numpy as np

from howfar.kernels import splitting
from howfar.kernels.jit import kernel
from howfar.runtime import pool
from howfar.runtime.arrays import Indices, Scores

_IN_CACHE = 16_384  # points that one task orders to the end


def kd_order(points: Scores, smallest: int = 1) -> Indices:
    """An order in which every aligned run of 2^k points, down to `smallest`, is a k-d cell."""
    points, keys = np.ascontiguousarray(points), np.arange(len(points))
    whole = 1 << max(0, len(points) - 1).bit_length()
    fixed = {"points": points, "width": points.shape[1], "mask": whole - 1}
    write_keys = kernel(splitting.write_split_keys, points.dtype.name)

    def halve(span: slice, size: int, until: int) -> None:
        own = keys[span]
        while size > until:
            write_keys({**fixed, "keys": own, "count": len(own), "size": size})
            full = len(own) // size * size
            own[:full].reshape(-1, size).partition(size // 2)
            if len(own) - full > size // 2:
                own[full:].partition(size // 2)
            size //= 2

    size = whole
    while size > smallest:
        until = max(smallest, size // 2 if size > _IN_CACHE else 1)
        pool.run(partial(halve, size=size, until=until), pool.spans(0, len(keys), size))
        size = until
    keys &= whole - 1
    return keys
