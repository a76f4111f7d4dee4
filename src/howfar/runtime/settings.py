"""Threads, memory, progress and the cluster: how work is run, never what it returns."""

import re
from contextvars import ContextVar
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, SupportsIndex, cast

from howfar.errors import HowfarError
from howfar.runtime.machine import free_memory, memory_limit, usable_cores

_SMALLEST_BUDGET = 1_000_000


@dataclass(frozen=True)
class Settings:
    """What `config` has set."""

    threads: int
    memory: int
    progress: bool = False
    client: Any = None


_DEFAULTS = Settings(
    usable_cores(), int(max(_SMALLEST_BUDGET, min(1_000_000_000, memory_limit() / 4)))
)
_current = ContextVar("howfar_settings", default=_DEFAULTS)


def current() -> Settings:
    return _current.get()


class config:  # noqa: N801 - it is used like a function
    """Set how howfar works in this thread: for a `with` block, or from here on if called alone.

    Args:
        threads: By default, the usable cores.
        memory: Bounds the working space, not the results. Bytes, or text such as "500MB".
        progress: Whether to show a bar on standard error during long work.
        client: A dask.distributed client, on whose cluster searches then run; False ends that.

    >>> with hf.config(threads=1, memory="100MB"):
    ...     hf.distance([0], [2])
    2.0
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        memory: int | str | None = None,
        progress: bool | None = None,
        client: Any = None,
    ) -> None:
        self._before = chosen = current()
        if threads is not None:
            chosen = replace(chosen, threads=whole_number("threads", threads))
        if memory is not None:
            chosen = replace(chosen, memory=_parse_bytes(memory))
        if progress is not None:
            chosen = replace(chosen, progress=bool(progress))
        if client is not None:
            if client is not False and not hasattr(client, "nthreads"):
                raise HowfarError(f"client must be a dask.distributed Client, not {client!r}")
            chosen = replace(chosen, client=None if client is False else client)
        self._chosen = chosen
        _current.set(chosen)

    def __enter__(self) -> None:
        _current.set(self._chosen)

    def __exit__(self, *_: object) -> None:
        _current.set(self._before)


def whole_number(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise HowfarError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(cast(SupportsIndex, value))


def _parse_bytes(size: int | str) -> int:
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", str(size).lower())
    if not match:
        raise HowfarError(f"memory must be a size such as '500MB' or '2GiB', not {size!r}")
    number, prefix, binary = match.groups()
    unit = (1024 if binary else 1000) ** ("kmgt".index(prefix) + 1) if prefix else 1
    if float(number) * unit < _SMALLEST_BUDGET:
        raise HowfarError(f"memory must be at least 1MB, not {size!r}")
    return int(float(number) * unit)


def is_large(size: float) -> bool:
    """Whether data on disk should stay there."""
    return 4 * size > current().memory


def require_memory(size: int, what: str, way_out: str) -> None:
    """Refuse a result that the machine cannot hold, before any work is spent on it."""
    if size >= 64 * _SMALLEST_BUDGET:
        require_room(size, free_memory(), what, way_out)


def require_room(size: int, free: float, what: str, way_out: str) -> None:
    if size > free:
        raise HowfarError(
            f"{what} would take {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free; ", way_out
        )


def require_places(queries: int, k: int, items: int) -> None:
    """Places beyond the number of items would only hold -1 and NaN."""
    require_memory(queries * k * 24, f"{k:,} results for each of {queries:,} queries", "lower k")
    if k > 2 * items and queries * (k - items) * 16 > max(current().memory, 256 * _SMALLEST_BUDGET):
        raise HowfarError(f"k is {k:,}, but there are only {items:,} items to find; lower k")
