"""A model's record, as a report shows it: what was served on each date, its gaps and its slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from trueband.artifact.codec import Json
from trueband.artifact.record import StreamRecord
from trueband.conformal.arrays import Times
from trueband.settings.project import Settings
from trueband.steps.gaps import Gap, find_gaps
from trueband.warehouse import checkpoints, scores
from trueband.warehouse.connection import Connection, frame, sql
from trueband.watch.figures import band_figures
from trueband.watch.judge import scorable
from trueband.watch.slices import ALL
from trueband.watch.tally import Rows
from trueband.watch.windows import Windows

LAST_DATES = 756
LISTED_SLICES = 24  # of each kind


@dataclass(frozen=True, eq=False)
class Record:
    """The served bands of one model.

    Attributes:
        target: The first level, which `counts` are of.
        dates: Its last dates with any score. The judge's windows count these.
        counts: As sql/report_dates.sql gives them. There is at least one row.
        slices: `watch.figures.band_figures` over the judge's window.
    """

    target: float
    classes: bool
    dates: Times
    windows: Windows
    counts: pd.DataFrame
    gaps: Sequence[Gap]
    slices: pd.DataFrame

    def daily(self, horizon: str | None = None) -> pd.DataFrame:
        """Return each date's shares, for one horizon or all. NaN where nothing was served."""
        own = self.counts if horizon is None else self.counts[self.counts["horizon"] == horizon]
        sums = own.drop(columns=["horizon", "time"]).groupby("scored_at").sum()
        return self._shares(sums).reindex(self.dates[self.dates >= own["scored_at"].min()])

    def recent(self, span: int) -> Json | None:
        """Average the last `span` dates, each counting alike as they do for the judge."""
        last = self.daily()[-span:].dropna(subset="coverage")
        return known_shares(last.mean()) | {"dates": len(last)} if len(last) else None

    def whole(self) -> Json:
        """Pool the whole record, with each outcome counting alike."""
        sums = self.counts.drop(columns=["horizon", "time", "scored_at"]).sum().to_frame().T
        extent = {
            "first": self.counts["time"].min(),
            "dates": self.counts["scored_at"].nunique(),
            "outcomes": sums["outcomes"][0],
        }
        return known_shares(self._shares(sums).iloc[0]) | extent

    def _shares(self, sums: pd.DataFrame) -> pd.DataFrame:
        shares = sums[["below", "above", "tied", "raw"]].div(sums["outcomes"], axis=0)
        return shares.assign(
            coverage=1 - shares["below"] - shares["above"],
            tied=shares["tied"] * (not self.classes),
            # Raw is shown only if it counts the same rows.
            raw=shares["raw"] if sums["with_raw"].equals(sums["outcomes"]) else np.nan,
            policy=sums["policy"] / sums["with_policy"],
        )


def known_shares(shares: pd.Series) -> Json:
    """Turn shares into plain numbers, with None for those that are missing."""
    return {str(name): None if pd.isna(it) else float(it) for name, it in shares.items()}


def read_record(
    connection: Connection, stream: StreamRecord, settings: Settings, as_of: datetime
) -> Record | None:
    """Read the record of a stream's model, as the last check saw it. None if it is empty."""
    model, target = stream.model, stream.fit.levels[0].coverage
    dates = scores.dates(connection, model, as_of)
    windows = Windows.of(dates, settings.monitor)
    dates = dates[-max(LAST_DATES, windows.reference) :]
    if not len(dates):
        return None
    span = {"since": dates[0].item(), "until": as_of}
    counts = frame(connection, sql("report_dates"), {"model": model, "coverage": target} | span)
    if not len(counts):
        return None
    classes = stream.fit.anchor == "classes"
    checked = checkpoints.dates(connection, model, span["since"])
    gaps = find_gaps(_issued(connection, model, dates, checked), checked)
    # The window before the judged one bins its numbers, and shows how misses move together.
    since = dates[-2 * windows.long :][0].item()
    rows = scores.read(connection, model=model, since=since, served=False)
    rows = scorable(rows[rows["scored_at"] <= as_of])
    rows = rows.assign(live=rows["live"] & (rows["scored_at"] >= dates[-windows.long :][0]))
    if "symbol" in settings.by:
        rows["by:symbol"] = rows["symbol"]
    sets, slices = list(rows["horizon"].unique()) if classes else [], pd.DataFrame()
    if rows["live"].any():
        slices = band_figures(Rows.of(rows, settings.monitor, sets), rows, settings.monitor, sets)
    return Record(target, classes, dates, windows, counts, gaps, slices)


def _issued(connection: Connection, model: str, dates: Times, checked: Times) -> Times:
    """Find which of these dates had forecasts: those issued after the date before."""
    query = """
        select distinct time from forecast_revisions
        where model = ? and replaced_by is null and time between ? and ?
    """
    found = connection.execute(query, [model, dates[0].item(), dates[-1].item()]).fetchnumpy()
    calendar = np.union1d(dates, checked)
    issued: Times = calendar[np.searchsorted(calendar, np.asarray(found["time"], dates.dtype))]
    return issued


def slice_table(record: Record, findings: Sequence[Json]) -> Json | None:
    """Choose the lines of a table of slices: each level, then the lowest slice of each kind.

    Args:
        findings: The slices that the judge found to fall short. These come first in their kind.
    """
    if record.slices.empty:
        return None
    found = {(it["by"], it["value"], it["target"]) for it in findings}
    keys = record.slices[["by", "value", "target"]].itertuples(index=False, name=None)
    table = record.slices.assign(short=[it in found for it in keys])
    whole = table["by"] == ALL
    shown = table[~whole & ((table["target"] == record.target) | table["short"])]
    levels = table[whole].sort_values("target", key=lambda it: it.mask(it == record.target, 0))
    kinds = [
        {
            "lines": own.sort_values(["short", "coverage"], ascending=[False, True])
            .head(LISTED_SLICES)
            .to_dict("records"),
            "highest": own["coverage"].max(),
        }
        for _, own in shown.groupby(["target", "by"], sort=False)
    ]
    return {"levels": levels.to_dict("records"), "kinds": kinds, "listed": LISTED_SLICES}
