"""Loading, failing to load, and the policy that keeps a log in the browser."""

import threading

import pytest
from support.cases import RECORDED
from support.visiting import serving

pytestmark = pytest.mark.slow

OUT_OF_MEMORY, WRONG_BUILD = ((RECORDED / name / "output.log").read_text() for name in ("big_batch", "wrong_arch"))
FROM_ANYWHERE = """async url => {
  const tries = [
    () => new Promise(end => {
      const request = new XMLHttpRequest();
      request.onloadend = end;
      request.open("POST", url + "xhr");
      request.send("log");
    }),
    () => (self.WorkerGlobalScope?.prototype ?? self).fetch.call(self, url + "fetch", {mode: "no-cors"}),
    () => import(url + "import"),
    () => new Promise(end => new WebSocket(url.replace("http", "ws") + "socket").onerror = end),
  ];
  await Promise.allSettled(tries.map(async attempt => attempt()));
}"""
FROM_MARKUP = """async url => {
  document.body.insertAdjacentHTML("beforeend", `<img src="${url}img"><iframe name=f src="${url}frame"></iframe>
    <link rel=stylesheet href="${url}style"><p style="background: url(${url}background)">.</p>
    <object data="${url}object"></object><form id=out target=f action="${url}form"></form><base href="${url}">`);
  await new Promise(end => setTimeout(end, 500));
  document.getElementById("out").submit();
  await new Promise(end => setTimeout(end, 500));
  return document.baseURI == url;
}"""
NOTE_WHAT_IS_SHOWN = """() => {
  const report = document.getElementById("report");
  window.shown = new Set();
  new MutationObserver(() => shown.add(report.querySelector(".gw-id")?.textContent)).observe(report, {childList: true});
}"""


def answering(name, status, body=b""):
    def interfere(handler):
        if name in handler.path:
            handler.send_response(status)
            handler.end_headers()
            handler.wfile.write(body)
        return name in handler.path

    return interfere


def test_a_paste_during_the_download_is_answered_after_it(arrive, host):
    released = threading.Event()
    host.interfere = lambda handler: ".wasm" in handler.path and not released.wait(60)
    visit = arrive()
    visit.page.wait_for_selector("text=/Downloading gpuwhy: [1-9]/")
    assert 0 < visit.page.eval_on_selector("progress", "bar => bar.value") < 0.7
    visit.paste(OUT_OF_MEMORY).paste(WRONG_BUILD)
    assert "as soon as" in visit.page.get_by_role("status").inner_text()
    released.set()

    assert visit.verdict() == "stack.arch"
    assert len(visit.requests) > 10
    assert [url for url in visit.requests if not url.removeprefix("blob:").startswith(host.origin + "/")] == []
    assert all("/runtime/" in path for path in host.requests[1:])


def test_a_failed_load_says_why_and_can_be_tried_again(arrive, host):
    host.interfere = answering(".wasm", 404)
    visit = arrive()
    assert "if the site was updated, reload" in visit.said()
    for interfere, why in [(answering(".whl", 503), "answered 503"), (answering(".zip", 200, b"<html>"), "damaged")]:
        host.interfere = interfere
        visit.paste(WRONG_BUILD)
        assert why in visit.said()
    host.interfere = None
    visit.page.get_by_role("button", name="Try again").click()
    assert visit.verdict() == "stack.arch"


def test_a_newer_question_supersedes_an_older_even_one_that_never_ends(arrive):
    visit = arrive().loaded()
    visit.page.evaluate(NOTE_WHAT_IS_SHOWN)
    visit.paste_at_once("step 1 | loss 0.5\n" * 100_000 + OUT_OF_MEMORY).paste_at_once(WRONG_BUILD)
    assert visit.verdict() == "stack.arch"
    assert visit.page.evaluate("[...shown].filter(Boolean)") == ["stack.arch"]

    visit.page.workers[-1].evaluate("void (onmessage = () => { for (;;); })")
    visit.paste_at_once(WRONG_BUILD)
    assert "Reading the pasted text" in visit.page.inner_text("#status-text")  # so the page itself is not held up
    assert visit.paste_at_once(OUT_OF_MEMORY).verdict() == "memory.exhausted"


def test_a_crash_is_said_and_the_next_question_answered(arrive):
    visit = arrive()
    assert "gpuwhy stopped" in visit.paste_at_once('{"cells": ' + "[" * 200_000).said()  # too deep for the stack
    assert visit.page.get_by_role("button", name="Try again").is_visible()
    assert visit.paste_at_once(WRONG_BUILD).verdict() == "stack.arch"


def test_opened_from_a_file(arrive, site):
    assert "python -m http.server" in arrive((site / "index.html").as_uri()).said()


@pytest.mark.parametrize("has_policy", [True, False])
def test_the_policy_stops_requests_to_another_origin(arrive, host, site, tmp_path, has_policy):
    """Without it, each of them arrives."""
    index = (site / "index.html").read_bytes()
    page = answering("/", 200, index if has_policy else index.replace(b"Content-Security-Policy", b"Nothing"))
    host.interfere = lambda handler: page(handler) if handler.path.endswith("/") else host.closed.wait()
    visit = arrive()
    visit.page.wait_for_selector("text=Downloading")  # so the worker runs
    with serving(tmp_path) as other:
        visit.page.evaluate(FROM_ANYWHERE, f"{other.origin}/page-")
        visit.page.workers[0].evaluate(FROM_ANYWHERE, f"{other.origin}/worker-")
        has_moved_base = visit.page.evaluate(FROM_MARKUP, f"{other.origin}/")
    ways = {f"/{place}-{way}" for place in ("page", "worker") for way in ("xhr", "fetch", "import", "socket")}
    ways |= {"/img", "/frame", "/style", "/background", "/object", "/form"}
    assert {path.rstrip("?") for path in other.requests} == (set() if has_policy else ways)
    assert has_moved_base != has_policy
