"""The names that modules and their tensors have in the job's models."""

from __future__ import annotations

from typing import Any

from ..models import named_modules, outermost
from ..objects import attributes, living, loaded_class


class Names:
    """It looks through all of Python's objects, so it is made only for a report. It keeps none of them."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        models = outermost(living(loaded_class("torch.nn.modules.module", "Module"))[0])
        # A layer may also be in a smaller model that was made of the larger one's parts.
        for parts in sorted((list(named_modules(model)) for model in models), key=len, reverse=True):
            for name, module in parts:
                self._names.setdefault(id(module), name)
                for place in ("_parameters", "_buffers"):
                    for own_name, tensor in attributes(module).get(place, {}).items():
                        self._names.setdefault(id(tensor), f"{name}.{own_name}".lstrip("."))

    def of_module(self, reference: Any) -> str | None:
        """None for a whole model, and for a module that is gone."""
        module = reference and reference()
        return None if module is None else self._names.get(id(module)) or None

    def of_tensor(self, identity: int | None) -> str | None:
        return None if identity is None else self._names.get(identity)
