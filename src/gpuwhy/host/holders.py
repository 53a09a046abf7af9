"""Who holds a GPU's memory, and whether they are part of the job."""

import os
import re
from collections.abc import Collection, Mapping, Sequence

from gpuwhy.host import processes
from gpuwhy.host.gpus import Gpu, GpuProcess, Snapshot
from gpuwhy.knowledge.gpu_variables import is_parameter_server, task_role
from gpuwhy.model.facts import Relation
from gpuwhy.model.units import parse_version
from gpuwhy.record.gpu_facts import is_working
from gpuwhy.record.schema import GpuUse, Holding

UNLISTED = "processes that NVML does not list"
_TRANSLATES_PIDS = (535, 113)  # older drivers give a container the host's pids
# They hold memory without working on the GPU. The kernel cuts a name at 15 letters.


class Job:
    """Tells a job's processes from others. `root` is the process that all of the job's own descend from."""

    def __init__(
        self, root: int | None = None, words: Sequence[str] = (), variables: Mapping[str, str] | None = None
    ) -> None:
        self._root = root
        self._marks = _marks(words, variables or {}, None if root is None else _folder())
        self._known: dict[int, Holding] = {}
        self.strangers: Collection[int] = ()  # below `root`, yet not the job's
        self.runs_elsewhere = False  # as under `docker run`: a process that is no descendant may still be the job's

    def uses(self, snapshot: Snapshot) -> tuple[GpuUse, ...]:
        """What is held on each GPU that answered, and by whom."""
        cards = [gpu for gpu in snapshot.gpus if gpu.failure is None]
        found = tuple(self._use(gpu, snapshot.driver) for gpu in cards)
        # A process that has just ended is still listed for a moment; after that, its pid may be reused.
        self._known = {held.pid: held for use in found for held in use.holders if held.pid}
        return found

    def holders(self, gpu: Gpu, driver: str | None) -> tuple[Holding, ...]:
        real_pids = processes.sees_every_process() or parse_version(driver or "") >= _TRANSLATES_PIDS
        found = [self._holding(process, real_pids) for process in gpu.listed]
        return (*found, Holding(None, UNLISTED, gpu.unlisted_bytes)) if gpu.unlisted_bytes else tuple(found)

    def _use(self, gpu: Gpu, driver: str | None) -> GpuUse:
        parts = gpu.instances or (gpu,)
        sizes = [part.used_bytes for part in parts if part.used_bytes is not None]
        holders = tuple(held for part in parts for held in self.holders(part, driver))
        return GpuUse(gpu.position, sum(sizes) if sizes else None, holders)

    def _holding(self, process: GpuProcess, real_pids: bool) -> Holding:
        known = self._known.get(process.pid) or self._identify(process.pid, real_pids)
        return known._replace(used_bytes=process.used_bytes, graphics=process.kind == "graphics")

    def _identify(self, pid: int, real_pids: bool) -> Holding:
        found = processes.describe(pid) if real_pids else None
        if found is None:
            hidden = real_pids and self._root is not None and processes.belongs_to_another_user(pid)
            return Holding(pid, "a process that cannot be seen from here", relation="outside" if hidden else "unknown")
        variables = found.variables or {}
        line = {pid, *processes.ancestors(pid)}
        own = self._root in line and line.isdisjoint(self.strangers)
        relation: Relation = "unknown" if self._root is None or self.runs_elsewhere else "outside"
        if own or (found.variables is not None and self._marks & _marks(found.words, variables, found.folder)):
            relation = "job"
        elif found.variables is not None and not found.words:  # it is ending, and has lost its parent and its marks
            relation = "unknown"
        role = "ps" if is_parameter_server(found.words, variables) else None
        return Holding(pid, _short_name(found), None, relation, found.owner, descendant=own, role=role)


def users_of(gpu: Gpu, driver: str | None, ignoring: Collection[int] = ()) -> tuple[Holding, ...]:
    """Those who make a GPU busy, hidden ones included."""
    return tuple(held for held in Job().holders(gpu, driver) if is_working(held) and held.pid not in ignoring)


def identified(pid: int) -> Holding:
    """A process by its name and owner."""
    return Job()._identify(pid, real_pids=True)


def _short_name(process: processes.Process) -> str:
    """The program and its script. Arguments may hold secrets, and are left out."""
    if process.name.startswith("python"):
        script = next((word for word in process.words[1:4] if re.fullmatch(r"\S+\.py|ipykernel\w*", word)), None)
        if script:
            return f"{process.name} {os.path.basename(script)}"
    return process.name


def _folder() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


def _marks(words: Sequence[str], variables: Mapping[str, str], folder: str | None) -> set[tuple[str, ...]]:
    """What the processes of one job share, even when they were started apart."""
    marks: set[tuple[str, ...]] = {
        (name, variables[name]) for name in ("SLURM_JOB_ID", "PMIX_NAMESPACE") if variables.get(name)
    }
    if "RANK" in variables and "MASTER_PORT" in variables:
        names = ("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "TORCHELASTIC_RUN_ID")
        marks.add(tuple(variables.get(name, "") for name in names))
    if task_role(words, variables):
        specification = " ".join([*words, variables.get("TF_CONFIG", "")])
        addresses = set(re.findall(r"(?<![\w.-])[\w.-]{1,255}:\d{2,5}\b", specification))
        scripts = [word for word in words if word.endswith(".py")]
        if addresses:
            marks.add(("cluster", *sorted(addresses)))
        elif scripts and folder:  # the cluster is written in the script
            marks.add(("script", os.path.join(folder, scripts[0])))
    return marks
