"""Reads what the dynamic linker reads in a 64-bit ELF library, without loading it.

`check --quick` opens hundreds of libraries, some with a million symbols, in less time than pyelftools takes to import.
"""

import mmap
import struct
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_DYNAMIC, _DYNAMIC_SYMBOLS, _GNU_HASH = 6, 11, 0x6FFFFFF6
_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29
_GLOBAL = 1


class Section(NamedTuple):
    name_at: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Elf:
    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if self.data[:6] != b"\x7fELF\x02\x01":
            raise ValueError("not a little-endian 64-bit ELF file")
        (table,) = struct.unpack_from("<Q", self.data, 40)
        count, self._names = struct.unpack_from("<HH", self.data, 60)
        self._table = list(_SECTION.iter_unpack(self.data[table : table + count * _SECTION.size]))
        count, size = len(self._table), len(self.data)
        if self._names >= count or any(row[6] >= count or row[4] > size for row in self._table):
            raise ValueError("it is cut off")

    def section(self, name: str) -> Section | None:
        names, wanted = self._section(self._names), name.encode() + b"\0"
        starts = ((names.offset + row[0], row) for row in self._table)
        return next((Section(*row) for start, row in starts if self.data[start : start + len(wanted)] == wanted), None)

    @property
    def needed(self) -> list[str]:
        return self._dynamic.get(_NEEDED, [])

    @property
    def soname(self) -> str | None:
        return next(iter(self._dynamic.get(_SONAME, ())), None)

    @property
    def runpath(self) -> list[str]:
        return [folder for entry in self._dynamic.get(_RUNPATH, ()) for folder in entry.split(":")]

    @property
    def rpath(self) -> list[str]:
        """Empty beside a RUNPATH, which makes the linker ignore it."""
        entries = () if _RUNPATH in self._dynamic else self._dynamic.get(_RPATH, ())
        return [folder for entry in entries for folder in entry.split(":")]

    def imports(self) -> Iterator[bytes]:
        """The symbols that another library must define."""
        symbols, hashes = self._of_kind(_DYNAMIC_SYMBOLS), self._of_kind(_GNU_HASH)
        if symbols is None:
            return
        size = symbols.size
        if hashes and hashes.size >= 32:  # undefined symbols are not hashed, and come first
            size = min(size, struct.unpack_from("<I", self.data, hashes.offset + 4)[0] * _SYMBOL.size)
            size = symbols.size if size <= _SYMBOL.size else size
        names, entries = self._section(symbols.link).offset, self.data[symbols.offset : symbols.offset + size]
        for name_at, info, _, home, _, _ in _SYMBOL.iter_unpack(entries[: len(entries) // 24 * 24]):
            if home == 0 and info >> 4 == _GLOBAL:
                yield self._string(names + name_at)

    def defines(self, name: bytes) -> bool:
        return self._symbol(name) is not None

    def integer(self, name: bytes) -> int | None:
        """The initial value of an exported 32-bit variable."""
        found = self._symbol(name)
        if found is None or found[0] >= len(self._table):
            return None
        home = self._section(found[0])
        start = home.offset + found[1] - home.address
        return int.from_bytes(self.data[start : start + 4], "little")

    def _symbol(self, name: bytes) -> tuple[int, int] | None:
        """The section and address of a symbol that this library defines."""
        symbols, wanted = self._symbols, name + b"\0"
        if symbols is None:
            return None
        names = self._section(symbols.link).offset
        try:
            for index in self._candidates(name, symbols.size // _SYMBOL.size):
                name_at, _, _, home, address, _ = _SYMBOL.unpack_from(self.data, symbols.offset + index * _SYMBOL.size)
                if home and self.data[names + name_at : names + name_at + len(wanted)] == wanted:
                    return home, address
        except (struct.error, ZeroDivisionError):  # a damaged table defines nothing
            pass
        return None

    def _candidates(self, name: bytes, count: int) -> Iterator[int]:
        if self._hashes is None:
            yield from range(count)
            return
        bucket_count, first, bloom_words = struct.unpack_from("<III", self.data, self._hashes.offset)
        buckets, wanted = self._hashes.offset + 16 + bloom_words * 8, _gnu_hash(name)
        (index,) = struct.unpack_from("<I", self.data, buckets + wanted % bucket_count * 4)
        while 0 < first <= index < count:
            (link,) = struct.unpack_from("<I", self.data, buckets + (bucket_count + index - first) * 4)
            if link | 1 == wanted | 1:
                yield index
            if link & 1:
                return
            index += 1

    @cached_property
    def _symbols(self) -> Section | None:
        return self._of_kind(_DYNAMIC_SYMBOLS)

    @cached_property
    def _hashes(self) -> Section | None:
        return self._of_kind(_GNU_HASH)

    @cached_property
    def _dynamic(self) -> dict[int, list[str]]:
        entries: dict[int, list[str]] = {}
        if table := self._of_kind(_DYNAMIC):
            names, rows = self._section(table.link).offset, self.data[table.offset : table.offset + table.size]
            for tag, value in struct.iter_unpack("<qQ", rows[: len(rows) // 16 * 16]):
                if tag in (_NEEDED, _SONAME, _RPATH, _RUNPATH):
                    entries.setdefault(tag, []).append(self._string(names + value).decode(errors="replace"))
        return entries

    def _section(self, index: int) -> Section:
        return Section(*self._table[index])

    def _of_kind(self, kind: int) -> Section | None:
        return next((Section(*row) for row in self._table if row[1] == kind), None)

    def _string(self, start: int) -> bytes:
        return self.data[start : self.data.find(b"\0", min(start, len(self.data)))]


@cache
def _gnu_hash(name: bytes) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def read_elf(path: str) -> Elf | None:
    """None for anything that a 64-bit Linux process could not load. The file stays open while the result lives."""
    try:
        return Elf(path)
    except (OSError, ValueError, struct.error):
        return None
