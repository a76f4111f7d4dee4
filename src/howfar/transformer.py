"""Neighbors in the form that scikit-learn's estimators take with metric="precomputed"."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.measure import Measure
from howfar.estimator import Estimator
from howfar.index import Index
from howfar.settings import whole_number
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
        self._state = Index(x, self.measure)
        self.n_samples_fit_ = len(self._state)
        return self

    def transform(self, x: Any) -> Any:
        """A SciPy CSR matrix with a row for each item of x, nearest first."""
        from scipy.sparse import csr_matrix

        self._require_fitted()
        graph = nearest(x, self._state, k=self.n_neighbors + 1).to_sparse()
        # From parts, SciPy picks 32-bit indices where they fit, which some estimators need.
        return csr_matrix((graph.data, graph.indices, graph.indptr), graph.shape)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        self._require_fitted()
        return np.array([f"neighborstransformer{at}" for at in range(len(self._state))], object)

    def fit_transform(self, x: Any, y: Any = None) -> Any:
        return self.fit(x).transform(x)
