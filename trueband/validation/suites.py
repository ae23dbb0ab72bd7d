"""Loads JSON suites, has Great Expectations run them, and words the results.

Great Expectations takes seconds to import, so it is imported on first use or by `warm`.
"""

import json
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueband import telemetry
from trueband.conformal.arrays import Bools, Floats
from trueband.errors import InputError
from trueband.runtime.startup import deferring
from trueband.validation.finding import Finding, counted, first_row, locate

Entry = dict[str, Any]  # an expectation as its JSON has it
# A data frame takes longer to make than a stream's small table does to check, so a table may also
# be its columns by name, each an array or a list.
Columns = pd.DataFrame | Mapping[str, Any]

KINDS = ("forecasts", "prices", "actuals", "splits", "candidate")
_RESULT_FORMAT = {"result_format": "SUMMARY", "partial_unexpected_count": 1}
# The context holds one current batch, so threads take turns.
_LOCK = threading.RLock()
_FILLED, _UNIQUE = "expect_column_values_to_not_be_null", "expect_column_values_to_be_unique"
_FEW_ROWS = 10
_VERDICTS: dict[str, dict[str, bool]] = {}


@dataclass(frozen=True, eq=False)
class Table:
    """Rows that wait for the expectations of the suite `kind` whose `meta.table` is `name`."""

    kind: str
    name: str
    rows: Columns
    given: tuple[tuple[str, Any], ...]


Check = Finding | Table  # `settle` turns the tables into findings


@dataclass(frozen=True)
class Suite:
    name: str
    expectations: list[Any]
    parameters: dict[str, Any]


def warm() -> None:
    """Import and set up Great Expectations now. It is safe to call from another thread."""
    with _LOCK:
        _batches()


@cache
def _batches() -> Any:
    telemetry.switch_off()
    # scipy.stats takes a quarter of this import, and only a few expectations use it.
    with deferring("scipy", "stats"):
        import great_expectations as gx
        from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    source = gx.get_context(config, mode="ephemeral").data_sources.add_pandas("trueband")
    return source.add_dataframe_asset("table").add_batch_definition_whole_dataframe("whole")


def _parse(name: str, text: bytes, where: str) -> Suite:
    """Build each expectation on its own: a suite would log a misspelt one and drop it."""
    warm()
    from great_expectations.exceptions.exceptions import GreatExpectationsError
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    try:
        document = json.loads(text)
        entries, parameters = document["expectations"], dict(document.get("suite_parameters") or {})
        if not isinstance(entries, list):
            raise TypeError
    except json.JSONDecodeError as error:
        raise InputError(f"{where} is not valid JSON: {error}. Correct or remove it.") from None
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f'{where} is not a suite. Write it as {{"expectations": [{{"type": ..., '
            '"kwargs": {...}}]}.'
        ) from None
    expectations = []
    for number, entry in enumerate(entries, 1):
        try:
            # A suite exported from another context carries ids, which bind it to that context.
            config = ExpectationConfiguration(**{"kwargs": {}, **entry, "id": None})
            expectations.append(config.to_domain_obj())
        except (GreatExpectationsError, TypeError, ValueError) as error:
            raise InputError(
                f"{where}: expectation {number} cannot be used: {_one_line(error)}. "
                "Check its type, kwargs and severity."
            ) from None
    return Suite(name, expectations, parameters)


def _text(kind: str) -> bytes:
    return files("trueband.expectations").joinpath(f"{kind}.json").read_bytes()


@cache
def _document(kind: str) -> dict[str, Any]:
    return dict(json.loads(_text(kind)))


@cache
def _built_in(kind: str) -> Suite:
    return _parse(kind, _text(kind), f"{kind}.json")


def user_suites(folder: Path | None, kind: str) -> list[Suite]:
    """The project's own suites of one kind. A JSON file of no kind is an error, not ignored."""
    suites = []
    for path in sorted(folder.glob("[!.]*.json")) if folder and folder.is_dir() else []:
        if not path.name.startswith(KINDS):
            raise InputError(
                f"{path} would never run. Start its name with one of {', '.join(KINDS)}."
            )
        if path.name.startswith(kind):
            try:
                suites.append(_parse(path.name, path.read_bytes(), str(path)))
            except OSError as error:
                raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    return suites


def _validate(
    expectations: list[Any], table: pd.DataFrame, parameters: dict[str, Any], form: Any
) -> list[Any]:
    from great_expectations.core import ExpectationSuite

    with _LOCK:
        batch = _batches().get_batch({"dataframe": table})
        outcome = batch.validate(
            ExpectationSuite("suite", expectations),
            expectation_parameters=parameters,
            result_format=form,
        )
    return list(outcome.results)


