"""Serves the built site on loopback, and uses the page as a visitor would."""

import contextlib
import html
import http.server
import os
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

from gpuwhy.cli.main import build_parser

BUILD = Path(__file__).parents[2] / "web/build.py"
SUB_PATH = "/some one/tools/"
SETTLED = "#answer:not([hidden]), #problem:not([hidden]), #failure:not([hidden])"
PATIENCE_MS = 90_000
_PASTE = """text => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  document.dispatchEvent(new ClipboardEvent("paste", {clipboardData}));
}"""
_REPORTS = """async settled => {
  while (!document.querySelector(settled)) await new Promise(next => setTimeout(next, 2));
  document.getElementById("announcer").textContent = "";
  if (document.querySelector(settled).id != "answer") throw new Error(document.querySelector(settled).textContent);
  const report = document.getElementById("report").cloneNode(true);
  for (const button of report.querySelectorAll("button")) button.remove();
  document.getElementById("copy-report").click();
  while (document.getElementById("announcer").textContent != "Copied.") await new Promise(next => setTimeout(next, 2));
  return [report.innerHTML, await navigator.clipboard.readText()];
}"""


def build(folder, **options):
    return subprocess.run([sys.executable, BUILD, folder], capture_output=True, text=True, **options)


class _Handler(http.server.SimpleHTTPRequestHandler):
    """The least that a file host does: it knows the type of HTML alone, and sets no other header."""

    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.interfere and self.server.interfere(self):
            return
        prefix = SUB_PATH.replace(" ", "%20")
        if not self.path.startswith(prefix):
            return self.send_error(404)
        self.path = self.path.removeprefix(prefix[:-1])
        with contextlib.suppress(ConnectionError):
            super().do_GET()

    do_POST = do_GET

    def guess_type(self, path):
        return "text/html" if path.endswith(".html") else "text/plain"

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder):
    """`requests` lists what was asked for. `interfere(handler)` may answer in the host's place, and return true."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), lambda *a: _Handler(*a, directory=folder)) as server:
        server.requests, server.interfere, server.closed = [], None, threading.Event()
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.url = server.origin + SUB_PATH
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.closed.set()
        server.shutdown()


class Visit:
    def __init__(self, browser, url, **options):
        self.context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.requests, self.errors = [], []
        self.context.on("request", lambda request: self.requests.append(request.url))
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.goto(url)

    def loaded(self):
        self.page.wait_for_selector("[data-runtime=ready], [data-runtime=failed]", state="attached")
        assert not self.page.is_visible("#failure"), self.page.inner_text("#failure")
        return self

    def clear(self):
        self.page.evaluate("document.getElementById('clear').click()")

    def put_on_clipboard(self, text):
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")

    def paste(self, text):
        self.put_on_clipboard(text)
        self.page.keyboard.press("Control+V")
        return self

    def paste_at_once(self, text):
        """Without the system's clipboard, which takes longer than the answer."""
        self.page.evaluate(_PASTE, text)
        return self

    def choose(self, *paths):
        self.page.set_input_files("#folder" if Path(paths[0]).is_dir() else "#files", paths)
        return self

    def drop(self, *paths):
        """As from a file manager, so folders too."""
        session = self.context.new_cdp_session(self.page)
        dragged = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": step, "x": 100, "y": 100, "data": dragged})
        session.detach()
        return self

    def said(self):
        """The report, or what stands in its place."""
        return self.page.wait_for_selector(SETTLED).inner_text()

    def verdict(self):
        said = self.said()
        assert self.page.is_visible("#answer"), said
        return self.page.locator("#report .gw-kicker").first.inner_text().split()[-1]

    def reports(self):
        """The words of the report as shown, and the bug report as copied."""
        shown, copied = self.page.evaluate(_REPORTS, SETTLED)
        return _words(shown), copied


def of_the_command(path):
    """What `Visit.reports` should give. The command also hides the names of its own machine, so it has none here."""
    before = os.getcwd()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch("platform.node", str))
        stack.enter_context(mock.patch.dict(os.environ, HOME="/nonexistent", LOGNAME="nobody"))
        stack.callback(os.chdir, before)
        os.chdir(path.parent)
        for name in ("report.html", "report.md"):
            options = build_parser(["explain"]).parse_args(["explain", path.name, "-o", f"{folder}/{name}"])
            options.handler(options)
        page, markdown = (Path(folder, name).read_text("utf-8") for name in ("report.html", "report.md"))
    return _words(page.partition("<main>")[2].partition("</main>")[0]), markdown


def _words(markup):
    return html.unescape(re.sub(r"<[^>]*>", " ", markup)).split()
