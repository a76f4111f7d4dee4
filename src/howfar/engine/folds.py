"""Scores rows by a formula, on the vector kernels."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from howfar import pool, settings
from howfar.engine.tiles import SMALL_WORK, Indices, Reducer, Scorer, Scores, Tile
from howfar.kernels import dense
from howfar.kernels.cpu import target
from howfar.kernels.expr import FOLDS, Expr, Parts
from howfar.kernels.jit import Arguments, Kernel, kernel
from howfar.kernels.lower import Widths
from howfar.kernels.sinks import Sink

_NARROW_LANES = 4


class Encoded:
    """One side's items, turned into the arrays that a formula reads, a block at a time."""

    def __init__(self, size: int, encode: Callable[[slice | Indices], Parts], raw_bytes: int):
        self.size, self._encode, self.raw_bytes = size, encode, raw_bytes
        self.in_memory = False

    @classmethod
    def of(cls, parts: Parts) -> "Encoded":
        """Items that are encoded already."""
        encoded = cls(len(parts["values"]), lambda rows: {k: v[rows] for k, v in parts.items()}, 0)
        encoded.in_memory = True
        return encoded

    def __getitem__(self, rows: slice | Indices) -> Parts:
        parts = self._encode(rows)
        return {name: np.require(part, requirements=["C", "A"]) for name, part in parts.items()}

    @cached_property
    def layout(self) -> Parts:
        """The parts with no rows: their widths and types."""
        return self[0:0]

    @cached_property
    def whole(self) -> Parts:
        return self[0 : self.size]


def _named(prefix: str, parts: Parts) -> Parts:
    return {f"{prefix}.{name}": part for name, part in parts.items()}


class FoldScorer(Scorer):
    def __init__(
        self,
        formula: Expr,
        left: Encoded,
        right: Encoded,
        constants: Parts,
        may_narrow: bool = True,
    ) -> None:
        self.formula, self.left, self.right = formula, left, right
        self.shape, self.dtype = (left.size, right.size), formula.dtype
        widths = {name: part.shape[1] for name, part in right.layout.items()}
        self._fixed = _fixed_arguments(widths, constants)
        self._widths = Widths.for_formula(formula, widths)
        self._row_bytes = max(1, sum(widths[k] * part.itemsize for k, part in right.layout.items()))
        self.item_bytes = self._row_bytes + right.raw_bytes // 8
        self.pair_work = _work(formula, widths, set())
        self.column_step = dense.panel_lanes(formula)
        if may_narrow and 4 * self.column_step * self._row_bytes > settings.current().memory:
            self.column_step = _NARROW_LANES

    def _chunk(self) -> int:
        """How many items to encode at once: their temporary copies must fit the cache."""
        room = min(2_100_000, settings.current().memory // (8 * settings.current().threads))
        return max(1, room // max(self._row_bytes, self.right.raw_bytes))

    def prepare(self, columns: slice) -> Parts:
        lanes, count = self.column_step, columns.stop - columns.start
        panels = {
            name: dense.empty_panels(count, part.shape[1], lanes, part.dtype)
            for name, part in self.right.layout.items()
        }

        def pack(span: slice) -> None:
            for name, rows in self.right[span].items():
                dense.pack(rows, panels[name][(span.start - columns.start) // lanes :])

        pool.run(pack, pool.spans(columns.start, columns.stop, -(-self._chunk() // lanes) * lanes))
        return _named("right", panels)

    def tile_kernel(self, sink: type[Sink]) -> Kernel:
        return kernel(dense.write_tiles, self.formula, sink, self.column_step, self._widths)

    def paired_kernel(self) -> Kernel:
        return kernel(dense.write_paired, self.formula, self._widths)

    def scanner(self, tile: Tile, prepared: Parts) -> Callable[[type[Sink], Arguments], None]:
        """A function that runs the tile's kernel into a sink."""
        panels = target().cache_bytes // (self._row_bytes * self.column_step)
        stretch = max(1, panels) * self.column_step
        arguments = {**self._fixed, **prepared, **tile.arguments(), "stretch": stretch}
        arguments |= _named("left", self.left[tile.rows])
        return lambda sink, own: self.tile_kernel(sink)({**arguments, **own})

    def scan(self, tile: Tile, prepared: Parts, reducer: Reducer) -> None:
        reducer.absorb(tile, self.scanner(tile, prepared))

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        out = np.empty(len(rows), self.dtype)
        sides = {"left": (self.left, rows), "right": (self.right, columns)}
        # Where items recur, encoding the whole side once is less work than once for each pair.
        room = settings.current().memory // (8 * max(self._row_bytes, self.right.raw_bytes))
        whole = {
            name: side.whole
            for name, (side, _) in sides.items()
            if side.in_memory or side.size < min(len(rows), room)
        }
        step = max(1, SMALL_WORK // self.pair_work) if len(whole) == 2 else self._chunk()
        pool.run(partial(self._score_span, sides, whole, out), pool.spans(0, len(out), step))
        return out

    def _score_span(
        self,
        sides: dict[str, tuple[Encoded, Indices]],
        whole: dict[str, Parts],
        out: Scores,
        span: slice,
    ) -> None:
        count = span.stop - span.start
        arguments = {**self._fixed, "count": count, "out": out[span]}
        for name, (side, indices) in sides.items():
            chosen = np.ascontiguousarray(indices[span], np.int64)
            arguments |= _named(name, whole[name] if name in whole else side[chosen])
            arguments[f"{name}_rows"] = chosen if name in whole else np.arange(count)
        self.paired_kernel()(arguments)


def terms_by_column(term: Expr, width: int, left: Parts, right: Parts, constants: Parts) -> Scores:
    """The value of a term in each column, for row i of `left` with row i of `right`."""
    widths = {name: part.shape[1] for name, part in left.items()}
    rows = np.arange(len(next(iter(left.values()))))
    out = np.empty((len(rows), width), term.dtype)
    if out.size:
        arguments = _fixed_arguments(widths, constants)
        arguments |= _named("left", left) | _named("right", right) | {"out": out}
        arguments |= {"left_rows": rows, "right_rows": rows, "count": len(rows), "terms": width}
        kernel(dense.write_paired, term, Widths.for_formula(term, widths))(arguments)
    return out


def _fixed_arguments(widths: dict[str, int], constants: Parts) -> dict[str, Any]:
    return {f"width.{k}": width for k, width in widths.items()} | _named("constant", constants)


def _work(node: Expr, widths: dict[str, int], seen: set[str], columns: int = 1) -> int:
    """The operations that one pair takes, leaving out careful paths, which seldom run."""
    if node.key in seen or not node.args:
        return 0
    seen.add(node.key)
    if node.op in FOLDS:
        columns = max(1, widths[node.detail])
    own = 8 if node.op in ("divide", "sqrt") else 1
    own *= columns if node.per_column or node.op in FOLDS else 1
    args = {"patch": node.args[::2], "guard": node.args[:1]}.get(node.op, node.args)
    return own + sum(_work(arg, widths, seen, columns) for arg in args)
