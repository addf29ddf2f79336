"""An assignment to an environment's option works or raises. It is never ignored."""

from collections.abc import Iterable
from typing import Any


class FixedOptions:
    """An option that may be assigned is a property. `_fix` closes the rest, at the end of the constructor."""

    _fixed = frozenset[str]()

    def _fix(self, names: Iterable[str]) -> None:
        self._fixed |= {name for name in names if not self.has_option(name)}

    def has_option(self, name: str) -> bool:
        is_property = isinstance(getattr(type(self), name, None), property)
        return name in self._fixed or (is_property and not name.startswith(("_", "np_")))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fixed:
            raise AttributeError(f"{name} cannot be changed: pass it when the {type(self).__name__} is made")
        super().__setattr__(name, value)
