"""The steps that the verbs share."""

import functools
import inspect
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.catalogue.strings import StringMeasure
from howfar.compare.bind import bind
from howfar.compare.comparison import Comparison
from howfar.compare.rules import Asked, without_removed
from howfar.engine.reducers import Reducer
from howfar.engine.scorers.base import Scorer
from howfar.engine.tiles import Skip
from howfar.errors import HowfarError, listing, warn
from howfar.files.destinations import check_destination
from howfar.index.store import Index
from howfar.items.mapped import path_of
from howfar.results import Question
from howfar.runtime import settings
from howfar.runtime.arrays import Indices
from howfar.verbs.backdrop import ComparisonBackdrop

Takes = ParamSpec("Takes")
Gives = TypeVar("Gives")


class _Default(str):
    """Tells the default from a "euclidean" that was typed, since an Index brings its own."""


DEFAULT = _Default("euclidean")
_NO_RULES = Asked()


def resolve(measure: str | Measure, second: Any, similarity: bool = False) -> Measure:
    chosen = registry.measure(measure)
    if registry.is_measure(second) and not (
        isinstance(second, str) and isinstance(chosen, StringMeasure)
    ):
        raise HowfarError(
            f"{second!r} is a measure, but it stands where the second input goes; "
            f"write measure={second!r}"
        )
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


def compare(measure: Measure, x: Any, y: Any, asked: Asked = _NO_RULES) -> Comparison:
    """Bind the measure. An Index brings what it has learned, if it is searched by its own."""
    left = x._now if isinstance(x, Index) else None
    right = left if y is None or y is x else y._now if isinstance(y, Index) else None
    if left is not None:
        x = left.items
    if right is not None and y is not None:
        y = right.items
    asked, measure, x, y = asked.without_columns(measure, x, y)
    fitted = None
    if right is not None and right.measure is measure and right.items is (x if y is None else y):
        fitted = right.fitted
    comparison = bind(measure, x, y, fitted)
    rules = asked.rules(comparison.x, comparison.x if y is None else comparison.y)
    comparison.removed = (
        None if left is None else left.removed,
        None if right is None else right.removed,
    )
    comparison.rules = without_removed(
        rules, (len(comparison.x), len(comparison.y)), *comparison.removed
    )
    return comparison


@contextmanager
def compared_anywhere(
    measure: Measure, x: Any, y: Any, asked: Asked = _NO_RULES
) -> Iterator[Comparison]:
    """A comparison whose scorers run on the configured cluster, if any, until the block ends."""
    elsewhere = None
    if (client := settings.current().client) is not None:
        from howfar.engine.cluster.executor import Cluster

        elsewhere = Cluster(client).choose_scorer
    comparison = compare(measure, x, y, asked)
    comparison.elsewhere = elsewhere
    try:
        yield comparison
    finally:
        comparison.elsewhere = None  # a result may outlive the cluster, and still be drawn


def destination(out: Any, inputs: tuple[Any, Any], suffixes: tuple[str, ...]) -> Path:

    if not isinstance(out, str | os.PathLike):
        raise HowfarError(f"out must be the path of a file, not {type(out).__name__}")
    paths = (side._file if isinstance(side, Index) else path_of(side) for side in inputs)
    check_destination(Path(out), [path for path in paths if path is not None], suffixes)
    return Path(out)


def question_of(comparison: Comparison, alone: bool) -> Question:
    x, y = comparison.x, comparison.y
    backdrop = ComparisonBackdrop(comparison, alone)
    return Question(
        comparison.measure.name, (len(x), len(y)), (x.labels, y.labels), alone, backdrop
    )


def run(comparison: Comparison, scorer: Scorer, reducer: Reducer, skip: Skip) -> None:
    report_undefined(comparison, scorer.run(reducer, skip))


def report_undefined(comparison: Comparison, partners: Indices) -> None:
    rows = np.flatnonzero(partners >= 0)
    warn_undefined(comparison, rows, partners[rows])


def warn_undefined(comparison: Comparison, rows: Indices, columns: Indices) -> None:
    """Name the items behind the NaN scores, given some of the pairs that had one."""
    if not len(rows):
        return
    x, y = comparison.x, comparison.y
    bad_x, bad_y = comparison.undefined_items()
    named = []
    for side, bad in {id(x): (x, bad_x), id(y): (y, bad_y)}.values():
        if len(bad):
            noun = "rows" if len(bad) > 1 else "row"
            named.append(f"{noun} {listing([side.row_name(row) for row in bad])} of {side.title}")
    others = np.flatnonzero(~np.isin(rows, bad_x) & ~np.isin(columns, bad_y))[:3]
    if len(others):
        examples = [f"({x.row_name(rows[at])}, {y.row_name(columns[at])})" for at in others]
        named.append(f"pairs such as {', '.join(examples)}")
    why = comparison.why_undefined()
    warn(f"{comparison.measure.name} is undefined for {' and '.join(named)}: {why}")


def verb(function: Callable[Takes, Gives]) -> Callable[Takes, Gives]:
    """Says where a measure's option goes, when it is passed to the verb itself."""
    own = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*args: Takes.args, **keywords: Takes.kwargs) -> Gives:
        for option in keywords:
            if option not in own and any(option in m._accepted() for m in registry.measures()):
                raise TypeError(
                    f"{option}= is an option of the measure, not of {function.__name__}; "
                    f"write hf.measure(NAME, {option}=...) where the measure goes"
                )
        try:
            return function(*args, **keywords)
        except SystemError as error:
            # Numba reports it so when Ctrl-C comes just as a compiled function returns.
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            raise (cause if isinstance(cause, KeyboardInterrupt) else error) from None

    return checked


def check_thresholds(measure: Measure, within: Any, at_least: Any) -> None:
    least, most = 0 if measure.range[0] == 0 else -math.inf, 1 - measure.range[0]
    if within is not None and not (isinstance(within, Real) and float(within) >= least):
        raise HowfarError(f"within must be a distance, 0 or more, not {within!r}")
    if at_least is not None and not (isinstance(at_least, Real) and float(at_least) <= most):
        raise HowfarError(f"at_least must be a similarity, at most {most:g}, not {at_least!r}")
