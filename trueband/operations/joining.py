"""Totals and paths for a file of new forecasts."""

import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueband.artifact.codec import Json
from trueband.errors import InputError
from trueband.horizon import by_length
from trueband.inputs.write import write_table
from trueband.operations.applying import open_requests
from trueband.operations.reply import Reply
from trueband.serving.answers import Band
from trueband.serving.fields import wanted_levels
from trueband.serving.members import Members, cells_of, from_rows, read_weights
from trueband.serving.together import path_of

_SHOWN = 60  # rows, where no file is written
_CAUTIONS = {
    "fallback": "a forecast or a symbol lacks what the version reads, so pooled values were used.",
    "provisional": "there are few outcomes so far, or few common dates.",
    "stale": "the version or a symbol is stale. `trueband status` says why.",
    "out_of_range": "a forecast is far beyond the past ones. Check its unit.",
    "extrapolated": "a level is beyond what the data show, so the tail's shape is assumed.",
}


def total(
    project: Path,
    store: str,
    file: str,
    out: Path | None,
    *,
    weights: str | None,
    per: Sequence[str],
    coverage: float | None,
    quantiles: Sequence[float],
    shortfall: Sequence[float],
    model: str | None,
    horizon: str | None,
    **opening: Any,
) -> Reply:
    """Band a file's weighted sum, or one for each value of the columns `per`."""
    calibration, requests = open_requests(project, store, file, out, horizon=horizon, **opening)
    rules, rows, own = calibration._rules, requests.accepted(), requests.own_rows()
    forecasts = from_rows(rules, rows, {"model": model, "horizon": horizon})
    symbols = [str(it.get("symbol", "series")) for it in forecasts]
    shares = read_weights(weights, Members(forecasts, own, own.index), symbols, rules)
    levels, tails = wanted_levels(quantiles), wanted_levels(shortfall, "shortfall")
    found = []
    for key, places in _groups({it: _column(it, own, rows) for it in per}, rows.index):
        summed = calibration.total([forecasts[it] for it in places], [shares[it] for it in places])
        row = key | {"forecasts": len(places)} | _band_columns(summed.band(coverage))
        row |= {name: summed.quantile(it) for name, it in levels.items()}
        row |= {f"shortfall_{it:g}": summed.shortfall(it) for it in tails.values()}
        if asked := [*levels.values(), *tails.values()]:
            row["band_extrapolated"] = any(map(summed.extrapolated, asked))
        found.append(row)
    return _reply(pd.DataFrame(found), out, calibration.version, "totals")


def path(
    project: Path,
    store: str,
    file: str,
    out: Path | None,
    *,
    coverage: float | None,
    model: str | None,
    **opening: Any,
) -> Reply:
    """Add bands to a file. The rows of one model, symbol and time of issue are a path."""
    calibration, requests = open_requests(project, store, file, out, horizon=None, **opening)
    rules, rows = calibration._rules, requests.accepted()
    forecasts, added = from_rows(rules, rows, {"model": model, "horizon": None}), {}
    keys = {it: rows[it] for it in ("model", "symbol", "time") if it in rows}
    for key, places in _groups(keys, rows.index):
        order = sorted(places, key=lambda it: by_length(forecasts[it]["horizon"] or "1"))
        try:
            bands = path_of(
                rules, calibration.distribution, [forecasts[it] for it in order], coverage
            )
        except InputError as error:
            raise InputError(
                f"{file}, the path {' '.join(map(str, key.values()))}: {error}"
            ) from None
        for place, band in zip(order, bands, strict=True):
            added[place] = _band_columns(band) | {"band_coverage": bands.band_coverage}
    table = requests.output(pd.DataFrame([added[it] for it in range(len(rows))], rows.index))
    return _reply(table, out, calibration.version, "rows")


def _column(name: str, own: pd.DataFrame, rows: pd.DataFrame) -> "pd.Series[Any]":
    """Find a column by the user's name for it, or by ours."""
    if name not in own and name not in rows:
        raise InputError(f"--per is {name!r}, and the file has {', '.join(map(str, own.columns))}.")
    return rows[name] if name in rows else own[name]


def _groups(
    keys: dict[str, "pd.Series[Any]"], index: "pd.Index[Any]"
) -> Iterator[tuple[Json, list[int]]]:
    """Yield the places of the rows that agree on all keys, in order of first appearance."""
    if index.empty:
        raise InputError("The file has no forecasts.")
    groups: dict[tuple[Any, ...], list[int]] = {}
    for place, key in enumerate(cells_of(pd.DataFrame(keys, index))):
        groups.setdefault(tuple(key), []).append(place)
    return ((dict(zip(keys, key, strict=True)), places) for key, places in groups.items())


def _band_columns(band: Band) -> Json:
    unused = ("collapsed", "confidence", "selected")
    return {f"band_{name}": it for name, it in band._asdict().items() if name not in unused}


def _reply(table: pd.DataFrame, out: Path | None, version: int | None, noun: str) -> Reply:
    counts = {flag: int(np.sum(table.get(f"band_{flag}", 0))) for flag in _CAUTIONS}
    warnings = [
        f"{count:,} of the {noun}: {_CAUTIONS[it]}" for it, count in counts.items() if count
    ]
    for warning in warnings:
        logging.getLogger("trueband").warning("Warning: %s", warning)
    document = {"out": out and str(out), "version": version, **counts, "warnings": warnings}
    if out:
        write_table(table, out)
        return Reply(f"Wrote {len(table):,} {noun} to {out}, from version {version}.", document)
    records = json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))
    shown = table.select_dtypes(exclude="bool").to_string(index=False, max_rows=_SHOWN)
    return Reply(shown, document | {noun: records})
