"""Steps that have to be worked out. A row names one as its `recipe`; None means that it does not apply."""

from collections.abc import Callable

from gpuwhy.cures.recipes import free_cards, ledger, loaders, ordinary, sizes, software, spoilt_loss, values
from gpuwhy.cures.recipes.sizes import NO_USE
from gpuwhy.cures.situation import Situation
from gpuwhy.model.findings import Step

__all__ = ["NO_USE", "RECIPES"]

RECIPES: dict[str, Callable[[Situation], Step | None]] = {
    recipe.__name__: recipe
    for module in (free_cards, ledger, loaders, ordinary, sizes, software, spoilt_loss, values)
    for recipe in module.RECIPES
}
