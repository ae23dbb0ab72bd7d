"""The tables that one fit regresses on, built from the same terms that serving reads."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from trueband.artifact.formula import LARGEST_SHIFT
from trueband.artifact.terms import (
    ERROR_TERMS,
    FORECAST_TERMS,
    HIGH,
    LOW,
    SCALE_PARTS,
    SCALE_TERMS,
    SHIFT_TERMS,
    Inputs,
)
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.arrays import Floats, Ints, Rows
from trueband.conformal.methods.adaptive.calendar import choose_calendar
from trueband.conformal.methods.adaptive.effects import EffectTerms
from trueband.conformal.methods.adaptive.fitted import Fitted, season_at_issue
from trueband.conformal.methods.adaptive.recall import Recall, SeriesState
from trueband.conformal.methods.adaptive.rows import ModelRows


@dataclass(frozen=True, eq=False, kw_only=True)
class Terms:
    """A window's terms. Each table is terms by rows.

    Attributes:
        scale: For the scale and the odds: those named `of_state`, then `of_row`, then `both`.
        guesses: The shift's terms in the outcome's unit, named by `shift_names`.
        plain: Those that are already in scales.
        bases: The functions of the horizon that multiply these two.
        both: The table of `effects`, which the scale and the shift share.
    """

    of_state: list[str]
    of_row: list[str]
    shift_names: list[str]
    scale: Floats
    guesses: Floats
    plain: Floats
    bases: Floats
    both: Floats
    effects: EffectTerms
    season: str | None
    scale_unit: float | None

    @classmethod
    def of(cls, fit: Fitted, rows: ModelRows, taken: Ints, recall: Recall) -> Self:
        """Choose the terms that these rows have, given the fit for newcomers."""
        length, said = rows.lengths[recall.horizon], rows.said(taken, (LOW, HIGH))
        calendar, season = choose_calendar(rows, taken, recall)
        effects, state = EffectTerms(rows, taken, calendar), SeriesState(recall)
        state |= season_at_issue(recall, season)
        given = (said.scale > 0) & (recall.unit > 0)
        ratios = said.scale[given] / recall.unit[given]
        scale_unit = float(np.median(ratios)) if given.any() else None
        inputs = Inputs(ARRAYS, replace(fit.at(length), scale_unit=scale_unit), said, state)
        varies, has_raw = bool(np.ptp(said.centre) > 0), bool(np.any(said.has_raw))
        has = {"forecast size": varies, "raw spread": has_raw, "scale": bool(scale_unit)}
        of_row = [name for part, it in SCALE_PARTS.items() if has.get(part, True) for name in it]
        parts = recall.scale_terms(
            fit.near(length), fit.model.odds is not None, fit.errors_are_returns
        ).values()
        of_state = {name: values for terms in parts for name, values in terms.items()}
        names = [*ERROR_TERMS, *FORECAST_TERMS] if varies else [*ERROR_TERMS]
        names = [it for it in names if season or "season" not in it] + ["raw skew"] * has_raw
        row_terms = [SCALE_TERMS[name](inputs) for name in of_row]
        return cls(
            of_state=list(of_state),
            of_row=of_row,
            shift_names=names,
            scale=np.vstack([*of_state.values(), *row_terms, effects.table]),
            guesses=np.array([SHIFT_TERMS[name](inputs) for name in names]),
            plain=np.array(recall.shift_terms()),
            bases=fit.bases(length),
            both=effects.table,
            effects=effects,
            season=season,
            scale_unit=scale_unit,
        )

    @property
    def names(self) -> list[str]:
        """The names of the scale's terms, up to `both`."""
        return [*self.of_state, *self.of_row]

    @property
    def shift_count(self) -> int:
        """How many terms the shift has."""
        return (len(self.guesses) + len(self.plain)) * len(self.bases) + len(self.both)

    def only(self, kept: Rows) -> Self:
        """Leave out the other rows. Each term's values stay side by side in memory."""

        def part(table: Floats) -> Any:
            return table[:, kept] if isinstance(kept, slice) else table.take(kept, axis=1)

        tables = ("scale", "guesses", "plain", "bases", "both")
        return replace(self, **{it: part(getattr(self, it)) for it in tables})

    def shift(self, scale: Floats) -> Floats:
        """Return the shift's table for rows of this scale."""
        count, guessed = len(self.guesses) + len(self.plain), len(self.guesses)
        table = np.empty((self.shift_count, len(scale)))
        np.divide(self.guesses, scale, out=table[:guessed])
        table[:guessed].clip(-LARGEST_SHIFT, LARGEST_SHIFT, out=table[:guessed])
        table[guessed:count], table[count * len(self.bases) :] = self.plain, self.both
        for place in range(1, len(self.bases)):  # the first is 1
            np.multiply(table[:count], self.bases[place], out=table[place * count :][:count])
        return table
