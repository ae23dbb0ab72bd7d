"""Turns what was known of a model into the arrays that methods work on."""

from dataclasses import replace

from trueband.conformal.assemble import assemble_model
from trueband.conformal.history import ModelHistory
from trueband.conformal.known import KnownModel
from trueband.inputs.features import Features, refuse_copies_of_outcome, settled
from trueband.settings.policy import Policy


def model_history(known: KnownModel, policy: Policy) -> ModelHistory:
    """Assemble each horizon's screened rows and prices, with each feature of one kind in all."""
    features = Features.of(policy)
    (rows,) = settled([known.rows], features)
    if features.names and len(known) > 1:  # a feature may copy the outcomes of one horizon alone
        for span in known.spans:
            refuse_copies_of_outcome(rows.iloc[span], features)
    return assemble_model(replace(known, rows=rows), policy)
