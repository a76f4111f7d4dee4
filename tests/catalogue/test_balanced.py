"""The default for tables, against its definition."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import haversine_distances

import howfar as hf
from howfar.catalogue.registry import MeasureName


@pytest.fixture
def people(rng):
    size = 120
    return pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, size),
            "plan": rng.choice(["a", "a", "b", "c"], size),
            "joined": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 10**15, size)),
            "size": pd.Categorical(rng.choice(list("SML"), size), list("SML"), ordered=True),
            "member": rng.random(size) < 0.2,
            "lat": rng.uniform(-60, 60, size),
            "lon": rng.uniform(-180, 180, size),
            "taste": list(rng.normal(size=(size, 9))),
        }
    )


def naive_terms(table):
    def apart(values):
        values = np.asarray(values, float)
        return abs(values[:, None] - values)

    plans = np.where(table.plan.isna(), np.nan, table.plan.factorize()[0])
    seconds = (table.joined - table.joined.min()).dt.total_seconds()
    terms = {
        "income": apart(table.income),
        "plan": np.sign(apart(plans)),
        "joined": apart(seconds),
        "size": apart(table["size"].cat.codes),
        "member": apart(table.member),
        "place": haversine_distances(np.radians(table[["lat", "lon"]])),
        "taste": cdist(np.stack(table.taste), np.stack(table.taste)),
    }
    return {name: term / np.nanmean(term) for name, term in terms.items()}


def with_expected_gaps(term):
    """A known cell's mean gap stands for its gap to a blank, and 1 for that between two blanks."""
    is_known = ~np.isnan(np.diag(term))
    usual = np.where(is_known, term[:, is_known].mean(axis=1), 0)
    return np.where(
        np.isnan(term), np.where(is_known[:, None] | is_known, usual[:, None] + usual, 1), term
    )


@pytest.mark.parametrize("blanks", [0, 0.2])
def test_every_kind_of_term(people, rng, blanks):
    for name in ("income", "plan", "joined"):
        people[name] = people[name].mask(rng.random(len(people)) < blanks)
    terms = {name: with_expected_gaps(term) for name, term in naive_terms(people).items()}
    expected = np.mean(list(terms.values()), axis=0) * (1 - np.eye(len(people)))
    assert hf.pairwise(people, measure="balanced") == pytest.approx(expected, rel=1e-9)
    why = hf.explain(people[:1], people[1:2], hf.measure("balanced", reference=people))
    parts = np.nan_to_num([term[0, 1] for term in terms.values()])
    assert why.shares == pytest.approx(dict(zip(terms, parts / parts.sum(), strict=True)))
    assert why.similarity == pytest.approx(1 - expected[0, 1])


def test_weights_go_by_term(people):
    terms, weights = naive_terms(people), {"income": 3, "place": 2, "taste": 0.5, "plan": 0}
    expected = np.average(list(terms.values()), 0, [weights.get(name, 1) for name in terms])
    found = hf.pairwise(people, measure=hf.measure("balanced", weights=weights))
    assert found == pytest.approx(expected, rel=1e-9)


def test_a_place_is_one_term_however_it_is_written(people):
    rows = people[["income", "lat", "lon"]]
    expected = hf.pairwise(rows, measure="balanced")
    in_one = rows[["income"]].assign(location=[f"{a!r}, {b!r}" for _, a, b in rows.values.tolist()])
    renamed = rows.rename(columns={"lat": "Latitude", "lon": "lng"})
    assert hf.pairwise(in_one, renamed, "balanced") == pytest.approx(expected)


def test_a_constant_column_counts_only_where_a_query_differs():
    side = pd.DataFrame({"age": [20, 40], "year": [2026, 2026]})
    new = pd.DataFrame({"age": [20, 20], "year": [2026, 1900]})
    assert hf.pairwise(new, side).tolist() == [[0, 1], [0.5, 1.5]]


@pytest.mark.parametrize("unit", [1e-200, 1e300])
def test_no_unit_is_too_large_or_small(people, unit):
    rows = people[["income", "plan"]]
    assert hf.pairwise(rows.assign(income=rows.income * unit)) == pytest.approx(hf.pairwise(rows))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([0, 1], "euclidean"),
        (["PC1", "PC2"], "euclidean"),
        (["x", "z"], "euclidean"),
        (["height", "weight"], "balanced"),
        (["a1", "b2"], "balanced"),
    ],
)
def test_the_default(rng, columns, expected):
    assert hf.Index(pd.DataFrame(rng.random((5, 2)), columns=columns)).measure.name == expected


