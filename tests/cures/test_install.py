"""The words of each install command. test_resolving.py checks what they would bring."""

import shlex

import pytest

from gpuwhy.cures.install import Installer
from gpuwhy.knowledge.cuda_releases import serves
from gpuwhy.knowledge.extension_projects import PROJECTS
from gpuwhy.knowledge.wheels import torch_companion, torch_wheel_architectures

PASCAL, V100, A100, ORIN, H100, RTX_50, GB10 = (6, 1), (7, 0), (8, 0), (8, 7), (9, 0), (12, 0), (12, 1)
INDEX = "--index-url https://download.pytorch.org/whl/"
PIP = "python -m pip install"
FRAMEWORKS = ("torch", "vllm", "sglang", "jax", "tensorflow", "paddle", "cupy", "onnxruntime")


def installer(driver=None, card=None, installed=None, python="python", **more):
    """`installed` is a whole listing, as in `torch=2.7.0 vllm=0.10.1`."""
    packages = {} if installed is None else dict(each.split("=") for each in f"numpy=1.26.4 {installed}".split())
    return Installer(python, driver, [card] if card else [], **{"packages": packages, **more})


def replaced(framework, *machine, **more):
    return installer(*machine, **more).replace(framework, framework, "for this GPU")


def test_torch_keeps_its_version_and_names_only_its_installed_companions():
    step = replaced("torch", (12, 8), RTX_50, "torch=2.7.0+cu126 torchvision=0.22.0")
    assert step.command == f"{PIP} torch==2.7.0+cu128 torchvision==0.22.0+cu128 {INDEX}cu128"
    assert step.text == "replace torch with a build for this GPU"


@pytest.mark.parametrize(
    ("driver", "card", "installed", "wanted", "said"),
    [
        ((13, 0), RTX_50, "2.14.1+cu126", "2.14.1+cu130", ""),
        ((13, 0), PASCAL, "2.8.0+cu128", "2.8.0+cu126", ""),
        ((12, 2), H100, "2.11.0", "2.11.0+cu126", ""),
        ((11, 4), A100, "2.4.1+cu121", "2.4.1+cu118", ""),
        ((12, 4), A100, "1.12.1+cu102", "1.12.1+cu113", ""),
        ((13, 0), H100, "2.16.0+cpu", "2.16.0+cu132", ""),
        ((13, 2), ORIN, "2.12.0+cu130", "2.12.0+cu132", ""),
        (None, RTX_50, "2.14.1+cu126", "2.14.1+cu130", "needs driver 580"),
        ((12, 8), RTX_50, "2.14.1+cu126", "2.11.0+cu128", "installs 2.11.0, for CUDA 12.8; driver 580 or later would"),
        ((12, 8), RTX_50, "2.5.1+cu121", "2.7.1+cu128", "2.5.1 has no such wheel, so this installs 2.7.1"),
        ((13, 0), V100, "2.16.0", "2.14.1+cu126", "installs 2.14.1"),
        ((12, 4), H100, "1.13.1+cu117", "2.0.1+cu118", "extensions must then be built again"),
    ],
)
def test_the_torch_for_a_driver_and_a_card(driver, card, installed, wanted, said):
    step = replaced("torch", driver, card, f"torch={installed}")
    assert step.command == f"{PIP} torch=={wanted} {INDEX}{wanted.partition('+')[2]}"
    assert said in step.text if said else ";" not in step.text


def test_no_torch_suits_an_ancient_driver():
    assert replaced("torch", (10, 2), V100).command is None


def test_with_nothing_known_the_resolver_chooses_a_matching_set():
    step, names = replaced("torch", (12, 8), RTX_50), "torch torchvision torchaudio"
    assert step.command == f"python -m pip uninstall -y {names} && {PIP} {names} {INDEX}cu128"
    assert "is 2.11.0" in step.text


def test_companions_that_a_log_does_not_list_are_pinned_to_match():
    step = replaced("torch", (12, 8), RTX_50, packages={"torch": "2.7.1+cu126"})
    assert "torchvision==0.22.1+cu128 torchaudio==2.7.1+cu128" in step.command and "leave out" in step.text


def test_on_arm_companions_are_removed_first_and_bear_no_tag():
    command = replaced("torch", (13, 0), GB10, "torch=2.9.0+cpu torchvision=0.24.0").command
    assert (
        command
        == f"python -m pip uninstall -y torchvision && {PIP} torch==2.9.0+cu130 torchvision==0.24.0 {INDEX}cu130"
    )


def test_a_nightly_is_not_pinned():
    step = replaced("torch", (13, 0), H100, "torch=2.15.0.dev20260801+cpu")
    assert "torch==" not in step.command and "a release takes the place of 2.15.0.dev" in step.text


def test_libraries_that_overwrote_each_other_are_both_removed():
    command = replaced("torch", (12, 6), H100, "torch=2.11.0 nvidia-cudnn-cu12=9.10.2 nvidia-cudnn-cu13=9.19.0").command
    assert command.startswith("python -m pip uninstall -y nvidia-cudnn-cu12 nvidia-cudnn-cu13 && ")


