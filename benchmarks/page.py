"""The page's download, its time to load, and its time to answer. Needs npm, Chromium and the test extra.

python benchmarks/page.py [page] [plain]

`plain` times the command with the scan that the page uses, which needs no hyperscan.
"""

import base64
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from explain import MB, OUT_OF_MEMORY, explain, traceback, training, write
from timing import peak_megabytes, seconds, verdict

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from support.browser import chromium  # noqa: E402
from support.visiting import Visit, build, serving  # noqa: E402

LAPS = 3
WATCH_FOR_FREEZES = """() => {
  window.longest = 0;
  new PerformanceObserver(tasks => longest = Math.max(longest, ...tasks.getEntries().map(task => task.duration)))
    .observe({type: "longtask"});
}"""


def pastes():
    chance = random.Random(0)
    words = ("".join(chance.choices("ghijklmnopqrstuvwxyz", k=8)) for _ in range(30_000))
    logs = b"".join(path.read_bytes() for path in sorted(TESTS.glob("fixtures/recorded/*/output.log")))
    prose = (TESTS.parent / "LICENSE").read_text().split()
    blocks = {
        "a training log": training(MB),
        "every line an error": (OUT_OF_MEMORY + "\n").encode(),
        "every line another error": "".join(f"ValueError: no such thing as {word}\n" for word in words).encode(),
        "real failures, one after another": logs,
        "generated text": "".join(
            f"INFO sample: {' '.join(chance.choices(prose, k=9))}\n" for _ in range(20_000)
        ).encode(),
        "base64": base64.encodebytes(chance.randbytes(MB)),
        "all one line": training(MB).replace(b"\n", b" ").replace(b"\r", b" "),
    }
    for kind, block in blocks.items():
        whole = (block * (MB // len(block) + 1))[:MB] + b"\n" + traceback(OUT_OF_MEMORY)
        yield kind, whole.decode(errors="replace")


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def first_paste(browser, url, text):
    """Seconds for a new visitor to load the page, to get an answer, and in the page's longest freeze."""
    start = time.perf_counter()
    visit = Visit(browser, url).loaded()
    loading = time.perf_counter() - start
    visit.put_on_clipboard(text)
    visit.page.focus("#log")
    visit.page.evaluate(WATCH_FOR_FREEZES)
    answering = timed(lambda: (visit.page.keyboard.press("Control+V"), visit.verdict()))
    frozen = visit.page.evaluate("longest") / 1000
    visit.context.close()
    return loading, answering, frozen


def page(folder):
    build(folder / "site", check=True)
    download = sum(path.stat().st_size for path in [folder / "site/index.html", *folder.rglob("*.bin")])
    yield verdict("download, megabytes", download / MB, at_most=10)
    with serving(folder / "site") as host, chromium() as browser:
        loads, freezes = [], []
        for kind, text in pastes():
            loading, answering, frozen = zip(*(first_paste(browser, host.url, text) for _ in range(LAPS)), strict=True)
            loads, freezes = [*loads, *loading], [*freezes, *frozen]
            yield verdict(f"a first paste of 1 MB, {kind}, seconds", statistics.median(answering), at_most=2)
        yield verdict("the longest freeze of the page, seconds", max(freezes), at_most=0.5)
        yield verdict("loading from loopback with an empty cache, seconds", statistics.median(loads), at_most=10)

        log = write(folder / "long.log", training(9 * MB), 99_500_000, traceback(OUT_OF_MEMORY))
        visit = Visit(browser, host.url).loaded()
        yield verdict("a file of 99 MB, seconds", timed(lambda: visit.choose(log).verdict()), at_most=30)


def plain(folder):
    (folder / "hyperscan.py").write_text("raise ModuleNotFoundError('hyperscan')")
    with mock.patch.dict(os.environ, PYTHONPATH=str(folder)):
        for kind, text in list(pastes())[:3]:
            block = text.encode()[:MB]
            commands = [explain(write(folder / f"{size}.log", block, size * MB)) for size in (30, 300)]
            for what, unit, most, measure in (("time", "s", 12, seconds), ("memory", "MB", 1.2, peak_megabytes)):
                small, large = map(measure, commands)
                detail = f"{small:.1f} {unit}, {large:.1f} {unit}"
                yield verdict(f"300 MB against 30, {kind}, {what}", large / small, at_most=most, detail=detail)


def main():
    holds = []
    for work in (page, plain):
        if work.__name__ in sys.argv or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                holds += work(Path(folder))
    return 0 if all(holds) else 1


if __name__ == "__main__":
    sys.exit(main())
