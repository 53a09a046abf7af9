"""Reads the end of a file that may be long."""

import os


def last_bytes(path: str, most: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - most, 0))
        return file.read(most)
