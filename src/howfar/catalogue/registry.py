"""Finds measures by name."""

import copyreg
from collections.abc import Iterator
from functools import partial
from typing import Any

from howfar.catalogue import distributions, gower, places, records, sets, strings, vectors
from howfar.catalogue.measure import Measure
from howfar.errors import HowfarError, suggestion
from howfar.items.base import as_labels
from howfar.results import Columns, Result

_MEASURES: tuple[Measure, ...] = tuple(
    entry
    for family in (records, gower, vectors, places, distributions, strings, sets)
    for entry in family.MEASURES
)
_BY_NAME = {name: entry for entry in _MEASURES for name in (entry.name, *entry.aliases)}


def _pickled(entry: Measure) -> Any:
    """Formulas are lambdas, so a measure of the catalogue is pickled as its name and options."""
    return partial(measure, entry.name, **entry.options), ()


for _kind in set(map(type, _MEASURES)):
    copyreg.pickle(_kind, _pickled)


def _spelling(name: str) -> str:
    return name.strip().casefold().replace("-", "_")


def is_measure(value: Any) -> bool:
    return isinstance(value, Measure) or (isinstance(value, str) and _spelling(value) in _BY_NAME)


def measure(name: str | Measure, /, **options: Any) -> Measure:
    """A measure with its options set. It goes wherever a name goes.

    Args:
        name: A measure's name, which ignores case and takes `-` for `_`; or a measure.
        options: Such as `weights=` or `reference=`; `hf.measures()` lists them. Data is copied.

    >>> hf.distance([0, 0], [3, 4], hf.measure("minkowski", p=1))
    7.0
    """
    if not isinstance(name, str | Measure):
        raise HowfarError(
            f"a measure is a name or comes from hf.measure(), not a {type(name).__name__}; "
            "howfar.experimental.define makes one from a formula"
        )
    if not is_measure(name):
        raise HowfarError(f"there is no measure {name!r}; {suggestion(name, _BY_NAME)}")
    found = _BY_NAME[_spelling(name)] if isinstance(name, str) else name
    if isinstance(options.get("ground"), str):
        options["ground"] = measure(options["ground"])
    return found._configured(options) if options else found


class Catalogue(Result):
    """Every measure. Iterate over it, look one up by name, or read it as a table."""

    def __iter__(self) -> Iterator[Measure]:
        return iter(_MEASURES)

    def __len__(self) -> int:
        return len(_MEASURES)

    def __contains__(self, name: object) -> bool:
        return is_measure(name)

    def __getitem__(self, name: str | int) -> Measure:
        return measure(name) if isinstance(name, str) else _MEASURES[name]

    _SHOWN_ROWS = 100

    def _heading(self) -> str:
        return f"{len(self)} measures"

    def _columns(self) -> Columns:
        return {
            "measure": as_labels(entry.name for entry in self),
            "family": as_labels(entry.family for entry in self),
            "suits": as_labels(entry.suits for entry in self),
            "formula": as_labels(entry.formula for entry in self),
            "options": as_labels(" ".join(entry._accepted()) for entry in self),
        }


def measures() -> Catalogue:
    """The catalogue of measures, with what each one suits.

    >>> hf.measures()["dice"].suits
    'bags of words'
    """
    return Catalogue()
