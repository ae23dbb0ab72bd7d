"""Projects on disk, driven through the command line as a user would."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import tomlkit
from click.testing import CliRunner

import trueband
from trueband.cli.main import main


@dataclass
class Project:
    """Commands that run a flow need the `prefect_server` fixture."""

    folder: Path

    @classmethod
    def make(cls, folder, log=None, prices=None, **settings):
        """Keywords are recipe options, or whole sections as dicts, or top-level settings."""
        made = cls(Path(folder))
        made.folder.mkdir(parents=True, exist_ok=True)
        made.write(log, prices)
        given = {"forecasts": log, "prices": prices}
        sources = {name: {"source": f"{name}.parquet"} for name in given if given[name] is not None}
        (made.folder / "trueband.toml").write_text(tomlkit.dumps(sources | {"recipe": {}}))
        made.configure(**settings)
        return made

    def copy(self, folder):
        return type(self)(shutil.copytree(self.folder, folder))

    def write(self, log=None, prices=None):
        for name, rows in (("forecasts", log), ("prices", prices)):
            if rows is not None:
                rows.to_parquet(self.folder / f"{name}.parquet", index=False)

    def configure(self, **settings):
        path = self.folder / "trueband.toml"
        document = tomlkit.parse(path.read_text()).unwrap()
        for name, value in settings.items():
            top = isinstance(value, dict) or name in (
                "horizon",
                "retired",
                "notify",
                "dask",
                "target",
                "features",
                "by",
            )
            (document if top else document["recipe"])[name] = value
        path.write_text(tomlkit.dumps(document))

    def text(self, *arguments):
        words = [*map(str, arguments), "--project", str(self.folder)]
        return CliRunner().invoke(main, words, catch_exceptions=False)

    def __call__(self, *arguments, as_of=None, code=0):
        """A command's JSON, once its exit code is the one expected."""
        dated = ["--as-of", as_of] if as_of is not None else []
        result = self.text(*arguments, *dated, "--json")
        assert result.exit_code == code, result.output
        return json.loads(result.stdout)

    def live(self, **which):
        return trueband.load(self.folder / "artifacts", **which)

    def fit(self, stream=0):
        return self.live().document["streams"][stream]["fit"]

    def query(self, sql):
        with duckdb.connect(self.folder / "trueband.duckdb", read_only=True) as connection:
            return connection.sql(sql).df()


def bounds(frame):
    return frame[["band_lower", "band_upper"]].to_numpy()


def assert_same_bands(ours, theirs):
    assert len(ours) and np.isfinite(bounds(ours)).all()
    np.testing.assert_allclose(bounds(ours), bounds(theirs), rtol=1e-9, atol=1e-12)
