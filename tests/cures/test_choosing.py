"""The cure follows from the phase, the program, the platform and the message."""

import re

import pytest

import gpuwhy
from gpuwhy.diagnosis.incident import incident_of
from gpuwhy.diagnosis.job_phase import phase_of
from gpuwhy.logs.inputs import read_text

FULL = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {wanted} GiB. GPU 0 has a total capacity of "
    "23.64 GiB of which 1.00 GiB is free. Including non-PyTorch memory, this process has 22.60 GiB memory in use. Of "
    "the allocated memory {tensors} GiB is allocated by PyTorch, and {spare} GiB is reserved by PyTorch but "
    "unallocated."
)
FORWARD = "torch/nn/modules/linear.py:forward"
TRAINER = "transformers/trainer.py:"


def log(*calls, error=FULL, lead="", wanted=2, spare=0.1, root="/env/lib/python3.11/site-packages/"):
    """A call in a package is `path.py:function`, and one of the job's own is only its function."""
    frames = [("train.py", "<module>")]
    frames += [(root + call).rsplit(":", 1) if ":" in call else ("train.py", call) for call in calls]
    shown = "".join(f'  File "{file}", line 7, in {function}\n' for file, function in frames)
    message = error.format(wanted=wanted, tensors=22 - spare, spare=spare)
    return f"{lead}\nTraceback (most recent call last):\n{shown}{message}\n"


def first(text):
    return gpuwhy.explain(text=text).findings[0]


def advice(text, most=2):
    return " | ".join(f"{step.text} {step.command or ''}" for step in first(text).fix[:most])


@pytest.mark.parametrize(
    ("calls", "phase"),
    [
        ([FORWARD], "forward"),
        (["torch/_tensor.py:backward", "torch/utils/checkpoint.py:recompute_fn", FORWARD], "backward"),
        (["torch/optim/adam.py:step"], "optimizer"),
        (["torch/optim/adam.py:step", "training_step", FORWARD], "forward"),  # Lightning's closure
        (["transformers/modeling_utils.py:from_pretrained"], "loading"),
        (["torch/nn/modules/module.py:to", "torch/nn/modules/module.py:_apply"], "loading"),
        (["torch/serialization.py:load"], "resuming"),
        ([TRAINER + "_load_optimizer_and_scheduler"], "resuming"),
        ([TRAINER + "_maybe_log_save_evaluate", TRAINER + "evaluate", FORWARD], "evaluation"),
        ([TRAINER + "_maybe_log_save_evaluate", TRAINER + "_save_checkpoint"], "saving"),
        (["test", "torch/_tensor.py:backward"], "backward"),
        (["transformers/generation/utils.py:generate", FORWARD], "generating"),
        (["comfy/sd.py:decode", FORWARD], "decoding"),
        (["comfy/sd.py:encode_from_tokens", FORWARD], "forward"),
        (["main"], "unknown"),
    ],
)
def test_the_phase_is_read_from_the_frames(calls, phase):
    assert phase_of(incident_of(read_text(log(*calls), "log"))) == phase


@pytest.mark.parametrize(
    ("text", "kind", "cure"),
    [
        (log(FORWARD), "activations", "lower the batch"),
        (log(FORWARD, wanted=0.5).replace("1.00 GiB is free", "0.10 GiB is free"), None, "lower the batch"),
        (log(FORWARD, wanted=90), "one_tensor", "90.0 GiB does not fit on the card"),
        (log(FORWARD, spare=6), "fragmentation", "expandable_segments:True"),
        (log("torch/optim/adam.py:step"), "optimizer", "8bit"),
        (log("torch/nn/modules/module.py:_apply"), "weights", "weights alone"),
        (log("torch/serialization.py:load"), None, "map_location"),
        (log("validate", FORWARD), None, "no_grad"),
    ],
)
def test_each_way_of_running_out_has_its_kind_and_cure(text, kind, cure):
    assert first(text).kind == kind
    assert cure in advice(text, 1)


@pytest.mark.parametrize(
    "lead",
    [
        "$ python train.py --per_device_train_batch_size 1",
        "Namespace(lr=0.1, batch_size=1, epochs=3)",
        "  Instantaneous batch size per device = 1",
    ],
)
@pytest.mark.parametrize("calls", [[FORWARD], [TRAINER + "training_step", FORWARD], ["main"]])
def test_no_smaller_batch_is_advised_at_batch_one(lead, calls):
    smaller = r"(?:lower|smaller)[^;|]{0,30}batch"
    assert not re.search(smaller, advice(log(*calls, lead=lead), 4))
    assert re.search(smaller, advice(log(*calls, lead=lead.replace("1", "8")), 1))


