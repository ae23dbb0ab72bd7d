"""Put every row of a source under accepted, pending, repeated or rejected."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from trueband.inputs.repeats import find_repeats
from trueband.inputs.table import Table, time_text

STATUSES = ("pending", "repeated", "rejected")
_GROUPS_SHOWN, _RANGES_SHOWN = 10, 6
OVERDUE = "the outcome is overdue"


@dataclass
class Account:
    """A table's rows that are not simply accepted. `rows` are those left without the repeats."""

    table: Table
    rows: pd.DataFrame
    entries: list[dict[str, Any]] = field(default_factory=list)
    streams: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    suspects: list[dict[str, Any]] = field(default_factory=list)  # these keep their status

    @classmethod
    def of(cls, table: Table) -> "Account":
        repeats = find_repeats(table.rows)
        account = cls(table, repeats.rows, notes=table.notes())
        account.add("repeated", repeats.repeated, "repeats an earlier row")
        account.add("rejected", table.rejected, table.rejected["reason"])
        differs = repeats.conflicts["differs"].astype("str")
        reason = "repeats a symbol and time with a different " + differs
        account.add("rejected", repeats.conflicts, reason)
        return account

    def add(self, status: str, rows: pd.DataFrame, reason: "str | pd.Series") -> None:
        """Record rows, one entry for each file and reason, with its lines as ranges."""
        self.entries += [{"status": status, **entry} for entry in _entries(rows, reason)]

    def add_suspects(self, rows: pd.DataFrame, kept_out: bool = True) -> None:
        """Record rows that look wrong, each with its `reason`. Streams may name the same one."""
        rows = rows.drop_duplicates(["file", "line", "symbol", "reason"])
        self.suspects += [{**it, "kept_out": kept_out} for it in _entries(rows, rows["reason"])]

    def add_stream(self, model: str, horizon: str, known: pd.DataFrame) -> None:
        """Record a stream's rows as the warehouse knows them; `row` is their label in `rows`."""
        given = self.rows.loc[known["row"]].reindex(columns=["outcome", "label"])
        has_outcome = given.notna().any(axis=1).to_numpy()
        matured, overdue = known["outcome_time"].notna(), known["overdue"]
        self.add("pending", known[~matured & ~has_outcome], "the outcome is not due yet")
        self.add("pending", known[~matured & has_outcome], "the outcome is given but not due yet")
        self.add("pending", known[overdue], OVERDUE)
        days = (known["outcome_time"] - known["time"]).dropna().dt.total_seconds() / 86_400
        delay = days.agg(["min", "median", "max"]).to_dict() if len(days) else None
        self.streams.append(
            {
                "model": model,
                "horizon": horizon,
                "rows": len(known),
                "outcomes_from_prices": int(known["derived"].sum()),
                "outcomes_from_actuals": int(known["actual_line"].notna().sum()),
                "delay_days": delay,
                "stopped": _stopped(known[matured & ~overdue], known[overdue]),
            }
        )

    def count(self, status: str) -> int:
        return sum(entry["rows"] for entry in self.entries if entry["status"] == status)

    def counts(self) -> dict[str, int]:
        others = {status: self.count(status) for status in STATUSES}
        return {"accepted": len(self.rows) - others["pending"], **others}

    def document(self) -> dict[str, Any]:
        counts = self.counts()
        return {
            **self.table.summary(),
            "rows": sum(counts.values()),
            **counts,
            "overdue": sum(entry["rows"] for entry in self.entries if entry["reason"] == OVERDUE),
            "skipped": self.table.skipped,
            "details": self.entries,
            "suspects": self.suspects,
            "streams": self.streams,
            "notes": self.notes,
        }

    def described(self) -> list[str]:
        """The account as indented lines, cut to what fits a screen."""
        lines = []
        for status, count in self.counts().items():
            lines.append(f"{status.capitalize()}: {count:,}")
            entries = [entry for entry in self.entries if entry["status"] == status]
            lines += [f"  {text}" for text in _first([_entry(entry) for entry in entries])]
        for title, kept_out in {
            "Suspect, and kept out of the fit": True,
            "Doubtful": False,
        }.items():
            if entries := [entry for entry in self.suspects if entry["kept_out"] == kept_out]:
                lines.append(f"{title}: {sum(entry['rows'] for entry in entries):,}")
                lines += [f"  {text}" for text in _first([_entry(entry) for entry in entries])]
        lines += [f"Skipped as {what}: {count:,}" for what, count in self.table.skipped.items()]
        lines += _first([_delay(stream) for stream in self.streams])
        lines += _first(
            [
                f"Outcomes stopped for {stop['symbol']} in {stream['model']}/{stream['horizon']}: "
                f"{stop['overdue']:,} overdue, from the forecast of {stop['since']}."
                for stream in self.streams
                for stop in stream["stopped"]
            ]
        )
        return [*self.table.described(), *(f"  {line}" for line in lines + _first(self.notes))]


def _entries(rows: pd.DataFrame, reason: "str | pd.Series") -> list[dict[str, Any]]:
    lines = rows[["file", "line"]].assign(reason=reason)
    return [
        {"file": file, "reason": why, "rows": len(group), "lines": _ranges(group)}
        for (file, why), group in lines.groupby(["file", "reason"], sort=False)["line"]
    ]


def _ranges(lines: pd.Series) -> list[list[int]]:
    ordered = np.unique(lines)
    gaps = np.diff(ordered) > 1
    ranges = np.column_stack([ordered[np.r_[True, gaps]], ordered[np.r_[gaps, True]]])
    return list(ranges.tolist())


def _stopped(answered: pd.DataFrame, overdue: pd.DataFrame) -> list[dict[str, Any]]:
    """The symbols that have overdue outcomes and no outcome after them."""
    last = answered.groupby("symbol")["time"].max().reindex(overdue["symbol"]).to_numpy()
    since = overdue[~(overdue["time"] < last)].groupby("symbol")["time"].agg(["min", "size"])
    return [
        {"symbol": symbol, "since": time_text(first), "overdue": int(count)}
        for symbol, first, count in sorted(since.itertuples())
    ]


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _GROUPS_SHOWN
    return lines[:_GROUPS_SHOWN] + [f"... and {more:,} more, which --json lists."] * (more > 0)


def _entry(entry: dict[str, Any]) -> str:
    ranges = [str(a) if a == b else f"{a}-{b}" for a, b in entry["lines"][:_RANGES_SHOWN]]
    lines = ", ".join(ranges + ["..."] * (len(entry["lines"]) > _RANGES_SHOWN))
    where = f"line {lines}" if lines.isdigit() else f"lines {lines}"
    return f"{entry['file']} {where}: {entry['reason']} ({entry['rows']:,})"


def _delay(stream: dict[str, Any]) -> str:
    name, delay = f"Stream {stream['model']}/{stream['horizon']}", stream["delay_days"]
    if delay is None:
        return f"{name}: no outcome is due yet, so the delay is not known."
    unit, per_day = ("day", 1) if delay["median"] >= 1 else ("hour", 24)
    least, usual, most = (f"{delay[at] * per_day:.4g}" for at in ("min", "median", "max"))
    unit += "s" * (usual != "1")
    spread = "" if least == most else f" ({least} to {most})"
    joined = {kind: stream[f"outcomes_from_{kind}"] for kind in ("prices", "actuals")}
    source = "".join(f" {n:,} outcomes come from {kind}." for kind, n in joined.items() if n)
    return f"{name}: the delay to an outcome is {usual} {unit}{spread}.{source}"
