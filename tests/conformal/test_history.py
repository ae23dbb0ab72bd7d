"""A model's history as arrays, and the hashes that tell whether its past has changed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.conformal.streams import model, stream
from tests.panels import simulate
from trueband.conformal.assemble import assemble_model
from trueband.conformal.tables import Entries
from trueband.reading import read_log
from trueband.settings.policy import Policy

LOG, PRICES, DATES = simulate(40, 3, band=1)


def digests(log=LOG, prices=PRICES, as_of=DATES[-1]):
    dates, hashes = model(log, prices, as_of)[0].digests()
    return pd.Series(hashes, dates)


def test_digests_ignore_order_the_start_and_all_that_comes_later():
    whole = digests()
    assert whole.equals(digests(LOG[::-1], PRICES[::-1]))
    assert whole[DATES[15] :].equals(digests(LOG[30:], PRICES[30:])[DATES[15] :])
    assert whole[: DATES[20]].equals(digests(as_of=DATES[20]))
    late = LOG["time"] > DATES[20]
    grown = pd.concat(
        [LOG.assign(scale=np.where(late, 1, np.nan)), LOG[late][::3].assign(symbol="A")]
    )
    assert whole[: DATES[20]].equals(digests(grown)[: DATES[20]])


@pytest.mark.parametrize(
    ("column", "known"), [("prediction", 10), ("lower", 10), ("outcome", 15), ("close", 10)]
)
def test_a_changed_value_changes_the_digest_of_the_date_when_it_became_known(column, known):
    log, prices = LOG.copy(), PRICES.copy()
    (prices if column == "close" else log).loc[30, column] *= 1 + 1e-15
    changed = digests(log, prices) != digests()
    assert changed[changed].index.tolist() == [DATES[known]]


def test_no_logarithm_is_hashed():
    history, _ = stream(LOG.drop(columns="outcome"), PRICES, target="log_return")
    other_cpu = replace(
        history,
        returns=replace(history.returns, value=np.nextafter(history.returns.value, 1)),
        outcome=np.nextafter(history.outcome, 1),
    )
    assert other_cpu.fingerprint(39, 20) == history.fingerprint(39, 20)


def assembled(**columns):
    (known,) = read_log(LOG, None, None, Policy(), as_of=DATES[-1]).models.values()
    rows = known.rows.sort_values("row", ascending=False).assign(**columns)
    return assemble_model(replace(known, horizons=("0",), rows=rows), Policy()).streams["0"]


def test_raw_quantiles_are_decoded_in_the_order_of_the_rows():
    gaps = [np.nan] * 119
    raw = {0.9: [2.0, *gaps], 0.1: [-1.0, *gaps], 0.5: [*gaps[:2], *[0.0] * 118], 0.7: np.nan}
    history = assembled(**{f"quantile:{level}": it for level, it in raw.items()})
    assert list(history.quantiles) == [0.1, 0.5, 0.9]
    np.testing.assert_array_equal(history.quantiles[0.9][-2:], [np.nan, 2])
    assert history.digests[-1] != assembled().digests[-1]


def test_an_outcome_that_was_kept_out_never_matures():
    history = assembled(outcome=lambda rows: rows["outcome"].mask(rows["row"] == 7))
    assert sorted({*range(105)} - {*history.matured(39, 40)}) == [7]


def test_tiles_are_the_same_when_entries_are_sorted_in_blocks(monkeypatch):
    date, symbol = np.divmod(np.arange(900), 300)
    entries = Entries((3, 300), date, symbol, np.arange(900.0))
    monkeypatch.setattr("trueband.conformal.tables.BLOCK", 200)
    np.testing.assert_array_equal(entries.table(np.copy, 0).at(date, symbol), entries.value)


def test_cells_are_in_order_beyond_32_bits():
    date, symbol = np.array([[200_000, 1], [0, 19_999]], np.int32)
    entries = Entries((200_001, 20_000), date, symbol, np.zeros(2))
    assert entries.last().date.tolist() == [1, 200_000]
