"""The chance of each link between two tables, where a record has at most one partner.

That rule is what makes learning without labels possible. A candidate whose record surely has
another partner shows what a false link looks like. So the regression and the chances are improved
in turn, each from the other.
"""

from collections.abc import Callable

import numpy as np

from howfar.linkage.evidence import PairEvidence
from howfar.linkage.regression import Regression, as_odds
from howfar.runtime.arrays import Floats

_ROUNDS, _SWEEPS, _SETTLED = 20, 3, 5e-4
_SLACK = 3  # how far the log odds may pass those that the fields' own weights give


def chances(evidence: PairEvidence, advance: Callable[[float], None]) -> Floats:
    """For each pair. Those of one record add up to 1 at most."""
    sizes, crowding = np.array(evidence.records.sizes), evidence.crowding(range(2, 6))
    numbers = evidence.numbers - 0.3 * evidence.have_numbers
    # The starting point: far more alike than the other candidates, and agreeing on any numbers.
    prior = 17 * evidence.trigrams - 14 * crowding + 7 * numbers - 6
    competition = _Competition(evidence)
    found = competition.chances(prior)
    regression = Regression(prior - 1.5, [*evidence.features(), 4 * crowding])
    ceiling = evidence.weights.sum(axis=0) + _SLACK + evidence.extra_words
    for done in range(_ROUNDS):
        for _ in range(1 if done else 3):
            regression.step_toward(found)
        links = found.sum()
        share_of_pairs = (links + sizes.min() / 10 + 1) / sizes.prod()
        log_odds = np.minimum(regression.log_odds, ceiling + np.log(share_of_pairs))
        # The regression is over all pairs. Between two records that are both free, odds are higher.
        free = ((sizes - links).clip(0) + 2) / (sizes + 2)
        before, found = found, competition.chances(log_odds - np.log(free.prod()))
        advance(1 / _ROUNDS)
        if np.abs(found - before).sum() < _SETTLED * links:
            break
    return competition.chances(log_odds - np.log(free.prod()), 5 * _SWEEPS)


class _Competition:
    """Belief propagation over one-to-one matchings, after Williams and Lau (2014)."""

    def __init__(self, evidence: PairEvidence) -> None:
        self._left, self._right = evidence.first, evidence.second
        self._is_free = np.ones(len(self._left))
        """For each pair, the chance that no other record takes its right one."""

    def chances(self, log_odds: Floats, sweeps: int = _SWEEPS) -> Floats:
        odds, left, right = as_odds(log_odds), self._left, self._right
        for _ in range(sweeps):
            options = odds * self._is_free
            claims = odds / (1 + np.bincount(left, options)[left] - options)
            self._is_free = 1 / (1 + np.bincount(right, claims)[right] - claims)
        options = odds * self._is_free
        from_the_left = options / (1 + np.bincount(left, options)[left])
        return np.minimum(from_the_left, claims / (1 + np.bincount(right, claims)[right]))
