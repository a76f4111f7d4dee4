"""Learns the weight of each term of `balanced` from an outcome."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.encoders import Aligned
from howfar.core import resources
from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Option, counted
from howfar.data.collecting import as_column
from howfar.data.columns import Column, Kind
from howfar.data.records import Records

if TYPE_CHECKING:
    from howfar.catalogue.balanced import Term


_MOST_QUERIES, _MOST_GAPS = 1000, 60_000_000
_FEWEST_ROWS, _MOST_CLASSES = 10, 10
_RIDGE = 5.0  # over the number of rows, so that a small table earns less trust
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)
_START, _LEAST_WEIGHT, _FARTHEST = 4.0, 1e-3, 1000


def _outcome_of(aligned: Aligned) -> Column:
    outcome, size = aligned.options["outcome"], len(aligned.learn_from("its weights"))
    if np.isscalar(outcome):
        raise HowfarError(
            f"{Option('outcome')} names a column, which these items lack; give a value for each row"
        )
    column = as_column(outcome, Option("outcome"))
    if len(column) != size:
        raise HowfarError(
            f"{Option('outcome')} has {counted(len(column), 'value')} for the "
            f"{counted(size, 'row')} searched"
        )
    return column


def learned_weights(terms: list["Term"], rows: Records, aligned: Aligned) -> Floats:
    """A weight for each term, with a mean of about 1. The same input gives the same weights.

    The aim is that a row's neighbors share its outcome. This is neighborhood components analysis
    with one weight for each term. On a sample, each row's outcome is foretold by the other rows, of
    which the nearer count for more. L-BFGS finds the weights that make the squared error least.
    """
    from scipy.optimize import minimize

    outcome = _outcome_of(aligned)
    queries, voters = _sample(outcome, len(terms), _order_by_content(terms, rows, outcome))
    gaps = _gaps(terms, rows.take(queries), rows.take(voters))
    truth, votes = np.split(_targets(outcome.take(np.append(queries, voters))), [len(queries)])
    barred = np.where(queries[:, None] == voters, np.float32(np.inf), np.float32(0))
    ridge = _RIDGE / len(queries)

    def loss(weights: Floats) -> tuple[float, Floats]:
        resources.checkpoint()
        distances = (weights.astype(np.float32) @ gaps).reshape(barred.shape) + barred
        say = np.exp((distances.min(axis=1, keepdims=True) - distances).clip(min=-60))
        say /= say.sum(axis=1, keepdims=True)
        foretold = say @ votes
        error = foretold - truth
        # A voter who moves away loses say, which helps if its vote adds to the error.
        harm = error @ votes.T - (error * foretold).sum(axis=1, keepdims=True)
        slope = -2 * (gaps @ (say * harm).ravel()) / len(queries)
        total = float((error**2).sum()) / len(queries) + ridge * float(weights @ weights)
        return total, slope + 2 * ridge * weights

    start, bounds = np.full(len(terms), _START / len(terms)), [(0, None)] * len(terms)
    limits = {"maxiter": 40, "ftol": 1e-6}
    weights = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=limits).x
    if not weights.any():
        return np.ones(len(terms))
    # A term that tells nothing still breaks ties.
    return (weights / weights.mean()).round(3).clip(min=_LEAST_WEIGHT)


def _order_by_content(terms: list["Term"], rows: Records, outcome: Column) -> Indices:
    """The rows in an order that does not depend on where they stand, on units, or on codes.

    A number goes by its rank, and a category by how many rows have it.
    """
    keys = np.zeros(len(outcome), np.uint64)
    columns = [(rows.column(term.positions[0]), term.is_category) for term in terms]
    for column, is_category in [*columns, (outcome, outcome.kind is Kind.TEXT)]:
        codes = column.factorized()[1] + 1
        counts = np.bincount(codes)
        traits = (counts if is_category else counts.cumsum())[codes] * (codes > 0)
        mixed = (traits * 1_000_003 + np.count_nonzero(counts)).astype(np.uint64) * _SCRAMBLER
        keys += (mixed ^ (mixed >> np.uint64(29))) * _SCRAMBLER
    return np.argsort(keys, kind="stable")


def _is_quantity(outcome: Column) -> bool:
    if outcome.kind in (Kind.NUMBER, Kind.DATE):
        return len(outcome.factorized()[0]) > _MOST_CLASSES
    return outcome.kind is Kind.ORDERED


def _sample(outcome: Column, terms: int, order: Indices) -> tuple[Indices, Indices]:
    """The rows whose outcome is to be foretold, and those that vote on it."""
    known = order[~outcome.missing[order]]
    codes = outcome.factorized()[1][known]
    counts = np.bincount(codes)
    has_nothing_shared = counts.max(initial=0) < 2 and not _is_quantity(outcome)
    if len(known) < _FEWEST_ROWS or np.count_nonzero(counts) < 2 or has_nothing_shared:
        raise HowfarError(
            f"{Option('outcome')} needs at least {_FEWEST_ROWS} rows to learn from, with outcomes "
            "that differ and that some rows share"
        )
    room = min(_MOST_GAPS, resources.current().memory // 8)
    most = min(_MOST_QUERIES, max(_FEWEST_ROWS, math.isqrt(2 * room // terms)))
    # A rare outcome is drawn more often, or the sample could miss it.
    reluctance = 1 if _is_quantity(outcome) else np.sqrt(counts[codes])
    draws = np.random.default_rng(0).exponential(size=(2, len(known))) * reluctance
    queries, voters = known[draws.argsort(axis=1)]
    return queries[:most], voters[: most // 2]


def _gaps(terms: list["Term"], queries: Records, voters: Records) -> NDArray[np.float32]:
    """The scaled gaps by term and pair. A missing cell is as far as a row picked at random."""
    gaps = np.empty((len(terms), len(queries) * len(voters)), np.float32)
    for row, term in zip(gaps, terms, strict=True):
        scaled = term.gaps(queries, voters).ravel() / (term.mean or 1)
        row[:] = np.where(np.isnan(scaled), 1, scaled.clip(max=_FARTHEST))
    return gaps


def _targets(outcome: Column) -> NDArray[Any]:
    """A column for each class; or for a quantity, its ranks with the variance of two classes."""
    _, firsts, codes, counts = np.unique(outcome.values, True, True, True)
    if not _is_quantity(outcome):
        return (codes[:, None] == codes[np.sort(firsts)]).astype(np.float32)
    ranks = (counts.cumsum() - counts / 2)[codes] / len(codes)
    return (ranks * math.sqrt(6)).astype(np.float32)[:, None]
