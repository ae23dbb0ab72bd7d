"""`python -m trueband`."""

from trueband.cli.main import main

main(prog_name="trueband")
