"""What a column is taken for."""

import pandas as pd
import polars as pl
import pytest

import howfar as hf


def distinct(*cells, **options):
    """How many categories the cells are."""
    table = hf.read(pl.DataFrame({"id": range(len(cells)), "v": cells}), **options)
    return len({tuple(row) for row in hf.pairwise(table, measure="smc")})


@pytest.mark.parametrize(
    ("cells", "count"),
    [
        (["Basic", "basic", "BASIC ", "plus"], 2),
        (["McDonald", "mcdonald", "iPhone", "iphone"], 2),
        (["a", "A", "b", "B", "c"], 3),
        (["AA", "Aa", "aa", "AA"], 3),
        (["AaBb", "AABb", "aabb"], 3),
        (["R/r", "r/r", "R/R"], 3),
        (["A", "a", "a"], 2),
        (["xKq", "xkQ", "bTz"], 3),
    ],
)
def test_capitals_are_folded_only_where_they_are_noise(cells, count):
    assert distinct(*cells) == count


def test_capitals_can_be_declared_to_matter():
    assert (distinct("Co", "CO", "Fe"), distinct("Co", "CO", "Fe", cased="v")) == (2, 3)
    typed = pd.DataFrame({"v": pd.Categorical(["Yes", "yes", "NA"])})
    assert hf.pairwise(typed, measure="smc").sum() == 6


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        (["1", " 2", "", "3.5"], "number"),
        (["1", "2", "?", "3"], "number"),
        (["0", "1", "2", "3+"], "category"),
        (["2", "4", "more"] * 5, "category"),
        (["007", "12", "13"], "category"),
        ([*map(str, range(20)), *(f"PC {at}" for at in range(9))], "category"),
        (["2024-01-05", "2024-02-05", ""], "date"),
        (["8:30", "9:15", "10:00"], "date"),
    ],
)
def test_roles(cells, role):
    table = pl.DataFrame({"id": range(len(cells)), "v": cells})
    assert hf.read(table).roles == {"id": "label", "v": role}


def test_a_slip_among_numbers_is_an_error():
    with pytest.raises(hf.HowfarError, match="row 2, column 'v' of x holds '3o' among numbers"):
        hf.nearest(pl.DataFrame({"id": range(4), "v": ["1", "2", "3o", "4"]}))


def test_ids_are_never_compared_or_normalized(tmp_path):
    table = pd.DataFrame({"Seat No": range(12), "user_id": range(50, 62), "age": [20.0, 30] * 6})
    table.to_csv(tmp_path / "t.csv", index=False)
    for given in (table, tmp_path / "t.csv"):
        assert hf.nearest(given, k=1).distances.max() == 0
        scaled = hf.normalize(given, "linear")
        assert [int(one) for one in scaled["user_id"]] == list(range(50, 62))
        assert list(scaled["age"]) == [0, 1] * 6


def test_a_wide_table_is_read_as_its_columns_are_alone(rng):
    spellings = [
        ["1", "2", ""],
        ["1,5", "2", "NA"],
        ["a", "B", "b"],
        ["5%", "7%", "?"],
        ["01", "2", "3"],
    ]
    columns = {f"c{at}_": rng.choice(spellings[at % 5], 40) for at in range(30)}
    wide = hf.normalize(hf.read(pl.DataFrame(columns)), "rank")
    for name, cells in columns.items():
        alone = hf.read(pl.DataFrame({name: cells, "n": range(40)}))
        assert wide[name].equals(hf.normalize(alone, "rank")[name])


def test_notes_show_in_a_result_and_omissions_warn_where_they_cannot():
    x, y = pd.DataFrame({"a": [1.0], "b": [2.0]}), pd.DataFrame({"a": [3.0, 4], "c": [2.0, 0]})
    assert "only one side has: c, b" in repr(hf.nearest(x, y, "manhattan"))
    with pytest.warns(hf.HowfarWarning, match="only one side has"):
        assert hf.pairwise(x, y, "manhattan").tolist() == [[2, 3]]


def test_a_formula_stays_text_in_a_pipe_and_a_long_cell_is_not_cut(howfar):
    assert howfar("nearest t.csv -k 1", t_csv="id,a\n=1+1,-1\nb,-2\n").column("match") == [
        "b",
        "'=1+1",
    ]
    long = howfar(
        "nearest t.csv --show note -o t.xlsx", t_csv=f"id,a,note\nx,1,{'y' * 40_000}\nz,2,n\n"
    )
    assert long.fails_naming("query_note", "40,000 characters")
