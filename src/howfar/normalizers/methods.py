"""Normalizers by name."""

import re
from os import PathLike
from typing import Any

from howfar.errors import HowfarError, suggestion
from howfar.normalizers import storage
from howfar.normalizers.base import Normalizer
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
    return METHODS[method.casefold()]().set_params(**options)


def normalize(x: Any, method: str = "standard", **options: Any) -> Any:
    """Fit on x and transform it.

    Args:
        x: A table, an array or a sparse matrix.
        method: linear, standard, rank, gaussian, match, unit or tfidf.
        options: Those of the method's class.

    >>> hf.normalize([2, 3, 6], "linear")
    array([0.  , 0.25, 1.  ])
    """
    return normalizer(method, **options).fit_transform(x)


def restored(path: str | PathLike[str]) -> Normalizer:
    saved = storage.read(path)
    try:
        return METHODS[saved.method]._restored(saved)
    except (KeyError, TypeError):
        raise storage.damaged(path) from None