def built_in(kind: str, tables: Mapping[str, Columns], **given: Any) -> list[Check]:
    """Ask for the expectations whose `meta.table` is among `tables`; `given` are parameters."""
    return [Table(kind, name, rows, tuple(given.items())) for name, rows in tables.items()]


def settle(streams: Iterable[list[Check]]) -> list[list[Finding]]:
    """Give each stream's findings, in the order of its checks.

    Great Expectations takes its time by the expectation and not by the row, so it gets each kind
    of table once, with the rows of all streams.
    """
    streams, alike = list(streams), defaultdict(list)
    for table in chain.from_iterable(streams):
        if isinstance(table, Table):
            alike[table.kind, table.name, table.given].append(table)
    found: dict[Check, list[Finding]] = {}
    for tables in alike.values():
        found.update(zip(tables, _run_together(tables), strict=True))
    return [[it for check in own for it in found.get(check) or _told(check)] for own in streams]


def _told(check: Check) -> list[Finding]:
    return [check] if isinstance(check, Finding) else []


def _run_together(tables: list[Table]) -> list[list[Finding]]:
    kind, document = tables[0].kind, _document(tables[0].kind)
    parameters = document["suite_parameters"] | dict(tables[0].given)
    entries = [it for it in document["expectations"] if it["meta"]["table"] == tables[0].name]
    read = {it["kwargs"]["column"] for it in entries if "column" in it["kwargs"]}
    values = [{name: _numbers(table.rows, name) for name in read} for table in tables]
    asked = [[it for it in entries if _applies(it, own)] for own in values]
    names = tuple(it["meta"]["name"] for it in entries if any(it in own for own in asked))
    # It hashes the whole frame, so it gets only the columns that it reads.
    columns = {name: np.concatenate([own[name] for own in values]) for name in sorted(read)}
    for entry in entries:
        if entry["type"] == _UNIQUE and len(tables) > 1:  # a key may recur in another stream
            name = entry["kwargs"]["column"]
            stream = np.repeat(np.arange(len(tables)), [len(own[name]) for own in values])
            columns[name] = columns[name] * len(tables) + stream
    whole = pd.DataFrame(columns, copy=False) if read else pd.DataFrame(tables[0].rows).iloc[:0]
    passed = _verdicts(kind, names, whole, parameters) if names else {}

    def finding(entry: Entry, rows: Columns) -> Finding:
        name = entry["meta"]["name"]
        # A failure among several streams is that of those which hold the rows at fault.
        sound = passed[name] or (len(tables) > 1 and not _unexpected(entry, rows, parameters).any())
        message = entry["description"] if sound else _failure(entry, rows, parameters)
        return Finding(kind, name, entry["severity"], sound, message)

    return [[finding(it, own.rows) for it in its] for own, its in zip(tables, asked, strict=True)]


def _verdicts(
    kind: str, names: tuple[str, ...], table: pd.DataFrame, parameters: dict[str, Any]
) -> dict[str, bool]:
    """Whether each named expectation holds. Those on a few rows recur, and are remembered."""
    few = len(table) <= _FEW_ROWS and (list(table.columns), table.to_numpy(float).tolist())
    if (key := repr((kind, names, few, parameters))) in _VERDICTS:
        return _VERDICTS[key]
    chosen, passed = [it for it in _built_in(kind).expectations if it.meta["name"] in names], {}
    for result in _validate(chosen, table, parameters, "BOOLEAN_ONLY"):
        name = result.expectation_config.meta["name"]
        if error := _error(result):
            raise RuntimeError(f"{kind}.json, {name}: {error}")
        passed[name] = bool(result.success)
    if few:
        _VERDICTS[key] = passed
    return passed


def _numbers(table: Columns, column: str) -> Floats:
    if isinstance(table, pd.DataFrame):
        return table[column].to_numpy(float, na_value=np.nan)
    return np.asarray(table[column], float)


def _applies(entry: Entry, values: Mapping[str, Floats]) -> bool:
    """A bound says nothing of a column with no values, and each expectation takes time."""
    if "column" not in entry["kwargs"]:
        return True
    column = values[entry["kwargs"]["column"]]
    return len(column) > 0 if entry["type"] == _FILLED else not np.isnan(column).all()


