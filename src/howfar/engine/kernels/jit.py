"""Compiles a kernel for this CPU once, keeps its machine code on disk, and calls it."""

import ctypes
import hashlib
import logging
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
import platformdirs
from llvmlite import binding
from numpy.typing import NDArray

from howfar.core.writing import atomic_path
from howfar.engine.kernels.expr import Expr
from howfar.engine.kernels.program import Program

CACHE_LINE = 64
BYTES_AHEAD = 2048  # how far a pass over memory asks for its data in advance
Arguments = Mapping[str, int | NDArray[Any]]

_CHECKSUM_BYTES = 32
_log = logging.getLogger("howfar")
_lock = threading.Lock()
_loaded: dict[tuple[object, ...], "Kernel"] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@dataclass(frozen=True)
class Cpu:
    """The processor that kernels are compiled for."""

    triple: str
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    @property
    def register_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def cache_bytes(self) -> int:
        """How much of the second-level cache to count on. CPUs with AVX-512 have 1 MB or more."""
        return 540_000 if self.has("avx512f") else 200_000

    @property
    def vectors_per_row(self) -> int:
        """Four rows of this many accumulators take half of the registers: 32, or else 16."""
        return 4 if self.has("avx512f") or self.triple.startswith(("aarch64", "arm64")) else 2

    @property
    def has_byte_sums(self) -> bool:
        return self.has("avx512vnni" if self.has("avx512f") else "avxvnni")

    @property
    def byte_levels(self) -> int | None:
        """How far from its middle the unsigned factor of a byte product may lie, if there is one.

        Without VNNI, two products meet in 16 bits, and would saturate if it used all eight.
        """
        if self.has_byte_sums:
            return 127
        return 63 if self.has("avx512bw" if self.has("avx512f") else "avx2") else None


@cache
def target() -> Cpu:
    """The host, unless Numba's variables name another CPU: both compilers then follow them."""
    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name == "generic" else binding.get_host_cpu_features().flatten()
    return Cpu(binding.get_process_triple(), name, features)


def arithmetic() -> str:
    """What can change the last bits of a result between two machines."""
    cpu = target()
    fused = "" if cpu.has("fma") or not cpu.triple.startswith("x86") else " without FMA"
    vectors = f"{cpu.triple.partition('-')[0]}, {8 * cpu.register_bytes}-bit vectors{fused}"
    return f"{vectors}, NumPy {np.__version__}, llvmlite {llvmlite.__version__}"


class Kernel:
    """Compiled code, called with its arguments by name."""

    def __init__(self, code: bytes, slots: list[str]) -> None:
        self.slots = slots
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
        self._code = code  # the engine reads it in place
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        address = self._engine.get_function_address("kernel")
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)

    def bound(self, arguments: Arguments) -> Callable[[], None]:
        """A call that can be repeated. The arrays must be contiguous, and it keeps them alive."""
        values = (arguments[name] for name in self.slots)
        words = [value.ctypes.data if isinstance(value, np.ndarray) else value for value in values]
        call = partial(self._function, (ctypes.c_int64 * len(words))(*words))
        call.__dict__["arguments"] = arguments
        return call

    def __call__(self, arguments: Arguments) -> None:
        self.bound(arguments)()


def kernel(write: Callable[..., None], *choices: object) -> Kernel:
    """The kernel that `write(program, *choices)` describes."""
    key = (write.__name__, *(part.key if isinstance(part, Expr) else part for part in choices))
    if key not in _loaded:
        with _lock:
            if key not in _loaded:
                _loaded[key] = _load(key, lambda program: write(program, *choices))
    return _loaded[key]


def cache_folder() -> Path:
    if chosen := os.environ.get("HOWFAR_CACHE_DIR"):
        return Path(chosen)
    if numbas := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(numbas, "howfar")
    return platformdirs.user_cache_path("howfar")


def _load(key: tuple[object, ...], write: Callable[[Program], None]) -> Kernel:
    identity = repr((key, target(), llvmlite.__version__, _source_digest()))
    path = cache_folder() / f"{hashlib.sha256(identity.encode()).hexdigest()[:40]}.kernel"
    stored = b""
    with suppress(OSError):
        stored = path.read_bytes()
    checksum, body = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if hashlib.sha256(body).digest() != checksum:  # absent, or damaged and unsafe to run
        body = _compile(write)
        with suppress(OSError):  # without a writable cache, each process compiles for itself
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with atomic_path(path) as draft:
                draft.write_bytes(hashlib.sha256(body).digest() + body)
    slots, _, code = body.partition(b"\n")
    return Kernel(code, slots.decode().split())


def _compile(write: Callable[[Program], None]) -> bytes:
    """A line with the names of the frame's slots, and then the object file."""
    _log.debug("compiling a kernel")
    program = Program()
    write(program)
    source, slots = program.finish()
    machine, module = _machine(), binding.parse_assembly(source)
    module.triple, module.data_layout = target().triple, str(machine.target_data)
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.loop_unrolling = options.loop_interleaving = False
    builder = binding.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return " ".join(slots).encode() + b"\n" + bytes(machine.emit_object(module))


def _machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    cpu = target()
    return binding.Target.from_triple(cpu.triple).create_target_machine(
        cpu=cpu.name, features=cpu.features, opt=2, codemodel="jitdefault", jit=True
    )


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
