"""Learns how much each term should count, so that a row's neighbors share its outcome.

It is neighborhood components analysis with one weight for each term. On a sample, each row's
outcome is foretold by the other rows, of which the nearer count for more. The weights that make the
squared error least are found by L-BFGS.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.encoding.terms import Term
from howfar.errors import HowfarError, Option
from howfar.items.columns import Column, Kind
from howfar.items.records import Records
from howfar.runtime import pool, settings
from howfar.runtime.arrays import Floats, Indices

_MOST_ASKED, _MOST_GAPS = 1000, 60_000_000
_FEWEST_ROWS, _MOST_CLASSES = 10, 10
_RIDGE = 5.0  # over the number of rows, so that a small table earns less trust
_START, _LEAST_WEIGHT, _FARTHEST = 4.0, 1e-3, 1000


def learned_weights(terms: list[Term], rows: Records, outcome: Column) -> Floats:
    """A weight for each term, with a mean of about 1. The same input gives the same weights."""
    from scipy.optimize import minimize

    asked, voters = _sample(outcome, len(terms))
    gaps = _gaps(terms, rows.take(asked), rows.take(voters))
    truth, votes = np.split(_targets(outcome.take(np.append(asked, voters))), [len(asked)])
    barred = np.where(asked[:, None] == voters, np.float32(np.inf), np.float32(0))
    ridge = _RIDGE / len(asked)

    def loss(weights: Floats) -> tuple[float, Floats]:
        pool.checkpoint()
        distances = (weights.astype(np.float32) @ gaps).reshape(barred.shape) + barred
        say = np.exp((distances.min(axis=1, keepdims=True) - distances).clip(min=-60))
        say /= say.sum(axis=1, keepdims=True)
        foretold = say @ votes
        error = foretold - truth
        # A voter who moves away loses say, which helps if its vote adds to the error.
        harm = error @ votes.T - (error * foretold).sum(axis=1, keepdims=True)
        slope = -2 * (gaps @ (say * harm).ravel()) / len(asked)
        total = float((error**2).sum()) / len(asked) + ridge * float(weights @ weights)
        return total, slope + 2 * ridge * weights

    start, bounds = np.full(len(terms), _START / len(terms)), [(0, None)] * len(terms)
    limits = {"maxiter": 40, "ftol": 1e-6}
    weights = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=limits).x
    if not weights.any():
        return np.ones(len(terms))
    # A term that tells nothing still breaks ties.
    return (weights / weights.mean()).round(3).clip(min=_LEAST_WEIGHT)


def _is_quantity(outcome: Column) -> bool:
    if outcome.kind in (Kind.NUMBER, Kind.DATE):
        return len(outcome.factorized()[0]) > _MOST_CLASSES
    return outcome.kind is Kind.ORDERED


def _sample(outcome: Column, terms: int) -> tuple[Indices, Indices]:
    """The rows whose outcome is to be foretold, and those that vote on it."""
    known = np.flatnonzero(~outcome.missing)
    codes = outcome.factorized()[1][known]
    counts = np.bincount(codes)
    has_nothing_shared = counts.max(initial=0) < 2 and not _is_quantity(outcome)
    if len(known) < _FEWEST_ROWS or np.count_nonzero(counts) < 2 or has_nothing_shared:
        raise HowfarError(
            Option("outcome"),
            f" needs at least {_FEWEST_ROWS} rows to learn from, with outcomes that differ and "
            "that some rows share",
        )
    room = min(_MOST_GAPS, settings.current().memory // 8)
    most = min(_MOST_ASKED, max(_FEWEST_ROWS, math.isqrt(2 * room // terms)))
    # A rare outcome is drawn more often, or the sample could miss it.
    reluctance = 1 if _is_quantity(outcome) else np.sqrt(counts[codes])
    draws = np.random.default_rng(0).exponential(size=(2, len(known))) * reluctance
    asked, voters = known[draws.argsort(axis=1)]
    return np.sort(asked[:most]), np.sort(voters[: most // 2])


def _gaps(terms: list[Term], asked: Records, voters: Records) -> NDArray[np.float32]:
    """By term and pair. A missing cell is as far as a row that is picked at random."""
    gaps = np.empty((len(terms), len(asked) * len(voters)), np.float32)
    for row, term in zip(gaps, terms, strict=True):
        scaled = term.gaps(asked, voters).ravel() / (term.mean or 1)
        row[:] = np.where(np.isnan(scaled), 1, scaled.clip(max=_FARTHEST))
    return gaps


def _targets(outcome: Column) -> NDArray[Any]:
    """A column for each class; or for a quantity, its ranks with the variance of two classes."""
    _, codes, counts = np.unique(outcome.values, return_inverse=True, return_counts=True)
    if not _is_quantity(outcome):
        return (codes[:, None] == np.arange(len(counts))).astype(np.float32)
    ranks = (counts.cumsum() - counts / 2)[codes] / len(codes)
    return (ranks * math.sqrt(6)).astype(np.float32)[:, None]
