"""What all normalizers share: parameters, fitted columns, containers, and their file."""

import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Option
from howfar.core.reading import before_reading
from howfar.core.writing import as_path
from howfar.data.records import Records
from howfar.io.formats.archive import Archive, require_version, write_archive
from howfar.normalizers.containers import Container
from howfar.normalizers.estimator import Estimator, no_columns

FORMAT, VERSION = "howfar normalizer", 1


@dataclass(frozen=True)
class Saved:
    """The content of a normalizer's file."""

    method: str
    options: dict[str, Any]
    fitted: dict[str, Any]
    state: list[NDArray[np.float64]]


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
    if "distribution" not in value:
        return value
    from scipy import stats

    family = getattr(stats, value["distribution"], None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"SciPy has no distribution {value['distribution']!r}")
    return family(*value["args"], **value["kwds"])


def write(path: str | PathLike[str], saved: Saved) -> None:
    header = {"format": FORMAT, "version": VERSION, "method": saved.method}
    text = json.dumps(header | {"options": saved.options, "fitted": saved.fitted}, default=_plain)
    state, lengths = np.concatenate([[], *saved.state]), np.array(list(map(len, saved.state)), int)
    arrays = {"header": np.frombuffer(text.encode(), np.uint8), "state": state, "lengths": lengths}
    write_archive(as_path(path), arrays)


def read(path: str | PathLike[str]) -> Saved:
    before_reading(as_path(path))
    archive = Archive(as_path(path), damaged(path))
    with archive.reading():
        header = archive.text("header")
        if header["format"] != FORMAT:
            raise archive.damaged
        require_version(path, header["version"], VERSION)
        header = json.loads(archive.array("header").tobytes(), object_hook=_rich)
        state, lengths = np.array(archive.array("state")), archive.array("lengths")
        if lengths.sum() != len(state):
            raise archive.damaged
        fitted = header["fitted"]
        for key in ("names", "layout"):  # JSON turned the tuples of a MultiIndex into lists
            fitted[key] = fitted[key] and [
                tuple(name) if isinstance(name, list) else name for name in fitted[key]
            ]
        states = np.split(state, np.cumsum(lengths))[:-1]
        return Saved(header["method"], header["options"], fitted, states)


def damaged(path: str | PathLike[str]) -> HowfarError:
    return HowfarError(
        f"{path} is not a normalizer or an index saved by howfar, or it is cut short or damaged"
    )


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
        container = Container(x, self.listed_columns)
        records = self._choose(container)
        values = self._fit_and_apply(records, records.result_dtype)
        return self._as_output(container.refill(records, values), x)

    def each_batch(self, container: Container, batches: Iterable[Indices]) -> Any:
        """The container with each batch of rows normalized by a fit of its own."""
        records = self._choose(container)
        if records.is_sparse:
            raise HowfarError(Option("by"), " takes a table or a dense array")
        values = np.empty(records.shape, records.result_dtype)
        for rows in batches:
            values[rows] = self._fit_and_apply(records.take(rows), records.result_dtype)
        return container.refill(records, values)

    def _convert(self, x: Any, inverse: bool) -> Any:
        self._require_fitted()
        container = self._fitted_container(x)
        records = self._fitted_columns(container)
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

    def _fitted_container(self, x: Any) -> Container:
        return Container(x, None if self._layout is None else self._names)

    def _fitted_columns(self, container: Container) -> Records:
        """The fitted columns of x: by name, or if the fit or x has no names, by position."""
        records = container.records
        if records.names is not None and self._layout is not None:
            user = f"the fitted {type(self).__name__}"
            return self._checked(records, [container.position(name, user) for name in self._names])
        if container.dataset is not None and len(container.usual_positions()) == len(self._names):
            return self._checked(records, container.usual_positions())
        self._require_width(records.shape[1], self.n_features_in_)
        layout = range(self.n_features_in_) if self._layout is None else self._layout
        places = {name: at for at, name in enumerate(layout)}
        return self._checked(records, [places[name] for name in self._names])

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

        self._require_fitted()
        records = self._fitted_columns(self._fitted_container(x))
        first = range(min(6, records.shape[1]))
        after = self._apply(records, np.dtype(np.float64))[:, first]
        after = after.toarray() if hasattr(after, "toarray") else after
        if mapped is not None:
            after = (
                self._fitted_columns(self._fitted_container(mapped))
                .select(first)
                .numbers(slice(None))
            )
        before = records.select(first).numbers(slice(None))
        return before_and_after(repr(self), self._names[: len(first)], before, after)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted normalizer, whole or not at all. `hf.load` reads it back."""
        self._require_fitted()
        fitted = {"names": self._names, "layout": self._layout, "width": self.n_features_in_}
        write(path, Saved(self.method, self._savable_options(), fitted, self._state))

    def _savable_options(self) -> dict[str, Any]:
        return self.get_params()

    @classmethod
    def restored(cls, saved: Saved) -> Self:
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
        names = self._layout or [f"x{at}" for at in range(self.n_features_in_)]
        if input_features is not None and len(input_features) != len(names):
            raise HowfarError(
                f"input_features should have length equal to the {len(names)} columns fitted on"
            )
        return np.array(names if input_features is None else input_features, object)
