"""What `total` and `path` take, what they refuse, and the file that they read."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.joint.conftest import as_log, forecasts, half, normal
from trueband.artifact.record import Artifact
from trueband.registry.versions import Pointer, Registry

ROWS = [it | {"prediction": 0.1 * place} for place, it in enumerate(forecasts(range(3)))]
WEIGHTS = {"s0": 2.0, "s1": -1.0, "s2": 0.5}


def test_a_total_of_one_forecast_is_its_own_distribution(panel):
    own = panel.distribution(**ROWS[1])
    assert panel.total([ROWS[1]]) == own
    for level in (0.0001, 0.01, 0.123, 0.5, 0.9):
        assert panel.total([ROWS[1]], [-2]).quantile(level) == pytest.approx(
            -2 * own.quantile(1 - level)
        )
        assert panel.total([ROWS[1]] * 2).quantile(level) == pytest.approx(2 * own.quantile(level))
    assert panel.total([ROWS[1]] * 2, [1, -1]).band()[:2] == (0, 0)
    assert panel.total(ROWS, [0, 0, 0]).band()[:2] == (0, 0)


def test_every_way_of_giving_forecasts_and_weights_agrees(panel, tmp_path):
    expected = panel.total(ROWS, list(WEIGHTS.values())).band()[:2]
    frame = pd.DataFrame(ROWS, index=[7, 8, 9]).assign(w=list(WEIGHTS.values()))
    frame.to_csv(tmp_path / "book.csv", index=False)
    theirs = frame.rename(columns={"symbol": "ticker", "prediction": "guess"})
    for total in (
        panel.total(ROWS[::-1], WEIGHTS),
        panel.total([it | {"weight": WEIGHTS[it["symbol"]]} for it in ROWS]),
        panel.total(frame, "w"),
        panel.total(frame, frame["w"][::-1]),
        panel.total(frame.drop(columns=["w", "horizon"]), pd.Series(WEIGHTS)[::-1], horizon=1),
        panel.total(frame.to_dict("records"), frame["w"].to_numpy()),
        panel.total(tmp_path / "book.csv", "w"),
        panel.total(theirs, WEIGHTS, columns={"prediction": "guess"}),
    ):
        assert total.band()[:2] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rows", "weights", "message"),
    [
        ([*ROWS, ROWS[0] | {"symbol": "NOPE"}], None, "unknown symbol `NOPE`"),
        ([ROWS[0] | {"symbol": "NOPE"}], None, "unknown symbol `NOPE`"),
        (ROWS, [1, 2], "`weights` has 2 numbers, and there are 3"),
        (ROWS, WEIGHTS | {"s4": 1}, "`weights` has `s4`"),
        (ROWS, pd.Series({"s0": 1, "s2": 1}), "`weights` lacks `s1`"),
        (ROWS, [1, np.nan, 1], r"weights\[s1\]"),
        (ROWS, "share", "no such column"),
        (ROWS, 2.0, "one for each"),
        (ROWS, [1e308] * 3, "overflows"),
        ([], None, "empty"),
        ([ROWS[0] | {"horizon": 9}], None, r"`horizon` '9'.*forecast 1 \(symbol s0"),
        ([ROWS[0] | {"time": "2024-01-01"}, ROWS[1] | {"time": "2024-01-02"}], None, "one date"),
        ([ROWS[0] | {"features": {}, "sybmol": "s1"}], None, "sybmol"),
    ],
)
def test_a_bad_total_is_refused_by_name(panel, rows, weights, message):
    with pytest.raises(trueband.InputError, match=message):
        panel.total(rows, weights)


def test_a_paths_values_may_come_in_any_of_their_forms(panel):
    path = panel.path(symbol="s0", predictions=[1, 2, 3], coverage=0.8)
    assert path == [
        panel.distribution("s0", it, horizon=it).band(path.band_coverage) for it in (1, 2, 3)
    ]
    assert path == panel.path("s0", {3: 3, 1: 1, 2: 2}) == panel.path("s0", np.arange(1, 4))
    assert path == panel.path("s0", [3, 2, 1], horizons=[3, 2, 1])
    assert panel.path("s0", [1], horizons=[1])[0] == panel.distribution("s0", 1, horizon=1).band()
    assert all(band.fallback for band in panel.path("new", [1, 2, 3]))


def test_a_path_reads_raw_quantiles_and_features():
    log = as_log(normal(60, 4, 2)).assign(**{"q0.1": -1.0, "q0.9": 1.0})
    calibration = trueband.fit(log.assign(hot=log.index % 3 * 1.0), features=["hot"])
    raw = [{0.1: -1, 0.9: 1}, {0.1: -2, 0.9: 2}]
    path = calibration.path("s0", [0, 0], quantiles=raw, features={"hot": 1})
    by_level = {0.1: [-1, -2], 0.9: [1, 2]}
    assert path == calibration.path("s0", [0, 0], quantiles=by_level, features={"hot": [1, 1]})
    own = calibration.distribution("s0", 0, horizon=2, quantiles=raw[1], features={"hot": 1})
    assert path[1] == own.band(path.band_coverage)
    frame = log[log["time"] == log["time"].max()].assign(hot=2.0)
    read = calibration.total(frame.assign(note="x"))  # a column of the user's own takes the reader
    assert calibration.total(frame).band() == read.band()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"predictions": [1, 2]}, "has 2 values, and the path has 3 horizons"),
        ({"predictions": 1.0}, "a value for each horizon"),
        ({"predictions": [1, 2], "horizons": [1, 1]}, "horizon 1 twice"),
        ({"predictions": [1, None, 3]}, r"missing.*horizon 2"),
        ({"predictions": [1, 2, 3], "coverage": 80}, "`coverage` has 80"),
        ({"predictions": [1, 2, 3], "model": "other"}, "other"),
    ],
)
def test_a_bad_path_is_refused(panel, given, message):
    with pytest.raises(trueband.InputError, match=message):
        panel.path("s0", **given)


def test_later_outcomes_and_the_order_of_rows_change_nothing(panel_log):
    log = panel_log[panel_log["time"] < "2020-05-01"]
    other = log.assign(outcome=log["outcome"].where(log["outcome_time"] <= "2020-04-01", 3.0))
    ours, theirs = (trueband.fit(it, as_of="2020-04-01") for it in (log, other[::-1]))
    assert ours.artifact.file_hashes == theirs.artifact.file_hashes
    assert ours.total(ROWS).band()[:2] == pytest.approx(theirs.total(ROWS).band()[:2])


@pytest.fixture
def registry(panel, tmp_path):
    registry = Registry(tmp_path / "store")
    registry.publish(panel.artifact, expected=Pointer(None))
    return registry


def test_a_published_version_serves_the_same_and_carries_a_widening(panel, registry):
    loaded = trueband.load(registry.store.address)
    assert loaded.total(ROWS).band()[:2] == panel.total(ROWS).band()[:2]
    assert loaded.total(ROWS).stale
    registry.widen(2, "a storm", "2999-01-01")
    widened = trueband.load(registry.store.address, follow=True)
    assert widened.total(ROWS).widened
    assert half(widened.total(ROWS)) == pytest.approx(2 * half(loaded.total(ROWS)), rel=0.01)
    before, after = (it.path("s0", [0, 0, 0])[0] for it in (loaded, widened))
    assert after.upper - after.lower == pytest.approx(2 * (before.upper - before.lower))
    widened.close()


@pytest.mark.parametrize("damage", [lambda it: it.unlink(), lambda it: it.write_bytes(b"{}\n")])
def test_a_damaged_file_stops_only_totals_and_is_written_again(panel, registry, tmp_path, damage):
    (file,) = (tmp_path / "store" / "errors").iterdir()
    damage(file)
    loaded = trueband.load(registry.store.address)
    assert loaded.band("s0", 0.0, horizon=1)[:2] == panel.band("s0", 0.0, horizon=1)[:2]
    with pytest.raises(trueband.StoreError, match=file.name):
        loaded.total(ROWS)
    assert file.name in registry.verify_hashes()[0]
    registry.publish(panel.artifact, expected=registry.pointer())
    assert not registry.verify_hashes()
    assert loaded.total(ROWS).version == 1


def test_an_older_version_says_what_to_do(panel):
    streams = [replace(it, fit=replace(it.fit, errors=None)) for it in panel.artifact.streams]
    older = trueband.Calibration(replace(panel.artifact, streams=tuple(streams)))
    with pytest.raises(trueband.InputError, match="The next `trueband run`"):
        older.path("s0", [0, 0, 0])
    with pytest.raises(trueband.StoreError, match=r"trueband\.load"):
        trueband.Calibration(Artifact.from_json(panel.document)).total(ROWS)
