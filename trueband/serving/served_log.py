"""The log of what a server has served: JSON lines, in a file for each UTC day and process."""

import logging
import os
import secrets
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from trueband.errors import InputError
from trueband.registry.times import stamp
from trueband.serving.calibration import Calibration
from trueband.serving.messages import shortfall_levels

_log = logging.getLogger("trueband")
_encode_lines = msgspec.json.Encoder().encode_lines


class ServedLog:
    """Appends a line for each forecast that is answered.

    No two processes share a file, so none needs a lock, and a kill can cut only a file's last line.

    Attributes:
        fault: Why the last request could not be logged, if it could not.
    """

    def __init__(self, folder: Path, clock: Callable[[], float] = time.time) -> None:
        self.folder, self._clock = folder.absolute(), clock
        self.fault: str | None = None
        self._name = secrets.token_hex(4)  # containers that share a folder have equal process ids
        try:
            folder.mkdir(parents=True, exist_ok=True)
            probe = folder / f".{self._name}"
            probe.touch()
            probe.unlink()
        except OSError as error:
            raise InputError(
                f"Cannot keep the log in {self.folder}: {error.strerror}. "
                "Name another folder with --log."
            ) from None

    def record(self, calibration: Calibration, rows: Sequence[Any], answers: Sequence[Any]) -> bool:
        """Log a whole request, or none of it. A failure is reported and never stops the answer."""
        if not rows:
            return True
        now = stamp(self._clock())
        lines = [_line(now, calibration, *pair) for pair in zip(rows, answers, strict=True)]
        path = f"{self.folder}/{now[:10]}-{self._name}-{os.getpid()}.jsonl"
        try:
            _append(path, _encode_lines(lines))
        except OSError as error:
            fault = f"Cannot write {path}: {error.strerror}. Bands are served, but not logged."
            if fault != self.fault:
                _log.error("%s", fault)
            self.fault = fault
            return False
        self.fault = None
        return True


def _line(now: str, calibration: Calibration, row: Any, answer: Any) -> dict[str, Any]:
    coverage = getattr(row, "coverage", None)
    rule = calibration.rule(row.symbol, row.regime, row.model, row.horizon, coverage)
    line = {
        "served_at": now,
        "model": rule.stream.model,
        "horizon": rule.stream.horizon,
        "symbol": rule.symbol,
        "time": row.time,
        "target_time": getattr(row, "target_time", None),
        "prediction": getattr(row, "prediction", None),
        "coverage": rule.coverage,
        "band_lower": getattr(answer, "lower", None),
        "band_upper": getattr(answer, "upper", None),
        "band_version": answer.version,
    }
    if hasattr(answer, "classes"):
        line["band_set"] = answer.classes
    elif hasattr(answer, "quantiles"):
        line["coverage"] = None
        line["quantiles"] = dict(zip(row.levels, answer.quantiles, strict=True))
        line["cdf"] = dict(zip(row.values, answer.cdf, strict=True))
        line["shortfall"] = dict(zip(shortfall_levels(row), answer.shortfall, strict=True))
    return line


def _append(path: str, data: bytes) -> None:
    # Opened for each request, so that a file which has been archived is begun again.
    with open(path, "ab", buffering=0) as file:  # noqa: PTH123 (no Path per request)
        size = file.tell()
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(size)  # a full disk must not leave half a line for the next to join
            raise
