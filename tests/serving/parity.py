"""The same forecasts through every way of serving."""

import duckdb
import numpy as np
import pandas as pd
from click.testing import CliRunner
from fastapi.testclient import TestClient

from trueband.cli.main import main
from trueband.serving.reader import Following
from trueband.serving.server import create_app

COMPARED = ["lower", "upper", "fallback", "stale", "saturated", "version", "out_of_range"]


def invoke(*arguments):
    return CliRunner().invoke(main, [str(it) for it in arguments], catch_exceptions=False)


def by_sql(store, forecasts, folder, suffix=".parquet", options=()):
    out = folder / f"rules{suffix}"
    assert invoke("export", "--store", store, "--out", out, *options).exit_code == 0
    with duckdb.connect() as warehouse:
        warehouse.execute("create table trueband_rules as from query_table(?)", [str(out)])
        warehouse.register("forecasts", forecasts.assign(id=range(len(forecasts))))
        return warehouse.sql(out.with_suffix(".sql").read_text()).df().sort_values("id")


def assert_same_bands(store, forecasts, folder, coverage=0.8, suffix=".parquet"):
    following = Following(store, poll_seconds=600)
    rows = [
        {name: value for name, value in row.items() if pd.notna(value)}
        for row in forecasts.assign(coverage=coverage).to_dict("records")
    ]
    single = pd.DataFrame([following.band(**row) for row in rows])
    served = TestClient(create_app(following)).post("/v1/bands", json={"rows": rows}).json()
    assert served["bands"] == [following.band(**row)._asdict() for row in rows]

    forecasts.to_parquet(folder / "in.parquet")
    files = folder / "in.parquet", "--out", folder / "out.parquet"
    assert invoke("apply", *files, "--store", store, "--coverage", coverage).exit_code == 0
    for table in (following.bands(forecasts, coverage), pd.read_parquet(folder / "out.parquet")):
        for name in [*COMPARED, "collapsed", "widened"]:
            assert table[f"band_{name}"].tolist() == single[name].tolist(), name
        if "band_selected" in table:
            assert table["band_confidence"].tolist() == single["confidence"].tolist()
            assert table["band_selected"].tolist() == single["selected"].tolist()

    options = ["--coverage", coverage, "--columns", ",".join(forecasts)]
    joined = by_sql(store, forecasts, folder, suffix, options)
    for name in COMPARED:
        np.testing.assert_allclose(
            joined[f"band_{name}"].astype(float), single[name].astype(float), rtol=0, atol=1e-12
        )
    return single
