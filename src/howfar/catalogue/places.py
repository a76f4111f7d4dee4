"""Distances between places given as (latitude, longitude) in degrees."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.encoders import Aligned, Encoder, Form, scalar_constants
from howfar.catalogue.measure import KILOMETRES, RowMeasure
from howfar.catalogue.pair import Pair
from howfar.catalogue.vectors import angle
from howfar.core.arrays import Floats, Rows
from howfar.core.messages import HowfarError, Option, install_hint
from howfar.data.grid import Grid
from howfar.data.records import Records
from howfar.engine.kernels.expr import Expr, Parts, parameter
from howfar.engine.shortcuts import Geometry

EARTH_RADIUS = 6371.0088
_COSINES, _SINES = np.array([[1.0, 0, -1, 0], [0, 1, 0, -1]])  # of whole right angles
MOST_LONGITUDE = 720  # a track may wind past 360, but -999 marks a missing value
# The WGS84 ellipsoid curves nowhere more tightly than 6335.44 km, so no path on it is shorter
# than the same path on this sphere. The slack, of a millimetre, covers rounding.
_INNER_RADIUS, _SLACK = 6335.4, 1e-6


def _coordinates(items: Records) -> Records:
    if items.shape == (0, 0):
        return items
    if items.is_sparse:
        items = Grid(title=items.title, array=items.numbers(slice(None)))
    items.require_numbers("a place", "give degrees as decimal numbers")
    farthest = max(min(items.extent[0], 0), max(items.extent[1], 0), key=abs)
    if abs(farthest) > 90:
        items.refuse(
            lambda block: (np.abs(block) > 90) & [True, False],
            "is {value}, but a latitude is from -90 to 90; are latitude and longitude swapped, "
            "or not in degrees, or does it mean missing?",
        )
    if abs(farthest) > MOST_LONGITUDE:
        way_out = "if it means missing, give " + Option("na", f"{farthest:g}")
        items.refuse(
            lambda block: block == farthest, f"is {{value}}, which is no longitude; {way_out}"
        )
    names = ("latitude", "longitude")
    return items if items.names == names else replace(items, names=names)


def _cos_sin(degrees: Floats) -> tuple[Floats, Floats]:
    """The cosines and sines of angles in degrees.

    Whole right angles come off exactly, so that poles and wrapped longitudes coincide.
    """
    if (np.abs(degrees) >= 360).any():
        degrees = np.fmod(degrees, 360)
    quarters = np.floor(degrees / 90 + 0.5)
    radians = np.radians(degrees - 90 * quarters)
    turn = np.fmax(quarters, -8).astype(np.int64) & 3  # a missing one stays NaN in `radians`
    cos, sin = np.cos(radians), np.sin(radians)
    along, across = _COSINES.take(turn), _SINES.take(turn)
    return cos * along - sin * across, sin * along + cos * across


def unit_vectors(degrees: Floats) -> Floats:
    cos, sin = _cos_sin(degrees)
    vectors = np.empty((len(degrees), 3))
    vectors[:, 0] = cos[:, 0] * cos[:, 1]
    vectors[:, 1] = cos[:, 0] * sin[:, 1]
    vectors[:, 2] = sin[:, 0]
    return vectors


def _on_sphere(radius: float, slack: float = 0) -> Form:
    chord = Geometry(2, lambda score: ((score + slack) / radius + 1e-14) ** 2)
    return Form(Pair("float64"), scalar_constants(radius=radius, slack=slack), 24, chord)


class Sphere(Encoder):
    """Places on a sphere."""

    options: ClassVar[Mapping[str, Any]] = {"radius": None, "missing": None}
    select = staticmethod(_coordinates)

    def form(self, aligned: Aligned) -> Form:
        unit, radius = aligned.options["unit"], aligned.options["radius"]
        if unit == "rad" and radius is not None:
            raise HowfarError(
                f"{Option('radius')} has no effect on {aligned.name} in radians; give "
                f"{Option('unit')} as well"
            )
        return _on_sphere(1 if unit == "rad" else radius or EARTH_RADIUS / KILOMETRES[unit])

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        degrees = items.numbers(rows).reshape(-1, 2)
        parts = {"values": unit_vectors(degrees)}
        return parts if form.exact is None else parts | {"degrees": degrees}

    def admits(self, cells: NDArray[Any]) -> bool:
        return bool((np.abs(cells) <= (90, MOST_LONGITUDE)).all())

    def evidence(self, aligned: Aligned) -> Parts:
        """The two terms of the haversine formula: north-south, and east-west."""
        a, b = (np.radians(side.numbers(slice(0, 1))[0]) for side in (aligned.x, aligned.y))
        shares = np.sin((a - b) / 2) ** 2 * [1, np.cos(a[0]) * np.cos(b[0])]
        return aligned.first_pair() | {"share": shares}


class Ellipsoid(Sphere):
    """Places on the WGS84 ellipsoid. A sphere inside it gives the lower bound."""

    options: ClassVar[Mapping[str, Any]] = {"unit": "km", "missing": None}

    def form(self, aligned: Aligned) -> Form:
        if aligned.options["unit"] == "rad":
            raise HowfarError("geodesic is a length; choose a unit from km, m, mi and nmi")
        try:
            from pyproj import Geod
        except ImportError:
            raise HowfarError(f"geodesic needs {install_hint('geo')}") from None
        unit = KILOMETRES[aligned.options["unit"]]
        bound = _on_sphere(_INNER_RADIUS / unit, _SLACK / unit)
        return replace(bound, exact=partial(_geodesics, Geod(ellps="WGS84"), 1000 * unit))


def _geodesics(earth: Any, metres: float, left: Parts, right: Parts) -> Floats:
    a, b = left["degrees"], right["degrees"]
    # Lists, because pyproj takes an array of one value for a scalar.
    ends = [values.tolist() for values in (a[:, 1], a[:, 0], b[:, 1], b[:, 0])]
    return np.asarray(earth.inv(*ends)[2]) / metres


def _arc(pair: Pair) -> Expr:
    return angle(pair) * parameter("radius", np.float64)


_place = partial(RowMeasure, family="places", triangle=True, undefined="a missing coordinate")

MEASURES = (
    _place(
        name="great_circle",
        formula="radius * central angle",
        suits="how far apart places are, as the crow flies",
        encoder=Sphere,
        defaults={"unit": "km"},
        distance=_arc,
        range=(0, math.pi * EARTH_RADIUS),
    ),
    _place(
        name="haversine",
        formula="the central angle, in radians",
        suits="places, where code expects radians, as scikit-learn's does",
        encoder=Sphere,
        defaults={"unit": "rad"},
        distance=_arc,
        range=(0, math.pi),
    ),
    _place(
        name="geodesic",
        formula="the shortest path on the WGS84 ellipsoid",
        suits="surveying: removes the sphere's error of up to 0.5%",
        encoder=Ellipsoid,
        distance=lambda pair: _arc(pair) - parameter("slack", np.float64),
        range=(0, 20003.94),
    ),
)
