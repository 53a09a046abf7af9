"""Which GPUs a launch may take, given what NVML sees and what other launches have claimed."""

import pwd
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from gpuwhy.host import processes
from gpuwhy.host.gpus import LINKS, Gpu, Snapshot
from gpuwhy.host.holders import identified, users_of
from gpuwhy.host.visibility import openable, visible_gpus
from gpuwhy.launch.reservation.claims import Claim, is_local
from gpuwhy.model.errors import UserError
from gpuwhy.model.units import show_size
from gpuwhy.record.gpu_facts import show_holder

TOKEN_VARIABLE = "GPUWHY_RESERVATION"  # marks the job's processes, and lets a gpuwhy among them use the job's GPUs


class Request(NamedTuple):
    gpus: int = 1
    min_free_bytes: int | None = None  # accept a shared GPU with this much room
    wait_seconds: float = 0  # may be infinite
    among: tuple[str, ...] | None = None  # only the GPUs with these UUIDs


def candidates(snapshot: Snapshot, variables: Mapping[str, str], request: Request) -> list[Gpu]:
    """The GPUs, or MIG instances, that this launch is entitled to, free or not."""
    gpus = visible_gpus(snapshot, variables)
    if "SLURM_JOB_ID" in variables and "CUDA_VISIBLE_DEVICES" not in variables:
        gpus = _allocated(openable(snapshot), variables)
    # A process can use only one instance.
    units = [unit for gpu in gpus for unit in (_instances(gpu) if gpu.instances and request.gpus == 1 else [gpu])]
    return [unit for unit in units if request.among is None or unit.uuid in request.among]


def _instances(gpu: Gpu) -> list[Gpu]:
    return [gpu] if gpu.defect else list(gpu.instances)


def _allocated(gpus: list[Gpu], variables: Mapping[str, str]) -> list[Gpu]:
    granted = variables.get("SLURM_STEP_GPUS") or variables.get("SLURM_JOB_GPUS")
    if not granted:
        raise UserError("Slurm has given this step no GPU; ask for one, as in `srun --gpus 1 gpuwhy run ...`")
    ids = granted.split(",")
    # The ids are the node's. Where a control group shows only the allocated GPUs, they match nothing here.
    return gpus if len(gpus) <= len(ids) else [gpu for gpu in gpus if str(gpu.position) in ids]


def never_suits(gpu: Gpu, request: Request) -> str | None:
    """Why waiting for this GPU is no use. It completes "GPU 0 ..."."""
    if gpu.mig:
        return "is split by MIG, and a process can use only one instance" if gpu.instances else "has no MIG instance"
    if request.min_free_bytes and gpu.total_bytes and request.min_free_bytes > gpu.total_bytes:
        return f"has only {show_size(gpu.total_bytes)} in all"
    if gpu.uuid is None and gpu.failure is None:
        return "has no UUID to reserve it by"
    return gpu.defect


class Market:
    """One look at the GPUs and the claims on them."""

    def __init__(self, snapshot: Snapshot, claims: Sequence[Claim]) -> None:
        self._units = {unit.uuid: unit for gpu in snapshot.gpus for unit in (gpu, *gpu.instances) if unit.uuid}
        self._driver = snapshot.driver
        self._taken = [claim for claim in claims if claim.state != "waiting"]
        self._awaited: dict[str, Claim] = {}
        served = {claim.token for claim in self._taken}
        for waiter in claims:
            if waiter.state == "waiting" and waiter.token not in served:
                self._serve(waiter)

    @property
    def left_behind(self) -> list[str]:
        """The claims that only a job's leftover processes keep."""
        return [claim.token for claim in self._taken if claim.heirs]

    def _serve(self, waiter: Claim) -> None:
        """Sets aside what a waiter is about to take; if that is too little, all that it waits for."""
        request = Request(waiter.wanted, waiter.share_bytes)
        units = [self._units[uuid] for uuid in waiter.uuids if uuid in self._units]
        free = self.free(units, request)
        if len(free) >= waiter.wanted:
            self._taken.append(waiter._replace(uuids=tuple(gpu.uuid or "" for gpu in free[: waiter.wanted])))
        else:
            self._awaited = dict.fromkeys(waiter.uuids, waiter) | self._awaited

    def free(self, gpus: Sequence[Gpu], request: Request) -> list[Gpu]:
        """Those that can be taken now, the best first."""
        found = [gpu for gpu in gpus if self.obstacle(gpu, request) is None]
        if request.min_free_bytes is not None:
            return sorted(found, key=lambda gpu: -(self._room(gpu) or 0))
        return sorted(found, key=lambda gpu: bool(gpu.display))

    def obstacle(self, gpu: Gpu, request: Request) -> str | None:
        """Why it cannot be taken now. It completes "GPU 0 ..."."""
        if reason := never_suits(gpu, request):
            return reason
        claims = [claim for claim in self._taken if gpu.uuid in claim.uuids]
        room = self._room(gpu)
        sharing = request.min_free_bytes is not None and room is not None and gpu.compute_mode != "exclusive"
        if sharing and all(claim.share_bytes is not None for claim in claims):
            if (room or 0) < (request.min_free_bytes or 0):
                return f"has room for only {show_size(max(0, room or 0))}: {self._tenants(gpu, claims) or 'it is idle'}"
        elif tenants := self._tenants(gpu, claims):
            return f"is in use: {tenants}"
        waiter = self._awaited.get(gpu.uuid or "")
        return f"is awaited by {show_claim(waiter)}, which came first" if waiter else None

    def _tenants(self, gpu: Gpu, claims: Sequence[Claim]) -> str:
        holders = sorted(users_of(gpu, self._driver), key=lambda held: -(held.used_bytes or 0))
        parts = [
            f"{'memory' if held.used_bytes is None else show_size(held.used_bytes)} held by {show_holder(held)}"
            for held in holders
        ]
        for claim in claims:
            share = "" if claim.share_bytes is None else f"{show_size(claim.share_bytes)} "
            parts.append(f"{share}reserved by {show_claim(claim)}")
        return "; ".join(parts[:6] + ([f"and {len(parts) - 6} more"] if parts[6:] else []))

    def _room(self, gpu: Gpu) -> int | None:
        """Free memory, less what launches have reserved and not yet allocated."""
        if gpu.free_bytes is None:
            return None
        claims = [claim for claim in self._taken if gpu.uuid in claim.uuids]
        return gpu.free_bytes - sum(max(0, (claim.share_bytes or 0) - _allocated_by(claim, gpu)) for claim in claims)


