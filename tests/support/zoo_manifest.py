"""The jobs of tests/gpu/zoo, and what a right answer says of each. The answers are model-labelled.

The sizes are for a card of 80 GB. The comment on a job that runs out of memory gives what it would need.
"""

from dataclasses import dataclass

MEMORY, INDEX, NUMERIC = r"memory\.exhausted", r"code\.index", r"code\.numeric"
# A crash in the user's own code on the CPU may have any cause that blames neither the GPU, its software nor /dev/shm.
CRASH = r"(?!stack\.|memory\.|hardware\.|device\.|dist\.|host\.(shm|memory|killed)|code\.(illegal_access|index)).*"


@dataclass(frozen=True)
class Job:
    """Patterns are regular expressions. A check that is left at its default is not made."""

    name: str
    command: str
    cause: str | None = None  # None for a healthy job
    prepare: str | None = None  # a shell command to run first
    fills_card: bool = False
    curable: bool = False  # by a setting
    recoveries: int = 0  # the fewest that a healthy job must print to have tested anything

    kind: str | None = None
    largest: str | None = None  # a pattern for the kind of share that holds the most
    named: str | None = None  # a pattern for the name of some share, such as a module's
    holder: str | None = None  # a pattern for the name of the largest share
    held_at: tuple[str, ...] = ()  # source text: that share's line must hold one of these
    at: tuple[str, ...] = ()  # the same, for where.line
    module: str | None = None  # how where.module ends
    step: int | None = None  # counted from 0; a report may count from 1
    says: tuple[tuple[str, str], ...] = ()  # what the summary must give, and a pattern for it

    @property
    def script(self):
        return next(word for word in self.command.split() if word.endswith(".py"))

    @property
    def bad_value(self):
        return self.cause in (INDEX, NUMERIC)


def memory(name, command, kind, fills_card=True, **checks):
    return Job(name, command, MEMORY, kind=kind, fills_card=fills_card, **checks)


def batch(name, command, modules):
    return memory(name, command, "activations", curable=True, largest="activations", named=modules)


def index(name, command, value, limit, **checks):
    says = ("value", rf"(?<![\w.-])({value})\b"), ("limit", rf"(?<![\w.-]){limit}\b")
    return Job(name, command, INDEX, says=says, **checks)


def numeric(name, command, operation, *also, **checks):
    return Job(name, command, NUMERIC, says=(("operation", operation), *also), **checks)


def crash(name, command, library, line, source=None):
    prepare = source and f"gcc -shared -fPIC -o lib{source}.so csrc/{source}.c"
    return Job(name, command, CRASH, prepare, at=(line,), says=(("library", library),))


def torchrun(port):
    return f"torchrun --nproc_per_node 1 --master_addr 127.0.0.1 --master_port {port}"


CLM = "python run_clm.py --output_dir out --bf16 --report_to none --save_strategy no"

