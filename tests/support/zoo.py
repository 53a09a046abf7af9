"""Runs the jobs of tests/gpu/zoo under gpuwhy, on an idle card of 80 GB, and scores what it says of them.

OUT gets results.jsonl, a line as each job ends; summary.json; and a folder for each job, with the output of each step,
the reports and the records. The jobs use the python on PATH, or the one that GPUWHY_TEST_TORCH names.

Jobs that fill the card start together and take turns on it, so gpuwhy sees a neighbour that a user would not have, and
the time that a run waits counts against prove's limits. Repeat a miss with --at-once 1 before believing it.
"""

import argparse
import contextlib
import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

TESTS = Path(__file__).resolve().parents[1]
if __name__ == "__main__":
    sys.path[0] = str(TESTS)

from support import zoo_scoring as scoring  # noqa: E402
from support.zoo_manifest import JOBS  # noqa: E402

ZOO = TESTS / "gpu" / "zoo"
SMALL_AT_ONCE = 10
STEP_SECONDS = 120
HOOK_FAULT = "gpuwhy: a fault in the hook"


class Incomplete(Exception):
    """A job could not be judged."""


def shared_environment(scratch):
    """What every job's environment holds. Caches of compiled code are shared, and start empty."""
    tools = scratch / "bin"
    tools.mkdir()
    (scratch / "turns").mkdir()
    shutil.copy(Path(__file__).with_name("zoo_turns.py"), scratch / "turns" / "sitecustomize.py")
    chosen = os.environ.get("GPUWHY_TEST_TORCH")
    path = os.pathsep.join([*([os.path.dirname(os.path.abspath(chosen))] if chosen else []), os.environ["PATH"]])
    programs = {"gpuwhy": f"{shlex.quote(sys.executable)} -m gpuwhy"}
    if not shutil.which("torchrun", path=path):
        programs["torchrun"] = "python -m torch.distributed.run"
    for name, program in programs.items():
        (tools / name).write_text(f'#!/bin/sh\nexec {program} "$@"\n')
        (tools / name).chmod(0o755)
    inherited = [os.path.abspath(part) for part in os.environ.get("PYTHONPATH", "").split(os.pathsep) if part]
    variables = os.environ | {
        "PATH": os.pathsep.join([str(tools), path]),
        "PYTHONPATH": os.pathsep.join([str(scratch / "turns"), *inherited]),
        "GPUWHY_HOOK_FAULTS": "1",
        "CUDA_VISIBLE_DEVICES": "0",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "NCCL_SOCKET_IFNAME": "lo",
        "GLOO_SOCKET_IFNAME": "lo",
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "2",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"),
    }
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    if not has_bytecode(variables):
        variables["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
    return variables


def has_bytecode(variables):
    """A read-only environment may have none, and each run would then compile all that it imports."""
    probe = "import importlib.util as u, os; assert os.path.exists(u.find_spec('torch').cached)"
    return subprocess.run(["sh", "-c", f'python -c "{probe}"'], env=variables, capture_output=True).returncode == 0


def end(process, patience=3):
    """Ends a step and all that it started, some of which may be in other process groups."""
    with contextlib.suppress(psutil.Error):
        family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(patience)
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()
    process.kill()
    process.wait()


class Trial:
    """One job, in its own copy of the zoo."""

    def __init__(self, zoo, job):
        self.zoo, self.job = zoo, job
        self.out = zoo.out / job.name
        self.folder = zoo.scratch / "jobs" / job.name
        self.result = {"name": job.name, "steps": {}}
        self.variables = zoo.variables | {
            "XDG_STATE_HOME": str(self.out / "state"),
            "GPUWHY_LOCK_DIR": str(zoo.scratch / f"locks-{job.name}"),
        }
        if job.fills_card:
            self.variables |= {"ZOO_CARD_LOCK": str(zoo.scratch / "card"), "ZOO_TURN_LOG": str(self.out / "turns")}

    def run(self):
        started = time.monotonic()
        try:
            shutil.rmtree(self.out, ignore_errors=True)
            self.out.mkdir(parents=True)
            shutil.copytree(self.zoo.source, self.folder)
            if self.job.prepare and self.step("prepare", ["sh", "-c", self.job.prepare]):
                raise Incomplete(f"it could not be prepared: {self.last_line('prepare')}")
            if self.job.cause:
                self.judge_failing()
            else:
                self.judge_healthy()
        except Exception as error:
            self.result["error"] = str(error) if isinstance(error, Incomplete) else repr(error)
        printed = [*self.out.glob("*.stderr"), *self.out.glob("state/**/output*.log")]
        self.result["hook_fault"] = any(HOOK_FAULT in path.read_text(errors="replace") for path in printed)
        if turns := self.turns():
            self.result["waits"] = [round(got - asked, 1) for asked, got in turns]
        return self.result | {"seconds": round(time.monotonic() - started, 1)}

    def step(self, name, words, seconds=STEP_SECONDS):
        """Returns the exit status."""
        started = time.monotonic()
        if started >= self.zoo.deadline:
            raise Incomplete(f"the deadline came before `{name}`")
        with open(self.out / f"{name}.stdout", "w") as stdout, open(self.out / f"{name}.stderr", "w") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            process = subprocess.Popen(words, cwd=self.folder, env=self.variables, start_new_session=True, **streams)
        while process.poll() is None:
            if time.monotonic() > min(started + seconds, self.zoo.deadline):
                end(process)
                raise Incomplete(f"`{name}` was ended after {time.monotonic() - started:.0f} s")
            time.sleep(0.05)
        self.result["steps"][name] = round(time.monotonic() - started, 1)
        return process.returncode

    def text(self, name):
        return (self.out / name).read_text(errors="replace")

    def last_line(self, step):
        return self.text(f"{step}.stderr").strip().rpartition("\n")[2][:200]

    def turns(self):
        """When each run asked for the card, and when it got it."""
        lines = self.text("turns").splitlines() if (self.out / "turns").exists() else []
        return [tuple(map(float, line.split())) for line in lines]

    def launch(self, name, *options):
        words = ["gpuwhy", "run", "--record", str(self.out / name), *options, "--", *shlex.split(self.job.command)]
        return self.step(name, words)

    def report(self, command, *options, **settings):
        record = next(self.out.glob("run/*/record.json"), None)
        if record is None:
            raise Incomplete(f"it left no record: {self.last_line('run')}")
        self.step(command, ["gpuwhy", command, *options, "--format", "json", str(record.parent)], **settings)
        try:
            return json.loads(self.text(f"{command}.stdout"))
        except ValueError:
            raise Incomplete(f"`{command}` gave no report: {self.last_line(command)}") from None

    def judge_failing(self):
        job, result = self.job, self.result
        if self.launch("run") == 0:
            raise Incomplete("it did not fail")
        report = self.report("explain")
        result["ended_by"] = (report.get("error") or {}).get("text", "")[:200]
        if job.kind and (total := scoring.allocated(self.text("run.stderr"))):
            result |= {"allocated": round(total), "share": round(scoring.explained(report) / total, 3)}
        self.judge_culprit(report)
        if not self.zoo.prove or not (job.bad_value or job.curable):
            return
        budget = self.zoo.budget
        proof = self.report("prove", "--yes", "--budget", f"{budget}s", seconds=budget + 30)
        result["runs"] = sum(experiment["runs"] for experiment in proof.get("experiments") or [])
        if job.bad_value:
            self.judge_culprit(proof)
        else:
            self.try_cure(proof)

    def judge_culprit(self, report):
        finding, misses = scoring.first_finding(report), scoring.misses(self.job, report, self.zoo.source)
        self.result |= {key: finding.get(key) for key in ("cause", "confidence", "kind", "summary")}
        self.result |= {"named": not misses, "misses": misses}

    def try_cure(self, proof):
        command = cure = proof.get("working_command")
        if not command:
            fix = (scoring.first_finding(proof).get("fix") or [{}])[0].get("text", "")
            command, cure = self.job.command, scoring.apply_edit(fix, self.folder)
        self.result |= {"cure": cure, "cured": False}
        if cure:
            self.result["cured"] = self.step("cure", ["sh", "-c", command]) == 0

    def judge_healthy(self):
        """The hook goes first, so that it is the one to meet an empty cache of compiled code."""
        status = self.launch("run")
        if self.launch("bare", "--no-hook"):
            raise Incomplete("it fails without the hook")
        hooked, bare = (scoring.exact_lines(self.text(f"{name}.stdout")) for name in ("run", "bare"))
        if sum("allocated" in line for line in bare) < self.job.recoveries or not any("0x" in line for line in bare):
            raise Incomplete("it printed too few losses or recoveries")
        misses = {"status": status} if status else {}
        if hooked != bare:
            misses["changed"] = next((pair for pair in zip(hooked, bare, strict=False) if len(set(pair)) > 1), "length")
            self.launch("bare_again", "--no-hook")
            misses["steady without the hook"] = scoring.exact_lines(self.text("bare_again.stdout")) == bare
        printed = (self.text("run.stdout") + self.text("run.stderr")).splitlines()
        if said := [line for line in printed if line.startswith("gpuwhy")]:
            misses["said"] = said[0][:200]
        report = self.report("explain")
        if report["failed"]:
            misses["called failed"] = scoring.first_finding(report).get("cause")
        warnings = [warning["id"] for warning in report["warnings"]]
        self.result |= {"unharmed": not misses, "misses": misses, "warnings": warnings}


def described(result):
    words = [f"{result['name']:<19}{result['seconds']:>6.1f} s"]
    for key, good, bad in (("named", "named", "MISSED"), ("cured", "cured", "NO CURE"), ("unharmed", "ok", "HARMED")):
        if key in result:
            words.append(good if result[key] else bad)
    if "share" in result:
        words.append(f"ledger {result['share']:.1%}")
    if "runs" in result:
        words.append(f"{result['runs']} runs")
    if result.get("misses"):
        words.append(json.dumps(result["misses"])[:160])
    if result["hook_fault"]:
        words.append("HOOK FAULT")
    if "error" in result:
        words.append(f"INCOMPLETE: {result['error']}")
    return "  ".join(words)


class Zoo:
    def __init__(self, out, jobs=JOBS, source=ZOO, prove=True, deadline=math.inf, budget=100, at_once=4):
        self.out, self.jobs, self.source = Path(out).resolve(), jobs, source
        self.prove, self.budget, self.at_once = prove, budget, at_once
        self.deadline = time.monotonic() + deadline
        self.results = {}
        self._writing = threading.Lock()

    def run(self):
        """Returns the totals."""
        started = time.monotonic()
        self.out.mkdir(parents=True, exist_ok=True)
        (self.out / "results.jsonl").write_text("")
        with tempfile.TemporaryDirectory(prefix="zoo-") as scratch:
            self.scratch = Path(scratch)
            self.variables = shared_environment(self.scratch)
            for fills_card, workers in ((False, SMALL_AT_ONCE), (True, self.at_once)):
                with ThreadPoolExecutor(workers) as pool:
                    list(pool.map(self._try, [job for job in self.jobs if job.fills_card == fills_card]))
        total = scoring.totals(self.jobs, self.results) | {"seconds": round(time.monotonic() - started)}
        (self.out / "summary.json").write_text(json.dumps(total) + "\n")
        return total

    def stop(self, *_):
        self.deadline = 0

    def _try(self, job):
        result = Trial(self, job).run()
        with self._writing, open(self.out / "results.jsonl", "a") as file:
            self.results[job.name] = result
            file.write(json.dumps(result) + "\n")
            print(described(result), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--only", metavar="NAME,...", help="jobs of zoo_manifest.py, or the phases `small` and `large`")
    parser.add_argument("--no-prove", action="store_true", help="bad values and cures then count as misses")
    parser.add_argument("--deadline", metavar="SECONDS", type=float, default=math.inf, help="end all by then")
    parser.add_argument("--budget", metavar="SECONDS", type=int, default=100, help="for each prove (default: 100)")
    parser.add_argument("--at-once", metavar="N", type=int, default=4, help="jobs that share the card (default: 4)")
    given = parser.parse_args()
    names = set(given.only.split(",")) if given.only else {"small", "large"}
    if unknown := names - {"small", "large", *(job.name for job in JOBS)}:
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    jobs = [job for job in JOBS if names & {job.name, "large" if job.fills_card else "small"}]
    zoo = Zoo(given.out, jobs, ZOO, not given.no_prove, given.deadline, given.budget, given.at_once)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, zoo.stop)
    total = zoo.run()
    met = scoring.on_target(total)
    for name, value in total.items():
        print(f"{name:<12}{value}{'' if met.get(name, True) else '  OFF TARGET'}")
    return 0 if all(met.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
