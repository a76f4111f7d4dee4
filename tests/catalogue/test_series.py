"""Series, counts and whole samples, against their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist

import howfar as hf


def warped(a, b, window=None):
    sums = np.full((len(a) + 1, len(b) + 1), np.inf)
    sums[0, 0] = 0
    for i, j in np.ndindex(len(a), len(b)):
        if window is None or abs(i - j) <= window:
            sums[i + 1, j + 1] = np.sum((a[i] - b[j]) ** 2) + min(
                sums[i, j], sums[i, j + 1], sums[i + 1, j]
            )
    return sums[-1, -1] ** 0.5


@pytest.mark.parametrize(
    ("lengths", "window"),
    [((12, 13), None), ((12, 13), 0), ((12, 13), 3), ((1, 9), None), ((7, 11), 3)],
)
@pytest.mark.parametrize("axes", [1, 2])
def test_dtw_in_every_verb(lengths, window, axes, rng):
    series = [rng.normal(size=(rng.integers(*lengths), axes)).cumsum(0) for _ in range(14)]
    measure = hf.measure("dtw", window=window)
    found = hf.pairwise(series, measure=measure)
    assert_allclose(found, [[warped(a, b, window) for b in series] for a in series], rtol=1e-12)
    assert_array_equal(
        hf.nearest(series[:5], hf.Index(series, measure), k=3).distances, np.sort(found)[:5, :3]
    )
    assert_array_equal(
        hf.pairs(series, None, measure, top=4).distances, np.sort(found[np.triu_indices(14, 1)])[:4]
    )
    assert hf.distance(series[0], series[1], measure) == found[0, 1]
    path = hf.explain(series[0], series[1], measure).to_pandas()
    assert np.linalg.norm(series[0][path.left] - series[1][path.right]) == pytest.approx(
        found[0, 1]
    )


def test_series_as_rows_and_as_a_long_table(howfar):
    wide = "id,t1,t2,t3,t4\na,0,1,1,3\nb,0,0,1,5\nc,0,3,,\n"
    steps = {"a": [0, 1, 1, 3], "b": [0, 0, 1, 5], "c": [0, 3]}
    long = "id,level\n" + "".join(f"{name},{level}\n" for name in steps for level in steps[name])
    expected = hf.pairs(steps, measure="dtw", top=3).distances
    for line in (
        "pairs w.csv -m dtw",
        "pairs l.csv -m dtw --by id",
        "pairs w.csv -m dtw --window 3",
    ):
        assert_allclose(howfar(line, w_csv=wide, l_csv=long).column("distance", float), expected)
    assert howfar("compare w.csv --rows a b -m dtw").column("distance", float) == [2]
    assert howfar("index w.csv -m dtw -o w.npz").status == 0
    assert howfar("nearest w.csv w.npz -k 1").column("match") == list("abc")


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: hf.distance([1, 2], [1, 2, 3, 4], hf.measure("dtw", window=1)), "window=2"),
        (
            lambda: hf.pairwise(np.array([[1, np.nan, 2], [1, 2, 3]]), measure="dtw"),
            "row 0, column 1",
        ),
        (lambda: hf.distance([1, -2], [1, 2], "tanimoto"), "negative"),
        (
            lambda: hf.pairwise(pd.DataFrame({"a": [1, None], "b": [2, 3]}), measure="spearman"),
            "missing",
        ),
        (
            lambda: hf.normalize(
                pd.DataFrame({"a": [1], "c": [2]}),
                "match",
                target=pd.DataFrame({"a": [1], "b": [2]}),
            ),
            "'c'",
        ),
    ],
)
def test_wrong_input_is_named(call, problem):
    with pytest.raises(hf.HowfarError, match=problem):
        call()


def test_tanimoto_keeps_counts_and_is_jaccard_on_bits(rng):
    from scipy.sparse import csr_array

    counts = rng.poisson(1, (20, 9))
    expected = [
        [1 - np.minimum(a, b).sum() / np.maximum(a, b).sum() for b in counts] for a in counts
    ]
    for form in (np.asarray, csr_array):
        assert_allclose(hf.pairwise(form(counts), measure="tanimoto"), expected, atol=1e-15)
    bits = np.sign(counts)
    assert_array_equal(*(hf.pairwise(bits, measure=name) for name in ("tanimoto", "jaccard")))
    for x, y in ((counts, bits), (bits, counts)):
        assert_array_equal(hf.pairwise(x, hf.Index(y, "tanimoto")), hf.pairwise(x, y, "tanimoto"))


@pytest.mark.parametrize("width", [1, 3])
def test_energy(width, rng):
    points, weights = (
        [rng.normal(at, 1, (20 + at, width)) for at in range(3)],
        [rng.random(20 + at) for at in range(3)],
    )
    sets = list(map(hf.PointSet, points, weights))
    means = np.array(
        [
            [a.weights @ cdist(x, y) @ b.weights for y, b in zip(points, sets, strict=True)]
            for x, a in zip(points, sets, strict=True)
        ]
    )
    found = hf.pairwise(sets, measure="energy")
    assert_allclose(
        found, np.sqrt(2 * means - np.add.outer(np.diag(means), np.diag(means))), rtol=1e-10
    )
    assert (
        hf.explain(sets[0], sets[1], "energy").distance
        == hf.distance(sets[1], sets[0], "energy")
        == found[0, 1]
    )
    assert hf.nearest(sets[:1], hf.Index(sets[1:], "energy"), k=1).distances == found[0, 1]


def test_a_table_as_the_target_is_matched_by_name_and_saved(rng, tmp_path, howfar):
    target = pd.DataFrame({"level": rng.lognormal(size=50), "size": rng.normal(50, 5, 50)})
    batch = pd.DataFrame({"size": rng.random(50), "level": rng.normal(size=50)})
    fitted = hf.MatchDistribution(target).fit(batch)
    fitted.save(tmp_path / "m.npz")
    matched = hf.load(tmp_path / "m.npz").transform(batch)
    assert_allclose(np.sort(matched[["level", "size"]], axis=0), np.sort(target, axis=0))
    assert_allclose(fitted.inverse_transform(matched), batch)
    files = {"b_csv": batch.to_csv(index=False), "t_csv": target.to_csv(index=False)}
    assert_allclose(
        howfar("normalize b.csv --method match --target t.csv", **files).column("size", float),
        matched["size"],
    )


def test_batches_take_their_common_distribution(howfar):
    rows = "batch,level\na,1\na,3\nb,30\nb,10\n"
    done = howfar("normalize a.csv --method match --by batch --plot p.png", a_csv=rows)
    assert done.column("level", float) == [5.5, 16.5, 16.5, 5.5]


def test_a_small_shift_and_a_change_of_spread_are_seen(rng):
    def share(*normal):
        samples = ((rng.normal(size=(60, 20)), rng.normal(*normal, (60, 20))) for _ in range(20))
        return np.mean([hf.two_sample(*two, shuffles=99).p_value <= 0.05 for two in samples])

    assert min(share(0.2, 1), share(0, 1.3)) >= 0.6 > 0.15 >= share(0, 1)


def test_screening_for_drift(rng):
    before = pd.DataFrame({"fee": rng.normal(size=2000), "way": np.resize(["card", "cash"], 2000)})
    after = before.assign(fee=before.fee + 0.3, way=before.way.mask(before.index < 20, "voucher"))
    after.loc[20:60, "way"] = "card"
    found = hf.screen(before, other=after).to_pandas().set_index("feature")
    assert found.difference["way"].startswith("voucher")
    assert found.ks["fee"] == pytest.approx(stats.ks_2samp(before.fee, after.fee).statistic)
    assert found.psi["fee"] == pytest.approx(0.09, abs=0.01)
    endless = hf.screen(before, other=before.assign(fee=before.fee.mask(before.index < 99, np.inf)))
    assert endless.difference[0].startswith("infinite")
    assert endless.plot() is not None


@pytest.mark.parametrize("capacity", [None, 2])
def test_the_balance_covers_columns_that_were_not_compared(capacity):
    x = pd.DataFrame({"age": [20, 30, 40], "town": list("aab"), "pay": [1, 2, 3]})
    y = pd.DataFrame({"age": [20, 30, 40, 90], "town": list("bbba"), "pay": [1, 2, 3, 4]})
    found = hf.match(
        hf.read(x, exclude="pay"), hf.read(y, exclude="pay"), "euclidean", capacity=capacity
    )
    assert list(found.balance) == ["age", "town=a"]
    assert found.balance["age"][1] == 0 < found.balance["town=a"][1]


def test_the_order_of_columns_is_no_evidence_in_samples():
    table = pd.DataFrame([[1, 2, 3, 4.0], [4, 3, 2, 1]], columns=["t1", "t2", "t3", "t4"])
    assert hf.nearest(table.iloc[:1, ::-1], table, "dtw", k=1).indices == [[0]]
    places = pd.DataFrame({"lon": [2.5, 12.5], "lat": [48.5, 41.5]})
    for points in (table, places):
        reversed_points = points.iloc[:, ::-1]
        assert (hf.transport(points, reversed_points).mapped == points.to_numpy()).all()
        sets = hf.PointSet(table), hf.PointSet(table.iloc[:, ::-1])
        assert (hf.transport(*sets).mapped == table.to_numpy()).all()


def test_a_target_of_one_column_serves_only_its_namesake(howfar):
    table = pd.DataFrame({"h": [1.0, 2, 3], "w": [10.0, 20, 30]})
    with pytest.raises(hf.HowfarError, match="no numbers in a column 'h'"):
        hf.normalize(table, "match", target=table[["w"]])
    assert list(hf.normalize(table, "match", target=table.w).h) == [10, 20, 30]
    line = "normalize a.csv --method match --target b.csv --decimal ,"
    done = howfar(line, a_csv="id;w\nx;1,5\ny;2,5\n", b_csv="id;w\nx;1,250\ny;2,750\n")
    assert done.column("w", float) == [1.25, 2.75]
    assert howfar(line, a_csv="h;w\n1;1,5\n2;2,5\n").fails_naming("'h'")


def test_counts_beside_text_are_not_made_bits():
    table = pd.DataFrame({"a": [5, 1, 0], "b": [1, 1, 0], "site": ["u", "u", "v"]})
    with pytest.raises(hf.HowfarError, match="site"):
        hf.pairwise(table, measure="tanimoto")


def test_infinite_values_count_as_drift(rng):
    before = rng.normal(size=500)
    after = np.where(np.arange(500) < 150, np.inf, before)
    found = hf.screen(pd.DataFrame({"v": before}), other=pd.DataFrame({"v": after}))
    assert found.ks[0] == pytest.approx(stats.ks_2samp(before, after).statistic)
