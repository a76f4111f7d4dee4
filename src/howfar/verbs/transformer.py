"""Neighbors in the form that scikit-learn's estimators take with metric="precomputed"."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue import registry
from howfar.catalogue.balanced import Balanced
from howfar.catalogue.gower import Mixed
from howfar.catalogue.measure import RowMeasure, Unnamed
from howfar.catalogue.registry import MeasureLike
from howfar.core.messages import HowfarError
from howfar.core.resources import whole_number
from howfar.data.base import is_frame
from howfar.data.records import Records
from howfar.index.store import Index
from howfar.normalizers.estimator import Estimator, no_columns
from howfar.prepare.defaults import Purpose, with_default
from howfar.prepare.preparing import prepare
from howfar.verbs.neighbors import nearest


class NeighborsTransformer(Estimator):
    """Turns items into a sparse graph of the distances to their nearest among those fitted.

    Args:
        n_neighbors: A row has one entry more than this, since a fitted item is its own nearest,
            as with scikit-learn's `KNeighborsTransformer`.
        measure: Any measure will do, and any input that it suits. By default, the one that suits x.

    >>> hf.NeighborsTransformer(1).fit_transform([[0], [1], [5]]).data
    array([0., 1., 0., 1., 0., 4.])
    """

    _state: Index

    def __init__(self, n_neighbors: int = 5, *, measure: MeasureLike = None) -> None:
        self.n_neighbors, self.measure = n_neighbors, measure

    def fit(self, x: Any, y: Any = None) -> Self:
        """Index x. `y` is ignored; pipelines pass it."""
        whole_number("n_neighbors", self.n_neighbors)
        if getattr(x, "shape", (1, 1))[1:] == (0,):
            raise no_columns(x.shape)
        measure = self.measure
        if isinstance(chosen := registry.measure(measure), Unnamed) and is_frame(x):
            # An estimator learns from all the columns, of which a place is only one.
            measure = with_default(chosen, prepare([x], chosen, Purpose.GROUPS).measure.name)
        self._state = Index(x, measure)
        self.n_samples_fit_ = len(self._state)
        if not self.n_samples_fit_:
            del self._state
            raise HowfarError("x has no items to fit on")
        items = self._state.offer().source
        if is_frame(x) and hasattr(x, "columns"):
            self._layout = list(getattr(x, "column_names", x.columns))
            self.n_features_in_ = len(self._layout)
        elif isinstance(items, Records) and not items.open_ended:
            self.n_features_in_ = items.shape[1]
        return self

    def _input_tags(self) -> dict[str, bool]:
        chosen = registry.measure(self.measure)
        skips = chosen.options.get("missing") == "skip" or (
            isinstance(chosen, RowMeasure) and chosen.encoder in (Balanced, Mixed)
        )
        return {"allow_nan": skips, "sparse": isinstance(chosen, RowMeasure | Unnamed)}

    def transform(self, x: Any) -> Any:
        """A SciPy CSR matrix with a row for each item of x, nearest first."""
        from scipy.sparse import csr_matrix

        self._require_fitted()
        if (
            isinstance(self._state.offer().source, Records)
            and hasattr(self, "n_features_in_")
            and isinstance(x, np.ndarray)
            and x.ndim == 2
            and not self._state.measure.on_earth
        ):
            self._require_width(x.shape[1], self.n_features_in_)
        graph = nearest(x, self._state, k=self.n_neighbors + 1).to_sparse()
        # From parts, SciPy picks 32-bit indices where they fit, which some estimators need.
        graph = csr_matrix((graph.data, graph.indices, graph.indptr), graph.shape)
        return self._as_output(graph, x)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        self._require_fitted()
        return np.array([f"neighborstransformer{at}" for at in range(len(self._state))], object)

    def fit_transform(self, x: Any, y: Any = None) -> Any:
        return self.fit(x).transform(x)