def test_an_embedding_in_a_file_is_one_term(rng, tmp_path):
    vectors, year = rng.normal(size=(40, 16)), rng.integers(1990, 2026, 40)
    pd.DataFrame(vectors).add_prefix("emb_").assign(year=year).to_csv(tmp_path / "a.csv", index=0)
    as_lists = pd.DataFrame({"emb": list(vectors), "year": year})
    assert hf.pairwise(tmp_path / "a.csv") == pytest.approx(hf.pairwise(as_lists))


@pytest.mark.parametrize("width", [2, 20])
@pytest.mark.parametrize("offset", [0, 1e12])
def test_searches_with_shortcuts_find_what_the_matrix_has(rng, width, offset):
    numbers = rng.integers(0, 40, (4300, width)) * rng.lognormal(0, 3, width) + offset
    rows = pl.DataFrame(numbers, [f"{chr(97 + at)}_size" for at in range(width)])
    rows = rows.with_columns(
        plan=pl.Series(rng.choice(list("ab" if width == 2 else "abcdefgh"), 4300))
    )
    side, new = rows[:4000], rows[4000:].with_columns(pl.col("plan").replace("a", "new"))
    found, matrix = hf.nearest(new, hf.Index(side), k=4), hf.pairwise(new, side)
    assert (found.indices == matrix.argsort(axis=1, kind="stable")[:, :4]).all()
    limit = np.quantile(matrix, 0.001)
    assert len(hf.pairs(new, side, within=limit)) == (matrix <= limit).sum()
    assert len(hf.pairs(new, side, at_least=1 - limit)) == (1 - matrix >= 1 - limit).sum()


@pytest.fixture
def customers(rng):
    rows = pd.DataFrame(rng.normal(size=(900, 10)), columns=list("abcdefghij"))
    rows.insert(0, "id", [f"c{at}" for at in range(900)])
    return rows.assign(left=np.where(rows.a * rows.b > 0, "yes", "no"))


def test_an_outcome_teaches_the_weights_and_is_not_compared(customers):
    known, new = customers[:600], customers[600:]
    found = hf.nearest(new, known, hf.measure(outcome="left"), k=15)
    votes = (known.left == "yes").to_numpy()[found.indices].mean(axis=1)
    assert roc_auc_score(new.left == "yes", votes) > 0.97
    blind = hf.nearest(new.drop(columns="left"), known, hf.measure(outcome="left"), k=15)
    assert (blind.distances == found.distances).all()
    why = hf.explain(new[:1], known[:1], hf.measure(outcome="left", reference=known)).to_polars()
    assert set(why.sort("weight")["column"][-2:]) == {"a", "b"}
    assert "weights learned from 'left'" in repr(found)


def test_an_outcome_may_be_a_quantity_and_an_array(rng):
    rows = rng.normal(size=(400, 6))
    learned = hf.measure("balanced", outcome=np.exp(rows[:, 2]), reference=rows)
    assert hf.explain(np.zeros(6), np.ones(6), learned).shares[2] > 0.9


def test_an_index_keeps_its_weights_until_it_changes(customers, tmp_path, monkeypatch):
    measure, path = hf.measure("balanced", outcome="left"), tmp_path / "i.npz"
    expected = hf.pairwise(customers[:5], customers, measure)
    hf.Index(customers, measure).save(path)
    with monkeypatch.context() as patch:
        patch.delattr("howfar.catalogue.balanced.learned_weights")
        assert (hf.pairwise(customers[:5], hf.load(path)) == expected).all()
    index = hf.load(path)
    index.remove(customers.id[300:])
    assert (
        hf.pairwise(customers[:5], index)[:, :300]
        == hf.pairwise(customers[:5], customers[:300], measure)
    ).all()


def test_the_command_shows_the_weights(howfar, customers):
    found = howfar("nearest c.csv --outcome left -k 1", c_csv=customers.to_csv(index=False))
    assert "weights learned from 'left'" in found.err
    assert howfar("index c.csv --outcome left -o c.npz").status == 0
    assert howfar("nearest c.npz -k 1").rows == found.rows
    assert howfar("nearest c.csv --outcome lefd").fails_naming("--outcome", "left")
    assert howfar("nearest c.csv --outcome id").fails_naming("--outcome", "share")


def test_the_typed_names_are_the_catalogue():
    assert list(MeasureName.__args__) == [measure.name for measure in hf.measures()]


def test_one_row_searched_is_measured_by_the_queries(people):
    rows = people[["income", "plan"]]
    assert hf.pairwise(rows, rows[:1])[:, 0] == pytest.approx(hf.pairwise(rows)[0])
