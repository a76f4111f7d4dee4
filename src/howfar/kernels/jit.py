"""Compiles a kernel once, keeps its machine code on disk, and calls it without the GIL."""

import ctypes
import hashlib
import logging
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
import platformdirs
from llvmlite import binding
from numpy.typing import NDArray

from howfar.kernels.cpu import target
from howfar.kernels.expr import Expr
from howfar.kernels.program import Program
from howfar.runtime.atomic import atomic_path

Arguments = Mapping[str, int | NDArray[Any]]

_CHECKSUM_BYTES = 32
_log = logging.getLogger("howfar")
_lock = threading.Lock()
_loaded: dict[tuple[object, ...], "Kernel"] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Kernel:
    """Compiled code, called with its arguments by name."""

    def __init__(self, code: bytes, slots: list[str]) -> None:
        self.slots = slots
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
        self._code = code  # the engine reads it in place
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address("kernel")
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.address)

    def frame(self, arguments: Arguments) -> list[int]:
        """The arguments as the kernel reads them. Arrays must be contiguous, and stay alive."""
        values = (arguments[name] for name in self.slots)
        return [value.ctypes.data if isinstance(value, np.ndarray) else value for value in values]

    def bound(self, arguments: Arguments) -> Callable[[], None]:
        """A call with these arguments that can be repeated. It keeps their arrays alive."""
        frame = (ctypes.c_int64 * len(self.slots))(*self.frame(arguments))
        call = partial(self._function, frame)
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
