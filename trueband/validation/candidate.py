"""One stream of an artifact as the small tables that the candidate suite reads."""

from typing import Any

import numpy as np
import pandas as pd


def tables(stream: dict[str, Any]) -> dict[str, pd.DataFrame]:
    fit = stream["fit"]
    offsets = _offsets(stream)
    classes = fit["anchor"] == "classes"
    values = {
        f"{side} offset for {row['coverage']:.1%}, group {row['group']},": row[side]
        for row in offsets.to_dict("records")
        for side in (("upper",) if classes else ("lower", "upper"))
    }
    states = {} if classes else {**fit["symbols"], "an unseen symbol": fit["unseen"]}
    for symbol, state in states.items():
        values |= {f"{name} of {symbol}": state[name] for name in ("scale", "spread")}
    if not classes:
        values |= {name: fit[name] for name in ("spread_weight", "floor")}
    numbers = pd.Series(values, dtype=float).rename_axis("field").reset_index(name="value")
    units = pd.DataFrame(list(states.values()), columns=["scale", "spread"], dtype=float)
    unit = units["scale"] + units["spread"] * (fit.get("spread_weight") or 0.0)
    return {
        "summary": pd.DataFrame({"dates": [stream["refit"]["dates"]]}),
        # NaN passes every bound, so it is tested as the largest float.
        "numbers": numbers.assign(
            magnitude=np.nan_to_num(numbers["value"].abs(), nan=np.finfo(float).max)
        ),
        "units": pd.DataFrame({"symbol": list(states), "unit": unit.clip(lower=fit.get("floor"))}),
        "offsets": offsets,
    }


def _offsets(stream: dict[str, Any]) -> pd.DataFrame:
    """One row for each level and group, beside the level's held-out evidence."""
    fit = stream["fit"]
    levels = (stream.get("evidence") or {}).get("levels") or []
    evidence = {level["coverage"]: level for level in levels}
    rows = []
    for level in fit["levels"]:
        measured = evidence.get(level["coverage"], {}).get("calibrated") or {}
        low, high = measured.get("coverage_interval") or (None, None)
        shared = {
            **{name: stream[name] for name in ("model", "horizon", "method")},
            "dates": stream["refit"]["dates"],
            "coverage": level["coverage"],
            "heldout_low": low,
            "heldout_high": high,
            **{f"heldout_{n}": measured.get(n) for n in ("coverage", "width", "interval_score")},
        }
        for group, offset in [("pooled", level["pooled"]), *level["groups"].items()]:
            sides = {name: offset.get(name) for name in ("lower", "upper", "saturated")}
            rows.append(shared | {"group": group} | sides)
    table = pd.DataFrame(rows)
    table = table.astype({n: float for n in table if str(n).startswith(("heldout", "low", "upp"))})
    # A raw band may rightly shrink, and a set has no width.
    point = fit["anchor"] in ("prediction", "midpoint")
    return table.assign(
        width=table["lower"] + table["upper"] if point else np.nan,
        shortfall=table["coverage"] - table["heldout_high"],
    )
