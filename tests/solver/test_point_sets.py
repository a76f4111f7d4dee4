"""Plans against their dual certificates, against a linear program, and against POT."""

import itertools
from fractions import Fraction

import naive
import numpy as np
import ot
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

import howfar as hf
from howfar.experimental import define, maximum


def ground_costs(x, y, ground):
    """A ground that learns does so from both sets."""
    if ground in ("gower", "rare_match", "balanced", "seuclidean", "mahalanobis"):
        ground = hf.measure(ground, reference=np.vstack([x, y]))
    return hf.pairwise(x, y, ground)


def certified(x, y, a=None, b=None, ground="euclidean", p=1):
    """The transport, after checking that its duals prove it optimal."""
    left, right = hf.PointSet(x, a), hf.PointSet(y, b)
    found = hf.transport(left, right, ground, p)
    costs, a, b = ground_costs(x, y, ground) ** p, left.weights, right.weights
    plan, (u, v) = found.plan.toarray(), found.potentials
    assert plan.min() >= 0
    assert plan.sum(axis=1) == approx(a, rel=1e-12, abs=0)
    assert plan.sum(axis=0) == approx(b, rel=1e-12, abs=0)
    assert (plan * costs).sum() == approx(found.cost, rel=1e-12, abs=0)
    slack = 1e-10 * found.cost + 1e-14 * costs.max()
    assert (costs - u[:, None] - v).min() >= -slack
    assert a @ u + b @ v == approx(found.cost, abs=slack)
    assert found.naive_cost == approx(a @ costs @ b, rel=1e-12, abs=0)
    measure = hf.measure("wasserstein", ground=ground, p=p)
    assert hf.distance(left, right, measure) == approx(found.distance, rel=1e-10, abs=0)
    return found


@given(
    st.integers(1, 6),
    st.integers(1, 6),
    st.integers(1, 3),
    st.sampled_from([0.5, 1, 2, 3.5]),
    st.integers(0, 999),
)
def test_small_problems_against_a_linear_program(n, m, dimensions, p, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 4, (n, dimensions)), rng.integers(0, 4, (m, dimensions))
    a, b = (rng.integers(0, 4, size) * 0.1 + np.eye(1, size)[0] for size in (n, m))
    sums = np.vstack([np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))])
    program = linprog(cdist(x, y).ravel() ** p, A_eq=sums, b_eq=[*a / a.sum(), *b / b.sum()])
    assert certified(x, y, a, b, p=p).cost == approx(program.fun, rel=1e-9)


HARD = {
    "plain": lambda rng, n: (rng.normal(size=(n, 2)), None),
    "weighted": lambda rng, n: (rng.normal(size=(n, 5)), rng.random(n)),
    "grid": lambda rng, n: (rng.integers(0, 6, (n, 2)), None),
    "two places": lambda rng, n: (rng.integers(0, 2, (n, 1)) * [1, 1], None),
    "zero weights": lambda rng, n: (rng.normal(size=(n, 2)), rng.integers(0, 2, n)),
    "spread weights": lambda rng, n: (rng.normal(size=(n, 2)), 10 ** rng.uniform(-40, 0, n)),
    "tiny": lambda rng, n: (rng.normal(size=(n, 2)) * 1e-9, None),
    "huge": lambda rng, n: (rng.normal(size=(n, 2)) * 1e9, None),
    "offset": lambda rng, n: (rng.normal(size=(n, 2)) + 1e9, None),
    "heavy tails": lambda rng, n: (rng.standard_cauchy((n, 2)), None),
    "line": lambda rng, n: (rng.integers(0, 50, (n, 1)), rng.integers(0, 3, n) * rng.random(n)),
}


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize(("n", "m", "p"), [(500, 330, 1), (260, 700, 2), (9000, 5, 1)])
def test_hard_inputs(kind, n, m, p, rng):
    (x, a), (y, b) = HARD[kind](rng, n), HARD[kind](rng, m)
    assert certified(x, y, a, b, p=p).cost > 0


