"""GeoJSON (RFC 7946): points in, and pairs of places out, for any map program."""

import json
import math
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from howfar.errors import HowfarError
from howfar.runtime.arrays import Floats

GEOJSON = ".geojson"


def is_feature(record: Any) -> bool:
    return isinstance(record, dict) and record.get("type") == "Feature" and "geometry" in record


class NotJustPointsError(Exception):
    """The file has outlines or a projection, and is for a map library."""


def require_degrees(collection: dict[str, Any]) -> None:
    if collection.get("crs") and not re.search(r"CRS84|:4326\b", json.dumps(collection["crs"])):
        raise NotJustPointsError


def beside_a_place(name: Any, place: Collection[str] = ()) -> Any:
    """A property's name, changed if it could be taken for the feature's own place."""
    rivals = ("lat", "latitude", "lon", "lng", "long", "longitude", *place)
    return f"properties.{name}" if str(name).casefold() in rivals else name


def feature_record(feature: dict[str, Any], number: int, title: str) -> dict[str, Any]:
    """Its properties, and its point as the columns latitude and longitude."""
    geometry, properties = feature["geometry"] or {"type": "Point"}, feature.get("properties") or {}
    if not isinstance(geometry, dict) or not isinstance(properties, dict):
        raise HowfarError(f"feature {number} of {title} is not valid GeoJSON")
    position = geometry.get("coordinates") or [None, None]
    if geometry.get("type") != "Point" or not isinstance(position, list) or len(position) < 2:
        raise NotJustPointsError
    record = {"id": feature["id"]} if "id" in feature else {}
    record |= {beside_a_place(name): value for name, value in properties.items()}
    return record | {"latitude": position[1], "longitude": position[0]}


def _geometry(start: list[float], end: list[float]) -> dict[str, Any] | None:
    """The format wants a line that crosses the 180th meridian cut in two."""
    (west, south), (east, north) = start, end
    if math.isnan(east):
        return None if math.isnan(west + south) else {"type": "Point", "coordinates": start}
    if abs(east - west) <= 180:
        return {"type": "LineString", "coordinates": [start, end]}
    edge = math.copysign(180, west)
    crossing = south + (north - south) * (edge - west) / (east + 2 * edge - west or 1)
    return {
        "type": "MultiLineString",
        "coordinates": [[start, [edge, crossing]], [[-edge, crossing], end]],
    }


def lines_between(starts: Floats, ends: Floats, table: pl.DataFrame) -> bytes:
    """A line for each row of the table, from (latitude, longitude) to the same.

    A row with no end is a point.
    """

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
