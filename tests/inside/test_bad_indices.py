"""The index that is out of range, with real PyTorch."""

import pytest
from support.checked_jobs import CheckedJobs

pytestmark = pytest.mark.slow

_GPT2 = """
    from transformers import GPT2Config, GPT2LMHeadModel
    model = GPT2LMHeadModel(GPT2Config(vocab_size=1000, n_positions=16, n_embd=8, n_layer=1, n_head=1))
"""
# By name: the job, its summary, words of its first fix, and its module and step.
BAD = {
    "token": (
        _GPT2 + """
    def loss_of(step):
        ids = torch.tensor([[5, 7, 1001 + step if step else 9]])
        return model(ids, labels=ids).loss  # here
    train(model, loss_of)
    """,
        "token id 1002 at step 1, but `transformer.wte` has 1,000 rows", "resize_token_embeddings",
        "transformer.wte", 1,
    ),
    "generated_too_far": (
        _GPT2 + """
    with torch.inference_mode():
        model.generate(torch.ones(1, 12, dtype=torch.long), min_new_tokens=9, max_new_tokens=9)  # here
    """,
        "position 16 at step 5, but `transformer.wpe` has 16 rows", "max_length=16", "transformer.wpe", 5,
    ),
    "unnamed_positions": (
        "net(table=nn.Embedding(8, 2))(torch.arange(11))  # here",
        "position 10 at step 0, but `table` has 8 rows", "truncate", "table", 0,
    ),
    "token_type": (
        "net(token_type_embeddings=nn.Embedding(1, 2))(torch.tensor([0, 0, 1]))  # here",
        "token type 1 at step 0, but `token_type_embeddings` has 1 row", "token_type_ids", "token_type_embeddings", 0,
    ),
    "padding": (
        "net(items=nn.Embedding(8, 2))(torch.tensor([3, -1]))  # here",
        "id -1 at step 0, but `items` has 8 rows", "padding", "items", 0,
    ),
    "bag": (
        "net(bag=nn.EmbeddingBag(8, 2))(torch.tensor([[3, 20]]))  # here",
        "id 20 at step 0, but `bag` has 8 rows", "at least 21 rows", "bag", 0,
    ),
    "labels_from_one": (
        """
        model = net(body=nn.Linear(3, 8), head=nn.Linear(8, 4))
        train(model, lambda step: F.cross_entropy(model(torch.ones(2, 3)), torch.tensor([1, 2 + step])))  # here
        """,
        "label 4 at step 2, but the loss was given 4 classes (0 to 3) by `head`", "subtract 1", None, 2,
    ),
    "a_class_too_many": (
        """
        with torch.inference_mode():
            F.cross_entropy(torch.ones(3, 4), torch.tensor([0, 4, -100]))  # here
        """,
        "label 4 at step 0, but the loss was given 4 classes (0 to 3)", "at least 5 outputs", None, 0,
    ),
    "void_pixels": (
        "nn.CrossEntropyLoss()(torch.ones(1, 3, 2, 2), torch.tensor([[[0, 1], [255, 2]]]))  # here",
        "label 255 at step 0, but the loss was given 3 classes (0 to 2)", "ignore_index=255", None, 0,
    ),
    "another_ignore_index": (
        "F.nll_loss(torch.ones(3, 4), torch.tensor([255, -100, 1]), ignore_index=255)  # here",
        "label -100 at step 0, but the loss was given 4 classes (0 to 3)", "ignore_index=-100", None, 0,
    ),
    "one_hot": (
        "F.one_hot(torch.tensor([0, 7]), num_classes=5)  # here",
        "label 7 at step 0, but one_hot was given 5 classes (0 to 4)", "num_classes of at least 8", None, 0,
    ),
    "margin": (
        "F.multi_margin_loss(torch.ones(2, 3), torch.tensor([0, -1]))  # here",
        "label -1 at step 0, but the loss was given 3 classes (0 to 2)", "leave out", None, 0,
    ),
    "gather": (
        "torch.ones(2, 3).gather(-1, torch.tensor([[-100], [1]]))  # here",
        "index -100 at step 0 in gather, but the tensor has size 3 in dimension 1", "padding", None, 0,
    ),
    "scatter": (
        "torch.ones(2, 3).scatter_add_(0, torch.tensor([[2]]), torch.ones(1, 1))  # here",
        "index 2 at step 0 in scatter_add, but the tensor has size 2 in dimension 0", "one past the end", None, 0,
    ),
    "after_a_mask": (
        "torch.ones(2, 2, 9, 3)[torch.eye(2).bool(), :, torch.tensor([-3, 5])]  # here",
        "index 5 at step 0 in indexing, but the tensor has size 3 in dimension 3", "below 3", None, 0,
    ),
    "assignment": (
        "torch.ones(4)[torch.tensor([-5, 1])] = 0  # here",
        "index -5 at step 0 in indexing, but the tensor has size 4 in dimension 0", "cannot take -5", None, 0,
    ),
    "buffer": (
        """
        model = net(noise=Apply(lambda t: model.noise.alphas.index_select(0, t)))  # here
        model.noise.register_buffer("alphas", torch.ones(1000))
        model(torch.tensor([3])), model(torch.tensor([1000]))
        """,
        "index 1000 at step 1 in index_select in `noise`, but `noise.alphas` has size 1,000 in dimension 0", "999",
        "noise", 1,
    ),
    "cast_nan": (
        "torch.ones(2, 2).take(torch.tensor([-2 ** 63]))  # here",
        "index at the end of its integer type at step 0 in take, but the tensor has 4 elements", "NaN", None, 0,
    ),
    "compiled": (
        "torch.compile(net(users=nn.Embedding(8, 2)))(torch.tensor([8, 1]))  # here",
        "id 8 at step 0, but `users` has 8 rows", "at least 9 rows", "users", 0,
    ),
    "in_a_thread": (
        """
        from concurrent.futures import ThreadPoolExecutor
        def work():
            net(users=nn.Embedding(8, 2))(torch.tensor([9, 1]))  # here
        ThreadPoolExecutor().submit(work).result()
        """,
        "id 9 at step 0, but `users` has 8 rows", "at least 10 rows", "users", 0,
    ),
}  # fmt: skip
_CAUGHT = """
    try:
        nn.Embedding(3, 2)(torch.tensor([5]))
    except IndexError:
        pass
"""
INNOCENT = {
    "legal": """
        x, ends = torch.ones(3, 4), torch.tensor([-3, 2])
        x[ends], x[:, ends], x[x > 0], x[torch.tensor([], dtype=torch.long)], x.take(torch.tensor([-12, 11]))
        x.index_fill(0, ends, 1), x.index_put((ends,), torch.tensor(0.0)), x[None, ends], x[..., torch.tensor([3])]
        F.cross_entropy(x, torch.tensor([-100, 3, 0])), F.cross_entropy(x, x.softmax(1))
        F.cross_entropy(x, torch.tensor([255, 3, 0]), ignore_index=255), F.cross_entropy(x[0], torch.tensor(3))
        F.multilabel_margin_loss(x, torch.tensor([[3, -1, 0, 0]] * 3)), F.one_hot(torch.tensor([9]))
        def scripted(labels):
            return F.one_hot(labels, 3)
        torch.jit.script(scripted)(torch.tensor([2]))
        with torch.device("meta"):
            nn.Embedding(3, 2)(torch.tensor([5]))
        [][0]
    """,
    "caught": _CAUGHT + "    {}['key']",
    "caught_and_then_a_list": _CAUGHT + "    [][0]",
}


