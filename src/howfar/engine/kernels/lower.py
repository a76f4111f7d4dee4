"""A formula as vector instructions.

Each lane holds one pair, and a fold visits that pair's columns in order. No instruction mixes
lanes or is reordered, so a pair's result does not depend on the tile, or on the kernel, it is in.
"""

import operator
from collections import ChainMap
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from howfar.engine.kernels.expr import FOLDS, HALVED_WORDS, End, Expr, maximum, multiply_add, where
from howfar.engine.kernels.jit import target
from howfar.engine.kernels.program import Program, Value, any_lane, llvm_type, pair_products
from howfar.engine.kernels.sinks import Sink

Reader = Callable[[End, str, np.dtype[Any], int, Value], Value]
"""Loads (side, part, dtype, row of the tile, column): a vector, or a scalar for all its lanes."""

# How many columns an accumulator of each type may take before it is emptied into a wider total:
# floats would lose digits, and small integers would overflow.
BLOCK_COLUMNS = {"float32": 128, "float64": 2048, "uint8": 255, "uint16": 65535}
_UNROLLED = 4  # columns in one turn of a short loop

_INTRINSICS = ("fabs", "sqrt", "ctpop", "fmuladd")
_BYTE_STEPS = {  # by the bits of a register: the sums of two products, and of two such sums
    256: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    512: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
}


class Widths(NamedTuple):
    """What a kernel is told about the widths of its parts when it is compiled."""

    blocked: bool = False
    """Whether a sum is long enough to need blocks."""
    known: tuple[tuple[str, int], ...] = ()
    """Planes and spaces get code of their own, without a loop."""

    @classmethod
    def for_formula(
        cls, formula: Expr, widths: dict[str, int], unrolled: Container[int] = (2, 3)
    ) -> "Widths":
        folds = formula.folds
        blocked = any(widths[part] > BLOCK_COLUMNS.get(dtype, 2**31) for part, dtype in folds)
        short = {part for part, dtype in folds if widths[part] in unrolled and "float" in dtype}
        return cls(blocked, tuple((part, widths[part]) for part in sorted(short)))

    def of(self, program: Program, part: str) -> Value:
        known = dict(self.known)
        return program.value(known[part]) if part in known else program.integer(f"width.{part}")


ANY_WIDTHS = Widths()


