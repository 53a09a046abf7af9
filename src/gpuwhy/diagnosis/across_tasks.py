"""What follows from many tasks' stacks or dumps, or many nodes' checks, taken together."""

import os
from collections.abc import Iterator, Sequence

from gpuwhy.diagnosis.odd_stack import stack_table
from gpuwhy.model.collectives import RECORDER, Calls
from gpuwhy.model.facts import Assessment, Fact, Fault, Node, Stack, Task
from gpuwhy.model.findings import Background, Step, Unchecked


def with_joint_facts(facts: Sequence[Fact]) -> Sequence[Fact]:
    found = [fact for fact in facts if isinstance(fact, Node | Stack | Calls)]
    dumps = [fact for fact in found if isinstance(fact, Calls)]
    if any(map(_is_unfinished_call, facts if dumps else ())) and _show_a_running_job(dumps):
        why = "the job was still making calls as they were dumped, so the unfinished ones show no hang"
        facts = [*(fact for fact in facts if not _is_unfinished_call(fact)), Unchecked("the flight recorders", why)]
    if stacks := [fact for fact in found if isinstance(fact, Stack)]:
        tables = (stack_table(stacks),) if any(stack.frames for stack in stacks) else ()
        facts = [*facts, Background(tables=tables)]
        if any(isinstance(fact, Fault) and fact.symptom == "stalled" for fact in facts):
            facts = [*facts, *_lost_node(facts, stacks)]
    if nodes := [fact for fact in found if isinstance(fact, Node)]:
        from gpuwhy.diagnosis.odd_node import judge_nodes

        facts = [*facts, *judge_nodes(nodes)]
    return facts


def _show_a_running_job(dumps: Sequence[Calls]) -> bool:
    from gpuwhy.diagnosis.call_histories import histories_of

    return histories_of(dumps).show_a_running_job


def _is_unfinished_call(fact: Fact) -> bool:
    return isinstance(fact, Fault) and fact.event.emitter == RECORDER


def _lost_node(facts: Sequence[Fact], stacks: Sequence[Stack]) -> Iterator[Assessment]:
    """In a stall, every task that still lives saves its stacks. One that neither did so nor ended is gone."""
    answered = {os.path.dirname(os.path.normpath(stack.source.source)) or "." for stack in stacks}
    tasks = [fact for fact in facts if isinstance(fact, Task)]
    living = [task for task in tasks if task.status is not None or os.path.normpath(task.folder) in answered]
    if lost := [task for task in tasks if task.status is None and os.path.normpath(task.folder) not in answered]:
        host = lost[0].host
        whole = all(task.host != host for task in living)
        what = f"node {host}" if whole else f"a task on node {host}"
        summary = f"{what} stopped answering without a word, and the others went on waiting for it"
        fix = (Step(f"resubmit the job away from node {host}, and tell whoever runs the cluster"),) if whole else ()
        yield Assessment(
            "host.killed", "supported", summary, (lost[0].source,), fix, action="exclude_node" if whole else None
        )
