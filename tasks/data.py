"""Tasks that bring data into the warehouse and validate it."""

from datetime import datetime

from trueband.pipeline import admission
from trueband.pipeline.cycle import Cycle
from trueband.pipeline.forecasting import add_forecasts
from trueband.pipeline.pull import pull
from trueband.settings.project import Project
from trueband.tasks.step import step


@step("Reading the sources", retries=2)
def ingest(project: Project, as_of: datetime | None, *, manual: bool, thorough: bool) -> Cycle:
    return Cycle.begin(project, manual, pull(project, as_of, manual=manual, thorough=thorough))


@step("Validating prices")
def validate_prices(cycle: Cycle) -> None:
    admission.admit_prices(cycle)


@step("Forecasting")
def forecast(cycle: Cycle) -> None:
    add_forecasts(cycle.project, cycle.pulled)


@step("Validating forecasts")
def validate_forecasts(cycle: Cycle) -> None:
    admission.admit_streams(cycle)
