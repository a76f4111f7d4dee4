"""SciPy's `cdist` and `pdist`, on howfar's kernels.

    >>> from howfar.compat import cdist
    >>> cdist([[0, 0]], [[3, 4]], "cityblock")
    array([[7.]])

As in SciPy, columns go by position and results are float64. Unlike it, NaN or infinity in the
input is an error, and a binary metric takes any number but 0 as present. docs/ecosystem.md lists
the differences.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from howfar.catalogue.measure import Measure
from howfar.catalogue.registry import measure
from howfar.core.arrays import Floats
from howfar.core.messages import HowfarError, suggestion
from howfar.verbs.matrices import pairwise
from howfar.verbs.ready import ready_matrix

__all__ = ["cdist", "pdist", "squareform"]

_SHORT_NAMES = {
    "braycurtis": "",
    "canberra": "",
    "chebyshev": "ch cheb cheby chebychev",
    "cityblock": "c cb cblock",
    "correlation": "co",
    "cosine": "cos",
    "dice": "",
    "euclidean": "e eu euclid",
    "hamming": "h ha hamm matching",
    "jaccard": "j ja jacc",
    "jensenshannon": "js",
    "mahalanobis": "mah mahal",
    "minkowski": "m mi pnorm",
    "rogerstanimoto": "",
    "russellrao": "",
    "seuclidean": "s se",
    "sokalsneath": "",
    "sqeuclidean": "sqe sqeuclid",
    "yule": "",
}
_METRICS = {short: name for name, own in _SHORT_NAMES.items() for short in (name, *own.split())}
_OWN_KEYWORD = {"minkowski": "p", "seuclidean": "V", "mahalanobis": "VI"}

_DOUBLE = np.dtype(np.float64)
Metric = str | Callable[..., float]


class _KeywordError(HowfarError, TypeError):
    """SciPy raises a TypeError here, and howfar's errors are all of one class."""


def _scipys() -> Any:
    from scipy.spatial import distance

    return distance


def _is_users(metric: Any) -> bool:
    """A function of the user's is called for each pair, by SciPy. SciPy's own go by their names."""
    name = getattr(metric, "__name__", "")
    return callable(metric) and not (name in _METRICS and getattr(_scipys(), name, None) is metric)


def squareform(X: ArrayLike, force: str = "no", checks: bool = True) -> NDArray[Any]:  # noqa: N803
    """SciPy's own: turns condensed distances into a square matrix, or back.

    >>> squareform([5.0]).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    return _scipys().squareform(X, force, checks)


def cdist(
    XA: ArrayLike,  # noqa: N803 - SciPy's names
    XB: ArrayLike,  # noqa: N803
    metric: Metric = "euclidean",
    *,
    out: Floats | None = None,
    **kwargs: Any,
) -> Floats:
    """The distance of every row of XA to every row of XB. The keywords are w, p, V and VI."""
    is_plain = out is None and not kwargs and isinstance(metric, str) and metric in _SHORT_NAMES
    if (
        is_plain
        and getattr(XA, "dtype", None) is _DOUBLE
        and (quick := ready_matrix(XA, XB, metric)) is not None
    ):
        return quick
    if _is_users(metric):
        return _scipys().cdist(XA, XB, metric, out=out, **kwargs)
    chosen, (x, y) = _prepared(metric, kwargs, XA=XA, XB=XB)
    return pairwise(x, y, chosen, out=np.empty((len(x), len(y))) if out is None else out)


def pdist(
    X: ArrayLike,  # noqa: N803
    metric: Metric = "euclidean",
    *,
    out: Floats | None = None,
    **kwargs: Any,
) -> Floats:
    """The distances between the rows of X, condensed. The keywords are w, p, V and VI."""
    if _is_users(metric):
        return _scipys().pdist(X, metric, out=out, **kwargs)
    chosen, (x,) = _prepared(metric, kwargs, X=X)
    return pairwise(x, measure=chosen, condensed=True, out=out)


def _rows(given: ArrayLike, title: str) -> NDArray[Any]:
    rows = np.asarray(given)
    if rows.ndim != 2:
        raise HowfarError(f"{title} must be a 2-dimensional array, not of shape {rows.shape}")
    return rows.astype(np.float64, copy=False) if rows.dtype.kind == "f" else rows


def _prepared(
    metric: Any, keywords: dict[str, Any], **given: ArrayLike
) -> tuple[Measure, list[NDArray[Any]]]:
    if not isinstance(metric, str):
        metric = getattr(metric, "__name__", None)
    if not isinstance(metric, str):
        raise _KeywordError("metric must be a name or a function")
    if (name := _METRICS.get(metric.lower().removeprefix("test_"))) is None:
        raise HowfarError(
            f"howfar.compat has no metric {metric!r}; {suggestion(metric, _SHORT_NAMES)}"
        )
    if unknown := keywords.keys() - {"w", _OWN_KEYWORD.get(name)}:
        raise _KeywordError(f"{name} takes no keyword {min(unknown)!r}")
    sides = [_rows(rows, title) for title, rows in given.items()]
    options = {"weights" if key == "w" else key: v for key, v in keywords.items() if v is not None}
    if len({rows.shape[1] for rows in sides}) > 1:
        raise HowfarError("XA and XB must have the same number of columns")
    if name in ("seuclidean", "mahalanobis") and _OWN_KEYWORD[name] not in options:
        options["reference"] = np.vstack(sides)  # SciPy learns from both sides
    if name == "chebyshev" and "weights" in options:  # SciPy's weights only choose the columns
        name, options["p"] = "minkowski", np.inf
    return measure(name, **options), sides
