"""Rewrites the table by which a shared report tells random text from words: `python tools/letter_pairs.py`.

It counts the pairs of letters in the distinct words of the catalogue's messages and of their cures.
"""

import json
import math
import re
import string
from collections import Counter
from itertools import pairwise
from pathlib import Path

from gpuwhy.report.redaction.randomness import EDGE, WORD

PACKAGE = Path(__file__).parent.parent / "src/gpuwhy"
LETTERS = EDGE + string.ascii_lowercase
_UNSEEN = 0.5  # a pair that no word has is counted as this many


def main() -> None:
    text = " ".join(path.read_text("utf-8") for path in (PACKAGE / "knowledge").rglob("*.toml"))
    words = {word.lower() for word in re.findall(WORD, text)}
    counts = Counter(pair for word in words for pair in pairwise(f"{EDGE}{word}{EDGE}"))
    rows = []
    for first in LETTERS:
        seen = [counts[first, second] or _UNSEEN for second in LETTERS]
        rows.append(f'"{first}": {json.dumps([round(math.log2(sum(seen) / count), 1) for count in seen])}')
    (PACKAGE / "report/redaction/letter_pairs.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main()
