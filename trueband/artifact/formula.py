"""The default method's serving formula: from a row and its parameters to quantiles on the grid.

It is written once, against `Ops`, so a replay, a reader and the SQL export run the same code.
`distribution` is all of it; then `grid.interpolate` and `grid.finish` give any level. For one row:

    state, effects = model.state(symbol, clock), model.effects(clock, regime, features)
    raw = raw_grid(SCALARS, raw_points(quantiles, (lower, upper), model.band_coverage), prediction)
    row = Row(centre=prediction, raw=raw, has_raw=raw is not None)
    distribution(SCALARS, model, row, state, effects, floor, cap).quantiles

Standard library only. docs/adaptive.md has the equations.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from trueband.artifact.conditional import NUDGES, RAW_SHARES, Conditional, Effect
from trueband.artifact.grid import LEVELS, Value
from trueband.artifact.ops import Grid, Ops
from trueband.artifact.terms import (
    HIGH,
    LOW,
    MIDDLE,
    SCALE_PARTS,
    SCALE_TERMS,
    SHIFT_TERMS,
    Inputs,
    Row,
    number_terms,
)

LARGEST_SCALE, LARGEST_SHIFT, LARGEST_ODDS = 6, 2, 12  # in logs, in scales and in logits
# The parts of the log scale that do not read the row, each summed in a symbol's state.
STATE_PARTS = ("baseline", "own errors", "panel errors", "prices", "zeros")


class Distribution(NamedTuple):
    """A row's quantiles on the grid, and where their width comes from.

    The scale is `unit * exp(sum of parts)`. Raw quantiles and the trackers come after that.
    """

    quantiles: Grid
    unit: Value
    parts: dict[str, Value]
    known: Value  # false for a newcomer, whose width follows its forecast alone


def distribution(
    ops: Ops,
    model: Conditional,
    row: Row,
    state: Mapping[str, Value],
    effects: Sequence[tuple[str, Effect]],
    floor: Value,
    cap: Value,
) -> Distribution:
    """Return a row's quantiles, in order, before `grid.finish`.

    Args:
        ops: The arithmetic.
        model: The stream.
        row: The forecast.
        state, effects: As `Conditional.state` and `Conditional.effects` look them up.
        floor, cap: The outcome's bounds, infinite where there are none.
    """
    found = modelled(ops, model, row, state, effects)
    quantiles = found.quantiles
    if model.blends and row.raw is not None:
        quantiles = blended(ops, quantiles, row, ops.grid([state[it] for it in RAW_SHARES]))
    quantiles = bounded(ops, quantiles, floor, cap)
    nudges = ops.grid([state[name] for name in NUDGES])
    quantiles = tracked(ops, quantiles, model.stretch, nudges, floor, cap)
    return found._replace(quantiles=widened(ops, quantiles, row) if model.widen_only else quantiles)


class Placement(NamedTuple):
    """Where a row's shape is put: its scale s, its shift in scales, and the terms behind them."""

    scale: Value
    shift: Value
    parts: dict[str, Value]
    terms: dict[str, Value]


def placement(inputs: Inputs, effects: Sequence[tuple[str, Effect]]) -> Placement:
    """Return s = u * exp(sum of parts), and the shift."""
    ops, model, state = inputs.ops, inputs.model, inputs.state
    terms = {name: SCALE_TERMS[name](inputs) for name in model.scale}
    parts = {name: state[name] for name in STATE_PARTS}
    for part, names in SCALE_PARTS.items():
        if used := [name for name in names if name in terms]:
            parts[part] = sum(model.scale[name] * terms[name] for name in used)
    for part, effect in effects:
        parts[part] = parts.get(part, 0.0) + effect.scale
    scale = inputs.unit * ops.exp(ops.clip(sum(parts.values()), -LARGEST_SCALE, LARGEST_SCALE))
    shift = state["shift"] + sum(effect.shift for _, effect in effects)
    for name, slope in model.shift.items():
        guess = SHIFT_TERMS[name](inputs) / scale
        shift = shift + slope * ops.clip(guess, -LARGEST_SHIFT, LARGEST_SHIFT)
    return Placement(scale, shift, parts, terms)


