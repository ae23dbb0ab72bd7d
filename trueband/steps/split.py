"""The step `split`: parts each horizon's window into calibration and holdout rows."""

from dataclasses import dataclass

from trueband.evaluation.splits import Plan, plan_splits
from trueband.replay import TooFewError
from trueband.steps.validate import Validated
from trueband.validation.finding import counted


@dataclass(frozen=True, eq=False)
class Split:
    """Each horizon's folds, or why it has too little history for any."""

    plans: dict[str, Plan]
    short: dict[str, TooFewError]

    def __str__(self) -> str:
        waiting = [f"Horizon {horizon} is short of history." for horizon in self.short]
        return " ".join([f"Split {counted(len(self.plans), 'horizon')}.", *waiting])


def split(validated: Validated) -> Split:
    """Plan folds that are disjoint in symbol and in time, with a purge and an embargo."""
    planned = plan_splits(validated.history, validated.policy, validated.as_of)
    short = {horizon: it for horizon, it in planned.items() if isinstance(it, TooFewError)}
    for horizon in validated.model.horizons:
        if horizon not in planned:
            short[horizon] = TooFewError(f"There are no forecasts by {validated.as_of:%Y-%m-%d}.")
    return Split({horizon: it for horizon, it in planned.items() if isinstance(it, Plan)}, short)
