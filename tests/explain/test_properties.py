"""Seeded properties: the form of a log does not change its verdict, and no input makes a parser raise."""

import random

import pytest
from support.cases import MESSAGES, RECORDED, verdict
from support.manglings import MANGLINGS

import gpuwhy
from gpuwhy.logs import scan, skim
from gpuwhy.logs.inputs import read_text

OUTPUTS = {path.parent.name: path.read_text(errors="replace") for path in sorted(RECORDED.glob("*/output.log"))}
TEXTS = {case.title: case.text for case in MESSAGES if "intact" not in case.expects} | OUTPUTS
# What these say lies in where their lines end.
NEED_THEIR_LINES = {
    "a model's own text about an error",
    "a sweep records out-of-memory as a result",
    "a script catches the error, and says that it goes on",
    "a traceback that is logged as a warning",
    "neighbour_jax_ok",
    "nvidia-smi's CSV shows a full card",
    "a server shuts down in good order after its fatal error",
    "a pod that waited for a GPU, and got one",
}


@pytest.mark.parametrize("name", MANGLINGS)
def test_the_verdict_survives(name):
    changed = {}
    for title, text in TEXTS.items():
        if name != "lost newlines" or title not in NEED_THEIR_LINES:
            clean, mangled = (
                verdict(gpuwhy.explain(text=each)) for each in (text, MANGLINGS[name](text, random.Random(title)))
            )
            changed |= {title: (clean, mangled)} if clean != mangled else {}
    assert changed == {}


@pytest.mark.parametrize("seed", range(8))
def test_no_parser_raises_on_spliced_logs(seed):
    chance, texts = random.Random(seed), list(TEXTS.values())
    junk = ["\r", "\n", "\x00", "\x1b[", "9" * 40, "-1", "\ud800", "é", '"', " ", "٣", "²", ""]

    def piece():
        text = chance.choice(texts)
        start = chance.randrange(len(text))
        cut = text[start : start + chance.choice((20, 200, 2000))]
        return cut.replace(chance.choice("0123456789:, "), chance.choice(junk)) if chance.random() < 0.5 else cut

    for _ in range(150):
        report = gpuwhy.explain(text="x" + chance.choice(junk).join(piece() for _ in range(chance.randint(1, 6))))
        assert report.failed or not report.findings
        assert str(report)


@pytest.mark.parametrize("filler", ["", "a" * 300, "1" * 300, "a.b/" * 80, "A=b " * 80, '"(cuda: ' * 40])
def test_no_pattern_blows_up_beside_any_anchor(filler):
    """A pattern sees a window of fixed size, so only one that backtracks without bound could meet the time limit."""
    text = "".join(f"{filler}{anchor}{filler}\n" for anchor in scan.literals())
    facts = [
        fact for start in range(0, len(text), skim.WHOLE) for fact in read_text(text[start : start + skim.WHOLE], "x")
    ]
    assert len(facts) > 100


@pytest.mark.parametrize("offset", [-2000, -300, -40, 0, 50, 700])
def test_an_error_across_two_reads_keeps_its_line(offset):
    padding = "x" * 99 + "\n"
    lines = (2 * skim.CHUNK + offset) // 100
    report = gpuwhy.explain(text=padding * lines + OUTPUTS["wrong_arch"] + padding * 200)

    first = report.findings[0]
    assert (first.cause, first.where.line) == ("stack.arch", 8)
    assert first.evidence[0].line == lines + gpuwhy.explain(text=OUTPUTS["wrong_arch"]).findings[0].evidence[0].line


def test_the_one_real_error_is_found_among_hundreds_of_victims():
    def ending(rank):
        error = (
            "ValueError: bad batch"
            if rank == 300
            else "RuntimeError: [pair.cc:547] Connection closed by peer [10.0.0.7]:4980"
        )
        frames = f'[rank{rank}]:   File "train.py", line 9, in <module>\n' * 10
        return f"[rank{rank}]: Traceback (most recent call last):\n{frames}[rank{rank}]: {error}\n"

    report = gpuwhy.explain(text="".join(map(ending, range(512))))

    assert (verdict(report), report.findings[0].where.rank) == ("not_gpu", 300)
    assert "511 ranks then lost their peer" in report.background.notes


def test_the_last_of_thousands_of_errors_is_still_read():
    recovered = "WARNING: CUDA error: out of memory\nstep 1 loss 0.5\nstep 2 loss 0.4\nstep 3 loss 0.3\n" * 30_000
    assert verdict(gpuwhy.explain(text=recovered)) == "healthy"
    assert verdict(gpuwhy.explain(text=recovered + OUTPUTS["big_batch"])) == "memory.exhausted"
    assert len(read_text(recovered, "x")) < 5000
