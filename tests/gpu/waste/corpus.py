import random
import string
import time
from collections import Counter

_rng = random.Random(0)
WORDS = ["".join(_rng.choices(string.ascii_lowercase, k=_rng.randint(3, 12))) for _ in range(5000)]
PIECES = {piece: i for i, piece in enumerate(dict.fromkeys([*string.ascii_lowercase, *(w[:3] for w in WORDS)]))}


def document(words):
    return " ".join(_rng.choices(WORDS, k=words))


def tokenize(text):
    ids = []
    for word in text.lower().split():
        while word:
            end = len(word)
            while word[:end] not in PIECES:
                end -= 1
            ids.append(PIECES[word[:end]])
            word = word[end:]
    return ids


def count_ngrams(seconds):
    """Statistics of as much of the corpus as can be read in this time."""
    counts = Counter()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for word in document(1000).split():
            counts.update(word[i : i + 3] for i in range(len(word) - 2))
    return counts