def test_a_batch_that_was_only_printed_gets_its_number_and_no_command():
    text = log(FORWARD, lead="$ python train.py --lr 1\nNamespace(lr=1, batch_size=8)")
    assert first(text).fix[0] == ("lower the batch from 8 to 4", None)


def test_what_the_job_does_already_is_not_advised():
    calls, lead = [TRAINER + "training_step", FORWARD], "$ python train.py --per_device_train_batch_size 8"
    assert "checkpointing=True" in advice(log(*calls, lead=lead), 4)
    assert "checkpointing=True" in advice(log(*calls, lead=f"{lead} --gradient_checkpointing False"), 4)
    assert "checkpointing=True" not in advice(log(*calls, lead=f"{lead} --gradient_checkpointing"), 4)
    assert "checkpointing=True" not in advice(log(calls[0], "torch/utils/checkpoint.py:checkpoint", FORWARD), 4)


def test_the_allocators_other_options_are_kept_and_one_that_is_set_is_not_advised():
    lead = "$ PYTORCH_CUDA_ALLOC_CONF={} python train.py"
    step = first(log(FORWARD, spare=6, lead=lead.format("garbage_collection_threshold:0.8"))).fix[0]
    assert step.command == lead[2:].format("garbage_collection_threshold:0.8,expandable_segments:True")
    assert "allocator" not in advice(log(FORWARD, spare=6, lead=lead.format("expandable_segments:True")), 4)


def test_expandable_segments_are_not_advised_where_tensors_pass_between_processes():
    said = advice(log("vllm/v1/worker/gpu_worker.py:execute_model", FORWARD, spare=6), 4)
    assert "max_split_size_mb" in said and "expandable" not in said


def test_a_finished_program_gets_its_own_settings_and_no_code():
    said = advice(log("comfy/samplers.py:sample", FORWARD, root="/opt/ComfyUI/"), 4)
    assert "vram" in said and "no_grad" not in said


def test_a_report_that_puts_its_frames_after_the_message_is_read():
    frames = '  File "/opt/ComfyUI/comfy/sd.py", line 7, in decode\n    x = f(x)\n'
    text = f"Error occurred when executing X:\n\n{FULL.format(wanted=2, tensors=22, spare=0.1)}\n\n{frames}"
    assert phase_of(incident_of(read_text(text, "log"))) == "decoding"


def test_an_environment_named_after_a_program_is_not_that_program():
    root = "/opt/conda/envs/{}/lib/python3.11/site-packages/"
    assert advice(log(FORWARD, root=root.format("verl")), 4) == advice(log(FORWARD, root=root.format("work")), 4)


def test_a_flag_is_added_only_to_the_programs_own_command():
    error = (
        "ValueError: The model's max seq len (32768) is larger than the maximum number of tokens that can be stored "
        "in KV cache (21600). Try increasing `gpu_memory_utilization` or decreasing `max_model_len`"
    )
    calls = ["vllm/worker/worker.py:initialize_cache"]
    served = first(log(*calls, error=error, lead="$ vllm serve m --max_model_len=32768 --port 1")).fix[0]
    scripted = first(log(*calls, error=error, lead="$ python train.py --port 1")).fix[0]
    assert served.command == "vllm serve m --max_model_len=21600 --port 1"
    assert "21600" in scripted.text and scripted.command is None


@pytest.mark.parametrize(
    ("lead", "root", "command"),
    [
        ("", "/env/", "python -m pip install scikit-learn"),
        ("$ uv run train.py", "/env/", "uv pip install --python python scikit-learn"),
        ("$ poetry run python train.py", "/env/", "poetry run python -m pip install scikit-learn"),
        ("$ /opt/a/bin/python train.py", "/env/", "/opt/a/bin/python -m pip install scikit-learn"),
        ("", "/opt/a/lib/python3.11/site-packages/", "/opt/a/bin/python -m pip install scikit-learn"),
        ("", "/home/ada/.local/lib/python3.11/site-packages/", "python -m pip install scikit-learn"),
        ("$ docker run -it image python train.py", "/env/", None),
        ("", "D:\\App\\python_embeded\\Lib\\", "D:\\App\\python_embeded\\python.exe -m pip install scikit-learn"),
    ],
)
def test_a_package_is_installed_with_the_users_tool(lead, root, command):
    text = log("tool.py:<module>", error="ModuleNotFoundError: No module named 'sklearn'", lead=lead, root=root)
    assert first(text).fix[0].command == command


def test_a_name_that_only_the_log_vouches_for_is_not_installed():
    step = first(log(error="ModuleNotFoundError: No module named 'evil_twin'")).fix[0]
    assert "evil_twin" in step.text and step.command is None


