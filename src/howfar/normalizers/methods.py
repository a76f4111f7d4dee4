"""Normalizers by name."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

from howfar.errors import HowfarError, Option, suggestion
from howfar.normalizers import storage
from howfar.normalizers.base import Normalizer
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


def _target(given: str | PathLike[str]) -> Any:
    """A distribution such as gamma:2, or the sample in a file with one column of numbers."""
    from scipy import stats

    name, *parameters = str(given).replace(":", ",").split(",")
    family = getattr(stats, name, None)
    if isinstance(family, stats.rv_continuous | stats.rv_discrete) and not Path(given).exists():
        try:
            return family(*map(float, parameters))
        except (TypeError, ValueError):
            takes = f" {name} takes the numbers {family.shapes or 'loc, scale'}"
            raise HowfarError(Option("target"), takes) from None
    sample = Container(Path(given))
    if len(positions := sample.usual_positions()) != 1:
        raise HowfarError(
            Option("target"),
            f" needs a file with one column of numbers, and {given} has {len(positions)}",
        )
    return sample.records.column(positions[0]).numbers()


def normalize(x: Any, method: str = "standard", *, by: Any = None, **options: Any) -> Any:
    """Fit on x and transform it.

    Args:
        x: A table, a path, an array or a sparse matrix.
        method: linear, standard, rank, gaussian, match, unit or tfidf.
        by: A column's name, or a label for each row. Each batch is then fitted on its own.
        options: Those of the method's class.

    >>> hf.normalize([2, 3, 6], "linear")
    array([0.  , 0.25, 1.  ])
    """
    scheme = normalizer(method, **options)
    if by is None:
        return scheme.fit_transform(x)
    given = Container(x, scheme.listed_columns)
    return scheme.each_batch(given, given.batches(by))


def restored(path: str | PathLike[str]) -> Normalizer:
    saved = storage.read(path)
    try:
        return METHODS[saved.method].restored(saved)
    except (KeyError, TypeError):
        raise storage.damaged(path) from None
