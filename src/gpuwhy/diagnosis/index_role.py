"""What a bad index stood for."""

import re
from typing import Literal

from gpuwhy.model.bad_values import BadIndex

Role = Literal["token id", "position", "token type", "id", "label", "index"]
_BY_NAME: dict[Role, str] = {
    "position": r"wpe|(?<![a-z])pos(?:ition\w*|_?emb\w*|_?enc\w*)?(?![a-z])|^pe$|(?:cos|sin)_cached",
    "token type": r"token_type|segment",
    "token id": r"wte|tok|word|vocab|^shared$",
}


def role_of(bad: BadIndex) -> Role:
    if bad.use == "label":
        return "label"
    name = (table_of(bad) or "").rpartition(".")[2].lower()
    named = next((role for role, pattern in _BY_NAME.items() if re.search(pattern, name)), None)
    if bad.use == "index":
        return "position" if named == "position" else "index"
    return named or ("position" if bad.counts_up and bad.has_zero else "id")


def table_of(bad: BadIndex) -> str | None:
    """An embedding goes by its module's name."""
    return bad.table.removesuffix(".weight") if bad.table else bad.module if bad.use == "row" else None
