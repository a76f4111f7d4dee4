"""Arrays, lists, sets and tables, good and bad."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import howfar as hf

TABLES = [pd.DataFrame, pl.DataFrame, pa.table]
MIXED = {
    "age": [20, None, 60],
    "colour": ["red", None, "blue"],
    "member": [True, None, False],
    "since": [datetime.date(2020, 1, day) for day in (1, 2, 5)],
}


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", ">i4", "u8", "f2", ">f4", "g", "O"])
def test_any_dtype(dtype):
    found = hf.pairwise(np.array([[1, 0, 1], [0, 1, 1]]).astype(dtype), measure="manhattan")
    assert found[0, 1] == 2
    assert found.dtype == ("f4" if dtype in ("f2", ">f4") else "f8")


def test_masked_and_structured_arrays():
    masked = np.ma.array([[0, 9], [3, 4]], mask=[[0, 1], [0, 0]])
    assert hf.pairwise(masked, measure=hf.measure("manhattan", missing="skip"))[0, 1] == 6
    assert hf.pairwise(np.array([(0, 0), (3, 4)], "i4,f8"))[0, 1] == 5


@pytest.mark.parametrize("table", TABLES)
def test_column_kinds(table):
    found = hf.pairwise(table(MIXED), measure=hf.measure("gower", min_shared=0), condensed=True)
    assert_allclose(found, [0.25, 1, 0.75])


def test_ordered_and_unordered_categories():
    sizes, order = ["small", "large", "medium"], ["small", "medium", "large"]
    ordered = pd.DataFrame({"size": pd.Categorical(sizes, order, ordered=True)})
    enum = pl.DataFrame({"size": pl.Series(sizes, dtype=pl.Enum(order))})
    for table in (ordered, enum, pa.Table.from_pandas(ordered)):
        assert hf.pairwise(table, measure="gower", condensed=True).tolist() == [1, 0.5, 0.5]
    assert hf.pairwise(pd.DataFrame({"size": ["medium"]}), ordered, "gower").tolist() == [
        [0.5, 0.5, 0]
    ]
    codes = pd.DataFrame({"code": pd.Categorical([1, 2, 9])})
    assert hf.pairwise(codes, measure="gower", condensed=True).tolist() == [1, 1, 1]


def test_time_zones_and_nanoseconds():
    times = pd.Timestamp("2026-01-01", tz="Asia/Tokyo") + pd.to_timedelta([0, 1, 4], "ns")
    x, y = pd.DataFrame({"at": times}), pd.DataFrame({"at": times.tz_convert("UTC")})
    assert_allclose(hf.pairwise(x, y, "gower")[0], [0, 0.25, 1])


def test_gower_options():
    table = pd.DataFrame({"n": [0, 10, 40], "same": [7, 7, 7], "flag": ["no", "no", "yes"]})

    def first(**options):
        return hf.pairwise(table, measure=hf.measure("gower", **options))[0, 1]

    assert first() == pytest.approx(0.25 / 3)
    assert first(asymmetric="flag") == pytest.approx(0.25 / 2)
    assert first(nominal=["n"]) == first(ranges={"n": 5}) == pytest.approx(1 / 3)
    assert first(weights={"n": 2}) == pytest.approx(0.5 / 4)


def test_tables_and_series_align_by_name():
    assert hf.pairwise(pl.DataFrame({"h": [1], "w": [5]}), pd.DataFrame({"w": [9], "h": [4]})) == 5
    assert hf.distance(pd.Series({"h": 1, "w": 5}), {"w": 9, "h": 4}) == 5
    east = pd.DataFrame({"name": ["x"], "Longitude": [120.0], "Lat": [0.0]})
    assert hf.pairwise(east, [[0, 30]], "haversine")[0, 0] == pytest.approx(np.pi / 2)


def test_text_as_binary_features():
    table = pd.DataFrame(
        {
            "ok": ["Yes", "no", "YES"],
            "sex": ["m", "m", "f"],
            "eye": ["x", "y", "z"],
            "n": [2, 0, 1],
        },
        index=list("abc"),
    )
    hot = hf.one_hot(table)
    assert hot.loc["a"].to_dict() == {
        "ok": 1,
        "sex=f": 0,
        "eye=x": 1,
        "eye=y": 0,
        "eye=z": 0,
        "n": 2,
    }
    for name in ("jaccard", "russellrao"):
        assert_array_equal(hf.pairwise(table, measure=name), hf.pairwise(hot, measure=name))
    male = hf.measure("jaccard", present={"sex": "m"})
    assert hf.pairwise(table, measure=male, similarity=True)[0, 1] == 1 / 5


@pytest.mark.parametrize("table", TABLES)
def test_one_hot_keeps_the_library_and_the_gaps(table):
    given = table({"v": ["a", None, "b", "b"]})
    hot = hf.one_hot(given)
    assert type(hot) is type(given)
    assert_array_equal(np.asarray(hot["v=a"]), [1, np.nan, 0, 0])


def test_explanations():
    explained = hf.explain([1, 1, 1, 0, 1, 0, 1], [0, 1, 1, 0, 1, 1, 0], "jaccard")
    assert explained.counts == {"M00": 1, "M01": 1, "M10": 2, "M11": 3}
    assert hf.explain({"a": 0, "b": 0}, {"a": 3, "b": 4}).shares == pytest.approx(
        {"a": 0.36, "b": 0.64}
    )


def test_empty_inputs_and_large_k():
    assert hf.pairwise([], [[1, 2]]).shape == (0, 1)
    assert hf.pairwise([[1, 2]], measure="gower", condensed=True).shape == (0,)
    assert hf.paired([], []).shape == (0,)
    assert hf.similarity(set(), set(), "jaccard") == 1
    assert hf.nearest([[0], [1]], k=3).indices.tolist() == [[1, -1, -1], [0, -1, -1]]
    for entry in hf.measures():
        if entry.family != "clusterings":
            assert len(hf.pairs([], measure=entry, top=3)) == 0
            query = "ab" if entry.family == "strings" else [1, 2]
            assert hf.nearest([query], [], entry, k=1).indices.tolist() == [[-1]]


ONE = [[1, 2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hf.pairwise(ONE, [[1, 2, 3]]), "x has 2 columns and y has 3"),
        (lambda: hf.pairwise([[1, 2], [1]]), "row 1 of x has 1 value"),
        (lambda: hf.pairwise([1, 2]), r"write \[x\]"),
        (lambda: hf.pairwise([[1, np.inf]]), "row 0, column 1 of x is inf"),
        (lambda: hf.pairwise([[1, 2], [3, "4x"]]), "row 1, column 1 of x holds the text '4x'"),
        (lambda: hf.pairwise([[1j]]), "complex"),
        (lambda: hf.pairwise([{1}], ONE), "sets compare only with sets"),
        (lambda: hf.pairwise([{"a": 1}], [{"b": 1}]), "no columns to compare in x and y"),
        (lambda: hf.pairwise(pd.DataFrame(ONE, columns=["a", "a"])), "several columns named 'a'"),
        (lambda: hf.pairwise(ONE, "cosine"), "write measure='cosine'"),
        (lambda: hf.pairwise(ONE, measure="jacard"), "did you mean 'jaccard'"),
        (lambda: hf.pairwise(ONE, ONE, condensed=True), "x against itself"),
        (lambda: hf.pairwise(ONE, out=np.empty((2, 2))), r"shape \(1, 1\)"),
        (lambda: hf.pairwise([[1, -2]], measure="hellinger"), "column 1 of x is -2"),
        (lambda: hf.pairwise([[120, 2]], measure="great_circle"), "swapped"),
        (lambda: hf.pairwise(ONE * 3, measure="seuclidean"), "column 0 of x has none"),
        (lambda: hf.pairwise([[1, 2], [2, 4], [3, 6]], measure="mahalanobis"), "follow from"),
        (lambda: hf.pairwise(ONE, measure=hf.measure("cosine", weights=[1])), "has 1 value"),
        (lambda: hf.paired(ONE, ONE * 2), "not 1 and 2"),
        (lambda: hf.similarity([1], [2]), "these have one: balanced"),
        (lambda: hf.distance([1], [2], "gower"), "reference="),
        (lambda: hf.distance(["a"], ["b"], "jaccard"), "reference="),
        (lambda: hf.distance(np.eye(2), np.eye(2)), "must be one item"),
        (lambda: hf.nearest(ONE, k=0), "k must be a whole number of at least 1"),
        (lambda: hf.pairs(ONE), "needs one of"),
        (lambda: hf.pairs(ONE, measure="jaccard", at_least=80), "at most 1"),
        (lambda: hf.pairs(ONE, within=np.nan), "within must be"),
        (lambda: hf.measure("euclidean", weights=[1, -1]), r"weights\[1\]"),
        (lambda: hf.measure("chebyshev", weights=[1]), "no option weights=; it is for"),
        (lambda: hf.measure("gower", nominals=[]), "did you mean 'nominal'"),
        (lambda: hf.config(memory="lots"), "such as '500MB'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(hf.HowfarError, match=message):
        call()


def test_numbers_that_a_frame_holds_as_text_are_numbers():
    table = pd.DataFrame({"n": range(30), "fee": [" ", *(f"{at}.5" for at in range(29))]})
    typed = table.assign(fee=pd.to_numeric(table.fee, errors="coerce"))
    assert (hf.pairwise(table, measure="gower") == hf.pairwise(typed, measure="gower")).all()
    assert hf.normalize(table).equals(hf.normalize(typed))
