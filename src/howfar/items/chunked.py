"""A Dask array whose chunks stay on a cluster's workers."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from howfar.errors import HowfarError
from howfar.items.base import Rows
from howfar.items.columns import Column
from howfar.items.grid import Grid
from howfar.runtime import settings

Found = TypeVar("Found")


def is_dask_array(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and len(getattr(value, "numblocks", ())) == 2


def holds_plain_numbers(array: Any) -> bool:
    """Masked or sparse chunks need the care that only `as_records` takes."""
    return array.dtype.kind in "biuf" and type(array._meta) in (np.ndarray, np.memmap)


def _on_chunk(work: Callable[[Grid], Found], chunk: NDArray[Any], chosen: Any) -> Found:
    with settings.config(threads=1, client=False):
        return work(Grid(title="", array=chunk, chosen=chosen))


@dataclass(frozen=True, kw_only=True)
class Chunked(Grid):
    """Rows on a cluster. Surveys of them run on its workers."""

    array: Any
    client: Any

    @classmethod
    def of(cls, array: Any, title: str, client: Any) -> "Chunked":
        if np.isnan(array.shape).any():
            raise HowfarError(f"the size of {title} is unknown; call its compute_chunk_sizes()")
        return cls(title=title, array=client.persist(array.rechunk({1: -1})), client=client)

    def _fetch(self, array: Any) -> NDArray[Any]:
        if not array.size:
            return np.empty(array.shape, array.dtype)
        return np.asarray(self.client.compute(array).result())

    def block(self, rows: Rows) -> NDArray[Any]:
        block = self._fetch(self.array[rows])
        return block if self.chosen is None else block[:, self.chosen]

    def column(self, position: int) -> Column:
        values = self.array[:, position if self.chosen is None else self.chosen[position]]
        return Column.from_array(self.column_name(position), self._fetch(values))

    def cut(self, count: int) -> list[slice]:
        """About `count` spans, each of whole chunks or of a part of one."""
        edges = np.unique(np.cumsum([0, *self.array.chunks[0]]))
        if (chunks := len(edges) - 1) > 2 * count:
            edges = np.union1d(edges[:: chunks // count], edges[-1:])
        elif count >= 2 * chunks:
            steps = np.linspace(edges[:-1], edges[1:], count // chunks + 1)
            edges = np.unique(steps.astype(np.int64))
        return [slice(*ends) for ends in pairwise(edges.tolist())]

    def submit(self, work: Callable[[Grid], Any], spans: list[slice]) -> list[Any]:
        """Futures of the work's result for each span. The spans must cover all rows."""
        from dask.delayed import delayed

        sizes = tuple(span.stop - span.start for span in spans)
        chunks = self.array.rechunk({0: sizes}).to_delayed().ravel()
        run = delayed(lambda chunk, chosen=self.chosen: _on_chunk(work, chunk, chosen), pure=False)
        return list(self.client.compute([run(chunk) for chunk in chunks]))

    def survey(self, look: Callable[[NDArray[Any]], Found]) -> list[Found]:
        spans = self.cut(self.array.numblocks[0]) if len(self) else []
        futures = self.submit(lambda grid: grid.survey(look), spans) if spans else []
        return [found for own in self.client.gather(futures) for found in own]