@pytest.fixture(scope="module")
def checked(framework_python, tmp_path_factory):
    sources = {name: case[0] for name, case in BAD.items()} | INNOCENT
    preloaded = "torch,torch._dynamo,transformers.models.gpt2.modeling_gpt2"
    return CheckedJobs(
        framework_python("transformers"), tmp_path_factory.mktemp("indices"), sources, "index", preloaded
    )


@pytest.mark.parametrize("name", BAD)
def test_the_index_is_named_with_its_limit_and_its_place(checked, name):
    _, summary, fix, module, step = BAD[name]
    finding = checked.finding(name)
    assert (finding.cause, finding.confidence, finding.summary) == ("code.index", "certain", summary)
    assert (finding.where.module, finding.where.step, finding.where.line) == (module, step, checked.marked_line(name))
    assert fix in finding.fix[0].text


def test_negative_ignored_and_masked_indices_are_legal_where_pytorch_takes_them(checked):
    assert checked.output("legal").endswith("IndexError: list index out of range\n")
    assert [type(look.seen).__name__ for look in checked.looks("legal")] == ["ChecksMade"]


@pytest.mark.parametrize("name", ["caught", "caught_and_then_a_list"])
def test_an_index_that_the_job_caught_is_not_blamed_for_a_later_error(checked, name):
    assert len(checked.looks(name)) == 2 and checked.blames_nothing(name)
