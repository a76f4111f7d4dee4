"""What scikit-learn asks of a transformer, without importing it."""

import importlib
import inspect
import sys
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from howfar.core.messages import HowfarError, one_of, suggestion


class Estimator:
    """A transformer that keeps arguments under their own names, and its fit in `_state`."""

    _layout: list[Hashable] | None = None
    """The names of all the columns that it was fitted on, if they had any."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **options: Any) -> Self:
        for name, value in options.items():
            if name not in self.get_params():
                near = suggestion(name, self.get_params())
                raise HowfarError(f"{type(self).__name__} has no option {name!r}; {near}")
            setattr(self, name, value)
        if options:
            self.__dict__.pop("_state", None)  # what was learned depends on the options
        return self

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise HowfarError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        utils = sys.modules["sklearn.utils"]  # only scikit-learn asks, so it is loaded
        return utils.Tags(
            estimator_type=None,
            target_tags=utils.TargetTags(required=False),
            transformer_tags=utils.TransformerTags(preserves_dtype=["float64", "float32"]),
            input_tags=utils.InputTags(**self._input_tags()),
        )

    def _input_tags(self) -> dict[str, bool]:
        return {"allow_nan": True, "sparse": True}

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """As in scikit-learn, it is there only after a fit on columns that are named by strings."""
        if not self._layout or not all(isinstance(name, str) for name in self._layout):
            raise AttributeError("feature_names_in_")
        return np.array(self._layout, object)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        raise NotImplementedError

    def set_output(self, *, transform: str | None = None) -> Self:
        """As in scikit-learn: "pandas" or "polars" for that kind of table, or "default"."""
        if transform is not None:
            one_of("transform", transform, "default", "pandas", "polars")
            self._sklearn_output_config = {"transform": transform}  # the name that clone copies
        return self

    def _as_output(self, values: Any, x: Any) -> Any:
        sklearn = sys.modules.get("sklearn")
        usual = "default" if sklearn is None else sklearn.get_config()["transform_output"]
        kind = getattr(self, "_sklearn_output_config", {}).get("transform", usual)
        if kind == "default" or (
            type(values).__module__.startswith(kind) and hasattr(values, "columns")
        ):
            return values
        if hasattr(values, "tocsr"):
            raise HowfarError(
                f"{kind.capitalize()} output does not support sparse data; use "
                "set_output(transform='default')"
            )
        if hasattr(values, "columns"):
            names = getattr(values, "column_names", values.columns)
            columns = {str(name): np.asarray(values[name]) for name in names}
        else:
            by_column = np.reshape(values, (len(values), -1)).T
            columns = dict(zip(map(str, self.get_feature_names_out()), by_column, strict=True))
        table = importlib.import_module(kind).DataFrame(columns)
        if kind == "pandas" and hasattr(x, "iloc"):
            table.index = x.index
        return table

    def _require_width(self, width: int, fitted: int) -> None:
        if width != fitted:
            name = type(self).__name__
            raise HowfarError(
                f"X has {width} features, but {name} is expecting {fitted} features as input, as "
                f"it was fitted on {fitted}"
                + (". Reshape your data if it is one row" if width == 1 else "")
            )

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}" if len(repr(value)) < 40 else f"{name}=..."
            for name, value in self.get_params().items()
            if value is not defaults[name].default
        ]
        return f"{type(self).__name__}({', '.join(changed)})"


def no_columns(shape: tuple[int, int]) -> HowfarError:
    """The error for an x with no columns, in the words that scikit-learn's tools look for."""
    return HowfarError(
        f"x has 0 feature(s) (shape={shape}) while a minimum of 1 is required; it has no columns "
        "to fit on"
    )
