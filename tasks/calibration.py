"""The tasks that lead from the sources to a published version, in the order in which they run."""

from trueband.steps import evaluate as evaluating
from trueband.steps import fit as fitting
from trueband.steps import forecast as forecasting
from trueband.steps import gate as gating
from trueband.steps import ingest as ingesting
from trueband.steps import publish as publishing
from trueband.steps import split as splitting
from trueband.steps import store as storing
from trueband.steps import validate as validating
from trueband.tasks.step import Step

ingest = Step(ingesting.ingest, "Reading the sources", retries=2)
validate_shared = Step(validating.validate_shared, "Validating prices and actuals")
forecast = Step(forecasting.forecast, "Forecasting")
validate = Step(validating.validate, "Validating forecasts")
split = Step(splitting.split, "Splitting")
fit = Step(fitting.fit, "Fitting")
evaluate = Step(evaluating.evaluate, "Checking on held-out folds")
gate = Step(gating.gate, "Gating")
store = Step(storing.store, "Storing the checkpoints")
publish = Step(publishing.publish, "Publishing", retries=2)
