"""The origin of the NaN that ends a job, with real PyTorch."""

import pytest
from support.checked_jobs import CheckedJobs

pytestmark = pytest.mark.slow

_ATTENTION = """
    def attend(x, mask):
        scores = (x @ x.T).masked_fill(mask, -math.inf)
        return scores.softmax(-1) @ x  # softmax
    causal = torch.ones(4, 4).triu(1).bool()
"""
_SCALED = """
    model = net(first=nn.Linear(4, 4), last=nn.Linear(4, 1))
    optimizer, scaler = torch.optim.SGD(model.parameters(), lr=0.01), torch.amp.GradScaler("cpu", 2.0 ** 19)
    def scaled_step(x):
        with torch.autocast("cpu", torch.float16):
            loss = model(x).float().pow(2).mean()
        assert math.isfinite(loss.item())
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer), scaler.update()
        print(norm.item())
"""
_ROOT_OF_ZERO = """
    def distance(x):
        return x.pow(2).sum(-1, keepdim=True).sqrt()  # here
    model = net(first=nn.Linear(4, 4, bias=False), distance=Apply(distance), last=nn.Linear(1, 1))
    batch = lambda step: torch.randn(3, 4, requires_grad=True) * (step != 2)
"""
_ITS_GRADIENT = "the backward pass of sqrt in `distance` divided by zero"
# By name: the job, the start of its summary, words of its first fix, and its module and step.
BAD = {
    "logarithm": (
        """
        model = net(first=nn.Linear(4, 4), log=Apply(lambda x: (x.abs() + 1 - 9 * late).log()))  # here
        def loss_of(step):
            global late
            late = step == 3
            return model(torch.randn(2, 4)).view(-1).mean()
        train(model, loss_of)
        """,
        "log in `log` took the logarithm of a negative number, giving NaN in float32 at step 3", "positive", "log", 3,
    ),
    "half_behind_a_mask": (
        _ATTENTION + """
    model = net(attend=Apply(lambda x: attend(x, causal)), up=nn.Linear(4, 4), norm=nn.LayerNorm(4))
    model.up.weight.data.fill_(30000)
    model.up = model.up.bfloat16().half()
    model.up.register_forward_pre_hook(lambda _, given: given[0].half())
    model.up.register_forward_hook(lambda _, given, result: result.float())
    for scale in (0.01, 0.01, 9):
        torch.multinomial(model(torch.ones(4, 4) * scale).softmax(-1), 1)  # here
    """,
        "linear in `up` overflowed float16 (which ends at 65,504) at step 2; it reached the sampler", "bfloat16",
        "up", 2,
    ),
    "a_row_all_masked": (
        _ATTENTION.replace("# softmax", "# here") + """
    model = nn.Linear(4, 4)
    train(model, lambda step: attend(model(torch.randn(4, 4)), causal | (step == 1)).mean())
    """,
        "softmax worked on values that a mask had set to infinity, giving NaN", "unmasked", None, 1,
    ),
    "gradient": (
        _ROOT_OF_ZERO + "    train(model, lambda step: model(batch(step)).mean())",
        _ITS_GRADIENT, "epsilon", "distance", 2,
    ),
    "gradient_through_lists": (
        _ROOT_OF_ZERO + """
    train(model, lambda step: model(batch(step)).mean(), optimizer=torch.optim.AdamW(model.parameters(), foreach=True))
    """,
        _ITS_GRADIENT, "epsilon", "distance", 2,
    ),
    **{
        f"checkpointed_{reentrant}": (
            _ROOT_OF_ZERO + f"""
    from torch.utils.checkpoint import checkpoint
    train(model, lambda step: checkpoint(model, batch(step), use_reentrant={reentrant}).mean())
    """,
            _ITS_GRADIENT, "epsilon", "distance", 2,
        )
        for reentrant in (True, False)
    },
    "backward_on_another_thread": (
        _ROOT_OF_ZERO + """
    from concurrent.futures import ThreadPoolExecutor
    ThreadPoolExecutor().submit(torch.Tensor.backward, model(batch(2)).mean()).result()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True)
    """,
        _ITS_GRADIENT, "epsilon", "distance", 0,
    ),
    "own_backward": (
        """
        class Steep(torch.autograd.Function):
            @staticmethod
            def forward(_, x):
                return x * 2
            @staticmethod
            def backward(_, gradient):
                return gradient / 0  # here
        model = net(first=nn.Linear(2, 2), steep=Apply(Steep.apply))
        train(model, lambda step: model(torch.ones(2)).sum())
        """,
        "the backward pass of Steep in `steep` divided by zero", "Steep", "steep", 0,
    ),
    "masked_too_late": (
        """
        model = nn.Linear(4, 4)
        def loss_of(step):
            x = model(torch.randn(8, 4))
            roots = x.sqrt()  # here
            return torch.where(x > 0, roots, 0).mean() + x.mean()
        train(model, loss_of)
        """,
        "sqrt took the root of a negative number, giving NaN in float32 at step 0; the loss left it out", "before",
        None, 0,
    ),
    "beside_a_harmless_one": (
        """
        x = torch.tensor([-1.0, 0.0, 2.0])
        harmless = x.sqrt()
        harmful = x / x  # here
        assert not torch.where(x > 0, harmless, harmful).sum().isnan()
        """,
        "div divided by zero, giving NaN", "divisor", None, 0,
    ),
    "data": (
        """
        import numpy
        rows = numpy.ones((6, 2, 4), "float32")
        rows[4, 1, 2] = numpy.nan
        data, model = torch.from_numpy(rows), net(first=nn.Linear(4, 1), squash=nn.Sigmoid())
        train(model, lambda step: F.binary_cross_entropy(model(data[step].sub_(1)), torch.ones(2, 1)))  # here
        """,
        "NaN came in with the data at step 4, and entered `first`", "clean the data", "first", 4,
    ),
    "loaded": (
        """
        model = net(first=nn.Linear(2, 1, bias=False))
        model.load_state_dict({"first.weight": torch.tensor([[1, math.nan]])})  # here
        train(model, lambda step: model(torch.ones(2)).sum())
        """,
        "`first.weight` held NaN before", "checkpoint", None, 0,
    ),
    "wrapped_as_a_weight": (
        """
        model = net(first=nn.Linear(2, 1, bias=False))
        model.first.weight = nn.Parameter(torch.tensor([[1, math.nan]]).clone())  # here
        train(model, lambda step: model(torch.ones(2)).sum())
        """,
        "`first.weight` held NaN before", "checkpoint", None, 0,
    ),
    "running_statistics": (
        """
        model = net(grow=Apply(lambda x: x.exp()), norm=nn.BatchNorm1d(2))  # here
        for scale in (1, 999, 1):
            model(torch.eye(2) * scale)
        assert model.eval()(torch.eye(2)).isfinite().all()
        """,
        "exp in `grow` overflowed float32 at step 1; the job noticed it at step 3", "exponent", "grow", 1,
    ),
    "diverging": (
        """
        model, x = net(first=nn.Linear(4, 1)), torch.randn(8, 4) * 10
        loss_of = lambda step: F.mse_loss(model(x), x[:, :1])  # here
        train(model, loss_of, 100, torch.optim.SGD(model.parameters(), lr=0.5))
        """,
        "training diverged: the weights grew", "lower the learning rate", None, 8,
    ),
    "adam_in_half": (
        """
        model = net(table=nn.Embedding(4, 2)).half()
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(2):
            loss = model(torch.tensor([step])).float().sum()
            if math.isnan(loss.item()):
                raise ValueError("the loss is NaN")
            loss.backward()
            optimizer.step()  # here
        """,
        "the optimizer's addcdiv divided by zero, giving NaN in float16 at step 0", "float32", None, 0,
    ),
    "distribution": (
        """
        returns = torch.ones(1)
        spread = returns.std()  # here
        torch.distributions.Normal(torch.zeros(3) / (spread + 1e-8), 1.0)
        """,
        "std had too few values", "last batch of one", None, 0,
    ),
    "all_ignored": (
        """
        model = nn.Linear(4, 4)
        train(model, lambda step: F.cross_entropy(model(torch.ones(1, 4)), torch.tensor([-100 * step])))  # here
        """,
        "nll_loss (cross entropy) had only ignored labels", "all ignored", None, 1,
    ),
    "temperature": (
        """
        with torch.inference_mode():
            logits = torch.tensor([[1.0, 2.0]]).masked_fill(torch.tensor([True, False]), -math.inf)
            logits = logits / 0.0  # here
            torch.multinomial(logits.to(torch.float64).softmax(-1).reshape(-1), 1)
        """,
        "div divided by zero, giving inf", "divisor", None, 0,
    ),
    "logits_for_probabilities": (
        "nn.BCELoss()(torch.tensor([0.5, 3.25]), torch.ones(2))  # here",
        "binary_cross_entropy in BCELoss was given 3.25 as a probability", "BCEWithLogitsLoss", None, 0,
    ),
    "mask_of_bytes": (
        "F.binary_cross_entropy(torch.tensor([0.5]), torch.tensor([255.0]))  # here",
        "binary_cross_entropy was given the target 255", "divide masks by 255", None, 0,
    ),
    "logits_for_the_sampler": (
        "torch.multinomial(torch.tensor([-2.0, 1.0]), 1)  # here",
        "the sampler (multinomial) was given the negative probability -2", "softmax", None, 0,
    ),
    "after_skipped_steps": (
        _SCALED.replace("mean()", "mean()  # here") + """
    for step in range(9):
        scaled_step(torch.ones(2, 4) * (1e6 if step == 7 else 1))
    """,
        "a cast in `first` overflowed float16", "bfloat16", "first", 7,
    ),
}  # fmt: skip
# Each meets a NaN or an infinity, and then fails for another reason.
INNOCENT = {
    "skipped_steps": _SCALED + "    scaled_step(torch.ones(2, 4))\n    raise ValueError('the score is NaN')",
    "masks": _ATTENTION + """
    scores = torch.zeros(4, 4) + torch.full((4, 4), -math.inf).triu(1)
    scores.isinf().any().item(), scores.argmax(), torch.multinomial(scores.softmax(-1), 1)
    bool(attend(torch.ones(4, 4), causal).sum() < torch.tensor(math.inf))
    raise ValueError("the score is NaN")
    """,
    "logged": "print((torch.zeros(1) / 0).item())\n{}['key']",
    "tested_and_passed_over": "if torch.isnan(torch.zeros(1) / 0):\n    print('skipped')\n{}['key']",
    "caught": """
    try:
        torch.multinomial(torch.zeros(2) / 0, 1)
    except RuntimeError:
        pass
    torch.ones(2) + torch.ones(3)
    """,
}  # fmt: skip
HEALTHY = {
    "transformer": """
    from torch.utils.checkpoint import checkpoint
    model = nn.ModuleList([nn.Embedding(9, 8), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Linear(8, 9)])
    mask = nn.Transformer.generate_square_subsequent_mask(5)
    def loss_of(step):
        ids, unset = torch.randint(9, (2, 5)), torch.empty(999, 64)
        unset[0] = 1
        with torch.autocast("cpu", torch.bfloat16):
            logits = model[2](checkpoint(model[1], model[0](ids), mask, use_reentrant=False))
            return F.cross_entropy(logits.transpose(1, 2), ids) * unset[0].mean()
    train(model, loss_of, optimizer=torch.optim.AdamW(model.parameters()))
    """,
    "convolution": """
    model = net(conv=nn.Conv2d(1, 2, 3), norm=nn.BatchNorm2d(2), drop=nn.Dropout(), pool=nn.MaxPool2d(2))
    train(model, lambda step: model(torch.randn(2, 1, 6, 6)).pow(2).mean())
    """,
    "odd_tensors": """
    import copy, pickle, weakref
    table = nn.Embedding(5, 2, sparse=True)
    train(table, lambda step: table(torch.tensor([1])).sum())
    print(torch.fft.fft(torch.ones(2)), torch.eye(2).to_sparse() * 2, torch.ones(0).sum(), copy.deepcopy(table).weight)
    print(torch.vmap(torch.func.grad(torch.sin))(torch.ones(2)), pickle.loads(pickle.dumps(F.one_hot)) is F.one_hot)
    masked = torch.full((2,), -math.inf) * 2
    reference = weakref.ref(masked)
    del masked
    print(reference(), 0.0.hex())
    """,
    "scaled": _SCALED + "    for step in range(8):\n        scaled_step(torch.ones(2, 4))\n    print(0.0.hex())",
}  # fmt: skip


