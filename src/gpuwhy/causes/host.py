"""The machine, its limits or its scheduler ended the job."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuwhy.causes.crash import at_crash
from gpuwhy.diagnosis.cause import Answer, Cause, Remark, answer, blocker, by_part, step
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.ranks import silent_ranks
from gpuwhy.model.facts import SharedMemory
from gpuwhy.model.findings import ReportWarning, Step
from gpuwhy.model.inspected import measured
from gpuwhy.model.units import GIB, MIB, show_size

if TYPE_CHECKING:
    from gpuwhy.diagnosis.readiness import Readiness
    from gpuwhy.model.machine_state import Machine

# How much a job will need is not known before it runs, so the bars are low.
_NO_SHM, _LITTLE_SHM = 4 * MIB, GIB
_NO_MEMORY, _LITTLE_MEMORY = 512 * MIB, 4 * GIB  # a framework with CUDA started takes about a gigabyte

_SMALL_SHM = 256 * MIB


def _would_have_said(incident: Incident) -> bool:
    """Slurm and gpuwhy's own record both report a kill for lack of RAM."""
    return incident.symptom == "sigkill" and bool(incident.task or incident.platform.scheduler == "slurm")


def _memory(incident: Incident) -> Answer | None:
    if incident.symptom != "sigkill" or incident.clue("oom_kill", "host_oom"):
        return None
    if _would_have_said(incident):
        return Answer("unknown")
    return Answer("supported", "a process was killed with SIGKILL, which is how the kernel answers a lack of RAM")


def _little_memory(_: Readiness, machine: Machine) -> Iterator[Remark]:
    limit, available = machine.memory_limit_bytes, machine.memory_available_bytes
    if limit is not None and limit < _LITTLE_MEMORY:
        summary = f"this process and its group may use only {show_size(limit)} of RAM"
        seen = (measured("the control group", f"the memory limit is {show_size(limit)}"),)
        if limit < _NO_MEMORY:
            fix = Step("ask for more: `--mem` in Slurm, `--memory` in Docker")
            yield blocker(summary, seen, fix, test=Step("let the probes try", "gpuwhy check"))
        else:
            yield ReportWarning("host.little_memory", summary, seen)
    elif available is not None and available < _LITTLE_MEMORY // 2:
        yield ReportWarning("host.little_memory", f"only {show_size(available)} of this machine's RAM is available")


def _killed(incident: Incident) -> Answer | None:
    if sent := at_crash(incident, "sent", "supported"):
        return sent
    if incident.symptom == "hangup":
        return Answer("shown", "the job got SIGHUP: its terminal closed, and torchrun overrides nohup")
    if incident.symptom in ("cancelled", "node_lost"):
        return Answer("shown", "")
    if _would_have_said(incident) and not incident.clue("oom_kill", "host_oom"):
        return Answer("supported", "a process was killed with SIGKILL, and no kill for lack of RAM was reported")
    if incident.symptom in ("peer_lost", "connect_failed") and (silent := silent_ranks(incident)):
        return Answer("supported", f"rank {silent[0]} vanished without a word, and the others then lost their peer")
    if incident.symptom == "peer_lost":
        return Answer("unknown", "another rank or machine died first, and its log is not among the inputs")
    return answer("supported", "something outside sent the job SIGTERM") if incident.symptom == "sigterm" else None


def _ask_scheduler(incident: Incident) -> Step:
    if incident.platform.scheduler == "slurm":
        return Step(
            "ask Slurm how the job ended, and who ended it",
            "sacct -o JobID,State%30,ExitCode,Elapsed,Timelimit,MaxRSS,NodeList",
        )
    if incident.platform.scheduler == "kubernetes":
        return Step("read why the pod ended", "kubectl get events --sort-by=.lastTimestamp")
    if incident.platform.system == "windows":
        return Step("watch Task Manager's memory graph during a rerun")
    return Step(
        "look in that machine's kernel log (it may need root): a killed process there means RAM; none, that "
        "something else ended it",
        "dmesg -T | grep -i -E 'out of memory|killed process'",
    )


def _small_shm(incident: Incident) -> Answer | None:
    if elsewhere := at_crash(incident, "mapped_file", "supported"):
        return Answer("contradicted", "the bus error was in a file outside /dev/shm", elsewhere.evidence)
    small = next((each for each in incident.all(SharedMemory) if each.total_bytes <= _SMALL_SHM), None)
    if small is None:
        return at_crash(incident, "shared_memory", "shown" if incident.clue("shm_full") else "supported")
    full = incident.clue("shm_full")
    summary = f"/dev/shm is only {show_size(small.total_bytes)}, and the job's processes pass their data through it"
    return answer("shown" if full and full.weight != "clue" else "supported", summary, full, small)


def _little_shm(_: Readiness, machine: Machine) -> Iterator[Remark]:
    total, free = machine.shm_total_bytes, machine.shm_free_bytes
    if not total or free is None or free >= _LITTLE_SHM:
        return
    room = f"{show_size(free)} of {show_size(total)} is free"
    seen, look = (measured("/dev/shm", room),), Step("see what is in it", "ls -lS /dev/shm")
    cure = "start the container with --shm-size=8g" if machine.files.container else "delete what old jobs left there"
    if free < _NO_SHM:
        yield blocker("/dev/shm is full, and data loaders and NCCL need it", seen, Step(cure), test=look)
    else:
        yield ReportWarning("host.little_shm", f"in /dev/shm only {room}, little for data loaders; {cure}", seen)


CAUSES = (
    Cause(
        "host.memory",
        "the machine or its allocation ran out of RAM",
        "This is the host's memory, not the GPU's. The kernel kills the largest process with SIGKILL, which "
        "leaves no traceback.",
        _ask_scheduler,
        shown_by=("oom_kill", "host_oom"),
        check=_memory,
        inspect=by_part(limits=_little_memory),
    ),
    Cause(
        "host.shm",
        "/dev/shm is too small or full",
        "Data-loader workers and NCCL pass data through shared memory. When it runs out, a process dies of a "
        "bus error.",
        step("watch /dev/shm during a rerun: a size of 64M, or no space left, confirms it", "df -h /dev/shm"),
        shown_by=("shm_full",),
        supported_by=("bus_error",),
        check=_small_shm,
        inspect=by_part(limits=_little_shm),
    ),
    Cause(
        "host.disk",
        "a disk or quota is full, or storage failed",
        "A read or write failed, often of a checkpoint, a cache or a log.",
        step("check the space and quota of the folder that it was using", "df -h . ~ /tmp; quota -s"),
        shown_by=("disk_full",),
        supported_by=("storage_error",),
        check=lambda incident: at_crash(incident, "mapped_file", "supported"),
    ),
    Cause(
        "host.time_limit",
        "the scheduler ended the job at its time limit",
        "The job was still running when its time was up. Errors printed after that are only its processes being ended.",
        _ask_scheduler,
        shown_by=("time_limit",),
        action="retry",
    ),
    Cause(
        "host.killed",
        "something outside ended the job",
        "Preemption, a cancel, a logout, a failed liveness probe or a lost machine ended it. Its own code did "
        "not fail.",
        _ask_scheduler,
        check=_killed,
        action="retry",
    ),
    Cause(
        "host.limit",
        "the job hit one of the host's limits",
        "It ran out of open files, threads or locked memory, or the host refused it a system call.",
        step("show the limits in the job's own environment", "ulimit -a"),
        shown_by=("resource_limit",),
        supported_by=("pinned_memory",),
    ),
)
