"""The arcs between two sides, of which a solver lists only the few that it finds promising."""

from collections.abc import Callable

import numpy as np

from howfar.engine.pricing import Cheapest, shuffled_keys
from howfar.engine.reducers import Listed
from howfar.engine.rules import Rules
from howfar.engine.scorers.base import Scorer
from howfar.engine.tiles import Skip
from howfar.runtime.arrays import Flags, Floats, Indices

_NEAREST, _ADDED, _AT_RANDOM = 10, 6, 2


class Candidates:
    """Listed arcs, and the means to price all the others. `scorer` gives the costs under rules."""

    def __init__(self, scorer: Callable[[Rules], Scorer], rules: Rules, each: int = 1) -> None:
        """`each` is how many arcs of one row a plan may well use."""
        self._scorer, self.rules, self._each = scorer, rules, each
        self.shape = len(rules.same[0]), len(rules.same[1])
        self._listing = scorer(rules)
        self._keys = shuffled_keys(self.shape[0], 0), shuffled_keys(self.shape[1], 1)
        self.rows, self.columns, self.costs = (
            np.empty(0, np.int64),
            np.empty(0, np.int64),
            np.empty(0),
        )
        self._known = np.empty(0, np.int64)
        self.undefined = np.full(self.shape[0], -1)
        """For each row, a column with which it has no cost, or -1."""
        self._floors = np.full(self.shape[0], -np.inf)
        """No arc of the row that is not listed costs less."""

    def add(self, rows: Indices, columns: Indices) -> int:
        """List those that the rules allow and that have a finite cost. Returns how many are new."""
        allowed = self.rules.allow(rows, columns)
        keys = np.unique(rows[allowed] * self.shape[1] + columns[allowed])
        keys = keys[np.append(self._known, -1)[self._known.searchsorted(keys)] != keys]
        self._known = np.sort(np.append(self._known, keys), kind="stable")
        rows, columns = np.divmod(keys, self.shape[1])
        costs = self._listing.paired(rows, columns).astype(np.float64)
        finite = np.isfinite(costs)
        self.rows, self.columns = (
            np.append(self.rows, rows[finite]),
            np.append(self.columns, columns[finite]),
        )
        self.costs = np.append(self.costs, costs[finite])
        return int(finite.sum())

    def _cheapest(self, rules: Rules, ceilings: Floats, duals: Floats, count: int) -> Listed:
        scorer = self._scorer(rules)
        reducer = Cheapest(ceilings, duals, min(count, self.shape[1]), scorer.dtype, self._keys)
        np.maximum(self.undefined, scorer.run(reducer, Skip.NOTHING), out=self.undefined)
        return reducer.found()

    def add_nearest(self, ceiling: float = np.inf) -> None:
        count = _NEAREST + 2 * (self._each - 1)
        rows, columns, costs = self._cheapest(
            self.rules, np.full(self.shape[0], ceiling), np.zeros(self.shape[1]), count
        )
        self.add(rows, columns)
        self._floors[rows] = costs  # the last of each row stays
        self._floors[np.bincount(rows, minlength=self.shape[0]) < count] = ceiling

    def add_at_random(self) -> None:
        """Far arcs let the first plan reach everywhere, so that its duals are roughly right."""
        generator, rows, columns = np.random.default_rng(0), [], []
        for block in self.rules.blocks():
            count = max(len(block.rows) * self._each, min(len(block.columns), 4 * len(block.rows)))
            for _ in range(_AT_RANDOM):
                rows.append(np.resize(block.rows, count))
                columns.append(np.resize(generator.permutation(block.columns), count))
        if rows:
            self.add(np.concatenate(rows), np.concatenate(columns))

    def add_between(self, rows: Flags, columns: Flags) -> int:
        """Some arcs from these rows to these columns, if there are any."""
        ceilings, duals = np.full(self.shape[0], np.inf), np.zeros(self.shape[1])
        found = self._cheapest(self.rules.only(rows, columns), ceilings, duals, _ADDED + self._each)
        return self.add(*found[:2])

    def add_violated(self, u: Floats, v: Floats, slack: float) -> int:
        """Some arcs with cost - u - v below -slack, if there are any."""
        u, v = u + v.max(), v - v.max()
        ceilings = u - (slack + 4e-16 * np.abs(u))
        doubtful = ceilings > self._floors
        if not doubtful.any():
            return 0
        return self.add(
            *self._cheapest(self.rules.only(doubtful), ceilings, v, _ADDED + self._each)[:2]
        )
