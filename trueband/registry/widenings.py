"""Widenings: a person's orders, which the pointer carries from each version to the next."""

import math
from dataclasses import replace
from datetime import date

from trueband.artifact.record import FORMAT, Artifact, Widening
from trueband.errors import InputError
from trueband.registry.history import Entry
from trueband.registry.times import seconds, stamp

_MAX_FACTOR = 100


def ordered(factor: float, reason: str, until: str | date, now: float) -> Widening:
    """Check an order that is given at `now`, in seconds since 1970."""
    if not (math.isfinite(factor) and 1 < factor <= _MAX_FACTOR):
        raise InputError(f"`factor` is {factor}. It must be above 1 and at most {_MAX_FACTOR}.")
    if not reason.strip():
        raise InputError("`reason` is empty. Say why the bands are widened.")
    if seconds(until) <= now:
        raise InputError(f"`until` is {until}, which has passed. Times are UTC by default.")
    return Widening(factor=float(factor), reason=reason, until=stamp(seconds(until)))


def in_force(widening: Widening | None, now: float) -> Widening | None:
    """Return the widening, unless it has expired by `now`, in seconds since 1970."""
    return widening if widening and now < seconds(widening.until) else None


def with_order(entry: Entry, widening: Widening, model: str | None) -> Entry:
    """Add a widening of one model, or of all, in place of any earlier one of those bands."""
    if model is None:
        return entry._replace(widening=widening.to_json(), model_widenings={})
    # A stream has one widening, so this one's end would also end that of every model early.
    if entry.widening and seconds(widening.until) < seconds(end := entry.widening["until"]):
        raise InputError(
            f"Every model is widened until {end}, and a widening of {model} takes the place of "
            "that. Give that time or a later one as `until`."
        )
    own = (entry.model_widenings or {}) | {model: widening.to_json()}
    return entry._replace(model_widenings=own)


def with_widenings(artifact: Artifact, entry: Entry, now: float) -> Artifact:
    """Give an artifact the entry's widenings that are still in force."""
    of_all = Widening.from_json(entry.widening) if entry.widening else None
    orders = {name: Widening.from_json(it) for name, it in (entry.model_widenings or {}).items()}
    own = {name: it for name, it in orders.items() if in_force(it, now)}
    return replace(
        artifact,
        widening=in_force(of_all, now),
        model_widenings=own,
        # A reader of format 1 would pass over them, and serve narrow bands in silence.
        format=FORMAT if own else artifact.format,
    )
