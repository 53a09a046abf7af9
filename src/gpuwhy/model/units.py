"""Sizes, durations and versions: read at the edge, and written for people."""

import re

KIB, MIB, GIB, TIB = 1 << 10, 1 << 20, 1 << 30, 1 << 40
_SIZE_UNITS = {"": 1, "b": 1, "k": KIB, "m": MIB, "g": GIB, "t": TIB, "p": 1 << 50, "e": 1 << 60}
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

Version = tuple[int, ...]


def parse_size(text: str) -> int:
    """Bytes in `20G`, `1.5 GiB` or `0 bytes`. GPU tools mean powers of 1024, however they spell the unit."""
    match = re.fullmatch(r"(\d[\d,]{0,30}(?:\.\d*)?) ?([kmgtpe]?)(?:i?b|bytes?|i)?", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a size, such as 20G or 512M")
    return int(float(match[1].replace(",", "")) * _SIZE_UNITS[match[2]])


def show_size(count: int) -> str:
    if count >= GIB:
        return f"{count / GIB:.1f} GiB"
    if count >= MIB:
        return f"{count / MIB:.0f} MiB"
    return f"{count / KIB:.0f} KiB" if count >= 10 * KIB else f"{count} bytes"


def parse_duration(text: str) -> float:
    """Seconds in `90`, `45s`, `10m` or `1.5h`."""
    match = re.fullmatch(r"(\d+(?:\.\d*)?) ?([smhd]?)", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a duration, such as 45s, 10m or 2h")
    return float(match[1]) * _SECONDS[match[2]]


def show_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def show_gpu(number: int | None, index: int | None) -> str:
    """As nvidia-smi counts, with the job's own number where that differs."""
    if index is None or number in (None, index):
        return str(number if index is None else index)
    return f"{index} (the job's {number})"


def parse_version(text: str) -> Version:
    """The leading numbers of a version, to compare as integers; empty if it has none."""
    match = re.match(r"\d{1,9}(?:\.\d{1,9}){0,5}", text.strip())
    return tuple(map(int, match[0].split("."))) if match else ()


def show_version(version: Version) -> str:
    return ".".join(map(str, version))


def show_driver(version: Version) -> str:
    """As NVIDIA writes it: 580.65.06, and 576.02 on Windows, but 540.4.0 on a Jetson."""
    is_a_jetsons = len(version) == 3 and version[1] < 10
    return show_version(version) if is_a_jetsons else ".".join(f"{part:02}" for part in version)
