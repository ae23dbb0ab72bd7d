"""Symbols go to folds by a stable hash, so a new listing moves no other symbol."""

import hashlib


def fold_of(symbol: str, folds: int) -> int:
    """The fold of `symbol`, the same on every machine and in every release."""
    return int.from_bytes(hashlib.sha256(symbol.encode()).digest()[:8]) % folds
