"""What held the memory, in each format."""

import re

import pytest
from support.reports import MEASURED, TAKEN

from gpuwhy.model.findings import Share
from gpuwhy.report import html, markdown, memory_shares, text


def bars(page):
    return re.findall(r"^ +(#*)(\.*) +([\d.]+ [GM]iB) +(<?\d+%)  (.*)$", page, re.MULTILINE)


def test_each_share_has_a_bar_to_scale_and_says_what_it_is():
    page = text.render(MEASURED)
    assert page.isascii()
    assert [row[2:] for row in bars(page)[:3]] == [
        ("48.0 GiB", "60%", "growing: history, at train.py:41"),
        ("12.0 GiB", "15%", "optimizer state"),
        ("8.0 GiB", "10%", "activations: transformer.h.*.mlp"),
    ]
    assert [len(row[0]) for row in bars(page)] == [10, 2, 2, 1, 1, 1, 1]
    assert {len(row[0] + row[1]) for row in bars(page)} == {16}
    assert re.sub(r"\x1b\[[\d;]*m", "", text.render(MEASURED, colour=True)) == page


@pytest.mark.parametrize("width", [50, 60, 80, 120])
def test_a_share_takes_one_line_at_any_width(width):
    page = text.render(MEASURED, width=width)
    assert len(bars(page)) == len(MEASURED.memory)
    assert max(map(len, page.splitlines())) <= width
    assert width < 80 or bars(page)[5][4].endswith("q_proj.lora_A")


def test_on_a_low_terminal_the_small_shares_are_summed_and_then_only_the_largest_stays():
    pages = [text.render(MEASURED, height=height) for height in range(30, 8, -1)]
    assert list(dict.fromkeys(len(bars(page)) for page in pages)) == [7, 4, 0]
    summed = next(bars(page) for page in pages if len(bars(page)) == 4)
    assert summed[-1][2:] == ("12.0 GiB", "15%", "4 smaller shares")
    assert "60% of 80.0 GiB: growing: history, at" in pages[-1]
    assert "loss.item()" in pages[-1]


def test_a_shared_page_hides_whose_folder_it_is():
    assert "| growing | history | /home/user-1/projects/summaries/experiments/long/train.py:41 | 48.0 GiB | 60% |" in (
        markdown.render(MEASURED)
    )
    assert "alice" not in html.render(MEASURED)
    assert "alice" in html.render(MEASURED, redact=False)


@pytest.mark.parametrize("render", [text.render, markdown.render, html.render, html.fragment])
def test_every_format_has_the_shares_the_module_and_the_step_only_when_known(render):
    page = render(MEASURED)
    assert page.count("optimizer state") == 1
    assert re.search(r"module(?:</span>)? transformer.h.3.mlp.*step(?:</span>)? 258", page)
    assert not re.search(f"{memory_shares.TITLE}|allocated, held by", render(TAKEN))
    assert "0 bytes" in render(MEASURED._replace(memory=(Share("other", 0),)))
