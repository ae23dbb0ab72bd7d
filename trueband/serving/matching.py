"""A table's rows, each matched with its rule."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.errors import InputError
from trueband.inputs.names import quantile_columns
from trueband.serving.fields import text
from trueband.serving.rules import Rule, Rules


class Matched:
    """A table's rows, each with the index of its rule."""

    def __init__(self, frame: pd.DataFrame, rules: Sequence[Rule], kinds: NDArray[np.intp]) -> None:
        self.frame, self.rules, self.kinds = frame, rules, kinds

    def ruled(self, field: str, dtype: type = float) -> NDArray[Any]:
        return np.array([getattr(rule, field) for rule in self.rules], dtype)[self.kinds]

    def where(self, field: str, *values: str) -> Bools:
        return np.array([getattr(rule, field) in values for rule in self.rules], bool)[self.kinds]

    def streams(self) -> Iterator[tuple[Ints | slice, "Matched"]]:
        """Yield each stream's rows: their places in this table, and a table of them alone."""
        stream, names = pd.factorize(np.array([id(rule.stream) for rule in self.rules]))
        if len(names) == 1:
            yield slice(None), self
            return
        of_row = stream.astype(np.uint16)[self.kinds]  # short numbers sort in linear time
        order, ends = np.argsort(of_row, kind="stable"), np.cumsum(np.bincount(of_row))
        for number, places in enumerate(np.split(order, ends)[:-1]):
            own = stream == number
            rules = list(compress(self.rules, own))
            kinds = (np.cumsum(own) - 1)[self.kinds[places]]
            yield places, Matched(self.frame.iloc[places], rules, kinds)

    def raw_quantiles(self) -> dict[float, Floats]:
        """Return the columns of raw quantiles by level. NaN is missing."""
        names = quantile_columns(self.frame.columns)
        return {level: self.finite(name) for name, level in names.items()}

    def scale(self) -> Floats:
        """Return each row's own measure of its uncertainty. NaN is missing."""
        scale = self.finite("scale")
        self.refuse(scale < 0, "`scale` is negative")
        return scale

    def finite(self, name: str) -> Floats:
        """Return a column that may be missing, but not infinite."""
        values = self.numbers(name)
        self.refuse(np.isinf(values), f"`{name}` is not finite")
        return values

    def numbers(self, name: str, needed: Bools | None = None) -> Floats:
        values = np.broadcast_to(np.nan, len(self.frame))
        if name in self.frame:
            values = self.frame[name].to_numpy(float, na_value=np.nan)
        if needed is not None:
            self.refuse(needed & ~np.isfinite(values), f"`{name}` is missing or not finite")
        return values

    def refuse(self, bad: Bools, fault: str) -> None:
        if bad.any():
            raise InputError(f"{fault} in {_describe(self.frame, bad)}. No bands were made.")


def match(
    rules: Rules, frame: pd.DataFrame, coverage: float | None, model: Any, horizon: Any
) -> Matched:
    """Find the rule of each kind of row. `model` and `horizon` are for rows that name none."""
    fields = [name for name in ("symbol", "regime", "model", "horizon") if name in frame]
    kinds = np.zeros(len(frame), np.intp)
    keys: list[dict[str, Any]] = [{}] if len(frame) else []
    for name in fields:
        codes, values = pd.factorize(frame[name])
        names = [None, *values]  # a missing value has the code -1
        kinds, pairs = pd.factorize(kinds * len(names) + codes + 1)
        keys = [keys[it // len(names)] | {name: names[it % len(names)]} for it in pairs.tolist()]
    found = []
    for kind, key in enumerate(keys):
        try:
            # As text, a horizon of 0 is given and an empty cell is not.
            stream = (
                text(key.get("model"), "model") or model,
                text(key.get("horizon"), "horizon") or horizon,
            )
            found.append(rules.find(key.get("symbol"), key.get("regime"), *stream, coverage))
        except InputError as error:
            raise InputError(f"{error} See {_describe(frame, kinds == kind)}.") from None
    return Matched(frame, found, kinds)


def _describe(frame: pd.DataFrame, bad: Bools) -> str:
    count, first = int(bad.sum()), int(bad.argmax())
    if {"file", "line"} <= set(frame.columns):
        where = f"{frame['file'].iloc[first]}, line {frame['line'].iloc[first]}"
    else:
        where = f"row {frame.index[first]}"
    return f"1 row ({where})" if count == 1 else f"{count:,} rows (first: {where})"
