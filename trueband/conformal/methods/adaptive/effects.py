"""The calendar, the regime and the user's features, as terms of a fit and as published tables.

Each term has a mean of 0 over the window, so a value that is missing or new has the average effect.
"""

from dataclasses import replace

import numpy as np

from trueband.artifact.conditional import Conditional, Number
from trueband.artifact.features import PREFIX
from trueband.artifact.terms import LARGEST_FEATURE, number_terms
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.methods.adaptive.rows import ModelRows

MOST_VALUES = 60  # of one category: the rarer ones get the average effect


class EffectTerms:
    """Terms of the scale, the shift and the odds alike.

    Attributes:
        table: Terms by rows: an indicator for each value of each category, then two for a number.
        given: Whether each term is the user's, rather than the calendar's.
    """

    def __init__(self, rows: ModelRows, taken: Ints, calendar: list[str]) -> None:
        self._calendar, self.given = calendar, list[bool]()
        self._shares: dict[str, dict[str, float]] = {}
        self._numbers: dict[str, Number] = {}
        terms: list[Floats] = []
        for name in [*calendar, *rows.given]:
            codes, names = rows.label(name)
            codes = codes[taken]
            counts = np.bincount(codes[codes >= 0])
            common = sorted(np.flatnonzero(counts), key=lambda it: (-counts[it], names[it]))
            if len(common) > 1:
                common = common[:MOST_VALUES]
                shares, listed = counts[common] / counts[common].sum(), np.isin(codes, common)
                self._shares[name] = dict(zip([names[it] for it in common], shares, strict=True))
                terms += [
                    listed * ((codes == it) - share)
                    for it, share in zip(common, shares, strict=True)
                ]
                self.given += [name not in calendar] * len(common)
        for name, values in rows.numbers.items():
            if number := _standardised(values[taken]):
                self._numbers[name] = number
                terms += number_terms(ARRAYS, number, values[taken])
                self.given += [True, True]
        self.table = np.reshape(terms, (len(terms), len(taken)))

    def published(
        self, model: Conditional, scale: Floats, shift: Floats, odds: Floats
    ) -> Conditional:
        """Write these terms' coefficients into a model."""
        effects, tables = np.column_stack([scale, shift, odds]), {}
        for name, shares in self._shares.items():
            own, effects = effects[: len(shares)], effects[len(shares) :]
            centred = own - np.array(list(shares.values())) @ own
            tables[name] = dict(zip(shares, centred.tolist(), strict=True))
        pairs = zip(self._numbers.items(), effects.reshape(-1, 2, 3).tolist(), strict=True)
        return replace(
            model,
            calendar={name: tables.pop(name) for name in self._calendar if name in tables},
            regimes=tables.pop("regime", {}),
            categories={name.removeprefix(PREFIX): table for name, table in tables.items()},
            numbers={
                name: replace(number, slope=tuple(slope), bend=tuple(bend))
                for (name, number), (slope, bend) in pairs
            },
        )


def _standardised(values: Floats) -> Number | None:
    """A feature's centre and spread, or None if it does not vary. A sentinel moves neither."""
    values = values[~np.isnan(values)]
    if not len(values) or not np.ptp(values):
        return None
    low, high = np.quantile(values, [0.01, 0.99])
    if high > low:
        values = np.clip(values, 2 * low - high, 2 * high - low)
    mean, deviation = float(values.mean()), float(values.std())
    distance = np.minimum(np.abs(values - mean) / deviation, LARGEST_FEATURE).mean()
    return Number(mean=mean, deviation=deviation, distance=float(distance))
