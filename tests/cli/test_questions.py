"""A dispatcher's questions, from the command: conditions, typed queries, rules, maps, matching."""

import json
import re
import sys
from pathlib import Path

import pytest

TABLE = (
    "id,name,beds,opened,zip,kind,lat,lon\n"
    "1,Ash,100,2001-05-01,02134,Level I,10,20\n"
    '2,Birch,"1,200",2020-01-31,10001,level II pediatric,10.1,20\n'
    "3,Cedar,,,99501,,10.2,20\n"
    "4,Dogwood,-999,1999-12-31,00501,none,10.3,20\n"
    "5,Elm,99.5,2020-02-01,60601,Level I,12,20\n"
)


def kept(howfar, *conditions):
    words = [word for condition in conditions for word in ("--where", condition)]
    return howfar(["nearest", "h.csv", "--at", "10,20", "--decimal", ".", *words], h_csv=TABLE)


@pytest.mark.parametrize(
    ("conditions", "ids"),
    [
        (["beds>=100"], "12"),
        (["beds > 0", "beds<100"], "5"),
        (["beds!=100"], "245"),
        (["beds==1200"], "2"),
        (["opened<2020-02-01"], "124"),
        (["opened=1 Feb 2020"], "5"),
        (["kind~LEVEL"], "125"),
        (["kind~pedi", "kind=none"], "24"),
        (["name<c"], "12"),
        (["zip<10000"], "14"),
    ],
)
def test_conditions(conditions, ids, howfar):
    assert "".join(kept(howfar, *conditions).column("match")) == ids


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("beds>5000", "no row"),
        ("bed>5", "did you mean 'beds'"),
        ("kind>2", "holds text"),
        ("beds>many", "holds numbers"),
        ("beds>__import__('os')", "holds numbers"),
        ("opened>2020", "holds dates"),
        ("kind~.*", "never contains"),
        ("beds", "in quotes"),
    ],
)
def test_a_condition_that_cannot_hold(condition, words, howfar):
    assert kept(howfar, condition).fails_naming(words)


def test_a_code_for_unknown_is_named(howfar):
    assert "--not-na=-999" in kept(howfar, "beds<50").err


PLACES = {
    "t_csv": "town,state,lat,lon\nA,WV,10,20\nB,OH,30,20\n",
    "c_csv": "clinic,state,lat,lon\nnear,OH,10.1,20\nfar,WV,12,20\n",
}


def test_conditions_and_rules_on_two_files(howfar):
    assert howfar("nearest t.csv c.csv -k 1 --where-first state=WV", **PLACES).column("match") == [
        "near"
    ]
    assert howfar("nearest t.csv c.csv --where-second state=WV").column("match") == ["far"] * 2
    assert "--where-first" in howfar("nearest t.csv c.csv --where state=WV").err
    assert howfar("nearest t.csv c.csv --same state").column("match") == ["far", "near"]
    assert howfar("pairs t.csv c.csv --different state").column("right") == ["near", "far"]
    assert howfar("nearest t.csv --same state").fails_naming("--same", "no pair is left")
    assert howfar("nearest t.csv c.csv --beyond 30").column("query") == ["B"]
    assert not howfar("nearest t.csv c.csv --beyond 3000").rows


def test_a_rules_column_is_not_compared(howfar):
    found = howfar("nearest p.csv -k 1 --same ward", p_csv="ward,age\n1,30\n2,31\n1,40\n")
    assert found.column("distance", float) == [10, 10]
    assert "nothing to find for 1 row: 2" in found.err


def test_one_row_as_the_query(howfar):
    found = howfar("nearest h.csv --rows 5,1 -k 2 --where kind~level --show name", h_csv=TABLE)
    assert found.column("query_name") == ["Elm", "Elm", "Ash", "Ash"]
    assert found.column("match") == ["2", "1", "2", "5"]
    assert howfar("nearest h.csv --rows 3 --where beds=100").column("match") == ["1"]
    assert howfar("nearest h.csv --rows 1 --same kind").column("match") == ["5"]
    assert howfar("nearest h.csv --rows 9").fails_naming("labelled '9'")
    assert howfar("nearest h.csv --at 120,10").fails_naming("swapped")


def test_people_see_a_name_and_a_pipe_does_not(howfar, monkeypatch):
    assert "Ash" not in howfar("nearest h.csv --at 10,20 -k 1", h_csv=TABLE).out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "Ash" in howfar("nearest h.csv --at 10,20 -k 1 --plot map.svg").out
    assert re.search("Ash.* km", Path("map.svg").read_text("utf-8"), re.S)


def test_a_shown_column_is_compared_only_if_it_is_named(howfar):
    table = "seat,q\n1,2\n2,2\n"
    assert howfar("pairs a.csv --show seat", a_csv=table).column("distance", float) == [0]
    assert howfar("pairs a.csv --show seat --columns seat").column("distance", float) == [1]


def test_geojson(howfar):
    assert howfar("match t.csv c.csv -o out.geojson --show state", **PLACES).status == 0
    first = json.loads(Path("out.geojson").read_text())["features"][0]
    assert first["geometry"] == {"type": "LineString", "coordinates": [[20, 10], [20, 10.1]]}
    assert first["properties"]["right_state"] == "OH"
    howfar("pairs d.csv -o out.geojson", d_csv="lat,lon\n0,179\n2,181\n")
    cut = json.loads(Path("out.geojson").read_text())["features"][0]["geometry"]["coordinates"]
    assert cut == [[[179, 0], [180, 1]], [[-180, 1], [-179, 2]]]
    assert howfar("pairs a.csv -o out.geojson", a_csv="a\n1\n2\n").fails_naming("for places")


def test_matching_within_one_file(howfar):
    table = "id,treated,age\na,1,30\nb,1,32\nc,0,31\nd,0,28\ne,1,90\n"
    line = (
        "match p.csv p.csv --where-first treated=1 --where-second treated=0 --unmatched "
        "u.csv --report r.html"
    )
    found = howfar(line, p_csv=table)
    assert [list(row.values()) for row in found.rows] == [["b", "c", "1.0"], ["a", "d", "2.0"]]
    assert "age +0.88 to +0.06" in found.err
    assert Path("u.csv").read_text().split() == ["left", "e"]


@pytest.mark.parametrize(
    "how",
    ["--text first,last", "--text first,last -m levenshtein", "--columns last -m jaro_winkler"],
)
def test_linking_by_text(how, howfar):
    files = {
        "a_csv": "id,first,last\n1,Jon,Smyth\n2,Ann,Meier\n",
        "b_csv": "id,first,last\nx,Anne,Meyer\ny,John,Smith\n",
    }
    found = howfar(f"match a.csv b.csv {how} --report r.html", **files)
    assert dict(zip(found.column("left"), found.column("right"), strict=True)) == {
        "1": "y",
        "2": "x",
    }
