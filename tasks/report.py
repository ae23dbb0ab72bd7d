"""The task that writes a project's report."""

from functools import partial

from trueband.report.project import write_report
from trueband.report.section import attempt
from trueband.settings.project import Project
from trueband.tasks.step import step


@step("Writing the report")
def draw_report(project: Project) -> str | None:
    """The report's path, or None with a warning: the run has published, and must not fail now."""
    return attempt(partial(write_report, project))
