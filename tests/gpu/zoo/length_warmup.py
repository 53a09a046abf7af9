import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
config = GPT2Config(vocab_size=5000, n_positions=256, n_embd=128, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config).to("cuda")
optimizer = torch.optim.AdamW(model.parameters(), lr=6e-4)
corpus = torch.randint(config.vocab_size, (12, 8, 1024))

for step, documents in enumerate(corpus):
    length = min(50 * (step + 1), 1024)
    batch = documents[:, :length].to("cuda")
    outputs = model(batch, labels=batch)
    outputs.loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"length {length}: loss {outputs.loss.item():.3f}")
