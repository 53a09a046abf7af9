"""The page says what the command says."""

import pytest
from support.cases import FIXTURES, MESSAGES, RECORDED
from support.visiting import of_the_command

pytestmark = pytest.mark.slow

FOLDERS = [*FIXTURES.glob("cluster/*"), *FIXTURES.glob("records/*"), *RECORDED.glob("*")]
FOLDERS += FIXTURES.parents[1].glob("examples/records/*")
INPUTS = [*(each for each in FOLDERS if each.is_dir()), *FIXTURES.glob("made/*"), *RECORDED.glob("*/output.log.gz")]


@pytest.mark.parametrize(
    "path",
    sorted(each for each in INPUTS if each.name != "labels.json"),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_a_file_or_a_folder(visit, path):
    assert visit.choose(path).reports() == of_the_command(path)


def test_every_message_when_pasted(visit, tmp_path):
    for case in MESSAGES:
        (tmp_path / "pasted").write_bytes(case.text.encode())
        assert visit.paste_at_once(case.text).reports() == of_the_command(tmp_path / "pasted"), case.title
