"""Turns what was known of a model into the arrays that methods work on."""

from collections.abc import Mapping

import pandas as pd

from trueband.conformal.assemble import assemble_model
from trueband.conformal.history import ModelHistory
from trueband.inputs.features import Features, settled
from trueband.settings.policy import Policy


def model_history(
    streams: Mapping[str, tuple[pd.DataFrame, pd.DataFrame]], policy: Policy
) -> ModelHistory:
    """Assemble each horizon's screened rows and prices, with each feature of one kind in all."""
    frames = settled([rows for rows, _ in streams.values()], Features.of(policy))
    alike = {
        horizon: (rows, prices)
        for rows, (horizon, (_, prices)) in zip(frames, streams.items(), strict=True)
    }
    return assemble_model(alike, policy)
