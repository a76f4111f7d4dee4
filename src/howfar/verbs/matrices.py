"""Every item against every other."""

import math
import os
import shutil
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.comparison import Goal
from howfar.catalogue.registry import MeasureLike
from howfar.core import resources
from howfar.core.messages import HowfarError, Option
from howfar.data.grid import is_dask_array
from howfar.engine.reducers import Everything, Skip
from howfar.engine.to_file import matrix_file
from howfar.prepare.preparing import prepare
from howfar.results.found import Matrix
from howfar.verbs.ready import ready_matrix
from howfar.verbs.steps import (
    at_positions,
    question_of,
    report_undefined,
    require_similarity,
    run,
    verb,
)

_MOST_GATHERED_BYTES = 1_000_000_000
_WITHOUT = "nearest and pairs find the close items without one"

Out = NDArray[Any] | str | os.PathLike[str] | None


@overload
def pairwise(
    x: Any,
    y: Any = None,
    measure: MeasureLike = None,
    *,
    similarity: bool = False,
    condensed: bool = False,
    out: Out = None,
    labeled: Literal[False] = False,
) -> NDArray[Any]: ...
@overload
def pairwise(
    x: Any,
    y: Any = None,
    measure: MeasureLike = None,
    *,
    similarity: bool = False,
    out: Out = None,
    labeled: Literal[True],
) -> Matrix: ...
@verb
def pairwise(
    x: Any,
    y: Any = None,
    measure: MeasureLike = None,
    *,
    similarity: bool = False,
    condensed: bool = False,
    out: Out = None,
    labeled: bool = False,
) -> NDArray[Any] | Matrix:
    """The distance of every item of x to every item of y.

    A plain matrix that is made on a cluster stays there, as a Dask array, if x or y is one or if
    it is over 1 GB.

    Args:
        x: A collection of items.
        y: The collection searched, or an `Index` of it. By default, x itself.
        measure: A name, or the result of `hf.measure`. By default, the one that suits the data.
        similarity: Whether to give similarities instead.
        condensed: Only the pairs above the diagonal, in the order of SciPy's `pdist`.
        out: An array to fill, or a .npy file to write tile by tile and return memory-mapped.
        labeled: Whether to give a `Matrix`, which carries the items' labels.

    >>> hf.pairwise([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    is_plain = out is None and not (condensed or labeled)
    may_be_ready = is_plain and not similarity and resources.current().client is None
    if may_be_ready and (quick := ready_matrix(x, x if y is None else y, measure)) is not None:
        return quick
    plan = prepare([x, y], measure)
    if similarity:
        require_similarity(plan.measure)
    if not labeled:
        plan.notes.warn_of_omissions()
    if condensed and (y is not None or labeled):
        raise HowfarError("condensed=True is for x against itself; leave out y and labeled=")
    with plan.bound_anywhere() as comparison:
        scorer = comparison.scorer(Goal.SIMILARITY if similarity else Goal.DISTANCE)
        count, columns = scorer.shape
        shape = (count * (count - 1) // 2,) if condensed else (count, columns)
        size = math.prod(shape) * scorer.dtype.itemsize
        what = f"a matrix of {count:,} by {columns:,}"
        ways_out = f"{_WITHOUT}, and {Option('out')} writes it to a .npy file"
        skip = Skip.LOWER if condensed else Skip.NOTHING
        question = question_of(plan, comparison)
        has_gaps = question.shape != scorer.shape
        if has_gaps and (condensed or out is not None or comparison.elsewhere):
            raise HowfarError(
                "items have been removed from this index, so its matrix cannot be condensed, "
                "written to a file or an array, or made on a cluster"
            )
        stays = size > _MOST_GATHERED_BYTES or is_dask_array(x) or is_dask_array(y)
        if stays and is_plain and (remote := scorer.remote_matrix(what, ways_out)):
            report_undefined(comparison, remote[1])
            return remote[0]
        if isinstance(out, str | os.PathLike):
            from howfar.core.writing import writing

            path = plan.destination(out, (".npy",))
            free = shutil.disk_usage(path.absolute().parent).free
            resources.require_room(size, free, f"on disk, {what}", _WITHOUT)
            with writing(path) as draft, matrix_file(draft, shape, scorer.dtype, columns) as file:
                run(comparison, scorer, file, skip)
            values = np.load(path, mmap_mode="r" if size else None)
        else:
            if out is None:
                resources.require_memory(size, what, ways_out)
                values = np.empty(shape, scorer.dtype)
            else:
                values = _checked(out, shape, scorer.dtype, (x, y))
            run(comparison, scorer, Everything(values, columns, condensed), skip)
        if has_gaps:
            values = at_positions(values, question.positions[0], question.shape[0])
            values = at_positions(values.T, question.positions[1], question.shape[1]).T
    return Matrix(values, question, similarity) if labeled else values


def _checked(
    out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], inputs: tuple[Any, Any]
) -> NDArray[Any]:
    fits = isinstance(out, np.ndarray) and out.shape == shape and out.dtype == dtype
    if not (fits and out.flags.c_contiguous and out.flags.writeable and out.flags.aligned):
        raise HowfarError(f"out must be a writable, contiguous {dtype} array of shape {shape}")
    if any(isinstance(side, np.ndarray) and np.may_share_memory(out, side) for side in inputs):
        raise HowfarError("out overlaps an input, which would be overwritten; use another array")
    return out
