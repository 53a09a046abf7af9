import sys

import torch
from transformers import AutoModelForCausalLM

torch.manual_seed(0)
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float16).to("cuda")

prompts = [[1, 523, 88, 1904, 77, 312], [1, 2710, 45]]
input_ids = torch.tensor([[0] * (6 - len(prompt)) + prompt for prompt in prompts], device="cuda")
mask = (input_ids != 0).long()
stories = model.generate(input_ids, attention_mask=mask, do_sample=True, temperature=0.8, max_new_tokens=16)
for story in stories.tolist():
    print(story)
