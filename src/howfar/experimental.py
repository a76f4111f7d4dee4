"""Measures of your own. This module is outside the compatibility promise.

    >>> import howfar as hf
    >>> from howfar.experimental import define, log
    >>> lorentzian = define("lorentzian", lambda a, b: log(1 + abs(a - b)))
    >>> round(hf.distance([0, 0], [1, 2], lorentzian), 4)
    1.7918

The functions that you give are called only here, on stand-ins that record the arithmetic. They may
use + - * / ** abs, comparisons, & | ~, and the functions exported here.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any, Literal

from howfar.catalogue.measure import Measure, RowMeasure
from howfar.catalogue.numbers import Numbers, UnweightedNumbers
from howfar.catalogue.pair import Formula, Pair
from howfar.core.messages import HowfarError
from howfar.engine.kernels.expr import Expr, is_symmetric, maximum, minimum, sqrt, where
from howfar.engine.kernels.functions import exp, log, power

__all__ = ["define", "exp", "log", "maximum", "minimum", "power", "sqrt", "where"]


class _Traced:
    """A formula as graphs, one for each kind of pair. Unlike a lambda, it can be pickled."""

    def __init__(self, formula: Formula) -> None:
        kinds = itertools.product(("float32", "float64"), *[(False, True)] * 3)
        self._graphs = {pair: formula(pair) for pair in itertools.starmap(Pair, kinds)}

    def __call__(self, pair: Pair) -> Expr:
        return self._graphs[pair]


class _Defined(RowMeasure):
    """A measure that the catalogue lacks, and which is therefore pickled whole."""


def define(
    name: str,
    term: Callable[[Any, Any], Any],
    finish: Callable[..., Any] = lambda total: total,
    *,
    combine: Literal["sum", "mean", "max"] = "sum",
    similarity: Callable[..., Any] | None = None,
    range: tuple[float, float] = (0, math.inf),
    symmetric: bool = True,
    triangle: bool = False,
) -> Measure:
    """A measure from a fold. It gets the vector kernels, every verb, weights and missing values.

    `term(a, b)` gives one column's term, or a tuple of terms. Each is combined over the columns,
    and `finish` turns the results into the distance, as `similarity` may into a similarity.
    """
    if combine not in ("sum", "mean", "max"):
        raise HowfarError(f"combine must be 'sum', 'mean' or 'max', not {combine!r}")

    def terms(pair: Pair) -> list[Expr]:
        found = term(pair.a, pair.b)
        return [traced(one, pair) for one in (found if isinstance(found, tuple) else [found])]

    def traced(value: Any, pair: Pair) -> Expr:
        if not isinstance(value, Expr):
            raise HowfarError(f"the formulas of {name} must compute from their arguments")
        return value.astype(pair.dtype)

    def folded(pair: Pair, one: Expr) -> Expr:
        if combine == "mean":
            return pair.total(one) / pair.shared_weight
        return pair.sum(one) if combine == "sum" else pair.max(one)

    def finished(by: Callable[..., Any]) -> Callable[[Pair], Expr]:
        return lambda pair: traced(by(*(folded(pair, one) for one in terms(pair))), pair)

    def share(pair: Pair) -> Expr:
        first = terms(pair)[0]
        return pair.term(first, first == pair.max(first)) if combine == "max" else pair.term(first)

    try:
        distance, shares = _Traced(finished(finish)), _Traced(share)
        alike = None if similarity is None else _Traced(finished(similarity))
    except TypeError as error:
        raise HowfarError(
            f"the formula of {name} cannot be compiled ({error}); in place of NumPy's and math's "
            "functions, use those of howfar.experimental"
        ) from error
    graphs = [formula(Pair("float64")) for formula in (distance, alike) if formula is not None]
    return _Defined(
        name=name,
        family="custom",
        formula="",
        suits="",
        encoder=UnweightedNumbers if combine == "max" else Numbers,
        distance=distance,
        similarity=alike,
        term=shares,
        range=range,
        symmetric=symmetric and all(map(is_symmetric, graphs)),
        triangle=triangle,
    )
