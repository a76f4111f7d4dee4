"""Neighbors in the form that scikit-learn's estimators take with metric="precomputed"."""

from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, RowMeasure
from howfar.encoding.mixed import Mixed
from howfar.errors import HowfarError
from howfar.index.store import Index
from howfar.items.records import Records
from howfar.normalizers.estimator import Estimator, no_columns
from howfar.reader.arrays import as_records
from howfar.runtime.settings import whole_number
from howfar.verbs import nearest


class NeighborsTransformer(Estimator):
    """Turns items into a sparse graph of the distances to their nearest among those fitted.

    Args:
        n_neighbors: A row has one entry more than this, since a fitted item is its own nearest,
            as with scikit-learn's `KNeighborsTransformer`.
        measure: Any measure will do, and any input that it suits.

    >>> hf.NeighborsTransformer(1).fit_transform([[0], [1], [5]]).data
    array([0., 1., 0., 1., 0., 4.])
    """

    _state: Index

    def __init__(self, n_neighbors: int = 5, *, measure: str | Measure = "euclidean") -> None:
        self.n_neighbors, self.measure = n_neighbors, measure

    def fit(self, x: Any, y: Any = None) -> Self:
        """Index x. `y` is ignored; pipelines pass it."""
        whole_number("n_neighbors", self.n_neighbors)
        if getattr(x, "shape", (1, 1))[1:] == (0,):
            raise no_columns(x.shape)
        self._state = Index(x, self.measure)
        self.n_samples_fit_, items = len(self._state), self._state._now.items
        if not self.n_samples_fit_:
            del self._state
            raise HowfarError("x has no items to fit on")
        if self._has_columns:
            given = as_records(x, "x") if self._state.measure._on_earth else cast(Records, items)
            self.n_features_in_ = given.shape[1]
            if given.names is not None and all(isinstance(name, str) for name in given.names):
                self.feature_names_in_ = np.array(given.names, object)
        return self

    @property
    def _has_columns(self) -> bool:
        return isinstance(self._state._now.items, Records) and not self._state._now.items.open_ended

    def _input_tags(self) -> dict[str, bool]:
        chosen = registry.measure(self.measure)
        skips = chosen.options.get("missing") == "skip" or (
            isinstance(chosen, RowMeasure) and chosen.encoder is Mixed
        )
        return {"allow_nan": skips, "sparse": isinstance(chosen, RowMeasure)}

    def transform(self, x: Any) -> Any:
        """A SciPy CSR matrix with a row for each item of x, nearest first."""
        from scipy.sparse import csr_matrix

        self._require_fitted()
        if (
            hasattr(self, "n_features_in_")  # an older pickle lacks it
            and isinstance(x, np.ndarray)
            and x.ndim == 2
            and not self._state.measure._on_earth
        ):
            self._require_width(x.shape[1], self.n_features_in_)
        graph = nearest(x, self._state, k=self.n_neighbors + 1).to_sparse()
        # From parts, SciPy picks 32-bit indices where they fit, which some estimators need.
        return self._as_output(
            csr_matrix((graph.data, graph.indices, graph.indptr), graph.shape), x
        )

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        self._require_fitted()
        return np.array([f"neighborstransformer{at}" for at in range(len(self._state))], object)

    def fit_transform(self, x: Any, y: Any = None) -> Any:
        return self.fit(x).transform(x)
