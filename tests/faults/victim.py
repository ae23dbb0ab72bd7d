"""The process that faults are aimed at."""

import io
import resource
import sys

import trueband.flows.recalibration  # noqa: F401
from trueband.cli.main import main
from trueband.validation.checks import warm
from trueband.warehouse.connection import connect, in_memory

warm()


def command(begun, arguments, size_limit):
    if size_limit is not None:  # writes past it fail, as on a full disk
        sys.stdout = sys.stderr = io.StringIO()  # the test run keeps these in files
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    begun.set()
    main(arguments)


def migration(begun, warehouse):
    with in_memory():  # so that DuckDB has started
        begun.set()
    with connect(warehouse):
        pass
