"""A formula as vector instructions.

Each lane holds one pair, and a fold visits that pair's columns in order. No instruction mixes
lanes or is reordered, so a pair's result does not depend on the tile, or on the kernel, it is in.
"""

from collections import ChainMap
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from howfar.engine.kernels.expr import FOLDS, HALVED_WORDS, End, Expr, maximum, multiply_add, where
from howfar.engine.kernels.jit import target
from howfar.engine.kernels.program import Program, Scalar, llvm_type

Reader = Callable[[End, str, np.dtype[Any], int, Scalar], Any]
"""Loads the vector for (side, part, dtype, row of the tile, column)."""

# How many columns an accumulator of each type may take before it is emptied into a wider total:
# floats would lose digits, and small integers would overflow.
BLOCK_COLUMNS = {"float32": 128, "float64": 2048, "uint8": 255, "uint16": 65535}
_UNROLLED = 4  # columns in one turn of a short loop

_INSTRUCTIONS = {  # for floats, for integers
    "add": ("fadd", "add"),
    "subtract": ("fsub", "sub"),
    "multiply": ("fmul", "mul"),
    "divide": ("fdiv", "sdiv"),
    "negative": ("fneg", "neg"),
    "bitwise_and": (None, "and_"),
    "bitwise_or": (None, "or_"),
    "bitwise_xor": (None, "xor"),
    "invert": (None, "not_"),
    "left_shift": (None, "shl"),
    "right_shift": (None, "ashr"),
}
_INTRINSICS = {
    "absolute": "fabs",
    "sqrt": "sqrt",
    "bitwise_count": "ctpop",
    "multiply_add": "fmuladd",
}
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "=="}


class Widths(NamedTuple):
    """What a kernel is told about the widths of its parts when it is compiled."""

    blocked: bool
    """Whether a sum is long enough to need blocks."""
    known: tuple[tuple[str, int], ...]
    """Planes and spaces get code of their own, without a loop."""

    @classmethod
    def for_formula(
        cls, formula: Expr, widths: dict[str, int], unrolled: Container[int] = (2, 3)
    ) -> "Widths":
        folds = formula.folds
        blocked = any(widths[part] > BLOCK_COLUMNS.get(dtype, 2**31) for part, dtype in folds)
        short = {part for part, dtype in folds if widths[part] in unrolled and "float" in dtype}
        return cls(blocked, tuple((part, widths[part]) for part in sorted(short)))

    def of(self, program: Program, part: str) -> Scalar:
        known = dict(self.known)
        return program.index(known[part]) if part in known else program.integer(f"width.{part}")


