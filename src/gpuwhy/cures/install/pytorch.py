"""Replaces PyTorch with its companions, or a server with the PyTorch that it pins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpuwhy.cures.install.choice import Choice, Plan, changes, choose
from gpuwhy.cures.install.tools import chain
from gpuwhy.knowledge import wheels
from gpuwhy.knowledge.cuda_releases import JETSON_UNIFIED, JETSONS
from gpuwhy.knowledge.wheels import Series
from gpuwhy.model.units import parse_version, show_version

if TYPE_CHECKING:
    from gpuwhy.cures.install import Installer

COMPANIONS = ("torchvision", "torchaudio")
SERVER_TITLES = {"vllm": "vLLM", "sglang": "SGLang"}
_ARM_CARDS = ((8, 7), (11, 0), (12, 1))  # Orin, Thor and GB10, for which companions may bear no +cu tag
_LAST_AUDIO_INDEX = (13, 0)  # torchaudio's last release of its own came before any later one
_SHARED_FOLDERS = ("cudnn", "nccl", "cusparselt", "nvshmem")  # NVIDIA's wheels for CUDA 12 and 13 write the same files


def replace_torch(installer: Installer) -> Plan | None:
    choice = _torch_choice(installer)
    if choice is None:
        return None
    tool, tag = installer.commands, choice.series.tag
    companions = installer.among(*COMPANIONS)
    index = ("--index-url", wheels.TORCH_INDEX_URL + tag)
    from_pypi = [name for name in companions if name == "torchaudio" and choice.series.cuda > _LAST_AUDIO_INDEX]
    indexed = [name for name in companions if name not in from_pypi]
    if choice.installed is None or choice.release is None:
        # Only with all of them gone does the resolver choose a set that fits together.
        removed, wanted, rest = ["torch", *companions], ["torch", *indexed], from_pypi
    else:
        # pip takes `torch==2.7.0` to be met by any build of it. The tag makes it change that one wheel.
        arm = any(card in _ARM_CARDS for card in installer.capabilities)
        pins = {name: f"{name}=={_companion(installer, name, choice.release)}" for name in companions}
        wanted = [f"torch=={choice.release}+{tag}", *(pins[name] + ("" if arm else f"+{tag}") for name in indexed)]
        rest = [pins[name] for name in from_pypi]
        removed = [name for name in ("torch", *companions) if name in tool.from_conda]
        removed += companions if arm else from_pypi
    command = chain([
        tool.remove([*removed, *_overwritten(installer)]),
        tool.pip_install(*wanted, *index),
        tool.pip_install("--no-deps", *rest) if rest else "",
    ])  # fmt: skip
    remarks = changes(installer, choice, "PyTorch")
    if choice.installed and not choice.keeps:
        remarks += ("compiled extensions must then be built again",)
    elif choice.installed is None and "torch" in installer.packages:
        remarks += (f"a release takes the place of {installer.packages['torch'][:40]}",)
    if not (installer.capabilities or installer.failed_cuda) and choice.series.newest_card < wheels.NEWEST_CARD:
        remarks += ("for an RTX 50 or a B200, first change the end of the address to cu128 or later",)
    if not installer.knows_all:
        remarks += ("leave out torchvision or torchaudio if you do not use it",)
    return Plan(command, remarks)


def _torch_choice(installer: Installer) -> Choice | None:
    installed, failed = installer.version_of("torch"), installer.failed_cuda
    offered = [series for series in wheels.TORCH_INDEXES if series.cuda != failed]
    if any(card in JETSONS for card in installer.capabilities):
        offered = [series for series in offered if series.cuda >= JETSON_UNIFIED]
    own = wheels.cuda_of_wheel(installer.packages.get("torch", "")) or failed
    choice = choose(installer, _for_a_later_card(installer, offered), installed, own)
    choice = choice or choose(installer, offered, installed, own, installer.advised_cuda)
    if choice is None:  # for a card that is later than the table, PyTorch's own word is all there is
        known = {failed, *(series.cuda for series in wheels.TORCH_INDEXES)}
        advised = [Series(cuda, "2.0", None, (), (99,)) for cuda in installer.advised_cuda if cuda not in known]
        return choose(installer, advised, installed, own)
    if installed and parse_version(installed) < parse_version(choice.series.first):
        # An upgrade goes no further than it must.
        return choice._replace(release=wheels.TORCH_MENDED.get(choice.series.first, choice.series.first))
    return choice


def _for_a_later_card(installer: Installer, offered: Sequence[Series]) -> list[Series]:
    """A build that failed on an unnamed card, under a driver that runs it, was most likely too old for that card."""
    failed, driver = installer.failed_cuda, installer.driver_cuda
    if not failed or installer.capabilities or installer.advised_cuda:
        return []
    reach = max((series.newest_card for series in wheels.TORCH_INDEXES if series.cuda <= failed), default=())
    return [series for series in offered if series.newest_card > reach and (driver is None or series.cuda <= driver)]


def _companion(installer: Installer, name: str, torch: str) -> str:
    """Past torchaudio's own last release, only the one that came out with an index is sure to be on it."""
    installed = installer.version_of(name)
    keeps = name == "torchvision" and torch == installer.version_of("torch")
    if installed and keeps and wheels.companion_fits(name, installed, torch):
        return installed
    return wheels.torch_companion(name, torch)


