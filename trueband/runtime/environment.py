"""Environment variables that hold while trueband works, and are then put back."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from urllib.request import getproxies

LOOPBACK = ("127.0.0.1", "localhost", "::1")


@contextmanager
def variables(values: dict[str, str]) -> Iterator[None]:
    """Set environment variables for the length of a block."""
    before = {it: os.environ.get(it) for it in values if os.environ.get(it) != values[it]}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def no_proxy_for_loopback() -> AbstractContextManager[None]:
    """Exempt this machine from any proxy, whose own loopback is another machine's."""
    proxies = getproxies()
    exempt = [host.strip() for host in proxies.pop("no", "").split(",") if host.strip()]
    if not proxies or "*" in exempt:
        return variables({})
    hosts = ",".join(dict.fromkeys([*exempt, *LOOPBACK]))
    return variables({"no_proxy": hosts, "NO_PROXY": hosts})
