"""Where a table comes from, and how to read it."""

from trueband.settings.section import Section


class Source(Section):
    """A file, folder, glob or database, with the user's column names."""

    source: str
    columns: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
