import atexit
import os
import shutil
import tempfile

import pytest

from trueband import telemetry

# Prefect reads these at import. The tests never touch the user's own server or database.
telemetry.switch_off()
os.environ.pop("PREFECT_API_URL", None)
os.environ.pop("TRUEBAND_NOTIFY", None)
os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="trueband-prefect-")
atexit.register(shutil.rmtree, os.environ["PREFECT_HOME"], ignore_errors=True)


@pytest.fixture(scope="session")
def prefect_server():
    """The address of a real Prefect server, which flows and child processes then use."""
    from trueband.runtime.session import prefect_session

    with prefect_session() as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_API_URL", address)
        yield address
