"""Runs the jobs of tests/gpu/waste under gpuwhy, on an idle H100 with 16 cores, and scores its warnings.

OUT gets results.jsonl, a line as each job ends; summary.json; and a folder for each job, with its output, its record
and the report. The jobs use the python on PATH, or the one that GPUWHY_TEST_TORCH names.

Jobs that leave the card nearly idle run several at once, so each has neighbours that a user would not have. Repeat a
miss with --at-once 1 before believing it. A line's `busy` is NVML's figure for the whole card, in the job's last 20 s.
"""

import argparse
import ast
import contextlib
import fcntl
import json
import math
import os
import re
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pynvml

TESTS = Path(__file__).resolve().parents[1]
if __name__ == "__main__":
    sys.path[0] = str(TESTS)

from support.waste_manifest import ALONE, ANY, JOBS, PARTS, QUIET, SMALL_NEIGHBOUR  # noqa: E402
from support.zoo import HOOK_FAULT, Incomplete, end, shared_environment  # noqa: E402

WASTE = TESTS / "gpu" / "waste"
WARNING = re.compile(r"gpuwhy: warning\[([\w.]+)\]")
IMPORTS = {
    "torch": "import torch, torch._dynamo, torch.distributed.run",
    "finetune.py": "from transformers import LlamaForCausalLM, Trainer",
    "lit_keywords.py": "import lightning",
    "jax_denoiser.py": "import jax",
}
PLANTED_AT_ONCE, HEALTHY_AT_ONCE = 6, 9
# In seconds
WARNING_LIMIT = 60
START_UP = 7  # allowed to a healthy job whose arrival on the card is not seen
LEAD = 10  # by which a job's imports overlap the turn before its own
SETTLING, TIMED = 2, 6  # of a job's progress: left out of its speed, and enough to give it
LOOK_AFTER, LOOK_LIMIT = 18, 35


def acceptable_lines(job):
    """The file name and number of each line that a right warning may give."""
    lines = set()
    for text in job.at:
        found = set()
        for name in (job.script, "corpus.py"):
            source = (WASTE / name).read_text()
            if text.startswith("def "):
                for node in ast.walk(ast.parse(source)):
                    if isinstance(node, ast.FunctionDef) and node.name == text[4:]:
                        found |= {(name, number) for number in range(node.lineno, node.end_lineno + 1)}
            else:
                found |= {(name, number) for number, line in enumerate(source.splitlines(), 1) if text in line}
        if not found:
            raise Incomplete(f"{job.script} has no `{text}`")
        lines |= found
    return lines


def alarms(ids):
    return sorted({name for name in ids if not name.startswith("harmless.")})


def misses(job, warnings):
    """The checks that a report's warnings fail, each with what was given instead."""
    given = alarms(warning["id"] for warning in warnings)
    if not job.warning:
        return {"false alarm": given} if given else {}

    def misplaced(where):
        place, found = (Path(where.get("file") or "").name, where.get("line")), {}
        if job.at and place not in acceptable_lines(job):
            found["line"] = "{}:{}".format(*place)
        if job.rank is not None and where.get("rank") != job.rank:
            found["rank"] = where.get("rank")
        return found

    places = [warning.get("where") or {} for warning in warnings if warning["id"] == job.warning]
    return min(map(misplaced, places), key=len, default={"id": given})


def speed(progress):
    """Steps a second, from the times at which each count was first seen."""
    steady = [(when, count) for when, count in progress if when >= progress[0][0] + SETTLING]
    if len(steady) < 2:
        return None
    return round((steady[-1][1] - steady[0][1]) / (steady[-1][0] - steady[0][0]), 3)


