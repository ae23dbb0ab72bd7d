"""Logs that leave sql/known.sql nothing to decide, and so are taken at their word."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trueband.horizon import duration
from trueband.warehouse.lending import Answers


def is_settled(log: pd.DataFrame, horizons: Sequence[str]) -> bool:
    """Whether each row states when its outcome was known, with no target that could delay that."""
    aimed = "target_time" in log or any(duration(it) is not None for it in horizons)
    return not aimed and "outcome_time" in log and not log["outcome_time"].isna().any()


def as_logged(log: pd.DataFrame) -> Answers:
    """Return what is known of a settled log at the end of time, with no prices or actuals."""
    answers, none = Answers(len(log)), np.zeros(len(log), bool)
    outcome = np.array(log["outcome"] if "outcome" in log else np.full(len(log), np.nan), float)
    labelled = log["label"].notna().to_numpy() if "label" in log else none
    answers.found[:] = True
    answers.columns = {
        "outcome": outcome,
        "outcome_time": np.array(log["outcome_time"], "datetime64[us]"),
        "labelled": labelled,
        "derived": none,
        "overdue": np.isnan(outcome) & ~labelled,
    }
    return answers
