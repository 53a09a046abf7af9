"""A seeded model of a tensor-, pipeline- and data-parallel job on NCCL, with planted faults, and its ranks' dumps.

Each rank has a host, which makes calls up to the next line that needs a result, and a GPU, which runs them in order.
Run as a script, it prints how many planted ranks and how many others `gpuwhy explain` names.
"""

import itertools
import os
import pickle
import random
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import gpuwhy

# host: it stops making calls, as with the GIL held. gpu_error: its GPU stops, and its record of what ended is stale.
# raised: so is its record, but its GPU ran all that it was given before the error. dead: it leaves no dump.
# kernel: its GPU starts no further call, behind a kernel that never ends. gpu_hang: its GPU stops even inside a call.
FAULTS = ("host", "gpu_error", "raised", "kernel", "gpu_hang", "dead")
SYNC = "sync"


@dataclass(eq=False)
class Op:
    group: str
    name: str
    sequence: int
    key: tuple
    ranks: tuple[int, ...]
    blocks: bool = True
    is_root: bool = False
    started: bool = False
    ended_at: int | None = None


@dataclass
class Rank:
    steps: list = field(default_factory=list)  # an Op, SYNC, or [Op] to wait for an earlier one
    host: int = 0
    gpu: int = 0
    host_stop: float = float("inf")
    gpu_stopped: bool = False
    in_a_kernel: bool = False
    seen_until: float = float("inf")
    counts: Counter = field(default_factory=Counter)


