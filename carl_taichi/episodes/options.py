"""An assignment to an environment's option works or raises. It is never ignored."""

import inspect
from collections.abc import Mapping
from typing import Any

_EVERYDAY_NAMES = ("observation", "actions")  # a subclass may well keep a step's tensors under these


class FixedOptions:
    _fixed: Mapping[str, Any] = {}

    def _fix(self, options: Mapping[str, Any]) -> None:
        """From now on these may be assigned only the values that they have."""
        self._fixed = {**self._fixed, **options}

    def has_option(self, name: str) -> bool:
        """Whether it is fixed, or has a descriptor that takes assignments."""
        return name in self._fixed or (
            not name.startswith(("_", "np_")) and hasattr(inspect.getattr_static(type(self), name, None), "__set__")
        )

    def __setattr__(self, name: str, value: Any) -> None:
        is_option = name in self._fixed and (name not in _EVERYDAY_NAMES or isinstance(value, str) or callable(value))
        if is_option and value is not self._fixed[name] and repr(value) != repr(self._fixed[name]):
            raise AttributeError(f"{name} cannot be changed: pass it when the {type(self).__name__} is made")
        super().__setattr__(name, value)
