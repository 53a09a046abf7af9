"""The settings that a job offers for its size, and the memory that a run reached, as the hook writes them."""

from typing import Literal, NamedTuple


class Offered(NamedTuple):
    """A setting whose name bears on memory, as it stood at the failure."""

    name: str = ""  # a Hydra key has its sections, as in `data.batch_size`
    # A flag of argparse, click or absl; a Hydra override; a DataLoader's batch; or a variable, attribute or key.
    source: Literal["flag", "override", "loader", "variable"] = "variable"
    value: str | None = None  # a number, True, False, or one word
    flags: tuple[str, ...] = ()  # its spellings
    is_switch: bool = False  # the flag alone turns it on
    choices: tuple[str, ...] = ()
    file: str | None = None  # the code that holds the variable; for a flag or an override, the program that reads it


class Peak(NamedTuple):
    """How far a process has come in one of prove's reruns, on its fullest GPU."""

    pid: int | None = None
    rank: int | None = None
    peak_bytes: int = 0
    work: int = 0  # since the start: the bytes that PyTorch has allocated, or the number of JAX's allocations
    steps: int = 0  # of the optimizer
    edited: tuple[str, ...] = ()  # the files that it has read with prove's edits
