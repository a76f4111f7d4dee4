import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import howfar as hf

INVERTIBLE = [
    hf.LinearScale(),
    hf.LinearScale(sigmas=9),
    hf.Standardize(),
    hf.Standardize(center=False),
    hf.Standardize(scale=False),
    hf.Rank(),
    hf.Gaussianize(descending=True),
    hf.MatchDistribution(stats.gamma(2, scale=3)),
    hf.MatchDistribution(np.arange(500) ** 2),
]
EVERY = [*INVERTIBLE, hf.UnitLength("l1"), hf.TfIdf(sublinear=True)]


def clipped(v, low, high):
    return (v.clip(low, high) - low) / (high - low)


def ranks(v, corpus, ties):
    below, up_to = (v[:, None] > corpus).sum(axis=1), (v[:, None] >= corpus).sum(axis=1)
    return up_to if ties == "max" else (below + up_to + 1) / 2


@pytest.mark.parametrize(
    ("normalizer", "twin"),
    [
        (hf.LinearScale(), lambda v, c: clipped(v, c.min(), c.max())),
        (hf.LinearScale((2, 30)), lambda v, c: clipped(v, 2, 30)),
        (hf.LinearScale(coverage=0.8), lambda v, c: clipped(v, *np.quantile(c, [0.1, 0.9]))),
        (
            hf.LinearScale(sigmas=1),
            lambda v, c: clipped(v - c.mean(), -c.std(ddof=1), c.std(ddof=1)),
        ),
        (hf.Standardize(), lambda v, c: (v - c.mean()) / c.std(ddof=1)),
        (hf.Rank(), lambda v, c: ranks(v, c, "max") / 50),
        (
            hf.Gaussianize(),
            lambda v, c: stats.norm.ppf(((ranks(v, c, "average") - 0.5) / 50).clip(0.01, 0.99)),
        ),
    ],
    ids=lambda value: repr(value)[:24],
)
@pytest.mark.parametrize("values", [40, 10**6])
def test_against_the_definition(normalizer, twin, values, rng):
    corpus, new = rng.integers(0, values, 50), rng.integers(-9, values + 9, 80)
    found = normalizer.fit_transform(np.append(corpus, np.nan))
    assert_allclose(found, [*twin(corpus, corpus), np.nan], atol=1e-13)
    assert_array_equal(normalizer.transform(corpus), found[:-1])
    assert_allclose(normalizer.transform(new), twin(new, corpus), atol=1e-13)


@pytest.mark.parametrize("ties", ["max", "average"])
def test_rank_and_gaussianize_are_distribution_matching(ties, rng):
    corpus, new = rng.integers(0, 9, (40, 2)), rng.integers(-3, 12, (30, 2))
    for special, general in (
        (hf.Rank(ties=ties), hf.MatchDistribution(stats.uniform(), offset=0, ties=ties)),
        (hf.Gaussianize(ties=ties), hf.MatchDistribution(stats.norm(), ties=ties)),
    ):
        assert_array_equal(special.fit(corpus).transform(new), general.fit(corpus).transform(new))


@pytest.mark.parametrize(
    "normalizer", [*INVERTIBLE[:3], hf.Rank(), hf.LinearScale(coverage=0.9)], ids=repr
)
def test_any_offset_and_scale(normalizer, rng):
    x = rng.integers(0, 99, (30, 2))
    expected = normalizer.fit_transform(x)
    for moved in (x + 1e15, x + 2**62, x * 2.0**-1000, x * 2.0**1000):
        assert_allclose(normalizer.fit_transform(moved), expected, atol=1e-13)
    narrow = normalizer.fit_transform((x * 512).astype("f2"))
    assert narrow.dtype == np.float32
    assert_allclose(narrow, expected, atol=1e-6)


