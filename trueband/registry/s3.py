"""An artifact store on S3. Conditional writes take the place of a lock."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from trueband.errors import InputError, StoreError
from trueband.registry.store import ANY, Blob

try:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
except ImportError:
    raise InputError("A store on S3 needs boto3: pip install 'trueband[s3]'.") from None

_CONNECTIONS = 16
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Bucket:
    """The store at s3://bucket/prefix. Credentials and endpoint are boto3's usual ones."""

    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")
        self._bucket, _, self._prefix = f"{self.address}/".removeprefix("s3://").partition("/")
        config = Config(connect_timeout=5, read_timeout=20, max_pool_connections=_CONNECTIONS)
        with self._explained("open", ""):
            self._client = boto3.Session().client("s3", config=config)

    def read(self, key: str) -> Blob | None:
        with self._explained("read", key):
            try:
                found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)
            except self._client.exceptions.NoSuchKey:
                return None
            return Blob(found["Body"].read(), found["ETag"])

    def read_many(self, keys: Sequence[str]) -> list[Blob | None]:
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return list(pool.map(self.read, keys))

    def names(self, folder: str) -> list[str]:
        prefix = f"{self._prefix}{folder}/"
        with self._explained("list", folder):
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=prefix
            )
            return [
                file["Key"].removeprefix(prefix)
                for page in pages
                for file in page.get("Contents", ())
            ]

    def write(self, key: str, data: bytes, replacing: str | None) -> bool:
        condition = {"IfMatch": replacing} if replacing else {"IfNoneMatch": "*"}
        with self._explained("write", key):
            try:
                self._client.put_object(
                    Bucket=self._bucket,
                    Key=self._prefix + key,
                    Body=data,
                    ContentType="application/json",
                    **({} if replacing == ANY else condition),
                )
            except ClientError as error:
                if error.response["Error"]["Code"] not in _LOST_RACE:
                    raise
                # boto3 repeats a write whose reply was lost, and the repeat loses to the original.
                found = self.read(key)
                return found is not None and found.data == data
        return True

    @contextmanager
    def _explained(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, ValueError) as error:
            raise StoreError(f"Cannot {verb} {self.address}/{key}: {error}") from None
