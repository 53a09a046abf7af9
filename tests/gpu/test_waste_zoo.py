"""Twenty jobs that waste their GPU and twenty healthy ones, on real libraries. They need an idle H100 and 16 cores."""

import os

import pytest
from support.waste_zoo import WasteZoo, described, on_target

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(1400)]


@pytest.fixture(scope="module")
def outcome(gpu, framework_python, tmp_path_factory):
    """The totals of one run, and a line for each job."""
    framework_python("torch")
    records = os.environ.get("GPUWHY_TEST_RECORDS")
    zoo = WasteZoo(os.path.join(records, "waste") if records else tmp_path_factory.mktemp("waste"), deadline=1300)
    return zoo.run(), "\n".join(map(described, zoo.results.values()))


@pytest.mark.parametrize(
    "target",
    [
        pytest.param("incomplete", id="every job runs as it was meant to"),
        pytest.param("planted", id="18 of 20 get the right warning and line within a minute"),
        pytest.param("healthy", id="no healthy job gets a warning"),
        pytest.param("speed_ups", id="each fix makes its job faster"),
        pytest.param("hook_faults", id="the hook has no fault"),
    ],
)
def test_target(outcome, target):
    total, lines = outcome

    assert on_target(total)[target], f"{target}: {total[target]}\n{lines}"
