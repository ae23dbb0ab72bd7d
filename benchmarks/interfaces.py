"""Each feature through Python, the command line and HTTP, at a usual size and at ten times that.

python -m benchmarks.interfaces

The usual project has two models, with raw quantiles and a feature, for 25 symbols at 3 horizons on
200 dates. Its outcomes are in a table of actuals. The larger one has 250 symbols.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import httpx
import numpy as np
import pandas as pd

import trueband
from benchmarks.commands import TRUEBAND, cost
from benchmarks.serving import start_server

SYMBOLS, HORIZONS, DATES = 25, (1, 2, 3), pd.bdate_range("2023-01-02", periods=200)
SERVED, NEW = 20, 10  # the last dates: those that the first version serves, and those to apply to
QUICK = 5  # seconds
LEVELS = (0.1, 0.5, 0.9)
SETTINGS = """
features = ["promoted"]
[forecasts]
source = "log.parquet"
[actuals]
source = "actuals.parquet"
[totals.all]
model = "a"
"""
Work = dict[str, dict[str, Callable[[], object]]]  # by feature, then by interface


def interfaces(folder: Path) -> Iterator[tuple[str, str, str, str]]:
    """Yield a row for each feature and interface: the larger size, the usual one, their ratio."""
    usual, larger = (_timings(folder / f"interfaces-{it}", it * SYMBOLS) for it in (1, 10))
    for work, seconds in larger.items():
        shown = (f"{1000 * it:,.0f} ms" for it in (seconds, usual[work]))
        yield (
            f"{work}, against a tenth of the size",
            *shown,
            f"{seconds / usual[work]:.1f}x its time",
        )


def _timings(folder: Path, symbols: int) -> dict[str, float]:
    """Time each work. A quick call is timed twice, since the first may pay for imports."""
    new = make_project(folder, symbols)
    found = {
        f"{name}, command": cost(TRUEBAND, name, "--as-of", date, "--project", folder).seconds
        for name, date in (("run", DATES[-SERVED]), ("monitor", DATES[-1]))
    }
    server, port = start_server(folder)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}/v1/", trust_env=False) as client:
            for feature, ways in (serving(folder, new, client) | reviewing(folder)).items():
                for way, work in ways.items():
                    seconds = _seconds(work)
                    if way != "command" and seconds < QUICK:
                        seconds = min(seconds, _seconds(work))
                    found[f"{feature}, {way}"] = seconds
    finally:
        server.terminate()
        server.join()
    return found


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def make_project(folder: Path, symbols: int) -> pd.DataFrame:
    """Write a project's files. Returns one model's newest forecasts."""
    random, names = np.random.default_rng(0), [f"S{it}" for it in range(symbols)]
    size = np.exp(random.normal(3, 0.5, symbols))
    noise = random.standard_t(5, (len(DATES), symbols)) + random.normal(size=(len(DATES), 1))
    actuals = pd.DataFrame(size * (1 + noise / 20), DATES.rename("time"), names)
    keys = {"model": ["a", "b"], "time": DATES, "horizon": HORIZONS, "symbol": names}
    log = pd.MultiIndex.from_product([*keys.values()], names=[*keys]).to_frame(index=False)
    centre = np.resize(size, len(log)) * random.normal(1, 0.01, len(log))
    log = log.assign(
        promoted=(random.random(len(log)) < 0.1).astype(float),
        **{f"q{level}": centre * (1 + (level - 0.5) / 6) for level in LEVELS},
    )
    folder.mkdir()
    (folder / "trueband.toml").write_text(SETTINGS)
    log.to_parquet(folder / "log.parquet")
    actuals.melt(var_name="symbol", ignore_index=False).reset_index().to_parquet(
        folder / "actuals.parquet"
    )
    return log[(log["model"] == "a") & (log["time"] >= DATES[-NEW])]


def _command(folder: Path, words: str) -> Callable[[], object]:
    """A command, in which `./` stands for the project's folder."""
    arguments = [it.replace("./", f"{folder}/") for it in words.split()]
    return lambda: cost(TRUEBAND, *arguments, "--project", folder)