def _overwritten(installer: Installer) -> list[str]:
    """Where both are listed, the files are one's and pip would take the other to be installed."""
    pairs = [[f"nvidia-{part}-cu{major}" for major in (12, 13)] for part in _SHARED_FOLDERS]
    return [name for pair in pairs if all(name in installer.packages for name in pair) for name in pair]


def match_companion(installer: Installer, name: str) -> Plan | None:
    """The torchvision or torchaudio of the installed PyTorch, which stays. None if that is not known."""
    torch = installer.version_of("torch")
    cuda = wheels.cuda_of_wheel(installer.packages.get("torch", ""))
    if torch is None or parse_version(torch) < (1, 10) or "torch" in installer.commands.from_conda:
        return None
    tag = "cpu" if cuda == () else cuda and "cu" + show_version(cuda).replace(".", "")
    # A PyTorch with no tag is PyPI's, and so must its companion be.
    indexed = tag and not (name == "torchaudio" and (cuda or ()) > _LAST_AUDIO_INDEX)
    index = ("--index-url", f"{wheels.TORCH_INDEX_URL}{tag}") if indexed else ()
    wanted = f"{name}=={_companion(installer, name, torch)}"
    return Plan(installer.commands.pip_install("--force-reinstall", "--no-deps", wanted, *index))


def replace_server(installer: Installer, name: str) -> Plan | None:
    """Its kernels are compiled for one release and one CUDA of PyTorch, so the two only change together."""
    installed, title = installer.version_of(name), SERVER_TITLES[name]
    offered = [series for series in wheels.SERVERS[name] if series.cuda != installer.failed_cuda]
    # With nothing known against it, the newest is meant: an old release would not know the user's model.
    newest = [wheels.SERVERS[name][0].cuda] if installed is None else []
    choice = choose(installer, _for_a_later_card(installer, offered), installed)
    choice = choice or choose(installer, offered, installed, advised=newest)
    if choice is None:
        return None
    # Another series pins another PyTorch, which the resolver then fetches. Within one, any build meets the pin.
    moves = installed is not None and not choice.keeps
    kernels = [each for each in ("sgl-kernel", "sglang-kernel") if name == "sglang" and each in installer.packages]
    stale = [] if moves else [name, "torch", *installer.among(*COMPANIONS)]
    tool = installer.commands
    # Without it, uv passes over SGLang's releases that depend on a pre-release, and says nothing.
    early = ["--prerelease=allow"] if name == "sglang" and tool.name == "uv" and not choice.release else []
    removal = tool.remove([*stale, *kernels, *_overwritten(installer)])
    command = chain([removal, tool.pip_install(*early, choice.requirement(name))])
    return Plan(
        command, ("it brings the PyTorch that it was built with", *changes(installer, choice, title, " on PyPI"))
    )
