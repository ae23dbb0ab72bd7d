"""Writes one horizon of the default method, as it stands on a date, as the artifact's `Fit`."""

from dataclasses import replace

import numpy as np

from trueband.artifact.conditional import NUDGES, RAW_SHARES, SEASON
from trueband.artifact.formula import modelled
from trueband.artifact.record import Fit, Level, SymbolState
from trueband.artifact.terms import Row
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.methods.adaptive.blends import raw_shares
from trueband.conformal.methods.adaptive.fitted import Fitted
from trueband.conformal.methods.adaptive.panel import Panel
from trueband.conformal.methods.adaptive.readings import Readings, season
from trueband.conformal.methods.adaptive.recall import Recall
from trueband.conformal.methods.adaptive.rows import SLOTS
from trueband.conformal.methods.adaptive.tails import Tails, add_tails
from trueband.conformal.methods.adaptive.trackers import Trackers, Watch, nudges
from trueband.conformal.stream import Stream


def publish(
    stream: Stream,
    horizon: int,
    date: int,
    panel: Panel,
    fit: Fitted,
    trackers: Trackers,
    watch: Watch,
    stretch: float,
) -> Fit:
    """Record every symbol's state, with only the columns that the formula reads."""
    rows = panel.memory.rows
    symbol, none = np.arange(len(rows.symbols)), np.zeros(len(rows.symbols))
    known_now = Readings(panel, symbol, np.full_like(symbol, horizon), np.full_like(symbol, date))
    recall = Recall(known_now)
    model = fit.at(float(rows.lengths[horizon]))
    model = replace(model, shift={name: float(slope) for name, slope in model.shift.items()})
    state = fit.state(recall, rows.lengths[recall.horizon])
    state |= dict.fromkeys(SEASON, none)
    modelled(ARRAYS, model, Row(none), state, [])  # the state keeps what is read of it
    columns = {name: state[name] for name in sorted(state) if name not in SEASON}
    moved = nudges(trackers.slow, trackers.own, trackers.series, symbol, recall.horizon)
    add_tails(moved, Tails.of(fit, watch), fit.tilt(recall), stretch)
    columns |= zip(NUDGES, moved.T, strict=True)
    if model.blends:
        shares = raw_shares(trackers.regret, trackers.own_regret, symbol)
        columns |= zip(RAW_SHARES, shares.T, strict=True)
    table = np.column_stack(list(columns.values()))
    known = (recall.unit > 0) | (known_now.zeros.remembered > 0)
    listed = sorted((rows.symbols[it], it) for it in np.flatnonzero(known | (trackers.steps > 0)))
    seasons: dict[str, dict[str, list[float]]] = {}
    if model.season:
        slots = SLOTS[model.season]
        found = season(known_now, model.season, np.arange(len(slots))[:, None])
        by_slot = np.stack([found[name] for name in SEASON], axis=2)
        for name, code in listed:
            for value, own in zip(slots, by_slot[:, code].tolist(), strict=True):
                if own[-1]:
                    seasons.setdefault(name, {})[str(value)] = own
    units = recall.unit.tolist()
    return Fit(
        anchor=stream.design.anchor,
        symbols={
            name: SymbolState(scale=units[it], spread=0.0) for name, it in listed if known[it]
        },
        unseen=SymbolState(scale=0.0, spread=0.0),
        levels=tuple(Level(coverage=coverage) for coverage in stream.coverage),
        conditional=replace(
            model,
            stretch=stretch,
            columns=tuple(columns),
            symbols={name: table[code].tolist() for name, code in listed},
            unseen=tuple(table[0].tolist()),
            seasons=seasons,
        ),
        provisional=not fit.scale,
    )
