"""Schemes that map each column on its own, on the thread pool."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats
from howfar.core.messages import HowfarError
from howfar.data.columns import Column
from howfar.data.records import Records
from howfar.normalizers.base import Normalizer


def _origin(column: Column) -> float:
    """The value to count from. Integers beyond 2^53 keep their digits if it is one of them."""
    return float(column.numbers()[~column.missing][0]) if column.has_residues else 0.0


def _present(column: Column, origin: float) -> Floats:
    values = np.asarray(column.numbers() if column.has_gaps else column.values, np.float64)
    if origin or column.has_residues:
        values = (values - origin) + column.residues()
    return values[~column.missing] if column.has_gaps else values


class ColumnNormalizer(Normalizer):
    """A scheme for each column on its own, whose state is its origin and what `_learn` gives."""

    def _check_options(self) -> None:
        """Raise if the options make no sense."""

    @abstractmethod
    def _learn(self, values: Floats, origin: float) -> Floats: ...

    @abstractmethod
    def _forward(self, values: Floats, learned: Floats, origin: float) -> Floats: ...

    @abstractmethod
    def _backward(self, values: Floats, learned: Floats, origin: float) -> Floats: ...

    def _learn_and_forward(self, values: Floats, origin: float) -> tuple[Floats, Floats]:
        learned = self._learn(values, origin)
        return learned, self._forward(values, learned, origin)

    def inverse_transform(self, x: Any) -> Any:
        """Back to the original scale. What was clipped comes back as the bound."""
        return self._convert(x, inverse=True)

    def _fit(self, records: Records) -> None:
        self._fit_columns(records, None)

    def _fit_and_apply(self, records: Records, dtype: np.dtype[Any]) -> Any:
        if records.is_sparse:
            return super()._fit_and_apply(records, dtype)
        out = np.empty(records.shape, dtype, order="F")
        self._fit_columns(records, out)
        return out

    def _fit_columns(self, records: Records, out: Floats | None) -> None:
        self._check_options()

        def fit(position: int) -> Floats:
            column = records.column(position)
            if column.missing.all():
                if out is not None:
                    out[:, position] = np.nan
                return np.zeros(1)
            values = _present(column, origin := _origin(column))
            if out is None:
                return np.append(origin, self._learn(values, origin))
            learned, mapped = self._learn_and_forward(values, origin)
            _put(out[:, position], column, mapped)
            return np.append(origin, learned)

        self._state = _each_column(records, fit)

    def _map(self, position: int, values: Floats, inverse: bool) -> Floats:
        origin, learned = self._state[position][0], self._state[position][1:]
        if not len(values):
            return values
        if not len(learned):
            raise HowfarError(f"column {self._names[position]!r} had no values to fit on")
        if inverse:
            return self._backward(values, learned, origin) + origin
        return self._forward(values, learned, origin)

    def _apply(self, records: Records, dtype: np.dtype[Any], inverse: bool = False) -> Any:
        if records.is_sparse:
            return self._apply_sparse(cast(Any, records).matrix, dtype, inverse)
        out = np.empty(records.shape, dtype, order="F")

        def apply(position: int) -> None:
            column = records.column(position)
            values = _present(column, 0 if inverse else self._state[position][0])
            _put(out[:, position], column, self._map(position, values, inverse))

        _each_column(records, apply)
        return out

    def _apply_sparse(self, matrix: Any, dtype: np.dtype[Any], inverse: bool) -> Any:
        by_column = matrix.tocsc().astype(np.float64)
        for position, origin in enumerate(state[0] for state in self._state):
            stored = by_column.data[by_column.indptr[position] : by_column.indptr[position + 1]]
            known = ~np.isnan(stored)
            values = np.append(stored[known], 0) - (0 if inverse else origin)
            mapped = self._map(position, values, inverse)
            if mapped[-1] != 0 and len(stored) < matrix.shape[0]:
                raise HowfarError(
                    f"{self!r} would fill in the zeros of column {self._names[position]!r}; use "
                    "Standardize(center=False), UnitLength or TfIdf, or make x dense with "
                    "toarray()"
                )
            stored[known] = mapped[:-1]
        return by_column.astype(dtype)


def _each_column(records: Records, work: Callable[[int], Any]) -> list[Any]:
    positions = range(records.shape[1])
    return resources.run(work, positions) if len(records) > 5000 else [work(at) for at in positions]


def _put(out: Floats, column: Column, values: Floats) -> None:
    if column.has_gaps:
        out[:], out[~column.missing] = np.nan, values
    else:
        out[:] = values
