"""Maps: GeoJSON (RFC 7946) in and out, and the files of map programs through GDAL."""

import glob
import json
import math
import re
import tempfile
import warnings
import zipfile
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from howfar.core.arrays import Floats
from howfar.core.messages import HowfarError, Option, install_hint, listing
from howfar.core.reading import MAP_SUFFIXES
from howfar.io.options import OUTLINES
from howfar.io.sheet import Cells, Sheet, named_sheet

GEOJSON = ".geojson"
_LONGEST_EDGE_IN_METRES = 1000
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
        with (
            warnings.catch_warnings(action="ignore", category=RuntimeWarning),
            ExitStack() as stack,
        ):
            located = _located(source, title, layer, stack)
            layers = [
                pyogrio.raw.read(located, layer=name, force_2d=True, datetime_as_string=True)
                for name in _layers(located, title, layer)
            ]
        geometries = np.concatenate([geometry for _, _, geometry, _ in layers])
        shapes = shapely.from_wkb(geometries, on_invalid="ignore")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeError) as error:
        raise HowfarError(f"cannot read {title} as a map: {error}") from None
    tables = [
        pl.DataFrame(list(map(_as_text, meta["fields"], meta["dtypes"], fields)))
        for meta, _, _, fields in layers
    ]
    table = pl.concat(tables, how="diagonal")
    if isinstance(source, bytes) and "id" not in table.columns:  # GDAL keeps numeric ids to itself
        with suppress(ValueError, KeyError):
            ids = [str(feature.get("id", "")) for feature in json.loads(source)["features"]]
            table = pl.DataFrame([pl.Series("id", ids), *table])
    filled = {
        column.name: column.fill_null("") for column in table if (column.fill_null("") != "").any()
    }
    columns, notes = with_places(filled, shapes, layers[0][0]["crs"], title)
    names = list(map(str, columns))
    return named_sheet(title, names, list(columns.values()), len(shapes), notes=notes)


def _as_text(name: str, declared: str, values: np.ndarray) -> pl.Series:
    """An attribute as text, to be read as the cells of any other file are."""
    if values.dtype == object:
        return pl.Series(
            name, [None if value is None else str(value) for value in values], pl.String
        )
    cells = pl.Series(name, values, nan_to_null=values.dtype.kind == "f")
    # Whole numbers and truth values come as floats if one of them is null.
    whole = pl.Boolean if declared == "bool" else pl.Int64
    return (cells.cast(whole) if declared.startswith(("bool", "int")) else cells).cast(pl.String)


def _located(source: Path | bytes, title: str, layer: str | None, stack: ExitStack) -> str | bytes:
    """The path or bytes by which GDAL finds the map. In a zip, a map may lie in a folder."""
    if isinstance(source, bytes):
        return source
    if source.suffix.lower() != ".zip":
        source = source.absolute()
        if source.drive or not re.search("[!;]", str(source)):
            return str(source)
        # pyogrio takes such a path for a URL, so the map and the files beside it get plain names.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for part in source.parent.glob(f"{glob.escape(source.stem)}*"):
            (folder / re.sub("[!;]", "_", part.name)).symlink_to(part)
        return str(folder / re.sub("[!;]", "_", source.name))
    with zipfile.ZipFile(source) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    maps = [name for name in names if name.lower().endswith(MAP_SUFFIXES)]
    chosen = [name for name in maps if Path(name).stem == layer] or maps
    if len(chosen) != 1:
        stems = listing([Path(name).stem for name in maps])
        raise HowfarError(
            f"{title} holds several maps ({stems}); choose one with {Option('sheet')}"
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
            f"{title} has the layers {listing(names)}; choose one with {Option('sheet')}"
        )
    return names


