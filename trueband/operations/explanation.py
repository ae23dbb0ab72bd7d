"""The document of `explain` in words, short enough for one screen."""

from trueband.artifact.codec import Json
from trueband.artifact.features import PREFIX
from trueband.operations.layout import cell, minute, table
from trueband.operations.widths import Part, multiplies

MOST_OTHERS = 6
MOST_INPUTS = 9
_BASES = {
    "clock": "by the clock",
    "log": "by the log's band_version",
    "server": "by the server's log",
    "record": "by the scores",
    "disowned": "by the clock, as the log's band_version cannot have served it",
}
_MEANINGS = {
    "unit": "the symbol's usual error",
    "newcomer's unit": "the usual error of such a forecast",
    "shape": "units to a band of this coverage",
    "baseline": "the stream's constant",
    "own errors": "its recent errors against its usual ones",
    "panel errors": "all symbols' recent errors",
    "prices": "recent moves and ranges of prices",
    "zeros": "its recent zeros",
    "short history": "a pull to a newcomer's unit, which fades",
    "forecast size": "the size of this forecast",
    "raw spread": "the width of the raw band",
    "scale": "the forecast's own `scale`",
    "calendar": "the target's hour, weekday or month",
    "regime": "the forecast's regime",
    "scale limit": "the most that the parts above may do",
    "chance of a zero": "an outcome of exactly 0",
    "raw quantiles": "mixed in where they have done well",
    "stream's misses": "the tracker of the stream's coverage",
    "tails' misses": "the trackers of each quantile",
    "widen only": "never inside the raw band",
    "raw band": "the forecast's own",
    "offset": "the conformal offsets of all rows",
    "group": "its group's offsets in place of those",
    "crossed bounds": "both became their midpoint",
    "widening": "ordered by a person",
    "bounds": "the outcome's floor or cap",
    "rounding": "to whole numbers",
    "as recorded": "the record differs from these inputs' band",
}


def describe(document: Json) -> str:
    """Tell the first stream in full, and some of the others in a line each."""
    title = f"{cell(document['symbol'])}, {cell(document['model'])}/{document['horizon']}"
    lines = [f"{title}, issued {_time(document['time'])}"]
    if document["local_time"] != document["time"]:
        lines[0] += f" ({minute(document['local_time'])} on the log's clock)"
    lines += [f"{label + ':':<9}{text}" for label, text in _facts(document)]
    if document["parts"]:
        lines += ["", *_parts(document)]
    if document["classes"]:
        lines += ["", *_classes(document)]
    if document["others"]:
        lines += ["", *_others(document["others"])]
    return "\n".join(lines)


def _facts(told: Json) -> list[tuple[str, str]]:
    served = f"nothing. {told['not_served']}"
    if not told["not_served"]:
        flags = f" Flags: {', '.join(told['flags'])}." if told["flags"] else ""
        served = f"{_band(told)} at {told['coverage'] * 100:g}%, by {told['method']}.{flags}"
    facts = [("Served", served), ("Outcome", _outcome(told))]
    if told["version"]:
        cause, live = told["cause"], told["live"]
        version = f"{told['version']}, {_BASES[told['basis']]}."
        if live and live["version"]:
            which = "It" if live["version"] == told["version"] else f"Version {live['version']}"
            version += f" {which} was live from {_time(live['since'])}."
        made = f"as of {minute(told['as_of'])} ({cause['cause']}). {cell(cause['detail'])}"
        facts += [("Version", version), ("Made", made.rstrip())]
        if pin := live and live["pin"]:
            reason = f": {cell(pin['reason'])}" if pin["reason"] else "."
            facts.append(("Pinned", f"by {cell(pin['who'])}, in a rollback{reason}"))
    if widening := told["widening"]:
        until = f"until {minute(widening['until'])} UTC: {cell(widening['reason'])}"
        facts.append(("Widened", f"{widening['factor']:g} times {until}"))
    return [*facts, ("Inputs", _inputs(told["inputs"]))]


