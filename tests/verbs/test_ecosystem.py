"""howfar in the place of SciPy's functions, and in front of scikit-learn's estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance as scipy
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline

import howfar as hf
from howfar import compat

BINARY = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
UNWEIGHTED = ("jensenshannon", "mahalanobis", "seuclidean")


def rows_for(metric, rng, count):
    if metric in BINARY:
        return np.column_stack([rng.random((count, 9)) < 0.5, np.ones(count, bool)])
    if metric == "hamming":
        return rng.integers(0, 3, (count, 10))
    return rng.normal(size=(count, 10)).astype("f4") ** (2 if metric == "jensenshannon" else 1)


def assert_as_scipy(x, y, metric, **keywords):
    for name, sides in (("cdist", (x, y)), ("pdist", (y,))):
        wide = [side.astype(float) if side.dtype == "f4" else side for side in sides]
        expected = getattr(scipy, name)(*wide, metric, **keywords)
        found = getattr(compat, name)(*sides, metric, **keywords)
        assert_allclose(found, expected, rtol=1e-10, atol=1e-13, strict=True)


@pytest.mark.parametrize("spelling", compat._METRICS)
def test_every_metric_agrees_with_scipy(spelling, rng):
    metric = compat._METRICS[spelling]
    x, y = rows_for(metric, rng, 9), rows_for(metric, rng, 30)
    assert_as_scipy(x, y, spelling)
    if metric not in UNWEIGHTED:  # older SciPy rounds the weights of yule down
        assert_as_scipy(x, y, spelling, w=rng.permutation(10) / (1 if metric == "yule" else 7))


@pytest.mark.parametrize(
    ("metric", "keywords"),
    [
        *(("minkowski", {"p": p, "w": np.arange(10.0)}) for p in (0.5, 1, 3.5, np.inf)),
        ("seuclidean", {"V": np.arange(1.0, 11)}),
        ("mahalanobis", {"VI": np.eye(10) + 0.3}),
        ("Euclidean", {"w": None}),
    ],
)
def test_keywords_agree_with_scipy(metric, keywords, rng):
    assert_as_scipy(*rng.normal(size=(2, 12, 10)), metric, **keywords)


def test_out_positions_and_errors():
    out, table = np.empty((2, 2)), pd.DataFrame({"a": [0, 3], "b": [4, 0]})
    assert compat.cdist(table, table[["b", "a"]], out=out) is out
    assert_allclose(out, scipy.cdist(table, table[["b", "a"]]))
    assert compat.pdist([[1, 2]]).shape == (0,)
    for message, arguments, keywords in [
        ("no metric 'kulczynski1'", (table, "kulczynski1"), {}),
        ("must be a name", (table, 3), {}),
        ("no keyword 'p'", (table, "cosine"), {"p": 2}),
        ("2-dimensional", ([1, 2],), {}),
    ]:
        with pytest.raises(ValueError, match=message):
            compat.pdist(*arguments, **keywords)


def test_the_graph_is_scikit_learns(rng):
    x, y = rng.random((9, 4)), rng.random((40, 4))
    ours, theirs = hf.NeighborsTransformer(3).fit(y), KNeighborsTransformer(n_neighbors=3).fit(y)
    for side in (x, y):
        assert_array_equal(ours.transform(side).indices, theirs.transform(side).indices)
        assert_allclose(ours.transform(side).data, theirs.transform(side).data)


@pytest.mark.parametrize(
    "make",
    [
        lambda **metric: DBSCAN(eps=0.1, min_samples=3, **metric).fit_predict,
        lambda **metric: Isomap(n_neighbors=8, eigen_solver="dense", **metric).fit_transform,
    ],
)
def test_estimators_take_the_graph(make, rng):
    x = rng.random((80, 2))
    graph = hf.NeighborsTransformer(20).fit_transform(x)
    assert_allclose(make(metric="precomputed")(graph), make()(x), atol=1e-9)
    assert TSNE(metric="precomputed", init="random", perplexity=5).fit_transform(graph).shape == (
        80,
        2,
    )


def test_a_pipeline_on_mixed_columns_is_searched_and_pickled(rng):
    table = pd.DataFrame({"size": rng.random(60), "kind": rng.choice(["a", "b"], 60)})
    pipeline = make_pipeline(
        hf.NeighborsTransformer(measure="gower"), KNeighborsClassifier(3, metric="precomputed")
    )
    blind = hf.measure("gower", weights={"kind": 0})
    search = GridSearchCV(pipeline, {"neighborstransformer__measure": [blind, "gower"]}, cv=3)
    restored = pickle.loads(pickle.dumps(search.fit(table, table.kind == "a")))
    assert restored.best_params_ == {"neighborstransformer__measure": "gower"}
    assert_array_equal(restored.predict(table), table.kind == "a")


@pytest.mark.parametrize(
    ("items", "measure"),
    [
        (hf.Documents([f"word{at % 40} word{at % 7}" for at in range(50)]), "cosine"),
        ([{at % 40, -(at % 7)} for at in range(50)], "jaccard"),
        ([np.arange(at + 1.0) for at in range(5)], hf.measure("emd", ground="manhattan")),
    ],
)
def test_a_used_index_can_be_pickled(items, measure):
    index = hf.Index(items, measure)
    expected = hf.nearest(items, index).distances
    assert_array_equal(hf.nearest(items, pickle.loads(pickle.dumps(index))).distances, expected)
