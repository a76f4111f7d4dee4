"""Formulas as graphs. Arithmetic on an `Expr` records the operation instead of doing it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.core.messages import HowfarError

End: TypeAlias = Literal["left", "right"]
Operand: TypeAlias = "Expr | float"
Parts: TypeAlias = dict[str, NDArray[Any]]
"""The named arrays that a formula reads: one row per item, or one value per column."""

HALVED_WORDS = 32  # see `byte_products`
FOLDS = ("sum", "max")
_COMMUTATIVE = ("add", "eq", "and_", "or_", "xor")
_OTHER_END = {"left": "right", "right": "left"}


def _operator(
    op: str, dtype: DTypeLike | None = None, swaps: bool = False
) -> Callable[[Expr, Operand], Expr]:
    """A method that records this operation, with its operands in order or swapped."""

    def method(self: Expr, other: Operand) -> Expr:
        return _apply(op, *((other, self) if swaps else (self, other)), dtype=dtype)

    return method


class Expr:
    """One value for each pair of items, or, inside a fold, for each pair and column.

    Arithmetic is named as in the module `operator`, and a function as in LLVM.
    """

    __slots__ = ("args", "detail", "dtype", "folds", "key", "op", "per_column", "reads")
    __array_ufunc__ = None  # NumPy scalars must defer to the operators below

    def __init__(self, op: str, dtype: DTypeLike, *args: Expr, detail: Any = None) -> None:
        self.op, self.args, self.detail = op, args, detail
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.per_column: bool = op in ("cell", "column_constant") or (
            op not in FOLDS and any(arg.per_column for arg in args)
        )
        leaf = {detail} if op in ("cell", "item") else ()
        self.reads: frozenset[tuple[End, str]] = frozenset(leaf).union(*(arg.reads for arg in args))
        """The side and the part, for each cell and item in the formula."""
        own = {(detail, args[0].dtype.name)} if op in FOLDS else ()
        self.folds: frozenset[tuple[str, str]] = frozenset(own).union(*(arg.folds for arg in args))
        """The part and the accumulator's type, for each fold in the formula."""
        spelled = repr((op, self.dtype.char, detail, [arg.key for arg in args]))
        self.key: str = hashlib.blake2b(spelled.encode(), digest_size=16).hexdigest()

    def astype(self, dtype: DTypeLike) -> Expr:
        return self if self.dtype == dtype else Expr("cast", dtype, self)

    def view(self, dtype: DTypeLike) -> Expr:
        return Expr("view", dtype, self)

    __add__, __radd__ = _operator("add"), _operator("add", swaps=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swaps=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swaps=True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", swaps=True)
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("lshift")
    __rshift__ = _operator("rshift")
    __lt__, __gt__ = _operator("lt", bool), _operator("lt", bool, swaps=True)
    __le__, __ge__ = _operator("le", bool), _operator("le", bool, swaps=True)
    __eq__ = _operator("eq", bool)  # type: ignore[assignment]

    def __pow__(self, exponent: int) -> Expr:
        if not isinstance(exponent, int) or exponent < 1:
            raise HowfarError(f"** takes a whole number above 0; use power(x, {exponent!r})")
        if exponent == 1:
            return self
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __neg__(self) -> Expr:
        return _apply("neg", self)

    def __abs__(self) -> Expr:
        return _apply("fabs", self)

    def __invert__(self) -> Expr:
        return _apply("invert", self)

    def __ne__(self, other: Operand) -> Expr:  # type: ignore[override]
        return ~(self == other)

    def __hash__(self) -> int:
        return hash(self.key)

    def __bool__(self) -> bool:
        raise HowfarError(
            "a formula runs on many pairs at once, so it cannot use if, and, or, min or max; "
            "use where(), &, |, minimum() or maximum() from howfar.experimental"
        )


def _unify(*operands: Operand) -> list[Expr]:
    """Bring operands to one type. Plain numbers take the type of the rest."""
    types = [operand.dtype for operand in operands if isinstance(operand, Expr)]
    floats = [dtype for dtype in types if dtype.kind == "f"]
    dtype = np.result_type(*(floats or types or [np.dtype(np.float64)]))
    if dtype.kind == "b" and len(types) < len(operands):
        dtype = np.dtype(np.float64)
    return [
        operand.astype(dtype) if isinstance(operand, Expr) else constant(operand, dtype)
        for operand in operands
    ]


def _apply(op: str, *operands: Operand, dtype: DTypeLike | None = None) -> Expr:
    args = _unify(*operands)
    if args[0].dtype.kind == "b" and op in ("add", "sub", "truediv", "neg"):
        args = [arg.astype(np.float64) for arg in args]
    return Expr(op, args[0].dtype if dtype is None else dtype, *args)


def constant(value: float, dtype: DTypeLike) -> Expr:
    return Expr("constant", dtype, detail=np.array(value, dtype).item())


def cell(side: End, part: str, dtype: DTypeLike) -> Expr:
    """The item's value in the column that a fold has reached."""
    return Expr("cell", dtype, detail=(side, part))


def item(side: End, part: str, dtype: DTypeLike) -> Expr:
    """The item's value in a part that has one column."""
    return Expr("item", dtype, detail=(side, part))


def column_constant(name: str, dtype: DTypeLike) -> Expr:
    """A value of the column that a fold has reached, such as its weight."""
    return Expr("column_constant", dtype, detail=name)


def parameter(name: str, dtype: DTypeLike) -> Expr:
    """A number given at run time, so that changing it compiles nothing."""
    return Expr("parameter", dtype, detail=name)


def total(term: Expr, part: str, *only: Expr) -> Expr:
    """The sum of a term over the columns of a part where the conditions `only` hold."""
    return Expr("sum", term.dtype if term.dtype.kind == "f" else np.int32, term, *only, detail=part)


def largest(term: Expr, part: str, *only: Expr) -> Expr:
    """As `total`, for the largest value. NaN is passed over."""
    return Expr("max", term.dtype, term, *only, detail=part)


def where(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    """`if_true` where the condition holds, and `if_false` elsewhere."""
    chosen = _unify(if_true, if_false)
    return Expr("where", chosen[0].dtype, condition, *chosen)


def patch(condition: Expr, careful: Expr, quick: Expr) -> Expr:
    """As `where`, but `careful` is computed only for tiles in which the condition holds."""
    return Expr("patch", quick.dtype, condition, careful.astype(quick.dtype), quick)


def guarded(condition: Expr, score: Expr) -> Expr:
    """A whole score, which a tile kernel passes over unless the condition holds in some lane.

    The condition must hold for every pair that the reducer could have a use for.
    """
    return Expr("guard", score.dtype, condition, score)


def limit(dtype: DTypeLike) -> Expr:
    """In a guard: the highest score that the reducer still has a use for in this row."""
    return item("left", "limit", dtype)


def pair_products(a: Expr, b: Expr) -> Expr:
    """Each int32 holds two int16. Multiplies them in pairs and adds: one instruction on x86."""
    return Expr("pair_products", np.int32, a, b)


def byte_products(unsigned: Expr, signed: Expr, openings: str | None = None) -> Expr:
    """As `pair_products`, for four bytes in each int32. Only where `Cpu.byte_levels` is set.

    With `openings`, a sum of these runs in the two 16-bit halves of a word, which saves a third of
    the instructions where the CPU has no byte sums. Each block of `HALVED_WORDS` then starts from
    that part of the right side. Its halves may wrap on the way, but must fit int16 at the end.
    """
    return Expr("byte_products", np.int32, unsigned, signed, detail=openings)


def multiply_add(a: Operand, b: Operand, c: Operand) -> Expr:
    """a * b + c, rounded once on CPUs that can."""
    return _apply("fmuladd", a, b, c)


def minimum(value: Expr, limit: Operand) -> Expr:
    """The smaller of the two. A NaN `value` stays NaN."""
    return where(value > limit, limit, value)


def maximum(value: Expr, limit: Operand) -> Expr:
    """The larger of the two. A NaN `value` stays NaN."""
    return where(value < limit, limit, value)


def sqrt(value: Expr) -> Expr:
    """The square root."""
    return _apply("sqrt", value)


def popcount(value: Expr) -> Expr:
    return _apply("ctpop", value)


def _are_cells(nodes: Sequence[Expr]) -> bool:
    """Anything else may be NaN, which `minimum` keeps only from its first argument."""
    return all(node.op == "cell" for node in nodes)


def is_symmetric(formula: Expr) -> bool:
    """False also where a formula is symmetric for a reason that these few rules do not see."""
    nodes = {formula.key: formula}
    numbers: dict[Any, int] = {}

    @cache
    def canonical(key: str, swapped: bool) -> int:
        """Nodes with one value get one number, and a node's negative gets minus that."""
        node = nodes[key]
        nodes.update({arg.key: arg for arg in node.args})
        args = [canonical(arg.key, swapped) for arg in node.args]
        op, detail, sign = node.op, node.detail, 1
        if op in ("cell", "item") and swapped:
            detail = _OTHER_END[detail[0]], detail[1]
        elif op == "neg":
            return -args[0]
        elif op == "sub":
            sign, args = 1 if args[0] <= args[1] else -1, sorted(args)
        elif op in ("mul", "truediv"):
            sign, args = 1 if args[0] * args[1] > 0 else -1, list(map(abs, args))
            args = sorted(args) if op == "mul" else args
        elif op == "fabs":
            args = [abs(args[0])]
        elif op in _COMMUTATIVE:
            args = sorted(args)
        elif op == "where" and node.args[0].op == "lt" and _are_cells(node.args[1:]):
            compared = [canonical(arg.key, swapped) for arg in node.args[0].args]
            if sorted(compared) == sorted(args[1:]):
                op, args = "minimum" if compared == args[1:] else "maximum", sorted(compared)
        return sign * numbers.setdefault((op, node.dtype, detail, *args), len(numbers) + 1)

    return canonical(formula.key, False) == canonical(formula.key, True)