def kept_out(snapshot: Snapshot, variables: Mapping[str, str], request: Request, market: Market) -> str | None:
    """Says so, if the user's own CUDA_VISIBLE_DEVICES is all that keeps a launch from a GPU that would serve."""
    limit = variables.get("CUDA_VISIBLE_DEVICES")
    granted = "SLURM_JOB_ID" in variables or TOKEN_VARIABLE in variables  # then the others are not ours to take
    if limit is None or granted or request.among is not None:
        return None
    allowed = {gpu.uuid for gpu in candidates(snapshot, variables, request)}
    free = market.free([gpu for gpu in candidates(snapshot, {}, request) if gpu.uuid not in allowed], request)
    if not free:
        return None
    numbers = sorted({gpu.position for gpu in free})
    which = f"GPU{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
    return f"CUDA_VISIBLE_DEVICES={limit!r} keeps out {which}, which could serve now"


def _allocated_by(claim: Claim, gpu: Gpu) -> int:
    if not is_local(claim):
        return 0
    own = {claim.pid, *claim.heirs}
    return sum(held.used_bytes or 0 for held in gpu.listed if own & {held.pid, *processes.ancestors(held.pid)})


def show_claim(claim: Claim) -> str:
    try:
        owner = pwd.getpwuid(claim.uid).pw_name
    except KeyError:
        owner = str(claim.uid)
    if not is_local(claim):
        return f"a container (gpuwhy, user {owner})"
    if heirs := list(filter(_exists, claim.heirs)):
        more = f" and {len(heirs) - 1} more" if heirs[1:] else ""
        return f"{show_holder(identified(heirs[0])._replace(owner=owner))}{more}, left by a gpuwhy that has ended"
    if claim.heirs or not _exists(claim.pid):
        return f"what is left of a job (gpuwhy, user {owner})"
    return f"pid {claim.pid} (gpuwhy, user {owner})"


def _exists(pid: int) -> bool:
    return processes.is_alive(pid) or processes.belongs_to_another_user(pid)


def best_connected(free: Sequence[Gpu], count: int, link: Callable[[int, int], str | None]) -> list[Gpu]:
    """`count` GPUs of one model if possible, whose worst link is the best; of equals, those that come first."""

    def cost(group: Sequence[Gpu]) -> tuple[int, int, int]:
        kinds = (link(first.position, second.position) for first, second in combinations(group, 2))
        distances = [LINKS.index(kind) if kind else len(LINKS) for kind in kinds]
        return len({gpu.name for gpu in group}), max(distances, default=0), sum(distances)

    def grown_from(seed: Gpu) -> list[Gpu]:
        group = [seed]
        while len(group) < count:
            group.append(min((gpu for gpu in free if gpu not in group), key=lambda gpu: cost([*group, gpu])))
        return group

    best = min(map(grown_from, free), key=cost)
    return sorted(best, key=lambda gpu: gpu.position)
