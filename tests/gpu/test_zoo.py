"""Thirty failing jobs and ten healthy ones, on real libraries. They need an idle card of 80 GB, and hydra and click."""

import os

import pytest
from support import zoo_scoring
from support.zoo import Zoo, described

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def outcome(gpu, framework_python, tmp_path_factory):
    """The totals of one run, and a line for each job."""
    framework_python("torch")
    records = os.environ.get("GPUWHY_TEST_RECORDS")
    zoo = Zoo(os.path.join(records, "zoo") if records else tmp_path_factory.mktemp("zoo"), deadline=1100)
    return zoo.run(), "\n".join(map(described, zoo.results.values()))


@pytest.mark.parametrize(
    "target",
    [
        pytest.param("incomplete", id="every job runs as it was meant to"),
        pytest.param("ledger", id="the ledger explains 95% of the allocated bytes"),
        pytest.param("culprit", id="the culprit is named in 9 of 10"),
        pytest.param("cure", id="the cure really runs for 8 of 10"),
        pytest.param("most_runs", id="prove takes at most five runs"),
        pytest.param("healthy", id="every healthy job is unchanged and silent"),
        pytest.param("hook_faults", id="the hook has no fault"),
    ],
)
def test_target(outcome, target):
    total, lines = outcome

    assert zoo_scoring.on_target(total)[target], f"{target}: {total[target]}\n{lines}"
