"""The steps that the verbs share."""

import functools
import inspect
import math
from collections.abc import Callable
from numbers import Real
from typing import Any, ParamSpec, TypeVar

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.comparison import Comparison
from howfar.catalogue.measure import Measure
from howfar.engine.reducers import Reducer
from howfar.engine.scorers.base import Scorer
from howfar.engine.tiles import Skip
from howfar.errors import HowfarError, listing, warn
from howfar.prepare.plan import Plan
from howfar.reader.options import NAMES
from howfar.results import Question
from howfar.runtime.arrays import Indices
from howfar.verbs.backdrop import ComparisonBackdrop

Takes = ParamSpec("Takes")
Gives = TypeVar("Gives")


def question_of(plan: Plan, comparison: Comparison) -> Question:
    """How a result names its items, with what a picture of it needs."""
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
