"""A path, a frame and the command are doors to one reader, and give one answer."""

from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import howfar as hf

EXAMPLES = Path(__file__).parents[2] / "examples"
TABLES = sorted(path.name for path in EXAMPLES.glob("*.csv") if "key" not in path.name)
DOORS = {
    "path": lambda path: path,
    "path as text": str,
    "read": hf.read,
    "pandas": pd.read_csv,
    "pandas, all text": lambda path: pd.read_csv(path, dtype=str),
    "pandas, objects": lambda path: pd.read_csv(path).astype(object),
    "polars": pl.read_csv,
    "polars, all text": lambda path: pl.read_csv(path, infer_schema=False),
    "lazy": pl.scan_csv,
    "arrow": lambda path: pl.read_csv(path).to_arrow(),
    "dicts": lambda path: pl.read_csv(path).to_dicts(),
}


def assert_as_printed(found, printed, labelled=True):
    table = found.to_pandas()
    assert table.distance.tolist() == pytest.approx(printed.column("distance", float), abs=1e-12)
    if labelled:  # labels that are digits lose their zeros in a frame of numbers
        spelled = [str(label).lstrip("0") for label in table.match]
        assert spelled == [label.lstrip("0") for label in printed.column("match")]


@pytest.mark.filterwarnings("ignore:.*is undefined for row")
@pytest.mark.parametrize("measure", [None, "gower"])
@pytest.mark.parametrize("name", TABLES)
def test_every_example_through_every_door(name, measure, howfar):
    path = EXAMPLES / name
    printed = howfar(["nearest", path, "-k", 2, *(["-m", measure] if measure else [])])
    for door in DOORS.values():
        found = hf.nearest(door(path), measure=measure, k=2)
        assert_as_printed(found, printed, labelled="labels are" in printed.err)


@pytest.mark.parametrize("door", DOORS)
def test_a_query_of_one_row_is_read_as_the_side_searched(door, tmp_path):
    (tmp_path / "side.csv").write_text(
        "id,zip,plan,joined,fee\n"
        "a,02134,Basic,13/01/2024,1.5\nb,10001,plus,01/02/2024,2.5\nc,60601,plus,02/01/2024,2.5\n"
    )
    (tmp_path / "one.csv").write_text("id,fee,joined,plan,zip\nq,2.5,01/02/2024,PLUS,10001\n")
    hf.Index(tmp_path / "side.csv", "gower").save(tmp_path / "side.npz")
    for side in (tmp_path / "side.csv", tmp_path / "side.npz", hf.load(tmp_path / "side.npz")):
        found = hf.nearest(DOORS[door](tmp_path / "one.csv"), side, "gower", k=1)
        assert (found.to_polars()["match"][0], found.distances[0, 0]) == ("b", 0)


def test_an_index_passes_between_the_library_and_the_command(howfar):
    path, options = EXAMPLES / "customers.csv", {"exclude": "left", "nominal": "support_calls"}
    hf.Index(hf.read(path, **options)).save("library.npz")
    howfar(["index", path, "--exclude", "left", "--nominal", "support_calls", "-o", "command.npz"])
    printed = howfar(["nearest", path, path, "--exclude", "left", "--nominal", "support_calls"])
    for saved in ("library.npz", "command.npz"):
        assert howfar(["nearest", path, saved]).out == printed.out
        assert_as_printed(hf.nearest(pd.read_csv(path), hf.load(saved)), printed)


@pytest.mark.parametrize("door", DOORS)
def test_the_jobs_agree_too(door, howfar):
    customers, answers = (
        DOORS[door](EXAMPLES / "customers.csv"),
        DOORS[door](EXAMPLES / "class.csv"),
    )
    screened = howfar(["screen", EXAMPLES / "customers.csv", "--by", "left"])
    assert hf.screen(customers, by="left").hellinger == pytest.approx(
        screened.column("hellinger", float)
    )
    segments = howfar(["segments", EXAMPLES / "customers.csv", "-k", 3])
    assert hf.segments(customers, 3).labels.tolist() == segments.column("segment", int)
    exam = howfar(["exam", EXAMPLES / "class.csv", "--key", EXAMPLES / "class_key.csv"])
    found = hf.copying(answers, EXAMPLES / "class_key.csv")
    assert found.log10_ratio == pytest.approx(exam.column("log10_ratio", float))


def test_each_door_spells_an_option_in_its_own_way(howfar):
    printed = howfar("matrix t.csv", t_csv="when,b\n01/02/26,1\n03/04/26,2\n")
    assert printed.fails_naming("--dates dmy")
    with pytest.raises(hf.HowfarError, match="dates='dmy'") as caught:
        hf.pairwise("t.csv")
    assert "--" not in str(caught.value)
    assert caught.value.options == ["dates", "dates"]
    with pytest.raises(hf.HowfarError) as caught:
        hf.read("t.csv", exclude="the size=3")
    assert caught.value.options == ["exclude"]


def test_a_query_keeps_an_id_that_alone_looks_like_a_number(tmp_path):
    path = tmp_path / "airports.csv"
    path.write_text(
        "iata,name,lat,lon\nORD,Chicago,42,-88\n0E0,Moriarty,35,-106\nDEN,Denver,40,-105\n"
    )
    assert hf.nearest(path, rows="0E0", k=1).to_polars().row(0)[:3] == ("0E0", 1, "DEN")


def test_sets_are_compared_by_what_they_share():
    sets = [{1, 2}, {2, 3, 4}]
    assert hf.distance(*sets) == hf.pairwise(sets)[0, 1] == 0.75
    assert hf.nearest(sets[:1], hf.Index(sets[1:])).distances[0, 0] == 0.75


def test_a_row_that_is_mostly_blank_is_nobodys_twin():
    rows = {"kind": list("aaab"), "u": [1, None, 2, 9], "v": [1, None, 3, 9], "w": [2, None, 1, 9]}
    assert hf.nearest(pl.DataFrame(rows), k=1).indices[[0, 2], 0].tolist() == [2, 0]
    with pytest.warns(hf.HowfarWarning, match="undefined"):
        assert hf.nearest(pl.DataFrame(rows), None, "gower", k=1).indices[1, 0] == -1


def test_a_column_that_labels_only_the_short_side_is_in_the_balance_either_way():
    few = pl.DataFrame({"region": ["n", "s", "e"], "age": [30, 40, 50]})
    many = pl.DataFrame({"region": ["n", "s", "e"] * 4, "age": range(25, 61, 3)})
    few, many = (hf.read(table, columns="age") for table in (few, many))
    assert hf.match(few, many).balance.keys() == hf.match(many, few).balance.keys()
    assert len(hf.match(many, few).balance) > 1