class Trial:
    """One run of a job, or of its fixed command, in its own copy of the scripts."""

    def __init__(self, zoo, job, fixed=False, previous=None):
        self.zoo, self.job, self.fixed, self.previous = zoo, job, fixed, previous
        self.name = f"{job.name}-fixed" if fixed else job.name
        self.out, self.folder = zoo.out / self.name, zoo.scratch / "jobs" / self.name
        self.result = {"name": self.name}
        self.variables = zoo.variables | {
            "XDG_STATE_HOME": str(self.out / "state"),
            "GPUWHY_LOCK_DIR": str(zoo.scratch / f"locks-{self.name}"),
        }
        # A planted job's minute must not be spent in a queue, and a turn is for one process on an empty card.
        self.queues = (fixed or (job.card == ALONE and not job.warning)) and not zoo.rehearse
        self.queues &= not job.neighbour and "torchrun" not in job.command
        self.ending, self.ended = threading.Event(), threading.Event()
        self.warned, self.progress, self.busy = {}, [], []
        self.look = self.machine = None

    def run(self):
        if self.previous:
            (self.previous.ending if self.queues else self.previous.ended).wait()
        self.started = time.monotonic()
        try:
            with contextlib.ExitStack() as self.running:
                self.running.callback(self.ending.set)
                self.running.callback(self.ended.set)
                if self.previous:  # a run that fails while it queues must not let the next one in early
                    self.running.callback(self.previous.ended.wait)
                self.prepare()
                self.watch()
            self.judge()
        except Exception as error:
            self.result["error"] = str(error) if isinstance(error, Incomplete) else repr(error)
        self.result["hook_fault"] = HOOK_FAULT in self.text("run.stderr")
        return self.result | {"seconds": round(time.monotonic() - self.started, 1)}

    def prepare(self):
        if time.monotonic() >= self.zoo.deadline:
            raise Incomplete("the deadline came first")
        acceptable_lines(self.job)
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir(parents=True)
        shutil.copytree(WASTE, self.folder)
        self.running.callback(shutil.rmtree, self.folder / "out", ignore_errors=True)  # checkpoints
        if self.zoo.rehearse:
            self.stand_in()
        if self.queues:
            self.turn = self.running.enter_context(open(self.folder / "turn", "w"))  # noqa: SIM115
            fcntl.lockf(self.turn, fcntl.LOCK_EX)
            self.variables |= {"ZOO_CARD_LOCK": self.turn.name, "ZOO_TURN_LOG": str(self.out / "turns")}

    def stand_in(self):
        from support.fake_nvml import FakeMachine  # it needs pytest, which a run on a card does not

        self.machine = FakeMachine(self.zoo.scratch, self.folder).add_gpus()
        self.variables |= self.machine.variables | {"OMP_NUM_THREADS": "1"}
        if self.job.shim is not None:
            self.variables |= dict(setting.split("=") for setting in self.job.shim.split())
            self.variables["PYTHONPATH"] = f"{self.zoo.scratch / 'site-packages'}:{self.variables['PYTHONPATH']}"

    def start(self, name, words):
        """Standard input stays open and empty, as at a prompt."""
        with open(self.out / f"{name}.stdout", "w") as stdout, open(self.out / f"{name}.stderr", "w") as stderr:
            streams = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": stderr}
            process = subprocess.Popen(words, cwd=self.folder, env=self.variables, start_new_session=True, **streams)
        self.running.callback(process.stdin.close)
        self.running.callback(lambda: process.poll() is None and end(process, patience=10))
        return process

    def words(self, command, small):
        return shlex.split(f"{command} {small}" if self.zoo.rehearse else command)

    def text(self, name):
        return (self.out / name).read_text(errors="replace") if (self.out / name).exists() else ""

    def last_line(self, step):
        return self.text(f"{step}.stderr").strip().rpartition("\n")[2][-200:]

    def watch(self):
        job = self.job
        neighbour = job.neighbour and self.start("neighbour", self.words(job.neighbour, SMALL_NEIGHBOUR))
        command = self.words(job.fixed if self.fixed else job.command, job.small)
        launched = time.monotonic()
        process = self.start(
            "run", ["gpuwhy", "run", "--record", self.out / "run", *job.options.split(), "--", *command]
        )
        if self.queues:
            self.await_turn(process)
        began = time.monotonic()
        while True:
            now = time.monotonic()
            self.observe(now - launched)
            if process.poll() is not None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # its workers
                raise Incomplete(f"it ended with status {process.returncode}: {self.last_line('run')}")
            if neighbour and neighbour.poll() is not None:
                raise Incomplete(f"its neighbour ended: {self.last_line('neighbour')}")
            if now >= self.zoo.deadline:
                raise Incomplete(f"the deadline came after {now - launched:.0f} s")
            left = self.seconds_left(now - began, now - launched)
            if self.zoo.pid and not self.fixed:
                left = max(left, self.look_beside(process, now - began))
            if left <= LEAD:
                self.ending.set()
            if left <= 0:
                return
            time.sleep(0.1)

    def await_turn(self, process):
        if self.previous:
            self.previous.ended.wait()
        self.turn.close()
        limit = min(time.monotonic() + 20, self.zoo.deadline)
        while not self.text("turns") and process.poll() is None and time.monotonic() < limit:
            time.sleep(0.05)

    def observe(self, now):
        errors = self.text("run.stderr")
        for name in WARNING.findall(errors):
            self.warned.setdefault(name, round(now, 1))
        if self.job.progress:
            counts = re.findall(self.job.progress, self.text("run.stdout")[-2000:] + errors[-2000:])
            if (count := max(map(int, counts), default=0)) > (self.progress[-1][1] if self.progress else 0):
                self.progress.append((now, count))
        with contextlib.suppress(pynvml.NVMLError, OSError):
            self.busy.append((now, self.utilisation()))
        self.result["warned"] = self.warned

    def utilisation(self):
        if self.machine:
            return sum(int(path.read_text().split()[2]) for path in Path(f"{self.machine.state}.d").glob("0.*"))
        return pynvml.nvmlDeviceGetUtilizationRates(pynvml.nvmlDeviceGetHandleByIndex(0)).gpu

    def seconds_left(self, on_card, since_launch):
        job = self.job
        if not job.warning:
            return job.seconds + (0 if self.queues else START_UP) - on_card
        untimed = SETTLING + TIMED - (since_launch - self.progress[0][0] if speed(self.progress) else 0)
        if self.fixed:
            return min(untimed, WARNING_LIMIT - on_card)
        if job.warning in self.warned:
            return min(untimed if job.fixed else 0, WARNING_LIMIT - since_launch)
        return WARNING_LIMIT - since_launch

    def look_beside(self, process, on_card):
        """Starts `explain --pid` once the job is under way. Returns how much longer it may need the job."""
        if self.look is None and on_card >= LOOK_AFTER:
            for child in psutil.Process(process.pid).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if self.job.script in child.cmdline() and "--record" not in child.cmdline():
                        self.look = self.start(
                            "pid", ["gpuwhy", "explain", "--pid", str(child.pid), "--format", "json"]
                        )
                        break
        return 0 if self.look and self.look.poll() is not None else LOOK_AFTER + LOOK_LIMIT - on_card

    def warnings(self, step):
        try:
            return json.loads(self.text(f"{step}.stdout"))["warnings"]
        except (ValueError, KeyError):
            raise Incomplete(f"`{step}` gave no report: {self.last_line(step)}") from None

    def judge(self):
        job, result = self.job, self.result
        if self.busy:
            result["busy"] = round(statistics.mean(value for when, value in self.busy if when > self.busy[-1][0] - 20))
        if job.progress:
            result["speed"] = speed(self.progress)
        if self.fixed:
            if not result["speed"]:
                raise Incomplete("it made too few steps to be timed")
            return
        record = next(self.out.glob("run/*/record.json"), None)
        if record is None:
            raise Incomplete(f"it left no record: {self.last_line('run')}")
        with contextlib.ExitStack() as self.running:
            self.start("explain", ["gpuwhy", "explain", "--format", "json", record.parent]).wait(60)
        warnings = self.warnings("explain")
        if job.warning:
            found = misses(job, warnings)
            if "id" not in found and self.warned.get(job.warning, math.inf) > WARNING_LIMIT:
                found["said in time"] = False
            result["others"] = alarms({*self.warned, *(warning["id"] for warning in warnings)} - {job.warning})
        else:
            found = misses(job, [*warnings, *({"id": name} for name in self.warned)])
        result["misses"] = found
        if self.zoo.pid:
            try:
                result["pid_misses"] = misses(job, self.warnings("pid"))
            except Incomplete as error:
                result["pid_misses"] = {"report": str(error)}
        if job.shows and not re.search(job.shows, self.text("run.stdout") + self.text("run.stderr")):
            raise Incomplete(f"it never printed `{job.shows}`")
        result["right"] = not found


