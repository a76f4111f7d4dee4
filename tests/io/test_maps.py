"""Places, as agencies and map programs publish them."""

import json
import shutil
import sys
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest

import howfar as hf

DEGREE = 111.19508
SITES = pd.DataFrame(
    {"name": list("ABC"), "lat": [40.1234, 41.1234, 45.1234], "lon": [-80.5678] * 3}
)


def as_map(crs=4326):
    points = geopandas.points_from_xy(SITES.lon, SITES.lat)
    return geopandas.GeoDataFrame(SITES[["name"]], geometry=points, crs=4326).to_crs(crs)


def closest(done):
    return done.rows[0]["left"], done.rows[0]["right"], float(done.rows[0]["distance"])


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("a.gpkg", 3857),
        ("a.shp", 26917),
        ("a.zip", 3857),
        ("a.geojson", 3857),
        ("a.kml", 4326),
        ("a.gpx", 4326),
    ],
)
def test_a_map_programs_file(howfar, name, crs):
    if name == "a.zip":
        Path("all/inner").mkdir(parents=True)
        as_map(crs).to_file("all/inner/a.shp")
        shutil.make_archive("a", "zip", "all")
    else:
        as_map(crs).to_file(name, driver="KML" if name == "a.kml" else None)
    assert closest(howfar(f"pairs {name} --id name")) == ("A", "B", pytest.approx(DEGREE))


def test_outlines_layers_and_frames(howfar):
    outlines = as_map(3857).assign(geometry=as_map(3857).buffer(30))
    found = hf.nearest(SITES, outlines, k=1)
    assert found.distances.max() == 0
    assert "nearest part" in repr(found)
    for layer in ("one", "two"):
        outlines.to_file("a.gpkg", layer=layer)
    assert howfar("pairs a.gpkg").fails_naming("one, two", "--sheet")
    assert closest(howfar("pairs a.gpkg --sheet two"))[:2] == ("A", "B")
    assert howfar("pairs b.gpkg", b_gpkg="none").fails_naming("b.gpkg", "map")


def test_without_the_extra(howfar, monkeypatch):
    as_map().to_file("a.gpkg")
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    assert howfar("pairs a.gpkg").fails_naming('pip install "howfar[geo]"')


@pytest.mark.parametrize(
    "names", ["INTPTLAT,INTPTLONG", "HOSPLAT,HOSPLON", "LATDD,LONDD", "Y,X", "POINT_Y,POINT_X"]
)
@pytest.mark.parametrize("separator", [",", "~", "^", "¦", ":"])
def test_names_and_separators(howfar, names, separator):
    table = (
        SITES.assign(city=list("pqp"), beds=[900, 5, 901])
        .to_csv(index=False)
        .replace("lat,lon", names)
    )
    assert closest(howfar("pairs a.txt", a_txt=table.replace(",", separator))) == (
        "A",
        "B",
        pytest.approx(DEGREE),
    )


def test_x_and_y_that_their_values_leave_open(howfar):
    table = SITES.rename(columns={"lat": "y", "lon": "x"})
    assert howfar("pairs a.csv", a_csv=table.to_csv(index=False)).fails_naming(
        "great_circle", "euclidean"
    )
    assert closest(howfar("pairs a.csv -m great_circle"))[2] == pytest.approx(DEGREE)
    on_a_grid = table.assign(x=500_000, y=[4e6, 4e6 + 70, 5e6], beds=[900, 5, 901])
    assert closest(howfar("pairs a.csv", a_csv=on_a_grid.to_csv(index=False))) == ("A", "B", 70)
    assert howfar("pairs a.csv", a_csv=SITES.to_csv(index=False, header=False)).fails_naming(
        "degrees"
    )


@pytest.mark.parametrize(
    "text",
    ["p,7,red\nq,3,blue\nr,9,red\n", "".join(f"s{at},{'AB'[at % 2]},C\n" for at in range(12))],
)
def test_a_file_with_no_header_loses_no_row(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert len(hf.read(tmp_path / "a.csv")) == text.count("\n")


def test_a_place_with_nothing_eligible_is_listed(howfar):
    files = {
        "a_csv": "town,state,lat,lon\nA,WV,10,20\nB,OH,30,20\nC,WV,50,20\n",
        "b_csv": "id,state,lat,lon\nn,WV,10,20\n",
    }
    line = "nearest a.csv b.csv --same state --beyond 30"
    assert [(row["query"], row["distance"] == "") for row in howfar(line, **files).rows] == [
        ("C", False),
        ("B", True),
    ]
    howfar(f"{line} -o far.geojson --report r.html")
    kinds = [
        one["geometry"]["type"] for one in json.loads(Path("far.geojson").read_text())["features"]
    ]
    assert kinds == ["LineString", "Point"]
    assert len(howfar(line, b_csv="id,state,lat,lon\nn,TX,10,20\n").rows) == 3


@pytest.mark.parametrize("kind", [int, float])
def test_a_code_for_unknown_is_no_quantity(kind):
    table = pd.DataFrame({"beds": np.array([20, -999, 300], kind), "wards": [1.0, 2, 3]})
    assert len(hf.read(table, where="beds<25")) == 1
    assert len(hf.read(table, where="beds<25", not_na=-999)) == 2
    assert (hf.pairwise(table) == hf.pairwise(table.replace(-999, np.nan))).all()


def test_conditions_on_ranges():
    table = pd.DataFrame(
        {"beds": ["<10", "25-49", "100 to 199", "1,000+"], "wards": [1, 15, 19, 40]}
    )
    assert [len(hf.read(table, where=one)) for one in ("beds>=100", "beds<10", "wards=10-19")] == [
        2,
        1,
        2,
    ]
    with pytest.raises(hf.HowfarError, match="'25-49', which lies on both sides of 30"):
        hf.read(table, where="beds>30")


@pytest.mark.parametrize(
    "how", [{}, {"geometry_encoding": "geoarrow", "write_covering_bbox": True}]
)
def test_geoparquet(how, howfar):
    as_map(26917).to_parquet("a.parquet", **how)
    done = howfar("pairs a.parquet")
    assert closest(done) == ("A", "B", pytest.approx(DEGREE))
    assert "not compared" not in done.err


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.kml", "a.zip"])
def test_a_path_with_the_signs_of_a_url(name, howfar):
    Path("plain").mkdir()
    as_map().to_file("plain/a.shp" if name == "a.zip" else f"plain/{name}")
    shutil.move(shutil.make_archive("a", "zip", "plain"), "plain")
    Path("plain").rename("new!;old")
    assert closest(howfar(f"pairs new!;old/{name} --id name"))[:2] == ("A", "B")


def test_attributes_with_a_null_keep_their_type(howfar):
    as_map().assign(open=pd.array([True, None, False]), code=pd.array([36061, None, 7])).to_file(
        "a.gpkg"
    )
    (row,) = howfar("nearest a.gpkg --at 40,-80 --where open=true --show code,open").rows
    assert (row["match_code"], row["match_open"]) == ("36061", "true")


def test_numeric_ids_stay_beside_a_line(howfar):
    shapes = {7: ("Point", [7, 46]), 30: ("LineString", [[8, 46], [9, 46]])}
    features = [
        {
            "type": "Feature",
            "id": id,
            "properties": {},
            "geometry": {"type": kind, "coordinates": at},
        }
        for id, (kind, at) in shapes.items()
    ]
    text = json.dumps({"type": "FeatureCollection", "features": features})
    assert howfar("nearest a.geojson --at 46,9", a_geojson=text).column("match") == ["30", "7"]
