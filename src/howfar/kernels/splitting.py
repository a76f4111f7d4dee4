"""The kernel that orders points for a k-d tree: it says where each cell is to be split."""

import numpy as np

from howfar.kernels.program import INDEX, Program, Scalar

_SAMPLED = 32


def write_split_keys(program: Program, dtype: str) -> None:
    """For cells of `size` points, up to `count`: keys that sort along the cell's widest axis.

    A key holds its point's position in the bits of `mask`, and the coordinate above those.
    """
    count, size, width, mask = map(program.integer, ("count", "size", "width", "mask"))
    points, keys = program.array("points", dtype), program.array("keys", np.int64)
    builder = program.builder

    def coordinate(place: Scalar, axis: Scalar) -> Scalar:
        return points[(keys[place] & mask) * width + axis].widened()

    with program.loop(0, count, size) as start:
        stop = (start + size).at_most(count)
        stride = ((stop - start) >> _SAMPLED.bit_length() - 1).at_least(1)
        widest, chosen = program.scratch(np.float64), program.scratch(np.int64)
        widest[0], chosen[0] = program.real(-1), program.index(0)
        with program.loop(0, width) as axis:
            sums, origin = program.scratch(np.float64, 3), coordinate(start, axis)
            sums[0] = sums[1] = sums[2] = program.real(0)
            with program.loop(start, stop, stride) as place:
                gap = coordinate(place, axis) - origin
                sums[0], sums[1], sums[2] = (
                    sums[0] + program.real(1),
                    sums[1] + gap,
                    sums[2] + gap * gap,
                )
            spread = sums[0] * sums[2] - sums[1] * sums[1]
            chosen[0] = (spread > widest[0]).choose(axis, chosen[0])
            widest[0] = spread.at_least(widest[0])

        # Measured from a point of the cell, the coordinates can spare their lowest bits.
        origin = coordinate(start, chosen[0])
        with program.loop(start, stop) as place:
            gap = coordinate(place, chosen[0]) - origin
            bits = Scalar(program, builder.bitcast(gap.value, INDEX))
            in_order = bits ^ ((bits >> 63) & (2**63 - 1))
            keys[place] = (in_order & ~mask) | (keys[place] & mask)
