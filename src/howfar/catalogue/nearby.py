"""Distances that no formula gives: to lines and areas, and travel costs that the user lists.

Each is a `Nearby` source of scores, whose sides hold the positions of the items.
"""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from howfar.catalogue.comparison import Comparison, Goal
from howfar.catalogue.measure import KILOMETRES, Measure
from howfar.catalogue.places import EARTH_RADIUS, unit_vectors
from howfar.core.arrays import Floats, Indices, sorted_unique
from howfar.core.compiled import compiled
from howfar.data.records import Records
from howfar.engine.choose import Scoring
from howfar.engine.kernels.expr import constant
from howfar.engine.scorers.bounded import Nearby
from howfar.engine.sides import ListSide, members_of
from howfar.results.explanation import Explanation

# Edges are cut to this many degrees, at which they lie within a few centimetres of their chords.
_LONGEST_EDGE = 0.01
_NO_PATH_IS_SHORTER = 0.99  # on the ellipsoid, than this share of the path on the sphere


class NearbyComparison(Comparison):
    """Two tables, with or without coordinates, whose distances come from a `Nearby`."""

    x: Records
    y: Records

    def __init__(self, measure: Measure, x: Any, y: Any, source: Nearby) -> None:
        self.measure, self.x, self.y, self.dtype = measure, x, y, np.dtype(np.float64)
        self.left, self._source = ListSide(np.arange(len(x))), source
        self.right = self.left if x is y else ListSide(np.arange(len(y)))

    def scoring(self, goal: Goal) -> Scoring:
        return Scoring(constant(0, np.float64), {}, nearby=self._source)

    def places(self) -> tuple[Floats, Floats] | None:
        if not (self.measure.on_earth and self.x.shape[1]):
            return None
        return self.x.numbers(slice(None)), self.y.numbers(slice(None))

    def undefined_items(self) -> tuple[Indices, Indices]:
        x, y = (
            np.flatnonzero(np.isnan(side.numbers(slice(None))).any(axis=1))
            for side in (self.x, self.y)
        )
        return x, y

    def why_undefined(self) -> str:
        return "a missing coordinate"

    def explain(self, distance: float, similarity: float | None) -> Explanation:
        return Explanation(self.measure.name, distance, similarity, {"column": np.empty(0)})


class Routes:
    """Listed costs. A pair that is not listed has no route."""

    def __init__(
        self, rows: Indices, columns: Indices, costs: Floats, shape: tuple[int, int]
    ) -> None:
        """The pairs are in order, and each is there once."""
        self._columns, self._costs, self._width = columns, np.append(costs, np.inf), shape[1]
        self._keys = np.append(rows * shape[1] + columns, shape[0] * shape[1])
        self._starts = rows.searchsorted(np.arange(shape[0] + 1))
        self.most_pairs = int(np.diff(self._starts).max(initial=0))

    def first_reach(self, rows: Indices) -> Floats:
        return np.full(len(rows), np.inf)

    def within(self, rows: Indices, reach: Floats) -> tuple[Indices, Indices]:
        listed, starts = members_of(self._starts, rows)
        owners = np.arange(len(rows)).repeat(np.diff(starts))
        is_near = self._costs[listed] <= reach[owners]
        return owners[is_near], self._columns[listed][is_near]

    def paired(self, rows: Indices, columns: Indices) -> Floats:
        listed = self._keys.searchsorted(keys := rows * self._width + columns)
        return np.where(self._keys[listed] == keys, self._costs[listed], np.inf)


class Shapes:
    """Points, lines and areas as shapely's geometries. A place that is unknown has None."""

    def __init__(self, coordinates: Floats, outlines: Sequence[str] | None) -> None:
        """Each has a point with x and y, and in `outlines` its WKT unless it is that point."""
        import shapely

        self.geometries = shapely.points(coordinates)
        self.geometries[np.isnan(coordinates).any(axis=1)] = None
        drawn = [at for at, outline in enumerate(outlines or ()) if outline]
        self.geometries[drawn] = shapely.from_wkt(
            [outline for outline in outlines or () if outline]
        )
        self.lock = threading.Lock()
        """A prepared geometry serves one thread at a time."""

    @cached_property
    def tree(self) -> Any:
        import shapely

        shapely.prepare(self.geometries)
        return shapely.STRtree(self.geometries)

    @cached_property
    def paths(self) -> tuple[Floats, Floats, Any, Indices]:
        """All corners as unit vectors; how far along them each is; which begin an edge; and where
        each shape's corners start."""
        import shapely

        parts, owners = (
            shapely.segmentize(self.geometries, _LONGEST_EDGE),
            np.arange(len(self.geometries)),
        )
        while (shapely.get_type_id(parts) >= shapely.GeometryType.POLYGON).any():
            is_area = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
            parts[is_area] = shapely.boundary(parts[is_area])
            parts, among = shapely.get_parts(parts, return_index=True)
            owners = owners[among]
        degrees, part_of = shapely.get_coordinates(parts, return_index=True)
        corners = unit_vectors(degrees[:, ::-1])
        along = np.linalg.norm(np.diff(corners, axis=0, prepend=corners[:1]), axis=1).cumsum()
        starts = owners[part_of].searchsorted(np.arange(len(self.geometries) + 1))
        return corners, along, np.diff(part_of, append=-1) == 0, starts


