"""Finds measures by name."""

import copyreg
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, TypeAlias

from howfar.catalogue import balanced, gower, places, records, series, sets, strings, vectors
from howfar.catalogue.measure import UNNAMED, Measure, RowMeasure, Unnamed
from howfar.core.messages import HowfarError, Option, listing, suggestion
from howfar.data.base import as_labels
from howfar.results.base import Columns, Result

MeasureName: TypeAlias = Literal[
    "balanced",
    "smc",
    "hamming",
    "jaccard",
    "tanimoto",
    "dice",
    "overlap",
    "rare_match",
    "rogerstanimoto",
    "russellrao",
    "sokalsneath",
    "yule",
    "gower",
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "minkowski",
    "cosine",
    "dot",
    "angular",
    "correlation",
    "spearman",
    "canberra",
    "braycurtis",
    "seuclidean",
    "mahalanobis",
    "great_circle",
    "haversine",
    "geodesic",
    "hellinger",
    "total_variation",
    "jensenshannon",
    "levenshtein",
    "jaro_winkler",
    "dtw",
    "wasserstein",
    "similarity_distance",
    "energy",
    "cdistance",
]
MeasureLike: TypeAlias = MeasureName | str | Measure | None
"""Any other string may be an alias, or a name in capitals. None is the measure that suits."""
_MEASURES: tuple[Measure, ...] = (
    *balanced.MEASURES,
    *records.MEASURES,
    *gower.MEASURES,
    *vectors.MEASURES,
    *places.MEASURES,
    *vectors.DISTRIBUTIONS,
    *strings.MEASURES,
    *series.MEASURES,
    *sets.MEASURES,
)
_BY_NAME = {name: entry for entry in _MEASURES for name in (entry.name, *entry.aliases)}


def _pickled(entry: Measure) -> Any:
    """Reduce a measure to its name and options for pickling, since its formulas are lambdas."""
    return partial(measure, entry.name or None, **entry.options), ()


for _kind in {Unnamed, *map(type, _MEASURES)}:
    copyreg.pickle(_kind, _pickled)


def _spelling(name: str) -> str:
    return name.strip().casefold().replace("-", "_")


def is_measure(value: Any) -> bool:
    return isinstance(value, Measure) or (isinstance(value, str) and _spelling(value) in _BY_NAME)


def measure(name: MeasureLike = None, /, **options: Any) -> Measure:
    """A measure with its options set. It goes wherever a name goes.

    Args:
        name: A measure's name, which ignores case and takes `-` for `_`; or a measure.
            None stands for the one that suits the data.
        options: Such as `weights=` or `reference=`; `hf.measures()` lists them. Data is copied.
            A measure between sets hands those that it lacks on to its ground.

    >>> hf.distance([0, 0], [3, 4], hf.measure("minkowski", p=1))
    7.0
    """
    name = UNNAMED if name is None else name
    if not isinstance(name, str | Measure):
        raise HowfarError(
            f"a measure is a name or comes from hf.measure(), not a {type(name).__name__}; "
            "howfar.experimental.define makes one from a formula"
        )
    if not is_measure(name):
        raise HowfarError(f"there is no measure {name!r}; {suggestion(name, _BY_NAME)}")
    chosen = _BY_NAME[_spelling(name)] if isinstance(name, str) else name
    if not options:
        return chosen
    if isinstance(options.get("ground"), str):
        options["ground"] = measure(options["ground"])
    lacking = {key: value for key, value in options.items() if key not in chosen.accepted_options()}
    if lacking.get("packed") is False and isinstance(chosen, RowMeasure):
        del lacking["packed"]  # any measure can be told that bytes are numbers
    if lacking and "ground" in chosen.accepted_options():
        ground = measure(options.get("ground") or chosen.options.get("ground"), **lacking)
        options = {key: options[key] for key in options.keys() - lacking} | {"ground": ground}
    else:
        for option in lacking:
            _require_a_taker(chosen, option)
    return chosen.configured(options)


def _require_a_taker(chosen: Measure, option: str) -> None:
    """Raise for an option that the measure lacks, unless the measure has yet to be picked."""
    takers = [entry.name for entry in _MEASURES if option in entry.accepted_options()]
    if not takers:
        known = chosen.accepted_options() or {
            key for entry in _MEASURES for key in entry.accepted_options()
        }
        whose = chosen.name or "a measure"
        raise HowfarError(f"{whose} has no option {option!r}; {suggestion(option, known)}")
    if not isinstance(chosen, Unnamed):
        raise HowfarError(
            f"{chosen.name} has no option {Option(option)}; it is for {listing(takers, 12)}"
        )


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

    def heading(self) -> str:
        return f"{len(self)} measures"

    def table_columns(self) -> Columns:
        return {
            "measure": as_labels(entry.name for entry in self),
            "family": as_labels(entry.family for entry in self),
            "suits": as_labels(entry.suits for entry in self),
            "formula": as_labels(entry.formula for entry in self),
            "options": as_labels(" ".join(entry.accepted_options()) for entry in self),
        }


def measures() -> Catalogue:
    """The catalogue of measures, with what each one suits.

    >>> hf.measures()["dice"].suits
    'bags of words'
    """
    return Catalogue()
