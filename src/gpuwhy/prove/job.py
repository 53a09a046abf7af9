"""The job that is rerun: its command, folder and environment, and the reasons not to rerun it."""

import os
import re
import shlex
import shutil
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuwhy.host.task_place import is_one_of_several, place_of
from gpuwhy.knowledge.gpu_variables import KNOWN_VARIABLES, task_role
from gpuwhy.launch.changes import differences
from gpuwhy.launch.job_variables import PER_LAUNCH, allowed
from gpuwhy.launch.monitor import job_software
from gpuwhy.launch.preflight import container_engine
from gpuwhy.launch.process.shell_spelling import instead
from gpuwhy.model.errors import UserError
from gpuwhy.model.units import show_duration
from gpuwhy.prove import spoilt_loss
from gpuwhy.record import store
from gpuwhy.record.file_names import RECORD_FILE
from gpuwhy.record.load import is_damaged, load_record
from gpuwhy.record.schema import Place, Record
from gpuwhy.record.side_logs import without_inherited

CHOICE = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_SEVERAL_MACHINES = r" --(?:nnodes|num[-_]nodes|num[-_]machines|nodes)[= ](?!1(?::1)? )\d| --(?:hostfile|machinefile)\b"
_SUBMITTERS = ("sbatch", "qsub", "bsub", "kubectl", "ssh")


class Job(NamedTuple):
    words: tuple[str, ...]
    cwd: str
    variables: Mapping[str, str]  # its whole environment
    caller: Mapping[str, str]  # ours, which says which GPUs we may use
    record: Record | None = None
    folder: Path | None = None  # of the record

    def environment(self, changes: Mapping[str, str | None]) -> dict[str, str]:
        return {name: value for name, value in {**self.variables, **changes}.items() if value is not None}

    def command_line(self, changes: Mapping[str, str | None], from_its_folder: bool = False) -> str:
        """What runs the job with these changes, from the caller's shell."""
        wanted = self.environment(changes)
        shown = {*changes, *KNOWN_VARIABLES} - {"NVIDIA_VISIBLE_DEVICES"}
        unset = [word for name in sorted({*self.caller, *changes} - {*wanted}) for word in ("-u", shlex.quote(name))]
        assigned = [
            f"{name}={shlex.quote(value)}"
            for name, value in sorted(wanted.items())
            if (name in shown or self.caller.get(name) != value) and re.fullmatch(r"\w+", name, re.ASCII)
        ]
        line = " ".join([*(["env", *unset] if unset else []), *assigned, shlex.join(self.words)])
        return (
            line
            if from_its_folder or os.path.realpath(self.cwd) == os.path.realpath(".")
            else f"cd {shlex.quote(self.cwd)} && {line}"
        )


def job_of_command(words: Sequence[str], caller: Mapping[str, str]) -> Job:
    caller = without_inherited(caller)
    try:
        job = Job(tuple(words), os.getcwd(), caller, caller)
    except OSError:
        raise UserError("the current folder no longer exists") from None
    _refuse_what_cannot_run(job, place_of(caller))
    return job


def find_record(path: str) -> Path | None:
    """The record that a path names; None if it is a log."""
    given = Path(path)
    if given.name == RECORD_FILE and given.is_file():
        return given.parent
    if os.path.exists(given / RECORD_FILE):
        return given
    inside = sorted(given.glob(f"*/{RECORD_FILE}")) if given.is_dir() else []
    if len(inside) > 1:
        raise UserError(f"{path} holds {len(inside)} records; name one launch, and not a task of a larger job")
    return inside[0].parent if inside else None


