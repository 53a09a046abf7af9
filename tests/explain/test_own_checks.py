"""Errors in which a job's own code, or PyTorch on the CPU, refuses a value."""

import pytest

import gpuwhy

TRACEBACK = 'Traceback (most recent call last):\n  File "/app/train.py", line 9, in <module>\n    main()\n'


@pytest.mark.parametrize(
    ("error", "is_of_a_number"),
    [
        ("AssertionError: loss is not finite", True),
        ("RuntimeError: loss became infinite at step 4", True),
        ("FloatingPointError: non-finite gradient norm", True),
        ("ValueError: grad_accum is not supported with infinite dataloaders", False),
        ("RuntimeError: loss wrapper caused infinite recursion", False),
    ],
)
def test_infinite_is_not_always_said_of_a_number(error, is_of_a_number):
    assert (gpuwhy.explain(text=TRACEBACK + error).findings[0].cause == "code.numeric") == is_of_a_number


def test_no_number_of_classes_makes_room_for_a_negative_label():
    finding = gpuwhy.explain(text=TRACEBACK + "IndexError: Target -1 is out of bounds.").findings[0]
    fixes = " ".join(step.text for step in finding.fix)
    assert "ignore_index=-1" in fixes and "exceed -1" not in fixes
