"""The requests and replies of the HTTP service, and their OpenAPI description."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, get_type_hints

import jinja2
import msgspec
from msgspec import Meta, Struct

from trueband.errors import InputError
from trueband.serving import answers
from trueband.serving.answers import Band, ClassSet
from trueband.serving.calibration import Calibration
from trueband.serving.fields import fraction

MAX_BYTES = 4 * 1024 * 1024
MAX_ROWS = 10_000
MAX_ASKED = 200  # levels, or values, of one forecast
MAX_MEMBERS = 2_000  # forecasts of a total, which holds up all other requests while it is made

_Asked = Annotated[tuple[float, ...], Meta(max_length=MAX_ASKED)]
_Along = list[float | None] | None
_Feature = str | bool | int | float | None


class _Row(Struct, forbid_unknown_fields=True, gc=False):
    # A misspelt `symbol` or `scale` would otherwise get a plausible band.
    symbol: str | int | None = None
    regime: str | int | None = None
    model: str | None = None
    horizon: str | int | None = None
    time: str | None = None


class _Numbers(_Row):
    prediction: float | None = None
    lower: float | None = None
    upper: float | None = None
    scale: float | None = None
    target_time: str | None = None
    quantiles: dict[str, float | None] | None = None
    features: dict[str, _Feature] | None = None


class Forecast(_Numbers):
    """A point forecast, a raw band, raw quantiles by level, or several of these."""

    coverage: float | None = None


class Question(_Numbers):
    """A forecast, with `levels` for quantiles, `values` for the CDF and levels for `shortfall`."""

    levels: _Asked = ()
    values: _Asked = ()
    shortfall: _Asked | float = ()


class Member(_Numbers):
    """One forecast of a total, with its weight if `weights` is not given."""

    weight: float | None = None


class TotalQuestion(Struct, forbid_unknown_fields=True):
    """Forecasts to add up. `model` and `horizon` are for those that name none."""

    forecasts: Annotated[list[Member], Meta(max_length=MAX_MEMBERS)]
    weights: list[float] | dict[str, float] | None = None
    model: str | None = None
    horizon: str | int | None = None
    coverage: float | None = None
    levels: _Asked = ()
    values: _Asked = ()
    shortfall: _Asked | float = ()


class PathQuestion(Struct, forbid_unknown_fields=True):
    """One symbol's forecasts. A list has an item for each horizon, shortest first."""

    symbol: str | int | None = None
    predictions: _Along = None
    coverage: float | None = None
    lower: _Along = None
    upper: _Along = None
    scale: _Along = None
    regime: str | int | list[str | int | None] | None = None
    model: str | None = None
    horizons: Annotated[list[str | int], Meta(max_length=MAX_MEMBERS)] | None = None
    time: str | None = None
    target_time: list[str | None] | None = None
    quantiles: list[dict[str, float | None]] | dict[str, list[float | None]] | None = None
    features: list[dict[str, _Feature]] | dict[str, _Feature | list[_Feature]] | None = None


class Classification(_Row):
    """The probability of each class."""

    coverage: float | None = None
    probabilities: dict[str, float] | None = None


class Forecasts(Struct, forbid_unknown_fields=True):
    rows: list[Forecast]


class Questions(Struct, forbid_unknown_fields=True):
    rows: list[Question]


class Classifications(Struct, forbid_unknown_fields=True):
    rows: list[Classification]


def _replies(record: type, key: str) -> tuple[Any, Any]:
    """A result of the reader as a JSON object, since a named tuple is an array, and a batch."""
    name, fields = record.__name__, list(get_type_hints(record).items())
    one: Any = msgspec.defstruct(name, fields, gc=False)
    return one, msgspec.defstruct(f"{name}s", [("version", int), (key, list[one])])


_Band, _Bands = _replies(Band, "bands")
_Set, _Sets = _replies(ClassSet, "sets")


class Distribution(Struct, gc=False):
    """The answers in the order asked. `extrapolated` is whether any level is beyond the data."""

    quantiles: list[float]
    cdf: list[float]
    shortfall: list[float]
    extrapolated: bool
    version: int | None
    fallback: bool
    stale: bool
    saturated: bool
    widened: bool
    out_of_range: bool
    provisional: bool


class Distributions(Struct):
    version: int
    distributions: list[Distribution]


class Total(Distribution):
    """A sum's band at `coverage`, and the answers to whatever else was asked."""

    lower: float
    upper: float


class Path(Struct):
    """Bands that hold together with `coverage`, and each by itself with `band_coverage`."""

    version: int | None
    coverage: float
    band_coverage: float
    horizons: list[str]
    bands: list[_Band]  # type: ignore[valid-type]
    fallback: bool
    out_of_range: bool


class Refusal(Struct):
    """The reply to a bad request. `error` names the field."""

    version: int
    error: str


def _band(calibration: Calibration, row: Forecast) -> Any:
    numbers = row.prediction, row.lower, row.upper, row.scale
    keys = row.regime, row.model, row.horizon, row.coverage
    others = row.time, row.target_time, row.quantiles, row.features
    return _Band(*calibration.band(row.symbol, *numbers, *keys, *others))


def _distribution(calibration: Calibration, row: Question) -> Distribution:
    if not (row.levels or row.values or shortfall_levels(row)):
        raise InputError("Give `levels` for quantiles, `values` for the CDF, or `shortfall`.")
    found = calibration.distribution(**{it: getattr(row, it) for it in _Numbers.__struct_fields__})
    return Distribution(*_answers(found, row))


def shortfall_levels(row: Question | TotalQuestion) -> tuple[float, ...]:
    """The levels of a request's `shortfall`, which may be one number."""
    return row.shortfall if isinstance(row.shortfall, tuple) else (row.shortfall,)


