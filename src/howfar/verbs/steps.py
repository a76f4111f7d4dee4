"""The steps that the verbs share, and what a picture shows behind their results."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ParamSpec, TypeVar

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.comparison import Comparison, Goal
from howfar.catalogue.measure import Measure
from howfar.core.arrays import Floats, Indices, Scores
from howfar.core.messages import HowfarError, listing, warn
from howfar.engine.best import Best
from howfar.engine.reducers import Reducer, Skip
from howfar.engine.scorers.base import Scorer
from howfar.io.options import NAMES
from howfar.prepare.plan import Plan
from howfar.results.base import Question

Takes = ParamSpec("Takes")
Gives = TypeVar("Gives")
_QUICK_WORK = 2e11  # a few seconds


def question_of(plan: Plan, comparison: Comparison) -> Question:
    """The plan's `Question`: how a result names its items, with what a picture of it needs."""
    return plan.question(backdrop=ComparisonBackdrop(comparison, plan))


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
    """Decorate a verb to say where an option of the measure or the reader goes, if given one."""
    parameters = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*args: Takes.args, **keywords: Takes.kwargs) -> Gives:
        for option in keywords:
            if option in parameters:
                continue
            if any(option in measure.accepted_options() for measure in registry.measures()):
                raise TypeError(
                    f"{option}= is an option of the measure, not of {function.__name__}; "
                    f"write hf.measure(NAME, {option}=...) where the measure goes"
                )
            if option in NAMES:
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


def sample_pairs(shape: tuple[int, int], alone: bool, most: int) -> tuple[Indices, Indices, int]:
    """All pairs, or a seeded sample of them; and how many there are in all."""
    n, m = shape
    total = n * (n - 1) // 2 if alone else n * m
    if total <= most:
        rows, columns = np.triu_indices(n, 1) if alone else np.divmod(np.arange(total), m or 1)
        return rows, columns, total
    generator = np.random.default_rng(0)
    rows, columns = generator.integers(n, size=most), generator.integers(m - alone, size=most)
    return rows, columns + (alone & (columns >= rows)), total


def at_positions(rows: Any, positions: Indices | None, size: int, empty: float = np.nan) -> Any:
    """A row for each position of an index. Those of removed items are empty."""
    if positions is None:
        return rows
    spread = np.full((size, *rows.shape[1:]), empty, rows.dtype)
    spread[positions] = rows
    return spread


def allowed(comparison: Comparison, rows: Indices, columns: Indices) -> tuple[Indices, Indices]:
    if comparison.rules is None:
        return rows, columns
    kept = comparison.rules.allow(rows, columns)
    return rows[kept], columns[kept]


@dataclass(frozen=True)
class ComparisonBackdrop:
    """The `Backdrop` of a search."""

    comparison: Comparison
    plan: Plan

    def places(self) -> tuple[Floats, Floats] | None:
        if (places := self.comparison.places()) is None:
            return None
        x, y = self.plan.operands[0], self.plan.operands[-1]
        left, right = places
        return at_positions(left, x.positions, x.size), at_positions(right, y.positions, y.size)

    def distribution(self, closest: Scores) -> tuple[Scores, Scores, int]:
        """Distances, how many pairs each stands for, and the number of all pairs.

        A sample misses the few closest pairs, so those are found exactly where that is quick.
        `closest` has the ones known already.
        """
        scorer = self.comparison.distances()
        most = scorer.sample_size(100_000)
        rows, columns, total = sample_pairs(scorer.shape, self.plan.is_alone, most)
        sample = scorer.paired(*allowed(self.comparison, rows, columns))
        if total <= most:
            return sample, np.ones(len(sample)), len(sample)
        counted_pairs = round(total * len(sample) / most)  # under rules, an estimate
        if total * scorer.pair_work < _QUICK_WORK:
            size = len(closest) + min(most // 2, 20 * total // most)
            best = Best(scorer.shape, size, scorer.dtype, overall=True)
            skip = Skip.LOWER if self.plan.is_alone else Skip.NOTHING
            self.comparison.scorer(Goal.CLOSEST).run(best, skip)
            closest = best.found()[2]
        sample = sample[sample >= closest.max(initial=-np.inf)]
        weights = np.repeat([1, total / most], [len(closest), len(sample)])
        return np.append(closest, sample), weights, counted_pairs
