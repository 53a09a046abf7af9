"""Shares out the memory that PyTorch has allocated on one device."""

from __future__ import annotations

import _thread
import re
import sys
from importlib import import_module
from types import FrameType, TracebackType
from typing import Any, Iterable, Sequence

from .. import UNNAMED_LIST, flags
from ..frames import frames_of, stack_of
from ..models import outermost
from ..objects import attributes, is_a, living, variables
from ..own_code import is_own
from .graphs import Graph, Graphs, part_of_model
from .holders import Holders, Place
from .source_lines import Line, Source
from .tally import Block, Tally, steps_kept_up_with
from .torch_blocks import Blocks
from .torch_state import Model, Optimizer, gradients_of, weights_of

_NEGLIGIBLE = 0.002  # of the allocated bytes
_MOST_PLACES = 30  # whose lines are looked up
_MANY_PASSES = 8
_BACKWARD = ("autograd/__init__.py", "backward", "grad")
_REPLICAS = ("nn/parallel/parallel_apply.py", "parallel_apply")


def take(torch: Any, message: str, frames: Sequence[FrameType], is_live: bool) -> dict[str, Any]:
    """`is_live` says that the error is only now being made."""
    modes = {"records_gradients": torch.is_grad_enabled(), "autocast": torch.is_autocast_enabled()} if is_live else {}
    # Neither the compiler nor the job's own modes may see any of this.
    intercept = torch._C._dynamo.eval_frame.set_eval_frame
    compiler = intercept(None)
    try:
        with torch._C.DisableTorchFunction(), import_module("torch.utils._mode_utils").no_dispatch():
            return {**_Census(torch, _device(torch, message), frames).result(), **modes}
    finally:
        intercept(compiler)


def _device(torch: Any, message: str) -> Any:
    if not torch.cuda.is_initialized():
        return torch.device("cpu")
    named = re.search(r"GPU (\d+)", message)
    return torch.device("cuda", int(named.group(1)) if named else torch.cuda.current_device())