def _answers(found: answers.Distribution, row: Question | TotalQuestion) -> list[Any]:
    """The fields of a `Distribution`."""
    tails = shortfall_levels(row)
    return [
        [found.quantile(fraction(level, "levels")) for level in row.levels],
        [found.cdf(value) for value in row.values],
        [found.shortfall(fraction(level, "shortfall")) for level in tails],
        any(map(found.extrapolated, (*row.levels, *tails))),
        *(getattr(found, flag) for flag in Distribution.__struct_fields__[4:]),
    ]


def _total(calibration: Calibration, row: TotalQuestion) -> Total:
    given = (msgspec.structs.asdict(it).items() for it in row.forecasts)
    forecasts = [{name: it for name, it in own if it is not None} for own in given]
    if row.weights is not None and any("weight" in it for it in forecasts):
        raise InputError("Give `weights`, or a `weight` in each forecast, and not both.")
    found = calibration.total(forecasts, row.weights, model=row.model, horizon=row.horizon)
    fields: list[Any] = [*_answers(found, row), *found.band(row.coverage)[:2]]
    return Total(*fields)


def _path(calibration: Calibration, row: PathQuestion) -> Path:
    found = calibration.path(**msgspec.structs.asdict(row))
    return Path(
        version=calibration.version,
        coverage=found.coverage,
        band_coverage=found.band_coverage,
        horizons=list(found.horizons),
        bands=[_Band(*it) for it in found],
        fallback=any(it.fallback for it in found),
        out_of_range=any(it.out_of_range for it in found),
    )


def _set(calibration: Calibration, row: Classification) -> Any:
    keys = row.regime, row.model, row.horizon, row.coverage
    return _Set(*calibration.classes(row.symbol, row.probabilities, *keys))


class Endpoint(NamedTuple):
    path: str
    summary: str
    request: Any
    reply: Any
    answer: Callable[[Calibration, Any], Any]
    key: str | None  # the list in a batch's reply; None where a request is one row
    logged: bool = True  # the log is of single forecasts


ENDPOINTS = (
    Endpoint("/v1/bands", "Bands for a batch of forecasts.", Forecasts, _Bands, _band, "bands"),
    Endpoint("/v1/band", "The band for one forecast.", Forecast, _Band, _band, None),
    Endpoint(
        "/v1/distributions",
        "Quantiles and probabilities for a batch of forecasts.",
        Questions,
        Distributions,
        _distribution,
        "distributions",
    ),
    Endpoint("/v1/sets", "Sets for classifications.", Classifications, _Sets, _set, "sets"),
    Endpoint(
        "/v1/total", "A weighted sum of forecasts.", TotalQuestion, Total, _total, None, False
    ),
    Endpoint("/v1/path", "Bands that hold together.", PathQuestion, Path, _path, None, False),
)


def describe(openapi: dict[str, Any], secured: bool) -> None:
    """Add the endpoints to an OpenAPI document."""
    types = [Refusal, *(it for endpoint in ENDPOINTS for it in (endpoint.request, endpoint.reply))]
    references, schemas = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    content = {
        kind: {"content": {"application/json": {"schema": reference}}}
        for kind, reference in zip(types, references, strict=True)
    }
    openapi["info"]["description"] = (
        f"A request may have {MAX_ROWS:,} rows and {MAX_BYTES:,} bytes. "
        "All the rows of a reply come from the one version that it names."
    )
    openapi["components"] = {
        "schemas": schemas,
        "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
    }
    for endpoint in ENDPOINTS:
        operation = {
            "summary": endpoint.summary,
            "security": [{"bearer": []}] if secured else [],
            "requestBody": {"required": True, **content[endpoint.request]},
            "responses": {
                "200": {"description": "The answer.", **content[endpoint.reply]},
                "4XX": {"description": "A bad request.", **content[Refusal]},
            },
        }
        openapi["paths"][endpoint.path] = {"post": operation}


_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>trueband API</title>
<style>body{font:16px/1.5 system-ui;max-width:46rem;margin:2rem auto;padding:0 1rem}
td{padding:.1rem 1.5rem .1rem 0;vertical-align:top}</style>
{% macro kind(schema) -%}
  {% if "$ref" in schema %}{% set name = schema["$ref"].split("/")[-1] -%}
    <a href="#{{ name }}">{{ name }}</a>
  {%- elif "anyOf" in schema -%}
    {% for it in schema.anyOf %}{{ kind(it) }}{{ "" if loop.last else " or " }}{% endfor %}
  {%- elif schema.type == "array" %}list of {{ kind(schema["items"]) }}
  {%- else %}{{ schema.type }}{% endif %}
{%- endmacro %}
<h1>trueband API</h1>
<p>{{ info.description }} For tools, there is <a href="openapi.json">openapi.json</a>.</p>
{% for path, methods in paths.items() %}{% for method, it in methods.items() %}
<h2><code>{{ method | upper }} {{ path }}</code></h2><p>{{ it.description or it.summary }}
{% if it.requestBody %}Send {{ kind(it.requestBody.content["application/json"].schema) }},
and get {{ kind(it.responses["200"].content["application/json"].schema) }}.{% endif %}</p>
{% endfor %}{% endfor %}
{% for name, schema in components.schemas.items() %}
<h3 id="{{ name }}">{{ name }}</h3><p>{{ schema.description }}</p>
<table>{% for field, it in schema.properties.items() %}
<tr><td><code>{{ field }}</code><td>{{ kind(it) }}{% endfor %}</table>
{% endfor %}</html>"""


def docs_page(openapi: dict[str, Any]) -> str:
    """The OpenAPI document as a page that loads nothing from outside."""
    return jinja2.Environment(autoescape=True).from_string(_PAGE).render(openapi)
