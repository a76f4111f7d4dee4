"""Loops, branches, scalars and arrays over llvmlite's builder, so that kernels read as code."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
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


class Scalar:
    """An integer, a truth value or a float, in a kernel being written."""

    def __init__(self, program: Program, value: Any) -> None:
        self.program, self.value = program, value

    def _operand(self, other: Scalar | int) -> Any:
        return other.value if isinstance(other, Scalar) else self.value.type(other)

    def _binary(self, instruction: str, other: Scalar | int) -> Scalar:
        whole = isinstance(self.value.type, ir.IntType)
        emit = getattr(self.program.builder, instruction if whole else f"f{instruction}")
        return Scalar(self.program, emit(self.value, self._operand(other)))

    def _compare(self, sign: str, other: Scalar | int) -> Scalar:
        builder = self.program.builder
        whole = isinstance(self.value.type, ir.IntType)
        compare = builder.icmp_signed if whole else builder.fcmp_ordered
        return Scalar(self.program, compare(sign, self.value, self._operand(other)))

    def __add__(self, other: Scalar | int) -> Scalar:
        return self._binary("add", other)

    def __sub__(self, other: Scalar | int) -> Scalar:
        return self._binary("sub", other)

    def __mul__(self, other: Scalar | int) -> Scalar:
        return self._binary("mul", other)

    def __and__(self, other: Scalar | int) -> Scalar:
        return self._binary("and_", other)

    def __or__(self, other: Scalar | int) -> Scalar:
        return self._binary("or_", other)

    def __lshift__(self, other: Scalar | int) -> Scalar:
        return self._binary("shl", other)

    def __rshift__(self, other: Scalar | int) -> Scalar:
        return self._binary("ashr", other)

    def __xor__(self, other: Scalar | int) -> Scalar:
        return self._binary("xor", other)

    def __invert__(self) -> Scalar:
        return Scalar(self.program, self.program.builder.not_(self.value))

    def __lt__(self, other: Scalar | int) -> Scalar:
        return self._compare("<", other)

    def __le__(self, other: Scalar | int) -> Scalar:
        return self._compare("<=", other)

    def __gt__(self, other: Scalar | int) -> Scalar:
        return self._compare(">", other)

    def equals(self, other: Scalar | int) -> Scalar:
        return self._compare("==", other)

    def choose(self, if_true: Scalar, if_false: Scalar | int) -> Scalar:
        chosen = self.program.builder.select(self.value, if_true.value, if_true._operand(if_false))
        return Scalar(self.program, chosen)

    def at_most(self, limit: Scalar | int) -> Scalar:
        return (self < limit).choose(self, limit)

    def at_least(self, limit: Scalar | int) -> Scalar:
        return (self > limit).choose(self, limit)

    def lowest_bit(self) -> Scalar:
        return Scalar(self.program, self.program.builder.cttz(self.value, ir.IntType(1)(1)))

    def widened(self) -> Scalar:
        """As an int64 or a float64."""
        builder = self.program.builder
        if isinstance(self.value.type, ir.IntType):
            return Scalar(self.program, builder.sext(self.value, INDEX))
        return Scalar(self.program, builder.fpext(self.value, ir.DoubleType()))


class Array:
    """Memory that holds numbers of one type."""

    def __init__(self, program: Program, pointer: Any, dtype: DTypeLike) -> None:
        self.program, self.pointer, self.dtype = program, pointer, np.dtype(dtype)

    def _address(self, index: Scalar | int, lanes: int | None = None) -> Any:
        builder = self.program.builder
        offset = self.program.index(index).value
        address = builder.gep(self.pointer, [offset], source_etype=llvm_type(self.dtype))
        return builder.bitcast(address, llvm_type(self.dtype, lanes).as_pointer())

    def __add__(self, offset: Scalar | int) -> Array:
        return Array(self.program, self._address(offset), self.dtype)

    def __getitem__(self, index: Scalar | int) -> Scalar:
        return Scalar(self.program, self.load(index, None))

    def __setitem__(self, index: Scalar | int, value: Scalar) -> None:
        self.store(index, value.value)

    def load(self, index: Scalar | int, lanes: int | None) -> Any:
        return self.program.builder.load(self._address(index, lanes), align=self.dtype.itemsize)

    def load_where(self, index: Scalar, mask: Any) -> Any:
        """The other lanes hold 0, and their memory is not touched."""
        vector = llvm_type(self.dtype, mask.type.count)
        name = f"llvm.masked.load.v{mask.type.count}{self.dtype.kind}{8 * self.dtype.itemsize}.p0"
        address = self._address(index, mask.type.count)
        return self.program.intrinsic(name, vector, address, LANE(1), mask, vector(None))

    def prefetch(self, index: Scalar, for_writing: bool = False) -> None:
        byte_pointer, module = ir.IntType(8).as_pointer(), self.program.module
        signature = ir.FunctionType(ir.VoidType(), [byte_pointer, LANE, LANE, LANE])
        prefetch = module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        address = self.program.builder.bitcast(self._address(index), byte_pointer)
        self.program.builder.call(prefetch, [address, LANE(int(for_writing)), LANE(3), LANE(1)])

    def store(self, index: Scalar | int, value: Any) -> None:
        address = self._address(index, getattr(value.type, "count", None))
        self.program.builder.store(value, address, align=self.dtype.itemsize)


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

    def integer(self, name: str) -> Scalar:
        if name not in self._arguments:
            slot = self._entry.gep(self.function.args[0], [INDEX(len(self._arguments))])
            self._arguments[name] = self._entry.load(slot)
        return Scalar(self, self._arguments[name])

    def array(self, name: str, dtype: DTypeLike) -> Array:
        pointer = self._entry.inttoptr(self.integer(name).value, llvm_type(dtype).as_pointer())
        return Array(self, pointer, dtype)

    def index(self, value: Scalar | int) -> Scalar:
        return value if isinstance(value, Scalar) else Scalar(self, INDEX(value))

    def real(self, value: float) -> Scalar:
        return Scalar(self, ir.DoubleType()(value))

    def scratch(self, dtype: DTypeLike, size: int = 1) -> Array:
        return Array(self, self._entry.alloca(llvm_type(dtype), size), dtype)

    def variable(self, initial: Any) -> Any:
        """A place for a value that changes in a loop or a branch. LLVM moves it to a register."""
        place = self._entry.alloca(initial.type)
        self.builder.store(initial, place)
        return place

    @contextmanager
    def when(self, condition: Scalar, likely: bool | None = None) -> Iterator[None]:
        with self.builder.if_then(condition.value, likely=likely):
            yield

    @contextmanager
    def either(self, condition: Scalar) -> Iterator[tuple[Any, Any]]:
        """Yields two blocks to enter in turn: for when the condition holds, and for when not."""
        with self.builder.if_else(condition.value) as branches:
            yield branches

    def intrinsic(self, name: str, result: Any, *args: Any) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.builder.call(function, args)

    def lane(self, vector: Any, position: int = 0) -> Scalar:
        return Scalar(self, self.builder.extract_element(vector, LANE(position)))

    def lanes_of(self, vector: Any, positions: Iterable[int]) -> Any:
        chosen = list(positions)
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(LANE, len(chosen))(chosen))

    def across(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Scalar:
        """All lanes combined into one value, half against half."""
        while (half := vector.type.count // 2) > 0:
            halves = (self.lanes_of(vector, range(at, at + half)) for at in (0, half))
            vector = combine(*halves)
        return self.lane(vector)

    @contextmanager
    def repeat(self) -> Iterator[Any]:
        """An endless loop. It yields a function that leaves the loop unless a condition holds."""
        start, end = self.function.append_basic_block(), self.function.append_basic_block()

        def only_while(condition: Scalar) -> None:
            rest = self.function.append_basic_block()
            self.builder.cbranch(condition.value, rest, end)
            self.builder.position_at_end(rest)

        self.builder.branch(start)
        self.builder.position_at_end(start)
        yield only_while
        self.builder.branch(start)
        self.builder.position_at_end(end)

    @contextmanager
    def loop(self, start: Scalar | int, stop: Scalar, step: Scalar | int = 1) -> Iterator[Scalar]:
        counter = self.scratch(np.int64)
        counter[0] = self.index(start)
        with self.repeat() as only_while:
            position = counter[0]
            only_while(position < stop)
            yield position
            counter[0] = position + step

    @contextmanager
    def each_bit(self, bits: Scalar) -> Iterator[Scalar]:
        remaining = self.scratch(np.int64)
        remaining[0] = bits
        with self.repeat() as only_while:
            only_while(~remaining[0].equals(0))
            yield remaining[0].lowest_bit()
            remaining[0] = remaining[0] & (remaining[0] - 1)

    def splat(self, scalar: Scalar, lanes: int) -> Any:
        """A vector with the scalar in every lane."""
        empty = ir.VectorType(scalar.value.type, lanes)(None)
        first = self.builder.insert_element(empty, scalar.value, LANE(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(LANE, lanes)(None))

    def bits(self, mask: Any) -> Scalar:
        """A vector of truth values as an integer, lane 0 lowest."""
        packed = self.builder.bitcast(mask, ir.IntType(mask.type.count))
        return Scalar(self, self.builder.zext(packed, INDEX))

    def any_lane(self, masks: list[Any]) -> Scalar:
        merged = masks[0]
        for mask in masks[1:]:
            merged = self.builder.or_(merged, mask)
        return ~self.bits(merged).equals(0)