def job_of_record(folder: Path, caller: Mapping[str, str], budget_seconds: float) -> Job:
    record, caller = load_record(folder), without_inherited(caller)
    if is_damaged(record):
        raise UserError(
            f"{folder / RECORD_FILE} is cut off or damaged; give the command, as in `gpuwhy prove -- COMMAND`"
        )
    file = os.stat(folder / RECORD_FILE)
    if {record.uid, file.st_uid} != {os.getuid()} or file.st_mode & stat.S_IWOTH:
        raise UserError(f"{folder} is another user's record, or others can write to it; its command will not be run")
    if not record.command or not record.cwd or "\0" in "".join([*record.command, *record.variables.values()]):
        raise UserError(f"{folder} does not say what was run; give the command, as in `gpuwhy prove -- COMMAND`")
    outcome = store.outcome(record)
    lost_its_loss = spoilt_loss.is_why_it_is_rerun(record)
    if lost_its_loss and outcome == "running":
        raise UserError(f"the job is still running, as pid {record.pid}; end it first, since a rerun shares its files")
    if outcome not in ("failed", "cut off", *(("ok", "interrupted") if lost_its_loss else ())):
        raise UserError(f"{folder} records no failure (the run is {outcome}), so there is nothing to prove")
    if (record.seconds or 0) > budget_seconds and not lost_its_loss:
        took, budget = show_duration(record.seconds or 0), show_duration(budget_seconds)
        raise UserError(f"the job took {took} to fail, and the budget is {budget}; give a larger --budget")
    job = Job(record.command, record.cwd, _as_recorded(record, caller), caller, record, folder)
    _refuse_what_cannot_run(job, record.task)
    if "SLURM_JOB_ID" in record.variables and "SLURM_JOB_ID" not in caller:
        raise UserError("the job ran under Slurm; run `gpuwhy prove` in an allocation like the one that it had")
    _refuse_changed_software(job, record)
    return job


def _as_recorded(record: Record, caller: Mapping[str, str]) -> dict[str, str]:
    """A record lists every variable of its kinds, so one that only the caller has was not set then."""
    recorded = {**allowed(record.variables), **allowed(record.set_variables)}
    theirs = {name: value for name, value in recorded.items() if not name.startswith("SLURM")}
    if "SLURM_JOB_ID" in caller and caller["SLURM_JOB_ID"] != recorded.get("SLURM_JOB_ID"):
        theirs = {name: value for name, value in theirs.items() if name not in CHOICE}  # another allocation's GPUs
    since = set(allowed(caller)) - {*PER_LAUNCH, *CHOICE}
    return {name: value for name, value in caller.items() if name not in since} | theirs


def _refuse_what_cannot_run(job: Job, place: Place) -> None:
    program, line = job.words[0], f" {' '.join(job.words)} "
    spread = bool(re.search(_SEVERAL_MACHINES, line) or task_role(job.words, job.variables))
    if os.path.basename(program) in ("srun", "mpirun", "mpiexec"):
        nodes = (job.record.variables if job.record else job.variables).get("SLURM_JOB_NUM_NODES", "1")
        spread = spread or nodes != "1" or bool(re.search(r" (?:-N ?(?!1 )\d|--?hosts? |-H )", line))
    if is_one_of_several(place) or spread:
        raise UserError("this is one task of a job that spans several, or several machines; it cannot be rerun alone")
    if launcher := container_engine(job.words) or (os.path.basename(program) in _SUBMITTERS and program):
        raise UserError(f"{launcher} runs the job where it can be neither changed nor ended; run `gpuwhy prove` there")
    if not os.path.isdir(job.cwd):
        raise UserError(f"the job's folder, {job.cwd}, is not here")
    path = os.pathsep.join(os.path.join(job.cwd, folder) for folder in os.get_exec_path(job.variables))
    if not shutil.which(os.path.join(job.cwd, program) if os.sep in program else program, path=path):
        raise UserError(f"{program}: command not found, or not executable{instead(job.words, 'prove')}")


def _refuse_changed_software(job: Job, record: Record) -> None:
    if not record.python:
        return
    # The tracker asked the interpreter from the job's folder, where relative entries of PYTHONPATH lead.
    entries = job.variables.get("PYTHONPATH", "").split(os.pathsep)
    search = os.pathsep.join(os.path.join(job.cwd, entry) for entry in entries)
    variables = job.environment({"PYTHONPATH": search} if any(entries) else {})
    named = job_software.interpreter_of(job.words, job.variables) or ""
    now = job_software.installation(named if named and os.sep not in named else record.python, variables)
    if now is None:
        raise UserError(f"the job's interpreter, {record.python}, is gone or does not start")
    _refuse_other_software(record, Record(python=now.python, python_version=now.version, packages=now.packages))


def _refuse_other_software(then: Record, now: Record) -> None:
    def software_of(record: Record) -> Record:
        return Record(python=record.python, python_version=record.python_version, packages=record.packages)

    if changed := differences(software_of(then), software_of(now)):
        listed = "; ".join(changed[:3]) + (f"; and {len(changed) - 3} more" if changed[3:] else "")
        raise UserError(
            f"the interpreter or its packages have changed since the failure ({listed}); "
            "to examine the job as it is now, use `gpuwhy prove -- COMMAND`"
        )