_ROOTS = """
    x = torch.rand(6, 2)
    x[5] = 0
    x = x / x.sum(1, keepdim=True)
    x[2, 0] = {cell}
    x = x.sqrt()
    for row in x:
        assert not row.sum().isnan()
"""
_PRINTS_A_NAN = """
    model = net(only=nn.Linear(2, 1))
    def loss_of(step):
        print((torch.tensor(0.0) / (step < {first})).item())
        return model(torch.ones(2)).sum()
    train(model, loss_of)
    int(math.nan)
"""
# By name: the job, its confidence, and words of its summary.
DOUBTFUL = {
    "two_sources": (_ROOTS.format(cell=-1), "likely", "but sqrt, at two_sources.py:"),
    "one_source": (_ROOTS.format(cell=1), "certain", "div divided by zero"),
    "printed_at_each_step": (_PRINTS_A_NAN.format(first=0), "likely", "div divided by zero"),
    "printed_last": (_PRINTS_A_NAN.format(first=5), "certain", "div divided by zero"),
}


@pytest.fixture(scope="module")
def checked(framework_python, tmp_path_factory):
    sources = {name: case[0] for name, case in (BAD | DOUBTFUL).items()} | INNOCENT | HEALTHY
    return CheckedJobs(framework_python("torch"), tmp_path_factory.mktemp("numbers"), sources, "index,numeric")