@pytest.mark.parametrize(
    "ground", ["manhattan", "cosine", "great_circle", "geodesic", "jaccard", "gower", "rare_match"]
)
def test_any_ground(ground, rng):
    x, y = naive.sample(ground, rng, 260), naive.sample(ground, rng, 190)
    expected = ot.emd2([], [], ground_costs(x, y, ground), numItermax=10**9)
    assert certified(x, y, ground=ground).cost == approx(expected, rel=1e-10)


def test_mixed_tables_as_points():
    a = pd.DataFrame({"age": [20, 60], "colour": ["red", "blue"]})
    b = pd.DataFrame({"colour": pd.Categorical(["blue", "red"]), "age": [20, 60]})
    assert hf.transport(a, b, "gower").cost == 0.5
    assert hf.pairwise([a, b], measure=hf.measure("emd", ground="gower")).tolist() == [
        [0, 0.5],
        [0.5, 0],
    ]


@pytest.mark.parametrize("far", [1e6, 1e16, 1e200])
@pytest.mark.parametrize("count", [7, 400])
def test_remote_parts_do_not_blur_the_rest(far, count, rng):
    x, y = rng.normal(size=(2, count, 3)) * [1, 1, 0]
    near, away = hf.transport(x, y).cost, np.array([0, 0, far])
    with_a_point = hf.distance(np.vstack([x, away]), np.vstack([away, y]), "emd")
    assert with_a_point == approx(near * count / (count + 1), rel=1e-10)
    twice = hf.distance(np.vstack([x, x + away]), np.vstack([y + away, y]), "emd")
    assert twice == approx(near, rel=1e-10)


@pytest.mark.parametrize("direction", [[1], [0.6, 0.8]])
def test_masses_are_exact(direction):
    points = np.outer([0, 1e30], direction)
    assert hf.distance(hf.PointSet(points, [1, 1e-30]), points[:1], "emd") == approx(1, rel=1e-12)
    assert hf.distance(points.repeat(3, axis=0), points.repeat(7, axis=0), "emd") == 0
    a, b = [0.1, 0.2], [0.3, 0.6000000000000001]
    moved = abs(Fraction(a[0]) / sum(map(Fraction, a)) - Fraction(b[0]) / sum(map(Fraction, b)))
    found = hf.distance(hf.PointSet(points, a), hf.PointSet(points, b), "emd")
    assert found == approx(float(moved) * 1e30, rel=1e-12)


@pytest.mark.parametrize("shape", [(6, 1), (6, 2), (250, 2)])
@pytest.mark.parametrize(("p", "scale"), [(2, 1e200), (60, 1e-9), (60, 1e9)])
def test_powers_stay_in_range(shape, p, scale, rng):
    (x, y), measure = rng.normal(size=(2, *shape)), hf.measure("wasserstein", p=p)
    found = hf.distance(x * scale, y * scale, measure)
    assert found == approx(hf.distance(x, y, measure) * scale, rel=1e-10, abs=0)


@pytest.mark.parametrize(
    "measure",
    [
        "wasserstein",
        "similarity_distance",
        hf.measure("wasserstein", p=2, ground="manhattan"),
        hf.measure("similarity_distance", ground="manhattan"),
        hf.measure("wasserstein", ground="great_circle"),
        hf.measure("similarity_distance", ground="chebyshev"),
    ],
    ids=repr,
)
def test_searches_among_sets_are_exact(measure, rng):
    sizes = rng.integers(1, 12, 45)
    sets = [hf.PointSet(rng.normal(rng.normal(0, 3, 2), 1, (n, 2)), rng.random(n)) for n in sizes]
    sets += sets[:3]
    naive.assert_verbs_agree(sets[:7], sets[7:], measure)
    naive.assert_verbs_agree(sets, None, measure)
    scores = hf.pairwise(sets, measure=measure)
    assert np.array_equal(scores, scores.T)
    assert not np.diag(scores).any()
    assert (
        hf.paired(sets[:2], sets[2:4], measure)[1]
        == hf.distance(sets[1], sets[3], measure)
        == scores[1, 3]
    )
    assert sum(hf.explain(sets[1], sets[3], measure).shares.values()) == approx(1)


