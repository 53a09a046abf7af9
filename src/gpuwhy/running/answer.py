"""Says whether a running job is working, slow or hung, and why."""

import shlex
from collections.abc import Iterator, Sequence

from gpuwhy.diagnosis.card_load import WAITS_BELOW, busy, by_gpu, demand, has_pulses, own_share
from gpuwhy.diagnosis.drivers import COMPUTES, Driver, drivers_of
from gpuwhy.diagnosis.gpu_wait import wait_in
from gpuwhy.diagnosis.stack_activity import ON_THE_MODEL, WAITS
from gpuwhy.diagnosis.unused_gpus import LONGEST_START_SECONDS, as_a_waste, without_work
from gpuwhy.engine.slowness import DOES, Scene, at, card_warnings, named_gpus, unused_warning, wait_warning, who
from gpuwhy.engine.verdict import diagnose
from gpuwhy.host import live
from gpuwhy.host.task_place import host_name, place_of
from gpuwhy.host.visibility import order_is_known, visible_gpus
from gpuwhy.knowledge.gpu_variables import Grant, grant_of
from gpuwhy.knowledge.waste import NAN
from gpuwhy.launch.reservation.reserve import TOKEN_VARIABLE
from gpuwhy.model.facts import Command, Fact, Platform
from gpuwhy.model.findings import Background, Evidence, Finding, Report, ReportWarning, Step, Unchecked
from gpuwhy.model.units import show_duration, show_size
from gpuwhy.running.observation import Observation
from gpuwhy.running.own_output import warnings_in_its_output
from gpuwhy.running.standstill import awaited_turn, hang_facts, hangs, rests, stands_still

_SHORTEST_START_SECONDS, _TELLING_SECONDS = 30, 15
_SPINS = 0.995
_VISIBLE = "CUDA_VISIBLE_DEVICES"


def answer(seen: Observation) -> tuple[Report, str]:
    """The report, and the headline for one that has no finding."""
    variables, name = seen.process.variables or {}, f"pid {seen.pid}"
    if len(seen.stretches) < 2:
        why = "it ended while it was watched; give its log to `gpuwhy explain`"
        return Report(False, unchecked=(Unchecked("how it was doing", why),)), f"{name} has ended"
    drivers = drivers_of(seen.stretches)
    is_ordered = seen.process.variables is not None and order_is_known(seen.snapshot, variables)
    visible = [gpu.position for gpu in visible_gpus(seen.snapshot, variables)] if is_ordered else None
    scene = Scene(host_name(variables), place_of(variables).rank, visible)
    facts = [*_launch(seen, scene), *_unseen(seen, drivers)]
    if seen.is_stopped:
        return diagnose(facts), f"{name} is stopped, as by Ctrl-Z or a debugger; `fg` or `kill -CONT` lets it go on"
    if turn := awaited_turn(drivers, seen.lock_waits):
        return diagnose(facts), f"{name} {turn}: {_figures(seen)}"
    if hangs(drivers):
        facts.append(Background(notes=(f"{name} is still there: {_figures(seen)}",)))
        report = diagnose([*facts, *hang_facts(drivers, scene.host or "", _world_size(drivers))])
        return report._replace(findings=tuple(_unproven(each, seen) for each in report.findings), ruled_out=()), ""
    slow = list(_slowness(seen, drivers, scene))
    report = diagnose([*facts, *slow])
    report = report._replace(warnings=(*warnings_in_its_output(seen), *report.warnings))
    is_spoilt = any(each.id == NAN for each in report.warnings)
    state = "is training on NaN" if is_spoilt else "is slow" if slow else _state(drivers)
    return report, f"{name} {state}: {_figures(seen)}"


def _launch(seen: Observation, scene: Scene) -> Iterator[Fact]:
    """What the cures are chosen by. One rank's command, or a notebook's kernel's, is not one to run again."""
    words, variables = seen.process.words, seen.process.variables or {}
    source = Evidence("/proc", None, shlex.join(words))
    platform = Platform(source, "linux")
    if "SLURM_JOB_ID" in variables or "KUBERNETES_SERVICE_HOST" in variables:
        platform = platform._replace(scheduler="slurm" if "SLURM_JOB_ID" in variables else "kubernetes")
    chosen = None if platform.scheduler else variables.get(_VISIBLE)
    is_whole = scene.rank is None and not any(word.startswith(("ipykernel", "--multiprocessing")) for word in words)
    yield platform
    if words:
        yield Command(source, words, ((_VISIBLE, chosen),) if chosen else (), scene.host, is_whole=is_whole)


def _unseen(seen: Observation, drivers: Sequence[Driver]) -> Iterator[Unchecked]:
    yield from live.unseen(seen.snapshot)
    held = _held(seen)
    if held and not seen.readings:
        yield Unchecked(f"how busy {named_gpus(list(held))} is", "NVML does not tell, as under MIG")
    if not held and (hidden := sorted(seen.perhaps_used)):
        yield Unchecked(f"whether it uses {named_gpus(hidden)}", "NVML does not say which processes are on it")
    for driver in drivers:
        if why := driver.profile.unreadable:
            cure = "; ask as its owner or with sudo, or start it under `gpuwhy run`" * ("ptrace" in why)
            yield Unchecked(f"where {who(driver)} spends its time", why + cure)


