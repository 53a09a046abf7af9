import torch


def knn_accuracy(queries, query_labels, gallery, gallery_labels, k=5):
    distances = (queries[:, None, :] - gallery[None, :, :]).square().sum(-1)
    votes = gallery_labels[distances.topk(k, largest=False).indices]
    return (votes.mode(1).values == query_labels).float().mean().item()


train_features, train_labels = torch.randn(50_000, 512, device="cuda"), torch.randint(10, (50_000,), device="cuda")
test_features, test_labels = torch.randn(10_000, 512, device="cuda"), torch.randint(10, (10_000,), device="cuda")
print("5-NN accuracy:", knn_accuracy(test_features, test_labels, train_features, train_labels))