class Lowering:
    """Writes formulas into a program, for a tile of `rows` vectors of `lanes` pairs each."""

    def __init__(
        self,
        program: Program,
        read: Reader,
        lanes: int = 1,
        rows: int = 1,
        widths: Widths = ANY_WIDTHS,
    ) -> None:
        self.program, self.read = program, read
        self.rows, self.lanes, self.widths = range(rows), lanes, widths
        self.known: ChainMap[tuple[str, int], Value] = ChainMap()
        self.column = program.value(0)

    def tile(self, formula: Expr) -> list[Value]:
        return [self._value(formula, row) for row in self.rows]

    @contextmanager
    def scores(self, formula: Expr) -> Iterator[list[Value]]:
        """A block that has the tile's scores. Under a guard, it runs only if it is needed."""
        if formula.op != "guard":
            yield self.tile(formula)
            return
        with self.program.when(any_lane(self.tile(formula.args[0])), likely=False):
            yield self.tile(formula.args[1])

    @contextmanager
    def each_column(self, term: Expr, width: Value) -> Iterator[tuple[Value, list[Value]]]:
        """A loop that yields each column, and the term's value in it."""
        self.hoist([term], set())
        with self.program.loop(0, width) as self.column, self._scope():
            yield self.column, self.tile(term)

    @contextmanager
    def _scope(self) -> Iterator[None]:
        """Values made in a loop or a branch do not exist after it."""
        self.known = self.known.new_child()
        yield
        self.known = self.known.parents

    def _value(self, node: Expr, row: int) -> Value:
        if node.op == "guard":  # only `scores` has a use for the condition
            return self._value(node.args[1], row)
        row = row if any(side == "left" for side, _ in node.reads) else 0
        if (node.key, row) not in self.known:
            if node.op in (*FOLDS, "patch"):
                vectors = self._patch(node) if node.op == "patch" else self._fold(node)
                self.known.update({(node.key, at): vector for at, vector in enumerate(vectors)})
            else:
                args = [self._value(arg, row) for arg in node.args]
                made = self._operate(node, args) if args else self._leaf(node, row)
                self.known[node.key, row] = made.spread(self.lanes)
        return self.known[node.key, row]

    def _leaf(self, node: Expr, row: int) -> Value:
        column = self.column if node.per_column else self.program.value(0)
        if node.op in ("cell", "item"):
            return self.read(node.detail[0], node.detail[1], node.dtype, row, column)
        if node.op == "constant":
            return self.program.value(node.detail, node.dtype)
        return self.program.array(f"constant.{node.detail}", node.dtype)[column]

    def _operate(self, node: Expr, args: list[Value]) -> Value:
        kind = node.args[0].dtype.kind
        if node.op == "pair_products":
            return pair_products(*(words.view(np.int16) for words in args))
        if node.op == "byte_products":
            return self._byte_products(*args, in_halves=node.detail is not None)
        if node.op == "where":
            return Value.choose(*args)
        if node.op == "view":
            return args[0].view(node.dtype)
        if node.op == "cast":
            return args[0].astype(node.dtype, is_signed=kind == "i")
        if node.op in _INTRINSICS:
            return self.program.math(node.op, *args)
        if node.op in ("lt", "le") and kind in "ub":
            sign = "<" if node.op == "lt" else "<="
            return args[0].emit("icmp_unsigned", sign, args[0].llvm, args[1].llvm)
        return (Value.equals if node.op == "eq" else getattr(operator, node.op))(*args)

    def _byte_products(self, *operands: Value, in_halves: bool) -> Value:
        """LLVM does not find these instructions by itself, and takes them a register at a time."""
        call, cpu = self.program.intrinsic, target()
        bits, count = 8 * cpu.register_bytes, cpu.register_bytes // 4
        words, shorts = llvm_type(np.int32, count), llvm_type(np.int16, 2 * count)
        by_twos, by_fours = _BYTE_STEPS[bits]

        def in_register(first: int) -> Value:
            lanes = [(first + lane) % self.lanes for lane in range(count)]
            unsigned, signed, total = (operand.pick(lanes) for operand in operands)
            if cpu.has_byte_sums:
                return call(f"llvm.x86.avx512.vpdpbusd.{bits}", words, total, unsigned, signed)
            twos = call(by_twos, shorts, unsigned.view(np.int8), signed.view(np.int8))
            if in_halves:
                return (total.view(np.int16) + twos).view(np.int32)
            return total + call(by_fours, words, twos, shorts(1))

        pieces = [in_register(first) for first in range(0, self.lanes, count)]
        while len(pieces) > 1:
            count *= 2
            pieces = [
                pieces[at].pick(range(count), pieces[at + 1]) for at in range(0, len(pieces), 2)
            ]
        return pieces[0].pick(range(self.lanes))

    def _patch(self, node: Expr) -> list[Value]:
        condition, careful, quick = node.args
        masks, defaults = self.tile(condition), self.tile(quick)
        places = [self.program.variable(vector) for vector in defaults]
        with self.program.when(any_lane(masks), likely=False), self._scope():
            for row, vector in enumerate(self.tile(careful)):
                places[row].value = masks[row].choose(vector, defaults[row])
        return [place.value for place in places]

    def _fold(self, node: Expr) -> list[Value]:
        term, width = node.args[0], self.widths.of(self.program, node.detail)
        self.hoist(node.args, set())
        in_halves = term.op == "byte_products" and term.detail is not None  # see that function
        block = HALVED_WORDS if in_halves else BLOCK_COLUMNS.get(term.dtype.name, 0)
        is_signed = term.dtype.kind == "i"
        if node.op == "max" or not (in_halves or (self.widths.blocked and block)):
            vectors = self._accumulate(node, self.program.value(0), width)
            return [vector.astype(node.dtype, is_signed) for vector in vectors]
        wide = np.float64 if term.dtype.kind == "f" else node.dtype
        totals = [self.program.variable(0, wide, self.lanes) for _ in self.rows]
        with self.program.loop(0, width, block) as start:
            number = start >> (block.bit_length() - 1)
            opening = self.read("right", term.detail, node.dtype, 0, number) if in_halves else None
            vectors = self._accumulate(node, start, (start + block).at_most(width), opening)
            if in_halves:
                ones = self.program.value(1, np.int16, 2 * self.lanes)
                vectors = [pair_products(vector.view(np.int16), ones) for vector in vectors]
            for total, vector in zip(totals, vectors, strict=True):
                total.value += vector.astype(wide, is_signed)
        return [total.value.astype(node.dtype) for total in totals]

    def hoist(self, nodes: Sequence[Expr], seen: set[str]) -> None:
        """Compute before a loop whatever does not change from column to column."""
        for node in nodes:
            if not node.per_column:
                self.tile(node)
            elif node.key not in seen:
                seen.add(node.key)
                self.hoist(node.args, seen)

    def _accumulate(
        self, node: Expr, start: Value, stop: Value, initial: Value | None = None
    ) -> list[Value]:
        term = node.args[0]
        running = Expr("running", term.dtype, *node.args)  # given a value below, never computed
        step = fold_step(node, running)
        if initial is None:
            initial = self.program.value(-np.inf if node.op == "max" else 0, term.dtype, self.lanes)
        places = [self.program.variable(initial) for _ in self.rows]

        def visit(column: Value) -> None:
            self.column = column
            with self._scope():
                for row in self.rows:
                    self.known[running.key, row] = places[row].value
                    places[row].value = self._value(step, row)

        if known := dict(self.widths.known).get(node.detail):
            for number in range(known):
                visit(self.program.value(number))
        else:
            if len(self.rows) > 1 and _is_short(term):
                rest = start + ((stop - start) & -_UNROLLED)
                with self.program.loop(start, rest, _UNROLLED) as column:
                    for number in range(_UNROLLED):
                        visit(column + number)
                start = rest
            with self.program.loop(start, stop) as column:
                visit(column)
        return [place.value for place in places]


