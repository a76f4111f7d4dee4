"""Proves that a formula gives the same bits when its two items trade places."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from howfar.kernels.expr import Expr

_COMMUTATIVE = ("add", "equal", "bitwise_and", "bitwise_or", "bitwise_xor")
_OTHER_END = {"left": "right", "right": "left"}


def _are_cells(nodes: Sequence[Expr]) -> bool:
    """Anything else may be NaN, which `minimum` keeps only from its first argument."""
    return all(node.op == "cell" for node in nodes)


def is_symmetric(formula: Expr) -> bool:
    """False also where a formula is symmetric for a reason that these few rules do not see."""
    numbers: dict[Any, int] = {}

    @cache
    def canonical(key: str, swapped: bool) -> int:
        """Nodes with one value get one number, and a node's negative gets minus that."""
        node = nodes[key]
        args = [canonical(arg.key, swapped) for arg in node.args]
        op, detail, sign = node.op, node.detail, 1
        if op in ("cell", "item") and swapped:
            detail = _OTHER_END[detail[0]], detail[1]
        elif op == "negative":
            return -args[0]
        elif op == "subtract":
            sign, args = 1 if args[0] <= args[1] else -1, sorted(args)
        elif op in ("multiply", "divide"):
            sign, args = 1 if args[0] * args[1] > 0 else -1, list(map(abs, args))
            args = sorted(args) if op == "multiply" else args
        elif op == "absolute":
            args = [abs(args[0])]
        elif op in _COMMUTATIVE:
            args = sorted(args)
        elif op == "where" and node.args[0].op == "less" and _are_cells(node.args[1:]):
            compared = [canonical(arg.key, swapped) for arg in node.args[0].args]
            if sorted(compared) == sorted(args[1:]):
                op, args = "minimum" if compared == args[1:] else "maximum", sorted(compared)
        return sign * numbers.setdefault((op, node.dtype, detail, *args), len(numbers) + 1)

    nodes, waiting = {}, [formula]
    while waiting:
        node = waiting.pop()
        if node.key not in nodes:
            nodes[node.key] = node
            waiting += node.args
    return canonical(formula.key, False) == canonical(formula.key, True)
