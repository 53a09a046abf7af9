"""What a task that stands still keeps in its record: its stacks, and its flight recorders' dumps."""

import contextlib
import json
import os
from collections.abc import Mapping

from gpuwhy.cluster.hooked import Hooks
from gpuwhy.cluster.signs_of_work import Unfinished
from gpuwhy.cluster.task_sample import Look
from gpuwhy.logs.flight_recorder import Refused, history_in
from gpuwhy.model.collectives import Call
from gpuwhy.record.cluster_schema import Stacks
from gpuwhy.record.file_names import FLIGHT_FOLDER, STACKS_FILE
from gpuwhy.record.load import parse_timeline
from gpuwhy.record.schema import to_json
from gpuwhy.record.write import Recorder

# Each is left alone if the user has set any of its names. The hook adds the old names, for a torch that needs them.
_FLIGHT_RECORDER = {
    ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"): "2000",
    ("TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"): "{}/nccl_rank_",
    ("TORCH_NCCL_DUMP_ON_TIMEOUT",): "1",
}


def flight_recorder_variables(record_folder: str, given: Mapping[str, str]) -> dict[str, str]:
    folder = os.path.join(record_folder, FLIGHT_FOLDER)
    os.mkdir(folder, 0o700)
    return {names[0]: value.format(folder) for names, value in _FLIGHT_RECORDER.items() if not set(names) & set(given)}


class Snapshot:
    def __init__(self, recorder: Recorder, hooks: Hooks, kill: bool) -> None:
        self._recorder, self._hooks, self._kill = recorder, hooks, kill
        self._names: set[str] = set()

    @property
    def is_kept(self) -> bool:
        return bool(self._names)

    def save_calls(self, look: Look) -> dict[int, Unfinished]:
        """Returns what each rank that waits is waiting in, by pid."""
        ranks = {stack.pid: stack.rank for stack in look.stacks if not stack.helper}
        unfinished: dict[int, Unfinished] = {}
        for pid in self._hooks.describe(list(ranks), dump_calls=True):
            calls: list[Call] = []
            for backend, dump in self._hooks.take_calls(pid).items():
                if b"record_id" in dump:  # a backend that was never used has no entries
                    self._write(os.path.join(FLIGHT_FOLDER, f"{backend}_rank_{ranks[pid]}"), dump)
                    with contextlib.suppress(Refused):
                        calls += (call for call in history_in("", 0, dump).calls if not call.done)
            if calls:
                on_nccl = any(call.group.backend != "gloo" and not call.is_message for call in calls)
                unfinished[pid] = "nccl collective" if on_nccl else "other"
        return unfinished

    def save_stacks(self, look: Look, silent_seconds: float, activity: str | None, stalled: bool) -> None:
        gpus = self._gpus()
        stacks = Stacks(
            host=self._recorder.record.host.name,
            world_size=look.world_size,
            silent_seconds=round(silent_seconds, 1),
            stalled=stalled,
            activity=activity,
            ended_after_line=self._recorder.output.text().count(b"\n") if self._kill and not activity else None,
            processes=tuple(stack._replace(gpu=gpus.get(stack.pid)) for stack in look.stacks),
        )
        self._write(STACKS_FILE, json.dumps(to_json(stacks)).encode() + b"\n")

    def withdraw(self) -> None:
        while self._names:
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(self._recorder.folder or "", self._names.pop()))

    def _write(self, name: str, data: bytes) -> None:
        self._recorder.write(name, data)
        self._names.add(name)

    def _gpus(self) -> dict[int | None, int]:
        """For each pid, the GPU on which it holds most, as the job counts."""
        visible = self._recorder.record.visible or ()
        samples = parse_timeline(b"".join(self._recorder.timeline().splitlines()[-1:]))
        uses = [use for sample in samples for use in sample.gpus if use.gpu in visible]
        held = [(each.used_bytes or 0, visible.index(use.gpu), each.pid) for use in uses for each in use.holders]
        return {pid: gpu for _, gpu, pid in sorted(held, key=lambda holding: holding[0])}
