"""The cure for a bad index follows from its value, and from what it stood for."""

from gpuwhy.cures.situation import Situation
from gpuwhy.diagnosis.index_role import role_of, table_of
from gpuwhy.model.bad_values import BadIndex
from gpuwhy.model.findings import Step

_MARKS_THE_UNLABELLED = (-100, -1, 255)
_TAKES_IGNORE_INDEX = ("nll_loss", "cross_entropy_loss")
_OF_TRANSFORMERS = ("transformers", "trainer")


def index_cures(situation: Situation, bad: BadIndex) -> list[Step]:
    if bad.is_cast_of_a_nan:
        return [Step("this is what a NaN or an infinity becomes as an integer: check the floats that it was cast from")]
    # Its models are not in the traceback of a later call that reports their kernel's assertion.
    is_transformers = bad.library == "transformers" or not situation.program_ids.isdisjoint(_OF_TRANSFORMERS)
    table = f"`{table_of(bad)}`" if table_of(bad) else "the embedding" if bad.use == "row" else "the last layer"
    if bad.use == "label":
        texts = _for_a_label(bad, table, is_transformers)
    elif bad.use == "row" or role_of(bad) == "position":
        texts = _for_a_row(bad, table, is_transformers)
    else:
        texts = _for_any_index(bad)
    return [Step(text) for text in texts]


def _for_a_label(bad: BadIndex, head: str, is_transformers: bool) -> list[str]:
    value, classes = bad.value, bad.limit
    widen = f"give {head} at least {value + 1:,} outputs, one for each class of the data"
    if bad.operation == "one_hot":
        widen = f"pass one_hot a num_classes of at least {value + 1:,}"
    elif is_transformers:
        widen += f" (num_labels={value + 1} for a classifier, resize_token_embeddings for a language model)"
    if value < 0 or (value in _MARKS_THE_UNLABELLED and classes < value):
        if bad.operation not in _TAKES_IGNORE_INDEX:
            return [f"leave out the items labelled {value} before {bad.operation}, or give them a class from 0"]
        now = "" if bad.ignored is None else f" (it is {bad.ignored} now)"
        return [
            f"if {value} marks what has no label, pass ignore_index={value} to the loss{now}",
            f"if {value} is a class, number the classes from 0 to {classes - 1}",
        ]
    if classes == 1:
        return [f"{head} gives one score: use BCEWithLogitsLoss for two classes, or else {widen}"]
    shift = f"if the labels run from 1 to {classes}, subtract 1 from them: they must start at 0"
    if value == classes:  # a batch that has a 0 too is not numbered from 1
        return [widen] if bad.has_zero else [shift, f"if there is a class 0 too, {widen}"]
    return [widen, f"if the data has only {classes:,} classes, map their ids to 0 to {classes - 1}"]


def _for_a_row(bad: BadIndex, table: str, is_transformers: bool) -> list[str]:
    role, value, rows = role_of(bad), bad.value, bad.limit
    grow = f"give {table} at least {value + 1:,} rows: one more than the largest {role}"
    if value < 0:
        source = "is the loss's mark for labels to ignore, and no input" if value == -100 else "has no row"
        return [f"{value} {source}: give padding and unknown items an id from 0 to {rows - 1} before {table}"]
    if role == "position":
        how = f": pass truncation=True and max_length={rows} to the tokenizer" if is_transformers else ""
        return [
            f"truncate each sequence, with all that is generated after it, to the {rows:,} positions of {table}{how}",
            f"for longer ones, use a model with at least {value + 1:,} positions",
        ]
    if role == "token type":
        return [f"pass no token_type_ids, or only ones below {rows}: they come from another model's tokenizer", grow]
    if is_transformers:
        return [
            f"if tokens were added, call model.resize_token_embeddings(len(tokenizer)), so that {table} has at least "
            f"{value + 1:,} rows",
            "otherwise use the tokenizer that came with this model",
        ]
    if value == rows:
        return [f"{grow}, padding included", f"or, if the ids run from 1 to {rows:,}, subtract 1 from them"]
    return [grow, f"or map the ids to 0 to {rows - 1} first: a count of distinct ids is too few rows if they have gaps"]


def _for_any_index(bad: BadIndex) -> list[str]:
    value, size = bad.value, bad.limit
    if value < 0:
        return [f"{bad.operation} cannot take {value}: if that marks padding, put 0 in its place and mask the result"]
    if value == size:
        return [f"the index is one past the end: count from 0, and end a range, a bin or a rounding at {size - 1}"]
    which = "" if bad.dimension is None else f"check that dimension {bad.dimension} is the one meant, and "
    return [f"{which}keep the indices below {size:,}, or make the tensor large enough for {value}"]
