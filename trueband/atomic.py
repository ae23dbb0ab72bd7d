"""Writes a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path, *, draft: Path | None = None, durable: bool = False) -> Iterator[Path]:
    """Yield a draft path to write to, and move it over `path` if the block ends without error.

    A reader sees the old file or the new one, never a part. Missing folders are made.

    Args:
        path: The file to write.
        draft: By default a hidden name of this call's own, with the suffixes of `path`. Writers
            that hold a lock can share one name, so that killed ones leave no growing litter.
        durable: Sync the file and its folder to disk, so that it outlasts a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name's end is enough to tell the format by, and a long name has no room for a prefix.
    draft = draft or path.with_name(f".{os.urandom(8).hex()}.{path.name[-40:]}")
    try:
        yield draft
        if durable:
            _sync(draft, os.O_RDWR)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        with suppress(OSError):  # some systems cannot sync a folder, and the write has happened
            _sync(path.parent, os.O_RDONLY)


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