def evaluate(program: Program, formula: Expr, known: Mapping[str, Value], lanes: int = 1) -> Value:
    """A formula without folds, whose parts are `known` by name. One lane gives a scalar."""
    vector = Lowering(program, lambda _, part, *__: known[part], lanes).tile(formula)[0]
    return vector.lane() if lanes == 1 else vector


def over_panel(
    sink: Sink, rows: list[Value], first: Value, lanes: int, widths: Widths, *sources: str
) -> Lowering:
    """Lower some rows against the panel that starts at item `first`.

    `sources` name the arguments that hold the rows, and the panels.
    """
    program = sink.program

    def read(side: End, part: str, dtype: np.dtype[Any], row: int, at: Value) -> Value:
        if part == "limit":
            return sink.limit(rows[row])
        values = program.array(f"{sources[side == 'right']}.{part}", dtype)
        if side == "left":
            return (values + rows[row] * widths.of(program, part))[at]
        return (values + first * widths.of(program, part)).load(at * lanes, lanes)

    return Lowering(program, read, lanes, len(rows), widths)


def _is_short(term: Expr) -> bool:
    """Whether the term is so short that the loop's own instructions take a share of the time."""
    if term.op not in ("mul", "fabs"):
        return False
    # Its operands are cells, or one step from them, as a difference is.
    return not any(inner.args for operand in term.args for inner in operand.args)


def fold_step(fold: Expr, running: Expr) -> Expr:
    term, *conditions = fold.args
    if fold.op == "max":
        step = maximum(running, term)
    elif term.op == "mul" and term.dtype.kind == "f":
        step = multiply_add(term.args[0], term.args[1], running)
    elif term.op == "byte_products":
        step = Expr(term.op, term.dtype, *term.args, running, detail=term.detail)
    else:
        step = running + term
    for condition in conditions:
        step = where(condition, step, running)
    return step
