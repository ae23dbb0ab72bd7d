"""`trueband.Project`: a project's commands, for Python."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import pandas as pd

from trueband.artifact.record import Artifact
from trueband.errors import InputError
from trueband.memory import within_memory
from trueband.operations import actions, results, running, showing, status, versions
from trueband.operations.arguments import (
    Place,
    When,
    end_of,
    named_sources,
    path,
    reading_of,
    several,
    source_text,
    time_text,
)
from trueband.operations.reply import Reply
from trueband.operations.scores import scores
from trueband.serving.calibration import Calibration
from trueband.serving.reader import load
from trueband.settings.moment import moment
from trueband.settings.project import FILE_NAME, ProjectFolder


class Project:
    """A project folder, with a method for each command.

    A method prints nothing. It returns a frozen record that shows as the command's text, and
    whose `to_json()` is the command's JSON. It raises a `TruebandError` where the command would
    print one. Times are text, dates, datetimes, or those of pandas or NumPy, in UTC unless they
    have a zone. trueband.toml is read anew on each call.

    Args:
        folder: The folder that holds trueband.toml. `Project.create` makes one.
    """

    def __init__(self, folder: Place = ".") -> None:
        self.folder = path(folder).resolve()
        if not (self.folder / FILE_NAME).is_file():
            raise InputError(
                f"{self.folder} has no {FILE_NAME}. Name a project's folder, or make one with "
                "`trueband.Project.create(folder, forecasts=...)`."
            )

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    @classmethod
    def create(
        cls,
        folder: Place,
        forecasts: Place | None = None,
        prices: Place | None = None,
        actuals: Place | None = None,
        **settings: Any,
    ) -> Self:
        """Make a project in `folder` and open it. The other arguments are those of `init`."""
        _init(path(folder), named_sources(forecasts, prices, actuals), **settings)
        return cls(folder)

    def init(
        self,
        forecasts: Place | None = None,
        prices: Place | None = None,
        actuals: Place | None = None,
        **settings: Any,
    ) -> Reply:
        """Change the project's sources or settings, and say how the data was read.

        Args:
            forecasts, prices, actuals: Each a file, folder, glob or database address.
            settings: The options of `trueband init`, such as `horizon`, `coverage`, `method`,
                `features`, `by` and `floor`. Those on how to read, such as `table` or `sheet`,
                include `columns`, which maps our names to yours: {"symbol": "Ticker"}.
        """
        return _init(self.folder, named_sources(forecasts, prices, actuals), **settings)

    @within_memory()
    def check(
        self,
        as_of: "When | None" = None,
        *,
        forecasts: Place | None = None,
        prices: Place | None = None,
        actuals: Place | None = None,
        **settings: Any,
    ) -> results.Check:
        """Account for every input row, and change nothing.

        Args:
            as_of: What counts as known. By default, the data's last date.
            forecasts, prices, actuals, settings: As in `init`, in place of the project's.
        """
        from trueband.operations.checking import check

        named = named_sources(forecasts, prices, actuals)
        reply = check(self.folder, named, *reading_of(settings), time_text(as_of, "as_of"))
        return results.Check.of(reply, findings=pd.DataFrame(reply.document["findings"]))

    def run(
        self,
        as_of: "When | None" = None,
        *,
        report: bool = True,
        columns: Mapping[str, str] | None = None,
        accept_loss: bool = False,
    ) -> results.Run:
        """Refit on the rolling window, check on held-out data, and publish.

        Args:
            as_of: What counts as known. By default, the data's last date.
            report: Rewrite the HTML report.
            columns: Our column names mapped to yours, for this run alone.
            accept_loss: Confirm that rows which the sources have lost are meant to go.

        Raises:
            RefusedError: The gate refused every model. Where it refused only some, the others go
                on, and the result's `refused` says why.
        """
        return self._flow("run", as_of, report, columns, accept_loss)

    def monitor(
        self,
        as_of: "When | None" = None,
        *,
        report: bool = True,
        columns: Mapping[str, str] | None = None,
        accept_loss: bool = False,
    ) -> results.Run:
        """Take the daily step: score new outcomes, refit if that is due, and publish.

        The arguments are those of `run`, but `as_of` is by default the clock, and the report is
        rewritten only after a refit or an alert.
        """
        return self._flow("monitor", as_of, report, columns, accept_loss)

    def schedule(self, *, port: int = 0, work_pool: str | None = None, poll: float = 10) -> Reply:
        """Serve the daily monitor, the quarterly check and the rerun on drift, until interrupted.

        Args:
            port: For the local Prefect server's UI. By default, any that is free.
            work_pool: Deploy to this work pool instead, and return at once.
            poll: Seconds between looks for runs.
        """
        return running.schedule(self.folder, port=port, work_pool=work_pool, poll=poll)

    @within_memory()
    def backtest(
        self,
        *,
        method: str | Sequence[str] = (),
        quantiles: float | Sequence[float] = (),
        shortfall: float | Sequence[float] = (),
        lag: int | str = 0,
        start: "When | None" = None,
        out: Place | None = None,
        report: Place | None = None,
        forecasts: Place | None = None,
        prices: Place | None = None,
        actuals: Place | None = None,
        **settings: Any,
    ) -> results.Backtest:
        """Replay the whole policy over the project's log. Nothing is published.

        Args:
            method: One method, or several to compare. By default, the project's.
            quantiles: Levels, such as [0.01, 0.5], whose quantiles are added to the bands.
            shortfall: Levels, such as 0.025, whose expected shortfall is added too.
            lag: Band each forecast with the version of this many dates before. A duration, such as
                "2d", is how late the actuals are reported.
            start: The date of the first version.
            out, report: Where to write the bands, and the HTML page (by default beside them).
            forecasts, prices, actuals, settings: As in `init`, in place of the project's. The
                recipe's options go by name, and a section as a dict: `monitor={"window": 90}`.
        """
        from trueband.operations.backtesting import backtest

        return backtest(
            self.folder,
            named_sources(forecasts, prices, actuals),
            *reading_of(settings | {"lag": lag} if isinstance(lag, str) else settings),
            {},
            methods=several(method),
            quantiles=several(quantiles),
            shortfall=several(shortfall),
            lag=0 if isinstance(lag, str) else lag,
            start=time_text(start, "start"),
            out=path(out),
            report=path(report),
        )

    def status(self) -> results.Status:
        """Read the last check's verdict, without opening the warehouse."""
        reply = status.status(self.folder)
        return results.Status.of(reply, streams=pd.DataFrame(reply.document["streams"]))

    @within_memory()
    def scores(
        self,
        *,
        symbol: str | int | None = None,
        model: str | None = None,
        horizon: str | int | None = None,
        coverage: float | None = None,
        since: "When | None" = None,
        until: "When | None" = None,
        reconstructed: bool = False,
    ) -> pd.DataFrame:
        """Return the bands that were served, for each forecast whose outcome a run has scored.

        The columns start with symbol, time, model, horizon, version, coverage, band_lower,
        band_upper and outcome. The rows are in order of time.

        Args:
            symbol, model, horizon, coverage: Keep only these. A model may be named by an alias.
            since, until: Keep the forecasts issued in this span. Both ends count.
            reconstructed: Add the rows that no version served, with the bands that a replay gave
                them. The column `kind` tells them apart.
        """
        return scores(
            ProjectFolder.open(self.folder),
            symbol=None if symbol is None else str(symbol),
            model=model,
            horizon=horizon,
            coverage=coverage,
            since=moment(time_text(since, "since"), "since"),
            until=end_of(time_text(until, "until")),
            reconstructed=reconstructed,
        )

    def explain(
        self,
        symbol: str | int,
        at: "When | None" = None,
        *,
        model: str | None = None,
        horizon: str | int | None = None,
        coverage: float | None = None,
    ) -> results.Explanation:
        """Say what was served for a symbol, by which version, and what made it that wide.

        Args:
            symbol: What the forecast was for.
            at: A date, for the last forecast issued that day, or a time, for the last in the 24
                hours up to it. By default, the last that a run has taken in.
            model, horizon: The stream. By default, the shortest horizon of the champion, or of the
                first model.
            coverage: By default, the first target.
        """
        from trueband.operations.explaining import explain

        time = time_text(at, "at")
        return explain(
            self.folder, str(symbol), time, model=model, horizon=horizon, coverage=coverage
        )

    def risk(
        self,
        quantiles: float | Sequence[float] = (),
        shortfall: float | Sequence[float] = (),
        *,
        symbol: str | int | None = None,
        model: str | None = None,
        horizon: str | int | None = None,
        since: "When | None" = None,
        until: "When | None" = None,
    ) -> results.Risk:
        """Test the quantiles and shortfalls that were served, and list the exceptions.

        Args:
            quantiles, shortfall: The levels. With neither, the quantile at 0.01 and the shortfall
                at 0.025. A shortfall's own quantile is tested too.
            symbol, model, horizon, since, until: As in `scores`.
        """
        from trueband.operations.risk import risk

        return risk(
            self.folder,
            quantiles,
            shortfall,
            symbol=None if symbol is None else str(symbol),
            model=model,
            horizon=horizon,
            since=time_text(since, "since"),
            until=time_text(until, "until"),
        )

    @within_memory()
    def compare(
        self,
        first: str,
        second: str,
        *,
        on: str | None = None,
        since: "When | None" = None,
        forecasts: Place | None = None,
        prices: Place | None = None,
        actuals: Place | None = None,
        **settings: Any,
    ) -> results.ModelComparison:
        """Set two models side by side, on the rows that both have.

        Args:
            first, second: Models or aliases.
            on: The bands to compare: "served", "policy" or "backtest". By default, the first of
                these on which the two have rows in common.
            since: Only the forecasts issued from this date on.
            forecasts, prices, actuals, settings: As in `backtest`. Any of them asks for one.
        """
        from trueband.operations.comparing import compare

        reading, given = reading_of(settings)
        reply = compare(
            self.folder,
            first,
            second,
            on=on,
            since=time_text(since, "since"),
            named=named_sources(forecasts, prices, actuals),
            reading=reading,
            given=given,
        )
        table = pd.json_normalize(reply.document["comparisons"])
        return results.ModelComparison.of(reply, comparisons=table)

    def versions(self, last: int | None = None) -> results.Versions:
        """List the versions: all of them, or the `last` ones."""
        return self._listing(last, history=False)

    def history(self, last: int | None = None) -> results.Versions:
        """List who did what to the store, when and why: all of it, or the `last` entries."""
        return self._listing(last, history=True)

    def show(self, version: int | None = None, *, at: "When | None" = None) -> results.Version:
        """Describe a version: by default the live one, or the one that was live `at` a time."""
        reply = showing.show(self._store, version, time_text(at, "at"))
        return results.Version.of(reply, artifact=Artifact.from_json(reply.document))

    def diff(self, old: int | None = None, new: int | None = None) -> results.Difference:
        """Compare two versions. `new` defaults to the live one, and `old` to its parent."""
        reply = versions.diff(self._store, old, new)
        changes = [
            {"stream": part.get("stream"), **change}
            for part in (reply.document, *reply.document["streams"])
            for change in part["changes"]
        ]
        table = pd.DataFrame(changes, columns=["stream", "field", "old", "new"])
        return results.Difference.of(reply, changes=table)

    def promote(
        self, version: int, *, reason: str | None = None, confirm: bool = False
    ) -> results.Action:
        """Make a version live, and lift the pin.

        Args:
            version: Its number.
            reason: Why, for the history.
            confirm: Go ahead even if that removes a model, stream or alias that is served now.
        """
        return _action(actions.promote(self.folder, version, reason=reason, confirm=confirm))

    def rollback(
        self,
        to: int | None = None,
        *,
        model: str | None = None,
        reason: str | None = None,
        confirm: bool = False,
    ) -> results.Action:
        """Restore the version that was live before, and pin it.

        Args:
            to: Go back as far as this version.
            model: Act on this model or alias alone.
            reason, confirm: As in `promote`.
        """
        done = actions.rollback(self.folder, to, model=model, reason=reason, confirm=confirm)
        return _action(done)

    def release(self, *, model: str | None = None, reason: str | None = None) -> results.Action:
        """Lift a rollback's pin, so that new versions go live again. Arguments as in `rollback`."""
        return _action(actions.release(self.folder, model=model, reason=reason))

    def widen(
        self, factor: float, reason: str, until: "When | timedelta", *, model: str | None = None
    ) -> results.Action:
        """Stretch the bands for a while.

        Args:
            factor: How many times as wide, such as 1.5.
            reason, model: As in `rollback`.
            until: When it ends: a time, or a length such as "3d" or a timedelta.
        """
        end = until if isinstance(until, str | timedelta) else str(time_text(until, "until"))
        return _action(actions.widen(self.folder, factor, reason=reason, until=end, model=model))

    def splits(self, version: int | None = None, *, out: Place | None = None) -> results.Splits:
        """List the folds behind a version's held-out evidence, and write them to `out` if given."""
        from trueband.operations.audit import splits

        return splits(self.folder, version, path(out))

    def verify(self, version: int | None = None) -> results.Verification:
        """Check every hash, and rebuild a version (by default the live one) from what it knew."""
        from trueband.operations.audit import verify

        return verify(self.folder, version)

    def report(
        self,
        out: Place | None = None,
        *,
        streams: str | Sequence[str] = (),
        symbol: str | None = None,
    ) -> results.Report:
        """Write the HTML report.

        Args:
            out: By default, reports/report.html in the project.
            streams: Those to draw, as "model/horizon". By default, the three that most need a look.
            symbol: The symbol whose bands are drawn. By default, the least covered.
        """
        from trueband.operations.reporting import report

        reply = report(self.folder, path(out), several(streams), symbol)
        return results.Report.of(reply, path=reply.document["report"])

    def load(
        self, version: int | None = None, *, at: "When | None" = None, follow: bool = False
    ) -> Calibration:
        """Open the live version for serving. The arguments are those of `trueband.load`."""
        return load(self._store, version, time_text(at, "at"), follow)

    @within_memory()
    def apply(
        self,
        file: Place,
        out: Place | None = None,
        *,
        coverage: float | None = None,
        quantiles: float | Sequence[float] = (),
        shortfall: float | Sequence[float] = (),
        model: str | None = None,
        horizon: str | int | None = None,
        issued: "When | None" = None,
        calendar: str | None = None,
        version: int | None = None,
        at: "When | None" = None,
        **reading: Any,
    ) -> results.Applied:
        """Add bands to a file of new forecasts, read with the project's own column names.

        Args:
            file: The forecasts.
            out: A .parquet or .csv file to write the result's `bands` to.
            coverage, quantiles, shortfall, model, horizon, issued, calendar: As in
                `Calibration.bands`.
            version, at: As in `load`.
            reading: How to read the file, as in `init`.
        """
        from trueband.operations.applying import apply

        how, unknown = reading_of(reading)
        if unknown:
            raise InputError(f"`apply` has no option `{'`, `'.join(unknown)}`.")
        return apply(
            self.folder,
            self._store,
            source_text(file, "file"),
            path(out),
            coverage=coverage,
            quantiles=several(quantiles),
            shortfall=several(shortfall),
            model=model,
            horizon=None if horizon is None else str(horizon),
            issued=time_text(issued, "issued"),
            calendar=calendar,
            version=version,
            at=time_text(at, "at"),
            reading=how,
        )

    def export(
        self,
        out: Place,
        *,
        sql: Place | None = None,
        columns: Sequence[str] = (),
        coverage: float | None = None,
        quantiles: float | Sequence[float] = (),
        shortfall: float | Sequence[float] = (),
        version: int | None = None,
    ) -> results.Exported:
        """Write a version as a table, with the SQL join that applies it.

        Args:
            out: A .parquet or .csv file for the table.
            sql: Where to write the query. By default, `out` with .sql.
            columns: Those of the table that the query will read.
            coverage, quantiles, shortfall, version: As in `apply`.
        """
        from trueband.operations.applying import export

        reply = export(
            self._store,
            path(out),
            sql=path(sql),
            columns=several(columns),
            coverage=coverage,
            quantiles=several(quantiles),
            shortfall=several(shortfall),
            version=version,
        )
        return results.Exported.of(reply)

    @property
    def _store(self) -> str:
        return str(self.folder)  # the registry follows a project's settings to its store

    def _listing(self, last: int | None, history: bool) -> results.Versions:
        reply = versions.versions(self._store, last, history=history)
        tables = {name: pd.DataFrame(reply.document[name]) for name in ("versions", "history")}
        return results.Versions.of(reply, **tables)

    def _flow(
        self,
        name: str,
        as_of: "When | None",
        report: bool,
        columns: Mapping[str, str] | None,
        accept_loss: bool,
    ) -> results.Run:
        how, _ = reading_of({"columns": columns})
        time = time_text(as_of, "as_of")
        reply = getattr(running, name)(
            self.folder, time, reading=how, report=report, accept_loss=accept_loss
        )
        streams = reply.document["streams"]
        refused = {it["model"]: it["refused"] for it in streams if it["refused"]}
        return results.Run.of(reply, streams=pd.DataFrame(streams), refused=refused)


def _action(done: actions.ActionResult) -> results.Action:
    return results.Action.of(Reply(str(done), done.to_json()), **vars(done))


@within_memory()
def _init(
    folder: Path,
    named: dict[str, str | None],
    horizon: str | int | None = None,
    coverage: float | Sequence[float] = (),
    method: str | None = None,
    **settings: Any,
) -> Reply:
    from trueband.operations.creating import init

    for name in (it for it in settings if isinstance(settings[it], Mapping) and it != "columns"):
        raise InputError(f"`init` does not write [{name}]. Add that section to {FILE_NAME}.")
    steps = None if horizon is None else str(horizon)
    return init(
        folder,
        named,
        *reading_of(settings),
        horizon=steps,
        coverage=several(coverage),
        method=method,
    )
