"""What a setting does for memory, by the names that people give such settings, and its leaner values."""

import re
from typing import Literal

from gpuwhy.knowledge.settings import TRAINING_BATCH

Role = Literal[
    "batch", "accumulation", "eval_accumulation", "length", "dimension", "checkpointing", "attention", "offload",
    "precision", "dtype", "optimizer", "adapter", "quantise", "allocator", "foreach",
]  # fmt: skip
Side = Literal["training", "evaluation"]

_SIDE_WORD = r"(?:train(?:ing)?|eval(?:uation)?|val(?:id(?:ation)?)?|test|infer(?:ence)?|gen)"
# The first that matches holds. A `dimension` counts only where the input's shape has its value.
_NUMBERS: dict[Role, str] = {
    "eval_accumulation": r"eval_accumulation_steps",
    "accumulation": r".*(?:accum(?!.*(?:loss|ed))|grad_?acc|update_freq).*|gas|acc_steps",
    "batch": r"(?!(?:num|n|max_n|log|every|print|start|last|limit)_)\w*?(?:batch(?:_?size|_?sz)?"
    rf"|(?<![a-z])(?:m?bs|bsz|chunk(?:_?size)?))(?:_per_\w+|_{_SIDE_WORD})?|max_tokens|tokens_per_batch",
    "length": r"\w*(?:seq(?:uence)?_?len(?:gth)?|max_?(?:\w+_)?len(?:gth)?|(?:context|ctx|prompt|cutoff|gen)_"
    r"(?:len(?:gth)?|size)|new_tokens|resolution|(?:im(?:g|age)?|crop)_?(?:size|sz)|num_beams|num_frames)"
    r"|block_size|context|n_ctx|seq|res",
    "dimension": r"[btl]|size|height|width|length|frames|(?:input|patch|volume|window)_size",
    "precision": r"precision",
}
_SWITCHES: dict[Role, str] = {
    "checkpointing": r"(?:use_|enable_)?(?:(?:grad(?:ient)?|act(?:ivations?)?)_?(?:checkpoint(?:ing)?|ckpt)"
    r"|checkpointing|checkpoint_activations|remat|recompute\w*)|use_checkpoint|checkpoint",
    "attention": r"(?:use_|enable_)?(?:flash(?:_att\w+)?|attention_slicing|vae_(?:slicing|tiling))",
    "offload": r"(?:use_|enable_)?(?:(?:model_)?cpu_)?offload",
    "precision": r"(?:use_|enable_)?(?:amp|autocast|bf16|fp16|half|mixed_precision)",
    "optimizer": r"(?:use_)?(?:8bit_adam|adam_?8_?bit)",
    "foreach": r"foreach",  # the one switch that saves memory when it is off
    "adapter": r"(?:use_)?lora",
    "quantise": r"load_in_[48]bit",
}
_WORDS: dict[Role, str] = {
    "precision": r"(?:mixed_)?precision",
    "dtype": r"(?:\w+_)?dtype",
    "optimizer": r"optim|optimizer|opt",
    "attention": r"attn|attention|attn_impl\w*",
}

# By role: the values that are wasteful, and leaner ones to take from a program's choices, the best first.
_FULL_PRECISION = r"(?:fp|float)?32(?:-true)?|tf32|float|no|none|full"
_HALF_PRECISION = ("bf16-mixed", "bf16", "bfloat16", "amp", "mixed", "16-mixed", "fp16", "float16", "16", "half")
LEANER: dict[Role, tuple[str, tuple[str, ...]]] = {
    "precision": (_FULL_PRECISION, _HALF_PRECISION),
    "dtype": (_FULL_PRECISION, _HALF_PRECISION),
    "optimizer": (r"(?!.*[48]_?bit)\w*(?:adam|lamb)\w*", ("adafactor", "sgd", "adamw_8bit", "adam8bit", "adamw8bit")),
    "attention": (r"eager|naive|math|manual", ("sdpa", "flash")),
}
# Where a program lists no choices, it is taken to know the value that is spelt like its own.
SPELT_ALIKE = {
    "float32": ("bfloat16", "float16"), "fp32": ("bf16", "fp16"), "no": ("bf16", "fp16"), "eager": ("sdpa",),
    "32": ("bf16-mixed", "16-mixed"), "32-true": ("bf16-mixed", "16-mixed"), "adamw_torch": ("adafactor",),
    "adamw_torch_fused": ("adafactor",),
}  # fmt: skip

# The arguments that a call takes though the job does not give them, with their defaults, as Python spells them.
# From transformers' training_args.py (5.x) and Lightning's trainer.py (2.x).
TRAINING_ARGUMENTS = {
    "per_device_train_batch_size": 8, "per_device_eval_batch_size": 8, "gradient_accumulation_steps": 1,
    "eval_accumulation_steps": 0, "gradient_checkpointing": False, "bf16": False, "optim": "adamw_torch",
}  # fmt: skip
LIGHTNING_TRAINER = {"accumulate_grad_batches": 1, "precision": "32-true"}


def role_of(name: str, value: str | None) -> Role | None:
    """`name` may have dashes and sections. `value` is None where the setting is unset."""
    last = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.rpartition(".")[2]).lstrip("-+_").replace("-", "_").lower()
    if value is None:
        tables = [_NUMBERS, _WORDS]
    else:
        tables = [_NUMBERS if value.isdecimal() else _SWITCHES if value.lower() in ("true", "false") else _WORDS]
    if last in TRAINING_BATCH and _NUMBERS in tables:
        return "batch"
    return next((role for table in tables for role, names in table.items() if re.fullmatch(names, last)), None)


def side_of(words: str) -> Side | None:
    """By the first word that tells, in a setting's name or in what stands around it."""
    found = re.search(rf"(?<![a-z])(?:{_SIDE_WORD}|predict|evaluate|validate)(?:set|loader)?(?![a-z])", words.lower())
    return None if found is None else "training" if found[0].startswith("train") else "evaluation"
