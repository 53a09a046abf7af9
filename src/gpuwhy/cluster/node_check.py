"""`gpuwhy check --record DIR`: one task's check, kept where `gpuwhy explain DIR` compares it with the others'."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from gpuwhy.cluster.interfaces import Interface, nccl_choice, nccl_settings, running_interfaces
from gpuwhy.cluster.reach import Listener, Meeting
from gpuwhy.cluster.traits import traits_of
from gpuwhy.engine.inspection import with_inspection
from gpuwhy.host.task_place import host_name, is_one_of_several, place_of
from gpuwhy.model.errors import UserError
from gpuwhy.model.facts import Assessment, Fact, Unknown
from gpuwhy.model.findings import ReportWarning, Unchecked, Where
from gpuwhy.record.cluster_schema import NodeFinding, NodeRecord
from gpuwhy.record.file_names import NODE_FILE
from gpuwhy.record.schema import Host, Record, to_json
from gpuwhy.record.whole_writes import private
from gpuwhy.record.write import task_folder

_REACH = "whether the nodes reach one another"


class Outcome(NamedTuple):
    facts: list[Fact]  # of this node's own check
    one_of_several: bool
    is_first: bool
    cut_off: bool  # another task could not be reached, or did not answer


class _NodeFile:
    """It is there from the start, so that a check that hangs still shows which node it was."""

    def __init__(self, parent: str) -> None:
        variables, self._lock = os.environ, threading.Lock()
        self.record = NodeRecord(
            host=host_name(variables),
            task=place_of(variables),
            started=time.time(),
            node_list=variables.get("SLURM_STEP_NODELIST"),
            token=os.urandom(16).hex(),
        )
        self.folder = task_folder(parent, Record(host=Host(self.record.host), task=self.record.task))
        self.update()

    def update(self, **fields: Any) -> None:
        path = os.path.join(self.folder, NODE_FILE)
        with self._lock:
            self.record = self.record._replace(**fields)
            with open(path + ".new", "w", opener=private) as file:
                json.dump(to_json(self.record), file, indent=1)
            os.replace(path + ".new", path)


def check_node(parent: str, seconds: float, check: Callable[[], list[Fact]]) -> Outcome:
    """`seconds` is how long to wait for the other tasks."""
    with _writing(parent):
        node = _NodeFile(parent)
    settings, interfaces = nccl_settings(os.environ), running_interfaces()
    choice = nccl_choice(interfaces, settings)
    chosen = None if isinstance(choice, Unknown) else choice
    with _writing(parent):
        node.update(
            interface=chosen and chosen.name, no_interface=choice.reason if isinstance(choice, Unknown) else None
        )
    met: Future[tuple[list[Unchecked], bool]] = Future()

    def meet() -> None:
        try:
            met.set_result(_meet(node, chosen, interfaces, seconds))
        except Exception as error:
            met.set_result(([Unchecked(_REACH, f"gpuwhy ran into {type(error).__name__}: {error}")], False))

    threading.Thread(target=meet, daemon=True).start()  # beside the check, whose length differs from node to node
    facts = with_inspection(check())
    own_unchecked = tuple(fact for fact in facts if isinstance(fact, Unchecked))
    with _writing(parent):
        node.update(
            checked=True,
            traits=traits_of(facts, {**os.environ, **settings}, interfaces, chosen),
            findings=tuple(_findings(facts)),
            warnings=tuple(fact for fact in facts if isinstance(fact, ReportWarning)),
            unchecked=own_unchecked,
        )
        unchecked, cut_off = met.result()
        node.update(endpoint=None, unchecked=(*own_unchecked, *unchecked))
    return Outcome(facts, is_one_of_several(node.record.task), not node.record.task.rank, cut_off)


def _meet(
    node: _NodeFile, chosen: Interface | None, interfaces: Sequence[Interface], seconds: float
) -> tuple[list[Unchecked], bool]:
    place = node.record.task
    if place.world_size == 1:
        return [], False
    if not (is_one_of_several(place) and place.world_size):
        return [Unchecked(_REACH, "no launcher said how many tasks there are; use srun, mpirun or torchrun")], False
    with contextlib.ExitStack() as stack:
        if chosen:
            listener = stack.enter_context(contextlib.closing(Listener(chosen, node.record.token)))
            node.update(endpoint=listener.endpoint)
            stack.callback(node.update, endpoint=None)  # before the port is let go
        silent = Meeting(node.folder, node.record, node.update, seconds).hold(chosen, interfaces)
    late = [Unchecked(f"the connection to rank {rank}", "it did not answer in time") for rank in silent]
    return late, bool(silent) or not chosen or any(contact.error for contact in node.record.contacts or ())


def _findings(facts: Sequence[Fact]) -> Iterator[NodeFinding]:
    for fact in facts:
        if isinstance(fact, Assessment) and fact.support in ("shown", "supported"):
            where, certain = fact.where or Where(), fact.support == "shown"
            yield NodeFinding(
                fact.cause, certain, fact.summary, fact.evidence, fact.fix, fact.next_test, where.gpu, where.gpu_uuid
            )


@contextlib.contextmanager
def _writing(parent: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"--record {parent}: {(error.strerror or str(error)).lower()}") from None
