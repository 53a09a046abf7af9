import argparse

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader
from transformers import MistralConfig, MistralForCausalLM

parser = argparse.ArgumentParser()
parser.add_argument("--batch_size", type=int, default=4)
parser.add_argument("--max_length", type=int, default=128)
args = parser.parse_args()

accelerator = Accelerator()
config = MistralConfig(use_cache=False)
with accelerator.device:
    model = MistralForCausalLM(config)
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)
loader = DataLoader(torch.randint(config.vocab_size, (16, args.max_length)), batch_size=args.batch_size)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)

for input_ids in loader:
    loss = model(input_ids=input_ids, labels=input_ids).loss
    accelerator.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    accelerator.print(f"loss: {loss.item():.3f}")
