"""A project's record: each forecast whose outcome is known, with the band that it was served."""

from datetime import datetime

import pandas as pd

from trueband.artifact.aliases import resolve
from trueband.horizon import horizon_name
from trueband.registry.versions import Registry
from trueband.settings.project import ProjectFolder
from trueband.warehouse import scores as record
from trueband.warehouse.connection import connect

FIRST_COLUMNS = {
    "symbol": "str",
    "time": "datetime64[us]",
    "model": "str",
    "horizon": "str",
    "version": "Int64",
    "coverage": "float64",
    "band_lower": "float64",
    "band_upper": "float64",
    "outcome": "float64",
}


def scores(
    project: ProjectFolder,
    *,
    symbol: str | None,
    model: str | None,
    horizon: str | int | None,
    coverage: float | None,
    since: datetime | None,
    until: datetime | None,
    reconstructed: bool,
) -> pd.DataFrame:
    """Read the record, by time of issue. `Project.scores` describes the arguments."""
    steps = None if horizon is None else horizon_name(horizon, nowcast=True)
    if not project.warehouse.exists():
        return pd.DataFrame(columns=list(FIRST_COLUMNS)).astype(FIRST_COLUMNS)
    if model is not None and (live := Registry(project.store).live()):
        model = resolve(live, model)
    with connect(project.warehouse) as connection:
        rows = record.read(
            connection, model=model, horizon=steps, symbol=symbol, served=not reconstructed
        )
    wanted = rows["time"].between(since or datetime.min, until or datetime.max)
    if coverage is not None:
        wanted &= (rows["coverage"] - coverage).abs() < 1e-9
    # Categories would bring back the symbols that were left out, in a plot or a count.
    types = dict.fromkeys(rows.select_dtypes("category"), "str") | FIRST_COLUMNS
    rows = rows.loc[wanted, list(dict.fromkeys([*FIRST_COLUMNS, *rows]))].astype(types)
    return rows.sort_values(
        ["time", "symbol", "model", "horizon", "coverage"],
        key=lambda it: it.str.zfill(10) if it.name == "horizon" else it,  # 2 before 10
        ignore_index=True,
    )
