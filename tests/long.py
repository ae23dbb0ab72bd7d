"""`make test` runs one case of each kind. `make test-long` runs the rest of the slow ones."""

import pytest

long = pytest.mark.long


def mostly_long(cases, *quick):
    """Mark as long every case but the `quick` ones."""
    return [case if case in quick else pytest.param(case, marks=long) for case in cases]
