"""What scikit-learn asks of a transformer, without importing it."""

import inspect
import sys
from typing import Any, Self

from howfar.errors import HowfarError, suggestion


class Estimator:
    """Arguments are kept under their own names, and what is fitted in `_state`."""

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
            transformer_tags=utils.TransformerTags(),
            input_tags=utils.InputTags(allow_nan=True),
        )

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}" if len(repr(value)) < 40 else f"{name}=..."
            for name, value in self.get_params().items()
            if value is not defaults[name].default
        ]
        return f"{type(self).__name__}({', '.join(changed)})"