def test_searches_among_samples(rng):
    samples = [rng.integers(0, 9, size) for size in rng.integers(1, 30, 40)]
    naive.assert_verbs_agree(samples, None, "similarity_distance")
    found = hf.transport(samples[0], samples[1]).similarity_distance
    assert hf.distance(samples[0], samples[1], "similarity_distance") == approx(found)


def test_bounds_skip_most_solves(rng, monkeypatch):
    from howfar.solver import dense

    solved, solve_many = [], dense.solve_many
    monkeypatch.setattr(
        dense, "solve_many", lambda *args: solved.append(len(args[1])) or solve_many(*args)
    )
    hf.nearest(
        [rng.normal(rng.normal(0, 5, 2), 1, (10, 2)) for _ in range(300)], measure="emd", k=2
    )
    assert sum(solved) < 300 * 299 / 20


def test_threads_and_memory_change_no_bit(rng):
    x, y = rng.normal(size=(2, 1500, 3))
    with hf.config(threads=1):
        expected = hf.distance(x, y, "similarity_distance")
    with hf.config(threads=3, memory="1MB"):
        assert hf.distance(y, x, "similarity_distance") == expected


def test_cdistance_against_its_definition(rng):
    points = [rng.normal(size=(count, 2)) for count in (30, 24, 30, 12)]
    labels = [rng.integers(0, 3, len(own)) for own in points]
    clusterings = list(map(hf.Clustering, points, labels))
    first, second = (
        [own[tags == tag] for tag in np.unique(tags)]
        for own, tags in zip(points[:2], labels, strict=False)
    )
    costs = np.reshape(
        [ot.emd2([], [], cdist(*two)) for two in itertools.product(first, second)], (len(first), -1)
    )
    a, b = (
        np.array([len(cluster) for cluster in side]) / sum(map(len, side))
        for side in (first, second)
    )
    assert hf.distance(*clusterings[:2], "cdistance") == approx(
        ot.emd2(a, b, costs) / (a @ costs @ b), rel=1e-10
    )
    assert hf.explain(*clusterings[:2], "cdistance").to_polars()["mass"].sum() == approx(1)
    naive.assert_verbs_agree(clusterings, None, "cdistance", k=2)


def test_groups_of_a_table():
    table = pd.DataFrame({"kind": ["b", "a", "b"], "v": [0, 5, 2], "n": [1, 1, 3]})
    groups = hf.PointSet.group(table, by="kind", weights="n")
    assert groups["b"].weights.tolist() == [0.25, 0.75]
    assert hf.pairs(groups, measure="emd", top=1).to_polars().rows() == [("b", "a", 3.5)]


@pytest.mark.parametrize(
    ("longitudes", "middle"), [((178, -176), -179), ((178, 184), 181), ((350, 4), 357)]
)
def test_places_are_mapped_to_their_mean_on_the_sphere(longitudes, middle):
    a = pd.DataFrame({"lon": [179.5], "lat": [50.5]})
    b = pd.DataFrame({"Latitude": 60.0, "Longitude": longitudes})
    bulge = np.degrees(np.arctan(3**0.5 / np.cos(np.radians(middle - longitudes[0]))))
    expected = approx(np.array([[middle, bulge]]))
    assert hf.transport(a, b, "great_circle").mapped == expected
    assert hf.transport(hf.PointSet(a), hf.PointSet(b), "great_circle").mapped == expected
    assert hf.transport([[50, 179]], b.to_numpy(), "geodesic").mapped[:, ::-1] == expected
    b = b.set_axis(["lat", "lon"], axis=1).assign(age=[20.5, 40.5])
    mixed = hf.transport(a.assign(age=25.5), b, "balanced").mapped
    assert mixed == approx(np.array([[middle, bulge, 30.5]]))