def _outcome(told: Json) -> str:
    if not told["matured"]:
        return "not known at the last check."
    said = ["known from prices" if told["outcome"] is None else cell(told["outcome"])]
    if told["band_set"] is not None and told["covered"] is not None:
        said.append("in the set" if told["covered"] else "not in the set")
    elif told["covered"] is not None:
        side = "below" if told["outcome"] < told["band_lower"] else "above"
        said.append(f"{'inside' if told['covered'] else side} the band")
    return ", ".join(said + ["suspect, so kept out of the fit"] * told["suspect"]) + "."


def _inputs(inputs: Json) -> str:
    # A hub's 23 raw quantiles would bury the features, so they come last.
    names = sorted(inputs, key=lambda name: name.startswith(("q0", "p_")))
    shown = [
        f"{cell(name.removeprefix(PREFIX))} "
        f"{minute(inputs[name]) if name == 'target_time' else cell(inputs[name])}"
        for name in names[:MOST_INPUTS]
    ]
    return ", ".join(shown) + f" and {len(names) - len(shown)} more" * (len(names) > len(shown))


def _parts(told: Json) -> list[str]:
    before = told["before"]
    dates = [told, *([before] if before and before["parts"] else [])]
    parts = [{it["name"]: Part(**it) for it in own["parts"]} for own in dates]
    as_factors = all(multiplies(list(own.values())) for own in parts)

    def size(own: dict[str, Part], name: str) -> str | None:
        if name not in own:
            return None
        if name == next(iter(own)):
            return f"  {own[name].adds:.5g}"
        adds = own[name].adds
        return f"x {own[name].factor:.3f}" if as_factors else f"{'+-'[adds < 0]} {abs(adds):.5g}"

    rows = [
        [name, *(size(own, name) for own in parts), _MEANINGS.get(name, "")]
        for name in dict.fromkeys(name for own in parts for name in own)
        if name == told["largest_change"] or {size(own, name) for own in parts} - {"x 1.000", None}
    ]
    rows.append(["width", *(f"= {own['width']:.5g}" for own in dates), ""])
    rows.append(["version", *(f"  {own['version']}" for own in dates), ""])
    lines = table(["", *(f"  {minute(own['time'])}" for own in dates), ""], rows)
    if len(dates) == 1:
        return [*lines, "The date before has no served band to compare with."]
    if not (name := told["largest_change"]):
        return [*lines, "The width is as on the date before."]
    now, then = (own["width"] for own in dates)
    moved = f"{now / then - 1:+.1%}" if then else f"{now - then:+.5g}"
    sizes = [(size(own, name) or "none").strip() for own in parts]
    return [
        *lines,
        f"The width moved by {moved}. Largest change: {name}, {sizes[1]} to {sizes[0]}.",
    ]


def _classes(told: Json) -> list[str]:
    before = told["before"]
    rows = [
        [*it.values(), "in" if it["class"] in told["band_set"] else "out"] for it in told["classes"]
    ]
    lines = table(["class", "probability", "score", "limit", ""], rows)
    lines.append("A class is in the set when its score is at most its limit.")
    if before and not before["not_served"]:
        lines.append(
            f"On {_time(before['time'])}, version {before['version']} served {_band(before)}."
        )
    return lines


def _others(others: list[Json]) -> list[str]:
    count = min(len(others), MOST_OTHERS)
    # Evenly spaced, so that the longest horizon is among them.
    shown = [others[(place + 1) * len(others) // count - 1] for place in range(count)]
    rows = [
        [
            f"{it['model']}/{it['horizon']}",
            minute(it["time"]),
            it["version"],
            _band(it),
            it["outcome"],
        ]
        for it in shown
    ]
    which = f"These are {count} of {len(others)} other streams. " * (count < len(others))
    return [
        *table(["stream", "issued", "version", "served", "outcome"], rows),
        f"{which}--model and --horizon choose the one to explain.",
    ]


def _band(told: Json) -> str:
    if told["not_served"]:
        return "nothing"
    if told["band_set"] is not None:
        return f"{{{', '.join(map(cell, told['band_set']))}}}"
    return f"{told['band_lower']:.6g} to {told['band_upper']:.6g}"


def _time(time: str) -> str:
    shown = minute(time)
    return f"{shown} UTC" if ":" in shown else shown
