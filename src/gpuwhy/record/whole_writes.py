"""Writes that either succeed or leave the file as it was, and take up no room on a disk that is full."""

import contextlib
import os


def private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def append_whole(path: str, data: bytes) -> None:
    size = None
    try:
        with open(path, "ab", opener=private) as file:
            size = file.tell()
            file.write(data)
    except OSError:
        if size is not None:
            os.truncate(path, size)
        raise


def replace_whole(path: str, data: bytes) -> None:
    try:
        with open(path + ".new", "wb", opener=private) as file:
            file.write(data)
        os.replace(path + ".new", path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(path + ".new")
        raise
