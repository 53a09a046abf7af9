"""Each way of giving the page a log, and what it refuses."""

import gzip
import json
import shutil

import pytest
from support.cases import FIXTURES, RECORDED

pytestmark = pytest.mark.slow

OUT_OF_MEMORY, WRONG_BUILD = ((RECORDED / name / "output.log").read_text() for name in ("big_batch", "wrong_arch"))
STEP = "step 1 | loss 0.52 | lr 3.0e-04\n"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(200)
MARKUP = "\"'></pre><img src=x onerror=window.ran=1><script>window.ran=1<\\/script><b id=in>{{7*7}}"


def written(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_a_paste_is_answered_and_the_next_replaces_it(visit):
    assert visit.paste(OUT_OF_MEMORY).verdict() == "memory.exhausted"
    assert visit.paste(WRONG_BUILD).verdict() == "stack.arch"
    assert visit.page.input_value("#log") == WRONG_BUILD


def test_a_paste_into_the_box_adds_to_what_is_there(visit):
    visit.page.fill("#log", STEP)
    assert visit.paste(WRONG_BUILD).verdict() == "stack.arch"
    assert visit.page.input_value("#log") == STEP + WRONG_BUILD


def test_a_second_paste_starts_a_line_of_its_own(visit):
    visit.page.fill("#log", STEP.strip())
    assert visit.paste(WRONG_BUILD).verdict() == "stack.arch"
    assert visit.page.input_value("#log") == STEP + WRONG_BUILD


def test_a_paste_into_the_box_replaces_an_example(visit):
    visit.page.get_by_role("button", name="Out of memory").click()
    assert visit.verdict() == "memory.exhausted"
    visit.page.click("#log")
    assert visit.paste(WRONG_BUILD).verdict() == "stack.arch"
    assert visit.page.input_value("#log") == WRONG_BUILD


@pytest.mark.parametrize(("text", "is_asked"), [("cuda.is_available() returns False", True), (WRONG_BUILD, False)])
def test_a_description_is_asked_for_the_log(visit, text, is_asked):
    visit.paste(text).verdict()
    assert visit.page.is_visible("#no-failure") is is_asked


@pytest.mark.parametrize("how", ["paste", "a phone's keyboard"])
def test_megabytes_stay_out_of_the_box(visit, how):
    text = STEP * 100_000 + WRONG_BUILD
    visit.paste(text) if how == "paste" else visit.page.keyboard.insert_text(text)
    assert visit.verdict() == "stack.arch"
    assert visit.page.input_value("#log") == ""
    assert "3.2 MB" in visit.page.get_attribute("#log", "placeholder")
    visit.page.click("#explain")
    assert visit.verdict() == "stack.arch"


def test_the_examples(visit):
    verdicts = []
    for button in visit.page.locator(".example").all():
        button.click()
        verdicts.append(visit.verdict())
    assert verdicts == ["code.index", "memory.exhausted", "stack.arch", "memory.taken", "memory.exhausted"]


@pytest.mark.parametrize("name", ["job.log.gz", "job.ipynb", "windows.txt", "-", "__proto__", "журнал 1.log"])
def test_a_dropped_file(visit, tmp_path, name):
    cell = {"outputs": [{"output_type": "error", "traceback": WRONG_BUILD.splitlines()}]}
    content = {
        "job.log.gz": gzip.compress(WRONG_BUILD.encode()),
        "job.ipynb": json.dumps({"cells": [cell]}, indent=1),
        "windows.txt": WRONG_BUILD.replace("\n", "\r\n").encode("utf-16"),
    }
    assert visit.drop(written(tmp_path / name, content.get(name, WRONG_BUILD))).verdict() == "stack.arch"
    assert name in visit.page.inner_text("figcaption")


def test_a_dropped_record(visit):
    assert visit.drop(FIXTURES.parents[1] / "examples/records/list_fills_the_card").verdict() == "memory.exhausted"
    assert "all_scores" in visit.said()


def test_a_dropped_folder_of_more_files_than_a_browser_lists_at_once(visit, tmp_path):
    for rank in range(250):
        written(tmp_path / f"rank{rank}.log", WRONG_BUILD if rank == 171 else STEP)
    assert visit.drop(tmp_path).verdict() == "stack.arch"
    assert "250 files" in visit.said()
    assert "rank 171" in visit.page.inner_text(".gw-where")


def test_flight_recorder_dumps(visit):
    assert visit.choose(*FIXTURES.glob("cluster/skipped_collective/*/flight/*")).verdict() == "dist.desync"


def test_the_files_of_one_job_with_an_empty_one_and_a_screenshot(visit, tmp_path):
    files = [*(RECORDED / "big_batch").iterdir(), written(tmp_path / "shot.png", PNG)]
    assert visit.drop(*files).verdict() == "memory.exhausted"
    assert "shot.png: it is an image" in visit.said()


@pytest.mark.parametrize("order", [1, -1])
def test_two_files_of_one_name_are_both_read(visit, tmp_path, order):
    files = [written(tmp_path / "a/out.log", WRONG_BUILD), written(tmp_path / "b/out.log", STEP)]
    assert visit.choose(*files[::order]).verdict() == "stack.arch"


@pytest.mark.parametrize("text", ["", " \n\t"])
def test_nothing(visit, text):
    visit.page.fill("#log", text)
    visit.page.click("#explain")
    assert "Paste what the job printed" in visit.said()


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("shot.png", PNG, "Select the text in the terminal"),
        ("shot", PNG, "copy the text from the terminal"),
        ("empty.log", b"", "it is empty"),
        ("logs.zip", b"PK\x03\x04" + bytes(99), "unpack it"),
        ("cut.ipynb", b'{"cells": [{', "paste the failing cell's output"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_log(visit, tmp_path, name, content, why):
    assert why in visit.choose(written(tmp_path / name, content)).said()
    assert visit.page.is_visible("#problem[role=alert]")


def test_a_pasted_screenshot(visit):
    visit.page.evaluate("""async () => {
      const canvas = new OffscreenCanvas(8, 8);
      canvas.getContext("2d");
      await navigator.clipboard.write([new ClipboardItem({"image/png": await canvas.convertToBlob()})]);
    }""")
    visit.page.keyboard.press("Control+V")
    assert "That is an image" in visit.said()


@pytest.mark.parametrize("sizes", [[101], [60, 60]])
@pytest.mark.parametrize("packed", [False, True])
def test_past_the_stated_size(visit, tmp_path, sizes, packed):
    megabyte = (STEP * 40_000).encode()[:1_000_000]
    megabyte = gzip.compress(megabyte) if packed else megabyte
    files = [written(tmp_path / f"{index}.log", megabyte * size) for index, size in enumerate(sizes)]
    assert "up to 100 MB" in visit.page.inner_text("#accepted")
    assert "over 100 MB of text" in visit.choose(*files).said()
    assert "tail -n" in visit.said()
    shutil.rmtree(tmp_path)


def test_past_the_stated_number_of_files(visit, tmp_path):
    for number in range(10_001):
        (tmp_path / f"{number}.log").touch()
    assert "over 10,000 files" in visit.drop(tmp_path).said()


def test_an_empty_folder(visit, tmp_path):
    assert "That folder is empty" in visit.drop(tmp_path).said()


def test_a_checkpoint_beside_the_log_does_not_count(visit, tmp_path):
    written(tmp_path / "job.log", WRONG_BUILD)
    with open(written(tmp_path / "model.pt", b"PK\x03\x04"), "ab") as file:
        file.truncate(5 << 30)
    assert visit.drop(tmp_path).verdict() == "stack.arch"


def test_a_log_that_grew_after_it_was_chosen(visit, tmp_path):
    log = written(tmp_path / "job.log", STEP)
    visit.choose(log).said()
    log.write_text(STEP + WRONG_BUILD)
    visit.page.click("#explain")
    assert "Choose it again" in visit.said()
    assert visit.choose(log).verdict() == "stack.arch"


def test_a_log_and_its_name_stay_text(visit, tmp_path):
    name = "<img src=x onerror=window.ran=1><b id=in>.log"
    assert visit.choose(written(tmp_path / name, f"{MARKUP}\n".join(WRONG_BUILD.splitlines(True)[3:5]))).said()
    for step in (lambda: None, lambda: visit.page.check("#names")):
        step()
        assert MARKUP in visit.said()
        assert name in visit.page.inner_text("#source")
        assert visit.page.locator("img, #in").count() == 0
    assert name in visit.choose(written(tmp_path / name, "")).said()
    assert visit.page.evaluate("[window.ran, document.querySelector('img, #in')]") == [None, None]
