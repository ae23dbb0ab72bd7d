"""Features and local clocks in the warehouse."""

import numpy as np
import pandas as pd
import pytest

from tests.sql.logs import DAYS, forecasts
from tests.sql.stored import EARLY, merge, warehouse
from trueband.api import Inputs
from trueband.errors import InputError
from trueband.inputs.features import Features
from trueband.inputs.read import read_forecasts
from trueband.settings.policy import Policy
from trueband.warehouse import batches
from trueband.warehouse.connection import sql
from trueband.warehouse.histories import model_history
from trueband.warehouse.known import Stream, known, select

STREAM, POLICY = Stream("default", "5"), Policy(features=["kind", "size"])
LOG = forecasts(
    (DAYS + pd.Timedelta("9h")).tz_localize("Asia/Kolkata"),
    outcome=np.sin(np.arange(40)),
    kind=["a'b", None, "c", "NA"] * 10,
    size=[1.5, 2.0, np.nan, -0.25, 7] * 8,
)


def pull(connection, log, batch):
    rows = read_forecasts(log, features=Features.of(POLICY)).rows
    return merge(connection, "forecasts", rows, batch)


def stored(connection, batch, policy=POLICY):
    select(connection, STREAM.model, ["5"], batch, EARLY)
    found = known(connection, ["5"], "return", None)
    return model_history(found, policy).streams["5"]


def checksums(connection):
    return connection.execute(sql("batch_checksums")).sql("from batch_checksums").fetchall()


def test_the_warehouse_gives_the_history_that_memory_gives():
    connection = warehouse()
    pull(connection, LOG, 1)
    found, (expected, _) = stored(connection, 1), Inputs.read(LOG, None, POLICY).streams[STREAM]
    np.testing.assert_array_equal(found.numbers["size"], LOG["size"])
    np.testing.assert_equal(found.categories, expected.categories)
    np.testing.assert_array_equal(found.digests, expected.digests)
    assert found.target_clock[-1] == DAYS[-1] + pd.Timedelta("7D9h")


@pytest.mark.parametrize("change", [{"size": 3.0}, {"size": np.nan}, {"kind": "d"}])
def test_a_corrected_feature_is_a_revision_that_can_be_undone(change):
    connection, wrong = warehouse(), LOG.copy()
    wrong.loc[8, list(change)] = list(change.values())
    assert [pull(connection, log, n) for n, log in enumerate([LOG, LOG, wrong], 1)] == [40, 0, 1]
    assert len(batches.restated(connection, STREAM.model, 2)) == 1
    assert pull(connection, LOG, 4) == 1
    first, spoilt, last = (stored(connection, batch).digests for batch in (1, 3, 4))
    assert (first == last).all() and (first != spoilt).sum() == 1
    assert len({checksum for _, checksum in checksums(connection)}) == 3


def test_features_add_nothing_to_a_checksum_where_they_are_missing():
    plain, empty = warehouse(), warehouse()
    merge(plain, "forecasts", read_forecasts(LOG).rows)
    pull(empty, LOG.assign(kind=None, size=np.nan), 1)
    assert checksums(plain) == checksums(empty)
    assert np.isnan(stored(empty, 1).numbers["size"]).all()


def test_a_feature_that_changes_its_kind_between_pulls_is_refused_until_it_is_categorical():
    connection = warehouse()
    pull(connection, LOG[:20], 1)
    pull(connection, LOG[20:].assign(size="big"), 2)
    with pytest.raises(InputError, match="`size` holds both numbers and text"):
        stored(connection, 2)
    named = stored(connection, 2, Policy(features="size", categorical="size"))
    assert named.categories["size"].names == ("-0.25", "1.5", "2", "7", "big")
