"""The ranks of a job could not find, reach or keep step with one another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuwhy.cures import advice
from gpuwhy.diagnosis.cause import Answer, Cause, Remark, answer, blocker, by_part, step
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.odd_call import all_timed_out_alike, were
from gpuwhy.diagnosis.odd_stack import in_collective, is_meeting, show_place
from gpuwhy.diagnosis.ranks import HANGS, ranks_of
from gpuwhy.model.collectives import Calls
from gpuwhy.model.facts import Assessment, Stack, Support
from gpuwhy.model.findings import Step

if TYPE_CHECKING:
    from gpuwhy.diagnosis.readiness import Readiness
    from gpuwhy.model.installed import ProbeFailure

_TURN_OFF_ACS = "ask an administrator to turn off ACS, or to put the IOMMU in pass-through mode"
_UNROUTABLE = r"\b127\.0\.[01]\.1\b|\b172\.17\.|fe80:"


def _rendezvous(incident: Incident) -> Answer | None:
    if incident.symptom == "stalled":
        stacks = ranks_of(incident).stacks
        if stacks and all(is_meeting(stack.frames) for stack in stacks.values()):
            return answer("supported", f"{were(list(stacks))} still waiting to meet the others", stacks[min(stacks)])
        return _needs_peers(incident)
    return (
        Answer("shown", "the port on which the ranks meet is already in use") if incident.clue("port_in_use") else None
    )


def _network(incident: Incident) -> Answer | None:
    if incident.symptom == "network_failed":
        if re.search(_UNROUTABLE, incident.fault.subject or ""):
            return Answer("supported", "a rank advertised an address that other machines cannot reach")
        return answer("shown", "", incident.variable("NCCL_SOCKET_IFNAME"))
    return _in_transport(incident)


def _desync(incident: Incident) -> Answer | None:
    ranks = ranks_of(incident)
    if ranks.odd:
        support = "shown" if incident.symptom == "collective_mismatch" else ranks.odd.support
        return Answer(support, ranks.odd.summary, ranks.odd.evidence, ranks.odd.cure)
    if _peer_left_quietly(incident):
        return Answer("supported", "a rank on this machine ended early with no error, while the others still needed it")
    if incident.symptom not in HANGS:
        return None
    if alone := _needs_peers(incident):
        return alone
    if incident.symptom == "stalled":
        return _desync_in_stall(incident)
    if ranks.silent:
        return Answer("supported", f"rank {ranks.first[0]} never joined the collective in which the others waited")
    call = incident.fault.collective
    if _all_joined(incident) or (call and call.sequence is not None and call.sequence <= 1):
        return Answer("unknown")  # the transport is as likely, or has not yet been seen to work
    return Answer(
        "supported", "ranks waited in a collective that did not end: another was late, or never made the call"
    )


def _peer_left_quietly(incident: Incident) -> bool:
    """The launcher saw every rank of one machine, and blames only one that had lost its peer."""
    ends = [
        seen.fault for seen in incident.faults if seen.fault.event.emitter == "launcher" and seen.fault.rank is not None
    ]
    local_peer = incident.symptom == "peer_lost" and incident.fault.subject == "127.0.0.1"
    return local_peer and bool(ends) and all(end.rank in ranks_of(incident).waiting for end in ends)


def _desync_in_stall(incident: Incident) -> Answer:
    ranks = ranks_of(incident)
    if not incident.all(Stack):
        return Answer("unknown", "the job stalled; the stacks that say where are in its record, so give gpuwhy that")
    if not ranks.silent or incident.all(Assessment):  # there is one if its task was lost
        return Answer("unknown")
    if ranks.silent[0] in ranks.hosts:
        return Answer("supported", f"rank {ranks.first[0]} had ended, and the others went on waiting for it")
    # Its record may only be elsewhere.
    support: Support = "supported" if len(ranks.waiting) > len(ranks.silent) else "hinted"
    return Answer(support, f"there is no stack of rank {ranks.first[0]}, and the others were waiting")


def _is_alone(incident: Incident) -> bool:
    counted = bool(incident.all(Stack)) or any(history.world_size for history in incident.all(Calls))
    return incident.symptom in HANGS and counted and ranks_of(incident).world_size < 2


def _needs_peers(incident: Incident) -> Answer | None:
    return Answer("contradicted", "the job has a single rank") if _is_alone(incident) else None


def _all_joined(incident: Incident) -> Answer | None:
    ranks = ranks_of(incident)
    if incident.all(Calls) and (jam := ranks.awaited.jam):
        return Answer("hinted", jam.summary, jam.evidence)
    faults = (seen.fault for seen in incident.faults if seen.could_be_fatal)
    if ranks.stated_size and all_timed_out_alike(faults, ranks.world_size):
        return Answer("hinted", "every rank had made the same call, and it never ended")
    return None


def _in_transport(incident: Incident) -> Answer | None:
    if incident.symptom in HANGS and not ranks_of(incident).odd and (joined := _all_joined(incident)):
        return joined
    return _needs_peers(incident)


def _stuck(incident: Incident) -> Answer | None:
    if incident.symptom != "stalled":
        summary = "the only rank's collective timed out behind GPU work that did not end"
        return Answer("supported", summary) if _is_alone(incident) else None
    ranks, histories = ranks_of(incident), incident.all(Calls)
    stacks = [stack for stack in incident.all(Stack) if stack.frames and not stack.helper]
    if ranks.odd or ranks.silent or not stacks:
        return Answer("unknown")
    waits = any(map(in_collective, stacks)) or any(history.waiting for history in histories)
    if waits and not _is_alone(incident):
        return Answer("contradicted", "the ranks wait in a call that involves the others")
    # Without a flight recorder, a wait for NCCL looks like a wait for any other work on the GPU.
    sure = ranks.world_size < 2 or bool(histories)
    who = "the job" if ranks.world_size < 2 else "every rank"
    return answer("supported" if sure else "hinted", f"{who} stood still {show_place(stacks[0].frames)}", stacks[0])


def _without_p2p(incident: Incident) -> dict[str, str]:
    return {"NCCL_NVLS_ENABLE": "0"} if incident.symptom == "nvls_failed" else {"NCCL_P2P_DISABLE": "1"}


def _failed_transfer(_: Readiness, failure: ProbeFailure) -> Iterator[Remark]:
    result = failure.result
    if failure.silent and len(result.gpus) > 1:
        avoid = Step("have NCCL go through the host's memory", "export NCCL_P2P_DISABLE=1")
        test = Step("see whether the all-reduce works without direct transfers", "NCCL_P2P_DISABLE=1 gpuwhy check")
        proven = result.probe == "copy" and result.outcome == "wrong"
        yield blocker(failure.summary, [result.quote], avoid, Step(_TURN_OFF_ACS), test=None if proven else test)


def _with_nccl_log(incident: Incident) -> Step:
    return Step(
        "rerun with NCCL's log on: its first WARN line names the failing call, and its NET lines the interface",
        advice.rerun(incident, NCCL_DEBUG="INFO"),
    )


CAUSES = (
    Cause(
        "dist.rendezvous",
        "the ranks could not find each other at start",
        "Every rank must reach the same address and port, and exactly as many must arrive as the world size says.",
        lambda _: Step(
            "from each other machine, while rank 0 waits, try its port: a refusal means the address or the launch; "
            "silence, a firewall",
            'nc -vz -w 5 "$MASTER_ADDR" "$MASTER_PORT"',
        ),
        shown_by=("rendezvous_failed",),
        check=_rendezvous,
    ),
    Cause(
        "dist.network",
        "the transport between machines failed",
        "NCCL or Gloo chose an interface that does not join the machines, a firewall is in the way, or InfiniBand or "
        "RoCE failed.",
        _with_nccl_log,
        shown_by=("network_failed",),
        supported_by=("connect_failed",),
        check=_network,
        action="retry",
    ),
    Cause(
        "dist.p2p",
        "direct transfer between this machine's GPUs is broken",
        "PCIe ACS, an IOMMU, a broken NVLink fabric or consumer cards stop GPUs from reaching each other's memory.",
        lambda incident: Step(
            "rerun without it: if the job then works, this was it", advice.rerun(incident, **_without_p2p(incident))
        ),
        shown_by=("p2p_failed",),
        supported_by=("nvls_failed",),
        check=_in_transport,
        inspect=by_part(probe=_failed_transfer),
    ),
    Cause(
        "dist.desync",
        "the ranks did not make the same collective calls in time",
        "A collective ends only when every rank has joined it. One was late, skipped the call, or made another; "
        "those that report the timeout are its victims.",
        lambda incident: Step(
            "rerun with each collective checked across ranks: a mismatch is then named; if there is none, suspect "
            "the transport",
            advice.rerun(incident, TORCH_DISTRIBUTED_DEBUG="DETAIL"),
        ),
        shown_by=("collective_mismatch",),
        check=_desync,
    ),
    Cause(
        "code.stuck",
        "the job stopped at one line",
        "It waits for something that does not come, such as a lock, a queue, a file, a child process or a kernel "
        "that never ends.",
        step(
            "while it hangs, read the native stack too, which names the library that waits",
            'py-spy dump --native --pid "$PID"',
        ),
        check=_stuck,
    ),
)
