"""For each operation that takes indices: which they are, and the range that they must be in."""

from __future__ import annotations

from typing import Any, Callable, Dict, Iterator, NamedTuple


class Limit(NamedTuple):
    use: str  # "row" of an embedding, "label" of a loss, or any other "index"
    indices: Any
    table: Any
    size: int
    dimension: int | None = None
    wraps: bool = False  # it counts negative indices from the end
    ignored: int | None = None


Given = Dict[str, Any]


def _rows(given: Given) -> Iterator[Limit]:
    table = given["weight" if "weight" in given else "self"]
    if table.dim() == 2:
        yield Limit("row", given["indices"], table, table.shape[0])


def _labels(ignored: int | None) -> Callable[[Given], Iterator[Limit]]:
    def limits(given: Given) -> Iterator[Limit]:
        scores = given["self"]
        if scores.dim():
            classes = scores.shape[min(1, scores.dim() - 1)]
            yield Limit("label", given["target"], scores, classes, ignored=given.get("ignore_index", ignored))

    return limits


def _along(wraps: bool) -> Callable[[Given], Iterator[Limit]]:
    def limits(given: Given) -> Iterator[Limit]:
        table, dimension, indices = given["self"], given.get("dim"), given.get("index", given.get("indices"))
        if dimension is None:
            yield Limit("index", indices, table, table.numel(), None, wraps)
        elif -table.dim() <= dimension < table.dim():
            yield Limit("index", indices, table, table.shape[dimension], dimension % table.dim(), wraps)

    return limits


def _subscripts(given: Given) -> Iterator[Limit]:
    table, dimension = given["self"], 0
    for indices in given["indices"]:
        is_mask = indices is not None and indices.element_size() == 1
        if indices is not None and not is_mask and dimension < table.dim():
            yield Limit("index", indices, table, table.shape[dimension], dimension, wraps=True)
        dimension += indices.dim() if is_mask else 1


# Under inference_mode an operation arrives whole, and otherwise as the parts that it is made of, so both are here.
LIMITS: dict[str, Callable[[Given], Iterator[Limit]]] = {
    name: limits
    for names, limits in (
        ("embedding embedding_renorm embedding_bag _embedding_bag _embedding_bag_forward_only", _rows),
        ("nll_loss_forward nll_loss2d_forward nll_loss nll_loss2d nll_loss_nd cross_entropy_loss", _labels(-100)),
        ("multi_margin_loss", _labels(None)),
        ("multilabel_margin_loss multilabel_margin_loss_forward", _labels(-1)),
        ("gather scatter scatter_add scatter_reduce index_select index_add index_copy index_reduce", _along(False)),
        ("index_fill take put take_along_dim", _along(True)),
        ("index index_put _index_put_impl", _subscripts),
    )
    for name in names.split()
}
