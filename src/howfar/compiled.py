"""Numba, as howfar uses it for loops that are not folds: trees, sorts, indexes, the simplex."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event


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


def compiled(function: Callable[..., Returned]) -> Callable[..., Returned]:
    """Compiled on first use, cached on disk, and run without the GIL."""
    # Numba notices edits only to a function's own file. The name is part of its cache key, so a
    # digest there covers the helpers in the files beside it.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    try:
        return njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # no cache folder is writable
        return njit(nogil=True, error_model="numpy")(function)


def inlined(function: Callable[..., Returned]) -> Callable[..., Returned]:
    """For a small helper of compiled functions that allocates nothing."""
    options: dict[str, Any] = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
    return cast(Any, njit)(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
