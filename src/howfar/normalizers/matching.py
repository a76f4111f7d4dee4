"""Distribution matching: a value's rank in the corpus picks a quantile of the target.

Rank and Gaussianize are this with a uniform and a normal target.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Option, one_of
from howfar.data.base import is_dataset, is_frame
from howfar.data.collecting import as_column
from howfar.data.columns import Column, Kind
from howfar.normalizers.base import ColumnNormalizer
from howfar.normalizers.containers import Container


class _Target:
    """A distribution to map ranks onto."""

    def __init__(self, quantile: Callable[[Floats], Floats], bounded: bool, offset: float) -> None:
        self.quantile, self.bounded, self.offset = quantile, bounded, offset
        self.untied: Floats = np.empty(0)
        """The quantiles of the last column without ties, which all such columns get."""

    def at(self, ranks: Any, count: int) -> Floats:
        margin = 0 if self.bounded else 0.5 / count
        return self.quantile(((ranks - self.offset) / count).clip(margin, 1 - margin))


class _Matching(ColumnNormalizer):
    """A scheme that maps ranks onto a target. It learns the whole corpus, sorted."""

    ties: str

    @abstractmethod
    def _make_targets(self) -> list[_Target]:
        """One for each fitted column."""

    @cached_property
    def _targets(self) -> list[_Target]:
        return self._make_targets()

    def _check_options(self) -> None:
        one_of("ties", self.ties, "max", "average")
        self._targets = self._make_targets()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_targets"}

    def _learn(self, values: Floats, origin: float) -> Floats:
        return np.sort(values)

    def _at_sorted(self, ordered: Floats, corpus: Floats, position: int) -> Floats:
        highest = corpus.searchsorted(ordered, "right")
        lowest = corpus.searchsorted(ordered, "left") + 1 if self.ties == "average" else highest
        return self._targets[position].at((lowest + highest) / 2, len(corpus))

    def _forward(self, values: Floats, state: Floats, position: int) -> Floats:
        order, mapped = values.argsort(), np.empty_like(values)  # sorted searches stay in the cache
        mapped[order] = self._at_sorted(values[order], state[1:], position)
        return mapped

    def _forward_corpus(self, values: Floats, state: Floats, position: int) -> Floats:
        order, corpus, mapped = values.argsort(), state[1:], np.empty_like(values)
        starts = np.flatnonzero(np.append(True, corpus[1:] != corpus[:-1]))
        if len(starts) < len(corpus):
            runs = np.diff(starts, append=len(corpus))
            mapped[order] = self._at_sorted(corpus[starts], corpus, position).repeat(runs)
            return mapped
        target = self._targets[position]
        if len(untied := target.untied) != len(corpus):
            untied = target.untied = target.at(starts + 1.0, len(corpus))
        mapped[order] = untied
        return mapped

    def _backward(self, values: Floats, state: Floats, position: int) -> Floats:
        distinct = np.unique(state[1:])
        images = self._at_sorted(distinct, state[1:], position)
        sign = -1 if images[0] > images[-1] else 1
        return np.interp(sign * values, sign * images, distinct)


class Rank(_Matching):
    """R / n, where R is the number of corpus values up to x: the empirical distribution function.

    Args:
        ties: "max", or "average" for equal values to share the mean of their ranks.
        columns: The columns to map; by default, those of numbers.

    >>> hf.Rank().fit_transform([30, 10, 20, 99])
    array([0.75, 0.25, 0.5 , 1.  ])
    """

    method = "rank"

    def __init__(self, *, ties: str = "max", columns: Sequence[Hashable] | None = None) -> None:
        self.ties, self.columns = ties, columns

    def _make_targets(self) -> list[_Target]:
        return [_Target(lambda levels: levels, bounded=True, offset=0)] * len(self._names)


class Gaussianize(_Matching):
    """The inverse normal distribution function of (R - 1/2) / n.

    Args:
        ties: "max", or "average" for equal values to share the mean of their ranks.
        descending: Whether to negate it.
        columns: The columns to map; by default, those of numbers.

    >>> hf.Gaussianize().fit_transform([1, 2, 900]).round(2)
    array([-0.97,  0.  ,  0.97])
    """

    method = "gaussian"

    def __init__(
        self,
        *,
        ties: str = "average",
        descending: bool = False,
        columns: Sequence[Hashable] | None = None,
    ) -> None:
        self.ties, self.descending, self.columns = ties, descending, columns

    def _make_targets(self) -> list[_Target]:
        from scipy.special import ndtri

        quantile = (lambda levels: 0 - ndtri(levels)) if self.descending else ndtri
        return [_Target(quantile, bounded=False, offset=0.5)] * len(self._names)


def _levels(count: int) -> Floats:
    """The level of each value of a sorted sample."""
    return (np.arange(count) + 0.5) / count


def _known(column: Column) -> Floats:
    return np.sort(column.known_numbers()) if column.kind is Kind.NUMBER else np.empty(0)


def _sample(values: Any) -> Floats:
    """One column's known values, sorted."""
    if values is not None and not isinstance(values, str | Real):
        one_column = getattr(values, "shape", ())[1:] == (1,)
        sample = _known(as_column(np.ravel(values) if one_column else values, "target"))
        if len(sample) and np.isfinite(sample).all():
            return sample
    raise HowfarError("target must be a sample of finite numbers, or a SciPy distribution")