def geoparquet_sheet(table: pl.DataFrame, about: Any, index: Sequence[str], title: str) -> Sheet:
    """The sheet of a Parquet file whose metadata `about` describe its geometries."""
    with _with_the_extra(title):
        import shapely
    described = about["columns"][about["primary_column"]]
    cells = table[about["primary_column"]]
    cells = cells.ext.storage() if type(cells.dtype).__name__ == "Extension" else cells
    if described["encoding"] == "point":
        shapes = shapely.points(cells.struct.unnest()[:, :2].to_numpy())
    elif described["encoding"] == "WKB":
        shapes = shapely.from_wkb(np.array(cells.to_list(), object), on_invalid="ignore")
    else:
        raise HowfarError(f"{title} has GeoArrow lines or areas; save it with the encoding WKB")
    boxes = [path[0] for path in described.get("covering", {}).get("bbox", {}).values()]
    others = {
        name: table[name] for name in table.columns if name not in (*about["columns"], *boxes)
    }
    columns, notes = with_places(others, shapes, described.get("crs", "OGC:CRS84"), title)
    return named_sheet(
        title, list(map(str, columns)), list(columns.values()), len(table), notes=notes, index=index
    )


def with_places(
    attributes: dict[Any, Any], shapes: Any, crs: Any, title: str
) -> tuple[dict[Hashable, Cells], list[str]]:
    """The columns, followed by a point of each shape, and any lines and areas; and notes on how."""
    with _with_the_extra(title):
        import pyproj
        import shapely
    system, notes = None if crs is None else pyproj.CRS(crs), []
    if is_on_earth := system is not None and (system.is_projected or system.is_geographic):
        if system.is_projected:  # whose straight edges are curves in degrees
            shapes = shapely.segmentize(
                shapes, _LONGEST_EDGE_IN_METRES / system.axis_info[0].unit_conversion_factor
            )
            notes.append(f"{title}: turned {system.name} into latitude and longitude")
        turn = pyproj.Transformer.from_crs(system, "OGC:CRS84", always_xy=True).transform
        shapes = shapely.transform(shapes, lambda xy: np.column_stack(turn(*xy.T.tolist())))
        _cut_at_the_date_line(shapes)
    else:
        notes.append(f"{title} does not say which coordinates it has")
    points = shapely.point_on_surface(shapes)
    points[shapely.is_empty(points)] = None
    x, y = shapely.get_x(points), shapely.get_y(points)
    place = {"latitude": y, "longitude": x} if is_on_earth else {"x": x, "y": y}
    columns: dict[Hashable, Cells] = {
        beside_a_place(name, place): cells for name, cells in attributes.items()
    }
    for name, values in place.items():
        columns[name] = pl.Series(values, dtype=pl.Float64).fill_nan(None)
    if (is_drawn := shapely.get_num_coordinates(shapes) > 1).any():
        outlines = shapely.to_wkt(np.where(is_drawn, shapes, None), rounding_precision=-1)
        columns[OUTLINES] = pl.Series(outlines.tolist(), dtype=pl.String).fill_null("")
    return columns, notes


def _cut_at_the_date_line(shapes: Any) -> None:
    """Cut in two, in place, each part that runs past 180 degrees or jumps to the other side."""
    import shapely

    def halves(part: Any) -> list[Any]:
        steps = np.abs(np.diff(shapely.get_coordinates(part)[:, 0]))
        if ((steps > 180) & (steps < 360)).any():
            part = shapely.transform(part, lambda xy: np.column_stack([xy[:, 0] % 360, xy[:, 1]]))
        turned = (shapely.transform(part, partial(np.add, (turn, 0))) for turn in (-360, 0, 360))
        earth = shapely.box(-180, -90, 180, 90)
        return [piece for one in turned if not (piece := shapely.make_valid(one) & earth).is_empty]

    west, _, east, _ = shapely.bounds(shapes).T
    may_cross = (east - west > 180) | ((east > west) & ((west < -180) | (east > 180)))
    for at in np.flatnonzero(may_cross):
        pieces = [piece for part in shapely.get_parts(shapes[at]) for piece in halves(part)]
        shapes[at] = shapely.GeometryCollection(pieces)
