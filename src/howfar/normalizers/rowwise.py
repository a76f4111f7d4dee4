"""Schemes that rescale each row."""

from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats, inverse_frequencies, to_unit_length
from howfar.core.messages import one_of
from howfar.data.records import Records
from howfar.normalizers.base import Normalizer


class _RowNormalizer(Normalizer):
    """A scheme whose values depend on the rest of their row."""

    norm = "l2"

    def _weigh(self, values: Floats, columns: Any) -> Floats:
        return values

    def _apply(self, records: Records, dtype: np.dtype[Any], inverse: bool = False) -> Any:
        power = 1 if self.norm == "l1" else 2
        if records.is_sparse:
            matrix = cast(Any, records).matrix.astype(np.float64)
            weighted = self._weigh(matrix.data, matrix.indices)
            matrix.data = to_unit_length(weighted, matrix.indptr, power)
            return matrix.astype(dtype)
        out = np.empty(records.shape, dtype)

        def rescale(rows: slice) -> None:
            block = self._weigh(records.numbers(rows), slice(None))
            starts = np.arange(len(block) + 1) * block.shape[1]
            out[rows] = to_unit_length(block.ravel(), starts, power).reshape(block.shape)

        resources.run(rescale, records.blocks())
        return out


class UnitLength(_RowNormalizer):
    """Each row over its `norm`, "l2" or "l1". A row of zeros stays as it is.

    Args:
        norm: "l2" or "l1".
        columns: The columns to map; by default, those of numbers.

    >>> hf.UnitLength().fit_transform([[3, 4]])
    array([[0.6, 0.8]])
    """

    method = "unit"

    def __init__(self, norm: str = "l2", *, columns: Sequence[Hashable] | None = None) -> None:
        self.norm, self.columns = norm, columns

    def _fit(self, records: Records) -> None:
        one_of("norm", self.norm, "l2", "l1")
        self._state = []


class TfIdf(_RowNormalizer):
    """count * (ln((1 + n) / (1 + df)) + 1), with rows then at unit length.

    Args:
        sublinear: Whether to take 1 + ln(count) for the count.
        columns: The columns to map; by default, those of numbers.

    >>> hf.TfIdf().fit_transform([[3, 4], [4, 3]])[0]
    array([0.6, 0.8])
    """

    method = "tfidf"

    def __init__(self, *, sublinear: bool = False, columns: Sequence[Hashable] | None = None):
        self.sublinear, self.columns = sublinear, columns

    def _checked(self, records: Records, positions: Sequence[int]) -> Records:
        chosen = super()._checked(records, positions)
        chosen.refuse_negatives("is {value}, but TfIdf takes counts (Negative values in data)")
        return chosen

    def _input_tags(self) -> dict[str, bool]:
        return super()._input_tags() | {"positive_only": True}

    def _fit(self, records: Records) -> None:
        using: Any
        known: Any
        if records.is_sparse:
            matrix, width = cast(Any, records).matrix, records.shape[1]
            using = np.bincount(matrix.indices[matrix.data > 0], minlength=width)
            missing = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=width)
            known = len(records) - missing
        else:
            using = sum(records.nonzero(rows).sum(axis=0) for rows in records.blocks())
            known = sum(records.known(rows).sum(axis=0) for rows in records.blocks())
        self._state = [inverse_frequencies(using, known)]

    def _weigh(self, values: Floats, columns: Any) -> Floats:
        if self.sublinear:
            values = np.where(values > 0, 1 + np.log(np.where(values > 0, values, 1)), values)
        return values * self._state[0][columns]
