"""Every row measure against its naive twin, and against what its record declares."""

import naive
import numpy as np
import pandas as pd
import pytest
from naive import NAMES, ROW_MEASURES, sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import howfar as hf


def taking(option):
    return [entry.name for entry in ROW_MEASURES if option in entry.accepted_options()]


def learning_from(name, reference):
    return hf.measure(name, reference=reference) if name in taking("reference") else name


@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_the_naive_twin(name, rng):
    x, y = sample(name, rng, 7), sample(name, rng, 70)
    assert_allclose(hf.pairwise(x, y, name), naive.matrix(name, x, y), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("name", NAMES)
def test_float32_gives_float32(name, rng):
    x, y = (sample(name, rng, count).astype("f4") for count in (5, 70))
    found = hf.pairwise(x, y, name)
    assert found.dtype == np.float32
    assert_allclose(found, hf.pairwise(x.astype(float), y.astype(float), name), 1e-5, 1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_every_verb_gives_the_same_bits(name, rng):
    x, y = sample(name, rng, 37), sample(name, rng, 150)
    y[100:110] = y[:10]
    naive.assert_verbs_agree(x, y, name)
    naive.assert_verbs_agree(y, None, name)
    scores, measure = hf.pairwise(x, y, name), learning_from(name, y)
    assert_array_equal(hf.paired(x, y[:37], measure), np.diag(scores))
    assert hf.distance(x[3], y[8], measure) == scores[3, 8]
    explained = hf.explain(x[3], y[8], measure)
    assert explained.distance == scores[3, 8]
    assert sum(explained.counts.values()) == 9 or sum(explained.shares.values()) == pytest.approx(1)


@pytest.mark.parametrize("measure", ROW_MEASURES, ids=NAMES)
def test_declared_axioms_hold(measure, rng):
    x = sample(measure.name, rng, 60, width=5)
    scores = hf.pairwise(x, measure=measure)
    assert measure.range[0] <= scores.min() <= scores.max() <= measure.range[1]
    assert not measure.symmetric or np.array_equal(scores, scores.T)
    assert measure.identity == (not np.diag(scores).any())
    if measure.triangle:
        detours = (scores[:, :, None] + scores[None, :, :]).min(axis=1)
        assert (scores <= detours * (1 + 1e-12)).all()
    if measure.has_similarity:
        whole = 0 if measure.name == "dot" else 1
        assert_allclose(
            hf.pairwise(x, measure=measure, similarity=True), whole - scores, atol=1e-14
        )


@pytest.mark.parametrize("name", taking("weights"))
def test_a_whole_weight_repeats_its_column(name, rng):
    x, weights = sample(name, rng, 40, width=6), np.array([2, 0, 1, 3, 1, 2])
    weighted = hf.pairwise(x, measure=hf.measure(name, weights=weights))
    assert_allclose(weighted, hf.pairwise(x.repeat(weights, axis=1), measure=name), 1e-12, 1e-13)


SCALED_UP = {"euclidean": 0.5, "minkowski": 0.5, "seuclidean": 0.5}
SCALED_UP |= {"sqeuclidean": 1, "manhattan": 1, "canberra": 1, "dot": 1}


@pytest.mark.parametrize("name", sorted({*taking("min_shared")} - {"rare_match", "balanced"}))
def test_skipping_compares_the_shared_columns(name, rng):
    complete = sample(name, rng, 40, width=12)
    x = complete.copy()
    x[0, [3, 4]] = x[1, [4, 7]] = np.nan
    options = {"reference": complete} if name in taking("reference") else {}
    found = hf.pairwise(x, measure=hf.measure(name, missing="skip", **options))
    shared = ~np.isnan(x[0] + x[1])
    expected = naive.distance(name, x[0, shared], x[1, shared], complete[:, shared])
    assert found[0, 1] == pytest.approx(expected * (12 / 9) ** SCALED_UP.get(name, 0), rel=1e-12)
    assert_array_equal(found[2:, 2:], hf.pairwise(complete, measure=name)[2:, 2:])


@pytest.mark.parametrize("name", ["manhattan", "cosine", "smc", "jaccard", "gower"])
def test_weights_and_gaps_together(name, rng):
    x, weights = sample(name, rng, 30, width=6), np.array([2, 1, 1, 3, 1, 2])
    x[::3, 3] = np.nan
    weighted = hf.pairwise(x, measure=hf.measure(name, weights=weights, missing="skip"))
    repeated = hf.pairwise(x.repeat(weights, axis=1), measure=hf.measure(name, missing="skip"))
    assert_allclose(weighted, repeated, 1e-12, 1e-13)


@pytest.mark.parametrize("p", [0.5, 1, 2.5, 3, 300, np.inf])
def test_minkowski(p, rng):
    x = rng.normal(size=(20, 7))
    expected = cdist(x, x, "chebyshev") if p == np.inf else cdist(x, x, "minkowski", p=p)
    assert_allclose(
        hf.pairwise(x * 1e6, measure=hf.measure("minkowski", p=p)) / 1e6, expected, 1e-12
    )


@pytest.mark.parametrize("width", [1, 63, 64, 65, 300])
@pytest.mark.parametrize(("name", "values"), [("jaccard", 2), ("smc", 2), ("smc", 3), ("smc", 999)])
def test_widths_around_words_and_blocks(name, values, width, rng):
    x = rng.integers(0, values, (9, width))
    x[1] = x[0]
    assert_allclose(hf.pairwise(x, measure=name), naive.matrix(name, x, x), atol=1e-15)


def test_given_variances_and_covariance(rng):
    x, spread = rng.normal(size=(6, 3)), np.array([[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]])
    for name, option in (("seuclidean", {"V": [1, 2, 3]}), ("mahalanobis", {"VI": spread})):
        assert_allclose(
            hf.pairwise(x, measure=hf.measure(name, **option)), cdist(x, x, name, **option)
        )


def test_rare_match_never_counts_a_missing_cell():
    sheets = [[1, None, 3], [1, None, 3], [2, 2, 3], [2, 2, 3]]
    found = hf.pairwise(sheets, measure=hf.measure("rare_match", missing="skip"), similarity=True)
    assert found[0, 1] == pytest.approx(np.log(2) / (3 * np.log(4)))


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"unit": "mi"}, 6371.0088 / 1.609344), ({"unit": "rad"}, 1), ({"radius": 3389.5}, 3389.5)],
)
def test_units(options, expected):
    found = hf.distance([0, 0], [0, 90], hf.measure("great_circle", **options))
    assert found == pytest.approx(expected * np.pi / 2, rel=1e-14)


def test_names_and_the_catalogue():
    assert hf.measure("Great-Circle").name == "great_circle"
    assert hf.measure("cityblock").name == "manhattan"
    assert "jaccard" in hf.measures()
    assert hf.measures().to_polars()["measure"].to_list() == [one.name for one in hf.measures()]


@pytest.mark.parametrize("blanks", [[(1, "a")], [(1, "a"), (5, "b")]])
def test_mahalanobis_does_not_learn_from_rows_with_blanks(blanks, rng):
    table = pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"])
    for blank in blanks:
        table.loc[blank] = np.nan
    with pytest.raises(hf.HowfarError, match=r"row 1, column 'a' .* learns from whole rows"):
        hf.pairwise(table, measure="mahalanobis")
