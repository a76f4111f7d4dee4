"""Distances between places given as (latitude, longitude) in degrees."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from howfar.arrays import Floats
from howfar.catalogue.options import KILOMETRES
from howfar.catalogue.pair import Pair
from howfar.catalogue.rows import RowMeasure
from howfar.catalogue.setting import Encoding, Preparation, Setting, scalar_constants
from howfar.catalogue.vectors import angle
from howfar.data.items import Rows
from howfar.data.names import find_coordinates
from howfar.data.records import Records
from howfar.errors import HowfarError, counted, install_hint
from howfar.kernels.expr import Expr, Parts, parameter

EARTH_RADIUS = 6371.0088
# The WGS84 ellipsoid curves nowhere more tightly than 6335.44 km, so no path on it is shorter
# than the same path on this sphere. The slack, of a millimetre, covers rounding.
_INNER_RADIUS, _SLACK = 6335.4, 1e-6


def _coordinates(records: Records) -> Records:
    if records.shape == (0, 0):
        return records
    found = None if records.names is None else find_coordinates(records.names, records.title)
    if found is None and records.shape[1] != 2:
        raise HowfarError(
            f"a place is (latitude, longitude), but {records.title} has "
            f"{counted(records.shape[1], 'column')}; keep those two, or name them lat and lon"
        )
    records = records.select(found or (0, 1))
    records.require_numbers("a place", "give degrees as decimal numbers")
    if max(-records.extent[0], records.extent[1]) > 90:
        records.refuse(
            lambda block: (np.abs(block) > 90) & [True, False],
            "is {value}, but a latitude is from -90 to 90; are latitude and longitude swapped?",
        )
    names = ("latitude", "longitude")
    return records if records.names == names else replace(records, names=names)


def _cos_sin(degrees: Floats) -> tuple[Floats, Floats]:
    """Whole right angles come off exactly, so that poles and wrapped longitudes coincide."""
    degrees = np.fmod(degrees, 360)
    quarters = np.floor(degrees / 90 + 0.5)
    rest = np.radians(degrees - 90 * quarters)
    cos, sin, odd = np.cos(rest), np.sin(rest), quarters % 2 == 1
    sign = np.where(quarters % 4 >= 2, -1.0, 1.0)
    return sign * np.where(odd, -sin, cos), sign * np.where(odd, cos, sin)


def _unit_vectors(records: Records, rows: Rows) -> Parts:
    cos, sin = _cos_sin(records.numbers(rows).reshape(-1, 2))
    axes = cos[:, 0] * cos[:, 1], cos[:, 0] * sin[:, 1], sin[:, 0]
    return {"values": np.column_stack(axes)}


def _with_degrees(records: Records, rows: Rows) -> Parts:
    return _unit_vectors(records, rows) | {"degrees": records.numbers(rows).reshape(-1, 2)}


def _on_sphere(setting: Setting, radius: float, slack: float = 0) -> Encoding:
    def shares() -> Floats:
        """The two terms of the haversine formula: north-south, and east-west."""
        a, b = (np.radians(side.numbers(slice(0, 1))[0]) for side in (setting.x, setting.y))
        return np.asarray(np.sin((a - b) / 2) ** 2 * [1, np.cos(a[0]) * np.cos(b[0])])

    constants = scalar_constants(radius=radius, slack=slack)
    pair = Pair("float64")
    return Encoding(
        pair, setting.x, setting.y, _unit_vectors, constants, 24, "places", shares=shares
    )


def _spherical(setting: Setting) -> Encoding:
    unit, radius = setting.options["unit"], setting.options["radius"]
    if unit == "rad" and radius is not None:
        raise HowfarError(f"radius= has no effect on {setting.name} in radians; give unit= as well")
    return _on_sphere(setting, 1 if unit == "rad" else radius or EARTH_RADIUS / KILOMETRES[unit])


def _ellipsoidal(setting: Setting) -> Encoding:
    if setting.options["unit"] == "rad":
        raise HowfarError("geodesic is a length; choose a unit from km, m, mi and nmi")
    try:
        from pyproj import Geod
    except ImportError:
        raise HowfarError(f"geodesic needs {install_hint('geo')}") from None
    earth, kilometres = Geod(ellps="WGS84"), KILOMETRES[setting.options["unit"]]

    def exact(left: Parts, right: Parts) -> Floats:
        a, b = left["degrees"], right["degrees"]
        # Lists, because pyproj takes an array of one value for a scalar.
        ends = [values.tolist() for values in (a[:, 1], a[:, 0], b[:, 1], b[:, 0])]
        return np.asarray(earth.inv(*ends)[2]) / (1000 * kilometres)

    bound = _on_sphere(setting, _INNER_RADIUS / kilometres, _SLACK / kilometres)
    return replace(bound, encode=_with_degrees, key="degrees", exact=exact)


def _arc(pair: Pair) -> Expr:
    return angle(pair) * parameter("radius", np.float64)


_place = partial(RowMeasure, family="places", triangle=True, undefined="a missing coordinate")
_SPHERE = Preparation(_spherical, {"radius": None, "missing": None}, _coordinates)

MEASURES = (
    _place(
        name="great_circle",
        formula="radius * central angle",
        suits="how far apart places are, as the crow flies",
        rows=_SPHERE,
        defaults={"unit": "km"},
        distance=_arc,
        range=(0, math.pi * EARTH_RADIUS),
    ),
    _place(
        name="haversine",
        formula="the central angle, in radians",
        suits="places, where code expects radians, as scikit-learn's does",
        rows=_SPHERE,
        defaults={"unit": "rad"},
        distance=_arc,
        range=(0, math.pi),
    ),
    _place(
        name="geodesic",
        formula="the shortest path on the WGS84 ellipsoid",
        suits="surveying: removes the sphere's error of up to 0.5%",
        rows=Preparation(_ellipsoidal, {"unit": "km", "missing": None}, _coordinates),
        distance=lambda pair: _arc(pair) - parameter("slack", np.float64),
        range=(0, 20003.94),
    ),
)
