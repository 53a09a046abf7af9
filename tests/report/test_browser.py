"""The HTML report in a real browser."""

import re

import pytest
from support.browser import LOWEST_CONTRAST, chromium
from support.reports import MEASURED, SAMPLES, TAKEN, cluster_report, everywhere

from gpuwhy.model.findings import Evidence, Report
from gpuwhy.report import html

ATTACK = (
    """"'></title></style></pre></svg><script>window.ran=1</script><img src=x onerror=window.ran=1>`<b id=in>`{{7*7}}"""
)
PAGES = {
    **{name: html.render(report) for name, report in SAMPLES.items()},
    "thousands of ranks": html.render(cluster_report(ranks=4096, first=1301)),
    "one long word": html.render(everywhere("W" * 300)),
    "sweep": html.render_each(list(SAMPLES.items())),
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    pages = []

    def show(source, width=1000, **options):
        path = tmp_path / "report.html"
        path.write_text(source, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 700}, **options)
        pages.append(page)
        page.requests = []
        page.on("request", lambda request: page.requests.append(request.url))
        page.goto(path.as_uri())
        return page

    yield show
    for page in pages:
        page.close()


def colour(locator, style="backgroundColor"):
    return [int(part) for part in re.findall(r"\d+", locator.evaluate(f"e => getComputedStyle(e).{style}"))]


def test_the_page_asks_for_nothing_but_itself_and_shows_the_verdict_first(show):
    page = show(PAGES["taken"])
    assert page.requests == [page.url]
    assert page.get_by_role("heading", level=1).bounding_box()["y"] < 120
    assert "held 71.2 of 79.6 GiB" in page.locator("header").inner_text()


@pytest.mark.slow
def test_memory_is_stacked_to_scale_with_the_failure_marked(show):
    page = show(PAGES["taken"])
    plot, outsider, job, mark = (
        page.locator(selector).bounding_box()
        for selector in (".gw-plot svg", "path.gw-outside", "path.gw-job", ".gw-failure")
    )
    assert outsider["height"] / plot["height"] == pytest.approx(71 / 80, abs=0.01)
    assert (job["y"] - plot["y"]) / plot["height"] == pytest.approx(1 / 80, abs=0.01)
    assert colour(page.locator("path.gw-job"), "fill") != colour(page.locator("path.gw-outside"), "fill")
    tick = page.get_by_text("45 s", exact=True).bounding_box()
    assert (mark["x"] - plot["x"]) / (tick["x"] + tick["width"] / 2 - plot["x"]) == pytest.approx(55 / 45, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("source", [PAGES["measured"], html.fragment(MEASURED, folded=True)], ids=["page", "cell"])
def test_the_shares_are_drawn_to_scale_and_named_for_a_screen_reader(show, source):
    row = show(source).get_by_role("row", name=re.compile(r"growing history at .*train.py:41 48.0 GiB 60%"))
    bar, track = (row.locator(selector).bounding_box() for selector in (".gw-track i", ".gw-track"))
    assert bar["width"] / track["width"] == pytest.approx(0.6, abs=0.01)


@pytest.mark.slow
def test_the_first_failure_stands_out_among_the_ranks(show):
    page = show(PAGES["cluster"])
    assert page.locator(".gw-host li").count() == 32
    assert page.locator(".gw-first-host li").all_inner_texts() == [str(rank) for rank in range(8, 16)]
    assert colour(page.get_by_label("rank 13: failed first")) != colour(page.get_by_label("rank 12: lost a peer"))


@pytest.mark.slow
def test_the_log_is_shown_around_the_evidence(show, tmp_path):
    log = tmp_path / "a.log"
    log.write_text("".join(f"line {number}\n" for number in range(1, 100)))
    page = show(html.render(Report(True, (TAKEN.findings[0]._replace(evidence=(Evidence(str(log), 50, "line 50"),)),))))
    assert page.locator(".gw-number").all_inner_texts() == [str(number) for number in range(46, 55)]
    assert page.locator("mark").all_inner_texts() == ["line 50"]


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("name", ["taken", "measured", "cluster", "unexplained", "sweep"])
def test_text_is_legible_in_light_and_dark(show, name, scheme):
    page = show(PAGES[name], color_scheme=scheme)
    assert (sum(colour(page.locator("body"))) < 200) == (scheme == "dark")
    assert page.evaluate(LOWEST_CONTRAST) >= 4.5  # WCAG's level AA


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGES)
def test_a_phone_needs_no_sideways_scrolling(show, name):
    assert show(PAGES[name], width=340).evaluate("document.documentElement.scrollWidth") <= 340


@pytest.mark.slow
def test_a_keyboard_opens_what_is_folded(show):
    page = show(PAGES["taken"])
    folded = page.get_by_text("may be a worker of this job")
    assert not folded.is_visible()
    for _ in range(10):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.tagName") == "SUMMARY":
            break
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    page.keyboard.press("Enter")
    assert folded.is_visible()


@pytest.mark.slow
@pytest.mark.parametrize(
    "render",
    [
        html.fragment,
        lambda report: html.render(report, redact=False),
        lambda report: html.render_each([(ATTACK, report)], redact=False),  # or it is hidden, as a host
    ],
)
def test_text_from_a_log_stays_text_even_with_no_security_policy(show, render):
    page = show(render(everywhere(ATTACK)), bypass_csp=True)
    assert page.locator("script, img, #in, [onerror]").count() == 0
    assert page.evaluate("window.ran") is None
    assert ATTACK in page.locator("mark").first.inner_text()


@pytest.mark.slow
def test_a_fragment_restyles_nothing_around_it_and_follows_the_notebooks_theme(show):
    notebook = '<body data-jp-theme-light="false"><main><h2>a</h2><p><code>b</code></p><ul><li>c</li></ul></main>'
    styles = """[...document.querySelectorAll("body, main *")].map(e => getComputedStyle(e))
        .map(style => [style.color, style.font, style.margin, style.padding, style.background])"""
    page = show(notebook + html.fragment(TAKEN), color_scheme="light")
    assert page.evaluate(styles) == show(notebook).evaluate(styles)
    assert sum(colour(page.locator(".gpuwhy"))) < 200
