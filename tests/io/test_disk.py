"""Sides read from disk and results written to it, held to the same work in memory."""

import signal
import subprocess
import sys
import tracemalloc

import naive
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal
from scipy import sparse

import howfar as hf
from howfar.catalogue.comparison import Goal
from howfar.data.collecting import as_records
from howfar.engine.best import Best
from howfar.engine.reducers import Skip, Tile
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.sides import DenseSide
from howfar.prepare.preparing import prepare
from howfar.verbs import joins


@pytest.fixture(autouse=True)
def small_budget():
    with hf.config(memory="1MB"):
        yield


def saved(path, array):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("name", ["euclidean", "cosine", "gower", "seuclidean", "smc"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_mapped_array_gives_the_same_bits(name, order, rng, tmp_path):
    x, y = naive.sample(name, rng, 100, 20), naive.sample(name, rng, 5000, 20)
    mapped = saved(tmp_path / "y.npy", np.asarray(y, order=order))
    assert as_records(mapped, "y").mapping is not None
    for side in (mapped, tmp_path / "y.npy"):
        assert_frame_equal(
            hf.nearest(x, side, name).to_polars(),
            hf.nearest(x, y, name).to_polars(),
            check_exact=True,
        )
    assert_array_equal(hf.pairwise(x, mapped[::-3], name), hf.pairwise(x, y[::-3], name))


def test_changes_to_a_copy_on_write_map_survive(tmp_path):
    np.save(tmp_path / "y.npy", np.ones((40_000, 2)))
    y = np.load(tmp_path / "y.npy", mmap_mode="c")
    y[777] = 0
    assert hf.nearest([[0, 0]], y, k=1).indices.item() == 777
    assert not y[777].any()


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Int32])
def test_parquet_files_folders_and_lazy_frames(dtype, rng, tmp_path):
    table = pl.DataFrame(rng.normal(0, 9, (30_000, 6))).cast(dtype)
    table[5, 2] = None
    table.write_parquet(tmp_path / "y.parquet", row_group_size=7000)
    (folder := tmp_path / "parts").mkdir()
    for number, part in enumerate(table.iter_slices(11_000)):
        part.write_parquet(folder / f"{number}.parquet")
    x = table[:9, ::-1]
    expected = hf.nearest(x, table, "gower")
    for side in (str(tmp_path / "y.parquet"), folder, table.lazy()):
        assert hf.read(side).all_features().mapping is not None
        assert_array_equal(hf.nearest(x, side, "gower").distances, expected.distances)
    with pytest.raises(hf.HowfarError, match=r"row 5, column 'column_2' of .*parts is missing"):
        hf.nearest(x[:1], folder, hf.measure(missing="error"))


@pytest.mark.parametrize("kind", ["dense", "sparse", "sets"])
@pytest.mark.parametrize("condensed", [False, True])
def test_a_matrix_in_a_file(kind, condensed, rng, tmp_path):
    x, name = {
        "dense": (rng.random((1500, 300), "f4"), "euclidean"),
        "sparse": (sparse.csr_array(rng.random((300, 50)) < 0.1), "jaccard"),
        "sets": (list(rng.random((25, 6, 2))), "wasserstein"),
    }[kind]
    found = hf.pairwise(x, measure=name, condensed=condensed, out=tmp_path / "m.npy")
    assert_array_equal(found, hf.pairwise(x, measure=name, condensed=condensed))
    assert [path.name for path in tmp_path.iterdir()] == ["m.npy"]


def test_files_that_cannot_be_written(tmp_path):
    x = saved(tmp_path / "x.npy", np.eye(3))
    with pytest.raises(hf.HowfarError, match="one of the inputs"):
        hf.pairwise(x[1:], out=tmp_path / "x.npy")
    with pytest.raises(hf.HowfarError, match=r"on disk.*nearest and pairs"):
        hf.pairwise(np.broadcast_to(True, (10**8, 1)), measure="jaccard", out=tmp_path / "m.npy")
    with pytest.raises(hf.HowfarError, match="format"):
        hf.pairs(x, top=1, out=tmp_path / "p.npy")


def test_a_killed_run_leaves_nothing_that_looks_finished(tmp_path):
    script = (
        "import howfar, numpy, time; from howfar.engine.to_file import MatrixFile as F;"
        "F.merge = lambda *_: (print(flush=True), time.sleep(60));"
        "howfar.pairwise(numpy.eye(50), out='m.npy')"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=-1) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGKILL)
    left, lock = sorted(tmp_path.iterdir())
    assert (left.suffix, lock.suffix) == (".partial", ".writing")
    with pytest.raises(ValueError, match="pickle"):
        np.load(left)


@pytest.mark.parametrize(
    ("suffix", "threshold"),
    [("csv", {"within": 0.3}), ("parquet", {"at_least": 0.7}), ("parquet", {"at_least": 1})],
)
def test_pairs_stream_in_order(suffix, threshold, rng, tmp_path):
    x, path = rng.integers(0, 3, (500, 20)) + 0.5 * (suffix == "csv"), tmp_path / f"p.{suffix}"
    expected = hf.pairs(x, measure="cosine", **threshold).to_polars()
    assert hf.pairs(x, measure="cosine", **threshold, out=path) == len(expected)
    assert len(expected) > 20_000 or threshold == {"at_least": 1}
    read = pl.read_csv if suffix == "csv" else pl.read_parquet
    assert_frame_equal(read(path), expected, check_exact=True)
    assert list(tmp_path.iterdir()) == [path]


