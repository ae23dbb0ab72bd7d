"""Lays out one stream of an artifact as the small tables that the candidate suite reads."""

import numpy as np
import pandas as pd

from trueband.artifact.evidence import Measures
from trueband.artifact.record import StreamRecord
from trueband.artifact.rule import unit

_UNMEASURED = Measures(rows=0, dates=0, coverage=None)


def tables(stream: StreamRecord) -> dict[str, pd.DataFrame]:
    """Return the tables `summary`, `numbers`, `units` and `offsets`, by name."""
    fit = stream.fit
    offsets = _offsets(stream)
    classes = fit.anchor == "classes"
    values = {
        f"{side} offset for {row['coverage']:.1%}, group {row['group']},": row[side]
        for row in offsets.to_dict("records")
        for side in (("upper",) if classes else ("lower", "upper"))
    }
    states = {} if classes else {**fit.symbols, "an unseen symbol": fit.unseen}
    for symbol, state in states.items():
        values |= {f"scale of {symbol}": state.scale, f"spread of {symbol}": state.spread}
    if not classes:
        values |= {"spread_weight": fit.spread_weight, "floor": fit.floor}
    numbers = pd.Series(values, dtype=float).rename_axis("field").reset_index(name="value")
    units = [unit(it.scale, it.spread, fit.spread_weight, fit.floor) for it in states.values()]
    return {
        "summary": pd.DataFrame({"dates": [stream.refit.dates]}),
        # NaN passes every bound, so it is tested as the largest float.
        "numbers": numbers.assign(
            magnitude=np.nan_to_num(numbers["value"].abs(), nan=np.finfo(float).max)
        ),
        "units": pd.DataFrame({"symbol": list(states), "unit": np.array(units, float)}),
        "offsets": offsets,
    }


def _offsets(stream: StreamRecord) -> pd.DataFrame:
    """Make one row for each level and group, beside the level's held-out evidence."""
    rows = []
    for level in stream.fit.levels:
        held_out = stream.evidence.at(level.coverage) if stream.evidence else None
        measured = (held_out.calibrated if held_out else None) or _UNMEASURED
        low, high = measured.coverage_interval or (None, None)
        shared = {
            "model": stream.model,
            "horizon": stream.horizon,
            "method": stream.method,
            "dates": stream.refit.dates,
            "coverage": level.coverage,
            "heldout_low": low,
            "heldout_high": high,
            "heldout_coverage": measured.coverage,
            "heldout_width": measured.width,
            "heldout_interval_score": measured.interval_score,
        }
        for group, it in [("pooled", level.pooled), *level.groups.items()]:
            sides = {"lower": it.lower, "upper": it.upper, "saturated": it.saturated}
            rows.append(shared | {"group": group} | sides)
    table = pd.DataFrame(rows)
    table = table.astype({n: float for n in table if str(n).startswith(("heldout", "low", "upp"))})
    # A raw band may rightly shrink, and a set has no width.
    point = stream.fit.anchor in ("prediction", "midpoint")
    return table.assign(
        width=table["lower"] + table["upper"] if point else np.nan,
        shortfall=table["coverage"] - table["heldout_high"],
    )
