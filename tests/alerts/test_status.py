from datetime import datetime

import pytest

from tests.serving.artifacts import publish
from trueband.registry.versions import Publication
from trueband.settings.moment import now
from trueband.steps.health import write_status
from trueband.steps.notify import worded
from trueband.warehouse.events import Alert
from trueband.warehouse.known import Stream


def test_status_follows_what_is_live_now_and_not_at_the_last_check(project):
    publish(project.folder / "artifacts")
    live = project.live().artifact.streams[0].name
    refit = {"as_of": "2000-01-01", "cause": "first"}
    shared = {"reason": "", "refused": None, "stale_days": 7, "last_refit": refit}
    streams = [{"stream": live, "state": "not served"}, {"stream": "gone/5", "state": "ok"}]
    checked = {"last_check": now().isoformat(), "as_of": "2000-01-01", "error": None}
    write_status(
        project.folder / "status.json", checked | {"streams": [it | shared for it in streams]}
    )
    status = project("status", code=3)
    assert [it["state"] for it in status["streams"]] == ["no evidence", "not served"]
    assert status["state"] == "not served" and "gone/5" in status["problems"][0]


@pytest.mark.parametrize(
    ("held", "pinned", "said"),
    [(None, "b", "already correcting"), ("Held.", "", "not being served"), (None, "a", "pinned")],
)
def test_a_breach_says_whether_its_correction_is_served(held, pinned, said):
    alert = Alert(Stream("a", "5"), datetime(2024, 3, 1), "breach", "Too many misses.")
    assert said in worded(alert, Publication(2, not held, 1, held), {pinned})
