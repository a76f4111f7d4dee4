"""The normalizers by name, and the public functions that apply them."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, Option, suggestion
from howfar.core.writing import as_path
from howfar.data.columns import MISSING, Kind, features
from howfar.io.formats.archive import Archive
from howfar.normalizers.base import FORMAT, VERSION, Normalizer
from howfar.normalizers.containers import Container
from howfar.normalizers.matching import Gaussianize, MatchDistribution, Rank
from howfar.normalizers.rowwise import TfIdf, UnitLength
from howfar.normalizers.scaling import LinearScale, Standardize

_SCHEMES: tuple[type[Normalizer], ...] = (
    LinearScale,
    Standardize,
    Rank,
    Gaussianize,
    MatchDistribution,
    UnitLength,
    TfIdf,
)
METHODS = {scheme.method: scheme for scheme in _SCHEMES}
_KNOWN_ELSEWHERE = {"zscore": "standard", "minmax": "linear", "quantile": "rank", "l2": "unit"}


def normalizer(method: str, **options: Any) -> Normalizer:
    if str(method).casefold() not in METHODS:
        meant = _KNOWN_ELSEWHERE.get(re.sub(r"\W|_", "", str(method).casefold()), method)
        raise HowfarError(f"there is no method {method!r}; {suggestion(meant, METHODS)}")
    if isinstance(options.get("target"), str | PathLike):
        options["target"] = _target(options["target"])
    return METHODS[method.casefold()]().set_params(**options)


def _target(target: str | PathLike[str]) -> Any:
    """A distribution such as gamma:2, or else the table in a file."""
    from scipy import stats

    name, *parameters = str(target).replace(":", ",").split(",")
    family = getattr(stats, name, None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete) or Path(target).exists():
        return Container(Path(target)).dataset
    try:
        return family(*map(float, parameters))
    except (TypeError, ValueError):
        raise HowfarError(
            f"{Option('target')} {name} takes the numbers {family.shapes or 'loc, scale'}"
        ) from None


def normalize(x: Any, method: str = "standard", *, by: Any = None, **options: Any) -> Any:
    """Fit on x and transform it.

    Args:
        x: A table, a path, an array or a sparse matrix.
        method: linear, standard, rank, gaussian, match, unit or tfidf.
        by: A column's name, or a label for each row. Each batch is then fitted on its own. Under
            match with no target, all take their common distribution.
        options: Those of the method's class.

    >>> hf.normalize([2, 3, 6], "linear")
    array([0.  , 0.25, 1.  ])
    """
    scheme = normalizer(method, **options)
    return scheme.fit_transform(x) if by is None else by_batch(scheme, x, by)


def by_batch(scheme: Normalizer, x: Any, by: Any) -> Any:
    container = Container(x, scheme.listed_columns)
    return scheme.each_batch(container, container.batches(by))


def restored(path: str | PathLike[str]) -> Normalizer:
    problem = "is not a normalizer or an index saved by howfar, or it is cut short or damaged"
    archive = Archive(as_path(path), HowfarError(f"{path} {problem}"))
    with archive.reading():
        return METHODS[archive.header(FORMAT, VERSION)["method"]].restored(archive)


def one_hot(table: Any, *, present: Any = None) -> Any:
    """The table with its text columns as 0/1 features, as the binary measures see them.

    A yes/no column keeps its name. Any other column with two values becomes one feature, and a
    column with more becomes one for each value, named `column=value`. Other columns pass through.
    A missing cell is missing in all its features.

    Args:
        table: Rows with columns.
        present: The value that counts as present, or a dict of them by column; else the rarer.

    >>> hf.one_hot([["yes"], ["no"]]).tolist()
    [[1], [0]]
    """
    container = Container(table)
    records, changes = container.records, {}
    for name in present if isinstance(present, Mapping) else ():
        records.position(name, Option("present"))
    for column in map(records.column, range(records.shape[1])):
        if column.kind in (Kind.TEXT, Kind.ORDERED) and len(column.categories):
            coding = features(column.name, [column], present)
            cells = coding.cells(column)
            changes[column.name] = [
                (heading, _indicator(cells, at)) for at, heading in enumerate(coding.names)
            ]
        elif container.dataset is None:
            changes[column.name] = [(column.name, column.numbers())]
    if container.dataset is not None:
        return container.with_columns(changes)
    made = [values for change in changes.values() for _, values in change]
    return np.column_stack(made) if made else np.empty((len(records), 0))


def _indicator(cells: Indices, feature: int) -> NDArray[Any]:
    missing = cells == MISSING
    indicator = (cells == feature).astype(np.int8)
    return np.where(missing, np.nan, indicator) if missing.any() else indicator
