"""The base classes of the normalizers: fitted columns, containers, and their file."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from os import PathLike
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray

from howfar.core import resources
from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Option
from howfar.core.writing import as_path
from howfar.data.columns import Column, without_noise
from howfar.data.records import Records
from howfar.io.formats.archive import Archive, write_archive
from howfar.normalizers.containers import Container
from howfar.normalizers.estimator import Estimator, no_columns

FORMAT, VERSION = "howfar normalizer", 1


def _plain(value: Any) -> Any:
    """Convert a value that JSON lacks to one that it has."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(value, "support"):
        from scipy import stats

        family = getattr(value, "dist", value)
        name = getattr(family, "name", None) or ""
        if type(getattr(stats, name, None)) is type(family):
            shape = {"args": getattr(value, "args", ()), "kwds": getattr(value, "kwds", {})}
            return {"distribution": name, **shape}
    elif isinstance(value, range | set) or hasattr(value, "to_list"):
        return list(value)
    raise HowfarError(
        f"cannot save a {type(value).__name__}: column names must be text or numbers, and a "
        "target a sample or a named distribution such as scipy.stats.gamma(2)"
    )


def _rich(value: dict[str, Any]) -> Any:
    if not isinstance(value.get("distribution"), str):  # a column may have that name
        return value
    from scipy import stats

    family = getattr(stats, value["distribution"], None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"SciPy has no distribution {value['distribution']!r}")
    return family(*value["args"], **value["kwds"])


def _as_names(saved: list[Any]) -> list[Hashable]:
    """The column names of a file. JSON has turned the tuples of a MultiIndex into lists."""
    return [tuple(name) if isinstance(name, list) else name for name in saved]


