"""All that a cure is chosen from: the phase, the program, the platform, the message and the command."""

import re
from functools import cached_property

from gpuwhy.cures import advice
from gpuwhy.cures.command_line import CommandLine, Option, is_on, setting_name
from gpuwhy.diagnosis.failed_command import failed_command
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.job_phase import phase_of
from gpuwhy.diagnosis.memory_kind import KIND_OF_PHASE, figures_of, kind_of
from gpuwhy.diagnosis.running_programs import places_of, programs_of, within_reach
from gpuwhy.knowledge.phases import JobPhase
from gpuwhy.knowledge.settings import ANY_BATCH, EVALUATION_BATCH, SAVINGS_IN_COMMAND, SAVINGS_IN_FRAMES, TRAINING_BATCH
from gpuwhy.model.facts import Settings
from gpuwhy.model.findings import MemoryKind
from gpuwhy.model.units import show_size, show_version

# The cures for these are those of the phase in which they usually show, wherever this job happened to fail.
_PHASE_OF_KIND: dict[MemoryKind | None, JobPhase] = {kind: phase for phase, kind in KIND_OF_PHASE.items()}
_OF_ACTIVATIONS = ("batch", "length", "precision")


class Situation:
    def __init__(self, incident: Incident) -> None:
        self.incident, self.ledger = incident, incident.ledger
        self.stack = programs_of(incident)
        self.programs = within_reach(self.stack)
        self.is_finished = any(program.finished for program in self.programs)
        sort = "finished" if self.is_finished else "code"
        self.program_ids = frozenset({sort, *(program.id for program in self.programs)})
        self.places = places_of(incident)
        self.vendor = incident.platform.vendor or (
            "apple" if "macos" in self.places and not incident.devices else "nvidia"
        )

    @cached_property
    def phase(self) -> JobPhase:
        return _PHASE_OF_KIND.get(self.ledger.kind if self.ledger else None) or phase_of(self.incident)

    @cached_property
    def kind(self) -> MemoryKind | None:
        return self.ledger.kind if self.ledger else kind_of(self.incident, self.phase)

    @cached_property
    def words(self) -> CommandLine:
        """The command and the settings, as far as they are known: for reading, and never to be offered."""
        command = failed_command(self.incident)
        given = CommandLine(command.words, command.variables) if command else CommandLine(())
        printed = CommandLine(next((each.words for each in reversed(self.incident.all(Settings)) if each.words), ()))
        named = {setting_name(option.flag) for option in given.options()}
        others = (each for each in printed.options() if setting_name(each.flag) not in named)
        return given._replace(
            words=(*(word for each in others for word in printed.words[each.start : each.end]), *given.words)
        )

    def value_of(self, name: str) -> str | None:
        """Of a flag, a setting or a variable: empty for a switch, and None if the job does not have it."""
        variable = self.incident.variable(name)
        given = [value for each, value in self.words.variables if each == name]
        given += [option.value or "" for option in self.words.find(name)]
        return given[-1] if given else variable.value if variable else None

    def does(self, setting: str) -> bool:
        """Whether the job has `--bf16`, not turned off; or `--optim=adafactor` or `NAME=1`, with that value."""
        name, equals, wanted = setting.partition("=")
        value = self.value_of(name)
        return value is not None and (value.lower() == wanted.lower() if equals else is_on(value))

    def numbers(self, names: tuple[str, ...]) -> list[Option]:
        """The first of these settings that the job gives as a number: once for each section that has it."""
        for name in names:
            last = {setting_name(option.flag): option for option in self.words.find(name)}.values()
            if found := [option for option in last if re.fullmatch(r"[1-9]\d{0,8}", option.value or "")]:
                return found
        return []

    @property
    def trains(self) -> bool:
        return self.phase not in ("evaluation", "generating")

    @cached_property
    def batches(self) -> list[Option]:
        """The settings that may be the batch of the phase that failed."""
        found = self.numbers((*(TRAINING_BATCH if self.trains else EVALUATION_BATCH), *ANY_BATCH))
        other_section = r"(?:val|eval|test)\w*\." if self.trains else r"train\w*\."
        return [option for option in found if not re.search(rf"(?<![a-z]){other_section}", option.flag)]

    def has_no_use_for(self, topic: str) -> bool:
        """The job saves memory in that way already, or the ledger shows that it would not help."""
        if (ledger := self.ledger) is None:
            return self.saves_memory_by(topic)
        census = ledger.census
        useless = {
            **dict.fromkeys(_OF_ACTIVATIONS, ledger.kind in ("weights", "optimizer", "growth", "kept_graph")),
            **dict.fromkeys(("checkpointing", "no_grad"), ledger.kind not in ("activations", None)),
            "fragmentation": ledger.kind != "fragmentation",
            "optimizer": ledger.need.optimizer < ledger.room_bytes / 5,
            "shard": ledger.fixed_bytes < ledger.room_bytes / 4,
            "quantise": ledger.need.weights < ledger.room_bytes / 5,
        }
        done = {"precision": census.autocast, "no_grad": census.records_gradients is False}
        done["checkpointing"] = census.records_gradients is False and self.phase != "backward"
        return bool(useless.get(topic) or done.get(topic)) or self.saves_memory_by(topic)

    def saves_memory_by(self, topic: str) -> bool:
        if topic == "batch":
            return bool(self.batches) and all(batch.value == "1" for batch in self.batches)
        in_frames = any(part in call for part in SAVINGS_IN_FRAMES.get(topic, ()) for call in self.incident.calls)
        return in_frames or any(map(self.does, SAVINGS_IN_COMMAND.get(topic, ())))

    def aliases(self, flag: str) -> tuple[str, ...]:
        groups = (group for program in self.programs for group in program.aliases)
        return next((group for group in groups if setting_name(flag) in map(setting_name, group)), ())

    @cached_property
    def values(self) -> dict[str, str]:
        """What a row may put in its text."""
        incident, figures = self.incident, figures_of(self.incident)
        build, driver = incident.build, incident.driver
        capability, card = max(incident.capabilities.items(), default=(None, None), key=lambda pair: pair[0])
        cards = len({device.index for device in incident.devices if device.index is not None})
        paths = " ".join([*incident.calls[-30:], incident.errors[:2000], incident.platform.python or ""])
        python = re.search(r"(?i)python(3)\.?(\d{1,2})\b", paths)
        free = figures.free_bytes / figures.total_bytes - 0.02 if figures.free_bytes and figures.total_bytes else 0
        known = {
            "subject": incident.fault.subject,
            "program": self.programs[0].name if self.programs else None,
            "framework": advice.framework_name(incident),
            "card": card and card.name,
            "capability": capability and show_version(capability),
            "cuda": build and build.cuda and show_version(build.cuda),
            "driver_cuda": driver and driver.cuda and show_version(driver.cuda),
            "python_version": python and f"{python[1]}.{python[2]}",
            "kernel": incident.fault.kernel,
            "wanted": figures.wanted_bytes and show_size(figures.wanted_bytes),
            "total": figures.total_bytes and show_size(figures.total_bytes),
            "gpus": cards > 1 and str(cards),
            **(incident.crash.site.values if incident.crash else {}),
            "free_share": free >= 0.1 and f"{int(free * 100) / 100:g}",
        }
        return {name: value for name, value in known.items() if value and isinstance(value, str)}
