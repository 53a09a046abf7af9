"""What a job holds whatever its batch: its models' weights and gradients, and its optimizers' state."""

from __future__ import annotations

from typing import Any, Iterable, Sequence

from ..models import from_the_last, named_modules
from ..objects import attributes, class_name, is_a, mro_of
from .tally import Block
from .torch_blocks import Blocks

_FEWEST_CLASSES, _WIDENING = 1000, 4  # of a head whose scores can outweigh the layers before it
_OPTIONS = ("momentum", "amsgrad", "centered", "fused")


class Model:
    def __init__(self, module: Any, blocks: Blocks) -> None:
        self._blocks = blocks
        self.names = {id(part): name for name, part in named_modules(module)}
        self.unwrapped = [part for name, part in named_modules(module) if not name]  # the outermost first
        self.parameters: dict[int, Any] = {}
        self.module_of: dict[int, str] = {}
        self.weights: list[Block] = []
        self._linear: dict[int, tuple[int, int]] = {}  # each such layer's inputs and outputs, by its id
        for name, part in named_modules(module):
            own = attributes(part)
            for parameter in own.get("_parameters", {}).values():
                if parameter is not None:
                    self.parameters[id(parameter)] = parameter
                    self.module_of.setdefault(id(parameter), name)
            self.weights += blocks.within(own.get("_buffers"))
            if name and type(own.get("in_features")) is int and type(own.get("out_features")) is int:
                self._linear[id(part)] = own["in_features"], own["out_features"]
        self.weights += [block for parameter in self.parameters.values() for block in weights_of(parameter, blocks)]
        self.is_training = attributes(self.unwrapped[-1]).get("training") is not False

    def description(self, name: str | None) -> dict[str, object]:
        field, parameters = self._blocks.field, list(self.parameters.values())
        sizes = [self._blocks.size(parameter) for parameter in parameters]
        largest = max(range(len(sizes)), key=sizes.__getitem__, default=None)
        return {
            "name": name,
            "class_name": class_name(type(self.unwrapped[-1])),
            "parameters": sum(count for count, _ in sizes),
            "bytes": sum(size for _, size in sizes),
            "trained_bytes": self.trained_bytes(),
            "dtype": "" if largest is None else str(field(parameters[largest], "dtype")).replace("torch.", ""),
            "is_training": self.is_training,
        }

    def trained_bytes(self) -> int:
        trained = (each for each in self.parameters.values() if self._blocks.field(each, "requires_grad"))
        return sum(self._blocks.size(parameter)[1] for parameter in trained)

    def logits_among(self, blocks: Iterable[Block]) -> tuple[str | None, list[Block]]:
        """With the head's name. They are known by their width: a frozen or tied head leaves no mark in a graph."""
        head = next((id(part) for part in from_the_last(self.unwrapped[0]) if id(part) in self._linear), None)
        if head is None:
            return None, []
        inputs, classes = self._linear[head]
        is_shared = any(classes in sizes for layer, sizes in self._linear.items() if layer != head)
        if is_shared or classes < max(_FEWEST_CLASSES, _WIDENING * inputs):
            return None, []
        scores = [each for each in blocks if each.shape[-1:] == (classes,) and each.shape != (inputs, classes)]
        return self.names[head], scores

    def bucket_bytes(self) -> int:
        """DDP keeps a second copy of the gradients, where Python cannot see it."""
        copying = any(attributes(each).get("gradient_as_bucket_view") is False for each in self.unwrapped)
        return self.trained_bytes() if copying else 0


def weights_of(parameter: Any, blocks: Blocks) -> list[Block]:
    """With what FSDP and quantisers hang on it."""
    beside = [value for name, value in attributes(parameter).items() if "grad" not in name]
    return [*blocks.of(parameter), *blocks.within(beside)]


def gradients_of(parameter: Any, blocks: Blocks) -> list[Block]:
    beside = [value for name, value in attributes(parameter).items() if "grad" in name]
    return [*blocks.gradient(parameter), *blocks.within(beside)]


class Optimizer:
    def __init__(self, optimizer: Any, blocks: Blocks) -> None:
        own, self._blocks = attributes(optimizer), blocks
        # Lightning makes a subclass of the job's optimizer.
        self.name = next(name for name in map(class_name, mro_of(type(optimizer))) if "Lightning" not in name)
        self._groups = own.get("param_groups") if type(own.get("param_groups")) is list else []
        self._states = list(dict.values(own["state"])) if is_a(own.get("state"), dict) else []
        self.parameters = [parameter for group in self._groups or () for parameter in group.get("params", ())]
        self.state = [block for state in self._states for block in blocks.within(state)]

    def description(self) -> dict[str, object]:
        trained = [self._blocks.size(each) for each in self.parameters if self._blocks.field(each, "requires_grad")]
        groups: Sequence[dict[str, object]] = self._groups or ()
        options = [name for name in _OPTIONS if any(type(g.get(name)) in (bool, float) and g[name] for g in groups)]
        return {
            "class_name": self.name,
            "parameters": sum(count for count, _ in trained),
            "parameter_bytes": sum(size for _, size in trained),
            "state_bytes": sum(block.size for block in self.state),
            "options": options + ["no_foreach"] * any(group.get("foreach") is False for group in groups),
        }

    def steps(self) -> int | None:
        """A count that is on the GPU is left unread: to wait for the GPU is to risk waiting for ever."""
        step = dict.get(self._states[0], "step") if self._states and is_a(self._states[0], dict) else None
        is_on_cpu = type(step).__name__ == "Tensor" and self._blocks.field(step, "device").type == "cpu"
        return int(step) if step is not None and (type(step) is int or is_on_cpu) else None
