"""Jobs on tables as people have them: with blanks, money, places and batches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import wasserstein_distance

import howfar as hf


@pytest.mark.parametrize("names", [list("abcdefgh"), [f"dim{at}" for at in range(8)]])
def test_a_blank_drops_no_row(rng, names):
    before, after = (
        pd.DataFrame(rng.normal(shift, 1, (80, 8)), columns=names).mask(
            np.eye(8)[np.arange(80) % 8] > 0
        )
        for shift in (0, 1)
    )
    found = hf.two_sample(before, after, shuffles=19)
    assert found.p_value == 0.05
    assert "left out" not in repr(found)
    assert hf.segments(before, 2).labels.min() == 0


def test_rows_that_share_no_column_are_as_far_as_any(rng):
    rows = pd.DataFrame(rng.normal(size=(60, 5)), columns=list("abcde")).mask(
        rng.random((60, 5)) < 0.6
    )
    assert 0 < hf.two_sample(rows[:30], rows[30:], shuffles=19).similarity_distance < 1


def test_drift_beside_two_places(rng):
    def trips(riders):
        ends = {
            f"{end}_{axis}": rng.uniform(40, 41, 100) for end in "ab" for axis in ("lat", "lon")
        }
        return pd.DataFrame(ends | {"riders": rng.normal(riders, 1, 100)})

    assert hf.two_sample(trips(2), trips(4), shuffles=19).p_value == 0.05


def test_columns_are_not_ranked_by_their_number_of_values(rng):
    group = rng.random(600) < 0.5
    noise = {f"noise{size}": rng.integers(0, size, 600).astype(str) for size in (3, 100, 400)}
    rows = pd.DataFrame(noise).map("t{}".format).assign(group=group)
    rows["pay"] = np.where(rng.random(600) < 0.01, " ", rng.normal(group * 0.5).astype(str))
    assert hf.screen(rows, by="group").feature[0] == "pay"


@pytest.mark.parametrize(
    ("measure", "options"),
    [
        (None, {}),
        ("gower", {}),
        ("euclidean", {"normalize": "standard"}),
        (None, {"normalize": "rank"}),
        (hf.measure(outcome="left"), {}),
    ],
)
def test_segments_place_new_rows(measure, options, tmp_path):
    rows = hf.read("examples/customers.csv", **options)
    found = pickle.loads(pickle.dumps(hf.segments(rows, 3, measure)))
    found.index.save(tmp_path / "s.npz")
    placed = hf.nearest("examples/customers.csv", hf.load(tmp_path / "s.npz"), k=1)
    assert placed.indices[:, 0].tolist() == found.labels.tolist()
    assert placed.distances[:, 0] == pytest.approx(found.distances)


def test_the_index_of_segments_holds_only_the_medoids():
    assert "reference" not in hf.segments("examples/customers.csv", 3).index.measure.options


def test_histograms(rng, howfar):
    bars, edges = rng.integers(0, 9, (6, 4)) + np.eye(6, 4, dtype=int), np.array([0, 1, 2, 5, 9])
    centres, measure = edges[:-1] + np.diff(edges) / 2, hf.measure("wasserstein", bins=edges)
    expected = np.array(
        [[wasserstein_distance(centres, centres, a, b) for b in bars] for a in bars]
    )
    assert hf.pairwise(bars, measure=measure) == pytest.approx(expected)
    assert hf.pairwise(bars, hf.Index(bars, measure)) == pytest.approx(expected)
    assert hf.distance(bars[0], bars[1], measure) == pytest.approx(expected[0, 1])
    text = pd.DataFrame(bars, columns=list("abcd")).to_csv(index=False)
    found = howfar("pairs h.csv -m emd --bins 0,1,2,5,9 --top 1 --report r.html", h_csv=text)
    assert found.column("distance", float) == pytest.approx([expected[expected > 0].min()])
    assert howfar("pairs h.csv -m emd").fails_naming("--bins")
    assert howfar("pairs h.csv -m emd --bins 0,1,2").fails_naming("5 edges")
    for unsaid in (bars, bars / bars.sum(axis=1, keepdims=True), [[5, 0], [0, 5]]):
        with pytest.raises(hf.HowfarError, match="bins="):
            hf.pairwise(unsaid, measure="wasserstein")


def test_batches(rng, howfar):
    rows = pd.DataFrame({"run": np.repeat([1, 2], 20), "level": rng.normal(np.repeat([0, 9], 20))})
    expected = rows.groupby("run")["level"].transform(lambda one: (one - one.mean()) / one.std())
    found = hf.normalize(rows, by="run")
    assert found.level.tolist() == pytest.approx(expected.tolist())
    assert found.run.equals(rows.run)
    assert hf.normalize(rows.level.to_numpy(), by=rows.run) == pytest.approx(expected.to_numpy())
    printed = howfar("normalize r.csv --method standard --by run", r_csv=rows.to_csv(index=False))
    assert printed.column("level", float) == pytest.approx(expected.tolist())
    with pytest.raises(hf.HowfarError, match="no batch"):
        hf.normalize(rows.assign(run=rows.run.mask(rows.index == 3)), by="run")


def test_linear_scaling_does_not_clip_a_query():
    side = hf.read(pd.DataFrame({"a": [0, 10], "b": [0, 10]}), normalize="linear")
    assert hf.pairwise(pd.DataFrame({"a": [1000], "b": [0]}), side, "manhattan").tolist() == [
        [100, 100]
    ]


class Tensor:
    """Like one of PyTorch's that has gradients: it gives an array only once it is detached."""

    def __init__(self, array, is_detached=False):
        self.array, self.is_detached, self.ndim = array, is_detached, array.ndim

    def detach(self):
        return Tensor(self.array, True)

    def __array__(self, dtype=None, copy=None):
        if not self.is_detached:
            raise RuntimeError("requires grad")
        return self.array


def test_tensors_are_arrays(rng):
    rows = rng.normal(size=(9, 3))
    assert (hf.pairwise(Tensor(rows)) == hf.pairwise(rows)).all()
    assert (hf.pairwise(list(map(Tensor, rows))) == hf.pairwise(rows)).all()
    assert hf.distance(Tensor(rows[0]), Tensor(rows[1])) == hf.distance(rows[0], rows[1])
    assert (hf.normalize(Tensor(rows)) == hf.normalize(rows)).all()
    assert hf.PointSet(Tensor(rows[:, 0]), Tensor(np.ones(9))).weights == pytest.approx(
        np.full(9, 1 / 9)
    )


def test_a_plan_names_its_axes(rng):
    a, b = (pd.DataFrame(rng.random((5, 2)), columns=["age", "pay"]) for _ in "ab")
    axes = hf.transport(a, b).plot().axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("age", "pay")
