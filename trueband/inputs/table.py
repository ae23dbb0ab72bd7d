"""What the reader hands back: the rows it understood, and an account of the others."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from trueband.artifact.features import PREFIX
from trueband.errors import InputError
from trueband.inputs.labels import lookalikes
from trueband.inputs.names import how_to_map, listed, quantile_columns


def time_text(time: object) -> str:
    return str(time).removesuffix(" 00:00:00")


@dataclass(frozen=True)
class Table:
    """A source's rows in input order, under our column names, each with its `file` and `line`."""

    name: str
    rows: pd.DataFrame
    rejected: pd.DataFrame  # file, line, reason
    mapping: dict[str, str]  # ours -> theirs, for the columns that every file names alike
    shape: str
    skipped: dict[str, int]  # what held no data, such as blank rows -> how many
    date_order: str | None  # how dates such as 13/02/2024 were read
    own_rows: Callable[[], pd.DataFrame] = field(repr=False)
    calendar: str | None = None  # that its horizons were counted on
    remarks: tuple[str, ...] = ()  # what the reader assumed or noticed

    def summary(self) -> dict[str, Any]:
        """How the source was read and what it holds, as JSON."""
        rows, times = self.rows, self.rows["time"]
        streams = rows[["model", "horizon"]].drop_duplicates() if "model" in rows else rows.iloc[:0]
        return {
            "source": self.name,
            "shape": self.shape,
            "mapping": self.mapping,
            "calendar": self.calendar,
            "quantiles": list(quantile_columns(rows.columns).values()),
            "features": {  # each one's categories, or null for numbers
                name.removeprefix(PREFIX): None
                if kind.kind == "f"
                else [*rows[name].cat.categories]
                for name, kind in zip(rows.columns, rows.dtypes, strict=True)
                if name.startswith(PREFIX)
            },
            "rows": len(rows),
            "symbols": rows["symbol"].nunique(),
            "streams": len(streams) if "model" in rows else None,
            "first": time_text(times.min()) if len(rows) else None,
            "last": time_text(times.max()) if len(rows) else None,
        }

    def described(self) -> list[str]:
        """The summary as indented lines."""
        summary = self.summary()
        counts = [
            f"{summary[noun]:,} {noun[:-1] if summary[noun] == 1 else noun}"
            for noun in ("rows", "symbols", "streams")
            if summary[noun] is not None
        ]
        levels = ", ".join(f"{level:g}" for level in summary["quantiles"])
        span = f", {summary['first']} to {summary['last']}" if summary["first"] else ""
        return [
            f"  {', '.join(counts)}{span}",
            *([] if self.shape == "long" else [f"  Shape: {self.shape}"]),
            *(f"  {ours:<12} <- {name or '(first column)'}" for ours, name in self.mapping.items()),
            *([f"  Raw quantiles: {levels}"] if levels else []),
            *(
                f"  Feature {name}: {'numbers' if values is None else listed(values)}"
                for name, values in summary["features"].items()
            ),
            *([f"  Calendar: {self.calendar}"] if self.calendar else []),
        ]

    def notes(self) -> list[str]:
        """What was read as typed but looks like a slip, and what had to be assumed."""
        return [f"{self.name}: {remark}" for remark in self.remarks] + [
            f"{self.name}: {listed(group)} are each read as a {name} of its own. "
            "If they are one, spell them alike."
            for name in self.rows.columns.tolist()
            if name in ("symbol", "model", "regime", "label")
            for group in lookalikes(self.rows[name].cat.categories.tolist())[:3]
        ]

    def accepted(self) -> pd.DataFrame:
        """The rows, unless any was rejected."""
        if self.rejected.empty:
            for note in self.notes():
                logging.getLogger(__name__).warning(note)
            return self.rows
        file, line, reason = self.rejected.iloc[0]
        count = len(self.rejected)
        raise InputError(
            f"{file}: {count:,} {'row' if count == 1 else 'rows'} cannot be read (first: line "
            f"{line}, {reason}). Correct or remove {'it' if count == 1 else 'them'}; "
            "`trueband check` lists each one."
        )

    def require_outcomes(self, *other_sources: object) -> None:
        """Refuse a log that has no outcome column, unless prices or actuals are given for it."""
        has_column = "outcome" in self.rows or "label" in self.rows
        if not has_column and all(source is None for source in other_sources):
            raise InputError(
                f"{self.name} has no outcome column, so there is nothing to calibrate on. "
                f"{how_to_map('outcome')} Or give the outcomes with `--actuals` or `--prices`."
            )

    def output(self, added: pd.DataFrame) -> pd.DataFrame:
        """The user's own rows, columns and index, plus `added`, which has the index of `rows`."""
        own = self.own_rows()
        # Unlike an array, a Series is not copied as it is added.
        added = added.reindex(self.rows.index).set_axis(own.index)
        again = {str(name): added.pop(name) for name in added.columns.tolist() if name in own}
        whole = pd.concat([own.assign(**again), added], axis=1)
        whole.columns.name, whole.attrs = own.columns.name, own.attrs
        return whole
