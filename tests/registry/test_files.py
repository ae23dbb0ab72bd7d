"""The file of past errors lies beside its version, on a folder and on S3."""

import trueband
from tests.joint.conftest import as_log, forecasts, normal
from trueband.registry.files import file_key
from trueband.registry.store import ANY
from trueband.registry.versions import Pointer, Registry


def test_a_version_finds_its_past_errors_and_verify_checks_them(store):
    fitted, rows = trueband.fit(as_log(normal(40, 3)), method="split"), forecasts(range(3))
    registry, (digest,) = Registry(store), fitted.artifact.file_hashes
    registry.publish(fitted.artifact, expected=Pointer(None))
    assert trueband.load(store).total(rows).band()[:2] == fitted.total(rows).band()[:2]
    assert registry.verify_hashes() == []
    registry.store.write(file_key(digest), b"other", ANY)
    assert digest in registry.verify_hashes()[0]
