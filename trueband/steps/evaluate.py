"""The step `evaluate`: checks the recipe of each new fit on symbols and dates that it never saw."""

from dataclasses import dataclass

from trueband.artifact.record import Artifact
from trueband.evaluation import evidence
from trueband.evaluation.evidence import Evidence
from trueband.settings.recipe import Recipe
from trueband.steps.fit import Fitted
from trueband.steps.split import Split
from trueband.steps.validate import Validated


@dataclass(frozen=True, eq=False)
class Evaluated:
    """The held-out evidence for each horizon that was refitted, and is long enough to check."""

    horizons: dict[str, Evidence]

    def __str__(self) -> str:
        if not self.horizons:
            return "Nothing to hold out: no refit, or too short a history."
        return f"Held out horizon{'s' * (len(self.horizons) > 1)} {', '.join(self.horizons)}."


def live_recipe(live: Artifact | None, model: str) -> dict[str, object] | None:
    """Find the recipe by which the live version serves a model, as JSON."""
    return next((it.recipe for it in live.streams if it.model == model), None) if live else None


def evaluate(
    validated: Validated, split: Split, fitted: Fitted, live: dict[str, object] | None
) -> Evaluated:
    """Gather held-out evidence, beside that for the `live` recipe where the two differ."""
    for horizon in fitted.refitted & split.short.keys():
        raise split.short[horizon]
    plans = {horizon: plan for horizon, plan in split.plans.items() if horizon in fitted.refitted}
    if not plans:
        return Evaluated({})
    rival = Recipe.from_stored(live) if live else None
    return Evaluated(evidence.evaluate(validated.history, plans, validated.policy, rival))
