"""Stores a run's scores, so that each holds the band that was published when it was issued."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from trueband.artifact.build import build_artifact
from trueband.conformal.history import History
from trueband.replay import Progress
from trueband.steps.resume import FIRST
from trueband.steps.served import bands_from, kept_at
from trueband.steps.validate import Validated
from trueband.steps.window import EARLIEST
from trueband.warehouse import checkpoints, scores
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection

BAND = ["band_lower", "band_upper"]
SAME_FORECAST = ["symbol", "time", "coverage", "prediction", "lower", "upper"]


def store_scores(
    connection: Connection,
    validated: Validated,
    progress: Progress,
    head: Checkpoint | None,
    made: Checkpoint,
) -> None:
    """Add the scores of the new dates, and write anew those from the first changed date on.

    A replay on corrected data gives other bands than were served. So a forecast from a date that
    has a checkpoint gets that checkpoint's band; one from a missed date keeps the replay's.
    """
    if head is None:
        return scores.write(connection, made, progress.scores, EARLIEST)
    since = min(validated.resume.changed or datetime.max, head.as_of + timedelta(microseconds=1))
    rows = progress.scores[progress.scores["scored_at"] >= since].reset_index(drop=True)
    history = validated.history.streams[made.horizon]
    time = rows["time"].to_numpy("datetime64[us]")
    issued = history.dates[np.searchsorted(history.dates, time, side="right") - 1]
    checked = np.isin(issued, checkpoints.dates(connection, head))
    kept = kept_at(checkpoints.kept_versions(connection, made.model), time) > 0
    wanted = rows["live"].to_numpy() & checked & ~kept

    if since <= head.as_of and not history.classes:  # quicker than making the bands again
        before = scores.live_since(connection, made.origin, since)[[*SAME_FORECAST, *BAND]]
        bands = rows[SAME_FORECAST].merge(before, how="left")[BAND].to_numpy()
        found = wanted & ~np.isnan(bands[:, 0])
        rows.loc[found, BAND], wanted = bands[found], wanted & ~found
    for then in checkpoints.on_dates(connection, head, np.unique(issued[wanted]).tolist()):
        _take_bands(
            rows, np.flatnonzero(wanted & (issued == np.datetime64(then.as_of))), then, history
        )
    return scores.write(connection, made, rows, since)


def _take_bands(rows: pd.DataFrame, chosen: np.ndarray, then: Checkpoint, history: History) -> None:
    """Give the chosen scores the bands of a checkpoint, where those differ from the replay's."""
    own, levels = rows.iloc[chosen], then.settings.recipe.coverage
    issued = history.issued_on(history.date_at(then.as_of))
    keys = pd.MultiIndex.from_arrays(
        [np.array(history.symbols)[history.symbol[issued]], history.time[issued]]
    )
    positions = issued.start + keys.get_indexer(pd.MultiIndex.from_frame(own[["symbol", "time"]]))
    distinct, place = np.unique(positions, return_inverse=True)
    artifact = build_artifact(streams=[then.record], config={}, trigger=FIRST)
    level = pd.Index(levels).get_indexer(pd.Index(own["coverage"]))
    served = bands_from(artifact, then.stream, history, distinct, levels)[:, level, place].T
    replayed, outcome = own[BAND].to_numpy(), own[["outcome"]].to_numpy()
    if history.classes:  # of a set, only whether it held the class is known
        differs = ((outcome <= served) != (outcome <= replayed))[:, 1]
    else:
        differs = ~np.isclose(served, replayed, rtol=1e-9, atol=0).all(axis=1)
    differs &= ~np.isnan(served[:, 0])
    rows.loc[chosen[differs], BAND] = served[differs]
