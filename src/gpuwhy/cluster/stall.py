"""`gpuwhy run --stall`: notices that a whole job has stopped, says where, and ends it if that was asked for.

After half the limit in silence, each task samples its own stacks, a quarter of the limit apart. The job has stalled
when the limit has passed and every task has had three equal samples. It is ended only if no task has shown a sign of
work for the whole limit, and each task only ever ends its own processes.
"""

import contextlib
import os
import shlex
import sys
import time
from collections.abc import Mapping

from gpuwhy.cluster.board import Board, State
from gpuwhy.cluster.hooked import Hooks
from gpuwhy.cluster.signs_of_work import Sign, Unfinished, sign_of_work
from gpuwhy.cluster.snapshot import Snapshot, flight_recorder_variables
from gpuwhy.cluster.task_sample import Look, look_at
from gpuwhy.cluster.thread_use import Stirrings
from gpuwhy.diagnosis.odd_stack import show_place
from gpuwhy.host.task_place import is_one_of_several, place_of
from gpuwhy.launch import console
from gpuwhy.launch.plan import RunningJob
from gpuwhy.model.errors import InputError
from gpuwhy.model.findings import ReportWarning
from gpuwhy.model.units import show_duration
from gpuwhy.record.file_names import WATCH_PREFIX
from gpuwhy.record.load import load_record

SAMPLES = 3
_GRACE_SECONDS = 10
_LATENESS_SECONDS = 15  # beyond two gaps, before a task that says nothing is taken to be lost
_REPORT_SECONDS = 120  # the others wait so long for the one that reports, since their end may be its end