def modelled(
    ops: Ops,
    model: Conditional,
    row: Row,
    state: Mapping[str, Value],
    effects: Sequence[tuple[str, Effect]],
) -> Distribution:
    """Return the fitted quantiles: q = m + s * (shift + shape)."""
    inputs = Inputs(ops, model, row, state)
    effects = [*effects, *_number_effects(ops, model, row)]
    scale, shift, parts, terms = placement(inputs, effects)
    first = ops.grid(model.by_size.shape)
    if model.by_spread is not None:
        has_spread, by_spread = inputs.spread > 0, ops.grid(model.by_spread.shape)
        first = ops.each(lambda own, other: ops.where(has_spread, own, other), by_spread, first)
    quantiles = ops.each(
        lambda shape, new: (
            row.centre + ops.where(inputs.known, scale * (shift + shape), inputs.unit * new)
        ),
        ops.grid(model.shape),
        first,
    )
    if model.odds is not None:
        of_row = sum(effect.odds for _, effect in effects)
        of_row += sum(slope * terms[name] for name, slope in model.odds.items())
        odds = ops.maximum(state["odds"] + state["met"] * of_row, state["least odds"])
        quantiles = _with_zeros(ops, quantiles, odds)
    return Distribution(quantiles, inputs.unit, parts, inputs.known)


def blended(ops: Ops, quantiles: Grid, row: Row, shares: Grid) -> Grid:
    """Move each quantile a share of the way to the raw one."""
    return ops.each(partial(blend, ops, row.has_raw), quantiles, row.raw, shares)


def blend(ops: Ops, has_raw: Value, own: Value, raw: Value, share: Value) -> Value:
    """Return one level of `blended`."""
    return ops.where(has_raw, own + share * (raw - own), own)


def bounded(ops: Ops, quantiles: Grid, floor: Value, cap: Value) -> Grid:
    """Uncross the quantiles, and keep them within the outcome's bounds."""
    return ops.sort(ops.each(lambda value: ops.clip(value, floor, cap), quantiles))


def half_width(ops: Ops, quantiles: Grid) -> Value:
    """Return W: half of the 80% band, or an eighth of the 98% band if that is more."""
    return ops.maximum(quantiles[HIGH] - quantiles[LOW], (quantiles[-3] - quantiles[2]) / 4) / 2


def tracked(
    ops: Ops, quantiles: Grid, stretch: Value, nudges: Grid, floor: Value, cap: Value
) -> Grid:
    """Apply the trackers, q = median + exp(stretch) * (q - median + W * nudge), off the bounds."""
    median, width, factor = quantiles[MIDDLE], half_width(ops, quantiles), ops.exp(stretch)
    moved = partial(track, ops, median, width, factor, floor, cap)
    return ops.sort(ops.each(moved, quantiles, nudges))


def track(
    ops: Ops,
    median: Value,
    width: Value,
    factor: Value,
    floor: Value,
    cap: Value,
    value: Value,
    nudge: Value,
) -> Value:
    """Return one level of `tracked`, before the levels are sorted."""
    free = median + factor * (value - median + width * nudge)
    return ops.where(value > floor, ops.where(value < cap, free, value), value)


def widened(ops: Ops, quantiles: Grid, row: Row) -> Grid:
    """Keep each quantile at least as far out as the raw one, or as the centre without any."""

    def outer(level: Value, value: Value, raw: Value) -> Value:
        least = ops.where(row.has_raw, raw, row.centre)
        side = ops.where(level < 0.5, -1.0, 1.0)
        return ops.where(
            ops.abs(level - 0.5) > 0, side * ops.maximum(side * value, side * least), least
        )

    return ops.each(outer, ops.grid(LEVELS), quantiles, quantiles if row.raw is None else row.raw)


def _number_effects(ops: Ops, model: Conditional, row: Row) -> list[tuple[str, Effect]]:
    effects = []
    for name, number in model.numbers.items():
        if name in row.numbers:
            score, distance = number_terms(ops, number, row.numbers[name])
            pairs = zip(number.slope, number.bend, strict=True)
            effect = Effect(*(slope * score + bend * distance for slope, bend in pairs))
            effects.append((f"feature {name}", effect))
    return effects


def _with_zeros(ops: Ops, quantiles: Grid, odds: Value) -> Grid:
    """Mix in a zero of chance p: level a becomes level (a - p) / (1 - p) of the other outcomes."""
    chance = 1 / (1 + ops.exp(-ops.clip(odds, -LARGEST_ODDS, LARGEST_ODDS)))
    levels = ops.grid(LEVELS)
    rest = ops.each(lambda level: ops.maximum((level - chance) / (1 - chance), LEVELS[0]), levels)
    return ops.each(
        lambda level, value: ops.where(level > chance, ops.maximum(value, 0.0), 0.0),
        levels,
        ops.read(quantiles, rest),
    )
