"""The one door to hyperscan: finds every signature's anchor in one pass over bytes."""

import importlib
from functools import cache

import hyperscan

from gpuwhy.logs.signature import Signature

SOURCES = (
    "commands", "compilers", "containers", "cuda", "cuda_libraries", "distributed", "driver_log", "environment",
    "harmless", "jax", "kernel_log", "launchers", "loader", "nccl", "nvidia_smi", "other_frameworks", "other_vendors",
    "paddle", "progress", "python", "servers", "slurm", "system", "tensorflow", "torch", "torch_memory",
)  # fmt: skip


@cache
def signatures() -> dict[str, list[Signature]]:
    """Every signature, by anchor."""
    by_anchor: dict[str, list[Signature]] = {}
    for source in SOURCES:
        for signature in importlib.import_module(f"gpuwhy.logs.sources.{source}").SIGNATURES:
            by_anchor.setdefault(signature.anchor, []).append(signature)
    return by_anchor


def anchors() -> list[bytes]:
    """The literals that the scan of a long log looks for."""
    return [anchor.encode() for anchor, group in signatures().items() if any(each.leads for each in group)]


class Scanner:
    def __init__(self, literals: list[bytes], *, first_only: bool) -> None:
        self.literals = literals
        once = hyperscan.HS_FLAG_SINGLEMATCH if first_only else 0
        flags = [once | (hyperscan.HS_FLAG_CASELESS if literal.islower() else 0) for literal in literals]
        self._database = hyperscan.Database(mode=hyperscan.HS_MODE_BLOCK)
        self._database.compile(expressions=literals, ids=list(range(len(literals))), flags=flags, literal=True)

    def find(self, data: bytes) -> list[tuple[int, int]]:
        """(end offset, index of the literal) of each match."""
        found: list[tuple[int, int]] = []
        self._database.scan(
            data,
            match_event_handler=lambda index, _start, end, _flags, _context: found.append((end, index)),
            scratch=hyperscan.Scratch(self._database),  # its own, so that threads may call `explain` at once
        )
        return found


@cache
def passage_scanner() -> Scanner:
    return Scanner([anchor.encode() for anchor in signatures()], first_only=False)


@cache
def log_scanner() -> Scanner:
    return Scanner(anchors(), first_only=True)