class MatchDistribution(_Matching):
    """The target's quantile at (R - offset) / n.

    Args:
        target: A sample, or a SciPy distribution. A table has one for each column, by name.
        offset: Taken off each rank R.
        ties: "max", or "average" for equal values to share the mean of their ranks.
        columns: The columns to map; by default, those of numbers.

    >>> from scipy.stats import uniform
    >>> hf.MatchDistribution(uniform(0, 8)).fit_transform([5, 1])
    array([6., 2.])
    """

    method = "match"

    def __init__(
        self,
        target: Any = None,
        *,
        offset: float = 0.5,
        ties: str = "average",
        columns: Sequence[Hashable] | None = None,
    ) -> None:
        self.target, self.offset, self.ties, self.columns = target, offset, ties, columns

    def _checked_target(self) -> Any:
        """The target as a distribution, as a sorted sample, or as one for each fitted column."""
        target, names = self.target, list(map(str, self._names))
        width = getattr(target, "shape", ())[1:]
        if isinstance(target, Mapping):
            samples = {str(name): _known(as_column(target[name], "target")) for name in target}
        elif is_dataset(target) or (width and width != (1,)):
            container = Container(target)
            columns = map(container.records.column, container.usual_positions())
            samples = {str(column.name): _known(column) for column in columns}
        elif is_frame(target) and hasattr(target, "columns"):
            (own,) = map(str, getattr(target, "column_names", target.columns))
            samples = {own: _sample(target)}
        else:
            return target if hasattr(target, "ppf") or hasattr(target, "icdf") else _sample(target)
        # One column is the sample for all, unless its name says that it is for one of them.
        is_one_column = len(samples) == 1 and (is_dataset(target) or width == (1,))
        if is_one_column and samples.keys().isdisjoint(names):
            return _sample(*samples.values())
        if lacking := [name for name in names if not len(samples.get(name, ()))]:
            raise HowfarError(
                f"the target has no numbers in a column {lacking[0]!r}; add it, or leave it out of "
                f"{Option('columns')}"
            )
        return {name: _sample(samples[name]) for name in names}

    def _make_targets(self) -> list[_Target]:
        if not (isinstance(self.offset, Real) and 0 <= self.offset <= 1):
            raise HowfarError(f"offset must be a number from 0 to 1, not {self.offset!r}")
        if isinstance(target := self._checked_target(), dict):
            return [self._as_target(target[str(name)]) for name in self._names]
        return [self._as_target(target)] * len(self._names)

    def _as_target(self, target: Any) -> _Target:
        if isinstance(target, np.ndarray):
            places = _levels(len(target))
            return _Target(lambda levels: np.interp(levels, places, target), True, self.offset)
        try:
            support = np.array(target.support(), np.float64)
        except TypeError:
            support = np.array([np.nan])
        if support.shape != (2,) or np.isnan(support).any():
            raise HowfarError("the target distribution needs one valid value for each parameter")
        inverse = getattr(target, "ppf", None) or target.icdf
        bounded = bool(np.isfinite(support).all())
        return _Target(lambda levels: np.clip(inverse(levels), *support), bounded, self.offset)

    def each_batch(self, container: Container, batches: Iterable[Indices]) -> Any:
        """Without a target, each column takes the mean of the batches' quantile functions."""
        if self.target is not None:
            return super().each_batch(container, batches)
        records, batches, common = self._choose(container), list(batches), {}
        levels = _levels(max(map(len, batches)))
        for column in map(records.column, range(records.shape[1])):
            samples = filter(len, (_known(column.take(rows)) for rows in batches))
            quantiles = [np.interp(levels, _levels(len(sample)), sample) for sample in samples]
            common[column.name] = np.mean(quantiles or [np.zeros(1)], axis=0)
        self.target = common
        return super().each_batch(container, batches)

    def _savable_options(self) -> dict[str, Any]:
        return self.get_params() | {"target": self._checked_target()}
