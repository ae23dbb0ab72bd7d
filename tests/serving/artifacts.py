"""Small hand-made artifacts, whose bands can be worked out on paper."""

from trueband.artifact.record import Artifact
from trueband.registry.versions import Registry

FUTURE = "2999-01-01T00:00:00"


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


def candidate(*streams, offset=1.0, as_of="2020-03-02"):
    """With no streams given, SPY's band at a prediction of 0 is [-offset, offset]."""
    members = {
        "as_of": f"{as_of}T00:00:00",
        "stale_after": FUTURE,
        "trigger": {"cause": "manual", "detail": "Asked for."},
        "code_version": "0.1.0",
        "config": {},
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
