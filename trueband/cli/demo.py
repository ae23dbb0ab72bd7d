"""`trueband demo`: the whole pipeline on 20 real stocks, through the crash of March 2020."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trueband.cli.command import Reply, command
from trueband.cli.progress import progress
from trueband.errors import InputError
from trueband.steps.describe import HEADER, figures_row
from trueband.steps.health import read_status

if TYPE_CHECKING:
    from trueband.settings.project import ProjectFolder

FIRST = "2019-10-01"
# A real project runs each day. These few runs keep the demo short.
CHECKS = (
    *("2020-01-02", "2020-02-28", "2020-03-06", "2020-03-13"),
    *("2020-04-01", "2020-04-22", "2020-05-20", "2020-07-01"),
)
CRASH = ("2020-01-01", "2020-07-01")
SETTINGS = """\
# Made by `trueband demo`.
horizon = 5

[recipe]
method = "adaptive"
coverage = 0.8

[prices]
source = "prices.parquet"
"""


@command
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="demo")
def demo(project: Path, folder: Path) -> Reply:
    """Forecast and calibrate 20 stocks through the crash of 2020, in a new project FOLDER."""
    from trueband.operations import running
    from trueband.report.project import write_report
    from trueband.serving.reader import load

    opened = _project(folder)
    with progress("Starting Prefect"):
        reached = read_status(opened.status)["as_of"] or ""
        if not reached:
            running.run(opened.folder, FIRST, report=False)
        for date in [date for date in CHECKS if date > reached] or CHECKS[-1:]:
            running.monitor(opened.folder, date, report=False)
    written = str(write_report(opened))
    live = load(opened.store)
    level = live.document["streams"][0]["evidence"]["levels"][0]
    band = live.band(symbol="AAPL", prediction=0.002)
    months, events = _crash(opened)
    lines = [
        f"80% bands for cohort forecasts of 20 stocks' 5-day returns, {FIRST} to {CHECKS[-1]}.",
        f"{live.version} versions were published to {folder / 'artifacts'}.",
        "",
        "The live version's recipe, on symbols and dates that it never saw:",
        HEADER,
        *(figures_row(name, level[name]) for name in ("raw", "calibrated")),
        "",
        "What the runs found in the first half of 2020, by the date on which it was due:",
        *(
            f"  {it['as_of']}  {it['kind']:<6} {it['detail'].split('. ')[0].rstrip('.')}"
            for it in events
        ),
        "",
        "Coverage, by month of issue:",
        f"{'raw':>17}{'served':>10}{'with daily runs':>18}",
        *(
            f"  {it['month']}{it['raw']:>8.0%}{it['served']:>10.0%}{it['daily']:>18.0%}"
            for it in months
        ),
        "The demo runs weeks apart, and between runs an old version is served: the report calls",
        "those gaps. The last column was not served: it is what `trueband schedule` would give.",
        "",
        f'trueband.load("{folder / "artifacts"}").band(symbol="AAPL", prediction=0.002)',
        f"  {band.lower:+.2%} to {band.upper:+.2%}, from version {band.version}"
        + (" (flagged stale, since the demo stops in 2020)" if band.stale else ""),
        f"\nReport: {written}",
    ]
    document = {"version": live.version, "held_out": level, "events": events, "months": months}
    return Reply("\n".join(lines), document | {"band": band._asdict(), "report": written})


def _project(folder: Path) -> "ProjectFolder":
    from trueband.inputs.write import write_table
    from trueband.settings.project import FILE_NAME, ProjectFolder

    settings = folder / FILE_NAME
    if not (settings.is_file() and settings.read_bytes() == SETTINGS.encode()):
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Give the demo a new folder.")
        try:
            from skfolio.datasets import load_sp500_dataset
        except ModuleNotFoundError:
            raise InputError('The demo needs its extra: pip install ".[demo]".') from None
        wide = load_sp500_dataset().rename_axis(index="date", columns="symbol")
        write_table(wide.stack().rename("adj_close").reset_index(), folder / "prices.parquet")
        settings.write_bytes(SETTINGS.encode())
    return ProjectFolder.open(folder)


def _crash(project: "ProjectFolder") -> tuple[list[Any], list[Any]]:
    """Find each month's coverage, and the refits and alerts, through the crash."""
    from trueband.warehouse.connection import connect, frame

    with connect(project.warehouse) as connection:
        months = frame(
            connection,
            """select strftime(time, '%Y-%m') as month,
                avg((outcome between lower and upper)::integer) as raw,
                avg((outcome between band_lower and band_upper)::integer) as served,
                avg((policy_outcome between policy_lower and policy_upper)::integer) as daily
            from scores where live and time between ? and ? group by all order by month""",
            CRASH,
        )
        events = frame(
            connection,
            """select strftime(as_of, '%Y-%m-%d') as as_of, kind, cause, detail from events
            where as_of between ? and ? order by as_of, kind""",
            CRASH,
        )
    return months.to_dict("records"), events.to_dict("records")