@pytest.fixture(scope="module")
def unchecked(framework_python, tmp_path_factory):
    return CheckedJobs(framework_python("torch"), tmp_path_factory.mktemp("bare"), HEALTHY, None)


@pytest.mark.parametrize("name", BAD)
def test_the_origin_is_named_with_its_place(checked, name):
    _, summary, fix, module, step = BAD[name]
    finding = checked.finding(name)
    assert (finding.cause, finding.confidence) == ("code.numeric", "certain") and finding.summary.startswith(summary)
    assert (finding.where.module, finding.where.step, finding.where.line) == (module, step, checked.marked_line(name))
    assert fix in finding.fix[0].text


def test_a_gradient_is_followed_into_the_weights_and_the_next_loss(checked):
    assert checked.finding("gradient").summary.endswith("the weights (`first.weight`); the job noticed it at step 3")


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_value_that_may_be_another_than_the_fatal_one_is_not_certain(checked, name):
    finding = checked.finding(name)
    assert finding.confidence == DOUBTFUL[name][1] and DOUBTFUL[name][2] in finding.summary


@pytest.mark.parametrize("name", INNOCENT)
def test_a_value_that_did_not_end_the_job_is_not_blamed(checked, name):
    assert checked.blames_nothing(name)


def test_the_scaler_did_skip_a_step(checked):
    assert checked.output("skipped_steps").startswith(("inf", "nan"))


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_computes_the_same_bits_and_leaves_nothing(checked, unchecked, name):
    assert checked.output(name) == unchecked.output(name) and "0x" in checked.output(name).splitlines()[-1]
    assert not any(getattr(look.seen, "arrival", None) for look in checked.looks(name))
