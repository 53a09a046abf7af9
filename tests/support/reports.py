"""Reports made by hand, for the tests of what shows them."""

from gpuwhy.model.findings import (
    Background,
    Evidence,
    Experiment,
    Finding,
    MemorySeries,
    RankState,
    Report,
    ReportWarning,
    RuledOut,
    Share,
    Step,
    Table,
    Unchecked,
    Where,
)
from gpuwhy.model.units import GIB

OUT_OF_MEMORY = Evidence(
    "train.log",
    212,
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 79.65 GiB"
    " of which 412.00 MiB is free. Process 48113 has 71.20 GiB memory in use. Including non-PyTorch memory, this"
    " process has 8.04 GiB memory in use. If reserved but unallocated memory is large try setting"
    " PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation.",
)

TAKEN = Report(
    failed=True,
    findings=(
        Finding(
            "memory.taken",
            "likely",
            "pid 48113 (python3), not part of this job, held 71.2 of 79.6 GiB on GPU 0",
            Where(gpu=0, file="train.py", line=41),
            (OUT_OF_MEMORY, Evidence("NVML", None, "GPU 0: pid 48113 (python3) held 71.2 GiB")),
            (Step("wait for a free GPU", "gpuwhy run --gpus 1 --wait -- python train.py --config 'big model.yaml'"),),
            Step("see who holds the card", "nvidia-smi"),
        ),
        Finding("memory.sibling", "possible", "pid 48113 may be a worker of this job", Where(), (), (), None),
    ),
    warnings=(
        ReportWarning("env.typo", "CUDA_VISIBLE_DEVICSE is read by nothing; did you mean CUDA_VISIBLE_DEVICES?"),
        ReportWarning("harmless.numa", "the NUMA node message is printed by healthy jobs too"),
    ),
    ruled_out=(RuledOut("memory.exhausted", "the job itself held only 8.0 GiB"),),
    unchecked=(Unchecked("the kernel log", "reading it needs root"),),
    background=Background(
        command="python train.py --config 'big model.yaml'",
        environment=(("GPU", "NVIDIA H100 80GB HBM3"), ("driver", "580.65"), ("torch", "2.11.0+cu130")),
        memory=(
            MemorySeries(0, 80 * GIB, 48113, "python3", "outside", ((0, 40 * GIB), (20, 71 * GIB), (60, 71 * GIB))),
            MemorySeries(0, 80 * GIB, 50211, "python", "job", ((5, GIB), (15, 4 * GIB), (40, 8 * GIB), (56, 0))),
        ),
        failed_after_seconds=55,
        error=OUT_OF_MEMORY,
    ),
)

MEASURED = Report(
    failed=True,
    findings=(
        Finding(
            "memory.exhausted",
            "certain",
            "`history`, at train.py:41, holds 48.0 GiB in 258 tensors, and grew every step",
            Where(gpu=0, file="train.py", line=38, module="transformer.h.3.mlp", step=258),
            (OUT_OF_MEMORY,),
            (Step("keep numbers, not tensors: append loss.item()"),),
            None,
            kind="growth",
        ),
    ),
    memory=(
        Share("growth", 48 * GIB, "history", "/home/alice/projects/summaries/experiments/long/train.py", 41),
        Share("optimizer", 12 * GIB),
        Share("activations", 8 * GIB, "transformer.h.*.mlp"),
        Share("weights", 6 * GIB),
        Share("gradients", 4 * GIB),
        Share("activations", 3 * GIB // 2, "base_model.model.language_model.model.layers.*.self_attn.q_proj.lora_A"),
        Share("other", GIB // 2),
    ),
)

HEALTHY = Report(failed=False, warnings=TAKEN.warnings[1:])

UNEXPLAINED = Report(
    failed=True,
    unchecked=(Unchecked("FrobnicateError: the GPU said no", "gpuwhy does not know this error"),),
    background=Background(error=Evidence("train.log", 9, "FrobnicateError: the GPU said no")),
)

CHECKED = Report(
    failed=False,
    unchecked=(Unchecked("probes on GPU 1", "someone is using it"),),
    background=Background(
        tables=(Table("GPUs", ("GPU", "name", "free"), (("0", "H100", "79.1 GiB"), ("1", "H100", "3.0 GiB"))),)
    ),
)

PROVEN = Report(
    failed=True,
    findings=(
        Finding(
            "memory.preallocated",
            "certain",
            "the job passed 4 of 4 times with preallocation off, and failed 4 of 4 times without",
            Where(),
            (Evidence("experiment", None, "4 alternating pairs of cure and control"),),
            (Step("turn preallocation off"),),
            None,
        ),
    ),
    experiments=(
        Experiment("none (control)", 5, "failed the same way 5 of 5 times", "the failure reproduces"),
        Experiment("XLA_PYTHON_CLIENT_PREALLOCATE=false", 4, "passed 4 of 4 times", "JAX's pool left no room"),
    ),
    working_command="XLA_PYTHON_CLIENT_PREALLOCATE=false python train.py",
)


def cluster_report(ranks=32, first=13, per_host=8):
    states = {first: "first", ranks - 1: "missing"}
    finding = Finding(
        "code.index",
        "certain",
        f"rank {first} looked up a token id that is out of range",
        Where(host=f"dgx{first // per_host:03}", rank=first, gpu=first % per_host, file="model.py", line=88),
        (Evidence(f"logs/rank{first}.log", 5120, "Assertion `srcIndex < srcSelectDimSize` failed."),),
        (Step("check the token ids against the embedding's size"),),
        None,
    )
    grid = tuple(RankState(rank, f"dgx{rank // per_host:03}", states.get(rank, "victim")) for rank in range(ranks))
    notes = (f"{ranks - 2} ranks then lost their peer",)
    return Report(True, (finding,), background=Background(ranks=grid, notes=notes))


def everywhere(text):
    """A report with `text` in every field that can hold words from a log."""
    evidence = Evidence(text, 3, text)
    step = Step(text, text)
    where = Where(text, 1, 0, text, text, text, 2, module=text, step=7)
    finding = Finding("code.index", "likely", text, where, (evidence,), (step,), step)
    return Report(
        True,
        (finding, finding._replace(cause="code.shape", confidence="possible")),
        (ReportWarning("env.typo", text, (evidence,)), ReportWarning("harmless.numa", text, (evidence,))),
        (RuledOut("memory.taken", text),),
        (Unchecked(text, text),),
        (Experiment(text, 1, text, text),),
        text,
        Background(
            text,
            ((text, text),),
            (Table(text, (text, text), ((text, text),)),),
            (text,),
            (MemorySeries(0, GIB, 7, text, "job", ((0, 1), (1, GIB)), text, text),),
            1,
            (RankState(0, text, "first"), RankState(1, text, "victim")),
            evidence,
        ),
        memory=(Share("kept", GIB, text, text, 5),),
    )


SAMPLES = {
    "taken": TAKEN,
    "measured": MEASURED,
    "healthy": HEALTHY,
    "unexplained": UNEXPLAINED,
    "checked": CHECKED,
    "proven": PROVEN,
    "cluster": cluster_report(),
}