class _Census:
    def __init__(self, torch: Any, device: Any, frames: Sequence[FrameType]) -> None:
        self._torch, self._blocks, self._tally = torch, Blocks(torch, device), Tally()
        self._stats = torch.cuda.memory_stats(device)
        loading = torch.utils.data.dataloader._BaseDataLoaderIter
        tensors, modules, optimizers, loaders, tracebacks = living(
            torch.Tensor, torch.nn.Module, torch.optim.Optimizer, loading, TracebackType
        )
        self._frames = frames = [*_waiting_for_this_thread(), *frames, *_unwound_from(frames[-1], tracebacks)]
        self._calls = [at for at, frame in enumerate(frames) if _is_in(frame, "nn/modules/module.py", "_call_impl")]
        stepping = [at for at, frame in enumerate(frames) if _is_in(frame, "optim/optimizer.py", "wrapper")]
        self._backward = backward = [at for at, frame in enumerate(frames) if _is_in(frame, *_BACKWARD)]
        # Lightning runs the whole step as its optimizer's closure.
        closure = any(frame.f_code.co_name in ("closure", "training_step") for frame in frames)
        self._is_stepping = bool(stepping) and not (self._calls or backward or closure)
        self._running = min([*self._calls, *backward, *stepping[-1:] * self._is_stepping, len(frames)])
        self._source = Source(frames, self._running)
        self._awaits_backward = bool(backward) or self._source.awaits_backward(self._running)

        tensors = self._blocks.of_interest(tensors)
        self._nodes = {id(each): self._blocks.field(each, "grad_fn") for each in tensors}
        self._of = {id(each): self._blocks.of(each) for each in tensors}
        self._tensors = [each for each in tensors if self._of[id(each)] or self._nodes[id(each)] is not None]
        self._models = [model for model in (Model(each, self._blocks) for each in outermost(modules)) if model.weights]
        self._models.sort(key=lambda model: -len(model.parameters))
        self._optimizers = [Optimizer(each, self._blocks) for each in optimizers]
        self._allocated = self._stats.get("allocated_bytes.all.current") or self._tally.unclaimed_bytes(
            self._blocks_of(self._tensors)
        )
        self._turns = self._source.counters([variables(frame) for frame in frames[: self._running]])
        self._steps = [steps for steps in (each.steps() for each in self._optimizers) if steps is not None]
        self._batches = [attributes(each).get("_num_yielded", 1) - 1 for each in loaders]

    def result(self) -> dict[str, Any]:
        held = self._holders()
        models = self._claim_state(held)
        self._claim_variables(held)
        return {
            "framework": "torch",
            "allocated_bytes": self._allocated,
            "allocated_ever_bytes": self._stats.get("allocated_bytes.all.allocated"),
            "held": self._tally.shares(),
            "models": models,
            "optimizers": self._optimizers_on_the_device(),
            "awaits_backward": self._awaits_backward,
            "step": next(iter([*self._steps, *self._turns, *self._batches]), None),
            **self._running_module(),
            "settings": flags.offered(self._frames),
        }

    def _blocks_of(self, tensors: Iterable[Any]) -> list[Block]:
        return [block for tensor in tensors for block in self._of.get(id(tensor), ())]

    def _parameters(self) -> list[Any]:
        loose = [each for each in self._tensors if is_a(each, self._torch.nn.Parameter)]
        return [*(each for owner in self._optimizers for each in owner.parameters), *loose]

    def _holders(self) -> dict[Place, list[Any]]:
        state = Tally()
        for blocks in (*(model.weights for model in self._models), *(each.state for each in self._optimizers)):
            state.claim("", None, blocks)
        state.claim("", None, (block for each in self._parameters() for block in gradients_of(each, self._blocks)))
        sizes = {id(each): state.unclaimed_bytes(self._of[id(each)]) for each in self._tensors}
        sizes = {key: size for key, size in sizes.items() if size or self._nodes[key] is not None}
        for model in self._models:
            sizes.update({id(part): 0 for part in model.unwrapped})
            sizes[id(model.unwrapped[-1])] = sum(block.size for block in model.weights)
        holders = Holders(sizes, lambda missing: sum(map(sizes.__getitem__, missing)) < self._allocated / 50)
        holders.search(self._frames)
        if self._source.line_of(Place(UNNAMED_LIST)):
            holders.search_unnamed(self._tensors)
        return holders.held

    def _claim_state(self, held: dict[Place, list[Any]]) -> list[dict[str, object]]:
        tally = self._tally
        described: list[dict[str, object]] = []
        places = {id(each): place for place in reversed(list(held)) for each in held[place]}
        for model in self._models:
            place = next((places[id(each)] for each in model.unwrapped if id(each) in places), None)
            is_large = tally.unclaimed_bytes(model.weights) > self._allocated * _NEGLIGIBLE
            line = self._source.line_of(place) if place and is_large else None
            name = place.name if place and place.name.partition(".")[0] not in ("self", "module", "args") else None
            gradients = [block for each in model.parameters.values() for block in gradients_of(each, self._blocks)]
            line = line if line and is_own(line.file) else None
            if place and place.role == "traceback":
                tally.claim("kept", place.name, model.weights + gradients, in_traceback=True)
            elif place and line and line.adds and place.length > 2:
                tally.claim("growth", name, model.weights + gradients, line, models=place.length)
            elif tally.claim("weights", name, model.weights, line if name else None) and (is_large or not described):
                described.append(model.description(name))
        for parameter in [*(each for model in self._models for each in model.parameters.values()), *self._parameters()]:
            tally.claim("weights", None, weights_of(parameter, self._blocks))
            tally.claim("gradients", None, gradients_of(parameter, self._blocks))
        for optimizer in self._optimizers:
            tally.claim("optimizer", optimizer.name, optimizer.state)
        return described

    def _claim_variables(self, held: dict[Place, list[Any]]) -> None:
        tally = self._tally
        module_of = {key: name for model in reversed(self._models) for key, name in model.module_of.items()}
        graphs = Graphs(self._torch, self._blocks.of, module_of)
        outside = [place for place in held if place.role or place.outlasts_calls or not self._is_running(place)]
        weight = {place: tally.unclaimed_bytes(self._blocks_of(held[place])) for place in outside}
        outside = [place for place in outside if weight[place] or self._graph_roots(held[place])]
        outside.sort(key=lambda place: (not self._graph_roots(held[place]), -weight[place]))
        telling = {*outside[:_MOST_PLACES], *sorted(outside, key=weight.__getitem__)[-_MOST_PLACES:]}
        lines = {place: self._source.line_of(place) for place in telling if place.role != "traceback"}
        outside.sort(key=lambda place: (place.role is None, not _adds(lines.get(place)), -weight[place]))
        of_this_step = []
        for place in outside:
            line, graph = lines.get(place), graphs.walk(self._graph_roots(held[place]))
            if not self._claim_as_kept(place, held[place], line, graph):
                of_this_step.append((place, line, graph))
        for place, line, graph in of_this_step:
            if graph.passes >= _MANY_PASSES and _adds(line):  # a sum of losses, which is yet to be differentiated
                tally.claim("activations", place.name, graph.blocks, line, passes=graph.passes)
        awaiting = [*(graph for _, _, graph in of_this_step), graphs.walk(self._graph_roots(self._tensors))]
        running = {place: self._blocks_of(held[place]) for place in held if self._is_running(place)}
        at_work = [block for blocks in (*(graph.blocks for graph in awaiting), *running.values()) for block in blocks]
        for model in self._models:
            tally.claim("activations", *model.logits_among(at_work), is_logits=True)
        for graph in awaiting:
            for module, blocks in graph.by_module():
                tally.claim("activations", module, blocks)
        for place, line, _ in of_this_step:
            own = line if line and is_own(line.file) else None
            tally.claim("activations", own and place.name, self._blocks_of(held[place]), own)
        self._claim_the_rest(running, graphs)

    def _claim_as_kept(self, place: Place, tensors: list[Any], line: Line | None, graph: Graph) -> bool:
        """False for what belongs to the step that failed."""
        tally, blocks = self._tally, self._blocks_of(tensors)
        if place.role == "traceback":
            tally.claim("kept", place.name, [*blocks, *graph.blocks], in_traceback=True)
            return True
        if place.memoises:
            defined = Line(place.memoises.co_filename, place.memoises.co_firstlineno)
            tally.claim("growth", place.name, [*blocks, *graph.blocks], defined, is_memoised=True)
            return True
        if place.role:
            tally.claim(place.role, place.name if place.role == "cache" else None, blocks)
            return False  # its graph is this step's
        is_training = self._awaits_backward or all(model.is_training for model in self._models[:1])
        if line and line.adds and self._source.leads_to_backward(place, line, is_training) and graph.saved:
            return False
        steps = steps_kept_up_with(place, [*self._turns, *self._steps, *self._batches])
        # In training, a variable that is only set may be a recurrent state, or the first of two passes.
        is_left_over = _adds(line) or not is_training
        is_earlier = graph.passes >= (1 if self._calls else 2)
        if is_left_over and is_earlier and tally.unclaimed_bytes(graph.blocks) > tally.unclaimed_bytes(blocks) * 1.2:
            tally.claim("kept_graph", place.name, [*graph.blocks, *blocks], line, passes=graph.passes)
            return True
        if line and line.adds and (place.length or not self._source.is_of_this_step(place, None)):
            tally.claim("growth", place.name, blocks, line, steps=steps)
        elif not (
            self._graph_roots(tensors) or self._source.is_of_this_step(place, line) or self._is_models_input(blocks)
        ):
            tally.claim("kept", place.name.partition("[")[0], blocks, line)
        return False

    def _claim_the_rest(self, running: dict[Place, list[Block]], graphs: Graphs) -> None:
        tally = self._tally
        for place, blocks in running.items():
            module = self._module_at(place.frame or 0)
            tally.claim("optimizer" if self._is_stepping else "activations", module and part_of_model(module), blocks)
        # A part of an expression is in no variable, and without gradients in no graph.
        batch = self._input_shape()[:1]
        of_the_batch = (each for each in self._blocks_of(self._tensors) if batch and each.shape[:1] == batch)
        tally.claim("activations", None, of_the_batch)
        in_a_graph = (each for each in self._tensors if self._nodes[id(each)] is not None)
        tally.claim("activations", None, self._blocks_of(in_a_graph))
        tally.claim("activations" if self._backward else "other", None, self._blocks_of(self._tensors))
        buckets = sum(model.bucket_bytes() for model in self._models)
        tally.infer("gradients", "DDP's buckets", min(buckets, self._allocated - tally.total))
        # A backward pass has gradients in flight, which only its engine holds.
        if self._backward or (not graphs.is_whole and any(node is not None for node in self._nodes.values())):
            largest = next(iter(tally.shares()), {"kind": None})
            kind, name = ("kept_graph", largest["name"]) if largest["kind"] == "kept_graph" else ("activations", None)
            tally.infer(kind, name, self._allocated - tally.total)

    def _graph_roots(self, tensors: Iterable[Any]) -> list[Any]:
        return [node for node in (self._nodes.get(id(each)) for each in tensors) if node is not None]

    def _is_running(self, place: Place) -> bool:
        return place.frame is not None and place.frame >= self._running

    def _is_models_input(self, blocks: list[Block]) -> bool:
        """In a loop, the batch may be a slice of a whole data set."""
        given = {block.address for block in self._blocks.within(self._inputs())}
        return self._source.loop is None and all(block.address in given for block in blocks)

    def _inputs(self) -> list[Any]:
        call = variables(self._frames[self._calls[0]]) if self._calls else {}
        return [*call.get("args", ()), *call.get("kwargs", {}).values()]

    def _optimizers_on_the_device(self) -> list[dict[str, object]]:
        """A wrapper shares the parameters of the optimizer inside it."""
        here = [each for each in self._optimizers if self._blocks.within(each.parameters[:8])]
        return [each.description() for each in {id(each.parameters[0]): each for each in here}.values()]

    def _running_module(self) -> dict[str, object]:
        return {"module": self._module_at(len(self._frames)), "input_shape": self._input_shape()} if self._calls else {}

    def _input_shape(self) -> tuple[int, ...]:
        shapes = (self._blocks.field(each, "shape") for each in self._inputs() if is_a(each, self._torch.Tensor))
        return tuple(next(filter(None, shapes), ()))

    def _module_at(self, frame: int) -> str | None:
        """The name of the innermost module whose call that frame is in."""
        calls = [at for at in self._calls if at <= frame]
        module = variables(self._frames[calls[-1]]).get("self") if calls else None
        return next(filter(None, (model.names.get(id(module)) for model in self._models)), None)


def _adds(line: Line | None) -> bool:
    return line is not None and (line.adds or line.carries)


def _is_in(frame: FrameType, file: str, *functions: str) -> bool:
    return frame.f_code.co_name in functions and frame.f_code.co_filename.endswith("/torch/" + file)


def _waiting_for_this_thread() -> list[FrameType]:
    """On a GPU, the backward pass has a thread of its own, and so does each replica of DataParallel."""
    threads = sys._current_frames()
    del threads[_thread.get_ident()]  # a frame that held itself would keep all its callers' tensors alive
    for innermost in threads.values():
        stack = stack_of(innermost)
        waits = (_is_in(each, *_BACKWARD) or _is_in(each, *_REPLICAS) for each in stack[-8:])
        if any(waits):
            return stack
    return []


def _unwound_from(frame: FrameType, tracebacks: list[TracebackType]) -> list[FrameType]:
    """Before Python 3.12, an error is made only when it meets a handler. Its traceback has the frames that it left."""
    here = [each for each in tracebacks if each.tb_frame is frame and each.tb_lasti <= frame.f_lasti + 2]
    return frames_of(here[0].tb_next) if here else []
