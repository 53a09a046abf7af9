"""Who held a GPU's memory when an allocation failed: the shape of a record's `inside/memory.PID.json`."""

from typing import Literal, NamedTuple

from gpuwhy.model.findings import ShareKind
from gpuwhy.model.sizes import Offered


class Held(NamedTuple):
    """Each byte is in one of these at most."""

    kind: ShareKind = "other"
    bytes: int = 0
    name: str | None = None  # a variable, or for activations a module
    file: str | None = None  # where it is added to, or else set
    line: int | None = None
    tensors: int = 0
    shape: tuple[int, ...] = ()  # of the largest
    passes: int | None = None  # through the model, in a graph
    steps: int | None = None  # a counter of the job's that its length has kept up with
    models: int | None = None  # how many, if it is those that it holds
    in_traceback: bool = False  # only an earlier exception holds it
    is_memoised: bool = False  # `name` is a function, whose results functools keeps
    is_logits: bool = False  # `name` is the model's head, and these are its scores and what a loss makes of them


class Model(NamedTuple):
    """One that is on the GPU, or on its way there."""

    name: str | None = None
    class_name: str = ""
    parameters: int = 0
    bytes: int = 0  # wherever they are
    trained_bytes: int = 0
    dtype: str = ""
    is_training: bool = True


class Optimizer(NamedTuple):
    class_name: str = ""
    parameters: int = 0
    parameter_bytes: int = 0
    state_bytes: int = 0  # so far
    options: tuple[str, ...] = ()  # those of momentum, amsgrad, centered, fused and no_foreach that are on


class Census(NamedTuple):
    pid: int | None = None
    rank: int | None = None
    framework: Literal["jax", "torch"] = "torch"
    message: str = ""  # of the failure
    allocated_bytes: int | None = None  # by the allocator's count, once the failed call had let go of its own
    limit_bytes: int | None = None  # of JAX's pool
    allocated_ever_bytes: int | None = None  # since the start, freed or not: a measure of the work done
    held: tuple[Held, ...] = ()
    models: tuple[Model, ...] = ()
    optimizers: tuple[Optimizer, ...] = ()
    module: str | None = None  # the innermost that was running
    step: int | None = None  # the optimizer's steps so far, or else the loop's counter
    input_shape: tuple[int, ...] = ()  # of the outermost module that was running
    records_gradients: bool | None = None
    awaits_backward: bool = False  # the code that called the model goes on to a backward pass
    autocast: bool | None = None
    settings: tuple[Offered, ...] = ()
