"""Maps: GeoJSON (RFC 7946) in and out, and the files of map programs through GDAL."""

import json
import math
import re
import warnings
import zipfile
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from howfar.core.arrays import Floats
from howfar.core.messages import HowfarError, Message, Option, counted, install_hint, listing
from howfar.core.reading import MAP_SUFFIXES
from howfar.io.sheet import Cells, Sheet, named_sheet

GEOJSON = ".geojson"
_POINTS_OF_A_GPX = ("waypoints", "track_points", "route_points")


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
    """A feature's properties, and its point as the columns latitude and longitude."""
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
    """A point, or a line.

    One that crosses the 180th meridian is cut in two, as the format wants.
    """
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
        latitudes, longitudes = places[:, 0], places[:, 1]
        wrapped = np.where(np.abs(longitudes) > 180, (longitudes + 180) % 360 - 180, longitudes)
        return np.column_stack([wrapped, latitudes]).tolist()

    features = [
        {"type": "Feature", "geometry": _geometry(start, end), "properties": row}
        for start, end, row in zip(
            positions(starts), positions(ends), table.iter_rows(named=True), strict=True
        )
    ]
    collection = {"type": "FeatureCollection", "features": features}
    return json.dumps(collection, ensure_ascii=False).encode()


@contextmanager
def _with_the_extra(title: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise HowfarError(f"{title} is a map, which needs {install_hint('geo')}") from None


def read_map(source: Path | bytes, title: str, layer: str | None) -> Sheet:
    with _with_the_extra(title):
        import pyogrio
        import shapely
    if isinstance(source, Path) and not source.exists():
        raise HowfarError(f"cannot read {title}: there is no such file")
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            located = _located(source, title, layer)
            layers = [
                pyogrio.raw.read(located, layer=name, force_2d=True, datetime_as_string=True)
                for name in _layers(located, title, layer)
            ]
        geometries = np.concatenate([geometry for _, _, geometry, _ in layers])
        shapes = shapely.from_wkb(geometries, on_invalid="ignore")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeError) as error:
        raise HowfarError(f"cannot read {title} as a map: {error}") from None
    tables = [
        pl.DataFrame(list(map(_as_text, meta["fields"], fields))) for meta, _, _, fields in layers
    ]
    table = pl.concat(tables, how="diagonal")
    filled = {
        column.name: column.fill_null("") for column in table if (column.fill_null("") != "").any()
    }
    columns, notes = with_places(filled, shapes, layers[0][0]["crs"], title)
    names = list(map(str, columns))
    return named_sheet(title, names, list(columns.values()), len(shapes), notes=notes)


def _as_text(name: str, values: np.ndarray) -> pl.Series:
    """An attribute as text, to be read as the cells of any other file are."""
    if values.dtype == object:
        return pl.Series(
            name, [None if value is None else str(value) for value in values], pl.String
        )
    return pl.Series(name, values, nan_to_null=values.dtype.kind == "f").cast(pl.String)


def _located(source: Path | bytes, title: str, layer: str | None) -> str | bytes:
    """The path or bytes by which GDAL finds the map. In a zip, a map may lie in a folder."""
    if isinstance(source, bytes) or source.suffix.lower() != ".zip":
        return source if isinstance(source, bytes) else str(source.absolute())
    with zipfile.ZipFile(source) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    maps = [name for name in names if name.lower().endswith(MAP_SUFFIXES)]
    chosen = [name for name in maps if Path(name).stem == layer] or maps
    if len(chosen) != 1:
        stems = listing([Path(name).stem for name in maps])
        raise HowfarError(
            f"{title} holds several maps ({stems}); choose one with ", Option("sheet")
        )
    return f"/vsizip/{source.absolute().as_posix()}/{chosen[0]}"


def _layers(source: str | bytes, title: str, layer: str | None) -> list[Any]:
    import pyogrio

    if isinstance(source, bytes):
        return [0]

    names = [name for name, kind in pyogrio.list_layers(source).tolist() if kind is not None]
    if layer in names:
        return [str(layer)]
    if layer is None and len(names) > 1:
        about = {name: pyogrio.read_info(source, name, force_feature_count=True) for name in names}
        driver, names = (
            about[names[0]]["driver"],
            [name for name in names if about[name]["features"]],
        )
        if driver == "GPX":
            names = [name for name in _POINTS_OF_A_GPX if name in names][:1]
        if names and "KML" in driver:  # whose layers are only folders
            return names
    if not names:
        raise HowfarError(f"{title} has no places")
    if len(names) > 1 or layer is not None:
        raise HowfarError(
            f"{title} has the layers {listing(names)}; choose one with ", Option("sheet")
        )
    return names


def with_places(
    attributes: dict[Any, Any], shapes: Any, crs: Any, title: str
) -> tuple[dict[Hashable, Cells], list[Message]]:
    """The columns, followed by each shape's latitude and longitude; and notes on how."""
    with _with_the_extra(title):
        import pyproj
        import shapely
    points, notes = shapely.point_on_surface(shapes), []
    points[shapely.is_empty(points)] = None
    x, y = shapely.get_x(points), shapely.get_y(points)
    if outlines := int((shapely.get_num_coordinates(shapes) > 1).sum()):
        count = counted(outlines, "feature")
        notes.append(
            Message(f"{title}: an outline or a line stands as a point inside it ({count})")
        )
    system = None if crs is None else pyproj.CRS(crs)
    if system is not None and (system.is_projected or system.is_geographic):
        transformer = pyproj.Transformer.from_crs(system, "OGC:CRS84", always_xy=True)
        x, y = transformer.transform(x.tolist(), y.tolist())
        if not system.is_geographic:
            notes.append(Message(f"{title}: turned {system.name} into latitude and longitude"))
        place = {"latitude": y, "longitude": x}
    else:
        notes.append(Message(f"{title} does not say which coordinates it has"))
        place = {"x": x, "y": y}
    columns: dict[Hashable, Cells] = {
        beside_a_place(name, place): cells for name, cells in attributes.items()
    }
    for name, values in place.items():
        columns[name] = pl.Series(values, dtype=pl.Float64).fill_nan(None)
    return columns, notes
