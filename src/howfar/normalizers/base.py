"""What all normalizers share: parameters, the columns they were fitted on, and containers."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from howfar.errors import HowfarError, Option
from howfar.items.records import Records
from howfar.normalizers import storage
from howfar.normalizers.containers import Container
from howfar.normalizers.estimator import Estimator, no_columns
from howfar.runtime.arrays import Floats, Indices


class Normalizer(Estimator, ABC):
    """Fit on a corpus, then apply to any data. Missing cells stay missing, and do not count.

    Of a table it takes the columns of numbers, or those in `columns`, and leaves the rest alone,
    ids included. A frame comes back as a frame of its kind, and a file as a Polars table.
    """

    method: ClassVar[str]
    columns: Sequence[Hashable] | None
    _names: list[Hashable]
    _layout: list[Hashable] | None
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
        given = Container(x, self.listed_columns)
        records = self._choose(given)
        return self._as_output(
            given.refill(records, self._fit_and_apply(records, records.result_dtype)), x
        )

    def each_batch(self, given: Container, batches: Iterable[Indices]) -> Any:
        """The container with each batch of rows normalized by a fit of its own."""
        records = self._choose(given)
        if records.is_sparse:
            raise HowfarError(Option("by"), " takes a table or a dense array")
        values = np.empty(records.shape, records.result_dtype)
        for rows in batches:
            values[rows] = self._fit_and_apply(records.take(rows), records.result_dtype)
        return given.refill(records, values)

    def _convert(self, x: Any, inverse: bool) -> Any:
        self._require_fitted()
        given = self._fitted_container(x)
        records = self._fitted_columns(given)
        return given.refill(records, self._apply(records, records.result_dtype, inverse))

    def _choose(self, given: Container) -> Records:
        records = given.records
        if not len(records):
            raise HowfarError("x has no rows to fit on")
        if not records.shape[1]:
            raise no_columns(records.shape)
        if self.listed_columns is None:
            positions = given.usual_positions()
        else:
            positions = list(
                dict.fromkeys(given.position(one, Option("columns")) for one in self.listed_columns)
            )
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

    def _fitted_container(self, x: Any) -> Container:
        return Container(x, None if self._layout is None else self._names)

    def _fitted_columns(self, given: Container) -> Records:
        """By name; or if the fit or x has no names, by position."""
        records = given.records
        if records.names is not None and self._layout is not None:
            user = f"the fitted {type(self).__name__}"
            return self._checked(records, [given.position(name, user) for name in self._names])
        if given.dataset is not None and len(given.usual_positions()) == len(self._names):
            return self._checked(records, given.usual_positions())
        self._require_width(records.shape[1], self.n_features_in_)
        layout = range(self.n_features_in_) if self._layout is None else self._layout
        places = {name: at for at, name in enumerate(layout)}
        return self._checked(records, [places[name] for name in self._names])

    def _checked(self, records: Records, positions: Sequence[int]) -> Records:
        chosen = records.select(positions)
        chosen.require_numbers(type(self).__name__, "correct it, or leave the column out")
        chosen.require_finite()
        return chosen

    def plot(self, x: Any) -> Any:
        """Histograms of the first columns of x, before and after, as a Matplotlib figure."""
        from howfar.report.charts import before_and_after

        self._require_fitted()
        records = self._fitted_columns(self._fitted_container(x))
        first = range(min(6, records.shape[1]))
        after = self._apply(records, np.dtype(np.float64))[:, first]
        after = after.toarray() if hasattr(after, "toarray") else after
        before = records.select(first).numbers(slice(None))
        return before_and_after(repr(self), self._names[: len(first)], before, after)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted normalizer, whole or not at all. `hf.load` reads it back."""
        self._require_fitted()
        fitted = {"names": self._names, "layout": self._layout, "width": self.n_features_in_}
        storage.write(
            path, storage.Saved(self.method, self._savable_options(), fitted, self._state)
        )

    def _savable_options(self) -> dict[str, Any]:
        return self.get_params()

    @classmethod
    def restored(cls, saved: storage.Saved) -> Self:
        normalizer = cls(**saved.options)
        normalizer._names, normalizer._layout = saved.fitted["names"], saved.fitted["layout"]
        normalizer.n_features_in_, normalizer._state = saved.fitted["width"], saved.state
        return normalizer

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """As in scikit-learn, it is there only after a fit on columns that are named by strings."""
        layout = getattr(self, "_layout", None)
        if not layout or not all(isinstance(name, str) for name in layout):
            raise AttributeError("feature_names_in_")
        return np.array(layout, object)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        self._require_fitted()
        own = self._layout or [f"x{at}" for at in range(self.n_features_in_)]
        if input_features is not None and len(input_features) != len(own):
            raise HowfarError(
                f"input_features should have length equal to the {len(own)} columns fitted on"
            )
        return np.array(own if input_features is None else input_features, object)
