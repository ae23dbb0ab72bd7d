"""A method's options, settled against the columns that a stream has."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from trueband.conformal.history import History
from trueband.conformal.quantile import rows_needed, side_probability
from trueband.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Design:
    """The form of a stream's bands, which its artifact records."""

    anchor: str  # what offsets start from: prediction, midpoint, band or classes
    by_volatility: bool = False  # each symbol's scale follows its volatility
    spread: str | None = None  # the row's own input to its unit: scale or band
    group_by: str | None = None  # symbol, regime or class
    separate: bool = False  # each tail is ranked apart

    @property
    def scaled(self) -> bool:
        return self.by_volatility or self.spread is not None

    def probability(self, coverage: float) -> Fraction:
        """Return the probability that each side's scores are ranked at."""
        return side_probability(coverage, self.separate)

    def rows_needed(self, coverages: tuple[float, ...]) -> int:
        """Return the fewest rows that give every level a finite offset."""
        return rows_needed(self.probability(max(coverages)))


def choose_design(
    history: History,
    *,
    anchor: str | None = None,
    scaled: bool = False,
    per: str = "stream",
    separate: bool = False,
) -> Design:
    """Settle the usual options, or refuse one that the stream has no columns for.

    Args:
        history: The stream.
        anchor: "prediction", which without one is the raw band's middle, or "band". None is the
            prediction if there is one, and otherwise the band.
        scaled: Divide the scores by the `scale` column, or without one by the volatility.
        per: What has offsets of its own: "stream", "regime", "symbol" or "class".
        separate: Give each tail its own offset.
    """
    group_by = None if per == "stream" else per
    if history.classes:
        if anchor == "band" or scaled or separate:
            raise InputError(
                "Class probabilities have no band, scale or tails. Use the method split, weighted, "
                "regime or an online one, without `anchor`, `scaled` and `tails`."
            )
        return Design(anchor="classes", group_by=group_by)
    if per == "class":
        raise InputError('`per = "class"` needs probability columns, named p_<class>.')
    by_column = scaled and has_scale(history)
    return Design(
        anchor=_anchor(history, anchor),
        by_volatility=scaled and not by_column,
        spread="scale" if by_column else None,
        group_by=group_by,
        separate=separate,
    )


def has_band(history: History) -> bool:
    return not np.isnan(history.lower + history.upper).all()


def has_scale(history: History) -> bool:
    return not np.isnan(history.scale).all()


def _anchor(history: History, wanted: str | None) -> str:
    if wanted == "band":
        if not has_band(history):
            raise InputError(
                "The recipe is set to correct a raw band, but the forecasts have no lower and "
                "upper. Add them, or use a method for points, such as adaptive or split."
            )
        return "band"
    if not np.isnan(history.prediction).all():
        return "prediction"
    return "midpoint" if wanted else "band"
