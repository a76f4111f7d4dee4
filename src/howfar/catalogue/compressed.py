"""Sparse rows that stay sparse, for formulas that pass over a column where both rows are 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from howfar.catalogue.bits import BinaryPair, Bits, learned_width
from howfar.catalogue.codes import Codes, NominalPair
from howfar.catalogue.encoders import Aligned, Encoder, Form, scalar_constants
from howfar.catalogue.numbers import Directions
from howfar.catalogue.pair import NormalizedPair, Pair
from howfar.data.records import Records
from howfar.engine.kernels.expr import Expr, column_constant, parameter
from howfar.engine.scorers.sparse import terms_by_entry
from howfar.engine.sides import SparseSide


@dataclass(frozen=True, kw_only=True)
class _SparseBinaryPair(BinaryPair):
    """A sparse pair that counts the shared absences by what the rows leave over."""

    def _tally(self, combine: Any) -> Expr:
        return self.count(combine(self.a != 0, self.b != 0))

    @property
    def neither(self) -> Expr:
        used = [(self.a != 0) | (self.b != 0)]
        if self.unlearned:
            used.append(column_constant("learned", self.dtype) > 0)
        return parameter("learned_weight", np.float64) - self.count(*used)


class _SparseNominalPair(NominalPair):
    """A sparse pair that counts the agreements by what the differences leave over."""

    @property
    def agree(self) -> Expr:
        return self.shared_weight - self.differ

    @property
    def differ(self) -> Expr:
        return self.count(self.a != self.b)


def why_dense(kind: type[Encoder], aligned: Aligned) -> str | None:
    """What, in the data or the options, keeps sparse rows from staying so."""
    if aligned.options.get("packed"):
        return "packed=True"
    if aligned.gaps:
        return "a missing value"
    if aligned.options.get("present") is not None or not all(s.is_numeric for s in aligned.sides):
        return "categories"
    if aligned.has_residues and not issubclass(kind, Bits | Directions):
        return "integers beyond 2^53"
    return None


@dataclass(frozen=True, eq=False)
class Compressed(Encoder):
    """An encoder of sparse rows, which stands in for a dense one of the given kind."""

    kind: type[Encoder]
    dense: Encoder | None
    """For rows of numbers: the fitted encoder, whose form serves for sparse rows too."""

    @classmethod
    def instead_of(cls, kind: type[Encoder], aligned: Aligned) -> "Compressed":
        return cls(kind, None if issubclass(kind, Bits | Codes) else kind.fit(aligned))

    def covers(self, aligned: Aligned) -> bool:
        # New members of sets are new columns, of which nothing has been learned.
        outgrown = aligned.y.open_ended and self.has_learned
        return aligned.is_sparse and not outgrown and why_dense(self.kind, aligned) is None

    @property
    def has_learned(self) -> bool:
        return self.dense is not None and self.dense.has_learned

    def form(self, aligned: Aligned) -> Form:
        if self.dense is not None:
            return self.dense.form(aligned)
        constants = aligned.constants()
        are_flags = all(side.is_boolean for side in aligned.sides)
        if issubclass(self.kind, Codes) and not are_flags:
            return Form(_SparseNominalPair("float64", aligned.weighted), constants)
        learned = learned_width(aligned)
        total = learned if aligned.weights is None else aligned.weights[:learned].sum()
        constants |= scalar_constants(learned_weight=total)
        if unlearned := learned < aligned.width:
            constants["learned"] = (np.arange(aligned.width) < learned).astype(np.float64)
        return Form(_SparseBinaryPair("float64", aligned.weighted, unlearned=unlearned), constants)

    def encode(self, items: Records, form: Form) -> SparseSide:
        from howfar.data.sparse import as_sparse  # SciPy is slow to import

        matrix, pair = as_sparse(items).matrix, form.pair
        sizes, is_rescaled = np.diff(matrix.indptr), isinstance(pair, NormalizedPair)
        undefined = (sizes == 0) & (items.empty_is_undefined or is_rescaled)
        # Every score has both rows' marks added to it.
        by_row = {"size": sizes.astype(np.float64), "mark": np.where(undefined, np.nan, 0)}
        if isinstance(pair, BinaryPair):
            values = np.ones(matrix.nnz)
        else:
            values = np.ascontiguousarray(matrix.data, np.float64 if is_rescaled else pair.dtype)
        columns = np.ascontiguousarray(matrix.indices, np.int32)
        side = SparseSide(matrix.indptr.astype(np.int64), columns, values, items.shape[1], by_row)
        if isinstance(pair, NormalizedPair):
            raw = Pair("float64", pair.weighted)
            rescaled = pair.normalize(raw.a, raw).astype(pair.dtype)
            side.values = terms_by_entry(rescaled, side, form.constants)
        return side
