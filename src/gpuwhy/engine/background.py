"""What a page shows beside the verdict: the environment, the command, the ranks."""

from collections.abc import Iterator

from gpuwhy.cures import advice
from gpuwhy.diagnosis.incident import Incident, Setting
from gpuwhy.diagnosis.ranks import rank_notes, rank_states
from gpuwhy.model.facts import Library, Package, Variable
from gpuwhy.model.findings import Background
from gpuwhy.model.symptoms import traits
from gpuwhy.model.units import show_driver, show_size, show_version

_MOST_OF_A_KIND = 80


def background_of(setting: Setting, notes: list[str]) -> Background:
    given = setting.all(Background)
    line = None if setting.task else advice.job_line(setting)  # a record gives its own
    own = Background(line and str(line), tuple(_environment(setting)))
    if isinstance(setting, Incident):
        ranks = rank_states(setting)
        notes = [*rank_notes(setting, ranks), *notes]
        own = own._replace(ranks=ranks, error=setting.ending.source, needs_restart=traits(setting.symptom).sticky > 0)
    # Of many tasks' records, the failing host's memory is the one to draw.
    timed = [each for each in given if each.memory]
    shown = next((each for each in timed if each.memory[0].host == setting.host), timed[0] if timed else None)
    return own._replace(
        command=own.command or next((each.command for each in given if each.command), None),
        environment=tuple(dict.fromkeys([*own.environment, *(row for each in given for row in each.environment)])),
        tables=tuple(dict.fromkeys(table for each in given for table in each.tables)),
        notes=tuple(dict.fromkeys([*notes, *(note for each in given for note in each.notes)])),
        memory=shown.memory if shown else (),
        activity=shown.activity if shown else (),
        failed_after_seconds=shown.failed_after_seconds if shown else None,
        sources=tuple(source for each in given for source in each.sources),
        ranks=next((each.ranks for each in given if each.ranks), own.ranks),
    )


def _environment(setting: Setting) -> Iterator[tuple[str, str]]:
    platform, driver = setting.platform, setting.driver
    if setting.task and setting.task.host:
        yield "host", setting.task.host
    if system := [part for part in (platform.system, platform.container and "container", platform.scheduler) if part]:
        yield "system", ", ".join(system)
    cards = {(device.index, device.name): device for device in setting.devices if device.name or device.total_bytes}
    sized = [device for device in cards.values() if device.total_bytes] or list(cards.values())
    for device in sized[:_MOST_OF_A_KIND]:
        details = [device.name, device.total_bytes and show_size(device.total_bytes)]
        yield f"GPU {'' if device.index is None else device.index}".strip(), ", ".join(filter(None, details))  # type: ignore[arg-type]
    if driver:
        supports = driver.cuda and f"supports CUDA {show_version(driver.cuda)}"
        yield "driver", ", ".join(filter(None, [driver.version and show_driver(driver.version), supports]))  # type: ignore[list-item]
    if build := setting.build:
        built = "without CUDA" if build.cuda == () else build.cuda and f"for CUDA {show_version(build.cuda)}"
        yield f"{build.framework} build", " ".join(filter(None, [build.version, built, *build.architectures]))  # type: ignore[list-item]
    libraries = {each.name: each.path or show_version(each.version or ()) for each in setting.all(Library)}
    libraries.pop("advised cuda", None)
    packages = {package.name: package.version for package in setting.all(Package)}
    variables = {fact.name: fact.value[:300] for fact in setting.launch if isinstance(fact, Variable)}
    for rows in (packages, libraries, variables):
        yield from list(rows.items())[:_MOST_OF_A_KIND]