class StallWatch:
    """An observer of one task's launch."""

    def __init__(self, seconds: float, kill: bool, shared: bool) -> None:
        """`shared` says that the record's parent folder holds the other tasks' records too."""
        self.interval_seconds = min(seconds / 20, 15)
        self._limit, self._gap, self._kill, self._shared = seconds, seconds / 4, kill, shared
        self._board: Board | None = None
        self._snapshot: Snapshot | None = None
        self._looks: list[Look] = []  # the latest, all at one position
        self._stirrings = Stirrings()
        self._unfinished: dict[int, Unfinished] = {}
        self._last_output: float | None = None
        self._printed_since: float | None = None  # when the silence that the snapshot is of was broken
        self._declared_at: float | None = None
        self._spoke = self._spared = False

    def variables(self, folder: str, given: Mapping[str, str]) -> Mapping[str, str]:
        self._folder, self._place = folder, place_of(given)
        if is_one_of_several(self._place) and not self._shared:
            if self._place.rank:
                return {}
            summary = "--stall needs --record DIR on a shared disk to see the other tasks; only rank 0 is watched"
            console.warn(ReportWarning("launch.stall_alone", summary))
        self._parent = os.path.dirname(folder) if self._shared else folder
        self._hooks = Hooks(os.path.join(folder, WATCH_PREFIX + "hooks"))
        self._board = Board(self._parent, self._place.launch, os.path.basename(folder))
        return self._hooks.variables() | flight_recorder_variables(folder, given)

    def observe(self, job: RunningJob) -> None:
        if self._board is None:
            return
        if self._snapshot is None:
            self._snapshot = Snapshot(job.recorder, self._hooks, self._kill)
            job.recorder.is_explained = self._is_being_ended
        with job.recorder.shielded("a look for a stall"):  # a shared disk may fail for a moment
            self._watch(job, self._board, self._snapshot)

    def _is_being_ended(self) -> bool:
        with contextlib.suppress(OSError):
            return bool(self._board and self._snapshot and self._snapshot.is_kept and self._board.is_claimed("ending"))
        return False

    def _watch(self, job: RunningJob, board: Board, snapshot: Snapshot) -> None:
        if self._kill and self._is_being_ended():
            job.end(_GRACE_SECONDS)
            return
        silence = self._silence(job, board)
        self._stirrings.read(job.pids() if silence >= self.interval_seconds / 2 else ())
        if silence < self._limit / 2:
            self._after_output(job, board, snapshot)
            return
        if not self._looks or time.monotonic() - self._looks[-1].time >= self._gap:
            self._sample(job, board, snapshot)
            self._stirrings.read(job.pids())
        unmoved, silence = board.seconds_since("moved"), self._silence(job, board)
        if len(self._looks) == SAMPLES:
            board.set_state(self._state())
            if silence >= self._limit and self._all_stand_still(board, unmoved, silence):
                self._in_stall(job, board, snapshot)

    def _in_stall(self, job: RunningJob, board: Board, snapshot: Snapshot) -> None:
        if self._declared_at is None:
            self._declared_at = time.monotonic()
            self._save(board, snapshot)
            if board.claim("telling"):
                try:
                    self._tell(job, board)
                finally:
                    board.claim("told")
        elif self._kill and (board.is_claimed("told") or time.monotonic() - self._declared_at > _REPORT_SECONDS):
            if self._why_spared(board):
                self._spared = True
                return
            if board.claim("ending") and self._spared:
                job.say("the signs of work have stopped; ending the job")
            job.end(_GRACE_SECONDS)

    def _silence(self, job: RunningJob, board: Board) -> float:
        if job.recorder.last_output != self._last_output:
            printed = job.recorder.last_output
            board.mark("printed")
            self._last_output = printed
        return board.seconds_since("printed")

    def _after_output(self, job: RunningJob, board: Board, snapshot: Snapshot) -> None:
        """A hang often ends in a timeout's errors, so the snapshot is kept until the job has plainly gone on."""
        now = time.monotonic()
        if len(self._looks) == SAMPLES:
            self._printed_since = now
        self._looks, self._declared_at = [], None
        board.set_state("moving")
        if self._printed_since and now - board.seconds_since("printed") - self._printed_since > self._limit / 2:
            self._withdraw(job, snapshot)

    def _withdraw(self, job: RunningJob, snapshot: Snapshot) -> None:
        snapshot.withdraw()
        if self._spoke:
            job.say("the job is moving again")
        self._printed_since, self._declared_at, self._spoke = None, None, False

    def _sample(self, job: RunningJob, board: Board, snapshot: Snapshot) -> None:
        was_still = len(self._looks) == SAMPLES
        if not was_still:
            board.mark("moved")
        look = look_at(job.pids(), self._place, self._hooks)
        if job.recorder.last_output != self._last_output or not job.pids():
            return  # it may have been caught on its way out, as after Ctrl-C, which is no sign that it has gone on
        same = [earlier for earlier in self._looks if earlier.position == look.position]
        self._looks = [*same[1 - SAMPLES :], look]
        if len(self._looks) < SAMPLES:
            board.set_state("moving")
            board.mark("moved")
            if was_still and not self._is_being_ended():
                if self._declared_at is not None:
                    board.mark("printed")  # the next stall is another, with a report of its own
                self._withdraw(job, snapshot)
            return
        if not was_still:
            self._printed_since = None
            self._unfinished = snapshot.save_calls(look)
            board.enter_silence()
        self._save(board, snapshot)

    def _sign(self) -> Sign | None:
        return sign_of_work(self._looks[0], self._looks[-1], self._stirrings, self._unfinished, self._limit)

    def _unreadable(self) -> str | None:
        stacks = self._looks[-1].stacks
        return next((stack.unreadable for stack in stacks if stack.unreadable), None) if stacks else "it runs no Python"

    def _state(self) -> State:
        sign = self._sign()
        return "blind" if self._unreadable() else "still" if not sign else "settling" if sign.is_fading else "busy"

    def _all_stand_still(self, board: Board, unmoved_seconds: float, silent_seconds: float) -> bool:
        states = board.states()
        if self._place.rank and not any("-rank0-" in task for task in states):
            return False  # the disk is not shared with the task that is likeliest to print
        if "settling" in states.values() and silent_seconds < 2 * self._limit:
            return False  # the report can soon say whether it has stopped
        if unmoved_seconds > 2 * self._gap + _LATENESS_SECONDS:
            return True
        return not any(state == "moving" and self._is_running(task) for task, state in states.items())

    def _is_running(self, task: str) -> bool:
        with contextlib.suppress(InputError):
            return load_record(os.path.join(self._parent, task)).status is None
        return True

    def _why_spared(self, board: Board) -> str | None:
        """Why the job must not be ended."""
        if unreadable := self._unreadable():
            return f"a stack cannot be read: {unreadable}"
        if sign := self._sign():
            return sign.text
        states = board.states()
        if len(states) < (self._place.world_size or 0):
            return f"only {len(states)} of its {self._place.world_size} tasks can be seen from here"
        for task, state in states.items():
            if state in ("blind", "busy", "settling") and self._is_running(task):
                return f"{task} {'has a stack that cannot be read' if state == 'blind' else 'shows signs of work'}"
        return None

    def _positions(self) -> int:
        return len({stack.frames for stack in self._looks[-1].stacks if stack.frames and not stack.helper})

    def _save(self, board: Board, snapshot: Snapshot) -> None:
        sign = self._sign()
        activity = sign.text if sign and not (sign.is_fading and self._declared_at is None) else None
        # Ranks that work on together in silence have not stalled. Those that wait for a slow one have.
        stalled = self._declared_at is not None and self._positions() > bool(activity)
        snapshot.save_stacks(self._looks[-1], board.seconds_since("printed"), activity, stalled)

    def _tell(self, job: RunningJob, board: Board) -> None:
        silence, spared = show_duration(board.seconds_since("printed")), self._why_spared(board)
        places = {show_place(stack.frames) for stack in self._looks[-1].stacks if stack.frames and not stack.helper}
        still = f", and the stacks were the same in {SAMPLES} samples" if places else ""
        still += f", {places.pop()}" if len(places) == 1 and self._sign() else ""  # no report will say where
        fate = "ending the job" if self._kill and not spared else "the job is left running"
        job.say(f"nothing was printed for {silence}{still}; {fate}" + f", since {spared}" * bool(spared))
        self._spoke = True
        self._report()

    def _report(self) -> None:
        from gpuwhy.engine.verdict import diagnose
        from gpuwhy.logs.inputs import read_inputs
        from gpuwhy.record.launch_groups import launch_with
        from gpuwhy.record.run_facts import NOT_ENDED
        from gpuwhy.report import text

        time.sleep(min(2 * self.interval_seconds, 5) * self._shared)  # for the others to save that they have stalled
        facts = read_inputs(launch_with(self._folder) if self._shared else [self._folder])
        report = diagnose([fact for fact in facts if fact != NOT_ENDED])  # we know that it is running
        if report.failed:
            note = f"to see this again: gpuwhy explain {shlex.quote(self._parent)}"
            background = report.background._replace(notes=(*report.background.notes, note))
            with contextlib.suppress(OSError, AttributeError):
                text.write(report._replace(background=background), sys.stderr)
                sys.stderr.flush()
