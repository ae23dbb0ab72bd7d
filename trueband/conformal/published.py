"""Turns a date's offsets into the artifact's `Fit`, with names for the numbers."""

import numpy as np

from trueband.artifact.record import Fit, GroupOffsets, Level, QuantileOffsets, SymbolState
from trueband.conformal.offsets import Offsets
from trueband.conformal.stream import Stream


def fit_record(stream: Stream, offsets: Offsets, quantiles: QuantileOffsets | None) -> Fit:
    """Record the offsets that a stream serves."""
    history, design = stream.history, stream.design
    none = np.zeros(len(offsets.scale), np.int64)
    spread = none if offsets.spread is None else offsets.spread
    regime = none if offsets.regime is None else offsets.regime

    def symbol(code: int) -> SymbolState:
        return SymbolState(
            scale=float(offsets.scale[code]),
            spread=float(spread[code]),
            regime=stream.regimes.names[regime[code]] or None,
        )

    def group(level: int, code: int) -> GroupOffsets:
        lower, upper = offsets.values[level, code].tolist()
        saturated = bool(offsets.saturated[level, code])
        return GroupOffsets(lower=lower, upper=upper, saturated=saturated)

    groups = sorted((stream.groups[it], it) for it in np.flatnonzero(offsets.active).tolist() if it)
    symbols = sorted((history.symbols[it], it) for it in np.flatnonzero(offsets.seen).tolist())
    return Fit(
        anchor=design.anchor,
        spread=design.spread,
        spread_weight=offsets.spread_weight,
        floor=offsets.floor,
        group_by=design.group_by,
        symbols={name: symbol(code) for name, code in symbols},
        unseen=symbol(0),
        classes=history.classes or None,
        class_score=stream.class_score if history.classes else None,
        levels=tuple(
            Level(
                coverage=coverage,
                pooled=group(level, 0),
                groups={name: group(level, code) for name, code in groups},
            )
            for level, coverage in enumerate(stream.coverage)
        ),
        quantiles=quantiles,
    )
