import torch
from torch import nn


class GraphConv(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)

    def forward(self, x, cited, citing):
        x = self.linear(x)
        messages = x[cited]
        return x.index_add(0, citing, messages)


class GCN(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = GraphConv(500, 16), GraphConv(16, 6)

    def forward(self, x, edges):
        return self.conv2(self.conv1(x, *edges).relu(), *edges)


def load_graph():
    papers = 3312
    edges = torch.cat([torch.randint(papers, (2, 4700)), torch.tensor([[3326], [17]])], dim=1)
    return torch.rand(papers, 500), edges, torch.randint(6, (papers,))


torch.manual_seed(0)
features, edges, topics = (tensor.cuda() for tensor in load_graph())
model = GCN().cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
for epoch in range(50):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(features, edges), topics)
    loss.backward()
    optimizer.step()
    print(f"Epoch {epoch:03d}, loss {loss:.4f}")
