"""Turns off the usage reports that Prefect and Great Expectations send by default."""

import os

SWITCHES = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "GX_ANALYTICS_ENABLED": "false",
}


def switch_off() -> None:
    """Call before either library is imported. A value that the user has set is kept."""
    for name, value in SWITCHES.items():
        os.environ.setdefault(name, value)
