"""The same forecasts through every way of serving."""

from unittest.mock import patch

import duckdb
import numpy as np
import pandas as pd
from click.testing import CliRunner
from fastapi.testclient import TestClient

from trueband.cli.main import main
from trueband.inputs.names import quantile_columns
from trueband.serving.reader import Following
from trueband.serving.server import create_app

COMPARED = ["lower", "upper", "fallback", "stale", "saturated", "version", "out_of_range"]
COMPARED += ["provisional"]


def invoke(*arguments):
    return CliRunner().invoke(main, [str(it) for it in arguments], catch_exceptions=False)


def by_sql(store, forecasts, folder, suffix=".parquet", options=(), query=None):
    out = folder / f"rules{suffix}"
    assert invoke("export", "--store", store, "--out", out, *options).exit_code == 0
    with duckdb.connect() as warehouse:
        warehouse.execute("create table trueband_rules as from query_table(?)", [str(out)])
        warehouse.register("forecasts", forecasts.assign(id=range(len(forecasts))))
        return warehouse.sql(query or out.with_suffix(".sql").read_text()).df().sort_values("id")


def by_postgres(engine, store, forecasts, folder, options=()):
    out = folder / "rules.parquet"
    assert invoke("export", "--store", store, "--out", out, *options).exit_code == 0
    pd.read_parquet(out).to_sql("trueband_rules", engine, index=False, if_exists="replace")
    numbered = forecasts.assign(id=range(len(forecasts)))
    numbered.to_sql("forecasts", engine, index=False, if_exists="replace")
    with engine.connect() as connection:
        found = connection.exec_driver_sql(out.with_suffix(".sql").read_text())
        return pd.DataFrame(found.all(), columns=list(found.keys())).sort_values("id")


def requests(forecasts, features):
    """Each row as the arguments of `band`, in JSON's types."""
    for row in forecasts.to_dict("records"):
        row = {name: value for name, value in row.items() if pd.notna(value)}
        row |= {name: str(row[name]) for name in ("time", "target_time") if name in row}
        nested = {
            "quantiles": {level: row.pop(name) for name, level in quantile_columns(row).items()},
            "features": {name: row.pop(name) for name in features if name in row},
        }
        yield row | {name: values for name, values in nested.items() if values}


def assert_close(table, expected, names, tolerance):
    for name in names:
        got, wanted = (it[name].astype(float) for it in (table, expected))
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, err_msg=name)


def assert_same_bands(store, forecasts, folder, coverage=0.8, suffix=".parquet", quantiles=()):
    """Returns the fields of each row's band, and its `quantile_*` columns."""
    following = Following(store, poll_seconds=600)
    client = TestClient(create_app(following))
    rows = list(requests(forecasts, following.artifact.config.get("features", ())))
    bands = [following.band(**row, coverage=coverage) for row in rows]
    with patch("trueband.serving.compiled.UNCOMPILED", 0):  # the first bands above were not
        served = client.post(
            "/v1/bands", json={"rows": [it | {"coverage": coverage} for it in rows]}
        )
    assert served.json()["bands"] == [band._asdict() for band in bands]
    single, asked = pd.DataFrame(bands), [f"quantile_{level:g}" for level in quantiles]
    if quantiles:
        wholes = [following.distribution(**row) for row in rows]
        single[asked] = [[whole.quantile(level) for level in quantiles] for whole in wholes]
        single["fallback"] = [whole.fallback for whole in wholes]
        questions = [row | {"levels": quantiles, "values": [0.5]} for row in rows]
        answers = client.post("/v1/distributions", json={"rows": questions}).json()["distributions"]
        assert [it["quantiles"] for it in answers] == single[asked].to_numpy().tolist()
        assert [it["cdf"] for it in answers] == [[whole.cdf(0.5)] for whole in wholes]

    def unprefixed(table):
        added = table[[name for name in table if name.startswith(("band_", "quantile_"))]]
        return added.rename(columns=lambda name: name.removeprefix("band_"))

    options = ["--coverage", coverage, *(f"--quantile={level}" for level in quantiles)]
    forecasts.to_parquet(folder / "in.parquet")
    files = folder / "in.parquet", "--out", folder / "out.parquet"
    assert invoke("apply", *files, "--store", store, *options).exit_code == 0
    tables = following.bands(forecasts, coverage, quantiles=quantiles), pd.read_parquet(files[-1])
    exact = not any(stream.fit.conditional for stream in following.artifact.streams)
    for table in map(unprefixed, tables):
        names = [*COMPARED, "collapsed", "widened"]
        names += ["confidence", "selected"] if "selected" in table else []
        assert_close(table, single, names, 0 if exact else 1e-10)
        assert_close(table, single, asked, 1e-10)

    joined = by_sql(store, forecasts, folder, suffix, [*options, "--columns", ",".join(forecasts)])
    assert_close(unprefixed(joined), single, [*COMPARED, *asked], 1e-12 if exact else 1e-10)
    return single
