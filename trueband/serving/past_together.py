"""Bands the cases of a declared total or path as a version did when each was issued."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from trueband.artifact.record import Artifact
from trueband.conformal.arrays import Floats
from trueband.conformal.history import History
from trueband.errors import InputError
from trueband.joint.cases import Cases, path_as_band
from trueband.serving.calibration import Calibration
from trueband.serving.members import Arguments, from_rows
from trueband.serving.past import requests
from trueband.serving.together import path_of
from trueband.settings.joint import Declared, Path


class Served(NamedTuple):
    """Cases by lower and upper bound, and why the version could not band those that are NaN."""

    bounds: Floats
    faults: list[str]


def served_bands(
    artifact: Artifact,
    declared: Declared,
    histories: Mapping[str, History],
    cases: Cases,
    moments: "pd.Series[pd.Timestamp]",
    coverage: float,
) -> Served:
    """Band the cases that `moments` is labelled by. Its times decide on a widening."""
    members, now = cases.members[cases.members["case"].isin(moments.index)], 0.0
    calibration = Calibration(artifact, lambda: now)
    rules, served = calibration._rules, Served(np.full((len(moments), 2), np.nan), [])
    forecasts: dict[int, Arguments] = {}
    for horizon, own in members.groupby("horizon"):
        rows = requests(histories[str(horizon)], own["row"].to_numpy())
        stream = {"model": declared.model, "horizon": horizon}
        try:
            forecasts |= dict(zip(own.index, from_rows(rules, rows, stream), strict=True))
        except InputError as error:
            return served._replace(faults=[str(error)])
    weights, outcomes = (cases.members[it].to_numpy() for it in ("weight", "outcome"))
    spans = cases.table.loc[moments.index, ["start", "stop"]].to_numpy()
    for place, ((start, stop), moment) in enumerate(zip(spans, moments, strict=True)):
        now, parts = moment.timestamp(), [forecasts[it] for it in range(start, stop)]
        try:
            if isinstance(declared.section, Path):
                path = path_of(rules, calibration.distribution, parts, coverage)
                served.bounds[place] = path_as_band(path.lower, path.upper, outcomes[start:stop])
            else:
                total = calibration.total(parts, weights[start:stop])
                served.bounds[place] = total.band(coverage)[:2]
        except InputError as error:
            served.faults.append(str(error))
    return served
