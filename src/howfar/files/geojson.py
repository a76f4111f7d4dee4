"""Pairs of places as GeoJSON (RFC 7946), for any map program."""

import json
import math
from typing import Any

import numpy as np
import polars as pl

from howfar.arrays import Floats

GEOJSON = ".geojson"


def _geometry(start: list[float], end: list[float]) -> dict[str, Any]:
    """The format wants a line that crosses the 180th meridian cut in two."""
    (west, south), (east, north) = start, end
    if abs(east - west) <= 180:
        return {"type": "LineString", "coordinates": [start, end]}
    edge = math.copysign(180, west)
    crossing = south + (north - south) * (edge - west) / (east + 2 * edge - west or 1)
    return {
        "type": "MultiLineString",
        "coordinates": [[start, [edge, crossing]], [[-edge, crossing], end]],
    }


def lines_between(starts: Floats, ends: Floats, table: pl.DataFrame) -> bytes:
    """A line for each row of the table, from (latitude, longitude) to the same."""

    def positions(places: Floats) -> list[list[float]]:
        longitudes = np.where(
            np.abs(places[:, 1]) > 180, (places[:, 1] + 180) % 360 - 180, places[:, 1]
        )
        return np.column_stack([longitudes, places[:, 0]]).tolist()

    features = [
        {"type": "Feature", "geometry": _geometry(start, end), "properties": row}
        for start, end, row in zip(
            positions(starts), positions(ends), table.iter_rows(named=True), strict=True
        )
    ]
    return json.dumps(
        {"type": "FeatureCollection", "features": features}, ensure_ascii=False
    ).encode()
