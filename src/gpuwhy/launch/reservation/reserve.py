"""Chooses GPUs and reserves them, atomically across users, with no daemon.

A launch posts its claim first and reads the others' second, so of two that want one GPU, at least one sees the other.
Whoever sees a rival withdraws, and tries again a moment later.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from gpuwhy.host import processes
from gpuwhy.host.gpus import Gpu, Snapshot
from gpuwhy.host.nvml import Nvml
from gpuwhy.host.visibility import exposing, order_is_known
from gpuwhy.launch.reservation.choice import (
    TOKEN_VARIABLE,
    Market,
    Request,
    best_connected,
    candidates,
    kept_out,
    never_suits,
)
from gpuwhy.launch.reservation.claims import STALE_SECONDS, Board, Claim, Posting
from gpuwhy.model.errors import UserError
from gpuwhy.model.facts import Unknown
from gpuwhy.model.findings import ReportWarning
from gpuwhy.model.units import show_duration, show_size

__all__ = ["TOKEN_VARIABLE", "Refusal", "Request", "Reserved", "reserve"]

POLL_SECONDS = 0.5


class Refusal(UserError):
    """Too few GPUs are free. `obstacles` has a line for each GPU that could not be taken."""

    def __init__(self, headline: str, obstacles: Sequence[str] = (), hints: Sequence[str] = ()) -> None:
        super().__init__("\n  ".join([headline, *obstacles, *hints]))
        self.obstacles = tuple(obstacles)


class Reserved:
    def __init__(self, snapshot: Snapshot, gpus: list[Gpu], token: str, posting: Posting | None) -> None:
        self.snapshot, self.gpus, self.token, self.posting = snapshot, gpus, token, posting
        self.variables = exposing(snapshot, gpus)
        self.warnings: list[ReportWarning] = []

    def release(self) -> None:
        posting, self.posting = self.posting, None
        if posting:
            posting.withdraw()


@contextlib.contextmanager
def reserve(
    request: Request,
    variables: Mapping[str, str] = os.environ,
    nvml: Nvml | None = None,
    on_wait: Callable[[str], None] = lambda _: None,
) -> Iterator[Reserved]:
    """Holds GPUs for the length of the block, or raises Refusal. `on_wait` is told who is in the way."""
    with contextlib.ExitStack() as stack:
        with contextlib.ExitStack() as own:
            seeker = _Seeker(request, variables, nvml or own.enter_context(Nvml()))
            stack.callback(seeker.close)
            reserved = seeker.seek(on_wait)
        stack.callback(reserved.release)
        yield reserved


class _Seeker:
    def __init__(self, request: Request, variables: Mapping[str, str], nvml: Nvml) -> None:
        self._request, self._variables, self._nvml = request, variables, nvml
        self._enclosing = variables.get(TOKEN_VARIABLE, "").split()
        self._claim = Claim(
            os.urandom(8).hex(),
            "waiting",
            (),
            request.gpus,
            request.min_free_bytes,
            time.time(),
            os.getpid(),
            processes.pid_namespace(),
        )
        self._warnings: list[ReportWarning] = []
        self._place: Posting | None = None
        self._board: Board | None = None
        self._links: dict[tuple[int, int], str] | None = None
        try:
            self._board = Board()
        except OSError as error:
            self._go_without_board(error)

    def close(self) -> None:
        self._leave_queue()
        if self._board:
            self._board.close()
            self._board = None

    def seek(self, on_wait: Callable[[str], None]) -> Reserved:
        deadline = time.monotonic() + self._request.wait_seconds
        shown = None
        while True:
            snapshot = self._nvml.snapshot()
            gpus = self._candidates(snapshot)
            try:
                outcome = self._attempt(snapshot, gpus)
                if isinstance(outcome, Market) and time.monotonic() < deadline:
                    self._queue(gpus)
            except OSError as error:
                self._go_without_board(error)
                continue
            if isinstance(outcome, Reserved):
                self._leave_queue()
                outcome.warnings = [*self._warnings, *self._doubts(snapshot, outcome.gpus)]
                return outcome
            obstacles = [f"{_label(gpu)} {why}" for gpu in gpus if (why := outcome.obstacle(gpu, self._request))]
            lack = f"{self._wish()}, and {len(gpus) - len(obstacles)} of {len(gpus)} can be taken"
            hidden = kept_out(snapshot, self._variables, self._request, outcome)
            hints = [f"{hidden}; unset it to choose among all"] if hidden else []
            if time.monotonic() >= deadline:
                waited = self._request.wait_seconds
                advice = f"gave up after {show_duration(waited)}" if waited else "add --wait to queue"
                raise Refusal(f"{lack}; {advice}", obstacles, hints)
            holders = [(gpu.uuid, [held.pid for held in gpu.listed]) for gpu in gpus]
            tenants = holders, outcome.left_behind, len(obstacles), hints
            if tenants != shown:
                on_wait("\n  ".join([f"waiting: {lack}", *obstacles, *hints]))
                shown = tenants
            time.sleep(max(0, min(POLL_SECONDS, deadline - time.monotonic())))

    def _wish(self) -> str:
        count, room = self._request.gpus, self._request.min_free_bytes
        gpus = "1 GPU" if count == 1 else f"{count} GPUs"
        return f"the job needs {gpus} " + ("that nobody is using" if room is None else f"with {show_size(room)} free")

    def _candidates(self, snapshot: Snapshot) -> list[Gpu]:
        """Refuses at once where no wait would help."""
        if snapshot.failure is not None:
            raise Refusal(f"cannot choose a GPU ({snapshot.failure.reason}); run `gpuwhy check`, or leave out --gpus")
        gpus = candidates(snapshot, self._variables, self._request)
        unfit = [f"{_label(gpu)} {why}" for gpu in gpus if (why := never_suits(gpu, self._request))]
        if len(gpus) - len(unfit) < self._request.gpus:
            limit = self._variables.get("CUDA_VISIBLE_DEVICES")
            scope = "this machine has" if limit is None else f"CUDA_VISIBLE_DEVICES={limit!r} allows"
            raise Refusal(f"{self._wish()}, but {scope} {len(gpus) - len(unfit)} that could serve", unfit)
        return gpus

    def _attempt(self, snapshot: Snapshot, gpus: list[Gpu]) -> Reserved | Market:
        while True:
            claims = self._rivals()
            market = Market(snapshot, claims)
            free = market.free(gpus, self._request)
            if len(free) >= self._request.gpus:
                if reserved := self._take(snapshot, self._choose(free, gpus)):
                    return reserved
            elif len(Market(snapshot, _settled(claims)).free(gpus, self._request)) < self._request.gpus:
                return market  # even if those who are still trying withdraw
            time.sleep(0.002 + os.urandom(1)[0] / 8000)

    def _take(self, snapshot: Snapshot, chosen: list[Gpu]) -> Reserved | None:
        if self._board is None:
            return Reserved(snapshot, chosen, self._claim.token, None)
        start = time.monotonic()
        posting = self._board.post(self._claim._replace(state="trying", uuids=_uuids(chosen)))
        try:
            # The queue was weighed in choosing. Only claims on the same GPUs can undo the choice.
            taken = [claim for claim in self._rivals() if claim.state != "waiting"]
            if len(Market(snapshot, taken).free(chosen, self._request)) == len(chosen):
                posting.confirm()
                if time.monotonic() - start < STALE_SECONDS / 2:  # or others may have passed over the claim
                    return Reserved(snapshot, chosen, self._claim.token, posting)
        except BaseException:
            posting.withdraw()
            raise
        posting.withdraw()
        return None

    def _rivals(self) -> list[Claim]:
        """All claims but our own, that of a launch that we are part of, and those of waiters who came later."""
        claims = self._board.read() if self._board else []
        enclosed = any(claim.token in self._enclosing for claim in claims)
        mine = self._claim
        return [
            claim
            for claim in claims
            if claim.token not in (mine.token, *self._enclosing)
            and (claim.state != "waiting" or (not enclosed and (claim.since, claim.token) < (mine.since, mine.token)))
        ]

    def _choose(self, free: list[Gpu], gpus: list[Gpu]) -> list[Gpu]:
        if self._request.gpus in (1, len(free)):
            return sorted(free[: self._request.gpus], key=lambda gpu: gpu.position)
        if self._links is None:
            self._links = self._nvml.links([gpu.position for gpu in gpus if gpu.failure is None])
        links = self._links
        return best_connected(free, self._request.gpus, lambda first, second: links.get((first, second)))

    def _queue(self, gpus: list[Gpu]) -> None:
        if self._place:
            self._place.touch()
        elif self._board:
            fit = [gpu for gpu in gpus if not never_suits(gpu, self._request)]
            self._place = self._board.post(self._claim._replace(uuids=_uuids(fit)))

    def _leave_queue(self) -> None:
        place, self._place = self._place, None
        if place:
            place.withdraw()

    def _go_without_board(self, error: OSError) -> None:
        self.close()
        summary = (
            f"GPUs cannot be reserved ({error}), so a launch at the same moment may choose the same ones; "
            "set GPUWHY_LOCK_DIR to a folder that all users can write to"
        )
        self._warnings.append(ReportWarning("launch.no_reservation", summary))

    def _doubts(self, snapshot: Snapshot, chosen: list[Gpu]) -> Iterator[ReportWarning]:
        for gpu in chosen:
            if gpu.free_bytes is None and isinstance(gpu.processes, Unknown):
                summary = f"{_label(gpu)} is not reserved by another launch, but NVML cannot tell whether it is in use"
                yield ReportWarning("gpu.unverified", summary)
        if "CUDA_VISIBLE_DEVICES" in self._variables and not order_is_known(snapshot, self._variables):
            summary = (
                "this machine has unlike GPUs, and CUDA_VISIBLE_DEVICES was read as nvidia-smi counts them; "
                "set CUDA_DEVICE_ORDER=PCI_BUS_ID if that is what it means"
            )
            yield ReportWarning("env.device_order", summary)


def _settled(claims: list[Claim]) -> list[Claim]:
    return [claim for claim in claims if claim.state != "trying"]


def _uuids(gpus: Sequence[Gpu]) -> tuple[str, ...]:
    return tuple(gpu.uuid or "" for gpu in gpus)


def _label(gpu: Gpu) -> str:
    return f"GPU {gpu.position}" + (f" ({gpu.uuid[:12]})" if gpu.uuid and gpu.uuid.startswith("MIG-") else "")
