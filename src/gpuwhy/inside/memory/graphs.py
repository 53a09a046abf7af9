"""The tensors that autograd has saved for a backward pass."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, Callable, Iterable, Iterator, Mapping

from . import saved_hooks
from .tally import Block

_MOST_NODES = 100_000


class Graph:
    """The part of autograd's graph that one holder reaches, and no earlier one did."""

    def __init__(self) -> None:
        self.saved: list[tuple[int, list[Block]]] = []  # by the order in which the nodes were made
        self.modules: dict[int, str] = {}  # for the nodes that take a parameter, likewise
        self.uses: Counter[int] = Counter()  # of each parameter

    @property
    def passes(self) -> int:
        """How often the model was run. A few of its weights may be shared."""
        counts = sorted(self.uses.values())
        return counts[len(counts) // 2] if counts else 0

    @property
    def blocks(self) -> list[Block]:
        return [block for _, blocks in self.saved for block in blocks]

    def by_module(self) -> Iterator[tuple[str | None, list[Block]]]:
        """An operation without weights is put down to the last module that had some."""
        module = None
        for order, blocks in sorted([*((order, []) for order in self.modules), *self.saved], key=lambda each: each[0]):
            module = self.modules.get(order, module)
            yield module or None, blocks


class Graphs:
    def __init__(self, torch: Any, blocks_of: Callable[[Any], list[Block]], modules: Mapping[int, str]) -> None:
        """`modules` has the name of each parameter's module, by the parameter's id."""
        self._blocks_of, self._modules = blocks_of, modules
        self._is_raw = saved_hooks.can_be_bypassed(torch)
        self._prefix = "_raw_saved_" if self._is_raw else "_saved_"
        self._seen: set[Any] = set()
        self._fields: dict[type, list[str]] = {}
        self.is_whole = self._is_raw or not saved_hooks.were_used

    def walk(self, nodes: Iterable[Any]) -> Graph:
        graph, pending = Graph(), list(nodes)
        while pending:
            node = pending.pop()
            if node in self._seen:
                continue
            if len(self._seen) >= _MOST_NODES:
                self.is_whole = False
                break
            self._seen.add(node)
            try:
                pending += self._visit(node, graph)
            except RuntimeError:  # a custom function whose graph has gone
                continue
        return graph

    def _visit(self, node: Any, graph: Graph) -> list[Any]:
        order = node._sequence_nr() if hasattr(type(node), "_sequence_nr") else -len(self._seen)
        earlier, modules = [], set()
        for before, _ in node.next_functions:
            parameter = _parameter_behind(before)
            if parameter is not None:
                graph.uses[parameter] += 1
                modules.add(part_of_model(self._modules.get(parameter, "")))
            elif before is not None:
                earlier.append(before)
        if modules:
            graph.modules[order] = modules.pop() if len(modules) == 1 else ""
        blocks = [block for tensor in self._saved_by(node) for block in self._blocks_of(tensor)]
        if blocks:
            graph.saved.append((order, blocks))
        return earlier

    def _saved_by(self, node: Any) -> Iterator[Any]:
        kind = type(node)
        if kind not in self._fields:
            raw = [name[len("_raw_saved_") :] for name in dir(kind) if name.startswith("_raw_saved_")]
            readable = raw if self._is_raw or not saved_hooks.were_used else []
            self._fields[kind] = [
                self._prefix + name if hasattr(kind, self._prefix + name) else "saved_tensors" for name in readable
            ]
        for field in self._fields[kind]:
            try:
                saved = getattr(node, field)
                for each in saved if type(saved) is tuple else (saved,):
                    yield each.data if self._is_raw and each is not None else each
            except RuntimeError:  # freed by a backward pass
                continue


def _parameter_behind(node: Any) -> int | None:
    """Its id. Autocast makes one cast of a weight serve many passes."""
    if type(node).__name__ == "ToCopyBackward0":
        node = node.next_functions[0][0]
    return id(node.variable) if type(node).__name__ == "AccumulateGrad" else None


def part_of_model(module: str) -> str:
    """`transformer.h.*.mlp` for `transformer.h.11.mlp.c_fc`."""
    if module[:1].isdigit():  # of a plain Sequential
        return "layer " + module.partition(".")[0]
    layered = re.match(r"(.+?)\.\d+(\.[a-zA-Z_]\w*)?", module)
    return f"{layered.group(1)}.*{layered.group(2) or ''}" if layered else ".".join(module.split(".")[:2])
