"""A matrix with labels."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.results.base import Columns, Question, Result, pandas_module

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Matrix(Result):
    """All distances or similarities, with the labels of their rows and columns.

    >>> hf.pairwise({"a": [0], "b": [1]}, labeled=True).rows
    ['a', 'b']
    """

    values: NDArray[Any]
    question: Question
    _similar: bool

    @property
    def rows(self) -> list[Any]:
        return list(self.question.name(0, np.arange(self.values.shape[0])).tolist())

    @property
    def columns(self) -> list[Any]:
        return list(self.question.name(1, np.arange(self.values.shape[1])).tolist())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)

    def heading(self) -> str:
        return "{:,} by {:,} matrix, by {}".format(*self.values.shape, self.question.measure)

    def plot(self) -> "Figure":
        from howfar.report import charts

        question = self.question
        return charts.heat_map(
            self.values,
            question.name,
            question.alone,
            self._similar,
            question.measure,
            self.heading(),
        )

    def table_columns(self) -> Columns:
        columns = {"": self.question.name(0, np.arange(len(self.values)))}
        copies: Counter[str] = Counter()
        for label, values in zip(map(str, self.columns), self.values.T, strict=True):
            name = label
            while name in columns or name == "label":  # labels may repeat, and headings may not
                copies[label] += 1
                name = f"{label} ({copies[label] + 1})"
            columns[name] = values
        return {"label": columns.pop(""), **columns}

    def to_pandas(self) -> Any:
        return pandas_module().DataFrame(self.values, index=self.rows, columns=self.columns)
