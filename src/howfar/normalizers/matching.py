"""Distribution matching: a value's rank in the corpus picks a quantile of the target.

Rank and Gaussianize are this with a uniform and a normal target.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Option, one_of
from howfar.data.base import is_dataset, is_frame
from howfar.data.collecting import as_column
from howfar.data.columns import Column, Kind
from howfar.data.records import Records
from howfar.normalizers.base import ColumnNormalizer
from howfar.normalizers.containers import Container


@dataclass(frozen=True)
class _Target:
    """A distribution to map ranks onto."""

    quantile: Callable[[Floats], Floats]
    bounded: bool
    offset: float

    def at(self, ranks: Any, count: int) -> Floats:
        margin = 0 if self.bounded else 0.5 / count
        return self.quantile(((ranks - self.offset) / count).clip(margin, 1 - margin))


class _Matching(ColumnNormalizer):
    """A scheme that maps ranks onto a target. Its state is the whole corpus, sorted."""

    ties: str

    @abstractmethod
    def _make_target(self) -> _Target: ...

    @cached_property
    def _target(self) -> _Target:
        return self._make_target()

    def _check_options(self) -> None:
        one_of("ties", self.ties, "max", "average")
        self._target, self._untied = self._make_target(), np.empty(0)

    def __getstate__(self) -> dict[str, Any]:
        derived = "_target", "_untied", "_samples"
        return {name: value for name, value in vars(self).items() if name not in derived}

    def _learn(self, values: Floats, origin: float) -> Floats:
        return np.sort(values)

    def _at_sorted(self, ordered: Floats, corpus: Floats) -> Floats:
        highest = corpus.searchsorted(ordered, "right")
        lowest = corpus.searchsorted(ordered, "left") + 1 if self.ties == "average" else highest
        return self._target.at(np.asarray((lowest + highest) / 2, np.float64), len(corpus))

    def _forward(self, values: Floats, learned: Floats, origin: float) -> Floats:
        order, mapped = values.argsort(), np.empty_like(values)  # sorted searches stay in the cache
        mapped[order] = self._at_sorted(values[order], learned)
        return mapped

    def _learn_and_forward(self, values: Floats, origin: float) -> tuple[Floats, Floats]:
        order, corpus, mapped = values.argsort(), np.sort(values), np.empty_like(values)
        starts = np.flatnonzero(np.append(True, corpus[1:] != corpus[:-1]))
        if len(starts) < len(corpus):
            runs = np.diff(starts, append=len(corpus))
            mapped[order] = self._at_sorted(corpus[starts], corpus).repeat(runs)
            return corpus, mapped
        untied = self._untied  # columns without ties all get the same quantiles
        if len(untied) != len(corpus):
            untied = self._untied = self._target.at(starts + 1.0, len(corpus))
        mapped[order] = untied
        return corpus, mapped

    def _backward(self, values: Floats, learned: Floats, origin: float) -> Floats:
        distinct = np.unique(learned)
        images = self._at_sorted(distinct, learned)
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

    def _make_target(self) -> _Target:
        return _Target(lambda levels: levels, bounded=True, offset=0)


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

    def _make_target(self) -> _Target:
        from scipy.special import ndtri

        quantile = (lambda levels: 0 - ndtri(levels)) if self.descending else ndtri
        return _Target(quantile, bounded=False, offset=0.5)


def _levels(count: int) -> Floats:
    """The level of each value of a sorted sample."""
    return (np.arange(count) + 0.5) / count


def _known(column: Column) -> Floats:
    return np.sort(column.known_numbers()) if column.kind is Kind.NUMBER else np.empty(0)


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

    @cached_property
    def _samples(self) -> dict[str, Floats] | None:
        """If the target is a table of several columns: the known values of those of numbers."""
        if isinstance(self.target, Mapping):
            listed = self.target.items()
            return {str(name): _known(as_column(values, "target")) for name, values in listed}
        width = getattr(self.target, "shape", ())[1:]
        if not (is_dataset(self.target) or (width and width != (1,))):
            return None
        container = Container(self.target)
        columns = map(container.records.column, container.usual_positions())
        return {str(column.name): _known(column) for column in columns}

    def _check_options(self) -> None:
        vars(self).pop("_samples", None)
        super()._check_options()
        samples, names = self._samples, list(map(str, self._names))
        if samples is None and is_frame(self.target) and hasattr(self.target, "columns"):
            # One column is the sample for all, unless its name says that it is for one of them.
            (own,) = map(str, getattr(self.target, "column_names", self.target.columns))
            samples = {own: self._sample()} if own in names else None
        for name in names if samples is not None else ():
            if not len((samples or {}).get(name, ())):
                raise HowfarError(
                    f"the target has no numbers in a column {name!r}; add it, or leave it out of "
                    f"{Option('columns')}"
                )

    def _fit_and_apply(self, records: Records, dtype: np.dtype[Any]) -> Any:
        vars(self).pop("_samples", None)
        if self._samples is None:
            return super()._fit_and_apply(records, dtype)
        self._fit(records)
        return self._apply(records, dtype)

    def _map(self, position: int, values: Floats, inverse: bool) -> Floats:
        if self._samples is None:
            return super()._map(position, values, inverse)
        sample = self._samples[str(self._names[position])]
        for_column = MatchDistribution(sample, offset=self.offset, ties=self.ties)
        for_column._names, for_column._state = self._names, self._state
        return for_column._map(position, values, inverse)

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

    def _make_target(self) -> _Target:
        if not (isinstance(self.offset, Real) and 0 <= self.offset <= 1):
            raise HowfarError(f"offset must be a number from 0 to 1, not {self.offset!r}")
        if self._samples is not None:
            return _Target(lambda levels: levels, True, 0)  # each column has its own
        inverse = getattr(self.target, "ppf", None) or getattr(self.target, "icdf", None)
        if inverse is None:
            sample = self._sample()
            places = _levels(len(sample))
            return _Target(lambda levels: np.interp(levels, places, sample), True, self.offset)
        try:
            support = np.array(self.target.support(), np.float64)
        except TypeError:
            support = np.array([np.nan])
        if support.shape != (2,) or np.isnan(support).any():
            raise HowfarError("the target distribution needs one valid value for each parameter")
        bounded = bool(np.isfinite(support).all())
        return _Target(lambda levels: np.clip(inverse(levels), *support), bounded, self.offset)

    def _sample(self) -> Floats:
        if self.target is not None and not isinstance(self.target, str | Real):
            one_column = getattr(self.target, "shape", ())[1:] == (1,)
            column = as_column(np.ravel(self.target) if one_column else self.target, "target")
            sample = _known(column)
            if len(sample) and np.isfinite(sample).all():
                return sample
        raise HowfarError("target must be a sample of finite numbers, or a SciPy distribution")

    def _savable_options(self) -> dict[str, Any]:
        if self._samples is not None:
            used = {name: self._samples[name] for name in map(str, self._names)}
            return self.get_params() | {"target": used}
        is_sample = not hasattr(self.target, "support")
        return self.get_params() | ({"target": self._sample()} if is_sample else {})
