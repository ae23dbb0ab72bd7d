"""A recipe, settled against what a stream holds: which anchor, scale, groups and tails it uses."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from trueband.conformal.history import History
from trueband.conformal.quantile import tail_level
from trueband.errors import InputError
from trueband.settings.recipe import ONLINE_METHODS, Recipe


@dataclass(frozen=True)
class Design:
    """Most methods differ only in these choices and in how their level moves."""

    method: str
    anchor: str  # prediction, midpoint, band or classes
    scale: str | None  # learned, volatility or column
    spread: str | None  # the row's own input to its scale: scale or band
    group_by: str | None  # symbol, regime or class
    own_regimes: bool  # the log has a regime column
    separate: bool

    @property
    def online(self) -> bool:
        return self.method in ONLINE_METHODS

    def level(self, coverage: float) -> Fraction:
        return tail_level(coverage, self.separate)


def settle(recipe: Recipe, history: History) -> Design:
    """Fill in the options that the recipe leaves open."""
    method: str = recipe.method
    per = recipe.per or ("regime" if method == "regime" else "stream")
    group_by = None if per == "stream" else per
    own_regimes = bool(history.regime.any())
    if history.classes:
        if method in ("cqr", "normalized") or recipe.scaled or recipe.tails == "separate":
            raise InputError(
                "Class probabilities have no band, scale or tails. Use the method split, weighted, "
                "regime or an online one, without `scaled` and `tails`."
            )
        method = "aci" if method == "adaptive" else method
        return Design(method, "classes", None, None, group_by, own_regimes, separate=False)
    if per == "class":
        raise InputError('`per = "class"` needs probability columns, named p_<class>.')
    has_band = not np.isnan(history.lower + history.upper).all()
    has_scale = not np.isnan(history.scale).all()
    anchor = _anchor(recipe, has_band, has_point=not np.isnan(history.prediction).all())
    if method == "adaptive":
        if group_by or recipe.scaled is False or anchor == "band":
            raise InputError(
                "adaptive sets its own scale and groups. Remove per, scaled and anchor."
            )
        spread = "scale" if has_scale else "band" if has_band else None
        separate = recipe.tails != "symmetric"
        return Design(method, anchor, "learned", spread, "symbol", own_regimes, separate)
    scale = None
    if recipe.scaled or method == "normalized":
        scale = "column" if has_scale else "volatility"
    spread = "scale" if scale == "column" else None
    return Design(method, anchor, scale, spread, group_by, own_regimes, recipe.tails == "separate")


def _anchor(recipe: Recipe, has_band: bool, has_point: bool) -> str:
    if recipe.method == "cqr" or recipe.anchor == "band":
        if not has_band:
            raise InputError(
                f"{recipe.method} is set to correct a raw band, but the forecasts have no lower "
                "and upper. Add them, or use a method for points, such as adaptive or split."
            )
        return "band"
    if has_point:
        return "prediction"
    around_a_point = recipe.method in ("adaptive", "split", "normalized") or recipe.anchor
    return "midpoint" if around_a_point else "band"
