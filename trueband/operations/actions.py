"""What an operator does to the pointer: promote, roll back, release and widen.

Each takes a `store`: a project folder, an artifact folder or an s3:// address.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from trueband.artifact.codec import Json
from trueband.artifact.record import Artifact, Widening
from trueband.errors import InputError
from trueband.horizon import duration
from trueband.registry.models import removed
from trueband.registry.store import Location
from trueband.registry.times import stamp
from trueband.registry.versions import Pointer, Registry
from trueband.registry.widenings import in_force


@dataclass(frozen=True, kw_only=True, repr=False)
class ActionResult:
    """What is served after an action. It prints as the command's reply.

    Attributes:
        version, previous: The live version, now and before.
        pinned: Whether new versions are held.
        pinned_models: The models that are pinned by themselves, each with its streams' version.
        widening, model_widenings: The widenings in force: of every model, and of single ones.
        removed: The models, streams and aliases that are no longer served.
        notes: What else the action changed for callers.
    """

    version: int
    previous: int | None
    pinned: bool
    pinned_models: dict[str, int]
    widening: Widening | None
    model_widenings: dict[str, Widening]
    removed: tuple[str, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        moved = self.previous not in (None, self.version)
        lines = [
            f"Version {self.version} is live{f', in place of version {self.previous}' * moved}."
        ]
        if self.pinned:
            lines.append("It is pinned: new versions are held until `trueband release`.")
        elif not self.pinned_models:
            lines.append("It is not pinned: the next `run` or `monitor` may replace it.")
        lines += [
            f"Model {model} is pinned as in version {version}, until "
            f"`trueband release --model {model}`."
            for model, version in self.pinned_models.items()
        ]
        lines += [widening_text(self.widening)] if self.widening else []
        lines += [widening_text(it, model) for model, it in self.model_widenings.items()]
        lines += [f"No longer served: {', '.join(self.removed)}."] if self.removed else []
        return "\n".join([*lines, *self.notes])

    def to_json(self) -> Json:
        """The result as the document that --json prints. The last four are left out when empty."""
        details = {
            "pinned_models": self.pinned_models,
            "removed": list(self.removed),
            "notes": list(self.notes),
            "model_widenings": {name: it.to_json() for name, it in self.model_widenings.items()},
        }
        return {
            "version": self.version,
            "previous": self.previous,
            "pinned": self.pinned,
            "widening": self.widening and self.widening.to_json(),
            **{name: it for name, it in details.items() if it},
        }


def promote(
    store: Location, version: int, *, reason: str | None = None, confirm: bool = False
) -> ActionResult:
    """Make any version live, and lift the pin on the whole version.

    Args:
        version: Its number.
        reason: Why, for the history.
        confirm: Go ahead even if that removes a model, stream or alias that is served now.
    """
    return _act(store, lambda it: it.promote(_number(version, "version"), reason, confirm=confirm))


def rollback(
    store: Location,
    to: int | None = None,
    *,
    model: str | None = None,
    reason: str | None = None,
    confirm: bool = False,
) -> ActionResult:
    """Restore the version that was live before, and pin it.

    Args:
        to: Go back as far as this version.
        model: Roll back and pin only this model or alias. The others go on being published.
        reason: Why, for the history.
        confirm: Go ahead even if that removes a model, stream or alias that is served now.
    """
    to = None if to is None else _number(to, "to")
    return _act(store, lambda it: it.rollback(reason, to, model=model, confirm=confirm))


def release(
    store: Location, *, model: str | None = None, reason: str | None = None
) -> ActionResult:
    """Lift the pins of rollbacks, so that new versions go live again.

    Args:
        model: Release only this model or alias.
        reason: Why, for the history.
    """
    return _act(store, lambda it: it.release(reason, model=model))


def widen(
    store: Location,
    factor: float,
    *,
    reason: str,
    until: str | date | timedelta,
    model: str | None = None,
) -> ActionResult:
    """Stretch the bands about their middle until a given time.

    Args:
        factor: How many times as wide, such as 1.5.
        reason: Why, for the history and the artifact.
        until: When it ends: a time (UTC unless it has a zone), or a length such as "3d".
        model: Widen only this model or alias.
    """
    if isinstance(until, str):
        with suppress(InputError):  # then it is a time, or is refused as one
            until = duration(until) or until
    end = stamp(time.time() + until.total_seconds()) if isinstance(until, timedelta) else until
    return _act(store, lambda it: it.widen(factor, reason, end, model=model))


def widening_text(widening: Widening, model: str | None = None) -> str:
    """Describe a widening, of every model or of one, in one line."""
    until = widening.until[:16].replace("T", " ").removesuffix(" 00:00")
    # A reason cannot pose as another line.
    reason = widening.reason if widening.reason.isprintable() else repr(widening.reason)
    subject = "Widened" if model is None else f"Model {model} is widened"
    return f"{subject} {widening.factor:g} times until {until} UTC: {reason}"


def _number(version: object, name: str) -> int:
    if not str(version).isdecimal() or not int(str(version)):
        raise InputError(f"`{name}` is {version!r}, which is not a version number.")
    return int(str(version))


def _act(store: Location, action: Callable[[Registry], Pointer]) -> ActionResult:
    registry = Registry(store)
    before, pins = registry.live(), registry.pointer().pinned_models
    pointer = action(registry)
    if pointer.version is None:
        raise InputError(f"{registry.store.address} has no live version.")
    after, now = registry.read(pointer.version), time.time()
    lifted = [f"Model {it} is no longer pinned." for it in pins if it not in pointer.pinned_models]
    return ActionResult(
        version=pointer.version,
        previous=before.version if before else None,
        pinned=pointer.pinned,
        pinned_models=dict(pointer.pinned_models),
        widening=in_force(after.widening, now),
        model_widenings={
            name: it for name, it in after.model_widenings.items() if in_force(it, now)
        },
        removed=tuple(removed(before, after)) if before else (),
        notes=(*lifted, *(_side_effects(before, after, now) if before else ())),
    )


def _side_effects(before: Artifact, after: Artifact, now: float) -> list[str]:
    notes = [
        f"The alias {name} now stands for {after.aliases[name]}, in place of {model}."
        for name, model in before.aliases.items()
        if after.aliases.get(name, model) != model
    ]
    if in_force(before.widening, now) and not in_force(after.widening, now):
        notes.append(
            f"This ends the widening of version {before.version}. `trueband widen` renews it."
        )
    return notes + [
        f"This ends model {model}'s own widening. `trueband widen --model {model}` renews it."
        for model, widening in before.model_widenings.items()
        if in_force(widening, now) and not in_force(after.model_widenings.get(model), now)
    ]
