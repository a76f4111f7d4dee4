"""Travel costs, lines and areas, unknown places, and who is left without."""

import json
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment

import howfar as hf
from howfar.solver import partial

DEGREE = 111.19508
TOWNS = "town,lat,lon,patients\nAu,46.0,7.0,10\nBerg,46.1,7.0,30\n"
CLINICS = "clinic,lat,lon,beds,open\nSouth,46.01,7,10,yes\nNorth,46.11,7,10,no\nFar,48,9,10,yes\n"
TIMES = "town,clinic,minutes\nAu,South,50\nAu,North,20\nBerg,North,5\nBerg,Far,25\n"


@pytest.fixture
def planner(howfar):
    Path("t.csv").write_text(TOWNS)
    Path("c.csv").write_text(CLINICS)
    return lambda line, times=TIMES: howfar(line, times_csv=times)


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_costs_against_the_whole_matrix(share, rng):
    matrix = np.where(rng.random((60, 40)) < share, rng.integers(1, 30, (60, 40)), np.inf)
    x, y = (pd.DataFrame({"id": np.arange(n) + 100, "g": np.arange(n) % 2}) for n in matrix.shape)
    rows, columns = np.nonzero(matrix < np.inf)
    listed = pd.DataFrame({"a": rows + 100, "b": columns + 100, "cost": matrix[rows, columns]})
    for same in (None, "g"):
        allowed = np.where(x.g.values[:, None] == y.g.values, matrix, np.inf) if same else matrix
        order = np.argsort(allowed, axis=1, kind="stable")[:, :3]
        expected = np.where(np.take_along_axis(allowed, order, 1) < np.inf, order, -1)
        assert_array_equal(hf.nearest(x, y, k=3, costs=listed, same=same).indices, expected)
        best = allowed[linear_sum_assignment(allowed.clip(max=1e6))]
        plan = hf.match(x, y, costs=listed, same=same)
        assert (len(plan), plan.distances.sum()) == ((best < 1e6).sum(), best[best < 1e6].sum())


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        TIMES + "Au,North,20\nBerg,South,\n",
        ",South,North,Far\nAu,50,20,\nBerg,,5,25\n",
        "clinic,Au,Berg\nSouth,50,\nNorth,20,5\nFar,,25\n",
        "from,to,time\nSouth,Au,50\nNorth,Au,20\nNorth,Berg,5\nFar,Berg,25\n",
        "TO_ID,FROM_ID,DIST_KM,DURATION\nSouth,Au,1,50\nNorth,Au,9,20\nNorth,Berg,3,5\nFar,Berg,1,25\n",
        TIMES.split("\n", 1)[1],
        "".join(",".join(line.split(",")[::-1]) + "\n" for line in TIMES.split()),
        "from_lat,from_id,to_id,km\n46.0,Au,South,50\n46.0,Au,North,20\n46.1,Berg,North,5\n46.1,Berg,Far,25\n",
        TIMES.replace("town,clinic,minutes", "origin,clinic,time_to_clinic"),
    ],
)
def test_costs_as_tools_write_them(times, planner):
    done = planner("nearest t.csv c.csv --costs times.csv", times)
    assert done.column("distance", float) == [20, 50, 5, 25]
    done = planner("nearest t.csv c.csv --costs times.csv --where open=yes", times)
    assert done.column("match") == ["South", "Far"]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("Au,Nord,3", ["line 6", "'Nord'", "neither"]),
        ("Au,North,21", ["line 6", "line 3", "another cost"]),
        ("Au,Far,-999", ["line 6", "negative"]),
        ("Au,Far,soon", ["line 6", "'soon'"]),
    ],
)
def test_a_faulty_cost_is_named_by_its_row(row, words, planner):
    assert planner("nearest t.csv c.csv --costs times.csv", TIMES + row).fails_naming(*words)


