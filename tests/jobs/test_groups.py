"""The two-sample test, and segments."""

import itertools
import pickle

import numpy as np
import ot
import pandas as pd
import pytest
from sklearn.metrics import silhouette_score

import howfar as hf


@pytest.fixture
def mixed(rng):
    return pd.DataFrame(
        {"age": rng.normal(40, 9, 420).round(), "plan": rng.choice(list("abc"), 420)}
    )


@pytest.mark.parametrize("memory", ["1MB", "1GB"])
def test_shuffles_against_pot(mixed, memory):
    with hf.config(memory=memory):
        found = hf.two_sample(mixed[:150], mixed[150:], "gower", shuffles=4)
    matrix = hf.pairwise(mixed, measure="gower")
    orders = [
        np.arange(420),
        *(np.random.default_rng(seed).permutation(420) for seed in range(1, 5)),
    ]
    costs = [matrix[np.ix_(order[:150], order[150:])] for order in orders]
    observed, *shuffled = (ot.emd2([], [], one) / one.mean() for one in costs)
    assert [found.similarity_distance, *found.shuffled] == pytest.approx([observed, *shuffled])
    assert found.expected == pytest.approx(np.mean(shuffled))
    assert found.p_value == (1 + sum(one >= observed for one in shuffled)) / 5


def test_columns_that_differ_only_together(rng):
    x, y = rng.normal(size=(2, 100))
    found = pickle.loads(pickle.dumps(hf.two_sample(np.c_[x, y], np.c_[y, y], shuffles=49)))
    assert found.to_pandas().p_value[0] == 1 / 50
    assert "differ" in found.plot().axes[0].get_title("left")


def test_equal_rows_are_one_population():
    assert hf.two_sample(np.ones((5, 2)), np.ones((9, 2)), shuffles=9).p_value == 1


def test_the_best_medoids_of_a_small_table(rng):
    rows = rng.normal(size=(25, 2))
    found, matrix = hf.segments(rows, 3, "manhattan"), hf.pairwise(rows, measure="manhattan")
    best = min(matrix[:, some].min(1).sum() for some in itertools.combinations(range(25), 3))
    assert found.distances.sum() == pytest.approx(best)
    assert (found.labels == matrix[:, found.medoids].argmin(1)).all()
    assert found.silhouette == pytest.approx(
        silhouette_score(matrix, found.labels, metric="precomputed")
    )


def test_a_sample_is_named_and_every_row_is_assigned(mixed):
    with hf.config(memory="1MB"), pytest.warns(hf.HowfarWarning, match="sample of 316"):
        found = pickle.loads(pickle.dumps(hf.segments(mixed, 3, "gower")))
    assert (found.labels == hf.pairwise(mixed, measure="gower")[:, found.medoids].argmin(1)).all()
    described = found.describe().to_pandas()
    assert described["size"].tolist() == mixed.plan.value_counts().tolist()
    assert described.sets_apart.str.match("plan [abc]: 100% here, 0% in the rest").all()
    assert "keeps 9" in found.plot().axes[0].get_xlabel()


def test_a_rare_row_that_the_sample_lacks():
    rows = np.zeros((5000, 1))
    rows[1234] = 1
    with hf.config(memory="1MB"), pytest.warns(hf.HowfarWarning):
        assert np.flatnonzero(hf.segments(rows, 2).labels).tolist() == [1234]


def test_segments_of_texts_and_of_undefined_rows():
    texts = hf.Documents(
        ["red hen", "red hen egg", "blue cat", "blue cat toy", "blue cat nap", "?"]
    )
    with pytest.warns(hf.HowfarWarning, match="row 5"):
        found = hf.segments(texts, 2, "jaccard")
    assert found.labels.tolist() == [1, 1, 0, 0, 0, -1]
    assert found.describe().to_pandas().sets_apart[0].startswith("blue present: 100% here")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: hf.segments([[0], [0], [1], [1]], 3), "only 2 distinct rows"),
        (lambda: hf.segments([[0], [1]], 2), "more than 2 rows"),
        (lambda: hf.two_sample([1], [1, 2]), "at least 2 rows"),
        (lambda: hf.two_sample([], [1, 2]), "empty"),
        (lambda: hf.two_sample(hf.PointSet([1, 2], [1, 5]), [1, 2]), "count equally"),
        (lambda: hf.screen([[1]], other=np.empty((0, 1))), "no rows"),
    ],
)
def test_too_little_is_an_error(call, words):
    with pytest.raises(hf.HowfarError, match=words):
        call()


def test_from_the_command(howfar, tmp_path):
    rows = "".join(
        f"c{at},{at % 2 * 50 + at % 5},{'xy'[at % 2]},{'Yes' if at % 4 == 1 else 'No'}\n"
        for at in range(40)
    )
    done = howfar(
        "segments a.csv -k 2 --show left --report r.html", a_csv="id,fee,plan,left\n" + rows
    )
    assert list(done.rows[1]) == ["label", "segment", "distance", "left"]
    assert "balanced on 2 columns" in done.err
    assert "left No 50%, Yes 50%" in done.err
    assert "Their typical rows" in (tmp_path / "r.html").read_text()
    tested = howfar("compare a.csv --by plan --shuffles 99 --plot p.png")
    assert tested.column("p_value", float) == [0.01]
    assert howfar("compare a.csv a.csv --shuffles 19").column("p_value", float) == [1]
    assert howfar("compare a.csv --shuffles 19").fails_naming("two tables")
