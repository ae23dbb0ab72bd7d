"""Where artifacts are kept: a local folder or S3, behind the same four operations."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from trueband import atomic
from trueband.errors import StoreError

Location = str | os.PathLike[str]
ANY = "*"
_LOCK_SECONDS = 30


class Blob(NamedTuple):
    """A stored file, and the tag that a conditional write must quote to replace it."""

    data: bytes
    tag: str


class Store(Protocol):
    """Files under keys such as `versions/000014.json`. A reader never sees half of one."""

    address: str

    def read(self, key: str) -> Blob | None: ...

    def read_many(self, keys: Sequence[str]) -> list[Blob | None]: ...

    def names(self, folder: str) -> list[str]: ...

    def write(self, key: str, data: bytes, replacing: str | None) -> bool:
        """Write if the file has the tag `replacing` (None: is absent; ANY: always)."""


class Folder:
    """A store on a local disk. Writers take a lock, and readers need none."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self.address = str(self._path)

    def read(self, key: str) -> Blob | None:
        try:
            data = (self._path / key).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StoreError(f"Cannot read {self._path / key}: {error.strerror}.") from None
        return Blob(data, data.hex())

    def read_many(self, keys: Sequence[str]) -> list[Blob | None]:
        return [self.read(key) for key in keys]

    def names(self, folder: str) -> list[str]:
        path = self._path / folder
        return os.listdir(path) if path.is_dir() else []  # noqa: PTH208 (no Path per file)

    def write(self, key: str, data: bytes, replacing: str | None) -> bool:
        from filelock import FileLock

        target = self._path / key
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self._path / ".lock", timeout=_LOCK_SECONDS):
                found = self.read(key)
                if replacing not in (ANY, found.tag if found else None):
                    return False
                # Durable, so that a power cut cannot keep the pointer and lose its version.
                with atomic.replacing(target, draft=self._path / ".draft", durable=True) as draft:
                    draft.write_bytes(data)
        except OSError as error:
            raise StoreError(
                f"Cannot write {target}: {error.strerror or error}. The live version is unchanged."
            ) from None
        return True