def test_costs_with_capacities_maps_and_pages(planner):
    line = "match t.csv c.csv --costs times.csv --demand patients --capacity beds"
    assert planner(f"{line} -o plan.geojson --plot plan.png --report plan.html").status == 0
    assert len(json.loads(Path("plan.geojson").read_text())["features"]) == 3
    bare = "match t.csv c.csv --costs times.csv --exclude lat,lon --plot b.png --report b.html"
    assert planner(bare).column("right") == ["North", "Far"]
    assert planner(f"{line} -o times.csv").fails_naming("one of the inputs")
    assert planner(f"{line} -m geodesic").fails_naming("--costs", "--measure")


def test_who_has_a_site_within_reach(planner):
    done = planner("nearest t.csv c.csv --within 5 --where open=yes --demand patients -o near.csv")
    assert "10 of a demand of 40 (25.0%)" in done.err
    assert pd.read_csv("near.csv")[["query", "match", "unit"]].values.tolist() == [
        ["Au", "South", "km"]
    ]
    assert hf.nearest("t.csv", "c.csv", costs="times.csv", within=10).served == 0.5
    assert (
        "1 of 2 rows got nothing"
        in planner("match t.csv c.csv --demand patients --capacity 3 --where clinic=Far").err
    )


def wandering(rng, around, count):
    """Lines and areas of a few kilometres, and points among them."""
    starts = around + rng.uniform(-0.2, 0.2, (count, 1, 2))
    paths = starts + rng.normal(0, 0.02, (count, 5, 2)).cumsum(axis=1)
    lines = shapely.linestrings(paths)
    return np.where(np.arange(count) % 2, lines, shapely.convex_hull(lines)), around + rng.uniform(
        -0.3, 0.3, (15, 2)
    )


def wrapped(shapes):
    return shapely.transform(
        shapes, lambda xy: np.column_stack([(xy[:, 0] + 180) % 360 - 180, xy[:, 1]])
    )


@pytest.mark.parametrize("measure", ["great_circle", "geodesic"])
@pytest.mark.parametrize("around", [(7, 46), (180, -17), (-60, 88)])
def test_distances_to_shapes_against_a_projection_around_each_point(around, measure, rng, tmp_path):
    shapes, points = wandering(rng, np.array(around), 12)
    earth = {"ellps": "WGS84"} if measure == "geodesic" else {"R": 6371008.8}
    expected = []
    for east, north in points:
        flatten = pyproj.Proj(proj="aeqd", lon_0=east, lat_0=north, **earth)
        flat = shapely.transform(
            shapely.segmentize(shapes, 0.001), lambda xy, f=flatten: np.column_stack(f(*xy.T))
        )
        expected.append(shapely.distance(shapely.Point(0, 0), flat) / 1000)
    layer = geopandas.GeoDataFrame(geometry=wrapped(shapes), crs=4326)
    houses = pd.DataFrame(points, columns=["lon", "lat"])
    matrix = hf.pairwise(houses, layer, measure)
    assert_allclose(matrix, expected, rtol=1e-4, atol=1e-4)
    assert_allclose(hf.pairwise(layer, houses, measure).T, matrix, atol=1e-9)
    hf.Index(layer, measure).save(saved := tmp_path / "i.npz")
    for searched in (layer, saved):
        found = hf.nearest(houses, searched, measure, k=3)
        assert_array_equal(found.indices, np.argsort(matrix, axis=1, kind="stable")[:, :3])
    assert len(hf.pairs(houses, layer, measure, within=5)) == (matrix <= 5).sum()
    assert hf.match(houses, layer, measure).distances.sum() == pytest.approx(
        matrix[linear_sum_assignment(matrix)].sum()
    )


def test_the_gap_between_two_shapes_and_a_hole():
    ring = shapely.box(-3, -3, 3, 3) - shapely.box(-1, -1, 1, 1)
    shapes = [
        ring,
        shapely.LineString([(0, -0.5), (0, 0.5)]),
        shapely.LineString([(-5, 2), (5, 2)]),
        None,
    ]
    with pytest.warns(hf.HowfarWarning, match="missing coordinate"):
        found = hf.nearest(geopandas.GeoDataFrame(geometry=shapes, crs=4326), k=1)
    assert_allclose(found.distances[:, 0], [0, DEGREE / 2, 0, np.nan], rtol=1e-4)
    plane = hf.nearest(geopandas.GeoDataFrame(geometry=shapes[:2]), measure="euclidean", k=1)
    assert plane.distances.tolist() == [[0.5], [0.5]]