def failures(kind: str, tables: Mapping[str, Columns], **given: Any) -> list[Finding]:
    """The findings of the built-in suites that did not pass, with no import of Great Expectations.

    The built-in suites only bound a column, or ask that it be filled or unique.
    """
    document = _document(kind)
    parameters, findings = document["suite_parameters"] | given, []
    for name, table in tables.items():
        for entry in document["expectations"]:
            if entry["meta"]["table"] == name and _unexpected(entry, table, parameters).any():
                message = _failure(entry, table, parameters)
                meta, severity = entry["meta"], entry["severity"]
                findings.append(Finding(kind, meta["name"], severity, False, message))
    return findings


def _unexpected(entry: Entry, table: Columns, parameters: dict[str, Any]) -> Bools:
    """The rows that fail a built-in expectation of a column."""
    kwargs = entry["kwargs"]
    values = _numbers(table, kwargs["column"])
    if entry["type"] == _FILLED:
        return np.isnan(values)
    if entry["type"] == _UNIQUE:
        ordered = np.sort(values)
        return np.isin(values, ordered[1:][ordered[1:] == ordered[:-1]])
    low, high = (
        parameters[bound["$PARAMETER"]] if isinstance(bound, dict) else bound
        for bound in (kwargs.get("min_value", -np.inf), kwargs.get("max_value", np.inf))
    )
    outside: Bools = (values <= low if kwargs.get("strict_min") else values < low) | (values > high)
    return outside


def _failure(entry: Entry, columns: Columns, parameters: dict[str, Any]) -> str:
    """Fill in `meta.failure` from the first row that failed, or the row with the extreme value."""
    kwargs, where, table = entry["kwargs"], "", pd.DataFrame(columns).reset_index(drop=True)
    if entry["type"].startswith("expect_column_values"):
        failed = table[_unexpected(entry, table, parameters)]
        row = first_row(failed)
        fields = row | {"rows": counted(len(failed), "row")}
        where = f" (first: {locate(row)})"
    elif "column" in kwargs:
        column = table[kwargs["column"]]
        extreme = column.idxmin() if "min_value" in kwargs else column.idxmax()
        fields = table.loc[[extreme]].to_dict("records")[0]
    else:
        fields = {"missing": ", ".join(sorted(set(kwargs["column_set"]) - set(table)))}
    failure = entry["meta"]["failure"].format_map(parameters | fields)
    return f"{failure}{where}. {entry['meta']['remedy']}"


def run_user(folder: Path | None, kind: str, columns: Columns, **given: Any) -> list[Finding]:
    """Run the project's own suites of one kind on a table."""
    if not (suites := user_suites(folder, kind)):
        return []
    table = pd.DataFrame(columns)
    texts = dict.fromkeys(table.select_dtypes("category"), "str")
    table = table.astype(texts).reset_index(drop=True)
    findings = []
    for suite in suites:
        try:
            results = _validate(suite.expectations, table, given | suite.parameters, _RESULT_FORMAT)
        except Exception as error:  # Whatever the user's kwargs provoke, the suite is the cause.
            raise InputError(
                f"{suite.name} cannot be run: {_one_line(error)}. Check its kwargs and parameters."
            ) from None
        findings += [_user_finding(suite.name, result, table) for result in results]
    return findings


def _user_finding(suite: str, result: Any, table: pd.DataFrame) -> Finding:
    config, details = result.expectation_config, result.result
    name = config.type + (f"({config.kwargs['column']})" if "column" in config.kwargs else "")
    if error := _error(result):
        raise InputError(
            f"{suite}: {name} cannot be run: {error}. The columns are {', '.join(table.columns)}."
        )
    if result.success:
        return _finding(suite, name, result, config.description or "Passed.")
    found = ""
    if details.get("unexpected_count"):
        found = f" on {counted(details['unexpected_count'], 'row')}"
        first = (details.get("partial_unexpected_index_list") or [None])[0]
        if isinstance(first, int) and (where := locate(table.iloc[first].to_dict())):
            found += f" (first: {where})"
    elif "observed_value" in details:
        found = f" with the value {str(details['observed_value'])[:200]}"
    described = f" {config.description.rstrip('.')}." if config.description else ""
    message = f"{suite}: {name} failed{found}.{described} Correct the data, or change that suite."
    return _finding(suite, name, result, message)


def _finding(suite: str, name: str, result: Any, message: str) -> Finding:
    critical = result.expectation_config.severity.value == "critical"
    return Finding(suite, name, "critical" if critical else "warning", result.success, message)


def _error(result: Any) -> str | None:
    """Why an expectation could not be computed. It is reported directly, or for each metric."""
    info = result.exception_info or {}
    for entry in [info] if "raised_exception" in info else info.values():
        if entry["raised_exception"]:
            return _one_line(entry["exception_message"])
    return None


def _one_line(error: object) -> str:
    return " ".join(str(error).split()).rstrip(".")
