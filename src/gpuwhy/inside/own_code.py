"""Tells the user's own code from that of libraries."""

import re

_LIBRARY_CODE = (
    r"-packages[/\\]|[/\\]lib[/\\](?:python[\d.]*|multiprocessing)[/\\]|[/\\]Lib[/\\]|^<(?!stdin|string|ipy)|\.pyx$"
    r"|runpy|[/\\]bin[/\\][\w-]+$|/torchinductor_|/gpuwhy/inside/"
)


def is_own(file: str) -> bool:
    return not re.search(_LIBRARY_CODE, file)