@pytest.mark.parametrize(
    ("lead", "command"),
    [
        ("", "export CUDA_LAUNCH_BLOCKING=1"),
        ("Cell In[3], line 1", "%env CUDA_LAUNCH_BLOCKING=1"),
        ("GPU: AMD Instinct MI300X", "export HIP_LAUNCH_BLOCKING=1"),
    ],
)
def test_a_variable_is_set_in_the_platforms_own_way(lead, command):
    error = "Indexing.cu:1: block: [1,0,0], thread: [0,0,0] Assertion `srcIndex < srcSelectDimSize` failed."
    assert command in advice(f"{lead}\n{error}", 4)


@pytest.mark.parametrize(("share", "is_raised"), [("0.5", True), ("0.99", False)])
def test_a_setting_is_never_moved_the_wrong_way(share, is_raised):
    error = "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 74 bytes."
    text = log("jax/_src/api.py:f", error=error, lead=f"$ XLA_PYTHON_CLIENT_MEM_FRACTION={share} python train.py")
    assert ("XLA_PYTHON_CLIENT_MEM_FRACTION=0.95 python train.py" in advice(text, 4)) == is_raised


@pytest.mark.parametrize(("call", "is_replaced"), [("spconv/pytorch/ops.py:conv", False), (FORWARD, True)])
def test_pytorch_is_not_removed_for_an_extensions_kernel(call, is_replaced):
    error = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    assert ("pip uninstall -y torch" in advice(log(call, error=error), 4)) == is_replaced


@pytest.mark.parametrize(
    ("given", "wanted"), [("-c 8192", "-c 4096"), ("--ctx-size 0", "--ctx-size 4096"), ("-c 2k", None)]
)
def test_a_context_is_halved_in_the_spelling_that_it_has(given, wanted):
    error = "ggml_backend_cuda_buffer_type_alloc_buffer: allocating 9 MiB on device 0: cudaMalloc failed: out of memory"
    steps = first(f"$ llama-server -m m.gguf {given}\n{error}").fix
    command = next(step.command for step in steps if "shorten the context: halve" in step.text)
    assert command == (wanted and f"llama-server -m m.gguf {wanted}")


def test_a_folder_named_after_a_program_is_not_that_program():
    assert "num_ctx" not in advice(log(FORWARD, lead="$ python train.py --models /data/ollama -o ollama"), 4)


def test_slurms_memory_is_doubled():
    text = "$ srun --mem 16G python train.py\nslurmstepd: error: Detected 1 oom_kill event in StepId=8.0."
    assert first(text).fix[0].command == "srun --mem 32G python train.py"


def test_an_earlier_error_does_not_give_the_cure_for_an_ordinary_one():
    text = log(error="KeyError: 'labels'", lead="CondaError: Run 'conda init' before 'conda activate'")
    assert "conda" not in advice(text, 4)


def test_a_mistake_that_pytorch_only_passes_on_is_the_users_to_mend():
    error = "TypeError: Net.forward() got an unexpected keyword argument 'mask'"
    assert "does not fit" not in advice(log("torch/nn/modules/module.py:_call_impl", error=error), 4)


def test_the_cuda_of_a_build_is_not_taken_for_its_version():
    lead = "CUDA used to build PyTorch: 10.2\nGPU 0: NVIDIA GeForce RTX 3090"
    error = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    assert "10.2" not in advice(log(error=error, lead=lead))


def test_an_error_inside_a_library_is_not_the_users_line_to_mend():
    text = log("somelib/core.py:build", error="ValueError: bad layout").replace("train.py", "/env/bin/somelib")
    assert "somelib was given" in advice(text) and "fix the error" not in advice(text)
    assert "fix the error at train.py:7" in advice(log(error="ValueError: bad layout"))


@pytest.mark.parametrize(
    ("file", "setting"),
    [
        ("/tmp/ipython-input-123.py", "%env CUDA_LAUNCH_BLOCKING=1"),
        ("/tmp/input-123.py", "export CUDA_LAUNCH_BLOCKING=1"),
        ("C:\\work\\train.py", "in cmd.exe; in PowerShell"),
    ],
)
def test_a_variable_is_set_in_the_way_of_the_jobs_shell(file, setting):
    error = "RuntimeError: CUDA error: device-side assert triggered"
    report = gpuwhy.explain(text=f'Traceback (most recent call last):\n  File "{file}", line 3, in <module>\n{error}\n')
    shown = " ".join(str(report).split())
    assert setting in shown
    assert ("cmd.exe" in shown) is file.startswith("C:")
