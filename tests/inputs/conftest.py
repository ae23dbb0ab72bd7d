"""A real PostgreSQL and a mock S3, each on loopback and thrown away afterwards."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PASSWORD = "p@ss/w:rd-71"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_port():
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            program = Path(found).resolve().with_name(program)
            subprocess.run([program, "-D", "data", *arguments], cwd=folder, user=user, check=True)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, user)
        run(
            "initdb",
            "-U",
            "reader",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "-E",
            "UTF8",
            "--no-sync",
            "--no-locale",
        )
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield port
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def postgres(postgres_port, monkeypatch):
    """The address of an empty database, and an engine to fill it with."""
    import sqlalchemy as sa

    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    url = sa.URL.create(
        "postgresql+psycopg", "reader", PASSWORD, "127.0.0.1", postgres_port, "postgres"
    )
    engine = sa.create_engine(url)
    with engine.begin() as connection:
        connection.exec_driver_sql("drop schema public cascade; create schema public")
    yield f"postgresql://reader:${{DB_PASSWORD}}@127.0.0.1:{postgres_port}/postgres", engine
    engine.dispose()


@pytest.fixture
def s3(monkeypatch):
    """A client of a mock S3 with the empty bucket `inputs`."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket="inputs")
    yield client
    for entry in client.list_objects_v2(Bucket="inputs").get("Contents", []):
        client.delete_object(Bucket="inputs", Key=entry["Key"])
    server.stop()
