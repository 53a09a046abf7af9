"""Which of a project's series of wheels to install, and which release of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpuwhy.knowledge.cuda_releases import FIRST_CUDA, driver_floor
from gpuwhy.knowledge.wheels import Series
from gpuwhy.model.findings import Step
from gpuwhy.model.units import Version, parse_version, show_driver, show_version

if TYPE_CHECKING:
    from gpuwhy.cures.install import Installer


class Choice(NamedTuple):
    series: Series
    installed: str | None
    release: str | None  # None for the newest
    held_back_by: Version | None = None  # the CUDA of a wheel of the installed release that only the driver rules out

    @property
    def keeps(self) -> bool:
        return self.release is not None and self.release == self.installed

    def requirement(self, name: str) -> str:
        return f"{name}=={self.release}" if self.release else f"{name}>={self.series.first}"


class Plan(NamedTuple):
    command: str | None
    remarks: tuple[str, ...] = ()  # what it changes beside the build

    def step(self, text: str) -> Step:
        return Step("; ".join([text, *filter(None, self.remarks)]), self.command)


def choose(
    installer: Installer,
    offered: Sequence[Series],
    installed: str | None,
    own: Version | None = None,
    advised: Sequence[Version] = (),
) -> Choice | None:
    """The series that changes least. `own` is the CUDA that the environment has now."""
    driver, cards = installer.driver_cuda, installer.capabilities
    needed = max((FIRST_CUDA.get(card, ()) for card in cards), default=())

    def drawbacks(series: Series) -> tuple[int, ...]:
        return (
            series.cuda not in advised,
            series.cuda < needed[: len(series.cuda)],  # its compiler does not know the card
            _distance(series, installed),
            not own or series.cuda != own[: len(series.cuda)],
            series.cuda[0] != 12 if driver is None else False,  # the driver may be an old one
        )

    best = min((series for series in offered if series.suits(driver, cards)), key=drawbacks, default=None)
    if best is None:
        return None
    if installed and best.has(installed):
        return Choice(best, installed, installed)
    keeping = [series for series in offered if installed and series.has(installed) and series.suits(None, cards)]
    too_new = min((series.cuda for series in keeping if not series.suits(driver, cards)), default=None)
    return Choice(best, installed, best.last, too_new)


def _distance(series: Series, installed: str | None) -> int:
    if installed is None or series.has(installed):
        return 0
    here, first = parse_version(installed), parse_version(series.first)
    edge = first if here < first else parse_version(series.last or "")
    return 1 + abs(_ordinal(edge) - _ordinal(here))


def _ordinal(release: Version) -> int:
    major, minor = (*release, 0, 0)[:2]
    return 100 * major + minor


def changes(installer: Installer, choice: Choice, title: str, where: str = "") -> tuple[str, ...]:
    """What the user must be told before they paste the command."""
    series, said = choice.series, []
    cuda = f"CUDA {show_version(series.cuda)}"
    if choice.installed and not choice.keeps:
        target = choice.release or "the newest"
        said.append(f"{title} {choice.installed} has no such wheel{where}, so this installs {target}, for {cuda}")
        if choice.held_back_by and (floor := driver_floor(choice.held_back_by)):
            said.append(f"driver {show_driver(floor)} or later would let you keep it")
    elif choice.installed is None and series.last:
        said.append(f"the newest release for {cuda}{where} is {series.last}")
    if installer.driver_cuda is None and series.cuda >= (13,):
        said.append(f"{cuda} needs driver {show_driver(driver_floor(series.cuda) or ())} or later")
    return tuple(said)