def described(result):
    words = [f"{result['name']:<22}{result['seconds']:>6.1f} s"]
    if "right" in result:
        words.append("right" if result["right"] else "WRONG")
    if "busy" in result:
        words.append(f"busy {result['busy']}%")
    if result.get("speed"):
        words.append(f"{result['speed']} steps/s")
    words += [f"{name} at {when} s" for name, when in result.get("warned", {}).items()]
    if result.get("misses"):
        words.append(json.dumps(result["misses"])[:160])
    if "pid_misses" in result:
        words.append(f"--pid {json.dumps(result['pid_misses'])[:160] if result['pid_misses'] else 'right'}")
    if result["hook_fault"]:
        words.append("HOOK FAULT")
    if "error" in result:
        words.append(f"INCOMPLETE: {result['error']}")
    return "  ".join(words)


def totals(jobs, results):
    """A job that was not reached, or that went wrong, counts as a miss."""

    def of(name, key):
        return results.get(name, {}).get(key)

    def speed_up(name):
        before, after = of(name, "speed"), of(f"{name}-fixed", "speed")
        return round(after / before, 1) if before and after else None

    total = {}
    for kind, among in (("planted", [j for j in jobs if j.warning]), ("healthy", [j for j in jobs if not j.warning])):
        total[kind] = [sum(bool(of(job.name, "right")) for job in among), len(among)]
        if any(of(job.name, "pid_misses") is not None for job in among):
            total[f"{kind}_by_pid"] = [sum(of(job.name, "pid_misses") == {} for job in among), len(among)]
    return total | {
        "speed_ups": {job.name: speed_up(job.name) for job in jobs if job.fixed},
        "other_warnings": {name: one["others"] for name, one in results.items() if one.get("others")},
        "hook_faults": sorted(name for name, one in results.items() if one["hook_fault"]),
        "incomplete": sorted(name for name, one in results.items() if "error" in one),
    }


