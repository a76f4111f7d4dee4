"""A logistic regression that is fitted step by step, while its targets change."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from howfar.runtime import pool
from howfar.runtime.arrays import Floats

_PENALTY, _LONGEST_STEP, _PAIRS_AT_ONCE = 0.5, 3, 20_000


def as_odds(log_odds: Floats) -> Floats:
    return np.exp(log_odds.clip(-30, 25))


class Regression:
    """Log odds that start at `prior`, and stay near it where the pairs are too few to say more."""

    def __init__(self, prior: Floats, features: Sequence[Any]) -> None:
        self.features = np.array([np.ones(len(prior), bool), prior / 4, *features], np.float32)
        self._prior, self._coefficients = prior, np.zeros(len(self.features))

    @property
    def log_odds(self) -> Floats:
        return self._prior + self._coefficients.astype(np.float32) @ self.features

    def step_toward(self, chances: Floats) -> None:
        """One step of Newton's method, shortened where it would overshoot."""
        odds = as_odds(self.log_odds)
        fitted = odds / (1 + odds)
        slope = -_PENALTY * self._coefficients
        curvature = _PENALTY * np.eye(len(slope))
        for span in pool.spans(0, len(chances), _PAIRS_AT_ONCE):
            features = self.features[:, span].astype(np.float64)
            slope += features @ (chances[span] - fitted[span])
            features *= np.sqrt(fitted[span] * (1 - fitted[span]))
            curvature += features @ features.T
        step = np.linalg.solve(curvature, slope)
        moved = np.abs(step @ self.features[:, :: 1 + len(chances) // 2000])
        self._coefficients += step / max(1, np.quantile(moved, 0.99) / _LONGEST_STEP)