def _requests(rows: pd.DataFrame) -> list[dict]:
    return [
        {name: str(row[name]) for name in ("model", "symbol", "horizon", "time")}
        | {"quantiles": {it: row[f"q{it}"] for it in LEVELS}}
        | {"features": {"promoted": row["promoted"]}}
        for row in rows.to_dict("records")
    ]


def serving(folder: Path, new: pd.DataFrame, client: httpx.Client) -> Work:
    """What callers ask of the live version, for the new forecasts or those of the last date."""
    project, today = trueband.Project(folder), new[new["time"] == DATES[-1]]
    live, rows, book = project.load(), _requests(new), _requests(today)
    new.to_parquet(folder / "new.parquet")
    today.to_parquet(folder / "today.parquet")
    by_symbol = [_requests(own) for _, own in today.groupby("symbol")]
    paths = [
        {name: own[0][name] for name in ("model", "symbol", "time")}
        | {name: [it[name] for it in own] for name in ("quantiles", "features")}
        for own in by_symbol
    ]
    tails = {"levels": [0.01], "shortfall": [0.025]}

    def post(path: str, *bodies: dict) -> Callable[[], object]:
        return lambda: [client.post(path, json=it, timeout=60).raise_for_status() for it in bodies]

    def by_sql() -> object:
        project.export(folder / "rules.parquet", columns=list(new))
        with duckdb.connect() as connection:
            connection.read_parquet(str(folder / "rules.parquet")).create("trueband_rules")
            connection.read_parquet(str(folder / "new.parquet")).create("forecasts")
            return connection.sql((folder / "rules.sql").read_text()).df()

    apply = "apply ./new.parquet --out ./out.parquet"
    return {
        "Bands": {
            "Python": lambda: live.bands(new),
            "Python by the row": lambda: [live.band(**it) for it in rows],
            "command": _command(folder, apply),
            "HTTP": post("bands", {"rows": rows}),
            "export and DuckDB": by_sql,
        },
        "Quantile and shortfall": {
            "Python": lambda: live.bands(new, quantiles=0.01, shortfall=0.025),
            "command": _command(folder, f"{apply} --quantile 0.01 --shortfall 0.025"),
            "HTTP": post("distributions", {"rows": [it | tails for it in rows]}),
        },
        "One total of all": {
            "Python": lambda: project.load().total(today),
            "command": _command(folder, "total ./today.parquet"),
            "HTTP": post("total", {"forecasts": book}),
        },
        "A total for each symbol": {
            "Python": lambda: [live.total(own) for own in by_symbol],
            "command": _command(folder, "total ./today.parquet --per symbol"),
            "HTTP": post("total", *({"forecasts": own} for own in by_symbol)),
        },
        "A path for each symbol": {
            "Python": lambda: [live.path(**it) for it in paths],
            "command": _command(folder, "path ./today.parquet"),
            "HTTP": post("path", *paths),
        },
    }


def reviewing(folder: Path) -> Work:
    """What people ask of the data and of the record. HTTP offers none of it."""
    project = trueband.Project(folder)
    calls: dict[str, Callable[[], object]] = {
        "check": project.check,
        "backtest --quantile 0.01 --shortfall 0.025 --out ./out.parquet": lambda: project.backtest(
            quantiles=0.01, shortfall=0.025, out=folder / "out.parquet"
        ),
        "explain S1": lambda: project.explain("S1"),
        "compare a b": lambda: project.compare("a", "b"),
        "risk": project.risk,
        "report": project.report,
        "verify": project.verify,
    }
    return {
        words.split()[0]: {"Python": call, "command": _command(folder, words)}
        for words, call in calls.items()
    } | {"scores and evaluate": {"Python": lambda: trueband.evaluate(project.scores())}}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        for row in interfaces(Path(made)):
            print("|", " | ".join(row), "|")
