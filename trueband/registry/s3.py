"""An artifact store on S3. Conditional writes take the place of a lock."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from trueband.errors import InputError, StoreError
from trueband.registry.store import ANY, Blob

try:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
except ImportError:
    raise InputError("A store on S3 needs boto3: pip install 'trueband[s3]'.") from None

_CONNECTIONS = 16
_LOST_RACE = ("PreconditionFailed", "NoSuchKey")
# Status 409: another write of the key was under way, and may itself have failed.
_CONFLICTS = ("ConditionalRequestConflict", "OperationAborted", "Conflict", "409")
_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)  # seconds, before each repeat of such a write
T = TypeVar("T")


class Bucket:
    """The store at s3://bucket/prefix. Credentials and endpoint are boto3's usual ones."""

    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")
        self._bucket, _, self._prefix = f"{self.address}/".removeprefix("s3://").partition("/")
        self._client: Any = None
        self._call("open", "", lambda _: None)

    def read(self, key: str) -> Blob | None:
        def get(client: Any) -> Blob | None:
            try:
                found = client.get_object(Bucket=self._bucket, Key=self._prefix + key)
            except client.exceptions.NoSuchKey:
                return None
            return Blob(found["Body"].read(), found["ETag"])

        return self._call("read", key, get)

    def read_many(self, keys: Sequence[str]) -> list[Blob | None]:
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return list(pool.map(self.read, keys))

    def names(self, folder: str) -> list[str]:
        prefix = f"{self._prefix}{folder}/"

        def listed(client: Any) -> list[str]:
            pages = client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=prefix
            )
            return [
                file["Key"].removeprefix(prefix)
                for page in pages
                for file in page.get("Contents", ())
            ]

        return self._call("list", folder, listed)

    def write(self, key: str, data: bytes, replacing: str | None) -> bool:
        condition = {"IfMatch": replacing} if replacing else {"IfNoneMatch": "*"}

        def put(client: Any) -> bool:
            pauses = iter(_PAUSES)
            while True:
                try:
                    client.put_object(
                        Bucket=self._bucket,
                        Key=self._prefix + key,
                        Body=data,
                        ContentType="application/json",
                        **({} if replacing == ANY else condition),
                    )
                    return True
                except ClientError as error:
                    if (code := error.response["Error"]["Code"]) in _LOST_RACE:
                        return False
                    if not (code in _CONFLICTS and (pause := next(pauses, None))):
                        raise
                    time.sleep(pause)

        if self._call("write", key, put):
            return True
        # boto3 repeats a write whose reply was lost, and the repeat loses to the original.
        found = self.read(key)
        return found is not None and found.data == data

    def _call(self, verb: str, key: str, request: Callable[[Any], T]) -> T:
        """Make a request. If it is refused, look the keys up afresh and make it once more."""
        try:
            if self._client:
                try:
                    return request(self._client)
                except (ClientError, NoCredentialsError) as error:
                    # Services name refused keys in many ways, so only a conflict is ruled out.
                    if (
                        isinstance(error, ClientError)
                        and error.response["Error"]["Code"] in _CONFLICTS
                    ):
                        raise
            # A session reads its keys once, so only a new one finds those that were rotated.
            config = Config(connect_timeout=5, read_timeout=20, max_pool_connections=_CONNECTIONS)
            self._client = boto3.Session().client("s3", config=config)
            return request(self._client)
        except (BotoCoreError, ClientError, ValueError) as error:
            raise StoreError(f"Cannot {verb} {self.address}/{key}: {error}") from None
