"""Reads the user's data, and writes a project's settings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from trueband.checking import outcome_bounds
from trueband.errors import InputError, TruebandError
from trueband.inputs import address, names
from trueband.inputs.config import ConfigFile
from trueband.inputs.features import Features
from trueband.inputs.read import read_actuals, read_forecasts, read_prices
from trueband.inputs.table import Table
from trueband.inputs.together import read_tables, with_lag
from trueband.operations.reply import Reply
from trueband.operations.sources import KINDS, Reading, chosen_source, given_settings
from trueband.settings.policy import Policy
from trueband.settings.source import Source


def init(
    folder: Path,
    named: dict[str, str | None],
    reading: Reading,
    given: dict[str, Any],
    *,
    horizon: str | None,
    coverage: Sequence[float],
    method: str | None,
) -> Reply:
    """Make or change a project, of the sources `named` by kind and `given` top-level settings."""
    folder = folder.resolve()
    config = ConfigFile(folder)
    names_horizon = horizon is not None or config.path.exists()
    config.set_recipe(horizon, coverage, method)
    changed = given_settings(given, dict(config.policy()))
    if "by" in changed:
        config.set_by(changed["by"])
    config.set_policy(**{name: it for name, it in changed.items() if name != "by"})
    chosen = {kind: chosen_source(named[kind], config.source(kind), folder) for kind in KINDS}
    if not (chosen["forecasts"] or chosen["prices"]):
        raise InputError("Name your data with --forecasts, --prices or both.")
    sources, policy = reading.sources(chosen, folder), config.policy()
    policy.refuse_unread_features()
    how = {
        "horizon": policy.horizon if names_horizon else None,
        "calendar": policy.calendar,
        "has_actuals": "actuals" in sources,
        "features": Features.of(policy, config.by()),
    }
    of_log, tables = changed.keys() - {"target", "step"}, {}
    lines, document = [], dict[str, Any](project=str(folder), config=str(config.path))
    for kind in KINDS:
        if kind not in sources or not (
            named[kind] or reading.given or (of_log and kind == "forecasts")
        ):
            continue
        source, table = _read(kind, sources[kind], folder, policy.recipe.coverage[0], how)
        tables[kind], sources[kind] = table, source
        notes = table.notes()
        if kind == "forecasts":
            _record_horizons(config, table, names_horizon=names_horizon)
            try:
                table.require_outcomes(sources.get("prices"), sources.get("actuals"))
            except InputError as error:  # the outcomes may be still to come
                notes.append(str(error))
        variable = f"TRUEBAND_{kind.upper()}_PASSWORD"
        config.set_source(kind, source, table, variable)
        document[kind] = table.summary()
        lines += [f"{kind.capitalize()}: {table.name}", *table.described()]
        if address.secrets(source.source):
            lines.append(f"  The password was not saved. Set {variable} before each command.")
        if len(table.rejected):
            _, line, reason = table.rejected.iloc[0]
            lines.append(f"  Rejected rows: {len(table.rejected):,} (first: line {line}, {reason})")
        lines += [*(f"  {note}" for note in notes), ""]
    if "forecasts" in tables:
        document["bounds"] = _bounds(tables, sources, folder, config.policy())
        lines += _bounds_lines(document["bounds"])
    config.save()
    lines.append(f"Wrote {config.path}. In that folder, run `trueband check`, then `trueband run`.")
    return Reply("\n".join(lines), document)


def _bounds(
    tables: dict[Any, Table], sources: dict[str, Source], folder: Path, policy: Policy
) -> dict[str, dict[str, Any]]:
    """The bounds of each model's bands. There are none to show for data that a run would refuse."""

    with suppress(TruebandError):  # `check` says what is wrong
        unread = {kind: source for kind, source in sources.items() if kind not in tables}
        read = tables | read_tables(unread, None, None, folder=folder)
        rows = {kind: table.rows for kind, table in read.items()}
        if "actuals" in rows:
            rows["actuals"] = with_lag(rows["actuals"], sources["actuals"])
        return {model: asdict(bounds) for model, bounds in outcome_bounds(rows, policy).items()}
    return {}


def _bounds_lines(models: dict[str, dict[str, Any]]) -> list[str]:
    lines = []
    for model, bounds in models.items():
        parts = [
            f"no {name}" if bounds[name] is None else f"a {name} of {bounds[name]:g}"
            for name in ("floor", "cap")
        ]
        whole = "whole numbers" if bounds["integer"] else "fractions"
        whose = f" of {model}" if len(models) > 1 else ""
        lines.append(f"Bands{whose} have {parts[0]}, {parts[1]}, and {whole}.")
    advice = "What --floor, --cap and --integer do not set follows the outcomes, and may change."
    return [*lines, f"  {advice}", ""] if lines else []


def _record_horizons(config: ConfigFile, log: Table, *, names_horizon: bool) -> None:
    """Write down how the log's horizons were found, so that no later row can change them."""
    if log.calendar:
        config.set_policy(calendar=log.calendar)
    elif not names_horizon and "horizon" not in log.mapping and "target_time" in log.rows:
        config.set_recipe(next(iter(log.rows["horizon"]), None), (), None)


def _read(
    kind: str, source: Source, folder: Path, coverage: float, options: dict[str, Any]
) -> tuple[Source, Table]:
    """`options` are those of a forecast log."""

    if kind != "forecasts":
        table = (read_prices if kind == "prices" else read_actuals)(source, folder=folder)
    else:
        if source.raw_coverage is None and coverage != names.USUAL_COVERAGE:
            with suppress(InputError):  # the raw band at the target coverage, if the log has it
                wanted = source.model_copy(update={"raw_coverage": coverage})
                table = read_forecasts(wanted, folder=folder, **options)
                return wanted if "lower" in table.rows else source, table
        table = read_forecasts(source, folder=folder, **options)
    if table.rows.empty:
        table.accepted()  # when no row can be read, the mapping is not worth saving
    return source, table
