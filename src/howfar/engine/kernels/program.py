"""Loops, branches, values and arrays over llvmlite's builder, so that kernels read as code."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

INDEX = ir.IntType(64)
LANE = ir.IntType(32)


def llvm_type(dtype: DTypeLike, lanes: int | None = None) -> Any:
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        scalar = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        scalar = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return scalar if lanes is None else ir.VectorType(scalar, lanes)


def _alike(first: Value, second: Value | float) -> tuple[Any, Any]:
    """Two LLVM values of one type."""
    if isinstance(second, Value):
        return first.spread(second.lanes).llvm, second.spread(first.lanes).llvm
    return first.llvm, first.llvm.type(second)


def _operator(
    for_integers: str, for_floats: str = "", *sign: str
) -> Callable[[Value, Value | float], Value]:
    """A method that emits one of these two instructions."""

    def method(self: Value, other: Value | float) -> Value:
        return self.emit(for_integers if self.is_whole else for_floats, *sign, *_alike(self, other))

    return method


class Value:
    """A number or a truth value, or a vector of them, in a kernel being written.

    A Python number takes the type of the other operand, and a scalar is spread over its lanes.
    Integers are signed, and every comparison with NaN is false.
    """

    def __init__(self, builder: Any, llvm: Any) -> None:
        self.builder, self.llvm = builder, llvm
        self.lanes: int | None = getattr(llvm.type, "count", None)
        element = getattr(llvm.type, "element", llvm.type)
        self.is_whole = isinstance(element, ir.IntType)
        self.size = getattr(element, "width", 32 if element == ir.FloatType() else 64)
        """Of one lane, in bits."""

    def emit(self, instruction: str, *operands: Any) -> Value:
        return Value(self.builder, getattr(self.builder, instruction)(*operands))

    __add__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __mul__ = _operator("mul", "fmul")
    __truediv__ = _operator("sdiv", "fdiv")
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("ashr")
    __lt__ = _operator("icmp_signed", "fcmp_ordered", "<")
    __le__ = _operator("icmp_signed", "fcmp_ordered", "<=")
    __gt__ = _operator("icmp_signed", "fcmp_ordered", ">")
    equals = _operator("icmp_signed", "fcmp_ordered", "==")

    def __invert__(self) -> Value:
        return self.emit("not_", self.llvm)

    def __neg__(self) -> Value:
        return self.emit("neg" if self.is_whole else "fneg", self.llvm)

    def is_nan(self) -> Value:
        return ~self.equals(self)

    def choose(self, if_true: Value, if_false: Value | float) -> Value:
        return self.emit("select", self.llvm, *_alike(if_true.spread(self.lanes), if_false))

    def at_most(self, limit: Value | float) -> Value:
        return (self < limit).choose(self, limit)

    def at_least(self, limit: Value | float) -> Value:
        return (self > limit).choose(self, limit)

    def lowest_bit(self) -> Value:
        return self.emit("cttz", self.llvm, ir.IntType(1)(1))

    def astype(self, dtype: DTypeLike, is_signed: bool = True) -> Value:
        goal = np.dtype(dtype)
        is_narrower = 8 * goal.itemsize < self.size
        if not self.is_whole:
            instruction = "fptosi" if goal.kind != "f" else "fptrunc" if is_narrower else "fpext"
        elif goal.kind == "f":
            instruction = "sitofp" if is_signed else "uitofp"
        else:
            instruction = "trunc" if is_narrower else "sext" if is_signed else "zext"
        return self.emit(instruction, self.llvm, llvm_type(goal, self.lanes))

    def view(self, dtype: DTypeLike) -> Value:
        """The same bits, in as many lanes of another type as they fill."""
        lanes = self.lanes and self.lanes * self.size // (8 * np.dtype(dtype).itemsize)
        return self.emit("bitcast", self.llvm, llvm_type(dtype, lanes))

    def spread(self, lanes: int | None) -> Value:
        """A vector with this scalar in every lane. A vector stays as it is."""
        if self.lanes or not lanes:
            return self
        empty = ir.VectorType(self.llvm.type, lanes)(None)
        return self.emit("insert_element", empty, self.llvm, LANE(0)).pick([0] * lanes)

    def lane(self, position: int = 0) -> Value:
        return self.emit("extract_element", self.llvm, LANE(position))

    def with_lane(self, position: int, scalar: Value) -> Value:
        return self.emit("insert_element", self.llvm, scalar.llvm, LANE(position))

    def pick(self, positions: Iterable[int], following: Value | None = None) -> Value:
        """A vector of these lanes. Those of the `following` vector are counted on."""
        chosen = list(positions)
        picks = ir.VectorType(LANE, len(chosen))(chosen)
        return self.emit("shuffle_vector", self.llvm, (following or self).llvm, picks)

    def folded(self, combine: Callable[[Value, Value], Value], lanes: int = 1) -> Value:
        """A vector of so few lanes, by combining half with half."""
        if (half := (self.lanes or 1) // 2) < lanes:
            return self
        halves = self.pick(range(half)), self.pick(range(half, 2 * half))
        return combine(*halves).folded(combine, lanes)

    def sum(self) -> Value:
        return self.folded(Value.__add__).lane()

    def bits(self) -> Value:
        """A vector of truth values as an integer, lane 0 lowest."""
        packed = self.emit("bitcast", self.llvm, ir.IntType(self.lanes))
        return packed.astype(np.int64, is_signed=False)


def any_lane(masks: Iterable[Value]) -> Value:
    return ~reduce(operator.or_, masks).bits().equals(0)


def pair_products(a: Value, b: Value) -> Value:
    """Multiply in int32, and add neighboring lanes. Compilers know this as one instruction."""
    products = a.astype(np.int32) * b.astype(np.int32)
    even, odd = (products.pick(range(first, a.lanes or 1, 2)) for first in (0, 1))
    return even + odd


class Variable:
    """A place for a value that changes in a loop or a branch. LLVM moves it to a register."""

    def __init__(self, builder: Any, place: Any) -> None:
        self.builder, self.place = builder, place

    @property
    def value(self) -> Value:
        return Value(self.builder, self.builder.load(self.place))

    @value.setter
    def value(self, new: Value) -> None:
        self.builder.store(new.llvm, self.place)


class Array:
    """Memory that holds numbers of one type. A vector is stored from its index on."""

    def __init__(self, program: Program, pointer: Any, dtype: DTypeLike) -> None:
        self.program, self.pointer, self.dtype = program, pointer, np.dtype(dtype)

    def _address(self, index: Value | int, lanes: int | None = None) -> Any:
        builder = self.program.builder
        offset = self.program.value(index).llvm
        address = builder.gep(self.pointer, [offset], source_etype=llvm_type(self.dtype))
        return builder.bitcast(address, llvm_type(self.dtype, lanes).as_pointer())

    def __add__(self, offset: Value | int) -> Array:
        return Array(self.program, self._address(offset), self.dtype)

    def __getitem__(self, index: Value | int) -> Value:
        return self.load(index, None)

    def __setitem__(self, index: Value | int, value: Value | float) -> None:
        stored = self.program.value(value, self.dtype)
        address = self._address(index, stored.lanes)
        self.program.builder.store(stored.llvm, address, align=self.dtype.itemsize)

    def load(self, index: Value | int, lanes: int | None, mask: Value | None = None) -> Value:
        """The lanes outside a mask hold 0, and their memory is not touched."""
        builder, address = self.program.builder, self._address(index, lanes)
        if mask is None:
            return Value(builder, builder.load(address, align=self.dtype.itemsize))
        name = f"llvm.masked.load.v{lanes}{self.dtype.kind}{8 * self.dtype.itemsize}.p0"
        vector = llvm_type(self.dtype, lanes)
        return self.program.intrinsic(name, vector, address, LANE(1), mask, vector(None))

    def prefetch(self, index: Value, for_writing: bool = False) -> None:
        address = self.program.builder.bitcast(self._address(index), ir.IntType(8).as_pointer())
        settings = LANE(int(for_writing)), LANE(3), LANE(1)
        self.program.intrinsic("llvm.prefetch.p0", ir.VoidType(), address, *settings)


class Program:
    """One function, `void kernel(int64 *frame)`. The frame holds its arguments, by name."""

    def __init__(self) -> None:
        self.module = ir.Module()
        signature = ir.FunctionType(ir.VoidType(), [INDEX.as_pointer()])
        self.function = ir.Function(self.module, signature, "kernel")
        self._entry = ir.IRBuilder(self.function.append_basic_block())
        self._body = self.function.append_basic_block()
        self.builder = ir.IRBuilder(self._body)
        self._arguments: dict[str, Any] = {}

    def finish(self) -> tuple[str, list[str]]:
        """The LLVM source, and the names of the frame's slots."""
        self._entry.branch(self._body)
        self.builder.ret_void()
        return str(self.module), list(self._arguments)

    def integer(self, name: str) -> Value:
        if name not in self._arguments:
            slot = self._entry.gep(self.function.args[0], [INDEX(len(self._arguments))])
            self._arguments[name] = self._entry.load(slot)
        return Value(self.builder, self._arguments[name])

    def array(self, name: str, dtype: DTypeLike = np.int64) -> Array:
        pointer = self._entry.inttoptr(self.integer(name).llvm, llvm_type(dtype).as_pointer())
        return Array(self, pointer, dtype)

    def value(self, number: Any, dtype: DTypeLike = np.int64, lanes: int | None = None) -> Value:
        """A constant: one number for all lanes, or a list. A `Value` stays as it is."""
        if isinstance(number, Value):
            return number
        return Value(self.builder, llvm_type(dtype, lanes)(number))

    def lane_numbers(self, lanes: int, dtype: DTypeLike = np.int32) -> Value:
        return self.value(list(range(lanes)), dtype, lanes)

    def scratch(self, dtype: DTypeLike, size: int) -> Array:
        return Array(self, self._entry.alloca(llvm_type(dtype), size), dtype)

    def variable(
        self, initial: Value | float = 0, dtype: DTypeLike = np.int64, lanes: int | None = None
    ) -> Variable:
        first = self.value(initial, dtype, lanes)
        variable = Variable(self.builder, self._entry.alloca(first.llvm.type))
        variable.value = first
        return variable

    def intrinsic(self, name: str, result: Any, *operands: Any) -> Value:
        args = [operand.llvm if isinstance(operand, Value) else operand for operand in operands]
        signature = ir.FunctionType(result, [arg.type for arg in args])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return Value(self.builder, self.builder.call(function, args))

    def math(self, name: str, first: Value, *others: Value) -> Value:
        """One of LLVM's functions whose operands and result all have one type."""
        vector = f"v{first.lanes}" if first.lanes else ""
        suffix = f"{vector}{'i' if first.is_whole else 'f'}{first.size}"
        return self.intrinsic(f"llvm.{name}.{suffix}", first.llvm.type, first, *others)

    def when(self, condition: Value, likely: bool | None = None) -> AbstractContextManager[None]:
        return self.builder.if_then(condition.llvm, likely=likely)

    def either(self, condition: Value) -> AbstractContextManager[tuple[Any, Any]]:
        """Yields two blocks to enter in turn: for when the condition holds, and for when not."""
        return self.builder.if_else(condition.llvm)

    @contextmanager
    def repeat(self) -> Iterator[Any]:
        """An endless loop. It yields a function that leaves the loop unless a condition holds."""
        start, end = self.function.append_basic_block(), self.function.append_basic_block()

        def only_while(condition: Value) -> None:
            rest = self.function.append_basic_block()
            self.builder.cbranch(condition.llvm, rest, end)
            self.builder.position_at_end(rest)

        self.builder.branch(start)
        self.builder.position_at_end(start)
        yield only_while
        self.builder.branch(start)
        self.builder.position_at_end(end)

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        counter = self.variable(start)
        with self.repeat() as only_while:
            position = counter.value
            only_while(position < stop)
            yield position
            counter.value = position + step

    @contextmanager
    def each_bit(self, bits: Value) -> Iterator[Value]:
        remaining = self.variable(bits)
        with self.repeat() as only_while:
            only_while(~remaining.value.equals(0))
            yield remaining.value.lowest_bit()
            remaining.value &= remaining.value - 1

    def vectors(self, width: Value, lanes: int) -> Iterator[tuple[Value, Value | None]]:
        """Yield a column and a mask twice: in a loop over the whole vectors, and for the rest."""
        with self.loop(0, width & -lanes, lanes) as column:
            yield column, None
        with self.when((rest := width & (lanes - 1)) > 0):
            yield width & -lanes, self.lane_numbers(lanes, np.int64) < rest
