"""An index that grows, forgets, is saved, and stands for a file in the command."""

import json
import pickle
import threading
import zipfile
from datetime import date, timedelta
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from saved_indexes import KINDS, REMOVED, ROWS, SAVED, TABLE, file_of, ids_of

import howfar as hf
from howfar import experimental
from howfar.core.arrays import is_read_only
from howfar.data import records
from howfar.data.grid import Grid
from howfar.engine.scorers import folds
from howfar.engine.scorers.parts import GrownScorer
from howfar.io.formats import archive

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_same(found, expected):
    assert_array_equal(found.indices, expected.indices)
    assert_array_equal(found.distances, expected.distances)


KEPT = np.delete(np.arange(24), REMOVED)


def assert_as_without_the_removed(index, items, measure):
    """The others keep their positions, and the removed items teach the measure nothing."""
    rest = (
        [items[at] for at in KEPT]
        if isinstance(items, list)
        else getattr(items, "iloc", items)[KEPT]
    )
    found, expected = hf.nearest(items[:6], index, k=4), hf.nearest(items[:6], rest, measure, k=4)
    assert len(index) == 22
    assert_array_equal(found.indices, KEPT[expected.indices])
    assert_array_equal(found.distances, expected.distances)
    return found.to_polars(), expected.to_polars()


@pytest.mark.parametrize("kind", KINDS)
def test_add_remove_save_and_load(kind, tmp_path):
    items, measure = KINDS[kind]
    index = hf.Index(items[:12], measure)
    hf.nearest(items[:3], index)
    index.add(items[12:22])
    index.remove(ids_of(items, REMOVED))
    index.save(tmp_path / "index.npz")
    for again in (index, hf.load(tmp_path / "index.npz"), pickle.loads(pickle.dumps(index))):
        again.add(items[22:23])
        again.add(items[23:])
        assert_as_without_the_removed(again, items, measure)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_files_of_every_version_open_whole(kind, version, tmp_path):
    hf.load(file_of(kind, version)).save(tmp_path / "again.npz")
    for path in (file_of(kind, version), tmp_path / "again.npz"):
        found, expected = assert_as_without_the_removed(hf.load(path), *KINDS[kind])
        assert kind != "table" or found.equals(expected)


def test_a_file_of_version_1_from_the_command_opens_whole(howfar):
    asked = "--where", "open=yes", "-k", "1", "--show", "address"
    towns, saved = EXAMPLES / "towns.csv", SAVED / "index-v1-command.npz"
    assert (
        howfar(["nearest", towns, saved, *asked]).out
        == howfar(["nearest", towns, EXAMPLES / "clinics.csv", "--unit", "mi", *asked]).out
    )


