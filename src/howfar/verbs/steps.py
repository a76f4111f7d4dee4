"""The steps that the verbs share."""

import functools
import inspect
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.catalogue.names import MeasureLike
from howfar.catalogue.strings import StringMeasure
from howfar.compare.bind import bind
from howfar.compare.comparison import Comparison, Fitted
from howfar.compare.defaults import Purpose, named_or
from howfar.compare.prepared import Prepared
from howfar.compare.preparing import prepare
from howfar.compare.rules import NO_RULES, Asked, Positions
from howfar.engine.reducers import Reducer
from howfar.engine.scorers.base import Scorer
from howfar.engine.tiles import Skip
from howfar.errors import HowfarError, listing, warn
from howfar.files.destinations import check_destination
from howfar.index.loading import opened
from howfar.index.store import Index
from howfar.items.base import is_dataset
from howfar.items.mapped import path_of
from howfar.reader.options import NAMES
from howfar.results import Question
from howfar.runtime import settings
from howfar.runtime.arrays import Indices
from howfar.verbs.backdrop import ComparisonBackdrop

Takes = ParamSpec("Takes")
Gives = TypeVar("Gives")


@dataclass
class Task:
    """The sides of one call, ready to be bound."""

    prepared: Prepared
    positions: Positions
    sizes: tuple[int | None, int | None]
    """For each side that is an Index, its number of positions."""
    fitted: Fitted | None
    files: list[Path]

    @property
    def measure(self) -> Measure:
        return self.prepared.measure

    @property
    def is_alone(self) -> bool:
        return self.prepared.y is None

    def compare(self) -> Comparison:
        prepared = self.prepared
        comparison = bind(prepared.measure, prepared.x, prepared.y, self.fitted)
        searched = comparison.x if self.is_alone else comparison.y
        comparison.rules = prepared.asked.rules(comparison.x, searched, self.positions)
        return comparison

    @contextmanager
    def compared_anywhere(self) -> Iterator[Comparison]:
        """A comparison whose scorers run on the cluster, if one is set, until the block ends."""
        elsewhere = None
        if (client := settings.current().client) is not None:
            from howfar.engine.cluster.executor import Cluster

            elsewhere = Cluster(client).choose_scorer
        comparison = self.compare()
        comparison.elsewhere = elsewhere
        try:
            yield comparison
        finally:
            comparison.elsewhere = None  # a result may outlive the cluster, and still be drawn

    def question(self, comparison: Comparison) -> Question:
        prepared, (x, y) = self.prepared, (comparison.x, comparison.y)
        shape = self.sizes[0] or len(x), self.sizes[1] or len(y)
        shown = [None if one is None else one.shown for one in prepared.datasets]
        return Question(
            comparison.measure.name,
            shape,
            (x.labels, y.labels),
            self.is_alone,
            ComparisonBackdrop(comparison, prepared, self.positions, shape),
            (shown[0], shown[-1]),
            self.positions,
            list(prepared.notes),
            comparison.measure.unit,
        )

    def destination(self, out: Any, suffixes: tuple[str, ...]) -> Path:
        if not isinstance(out, str | os.PathLike):
            raise HowfarError(f"out must be the path of a file, not {type(out).__name__}")
        check_destination(Path(out), self.files, suffixes)
        return Path(out)


def task_for(
    x: Any,
    y: Any,
    measure: MeasureLike,
    asked: Asked = NO_RULES,
    purpose: Purpose = Purpose.NEIGHBORS,
    may_mask: bool = False,
) -> Task:
    """The sides, read, and their measure. An Index brings its own, and what that has learned.

    With `may_mask`, items that were removed from y may be barred by a rule, and not left out.
    """
    sides = [opened(x)] if y is None else [opened(x), opened(y)]
    snapshots = [side.snapshot if isinstance(side, Index) else None for side in sides]
    chosen, searched = resolve(measure, sides[-1]), snapshots[-1]
    is_its_own = searched is not None and chosen is searched.measure
    contents = [None if now is None else now.contents for now in snapshots[:-1]]
    if searched is not None and is_its_own and may_mask and y is not None and asked.is_empty:
        last, is_left = searched.for_nearest()
        contents, asked = [*contents, last], replace(asked, among=is_left)
    else:
        contents.append(None if searched is None else searched.contents)
    collections = [
        side if held is None else held.source for side, held in zip(sides, contents, strict=True)
    ]
    prepared = prepare(collections, chosen, purpose, asked)
    positions = [None if held is None else held.positions for held in contents]
    sizes = [None if now is None else now.size for now in snapshots]
    return Task(
        prepared,
        (positions[0], positions[-1]),
        (sizes[0], sizes[-1]),
        contents[-1].fitted_on(prepared) if contents[-1] is not None and is_its_own else None,
        [file for file in map(path_of, sides) if file is not None],
    )


def resolve(measure: MeasureLike, searched: Any) -> Measure:
    """The measure that is asked for. An index's own serves if none is named, or just its name."""
    chosen = registry.measure(measure)
    if registry.is_measure(searched) and not (
        isinstance(searched, str) and isinstance(chosen, StringMeasure)
    ):
        raise HowfarError(
            f"{searched!r} is a measure, but it stands where the second input goes; write "
            f"measure={searched!r}"
        )
    brought = (
        searched.measure
        if isinstance(searched, Index)
        else (searched.measure if is_dataset(searched) else None)
    )
    if brought is None:
        return chosen
    return (
        brought
        if isinstance(measure, str) and chosen.name == brought.name
        else named_or(chosen, brought)
    )


def require_similarity(measure: Measure) -> None:
    if not measure.has_similarity:
        others = [entry.name for entry in registry.measures() if entry.has_similarity]
        raise HowfarError(
            f"{measure.name} is a distance and has no similarity; these have one: "
            f"{listing(others, 40)}"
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
    """Says where an option of the measure or the reader goes, if the verb itself is given it."""
    own = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*args: Takes.args, **keywords: Takes.kwargs) -> Gives:
        for option in keywords:
            if option not in own and any(
                option in m.accepted_options() for m in registry.measures()
            ):
                raise TypeError(
                    f"{option}= is an option of the measure, not of {function.__name__}; "
                    f"write hf.measure(NAME, {option}=...) where the measure goes"
                )
            if option not in own and option in NAMES:
                raise TypeError(
                    f"{option}= is an option of the reader, not of {function.__name__}; "
                    f"write hf.read(TABLE, {option}=...) where the table goes"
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
    if at_least is not None:
        require_similarity(measure)
    least, most = 0 if measure.range[0] == 0 else -math.inf, 1 - measure.range[0]
    if within is not None and not (isinstance(within, Real) and float(within) >= least):
        raise HowfarError(f"within must be a distance, 0 or more, not {within!r}")
    if at_least is not None and not (isinstance(at_least, Real) and float(at_least) <= most):
        raise HowfarError(f"at_least must be a similarity, at most {most:g}, not {at_least!r}")