def test_a_flood_of_pairs_is_stopped(rng, tmp_path, monkeypatch):
    for out in (None, tmp_path / "p.csv"):
        with pytest.raises(hf.HowfarError, match=r"about 80,000,000,000 pairs.*top="):
            hf.pairs(rng.random((400_000, 2)), within=5, out=out)
    monkeypatch.setattr(joins, "_MOST_PAIRS", 5000)  # too few in all to be sampled
    with pytest.raises(hf.HowfarError, match="over 5,000 pairs"):
        hf.pairs(np.zeros((300, 2)), within=0, out=tmp_path / "p.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("overall", [False, True])
def test_positions_past_two_to_the_31(overall):
    plain = prepare([[[0.0]], [[0.0]]], hf.measure("euclidean")).bind().scorer(Goal.DISTANCE)
    first, size = 2**32 - 64, 2**33
    right = DenseSide(
        size, lambda rows: {"values": np.arange(rows.start, rows.stop)[:, None] / 1}, 8
    )
    left = DenseSide.of({"values": np.full((3, 1), 2.0**32 + 5)})
    scorer, best = (
        FoldScorer(plain.formula, left, right, {}),
        Best((3, size), 1, plain.dtype, overall),
    )
    tile = Tile(slice(2, 3), slice(first, first + 200), Skip.NOTHING, np.full(1, -1))
    scorer.scan(tile, scorer.prepare(tile.columns), best)
    assert [found.item() for found in best.found()] == [2, 2**32 + 5, 0]


@pytest.mark.parametrize("name", ["big.npy", "big.parquet", "vectors.parquet", "mixed.parquet"])
def test_the_command_reads_a_large_file_as_it_does_a_small_one(name, howfar, rng):
    values = rng.random((12_000, 8), "f4")
    table = pl.DataFrame(values).insert_column(0, pl.Series("id", np.arange(12_000) * 7))
    table = {
        "vectors.parquet": table.select("id", vector=pl.concat_list(pl.exclude("id"))),
        "mixed.parquet": table.with_columns(kind=pl.Series(rng.choice(["a", "b"], 12_000))),
    }.get(name, table)
    if name.endswith(".npy"):
        np.save(name, values), np.save(query := "q.npy", values[-5:])
    else:
        table.write_parquet(name), table[-5:].write_parquet(query := "q.parquet")
    show = "column 2" if name.endswith(".npy") else "id"
    for line in (["nearest", query, name, "--show", show], ["pairs", name, query, "--top", "9"]):
        streamed = howfar([*line, "--memory", "1MB", "--report", "r.html"])
        assert streamed.rows == howfar([*line, "--memory", "1GB"]).rows


def test_the_command_writes_a_plain_matrix(howfar):
    assert howfar("matrix a.csv -o m.npy --plot m.png", a_csv="id,v\na,1\nb,4\n").status == 0
    assert np.load("m.npy").tolist() == [[0, 3], [3, 0]]


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (lambda row: "k" + (row % 6000).cast(str), ""),
        (lambda row: "k" + row.cast(str), ""),
        (lambda row: pl.when(row > 6000).then(pl.lit("late")), "--measure euclidean"),
        (lambda row: pl.when(row > 5500).then(pl.lit("late")).otherwise(pl.lit("1")), ""),
        (lambda row: row + 2**60 * (row > 6000), ""),
    ],
)
def test_the_first_rows_never_decide_wrongly(column, options, howfar, rng):
    table = pl.DataFrame(rng.random((20_000, 4))).select(
        column(pl.int_range(20_000)).alias("k"), pl.all()
    )
    table.write_parquet("t.parquet"), table[-3:].write_parquet("q.parquet")
    line = f"nearest q.parquet t.parquet {options} --memory"
    assert howfar(f"{line} 1MB").rows == howfar(f"{line} 1GB").rows


def test_a_large_file_names_the_places_that_lack_a_value(howfar, rng):
    table = pl.DataFrame(rng.uniform(0, 80, (20_000, 2)), ["lat", "lon"]).with_row_index("id")
    table.with_columns(pl.when(pl.col("id") % 9 > 0).then("lat")).write_parquet("t.parquet")
    for line in ("nearest q.csv t.parquet", "matrix q.csv t.parquet -o m.npy"):
        streamed = howfar(f"{line} --memory 1MB", q_csv="lat,lon\n5,5\n")
        assert "and 2,215 more of t.parquet: a missing coordinate" in streamed.err
        assert streamed.rows == howfar(f"{line} --memory 1GB").rows


def test_an_index_over_a_file(tmp_path):
    np.save(path := tmp_path / "y.npy", np.ones((30_000, 4)))
    with pytest.raises(hf.HowfarError, match="one of the inputs"):
        hf.pairwise(np.ones((1, 4)), hf.Index(path), out=path)
    index = hf.Index(writable := np.load(path, mmap_mode="r+"))
    writable += 1
    assert hf.nearest(np.ones((1, 4)), index).distances.max() == 0


def test_tied_pairs_stream_within_the_budget(tmp_path):
    hf.pairs(np.zeros((2000, 2)), np.ones((2000, 2)), within=0, out=tmp_path / "warm.csv")
    tracemalloc.start()
    count = hf.pairs(
        np.zeros((2000, 2)),
        np.eye(2000, 2) + (np.arange(2000) > 130)[:, None],
        within=0,
        out=tmp_path / "p.csv",
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2000 * 129
    assert peak < 8_000_000
