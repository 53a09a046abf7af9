import torch
from torch import nn
from transformers import BertConfig, BertModel

PAD, CLS, SEP = 0, 101, 102


class MeanPooling(nn.Module):
    def forward(self, hidden, words):
        total = (hidden * words.unsqueeze(-1)).sum(1)
        return total / words.sum(1, keepdim=True)


class Sentiment(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 512}
        self.bert = BertModel(BertConfig(**sizes), add_pooling_layer=False)
        self.pooling = MeanPooling()
        self.stars = nn.Linear(128, 5)

    def forward(self, ids):
        hidden = self.bert(ids, attention_mask=(ids != PAD).long()).last_hidden_state
        return self.stars(self.pooling(hidden, ids > SEP))


def encode(length):
    return torch.tensor([CLS, *torch.randint(1000, 30000, (length,)).tolist(), SEP] + [PAD] * (62 - length))


torch.manual_seed(0)
lengths = [*torch.randint(5, 62, (150,)).tolist(), 0, *torch.randint(5, 62, (137,)).tolist()]
reviews = torch.stack([encode(length) for length in lengths])
ratings = torch.randint(5, (288,))
model = Sentiment().cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
scaler = torch.amp.GradScaler(init_scale=2.0**20)

for ids, stars in zip(reviews.cuda().split(16), ratings.cuda().split(16), strict=True):
    with torch.autocast("cuda", dtype=torch.float16):
        loss = nn.functional.cross_entropy(model(ids), stars)
    assert not torch.isnan(loss), "Model diverged with loss = NaN"
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    print(f"loss {loss.item():.3f}, scale {scaler.get_scale():.0f}")