class Job:
    def __init__(self, seed, shape=None):
        self.random = choose = random.Random(seed)
        self.tensor, self.data, self.stages = shape or choose.choice(
            [(2, 2, 4), (2, 4, 2), (4, 2, 2), (2, 2, 2), (1, 8, 1)]
        )
        self.size = self.tensor * self.data * self.stages
        self.only_active, self.timed, self.batched, self.experts = (choose.random() < 0.5 for _ in range(4))
        self.backend = choose.choice(["nccl", "nccl", "nccl2"])
        self.kept = choose.choice([2000, 2000, 40])
        self.groups, self.ranks, self.time = {}, [Rank() for _ in range(self.size)], 0
        self._shared = defaultdict(list)
        stage_size = self.tensor * self.data
        self._kinds = {
            "world": lambda rank: 0,
            "data": lambda rank: (rank // stage_size, rank % self.tensor),
            "tensor": lambda rank: rank // self.tensor,
            "pipeline": lambda rank: rank % stage_size,
            "experts": lambda rank: rank // stage_size,
        }
        self._group_of = {}
        for kind, key in self._kinds.items():
            for _, ranks in itertools.groupby(sorted(range(self.size), key=key), key):
                name = str(len(self.groups))
                self.groups[name] = tuple(ranks)
                self._group_of.update({(kind, rank): name for rank in self.groups[name]})
        for rank in range(self.size):
            for _ in range(4):
                self._iteration(rank, rank // stage_size)

    def _add(self, rank, op):
        self.ranks[rank].steps.append(op)
        self._shared[op.key].append((rank, op))
        return op

    def _collective(self, rank, kind, name, blocks=True):
        group, counts = self._group_of[kind, rank], self.ranks[rank].counts
        if len(members := self.groups[group]) > 1:
            counts[group] += 1
            is_root = name == "broadcast" and rank == members[0]
            return self._add(rank, Op(group, name, counts[group], (group, counts[group]), members, blocks, is_root))
        return None

    def _message(self, rank, name, stage, other):
        if not 0 <= other < self.stages:
            return None
        group, counts = self._group_of["pipeline", rank], self.ranks[rank].counts
        way = (stage, other) if name == "send" else (other, stage)
        counts.update([group, (group, way)])
        title = f"send {stage}->{other}" if name == "send" else f"recv {stage}<-{other}"
        ranks = (rank, self.groups[group][other])
        return self._add(rank, Op(group, title, counts[group], (group, way, counts[group, way]), ranks, blocks=False))

    def _iteration(self, rank, stage):
        steps, late = self.ranks[rank].steps, []
        for way in (1, -1):
            posted = self._message(rank, "recv", stage, stage - way)
            for batch in range(3):
                steps += [[posted]] if posted else []
                posted = self._message(rank, "recv", stage, stage - way) if batch < 2 else None
                if way == 1 and stage in (0, self.stages - 1):
                    self._collective(rank, "tensor", "broadcast")
                for _ in range(2):
                    self._collective(rank, "tensor", "_all_gather_base")
                    if self.experts:
                        if way == 1:
                            self._collective(rank, "experts", "_all_gather_base")
                            steps.append(SYNC)
                        self._collective(rank, "experts", "all_to_all")
                        self._collective(rank, "experts", "all_to_all")
                    self._collective(rank, "tensor", "_reduce_scatter_base")
                late.append(self._message(rank, "send", stage, stage + way))
                if way == -1:
                    late.append(self._collective(rank, "data", "all_reduce", blocks=False))
        steps += [[op] for op in late if op]
        self._collective(rank, "world", "all_reduce")
        steps.append(SYNC)

    def _move_host(self, own):
        if own.host >= min(len(own.steps), own.host_stop) or (own.steps[own.host] == SYNC and own.gpu < own.host):
            return False
        own.host += 1
        return True

    def _move_gpu(self, own):
        if own.gpu_stopped or own.in_a_kernel or own.gpu >= own.host:
            return False
        step = own.steps[own.gpu]
        if isinstance(step, Op) and not step.started:
            step.started, parts = True, self._shared[step.key]
            if step.is_root:
                step.ended_at = self.time
            if all(op.started and not self.ranks[rank].gpu_stopped for rank, op in parts):
                for _, op in parts:
                    op.ended_at = op.ended_at or self.time
            return True
        awaited = step[0] if isinstance(step, list) else step if isinstance(step, Op) and step.blocks else None
        if awaited and awaited.ended_at is None:
            return False
        own.gpu += 1
        return True

    def run(self, ticks=sys.maxsize):
        """Until nothing moves."""
        for _ in range(ticks):
            self.time += 1
            moves = [(move, own) for own in self.ranks for move in (self._move_host, self._move_gpu)]
            skipped = [pair for pair in moves if self.random.random() < 0.3 or not pair[0](pair[1])]
            if len(skipped) == len(moves) and not any(move(own) for move, own in moves):
                return

    def run_into_the_job(self):
        self.run(self.random.randrange(len(self.ranks[0].steps) // 2, len(self.ranks[0].steps) * 2) // 2)

    def hang(self, fault, count):
        """Returns the planted ranks. They fail at nearly one moment."""
        self.run_into_the_job()
        planted = self.random.sample(range(self.size), count)
        for rank in planted:
            own = self.ranks[rank]
            own.gpu_stopped, own.in_a_kernel = fault in ("gpu_error", "gpu_hang", "dead"), fault == "kernel"
            if fault not in ("gpu_hang", "kernel"):
                own.host_stop = own.host + (self.random.randrange(30) if fault == "gpu_error" else 0)
            if fault in ("gpu_error", "raised"):
                own.seen_until = self.time - self.random.randrange(40)  # since its watchdog last looked
            self.run(self.random.randrange(4))
        self.run()
        return planted

    def dump(self, rank):
        own, entries, status = self.ranks[rank], [], {}
        ids = {name: index for index, name in enumerate(name for name in self.groups if rank in self.groups[name])}
        for number, op in enumerate((step for step in own.steps[: own.host] if isinstance(step, Op)), 1):
            done, is_message = op.ended_at is not None and op.ended_at <= own.seen_until, " " in op.name
            timed = self.timed and self.backend == "nccl"
            state = "completed" if done else "started" if timed and op.started else "scheduled"
            entry = {
                "pg_id": ids[op.group], "process_group": (op.group, "undefined"), "is_p2p": is_message,
                "collective_seq_id": op.sequence * (not is_message), "p2p_seq_id": op.sequence * is_message,
                "profiling_name": f"{self.backend}:{op.name}", "state": state, "retired": done,
                "input_sizes": [[64]], "input_dtypes": ["Float"], "time_created_ns": number,
            }  # fmt: skip
            if is_message and self.batched and self.backend == "nccl" and not self.only_active:
                entries.append(entry | {"state": "scheduled", "retired": False})
                entry["profiling_name"] = "nccl:coalesced"
            entries.append(entry)
            counted = op.sequence if self.backend == "nccl" else number
            counts = status.setdefault(str(ids[op.group]), {"last_completed_collective": -1})
            counts.update(last_enqueued_collective=counted, **({"last_completed_collective": counted} if done else {}))
        used = [name for name in ids if str(ids[name]) in status or name == "0"]
        status.setdefault("0", {"last_enqueued_collective": -1, "last_completed_collective": -1})
        return {
            "pg_config": {name: {"ranks": str(list(self.groups[name]))} for name in used},
            "pg_status": status,
            "entries": [each for each in entries[-self.kept :] if not (self.only_active and each["retired"])],
        }

    def save(self, folder, rank, fresh=False):
        path = Path(folder) / f"trace_{rank}"
        path.write_bytes(pickle.dumps(self.dump(rank)))
        if fresh:
            os.utime(path, (0, 0))  # when its calls were made


def named(report):
    """The ranks that the report blames."""
    first = report.findings[0].where.rank if report.findings else None
    states = report.background.ranks
    blamed = {state.rank for state in states if state.state == "first"}
    missing = {state.rank for state in states if state.state == "missing"}
    clauses = report.findings[0].summary.split(";") if report.findings else []
    summary = " ".join(each for each in clauses if "may only have been waiting" not in each).replace(",", " ").split()
    return blamed | {rank for rank in missing if rank == first or str(rank) in summary}


def explain_hang(folder, seed, fault, count, shape=None, timed=None):
    job = Job(seed, shape)
    if timed is not None:
        job.timed, job.backend = timed, "nccl"
    planted = job.hang(fault, count)
    for rank in range(job.size):
        if fault != "dead" or rank not in planted:
            job.save(folder, rank)
    return set(planted), gpuwhy.explain(folder)


def explain_healthy(folder, seed, gap, fresh=False):
    """Dumps asked for one after another, up to `gap` ticks apart; None for after the job's end."""
    job = Job(seed)
    job.run() if gap is None else job.run_into_the_job()
    for rank in job.random.sample(range(job.size), job.size):
        job.save(folder, rank, fresh)
        job.run(job.random.randrange(gap or 1))
    return gpuwhy.explain(folder)


def measure(seeds):
    sorts = [(fault, timed) for fault in FAULTS for timed in ((True, False) if fault == "kernel" else (None,))]
    for (fault, timed), count in itertools.product(sorts, (1, 2)):
        tally = Counter()
        for seed in seeds:
            with tempfile.TemporaryDirectory() as folder:
                planted, report = explain_hang(folder, seed, fault, count, timed=timed)
            blamed = named(report)
            tally.update(planted=count, named=len(blamed & planted), innocents=len(blamed - planted))
            tally.update(no_failure=int(not report.failed))
        print(f"{count} x {fault}{', with timing' if timed else ''}: {dict(tally)}", flush=True)
    for name, gap, fresh in (("finished", None, False), ("running", 20, True), ("running, copied later", 20, False)):
        tally = Counter()
        for seed in seeds:
            with tempfile.TemporaryDirectory() as folder:
                report = explain_healthy(folder, seed, gap, fresh)
            tally.update(jobs=1, called_failed=int(report.failed), blamed=len(named(report)))
        print(f"healthy, {name}: {dict(tally)}", flush=True)


if __name__ == "__main__":
    measure(range(*map(int, sys.argv[1:] or ["100"])))
