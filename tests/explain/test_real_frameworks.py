"""Errors provoked in real CPU builds, so that a change in their wording is noticed."""

import os
import subprocess

import pytest
from support.cases import verdict

import gpuwhy

PROGRAMS = [
    ("torch", "torch.ones(1).cuda()", "stack.cpu_build"),
    ("torch", "torch.nn.Linear(3, 3)(torch.ones(2, 4))", "code.shape"),
    ("torch", "torch.nn.Embedding(3, 3)(torch.tensor([7]))", "code.index"),
    ("torch", "torch.multinomial(torch.full((3,), float('nan')), 1)", "code.numeric"),
    ("torch", "torch.empty(1 << 50)", "host.memory"),
    ("torch", "torch.save(torch.ones(1 << 20), '/dev/full')", "host.disk"),
    ("torch", "torch.distributed.init_process_group('gloo')", "dist.rendezvous"),
    ("tensorflow", "tensorflow.gather([1.0], [5])", "code.index"),
    ("tensorflow", "tensorflow.ones((2, 3)) @ tensorflow.ones((2, 3))", "code.shape"),
    ("tensorflow", "print(tensorflow.ones(3))", "healthy"),
    ("paddle", "paddle.set_device('gpu')", "stack.cpu_build"),
    ("paddle", "{}['batch']", "not_gpu"),
]


@pytest.mark.parametrize(("module", "line", "cause"), PROGRAMS)
def test_a_real_error(framework_python, module, line, cause):
    program = [framework_python(module), "-c", f"import {module}\n{line}"]
    variables = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(program, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=variables)
    if "No CUDA GPUs" in done.stdout or "Found no NVIDIA driver" in done.stdout:
        pytest.skip("needs a build without CUDA")
    assert verdict(gpuwhy.explain(text=done.stdout)) == cause, done.stdout
