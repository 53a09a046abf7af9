"""What the text of the user's own files says of a line that a stack was at."""

import linecache
import os
import re
from functools import cache

from gpuwhy.model.event_types import Frame

_LONGEST_LINE = 300
_NO_GRADIENTS = r"\s*(?:with |@).*\b(?:no_grad|inference_mode)\b"


def text_of(frame: Frame) -> str:
    return linecache.getline(frame.file, frame.line or 0).strip()[:_LONGEST_LINE]


def is_kept_from_training(frame: Frame) -> bool:
    """It is in a block or a function without gradients, in a job that trains elsewhere. One that never does infers."""
    lines = linecache.getlines(frame.file)
    depth = float("inf")
    for line in reversed(lines[: frame.line or 0]):
        text = line.lstrip()
        indent = len(line) - len(text)
        if text[:1] not in ("", "#", ")") and (indent < depth or (indent == depth and text.startswith("@"))):
            if re.match(_NO_GRADIENTS, line):
                return _trains(frame.file)
            depth = indent
        elif indent == depth == 0 and text:
            break
    return False


@cache
def _trains(file: str) -> bool:
    """That file, or one beside it that it imports."""
    imported = re.findall(r"(?m)^(?:from|import) \.?([\w.]+)", "".join(linecache.getlines(file)))
    files = (file, *(os.path.join(os.path.dirname(file), *name.split(".")) + ".py" for name in imported))
    return any(".backward(" in line for each in files for line in linecache.getlines(each))