@pytest.mark.parametrize(("name", "width"), [("cosine", 100), ("euclidean", 3), ("jaccard", None)])
def test_a_few_added_rows_leave_what_was_built(name, width, rng, monkeypatch):
    rows = rng.normal(size=(6050, width or 1)).astype("f4")
    if width is None:
        rows = [set(rng.integers(0, 300 + at // 6000 * 99, 9).tolist()) for at in range(6050)]
    index, segmented, feed = hf.Index(rows[:6000], name), [], GrownScorer.feed
    monkeypatch.setattr(
        GrownScorer, "feed", lambda *a: segmented.append(a[0].segments[0]) or feed(*a)
    )
    hf.nearest(rows[:2], index)
    index.remove(6)
    for start, stop in ((6000, 6010), (6010, 6050)):
        index.add(rows[start:stop])
        queries, alive = rows[stop - 20 : stop], np.arange(stop) != 6
        assert_same(hf.nearest(queries, index), hf.nearest(queries, rows[:stop], name, among=alive))
    assert len(segmented) == 2
    assert len(set(map(id, segmented))) == 1
    assert naive.listed(hf.pairs(queries, index, top=30)) == naive.listed(
        hf.pairs(queries, rows, name, top=30, among=alive)
    )


def test_adding_joins_nothing_until_a_search(rng, monkeypatch):
    index = hf.Index(rng.random((50, 4)))
    monkeypatch.setattr(Grid, "join", None)
    monkeypatch.setattr(folds, "pack", None)
    index.add(rng.random((3, 4)))
    assert len(index) == 53


@pytest.mark.parametrize(
    ("items", "measure", "added", "message"),
    [
        (ROWS, "euclidean", [[1, 2]], "has 2 columns"),
        (ROWS, "euclidean", [[1, 2, np.nan]], "is missing"),
        (ROWS, "euclidean", [{1, 2}], "same kind"),
        (abs(ROWS), "hellinger", [[1, 2, -3]], "negative"),
        (TABLE, "gower", TABLE.drop(columns="age"), "lacks"),
        (TABLE, "gower", TABLE.assign(age="old"), "'old' among numbers"),
        ([ROWS], "wasserstein", [ROWS[:, :2]], "has 2 columns"),
    ],
)
def test_a_refused_addition_changes_nothing(items, measure, added, message):
    index = hf.Index(items, measure)
    with pytest.raises(hf.HowfarError, match=message):
        index.add(added)
    assert_array_equal(hf.pairwise(items, index), hf.pairwise(items, items, measure))


def test_an_empty_index_takes_anything_and_wider_numbers_widen_it():
    index = hf.Index([])
    index.add(ROWS.astype("f4"))
    index.add(ROWS[:1])
    assert_array_equal(hf.pairwise(index), hf.pairwise(np.vstack([ROWS.astype("f4"), ROWS[:1]])))


def test_a_removed_item_is_in_no_result():
    index = hf.Index(ROWS)
    index.remove({0, 5})
    assert not {0, 5} & {*hf.nearest(index, k=23).indices.ravel(), *hf.match(ROWS, index).right}
    assert (hf.nearest(index).indices[5] == -1).all()
    assert len(hf.pairs(index, top=999)) == 22 * 21 / 2
    assert np.flatnonzero(np.isnan(hf.pairwise(ROWS[:1], index))).tolist() == [0, 5]
    assert repr(index) == "Index(22 items, measure('euclidean'))"
    for positions, message in (
        (24, "at position 24"),
        (-1, "at position -1"),
        (5, "at position 5"),
        ([True], "whole numbers"),
    ):
        with pytest.raises(hf.HowfarError, match=message):
            index.remove(positions)


def test_searches_see_an_addition_whole_or_not_at_all():
    index, seen = hf.Index([[0.0]] * 7), set()

    def grow():
        for _ in range(150):
            index.add([[1.0]] * 7)

    adders = [threading.Thread(target=grow) for _ in range(2)]
    for adder in adders:
        adder.start()
    while any(adder.is_alive() for adder in adders):
        seen.add(len(hf.pairs([[0.0]], index, within=5)) % 7)
    assert seen <= {0}
    assert hf.pairwise([[0.0]], index).sum() == 2100


def test_a_large_file_is_mapped_and_can_be_saved_over(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_MAPPED_BYTES", 1000)
    rows, path = rng.random((999, 7)), tmp_path / "index.npz"
    hf.Index(rows[:990]).save(path)
    index = hf.load(path)
    assert is_read_only(index.snapshot.contents.items.array)
    assert index.snapshot.contents.items.array.ctypes.data % 64 == 0
    index.add(rows[990:])
    index.save(path)
    for own in (index, hf.load(path)):
        assert_same(hf.nearest(rows[-9:], own), hf.nearest(rows[-9:], rows))
    with np.load(path) as members:
        assert_array_equal(members["array0"], rows)


def test_damage_anywhere_is_an_error_or_changes_nothing(tmp_path):
    whole, path, errors = file_of("rows").read_bytes(), tmp_path / "bad.npz", 0
    expected = hf.nearest(ROWS[:6].astype("f4"), hf.load(file_of("rows")), k=4)
    for at in range(0, len(whole), 7):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :]):
            path.unlink(missing_ok=True)
            path.write_bytes(content)
            try:
                assert_same(hf.nearest(KINDS["rows"][0][:6], hf.load(path), k=4), expected)
            except hf.HowfarError as error:
                errors += "bad.npz" in str(error) or pytest.fail(str(error))
    assert errors > len(whole) / 7


def test_a_newer_or_foreign_file_says_so(tmp_path):
    with np.load(file_of("rows")) as members:
        header = json.loads(members["header"].tobytes()) | {"version": 4}
        np.savez(tmp_path / "new.npz", **{**members, "header": archive.as_member(header)})
    np.savez(tmp_path / "other.npz", items=np.array([object()]))
    with zipfile.ZipFile(tmp_path / "plain.npz", "w") as plain:
        plain.writestr("a.txt", "text")
    for name, message in (
        ("new", "upgrade howfar"),
        ("other", "not an index"),
        ("plain", "or an index"),
    ):
        with pytest.raises(hf.HowfarError, match=message):
            hf.load(tmp_path / f"{name}.npz")


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    hf.Index(ROWS).save(path := tmp_path / "index.npz")
    own = experimental.define("mine", lambda a, b: abs(a - b))
    with pytest.raises(hf.HowfarError, match="holds no code"):
        hf.Index(ROWS, own).save(path)
    with pytest.raises(hf.HowfarError, match="with a range in it"):
        hf.Index({range(3): [1]}).save(path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(archive.os, "fsync", full)
    with pytest.raises(hf.HowfarError, match="No space left"):
        hf.Index(ROWS[:2]).save(path)
    assert (len(hf.load(path)), list(tmp_path.glob("*.partial"))) == (24, [])


@pytest.mark.parametrize(
    ("name", "made_with", "asked"),
    [
        ("customers.csv", ["--exclude", "left"], ["--show", "left", "--same", "plan"]),
        (
            "customers.csv",
            ["-m", "euclidean", "--normalize", "rank"],
            ["--where-second", "left=yes"],
        ),
        ("clinics.csv", ["--unit", "mi"], ["--show", "address"]),
        ("stock.csv", ["--text", "item", "-m", "cosine", "--token", "char", "--ngram", "3"], []),
        ("stock.csv", ["--text", "item", "-m", "levenshtein"], []),
    ],
)
def test_an_index_made_in_two_steps_stands_for_its_file(name, made_with, asked, howfar):
    whole = EXAMPLES / name
    heading, *lines = whole.read_text().splitlines(keepends=True)
    Path("first.csv").write_text("".join([heading, *lines[:-2]]))
    Path("second.csv").write_text("".join([heading, *lines[-2:]]))
    howfar(["index", "first.csv", *made_with, "-o", "saved.npz"])
    howfar(["index", "second.csv", "--add-to", "saved.npz"])
    found = howfar(["nearest", whole, "saved.npz", *asked]).out
    assert found == howfar(["nearest", whole, whole, *made_with, *asked]).out
    assert found.count("\n") > 4


def test_the_command_searches_an_index_from_the_library(howfar):
    measure = hf.measure("minkowski", p=3)
    hf.Index({f"r{at}": row for at, row in enumerate(ROWS)}, measure).save("saved.npz")
    np.save("queries.npy", ROWS[:3] + 0.3)
    found = pl.read_csv(howfar(["nearest", "queries.npy", "saved.npz"]).out.encode())
    expected = hf.nearest(ROWS[:3] + 0.3, ROWS, measure)
    assert found["match"].to_list() == [f"r{at}" for at in expected.indices.ravel()]
    assert found["distance"].to_list() == expected.distances.ravel().tolist()


def test_the_command_says_what_is_wrong_with_an_index(howfar):
    howfar(["index", EXAMPLES / "customers.csv", "-o", "rows.npz"])
    howfar(["index", EXAMPLES / "essays", "-o", "texts.npz"])
    Path("cut.npz").write_bytes(Path("rows.npz").read_bytes()[:-99])
    Path("less.csv").write_text("customer_id,plan\nC99,basic\n")
    for line, message in [
        (["index", "less.csv"], "give one of -o"),
        (["index", "less.csv", "--add-to", "rows.npz"], "lacks columns"),
        (["index", "less.csv", "--add-to", "rows.npz", "-m", "smc"], "keeps its measure"),
        (["index", "less.csv", "--model", "any", "-o", "x.npz"], "--model is for documents"),
        (["search", "rows.npz", "river"], "no texts to search"),
        (["nearest", "less.csv", "cut.npz"], "cut.npz is not an index"),
    ]:
        assert howfar(line).fails_naming(message)


def test_packed_bytes_are_eight_features_each(rng):
    bits = rng.random((60, 168)) < 0.2
    packed = np.packbits(bits, axis=1)
    for name in ("tanimoto", "dice", "hamming", "yule", "russellrao"):
        measure = hf.measure(name, packed=True)
        assert_array_equal(hf.pairwise(packed, measure=measure), hf.pairwise(bits, measure=name))
        assert hf.distance(packed[0].tolist(), packed[1].tolist(), measure) == hf.distance(
            bits[0], bits[1], name
        )
    for rows, message in ((bits, "booleans"), (packed + 0.5, "from 0 to 255")):
        with pytest.raises(hf.HowfarError, match=message):
            hf.pairwise(rows, measure=measure)


def test_bytes_that_look_packed_are_refused_and_counts_are_not(rng):
    for share, name in ((0.05, "euclidean"), (0.2, "jaccard"), (0.5, "hamming")):
        rows = np.packbits(rng.random((60, 166)) < share, axis=1)
        with pytest.raises(hf.HowfarError, match=r"packed=True.*packed=False"):
            hf.nearest(rows, measure=name)
        as_numbers = hf.pairwise(rows, measure=hf.measure(name, packed=False))
        assert as_numbers == pytest.approx(hf.pairwise(rows.astype(int), measure=name))
    for rows, name in (
        (rng.poisson(4, (60, 30)), "jaccard"),
        (rng.integers(0, 256, (60, 30)), "euclidean"),
    ):
        assert len(hf.nearest(rows.astype(np.uint8), measure=name)) == 60


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_embeddings(table, rng):
    vectors = rng.normal(size=(9, 5)).astype("f4")
    given = table(
        {"doc_id": np.arange(100, 109), "text": list("abcabcabc"), "embedding": list(vectors)}
    )
    found, expected = (
        hf.nearest(given, hf.Index(given, "cosine")),
        hf.nearest(vectors, vectors, "cosine"),
    )
    assert_same(found, expected)
    assert found.to_polars()["match"].to_list() == (100 + expected.indices.ravel()).tolist()
    with pytest.raises(hf.HowfarError, match="differ in length"):
        hf.nearest(table({"embedding": [[1.0, 2.0], [3.0]]}))


def test_adding_goes_by_names_and_by_what_the_cells_mean(howfar):
    howfar("index a.csv -o a.npz", a_csv="name,a,b,day\nu1,1,100,13/01/2020\nu0,5,5,14/01/2020\n")
    howfar(
        "index b.csv --add-to a.npz --columns day,b,a", b_csv="name,a,b,day\nu2,2,200,01/15/2020\n"
    )
    found = howfar("nearest b.csv a.npz -k 1 --show a,b").rows[0]
    assert (found["match"], float(found["match_a"]), float(found["distance"])) == ("u2", 2, 0)
    assert howfar("index b.csv --add-to a.npz --nominal a").fails_naming("make it anew")


def test_additions_meet_the_condition_of_the_index(howfar):
    howfar("index a.csv --where open=yes -o a.npz", a_csv="id,open,x\na,yes,1\nb,no,2\nc,yes,3\n")
    added = howfar("index b.csv --add-to a.npz", b_csv="id,open,x\nd,no,4\ne,yes,5\n")
    assert "only rows where open=yes" in added.err
    assert list(hf.read("a.npz").labels) == ["a", "c", "e"]
    howfar("index b.csv --add-to a.npz --where x>0")
    assert list(hf.read("a.npz").labels) == ["a", "c", "e", "d"]


def test_one_index_of_texts_gives_each_job_the_answer_of_the_file(howfar):
    stock, text = EXAMPLES / "stock.csv", ("--text", "item,maker")
    howfar(["index", stock, *text, "-o", "stock.npz"])
    for job in (
        ["match", EXAMPLES / "invoices.csv"],
        ["nearest", EXAMPLES / "invoices.csv"],
        ["pairs"],
    ):
        assert howfar([*job, "stock.npz"]).rows == howfar([*job, stock, *text]).rows
    for more in ([], ["--stem", "english"]):
        assert (
            howfar(["search", "stock.npz", "cables", *more]).out
            == howfar(["search", stock, "cables", *text, *more]).out
        )


def test_the_library_hands_on_what_the_command_kept(howfar):
    howfar(
        "index t.csv --text body -o t.npz",
        t_csv="id,body,year\na,cat,1999\nb,the cat,2001\nc,dog,2002\n",
    )
    index = hf.load("t.npz")
    index.remove("a")
    index.add({"d": "cat and a long tail"})
    index.save("t.npz")
    found = howfar("search t.npz cat --show year,body").rows
    assert [(row["match"], row["match_year"], row["match_body"]) for row in found] == [
        ("b", "2001", "the cat"),
        ("d", "", "cat and a long tail"),
    ]


def test_another_measure_keeps_the_normalizer(howfar):
    whole = EXAMPLES / "customers.csv"
    howfar(["index", whole, "-m", "euclidean", "--normalize", "standard", "-o", "n.npz"])
    expected = howfar(["nearest", whole, whole, "-m", "manhattan", "--normalize", "standard"]).rows
    assert howfar(["nearest", whole, "n.npz", "-m", "manhattan"]).rows == expected


def test_labels_of_many_types_are_saved(tmp_path):
    labels = [b"a", np.datetime64("2024-01-31"), timedelta(2), date(2024, 1, 31), (1, np.int8(2))]
    hf.Index({label: [at] for at, label in enumerate(labels)}).save(tmp_path / "i.npz")
    assert hf.load(tmp_path / "i.npz").offer().source.labels.tolist() == labels
    with pytest.raises(hf.HowfarError, match="cannot be saved with a complex"):
        hf.Index({1j: [0]}).save(tmp_path / "i.npz")


def test_a_missing_label_is_saved(tmp_path):
    hf.Index(pd.DataFrame({"a": [1.0, 2]}, pd.to_datetime([None, "2020-01-03"]))).save(
        tmp_path / "p.npz"
    )
    assert hf.nearest([[0]], hf.load(tmp_path / "p.npz"), k=1).to_polars()["match"].to_list() == [
        None
    ]


def test_embeddings_in_a_parquet_file(rng, tmp_path):
    vectors = rng.normal(size=(9, 5))
    pl.DataFrame({"id": np.arange(9) * 99, "note": list("abcabcabc"), "v": vectors}).write_parquet(
        path := tmp_path / "v.parquet"
    )
    assert_same(hf.nearest(path, measure="cosine"), hf.nearest(vectors, measure="cosine"))


def test_a_query_does_not_search_the_rows_for_noise_again(monkeypatch):
    rows = np.random.default_rng(0).integers(0, 2, (300, 6)) * 1.0
    rows[:, 0] = 0.3
    index = hf.Index(rows, "balanced")
    first, read = hf.nearest(rows[:2], index), []
    for name in ("constant_in", "settled_at"):
        monkeypatch.setattr(records, name, lambda column, *_: read.append(len(column)))
    assert np.array_equal(hf.nearest(rows[:2], index).indices, first.indices)
    assert read == [2]
