"""Which parts of the target's clock matter: the hour, the weekday, the month, or none.

Sales, loads and other levels nearly always have such a pattern, well before a test could show it.
Returns seldom do, so they get calendar terms only on evidence, and their callers need give no time.
"""

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Floats, Ints, median
from trueband.conformal.methods.adaptive import readings
from trueband.conformal.methods.adaptive.recall import Recall
from trueband.conformal.methods.adaptive.rows import ModelRows

SURE = 3.3  # standard deviations, which chance passes about once in 2,000 times


def choose_calendar(rows: ModelRows, taken: Ints, recall: Recall) -> tuple[list[str], str | None]:
    """Return the parts that get a table of effects, and the one that each symbol remembers."""
    if recall.is_priced:
        return [], None
    level = recall.read(readings.state, "medium level")
    usable = ~np.isnat(rows.clock[taken]) & (level > 0)
    clock = rows.clock[taken[usable]].view(np.int64)
    times = np.sort(pd.unique(clock))
    if len(times) < 3:
        return [], None
    days = median(np.diff(times)) / 86_400e6
    names = ["weekday"] if days < 5 else ["month"] if days > 25 else []
    if not names:
        return [], None
    if days < 0.5:
        names.insert(0, "hour")
    level, outcome, centre = level[usable], rows.outcome[taken[usable]], rows.centre[taken[usable]]
    if is_level(centre, outcome - centre):
        return names, names[0]
    score = np.clip((outcome - centre) / level, -4, 4)
    # Rows for one time are not independent, so each time counts once.
    time = times.searchsorted(clock)
    counts = np.bincount(time)
    means = [np.bincount(time, it) / counts for it in (score, np.abs(score) ** 0.5, outcome == 0)]
    tables = []
    for name in names:
        slot = np.empty(len(times), np.int64)
        slot[time] = rows.label(name).codes[taken[usable]]
        if any(_differs(slot, it) for it in means):
            tables.append(name)
    if tables:
        return tables, tables[0]
    # Each symbol may have a pattern of its own, which cancels over the panel.
    season = recall.read(readings.season, names[0])
    lasting = recall.read(readings.state, "lead medium error")
    foretold = (season["season weight"] * (season["season error"] - lasting))[usable] / level
    agreement = np.bincount(
        time, np.clip(foretold, -2, 2) * (score - np.clip(lasting[usable] / level, -2, 2))
    )
    return [], names[0] if agreement.sum() > SURE * np.linalg.norm(agreement) + 1e-6 else None


def is_level(centre: Floats, residual: Floats) -> bool:
    """Whether forecasts are larger than their errors, as a level's are and a return's are not."""
    return not len(centre) or median(np.abs(centre)) > median(np.abs(residual))


def _differs(slot: Ints, values: Floats) -> bool:
    """An analysis of variance. Paulson's approximation turns its F into a normal score."""
    counts = np.bincount(slot)
    slots = int(np.count_nonzero(counts))
    between, within = slots - 1, len(values) - slots
    if between < 1 or within < 1 or np.ptp(values) < 1e-9:
        return False
    means = (np.bincount(slot, values) / np.maximum(counts, 1))[slot]
    noise = max(np.sum((values - means) ** 2) / within, 1e-18)
    root = (np.sum((means - values.mean()) ** 2) / between / noise) ** (1 / 3)
    first, second = 2 / (9 * between), 2 / (9 * within)
    return bool((1 - second) * root - (1 - first) > SURE * np.sqrt(first + second * root**2))