@pytest.mark.parametrize(
    ("failed", "advised", "card", "index"),
    [
        ((12, 6), (), None, "cu128"),
        ((12, 1), (), None, "cu128"),
        ((13, 0), (), None, "cu126"),
        ((12, 6), [(13, 0), (13, 2)], None, "cu130"),
        ((13, 0), [(12, 8), (12, 6)], V100, "cu126"),  # 2.11 wrongly advises 12.8 for it
        ((13, 2), [(13, 5)], (13, 0), "cu135"),
    ],
)
def test_the_build_that_failed_is_not_offered_again(failed, advised, card, index):
    assert INDEX + index in replaced("torch", None, card, failed_cuda=failed, advised_cuda=advised).command


@pytest.mark.parametrize(
    ("torch", "vision", "audio"),
    [("1.10.2", "0.11.3", "0.10.2"), ("1.13.1", "0.14.1", "0.13.1"), ("2.0.1", "0.15.2", "2.0.2")],
)
def test_the_companions_of_old_releases(torch, vision, audio):
    assert (torch_companion("torchvision", torch), torch_companion("torchaudio", torch)) == (vision, audio)


@pytest.mark.parametrize(("torch", "index"), [("2.7.0+cu126", f" {INDEX}cu126"), ("2.7.0", "")])
def test_a_stray_companion_is_matched_to_the_torch_that_stays(torch, index):
    step = installer(installed=f"torch={torch} torchvision=0.25.0").rebuild("torchvision")
    assert step.command == f"{PIP} --force-reinstall --no-deps torchvision==0.22.0{index}"


@pytest.mark.parametrize("asked", ["torch", "vllm"])
def test_vllm_is_replaced_whole(asked):
    step = replaced(asked, (12, 8), H100, "torch=2.14.0 vllm=0.35.0")
    assert step.command == f"{PIP} vllm==0.19.1" and "driver 580 or later would let you keep it" in step.text


def test_sglang_is_replaced_whole():
    assert replaced("torch", (12, 8), H100, "torch=2.15.0 sglang=1.0.1").command == f"{PIP} sglang==0.5.10.post1"


def test_a_server_that_suits_keeps_its_version_and_gets_its_own_torch_back():
    command = replaced("vllm", (13, 0), H100, "torch=2.14.0+cpu vllm=0.35.0").command
    assert command == f"python -m pip uninstall -y vllm torch && {PIP} vllm==0.35.0"


def test_a_server_is_not_downgraded_on_a_guess():
    assert replaced("vllm").command.endswith("'vllm>=0.20.0'")


@pytest.mark.parametrize(
    ("framework", "installed", "wanted"),
    [
        ("tensorflow", "tensorflow=2.19.0", "'tensorflow[and-cuda]==2.19.0'"),
        ("jax", "jax=0.7.2", "'jax[cuda12]==0.7.2'"),
        ("onnxruntime", "onnxruntime-gpu=1.32.0", "'onnxruntime-gpu[cuda,cudnn]==1.26.0'"),
    ],
)
def test_cudnn_is_pinned_only_for_cards_before_turing(framework, installed, wanted):
    assert replaced(framework, (13, 0), V100, installed).command == f"{PIP} {wanted} 'nvidia-cudnn-cu12<9.11'"
    assert replaced(framework, (12, 8), A100, installed).command == f"{PIP} {wanted}"


@pytest.mark.parametrize(
    ("framework", "installed", "removed"),
    [
        ("tensorflow", "tensorflow-cpu=2.19.0", "tensorflow-cpu"),
        ("onnxruntime", "onnxruntime=1.23.0 onnxruntime-gpu=1.23.0", "onnxruntime-gpu onnxruntime"),
        ("jax", "jax=0.8.0 jax-cuda13-plugin=0.8.0 jax-cuda13-pjrt=0.8.0", "jax-cuda13-plugin jax-cuda13-pjrt"),
        ("cupy", "cupy-cuda13x=14.2.0", "cupy-cuda13x"),
        ("paddle", "paddlepaddle=3.1.0", "paddlepaddle"),
    ],
)
def test_only_a_wheel_that_is_in_the_way_is_removed(framework, installed, removed):
    removal, install = replaced(framework, (12, 8), A100, installed).command.split(" && ")
    assert removal == f"python -m pip uninstall -y {removed}"
    assert "==" + installed.split()[0].partition("=")[2] in install


def test_cupy_comes_with_its_libraries():
    assert replaced("cupy", (13, 0), H100, "cupy-cuda13x=14.2.0").command == f"{PIP} 'cupy-cuda13x[ctk]==14.2.0'"
    assert "NumPy 2" in replaced("cupy", (13, 0), H100, "cupy-cuda13x=13.6.0").text
    assert "[ctk]" not in replaced("cupy", (11, 4), A100).command


def test_a_framework_with_one_cuda_moves_on_from_the_release_that_failed():
    step = replaced("tensorflow", (13, 0), RTX_50, "tensorflow=2.17.0", failed_cuda=(12, 3))
    assert step.command == f"{PIP} --upgrade 'tensorflow[and-cuda]>=2.15.1'"


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_jetson_gets_no_desktop_wheel(framework):
    step = replaced(framework, (12, 6), ORIN)
    assert "JetPack" in step.text and (step.command is None or step.command.endswith("jp6/cu126"))
    assert replaced(framework, (11, 4), ORIN).command is None


