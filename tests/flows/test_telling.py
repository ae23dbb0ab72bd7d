"""What people are told of a flow's failures, of approvals and of pauses."""

import signal

import pytest

from tests.projects import Project
from tests.webhooks import webhook
from trueband.steps.notify import tell


def test_a_failure_after_publishing_says_so_even_with_no_warehouse(
    published, panel, inbox, monkeypatch
):
    def ruin(project, *more):
        project.warehouse.write_bytes(b"damaged" * 1000)
        return tell(project, *more)

    monkeypatch.setattr("trueband.steps.notify.tell", ruin)
    published.configure(notify=inbox[0])
    error = published("run", as_of=panel.dates[205], code=2)["error"]

    assert error.endswith("Version 2 was published before the failure, and is live.")
    assert error in inbox[1][0] and error in published("status", code=3)["problems"][0]
    assert "Nothing was published" not in error and published.live().version == 2


def test_sigterm_in_a_step_ends_the_run_in_order(published, inbox, monkeypatch):
    monkeypatch.setattr(
        "trueband.steps.ingest.sources_signature", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    published.configure(notify=inbox[0])
    stopped = published.text("monitor")

    assert stopped.exit_code == 143 and "Traceback" not in stopped.output
    assert len(inbox[1]) == 1 and "signal" in inbox[1][0] and "version 1 is still" in inbox[1][0]
    assert "signal" in published("status", code=3)["problems"][0]


def test_a_refit_that_waits_gives_one_notice_and_loopback_skips_the_proxy(
    published, panel, inbox, monkeypatch
):
    published.configure(notify=inbox[0], artifacts={"approval": True})
    with webhook(lambda _: 502) as proxy:
        for name in ("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "intranet.invalid")
        published("run", as_of=panel.dates[201])
        assert published("monitor", as_of=panel.dates[202])["held"]

    assert len(inbox[1]) == 1 and "`trueband promote 2`" in inbox[1][0]
    assert proxy.requests == 0


@pytest.mark.long
def test_a_pause_is_not_stale_until_its_first_outcomes_are_late(tmp_path, panel, inbox):
    log = panel.log[panel.log["time"] <= panel.dates[200]]
    project = Project.make(tmp_path, log, method="split", notify=inbox[0])
    with (tmp_path / "trueband.toml").open("a") as settings:
        settings.write("\n[[pauses]]\nfrom = 2015-10-10\nuntil = 2016-02-28\nyearly = true\n")
    project("run")
    for day in ("2019-01-15", "2019-03-10"):
        assert project("monitor", as_of=day)["state"] == project("status")["state"] == "paused"
    assert not inbox[1]

    assert project("monitor", as_of="2019-03-20", code=3)["state"] == "stale"
    assert len(inbox[1]) == 1 and "[[pauses]]" in inbox[1][0]
