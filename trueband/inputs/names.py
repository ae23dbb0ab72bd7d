"""Which of the user's columns is which of ours."""

import difflib
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Literal

from trueband.errors import InputError

Kind = Literal["forecasts", "prices", "series", "requests", "actuals"]

# Names that say when a forecast was issued. Beside one, a plain `date` may be the target's.
_ISSUED = (
    "cutoff issued issuedat issuedate issuetime forecastdate forecasttime predictiondate "
    "predictiontime asof asofdate origin forecastorigin origindate referencedate"
)
ISSUED = frozenset(_ISSUED.split())
_DATES = "date dates datetime timestamp ds dt datum fecha tradedate tradingdate"
_TARGETS = (
    "targetdate targetenddate targettimestamp targetdatetime targetperiod validtime validdate "
    "deliverydate deliverytime forecastfor"
)
_SPELLINGS = {
    "symbol": "ticker tickers symbols sym uniqueid seriesid itemid instrument asset security tic",
    "time": f"{_DATES} {_ISSUED}",
    "prediction": "predictions pred predicted forecast yhat ypred pointforecast predictedreturn",
    "lower": "lo lowerbound yhatlower ylower predlower predictionlower forecastlower",
    "upper": "hi upperbound yhatupper yupper predupper predictionupper forecastupper",
    "outcome": "y actual actuals ytrue realized realised truth actualreturn realizedreturn",
    "target_time": _TARGETS,
    "outcome_time": "outcomedate knownat",
    "known_at": "",
    "model": "modelname modelid",
    "horizon": "forecasthorizon stepsahead",
    "regime": "",
    "scale": "",
    "band_version": "",
    "label": "truelabel actuallabel trueclass actualclass",
    "adj_close": "adjustedclose closeadj closeadjusted",
    "price": "",
    "close": "closelast closeprice closingprice pxlast schluss schlusskurs",
    "open": "openprice pxopen erster eröffnung",
    "high": "highprice pxhigh hoch",
    "low": "lowprice pxlow tief",
    "volume": "vol pxvolume volumen",
    "value": "y",
}
# In a table of actuals, the time is the one that a value measures, and `as_of` is its vintage.
_IN_ACTUALS = {
    "time": f"{_DATES} targettime {_TARGETS} timevalue referencedate",
    "known_at": "asof asofdate issue issued issuedate reportdate reported reportedat vintage "
    "vintagedate releasedate published publishedat realtimestart outcometime outcomedate",
    "value": f"outcome {_SPELLINGS['outcome']} oraclevalue",
}
# These often mean something else, so they count only where no spelling above is found,
# and each group only where none before it is.
_BOUNDS = "{0}ci ci{0} {0}pi pi{0} obsci{0} meanci{0} {0}limit {0}y {0}interval"
POINTS = ("point", "mean", "predictedmean", "meanforecast", "forecastmean", "fit")
_OUTCOMES = "targetvalue actualvalue truevalue observed observation observedvalue"
_LAST_RESORTS = {
    "symbol": ["location geovalue"],
    "outcome": [_OUTCOMES],
    "value": [_OUTCOMES],
    "time": ["day month period step", "week quarter"],
    "prediction": ["p50 q50 median", *POINTS],
    "lower": [f"{_BOUNDS.format('lower')} lwr conflo conflow"],
    "upper": [f"{_BOUNDS.format('upper')} upr confhi confhigh"],
    "close": ["last value"],
}
_LOG = (
    "symbol time target_time prediction lower upper outcome outcome_time model horizon regime "
    "scale label"
)
COLUMNS: dict[Kind, list[str]] = {
    "forecasts": [*_LOG.split(), "band_version"],
    "requests": _LOG.split(),
    "prices": ["symbol", "time", "adj_close", "price", "close", "open", "high", "low", "volume"],
    "series": ["symbol", "time", "value"],
    "actuals": ["symbol", "time", "value", "known_at"],
}
PRICE_COLUMNS = ("adj_close", "price", "close")  # the first that is found gives the price
FORECAST_COLUMNS = ("prediction", "lower", "upper")
BAR_COLUMNS = ("open", "high", "low", "volume")  # which decide no outcome
# An append-only log writes a forecast once without these, and again when they are known.
FILLED_LATER = ("outcome", "label", "outcome_time", "target_time", "band_version")
USUAL_COVERAGE = 0.8
_QUANTILE = re.compile(r"q0\.\d*[1-9]")
_CLASS = re.compile(r"p_(.+)", re.IGNORECASE)


@lru_cache(maxsize=4096, typed=True)
def folded(name: Hashable) -> str:
    """A name without case or punctuation. % stays, since it changes what the numbers mean."""
    return re.sub(r"[^\w%]|_", "", str(name).casefold())


def spellings(ours: str, kind: Kind = "forecasts") -> set[str]:
    known = _SPELLINGS | _IN_ACTUALS if kind == "actuals" else _SPELLINGS
    return {folded(ours), *known[ours].split()}


KNOWN = frozenset(name for ours in _SPELLINGS for name in spellings(ours))


def is_unnamed(name: str) -> bool:
    """Whether this is the header that pandas or a spreadsheet gives an index."""
    return bool(re.fullmatch(r"|unnamed\d+|index|level0", folded(name)))


