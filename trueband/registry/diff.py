"""What changed from one version to another."""

from collections.abc import Iterator
from statistics import median

from trueband.registry.document import Document


def _leaves(value: object, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from _leaves(member, f"{path}.{key}" if path else key)
    elif value is not None and value != {}:
        yield path, value


def _changes(old: Document, new: Document) -> list[Document]:
    before, after = dict(_leaves(old, "")), dict(_leaves(new, ""))
    return [
        {"field": field, "old": before.get(field), "new": after.get(field)}
        for field in before | after
        if before.get(field) != after.get(field)
    ]


def _outline(document: Document) -> Document:
    kept = ("as_of", "code_version", "widening", "config")
    return {name: document[name] for name in kept} | {"data": document["data"]["fingerprint"][:16]}


def _stream_outline(stream: Document) -> Document:
    fit = {name: it for name, it in stream["fit"].items() if name not in ("symbols", "levels")}
    levels = {
        f"{level['coverage'] * 100:g}%": level | {"coverage": None}
        for level in stream["fit"]["levels"]
    }
    refit = {name: stream["refit"].get(name) for name in ("as_of", "cause")}
    return {"method": stream["method"], "as_of": stream["as_of"], "refit": refit, **fit, **levels}


def _symbol_changes(old: Document, new: Document) -> Document:
    shared = old.keys() & new.keys()
    ratios = [new[name]["scale"] / old[name]["scale"] for name in shared if old[name]["scale"]]
    return {
        "added": sorted(new.keys() - shared),
        "removed": sorted(old.keys() - shared),
        "changed": sum(old[name] != new[name] for name in shared),
        "median_scale_ratio": median(ratios) if ratios else None,
    }


def compare(old: Document, new: Document) -> Document:
    """Changed settings and offsets field by field, and the symbols' state in summary."""
    before, after = (
        {f"{it['model']}/{it['horizon']}": it for it in document["streams"]}
        for document in (old, new)
    )
    return {
        "old": old["version"],
        "new": new["version"],
        "changes": _changes(_outline(old), _outline(new)),
        "streams_added": sorted(after.keys() - before.keys()),
        "streams_removed": sorted(before.keys() - after.keys()),
        "streams": [
            {
                "stream": name,
                "changes": _changes(_stream_outline(before[name]), _stream_outline(stream)),
                "symbols": _symbol_changes(
                    before[name]["fit"]["symbols"], stream["fit"]["symbols"]
                ),
            }
            for name, stream in after.items()
            if name in before
        ],
    }