class Lowering:
    """Writes formulas into a program, for a tile of `rows` vectors of `lanes` pairs each."""

    def __init__(self, program: Program, read: Reader, rows: int, lanes: int, widths: Widths):
        self.program, self.builder, self.read = program, program.builder, read
        self.rows, self.lanes, self.widths = range(rows), lanes, widths
        self.known: ChainMap[tuple[str, int], Any] = ChainMap()
        self.column = program.index(0)

    def tile(self, formula: Expr) -> list[Any]:
        return [self._value(formula, row) for row in self.rows]

    @contextmanager
    def scores(self, formula: Expr) -> Iterator[list[Any]]:
        """A block that has the tile's scores. Under a guard, it runs only if it is needed."""
        if formula.op != "guard":
            yield self.tile(formula)
            return
        with self.program.when(self.program.any_lane(self.tile(formula.args[0])), likely=False):
            yield self.tile(formula.args[1])

    @contextmanager
    def each_column(self, term: Expr, width: Scalar) -> Iterator[tuple[Scalar, list[Any]]]:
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

    def _value(self, node: Expr, row: int) -> Any:
        if node.op == "guard":  # only `scores` has a use for the condition
            return self._value(node.args[1], row)
        row = row if node.uses_left else 0
        if (node.key, row) not in self.known:
            if node.op in (*FOLDS, "patch"):
                vectors = self._patch(node) if node.op == "patch" else self._fold(node)
                self.known.update({(node.key, at): vector for at, vector in enumerate(vectors)})
            else:
                args = [self._value(arg, row) for arg in node.args]
                made = self._operate(node, args) if args else self._leaf(node, row)
                self.known[node.key, row] = made
        return self.known[node.key, row]

    def _leaf(self, node: Expr, row: int) -> Any:
        column = self.column if node.per_column else self.program.index(0)
        if node.op in ("cell", "item"):
            return self.read(node.detail[0], node.detail[1], node.dtype, row, column)
        if node.op == "constant":
            scalar = Scalar(self.program, llvm_type(node.dtype)(node.detail))
        else:
            scalar = self.program.array(f"constant.{node.detail}", node.dtype)[column]
        return self.program.splat(scalar, self.lanes)

    def _operate(self, node: Expr, args: list[Any]) -> Any:
        kind, result = node.args[0].dtype.kind, llvm_type(node.dtype, self.lanes)
        if node.op == "pair_products":
            return self._pair_products(*args)
        if node.op == "byte_products":
            return self._byte_products(*args, in_halves=node.detail is not None)
        if node.op == "where":
            return self.builder.select(*args)
        if node.op == "view":
            return self.builder.bitcast(args[0], result)
        if node.op == "cast":
            return self._cast(args[0], node.args[0].dtype, node.dtype)
        if node.op in _COMPARISONS:
            method = {"f": "fcmp_ordered", "i": "icmp_signed"}.get(kind, "icmp_unsigned")
            return getattr(self.builder, method)(_COMPARISONS[node.op], *args)
        if node.op in _INTRINSICS:
            element = f"{'f' if kind == 'f' else 'i'}{8 * node.dtype.itemsize}"
            name = f"llvm.{_INTRINSICS[node.op]}.v{self.lanes}{element}"
            return self.program.intrinsic(name, result, *args)
        return getattr(self.builder, str(_INSTRUCTIONS[node.op][kind != "f"]))(*args)

    def _pair_products(self, *packed: Any) -> Any:
        short, wide = (llvm_type(dtype, 2 * self.lanes) for dtype in (np.int16, np.int32))
        a, b = (self.builder.sext(self.builder.bitcast(one, short), wide) for one in packed)
        products, lanes = self.builder.mul(a, b), llvm_type(np.int32, self.lanes)
        picks = (lanes(list(range(first, 2 * self.lanes, 2))) for first in (0, 1))
        return self.builder.add(
            *(self.builder.shuffle_vector(products, products, at) for at in picks)
        )

    def _byte_products(self, *operands: Any, in_halves: bool) -> Any:
        """LLVM does not find these instructions by itself, and takes them a register at a time."""
        program, cpu = self.program, target()
        bits, own = 8 * cpu.register_bytes, cpu.register_bytes // 4
        words, shorts = llvm_type(np.int32, own), llvm_type(np.int16, 2 * own)
        family, suffix = ("avx512", ".512") if bits == 512 else ("avx2", "")

        def in_register(first: int) -> Any:
            lanes = [(first + lane) % self.lanes for lane in range(own)]
            unsigned, signed, total = (program.lanes_of(one, lanes) for one in operands)
            if cpu.has_byte_sums:
                return program.intrinsic(
                    f"llvm.x86.avx512.vpdpbusd.{bits}", words, total, unsigned, signed
                )
            factors = (
                self.builder.bitcast(one, llvm_type(np.int8, 4 * own)) for one in (unsigned, signed)
            )
            name = "pmaddubs.w" if suffix else "pmadd.ub.sw"
            twos = program.intrinsic(f"llvm.x86.{family}.{name}{suffix}", shorts, *factors)
            if in_halves:
                halves = self.builder.add(self.builder.bitcast(total, shorts), twos)
                return self.builder.bitcast(halves, words)
            name = "pmaddw.d" if suffix else "pmadd.wd"
            fours = program.intrinsic(
                f"llvm.x86.{family}.{name}{suffix}", words, twos, shorts([1] * 2 * own)
            )
            return self.builder.add(total, fours)

        pieces = [in_register(first) for first in range(0, self.lanes, own)]
        while len(pieces) > 1:
            both = list(range(2 * pieces[0].type.count))
            pieces = [
                self.builder.shuffle_vector(*two, llvm_type(np.int32, len(both))(both))
                for two in zip(pieces[::2], pieces[1::2], strict=True)
            ]
        return program.lanes_of(pieces[0], range(self.lanes))

    def _cast(self, vector: Any, source: np.dtype[Any], goal: np.dtype[Any]) -> Any:
        narrower = goal.itemsize < source.itemsize
        if source.kind == "f":
            instruction = "fptosi" if goal.kind != "f" else "fptrunc" if narrower else "fpext"
        elif goal.kind == "f":
            instruction = "sitofp" if source.kind == "i" else "uitofp"
        else:
            instruction = "trunc" if narrower else "sext" if source.kind == "i" else "zext"
        return getattr(self.builder, instruction)(vector, llvm_type(goal, self.lanes))

    def _patch(self, node: Expr) -> list[Any]:
        condition, careful, quick = node.args
        masks, defaults = self.tile(condition), self.tile(quick)
        places = [self.program.variable(vector) for vector in defaults]
        with self.program.when(self.program.any_lane(masks), likely=False), self._scope():
            for row, vector in enumerate(self.tile(careful)):
                mended = self.builder.select(masks[row], vector, defaults[row])
                self.builder.store(mended, places[row])
        return [self.builder.load(place) for place in places]

    def _fold(self, node: Expr) -> list[Any]:
        term, width = node.args[0], self.widths.of(self.program, node.detail)
        self.hoist(node.args, set())
        if term.op == "byte_products" and term.detail is not None:
            return self._fold_in_halves(node, width)
        block = BLOCK_COLUMNS.get(term.dtype.name)
        if node.op == "max" or not (self.widths.blocked and block):
            vectors = self._accumulate(node, self.program.index(0), width)
            return [self._cast(vector, term.dtype, node.dtype) for vector in vectors]
        wide = np.dtype(np.float64) if term.dtype.kind == "f" else node.dtype
        add = self.builder.fadd if wide.kind == "f" else self.builder.add
        totals = [self.program.variable(llvm_type(wide, self.lanes)(None)) for _ in self.rows]
        with self.program.loop(0, width, block) as start:
            vectors = self._accumulate(node, start, (start + block).at_most(width))
            for place, vector in zip(totals, vectors, strict=True):
                widened = self._cast(vector, term.dtype, wide)
                self.builder.store(add(self.builder.load(place), widened), place)
        return [self._cast(self.builder.load(place), wide, node.dtype) for place in totals]

    def _fold_in_halves(self, node: Expr, width: Scalar) -> list[Any]:
        """See `expr.byte_products`."""
        words = llvm_type(np.int32, self.lanes)
        totals = [self.program.variable(words(None)) for _ in self.rows]
        ones = words([0x0001_0001] * self.lanes)
        with self.program.loop(0, width, HALVED_WORDS) as start:
            block = start >> (HALVED_WORDS.bit_length() - 1)
            opening = self.read("right", node.args[0].detail, node.dtype, 0, block)
            vectors = self._accumulate(node, start, (start + HALVED_WORDS).at_most(width), opening)
            for place, vector in zip(totals, vectors, strict=True):
                both = self._pair_products(vector, ones)
                self.builder.store(self.builder.add(self.builder.load(place), both), place)
        return [self.builder.load(place) for place in totals]

    def hoist(self, nodes: Sequence[Expr], seen: set[str]) -> None:
        """Compute before a loop whatever does not change from column to column."""
        for node in nodes:
            if not node.per_column:
                self.tile(node)
            elif node.key not in seen:
                seen.add(node.key)
                self.hoist(node.args, seen)

    def _accumulate(
        self, node: Expr, start: Scalar, stop: Scalar, initial: Any = None
    ) -> list[Any]:
        term = node.args[0]
        running = Expr("running", term.dtype, *node.args)  # given a value below, never computed
        step = fold_step(node, running)
        if initial is None:
            first = llvm_type(term.dtype)(-np.inf if node.op == "max" else 0)
            initial = self.program.splat(Scalar(self.program, first), self.lanes)
        places = [self.program.variable(initial) for _ in self.rows]

        def visit(column: Scalar) -> None:
            self.column = column
            with self._scope():
                for row in self.rows:
                    self.known[running.key, row] = self.builder.load(places[row])
                    self.builder.store(self._value(step, row), places[row])

        if known := dict(self.widths.known).get(node.detail):
            for number in range(known):
                visit(self.program.index(number))
        else:
            if len(self.rows) > 1 and _is_short(term):
                rest = start + ((stop - start) & -_UNROLLED)
                with self.program.loop(start, rest, _UNROLLED) as column:
                    for number in range(_UNROLLED):
                        visit(column + number)
                start = rest
            with self.program.loop(start, stop) as column:
                visit(column)
        return [self.builder.load(place) for place in places]


def _is_short(term: Expr) -> bool:
    """Whether the term is so short that the loop's own instructions take a share of the time."""
    if term.op not in ("multiply", "absolute"):
        return False
    # Its operands are cells, or one step from them, as a difference is.
    return not any(inner.args for operand in term.args for inner in operand.args)


def fold_step(fold: Expr, running: Expr) -> Expr:
    term, *conditions = fold.args
    if fold.op == "max":
        step = maximum(running, term)
    elif term.op == "multiply" and term.dtype.kind == "f":
        step = multiply_add(term.args[0], term.args[1], running)
    elif term.op == "byte_products":
        step = Expr(term.op, term.dtype, *term.args, running, detail=term.detail)
    else:
        step = running + term
    for condition in conditions:
        step = where(condition, step, running)
    return step
