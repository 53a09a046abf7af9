"""What the lines between events show: a job at work, mere text, or nothing of the job at all."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from gpuwhy.logs.grammar.requests import has_failed
from gpuwhy.logs.passage import Passage
from gpuwhy.logs.signature import compiled
from gpuwhy.model.event_types import Output
from gpuwhy.model.findings import Evidence

_MOST_LINES = 60  # from each end of a run; more would change no verdict
_LINES_A_POINT = 50  # so that the longest backtrace is no work
_RECURRING, _PROGRESS, _RESULT = 1, 2, 6  # points of work

# Printed around a job or after its death: backtraces, tables, wrappers' lines, and the ending of other processes.
_INERT = (
    r"""[^A-Za-z0-9]*$|[|+│╭╰┌└├=]|(?:frame )?#\d|\[(?:bt|\d+)\] |at \S|File "|\d+:? +\S*::|goroutine \d|\S+\.go:\d"""
    r"|(?:wandb|srun|slurmstepd\S*|COMET \w+|\[(?:pip3|conda)\]):? |.{0,200}\b0x[0-9a-f]{5}|NCCL |Thread |\S+\.so\b"
    r"|(?i:job\b|cluster:|user/group|state:|nodes:|cores|cpu (?:ut|ef)|memory (?:ut|ef)|the output \(if)"
    r"|'.*' -> '|[-d][-rwxs]{9}|[\w./-]+/[\w.-]*$|(?:adding|upload): |.*\(xfr#"  # files being copied or listed
    r"|(?i:.{0,80}\b(?:kill|terminat|shut|abort|clean|clos(?:ing|ed)|destroy|exit(?:ing|ed)|unload))"
)
_NATIVE_FRAME = r"#\d+:? |\b0x[0-9a-f]{5}"
_MEASURED = r"""(?i)(?:loss|accuracy|reward|perplexity)[\w/@-]{0,16}["']?[:= ]{1,3}(?:tensor\()?-?\d+\.\d"""
_WORKING = (
    r"(?i)(?<![a-z])(?:epoch|steps?|iter(?:ation)?|episode|batch|frame|processed|sample|trial|round)[\]:=#\[( ]{1,4}\d"
    r"|\d ?(?:it/s|s/it|m?s/step|\w+/s(?:ec)?|tokens per second|fps)\b|\d%\||HTTP/[\d.]+\" 20\d|\bin [\d.]+ ?s"
    r"|server\.rs:\d+: Success"  # TGI served a request
    r"""|(?<![a-z])(?:acc|ppl|bleu|f1|auc|mse|mae)[\w/@-]{0,16}["']?[:= ]{1,3}\d+\.\d"""
)
_RESULTS = (
    r"(?i)\b(?:saved|written|exported)\b|\bsaving (?:checkpoint|model|best)|\d passed(?:, \d+ \w+)* in \d|train_runtime"
    r"|(?:training|evaluation|inference|test(?:ing)?|fit|startup)(?: is| has)? (?:finished|complete|done|succeeded)"
    r"|(?:finished|done) training|epochs completed|` stopped: `max_|(?:listening|running) (?:on|at) (?:http|local|\d)"
    r"|is fired up|to see the GUI|passed tensorrt|works well on|installed successfully|successfully installed"
)
_CLOSING = (
    r"(?i)^\W*(?:finished|completed?|done|success)\W*$|train_runtime|total (?:\w+ )?time|` stopped: `max_"
    r"|epochs completed"
    r"|\b(?:training|evaluation|inference|test(?:ing)?|run|all|experiment|simulation|fit)\b[\w ]{0,12} (?:finished"
    r"|complete|done|succe)"
    r"|(?:finished|done|completed) (?:training|evaluat|testing|successfully)"
)
_UNSUCCESSFUL = r"(?i)\b(?:not|fail\w*|error|un\w+ful\w*)\b"
_VARYING = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) [A-Z][a-z]{2}|[^A-Za-z]"
_DIGITS = str.maketrans("", "", "0123456789.-")
ALL_ZEROS = bytes.maketrans(b"0123456789", b"0" * 10)


