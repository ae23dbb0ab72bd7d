"""What an operation answers, to a command and to Python alike. Standard library only."""

import json
from dataclasses import dataclass, fields
from html import escape
from typing import Any, Self

from trueband.artifact.codec import Json

_TABLE_ROWS = 20


@dataclass(frozen=True, repr=False, eq=False)
class Reply:
    """An operation's result. A subclass adds typed attributes.

    Attributes:
        text: What the command prints, which is also what a prompt or a notebook shows.
        document: What the command prints with --json.
        exit_code: The command's: 0, or 3 for a refusal or bad health.
    """

    text: str
    document: Json
    exit_code: int = 0

    @classmethod
    def of(cls, reply: "Reply", **attributes: Any) -> Self:
        """Give a reply this type. An attribute that is not given is the document's of that name."""
        known = reply.document | vars(reply) | attributes
        return cls(**{it.name: known[it.name] for it in fields(cls) if it.name in known})

    def to_json(self) -> Json:
        """Return a copy of the document that holds JSON's types alone."""
        copied: Json = json.loads(json.dumps(self.document, allow_nan=False, default=str))
        return copied

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # MathJax would read the text between two dollar signs, as in $A and $B, as a formula.
        shown = '<div class="tex2jax_ignore mathjax_ignore">'
        shown += f'<pre style="white-space: pre-wrap">{escape(self.text)}</pre>'
        for name, table in vars(self).items():
            if hasattr(table, "to_html") and len(table):
                page = table.to_html(index=False, max_rows=_TABLE_ROWS, na_rep="", border=0)
                shown += f"<details><summary><code>.{name}</code></summary>{page}</details>"
        return f"{shown}</div>"
