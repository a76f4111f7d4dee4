"""Checks each option of a measure as soon as it is given, before any data is seen."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from howfar.encoding.earth import KILOMETRES
from howfar.errors import HowfarError, suggestion
from howfar.items.base import Items
from howfar.reader.arrays import has_named_columns, own_copy


def _one_of(*choices: str) -> Callable[[str, Any], str]:
    def check(option: str, value: Any) -> str:
        if str(value).casefold() not in choices:
            raise HowfarError(f"{option} cannot be {value!r}; {suggestion(value, choices)}")
        return str(value).casefold()

    return check


def _number(wanted: str, fits: Callable[[float], bool]) -> Callable[[str, Any], float]:
    def check(option: str, value: Any) -> float:
        if not isinstance(value, Real) or not fits(float(value)):
            raise HowfarError(f"{option} must be {wanted}, not {value!r}")
        return float(value)

    return check


_not_negative = _number("a finite number, 0 or more", lambda value: 0 <= value < math.inf)
_positive = _number("a finite number above 0", lambda value: 0 < value < math.inf)


def _by_column(check_one: Callable[[str, Any], float]) -> Callable[[str, Any], Any]:
    """A number for each column: as a list, or by name in a dict or a Series."""

    def check(option: str, values: Any) -> dict[Hashable, float] | list[float]:
        values = values.to_dict() if hasattr(values, "to_dict") else values
        if isinstance(values, Mapping):
            return {name: check_one(f"{option}[{name!r}]", value) for name, value in values.items()}
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise HowfarError(f"{option} must be a list or a dict, with a number for each column")
        values = values.tolist() if isinstance(values, np.ndarray) else values
        return [check_one(f"{option}[{at}]", value) for at, value in enumerate(values)]

    return check


def _range(option: str, value: Any) -> float:
    if isinstance(value, tuple | list) and len(value) == 2:
        value = value[1] - value[0]
    if hasattr(value, "total_seconds"):
        value = value.total_seconds()
    return _not_negative(option, value)


def _edges(option: str, given: Any) -> list[float]:
    edges = np.asarray(given)
    is_list = edges.ndim == 1 and len(edges) > 1 and edges.dtype.kind in "iuf"
    if not (is_list and np.isfinite(edges).all() and (edges[1:] > edges[:-1]).all()):
        raise HowfarError(f"{option} takes the edges of the bins: finite numbers, in rising order")
    return edges.astype(np.float64).tolist()


def _flag(option: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise HowfarError(f"{option} must be True or False, not {value!r}")
    return bool(value)


def _names(_: str, names: Any) -> list[Hashable]:
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def _reference(_: str, given: Any) -> Any:
    """A table is read at once, and then gives its recipe to both sides."""
    if isinstance(given, Items) or not has_named_columns(given):
        return own_copy(given)
    from howfar.reader.opening import read_one  # loads Polars, which arrays do without

    return read_one(own_copy(given), "the reference")


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "weights": _by_column(_not_negative),
    "missing": _one_of("error", "skip"),
    "min_shared": _number("a share from 0 to 1", lambda value: 0 <= value <= 1),
    "p": _number("a number above 0", lambda value: value > 0),
    "unit": _one_of(*KILOMETRES, "rad"),
    "radius": _positive,
    "V": _by_column(_positive),
    "ranges": _by_column(_range),
    "scales": _by_column(_range),
    "bins": _edges,
    "packed": _flag,
    "reference": _reference,
    "nominal": _names,
    "ground": lambda _, measure: measure,
    "asymmetric": _names,
}


def check_option(option: str, value: Any) -> Any:
    return _CHECKS[option](option, value) if option in _CHECKS else own_copy(value)
