import pytest

from tests.webhooks import webhook
from trueband.steps.delivery import addresses, deliver
from trueband.steps.outbox import editing

EIGHT = [f"Stream {number} is stale. {'Check the feed. ' * 25}End." for number in range(8)]


def send(project, *texts):
    with editing(project.folder) as outbox:
        for text in texts:
            outbox.add(text, text)
        deliver(outbox)


def undelivered(project):
    return project("status", code=3)["undelivered"]


def like_discord(message):
    return 400 if len(message) > 2000 else 200


def test_eight_alerts_are_each_sent_once_within_the_limit(project, hook):
    hook.answer = like_discord
    send(project, *EIGHT)
    send(project)
    assert hook.messages == EIGHT and not undelivered(project)


def test_a_flood_shares_bodies_and_a_long_alert_keeps_its_ends(project, hook):
    hook.answer, texts = like_discord, [f"Stream {number} is stale." for number in range(168)]
    send(project, f"Start {'x' * 5000} end.", *texts)
    assert hook.messages[0].startswith("Start") and hook.messages[0].endswith("end.")
    assert "\n\n".join(hook.messages[1:]).split("\n\n") == texts and len(hook.messages) < 20


def test_a_service_with_a_small_limit_gets_parts(project, hook, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 160)
    send(project, EIGHT[0])
    assert max(map(len, hook.messages)) <= 160 and hook.messages[-1].endswith("End.")


def test_a_503_is_tried_again_at_once(project, hook):
    hook.answer = lambda _: 503 if hook.requests == 1 else 200
    send(project, "one")
    assert hook.messages == ["one"] and not undelivered(project)


@pytest.mark.parametrize("form", ["{} {}", "{},{}", "{}, ${{SECOND}}", "${{BOTH}}"])
def test_each_address_is_marked_apart(project, hook, form, monkeypatch):
    with webhook(lambda _: 503) as down:
        monkeypatch.setenv("SECOND", f"{down.address}/t0ken")
        monkeypatch.setenv("BOTH", f"{hook.address} {down.address}/t0ken")
        project.configure(notify=form.format(hook.address, f"{down.address}/t0ken"))
        send(project, *EIGHT)
        assert undelivered(project) == EIGHT and down.requests == 5
        said = project.text("status").output + (project.folder / "outbox.json").read_text()
        assert "8 alerts have not been delivered" in said and "t0ken" not in said

        down.answer = like_discord
        send(project)
    assert hook.messages == down.messages == EIGHT and not undelivered(project)


def test_messages_that_a_service_refuses_block_no_others(project, hook):
    hook.answer = lambda message: 400 if "bad" in message else 200
    send(project, "bad 1", "bad 2", "bad 3")
    send(project, "good")
    assert hook.messages == ["good"] and len(undelivered(project)) == 3


def test_an_unset_variable_is_named_and_the_alert_waits_for_it(project, hook, monkeypatch):
    project.configure(notify=f"{hook.address}/${{TOKEN}}")
    monkeypatch.delenv("TOKEN", raising=False)
    send(project, "one")
    assert "variable TOKEN" in project("status", code=3)["problems"][-1]
    monkeypatch.setenv("TOKEN", "abc")
    send(project)
    assert hook.messages == ["one"]


def test_a_comma_inside_an_address_does_not_split_it(project):
    project.configure(notify="mailto://host?to=a@b.invalid,${OTHER}")
    assert len(addresses(project.folder)) == 1


def test_with_no_address_nothing_waits(project):
    project.configure(notify="")
    send(project, "one")
    assert not undelivered(project)