class Normalizer(Estimator, ABC):
    """Fit on a corpus, then apply to any data. Missing cells stay missing, and do not count.

    Of a table it takes the columns of numbers, or those in `columns`, and leaves the rest alone,
    ids included. A frame comes back as a frame of its kind, and a file as a Polars table.
    """

    method: ClassVar[str]
    columns: Sequence[Hashable] | None
    _names: list[Hashable]
    _state: list[Floats]

    @abstractmethod
    def _fit(self, records: Records) -> None:
        """Set `_state`."""

    @abstractmethod
    def _apply(self, records: Records, dtype: np.dtype[Any], inverse: bool = False) -> Any:
        """The new values, as an array or a sparse matrix."""

    def _fit_and_apply(self, records: Records, dtype: np.dtype[Any]) -> Any:
        self._fit(records)
        return self._apply(records, dtype)

    def fit(self, x: Any, y: Any = None) -> Self:
        """Learn from all of x. `y` is ignored; pipelines pass it."""
        self._fit(self._choose(Container(x, self.listed_columns)))
        return self

    def transform(self, x: Any) -> Any:
        return self._as_output(self._convert(x, inverse=False), x)

    def fit_transform(self, x: Any, y: Any = None) -> Any:
        container = Container(x, self.listed_columns)
        records = self._choose(container)
        values = self._fit_and_apply(records, records.result_dtype)
        return self._as_output(container.refill(records, values), x)

    def each_batch(self, container: Container, batches: Iterable[Indices]) -> Any:
        """The container with each batch of rows normalized by a fit of its own."""
        records = self._choose(container)
        if records.is_sparse:
            raise HowfarError(f"{Option('by')} takes a table or a dense array")
        values = np.empty(records.shape, records.result_dtype)
        for rows in batches:
            values[rows] = self._fit_and_apply(records.take(rows), records.result_dtype)
        return container.refill(records, values)

    def _convert(self, x: Any, inverse: bool) -> Any:
        container, records = self._fitted_columns(x)
        return container.refill(records, self._apply(records, records.result_dtype, inverse))

    def _choose(self, container: Container) -> Records:
        records = container.records
        if not len(records):
            raise HowfarError("x has no rows to fit on")
        if not records.shape[1]:
            raise no_columns(records.shape)
        if self.listed_columns is None:
            positions = container.usual_positions()
        else:
            listed = (container.position(name, Option("columns")) for name in self.listed_columns)
            positions = list(dict.fromkeys(listed))
        if not positions:
            raise HowfarError("x has no columns of numbers to normalize")
        self.__dict__.pop("_state", None)
        self._names = [records.column_name(at) for at in positions]
        self._layout = None if records.names is None else list(records.names)
        self.n_features_in_ = records.shape[1]
        return self._checked(records, positions)

    @property
    def listed_columns(self) -> Sequence[Hashable] | None:
        return [self.columns] if isinstance(self.columns, str) else self.columns

    @property
    def fitted_names(self) -> list[Hashable]:
        """The columns that it changes."""
        return self._names

    def _fitted_columns(self, x: Any) -> tuple[Container, Records]:
        """Read x, and take its fitted columns: by name, or if either has no names, by position."""
        self._require_fitted()
        container = Container(x, None if self._layout is None else self._names)
        records = container.records
        if records.names is not None and self._layout is not None:
            user = f"the fitted {type(self).__name__}"
            positions = [container.position(name, user) for name in self._names]
        elif container.dataset is not None and len(container.usual_positions()) == len(self._names):
            positions = list(container.usual_positions())
        else:
            self._require_width(records.shape[1], self.n_features_in_)
            layout = range(self.n_features_in_) if self._layout is None else self._layout
            places = {name: at for at, name in enumerate(layout)}
            positions = [places[name] for name in self._names]
        return container, self._checked(records, positions)

    def _checked(self, records: Records, positions: Sequence[int]) -> Records:
        chosen = records.select(positions)
        chosen.require_numbers(type(self).__name__, "correct it, or leave the column out")
        chosen.require_finite()
        return chosen

    def plot(self, x: Any, mapped: Any = None) -> Any:
        """Histograms of the first columns of x, before and after, as a Matplotlib figure.

        `mapped` is what x has become, where that was batch by batch.
        """
        from howfar.results.pictures.charts import before_and_after

        records = self._fitted_columns(x)[1]
        first = range(min(6, records.shape[1]))
        if mapped is None:
            after = self._apply(records, np.dtype(np.float64))[:, first]
            after = after.toarray() if records.is_sparse else after
        else:
            after = self._fitted_columns(mapped)[1].select(first).numbers(slice(None))
        before = records.select(first).numbers(slice(None))
        return before_and_after(repr(self), self._names[: len(first)], before, after)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted normalizer, whole or not at all. `hf.load` reads it back."""
        self._require_fitted()
        fitted = {"names": self._names, "layout": self._layout, "width": self.n_features_in_}
        header = {"format": FORMAT, "version": VERSION, "method": self.method}
        header |= {"options": self._savable_options(), "fitted": fitted}
        arrays = {
            "header": np.frombuffer(json.dumps(header, default=_plain).encode(), np.uint8),
            "state": np.concatenate([[], *self._state]),
            "lengths": np.array(list(map(len, self._state)), int),
        }
        write_archive(as_path(path), arrays)

    def _savable_options(self) -> dict[str, Any]:
        return self.get_params()

    @classmethod
    def restored(cls, archive: Archive) -> Self:
        """The normalizer that `save` wrote."""
        header = json.loads(archive.array("header").tobytes(), object_hook=_rich)
        state, lengths = np.array(archive.array("state")), archive.array("lengths")
        if lengths.sum() != len(state):
            raise archive.damaged
        normalizer, fitted = cls(**header["options"]), header["fitted"]
        normalizer._names = _as_names(fitted["names"])
        normalizer._layout = fitted["layout"] and _as_names(fitted["layout"])
        normalizer.n_features_in_ = fitted["width"]
        normalizer._state = np.split(state, np.cumsum(lengths))[:-1]
        return normalizer

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        self._require_fitted()
        names = self._layout or [f"x{at}" for at in range(self.n_features_in_)]
        if input_features is not None and len(input_features) != len(names):
            raise HowfarError(
                f"input_features should have length equal to the {len(names)} columns fitted on"
            )
        return np.array(names if input_features is None else input_features, object)


class ColumnNormalizer(Normalizer):
    """A scheme for each column on its own, whose state is its origin and what `_learn` gives."""

    def _check_options(self) -> None:
        """Raise if the options make no sense."""

    @abstractmethod
    def _learn(self, values: Floats, origin: float) -> Floats: ...

    @abstractmethod
    def _forward(self, values: Floats, state: Floats, position: int) -> Floats: ...

    @abstractmethod
    def _backward(self, values: Floats, state: Floats, position: int) -> Floats: ...

    def _forward_corpus(self, values: Floats, state: Floats, position: int) -> Floats:
        """As `_forward`, for the very values that the state was learned from."""
        return self._forward(values, state, position)

    def inverse_transform(self, x: Any) -> Any:
        """Back to the original scale. What was clipped comes back as the bound."""
        return self._convert(x, inverse=True)

    def _fit_and_apply(self, records: Records, dtype: np.dtype[Any]) -> Any:
        if records.is_sparse:
            return super()._fit_and_apply(records, dtype)
        out = np.empty(records.shape, dtype, order="F")
        self._fit(records, out)
        return out

    def _fit(self, records: Records, out: Floats | None = None) -> None:
        """With `out`, each column is also mapped into that while it is at hand."""
        self._check_options()

        def fit(position: int) -> Floats:
            column = without_noise(records.column(position))
            if column.missing.all():
                if out is not None:
                    out[:, position] = np.nan
                return np.zeros(1)
            values = column.known_numbers(origin := column.origin)
            state = np.append(origin, self._learn(values, origin))
            if out is not None:
                _put(out[:, position], column, self._forward_corpus(values, state, position))
            return state

        self._state = _each_column(records, fit)

    def _map(self, position: int, values: Floats, inverse: bool) -> Floats:
        state = self._state[position]
        if not len(values):
            return values
        if len(state) == 1:
            raise HowfarError(f"column {self._names[position]!r} had no values to fit on")
        if inverse:
            return self._backward(values, state, position) + state[0]
        return self._forward(values, state, position)

    def _apply(self, records: Records, dtype: np.dtype[Any], inverse: bool = False) -> Any:
        if records.is_sparse:
            return self._apply_sparse(cast(Any, records).matrix, dtype, inverse)
        out = np.empty(records.shape, dtype, order="F")

        def apply(position: int) -> None:
            column = without_noise(records.column(position))
            values = column.known_numbers(0 if inverse else self._state[position][0])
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