def test_mapped_needs_a_flow_and_points():
    moved = hf.transport([[1, 179], [0, 0]], [[2, -179], [2, 179]], "great_circle", mass=0.5)
    assert moved.mapped[0].tolist() == [2, 179]
    assert np.isnan(moved.mapped[1]).all()
    with pytest.raises(hf.HowfarError, match="mapped needs points"):
        _ = hf.transport(cost=[[1, 2]]).mapped


def test_energy_keeps_the_direction_of_its_ground(rng):
    ground = define("uphill", lambda a, b: abs(a - b) + maximum(a - b, 0))
    sets = rng.normal(size=(5, 2)), rng.normal(3, 1, (8, 2))
    for x, y in (sets, sets[::-1]):
        across, left, right = (hf.pairwise(*two, ground).mean() for two in ((x, y), (x, x), (y, y)))
        found = hf.distance(x, y, hf.measure("energy", ground=ground))
        assert found == approx((2 * across - left - right) ** 0.5)


def test_weightless_points_get_duals_when_part_of_the_mass_moves(rng):
    x, y, a = rng.normal(size=(6, 2)), rng.normal(size=(9, 2)), [1, 0, 2, 1, 0, 1]
    u, v = (found := hf.transport(hf.PointSet(x, a), y, mass=0.5)).potentials
    assert (cdist(x, y) - u[:, None] - v).min() >= -1e-12
    assert u @ a / 5 + v.mean() == approx(found.cost + (u.max() + v.max()) / 2)


@pytest.mark.parametrize(("width", "mass"), [(1, 1), (2, 1), (2, 0.5)])
@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_plans_stay_in_range(width, mass, scale, rng):
    x, y = rng.normal(size=(2, 6, width))
    found = hf.transport(x * scale, y * scale, p=3, mass=mass).distance
    assert found == approx(hf.transport(x, y, p=3, mass=mass).distance * scale, rel=1e-10, abs=0)


def test_an_undefined_point():
    sets = {"fine": [[1, 0]], "zero": [[0, 0], [1, 1]]}
    with pytest.warns(hf.HowfarWarning, match="row 'zero' of x"):
        assert np.isnan(hf.pairwise(sets, measure=hf.measure("emd", ground="cosine"))[0, 1])
    with pytest.raises(hf.HowfarError, match="row 0 of b"):
        hf.transport(*sets.values(), ground="cosine")
    clusterings = {name: hf.Clustering(points, range(len(points))) for name, points in sets.items()}
    measure = hf.measure("cdistance", ground="cosine")
    with pytest.warns(hf.HowfarWarning, match="row 'zero' of x"):
        assert np.isnan(hf.pairwise(clusterings, measure=measure)[0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hf.transport([], [1]), "in a, a point set is empty"),
        (lambda: hf.PointSet([1, 2], [1, -1]), "weight of row 1 is -1"),
        (lambda: hf.PointSet([1, 2], [0, 0]), "all the weights are 0"),
        (lambda: hf.PointSet([1, 2], [1]), "2 numbers"),
        (lambda: hf.transport([[1, 2]], [[1, 2, 3]]), "a has 2 columns and b has 3"),
        (lambda: hf.pairwise([[[1, 2]], [[1]]], measure="emd"), "set 1 of x has 1 column"),
        (lambda: hf.pairwise([[1], [2, np.nan]], measure="emd"), "row 1 of set 1"),
        (
            lambda: hf.distance(hf.PointSet([1]), hf.PointSet([2]), "cosine"),
            "compare it by wasserstein",
        ),
        (lambda: hf.distance([1], [2], "cdistance"), "Clustering"),
        (lambda: hf.measure("emd", ground="emd"), "between rows"),
        (lambda: hf.Clustering([1, 2], ["a", None]), "row 1 has no label"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(hf.HowfarError, match=message):
        call()
