"""What large problems bring in, on small ones: the tour, regions, cells and light points."""

import numpy as np
import ot
import pytest
from numpy.testing import assert_array_equal
from pytest import approx  # noqa: PT013
from test_point_sets import HARD, certified

import howfar as hf
from howfar.core import compiled
from howfar.solver import collection as light
from howfar.solver import ground as grounds
from howfar.solver import multiscale, simplex


@pytest.fixture
def large(monkeypatch):
    """Every problem counts as large. Gives the names of the steps that ran."""
    ran = set()
    for owner, name in (
        (simplex, "tour_of"),
        (multiscale, "optimize_regions"),
        (grounds, "plane_tree"),
    ):
        step = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, name=name, step=step: ran.add(name) or step(*a))
    monkeypatch.setattr(simplex, "_TOUR_NODES", 100)
    monkeypatch.setattr(simplex, "_TOUR_SHIFTS", -1)
    monkeypatch.setattr(multiscale, "_FEWEST_SOURCES", 64)
    monkeypatch.setattr(multiscale, "_SMALLEST_REGION", 16)
    monkeypatch.setattr(grounds, "_CELL_PAIRS", 1)
    monkeypatch.setattr(grounds, "_MOST_SHARE", 9)
    return ran


@pytest.mark.parametrize("kind", [kind for kind in HARD if kind not in ("weighted", "line")])
@pytest.mark.parametrize("p", [1, 2])
def test_hard_inputs(kind, p, rng, large):
    (x, a), (y, b) = HARD[kind](rng, 900), HARD[kind](rng, 700)
    certified(x, y, a, b, p=p)
    assert large >= (
        {"tour_of", "plane_tree"} | ({"optimize_regions"} if p == 2 and a is None else set())
    )


@pytest.mark.parametrize(
    ("ground", "p"),
    [
        ("euclidean", 1.5),
        ("euclidean", 3),
        ("manhattan", 1),
        ("manhattan", 2),
        ("sqeuclidean", 1),
        ("great_circle", 1),
        ("great_circle", 2),
        ("geodesic", 1),
    ],
)
def test_cells_under_each_convex_ground(ground, p, rng, large):
    x, y = np.split(rng.uniform([-90, -180], [90, 180], (1000, 2)), [600])
    y[:200] /= 20
    found = certified(x, y, rng.random(600), None, ground, p)
    assert "plane_tree" in large
    assert found.cost > 0


@pytest.mark.parametrize("shift", [[0.3, 0], [9, -4], [1e6, 1e6]])
def test_against_pot_on_any_number_of_threads(shift, rng, large):
    x, y = rng.normal(size=(800, 2)), rng.normal(size=(800, 2)) + shift
    for p in (1, 2):
        costs = hf.pairwise(x, y) ** p
        with hf.config(threads=1):
            alone = hf.transport(x, y, p=p)
        with hf.config(threads=3):
            assert_array_equal(hf.transport(x, y, p=p).potentials, alone.potentials)
        assert alone.cost == approx(ot.emd2([], [], costs, numItermax=10**7), rel=1e-10)


def test_a_remote_point_costs_no_accuracy(rng, large):
    x, y = rng.normal(size=(2, 600, 2))
    near = hf.transport(x, y).cost
    x, y = (np.vstack([side, [1e9, 1e9]]) for side in (x, y))
    assert hf.transport(x, y).cost == approx(near * 600 / 601, rel=1e-10)


def test_matching_and_part_of_the_mass_run_on_the_tour(rng, request):
    x, y = rng.normal(size=(300, 3)), rng.normal(size=(400, 3))
    expected = hf.match(x, y).distances.sum(), hf.transport(x, y, mass=0.6).cost
    ran = request.getfixturevalue("large")
    assert (hf.match(x, y).distances.sum(), hf.transport(x, y, mass=0.6).cost) == approx(
        expected, rel=1e-10
    )
    assert "tour_of" in ran


@pytest.mark.parametrize("ground", ["euclidean", "chebyshev"])
@pytest.mark.parametrize(("centre", "solves"), [((17, 15), 1), ((8, 9 + 1e-9), 2)])
def test_tails_join_the_plan_afterward_unless_they_could_matter(
    centre, solves, ground, monkeypatch
):
    pixels = np.argwhere(np.ones((25, 25))).astype(float)
    a, b = (np.exp(-((pixels - at) ** 2).sum(axis=1) / 3) for at in ((8, 9), centre))
    calls, solve = [], multiscale.solve
    monkeypatch.setattr(multiscale, "solve", lambda *given: calls.append(1) or solve(*given))
    found = certified(pixels, pixels, a, b, ground)
    assert len(calls) == 2 * solves  # `certified` solves twice
    monkeypatch.setattr(light, "_LIGHT", 0)
    assert found.cost == approx(
        hf.transport(hf.PointSet(pixels, a), hf.PointSet(pixels, b), ground).cost, rel=1e-10
    )


def test_the_naive_cost_waits_until_it_is_asked_for(rng, monkeypatch):
    calls, mean_costs = [], grounds.Ground.mean_costs
    monkeypatch.setattr(grounds.Ground, "mean_costs", lambda *a: calls.append(1) or mean_costs(*a))
    x, y = rng.normal(size=(2, 300, 2))
    found = hf.transport(x, y)
    assert (found.cost > 0, found.plan.nnz, calls) == (True, 300, [])
    assert hf.transport(x, y, p=2).naive_cost == approx(hf.pairwise(x, y, "sqeuclidean").mean())
    assert not calls
    assert found.naive_cost == approx(hf.pairwise(x, y).mean())
    assert calls


@pytest.mark.parametrize("p", [1, 2, 1.5])
@pytest.mark.parametrize("width", [1, 2])
def test_a_small_job_has_the_same_bits_without_compiling(width, p, rng):
    sets = [
        hf.PointSet(rng.normal(size=(size, width)), weights)
        for size, weights in ((7, None), (9, rng.random(9)), (5, None), (4, [1, 1e-30, 3, 2]))
    ]
    measure = hf.measure("wasserstein", p=p)

    def answers():
        found = hf.transport(*sets[:2], p=p), hf.transport(*sets[1:3], p=p, mass=0.5)
        matrices = (
            hf.pairwise(sets, measure=measure),
            hf.nearest(sets, measure="similarity_distance", k=2).distances,
        )
        return [one.tolist() for one in matrices], [
            (one.cost, one.potentials[0].tolist()) for one in found
        ]

    expected = answers()
    with compiled.interpreted():
        assert answers() == expected
