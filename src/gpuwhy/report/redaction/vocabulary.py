"""Words that logs use in their ordinary sense, though a person, a machine or a folder may have one for a name."""

import os
import re
from functools import cache

from gpuwhy.knowledge import cure_rows
from gpuwhy.knowledge.catalogue import FOLDER, catalogue
from gpuwhy.knowledge.toml_rows import blocks_in

_WORDS = """
    admin anaconda app base batch bin build cache cluster code compute conda cpu cublas cuda cudnn data dataset datasets
    default dev device docker driver error file gpu gpus head home host hub jax job jobs jupyter kernel lab lib linux
    local log login logs main mark master max may memory min model models nccl net new node nvidia one output paddle
    project projects public python pytorch rank ray run runner runtime scratch server share shared site slurm src
    tensorflow test the tmp torch train triton ubuntu user users usr vllm will work worker workspace
    apps checkpoint checkpoints ckpt ckpts common configs env envs etc eval examples exp experiments git github hf
    huggingface images inputs modules opt outputs packages pretrained repo repos results runs scripts software temp
    tools training utils val venv venvs weights wsl cifar coco imagenet mnist bert gemma gpt llama mistral qwen resnet
    authentication authorization
"""
_PACKAGE = re.compile(
    r"(?:module named '|-packages[/\\]|pip install |\bimport |\bfrom (?=[\w.]{1,200} import))(\w{1,60})"
)
_GPU_MODEL = re.compile(r"(?:[abhlptv]|gh|gb|rtx|mi)[1-9]\d{0,3}[a-z]?|(?:cuda|rank|python|cu)\d{1,3}|gpu\d")


def is_ordinary(word: str) -> bool:
    return word.lower() in _vocabulary()


def software_in(text: str) -> set[str]:
    """The packages that it names. A folder that is named like one is no person's."""
    return {name.lower() for name in _PACKAGE.findall(text)}


def may_be_a_gpus(name: str) -> bool:
    return bool(_GPU_MODEL.fullmatch(name.lower()))


@cache
def _vocabulary() -> frozenset[str]:
    """The words of the known messages and of their fixes, but not of their examples, which hold people's names."""
    fixes = re.findall(r"(?m)^(?:text|install|program) = .*", b"".join(blocks_in(cure_rows.FOLDER, "cure")).decode())
    text = " ".join([_WORDS, *catalogue().literals, *os.listdir(FOLDER), *fixes])
    return frozenset(re.findall(r"[a-z]{2,}", text.lower()))
