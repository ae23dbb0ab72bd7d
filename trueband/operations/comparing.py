"""Sets two models side by side, on the rows that both have."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from trueband.artifact.aliases import resolve
from trueband.comparison import read_inputs, scores_of, sets_of
from trueband.errors import InputError
from trueband.evaluation.rivals import common_rows, side_by_side
from trueband.inputs.names import suggestion
from trueband.inputs.slices import slice_columns
from trueband.operations.backtesting import settings_with
from trueband.operations.reply import Reply
from trueband.operations.sources import KINDS, Reading
from trueband.registry.versions import Registry
from trueband.report.rivals import horizon_lines, rival_lines
from trueband.settings.moment import moment
from trueband.settings.project import ProjectFolder, Settings
from trueband.warehouse import scores as record
from trueband.warehouse.connection import connect

BASES = {
    "served": "the bands that were served",
    "policy": "the bands that the policy would have served",
    "backtest": "a backtest of the log",
}


class _Scores(NamedTuple):
    basis: str
    models: tuple[str, str]
    tables: list[pd.DataFrame]
    sets: list[str]


def compare(
    folder: Path,
    first: str,
    second: str,
    *,
    on: str | None = None,
    since: str | None = None,
    named: dict[str, str | None] | None = None,
    reading: Reading = Reading(),  # noqa: B008 (frozen)
    given: dict[str, Any] | None = None,
) -> Reply:
    """Compare two models, or the models that two aliases stand for.

    Args:
        on: One of `BASES`. By default, the first on which the two have rows in common.
        since: Only the forecasts issued from this date on.
        named, reading, given: Sources and settings as in `backtest`. Any of them asks for one.
    """
    named, given, start = named or dict.fromkeys(KINDS), given or {}, moment(since, "since")
    if on not in (None, *BASES):
        raise InputError(f"`on` is {on!r}. Give one of {', '.join(BASES)}.")
    if any(named.values()) or reading.given or any(it not in (None, ()) for it in given.values()):
        if on not in (None, "backtest"):
            raise InputError(f"Sources and settings are for a backtest. Drop them, or `--on {on}`.")
        on = "backtest"
    settings, recipe = settings_with(folder, named, reading, given, {})

    def candidates() -> Iterator[_Scores]:
        if on != "backtest":
            yield from _recorded(ProjectFolder.open(folder), first, second)
        if on in (None, "backtest"):
            yield _backtested(settings, recipe, folder, first, second)

    for found in candidates():
        paired = common_rows(*found.tables)
        paired = paired[paired["time"] >= start] if start else paired
        if on in (None, found.basis) and len(paired):
            return _reply(found, paired, settings.recipe.coverage[0])
    raise InputError(
        f"{first} and {second} have no scored forecast in common in {BASES[on or 'backtest']}"
        f"{f' since {since}' if since else ''}. Such rows share a symbol, time, horizon and "
        "coverage level." + " `--on backtest` replays the whole log." * (on in ("served", "policy"))
    )


def _two(first: str | None, second: str | None) -> tuple[str, str]:
    if first == second:
        raise InputError(f"Both names mean the model {first}. Give two different models.")
    return str(first), str(second)


def _recorded(project: ProjectFolder, *names: str) -> Iterator[_Scores]:
    if not project.warehouse.exists() or not (live := Registry(project.store).live()):
        return
    models = _two(
        *(
            resolve(live, it) if it in live.aliases else project.settings.aliases.get(it, it)
            for it in names
        )
    )
    with connect(project.warehouse) as connection:
        tables = [record.read(connection, model=it, served=False) for it in models]
    sets = [it.horizon for it in live.streams if it.model in models and it.fit.classes]
    yield _Scores("served", models, [it[it["live"]] for it in tables], sets)
    tables = [
        it.assign(band_lower=it["policy_lower"], band_upper=it["policy_upper"]) for it in tables
    ]
    yield _Scores("policy", models, [it[it["kind"] != "warm-up"] for it in tables], sets)


def _backtested(settings: Settings, recipe: dict[str, Any], folder: Path, *names: str) -> _Scores:
    models, tables = _two(*(settings.aliases.get(it, it) for it in names)), []
    inputs = read_inputs(settings, settings.policy(), folder)
    for model in models:
        if model not in inputs.models:
            known = suggestion(model, [*inputs.models, *settings.aliases])
            raise InputError(f"{inputs.table.name} has no model `{model}`. {known}")
    for model in models:
        policy = settings.policy(model)
        policy = policy.model_copy(update={"recipe": policy.recipe.variants((), recipe)[0]})
        results = replace(inputs, models={model: inputs.models[model]}).backtest(policy)
        scores = scores_of(inputs, results, policy, slice_columns(inputs.table, ()))
        tables.append(scores[scores["live"]])
    return _Scores("backtest", models, tables, sets_of(inputs))


def _reply(found: _Scores, paired: pd.DataFrame, first_level: float) -> Reply:
    paired = paired.sort_values(
        "coverage", key=lambda it: it.mask(it == first_level, 0), kind="stable"
    )
    cards = side_by_side(paired, found.models, found.sets)
    scored = {
        name: int(it["band_upper"].notna().sum())
        for name, it in zip(found.models, found.tables, strict=True)
    }
    lines = [f"Compared on {BASES[found.basis]}."]
    if any(count > len(paired) for count in scored.values()):
        counts = " and ".join(
            f"{count - len(paired):,} of {name}" for name, count in scored.items()
        )
        lines[0] += f" Rows left out: {counts}."
    for card in (it for it in cards if it["horizon"] is None):
        own = [it for it in cards if it["horizon"] and it["coverage"] == card["coverage"]]
        lines += ["", *rival_lines(card), *horizon_lines(own)]
    if found.basis == "served" and not cards[0]["covered"]["interval"]:
        lines += ["", "`--on backtest` compares them over the whole log."]
    document = {
        "models": list(found.models),
        "on": found.basis,
        "scored": scored,
        "comparisons": cards,
    }
    return Reply("\n".join(lines), document)
