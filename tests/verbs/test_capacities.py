"""Matching within capacities, against a linear program."""

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

import howfar as hf


def optimum(costs, asked, room):
    """The most that can be placed, and its least cost. An infinite cost forbids a pair."""
    n, m = costs.shape
    sums = np.vstack([np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))])
    bounds = [(0, None if allowed else 0) for allowed in np.isfinite(costs).ravel()]
    plan = linprog(
        np.nan_to_num(costs, posinf=0).ravel() - 1e3, sums, np.append(asked, room), bounds=bounds
    ).x
    return plan.sum(), plan @ np.nan_to_num(costs, posinf=0).ravel()


@pytest.mark.parametrize("seed", range(12))
def test_as_much_as_can_be_at_the_least_cost(seed):
    rng = np.random.default_rng(seed)
    people, sites = rng.random((50, 2)).round(1 + seed % 3), rng.random((14, 2)) + seed % 2
    asked, room = (
        rng.integers(0, 9, 50) / (1, 4)[seed > 8],
        rng.integers(0, (12, 70)[seed % 4 > 1], 14),
    )
    regions = rng.integers(0, 1 + seed % 3, 50), rng.integers(0, 1 + seed % 3, 14)
    found = hf.match(people, sites, capacity=room, demand=asked, same=regions)
    costs = np.where(regions[0][:, None] == regions[1], cdist(people, sites), np.inf)
    assert (found.amounts.sum(), found.amounts @ found.distances) == pytest.approx(
        optimum(costs, asked, room)
    )
    assert (np.bincount(found.right, found.amounts, 14) <= room).all()
    assert (np.bincount(found.left, found.amounts, 50) + found.left_over == asked).all()


def test_from_the_command(howfar):
    files = {
        "towns_csv": "town,patients,lat,lon\nA,30,10,20\nB,9,14,20\n",
        "clinics_csv": "clinic,beds,lat,lon\nnear,20,10.5,20\nfar,12,13,20\nshut,-999,10,20\n",
    }
    line = "match towns.csv clinics.csv --demand patients --capacity beds"
    done = howfar(f"{line} --unmatched rest.csv --plot map.png", **files)
    placed = {(row["left"], row["right"]): row["amount"] for row in done.rows}
    assert placed == {("A", "near"): "20", ("A", "far"): "3", ("B", "far"): "9"}
    assert "placed 32 of 39; left over: A" in done.err
    assert "unknown" in done.err
    assert hf.read("rest.csv", id="left").as_typed().rows() == [("A", "7")]
    assert howfar(f"{line} --within 60").column("amount") == ["20"]
    assert howfar(f"{line} -k 2").fails_naming("--demand", "-k")
    assert howfar(f"{line}s").fails_naming("--capacity", "'beds'")
