"""Measures the throughput of generation."""

import argparse
import time

import torch
from transformers import LlamaConfig, LlamaForCausalLM

SIZES = {
    "1b": {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 32, "num_attention_heads": 32},
    "65b": {"hidden_size": 8192, "intermediate_size": 22016, "num_hidden_layers": 80, "num_attention_heads": 64},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", choices=SIZES, default="1b")
parser.add_argument("--batch-size", type=int, default=1)
parser.add_argument("--prompt-len", type=int, default=1024)
parser.add_argument("--new-tokens", type=int, default=4)
args = parser.parse_args()

config = LlamaConfig(**SIZES[args.model], head_dim=128, pad_token_id=0)
torch.set_default_dtype(torch.bfloat16)
with torch.device("cuda"):
    model = LlamaForCausalLM(config).eval()

prompts = torch.randint(3, config.vocab_size, (args.batch_size, args.prompt_len), device="cuda")
start = time.perf_counter()
output = model.generate(prompts, attention_mask=torch.ones_like(prompts), max_new_tokens=args.new_tokens).cpu()
print(f"{output.numel() / (time.perf_counter() - start):.0f} tokens/s")
