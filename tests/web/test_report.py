"""What a visitor can do with an answer, and who can use the page."""

from pathlib import Path

import pytest
from support.browser import LOWEST_CONTRAST
from support.cases import FIXTURES, RECORDED

pytestmark = pytest.mark.slow

TOKEN = "hf_aB3dE5fG7hJ9kL1mN3pQ5rS7tV9wX1yZ3a"
PRIVATE = (FIXTURES / "made/oom_with_command.log").read_text().replace("/home/user", "/home/zelda")
PRIVATE = PRIVATE.replace("--resume last.ckpt", f"--resume /home/zelda/last.ckpt --hub_token {TOKEN}")
WRONG_BUILD = (RECORDED / "wrong_arch/output.log").read_text()


def is_private(text):
    return "zelda" in text or TOKEN in text


def test_a_command_is_shown_redacted_and_copied_as_it_would_run(visit):
    assert not is_private(visit.paste(PRIVATE).said())
    visit.page.get_by_role("button", name="Copy with real names").first.click()
    assert f"--resume /home/zelda/last.ckpt --hub_token {TOKEN}" in visit.clipboard()
    assert "--per_device_train_batch_size 8" in visit.clipboard()


def test_what_is_meant_for_others_is_redacted_even_while_names_are_shown(visit):
    visit.paste(PRIVATE).said()
    visit.page.check("#names")
    assert is_private(visit.said())
    _, copied = visit.reports()
    with visit.page.expect_download() as saving:
        visit.page.click("#save-report")
    for shared in (copied, Path(saving.value.path()).read_text("utf-8")):
        assert "memory.exhausted" in shared
        assert not is_private(shared)
    assert not is_private(visit.paste(PRIVATE).said())


def test_copying_on_a_site_without_https(visit):
    visit.paste(WRONG_BUILD).said()
    visit.page.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined, configurable: true})")
    visit.page.get_by_role("button", name="Copy command").click()
    visit.page.evaluate("delete navigator.clipboard")
    assert visit.clipboard() == visit.page.inner_text("#report .gw-command")


def test_advice_that_needs_the_tool_points_to_it(visit):
    visit.paste(WRONG_BUILD).said()
    assert not visit.page.is_visible("#needs-install")
    visit.page.get_by_role("button", name="cuDNN error").click()
    assert "gpuwhy run" in visit.said()
    visit.page.click("#needs-install a")
    assert "pip install ./gpuwhy-" in visit.page.inner_text(":focus")


def test_by_keyboard_alone_and_by_ear(visit):
    page, keyboard = visit.page, visit.page.keyboard
    keyboard.insert_text(WRONG_BUILD)
    reached = []
    for _ in range(5):
        keyboard.press("Tab")
        reached.append(page.inner_text(":focus-visible"))
    assert reached == ["Explain", "Choose files", "Choose folder", "Clear", "cuBLAS error on 4 ranks"]

    page.get_by_label("The job's output").press("Control+Enter")
    assert visit.verdict() == "stack.arch"
    assert "holds no code for this GPU" in page.get_by_role("status").inner_text()
    for key in ("Tab", "Tab", "Enter"):
        keyboard.press(key)
    page.get_by_role("status").get_by_text("Copied").wait_for(state="attached")
    assert visit.clipboard().startswith("<!-- gpuwhy")


def test_at_the_width_of_a_small_phone(visit, tmp_path):
    visit.page.set_viewport_size({"width": 320, "height": 568})
    log = tmp_path / ("W" * 200)
    log.write_text(PRIVATE)
    for step in [lambda: visit.choose(log), *(button.click for button in visit.page.locator(".example").all())]:
        step()
        visit.verdict()
        assert visit.page.evaluate("document.documentElement.scrollWidth") <= 320
        assert 0 < visit.page.locator("#report h1").bounding_box()["y"] < 568


@pytest.mark.parametrize(("scheme", "is_dark"), [("dark", True), ("light", False)])
def test_light_and_dark(visit, scheme, is_dark):
    visit.page.emulate_media(color_scheme=scheme)
    for text in (PRIVATE, " "):
        visit.paste(text).said()
        assert visit.page.evaluate(LOWEST_CONTRAST) >= 4.5
    red = visit.page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 50) == is_dark