def outputs(passage: Passage, runs: Sequence[Sequence[int]], warnings: set[int]) -> Iterator[tuple[int, Output]]:
    """For each run of pieces, what each process printed in it, with the offset of its last line. A warning shows
    that a process lived, and no work."""
    looked_at = [
        [piece for piece in _ends(run) if piece not in passage.glued and not _is_inert(passage, piece)] for run in runs
    ]
    variants: dict[str, set[str]] = {}
    for text in {passage.texts[piece] for run in looked_at for piece in run}:
        variants.setdefault(text.translate(_DIGITS), set()).add(text)
    for run in looked_at:
        streams: dict[str, list[int]] = {}
        for piece in run:
            streams.setdefault(passage.stream(piece), []).append(piece)
        for stream, pieces in streams.items():
            texts = [passage.line_text(piece)[:400] for piece in pieces]
            plain = (text for piece, text in zip(pieces, texts, strict=True) if piece not in warnings)
            work = sum(_points(text, len(variants.get(text.translate(_DIGITS), ()))) for text in plain)
            if passage.is_wrapped:  # a request's status is a field of the envelope
                answers = (has_failed(passage.as_written(passage.lines[piece])) for piece in pieces)
                work = max(work, _PROGRESS * sum(failed is False for failed in answers))
            measured = any(map(compiled(_MEASURED).search, texts))
            start = passage.starts[pieces[-1]]
            closing = any(map(_closes, texts[-3:]))
            yield start, Output(passage.quote(start, start), stream, len(set(texts)), work, measured, closing)


def passed_over(source: Evidence, lines: int, sample: bytes) -> Output:
    """Lines of a long log that were not parsed, judged by those that follow. None of them holds a known message."""
    if all(compiled(_NATIVE_FRAME).search(line) for line in sample.decode("utf-8", "replace").splitlines()[:5]):
        lines = 0
    return Output(source, "", lines, lines // _LINES_A_POINT)


def shows_work(text: str) -> bool:
    """Only an HTTP status counts by its digits, so lines that differ in theirs are searched once."""
    line = text[:400].encode("utf-8", "surrogatepass")
    return _shows_work(line if b"http/" in line.lower() else line.translate(ALL_ZEROS))


@lru_cache(maxsize=1000)
def _shows_work(line: bytes) -> bool:
    text = line.decode("utf-8", "surrogatepass")
    return bool(compiled(_WORKING).search(text) or compiled(_MEASURED).search(text))


def reopenings(passage: Passage, plain: Sequence[int]) -> list[int]:
    """Where the log's first two plain lines are printed again, with whatever date and numbers."""

    def words(piece: int) -> str:
        return compiled(_VARYING).sub("", passage.line_text(piece)[:60])[:20]

    opening = [words(piece) for piece in plain[:2]]
    if len(opening) < 2 or len(opening[0]) < 6 or opening[0] == opening[1] or shows_work(passage.texts[plain[1]]):
        return []
    initial = passage.texts[plain[0]][0]
    pairs = ((first, second) for first, second in pairwise(plain[2:]) if passage.texts[first][0] == initial)
    return [first for first, second in pairs if [words(first), words(second)] == opening]


def _is_inert(passage: Passage, piece: int) -> bool:
    """An indented line only continues the one above, be that an error's message."""
    text = passage.texts[piece]
    return bool(compiled(_INERT).match(text)) or (passage.is_indented(piece) and not shows_work(text))


def _ends(run: Sequence[int]) -> Sequence[int]:
    return run if len(run) <= 2 * _MOST_LINES else [*run[:_MOST_LINES], *run[-_MOST_LINES:]]


def _points(text: str, variants: int) -> int:
    """A loop prints the same words with other numbers, whatever it computes."""
    if shows_work(text):
        return _PROGRESS
    if compiled(_RESULTS).search(text) and not compiled(_UNSUCCESSFUL).search(text):
        return _RESULT
    is_listing = (
        compiled(r"(?:\w+ ){0,2}\w+ ?\d+\W|NIC|GPU|mlx").match(text) and ": " in text[:20]
    )  # of a machine's parts
    return _RECURRING if variants >= 3 and not is_listing else 0


def _closes(text: str) -> bool:
    return len(text) < 200 and bool(compiled(_CLOSING).search(text)) and not compiled(_UNSUCCESSFUL).search(text)
