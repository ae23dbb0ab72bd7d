"""What the reader hands back: the rows it understood, and an account of the others."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from trueband.errors import InputError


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

    def accepted(self) -> pd.DataFrame:
        """The rows, unless any was rejected."""
        if self.rejected.empty:
            return self.rows
        file, line, reason = self.rejected.iloc[0]
        count = len(self.rejected)
        raise InputError(
            f"{file}: {count:,} {'row' if count == 1 else 'rows'} cannot be read (first: line "
            f"{line}, {reason}). Correct or remove {'it' if count == 1 else 'them'}; "
            "`trueband check` lists each one."
        )

    def output(self, added: pd.DataFrame) -> pd.DataFrame:
        """The user's own rows, columns and index, plus `added`, which has the index of `rows`."""
        added = added.reindex(self.rows.index)
        return self.own_rows().assign(**{str(name): added[name].array for name in added})
