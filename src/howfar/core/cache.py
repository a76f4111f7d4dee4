"""What is derived from data that never changes, kept beside it."""

import itertools
import threading
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

Built = TypeVar("Built")


class Cache:
    """Builds each entry once, even if several threads ask. A pickle or a copy of it is empty."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.RLock] = {}

    def once(self, key: Hashable, build: Callable[[], Built]) -> Built:
        if key not in self._entries:
            with self._locks.setdefault(key, threading.RLock()):
                if key not in self._entries:
                    self._entries[key] = build()
        return self._entries[key]

    def get(self, key: Hashable) -> Any:
        """None unless it has been built."""
        return self._entries.get(key)

    def is_asked_again(self, key: Hashable) -> bool:
        """False the first time. It spares a process that asks once what only repeats repay."""
        return next(self.once(key, itertools.count)) > 0

    def __reduce__(self) -> Any:
        return Cache, ()


class Cached:
    """Data that never changes, with the one cache of all that is derived from it."""

    @cached_property
    def cache(self) -> Cache:
        return Cache()


class derived(Generic[Built]):  # noqa: N801 - it is used like `property`
    """A property that is kept in its owner's cache."""

    def __init__(self, build: Callable[[Any], Built]) -> None:
        self.build = build

    def __get__(self, owner: Cached | None, _: type) -> Built:
        if owner is None:  # looked up on the class, as tools for documentation do
            return cast(Built, self)
        return owner.cache.once(self.build.__name__, lambda: self.build(owner))
