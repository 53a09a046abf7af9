import copy

import torch
import torch.nn.functional as F
from torch import nn

VOCAB, PROMPT = 6000, 12


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, 96)
        self.mix = nn.Sequential(nn.Linear(96, 96), nn.Tanh())
        self.lm_head = nn.Linear(96, VOCAB)

    def forward(self, tokens):
        return self.lm_head(self.mix(self.embed(tokens)))


def sequence_logps(model, tokens):
    labels = tokens[:, 1:].clone()
    labels[:, :PROMPT] = -100
    logps = model(tokens[:, :-1]).log_softmax(-1)
    per_token = torch.gather(logps, 2, labels.unsqueeze(2)).squeeze(2)
    return (per_token * (labels != -100)).sum(1)


torch.manual_seed(0)
policy = Policy().cuda()
reference = copy.deepcopy(policy).requires_grad_(False)
optimizer = torch.optim.RMSprop(policy.parameters(), lr=1e-5)

for pairs in torch.randint(VOCAB, (20, 8, 40)).cuda():
    chosen, rejected = (sequence_logps(policy, pairs) - sequence_logps(reference, pairs)).chunk(2)
    loss = -F.logsigmoid(0.1 * (chosen - rejected)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"dpo loss {loss.item():.4f}")
