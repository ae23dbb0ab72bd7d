"""Compares two versions."""

from collections.abc import Iterator
from statistics import median

from trueband.artifact.codec import Json
from trueband.artifact.record import Artifact, Fit, StreamRecord

_BY_SYMBOL_OR_LEVEL = ("symbols", "expected_range", "stale_symbols", "levels")
_STATES = ("columns", "symbols", "unseen", "seasons")  # of a conditional fit


def compare(old: Artifact, new: Artifact) -> Json:
    """List changed settings and fitted numbers, and sum up the symbols' changes."""
    before, after = ({it.name: it for it in artifact.streams} for artifact in (old, new))
    return {
        "old": old.version,
        "new": new.version,
        "changes": _changes(_outline(old), _outline(new)),
        "streams_added": sorted(after.keys() - before.keys()),
        "streams_removed": sorted(before.keys() - after.keys()),
        "streams": [
            {
                "stream": name,
                "changes": _changes(_stream_outline(before[name]), _stream_outline(stream)),
                "symbols": _symbol_changes(before[name].fit, stream.fit),
            }
            for name, stream in after.items()
            if name in before
        ],
    }


def _leaves(value: object, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from _leaves(member, f"{path}.{key}" if path else key)
    elif value not in (None, {}, []):
        yield path, value


def _changes(old: Json, new: Json) -> list[Json]:
    before, after = dict(_leaves(old, "")), dict(_leaves(new, ""))
    return [
        {"field": field, "old": before.get(field), "new": after.get(field)}
        for field in before | after
        if before.get(field) != after.get(field)
    ]


def _outline(artifact: Artifact) -> Json:
    return {
        "format": artifact.format,
        "as_of": artifact.as_of,
        "code_version": artifact.code_version,
        "widening": artifact.widening and artifact.widening.to_json(),
        "model_widenings": {name: it.to_json() for name, it in artifact.model_widenings.items()},
        "restored": artifact.restored,
        "aliases": artifact.aliases,
        "config": artifact.config,
        "data": artifact.data.fingerprint[:16],
    }


def _stream_outline(stream: StreamRecord) -> Json:
    fit = {name: it for name, it in stream.fit.to_json().items() if name not in _BY_SYMBOL_OR_LEVEL}
    if stream.fit.conditional:
        model = fit["conditional"]
        fit["conditional"] = {name: it for name, it in model.items() if name not in _STATES}
    levels = {
        f"{level.coverage * 100:g}%": level.to_json() | {"coverage": None}
        for level in stream.fit.levels
    }
    refit = {"as_of": stream.refit.as_of, "cause": stream.refit.cause}
    return {"method": stream.method, "as_of": stream.as_of, "refit": refit, **fit, **levels}


def _symbol_changes(old: Fit, new: Fit) -> Json:
    def state(fit: Fit, name: str) -> object:
        model = fit.conditional
        return fit.symbols[name], model and (model.state(name, None), model.seasons.get(name))

    kept = [name for name in old.symbols if name in new.symbols]
    scales = [(old.symbols[name].scale, new.symbols[name].scale) for name in kept]
    ratios = [after / before for before, after in scales if before]
    return {
        "added": sorted(new.symbols.keys() - old.symbols.keys()),
        "removed": sorted(old.symbols.keys() - new.symbols.keys()),
        "changed": sum(state(old, name) != state(new, name) for name in kept),
        "median_scale_ratio": median(ratios) if ratios else None,
    }
