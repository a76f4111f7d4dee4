"""Numba, as howfar uses it for loops that are not folds: trees, sorts, indexes, the simplex."""

import hashlib
import logging
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

import numpy as np
from numba import njit
from numba.core import caching, event
from numba.core.registry import CPUDispatcher

_SMALL_CELLS = 6000
_interpreting = ContextVar("howfar_interpreting", default=False)


class _Announcer(event.Listener):
    """Logs when Numba starts on one of our functions, so that the command can say why it waits."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("howfar."):
            logging.getLogger("howfar").debug("compiling a loop")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())  # type: ignore[no-untyped-call]

Returned = TypeVar("Returned")  # arguments go unchecked: Numba takes any width of integer


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:10]


def _accepting_read_only(locator: Any) -> Any:
    """Numba passes over a folder that it cannot write, even one that has been filled beforehand."""

    def ensure_cache_path(self: Any) -> None:
        try:
            locator.ensure_cache_path(self)
        except OSError:
            if not any(Path(self.get_cache_path()).glob("*.nbi")):
                raise

    return type(locator.__name__, (locator,), {"ensure_cache_path": ensure_cache_path})


class _Locating(caching.CompileResultCacheImpl):
    """Numba's own choice of a folder, with read-only ones too."""

    _locator_classes: Any = tuple(
        map(_accepting_read_only, caching.CompileResultCacheImpl._locator_classes)
    )


class _CheckedFiles(caching.IndexDataCacheFile):
    """Each entry has a checksum, since damaged machine code would load, and then crash."""

    def _save_data(self, name: str, data: Any) -> None:
        body = self._dump(data)  # type: ignore[no-untyped-call]
        super()._save_data(name, (hashlib.sha256(body).digest(), body))  # type: ignore[no-untyped-call]

    def _load_data(self, name: str) -> Any:
        checksum, body = super()._load_data(name)  # type: ignore[no-untyped-call]
        return pickle.loads(body) if hashlib.sha256(body).digest() == checksum else None


class _Cache(caching.FunctionCache):
    """A cache only saves time, so a damaged or a full one must never stop a job."""

    _impl_class = _Locating

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._cache_file.__class__ = _CheckedFiles

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        except Exception:  # unpickling raises all sorts
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


class _Loop(CPUDispatcher):
    """A compiled function that may run as plain Python, for a job too small to repay compiling."""

    _cache: Any
    most_cells = 0
    """Of all its arguments, if it is to start such a run."""
    seconds_left = 0.6
    """For all such runs of this process. After that, compiling is the better buy."""

    def __call__(self, *args: Any) -> Any:
        if _interpreting.get():
            return self.py_func(*args)
        if (
            self.overloads
            or _Loop.seconds_left <= 0
            or _cells(args) >= self.most_cells
            or self._is_on_disk
        ):
            return self._run_compiled(*args)
        started = time.thread_time()
        with interpreted():
            returned = self.py_func(*args)
        _Loop.seconds_left -= time.thread_time() - started
        return returned

    def _run_compiled(self, *args: Any) -> Any:
        if (
            self._returns_named_tuple
            and threading.current_thread() is threading.main_thread()
            and _cells(args) > _SMALL_CELLS
        ):
            # Numba crashes if Ctrl-C is raised while it builds one, and only the main thread raises
            # it.
            with ThreadPoolExecutor(1) as helper:
                return helper.submit(super().__call__, *args).result()
        return super().__call__(*args)

    @cached_property
    def _returns_named_tuple(self) -> bool:
        returned = self.py_func.__annotations__.get("return")
        return any(hasattr(kind, "_fields") for kind in (returned, *get_args(returned)))

    @cached_property
    def _is_on_disk(self) -> bool:
        return isinstance(self._cache, _Cache) and os.path.exists(
            self._cache._cache_file._index_path
        )


def _cells(value: Any) -> int:
    return sum(map(_cells, value)) if isinstance(value, tuple) else getattr(value, "size", 1)


@contextmanager
def interpreted() -> Iterator[None]:
    token = _interpreting.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _interpreting.reset(token)


def _loop(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = cast(Any, njit)(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    dispatcher.__class__ = _Loop
    return dispatcher


def compiled(function: Callable[..., Returned], **options: Any) -> Callable[..., Returned]:
    """Compiled on first use, cached on disk, and run without the GIL."""
    # Numba notices edits only to a function's own file. The name is part of its cache key, so a
    # digest there covers the helpers in the files beside it.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    dispatcher = _loop(function, nogil=True, **options)
    with suppress(RuntimeError):  # no cache folder is writable, or has this function
        dispatcher._cache = _Cache(function)  # noqa: SLF001 - Numba has no other way to set it
    return dispatcher


def compiled_if_large(function: Callable[..., Returned], **options: Any) -> Callable[..., Returned]:
    """As `compiled`, for a function that gives the same bits as plain Python."""
    dispatcher: Any = compiled(function, **options)
    dispatcher.most_cells = _SMALL_CELLS
    return dispatcher


def compiled_in_place(function: Callable[..., Returned]) -> Callable[..., Returned]:
    """As `compiled_if_large`, for one that allocates nothing, and so need not count references."""
    return compiled_if_large(function, _nrt=False)


def inlined(function: Callable[..., Returned]) -> Callable[..., Returned]:
    """For a small helper of compiled functions that allocates nothing."""
    return _loop(function, forceinline=True, _nrt=False, no_cpython_wrapper=True)
