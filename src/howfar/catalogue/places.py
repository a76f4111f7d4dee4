"""Distances between places given as (latitude, longitude) in degrees."""

import math
from functools import partial

import numpy as np

from howfar.catalogue.measure import RowMeasure
from howfar.catalogue.vectors import angle
from howfar.encoding.earth import EARTH_RADIUS, Ellipsoid, Sphere
from howfar.encoding.pair import Pair
from howfar.kernels.expr import Expr, parameter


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
