"""`trueband init`: read the user's data and write the project's settings."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trueband.cli.command import Reply, command
from trueband.cli.reading import Reading, chosen_source, reading_options
from trueband.errors import InputError
from trueband.inputs import address, names

if TYPE_CHECKING:
    from trueband.inputs.table import Table
    from trueband.settings.source import Source

_KINDS = ("forecasts", "prices")


@command
@click.argument(
    "folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path)
)
@click.option("--forecasts", metavar="SRC", help="The forecast log: a file, folder, glob or URL.")
@click.option("--prices", metavar="SRC", help="Prices: a file, folder, glob or URL.")
@click.option("--horizon", help="Steps, or a duration such as 5d, to the outcome (default: 5).")
@click.option("--coverage", type=float, multiple=True, help="Repeatable (default: 0.8).")
@click.option("--method", help="The calibration method (default: adaptive).")
@reading_options
def init(
    project: Path,
    folder: Path | None,
    forecasts: str | None,
    prices: str | None,
    horizon: str | None,
    coverage: tuple[float, ...],
    method: str | None,
    reading: Reading,
) -> Reply:
    """Make a project from your data, or change the settings of one."""
    from trueband.inputs.config import ConfigFile

    folder = (folder or project).resolve()
    config = ConfigFile(folder)
    config.set_recipe(horizon, coverage, method)
    given = dict(zip(_KINDS, (forecasts, prices), strict=True))
    chosen = {kind: chosen_source(given[kind], config.source(kind), folder) for kind in _KINDS}
    if not any(chosen.values()):
        raise InputError("Name your data with --forecasts, --prices or both.")
    sources = reading.pair(chosen["forecasts"], chosen["prices"], folder)
    policy = config.policy()
    lines, document = [], dict[str, Any](project=str(folder), config=str(config.path))
    for kind, source in zip(_KINDS, sources, strict=True):
        if source is None or not (given[kind] or reading.given):
            continue
        source, table = _read(kind, source, folder, policy.horizon, policy.recipe.coverage[0])
        variable = f"TRUEBAND_{kind.upper()}_PASSWORD"
        config.set_source(kind, source, table, variable)
        document[kind] = table.summary()
        lines += [f"{kind.capitalize()}: {table.name}", *table.described()]
        if address.secrets(source.source):
            lines.append(f"  The password was not saved. Set {variable} before each command.")
        if len(table.rejected):
            _, line, reason = table.rejected.iloc[0]
            lines.append(f"  Rejected rows: {len(table.rejected):,} (first: line {line}, {reason})")
        lines += [*(f"  {note}" for note in table.notes()), ""]
    config.save()
    lines.append(f"Wrote {config.path}. In that folder, run `trueband check`, then `trueband run`.")
    return Reply("\n".join(lines), document)


def _read(
    kind: str, source: "Source", folder: Path, horizon: str, coverage: float
) -> "tuple[Source, Table]":
    from trueband.inputs.read import read_forecasts, read_prices

    if kind == "prices":
        table = read_prices(source, folder=folder)
    else:
        if source.raw_coverage is None and coverage != names.USUAL_COVERAGE:
            with suppress(InputError):  # the raw band at the target coverage, if the log has it
                wanted = source.model_copy(update={"raw_coverage": coverage})
                table = read_forecasts(wanted, folder=folder, horizon=horizon)
                return wanted if "lower" in table.rows else source, table
        table = read_forecasts(source, folder=folder, horizon=horizon)
    if table.rows.empty:
        table.accepted()  # when no row can be read, the mapping is not worth saving
    return source, table