@pytest.mark.parametrize("normalizer", INVERTIBLE, ids=repr)
def test_the_inverse_returns_the_corpus(normalizer, rng):
    x = np.column_stack([rng.integers(0, 9, 40), rng.normal(size=40), np.full(40, 0.1)])
    assert_allclose(normalizer.inverse_transform(normalizer.fit_transform(x)), x, atol=1e-13)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_comes_back_as_a_table(table):
    fitted = hf.LinearScale().fit(table({"a": [0, 10], "name": ["x", "y"], "b": [1.0, 3.0]}))
    given = table({"b": [2.0, None], "extra": [7, 8], "a": [5, 10]})
    found = fitted.transform(given)
    assert type(found) is type(given)
    assert_array_equal(
        np.column_stack([found[name] for name in ("b", "extra", "a")]),
        [[0.5, 7, 0.5], [np.nan, 8, 1]],
    )


def test_series_and_chosen_columns():
    assert hf.normalize(pd.Series([5, 1], index=["p", "q"], name="v"), "rank").to_dict() == {
        "p": 1,
        "q": 0.5,
    }
    assert hf.normalize([[1, 2], [3, 6]], "linear", columns=[1]).tolist() == [[1, 0], [3, 1]]


@pytest.mark.parametrize(
    "normalizer", [hf.LinearScale(), hf.Standardize(center=False), *EVERY[-2:]], ids=repr
)
def test_sparse_stays_sparse(normalizer):
    x = sparse.csc_matrix(sparse.random_array((30, 8), density=0.3, rng=1) * 9)
    found = normalizer.fit_transform(x)
    assert type(found) is type(x)
    assert_allclose(found.toarray(), normalizer.fit_transform(x.toarray()), atol=1e-15)


@pytest.mark.parametrize("form", [dict, pd.DataFrame, lambda table: hf.read(pl.DataFrame(table))])
def test_a_table_has_a_target_for_each_column(form, tmp_path):
    x = pl.DataFrame({"a": [5, 1], "distribution": [1, 2]})
    fitted = hf.MatchDistribution(form({"distribution": [30, 40], "a": [2, 1]}))
    assert fitted.fit_transform(x).rows() == [(2, 30), (1, 40)]
    fitted.save(tmp_path / "fit.npz")
    assert hf.load(tmp_path / "fit.npz").inverse_transform(fitted.transform(x)).rows() == x.rows()


@pytest.mark.parametrize("form", [pl.DataFrame, lambda table: hf.read(pl.DataFrame(table))])
def test_one_column_is_the_target_of_all_unless_it_is_named_like_one(form):
    x = pl.DataFrame({"a": [5, 1], "b": [1, 2]})
    assert hf.normalize(x, "match", target=form({"v": [7.5, 9]})).rows() == [(9, 7.5), (7.5, 9)]
    with pytest.raises(hf.HowfarError, match="no numbers in a column 'b'"):
        hf.normalize(x, "match", target=form({"a": [7.5, 9]}))


def test_batches_take_their_common_distribution():
    found = hf.normalize([[0], [2], [30], [10]], "match", by=list("aabb"))
    assert found.ravel().tolist() == [5, 16, 16, 5]


def test_row_schemes(rng):
    counts = rng.poisson(0.7, (20, 6))
    assert_allclose(
        hf.normalize(counts, "tfidf"), TfidfTransformer().fit_transform(counts).toarray()
    )
    assert_allclose(
        hf.normalize([[3e200, np.nan, 4e200], [0, 0, 0]], "unit"), [[0.6, np.nan, 0.8], [0, 0, 0]]
    )


@pytest.mark.parametrize("normalizer", EVERY, ids=repr)
def test_saved_cloned_and_pickled(normalizer, tmp_path, rng):
    x, new = (pd.DataFrame(rng.integers(0, 9, (20, 2)), columns=["a", "b"]) for _ in range(2))
    fitted = clone(normalizer).fit(x)
    fitted.save(tmp_path / "model")
    for copy in (hf.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert copy.transform(new).equals(fitted.transform(new))


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("linear", [0.25, 1]),
        ("standard", [-0.5, 2]),
        ("rank", [1 / 3, 1]),
        ("gaussian", stats.norm.ppf([1 / 3, 5 / 6])),
        ("match", [14, 22]),
        ("unit", [0.6, 0.8]),
        ("tfidf", [0.6, 0.8]),
    ],
)
def test_files_of_format_version_1_open(method, expected):
    """Fitted on a = 2, 4, 6 and b = 1, 2, 3. These files must never be written again."""
    found = hf.load(Path(__file__).parents[1] / f"saved/v1-{method}.npz").transform(
        pd.DataFrame({"a": [3], "b": [4]})
    )
    assert_allclose(found.iloc[0], expected)


