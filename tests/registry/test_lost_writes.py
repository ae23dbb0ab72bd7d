"""Rotated keys, conflicts, and writes whose replies are lost."""

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError, ReadTimeoutError

from tests.serving.artifacts import publish
from trueband.errors import StoreError
from trueband.registry import s3
from trueband.registry.versions import Registry
from trueband.serving.reader import Following


@pytest.fixture
def intercept(monkeypatch):
    """Put `handle(send, is_put, key, client)` between every client and the mock S3."""
    real = BaseClient._make_api_call
    monkeypatch.setattr(s3, "_PAUSES", [0.001] * 3)

    def install(handle):
        def call(client, name, given):
            key = given.get("Key", "")
            return handle(lambda: real(client, name, given), name == "PutObject", key, client)

        monkeypatch.setattr(BaseClient, "_make_api_call", call)

    return install


def refusal(code):
    return ClientError({"Error": {"Code": code}}, "request")


def test_a_follower_reconnects_when_keys_are_rotated(bucket, intercept, monkeypatch):
    publish(bucket, offset=1)
    following = Following(bucket, poll_seconds=600)
    publish(bucket, offset=2)

    def only_new_keys(send, is_put, key, client):
        if client._get_credentials().access_key != "new":
            raise refusal("InvalidAccessKeyId")
        return send()

    intercept(only_new_keys)
    following.refresh()
    assert (following.version, "InvalidAccessKeyId" in following.notice) == (1, True)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "new")
    following.refresh()
    assert (following.version, following.notice) == (2, None)


def test_every_write_is_repeated_after_a_conflict(bucket, intercept):
    tries = []

    def two_conflicts_first(send, is_put, key, client):
        tries.extend([key] * is_put)
        if is_put and len(tries) % 3:
            raise refusal("ConditionalRequestConflict")
        return send()

    intercept(two_conflicts_first)
    registry = Registry(bucket)
    assert [publish(registry, offset=it).live for it in (1, 2)] == [1, 2]
    assert registry.store.names("history") == ["000001.json", "000002.json"]


@pytest.mark.parametrize("fault", ["timeout", "repeat loses", "and the store is down"])
def test_a_rollback_whose_reply_is_lost_goes_back_once(bucket, intercept, fault):
    registry, rival, lost = Registry(bucket), Registry(bucket), []
    for offset in (1, 2, 3):
        publish(registry, offset=offset)

    def lose_one_reply(send, is_put, key, client):
        if lost == ["and the store is down"]:
            raise ReadTimeoutError(endpoint_url="mock")
        if lost or not (is_put and key.endswith("live.json")):
            return send()
        send()
        lost.append(fault)
        if fault == "repeat loses":
            publish(rival, offset=4)  # it is held, and its entry replaces the rollback's
            return send()
        raise ReadTimeoutError(endpoint_url="mock")

    intercept(lose_one_reply)
    if fault == "and the store is down":
        with pytest.raises(StoreError, match="may have taken effect"):
            registry.rollback()
        lost.append("up again")
    else:
        assert registry.rollback().version == 2
    assert registry.pointer().version == 2
    assert [it["action"] for it in registry.history()].count("rollback") == 1