def test_orin_runs_desktop_code_only_from_cuda_13_2():
    assert not serves(["sm_80", "sm_86"], ORIN, (13, 0)) and serves(["sm_80"], ORIN, (13, 2))
    assert serves(["sm_87"], ORIN) and serves(["compute_80"], ORIN) and serves(["sm_80"], (8, 9))
    assert [serves(torch_wheel_architectures("2.14.1", cuda), ORIN) for cuda in ((13, 0), (13, 2))] == [False, True]


def test_bitsandbytes_is_never_built_from_its_stale_source():
    assert installer(installed="torch=2.7.0+cu126").rebuild("bitsandbytes").command == (
        f"{PIP} --upgrade bitsandbytes torch==2.7.0"
    )
    assert installer().rebuild("bitsandbytes").command == f"{PIP} --upgrade --no-deps bitsandbytes"


def test_flash_attn_is_told_in_its_own_variables():
    here = installer(installed="flash-attn=2.7.4.post1+cu12torch2.6")._replace(capabilities=[(8, 6), (8, 9), H100])
    assert here.rebuild("flash-attn").command == (
        f"FLASH_ATTENTION_FORCE_BUILD=TRUE FLASH_ATTN_CUDA_ARCHS='80;90' {PIP} --force-reinstall --no-deps "
        "--no-build-isolation --no-cache-dir --no-binary flash-attn flash-attn==2.7.4.post1"
    )


def test_no_build_of_flash_attn_serves_a_v100():
    assert installer(card=V100).rebuild("flash-attn").command == "python -m pip uninstall -y flash-attn"


def test_a_name_that_may_be_a_strangers_is_not_fetched():
    assert installer().rebuild("apex").command.endswith(" git+https://github.com/NVIDIA/apex")
    assert installer(installed="fastop=1.0").rebuild("fastop").command is None


@pytest.mark.parametrize("tool", ["pip", "uv", "conda"])
@pytest.mark.parametrize("card", [None, V100, ORIN, RTX_50])
@pytest.mark.parametrize("driver", [None, (11, 4), (12, 6), (13, 2)])
def test_no_command_reinstalls_or_upgrades_dependencies(tool, card, driver):
    here = installer(driver, card, tool=tool, failed_cuda=(12, 1))
    for step in [*(here.replace(name, name, "") for name in FRAMEWORKS), *map(here.rebuild, PROJECTS)]:
        for words in map(shlex.split, (step.command or "").split(" && ")):
            assert "--force-reinstall" not in words or "--no-deps" in words
            assert "--upgrade" not in words or tool != "uv"


@pytest.mark.parametrize(
    ("setting", "command"),
    [
        ({"python": "/my env/bin/python"}, "'/my env/bin/python' -m pip install 'numpy<2'"),
        ({"python": "~/env/bin/python"}, "~/env/bin/python -m pip install 'numpy<2'"),
        ({"tool": "uv", "python": ".venv/bin/python"}, "uv pip install --python .venv/bin/python 'numpy<2'"),
        ({"tool": "conda"}, "python -m pip install 'numpy<2'"),
        (
            {"tool": "conda", "python": "/envs/a/bin/python3", "from_conda": ["numpy"]},
            "conda install -p /envs/a --freeze-installed 'numpy<2'",
        ),
        (
            {"windows": True, "python": r"python_embeded\python.exe"},
            r'python_embeded\python.exe -m pip install "numpy<2"',
        ),
        ({"windows": True, "python": r"C:\A & B\python.exe"}, r'"C:\A & B\python.exe" -m pip install "numpy<2"'),
        ({"windows": True, "python": r"C:\%TEMP%\python.exe"}, None),
        ({"python": "python\nreboot"}, None),
    ],
)
def test_the_users_own_tool_and_shell(setting, command):
    assert installer(**setting).install("numpy<2") == command


def test_what_only_conda_has_is_not_asked_of_pypi():
    assert installer(tool="conda").install("cudnn<9.11", "ninja") == (
        f"conda install --freeze-installed -c conda-forge 'cudnn<9.11' && {PIP} ninja"
    )
    assert installer().install("cudnn") is None


def test_conda_removes_the_torch_that_it_installed():
    command = replaced("torch", (12, 4), H100, "pytorch=2.4.1 torchvision=0.19.1", tool="conda").command
    assert command.startswith(f"conda remove --force pytorch torchvision && {PIP} torch==2.4.1+cu124 ")


def test_variables_on_windows():
    command = installer(card=H100, windows=True).rebuild("xformers").command
    assert command.startswith(f'set "FORCE_CUDA=1" && set "TORCH_CUDA_ARCH_LIST=9.0" && {PIP} ')


@pytest.mark.parametrize("framework", ["tensorflow", "jax", "vllm", "sglang"])
def test_what_has_no_gpu_build_for_windows(framework):
    step = replaced(framework, windows=True)
    assert step.command is None and "WSL 2" in step.text