def test_a_bad_file_is_a_clear_error(tmp_path):
    path = tmp_path / "model.npz"
    hf.Rank().fit([1, 2]).save(path)
    whole = path.read_bytes()
    for cut in range(0, len(whole), 37):
        path.write_bytes(whole[:cut])
        with pytest.raises(hf.HowfarError, match="cut short"):
            hf.load(path)
    np.savez(path, header=np.array([print], object))
    with pytest.raises(hf.HowfarError, match="not a normalizer"):
        hf.load(path)
    newer = json.dumps({"format": "howfar normalizer", "version": 2}).encode()
    np.savez(path, header=np.frombuffer(newer, np.uint8))
    with pytest.raises(hf.HowfarError, match="upgrade"):
        hf.load(path)


def test_in_scikit_learn(rng):
    x = rng.normal(size=(60, 2))
    search = GridSearchCV(
        make_pipeline(hf.Gaussianize(), LogisticRegression()),
        {"gaussianize__ties": ["max", "average"]},
    )
    assert search.fit(x, x[:, 0] > 0).best_score_ > 0.8
    assert make_pipeline(hf.Rank()).fit(x).transform(x).max() == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hf.Rank().transform([1]), "not fitted"),
        (lambda: hf.Rank().fit([[1, 2]]).transform([[1]]), "fitted on 2"),
        (
            lambda: (
                hf.Rank().fit(pd.DataFrame({"age": [1]})).transform(pd.DataFrame({"ages": [1]}))
            ),
            "'ages'",
        ),
        (lambda: hf.normalize([1, np.inf]), "row 1, column 0"),
        (lambda: hf.normalize(sparse.eye_array(3)), "fill in the zeros"),
        (lambda: hf.normalize([1], "gausian"), "'gaussian'"),
        (lambda: hf.normalize([1], "rank", ties="min"), "ties cannot be"),
        (lambda: hf.normalize([1], "linear", bounds=(0, 1), sigmas=2), "only one"),
        (lambda: hf.normalize([1], "match"), "target must be"),
        (lambda: hf.normalize([[-1]], "tfidf"), "takes counts"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(hf.HowfarError, match=message):
        call()


def test_the_command_saves_and_applies(howfar):
    table = "id,code,v,note\n1,007,10,NA\n2,0E8,,\n3,12,30.0,x\n"
    done = howfar("normalize a.csv --method linear --save m.npz", a_csv=table)
    assert done.out == "id,code,v,note\n1,007,0.0,NA\n2,0E8,,\n3,12,1.0,x\n"
    assert howfar("normalize b.csv --apply m.npz", b_csv="V,w\n15,1.50\n").out == "V,w\n0.25,1.50\n"
    assert howfar("normalize a.csv --method match --target uniform:0,4").column("v") == [
        "1.0",
        "",
        "3.0",
    ]


def test_normalizing_before_comparing(howfar):
    files = {"q_csv": "v\n5\n", "a_csv": "g,v\na,0\na,10\nb,100\nb,200\n"}
    assert howfar("nearest q.csv a.csv --normalize linear -k 1", **files).column("distance") == [
        "0.025"
    ]
    assert howfar("pairs a.csv --by g -m emd --normalize linear").column("distance") == ["0.725"]
    assert howfar("pairs a.csv --by g -m emd --normalize-each linear").column("distance") == ["0.0"]


@pytest.mark.parametrize("method", ["linear", "standard", "rank", "gaussian", "unit", "tfidf"])
def test_a_fit_that_the_release_pickled_still_works(method):
    fitted = pickle.loads(
        (Path(__file__).parents[1] / "saved/v1-pickled-normalizers.pickle").read_bytes()
    )[method]
    table = pd.DataFrame({"id": [3, 1, 2, 9], "a": [1.0, 4, 2, 8], "b": [5.0, 0, 1, 1]})
    # The release fitted ids too, and such a fit goes on mapping them.
    assert fitted.transform(table).equals(hf.normalize(table, method, columns=["id", "a", "b"]))
