"""Turns NVML's measurements, recorded or live, into facts."""

from collections.abc import Sequence

from gpuwhy.model.facts import Device, Driver, Fact, Holder, Moment
from gpuwhy.model.findings import Evidence
from gpuwhy.model.units import GIB, Version, parse_version, show_size, show_version
from gpuwhy.record.schema import Card, GpuUse, Holding

_WHEN = {"before": "before the launch", "failure": "as the job failed", "now": "now", "pasted": "at some time"}
_WHOSE = {"job": ", part of this job,", "outside": ", not part of this job,", "unknown": ""}
MPS_SERVER = "nvidia-cuda-mps"
_BYSTANDERS = ("Xorg", "Xwayland", "gnome-shell", "gnome-remote-de", "kwin", "plasmashell", "mutter", "sway",
               "Hyprland", "xfwm4", "cinnamon", "snapd-desktop", MPS_SERVER)  # fmt: skip
_SMALL_GRAPHICS_BYTES = GIB  # a browser or an editor; more is a renderer at work


def is_working(held: Holding) -> bool:
    """False for a desktop, whose presence does not make a GPU busy."""
    small = held.graphics and (held.used_bytes or 0) < _SMALL_GRAPHICS_BYTES
    return not small and not held.name.startswith(_BYSTANDERS)


def show_holder(held: Holding) -> str:
    owner = held.owner and f"user {held.owner}"
    details = ", ".join(filter(None, (held.name, "a parameter server" if held.role == "ps" else None, owner)))
    return held.name if held.pid is None else f"pid {held.pid} ({details})"


def driver_fact(source: str, version: str, cuda: Version | None) -> Driver:
    text = f"driver {version}" + (f", which supports CUDA {show_version(cuda)}" if cuda else "")
    return Driver(Evidence(source, None, text), parse_version(version) or None, cuda)


def _is_free(card: Card, use: GpuUse) -> bool:
    return not (card.defect or card.lost or card.mig or any(map(is_working, use.holders)))


def gpu_facts(
    source: str,
    cards: Sequence[Card],
    uses: Sequence[GpuUse],
    moment: Moment,
    host: str | None = None,
    after: Sequence[GpuUse] | None = None,
) -> list[Fact]:
    """A Device for each card, followed by its Holders. `after` is what was still held once the job had ended."""
    facts: list[Fact] = []
    by_gpu = {use.gpu: use for use in uses}
    stayed = {(use.gpu, held.pid) for use in after or () for held in use.holders}
    for card in cards:
        use = by_gpu.get(card.gpu, GpuUse(card.gpu))
        text = f"GPU {card.gpu} ({card.name or 'name unknown'})"
        if use.used_bytes is not None and card.total_bytes:
            text += f": {show_size(use.used_bytes)} of {show_size(card.total_bytes)} in use {_WHEN[moment]}"
        facts.append(
            Device(
                Evidence(source, None, text),
                card.gpu,
                card.name,
                card.uuid,
                card.capability,
                card.total_bytes,
                use.used_bytes,
                exclusive=None if card.compute_mode is None else card.compute_mode != "default",
                mig=card.mig,
                display=card.display,
                moment=moment,
                host=host,
                is_free=None if use.used_bytes is None else _is_free(card, use),
            )
        )
        for held in use.holders:
            size = "memory" if held.used_bytes is None else show_size(held.used_bytes)
            verb = "holds" if moment == "now" and held.pid else "hold" if moment == "now" else "held"
            text = f"{show_holder(held)}{_WHOSE[held.relation]} {verb} {size} on GPU {card.gpu} {_WHEN[moment]}"
            facts.append(
                Holder(
                    Evidence(source, None, text),
                    card.gpu,
                    held.pid,
                    f"{held.name}, a parameter server" if held.role == "ps" else held.name,
                    held.used_bytes,
                    held.relation,
                    held.owner,
                    held.graphics,
                    moment,
                    host,
                    survived=None if after is None else (card.gpu, held.pid) in stayed,
                )
            )
    return facts