def own_names(given: Mapping[str, str], kind: Kind) -> dict[str, str]:
    """The user's mapping, keyed by our names. A name that is not ours is an error."""
    mapping = {}
    for key, theirs in given.items():
        ours = "time" if key.lower() == "date" else key if _CLASS.fullmatch(key) else key.lower()
        ours = "value" if (kind, ours) == ("actuals", "outcome") else ours
        of_a_log = "label" in COLUMNS[kind] and (
            _CLASS.fullmatch(ours) or _QUANTILE.fullmatch(ours)
        )
        if ours not in COLUMNS[kind] and not of_a_log:
            meant = [name for name in COLUMNS[kind] if folded(key) in spellings(name, kind)]
            hint = suggestion(meant[0] if meant else ours, COLUMNS[kind])
            raise InputError(f"`columns.{key}` is not a column of {kind}. {hint}")
        mapping[ours] = theirs
    return mapping


def suggestion(name: str, known: Iterable[str]) -> str:
    known = list(known)
    near = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean `{near[0]}`?" if near else f"There are: {listed(known)}."


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(f"`{name.strip()[:40]}`" for name in names[:12]) + more


def how_to_map(ours: str) -> str:
    return f"Name it with `--column {ours}=NAME`, or as `columns.{ours}` in trueband.toml."


def matching(theirs: str, header: Sequence[str]) -> list[str]:
    """The columns that the user may mean: spelt as given, or else in any case."""
    exact = [name for name in header if name.strip() == theirs.strip()]
    return exact or [name for name in header if folded(name) == folded(theirs)]


def column_named(theirs: str, header: Sequence[str], ours: str, origin: str) -> str:
    """The one column that the user means."""
    if not (found := matching(theirs, header)):
        raise InputError(
            f"{origin} has no column `{theirs}` to read as {ours}. {suggestion(theirs, header)}"
        )
    return only_one(found, ours, origin)


def map_columns(
    header: Sequence[str], kind: Kind, given: Mapping[str, str], origin: str
) -> dict[str, str]:
    """Ours -> theirs. `given` comes first, and an empty name there turns a column off."""
    mapping = {ours: column_named(it, header, ours, origin) for ours, it in given.items() if it}
    settled = set(given)
    if mapping.keys() & set(PRICE_COLUMNS):
        settled |= {"adj_close", "price"}  # a price that the user names is the price
    free = {name: folded(name) for name in header if name not in mapping.values()}
    if "target_time" in COLUMNS[kind] and "target_time" not in settled:
        mapping |= _target_column(mapping, free, "time" in settled, origin)
        free.pop(mapping.get("target_time", ""), None)
    for ours in COLUMNS[kind]:
        if ours not in {*settled, *mapping} and (found := _candidates(ours, free, kind)):
            mapping[ours] = only_one(found, ours, origin)
    return mapping


def _target_column(
    mapping: Mapping[str, str], free: Mapping[str, str], time_is_given: bool, origin: str
) -> dict[str, str]:
    """The target time, where its name alone does not tell: `ds` is one only beside `cutoff`."""
    if any(name in spellings("target_time") for name in free.values()):
        return {}
    has_cutoff = folded(mapping.get("time", "")) == "cutoff" or (
        not time_is_given and "cutoff" in free.values()
    )
    targets = spellings("target_time") | ({"ds"} if has_cutoff else set())
    if folded(mapping.get("outcome_time", "")) in targets:  # as older settings files have it
        return {"target_time": mapping["outcome_time"]}
    found = [name for name in free if free[name] in targets]
    return {"target_time": only_one(found, "target_time", origin)} if found else {}


def _candidates(ours: str, free: Mapping[str, str], kind: Kind) -> list[str]:
    known = spellings(ours, kind)
    found = [name for name in free if free[name] in known]
    exact = [name for name in found if free[name] == folded(ours)]
    if ours == "time" and any(free[name] in ISSUED for name in found):
        return found
    resorts = [
        [name for name in free if free[name] in it.split()] for it in _LAST_RESORTS.get(ours, ())
    ]
    return next(filter(None, [exact, found, *resorts]), [])


def only_one(found: Sequence[str], ours: str, origin: str) -> str:
    if len(found) > 1:
        same = len({name.strip() for name in found}) == 1
        advice = "Rename all but one." if same else how_to_map(ours)
        raise InputError(f"{origin}: each of {listed(found)} could be the {ours}. {advice}")
    return found[0]


def class_columns(header: Iterable[str]) -> dict[str, str]:
    """Ours -> theirs for the names that may hold the probability of a class."""
    return {f"p_{m[1]}": name for name in header if (m := _CLASS.fullmatch(name.strip()))}


def quantile_columns(columns: Iterable[str]) -> dict[str, float]:
    """The columns of raw quantiles among the reader's rows, each with its level, lowest first.

    >>> quantile_columns(["time", "q0.9", "q0.025"])
    {'q0.025': 0.025, 'q0.9': 0.9}
    """
    levels = {name: float(name[1:]) for name in columns if _QUANTILE.fullmatch(str(name))}
    return dict(sorted(levels.items(), key=lambda pair: pair[1]))
