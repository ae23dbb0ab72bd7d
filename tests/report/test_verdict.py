from dataclasses import replace

import pytest

from tests.serving.artifacts import candidate, stream
from trueband.artifact.record import Widening
from trueband.registry.versions import Pointer
from trueband.report.project import _with_true_raw
from trueband.report.section import standing
from trueband.report.verdict import of_backtest, of_project
from trueband.settings.moment import now
from trueband.settings.policy import Monitor
from trueband.watch.shortfalls import Finding


def health(**changes):
    usual = {"stream": "a/5", "state": "ok", "reason": "Why.", "target": 0.8, "coverage": 0.8}
    return usual | {"dates": 60, "stale_days": 7, "refused": None} | changes


NEW = health(state="no evidence", dates=0, coverage=None)
EVENING = Finding("hour", "18:00", 0.8, 0.5, 0.1, 0.4, 60, 60, True)._asdict()


def judged(*streams, held_out=(0.8, None), stale_after="2999-01-01", **changes):
    status = {"last_check": now().isoformat(), "error": None, "streams": streams} | changes
    figures = {"rows": 99, "dates": 33, "coverage": held_out[0], "coverage_interval": held_out[1]}
    evidence = {"levels": [{"coverage": 0.8, "calibrated": figures, "raw": None}]}
    live = replace(candidate(stream() | {"evidence": evidence}), stale_after=stale_after)
    return of_project(status, Pointer(1), live, None, Monitor())


@pytest.mark.parametrize(
    ("streams", "changes", "words", "tone"),
    [
        ([health()], {}, "are on target", "good"),
        ([health()], {"stale_after": "2020-01-09"}, "are on target", "warn"),
        ([health(), health(state="no evidence")], {}, "on target in 1 of 2", "warn"),
        ([health(state="no evidence")], {}, "too little evidence", "warn"),
        ([health(state="paused")], {}, "feed is paused", "warn"),
        ([health(state="not served")], {}, "has no bands for", "bad"),
        ([health(gap={"dates": 9})], {}, "a gap of 9 dates", "warn"),
        ([health(state="watch")], {}, "lately missed too often", "warn"),
        ([health(state="watch", worst=EVENING)], {}, "below target for hour 18:00", "warn"),
        ([health(state="breach", worst=EVENING)], {}, "explains for hour 18:00", "bad"),
        ([health(state="watch", coverage=0.85)], {}, "above target, but", "warn"),
        ([health(), health(state="watch", coverage=0.75)], {}, "below target in 1 of 2", "warn"),
        ([health(), health(state="breach")], {}, "more often than chance", "bad"),
        ([health(state="stale")], {}, "Outcomes have stopped", "bad"),
        ([health(refused="Worse.")], {}, "gate refused", "bad"),
        ([health()], {"error": "No file."}, "last run failed", "bad"),
        ([health()], {"last_check": "2020-01-01T00:00:00"}, "checks have stopped", "bad"),
        ([NEW], {}, "held on unseen data. No served band", "good"),
        ([NEW], {"held_out": (0.7, (0.65, 0.75))}, "fell short", "bad"),
        ([NEW], {"held_out": (0.75, (0.65, 0.85))}, "chance may explain", "warn"),
        ([NEW], {"held_out": (0.9, (0.85, 0.95))}, "more than they need", "warn"),
    ],
)
def test_the_headline_names_the_worst_thing_known(streams, changes, words, tone):
    verdict = judged(*streams, **changes)
    assert words in verdict.headline
    assert verdict.tone == tone


def test_many_problems_are_counted_and_not_all_listed():
    notes = judged(*[health(state="breach", stream=f"{n}/5") for n in range(20)]).notes
    assert len(notes) == 9
    assert notes[-1].startswith("And 12 more")


def test_one_horizon_speaks_for_those_of_its_model_in_the_same_state():
    notes = judged(*[health(state="stale", stream=f"a/{n}") for n in range(168)]).notes
    assert notes == ["a/0 and 167 more: stale. Why."]


@pytest.mark.parametrize(("form", "shown"), [(1, [0.8]), (2, [0.5, 0.8])])
def test_the_raw_band_of_format_1_is_shown_only_at_its_own_level(form, shown):
    figures = {"rows": 99, "dates": 33, "coverage": 0.8}
    levels = [{"coverage": it, "calibrated": figures, "raw": figures} for it in (0.5, 0.8)]
    version = replace(candidate(stream() | {"evidence": {"levels": levels}}), format=form)
    (found,) = _with_true_raw(version)
    assert [it.coverage for it in found.evidence.levels if it.raw] == shown


def test_the_pin_and_the_widening_of_one_model_are_named():
    widening = Widening(factor=2, reason="A strike.", until="2999-01-01T00:00:00Z")
    live = replace(candidate(stream()), stale_after="2999", model_widenings={"b": widening})
    status = {"last_check": now().isoformat(), "error": None, "streams": [health()]}
    verdict = of_project(
        status, Pointer(2, pinned_models={"a": 1}), live, None, Monitor(), (), ["Lost."]
    )
    assert verdict.headline == "An alert has not been delivered"
    assert verdict.notes[1].startswith("Model a is pinned at version 1")
    assert verdict.notes[2].startswith("The bands of b are widened 2 times")


@pytest.mark.parametrize(("tied", "expected"), [(0.0, "over"), (0.2, "near")])
def test_outcomes_just_on_a_bound_may_count_either_way(tied, expected):
    figures = {"coverage": 0.93, "coverage_interval": (0.92, 0.94), "tied": tied}
    assert standing(figures, 0.8, 0.03) == expected


@pytest.mark.parametrize(("short", "tone"), [(0, "good"), (4, "warn"), (20, "bad")])
def test_a_few_of_many_horizons_may_fall_short_by_chance(short, tone):
    cards = [
        {"coverage": 0.8, "methods": {"m": {"coverage": it, "coverage_interval": (0.7, it + 0.03)}}}
        for it in [0.75] * short + [0.8] * (168 - short)
    ]
    assert of_backtest(cards, 0.03).tone == tone