def test_zero_and_zero_is_no_place_beside_real_ones(howfar):
    files = {"t_csv": TOWNS + "Lost,0,0,5\n", "c_csv": CLINICS + "New,0,0,1,yes\n"}
    done = howfar("nearest t.csv c.csv", **files)
    assert ({*done.column("query")}, "New" in done.column("match")) == ({"Au", "Berg"}, False)
    assert howfar("nearest t.csv c.csv --not-na 0 -k 1").rows[-1]["match"] == "New"
    buoys = "id,lat,lon\nA,0,0\nB,0.5,1.5\nC,30.5,9\n"
    assert howfar("nearest b.csv -k 1", b_csv=buoys).column("match") == ["B", "A", "B"]


def test_minus_999_in_a_parquet_file_that_is_read_in_blocks(tmp_path, rng):
    table = pd.DataFrame(rng.uniform(1, 9, (60_000, 3)), columns=["age", "rent", "size"])
    table.loc[::500, "rent"] = -999
    table.to_parquet(tmp_path / "t.parquet")
    with hf.config(memory="2MB"):
        found = hf.nearest(table[:3], tmp_path / "t.parquet")
    assert "for unknown" in repr(found)
    assert_array_equal(found.distances, hf.nearest(table[:3], table).distances)


def test_scarce_room_lists_no_more_arcs_than_ample_room(rng, monkeypatch):
    listed, solve = [], partial.solve
    monkeypatch.setattr(
        partial, "solve", lambda arcs, *rest: listed.append(len(arcs.rows)) or solve(arcs, *rest)
    )
    people, sites = rng.normal(size=(1000, 2)), rng.normal(size=(100, 2))
    for capacity in (20_000, 2):
        hf.match(people, sites, demand=1000, capacity=capacity)
    assert listed[1] <= 1.1 * listed[0]


def test_a_radius_says_when_it_holds_more_than_are_listed():
    rows = np.arange(20.0)[:, None]
    assert "1 row may have more" in repr(hf.nearest([[0], [50]], rows, within=9))
    assert "may have more" not in repr(hf.nearest([[0]], rows, within=3))
    assert "may have more" not in repr(hf.nearest([[0]], rows, within=9, k=1))


@pytest.mark.parametrize(
    "times",
    [
        "site_id,town_id,minutes\n1,1,50\n2,1,5\n1,2,70\n2,2,80\n",
        "a,b,minutes\n1,1,50\n2,1,5\n1,2,70\n2,2,80\n1,3,\n",
        "from,to,wait_time,drive_min\n1,1,1,50\n1,2,9,5\n2,1,9,70\n2,2,1,80\n",
    ],
)
def test_routes_between_tables_that_both_count_from_one(times, howfar):
    tables = {"towns_csv": "id,name\n1,A\n2,B\n3,C\n", "sites_csv": "id,name\n1,X\n2,Y\n"}
    done = howfar("nearest towns.csv sites.csv --costs c.csv -k 1", c_csv=times, **tables)
    assert (done.column("match"), done.column("distance", float)) == (["2", "1"], [5, 70])


def test_a_road_that_is_added_to_an_index_of_points_stays_a_line():
    def places(name, shape):
        return geopandas.GeoDataFrame({"name": [name]}, geometry=[shape], crs=4326)

    index = hf.Index(places("well", shapely.Point(8, 50.02)))
    index.add(places("road", shapely.LineString([(7.9, 50), (12, 50)])))
    found = hf.nearest([(50.001, 8)], index, k=1)
    assert (found.indices, found.distances) == (1, pytest.approx(0.001 * DEGREE, rel=1e-3))
