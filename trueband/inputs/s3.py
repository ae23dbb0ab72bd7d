"""Files on S3. Credentials and the endpoint come from boto3's usual places."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from trueband.errors import InputError, StoreError
from trueband.inputs.formats import File, is_data_file
from trueband.inputs.limits import check_limit


def list_objects(address: str) -> list[File]:
    """The object at s3://bucket/key, or the data files under that prefix or matching that glob."""
    try:
        import boto3
        from botocore.config import Config
    except ImportError:
        raise InputError(f"Reading {address} needs boto3. Install trueband[s3].") from None
    bucket, _, key = address.removeprefix("s3://").partition("/")
    if ":" in bucket or "@" in bucket:
        raise InputError("An S3 address takes no credentials. Set them in the environment.")
    prefix = re.split(r"[*?[]", key)[0]
    root = prefix[: prefix.rfind("/") + 1] if glob.has_magic(key) else f"{key.rstrip('/')}/"
    root = root.lstrip("/")
    files = []
    with _explained(address):
        retries = Config(retries={"mode": "standard", "max_attempts": 4})
        client = boto3.Session().client("s3", config=retries)
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        for entry in (entry for page in pages for entry in page.get("Contents", [])):
            found, name = entry["Key"], entry["Key"].removeprefix(root)
            fetch = partial(_download, client, bucket, found)
            if found == key and not key.endswith("/"):
                return [File(PurePosixPath(key).name, entry["ETag"], fetch, one_of_many=False)]
            if found.startswith(root) and is_data_file(name) and _matches(found, key):
                files.append(File(name, entry["ETag"], fetch, one_of_many=True))
                check_limit("files", len(files), address)
    return files


def _matches(found: str, key: str) -> bool:
    return not glob.has_magic(key) or PurePosixPath(f"/{found}").match(f"/{key}")


def _download(client: Any, bucket: str, key: str) -> pa.NativeFile:
    with _explained(f"s3://{bucket}/{key}"):
        return pa.BufferReader(client.get_object(Bucket=bucket, Key=key)["Body"].read())


@contextmanager
def _explained(address: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise StoreError(f"Cannot read {address}: {error}") from None