class Gaps:
    """The distance between the nearest parts of two shapes. It is 0 where they meet."""

    def __init__(self, x: Shapes, y: Shapes, measure: Measure) -> None:
        """A measure that is not on the earth stands for the plane of the coordinates."""
        self._x, self._y, self._measure, self.most_pairs = x, y, measure, len(y.geometries)
        self._unknown = np.flatnonzero([shape is None for shape in y.geometries])
        unit, radius = measure.unit or "rad", measure.all_options.get("radius")
        self._radius = 1 if unit == "rad" else radius or EARTH_RADIUS / KILOMETRES[unit]

    def first_reach(self, rows: Indices) -> Floats:
        """The distance to a shape that is near, since it is the nearest on the flat map."""
        owners, columns = self._y.tree.query_nearest(self._x.geometries[rows], all_matches=False)
        reach = np.full(len(rows), np.inf)
        reach[owners] = np.maximum(self.paired(rows[owners], columns), 1e-6 * self._radius)
        return reach

    def within(self, rows: Indices, reach: Floats) -> tuple[Indices, Indices]:
        import shapely

        west, south, east, north = shapely.bounds(self._x.geometries[rows]).T
        up = across = reach.clip(0, 1e300)
        turns = [0]
        if self._measure.on_earth:
            up, turns = (
                np.degrees(up.clip(max=4 * self._radius) / self._radius) / _NO_PATH_IS_SHORTER,
                [-360, 0, 360],
            )
            latitude = np.maximum(-south, north) + up
            across = np.where(latitude < 90, up / np.cos(np.radians(latitude)), 360)
        boxes = [
            shapely.box(west - across + turn, south - up, east + across + turn, north + up)
            for turn in turns
        ]
        found = np.hstack([self._y.tree.query(box) for box in boxes])
        # An unknown place is paired too, so that it is reported.
        width, lost = self.most_pairs, np.flatnonzero(np.isnan(west))
        unknown = np.add.outer(np.arange(len(rows)) * width, self._unknown).ravel()
        keys = np.concatenate([found[0] * width + found[1], lost * width, unknown])
        return np.divmod(sorted_unique(keys), width)

    def paired(self, rows: Indices, columns: Indices) -> Floats:
        import shapely

        a, b = self._x.geometries[rows], self._y.tree.geometries[columns]
        if not self._measure.on_earth:
            return shapely.distance(a, b)
        with self._y.lock:
            are_apart = ~shapely.intersects(b, a)
        distances = np.zeros(len(rows))
        distances[are_apart] = self._on_earth(rows[are_apart], columns[are_apart])
        return distances

    def _on_earth(self, rows: Indices, columns: Indices) -> Floats:
        """The distances between shapes that do not meet."""
        ends = nearest_parts(self._x.paths, self._y.paths, rows, columns)
        if self._measure.name == "geodesic":
            from pyproj import Geod

            x, y, z = ends.transpose(2, 1, 0)
            east, north = (
                np.degrees(np.arctan2(y, x)).tolist(),
                np.degrees(np.arctan2(z, np.hypot(x, y))).tolist(),
            )
            metres = np.asarray(Geod(ellps="WGS84").inv(east[0], north[0], east[1], north[1])[2])
            return metres / (1000 * KILOMETRES[str(self._measure.unit)])
        apart, together = (
            np.linalg.norm(ends[:, 0] + sign * ends[:, 1], axis=1) for sign in (-1, 1)
        )
        return 2 * np.arctan2(apart, together) * self._radius


@compiled
def nearest_parts(left: Any, right: Any, rows: Indices, columns: Indices) -> Floats:
    """For each pair of shapes, a point of each, which are as near as any. NaN if one is empty."""
    ends = np.full((len(rows), 2, 3), np.nan)
    for pair in range(len(rows)):
        least = _closer(left, rows[pair], right, columns[pair], np.inf, ends[pair])
        if left[3][rows[pair] + 1] - left[3][rows[pair]] > 1:
            _closer(right, columns[pair], left, rows[pair], least, ends[pair])
    return ends


@compiled
def _closer(ours: Any, shape: int, theirs: Any, other: int, least: float, ends: Floats) -> float:
    """The least gap from a corner of one shape to an edge of the other, if that is under `least`.

    A path comes no closer than it is long, so the stretch after a far corner is skipped.
    """
    points, _, _, bounds = ours
    corners, along, begins_edge, starts = theirs
    for point in points[bounds[shape] : bounds[shape + 1]]:
        at, stop = starts[other], starts[other + 1]
        while at < stop:
            start, end = corners[at], corners[at + begins_edge[at]]
            ahead = length = away = 0.0
            for axis in range(3):
                ahead += (point[axis] - start[axis]) * (end[axis] - start[axis])
                length += (end[axis] - start[axis]) ** 2
                away += (point[axis] - start[axis]) ** 2
            share = min(max(ahead / length, 0.0), 1.0) if length else 0.0
            gap = np.sqrt(max(away - share * (2 * ahead - share * length), 0.0))
            if gap < least:
                least, ends[0], ends[1] = gap, point, start + share * (end - start)
                ends[1] /= np.sqrt((ends[1] ** 2).sum())
            harmless = along[at] + np.sqrt(away) - least
            at += max(1, np.searchsorted(along[at:stop], harmless) - 1)
    return least
