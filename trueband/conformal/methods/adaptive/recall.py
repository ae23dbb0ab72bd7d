"""What was known of rows when they were issued. It is worked out once for many refits."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from trueband.conformal.arrays import Floats, Ints, Rows
from trueband.conformal.methods.adaptive import readings
from trueband.conformal.methods.adaptive.panel import Panel
from trueband.conformal.methods.adaptive.readings import Readings

Found = TypeVar("Found", Floats, dict[str, Floats])
EVERY = slice(None)
MOST_KEPT = 48_000  # rows; with a refit's own, they can be numbered in 16 bits
SPARE = 1.15  # a later refit may draw up to this many times the share of rows that this one did


class Recall:
    """Some of the series and dates of `Readings`.

    Attributes:
        unit, bare: As in `Readings`.
    """

    def __init__(self, whole: Readings, places: Rows = EVERY) -> None:
        self._whole, self._places = whole, places
        self._found: dict[tuple[Any, ...], Any] = {}
        self.symbol, self.horizon = whole.symbol[places], whole.horizon[places]
        self.unit, self.bare = whole.unit[places], whole.bare[places]

    def only(self, places: Ints) -> "Recall":
        """Keep these series, in this order."""
        own = self._places
        return Recall(self._whole, places if isinstance(own, slice) else own[places])

    def read(self, make: Callable[..., Found], *arguments: object) -> Found:
        """Return these series' part of `make(readings, *arguments)`, which is made only once."""
        key, made, places = (make, *arguments), self._whole.made, self._places
        if key not in self._found:
            if key not in made:
                made[key] = make(self._whole, *arguments)
            whole = made[key]
            by_name = isinstance(whole, dict)
            self._found[key] = {it: whole[it][places] for it in whole} if by_name else whole[places]
        found: Found = self._found[key]
        return found

    @property
    def is_priced(self) -> bool:
        """Whether most of these units come from prices."""
        return bool(self.bare.mean() < 0.5)

    def scale_terms(
        self, near: Floats | None, hurdle: bool, errors_are_returns: bool
    ) -> dict[str, dict[str, Floats]]:
        """Return the terms of the log scale, under each of `formula.STATE_PARTS`.

        `near` is the shortest horizon over each one's own, where a fit has several. With
        `errors_are_returns`, the lead's errors stand for the moves of prices.
        """
        baseline = {"one": np.ones(len(self.unit))}
        errors = self.read(readings.error_terms, errors_are_returns)
        if near is not None:
            baseline |= {"near": near, "far": np.log(near) / 2}
            fast = [] if errors_are_returns else ["own fast", "lead fast"]
            errors = errors | {f"near {name}": near * errors[name] for name in fast}
        return {
            "baseline": baseline,
            "own errors": errors,
            "panel errors": self.read(readings.panel_terms, errors_are_returns),
            "prices": {} if errors_are_returns else self.read(readings.price_terms),
            "zeros": self.read(readings.zero_terms) if hurdle else {},
        }

    def shift_terms(self) -> list[Floats]:
        """Return the terms of the shift that are already in scales."""
        panel = (self.read(readings.state, f"panel {it} error") for it in ("newest", "fast"))
        return [np.ones(len(self.unit)), *panel]


class SeriesState(dict[str, Floats]):
    """The state that the formula reads, by name. It holds only what has been set or read."""

    def __init__(self, recall: Recall) -> None:
        super().__init__()
        self._recall = recall

    def __missing__(self, name: str) -> Floats:
        found = self[name] = self._recall.read(readings.state, name)
        return found


class Recalls:
    """Recalls rows at issue. It keeps a refit's rows, with the later ones that others may draw."""

    def __init__(self, panel: Panel) -> None:
        self._panel, self.rows = panel, panel.memory.rows
        self._kept: Readings | None = None
        self._place = np.zeros(len(self.rows.time), np.uint16)  # in `_kept`, if it is there

    def of(self, taken: Ints) -> Recall:
        """Recall these rows."""
        return self._among_kept(taken) or Recall(Readings.at_issue(self._panel, taken))

    def for_refit(self, taken: Ints) -> Recall:
        """Recall the rows that a refit drew."""
        if found := self._among_kept(taken):
            return found
        rows, share = self.rows, min(SPARE * self.rows.lots(taken).max(), 1)
        later = rows.by_date[rows.starts[rows.date[taken].min()] :][: int(MOST_KEPT / share)]
        later = later[rows.lots(later) <= share][:MOST_KEPT]
        kept = np.concatenate([later, taken[~np.isin(taken, later, kind="table")]])
        if len(kept) > 2**16:
            return self.of(taken)
        self._kept = None  # frees its room first
        self._kept, self._place[kept] = Readings.at_issue(self._panel, kept), np.arange(len(kept))
        return self.of(taken)

    def _among_kept(self, taken: Ints) -> Recall | None:
        if self._kept is None:
            return None
        places = self._place[taken].astype(np.int64)
        kept = (self._kept.taken.take(places, mode="clip") == taken).all()
        return Recall(self._kept, places) if kept else None
