import pytest
from support.hooked_jobs import Jobs


@pytest.fixture
def jobs(framework_python, tmp_path, request):
    """On plain PyTorch; or, given "transformers", where Lightning, Hydra, click and JAX are too."""
    return Jobs(framework_python(getattr(request, "param", "torch")), tmp_path)
