"""Fixtures for an empty store, in a folder and on a local S3 server."""

import logging
import os
import threading
import uuid

import pytest

from trueband.registry.opening import open_store
from trueband.registry.store import ANY


@pytest.fixture(scope="session")
def s3_endpoint():
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    # One request at a time: moto tests a write's condition and then writes, where S3 does both
    # at once.
    server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    import boto3

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    name = uuid.uuid4().hex
    boto3.client("s3", endpoint_url=s3_endpoint).create_bucket(Bucket=name)
    return f"s3://{name}/some/prefix"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "artifacts"


@pytest.fixture(params=["folder", "bucket"])
def store(request):
    return str(request.getfixturevalue(request.param))


def damage(store, key, data=b'{"half'):
    open_store(store).write(key, data, ANY)