def _held(seen: Observation) -> dict[int, int]:
    sizes = ((use.gpu, [each.used_bytes or 0 for each in use.holders if each.descendant]) for use in seen.uses)
    return {gpu: sum(own) for gpu, own in sizes if own}


def _world_size(drivers: Sequence[Driver]) -> int | None:
    """Ranks on other machines were not looked at, and must not be taken for missing."""
    return len(drivers) if {each.profile.rank for each in drivers} == set(range(len(drivers))) else None


def _unproven(finding: Finding, seen: Observation) -> Finding:
    """Seconds of stillness do not prove a hang."""
    is_brief = seen.seconds < _TELLING_SECONDS
    return finding._replace(
        confidence="possible" if is_brief or finding.confidence == "possible" else "likely",
        next_test=Step("see whether it stays so", f"gpuwhy explain --pid {seen.pid} --for 5m"),
    )


def _slowness(seen: Observation, drivers: Sequence[Driver], scene: Scene) -> Iterator[ReportWarning]:
    readings, variables = seen.readings, seen.process.variables or {}
    yield from card_warnings(readings, scene)
    grant: Grant | None = "reserved" if TOKEN_VARIABLE in variables else grant_of(variables, len(scene.visible or ()))
    idle = {gpu for gpu, own in by_gpu(each for each in readings if each.pids).items() if not has_pulses(own)}
    unused = without_work(scene.visible or (), grant or "chosen", seen.perhaps_used, _held(seen).keys(), idle)
    computes = all(each.cores_used >= COMPUTES for each in seen.stretches) or has_pulses(readings)
    is_under_way = computes and seen.age_seconds >= _SHORTEST_START_SECONDS
    if unused and is_under_way and (waste := as_a_waste(unused._replace(seconds=seen.seconds), drivers)):
        yield unused_warning(waste._replace(grant=waste.grant if grant else None), scene)
    if (wait := wait_in(drivers, is_young=seen.age_seconds < LONGEST_START_SECONDS)) and wait.is_settled:
        yield wait_warning(wait, scene)


def _state(drivers: Sequence[Driver]) -> str:
    """Of a job with nothing to warn of. Among ranks, the one that waits least for the others tells most."""
    readable = [each for each in drivers if each.is_readable]
    is_busy = any(demand(each.readings) > WAITS_BELOW for each in drivers)
    uses_a_gpu = any(has_pulses(each.readings) for each in drivers)
    if not readable:
        if uses_a_gpu:
            return "is working" if is_busy else "is running, but leaves its GPU waiting"
        if any(each.profile.cpu.computing >= COMPUTES for each in drivers):
            return "is computing"
        return "is idle or hung" if any(each.readings for each in drivers) else "uses little CPU"
    driver = min(readable, key=lambda each: each.samples.share("collective"))
    activity = driver.as_seen.commonest() or "model"
    place = at(driver.as_seen.of(activity).place())
    is_still = all(map(stands_still, readable))
    if is_still and all(demand(each.readings) >= _SPINS for each in drivers):
        return f"has long work on its GPU, or hangs there (it never left its line{place})"
    if driver.is_evaluating:
        return "is evaluating"
    if is_busy or activity in ON_THE_MODEL:
        return "is working" + " in small steps" * (uses_a_gpu and not is_busy)
    if activity in WAITS and not uses_a_gpu:
        return f"is idle{' or hung' * (is_still and activity != 'serving')} (it {DOES[activity]}{place})"
    if is_still and not uses_a_gpu and all(map(rests, readable)):
        return f"is idle or hung (it never left its line{place})"
    return f"is working ({who(driver) if drivers[1:] else 'it'} mostly {DOES[activity]}{place})"


def _percents(shares: Sequence[float]) -> str:
    return "-".join(dict.fromkeys(f"{100 * share:.0f}" for share in (min(shares), max(shares)))) + "%"


def _figures(seen: Observation) -> str:
    loads = by_gpu(each for each in seen.readings if each.pids)
    held = _held(seen)
    readings = [loads[gpu] for gpu in held if gpu in loads]
    own = [share for share in map(own_share, readings) if share is not None]
    figures = []
    if held:
        load = f" {_percents([busy(each) for each in readings])} busy" if readings else ""
        load += f" ({_percents(own)} with this job)" if own else ""
        figures += [named_gpus(list(held)) + load, show_size(sum(held.values()))]
    elif seen.snapshot.failure is None and not seen.perhaps_used:
        figures.append("no GPU in use")
    cores = sum(each.cores_used * each.seconds for each in seen.stretches) / seen.seconds
    return (
        ", ".join([*figures, f"{cores:.1f} of {seen.stretches[-1].cores_allowed:.3g} cores"])
        + f", over {show_duration(seen.seconds)}"
    )