def on_target(total):
    """Whether each target is met. One that no job bears on is."""
    return {
        "planted": 10 * total["planted"][0] >= 9 * total["planted"][1],
        "healthy": total["healthy"][0] == total["healthy"][1],
        "speed_ups": all(ratio and ratio >= 1.2 for ratio in total["speed_ups"].values()),
        "hook_faults": not total["hook_faults"],
        "incomplete": not total["incomplete"],
    }


class WasteZoo:
    def __init__(self, out, jobs=JOBS, deadline=math.inf, at_once=None, pid=False, rehearse=False):
        self.out, self.jobs, self.pid, self.rehearse = Path(out).resolve(), jobs, pid, rehearse
        self.at_once = at_once or (1 if rehearse else None)
        self.deadline = time.monotonic() + deadline
        self.results = {}
        self._writing = threading.Lock()

    def run(self):
        """Returns the totals."""
        started = time.monotonic()
        self.out.mkdir(parents=True, exist_ok=True)
        (self.out / "results.jsonl").write_text("")
        with tempfile.TemporaryDirectory(prefix="waste-") as scratch:
            self.scratch = Path(scratch)
            self.variables = shared_environment(self.scratch)
            if self.rehearse:
                self._build_stand_in()
            else:
                pynvml.nvmlInit()
                self._warm_imports()
            planted, healthy = ([job for job in self.jobs if bool(job.warning) == kind] for kind in (True, False))
            for jobs, at_once in ((planted, PLANTED_AT_ONCE), (healthy, HEALTHY_AT_ONCE)):
                for card in (ANY, QUIET):
                    self._together([Trial(self, job) for job in jobs if job.card == card], self.at_once or at_once)
                runs = [(job, False) for job in jobs if job.card == ALONE] + [(job, True) for job in jobs if job.fixed]
                self._in_turns(runs)
        total = totals(self.jobs, self.results) | {"seconds": round(time.monotonic() - started)}
        (self.out / "summary.json").write_text(json.dumps(total) + "\n")
        return total

    def stop(self, *_):
        self.deadline = 0

    def _build_stand_in(self):
        from support.fake_nvml import build_library

        build_library(self.scratch)
        shim = self.scratch / "site-packages"  # so that its frames are not taken for the user's
        shim.mkdir()
        shutil.copy(Path(__file__).with_name("waste_shim.py"), shim / "sitecustomize.py")
        shutil.copy(Path(__file__).with_name("fake_gpu.py"), shim)

    def _warm_imports(self):
        """A fresh machine's first import reads a cold disk, which would count against the first jobs' minute."""
        needed = {"torch", *(job.script for job in self.jobs)}
        programs = [["python", "-c", program] for name, program in IMPORTS.items() if name in needed]
        for process in [subprocess.Popen(words, env=self.variables) for words in programs]:
            process.wait()

    def _together(self, trials, at_once):
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(self._try, trials))

    def _in_turns(self, runs):
        trials = []
        for job, fixed in runs:
            trials.append(Trial(self, job, fixed, trials[-1] if trials and not self.rehearse else None))
        self._together(trials, self.at_once if self.rehearse else 3)  # one ends, one has the card and one imports

    def _try(self, trial):
        result = trial.run()
        with self._writing, open(self.out / "results.jsonl", "a") as file:
            self.results[trial.name] = result
            file.write(json.dumps(result) + "\n")
            print(described(result), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--only", metavar="NAME,...", help=f"jobs of waste_manifest.py, or parts: {', '.join(PARTS)}")
    parser.add_argument("--deadline", metavar="SECONDS", type=float, default=math.inf, help="end all by then")
    parser.add_argument("--at-once", metavar="N", type=int, help="jobs that run together, of those that may")
    parser.add_argument("--pid", action="store_true", help="also score `gpuwhy explain --pid` beside each job")
    parser.add_argument("--rehearse", action="store_true", help="run small on the CPU, with the stand-in for NVML")
    given = parser.parse_args()
    names = set(given.only.split(",")) if given.only else set(PARTS)
    if unknown := names - {*PARTS, *(job.name for job in JOBS)}:
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    jobs = [job for job in JOBS if job.name in names or any(job in PARTS[part] for part in names & set(PARTS))]
    zoo = WasteZoo(given.out, jobs, given.deadline, given.at_once, given.pid, given.rehearse)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, zoo.stop)
    try:
        total = zoo.run()
    except pynvml.NVMLError as error:
        parser.error(f"no GPU can be read ({error}); --rehearse needs none")
    met = on_target(total)
    for name, value in total.items():
        print(f"{name:<16}{value}{'' if met.get(name, True) else '  OFF TARGET'}")
    return 0 if all(met.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
