"""The steps that the verbs share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from howfar import settings
from howfar.arrays import Indices
from howfar.catalogue import registry
from howfar.catalogue.measure import Comparison, Measure
from howfar.data.mapped import path_of
from howfar.engine.blocks import here
from howfar.engine.tiles import Reducer, Scorer, Skip
from howfar.errors import HowfarError, listing, warn
from howfar.index import Index
from howfar.results import Question


class _Default(str):
    """Tells the default from a "euclidean" that was typed, since an Index brings its own."""


DEFAULT = _Default("euclidean")


def resolve(measure: str | Measure, second: Any, similarity: bool = False) -> Measure:
    if registry.is_measure(second):
        raise HowfarError(
            f"{second!r} is a measure, but it stands where the second input goes; "
            f"write measure={second!r}"
        )
    chosen = registry.measure(measure)
    if isinstance(second, Index) and (
        measure is DEFAULT or (isinstance(measure, str) and chosen.name == second.measure.name)
    ):
        chosen = second.measure
    if similarity and not chosen.has_similarity:
        others = [entry.name for entry in registry.measures() if entry.has_similarity]
        raise HowfarError(
            f"{chosen.name} is a distance and has no similarity; "
            f"these have one: {listing(others, 40)}"
        )
    return chosen


def bind(measure: Measure, x: Any, y: Any) -> Comparison:
    return measure._compare(*(side._side if isinstance(side, Index) else side for side in (x, y)))


@contextmanager
def bound_anywhere(measure: Measure, x: Any, y: Any) -> Iterator[Comparison]:
    """A comparison whose scorers run on the configured cluster, if any, until the block ends."""
    client, executor = settings.current().client, here
    if client is not None:
        from howfar.engine.cluster.executor import Cluster

        executor = Cluster(client)
    comparison = bind(measure, x, y)
    comparison.executor = executor
    try:
        yield comparison
    finally:
        comparison.executor = here


def destination(out: Any, inputs: tuple[Any, Any], suffixes: tuple[str, ...]) -> Path:
    from howfar.files.write import check_destination

    if not isinstance(out, str | os.PathLike):
        raise HowfarError(f"out must be the path of a file, not {type(out).__name__}")
    paths = (side._file if isinstance(side, Index) else path_of(side) for side in inputs)
    check_destination(Path(out), [path for path in paths if path is not None], suffixes)
    return Path(out)


def question_of(measure: Measure, comparison: Comparison, alone: bool) -> Question:
    x, y = comparison.x, comparison.y
    return Question(measure.name, (len(x), len(y)), (x.labels, y.labels), alone, comparison)


def run(
    measure: Measure, comparison: Comparison, scorer: Scorer, reducer: Reducer, skip: Skip
) -> None:
    report_undefined(measure, comparison, scorer.run(reducer, skip))


def report_undefined(measure: Measure, comparison: Comparison, partners: Indices) -> None:
    rows = np.flatnonzero(partners >= 0)
    warn_undefined(measure, comparison, rows, partners[rows])


def warn_undefined(
    measure: Measure, comparison: Comparison, rows: Indices, columns: Indices
) -> None:
    """Name the items behind the NaN scores, given some of the pairs that had one."""
    if not len(rows):
        return
    x, y = comparison.x, comparison.y
    bad_x, bad_y = comparison.undefined_items()
    named = [
        f"row{'s' * (len(bad) > 1)} {listing([side.row_name(row) for row in bad])} of {side.title}"
        for side, bad in ([(x, bad_x)] if x is y else [(x, bad_x), (y, bad_y)])
        if len(bad)
    ]
    others = np.flatnonzero(~np.isin(rows, bad_x) & ~np.isin(columns, bad_y))[:3]
    if len(others):
        examples = [f"({x.row_name(rows[at])}, {y.row_name(columns[at])})" for at in others]
        named.append(f"pairs such as {', '.join(examples)}")
    warn(f"{measure.name} is undefined for {' and '.join(named)}: {comparison.why_undefined()}")
