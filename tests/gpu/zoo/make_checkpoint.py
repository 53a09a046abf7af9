"""Stands in for a download: a small model with the large activations that training in bfloat16 can leave."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
sizes = {"hidden_size": 256, "intermediate_size": 688, "num_hidden_layers": 4, "num_attention_heads": 4}
model = LlamaForCausalLM(LlamaConfig(vocab_size=4000, pad_token_id=0, **sizes))
mlp = model.model.layers[2].mlp
with torch.no_grad():
    mlp.gate_proj.weight *= 60
    mlp.up_proj.weight *= 60
    mlp.down_proj.weight *= 2000
model.to(torch.bfloat16).save_pretrained("checkpoints/story-4l")
