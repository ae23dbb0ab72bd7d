"""Small hand-made artifacts, whose bands can be worked out on paper."""

import random

from trueband.artifact.conditional import NUDGES, RAW_SHARES
from trueband.artifact.formula import STATE_PARTS
from trueband.artifact.grid import LOGITS
from trueband.artifact.record import Artifact
from trueband.artifact.terms import SCALE_TERMS, SHIFT_TERMS
from trueband.registry.versions import Registry

FUTURE = "2999-01-01T00:00:00"
FEATURES = ["heat", "shop's kind"]


def offsets(lower, upper=None, saturated=False):
    return {"lower": lower, "upper": lower if upper is None else upper, "saturated": saturated}


def level(pooled=None, groups=None, coverage=0.8, threshold=None):
    confidence = threshold and {"top_share": 0.2, "threshold": threshold, "note": None}
    return {
        "coverage": coverage,
        "pooled": pooled or offsets(1.0, 2.0),
        "groups": groups or {},
        "confidence": confidence,
    }


def stream(model="default", horizon="5", stale_after=FUTURE, refitted="2020-01-02", **fit):
    return {
        "model": model,
        "horizon": horizon,
        "method": "split",
        "as_of": "2020-03-02T00:00:00",
        "stale_after": stale_after,
        "fit": {
            "anchor": "prediction",
            "spread": None,
            "spread_weight": 0.0,
            "floor": 0.0,
            "group_by": None,
            "symbols": {
                "SPY": {"scale": 1.0, "spread": 0.5, "regime": "low"},
                "TLT": {"scale": 2.0, "spread": 1.0, "regime": "high"},
            },
            "unseen": {"scale": 4.0, "spread": 2.0},
            "classes": None,
            "class_score": None,
            "levels": [level()],
        }
        | fit,
        "refit": {"as_of": f"{refitted}T00:00:00", "cause": "first"},
        "splits": None,
        "evidence": None,
    }


def conditional(model="default", horizon="5", symbols=("SPY", "TLT"), zeros=False, **fit):
    """A stream of the default method that has every term, with arbitrary numbers."""
    draw = random.Random(0)

    def between(low, high, names):
        return {name: round(draw.uniform(low, high), 2) for name in names}

    def effects(names):
        return {str(name): list(between(-0.4, 0.4, range(3)).values()) for name in names}

    def state(unit):
        speeds = ["fast", "medium", "slow", "lead newest", "lead fast", "lead medium"]
        panel = ["panel growth", "panel newest miss", "panel fast miss"]
        errors = [f"{speed} error" for speed in speeds]
        sizes = [f"{speed} {name}" for speed in speeds for name in ("size", "outcome")]
        return {
            **between(-0.1, 0.1, [*STATE_PARTS, *NUDGES, *panel, *errors, "shift", "odds"]),
            **between(0.5, 3, [*sizes, "medium spread"]),
            **between(0, 0.5, RAW_SHARES),
            **{"unit": unit, "youth": 0.02 if unit else 1.0, "met": 1.0, "least odds": -12.0},
        }

    shape = [round(0.6 * logit + 0.03 * logit**2, 2) for logit in LOGITS]
    newcomer = {"least": 0.1, "power": 0.8, "factor": 0.5, "shape": shape}
    number = {"mean": 1.0, "deviation": 2.0, "distance": 0.8}
    record = {
        "band_coverage": 0.8,
        "shape": shape,
        "by_size": newcomer,
        "by_spread": newcomer | {"power": 1.0},
        "scale": between(-0.3, 0.3, SCALE_TERMS),
        "shift": between(-0.1, 0.1, SHIFT_TERMS),
        "odds": between(-0.3, 0.3, SCALE_TERMS) if zeros else None,
        "scale_unit": 0.7,
        "calendar": {
            "hour": effects(range(24)),
            "weekday": effects(range(7)),
            "month": effects(range(1, 13)),
        },
        "regimes": effects(["low", "high"]),
        "categories": {"shop's kind": effects(["1", "it's"])},
        "numbers": {"heat": number | effects(["slope", "bend"])},
        "blends": True,
        "stretch": 0.1,
        "columns": list(state(0.0)),
        "symbols": {name: list(state(1.0 + at).values()) for at, name in enumerate(symbols)},
        "unseen": list(state(0.0).values()),
        "season": "hour",
        "seasons": {symbols[0]: effects(range(0, 24, 2))},
    }
    usual = {
        "conditional": record | fit.pop("conditional", {}),
        "symbols": {name: {"scale": 1.0, "spread": 0.0} for name in symbols},
        "levels": [level(offsets(0.0), threshold=0.5)],
        "lead": {"count": 7200, "unit": "seconds"},
        "raw_levels": [0.05, 0.1, 0.9],
        "bounds": {"floor": 0.0 if zeros else None, "cap": None, "integer": zeros},
    }
    return stream(model, horizon, **usual | fit) | {"method": "adaptive"}


def candidate(*streams, offset=1.0, as_of="2020-03-02"):
    """With no streams given, SPY's band at a prediction of 0 is [-offset, offset]."""
    members = {
        "as_of": f"{as_of}T00:00:00",
        "stale_after": FUTURE,
        "trigger": {"cause": "manual", "detail": "Asked for."},
        "code_version": "0.1.0",
        "config": {"features": FEATURES}
        if any("conditional" in it["fit"] for it in streams)
        else {},
        "data": {"fingerprint": "00ff", "batch": 1},
        "validation": [],
        "alerts": [],
        "streams": list(streams) or [stream(levels=[level(offsets(float(offset)))])],
    }
    return Artifact.from_json(members)


def publish(store, *streams, approval=False, **options):
    registry = store if isinstance(store, Registry) else Registry(store)
    made = candidate(*streams, **options)
    return registry.publish(made, expected=registry.pointer(), approval=approval)
