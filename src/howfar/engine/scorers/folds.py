"""Scores rows by a formula, on the vector kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Indices, Scores
from howfar.engine.best import Best
from howfar.engine.kernels import dense
from howfar.engine.kernels.dense import empty_panels, pack
from howfar.engine.kernels.expr import FOLDS, Expr, Parts
from howfar.engine.kernels.jit import kernel, target
from howfar.engine.kernels.lower import Widths
from howfar.engine.reducers import SMALL_WORK, Reducer, Scan, Skip, Tile
from howfar.engine.scorers.base import TileScorer, all_scores
from howfar.engine.sides import CACHED_BYTES, DenseSide, named, widths_of

_NARROW_LANES, _MANY_ROWS = 4, 5000
_SORTED_ROWS, _SAMPLE_STRIDE = 200, 12
_studied: dict[tuple[Any, ...], tuple[Widths, int]] = {}


class FoldScorer(TileScorer):
    """Scores every pair of dense rows, in tiles of the vector kernel."""

    def __init__(
        self,
        formula: Expr,
        left: DenseSide,
        right: DenseSide,
        constants: Parts,
        may_narrow: bool = True,
        streams: bool = True,
    ) -> None:
        self.formula, self.left, self.right, self.constants = formula, left, right, constants
        self.shape, self.dtype = (left.size, right.size), formula.dtype
        widths = widths_of(right.layout)
        self._fixed = named("width", widths) | named("constant", constants)
        self._widths, self.pair_work = _widths_and_work(formula, widths)
        self._row_bytes = max(1, right.item_bytes)
        self.item_bytes = self._row_bytes + right.raw_bytes // 8
        self.column_step = dense.panel_lanes(formula)
        while may_narrow and left.size > _MANY_ROWS and self.column_step >= max(16, 2 * right.size):
            self.column_step //= 2
        # Packing a row costs more than scoring it once where it lies.
        is_read_once = left.size == 1 and right.size > _MANY_ROWS and not right.lasting
        self._streams = streams and may_narrow and is_read_once
        self.fuses = not self._streams
        if may_narrow and 4 * self.column_step * self._row_bytes > resources.current().memory:
            self.column_step = _NARROW_LANES

    def _chunk(self) -> int:
        """How many items to encode at once: their temporary copies must fit the cache."""
        room = min(CACHED_BYTES, resources.current().memory // (8 * resources.current().threads))
        return max(1, room // max(self._row_bytes, self.right.raw_bytes))

    def run(self, reducer: Reducer, skip: Skip) -> Indices:
        if (quota := reducer.row_quota) and reducer.takes_ceilings and self._is_sorted(quota):
            # In sorted rows each column beats the last, and goes through the heap. The best of a
            # sample tell beforehand what is of no use.
            columns = np.arange(0, self.shape[1], _SAMPLE_STRIDE)
            sample = self.between(self.left, self.right.take(columns))
            best = Best(sample.shape, quota, self.dtype)
            sample.run(best, skip.among(np.arange(self.shape[0]), columns))
            last = best.by_row()[1][:, -1]
            reducer.start_from(np.where(np.isnan(last), np.inf, last))
        return super().run(reducer, skip)

    def between(self, left: DenseSide, right: DenseSide) -> "FoldScorer":
        """The same formula, for other sides."""
        return FoldScorer(self.formula, left, right, self.constants, streams=self._streams)

    def for_rows(self, rows: Indices) -> "FoldScorer":
        return self.between(self.left.take(rows), self.right)

    def _is_sorted(self, quota: int) -> bool:
        """Whether a row's scores follow a trend along the right side."""
        count, columns = self.shape
        is_large = count >= _SORTED_ROWS and count * columns >= SMALL_WORK
        if not is_large or columns < 4 * _SAMPLE_STRIDE * quota:
            return False
        with np.errstate(all="ignore"):
            scores = all_scores(self.between(self.left.sample(4), self.right.sample(128)))
            next_gaps, far_gaps = (
                np.abs(scores - np.roll(scores, lag, axis=1)).sum() for lag in (1, 47)
            )
        return bool(next_gaps < 0.7 * far_gaps)

    def prepare(self, columns: slice) -> Parts:
        return {} if self._streams else self.panels(columns)

    def panels(self, columns: slice) -> Parts:
        if not self.right.lasting:
            return self._packed(columns)
        build = partial(self._packed, slice(0, self.shape[1]))
        whole = self.right.cache.once(("panels", self.column_step), build)
        return {name: part[columns.start // self.column_step :] for name, part in whole.items()}

    def _packed(self, columns: slice) -> Parts:
        lanes, count = self.column_step, columns.stop - columns.start
        panels = {
            name: empty_panels(count, part.shape[1], lanes, part.dtype)
            for name, part in self.right.layout.items()
        }

        def fill(span: slice) -> None:
            for name, rows in self.right[span].items():
                pack(rows, panels[name][(span.start - columns.start) // lanes :])

        step = -(-self._chunk() // lanes) * lanes
        resources.run(fill, resources.spans(columns.start, columns.stop, step))
        return named("right", panels)

    def scanner(self, tile: Tile, prepared: Parts) -> Scan:
        panels = target().cache_bytes // (self._row_bytes * self.column_step)
        arguments = self._fixed | prepared | named("left", self.left[tile.rows])
        arguments["stretch"] = max(1, panels) * self.column_step
        choices = self.formula, self.column_step, self._widths
        return tile.scanner(arguments, dense.write_tiles, *choices)

    def scan(self, tile: Tile, prepared: Parts, reducer: Reducer) -> None:
        if not self._streams:
            reducer.absorb(tile, self.scanner(tile, prepared))
            return
        rows, columns = tile.every_pair()
        scores = np.empty(len(rows), self.dtype)
        sides = self.left[:1], self.right[tile.columns]
        places = rows, columns - tile.columns.start
        paired_call(self.formula, self.constants, sides, places, scores)()
        reducer.deliver(tile, rows, columns, scores)

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        out = np.empty(len(rows), self.dtype)
        # Where items recur, encoding the whole side once is less work than once for each pair.
        room = resources.current().memory // (8 * max(self._row_bytes, self.right.raw_bytes))
        sides = self.left, self.right
        whole = [s.whole if s.size < min(len(rows), room) or s.is_a_view else None for s in sides]

        def score(span: slice) -> None:
            chosen = rows[span], columns[span]
            parts = [whole[at] or sides[at][chosen[at]] for at in (0, 1)]
            places = [chosen[at] if whole[at] else np.arange(len(chosen[at])) for at in (0, 1)]
            paired_call(self.formula, self.constants, parts, places, out[span])()

        step = max(1, SMALL_WORK // self.pair_work) if all(whole) else self._chunk()
        resources.run(score, resources.spans(0, len(out), step))
        return out


def listed_pairs(rows: Indices, columns: Indices, out: Scores) -> dict[str, Any]:
    """The arguments of a kernel that scores these pairs into `out`."""
    rows, columns = (np.ascontiguousarray(indices, np.int64) for indices in (rows, columns))
    return {"left_rows": rows, "right_rows": columns, "count": len(out), "out": out}


def paired_call(
    formula: Expr, constants: Parts, sides: Sequence[Parts], pairs: Sequence[Indices], out: Scores
) -> Callable[[], None]:
    """Fills `out` with the scores of listed pairs, or for a term, with a row for each pair."""
    (left, right), (rows, columns) = sides, pairs
    widths = widths_of(left | right)
    arguments = named("width", widths) | named("constant", constants) | {"terms": out.shape[-1]}
    arguments |= named("left", left) | named("right", right) | listed_pairs(rows, columns, out)
    known, _ = _widths_and_work(formula, widths)
    return kernel(dense.write_paired, formula, known).bound(arguments)


def terms_call(
    term: Expr, left: Parts, right: Parts, constants: Parts, out: Scores
) -> Callable[[], None]:
    """Fills `out` with a term's value in each column, for row i of `left` with row i of `right`."""
    return paired_call(term, constants, (left, right), [np.arange(len(out))] * 2, out)


def terms_by_column(term: Expr, width: int, left: Parts, right: Parts, constants: Parts) -> Scores:
    out = np.empty((len(next(iter(left.values()))), width), term.dtype)
    if out.size:
        terms_call(term, left, right, constants, out)()
    return out


def _widths_and_work(formula: Expr, widths: dict[str, int]) -> tuple[Widths, int]:
    """What the kernel is told of these widths, and the work of a pair. Small calls repeat them."""
    key = formula.key, *widths.items()
    if key not in _studied:
        _studied[key] = Widths.for_formula(formula, widths), max(1, _work(formula, widths, set()))
    return _studied[key]


def _work(node: Expr, widths: dict[str, int], seen: set[str], columns: int = 1) -> int:
    """The operations that one pair takes, leaving out careful paths, which seldom run."""
    if node.key in seen or not node.args:
        return 0
    seen.add(node.key)
    if node.op in FOLDS:
        columns = max(1, widths[node.detail])
    own = 8 if node.op in ("truediv", "sqrt") else 1
    own *= columns if node.per_column or node.op in FOLDS else 1
    args = {"patch": node.args[::2], "guard": node.args[:1]}.get(node.op, node.args)
    return own + sum(_work(arg, widths, seen, columns) for arg in args)