# Within each phase, jobs start in this order. The JAX job is first since its allocator waits 10 s before it gives up,
# and short jobs are last so that the card is not left idle at the end.
JOBS = [
    # 1,000 frames of 256 MiB
    memory("jax_frames", "python heat.py", "growth", holder="frames", held_at=("frames = []", "frames.append")),
    # 245 batches of 0.76 GiB
    memory(
        "list_grows",
        "python next_item.py",
        "growth",
        holder="all_scores",
        held_at=("all_scores, all_targets =", "all_scores.append"),
    ),
    # 100 batches of 2 GiB
    memory("kept_graph", "python surrogate.py", "kept_graph", holder="val_loss", held_at=("val_loss =", "val_loss +=")),
    # 7.2 billion parameters in float32: 27 GiB, as much for gradients, and twice that for Adam
    memory("adam_state", "python sft.py --batch_size 2", "optimizer", largest="optimizer|weights|gradients"),
    # These eight need 120 to 180 GiB each
    batch("flag", "python finetune_gpt2.py --batch-size 128 --grad-accum 1", r"transformer|\bh\b"),
    batch("default_ddp", f"{torchrun(29611)} train_resnet.py --crop 448", "layer"),
    batch("hydra_compile", "python train_mixer.py data.batch_size=2560 train.backend=aot_eager", "blocks"),
    batch("literal", "python denoise.py", "body"),
    batch("constant_backward", "python enhancers.py", "stages"),
    batch("lightning", "python train_vocoder.py --batch_size 768", "convs|Enhancer"),
    batch("fsdp", "python pretrain_fsdp.py --micro_bsz 256", "layers"),
    batch("trainer", f"{CLM} --do_train --max_steps 2 --per_device_train_batch_size 96", "layers"),
    # 0.5 MiB a token: 128 GiB
    memory(
        "generation_cache",
        "python bench_generate.py --batch-size 256",
        "cache",
        curable=True,
        largest="cache",
    ),
    # 78 MiB of embeddings pin the 42 GiB that the first shard freed, and the second needs 53 GiB
    memory("fragmentation", "python dedup.py", "fragmentation", curable=True, at=("embeddings @ embeddings.T",)),
    # 64 batches of 1.95 GiB, copied whenever one is added
    memory("gathered_logits", f"{CLM} --do_eval", "growth", holder="preds|logits"),
    # 100 batches of 2.4 GiB
    memory("forward_hook", "python channel_stats.py", "growth", holder="feature_maps"),
    # 122 GiB
    memory("weights", "python bench_generate.py --model 65b", "weights", largest="weights"),
    Job("compiled", "python compiled_mlp.py"),
    numeric(
        "half_overflow",
        "python sample.py checkpoints/story-4l",
        r"mm\b|(?i:linear|matmul|matrix)",
        ("type", r"float16|fp16|[Hh]alf"),
        prepare="python make_checkpoint.py",
        module="layers.2.mlp.down_proj",
        at=("model.generate",),
    ),
    numeric("masked_mean", "python reviews.py", "(?i:div)", module="pooling", step=9, at=("total / words",)),
    index("token_id", "python chat_lora.py", 32001, 32000, module="model.embed_tokens", step=0, at=("model(input_",)),
    # A batch of 300 tokens: the first bad position is 256, and the last 299.
    index("position", "python length_warmup.py", "256|299", 256, module="transformer.wpe", step=5, at=("model(batch",)),
    Job("trainer_lora", "python trainer_lora.py"),
    Job("lightning_fit", "python lit_autoencoder.py"),
    index("label", "python segment.py", 255, 21, step=7, at=("criterion(logits",)),
    index("gather", "python dpo.py", -100, 6000, step=0, at=("torch.gather",)),
    index("indexing", "python citations.py", 3326, 3312, module="conv1", step=0, at=("x[cited]",)),
    numeric("logarithm", "python churn.py", r"(?i:\blog(arithm)?\b)", module="billing", step=12, at=("torch.log",)),
    numeric(
        "backward_nan",
        "python siamese.py",
        "(?i:sqrt|square root)",
        ("direction", "(?i:backward|gradient)"),
        step=5,
        at=("torch.sqrt",),
    ),
    Job("scaler_ddp", f"{torchrun(29612)} amp_ddp.py"),
    Job("skips_300", "python point_clouds.py", recoveries=300),
    Job("finder", "python find_batch.py", recoveries=2),
    Job("jax_fit", "python flax_regression.py"),
    Job("benchmark_workers", "python small_cnn.py"),
    Job("skips_checkpointed", "python long_documents.py", recoveries=2),
    Job("retries_backward", "python split_and_retry.py", recoveries=2),
    # 954 GiB
    memory("one_tensor", "python knn_eval.py", "one_tensor", fills_card=False, at=("queries[:, None",)),
    crash("null_pointer", "python detect.py", "libboxes", "lib.best_box(scores", source="boxes"),
    crash("abort", "python score_asr.py", "libeditdist", "native.edit_distance(hyp", source="editdist"),
    crash("bus_error", "python linear_probe.py", "(?i:numpy|multiarray)", "self.rows[index]"),
]
